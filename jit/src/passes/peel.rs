//! Moves a loop's last, partial iterations into a loop of their own.
//!
//! Where a split may not come out even, the body is a branch between whole pieces and the rest. Left
//! in the loop, the rare side would cost a test on every trip, and take registers from the usual one.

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

/// The end of `range`, lowered so that `condition` holds up to it and not after, if that can be told.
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
