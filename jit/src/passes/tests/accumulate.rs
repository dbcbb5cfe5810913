use super::*;
use crate::passes::accumulate;

/// Two rows of `totals[row + moves * r] += terms[r]`, as the loops of an update.
fn sums(moves: i64) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let [totals, terms] = ["totals", "terms"].map(|name| f.buffer(name, Type::F32));
    let (last, r) = (f.argument("last"), f.counter(0));
    let rows = [0, 1].map(|row| {
        let at = f.sum(row, &[(r, moves)]);
        let [old, term] = [f.load(totals, at), f.load(terms, r)];
        store(totals, at, f.add(old, term))
    });
    let body = vec![f.each(0, last, LoopKind::Serial, rows.into())];
    (f, vec![Stmt::Produce { func: 0, stage: 1, body }])
}

#[test]
fn totals_are_loaded_before_the_loop_and_stored_after_it() {
    let (mut f, body) = sums(0);
    insta::assert_snapshot!(f.through(body, |nest| accumulate::run(nest, &|_, _| true)));
}

#[test]
fn totals_that_move_or_may_overlap_stay_in_memory() {
    for (moves, is_pure) in [(1, true), (0, false)] {
        let (mut f, body) = sums(moves);
        f.assert_unchanged(body, |nest| accumulate::run(nest, &|_, _| is_pure));
    }
}
