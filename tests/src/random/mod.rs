//! Random algorithms under random schedules, compiled and compared with the interpreter.

mod algorithm;
mod buffers;
mod operations;
mod schedule;

pub use buffers::{Array, constant};
use fastrand::Rng;
pub use operations::{Operation, TYPES, declare, operations};
use stagelight::Profiler;
use stagelight_jit::checked::{Checks, Guard};
use stagelight_jit::{Compiled, Error, ErrorKind, Func, Input, Pipeline, Target, Threads};

/// The refusals that a random case may meet: a kind, a part of the message, and why it is expected.
const EXPECTED_REFUSALS: &[(ErrorKind, &str, &str)] = &[
    (ErrorKind::Argument, "buffer covers", "a buffer would be too large to test"),
    (ErrorKind::Allocation, "there is no memory", "an intermediate would be too large to test"),
    (
        ErrorKind::Allocation,
        "thread cannot be started",
        "memory kept from earlier cases left no room for a stack",
    ),
    (ErrorKind::Overflow, "has more than", "an intermediate would be too large to test"),
    (ErrorKind::Argument, "its `bound` covers", "a random `bound` is too narrow for the call"),
    (ErrorKind::Overflow, "would wrap around i32", "a coordinate made from a float may wrap"),
    (ErrorKind::Unbounded, "unbounded coordinate", "a coordinate made from a float has no bound"),
    (ErrorKind::Argument, "reads it at", "the interpreter's reads would make a buffer too large"),
];

/// What schedules a case.
#[derive(Clone, Copy, Debug)]
pub enum Scheduler {
    /// Chance.
    Random,
    /// `autoschedule`, for random sizes.
    Rules,
}

/// The algorithm of case `seed` and its outputs, under its random schedule or under none.
pub fn pipeline(seed: u64, is_scheduled: bool) -> (Pipeline, Vec<Func>) {
    let rng = &mut Rng::with_seed(seed);
    let mut algorithm = algorithm::generate(rng);
    if is_scheduled {
        schedule::generate(rng, &mut algorithm);
    }
    (algorithm.pipeline, algorithm.outputs)
}

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// Compiled code gave the interpreter's result.
    Equal,
    /// The pipeline or the call was refused, for this expected reason.
    Refused(&'static str),
}

/// Random checks for `target`. Most guard every buffer, and the rest leave small ones on the stack.
pub fn checks(rng: &mut Rng, target: Target) -> Checks {
    Checks {
        target,
        guard: [Some(Guard::Start), Some(Guard::End), Some(Guard::End), None][rng.usize(..4)],
        uses_extensions: rng.u8(..4) > 0,
        uses_gathers: rng.u8(..3) == 0,
        expects_large_buffers: rng.u8(..8) == 0,
    }
}

/// Runs `compiled` on `inputs` into `outputs`.
pub fn call(
    compiled: &Compiled,
    inputs: &[(Input, Array)],
    outputs: &mut [(Func, Array)],
    threads: &Threads,
) -> Result<(), Error> {
    let mut call = compiled.call();
    inputs.iter().for_each(|(input, array)| array.read_by(&mut call, *input));
    outputs.iter_mut().for_each(|(func, array)| array.written_by(&mut call, *func));
    call.threads(threads).run()
}

/// Builds case `seed` and checks it on `target`. Panics if a result differs, showing the schedule, or if
/// the case is refused in a way that is not expected.
pub fn check(seed: u64, target: Target, threads: &Threads) -> Outcome {
    check_with(seed, target, threads, Scheduler::Random)
}

/// As [`check`], under a schedule from `scheduler`.
pub fn check_with(seed: u64, target: Target, threads: &Threads, scheduler: Scheduler) -> Outcome {
    let Err(error) = try_check(seed, target, threads, scheduler) else { return Outcome::Equal };
    let is_it = |(kind, part, _): &&(ErrorKind, &str, &str)| {
        error.kind() == *kind && error.to_string().contains(part)
    };
    match EXPECTED_REFUSALS.iter().find(is_it) {
        Some((.., why)) => Outcome::Refused(why),
        None => panic!("case {seed} on {target} was refused: {error:?}"),
    }
}

