//! The steps of `docs/tutorial.md`: `cargo run --release --example tutorial`.
//!
//! One algorithm under five hand schedules and a tuned one. Each is run under a profiler of its own, whose
//! report says what to try next.

use std::error::Error;
use std::time::Duration;

use stagelight::Profiler;
use stagelight_jit::{Buffer, Func, Pipeline, Target, Tuner, Var};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const STRIP: Var = Var::new("strip");

/// As many as fill one of this processor's vector registers.
fn lanes() -> u32 {
    Target::Host.lanes::<f32>()
}

enum Schedule {
    /// This is given `linear` and `blurred`.
    ByHand(fn(&mut Pipeline, Func, Func)),
    Tuned,
}
use Schedule::ByHand;

/// Blurs a picture down its columns, in linear light.
fn step(name: &str, schedule: Schedule) -> Result<(), Box<dyn Error>> {
    let mut p = Pipeline::new(name);
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let linear = p.func("linear", [X, Y], edged.at((X, Y)).pow(2.2));
    let column = linear.at((X, Y - 1)) + linear.at((X, Y)) + linear.at((X, Y + 1));
    let blurred = p.func("blurred", [X, Y], (column / 3.0).sqrt());

    let picture = Buffer::from_fn(&[1024, 768], |at| (at[0] ^ at[1]) as f32 / 1024.0);
    let mut result = Buffer::<f32>::new(&[1024, 768]);
    match schedule {
        ByHand(apply) => apply(&mut p, linear, blurred),
        Schedule::Tuned => {
            let compiled = p.compile(&[blurred])?;
            let mut example = compiled.call();
            example.input(input, &picture).output(blurred, &mut result);
            let tuned = p.tune(&example, Tuner::new(Duration::from_secs(2)))?;
            println!("{tuned}\n{}", tuned.schedule);
        }
    }

    let profiler = Profiler::new();
    let _current = profiler.make_current();
    let compiled = p.compile(&[blurred])?;
    for _ in 0..30 {
        compiled.call().input(input, &picture).output(blurred, &mut result).run()?;
    }
    profiler.report(std::io::stdout())?;
    println!("\n{}", p.loop_nest(&[blurred])?);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    step("1: no schedule", ByHand(|_, _, _| ()))?;
    step(
        "2: vectors",
        ByHand(|p, _, blurred| {
            p.schedule(blurred).vectorize(X, lanes());
        }),
    )?;
    step(
        "3: a producer for each row",
        ByHand(|p, linear, blurred| {
            p.schedule(blurred).vectorize(X, lanes());
            p.schedule(linear).compute_at(blurred, Y).vectorize(X, lanes());
        }),
    )?;
    step(
        "4: a sliding window",
        ByHand(|p, linear, blurred| {
            p.schedule(blurred).vectorize(X, lanes());
            p.schedule(linear).store_root().compute_at(blurred, Y).vectorize(X, lanes());
        }),
    )?;
    step(
        "5: strips in parallel",
        ByHand(|p, linear, blurred| {
            p.schedule(blurred).split(Y, STRIP, Y, 64).parallel(STRIP).vectorize(X, lanes());
            p.schedule(linear)
                .store_at(blurred, STRIP)
                .compute_at(blurred, Y)
                .vectorize(X, lanes());
        }),
    )?;
    step("6: tuned", Schedule::Tuned)
}
