//! Time goes to the func that spent it.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use rayon::prelude::*;
use stagelight::report::Options;
use stagelight::{FuncId, Profiler, Settings, Simulation};
use stagelight_jit::{Buffer, Pipeline, Threads, Var};
use stagelight_tests::simulated::*;

fn simulation() -> Arc<Simulation> {
    Arc::new(Simulation::new(1))
}

/// Lets `time` pass once every party has arrived.
fn together(simulation: &Simulation, barrier: &Barrier, time: Duration) {
    if barrier.wait().is_leader() {
        simulation.advance(time);
    }
    barrier.wait();
}

#[test]
fn runs_at_the_same_moment_each_count_whole_and_stay_apart() {
    let (simulation, barrier) = (simulation(), Barrier::new(3));
    let (shared, other) = (nested("shared"), nested("other"));
    std::thread::scope(|scope| {
        for (pipeline, func) in [(&shared.0, shared.1), (&shared.0, shared.1), (&other.0, other.2)]
        {
            let (simulation, barrier) = (&simulation, &barrier);
            scope.spawn(move || {
                let _current = simulation.profiler().make_current();
                let run = pipeline.start();
                run.stage(func);
                together(simulation, barrier, ms(100));
            });
        }
    });
    let profile = simulation.profiler().snapshot();
    let [shared, other] = ["shared", "other"].map(|name| profile.pipeline(name).unwrap());
    assert_eq!(
        (shared.runs, shared.time, shared.per_run(shared.time), shared.threads()),
        (2, ms(200), ms(100), Some(1.0))
    );
    assert_eq!(
        (shared.func("inner").unwrap().time, other.func("inner").unwrap().time),
        (ms(0), ms(100))
    );
}

#[test]
fn a_run_inside_an_extern_stage_is_billed_to_both_pipelines() {
    let simulation = simulation();
    let _current = simulation.profiler().make_current();
    let mut inner = Pipeline::new("inner");
    let inner_output = taking(&mut inner, "work", (), &simulation, ms(60));
    let inner = inner.compile(&[inner_output]).unwrap();

    let mut p = Pipeline::new("outer");
    let before = taking(&mut p, "before", (), &simulation, ms(20));
    let call =
        doing(&mut p, "call", before.at(X), move || drop(realize(&inner, inner_output, &[1])));
    let after = taking(&mut p, "after", call.at(X), &simulation, ms(20));
    realize(&p.compile(&[after]).unwrap(), after, &[1]);

    let outer = costliest(&simulation);
    assert_eq!(
        ["before", "call", "after"].map(|name| outer.func(name).unwrap().time),
        [ms(20), ms(60), ms(20)]
    );
    let inner = &simulation.profiler().snapshot().pipelines[1];
    assert_eq!((inner.runs, inner.time, inner.threads()), (1, ms(60), Some(1.0)));
}

#[test]
fn the_outer_func_keeps_its_time_after_a_nested_run() {
    let (simulation, (outer, _, func), (inner, stage, _)) =
        (simulation(), nested("outer"), nested("inner"));
    let _current = simulation.profiler().make_current();
    let run = outer.start();
    run.stage(func);
    inner.start().stage(stage);
    simulation.advance(ms(100));
    drop(run);
    assert_share(&costliest(&simulation), "inner", 1.0);
}

