//! What threads spend their time on, and how rates and advice follow that.

use std::sync::Barrier;
use std::time::Duration;

use stagelight::profile::PipelineStats;
use stagelight::{Counters, Pipeline, Simulation};
use stagelight_tests::simulated::*;

/// A stage that spends 10 ms as `pass` has it, 400 times over, and computes a million points each time.
fn stage(pass: impl Fn(&Simulation, Duration)) -> (PipelineStats, String) {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    let mut funcs = Pipeline::builder("causes");
    let func = funcs.func("func");
    let each = Counters { points_computed: 1, bytes_loaded: 10, ..Counters::default() };
    let points = funcs.tally([(func, each)]);
    let pipeline = funcs.build();
    for _ in 0..400 {
        let run = pipeline.start_in(func);
        run.count(points, 1_000_000);
        pass(&simulation, ms(10));
    }
    (costliest(&simulation), report(&simulation))
}

#[track_caller]
fn assert_fractions(stats: &PipelineStats, func: usize, expected: [f64; 3]) {
    let fractions = stats.funcs[func].causes.fractions().unwrap();
    assert!((0..3).all(|state| (fractions[state] - expected[state]).abs() < 0.04), "{fractions:?}");
}

#[test]
fn a_stage_that_only_computes_has_no_cause_shown() {
    let (stats, report) = stage(Simulation::advance);
    assert_eq!((stats.causes.cpu_time, stats.causes.page_faults), (Some(ms(4000)), Some(0)));
    assert!(report.contains("threads  1.0 working\n"), "{report}");
    assert!(!report.contains("processor") && !report.contains("faults"), "{report}");
}

#[test]
fn a_stage_that_sleeps_is_blocked() {
    let (stats, report) = stage(Simulation::block);
    assert_fractions(&stats, 0, [0.0, 1.0, 0.0]);
    assert!(report.contains("0.0 on the processor · 1.0 blocked"), "{report}");
    assert!(report.contains("off the processor: 100% blocked"), "{report}");
}

#[test]
fn a_stage_that_shares_its_core_waits_and_its_rates_use_cpu_time() {
    let (stats, _) = stage(|simulation, time| {
        simulation.advance(time / 2);
        simulation.wait_for_core(time / 2);
    });
    assert_fractions(&stats, 0, [0.5, 0.0, 0.5]);
    let func = &stats.funcs[0];
    assert!((func.nanos_per_point().unwrap() - 5.0).abs() < 0.4);
    assert!((func.gigabytes_per_second().unwrap() - 2.0).abs() < 0.16);
}

#[test]
fn funcs_that_take_turns_faster_than_the_ticks_keep_their_own_causes() {
    let simulation = Simulation::new(1);
    let (pipeline, outer, inner) = nested("turns");
    let _current = simulation.profiler().make_current();
    let run = pipeline.start_in(outer);
    for _ in 0..5000 {
        for _ in 0..10 {
            simulation.fault(5);
            simulation.advance(Duration::from_micros(40));
        }
        run.within(inner, || simulation.block(Duration::from_micros(400)));
    }
    drop(run);
    let stats = costliest(&simulation);
    assert_fractions(&stats, 0, [1.0, 0.0, 0.0]);
    assert_fractions(&stats, 1, [0.0, 1.0, 0.0]);
    let [faulting, sleeping] = [0, 1].map(|func| stats.funcs[func].causes.page_faults.unwrap());
    assert!(faulting.abs_diff(250_000) < 30_000 && sleeping < 25_000, "{faulting}, {sleeping}");
    assert_eq!(report(&simulation).matches("page faults: ").count(), 1);
}

#[test]
fn two_threads_under_one_mutex_are_one_on_the_processor() {
    let simulation = Simulation::new(1);
    let (pipeline, outer, _) = nested("locked");
    let _current = simulation.profiler().make_current();
    let barrier = Barrier::new(2);
    pipeline.start_in(outer).parallel(|tasks| {
        let take_turns = |own_turn: usize| {
            let _task = tasks.start(outer);
            for turn in 0..200 {
                barrier.wait();
                if turn % 2 != own_turn {
                    simulation.block(ms(20));
                }
            }
            barrier.wait();
        };
        std::thread::scope(|scope| {
            scope.spawn(|| take_turns(0));
            take_turns(1);
        });
    });
    let stats = costliest(&simulation);
    assert!((stats.threads().unwrap() - 1.0).abs() < 0.05, "{:?}", stats.threads());
    assert_fractions(&stats, 0, [0.5, 0.5, 0.0]);
}

#[test]
fn what_was_not_measured_is_absent_from_the_file() {
    let saved = |pass: fn(&Simulation, Duration)| {
        let json = serde_json::to_value(stage(pass).0).unwrap();
        ["cpu_time_ns", "page_faults"]
            .map(|key| [&json, &json["funcs"][0]].map(|it| it.get(key).is_some()))
    };
    assert_eq!(saved(Simulation::advance), [[true; 2]; 2]);
    assert_eq!(saved(Simulation::starve), [[false; 2]; 2]);
}
