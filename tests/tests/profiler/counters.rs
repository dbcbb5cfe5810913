//! Counts and memory are exact.

use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use stagelight::profile::PipelineStats;
use stagelight::report::Options;
use stagelight::{Counters, Profile, Profiler, Simulation};
use stagelight_jit::{Buffer, Func, Pipeline, Shape, Target, Threads, Var};
use stagelight_tests::simulated::*;

#[test]
fn figures_past_32_bits_are_right_in_text_and_json() {
    let (profiler, mut funcs) = (Profiler::new(), stagelight::Pipeline::builder("large"));
    let (_current, func) = (profiler.make_current(), funcs.func("func"));
    let tally = funcs.tally([(func, Counters { allocations: 1, ..Counters::default() })]);
    let pipeline = funcs.build();
    let run = pipeline.start();
    (0..2).for_each(|_| run.allocated(func, 3 << 30));
    run.count(tally, 5_000_000_000 - 2);
    drop(run);

    let (profile, mut json) = (profiler.snapshot(), Vec::new());
    assert!(
        text(&profile, &Options::default())
            .contains("peak 6.00 GiB · 6.00 GiB in 5,000,000,000 buffers")
    );
    profile.write_json(&mut json).unwrap();
    let saved = &serde_json::from_slice::<serde_json::Value>(&json).unwrap()["pipelines"][0];
    assert_eq!(
        (saved["num_allocs"].as_u64(), saved["memory_peak"].as_u64()),
        (Some(5_000_000_000), Some(6 << 30))
    );
}

/// One run of a 3-row stencil over 100x50 `i32`.
fn stencil(schedule: impl FnOnce(&mut Pipeline, Func, Func)) -> PipelineStats {
    let (profiler, mut p) = (Profiler::new(), Pipeline::new("stencil"));
    let _current = profiler.make_current();
    let producer = p.func("producer", [X, Y], X + Y);
    let output = p.func(
        "output",
        [X, Y],
        producer.at((X, Y - 1)) + producer.at((X, Y)) + producer.at((X, Y + 1)),
    );
    schedule(&mut p, producer, output);
    let compiled = p.compile(&[output]).unwrap();
    compiled
        .call()
        .output(output, &mut Buffer::<i32>::new(&[100, 50]))
        .threads(&Threads::new(1))
        .run()
        .unwrap();
    profiler.snapshot().pipelines.remove(0)
}

#[test]
fn memory_is_what_the_schedule_implies() {
    let memory = |stats: PipelineStats| {
        let func = stats.func("producer").unwrap();
        assert_eq!(
            (stats.num_allocs, stats.memory_total, stats.memory_peak, stats.memory_current),
            (func.num_allocs, func.memory_total, func.memory_peak, 0)
        );
        assert_eq!(stats.memory_retained, stats.memory_peak);
        (func.num_allocs, func.memory_total, func.memory_peak, func.stack_peak)
    };
    let (row, whole) = (100 * 4, 52 * 100 * 4);
    assert_eq!(memory(stencil(|p, f, _| _ = p.schedule(f).compute_root())), (1, whole, whole, 0));
    assert_eq!(memory(stencil(|p, f, out| _ = p.schedule(f).compute_at(out, X))), (0, 0, 0, 3 * 4));
    assert_eq!(
        memory(stencil(|p, f, out| _ = p.schedule(f).compute_at(out, Y))),
        (50, 50 * 3 * row, 3 * row, 0)
    );
    // A window of three rows folds into four.
    assert_eq!(
        memory(stencil(|p, f, out| _ = p.schedule(f).store_root().compute_at(out, Y))),
        (1, 4 * row, 4 * row, 0)
    );
}

#[test]
fn each_thread_of_a_parallel_loop_holds_its_own_scratch_and_it_shows_during_the_run() {
    let (profiler, mut p) = (Profiler::new(), Pipeline::new("parallel"));
    let (_current, barrier, seen) =
        (profiler.make_current(), Barrier::new(2), Arc::new(Mutex::new(Vec::new())));
    let (during, half) = (seen.clone(), stagelight_jit::Var::new("half"));
    let producer = doing(&mut p, "producer", (), move || {
        barrier.wait();
        during.lock().unwrap().push(Profiler::current().snapshot().pipelines[0].memory_current);
        barrier.wait();
    });
    let output = p.func("output", [X], producer.at(X) + producer.at(X + 9));
    p.schedule(output).split(X, half, X, 3).parallel(half);
    p.schedule(producer).compute_at(output, X);
    p.compile(&[output])
        .unwrap()
        .call()
        .output(output, &mut Buffer::<i32>::new(&[6]))
        .threads(&Threads::new(2))
        .run()
        .unwrap();

    let stats = &profiler.snapshot().pipelines[0];
    assert_eq!(
        (stats.num_allocs, stats.memory_total, stats.memory_peak, stats.memory_current),
        (6, 6 * 40, 2 * 40, 0)
    );
    assert_eq!((seen.lock().unwrap().clone(), stats.memory_retained), (vec![80; 6], 0));
}

