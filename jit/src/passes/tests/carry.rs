use super::*;
use crate::passes::carry;

/// `row[x + 1] = row[x + 1 - back] + row[x + 1]`, and then whatever `more` adds.
fn scan(
    back: i64,
    more: impl FnOnce(&mut Fixture, BufferId) -> Option<Stmt>,
) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let row = f.buffer("row", Type::F32);
    let last = f.argument("last");
    let x = f.counter(0);
    let [before, here] = [1 - back, 1].map(|step| f.sum(step, &[(x, 1)]));
    let [a, b] = [before, here].map(|offset| f.load(row, offset));
    let mut body = vec![store(row, here, f.add(a, b))];
    body.extend(more(&mut f, row));
    let each = f.each(0, last, LoopKind::Serial, body);
    (f, vec![each])
}

#[test]
fn a_scan_keeps_its_last_value_in_a_local() {
    let (mut f, body) = scan(1, |_, _| None);
    insta::assert_snapshot!(f.through(body, carry::run));
}

#[test]
fn a_value_from_two_trips_back_is_still_loaded() {
    let (mut f, body) = scan(2, |_, _| None);
    f.assert_unchanged(body, carry::run);
}

#[test]
fn a_later_store_that_might_overwrite_the_value_keeps_the_load() {
    let (mut f, body) = scan(1, |f, row| {
        let anywhere = f.argument("anywhere");
        let zero = f.nest.graph.number(Type::F32, 0);
        Some(store(row, anywhere, zero))
    });
    f.assert_unchanged(body, carry::run);
}
