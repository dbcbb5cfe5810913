use super::*;
use crate::passes::unroll;

fn copying(max: impl FnOnce(&mut Fixture) -> Id) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let from = f.buffer("from", Type::U8);
    let to = f.buffer("to", Type::U8);
    let x = f.counter(0);
    let mirrored = f.sum(2, &[(x, -1)]);
    let max = max(&mut f);
    let copy = store(to, x, f.load(from, mirrored));
    let each = f.each(0, max, LoopKind::Unrolled, vec![copy]);
    (f, vec![each])
}

#[test]
fn a_constant_range_is_written_out() {
    let (mut f, body) = copying(|f| f.sum(2, &[]));
    insta::assert_snapshot!(f.through(body, |nest| unroll::run(nest, "test").unwrap()));
}

#[test]
fn a_range_that_is_not_constant_stays_a_loop() {
    let (mut f, body) = copying(|f| f.argument("last"));
    f.assert_unchanged(body, |nest| unroll::run(nest, "test").unwrap());
}
