use super::*;
use crate::passes::vectorize;

const LANES: u8 = 8;

/// `to[x] = from[min(x + 1, last)]`, or with `is_update`, `to[x] += from[x]`.
fn row(is_update: bool, target: Target) -> String {
    let mut f = Fixture::default();
    let from = f.buffer("from", Type::F32);
    let to = f.buffer("to", Type::F32);
    let last = f.argument("last");
    let x = f.counter(0);
    let value = if is_update {
        let [old, new] = [to, from].map(|buffer| f.load(buffer, x));
        f.add(old, new)
    } else {
        let next = f.sum(1, &[(x, 1)]);
        let clamped = f.nest.graph.min(next, last);
        f.load(from, clamped)
    };
    let each = f.each(
        0,
        last,
        LoopKind::Vector { lanes: LANES, may_repeat: !is_update },
        vec![store(to, x, value)],
    );
    f.through(vec![each], |nest| vectorize::run(nest, addressing(target)))
}

#[test]
fn an_edge_is_scalar_on_sse_and_a_partial_vector_on_avx2() {
    insta::assert_snapshot!(
        [Target::X86Sse41, Target::X86Avx2].map(|target| row(false, target)).join("\n----\n")
    );
}

#[test]
fn the_tail_of_an_update_is_a_partial_vector_that_repeats_no_point() {
    insta::assert_snapshot!(row(true, Target::X86Avx2));
}

#[test]
fn a_long_reduction_inside_the_lanes_gets_its_own_steady_range() {
    let mut f = Fixture::default();
    let row = f.buffer("row", Type::F32);
    let totals = f.buffer("totals", Type::F32);
    let last = f.argument("last");
    let steps = f.argument("steps");
    let x = f.counter(0);
    let y = f.counter(1);
    let at = f.sum(0, &[(y, LANES.into()), (x, 1)]);
    let clamped = f.nest.graph.min(at, last);
    let [total, term] =
        [(totals, x), (row, clamped)].map(|(buffer, offset)| f.load(buffer, offset));
    let add = store(totals, x, f.add(total, term));
    let reduction = f.each(1, steps, LoopKind::Serial, vec![add]);
    let last_lane = f.sum(i64::from(LANES) - 1, &[]);
    let each =
        f.each(0, last_lane, LoopKind::Vector { lanes: LANES, may_repeat: false }, vec![reduction]);
    insta::assert_snapshot!(
        f.through(vec![each], |nest| vectorize::run(nest, addressing(Target::X86Sse41)))
    );
}
