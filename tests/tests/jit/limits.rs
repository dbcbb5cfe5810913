//! Large and careless pipelines work, or are refused at a stated limit.

use fastrand::Rng;
use stagelight_jit::{
    Buffer, Edges, Error, ErrorKind, Expr, Func, Pipeline, Stage, Type, Var, select, sum,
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
            "`past`: an expression is nested more than 8192 deep; use a reduction, or split it into funcs"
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
    p.schedule(doubled).compute_root();
    let stencils =
        (0..100).fold(doubled, |last, _| p.func("stencil", [X], last.at(X - 1) + last.at(X + 1)));
    assert_eq!(
        realize(&p.compile(&[stencils]).unwrap(), stencils, &[3]),
        realize(&p.interpreter(&[stencils]).unwrap(), stencils, &[3])
    );

    let tree =
        (0..60).fold(doubled, |last, _| p.func("tree", [X], last.at(2 * X) + last.at(2 * X + 1)));
    assert!(refusal(&p, tree).contains("more than 500000 operations"));
}

/// Calls the builder with no regard for its rules.
fn careless(rng: &mut Rng) -> Result<(), Error> {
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
    let output = funcs[funcs.len() - 1];
    let compiled = p.compile(&[output])?;
    // Huge regions are legal, and would only be slow.
    let is_modest = p.lowering(&[output])?[0]
        .1
        .split(|c: char| !c.is_ascii_digit())
        .all(|digits| digits.len() < 6);
    if !is_modest {
        return Ok(());
    }
    let (data, mut result) = (Buffer::<i32>::new(&[9]), Buffer::<i32>::new(&[5]));
    match compiled.call().param(size, 3).input(input, &data).output(output, &mut result).run() {
        Err(error) if error.kind() == ErrorKind::Internal => Err(error),
        _ => Ok(()),
    }
}

#[test]
fn no_use_of_the_builder_panics() {
    let cases = std::env::var("STAGELIGHT_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let mut compiled = 0;
    for seed in 0..cases {
        match std::panic::catch_unwind(|| careless(&mut Rng::with_seed(seed))) {
            Ok(Ok(())) => compiled += 1,
            Ok(Err(error)) => assert_ne!(error.kind(), ErrorKind::Internal, "seed {seed}: {error}"),
            Err(_) => panic!("seed {seed} panicked"),
        }
    }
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

#[test]
fn fused_tiles_work_up_to_the_limit_and_are_refused_past_it() {
    let [xi, yi, t] = Var::named(["xi", "yi", "t"]);
    let tiled = |side: u32| {
        let mut p = Pipeline::new("tiled");
        let output = p.func("output", [X, Y], X + 2 * Y);
        p.schedule(output).tile([X, Y], [X, Y], [xi, yi], [side; 2]).fuse(xi, yi, t);
        (p, output)
    };
    let (p, output) = tiled(1 << 10);
    assert_eq!(realize(&p.compile(&[output]).unwrap(), output, &[2, 2]).as_slice(), [0, 1, 2, 3]);
    let (p, output) = tiled(1 << 29);
    assert_eq!(
        refusal(&p, output),
        "`output`: fusing `xi` and `yi` joins split factors that multiply to 288230376151711744; \
         keep that to at most 1048576, or fuse the outer loops"
    );

    // Factors count through later splits and fusions too.
    let (mut p, output) = tiled(1 << 10);
    p.schedule(output).split(X, X, xi, 2).split(t, t, yi, 2).fuse(t, xi, t);
    assert!(refusal(&p, output).contains("multiply to 2097152"));
}

#[test]
fn few_operations_that_make_too_many_instructions_are_refused() {
    let mut p = Pipeline::new("divisions");
    let quotient = (0..100).fold(X.cast::<i64>(), |value, step| (&value + step) / (value ^ 5));
    let divided = p.func("divided", [X], quotient);
    let output = p.func("output", [X], (1..60).map(|scale| divided.at(X * scale)).sum::<Expr>());
    p.schedule(output).vectorize(X, 64);
    assert!(refusal(&p, output).contains("more than 2000000 instructions"));
}

#[test]
fn a_predicate_counts_once_for_each_reduction_that_uses_it() {
    let mut p = Pipeline::new("predicates");
    let r = p.rdom([(0, 40)]);
    p.restrict(r, (0..1500).fold(r.x().expr(), |value, step| value ^ step).lt(9));
    let output = p.func("output", [X], (0..1500).map(|step| sum(r, X + step)).sum::<Expr>());
    let error = p.interpreter(&[output]).unwrap_err();
    assert!(error.to_string().contains("more than 500000 operations"), "{error}");
}

#[test]
fn chained_lookups_by_products_take_no_exponential_time() {
    let mut p = Pipeline::new("lookups");
    let tables = [3, 5].map(|step| p.func("table", [X], (X * step + 1).cast::<u8>() | 1));
    tables.iter().for_each(|&table| _ = p.schedule(table).compute_root());
    let product = |at: Expr| tables[0].at(&at).cast::<i32>() * tables[1].at(&at).cast::<i32>();
    let output = p.func("output", [X], (0..40).fold(X.expr(), |at, _| product(at)));
    p.schedule(output).vectorize(X, 4);
    assert_eq!(
        realize(&p.compile(&[output]).unwrap(), output, &[9]),
        realize(&p.interpreter(&[output]).unwrap(), output, &[9])
    );
}

#[test]
fn depth_that_is_added_after_inlining_counts_too() {
    let mut p = Pipeline::new("chain");
    let (table, first) = (p.input::<u8>("table", 1), p.func("first", [X], X));
    // Each link is three nodes deep, and four once its coordinate is an offset.
    let chain =
        (0..2500).fold(first, |last, _| p.func("link", [X], table.at(last.at(X)).cast::<i32>()));
    assert!(refusal(&p, chain).contains("more than 8192 deep"));
}

#[test]
fn too_many_dimensions_values_or_loops_are_refused() {
    let mut p = Pipeline::new("dimensions");
    let output = p.func("output", Var::named(["a", "b", "c", "d", "e", "f", "g"]), 0);
    assert_eq!(refusal(&p, output), "`output`: it has 7 dimensions; use at most 6");

    let mut p = Pipeline::new("values");
    let widest = p.func("widest", [X], (0, 1, 2, 3, 4, 5, 6, X));
    let last = p.func("last", [X], widest.part(7, X));
    assert_eq!(realize(&p.compile(&[last]).unwrap(), last, &[2]).as_slice(), [0, 1]);
    let output = p.func("output", [X], [0; 9]);
    assert_eq!(refusal(&p, output), "`output`: it has 9 values; use at most 8");

    let mut p = Pipeline::new("loops");
    let inner = p.func("inner", [X], X);
    let output = p.func("output", [X], inner.at(X));
    let innermost = Var::new("innermost");
    p.schedule(output).split(X, X, innermost, 2);
    (0..46).for_each(|_| _ = p.schedule(output).unroll(X, 1));
    p.schedule(inner).compute_at(output, innermost);
    assert_eq!(refusal(&p, output), "`inner`: it is inside 49 loops; keep that to at most 48");
    p.schedule(output).unroll(X, 1);
    assert_eq!(refusal(&p, output), "`output`: it has more than 48 loops; split less");
}
