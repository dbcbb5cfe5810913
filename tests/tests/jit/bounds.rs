//! What is computed and read: bounds are safe and tight, and guards count.

use stagelight_jit::{Buffer, ErrorKind, Expr, Input, Pipeline, Shape, select, sum};
use stagelight_tests::simulated::{X, Y, realize};

/// The first and last coordinate of `input` that `coordinate` is said to need, and those that it really
/// takes, for `x` in `xs` and `y` from 0 to 2.
fn inferred_and_true(
    coordinate: &dyn Fn(&Expr, &Expr, &Expr) -> Expr,
    xs: (i32, usize),
) -> [(i32, i32); 2] {
    let mut p = Pipeline::new("bounds");
    let (input, two) = (p.input::<u8>("input", 1), p.param("two", 2));
    let at = coordinate(&X.expr(), &Y.expr(), &two.expr()).cast::<i32>();
    let (reader, plain) = (p.func("reader", [X, Y], input.at(&at)), p.func("plain", [X, Y], at));
    let shape = Shape::planar(&[xs.1, 3]).at_origin(&[xs.0, 0]);
    let needed =
        p.compile(&[reader]).unwrap().query().output(reader, &shape).region(input).unwrap();
    let mut values = vec![0; 3 * xs.1];
    let view = stagelight_jit::ViewMut::new(&mut values, shape).unwrap();
    p.interpreter(&[plain]).unwrap().call().output(plain, view).run().unwrap();
    let range = needed.dims()[0].range();
    [(range.start, range.end - 1), (*values.iter().min().unwrap(), *values.iter().max().unwrap())]
}

