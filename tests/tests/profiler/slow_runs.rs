//! Run times by size, and where slow runs lost their time.

use std::time::Duration;

use stagelight::{FuncSpec, Pipeline, Profile, Profiler, Simulation};
use stagelight_tests::simulated::*;

/// Makes a run for each size and its milliseconds in the stages `first` and `last`.
fn runs(each: impl IntoIterator<Item = (u64, [u64; 2])>) -> Simulation {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    let mut funcs = Pipeline::builder("runs");
    let stages = ["first", "last"].map(|name| funcs.func(name));
    funcs.func(FuncSpec::new("inside").inside(stages[1]));
    let pipeline = funcs.build();
    for (size, millis) in each {
        let run = pipeline.start();
        run.size(size);
        for (stage, millis) in stages.into_iter().zip(millis) {
            run.stage(stage);
            simulation.advance(ms(millis));
        }
    }
    simulation
}

#[test]
fn a_cold_first_run_does_not_shift_the_blame_however_few_runs_follow() {
    for usual_runs in 2..10 {
        let later = std::iter::repeat_n([10, 30], usual_runs).chain([[35, 30]]);
        let stats =
            costliest(&runs([[900, 30]].into_iter().chain(later).map(|millis| (0, millis))));
        let [(run, _)] = stats.outliers()[..] else { panic!("{:?}", stats.outliers()) };
        let (func, extra) = stats.culprit(run).unwrap();
        assert!(func.name == "first" && extra.abs_diff(ms(25)) < ms(1), "{usual_runs}: {extra:?}");
    }
}

#[test]
fn a_stage_with_funcs_inside_is_named_as_a_stage() {
    let report = report(&runs([[10, 10], [10, 10], [10, 10], [10, 50]].map(|millis| (0, millis))));
    assert!(report.contains("40.0 ms extra in the stage of last"), "{report}");
}

#[test]
fn a_large_run_is_not_a_slow_one() {
    let sized = |run: u64| match run {
        51 => (2000, [9, 1]),
        _ if run % 10 == 5 => (16_000_000, [500, 500]),
        _ => (2000, [1, 1]),
    };
    let simulation = runs((0..100).map(sized));
    let report = report(&simulation);
    for part in [
        "size 2,000: 90 runs · p50 2.00 ms",
        "size 16,000,000: 10 runs",
        "10.0 ms (5.0x the median for size 2,000)",
    ] {
        assert!(report.contains(part), "{report}");
    }
    assert_eq!(report.matches("the median").count(), 1);

    let profile = simulation.profiler().snapshot();
    let merged = Profile::merge([profile.clone(), profile]).pipelines.remove(0);
    assert_eq!(Vec::from_iter(merged.sizes.iter().map(|class| class.runs())), [180, 20]);
    assert_eq!(merged.latency.quantile(1.0), Duration::from_secs(1));
}

#[test]
fn any_number_of_sizes_makes_few_classes_and_a_short_report() {
    let simulation = runs((1..20_000).map(|size| (size * 7919 % 20_000 * 1000 + 1, [0, 0])));
    let stats = costliest(&simulation);
    assert!(
        stats.sizes.len() < 64
            && stats.sizes.iter().map(|class| class.runs()).sum::<u64>() == 19_999
    );
    assert!(report(&simulation).lines().count() < 25);
}

#[test]
fn a_compiled_pipeline_gives_its_size_by_itself() {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    let mut p = stagelight_jit::Pipeline::new("sized");
    let output = p.func("output", [X, Y], X + Y);
    let compiled = p.compile(&[output]).unwrap();
    for extents in [[10, 20], [300, 400], [20, 10]] {
        realize(&compiled, output, &extents);
    }
    let sizes = profiler.snapshot().pipelines.remove(0).sizes;
    let sizes = Vec::from_iter(sizes.iter().map(|class| (class.size, class.runs())));
    assert_eq!(sizes, [(Some([200; 2]), 2), (Some([120_000; 2]), 1)]);
}
