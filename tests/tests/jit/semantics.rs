//! The language means what it says. Expected values here come from Rust, not from the interpreter.

use stagelight::Profiler;
use stagelight_jit::{
    Buffer, Edges, Element, Error, ErrorKind, Expr, Func, Pipeline, Shape, Target, Var, maximum,
    minimum, select, sum,
};
use stagelight_tests::simulated::{X, Y, realize};

/// `build` of each pair of `values`, vectorised.
fn on_pairs<T: Element, U: Element>(
    values: &[T],
    build: impl Fn(&Expr, &Expr) -> Expr,
    expected: impl Fn(T, T) -> U,
) {
    let (mut p, mut result) = (Pipeline::new("pairs"), Buffer::<U>::new(&[values.len(); 2]));
    let input = p.input::<T>("values", 1);
    let output = p.func("output", [X, Y], build(&input.at(X), &input.at(Y)));
    p.schedule(output).vectorize(X, 4);
    p.compile(&[output])
        .unwrap()
        .call()
        .input(input, values)
        .output(output, &mut result)
        .run()
        .unwrap();
    let expected = Buffer::from_fn(&[values.len(); 2], |at| {
        expected(values[at[0] as usize], values[at[1] as usize])
    });
    assert_eq!(format!("{result:?}"), format!("{expected:?}"));
}

macro_rules! integers {
    ($($name:ident $ty:ident $unsigned:ident),*) => {$(
        #[test]
        fn $name() {
            let values = [$ty::MIN, $ty::MIN + 1, (0 as $ty).wrapping_sub(7), (0 as $ty).wrapping_sub(1), 0, 1, 2, 9, $ty::MAX - 1, $ty::MAX];
            on_pairs(&values, |a, b| a * b - a, |a, b| a.wrapping_mul(b).wrapping_sub(a));
            on_pairs(&values, |a, b| a / b, |a, b| if b == 0 { 0 } else { a.wrapping_div_euclid(b) });
            on_pairs(&values, |a, b| a % b, |a, b| if b == 0 { 0 } else { a.wrapping_rem_euclid(b) });
            on_pairs(&values, |a, b| (a << b) ^ (a >> b), |a, b| a.wrapping_shl(b as u32) ^ a.wrapping_shr(b as u32));
            on_pairs(&values, |a, b| a.saturating_add(b), $ty::saturating_add);
            on_pairs(&values, |a, b| a.saturating_sub(b), $ty::saturating_sub);
            on_pairs(&values, |a, b| a.absd(b), |a, b| -> $unsigned { a.abs_diff(b) });
            on_pairs(&values, |a, b| a.average(b), |a, b| ((a as i128 + b as i128 + 1) >> 1) as $ty);
            on_pairs(&values, |a, _| a.saturating_cast::<i8>(), |a, _| (a as i128).clamp(-128, 127) as i8);
            on_pairs(&values, |a, _| a.cast::<f32>(), |a, _| a as f32);
            on_pairs(&[f32::NAN, -1e30, -300.7, -0.9, 2.9, 300.7, 4e9, 1e30], |a, _| a.cast::<$ty>(), |a, _| a as $ty);
        }
    )*};
}

integers!(u8_is_as_in_rust u8 u8, i8_is_as_in_rust i8 u8, i16_is_as_in_rust i16 u16, u32_is_as_in_rust u32 u32, i32_is_as_in_rust i32 u32, u64_is_as_in_rust u64 u64, i64_is_as_in_rust i64 u64);

