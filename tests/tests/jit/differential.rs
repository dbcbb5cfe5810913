//! Compiled code equals the interpreter, bit for bit.

use fastrand::Rng;
use stagelight_jit::{Expr, Func, Input, Pipeline, Shape, Target, Threads, Type, Var};
use stagelight_tests::random::{
    Array, Outcome, TYPES, call, check, checks, constant, declare, operations,
};
use stagelight_tests::simulated::{X, Y, realize};

fn targets() -> Vec<Target> {
    Target::runnable().collect()
}

#[test]
fn random_algorithms_under_random_schedules() {
    let threads = Threads::new(2);
    for (first, target) in (0..).step_by(1000).zip(targets()) {
        // The targets with wide vectors have a back end of our own, and so get more cases.
        let cases = if target.lanes::<u8>() > 16 { 400 } else { 150 };
        let compared =
            (first..first + cases).filter(|&seed| check(seed, target, &threads) == Outcome::Equal);
        assert!(
            compared.count() as u64 > cases * 3 / 4,
            "too few cases on {target} compare anything"
        );
    }
}

/// The mask for a comparison of coordinates was once restated as itself, without end.
#[test]
fn a_comparison_of_coordinates_that_simplifies_to_itself() {
    for target in targets() {
        assert_eq!(check(101_924, target, &Threads::new(2)), Outcome::Equal);
    }
}

/// Compares funcs of `input.at((x, 0..3))`, vectorised by `lanes`, over an odd size.
fn compare(p: &mut Pipeline, input: (Input, Type), values: Vec<Expr>, lanes: u32, rng: &mut Rng) {
    let funcs: Vec<Func> = values.iter().map(|value| p.func("f", [X], value)).collect();
    funcs.iter().for_each(|&func| _ = p.schedule(func).vectorize(X, lanes));
    let (width, threads) = (2 * lanes as usize + 3, Threads::new(1));
    let inputs =
        [(input.0, Array::with_shape(rng, input.1, Shape::planar(&[width, 3]), 3 * width))];
    let mut expected: Vec<_> = funcs
        .iter()
        .zip(&values)
        .map(|(&func, value)| {
            (func, Array::with_shape(rng, value.ty(), Shape::planar(&[width]), width))
        })
        .collect();
    let blank = expected.clone();
    call(&p.interpreter(&funcs).unwrap(), &inputs, &mut expected, &threads).unwrap();
    // Of the targets that share Cranelift, each width takes one.
    let (wide, narrow): (Vec<_>, Vec<_>) =
        targets().into_iter().partition(|target| target.lanes::<u8>() > 16);
    for target in wide.into_iter().chain([narrow[lanes as usize % narrow.len()]]) {
        let (checks, mut actual) = (checks(rng, target), blank.clone());
        call(&checks.compile(p, &funcs).unwrap(), &inputs, &mut actual, &threads).unwrap();
        for (index, ((_, actual), (_, expected))) in actual.iter().zip(&expected).enumerate() {
            assert_eq!(
                actual.difference(expected),
                None,
                "value {index} of {} in {lanes} lanes with {checks:?}",
                input.1
            );
        }
    }
    if lanes <= 4 {
        p.machine_code(&funcs, Target::Aarch64).unwrap();
    }
}

/// Scalars and whole registers take every operation. Other widths each take a seventh, in turn.
#[test]
fn every_operation_type_and_width_with_constant_shared_and_varying_operands() {
    let rng = &mut Rng::with_seed(1);
    for (ty, lanes) in TYPES.into_iter().flat_map(|ty| (1..=64).map(move |lanes| (ty, lanes))) {
        let mut p = Pipeline::new("operations");
        p.fuse_multiply_adds(rng.bool());
        let input = declare(&mut p, "input", ty, 2);
        let [a, b, c] = [0, 1, 2].map(|row| input.at((X, row)));
        let mut values: Vec<Expr> = TYPES.iter().map(|&to| a.cast_to(to)).collect();
        for operation in operations(ty) {
            values.extend([
                operation(&a, &b, &c),
                operation(&a, &input.at((0, 1)), &c),
                operation(&a, &constant(rng, ty), &c),
                operation(&constant(rng, ty), &b, &constant(rng, ty)),
            ]);
        }
        let share = if u32::is_power_of_two(lanes) { 1 } else { 7 };
        compare(
            &mut p,
            (input, ty),
            values.into_iter().skip(lanes as usize % share).step_by(share).collect(),
            lanes,
            rng,
        );
    }
}

/// How compiled code differs from the interpreter, when both write into `blank`.
fn difference(
    p: &Pipeline,
    target: Target,
    input: (Input, Array),
    blank: (Func, Array),
) -> Option<String> {
    let (output, inputs, threads) = ([blank.0], [input], Threads::new(1));
    let (mut actual, mut expected) = ([blank.clone()], [blank]);
    call(&p.compile_for(&output, target).unwrap(), &inputs, &mut actual, &threads).unwrap();
    call(&p.interpreter(&output).unwrap(), &inputs, &mut expected, &threads).unwrap();
    actual[0].1.difference(&expected[0].1)
}