type Rule = (&'static str, i32, fn(&Expr, &Expr, &Expr) -> Expr);

#[test]
fn every_operation_and_cast_has_a_tight_rule() {
    // Each has how many more points than the true range it may take.
    let rules: &[Rule] = &[
        ("abs", 0, |x, _, _| x.abs()),
        ("absd", 0, |x, y, _| x.absd(y)),
        ("not", 0, |x, _, _| !x),
        ("xor", 2, |x, _, _| x ^ 1),
        ("xor with a negative", 6, |x, _, _| x ^ -3),
        ("and", 0, |x, _, _| x & -4),
        ("and with a wide mask", 1100, |x, _, _| x.abs() & 0xf_ffff),
        ("or", 7, |x, _, _| x | 5),
        ("bits of two vars", 1100, |x, y, _| (x.abs() ^ y) + (x.abs() & y) + (x.abs() | y)),
        ("shift by a parameter", 0, |x, _, two| (x << two) + (x >> two)),
        ("shift by a var", 0, |x, y, _| x << y),
        ("shift right by a var", 0, |x, y, _| x >> y),
        ("remainder", 0, |x, _, _| (x + 5000) % 1_000_000),
        ("remainder by a parameter", 0, |x, _, two| (x + 5000) % (two << 20)),
        ("quotient by a parameter", 0, |x, _, two| x / -two),
        ("saturating", 0, |x, y, _| x.cast::<i16>().saturating_add(y.cast::<i16>())),
        ("saturating_cast", 0, |x, _, _| (x * 40).saturating_cast::<u16>()),
        ("average", 0, |x, y, _| (x + 2000).cast::<u16>().average(y.cast::<u16>())),
        ("average of i32", 0, |x, y, _| x.average(y)),
        ("saturating i32", 4, |x, y, _| x.saturating_add(y)),
        ("narrow", 0, |x, _, _| x.cast::<i16>() * 3),
        ("unsigned", 0, |x, _, _| (x + 2000).cast::<u32>() / 3),
        ("wide", 0, |x, _, _| (x.cast::<i64>() * 100_000) >> 16),
        ("high product", 0, |x, _, _| x.cast::<i16>().widening_mul(20_000) >> 16),
        ("rotation", 0, |x, y, _| x.cast::<f32>() * 0.8 - y.cast::<f32>() * 0.6),
        ("root", 0, |x, _, _| x.cast::<f32>().abs().sqrt()),
        ("ratio", 0, |x, y, _| (x.cast::<f64>() / (y.cast::<f64>() + 0.5)).round()),
        ("float limits", 0, |x, _, two| x.cast::<f32>().max(two.cast::<f32>()).min(1003.5)),
        ("float to unsigned", 0, |x, _, _| (x.cast::<f32>() * 0.5).cast::<u32>()),
        ("lerp", 2100, |x, y, _| x.lerp(y, 0.25)),
    ];
    let mut faults = Vec::new();
    for &(name, spare, coordinate) in rules {
        for xs in [(0, 8), (-3, 8), (-1001, 5), (997, 9)] {
            let [said, real] = inferred_and_true(&coordinate, xs);
            assert!(
                said.0 <= real.0 && real.1 <= said.1,
                "{name} at {xs:?}: {said:?} misses {real:?}"
            );
            if (said.1 - said.0) - (real.1 - real.0) > spare {
                faults.push(format!("{name} at {xs:?}: {said:?} for {real:?}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// `value` of an input of 10, 20 and so on to 80, for `x` from -2 to 10. Every way to run it must agree.
fn guarded(value: impl Fn(&mut Pipeline, Input) -> Expr) -> Vec<i32> {
    let mut p = Pipeline::new("guarded");
    let input = p.input::<i32>("input", 1);
    let value = value(&mut p, input);
    let output = p.func("output", [X], value);
    let run = |compiled: stagelight_jit::Compiled| {
        let mut result = vec![0; 13];
        let view = stagelight_jit::ViewMut::new(&mut result, Shape::planar(&[13]).at_origin(&[-2]));
        let data = [10, 20, 30, 40, 50, 60, 70, 80];
        compiled.call().input(input, &data[..]).output(output, view.unwrap()).run().unwrap();
        result
    };
    let results = [p.interpreter(&[output]), p.compile(&[output])].map(|it| run(it.unwrap()));
    p.schedule(output).vectorize(X, 4);
    assert_eq!([&results[0]; 2], [&results[1], &run(p.compile(&[output]).unwrap())]);
    results[0].clone()
}

#[test]
fn a_read_that_a_select_guards_stays_inside() {
    let inside = |at: &Expr, input: Input| at.ge(0) & at.lt(input.extent(0));
    let padded = [0, 0, 10, 20, 30, 40, 50, 60, 70, 80, 0, 0, 0];
    assert_eq!(guarded(|_, input| select(inside(&X.expr(), input), input.at(X), 0)), padded);
    let is_outside = X.expr().lt(0) | X.expr().gt(7);
    let through_a_func = guarded(|p, input| {
        let copy = p.func("copy", [X], input.at(X));
        p.schedule(copy).compute_root();
        select(&is_outside, 0, copy.at(X))
    });
    assert_eq!(through_a_func, padded);
    let odd = 2 * X + 1;
    let strided = guarded(|_, input| select(inside(&odd, input), input.at(&odd), 0));
    assert_eq!(strided, [0, 0, 20, 40, 60, 80, 0, 0, 0, 0, 0, 0, 0]);
    let by_data = guarded(|_, input| {
        let at = input.at(X.clamp(0, 7)) / 5 - 4;
        select(inside(&at, input), input.at(&at), -1)
    });
    assert_eq!(by_data, [-1, -1, -1, 10, 30, 50, 70, -1, -1, -1, -1, -1, -1]);
}

#[test]
fn a_read_that_a_predicate_guards_stays_inside() {
    let sums = guarded(|p, input| {
        let r = p.rdom([(-20, 41)]);
        let at = X + r.x();
        p.restrict(r, at.ge(0) & at.le(input.max(0)) & r.x().expr().le(0));
        sum(r, input.at(at))
    });
    assert_eq!(sums, [0, 0, 10, 30, 60, 100, 150, 210, 280, 360, 360, 360, 360]);
}

#[test]
fn a_clamp_may_be_written_with_select() {
    let clamp = |at: Expr| select(at.lt(0), 0, select(at.gt(7), 7, &at));
    assert_eq!(guarded(|_, input| input.at(clamp(X.expr())))[..4], [10, 10, 10, 20]);
    let by_data = guarded(|_, input| input.at(clamp(input.at(X.clamp(0, 7)) - 25)));
    assert_eq!(by_data[2..7], [10, 10, 60, 80, 80]);
}

#[test]
fn an_argmin_gives_an_index() {
    let picked = guarded(|p, input| {
        let r = p.rdom([(0, input.extent(0))]);
        let nearest = p.argmin("nearest", [X], r, input.at(r.x()).absd(X * 11));
        input.at(nearest.part(0, X))
    });
    assert_eq!(picked, [10, 10, 10, 10, 20, 30, 40, 50, 70, 80, 80, 80, 80]);
}

#[test]
fn the_histogram_of_an_empty_picture_is_zero() {
    let mut p = Pipeline::new("histogram");
    let input = p.input::<u8>("input", 2);
    let half = p.func("half", [X, Y], input.at((X, Y)) / 2);
    let r = p.rdom([(0, input.extent(0)), (0, input.extent(1))]);
    let counts = p.func("counts", [X], sum(r, input.at((r.x(), r.y())).cast::<u32>()));
    let bin = half.at((r.x(), r.y())).cast::<i32>();
    let count = p.update(counts, &bin, counts.at(&bin) + 1);
    p.schedule(half).compute_root();
    p.schedule(count).parallel(r.y());
    let compiled = p.compile(&[counts]).unwrap();
    for size in [[0, 0], [0, 5], [5, 0]] {
        let (picture, mut result) = (Buffer::<u8>::new(&size), [7_u32; 256]);
        compiled.call().input(input, &picture).output(counts, &mut result[..]).run().unwrap();
        assert_eq!(result, [0; 256]);
    }
}

#[test]
fn a_predicate_may_keep_data_within_a_histogram() {
    let mut p = Pipeline::new("histogram");
    let r = p.rdom([(0, 100)]);
    let data = p.func("data", [X], (X - 50) * (X - 50) * 1000 / (X + 1000) - 1);
    p.schedule(data).compute_root();
    let bin = data.at(r.x()) ^ data.at(r.x()) >> 31 << 30;
    p.restrict(r, bin.ge(0) & bin.lt(4));
    let counts = p.func("counts", [X], 0);
    p.update(counts, &bin, counts.at(&bin) + 1);
    let [compiled, interpreted] = [p.compile(&[counts]), p.interpreter(&[counts])]
        .map(|it| realize(&it.unwrap(), counts, &[4]));
    assert_eq!(compiled, interpreted);
    assert_eq!(compiled.as_slice(), [0, 0, 2, 0]);
}

#[test]
fn a_query_follows_parameters_and_edges() {
    let mut p = Pipeline::new("tiles");
    let (input, unused) = (p.input::<u8>("input", 2), p.input::<u8>("unused", 1));
    let (shift, edged) = (p.param("shift", 0), p.clamp_edges(input));
    let output = p.func("output", [X, Y], edged.at((X - 1, Y)) + edged.at((X + shift, 2 * Y)));
    let compiled = p.compile(&[output]).unwrap();
    let shape = |origin: [i32; 2], size: [usize; 2]| Shape::planar(&size).at_origin(&origin);
    let mut query = compiled.query();
    assert_eq!(query.region(input).unwrap_err().kind(), ErrorKind::Argument);
    query.output(output, &shape([0, 10], [8, 4])).param(shift, 3);
    assert_eq!(query.region(input).unwrap(), shape([-1, 10], [12, 17]));
    query.input(input, &shape([0, 0], [100, 20]));
    assert_eq!(query.region(input).unwrap(), shape([0, 10], [11, 10]));
    assert_eq!(query.region(unused).unwrap(), Shape::planar(&[0]));
    let error = query.output(output, &Shape::planar(&[3])).region(input).unwrap_err();
    assert!(error.to_string().contains("its shape has 1 dimensions"), "{error}");
}