#[test]
fn widening_and_float_forms_are_as_documented() {
    let bytes = [0_u8, 1, 100, 254, 255];
    on_pairs(&bytes, |a, b| a.widening_mul(b), |a, b| u16::from(a) * u16::from(b));
    on_pairs(&bytes, |a, b| a.widening_sub(b), |a, b| i16::from(a) - i16::from(b));
    on_pairs(
        &bytes,
        |a, b| a.lerp(b, 0.25),
        |a, b| (0.75 * f32::from(a) + 0.25 * f32::from(b)).round_ties_even() as u8,
    );
    let floats = [f32::NAN, -2.5, -0.0, 0.0, 0.1, 3.5];
    on_pairs(&floats, |a, b| a.min(b), |a, b| if a < b { a } else { b });
    on_pairs(&floats, |a, b| a.max(b), |a, b| if a > b { a } else { b });
    on_pairs(&floats, |a, b| a.mul_add(b, -0.01), |a, b| a.mul_add(b, -0.01));
    on_pairs(&floats, |a, b| a * b + -0.01, |a, b| a * b + -0.01);
    on_pairs(&floats, |a, _| a.round(), |a, _| a.round_ties_even());
}

#[test]
fn a_number_means_the_same_on_either_side() {
    let tenth = 0.1_f32;
    on_pairs(&[3.0_f32, 7.0], |a, _| (tenth * a).abs(), |a, _| 0.1 * a);
    on_pairs(&[3.0_f64, 7.0], |a, b| 0.375 * a + b * 0.1, |a, b| 0.375 * a + b * 0.1);
    on_pairs(&[3.0_f64, 7.0], |a, _| Expr::from(0.1_f64) / a, |a, _| 0.1 / a);
}

macro_rules! accuracy {
    ($($name:ident $ty:ident $slack:literal),*) => {$(
        #[test]
        fn $name() {
            let mut rng = fastrand::Rng::with_seed(1);
            let special = [0.0, -0.0, 1.0, -1.0, $ty::INFINITY, $ty::NEG_INFINITY, $ty::NAN, $ty::MIN_POSITIVE / 8.0];
            let reach = f64::from($ty::MAX).ln() * 1.2;
            let mut check = |name: &str, build: fn(&Expr) -> Expr, exact: fn(f64) -> f64, draw: &dyn Fn(f64) -> f64, ulps: &dyn Fn(f64) -> f64| for fuses in [false, true] {
                let arguments: Vec<$ty> = (0..200_000).map(|_| draw(2.0 * rng.f64() - 1.0) as $ty).chain(special).collect();
                let (mut p, mut results) = (Pipeline::new(name), vec![0.0; arguments.len()]);
                p.fuse_multiply_adds(fuses);
                let input = p.input::<$ty>("arguments", 1);
                let output = p.func("output", [X], build(&input.at(X)));
                p.schedule(output).vectorize(X, 4);
                p.compile(&[output]).unwrap().call().input(input, &arguments[..]).output::<$ty>(output, &mut results[..]).run().unwrap();
                for (argument, result) in arguments.into_iter().zip(results) {
                    let exact = exact(argument.into());
                    let ulp = f64::from((exact as $ty).abs().next_up() - (exact as $ty).abs());
                    let is_near = (f64::from(result) - exact).abs() <= (ulps(argument.into()) + $slack) * ulp;
                    assert!(is_near || result == exact as $ty || (result.is_nan() && exact.is_nan()), "{name}({argument:e}) is {result:e}, not {exact:e}");
                }
            };
            check("exp", Expr::exp, f64::exp, &|t| reach * t.powi(3), &|_| 2.0);
            check("log", Expr::log, f64::ln, &|t| (reach * t.powi(5)).exp(), &|_| 2.0);
            check("sin", Expr::sin, f64::sin, &|t| 8000.0 * t.powi(3), &|_| 3.0);
            check("cos", Expr::cos, f64::cos, &|t| 8000.0 * t.powi(3), &|_| 3.0);
            check("tanh", Expr::tanh, f64::tanh, &|t| 30.0 * t.powi(5), &|_| 4.0);
            check("pow", |x| x.pow(2.25), |x| x.powf(2.25), &|t| (20.0 * t).exp(), &|x| 2.0 + 3.0 * (2.25 * x.abs().ln()).abs());
            check("cube", |x| x.pow(3.0), |x| x.powi(3), &|t| 9.0 * t, &|x| 2.0 + 3.0 * (3.0 * x.abs().ln()).abs());
        }
    )*};
}

