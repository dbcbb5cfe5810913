//! Work that need not be done is not done. The profiler's exact counts tell.

use stagelight::Profiler;
use stagelight_jit::{Buffer, Call, Expr, Func, Pipeline, Target, select, sum};
use stagelight_tests::simulated::{X, Y};

/// Computes `output` over `size`, checks it against the interpreter, and returns the points that the stage
/// called `name` computed.
pub(crate) fn points(
    p: &Pipeline,
    (output, size): (Func, &[usize]),
    set: impl Fn(&mut Call<'_>),
    name: &str,
) -> u64 {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    let [compiled, interpreted] =
        [p.compile(&[output]), p.interpreter(&[output])].map(|compiled| {
            let (compiled, mut result) = (compiled.unwrap(), Buffer::<i32>::new(size));
            let mut call = compiled.call();
            set(&mut call);
            call.output(output, &mut result).run().unwrap();
            drop(call);
            result
        });
    assert_eq!(compiled, interpreted);
    profiler.snapshot().pipelines[0].func(name).map_or(0, |func| func.counters.points_computed)
}

#[test]
fn a_predicate_trims_its_loops() {
    let corners: [fn(Expr, Expr) -> Expr; 3] =
        [|x, y| x.lt(2) & y.lt(2), |x, y| (x + y).le(1), |x, y| !((2 * &x + 1).gt(4) | y.ge(2))];
    for corner in corners {
        let mut p = Pipeline::new("trimmed");
        let r = p.rdom([(0, 300), (0, 300)]);
        p.restrict(r, corner(r.x().expr(), r.y().expr()));
        let total = p.func("total", [X], 0);
        p.update(total, X, total.at(X) + r.x() + 10 * r.y());
        assert_eq!(points(&p, (total, &[1]), |_| (), "total.update(0)"), 4);
    }
}

#[test]
fn a_parameter_switches_stages_off() {
    let mut p = Pipeline::new("switched");
    let is_on = p.param("is_on", true);
    let first = p.func("first", [X], X * X);
    let second = p.func("second", [X], first.at(X) + first.at(X + 1));
    let output = p.func("output", [X], select(is_on, second.at(X), X));
    p.schedule(first).compute_root();
    p.schedule(second).compute_at(output, X);
    for (value, expected) in [(true, [11, 10]), (false, [0, 0])] {
        let set = |call: &mut Call<'_>| _ = call.param(is_on, value);
        assert_eq!(
            ["first", "second"].map(|name| points(&p, (output, &[10]), set, name)),
            expected
        );
    }
}

#[test]
fn a_costly_arm_is_branched_around() {
    let mut p = Pipeline::new("arms");
    let (input, is_on) = (p.input::<f32>("input", 1), p.param("is_on", false));
    let (value, r) = (input.at(X), p.rdom([(0, 100)]));
    let costly = select(value.lt(0.0), (-&value).pow(2.4).tanh(), &value);
    let cheap = select(value.gt(9.0), &value * 3.0 + 1.0, &value);
    let looped = select(is_on, sum(r, input.at(r.x())), 0.0);
    let output = p.func("output", [X], costly + cheap + looped);
    p.schedule(output).vectorize(X, Target::Host.lanes::<f32>());
    let (_, text) = p.lowering(&[output]).unwrap().pop().unwrap();
    assert!(
        text.contains("branch(") && text.contains("select(") && text.contains("if is_on"),
        "{text}"
    );
    let data = Vec::from_iter((0..100).map(|at| if at % 37 == 0 { -0.5 } else { at as f32 }));
    let [compiled, interpreted] =
        [p.compile(&[output]), p.interpreter(&[output])].map(|compiled| {
            let mut result = vec![0_f32; 100];
            compiled
                .unwrap()
                .call()
                .input(input, &data[..])
                .output(output, &mut result[..])
                .run()
                .unwrap();
            result
        });
    assert_eq!(compiled, interpreted);
}

#[test]
fn a_window_slides_back_or_stands_still() {
    type Read = fn(Func) -> Expr;
    let reads: [(Read, u64); 3] = [
        (|g| g.at((X, -Y)) + g.at((X, 1 - Y)), 6 * 11),
        (|g| g.at((X, -Y / 2)) + g.at((X, 3 - Y / 2)), 6 * 9),
        (|g| g.at((X, 0)) + g.at((X, 1)) + Y, 6 * 2),
    ];
    for (read, expected) in reads {
        let mut p = Pipeline::new("windows");
        let h = p.func("h", [X, Y], X * 7 + Y * Y);
        let g = p.func("g", [X, Y], h.at((X, Y)) * h.at((X, Y - 1)));
        let f = p.func("f", [X, Y], read(g));
        [g, h].into_iter().for_each(|func| _ = p.schedule(func).store_root().compute_at(f, Y));
        let counts = ["g", "h"].map(|name| points(&p, (f, &[6, 10]), |_| (), name));
        assert_eq!(counts, [expected, expected + 6]);
    }
}
