//! Resetting, taking, regions, and switching on and off.

use stagelight::{Profiler, Simulation};
use stagelight_jit::Pipeline;
use stagelight_tests::simulated::*;

/// Calls `meddle` in a loop while two threads each make 20,000 runs that allocate.
fn during_runs(profiler: &Profiler, mut meddle: impl FnMut()) {
    let (pipeline, outer, inner) = nested("busy");
    std::thread::scope(|scope| {
        let threads = [(); 2].map(|()| {
            scope.spawn(|| {
                let _current = profiler.make_current();
                for _ in 0..20_000 {
                    let run = pipeline.start();
                    run.stage(outer);
                    run.allocated(outer, 100);
                    run.parallel(|tasks| tasks.start(inner).allocated(inner, 28));
                    run.freed(outer, 100);
                }
            })
        });
        while !threads.iter().all(|thread| thread.is_finished()) {
            meddle();
        }
    });
}

fn whole_runs(profile: &stagelight::Profile) -> u64 {
    let Some(stats) = profile.pipelines.first() else { return 0 };
    assert_eq!(
        (stats.num_allocs, stats.memory_total, stats.memory_peak),
        (2 * stats.runs, 128 * stats.runs, 128 * stats.runs.min(1))
    );
    assert!(stats.memory_current <= 2 * 128 && (stats.runs > 0 || stats.time.is_zero()));
    stats.runs
}

#[test]
fn a_run_is_counted_whole_or_not_at_all_across_resets() {
    let profiler = Profiler::new();
    during_runs(&profiler, || {
        profiler.reset();
        whole_runs(&profiler.snapshot());
    });
    profiler.reset();
    during_runs(&profiler, std::thread::yield_now);
    assert_eq!(whole_runs(&profiler.snapshot()), 40_000);
}

#[test]
fn taken_windows_add_up_to_exactly_the_runs_made() {
    let (profiler, mut runs) = (Profiler::new(), 0);
    during_runs(&profiler, || runs += whole_runs(&profiler.take()));
    assert_eq!(runs + whole_runs(&profiler.take()), 40_000);
}

#[test]
fn what_began_before_a_reset_is_not_counted_after_it() {
    let (profiler, (pipeline, ..)) = (Profiler::new(), nested("straddles"));
    let _current = profiler.make_current();
    let open = (pipeline.start(), stagelight::span!("straddles"));
    profiler.reset();
    drop(open);
    drop((pipeline.start(), stagelight::span!("straddles")));
    let profile = profiler.snapshot();
    assert_eq!((profile.pipelines[0].runs, profile.spans.statistics[0].count), (1, 1));
}

#[test]
fn a_region_has_its_own_profile_and_leaves_the_whole_alone() {
    let (simulation, (pipeline, outer, _)) = (Simulation::new(1), nested("warms up"));
    let _current = simulation.profiler().make_current();
    let run = |millis: u64| {
        let run = pipeline.start();
        run.stage(outer);
        simulation.advance(ms(millis));
    };
    (0..10).for_each(|_| run(50));
    let region = simulation.profiler().region();
    (0..3).for_each(|_| run(2));
    let inside = region.finish().pipelines.remove(0);
    run(1);
    assert_eq!(
        (inside.runs, inside.time, inside.latency.first(), inside.slowest_runs[0].time),
        (3, ms(6), None, ms(2))
    );
    assert_eq!((costliest(&simulation).runs, costliest(&simulation).time), (14, ms(507)));
}

#[test]
fn switching_on_later_compiles_the_instrumented_code_on_first_use_or_on_request() {
    for ahead in [false, true] {
        let (profiler, mut p) = (Profiler::new(), Pipeline::new("late"));
        let (_current, output) = (profiler.make_current(), p.func("output", [X], X));
        profiler.disable();
        let compiled = p.compile(&[output]).unwrap();
        realize(&compiled, output, &[4]);
        if ahead {
            compiled.prepare_profiling().unwrap();
        }
        assert!(profiler.snapshot().is_empty());
        profiler.enable();
        realize(&compiled, output, &[4]);
        profiler.disable();
        realize(&compiled, output, &[4]);
        let stats = &profiler.snapshot().pipelines[0];
        assert_eq!((stats.runs, stats.compilations), (1, u64::from(!ahead)));
    }
}

#[test]
fn a_panic_fails_the_run() {
    let (profiler, (pipeline, ..)) = (Profiler::new(), nested("panics"));
    let _current = profiler.make_current();
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let _run = pipeline.start();
        std::panic::resume_unwind(Box::new(()));
    }));
    let stats = &profiler.snapshot().pipelines[0];
    assert_eq!((unwound.is_err(), stats.runs, stats.failed_runs), (true, 0, 1));
}

#[test]
fn a_compilation_is_in_the_profile_taken_after_its_first_run() {
    let (profiler, (pipeline, ..)) = (Profiler::new(), nested("compiled early"));
    let _current = profiler.make_current();
    pipeline.compiled_in(ms(5));
    assert!(profiler.take().is_empty());
    let compile_times = [(); 2].map(|()| {
        drop(pipeline.start());
        profiler.take().pipelines[0].compile_time
    });
    assert_eq!(compile_times, [ms(5), ms(0)]);
}

#[test]
fn a_change_of_settings_keeps_one_made_meanwhile() {
    let profiler = Profiler::new();
    profiler.configure(|settings| {
        settings.timeline = true;
        profiler.disable();
    });
    assert_eq!((profiler.is_enabled(), profiler.keeps_timeline()), (false, true));
}

#[test]
fn only_the_name_of_a_file_takes_the_process_id() {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("100%pure");
    std::fs::create_dir(&inner).unwrap();
    let profiler = Profiler::new();
    profiler.configure(|settings| settings.output = Some(inner.join("%p.json")));
    let current = profiler.make_current();
    drop(nested("saved").0.start());
    drop((current, profiler));
    assert!(inner.join(format!("{}.json", std::process::id())).is_file());
}

#[test]
fn folded_pipelines_keep_their_threads() {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    for number in 0..600 {
        let (pipeline, outer, inner) = nested(&format!("query {number}"));
        pipeline.start_in(outer).parallel(|tasks| {
            let _tasks = (tasks.start(outer), tasks.start(inner));
            simulation.advance(ms(10));
        });
    }
    let folded = costliest(&simulation);
    assert_eq!((folded.folded_pipelines, folded.threads().map(f64::round)), (256, Some(2.0)));
}