// For f64 the reference is itself rounded.
accuracy!(f32_functions_are_within_their_stated_error f32 0.0, f64_functions_are_within_their_stated_error f64 0.5);

/// `build` of `a`, `b` and `c`, for which `a * b` rounds to `-c` but is not exactly that.
fn near_cancellation(fuses: bool, build: impl Fn(&mut Pipeline, [Expr; 3]) -> Expr) -> f32 {
    let (mut p, tiny) = (Pipeline::new("fusing"), 2_f32.powi(-13));
    p.fuse_multiply_adds(fuses);
    let (input, values) = (p.input::<f32>("values", 1), [1.0 + tiny, 1.0 - tiny, -1.0]);
    let value = build(&mut p, [0, 1, 2].map(|place| input.at(place)));
    let output = p.func("output", [X], value);
    p.schedule(output).vectorize(X, 4);
    let compiled = Target::runnable().map(|target| p.compile_for(&[output], target));
    let results = Vec::from_iter(compiled.chain([p.interpreter(&[output])]).map(|compiled| {
        let mut result = [0.0_f32; 5];
        compiled
            .unwrap()
            .call()
            .input(input, &values[..])
            .output(output, &mut result[..])
            .run()
            .unwrap();
        result
    }));
    assert!(results.as_flattened().iter().all(|&result| result == results[0][0]), "{results:?}");
    results[0][0]
}

#[test]
fn fusing_is_opted_into_and_follows_its_stated_rule() {
    let exact = -(2_f32.powi(-26));
    assert_eq!(near_cancellation(false, |_, [a, b, c]| a * b + c), 0.0);
    assert_eq!(near_cancellation(true, |_, [a, b, c]| a * b + c), exact);
    assert_eq!(near_cancellation(true, |_, [a, b, c]| c + a * b), exact);
    assert_eq!(near_cancellation(true, |_, [a, b, c]| a * b - -c), exact);
    assert_eq!(near_cancellation(true, |_, [a, b, c]| -c - a * b), -exact);
    // Of two products, the left one is rounded.
    assert_eq!(near_cancellation(true, |_, [a, b, _]| &a * &b - &a * &b), -exact);
    // A func is a boundary, even when it is inlined.
    assert_eq!(
        near_cancellation(true, |p, [a, b, c]| p.func("product", [X], a * b).at(X) + c),
        0.0
    );
    // A short sum is written out, and a long one is a loop.
    for steps in [2, 100] {
        let in_a_sum = near_cancellation(true, |p, [a, b, c]| {
            let r = p.rdom([(0, steps)]);
            let [is_first, is_last] = [0, steps - 1].map(|step| r.x().expr().eq(step));
            sum(r, select(&is_first, c, select(is_last, a, 0.0)) * select(is_first, 1.0, b))
        });
        assert_eq!(in_a_sum, exact);
    }
}

/// Rounding the sum first to `f64` and then to `f32` would end on a tie, and go the wrong way.
#[test]
fn a_multiply_add_rounds_once_on_a_processor_that_has_none() {
    let (tiny, half_step) = (2_f32.powi(-23), 2_f32.powi(-24));
    let values = [half_step * (1.0 + tiny), 1.0 - tiny, 1.0 + tiny];
    assert_ne!(
        (f64::from(values[0]) * f64::from(values[1]) + f64::from(values[2])) as f32,
        1.0 + tiny
    );
    for target in Target::runnable() {
        let (mut p, mut result) = (Pipeline::new("tie"), [0.0_f32; 4]);
        let input = p.input::<f32>("values", 2);
        let output =
            p.func("output", [X], input.at((X, 0)).mul_add(input.at((X, 1)), input.at((X, 2))));
        p.schedule(output).vectorize(X, 4);
        let rows = Buffer::from_fn(&[4, 3], |at| values[at[1] as usize]);
        p.compile_for(&[output], target)
            .unwrap()
            .call()
            .input(input, &rows)
            .output(output, &mut result[..])
            .run()
            .unwrap();
        assert_eq!(result, [values[0].mul_add(values[1], values[2]); 4], "{target}");
    }
}

