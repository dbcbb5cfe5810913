//! Large and careless pipelines work, or are refused at a stated limit.

use fastrand::Rng;
use stagelight_jit::{
    Buffer, Edges, ErrorKind, Expr, Func, Pipeline, Stage, Type, Var, select, sum,
};
use stagelight_tests::random::{TYPES, constant, operations};
use stagelight_tests::simulated::{X, Y, realize};

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}

#[test]
fn two_hundred_live_buffers_of_16_kib_fit_a_small_stack() {
    on_small_stack(|| {
        let mut p = Pipeline::new("wide");
        let tables: Vec<Func> =
            (0..200).map(|table| p.func(format!("table {table}"), [X], X + table)).collect();
        tables.iter().for_each(|&table| _ = p.schedule(table).compute_root());
        let output =
            p.func("output", [X], tables.iter().map(|table| table.at(X % 4096)).sum::<Expr>());
        assert_eq!(
            realize(&p.compile(&[output]).unwrap(), output, &[2]).as_slice(),
            [19_900, 20_100]
        );
    });
}

fn refusal(p: &Pipeline, output: Func) -> String {
    let error = p.compile(&[output]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    error.to_string()
}

#[test]
fn deep_expressions_work_up_to_the_limit_and_are_refused_past_it() {
    on_small_stack(|| {
        let (mut p, deep) = (Pipeline::new("deep"), |depth: i32| {
            (0..depth).fold(X.expr(), |value, step| value ^ step)
        });
        let (within, past) =
            (p.func("within", [X], deep(2000)), p.func("past", [X], deep(100_000)));
        p.schedule(within).vectorize(X, 4);
        assert_eq!(
            realize(&p.compile(&[within]).unwrap(), within, &[5]).as_slice(),
            [0, 1, 2, 3, 4]
        );
        assert_eq!(
            refusal(&p, past),
            "`past`: an expression is nested more than 2048 deep; use a reduction, or split it into funcs"
        );

        p.schedule(within).compute_root();
        let chain = (0..4000).fold(within, |last, link| {
            p.func(format!("link {link}"), [X], (last.at(X) ^ link) * 3)
        });
        assert!(refusal(&p, chain).contains("more than 8192 deep"));
        (0..100).for_each(|_| _ = p.func("more", [X], 0));
        assert!(refusal(&p, within).contains("4097 funcs; use at most 4096"));
    });
}

#[test]
fn heavy_sharing_takes_no_exponential_time() {
    let mut p = Pipeline::new("shared");
    let doubled = p.func(
        "doubled",
        [X],
        (0..500).fold(X.cast::<u8>().cast::<i32>(), |value, _| (&value + &value) ^ (&value >> 1)),
    );
    let stencils = (0..100).fold(doubled, |last, _| {
        let next = p.func("stencil", [X], last.at(X - 1) + last.at(X + 1));
        p.schedule(doubled).compute_root();
        next
    });
    assert_eq!(
        realize(&p.compile(&[stencils]).unwrap(), stencils, &[3]),
        realize(&p.interpreter(&[stencils]).unwrap(), stencils, &[3])
    );

    let tree =
        (0..60).fold(doubled, |last, _| p.func("tree", [X], last.at(2 * X) + last.at(2 * X + 1)));
    assert!(refusal(&p, tree).contains("more than 500000 operations"));
}

/// Calls the builder with no regard for its rules.
fn careless(rng: &mut Rng) -> Option<()> {
    fn pick<T: Clone>(rng: &mut Rng, from: &[T]) -> T {
        from[rng.usize(..from.len())].clone()
    }
    let (mut p, numbers) =
        (Pipeline::new("careless"), [0, 1, 2, 3, 4, 8, 64, -1, i32::MAX, i32::MIN]);
    let (input, size) =
        (p.input::<i32>("input", rng.usize(..3)), p.param("size", pick(rng, &numbers)));
    let r = p.rdom([(
        pick(rng, &numbers),
        if rng.bool() { size.expr() } else { pick(rng, &numbers).into() },
    )]);
    let vars = [X, X, X, Y, Y, Var::new("z"), r.x(), r.y()];
    let (mut exprs, mut funcs) =
        (vec![X.expr(), X.expr(), size.expr(), input.extent(0)], vec![p.func("first", [X], X)]);
    for _ in 0..rng.usize(1..12) {
        let ([a, b, c], func, var, other) = (
            [(); 3].map(|()| pick(rng, &exprs)),
            pick(rng, &funcs),
            pick(rng, &vars),
            pick(rng, &vars),
        );
        let (stage, number): (Stage, _) = (
            if rng.u8(..4) == 0 { func.update(rng.usize(..2)) } else { func.into() },
            pick(rng, &numbers),
        );
        let ty = if rng.bool() { Type::I32 } else { pick(rng, &TYPES) };
        match rng.u8(..24) {
            0..=2 => exprs.push(pick(rng, &operations(ty))(&a, &b, &c)),
            3 => exprs.extend([constant(rng, ty), a.cast_to(ty), var.into(), number.into()]),
            4 => exprs.extend([sum(r, a), select(b, c, 1), input.at(X + number)]),
            5..=7 => exprs.push(func.at(a) + b),
            8..=11 => funcs.push(p.func("f", [X], func.at(a) + b)),
            12 => funcs.push(p.extend_within(func, [(number, a)], Edges::Mirror)),
            13 => funcs.push(p.wrap(func, &[pick(rng, &funcs)])),
            14 => _ = p.update(func, a, b),
            15 => p.restrict(r, a.lt(b)),
            16 => _ = p.schedule(stage).split(var, other, var, number as u32),
            17 => _ = p.schedule(stage).compute_root().vectorize(var, number as u32),
            18 => _ = p.schedule(stage).compute_root().unroll(var, number as u32).parallel(other),
            19 => _ = p.schedule(stage).fuse(var, other, X).reorder([other, var]),
            20 => {
                _ = p
                    .schedule(stage)
                    .compute_root()
                    .bound(var, number, a)
                    .reorder_storage([var, other])
            }
            21 => _ = p.schedule(stage).compute_at(pick(rng, &funcs), var).skip_profiling(),
            _ => {
                _ = p
                    .schedule(stage)
                    .store_at(pick(rng, &funcs), var)
                    .compute_at(pick(rng, &funcs), other)
            }
        }
    }
    let output = *funcs.last()?;
    let compiled = p
        .compile(&[output])
        .inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}"))
        .ok()?;
    // Huge regions are legal, and would only be slow.
    let is_modest = p.lowering(&[output]).ok()?[0]
        .1
        .split(|c: char| !c.is_ascii_digit())
        .all(|digits| digits.len() < 6);
    let data = Buffer::<i32>::new(&[9]);
    is_modest.then(|| {
        compiled
            .call()
            .param(size, 3)
            .input(input, &data)
            .output(output, &mut Buffer::<i32>::new(&[5]))
            .run()
            .ok()
    });
    Some(())
}