#[test]
fn points_loads_stores_and_tasks_are_counted_exactly() {
    let stats = stencil(|p, producer, output| {
        p.schedule(producer).compute_at(output, Y);
        p.schedule(output).parallel(Y).vectorize(X, 8);
    });
    // Each row takes 13 vectors, the last overlapping the one before.
    let vectors = 50 * 13;
    let expected = Counters {
        points_computed: 8 * vectors,
        points_needed: 5000,
        productions: 1,
        parallel_loops: 1,
        parallel_tasks: 50,
        vector_loads: 3 * vectors,
        vector_stores: vectors,
        bytes_loaded: 3 * 32 * vectors,
        bytes_stored: 32 * vectors,
        bytes_in_buffers: 4 * 5000,
        operations: 2 * 8 * vectors,
        arithmetic_cost: 2 * vectors * u64::from(8_u32.div_ceil(Target::Host.lanes::<i32>())),
        ..Counters::default()
    };
    assert_eq!(stats.func("output").unwrap().counters, expected);
    let producer = stats.func("producer").unwrap().counters;
    assert_eq!(
        (
            producer.points_computed,
            producer.points_needed,
            producer.scalar_stores,
            producer.productions
        ),
        (15_000, 5200, 15_000, 50)
    );

    let stats = stencil(|p, producer, output| {
        p.schedule(producer).compute_root();
        p.schedule(output).vectorize(Y, 10);
    });
    let output = stats.func("output").unwrap().counters;
    assert_eq!(
        (output.gathered_loads, output.scattered_stores, output.vector_loads),
        (1500, 500, 0)
    );
}

#[test]
fn a_sliding_window_computes_each_point_once() {
    let stats =
        stencil(|p, producer, output| _ = p.schedule(producer).store_root().compute_at(output, Y));
    assert_eq!(stats.func("producer").unwrap().recompute_ratio(), Some(1.0));
}

#[test]
fn no_time_little_time_and_a_clock_that_steps_back_give_sane_figures() {
    for (before, back, after) in [(0, 0, 0), (50, 0, 0), (1000, 400, 100)] {
        let (simulation, (pipeline, outer, inner)) = (Simulation::new(1), nested("odd"));
        let _current = simulation.profiler().make_current();
        let (span, run) = (stagelight::span!("span"), pipeline.start());
        run.stage(outer);
        simulation.advance(Duration::from_nanos(before));
        run.stage(inner);
        simulation.step_back(Duration::from_nanos(back));
        run.stage(outer);
        simulation.advance(Duration::from_nanos(after));
        drop((run, span));

        let (profile, mut json) = (simulation.profiler().snapshot(), Vec::new());
        assert!(
            costliest(&simulation).time.max(profile.spans.statistics[0].total)
                <= Duration::from_nanos(before + after)
        );
        let report = text(&profile, &Options { details: true, ..Options::default() });
        assert!(!report.contains("NaN") && !report.contains("inf"), "{report}");
        profile.write_json(&mut json).unwrap();
        assert_eq!(Profile::from_json(&json).unwrap(), profile);
    }
}

#[test]
fn many_short_lived_pipelines_fold_into_one_row_with_exact_totals() {
    let simulation = Simulation::new(1);
    let _current = simulation.profiler().make_current();
    for query in 0..100_000 {
        let (pipeline, outer, _) = nested(&format!("query {query}"));
        let run = pipeline.start();
        run.stage(outer);
        run.allocated(outer, 10);
        simulation.advance(Duration::from_micros(if query == 7 { 900_001 } else { 1 }));
    }
    let profile = simulation.profiler().snapshot();
    let sum = |of: fn(&PipelineStats) -> u64| profile.pipelines.iter().map(of).sum::<u64>();
    assert_eq!(
        [
            sum(|stats| stats.runs),
            sum(|stats| stats.time.as_micros() as u64),
            sum(|stats| stats.memory_total)
        ],
        [100_000, 1_000_000, 1_000_000]
    );
    assert_eq!(
        (&*profile.pipelines[0].name, sum(|stats| stats.folded_pipelines.max(1))),
        ("query 7", 100_000)
    );
    assert!(
        profile.pipelines.len() < 1000 && text(&profile, &Options::default()).lines().count() < 100
    );
}