const DATA: [i32; 8] = [3, 1, 4, 1, 5, 0, 2, 6];

fn of_data(
    len: usize,
    define: impl FnOnce(&mut Pipeline, stagelight_jit::Input) -> Func,
) -> Vec<i32> {
    let (mut p, mut result) = (Pipeline::new("of data"), vec![0; len]);
    let data = p.input::<i32>("data", 1);
    let output = define(&mut p, data);
    p.compile(&[output])
        .unwrap()
        .call()
        .input(data, &DATA[..])
        .output(output, &mut result[..])
        .run()
        .unwrap();
    result
}

#[test]
fn updates_make_histograms_scans_and_argmins() {
    let histogram = of_data(4, |p, data| {
        let (r, counts) = (p.rdom([(0, data.extent(0))]), p.func("counts", [X], 0));
        p.restrict(r, data.at(r.x()).ne(6));
        let bin = data.at(r.x()).clamp(0, 3);
        p.update(counts, &bin, counts.at(&bin) + 1);
        counts
    });
    assert_eq!(histogram, [1, 2, 1, 3]);
    let scan = of_data(8, |p, data| {
        let (r, total) = (p.rdom([(1, 7)]), p.func("total", [X], data.at(X)));
        p.update(total, r.x(), total.at(r.x() - 1) + total.at(r.x()));
        total
    });
    assert_eq!(scan, [3, 4, 8, 9, 14, 14, 16, 22]);
    let argmin = of_data(2, |p, data| {
        let (r, best) = (p.rdom([(0, 8)]), p.func("best", [], (i32::MAX, -1)));
        let is_better = data.at(r.x()).lt(best.part(0, ()));
        p.update(
            best,
            (),
            (
                select(&is_better, data.at(r.x()), best.part(0, ())),
                select(is_better, r.x(), best.part(1, ())),
            ),
        );
        p.func("both", [X], select(X.expr().eq(0), best.part(0, ()), best.part(1, ())))
    });
    assert_eq!(argmin, [0, 5]);
}

#[test]
fn inline_reductions_fold_over_their_domain() {
    let windows = [sum, minimum, maximum].map(|reduce| {
        of_data(3, |p, data| {
            let r = p.rdom([(0, data.extent(0) - 5)]);
            p.func("window", [X], reduce(r, data.at(2 * X + r.x())))
        })
    });
    assert_eq!(windows, [[8, 10, 7], [1, 1, 0], [4, 5, 5]]);
}

#[test]
fn edges_extend_as_documented() {
    let extended =
        [Edges::Clamp, Edges::Constant(9.into()), Edges::Mirror, Edges::Wrap].map(|edges| {
            of_data(9, |p, data| {
                let edged = p.extend_within(data, [(0, 3)], edges);
                p.func("shifted", [X], edged.at(X - 3))
            })
        });
    assert_eq!(
        extended,
        [
            [3, 3, 3, 3, 1, 4, 4, 4, 4],
            [9, 9, 9, 3, 1, 4, 9, 9, 9],
            [4, 1, 3, 3, 1, 4, 4, 1, 3],
            [3, 1, 4, 3, 1, 4, 3, 1, 4]
        ]
    );
}

