//! For each rule of advice, a pipeline that triggers it, and the same pipeline with the advice followed.

use stagelight::profile::Rule;
use stagelight_jit::{Buffer, Expr, Func, Pipeline, Target, Var};
use stagelight_pipelines::{Buffers, Data, Definition};

use crate::Workload;

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const PART: Var = Var::new("part");

/// A scheduling mistake, and the rule of advice that should point it out.
#[derive(Clone, Copy, Debug)]
pub struct Lesson {
    /// The rule that should fire.
    pub rule: Rule,
    /// The func that it should name.
    pub func: &'static str,
    /// Makes the pipeline: with the mistake if given `false`, and mended if given `true`.
    pub workload: fn(bool) -> Workload,
}

/// A 3-row stencil of a costly producer.
fn stencil(size: [usize; 2], schedule: impl FnOnce(&mut Pipeline, Func, Func)) -> Workload {
    let mut p = Pipeline::new("lesson");
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let producer = p.func("producer", [X, Y], edged.at((X, Y)).exp());
    let output =
        p.func("output", [X, Y], (-1..=1).map(|step| producer.at((X, Y + step))).sum::<Expr>());
    schedule(&mut p, producer, output);
    let picture = Data::F32(Buffer::new(&size));
    Workload {
        name: "lesson",
        definition: Definition { pipeline: p, inputs: vec![input], output },
        buffers: Buffers { inputs: vec![picture.clone()], output: picture },
    }
}

fn lanes() -> u32 {
    Target::Host.lanes::<f32>().max(8)
}

const SIZE: [usize; 2] = [1024, 512];

/// Both funcs at the root. The output is vectorised and parallel, and `schedule` does the rest.
fn two_stages(
    size: [usize; 2],
    schedule: impl FnOnce(stagelight_jit::Schedule<'_>) -> stagelight_jit::Schedule<'_>,
) -> Workload {
    stencil(size, |p, producer, output| {
        p.schedule(output).parallel(Y).vectorize(X, lanes());
        schedule(p.schedule(producer).compute_root());
    })
}

/// Every lesson. `Allocation` has none, because compiled pipelines keep their memory between steady calls.
pub const LESSONS: [Lesson; 9] = [
    Lesson {
        rule: Rule::Scalar,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                if mended {
                    producer.parallel(Y).vectorize(X, lanes())
                } else {
                    producer.parallel(Y)
                }
            })
        },
    },
    Lesson {
        rule: Rule::NarrowVectors,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                producer.parallel(Y).vectorize(X, if mended { lanes() } else { 2 })
            })
        },
    },
    Lesson {
        rule: Rule::Gathers,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                if mended {
                    producer.parallel(Y).vectorize(X, lanes())
                } else {
                    producer.parallel(Y).vectorize(Y, lanes())
                }
            })
        },
    },
    Lesson {
        rule: Rule::Recompute,
        func: "producer",
        workload: |mended| {
            stencil(SIZE, |p, producer, output| {
                p.schedule(output).parallel(Y).vectorize(X, lanes());
                let producer = p.schedule(producer).vectorize(X, lanes());
                _ = if mended {
                    producer.compute_root().parallel(Y)
                } else {
                    producer.compute_at(output, Y)
                };
            })
        },
    },
    Lesson {
        rule: Rule::Serial,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                if mended {
                    producer.vectorize(X, lanes()).parallel(Y)
                } else {
                    producer.vectorize(X, lanes())
                }
            })
        },
    },
    Lesson {
        rule: Rule::FewTasks,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                producer
                    .split(Y, PART, Y, if mended { 16 } else { 1024 })
                    .parallel(PART)
                    .vectorize(X, lanes())
            })
        },
    },
    Lesson {
        rule: Rule::UnevenTasks,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                producer
                    .split(Y, PART, Y, if mended { 16 } else { 448 })
                    .parallel(PART)
                    .vectorize(X, lanes())
            })
        },
    },
    Lesson {
        rule: Rule::TooFine,
        func: "producer",
        workload: |mended| {
            two_stages(SIZE, |producer| {
                producer.vectorize(X, lanes()).parallel(if mended { Y } else { X })
            })
        },
    },
    Lesson {
        rule: Rule::Inlining,
        func: "producer",
        workload: |mended| {
            stencil(SIZE, |p, producer, output| {
                p.schedule(output).split(Y, PART, Y, 32).parallel(PART).vectorize(X, lanes());
                if mended {
                    p.schedule(producer).compute_at(output, PART).vectorize(X, lanes());
                }
            })
        },
    },
];
