use super::*;
use crate::passes::peel;

/// A loop that stores 1 while `slope * x + 3 <= last`, and 2 otherwise.
fn branching(slope: i64) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let out = f.buffer("out", Type::I32);
    let last = f.argument("last");
    let x = f.counter(0);
    let reach = f.sum(3, &[(x, slope)]);
    let condition = f.nest.graph.at_most(reach, last);
    let [then, otherwise] =
        [1, 2].map(|number| vec![store(out, x, f.nest.graph.number(Type::I32, number))]);
    let pieces = f.argument("pieces");
    let each = f.each(0, pieces, LoopKind::Serial, vec![Stmt::If { condition, then, otherwise }]);
    (f, vec![each])
}

#[test]
fn the_last_partial_pieces_get_a_loop_of_their_own() {
    let (mut f, body) = branching(4);
    insta::assert_snapshot!(f.through(body, peel::run));
}

#[test]
fn a_condition_that_fails_first_and_holds_later_stays_a_branch() {
    let (mut f, body) = branching(-4);
    f.assert_unchanged(body, peel::run);
}