#[test]
fn a_producer_for_each_row_gets_its_share_serial_and_parallel() {
    for threads in [1, 2] {
        let (simulation, barrier, half) =
            (simulation(), Arc::new(Barrier::new(threads)), Var::new("half"));
        let _current = simulation.profiler().make_current();
        let mut p = Pipeline::new("rows");
        let spend = |time: Duration| {
            let (simulation, barrier) = (simulation.clone(), barrier.clone());
            move || together(&simulation, &barrier, time)
        };
        let producer = doing(&mut p, "producer", (), spend(ms(5)));
        let consumer = doing(&mut p, "consumer", producer.at(X), spend(ms(15)));
        let output = p.func("output", [X], consumer.at(X));
        p.schedule(output).split(X, half, X, 400).parallel(half);
        p.schedule(producer).compute_at(output, X);
        p.schedule(consumer).compute_at(output, X);
        p.compile(&[output])
            .unwrap()
            .call()
            .output(output, &mut Buffer::<i32>::new(&[800]))
            .threads(&Threads::new(threads))
            .run()
            .unwrap();

        let stats = costliest(&simulation);
        assert_share(&stats, "producer", 0.25);
        assert_share(&stats, "consumer", 0.75);
        assert_eq!(stats.threads().map(f64::round), Some(threads as f64));
    }
}

#[test]
fn short_and_long_runs_both_show_in_the_percentiles() {
    let (simulation, (pipeline, stage, _)) = (simulation(), nested("humps"));
    let _current = simulation.profiler().make_current();
    for micros in [50, 500].repeat(1000) {
        let run = pipeline.start();
        run.stage(stage);
        simulation.advance(Duration::from_micros(micros));
    }
    let stats = costliest(&simulation);
    assert_eq!((stats.runs, stats.per_run(stats.time)), (2000, Duration::from_micros(275)));
    assert_eq!(
        [0.25, 0.75].map(|fraction| (stats.latency.quantile(fraction).as_secs_f64() * 1e5).round()),
        [5.0, 50.0]
    );
    assert_eq!(
        (stats.latency.first(), stats.latency.quantile(1.0)),
        (Some(Duration::from_micros(50)), Duration::from_micros(500))
    );
}

#[test]
fn uneven_tasks_give_the_mean_number_of_threads_and_waiting_only_when_nobody_works() {
    let (simulation, (pipeline, stage, inner)) = (simulation(), nested("uneven"));
    let _current = simulation.profiler().make_current();
    let once = |idle: Duration| {
        let run = pipeline.start();
        run.stage(stage);
        run.parallel(|tasks| {
            let (_long, short) = (tasks.start(stage), tasks.start(inner));
            simulation.advance(ms(10));
            drop(short);
            simulation.advance(ms(90));
        });
        run.parallel(|_| simulation.advance(idle));
    };
    (0..100).for_each(|_| once(ms(0)));
    let stats = costliest(&simulation);
    assert!((stats.threads().unwrap() - 1.1).abs() < 0.02);
    assert_share(&stats, "inner", 0.05);
    assert_eq!(stats.func("(waiting)").unwrap().time, ms(0));

    simulation.profiler().reset();
    (0..100).for_each(|_| once(ms(100)));
    let stats = costliest(&simulation);
    assert_share(&stats, "(waiting)", 0.5);
    assert_eq!(stats.func("(waiting)").unwrap().thread_time, ms(0));
}

#[test]
fn the_first_ticks_come_sooner_and_the_first_second_makes_up_for_it() {
    let (simulation, (pipeline, outer, inner)) = (simulation(), nested("young"));
    let _current = simulation.profiler().make_current();
    let samples_after = |millis: u32| {
        for _ in 0..millis {
            let run = pipeline.start_in(outer);
            simulation.advance(ms(1) / 2);
            run.within(inner, || simulation.advance(ms(1) / 2));
        }
        costliest(&simulation).samples
    };
    let [early, second] = [50, 950].map(samples_after);
    assert!((75..125).contains(&early) && (900..1060).contains(&second), "{early}, {second}");
}

#[test]
fn many_small_funcs_keep_the_full_rate() {
    let (simulation, mut builder) = (simulation(), stagelight::Pipeline::builder("many"));
    let (_current, outer) = (simulation.profiler().make_current(), builder.func("outer"));
    let inner = |index| builder.func(stagelight::FuncSpec::new(format!("f{index}")).inside(outer));
    let (funcs, pipeline) = (Vec::from_iter((0..25).map(inner)), builder.build());
    for &func in funcs.iter().cycle().take(10_000) {
        pipeline.start_in(outer).within(func, || simulation.advance(ms(1) / 10));
    }
    let samples = costliest(&simulation).samples;
    assert!(samples > 850, "{samples}");
}