#[test]
fn compiling_the_same_pipeline_again_reuses_its_record_and_another_schedule_does_not() {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    for lanes in [4, 4, 8] {
        let mut p = Pipeline::new("same name");
        let output = p.func("output", [X], X);
        p.schedule(output).vectorize(X, lanes);
        realize(&p.compile(&[output]).unwrap(), output, &[8]);
    }
    let mut counts: Vec<_> = profiler
        .snapshot()
        .pipelines
        .iter()
        .map(|stats| (stats.runs, stats.compilations))
        .collect();
    counts.sort_unstable();
    assert_eq!(counts, [(1, 1), (2, 2)]);
}

/// The counters of the func `name`, after one call without inputs.
fn counters_of(p: &Pipeline, output: Func, extents: &[usize], name: &str) -> Counters {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    realize(&p.compile(&[output]).unwrap(), output, extents);
    profiler.snapshot().pipelines[0].func(name).unwrap().counters
}

#[test]
fn points_that_a_predicate_rules_out_are_neither_visited_nor_counted() {
    type Predicate = fn(stagelight_jit::Expr, stagelight_jit::Param) -> stagelight_jit::Expr;
    let cases: [(Predicate, u64); 4] = [
        (|r, _| r.lt(2), 2),
        (|r, seven| r.ge(3) & r.le(seven), 5),
        (|r, _| r.eq(500), 1),
        (|r, seven| r.gt(2000) & r.lt(seven), 0),
    ];
    for (predicate, stores) in cases {
        let mut p = Pipeline::new("restricted");
        let seven = p.param("seven", 7);
        let r = p.rdom([(0, 1000)]);
        p.restrict(r, predicate(r.x().expr(), seven));
        let f = p.func("f", [X], 0);
        p.update(f, r.x(), f.at(r.x()) + 1);
        let counters = counters_of(&p, f, &[1000], "f.update(0)");
        assert_eq!([counters.scalar_stores, counters.points_needed], [stores; 2]);
        let result = realize(&p.compile(&[f]).unwrap(), f, &[1000]);
        assert_eq!(result.as_slice().iter().sum::<i32>() as u64, stores);
    }
}

#[test]
fn values_that_stay_in_registers_are_not_loads_or_stores() {
    let mut p = Pipeline::new("registers");
    let block = Var::new("block");
    let weights = p.func("weights", [X], X * 3);
    let r = p.rdom([(0, 100)]);
    let sums = p.func("sums", [X], 0);
    // One weight changes with each term, and the other is loaded once before their loop.
    let add = p.update(sums, X, sums.at(X) + weights.at(r.x() + X) * weights.at(X));
    let output = p.func("output", [X], sums.at(X));
    p.schedule(weights).compute_root();
    p.schedule(output).bound(X, 0, 40).split(X, block, X, 4).vectorize(X, 4);
    p.schedule(sums).compute_at(output, block).vectorize(X, 4);
    p.schedule(add).reorder([X, r.x()]).vectorize(X, 4);
    let counters = counters_of(&p, output, &[40], "sums.update(0)");
    assert_eq!((counters.points_computed, counters.operations), (4000, 8000));
    assert_eq!((counters.vector_loads, counters.bytes_stored), (10 * (100 + 1), 0));
}

#[test]
fn code_for_another_target_or_layout_has_a_record_of_its_own() {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    let mut p = Pipeline::new("variants");
    let output = p.func("output", [X, Y, Var::new("c")], X + Y);
    for target in Target::runnable() {
        let compiled = p.compile_for(&[output], target).unwrap();
        for shape in [Shape::planar(&[16, 16, 3]), Shape::interleaved(16, 16, 3)] {
            let mut result = Buffer::<i32>::with_shape(shape).unwrap();
            compiled.call().output(output, &mut result).run().unwrap();
        }
    }
    let profile = profiler.snapshot();
    assert_eq!(profile.pipelines.len(), 2 * Target::runnable().count());
    let variant = format!("{}, strided output", Target::Host.resolve());
    assert!(text(&profile, &Options { pipelines: 10, ..Options::default() }).contains(&variant));
}

#[test]
fn funcs_in_registers_take_one_token_each() {
    let mut p = Pipeline::new("chain");
    let first = p.func("first", [X], X + 1);
    let second = p.func("second", [X], first.at(X) * 2);
    let output = p.func("output", [X], second.at(X) * 3);
    for func in [first, second] {
        p.schedule(func).compute_at(output, X);
    }
    let _current = Profiler::new().make_current();
    let (_, nest) = p.lowering(&[output]).unwrap().pop().unwrap();
    assert_eq!(nest.matches("enter func").count(), 3, "{nest}");
}
