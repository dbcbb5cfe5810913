//! Each rule fires on a pipeline that deserves it, and not once that is mended.

use std::time::Duration;

use serde_json::{Value, json};
use stagelight::profile::{PipelineStats, Rule};
use stagelight::{FuncId, Profile, Profiler, Simulation};
use stagelight_benches::lessons::LESSONS;
use stagelight_benches::reductions::REDUCTIONS;
use stagelight_benches::{Family, Ours, Workload};
use stagelight_jit::{Buffer, Expr, Func, Pipeline, Target, Threads};
use stagelight_pipelines::{Buffers, Data, Definition};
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
    hand_written_with(short, freeing, Simulation::advance)
}

/// The same, where the long task spends the rest of its time as `pass` has it.
fn hand_written_with(
    short: Duration,
    freeing: Duration,
    pass: fn(&Simulation, Duration),
) -> PipelineStats {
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
            pass(&simulation, ms(10) - short);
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

#[test]
fn every_piece_of_advice_on_random_pipelines_compiles() {
    let mut followed = std::collections::HashSet::new();
    for seed in 0..500 {
        let (p, outputs) = stagelight_tests::random::pipeline(seed, seed % 3 > 0);
        if p.loop_nest(&outputs).is_err() {
            continue;
        }
        let is_bounded = std::cell::LazyCell::new(|| p.lowering(&outputs).is_ok());
        for (rule, func, mended) in p.under_each_remedy(&outputs).unwrap() {
            // Whether a schedule is legal is settled before any code is made, so only some go further.
            let verdict = mended.loop_nest(&outputs).and_then(|_| {
                match rule == Rule::Inlining || seed % 20 == 0 {
                    true if *is_bounded => mended.compile(&outputs).map(drop),
                    _ => Ok(()),
                }
            });
            assert!(
                verdict.is_ok(),
                "case {seed}, {rule:?} on {func}: {verdict:?}\n{}",
                p.current_schedule().unwrap()
            );
            followed.insert(format!("{rule:?}"));
        }
    }
    assert!(followed.len() >= 9, "{followed:?}");
}

/// Follows the first advice until there is none. Returns each piece, with its suggestion.
fn follow_to_the_end(mut workload: Workload) -> Vec<String> {
    let mut steps = Vec::new();
    while let Some(advice) = with_even_times(workload.clone()).advice.into_iter().next() {
        let Definition { pipeline, output, .. } = &mut workload.definition;
        assert!(pipeline.follow(&[*output], &advice).unwrap() && steps.len() < 9, "{steps:#?}");
        steps.push(format!("{:?}: {}", advice.rule, advice.suggestion));
    }
    steps
}

fn unscheduled(name: &str) -> Workload {
    let families = Family::all().chain(REDUCTIONS.map(|(family, _)| family));
    let mut workload =
        families.into_iter().find(|it| it.name == name).unwrap().workload([96, 64], Target::Host);
    workload.definition.pipeline.clear_schedule();
    workload
}

#[test]
fn advice_names_the_loop_and_does_not_go_in_a_circle() {
    let lanes = Target::Host.lanes::<f32>();
    let product = follow_to_the_end(unscheduled("matmul"));
    assert!(
        product.iter().any(|it| it.starts_with("NoRegisterTile: `split(y, y, rows, 4)")),
        "{product:#?}"
    );
    assert!(product.iter().any(|it| it.starts_with("Serial: `parallel(y)`")), "{product:#?}");
    let row_sum = follow_to_the_end(unscheduled("reduce_rows"));
    assert_eq!(row_sum[0], format!("Scalar: `vectorize(r.x(), {})` on `output`", 4 * lanes));
}

#[test]
fn like_funcs_are_taken_together() {
    let app = stagelight_pipelines::App::named("stencil_chain").unwrap();
    let mut workload = Workload::of(&app, [32, 32]);
    workload.definition = app.define(stagelight_pipelines::Tuning::Naive);
    let advice = with_even_times(workload).advice.remove(0);
    assert_eq!((advice.rule, advice.like_funcs.len()), (Rule::Scalar, 31));
}

/// A scalar producer that is computed three times over, as `read` reads it.
fn repeated(read: fn(Func) -> Expr) -> Workload {
    let mut p = Pipeline::new("repeated");
    let g = p.func("g", [X, Y], (X * Y).cast::<f32>().sqrt());
    let output = p.func("f", [X, Y], read(g));
    p.schedule(g).store_root().compute_at(output, Y);
    let buffers = Buffers { inputs: Vec::new(), output: Data::F32(Buffer::new(&[64, 8])) };
    Workload {
        name: "repeated",
        definition: Definition { pipeline: p, inputs: Vec::new(), output },
        buffers,
    }
}

#[test]
fn a_window_that_cannot_slide_says_why_and_stakes_do_not_overlap() {
    let stats = with_even_times(repeated(|g| g.at((X + Y, Y - 2)) + g.at((X + Y, Y + 2))));
    let recompute = stats.advice.iter().find(|it| it.rule == Rule::Recompute).unwrap();
    assert!(recompute.evidence.ends_with("because its region moves in more than one dimension"));
    assert_eq!(recompute.suggestion, "`compute_root()` on `g`, with no `store_at` or `store_root`");
    assert!(
        stats.advice.len() > 1
            && stats.advice.iter().map(|it| it.at_stake).sum::<Duration>() < stats.time
    );
}

#[test]
fn compiling_for_every_run_is_pointed_out() {
    let (simulation, (pipeline, outer, _)) = (Simulation::new(1), nested("frames"));
    let _current = simulation.profiler().make_current();
    for frame in 1..=3 {
        pipeline.compiled_in(ms(68));
        let run = pipeline.start_in(outer);
        simulation.advance(Duration::from_micros(150));
        drop(run);
        assert_eq!(rules(&costliest(&simulation)).contains(&Rule::Compiling), frame == 3);
    }
}

#[test]
fn tasks_that_wait_for_a_core_are_not_called_uneven() {
    let stats = hand_written_with(ms(1), ms(0), Simulation::wait_for_core);
    assert_eq!(rules(&stats), [Rule::BusyMachine]);
}