#[test]
fn a_func_that_opts_out_is_billed_to_the_one_around_it() {
    let simulation = simulation();
    let _current = simulation.profiler().make_current();
    let mut p = Pipeline::new("quiet");
    let hidden = taking(&mut p, "hidden", (), &simulation, ms(10));
    let output = p.func("output", [X], hidden.at(X));
    p.schedule(hidden).compute_at(output, X).skip_profiling();
    realize(&p.compile(&[output]).unwrap(), output, &[10]);

    let stats = costliest(&simulation);
    let output_row = stats.func("output").unwrap();
    assert!(stats.func("hidden").is_none());
    assert_eq!((output_row.time, output_row.num_allocs, output_row.memory_peak), (ms(100), 10, 4));
    assert!(!p.lowering(&[output]).unwrap().last().unwrap().1.contains("enter func"));
}

#[test]
fn freeing_has_a_row_of_its_own() {
    let (simulation, (pipeline, outer, _)) = (simulation(), nested("frees"));
    let _current = simulation.profiler().make_current();
    let run = pipeline.start();
    run.stage(outer);
    for _ in 0..5000 {
        simulation.advance(ms(1));
        run.within(FuncId::FREEING, || simulation.advance(ms(1)));
    }
    drop(run);
    assert_share(&costliest(&simulation), "(freeing)", 0.5);
}

#[test]
fn refused_calls_are_not_runs_and_failed_runs_are_counted_apart() {
    let simulation = simulation();
    let _current = simulation.profiler().make_current();
    let (mut p, clock) = (Pipeline::new("fallible"), simulation.clone());
    let output = p.extern_func::<i32>("output", [X], (), move |_, output| {
        clock.advance(ms(1));
        if output.shape().dims()[0].extent == 2 { Err("two".into()) } else { Ok(()) }
    });
    let compiled = p.compile(&[output]).unwrap();
    (0..10).for_each(|_| drop(realize(&compiled, output, &[1])));
    assert!(
        (0..1000).all(|_| compiled
            .call()
            .output(output, &mut Buffer::<u8>::new(&[1]))
            .run()
            .is_err())
    );
    assert!(compiled.call().output(output, &mut Buffer::<i32>::new(&[2])).run().is_err());
    let stats = costliest(&simulation);
    assert_eq!(
        (stats.runs, stats.failed_runs, stats.time, stats.failed_time),
        (10, 1, ms(10), ms(1))
    );
}

#[test]
fn nested_parallel_loops_inside_a_par_iter_neither_hang_nor_mix() {
    for count in [1, 2, 8] {
        let mut settings = Settings::default();
        settings.interval = Some(Duration::from_micros(50));
        let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap());
        let (profiler, threads) = (Profiler::with(settings), Threads::with_pool(pool.clone()));
        let pipelines = [("a", 7), ("b", 9)].map(|(name, reach)| {
            let mut p = Pipeline::new(name);
            let inner = p.func(format!("{name} inner"), [X, Y], X * Y);
            let output = p.func(
                format!("{name} outer"),
                [X, Y],
                inner.at((X, Y)) + inner.at((X, Y + reach)),
            );
            p.schedule(output).parallel(Y);
            p.schedule(inner).compute_at(output, Y).parallel(Y);
            (p.compile(&[output]).unwrap(), output)
        });
        pool.install(|| {
            (0..64).into_par_iter().for_each(|call| {
                let (_current, (compiled, output), mut result) =
                    (profiler.make_current(), &pipelines[call % 2], Buffer::<i32>::new(&[2000, 8]));
                compiled.call().output(*output, &mut result).threads(&threads).run().unwrap();
                assert_eq!(result[[1999, 7]], 1999 * [21, 23][call % 2]);
            });
        });
        let profile = profiler.snapshot();
        for stats in ["a", "b"].map(|name| profile.pipeline(name).unwrap()) {
            assert_eq!(stats.runs, 32);
            let rows = if stats.name == "a" { 8 } else { 10 };
            let inner = stats.func(&format!("{} inner", stats.name)).unwrap();
            assert_eq!(inner.counters.points_computed, 32 * 2000 * 8 * rows);
            assert!(
                stats.threads().is_none_or(|threads| threads <= count as f64 + 1e-6),
                "{:?} of {count}",
                stats.threads()
            );
        }
    }
}

