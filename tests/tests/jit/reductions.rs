//! Reductions in vectors and in parallel. Expected values come from Rust.

use stagelight_jit::{
    Buffer, Element, ErrorKind, Expr, Func, Input, Pipeline, RDom, Schedule, Target, Threads, Var,
    maximum, select, sum,
};
use stagelight_tests::simulated::{X, Y, realize};

use crate::work::points;

const SIZES: [[usize; 2]; 6] = [[1, 1], [7, 3], [32, 2], [101, 33], [64, 70], [9001, 1]];
type Directives = fn(Schedule<'_>, RDom) -> Schedule<'_>;
const SCHEDULES: [Directives; 6] = [
    |stage, _| stage,
    |stage, r| stage.vectorize(r.x(), 32),
    |stage, r| stage.vectorize(r.x(), 5).parallel(r.y()),
    |stage, r| stage.parallel(r.x()),
    |stage, r| stage.split(r.y(), Var::new("outer"), r.y(), 4).parallel(Var::new("outer")),
    |stage, r| {
        stage
            .fuse(r.x(), r.y(), Var::new("all"))
            .vectorize(Var::new("all"), 8)
            .parallel(Var::new("all"))
    },
];

fn noise(size: &[usize]) -> Buffer<u8> {
    Buffer::from_fn(size, |at| ((at[0] * 31) ^ (at[1] * 17 + 5)) as u8 % 200)
}

fn over_picture<T: Element>() -> (Pipeline, Input, RDom, Expr) {
    let mut p = Pipeline::new("reduction");
    let input = p.input::<T>("input", 2);
    let r = p.rdom([(0, input.extent(0)), (0, input.extent(1))]);
    (p, input, r, input.at((r.x(), r.y())))
}

/// Checks the `i32` parts of `output`, each of `extent` points, under every schedule and at every size.
fn check(
    p: &Pipeline,
    (input, r): (Input, RDom),
    (output, extent): (Func, usize),
    expected: impl Fn(&Buffer<u8>, usize) -> Vec<Vec<i32>>,
) {
    for (number, directives) in SCHEDULES.into_iter().enumerate() {
        let mut p = p.clone();
        directives(p.schedule(output.update(0)), r);
        let compiled = p.compile(&[output]).unwrap();
        for size in SIZES {
            let picture = noise(&size);
            let expected = expected(&picture, size[0]);
            let mut parts = vec![vec![-1; extent]; expected.len()];
            let mut call = compiled.call();
            parts.iter_mut().for_each(|part| _ = call.output(output, &mut part[..]));
            call.input(input, &picture).run().unwrap();
            drop(call);
            assert_eq!(parts, expected, "schedule {number} at {size:?}");
        }
    }
}

#[test]
fn integers_fold_under_any_schedule() {
    let (mut p, input, r, value) = over_picture::<u8>();
    let value = value.cast::<i32>();
    let all = p.func("all", [X], (5, 1000, 0, -1));
    let old = |part: usize| all.part(part, X);
    p.update(all, X, (old(0) - &value, value.min(old(1)), old(2) ^ &value, old(3) & (&value | 64)));
    check(&p, (input, r), (all, 1), |picture, _| {
        let values = || picture.as_slice().iter().map(|&value| i32::from(value));
        let folds = [
            5 - values().sum::<i32>(),
            values().min().unwrap(),
            values().fold(0, |a, b| a ^ b),
            values().fold(-1, |a, b| a & (b | 64)),
        ];
        folds.map(|total| vec![total]).into()
    });
}

#[test]
fn a_histogram_counts_under_any_schedule() {
    let (mut p, input, r, value) = over_picture::<u8>();
    let (counts, bin) = (p.func("counts", [X], X), value.cast::<i32>());
    p.update(counts, &bin, counts.at(&bin) + 1);
    check(&p, (input, r), (counts, 256), |picture, _| {
        let mut counts = Vec::from_iter(0..256);
        picture.as_slice().iter().for_each(|&value| counts[usize::from(value)] += 1);
        vec![counts]
    });
}

#[test]
fn ties_stay_as_the_serial_order_has_them() {
    let at = |width: usize, (place, value): (usize, &u8)| {
        [place % width, place / width, usize::from(value / 16)]
            .map(|part| vec![part as i32])
            .to_vec()
    };
    let (mut p, input, r, value) = over_picture::<u8>();
    let key = (value / 16).cast::<i32>();
    let first_least = p.argmin("first", [X], r, &key);
    check(&p, (input, r), (first_least, 1), |picture, width| {
        at(width, picture.as_slice().iter().enumerate().min_by_key(|it| it.1 / 16).unwrap())
    });
    let last = p.func("last", [X], (-1, -1, i32::MIN));
    let is_better = key.ge(last.part(2, X));
    let keep = |new: Expr, part: usize| select(&is_better, new, last.part(part, X));
    p.update(last, X, (keep(r.x().expr(), 0), keep(r.y().expr(), 1), key.max(last.part(2, X))));
    check(&p, (input, r), (last, 1), |picture, width| {
        at(width, picture.as_slice().iter().enumerate().max_by_key(|it| it.1 / 16).unwrap())
    });
}

/// The grouping that the manual gives for a domain of two dimensions.
fn regrouped_sum(rows: &[&[f32]]) -> f32 {
    let add_row = |total: f32, row: &&[f32]| {
        let (groups, rest) = row.as_chunks::<32>();
        let mut lanes = [-0.0; 32];
        groups.iter().for_each(|group| (0..32).for_each(|lane| lanes[lane] += group[lane]));
        for half in [16, 8, 4, 2, 1] {
            (0..half).for_each(|lane| lanes[lane] += lanes[lane + half]);
        }
        rest.iter().fold(total + lanes[0], |total, value| total + value)
    };
    let strips = rows.chunks(rows.len().div_ceil(32));
    strips.fold(0.0, |total, strip| total + strip.iter().fold(-0.0, add_row))
}

#[test]
fn regrouped_floats_have_one_result_on_every_target_schedule_and_pool() {
    let (mut p, input, r, value) = over_picture::<f32>();
    let total = p.func("total", [X], sum(r, value));
    let mut ungrouped = p.clone();
    ungrouped.schedule(total).vectorize(r.x(), 8);
    let error = ungrouped.compile(&[total]).unwrap_err();
    assert!(error.kind() == ErrorKind::Race && error.to_string().contains("regroup"), "{error}");
    p.regroup(r);
    let mut every = vec![p.interpreter(&[total]).unwrap()];
    for (directives, target) in
        SCHEDULES.into_iter().zip(Vec::from_iter(Target::runnable()).into_iter().cycle())
    {
        let mut p = p.clone();
        directives(p.schedule(total), r);
        every.push(p.compile_for(&[total], target).unwrap());
    }
    for (size, threads) in SIZES.into_iter().zip([1, 2, 3].map(Threads::new).iter().cycle()) {
        let picture = Buffer::from_fn(&size, |at| 1.0 / (at[0] * 3 + at[1] + 1) as f32);
        let expected = regrouped_sum(&Vec::from_iter(picture.as_slice().chunks(size[0])));
        for compiled in &every {
            let mut result = [0_f32];
            compiled
                .call()
                .input(input, &picture)
                .output(total, &mut result[..])
                .threads(threads)
                .run()
                .unwrap();
            assert_eq!(result[0], expected, "{size:?}");
        }
    }
}

#[test]
fn an_inline_reduction_is_scheduled_through_its_stage_and_computed_once_for_each_row() {
    for length in [0, 5, 100, 10_000] {
        let mut p = Pipeline::new("rows");
        let r = p.rdom([(0, length)]);
        let output = p.func("output", [X, Y], X + maximum(r, (r.x() * 7 + Y) % 1000) / 2);
        p.schedule(output).parallel(Y).vectorize(X, 4).vectorize(r.x(), 16);
        assert!(p.loop_nest(&[output]).unwrap().contains("for r.x, in 16 totals:"));
        assert_eq!(
            points(&p, (output, &[9, 3]), |_| (), "output.maximum.update(0)"),
            3 * length as u64
        );
    }
}

#[test]
fn an_update_whose_points_are_apart_needs_no_reduction() {
    let mut p = Pipeline::new("odd");
    let (f, r) = (p.func("f", [X], X), p.rdom([(0, 10)]));
    let doubled = p.update(f, 2 * r.x() + 1, f.at(2 * r.x() + 1) * 2);
    p.schedule(doubled).vectorize(r.x(), 4).parallel(r.x());
    let result = realize(&p.compile(&[f]).unwrap(), f, &[20]);
    assert_eq!(result, Buffer::from_fn(&[20], |at| at[0] << (at[0] % 2)));
}

#[test]
fn what_only_looks_like_a_reduction_is_a_race() {
    let steps: [fn(Expr, Expr) -> Expr; 5] = [
        |old, term| term - old,
        |old, term| old * 3 + term,
        |old, term| old.saturating_add(term),
        |old, term| &old + select(old.gt(9), term, 1),
        |old, term| select(term.lt(&old), term + 1, old),
    ];
    for step in steps {
        let mut p = Pipeline::new("race");
        let (f, r) = (p.func("f", [X], 0), p.rdom([(0, 10)]));
        let update = p.update(f, X, step(f.at(X), r.x().expr()));
        p.schedule(update).parallel(r.x());
        assert_eq!(p.compile(&[f]).unwrap_err().kind(), ErrorKind::Race);
    }
}
