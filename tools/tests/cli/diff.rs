//! `diff`, and its gate.

use std::time::Duration;

use stagelight::{FuncSpec, Pipeline, Profile, Settings, Simulation};

use crate::made_up::made_up;
use crate::{Folder, VERSION_1};

/// A folder with `old.json` and `new.json`, each merged from recordings whose inner func takes the given times.
fn recordings(old: &[u64], new: &[u64]) -> Folder {
    let folder = Folder::new();
    for (name, times) in [("old.json", old), ("new.json", new)] {
        Profile::merge(times.iter().map(|&micros| made_up(["compose", "sharpen"], micros, 1000)))
            .save(folder.path(name))
            .unwrap();
    }
    folder
}

const GATE: [&str; 5] = ["diff", "old.json", "new.json", "--fail-above", "5%"];

#[test]
fn added_and_removed_funcs_memory_and_another_machine_all_show() {
    let (folder, mut new) = (
        Folder::new(),
        Profile::merge([
            made_up(["compose", "soften"], 6000, 4 << 20),
            made_up(["extra", "more"], 1, 1),
        ]),
    );
    new.machines[0].threads = 8;
    new.save(folder.path("new.json")).unwrap();
    insta::assert_snapshot!(
        folder.expect(1, &["diff", VERSION_1, "new.json", "--fail-above", "5"]).0
    );
    folder.print(&["diff", VERSION_1, "new.json"]);
}

#[test]
fn the_gate_fails_on_a_real_slowdown_and_names_the_func() {
    let (text, _) = recordings(
        &[11_000, 11_100, 10_900, 11_050, 30_000],
        &[14_000, 14_100, 13_900, 14_050, 13_950],
    )
    .expect(1, &GATE);
    assert!(
        text.contains("FAIL  compose: the median run went from 20.")
            && text.contains("most of all in sharpen"),
        "{text}"
    );
}

#[test]
fn one_stalled_recording_does_not_move_the_blame() {
    let recording = |(stall, second_micros): (u64, u64)| {
        one_run(|simulation, run, [_, second]| {
            simulation.advance(Duration::from_millis(5 + stall));
            run.stage(second);
            simulation.advance(Duration::from_micros(second_micros));
        })
    };
    let old = Profile::merge([(0, 5000); 5].map(recording));
    let new = Profile::merge([0, 0, 200, 0, 0].map(|stall| recording((stall, 5700))));
    let (text, _) = saved(&old, &new).expect(1, &GATE);
    assert!(text.ends_with("most of all in second\n"), "{text}");
}

#[test]
fn blame_that_rests_on_few_samples_says_so() {
    let [old, new] = [10, 13].map(|millis| {
        let (simulation, mut builder) = (Simulation::new(1), Pipeline::builder("compose"));
        let (_current, outer) = (simulation.profiler().make_current(), builder.func("outer"));
        let inner = builder.func(FuncSpec::new("inner").inside(outer));
        let pipeline = builder.build();
        let run = pipeline.start_in(outer);
        simulation.advance(Duration::from_millis(10));
        run.within(inner, || simulation.advance(Duration::from_millis(millis)));
        drop(run);
        simulation.profiler().snapshot()
    });
    let (text, _) = saved(&old, &new).expect(1, &GATE);
    assert!(text.ends_with("er (though within its own noise)\n"), "{text}");
}

#[test]
fn the_gate_passes_changes_within_the_spread_or_the_limit() {
    recordings(&[8000, 11_000, 14_000, 9500, 12_500], &[9600, 12_600, 15_600, 11_100, 14_100])
        .print(&GATE);
    recordings(&[11_000; 5], &[11_600; 5]).print(&GATE);
    // One recording shows no spread, so 10% counts as noise.
    recordings(&[11_000], &[12_600]).print(&GATE);
    recordings(&[11_000], &[14_000]).expect(1, &GATE);
}

#[test]
fn nothing_to_compare_is_an_error() {
    let folder = Folder::new();
    made_up(["other", "func"], 1, 1).save(folder.path("other.json")).unwrap();
    folder.refuses(&["diff", VERSION_1, "other.json", "--fail-above", "5"], "nothing to compare");
    folder.refuses(&["diff", VERSION_1, VERSION_1, "--fail-above", "NaN"], "give a percentage");
}

/// One run of the pipeline `compose`, which does `work`.
fn one_run(
    work: impl FnOnce(&Simulation, stagelight::Run<'_>, [stagelight::FuncId; 2]),
) -> Profile {
    let simulation = Simulation::with(Settings::default(), 2, 1);
    let _current = simulation.profiler().make_current();
    let mut builder = Pipeline::builder("compose");
    let funcs = ["first", "second"].map(|name| builder.func(name));
    let pipeline = builder.build();
    work(&simulation, pipeline.start_in(funcs[0]), funcs);
    simulation.profiler().snapshot()
}

fn saved(old: &Profile, new: &Profile) -> Folder {
    let folder = Folder::new();
    old.save(folder.path("old.json")).unwrap();
    new.save(folder.path("new.json")).unwrap();
    folder
}

#[test]
fn the_gate_fails_on_a_pipeline_that_no_longer_works() {
    let beside_another = |profile| Profile::merge([profile, made_up(["other", "func"], 1, 1)]);
    let working = beside_another(one_run(|_, _, _| ()));
    let failing = beside_another(one_run(|_, run, _| run.fail()));
    let folder = saved(&working, &failing);
    let (text, _) = folder.expect(1, &GATE);
    assert!(text.contains("FAIL  compose: it worked before, and now every run fails"), "{text}");
    assert!(folder.print(&GATE[..3]).contains("compose  every run failed (1)"));
    assert!(saved(&failing, &working).print(&GATE).contains("compose  works now"));
    saved(&failing, &failing).print(&GATE);
}

#[test]
fn no_func_is_blamed_when_only_their_overlap_grew() {
    let [apart, together] = [false, true].map(|overlaps| {
        one_run(|_, run, [first, second]| {
            run.allocated(first, 1000);
            if !overlaps {
                run.freed(first, 1000);
            }
            run.allocated(second, 1000);
        })
    });
    let (text, _) = saved(&apart, &together).expect(1, &GATE);
    assert!(text.ends_with("(+100.0%)\n"), "{text}");
}

#[test]
fn a_change_in_working_threads_gets_a_warning() {
    let [one, two] = [1, 2].map(|threads| {
        one_run(|simulation, run, [func, _]| {
            let barrier = std::sync::Barrier::new(threads);
            run.parallel(|tasks| {
                let work = || {
                    let _task = tasks.start(func);
                    if barrier.wait().is_leader() {
                        simulation.advance(Duration::from_secs(2));
                    }
                    barrier.wait();
                };
                std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
            });
        })
    });
    let text = saved(&one, &two).print(&GATE);
    assert!(text.contains("warning: the threads working at once went from 1 to 2"), "{text}");
    assert!(!saved(&two, &two).print(&GATE).contains("threads"));
}
