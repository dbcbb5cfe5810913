//! Profiling plain Rust with rayon: `STAGELIGHT=1 cargo run --release -p stagelight --example hand_written`.

use rayon::prelude::*;
use stagelight::{FuncSpec, Pipeline};

const WIDTH: usize = 1024;

fn main() {
    let mut funcs = Pipeline::builder("tone map");
    let decode = funcs.func("decode");
    let tone = funcs.func("tone");
    let gamma = funcs.func(FuncSpec::new("gamma").inside(tone));
    let pipeline = funcs.build();

    for frame in 0..100 {
        let run = pipeline.start();
        run.tag(format_args!("frame {frame}"));

        run.stage(decode);
        let mut image: Vec<f32> = (0..WIDTH * 512).map(|i| (i % 255) as f32 / 255.0).collect();
        run.allocated(decode, size_of_val(&image[..]) as u64);

        run.stage(tone);
        run.parallel(|tasks| {
            image.par_chunks_mut(WIDTH).for_each(|row| {
                let task = tasks.start(tone);
                task.within(gamma, || row.iter_mut().for_each(|value| *value = value.powf(2.2)));
                row.iter_mut().for_each(|value| *value = value.ln_1p());
            });
        });
        std::hint::black_box(&image);
    }
}
