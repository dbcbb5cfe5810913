//! Random algorithms under random schedules, compiled and compared with the interpreter.

mod algorithm;
mod buffers;
mod schedule;

pub use algorithm::{Operation, TYPES, declare, operations};
pub use buffers::{Array, constant};
use fastrand::Rng;
use stagelight::Profiler;
use stagelight_jit::{Compiled, Error, ErrorKind, Func, Input, Target, Threads};

/// The targets that this processor can run.
pub const TARGETS: &[Target] = if cfg!(target_arch = "x86_64") {
    &[Target::Host, Target::X86Sse41, Target::X86Baseline]
} else {
    &[Target::Host]
};

/// How a case ended.
#[derive(Debug)]
pub enum Outcome {
    /// Compiled code gave the interpreter's result.
    Equal,
    /// The pipeline or the call was refused.
    Refused(Error),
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

/// Builds and checks case `seed`. Panics, showing the loops, if a result differs.
pub fn check(seed: u64, threads: &Threads) -> Outcome {
    match try_check(seed, threads) {
        Ok(()) => Outcome::Equal,
        Err(error) if error.kind() == ErrorKind::Internal => panic!("case {seed}: {error}"),
        Err(error) => Outcome::Refused(error),
    }
}

/// The loops of case `seed`, as first built and as last lowered.
pub fn show(seed: u64) -> Result<String, Error> {
    let rng = &mut Rng::with_seed(seed);
    let mut algorithm = algorithm::generate(rng);
    schedule::generate(rng, &mut algorithm);
    let steps = algorithm.pipeline.lowering(&algorithm.outputs)?;
    Ok(format!("{}\n{}", steps[0].1, steps[steps.len() - 1].1))
}

fn try_check(seed: u64, threads: &Threads) -> Result<(), Error> {
    let rng = &mut Rng::with_seed(seed);
    let mut algorithm = algorithm::generate(rng);
    let interpreter = algorithm.pipeline.interpreter(&algorithm.outputs)?;
    schedule::generate(rng, &mut algorithm);
    // The host counts twice.
    let target = TARGETS[rng.usize(..=TARGETS.len()).saturating_sub(1)];
    let (pipeline, outputs) = (&algorithm.pipeline, &algorithm.outputs);
    // Odd cases are profiled.
    let (profiler, is_profiled) = (Profiler::new(), seed % 2 == 1);
    let _current = is_profiled.then(|| profiler.make_current());
    let compiled = pipeline.compile_for(outputs, target)?;

    let mut inputs: Vec<_> = algorithm
        .inputs
        .iter()
        .map(|&(input, ty, dimensions)| {
            (input, Array::random(rng, ty, &buffers::region(&mut rng.clone(), dimensions)))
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
            inputs[index].1 = Array::random(rng, algorithm.inputs[index].1, &region);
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
        let index: usize = error.subject()[1..].parse().unwrap();
        assert!(
            error.subject().starts_with('i') && index > 0,
            "case {seed}: only the interpreter failed: {error}"
        );
        inputs[index].1 = inputs[index].1.grown(rng, &error).ok_or(error)?;
    }

    if let Some(difference) = actual
        .iter()
        .zip(&expected)
        .find_map(|((_, actual), (_, expected))| actual.difference(expected))
    {
        panic!("case {seed}: {difference}\n{}", show(seed)?);
    }
    let figures =
        profiler.snapshot().pipelines.first().map(|stats| (stats.runs, stats.memory_current));
    assert_eq!(figures, is_profiled.then_some((1, 0)), "case {seed}");
    Ok(())
}
