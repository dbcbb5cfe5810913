//! Rewrites a loop's body to compute a vector of points at once.

use crate::ir::{Graph, Id, Loop, Memo, Op, Place, Stmt, Uses};

/// The body of `each`, with the vector `point` in place of its counter.
pub(super) fn in_lanes(graph: &mut Graph, each: &Loop, point: Id) -> Vec<Stmt> {
    let lanes = graph[point].lanes;
    let mut replacements = vec![(Op::Loop(each.depth), point)];
    // Every local at this point is the accumulator of a reduction, which now needs one
    // total per lane.
    Stmt::walk(&each.body, &mut |stmt| {
        let Stmt::Store(writes) = stmt else { return };
        for write in writes {
            if let Place::Local(local) = write.place
                && let op @ Op::Local { id, .. } = graph[local].op
            {
                replacements.push((op, graph.node(Op::Local { id, lanes }, graph[local].ty, &[])));
            }
        }
    });
    let replace = |op: Op| replacements.iter().find(|(old, _)| *old == op).map(|&(_, new)| new);
    let mut body = each.body.clone();
    let memo = &mut Memo::default();
    Stmt::map_exprs(&mut body, &mut |id| {
        graph.substitute(id, memo, Uses::of_loop(each.depth) | Uses::MEMORY, replace)
    });
    body
}