#[test]
fn one_compilation_serves_several_outputs_any_size_and_parameter_from_many_threads() {
    let mut p = Pipeline::new("shared");
    let step = p.param("step", 1_i32);
    let pair = p.func("pair", [X], (X * step, X.cast::<f32>() / 2));
    let next = p.func("next", [X], X + step);
    p.schedule(pair).vectorize(X, 4).parallel(X);
    let compiled = p.compile(&[pair, next]).unwrap();
    std::thread::scope(|scope| {
        for size in 1..20 {
            let compiled = &compiled;
            scope.spawn(move || {
                let (mut products, mut halves) =
                    (Buffer::<i32>::new(&[size]), Buffer::<f32>::new(&[size]));
                let mut shifted =
                    Buffer::<i32>::with_shape(Shape::planar(&[1]).at_origin(&[-5])).unwrap();
                compiled
                    .call()
                    .param(step, size as i32)
                    .output(pair, &mut products)
                    .output(pair, &mut halves)
                    .output(next, &mut shifted)
                    .run()
                    .unwrap();
                let last = size as i32 - 1;
                assert_eq!(
                    (products[[last]], halves[[last]], shifted[[-5]]),
                    (last * (last + 1), last as f32 / 2.0, last - 4)
                );
            });
        }
    });
    let only = p.compile(&[next]).unwrap();
    assert_eq!(
        (realize(&only, next, &[2]).as_slice(), realize(&only, next, &[0]).as_slice()),
        (&[1, 2][..], &[][..])
    );
}

#[test]
fn a_clamped_coordinate_may_come_from_any_float() {
    let mut p = Pipeline::new("warp");
    let (input, scale) = (p.input::<i32>("input", 1), p.param("scale", 1.0_f32));
    let (edged, at) = (p.clamp_edges(input), (X.cast::<f32>() * scale).cast::<i32>());
    let output = p.func("output", [X], 10 * edged.at(&at + 1) + edged.at(at + X));
    p.schedule(output).vectorize(X, 4);
    let (compiled, values) = (p.compile(&[output]).unwrap(), [1, 2, 3, 4, 5, 6, 7]);
    for factor in [0.6, -2.0, 1e20, f32::NAN] {
        let mut result = [0; 9];
        let mut call = compiled.call();
        call.input(input, &values[..]).param(scale, factor).output(output, &mut result[..]);
        call.run().unwrap();
        drop(call);
        let value = |x: i32, step: i32| {
            values[((x as f32 * factor) as i32).wrapping_add(step).clamp(0, 6) as usize]
        };
        let expected = Vec::from_iter((0..9).map(|x| 10 * value(x, 1) + value(x, x)));
        assert_eq!(result[..], expected, "{factor}");
    }
}

#[test]
fn a_coordinate_from_a_float_needs_no_more_than_its_clamp_allows() {
    let mut p = Pipeline::new("bounded");
    let (input, step) = (p.input::<i32>("input", 1), p.param("step", 1));
    let at = (X.cast::<f32>() * p.param("scale", 1.0_f32)).cast::<i32>();
    let coordinates = [
        at.clamp(0, input.extent(0) - 1) >> 1,
        at.clamp(X + step, X + step + 2),
        (at.clamp(0, 7) + step) / 2,
        (at.clamp(0, input.extent(0) - 1) + step).min(input.extent(0) - 1),
    ];
    let output =
        p.func("output", [X], coordinates.map(|at| input.at(at)).into_iter().sum::<Expr>());
    p.schedule(output).vectorize(X, 4);
    let (values, mut result) = ([0, 1, 2, 3, 4, 5, 6, 7], [0; 5]);
    let compiled = p.compile(&[output]).unwrap();
    compiled.call().input(input, &values[..]).output(output, &mut result[..]).run().unwrap();
    assert_eq!(result, [2, 5, 8, 11, 14]);
}

