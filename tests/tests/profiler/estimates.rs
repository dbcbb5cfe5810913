//! Shares of funcs that are inlined, or too short to sample.

use std::time::Duration;

use stagelight::{Counters, FuncSpec, Pipeline, Simulation};
use stagelight_jit::Expr;
use stagelight_tests::simulated::*;

/// A second in which `inner` does a third of the work and is entered `turns` times, and is never seen.
fn never_seen(turns: u64) -> Simulation {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    let mut funcs = Pipeline::builder("short");
    let outer = funcs.func("outer");
    let inner = funcs.func(FuncSpec::new("inner").inside(outer));
    let work =
        |operations, productions| Counters { operations, productions, ..Counters::default() };
    let each_turn = funcs.tally([(outer, work(20, 0)), (inner, work(10, 1))]);
    let pipeline = funcs.build();
    let run = pipeline.start_in(outer);
    run.count(each_turn, turns);
    simulation.advance(ms(1000));
    simulation
}

#[test]
fn funcs_that_take_turns_every_few_nanoseconds_are_shared_out_by_their_costs() {
    let simulation = never_seen(100_000_000);
    assert_share(&costliest(&simulation), "inner", 1.0 / 3.0);
    let report = report(&simulation);
    assert!(report.contains("~33.3%") && report.contains("~ an estimate"), "{report}");
}

#[test]
fn longer_funcs_keep_their_samples() {
    let stats = costliest(&never_seen(1000));
    assert_eq!((stats.funcs[1].time, stats.funcs[1].estimated), (Duration::ZERO, false));
}

#[test]
fn inlined_funcs_get_the_cost_of_their_own_instructions_in_all_copies() {
    let profiler = stagelight::Profiler::new();
    let _current = profiler.make_current();
    let mut p = stagelight_jit::Pipeline::new("inlined");
    let roots = |seed: Expr, count| (0..count).fold(seed, |value, _| value.sqrt());
    let twice = p.func("twice", [X], roots(X.cast::<f32>(), 10));
    let alias = p.func("alias", [X], twice.at(X));
    let once = p.func("once", [X], roots(alias.at(X) + alias.at(X + 1), 10));
    let output = p.func("output", [X], roots(once.at(X), 10).cast::<i32>());
    realize(&p.compile(&[output]).unwrap(), output, &[1000]);

    let stats = profiler.snapshot().pipelines.remove(0);
    let func = stats.func("output").unwrap();
    let percents =
        func.inlined_times().into_iter().map(|time| 100.0 * time.div_duration_f64(func.time));
    let names = func.details.inlined.iter().map(|inlined| &*inlined.name);
    let shares = Vec::from_iter(names.zip(percents.map(|percent| (percent / 5.0).round() * 5.0)));
    assert_eq!(shares, [("twice", 50.0), ("alias", 0.0), ("once", 25.0)]);
}
