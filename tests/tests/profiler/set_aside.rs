//! Failed and unfinished runs keep their time, apart from the good ones.

use stagelight::{FuncSpec, Pipeline, Profile, Run, Simulation};
use stagelight_tests::simulated::*;

/// Makes a run of 1 s in `load` and then 8 s in `outer`, a quarter of which is in `inner`, and gives it
/// to `end`.
fn long_run(end: impl FnOnce(&Simulation, Run<'_>)) {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    let mut funcs = Pipeline::builder("long");
    let [load, outer] = ["load", "outer"].map(|name| funcs.func(name));
    let inner = funcs.func(FuncSpec::new("inner").inside(outer));
    let pipeline = funcs.build();
    let run = pipeline.start_in(load);
    simulation.advance(ms(1000));
    run.stage(outer);
    for _ in 0..2000 {
        simulation.advance(ms(3));
        run.within(inner, || simulation.advance(ms(1)));
    }
    end(&simulation, run);
}

fn saved_and_loaded(profile: &Profile) -> Profile {
    let mut json = Vec::new();
    profile.write_json(&mut json).unwrap();
    Profile::from_json(&json).unwrap()
}

#[test]
fn an_unfinished_run_has_its_time_so_far_by_stage_and_func() {
    long_run(|simulation, run| {
        let profile = simulation.profiler().snapshot();
        assert_eq!(saved_and_loaded(&profile), profile);
        let stats = &profile.pipelines[0];
        assert_eq!((stats.runs, stats.time), (0, ms(0)));
        assert_eq!((stats.unfinished_runs, stats.unfinished_time), (1, ms(9000)));
        assert_eq!(stats.funcs[0].unfinished_time, ms(1000));
        assert_share(&stats.unfinished().unwrap(), "inner", 2.0 / 9.0);
        let report = report(simulation);
        assert!(report.contains("long  1 unfinished run (9.00 s so far)\n"), "{report}");
        assert!(report.contains("└ inner") && !report.contains("0 runs"), "{report}");

        drop(run);
        let stats = costliest(simulation);
        assert_eq!((stats.runs, stats.time, stats.unfinished_runs), (1, ms(9000), 0));
        assert_share(&stats, "inner", 2.0 / 9.0);
    });
}

#[test]
fn a_failed_run_has_its_time_by_stage_and_func() {
    long_run(|simulation, run| {
        run.fail();
        let profile = simulation.profiler().snapshot();
        let stats = &Profile::merge([saved_and_loaded(&profile), profile]).pipelines[0];
        assert_eq!((stats.failed_runs, stats.failed_time, stats.time), (2, ms(18_000), ms(0)));
        assert_share(&stats.failed().unwrap(), "inner", 2.0 / 9.0);
        let report = report(simulation);
        assert!(
            report.contains("long  1 failed run (9.00 s)\n") && report.contains("└ inner"),
            "{report}"
        );
    });
}

#[test]
fn a_run_is_not_unfinished_in_a_taken_profile_or_after_a_reset() {
    long_run(|simulation, _run| {
        let profiler = simulation.profiler();
        assert!(profiler.take().is_empty());
        assert_eq!(profiler.snapshot().pipelines[0].unfinished_runs, 1);
        profiler.reset();
        simulation.advance(ms(100));
        assert!(profiler.snapshot().is_empty());
    });
}