/// A ramp, resampled in tiles of 8, and how many of its points that computes.
fn resampled(at: impl Fn(Expr, Expr) -> Expr, factor: f32) -> Result<(Vec<i32>, u64), Error> {
    let (profiler, mut p, tile) = (Profiler::new(), Pipeline::new("resample"), Var::new("tile"));
    let (_current, scale) = (profiler.make_current(), p.param("scale", factor));
    let ramp = p.func("ramp", [X], X);
    let output = p.func("output", [X], ramp.at(at(X.cast::<f32>(), scale.into())));
    p.schedule(output).split(X, tile, X, 8).vectorize(X, 4);
    p.schedule(ramp).compute_at(output, tile);
    let mut result = vec![0; 32];
    p.compile(&[output])?.call().output(output, &mut result[..]).run()?;
    Ok((result, profiler.snapshot().pipelines[0].func("ramp").unwrap().counters.points_computed))
}

#[test]
fn a_scaled_coordinate_asks_for_just_the_points_that_it_reaches() {
    let at = |x: Expr, scale: Expr| ((x + 0.5) * scale).floor().cast::<i32>() + 1;
    for (factor, points) in [(0.5, 16), (-2.0, 60)] {
        let expected =
            Vec::from_iter((0..32).map(|x| ((x as f32 + 0.5) * factor).floor() as i32 + 1));
        assert_eq!(resampled(at, factor).unwrap(), (expected.clone(), points));
        assert_eq!(
            resampled(|x, scale| at(x, scale).clamp(-999, 999), factor).unwrap(),
            (expected, points)
        );
    }
    assert_eq!(resampled(at, f32::NAN).unwrap_err().kind(), ErrorKind::Overflow);
}

#[test]
fn a_coordinate_that_is_nan_only_at_its_ends_is_still_in_bounds() {
    let at = |x: Expr, scale: Expr| ((x - 3.0) * f32::MAX * scale + 5.0).cast::<i32>().clamp(0, 9);
    assert_eq!(resampled(at, 0.0).unwrap().0[..8], [0, 0, 5, 5, 5, 0, 0, 0]);
}

#[test]
fn a_quotient_of_bytes_stays_inside_a_table_of_256() {
    let mut p = Pipeline::new("ratio");
    let (input, table) = (p.input::<u8>("input", 1), p.input::<i32>("table", 1));
    let ratio = input.at(X) / input.at(X + 1);
    let halved = (ratio.cast::<f32>() * 0.5).cast::<i32>().clamp(0, 255);
    let output = p.func("output", [X], table.at(ratio.cast::<i32>()) + table.at(halved));
    let (compiled, entries, mut result) =
        (p.compile(&[output]).unwrap(), Vec::from_iter(0..256), [0; 2]);
    let mut call = compiled.call();
    call.input(input, &[200_u8, 2, 0][..])
        .input(table, &entries[..])
        .output(output, &mut result[..]);
    call.run().unwrap();
    drop(call);
    assert_eq!(result, [150, 0]);
}

#[test]
fn a_shifted_coordinate_asks_for_just_the_points_that_it_reaches() {
    let (mut p, mut result) = (Pipeline::new("upsample"), [0_i32; 4]);
    let input = p.input::<i32>("input", 1);
    let output = p.func("output", [X], input.at(X.expr() >> 1));
    let compiled = p.compile(&[output]).unwrap();
    compiled.call().input(input, &[7, 9][..]).output(output, &mut result[..]).run().unwrap();
    assert_eq!(result, [7, 7, 9, 9]);
}

#[test]
fn a_clamped_signed_coordinate_keeps_its_bounds_when_it_is_shifted() {
    let (mut p, mut result) = (Pipeline::new("lookup"), [0_i32; 3]);
    let (keys, table) = (p.input::<i16>("keys", 1), p.input::<i32>("table", 1));
    let output = p.func("output", [X], table.at(keys.at(X).cast::<i32>().clamp(-2, 1) + 2));
    let compiled = p.compile(&[output]).unwrap();
    let mut call = compiled.call();
    call.input(keys, &[-300_i16, 0, 300][..]).input(table, &[10, 20, 30, 40][..]);
    call.output(output, &mut result[..]).run().unwrap();
    drop(call);
    assert_eq!(result, [10, 30, 40]);
}