#[test]
fn no_use_of_the_builder_panics() {
    let cases = std::env::var("STAGELIGHT_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let compiled = (0..cases).filter_map(|seed| careless(&mut Rng::with_seed(seed))).count() as u64;
    assert!(compiled > cases / 10, "only {compiled} compiled");
}

#[test]
fn reductions_that_nest_in_exponentially_many_ways_are_refused() {
    let mut p = Pipeline::new("nested");
    let value = (0..30).fold(X.expr(), |value, _| &value + sum(p.rdom([(0, 2)]), &value));
    let output = p.func("output", [X], value);
    assert!(refusal(&p, output).contains("more than 500000 operations"));
}

#[test]
fn spilled_registers_cannot_overflow_the_stack() {
    let mut p = Pipeline::new("spills");
    let r = p.rdom([(0, 40)]);
    let sums = (0..600).map(|scale| sum(r, (X + r.x()).cast::<f64>() * f64::from(scale)));
    let output = p.func("output", [X], sums.sum::<Expr>());
    p.schedule(output).vectorize(X, 64);
    assert!(refusal(&p, output).contains("more than 256 KiB of stack"));
}

#[test]
fn an_extern_func_may_list_any_number_of_reads() {
    let mut p = Pipeline::new("taps");
    let source = p.func("source", [X], X);
    let taps = Vec::from_iter((0..300).map(|tap| source.at(X + tap)));
    let output = p.extern_func::<i32>("output", [X], taps, |_, _| Ok(()));
    assert_eq!(realize(&p.compile(&[output]).unwrap(), output, &[2]).as_slice(), [0, 0]);
}