#[test]
fn a_stage_without_samples_is_shown_whole_and_marked() {
    let (simulation, (pipeline, _, inner)) = (simulation(), nested("brief"));
    let _current = simulation.profiler().make_current();
    let run = pipeline.start();
    run.stage(inner);
    simulation.stall(ms(3));
    drop(run);
    let stats = costliest(&simulation);
    assert_eq!(
        (stats.funcs[0].time, stats.funcs[0].unsampled, stats.threads()),
        (ms(3), true, None)
    );
    assert!(
        text(&simulation.profiler().snapshot(), &Options::default())
            .contains("no sample fell in this stage")
    );
}

#[test]
fn the_rate_follows_need_unless_it_is_fixed() {
    // Ticks in the first second and in the 101st, to the nearest half power of ten.
    let ticks = |interval: Option<Duration>, cores: usize, inner_millis: u64| {
        let mut settings = Settings::default();
        settings.interval = interval;
        let (simulation, (pipeline, outer, inner)) =
            (Simulation::with(settings, cores, 1), nested("long"));
        let _current = simulation.profiler().make_current();
        let totals = [1, 99, 1].map(|seconds| {
            for _ in 0..500 * seconds {
                let run = pipeline.start_in(outer);
                run.within(inner, || simulation.advance(ms(inner_millis)));
                simulation.advance(ms(2 - inner_millis));
            }
            costliest(&simulation).samples
        });
        [totals[0], totals[2] - totals[1]].map(|ticks| (2.0 * (ticks as f64).log10()).round() / 2.0)
    };
    assert_eq!(ticks(None, 1, 1), [3.0, 2.0]);
    assert_eq!(ticks(None, 4, 1), [3.5, 2.0], "with a spare core");
    assert_eq!(ticks(None, 1, 0), [2.5, 2.0], "when every tick says the same");
    assert_eq!(ticks(Some(Duration::from_micros(100)), 1, 0), [4.0, 4.0]);
}

/// The loop's period is the first interval, and the rate changes as the trial goes on.
#[test]
fn intervals_hold_the_truth_in_lockstep_and_while_the_rate_changes() {
    let holds = |seed: &u64| {
        let (simulation, (pipeline, outer, inner)) = (Simulation::new(*seed), nested("lockstep"));
        let (_current, micros) = (simulation.profiler().make_current(), 50 + 3 * seed);
        let run = pipeline.start();
        run.stage(outer);
        for _ in 0..3000 {
            run.within(inner, || simulation.advance(Duration::from_micros(micros)));
            simulation.advance(Duration::from_micros(1000 - micros));
        }
        drop(run);
        let func = costliest(&simulation).func("inner").unwrap().clone();
        func.time.abs_diff(ms(3 * micros)) <= func.time_margin
    };
    let held = (0..300).filter(holds).count();
    assert!((270..=297).contains(&held), "{held} of 300");
}

