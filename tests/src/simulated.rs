//! Pipelines whose funcs take an exact time on a fake clock.

use std::sync::Arc;
use std::time::Duration;

use stagelight::profile::PipelineStats;
use stagelight::{FuncId, FuncSpec, Profile, Simulation};
use stagelight_jit::{Buffer, Compiled, Exprs, Func, Pipeline, Var};

/// The var of one-dimensional funcs.
pub const X: Var = Var::new("x");
/// The second var.
pub const Y: Var = Var::new("y");

/// Milliseconds.
pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A hand-written pipeline with the stage `outer`, and `inner` inside it.
pub fn nested(name: &str) -> (stagelight::Pipeline, FuncId, FuncId) {
    let mut funcs = stagelight::Pipeline::builder(name);
    let outer = funcs.func("outer");
    let inner = funcs.func(FuncSpec::new("inner").inside(outer));
    (funcs.build(), outer, inner)
}

/// An extern func over [`X`] that calls `work` once each time that it is computed.
pub fn doing(
    p: &mut Pipeline,
    name: &str,
    reads: impl Exprs,
    work: impl Fn() + Send + Sync + 'static,
) -> Func {
    p.extern_func::<i32>(name, [X], reads, move |_, mut output| {
        work();
        output.fill_with(|at| at[0]);
        Ok(())
    })
}

/// An extern func that takes `time` each time that it is computed.
pub fn taking(
    p: &mut Pipeline,
    name: &str,
    reads: impl Exprs,
    simulation: &Arc<Simulation>,
    time: Duration,
) -> Func {
    let simulation = simulation.clone();
    doing(p, name, reads, move || simulation.advance(time))
}

/// Runs a pipeline without inputs, whose output is `i32`.
pub fn realize(compiled: &Compiled, output: Func, extents: &[usize]) -> Buffer<i32> {
    let mut result = Buffer::new(extents);
    compiled.call().output(output, &mut result).run().unwrap();
    result
}

/// The figures of the costliest pipeline, whose rows must add up.
pub fn costliest(simulation: &Simulation) -> PipelineStats {
    let stats = simulation.profiler().snapshot().pipelines.remove(0);
    assert_eq!(stats.funcs.iter().map(|func| func.time).sum::<Duration>(), stats.time);
    stats
}

/// Asserts that the share of `func` is within two points of `expected`.
#[track_caller]
pub fn assert_share(stats: &PipelineStats, func: &str, expected: f64) {
    let share = stats.share(stats.func(func).unwrap().time);
    assert!((share - expected).abs() < 0.02, "{func} has {share}, not {expected}");
}

/// The report at exit of the figures so far.
pub fn report(simulation: &Simulation) -> String {
    text(&simulation.profiler().snapshot(), &Default::default())
}

/// The text report with the given options.
pub fn text(profile: &Profile, options: &stagelight::report::Options) -> String {
    let mut text = Vec::new();
    profile.write_text(&mut text, options).unwrap();
    String::from_utf8(text).unwrap()
}
