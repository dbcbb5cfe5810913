//! `specialize` and `compute_with`.

use stagelight::Profiler;
use stagelight_jit::checked::Guard;
use stagelight_jit::{Call, ErrorKind, Func, Pipeline, Shape, Target, Threads, Type, Var, sum};
use stagelight_tests::random::{Array, call, checks};
use stagelight_tests::simulated::{X, Y};

use crate::work::points;

#[test]
fn a_call_takes_the_first_specialization_that_holds() {
    let mut p = Pipeline::new("special");
    let (input, taps) = (p.input::<i32>("input", 1), p.typed_param("taps", 2));
    let r = p.rdom([(0, taps)]);
    let output = p.func("output", [X], sum(r, input.at(X + r.x())));
    p.schedule(output).specialize(taps.expr().eq(3)).vectorize(X, 8);
    p.schedule(output).specialize(input.extent(0).gt(40)).vectorize(X, 4);
    let compiled = p.compile(&[output]).unwrap();
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    for (count, length, lanes) in [(2, 40, 1), (3, 40, 8), (3, 50, 8), (5, 50, 4), (5, 40, 1)] {
        let (data, mut result) = (Vec::from_iter(0..length), [0; 32]);
        compiled
            .call()
            .input(input, &data[..])
            .param(taps, count)
            .output(output, &mut result[..])
            .run()
            .unwrap();
        assert_eq!(result[7], (7..7 + count).sum::<i32>());
        let counters = profiler.take().pipelines.remove(0).funcs.remove(0).counters;
        assert_eq!(counters.vector_stores + counters.scalar_stores, 32 / lanes, "{count} {length}");
    }
}

#[test]
fn a_mistake_in_a_specialization_shows_when_compiling() {
    let mut p = Pipeline::new("special");
    let (is_on, output) = (p.param("is_on", false), p.func("output", [X], X));
    let mut by_var = p.clone();
    by_var.schedule(output).specialize(X.expr().gt(0));
    assert_eq!(by_var.compile(&[output]).unwrap_err().kind(), ErrorKind::Definition);
    p.schedule(output).specialize(is_on).parallel(Y);
    assert!(p.compile(&[output]).unwrap_err().to_string().contains("no loop `y`"));
}

/// Two funcs that read one producer.
fn siblings() -> (Pipeline, [Func; 3]) {
    let mut p = Pipeline::new("siblings");
    let shared = p.func("shared", [X, Y], X * 5 + Y * Y);
    let host = p.func("host", [X, Y], shared.at((X, Y)) + shared.at((X + 1, Y)));
    let guest = p.func("guest", [X, Y], shared.at((X, Y)) * 3);
    (p, [shared, host, guest])
}

#[test]
fn funcs_that_are_computed_together_share_a_producer() {
    let (mut p, [shared, host, guest]) = siblings();
    let output = p.func("output", [X, Y], host.at((X, Y)) ^ guest.at((X, Y)));
    p.schedule(guest).compute_with(host, Y);
    p.schedule(shared).compute_at(host, Y);
    let counts =
        ["shared", "guest"].map(|name| points(&p, (output, &[8, 6]), |_: &mut Call<'_>| (), name));
    assert_eq!(counts, [9 * 6, 8 * 6]);
}

#[test]
fn outputs_that_are_computed_together_may_have_any_regions() {
    let (rng, threads) = (&mut fastrand::Rng::with_seed(1), Threads::new(2));
    let [xo, yo] = Var::named(["xo", "yo"]);
    for _ in 0..40 {
        let (mut p, [shared, host, guest]) = siblings();
        let factors = [rng.u32(1..12), rng.u32(1..5)];
        p.schedule(host).tile([X, Y], [xo, yo], [X, Y], factors).parallel(yo).vectorize(X, 4);
        let level = [yo, xo, Y, X][rng.usize(..4)];
        p.schedule(guest).compute_with(host, level).vectorize(X, rng.u32(1..9));
        p.schedule(shared).compute_at(host, if rng.bool() { level } else { yo });
        let mut checks = checks(rng, Target::Host.resolve());
        checks.guard = checks.guard.or(Some(Guard::End));
        let compiled = checks.compile(&p, &[host, guest]).unwrap();
        for _ in 0..10 {
            let mut expected = [host, guest].map(|func| {
                let size = [rng.usize(1..20), rng.usize(1..9)];
                let shape = Shape::planar(&size).at_origin(&[rng.i32(-9..9), rng.i32(-9..9)]);
                (func, Array::with_shape(rng, Type::I32, shape, size[0] * size[1]))
            });
            let mut actual = expected.clone();
            call(&compiled, &[], &mut actual, &threads).unwrap();
            call(&p.interpreter(&[host, guest]).unwrap(), &[], &mut expected, &threads).unwrap();
            (0..2).for_each(|output| {
                assert_eq!(actual[output].1.difference(&expected[output].1), None)
            });
        }
    }
}

#[test]
fn funcs_that_cannot_be_computed_together_are_refused() {
    let refusal = |schedule: fn(&mut Pipeline, [Func; 3]) -> Func| {
        let (mut p, funcs) = siblings();
        let other = schedule(&mut p, funcs);
        let output = p.func("output", [X, Y], funcs[1].at((X, Y)) + other.at((X, Y)));
        p.compile(&[output]).unwrap_err().to_string()
    };
    let reads =
        refusal(|p, [shared, host, _]| (p.schedule(shared).compute_with(host, Y), shared).1);
    assert!(reads.contains("that func reads it"), "{reads}");
    let cycle =
        refusal(|p, [shared, _, guest]| (p.schedule(guest).compute_with(shared, Y), guest).1);
    assert!(cycle.contains("depends on itself"), "{cycle}");
    let updated = refusal(|p, [_, host, guest]| {
        p.update(guest, (X, 0), 1);
        (p.schedule(guest).compute_with(host, Y), guest).1
    });
    assert!(updated.contains("it has updates"), "{updated}");
}