#[test]
fn the_report_says_where_a_late_run_lost_its_time() {
    let (simulation, mut funcs) = (simulation(), stagelight::Pipeline::builder("frames"));
    let (_current, stages) =
        (simulation.profiler().make_current(), [funcs.func("draw"), funcs.func("upload")]);
    let pipeline = funcs.build();
    for frame in 0..100 {
        let run = pipeline.start();
        run.tag(format_args!("frame {frame}"));
        for (stage, time) in stages.into_iter().zip([8, if frame == 50 { 12 } else { 2 }]) {
            run.stage(stage);
            simulation.advance(ms(time));
        }
    }
    let report = text(&simulation.profiler().snapshot(), &Options::default());
    assert!(
        report.contains(
            "20.0 ms (2.0x the median) at 0.500 s, \"frame 50\": 10.0 ms extra in upload"
        ),
        "{report}"
    );
}

#[test]
fn failed_and_unfinished_runs_do_not_divide_the_time_of_good_ones() {
    let (simulation, (pipeline, outer, inner)) = (simulation(), nested("fails late"));
    let _current = simulation.profiler().make_current();
    let run_in = |func, time| {
        let run = pipeline.start_in(outer);
        run.within(func, || simulation.advance(time));
        run
    };
    (0..100).for_each(|_| drop(run_in(outer, ms(1))));
    run_in(inner, ms(1000)).fail();
    let _unfinished = run_in(inner, ms(1000));
    let stats = costliest(&simulation);
    assert_eq!((stats.time, stats.funcs[0].time), (ms(100), ms(100)));
}

#[test]
fn nor_do_they_when_they_overlap_good_ones() {
    let (simulation, (pipeline, outer, inner)) = (simulation(), nested("overlaps"));
    let _current = simulation.profiler().make_current();
    // Left alone, the rate would ease until two points were within the noise.
    simulation.profiler().configure(|settings| settings.interval = Some(ms(1)));
    let [before_reset, failing, _unfinished] = [true, false, false].map(|then_reset| {
        let run = pipeline.start_in(inner);
        simulation.advance(ms(50));
        then_reset.then(|| simulation.profiler().reset());
        run
    });
    for _ in 0..1000 {
        let run = pipeline.start_in(outer);
        simulation.advance(ms(3));
        run.within(inner, || simulation.advance(ms(1)));
    }
    drop(before_reset);
    failing.fail();
    let stats = costliest(&simulation);
    assert_eq!((stats.runs, stats.failed_runs, stats.time), (1000, 1, ms(4000)));
    assert_share(&stats, "inner", 0.25);
    let margin = stats.share(stats.funcs[1].time_margin);
    assert!((0.01..0.05).contains(&margin), "{margin}");
}

#[test]
fn runs_in_lockstep_are_known_no_better_than_one_of_them() {
    let margins = [1, 4].map(|count| {
        let (simulation, (pipeline, outer, inner)) = (simulation(), nested("lockstep"));
        let _current = simulation.profiler().make_current();
        let runs = Vec::from_iter((0..count).map(|_| pipeline.start_in(outer)));
        for func in [outer, inner].repeat(500) {
            runs.iter().for_each(|run| run.enter(func));
            simulation.advance(ms(1));
        }
        drop(runs);
        let stats = costliest(&simulation);
        stats.share(stats.funcs[1].time_margin)
    });
    assert!(margins[0] > 0.02 && (margins[0] - margins[1]).abs() < 1e-6, "{margins:?}");
}

#[test]
fn a_func_entered_in_a_stage_that_is_not_its_own_still_gets_its_time() {
    let (simulation, mut funcs) = (simulation(), stagelight::Pipeline::builder("flat"));
    let (_current, [tone, gamma]) =
        (simulation.profiler().make_current(), ["tone", "gamma"].map(|name| funcs.func(name)));
    let pipeline = funcs.build();
    for _ in 0..2000 {
        let run = pipeline.start_in(tone);
        simulation.advance(ms(1));
        run.within(gamma, || simulation.advance(ms(3)));
    }
    assert_share(&costliest(&simulation), "gamma", 0.75);
}
