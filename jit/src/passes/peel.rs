//! Moves a loop's last, partial iterations into a loop of their own.
//!
//! Where a split may not divide the extent, the loop's body branches between a full tile and the
//! tail. Left in the loop, the tail would cost a test on every trip, and take registers from the
//! full tiles.

use crate::ir::{Graph, Id, Interval, Loop, LoopKind, Nest, Op, Stmt, Uses};
use crate::scalar::Arith;

pub(crate) fn run(nest: &mut Nest) {
    peel(&mut nest.graph, &mut nest.body);
}

fn peel(graph: &mut Graph, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|body| peel(graph, body));
        if let Stmt::For(each @ Loop { kind: LoopKind::Serial, .. }) = &mut stmt
            && let [Stmt::If { condition, then, otherwise }] = &mut each.body[..]
            && !otherwise.is_empty()
            && graph[*condition].uses.any(Uses::of_loop(each.depth))
            && let Some(last) = last_that_holds(graph, *condition, each.depth, each.range)
        {
            let (whole, rest) = (std::mem::take(then), std::mem::take(otherwise));
            let after = graph.offset(last, 1);
            let tail = Interval { min: graph.max(after, each.range.min), max: each.range.max };
            body.push(Stmt::For(Loop {
                range: Interval { max: last, ..each.range },
                body: whole,
                ..each.clone()
            }));
            (each.range, each.kind, each.body) = (tail, LoopKind::Remainder { step: 1 }, rest);
        }
        body.push(stmt);
    }
}

/// Returns the last counter in `range` for which `condition` holds, or a value below the range if
/// it never does. Returns `None` unless the condition is known to hold up to that counter and to
/// fail after it.
fn last_that_holds(graph: &mut Graph, condition: Id, depth: u8, range: Interval) -> Option<Id> {
    let node = &graph[condition];
    match (node.op, &node.operands[..]) {
        _ if node.uses.any(Uses::MEMORY) => None,
        _ if !node.uses.any(Uses::of_loop(depth)) => {
            let none = graph.offset(range.min, -1);
            Some(graph.choose(condition, range.max, none))
        }
        (Op::Arith(Arith::And), &[a, b]) => {
            let max = last_that_holds(graph, a, depth, range)?;
            last_that_holds(graph, b, depth, Interval { max, ..range })
        }
        (Op::AtMostZero { .. }, &[index]) => {
            let (scale, rest) =
                graph.split_off_loop(index, depth).filter(|&(scale, _)| scale > 0)?;
            let last = graph.solve(scale, rest);
            Some(graph.min(range.max, last))
        }
        _ => None,
    }
}