#[test]
fn gathers_of_neighbours_are_transposed_in_registers() {
    let rng = &mut Rng::with_seed(2);
    for ((ty, lanes), target) in TYPES
        .into_iter()
        .flat_map(|ty| [16, 19, 32].map(|lanes| (ty, lanes)))
        .zip(targets().iter().cycle())
    {
        let mut p = Pipeline::new("transpose");
        let (input, rows) = (declare(&mut p, "input", ty, 2), Var::new("rows"));
        let output = p.func("output", [X, Y], input.at((Y, X)));
        p.schedule(output)
            .split(Y, Y, rows, 16)
            .reorder([rows, X, Y])
            .vectorize(X, lanes)
            .unroll(rows, 16);
        let [given, blank] = [[35, 41], [41, 35]]
            .map(|size| Array::with_shape(rng, ty, Shape::planar(&size), 35 * 41));
        assert_eq!(
            difference(&p, *target, (input, given), (output, blank)),
            None,
            "{ty} in {lanes} lanes"
        );
        if ty.bits() == 32 {
            let code = p.machine_code(&[output], Target::X86Sse41).unwrap();
            assert!(code[0].assembly.contains("punpckhdq"), "{ty} is gathered lane by lane");
        }
    }
}

#[test]
fn four_channels_are_taken_apart_and_put_together() {
    let (rng, c) = (&mut Rng::with_seed(3), Var::new("c"));
    let cases = TYPES.into_iter().flat_map(|ty| [2, 16, 19, 32, 64].map(|lanes| (ty, lanes)));
    for ((ty, lanes), target) in cases.zip(targets().iter().cycle()) {
        let mut p = Pipeline::new("swizzle");
        let input = declare(&mut p, "input", ty, 2);
        let output = p.func("output", [c, X], input.at(((c + 1) % 4, X)));
        p.schedule(output).bound(c, 0, 4).unroll(c, 4).vectorize(X, lanes);
        let mut pixels = || Array::with_shape(rng, ty, Shape::planar(&[4, 141]), 4 * 141);
        assert_eq!(
            difference(&p, *target, (input, pixels()), (output, pixels())),
            None,
            "{ty} in {lanes} lanes"
        );
    }
}

#[test]
fn every_16_bit_value_divides_exactly_by_constants() {
    let divisors = [3, 5, 7, 9, 10, 25, 49, 127, 255, 641, 32_767];
    for (ty, most) in [(Type::U16, 65_535), (Type::I16, 65_535), (Type::U16, 2295)] {
        let (mut p, mut result) = (
            Pipeline::new("division"),
            stagelight_jit::Buffer::<i32>::new(&[65_536, divisors.len()]),
        );
        let value = X.min(most).max(0).cast_to(ty);
        let quotients = divisors.iter().zip(0..).map(|(&divisor, row)| {
            stagelight_jit::select(Y.expr().eq(row), (&value / divisor).cast::<i32>(), 0)
        });
        let output = p.func("quotients", [X, Y], quotients.sum::<Expr>());
        p.schedule(output).vectorize(X, 8);
        p.compile(&[output]).unwrap().call().output(output, &mut result).run().unwrap();
        let expected = |x: i32, divisor: i32| {
            if ty == Type::I16 { i32::from(x as i16) } else { x.min(most) }.div_euclid(divisor)
        };
        assert!(
            result
                .shape()
                .points()
                .all(|at| result[[at[0], at[1]]] == expected(at[0], divisors[at[1] as usize])),
            "{ty} up to {most}"
        );
    }
}

/// Every lane of the store goes to one element.
#[test]
fn a_vectorised_window_that_folds_to_one_point() {
    let mut p = Pipeline::new("folded");
    let window = p.func("window", [X, Y], X + 10 * Y);
    let output = p.func("output", [X, Y], window.at((X, Y / 2)));
    p.schedule(window).store_at(output, X).compute_at(output, Y).vectorize(Y, 16);
    p.schedule(output).reorder([Y, X]);
    assert_eq!(
        realize(&p.compile(&[output]).unwrap(), output, &[2, 3]).as_slice(),
        [0, 1, 0, 1, 10, 11]
    );
}

/// Without AVX, a comparison of floats faults if it takes an unaligned operand straight from memory.
#[test]
#[cfg(target_arch = "x86_64")]
fn comparing_unaligned_floats_without_avx() {
    let (mut p, mut rises) = (Pipeline::new("unaligned"), [false; 4]);
    let input = p.input::<f32>("input", 1);
    let output = p.func("rises", [X], input.at(X).lt(input.at(X + 1)));
    p.schedule(output).vectorize(X, 4);
    let compiled = p.compile_for(&[output], Target::X86Sse41).unwrap();
    compiled
        .call()
        .input(input, &[1.0_f32, 2.0, 2.0, 3.0, 0.0][..])
        .output(output, &mut rises[..])
        .run()
        .unwrap();
    assert_eq!(rises, [true, false, true, false]);
}

#[test]
fn a_long_float_chain_under_a_bool_parameter() {
    let mut p = Pipeline::new("flagged");
    let (input, flag) = (p.input::<f32>("input", 2), p.param("flag", true));
    let value = input.at((X, 0));
    let chosen = stagelight_jit::select(flag.expr() & value.gt(0.0), value.exp().exp(), 0.0);
    compare(&mut p, (input, Type::F32), vec![chosen], 64, &mut Rng::with_seed(1));
}
