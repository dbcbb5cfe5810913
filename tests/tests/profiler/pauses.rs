//! Time in which the sampler could not run.

use std::time::Duration;

use stagelight::profile::PipelineStats;
use stagelight::{FuncId, Run, Simulation};
use stagelight_tests::simulated::*;

const MICROSECOND: Duration = Duration::from_micros(1);

/// The figures and the report of one run, in which `work` is given the funcs `outer` and `inner`.
fn one_run(work: impl FnOnce(&Simulation, &Run<'_>, FuncId)) -> (PipelineStats, String) {
    let simulation = Simulation::new(1);
    let (pipeline, outer, inner) = nested("paused");
    let _current = simulation.profiler().make_current();
    work(&simulation, &pipeline.start_in(outer), inner);
    (costliest(&simulation), report(&simulation))
}

fn margin(stats: &PipelineStats) -> f64 {
    stats.share(stats.func("inner").unwrap().time_margin)
}

#[test]
fn a_stop_belongs_to_the_func_that_it_fell_in_and_no_ticks_are_made_up() {
    let (stats, report) = one_run(|simulation, run, inner| {
        for round in 0..800 {
            if round == 400 {
                run.within(inner, || {
                    simulation.stall(ms(200));
                    simulation.advance(MICROSECOND);
                });
            }
            run.within(inner, || simulation.advance(250 * MICROSECOND));
            simulation.advance(750 * MICROSECOND);
        }
    });
    assert_eq!(stats.time.as_millis(), 1000);
    assert!((700..900).contains(&stats.samples), "{}", stats.samples);
    assert!(stats.func("inner").unwrap().time.abs_diff(ms(400)) < ms(45), "{report}");
}

#[test]
fn stops_are_shown_as_time_off_the_processor() {
    let (stats, report) = one_run(|simulation, run, inner| {
        for _ in 0..50 {
            simulation.advance(ms(100));
            run.within(inner, || {
                simulation.advance(ms(25));
                simulation.stall(ms(50));
                simulation.advance(ms(25));
            });
        }
    });
    assert_share(&stats, "inner", 0.5);
    assert!(margin(&stats) < 0.03 && stats.unseen_time < ms(100), "{report}");
    let causes = stats.func("inner").unwrap().causes;
    assert!(causes.cpu_time.unwrap().abs_diff(ms(2500)) < ms(200), "{causes:?}");
    assert!(causes.core_wait_time.unwrap().abs_diff(ms(2500)) < ms(200), "{causes:?}");
    assert!(report.contains("% waiting for a core"), "{report}");
}

#[test]
fn a_stop_counts_even_if_the_run_ends_before_the_sampler_wakes() {
    let (stats, _) = one_run(|simulation, run, inner| {
        simulation.advance(ms(1800));
        run.enter(inner);
        simulation.advance(ms(200));
        simulation.stall(ms(2000));
    });
    assert!((stats.share(stats.funcs[1].time) - 0.55).abs() < 0.03);
}

#[test]
fn a_stop_between_runs_belongs_to_none() {
    let simulation = Simulation::new(1);
    let (pipeline, outer, inner) = nested("idle");
    let _current = simulation.profiler().make_current();
    for _ in 0..200 {
        let run = pipeline.start_in(outer);
        simulation.advance(ms(30));
        run.within(inner, || simulation.advance(ms(10)));
        drop(run);
        simulation.stall(ms(500));
        simulation.advance(MICROSECOND);
    }
    assert_share(&costliest(&simulation), "inner", 0.25);
}

#[test]
fn a_func_that_starves_the_sampler_keeps_its_share() {
    let (stats, report) = one_run(|simulation, run, inner| {
        simulation.advance(ms(4500));
        run.enter(inner);
        for _ in 0..150 {
            simulation.advance(ms(3));
            simulation.starve(ms(27));
        }
        simulation.advance(ms(3));
    });
    assert_share(&stats, "inner", 0.5);
    assert!(margin(&stats) < 0.04 && !report.contains("unseen"), "{report}");
}

#[test]
fn time_in_which_funcs_switched_unwatched_is_named_and_widens_the_interval() {
    let (stats, report) = one_run(|simulation, run, inner| {
        for _ in 0..50 {
            simulation.advance(ms(30));
            run.within(inner, || simulation.starve(ms(30)));
        }
        simulation.advance(ms(3));
    });
    let error = (stats.share(stats.funcs[1].time) - 0.5).abs();
    assert!(error > 0.4 && error < margin(&stats), "{report}");
    assert!((stats.share(stats.unseen_time) - 0.5).abs() < 0.05, "{report}");
    assert!(report.contains("of the time, while the sampler could not run"), "{report}");
}

#[test]
fn a_gap_that_other_processes_cause_is_only_a_sample_with_a_large_weight() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (stats, report) = one_run(|simulation, run, inner| {
        let outer = FuncId::OUTSIDE;
        for _ in 0..1000 {
            for pass in [Simulation::advance, Simulation::run_unwatched] {
                for _ in 0..30 {
                    run.enter(if rng.bool() { inner } else { outer });
                    pass(simulation, 100 * MICROSECOND);
                }
            }
        }
    });
    let error = (stats.share(stats.funcs[1].time) - 0.5).abs();
    assert!(
        error < margin(&stats) && margin(&stats) < 0.05 && report.contains("unseen"),
        "{report}"
    );
}

#[test]
fn whole_runs_that_the_sampler_missed_are_unseen_too() {
    let simulation = Simulation::new(1);
    let (pipeline, outer, inner) = nested("brief");
    let _current = simulation.profiler().make_current();
    for (func, pass) in [(inner, Simulation::starve as fn(&_, _)), (outer, Simulation::advance)] {
        for _ in 0..10_000 {
            pipeline.start_in(outer).within(func, || pass(&simulation, 100 * MICROSECOND));
        }
    }
    let stats = costliest(&simulation);
    assert!(stats.funcs[1].time.is_zero() && margin(&stats) > 0.4);
}
