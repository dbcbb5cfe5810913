//! Schedules that are found by rules and by measuring. No test here depends on which of two is faster.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use stagelight::Profiler;
use stagelight_benches::{Family, Ours};
use stagelight_jit::{
    Buffer, ErrorKind, Func, Pipeline, Progress, Sizes, Target, Threads, Tuner, sum,
};
use stagelight_tests::random::{Outcome, Scheduler, check_with};
use stagelight_tests::simulated::{X, Y, realize};

/// A search that ends after `trials`, however slow the machine is.
fn brief(trials: usize) -> Tuner<'static> {
    let go_on = move |progress: &Progress| {
        if progress.trials < trials { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    Tuner::new(Duration::from_secs(600)).on_progress(go_on)
}

fn blur() -> (Pipeline, [Func; 2]) {
    let mut p = Pipeline::new("blur");
    let noise = p.func("noise", [X, Y], (X * X + Y * 7) % 1013 / 3);
    let output = p.func(
        "output",
        [X, Y],
        (-2..=2).map(|step| noise.at((X + step, Y + step))).sum::<stagelight_jit::Expr>(),
    );
    (p, [noise, output])
}

#[test]
fn the_rules_schedule_random_algorithms_rightly() {
    let threads = Threads::new(2);
    let outcomes =
        (0..250).map(|seed| check_with(seed, Target::Host.resolve(), &threads, Scheduler::Rules));
    assert!(outcomes.filter(|&outcome| outcome == Outcome::Equal).count() > 180);
}

#[test]
fn the_rules_are_deterministic_and_their_schedule_is_right_at_other_sizes() {
    let threads = Threads::new(2);
    for family in Family::all() {
        let [large, mut small] =
            [[320, 200], [37, 21]].map(|size| family.workload(size, Target::Host));
        let [first, second] =
            [large.definition.clone(), small.definition.clone()].map(|mut found| {
                found
                    .pipeline
                    .autoschedule(&found.sizes(&large.buffers).machine(Target::Host, 8))
                    .unwrap();
                found
            });
        assert_eq!(first.pipeline.current_schedule(), second.pipeline.current_schedule());
        let mut by_hand = small.buffers.clone();
        Ours::compile(&small.definition, Target::Host).run(&mut by_hand, &threads);
        Ours::compile(&second, Target::Host).run(&mut small.buffers, &threads);
        assert!(small.buffers.output == by_hand.output, "{}", family.name);
    }
}

#[test]
fn an_expected_range_refuses_no_call() {
    let (mut p, [_, output]) = blur();
    p.schedule(output).expect_range(Y, 0, 3).unroll(Y, 3);
    let (compiled, plain) = (p.compile(&[output]).unwrap(), p.interpreter(&[output]).unwrap());
    for height in [3, 2, 7, 3] {
        assert_eq!(realize(&compiled, output, &[5, height]), realize(&plain, output, &[5, height]));
    }
}

#[test]
fn sizes_that_do_not_fit_are_refused() {
    let (mut p, [_, output]) = blur();
    assert!(p.autoschedule(&Sizes::new(output, &[9])).unwrap_err().to_string().contains("give 2"));
    assert_eq!(
        p.autoschedule(&Sizes::new(output, &[usize::MAX, 1])).unwrap_err().kind(),
        ErrorKind::Overflow
    );
}

#[test]
fn tuning_leaves_the_callers_profile_and_buffers_alone_and_keeps_what_it_is_told_to() {
    let (mut p, [noise, output]) = blur();
    p.schedule(noise).compute_root().vectorize(X, 3);
    let (plain, mut result) =
        (p.interpreter(&[output]).unwrap(), Buffer::from_fn(&[300, 200], |_| -7));
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    let tuned = p.tune(plain.call().output(output, &mut result), brief(25).keep(noise)).unwrap();
    assert!(
        profiler.snapshot().pipelines.is_empty() && result.as_slice().iter().all(|&it| it == -7)
    );
    assert!((10..=25).contains(&tuned.trials) && Some(tuned.after) <= tuned.before, "{tuned}");
    assert_eq!(p.current_schedule().unwrap(), tuned.schedule);
    assert!(
        tuned.schedule.to_string().contains("p.schedule(noise).compute_root().vectorize(x, 3);")
    );
    assert_eq!(
        realize(&p.compile(&[output]).unwrap(), output, &[9, 9]),
        realize(&plain, output, &[9, 9])
    );
}

#[test]
fn a_start_that_would_never_end_or_fit_is_given_up() {
    let mut p = Pipeline::new("hopeless");
    let r = p.rdom([(0, 3000)]);
    let inner = p.func("inner", [X, Y], sum(r, X * r.x() / (Y + 1)));
    let middle = p.func("middle", [Y], sum(r, inner.at((r.x(), Y % 2))));
    let output = p.func("output", [X], sum(r, middle.at(r.x() % 2) + X));
    let (plain, mut result) = (p.interpreter(&[output]).unwrap(), [0; 3000]);
    let stop = |_: &Progress| ControlFlow::Break(());
    let tuned = p.tune(
        plain.call().output(output, &mut result[..]),
        Tuner::new(Duration::from_secs(10)).on_progress(stop),
    );
    assert_eq!(tuned.unwrap().before, None);

    let (mut p, [noise, output]) = blur();
    p.schedule(noise).compute_root();
    let (plain, mut result) =
        (p.interpreter(&[output]).unwrap(), Buffer::<i32>::new(&[2000, 2000]));
    let tuned = p.tune(plain.call().output(output, &mut result), brief(4).memory(8 << 20)).unwrap();
    assert!(tuned.before.is_none() && !tuned.schedule.to_string().contains("(noise).compute_root"));
}

#[test]
fn extern_funcs_run_only_with_consent() {
    let (mut p, calls) = (Pipeline::new("extern"), Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let source = p.extern_func::<i32>("source", [X], (), move |_, mut output| {
        counted.fetch_add(1, Ordering::Relaxed);
        output.fill_with(|at| at[0]);
        Ok(())
    });
    let output = p.func("output", [X], source.at(X) + 1);
    let (plain, mut result) = (p.interpreter(&[output]).unwrap(), [0; 5000]);
    let error = p.tune(plain.call().output(output, &mut result[..]), brief(3)).unwrap_err();
    assert!(
        error.to_string().contains("run_extern_funcs") && calls.load(Ordering::Relaxed) == 0,
        "{error}"
    );
    p.tune(plain.call().output(output, &mut result[..]), brief(3).run_extern_funcs()).unwrap();
    assert!(calls.load(Ordering::Relaxed) > 0);
}

#[test]
fn an_example_must_be_whole_and_of_this_pipeline() {
    let ((mut p, [_, own]), (other, [_, output])) = (blur(), blur());
    let (plain, mut result) = (other.interpreter(&[output]).unwrap(), Buffer::<i32>::new(&[9, 9]));
    assert!(p.tune(plain.call().output(output, &mut result), brief(3)).is_err());
    let error = p.tune(&p.interpreter(&[own]).unwrap().call(), brief(3)).unwrap_err();
    assert!(error.to_string().contains("no buffer"), "{error}");
}
