//! Each rule fires on a pipeline that deserves it, and not once that is mended.

use std::time::Duration;

use serde_json::{Value, json};
use stagelight::profile::{PipelineStats, Rule};
use stagelight::{FuncId, Profile, Profiler, Simulation};
use stagelight_benches::lessons::LESSONS;
use stagelight_benches::{Ours, Workload};
use stagelight_jit::{Target, Threads};
use stagelight_tests::simulated::*;

/// The advice, were the profile from a machine with two cores.
fn on_two_cores(mut profile: Profile, edit: impl FnOnce(&mut Value)) -> PipelineStats {
    let mut json = Vec::new();
    profile.machines[0].threads = 2;
    profile.write_json(&mut json).unwrap();
    let mut saved: Value = serde_json::from_slice(&json).unwrap();
    edit(&mut saved["pipelines"][0]);
    Profile::from_json(saved.to_string().as_bytes()).unwrap().pipelines.remove(0)
}

/// Real counters, with made-up times: 1 ms for each stage, shared evenly by its funcs.
fn with_even_times(mut workload: Workload) -> PipelineStats {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    Ours::compile(&workload.definition, Target::Host).run(&mut workload.buffers, &Threads::new(1));
    let profile = profiler.snapshot();
    let funcs = profile.pipelines[0].funcs.clone();
    on_two_cores(profile, |pipeline| {
        let mut total = 0;
        for stage in pipeline["stages"].as_array_mut().unwrap() {
            let root = stage["func"].as_u64().unwrap() as usize;
            let members: Vec<usize> = (0..funcs.len())
                .filter(|&func| func == root || funcs[func].parent == Some(root))
                .collect();
            let each = [1000.0 / members.len() as f64; 3];
            let seen: Vec<_> = members
                .iter()
                .map(|func| json!({ "func": func, "ticks": 1000, "wall": each, "threads": each }))
                .collect();
            let time = if funcs[root].name.starts_with('(') { 0 } else { 1_000_000 };
            stage["samples"] = json!({ "ticks": 1000, "most_threads": 1, "runs": [1000.0, 1000.0, 1000.0], "funcs": seen });
            (stage["time_ns"], total) = (json!(time), total + time);
        }
        pipeline["time_ns"] = json!(total);
    })
}

fn rules(stats: &PipelineStats) -> Vec<Rule> {
    stats.advice.iter().map(|advice| advice.rule).collect()
}

#[test]
fn rules_that_rest_on_counters_fire_until_the_schedule_is_mended() {
    for lesson in LESSONS.iter().filter(|lesson| lesson.rule != Rule::UnevenTasks) {
        let [before, after] =
            [false, true].map(|mended| with_even_times((lesson.workload)(mended)));
        let advice = before.advice.iter().find(|advice| advice.rule == lesson.rule);
        assert_eq!(
            advice.map(|advice| &*advice.func),
            Some(lesson.func),
            "{:?}: {:#?}",
            lesson.rule,
            before.advice
        );
        assert!(!rules(&after).contains(&lesson.rule), "{:#?}", after.advice);
    }
}

#[test]
fn a_producer_for_each_row_is_computed_three_times_and_at_the_root_once() {
    let lesson = LESSONS.iter().find(|lesson| lesson.rule == Rule::Recompute).unwrap();
    let ratios = [false, true].map(|mended| {
        with_even_times((lesson.workload)(mended))
            .func("producer")
            .unwrap()
            .recompute_ratio()
            .unwrap()
    });
    assert_eq!(ratios.map(|ratio| format!("{ratio:.1}")), ["3.0", "1.0"]);
}

/// A second of a parallel stage with two tasks, of which one takes `short` of each 10 ms.
fn hand_written(short: Duration, freeing: Duration) -> PipelineStats {
    let (simulation, mut funcs) = (Simulation::new(1), stagelight::Pipeline::builder("by hand"));
    let (_current, func) = (simulation.profiler().make_current(), funcs.func("func"));
    let loops = funcs.tally([(
        func,
        stagelight::Counters { parallel_loops: 1, parallel_tasks: 2, ..Default::default() },
    )]);
    let pipeline = funcs.build();
    for _ in 0..100 {
        let run = pipeline.start();
        run.stage(func);
        run.allocated(func, 1 << 30);
        run.count(loops, 1);
        run.parallel(|tasks| {
            let (_long, brief) = (tasks.start(func), tasks.start(func));
            simulation.advance(short);
            drop(brief);
            simulation.advance(ms(10) - short);
        });
        run.stage(FuncId::FREEING);
        simulation.advance(freeing);
    }
    on_two_cores(simulation.profiler().snapshot(), |_| ())
}

#[test]
fn rules_that_rest_on_samples_fire_in_order_of_the_time_at_stake() {
    assert_eq!(rules(&hand_written(ms(10), ms(0))), []);
    assert_eq!(rules(&hand_written(ms(1), ms(2))), [Rule::UnevenTasks, Rule::Allocation]);
    assert_eq!(rules(&hand_written(ms(1), ms(20))), [Rule::Allocation, Rule::UnevenTasks]);
    // Too little is at stake.
    assert_eq!(rules(&hand_written(ms(10), Duration::from_micros(300))), []);
}

#[test]
fn with_too_few_samples_there_is_a_note_instead() {
    let (simulation, (pipeline, _, inner)) = (Simulation::new(1), nested("brief"));
    let _current = simulation.profiler().make_current();
    let run = pipeline.start();
    run.stage(inner);
    simulation.advance(ms(5));
    drop(run);
    assert_eq!(rules(&costliest(&simulation)), [Rule::FewSamples]);
}

#[test]
fn work_outside_tasks_is_pointed_out() {
    let advice = [false, true].map(|in_task| {
        let (simulation, (pipeline, outer, _)) = (Simulation::new(1), nested("by hand"));
        let _current = simulation.profiler().make_current();
        pipeline.start_in(outer).parallel(|tasks| {
            let _task = in_task.then(|| tasks.start(outer));
            simulation.advance(ms(1000));
        });
        rules(&on_two_cores(simulation.profiler().snapshot(), |_| ()))
    });
    assert_eq!(advice, [vec![Rule::Waiting], vec![]]);
}

#[test]
fn a_wholly_serial_pipeline_hears_of_threads_when_nothing_else_is_left() {
    let stats = with_even_times(stagelight_benches::cases::tiny());
    assert_eq!(rules(&stats), [Rule::Serial]);
}
