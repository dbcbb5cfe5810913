//! No number silently loses digits, and functions are right over their whole domain.

use stagelight_jit::{Element, ErrorKind, Expr, Pipeline, Target, random, random_bits, select};
use stagelight_tests::simulated::X;

/// `build` of each of `values`, which every target, vectorised, and the interpreter must agree on.
fn map<T: Element, U: Element + Default + std::fmt::Debug>(
    values: &[T],
    build: impl Fn(&Expr) -> Expr,
) -> Vec<U> {
    let mut p = Pipeline::new("map");
    let input = p.typed_input::<T>("input", 1);
    let output = p.func("output", [X], build(&input.at(X)));
    p.schedule(output).vectorize(X, 4);
    let compiled = Target::runnable().map(|target| p.compile_for(&[output], target));
    let mut results = Vec::from_iter(compiled.chain([p.interpreter(&[output])]).map(|compiled| {
        let mut result = vec![U::default(); values.len()];
        compiled
            .unwrap()
            .call()
            .input(input, values)
            .output(output, &mut result[..])
            .run()
            .unwrap();
        result
    }));
    results.dedup_by_key(|result| format!("{result:?}"));
    assert_eq!(results.len(), 1, "{results:?}");
    results.remove(0)
}

#[test]
fn plain_numbers_keep_their_digits() {
    let tenths = |x: &Expr| select(x.gt(0.0), 0.1, 0.2);
    assert_eq!(map::<_, f64>(&[1.0, -1.0], |x| tenths(x).cast::<f64>()), [0.1, 0.2]);
    assert_eq!(
        map::<_, f64>(&[3.0], |x| x * (tenths(x) / 7).sqrt()),
        [3.0 * (0.1_f64 / 7.0).sqrt()]
    );
    assert_eq!(
        map::<_, f64>(&[3.0], |x| 0.1 * x + x * 0.500000001),
        [0.1 * 3.0 + 0.500000001 * 3.0]
    );
    assert_eq!(map::<_, f32>(&[3.0_f32], |x| (0.1 * x).abs() * tenths(x)), [0.1 * 3.0 * 0.1]);
}

#[test]
fn sines_are_right_for_any_angle() {
    let angles =
        Vec::from_iter((-20..1023).map(|power| -1.37 * 2_f64.powi(power)).chain([7e6, 8000.5]));
    for (angle, found) in angles.iter().zip(map::<_, f64>(&angles, Expr::cos)) {
        assert!((found / angle.cos() - 1.0).abs() < 1e-15, "cos {angle}");
    }
    let angles =
        Vec::from_iter(angles.iter().map(|&angle| angle as f32).filter(|it| it.is_finite()));
    for (&angle, found) in angles.iter().zip(map::<_, f32>(&angles, Expr::sin)) {
        assert!((f64::from(found) / f64::from(angle).sin() - 1.0).abs() < 4e-7, "sin {angle}");
    }
    assert!(map::<_, f32>(&[f32::INFINITY], Expr::sin)[0].is_nan());
}

#[test]
fn the_remainder_of_floats_is_exact() {
    let values = [0.9_f32, 1e9, -1e9, 0.3, -0.3, 720.0, 3e38, 1e-40, -7.5];
    for divisor in [0.1_f32, 360.0, -2.5, 1e-38] {
        let sign = divisor.signum();
        let expected = values.map(|value| sign * (sign * value).rem_euclid(divisor));
        assert_eq!(map::<_, f32>(&values, |x| x % divisor), expected, "{divisor}");
    }
    assert_eq!(map::<_, f64>(&[1e300, 0.9], |x| x % 0.1), [1e300 % 0.1, 0.9 % 0.1]);
}

#[test]
fn lerp_keeps_all_64_bits() {
    let ends = [i64::MAX - 2, i64::MIN + 1, (1 << 53) + 1, 5];
    assert_eq!(map::<_, i64>(&ends, |x| x.lerp(3, 0.0)), ends);
    assert_eq!(map::<_, i64>(&ends, |x| Expr::from(3_i64).lerp(x, 1.0)), ends);
    let halves = ends.map(|end| ((i128::from(end) + 3) / 2) as i64);
    assert_eq!(map::<_, i64>(&ends, |x| x.lerp(3, 0.5)), halves);
    assert_eq!(map::<_, u64>(&[u64::MAX - 8], |x| x.lerp(u64::MAX, 0.25)), [u64::MAX - 6]);
    assert_eq!(map::<_, u64>(&[u64::MAX - 8], |x| x.lerp(u64::MAX, 1e30)), [u64::MAX]);
}

#[test]
fn pow_has_the_special_cases_of_powf() {
    let bases = [-0.0, 0.0, -1.0, 1.0, f32::NEG_INFINITY, f32::INFINITY, f32::NAN];
    for exponent in [0.0, 3.0, -3.0, 2.0, 0.5, -0.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN] {
        let found = map::<_, f32>(&bases, |x| x.pow(exponent));
        assert_eq!(format!("{found:?}"), format!("{:?}", bases.map(|base| base.powf(exponent))));
    }
}

#[test]
fn two_hundred_nested_sines_compile() {
    let found = map::<_, f32>(&[1.0_f32], |x| (0..200).fold(x.clone(), |x, _| x.sin()));
    assert!((found[0] - (0..200).fold(1_f32, |x, _| x.sin())).abs() < 1e-5);
}

#[test]
fn the_first_mistake_is_the_one_reported() {
    let mut p = Pipeline::new("blame");
    let f = p.func("f", [X], X.cast::<f32>() + X);
    let g = p.func("g", [X], f.at(X).sqrt());
    let error = p.compile(&[g]).unwrap_err();
    assert!(error.subject() == "f" && error.to_string().contains("f32 and i32"), "{error}");
}

#[test]
fn bits_can_be_read_as_another_type() {
    assert_eq!(map::<_, u32>(&[-1.5_f32], Expr::reinterpret::<u32>), [(-1.5_f32).to_bits()]);
    assert_eq!(map::<_, f64>(&[2.5_f64.to_bits()], Expr::reinterpret::<f64>), [2.5]);
    assert_eq!(map::<_, i8>(&[255_u8], Expr::reinterpret::<i8>), [-1]);
    let mut p = Pipeline::new("widths");
    let f = p.func("f", [X], X.expr().reinterpret::<f64>());
    assert_eq!(p.compile(&[f]).unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn random_numbers_are_even_and_unrelated() {
    let keys = Vec::from_iter(0..4096);
    let [own, beside, reseeded] = [(0, 1), (1, 1), (0, 2)]
        .map(|(step, seed)| map::<_, f32>(&keys, |x| random((x % 64 + step, x / 64, seed))));
    let mut bins = [0; 8];
    own.iter().for_each(|value| bins[(value * 8.0) as usize] += 1);
    assert!(bins.iter().all(|count| (440..590).contains(count)), "{bins:?}");
    for other in [beside, reseeded] {
        let product: f32 = own.iter().zip(other).map(|(a, b)| (a - 0.5) * (b - 0.5)).sum();
        assert!((12.0 * product / 4096.0).abs() < 0.05, "{product}");
    }
    let wide = map::<_, u32>(&[1_u64, 1 << 32 | 1], |key| random_bits(key));
    assert_ne!(wide[0], wide[1]);
}