/// The loops of case `seed`, as first built and as last lowered.
pub fn show(seed: u64) -> Result<String, Error> {
    let (pipeline, outputs) = pipeline(seed, true);
    let steps = pipeline.lowering(&outputs)?;
    Ok(format!("{}\n{}", steps[0].1, steps[steps.len() - 1].1))
}

fn try_check(
    seed: u64,
    target: Target,
    threads: &Threads,
    scheduler: Scheduler,
) -> Result<(), Error> {
    let rng = &mut Rng::with_seed(seed);
    let mut algorithm = algorithm::generate(rng);
    let interpreter = algorithm.pipeline.interpreter(&algorithm.outputs)?;
    match scheduler {
        Scheduler::Random => schedule::generate(rng, &mut algorithm),
        Scheduler::Rules => schedule::by_rules(rng, &mut algorithm, target)?,
    }
    let checks = checks(rng, target);
    let (pipeline, outputs) = (&algorithm.pipeline, &algorithm.outputs);
    // Odd cases are profiled.
    let (profiler, is_profiled) = (Profiler::new(), seed % 2 == 1);
    let _current = is_profiled.then(|| profiler.make_current());
    let compiled = checks.compile(pipeline, outputs)?;

    // An input that must grow keeps its seed and so its layout, which needs no new variant.
    let seeds = Vec::from_iter(algorithm.inputs.iter().map(|_| rng.u64(..)));
    let mut inputs: Vec<_> = (algorithm.inputs.iter().zip(&seeds))
        .map(|(&(input, ty, dimensions), &seed)| {
            (input, Array::seeded(seed, ty, &buffers::region(rng, dimensions)))
        })
        .collect();
    let mut expected = Vec::new();
    for func in outputs.iter().map(|&output| algorithm.described(output)) {
        let region = buffers::region(rng, func.vars.len());
        expected.extend(func.types.iter().map(|&ty| (func.func, Array::random(rng, ty, &region))));
    }
    // Buffers get just what the error says that they need, which puts the guard pages to work.
    let mut actual = expected.clone();
    for attempt in 0.. {
        let Err(error) = call(&compiled, &inputs, &mut actual, threads) else { break };
        let region =
            buffers::needed(&error).filter(|_| attempt < 6).ok_or_else(|| error.clone())?;
        let index: usize = error.subject()[1..].parse().map_err(|_| error.clone())?;
        if error.subject().starts_with('i') {
            inputs[index].1 = Array::seeded(seeds[index], algorithm.inputs[index].1, &region);
        } else {
            let parts =
                expected.iter_mut().filter(|(func, _)| *func == algorithm.funcs[index].func);
            parts.for_each(|(_, array)| *array = Array::random(rng, array.ty(), &region));
            actual = expected.clone();
        }
    }

    // The interpreter also makes reads that cannot matter, which the compiler drops. It gets random
    // values for those: if they did matter, the results will differ.
    while let Err(error) = call(&interpreter, &inputs, &mut expected, threads) {
        if error.kind() == ErrorKind::Allocation {
            return Err(error);
        }
        let input = error.subject().strip_prefix('i').and_then(|index| index.parse().ok());
        let Some(index @ 1..) = input else {
            panic!("case {seed}: only the interpreter failed: {error}")
        };
        inputs[index].1 = inputs[index].1.grown(rng, &error).ok_or(error)?;
    }

    if let Some(difference) = actual
        .iter()
        .zip(&expected)
        .find_map(|((_, actual), (_, expected))| actual.difference(expected))
    {
        panic!("case {seed} with {checks:?}: {difference}\n{}", pipeline.current_schedule()?);
    }
    let figures =
        profiler.snapshot().pipelines.first().map(|stats| (stats.runs, stats.memory_current));
    assert_eq!(figures, is_profiled.then_some((1, 0)), "case {seed}");
    Ok(())
}
