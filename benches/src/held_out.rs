//! Three pipelines that the compiler was not tuned on.

use stagelight_jit::{Buffer, Expr, Pipeline, Var, maximum};
use stagelight_pipelines::{Buffers, Data, Definition};

use crate::Workload;

const X: Var = Var::new("x");
const Y: Var = Var::new("y");

/// Each of them, by name, at a given output size.
pub const HELD_OUT: [(&str, [usize; 2], Make); 3] = [
    ("resize", [2048, 2560], resize),
    ("max_filter", [1536, 2560], max_filter),
    ("matmul", [768, 768], matmul),
];

type Make = fn([usize; 2]) -> Workload;

fn pattern(at: &[i32]) -> u8 {
    (((at[0] * 31) ^ (at[1] * 17)) % 251) as u8
}

fn floats(size: [usize; 2]) -> Data {
    Data::F32(Buffer::from_fn(&size, |at| f32::from(pattern(at)) / 255.0))
}

/// Enlarges by 4/3 with a Catmull-Rom cubic.
fn resize(size: [usize; 2]) -> Workload {
    let mut p = Pipeline::new("resize");
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let cubic = |var: Var, at: &dyn Fn(Expr) -> Expr| {
        let (f, first) = ((var * 3 % 4).cast::<f32>() / 4.0, var * 3 / 4);
        let outer = |f: &Expr| -0.5 * f * (1.0 - f) * (1.0 - f);
        let inner = |f: &Expr| 1.0 + f * f * (1.5 * f - 2.5);
        outer(&f) * at(&first - 1)
            + inner(&f) * at(first.clone())
            + inner(&(1.0 - &f)) * at(&first + 1)
            + outer(&(1.0 - f)) * at(first + 2)
    };
    let tall = p.func("tall", [X, Y], cubic(Y, &|y| edged.at((X, y))));
    let output = p.func("resize", [X, Y], cubic(X, &|x| tall.at((x, Y))));
    p.schedule(output).parallel(Y).vectorize(X, 8);
    p.schedule(tall).compute_at(output, Y).vectorize(X, 8);
    let buffers =
        Buffers { inputs: vec![floats(size.map(|side| side * 3 / 4))], output: floats(size) };
    Workload {
        name: "resize",
        definition: Definition { pipeline: p, inputs: vec![input], output },
        buffers,
    }
}

/// The brightest pixel in each square of 15x15.
fn max_filter(size: [usize; 2]) -> Workload {
    let mut p = Pipeline::new("max_filter");
    let input = p.input::<u8>("input", 2);
    let (edged, r) = (p.clamp_edges(input), p.rdom([(-7, 15)]));
    let tall = p.func("tall", [X, Y], maximum(r, edged.at((X, Y + r.x()))));
    let output = p.func("max_filter", [X, Y], maximum(r, tall.at((X + r.x(), Y))));
    p.schedule(output).parallel(Y).vectorize(X, 32);
    p.schedule(tall).compute_at(output, Y).vectorize(X, 32);
    let picture = Data::U8(Buffer::from_fn(&size, pattern));
    Workload {
        name: "max_filter",
        definition: Definition { pipeline: p, inputs: vec![input], output },
        buffers: Buffers { inputs: vec![picture.clone()], output: picture },
    }
}

/// A matrix product whose inner size is the output's width.
fn matmul([width, height]: [usize; 2]) -> Workload {
    let mut p = Pipeline::new("matmul");
    let [a, b] = ["a", "b"].map(|name| p.input::<f32>(name, 2));
    let (r, band) = (p.rdom([(0, a.extent(0))]), Var::new("band"));
    let product = p.func("product", [X, Y], 0.0);
    let add = p.update(product, (X, Y), product.at((X, Y)) + a.at((r.x(), Y)) * b.at((X, r.x())));
    let output = p.func("matmul", [X, Y], product.at((X, Y)));
    p.schedule(output)
        .split(X, band, X, 8)
        .reorder([X, Y, band])
        .vectorize(X, 8)
        .unroll(Y, 4)
        .parallel(band);
    p.schedule(product).compute_at(output, Y).vectorize(X, 8).unroll(Y, 4);
    p.schedule(add).reorder([X, Y, r.x()]).vectorize(X, 8).unroll(Y, 4);
    let packed = p.wrap(b, &[product]);
    p.schedule(packed).compute_at(output, band).vectorize(X, 8);
    let buffers = Buffers {
        inputs: vec![floats([width, height]), floats([width, width])],
        output: floats([width, height]),
    };
    Workload {
        name: "matmul",
        definition: Definition { pipeline: p, inputs: vec![a, b], output },
        buffers,
    }
}
