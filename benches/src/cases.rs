//! The cases in which profiling costs the most.

use stagelight_jit::{Buffer, Pipeline, Var};
use stagelight_pipelines::{Buffers, Data, Definition};

use crate::{Workload, widest};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");

fn small_blur(name: &'static str, [width, height]: [usize; 2], by_row: bool) -> Workload {
    let mut p = Pipeline::new(name);
    let input = p.input::<u16>("input", 2);
    let blur_x = p.func(
        "blur_x",
        [X, Y],
        (input.at((X, Y)) + input.at((X + 1, Y)) + input.at((X + 2, Y))) / 3,
    );
    let output = p.func(
        "blur_y",
        [X, Y],
        (blur_x.at((X, Y)) + blur_x.at((X, Y + 1)) + blur_x.at((X, Y + 2))) / 3,
    );
    let lanes = widest().lanes::<u16>().max(16);
    p.schedule(output).vectorize(X, lanes);
    p.schedule(blur_x).compute_root().vectorize(X, lanes);
    if by_row {
        p.schedule(output).parallel(Y);
        p.schedule(blur_x).compute_at(output, Y);
    }
    let picture =
        Buffer::from_fn(&[width + 2, height + 2], |at| (at[0] * 7 + at[1] * 3) as u16 % 4096);
    let buffers = Buffers {
        inputs: vec![Data::U16(picture)],
        output: Data::U16(Buffer::new(&[width, height])),
    };
    Workload { name, definition: Definition { pipeline: p, inputs: vec![input], output }, buffers }
}

/// A two-stage blur of 32x32, serial.
pub fn tiny() -> Workload {
    small_blur("tiny", [32, 32], false)
}

/// The height of [`rows`].
pub const ROWS: usize = 2560;

/// A blur 64 wide, with one task and one heap buffer for each row.
pub fn rows() -> Workload {
    small_blur("rows", [64, ROWS], true)
}

/// Sixteen funcs, each computed for each vector of 8 lanes of the output.
pub fn chain() -> Workload {
    let mut p = Pipeline::new("chain");
    let input = p.input::<f32>("input", 2);
    let mut links = Vec::new();
    let mut value = input.at((X, Y));
    for link in 0..=16 {
        value = links
            .push_mut(p.func(format!("link_{link}"), [X, Y], (value * 1.01 + 0.5).sqrt()))
            .at((X, Y));
    }
    let output = links[16];
    p.schedule(output).parallel(Y).vectorize(X, 8);
    for &link in &links[..16] {
        p.schedule(link).compute_at(output, X).vectorize(X, 8);
    }
    let picture = Data::F32(Buffer::from_fn(&[1536, 256], |at| at[0] as f32));
    Workload {
        name: "chain",
        definition: Definition { pipeline: p, inputs: vec![input], output },
        buffers: Buffers { inputs: vec![picture.clone()], output: picture },
    }
}
