//! Turns inline reductions into loops that accumulate in registers.

use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Loop, LoopKind, Memo, Node, Op, Place, Stmt, Uses};
use crate::{ErrorKind, limits};

/// Replaces each reduction in `exprs` by a local, and returns the statements that compute those.
/// Their loops start at `depth`.
pub(super) fn hoist(
    graph: &mut Graph,
    exprs: &mut [Id],
    depth: u8,
    locals: &mut u32,
    subject: &str,
) -> Result<Vec<Stmt>> {
    if !exprs.iter().any(|&expr| graph[expr].uses.any(Uses::REDUCTION)) {
        return Ok(Vec::new());
    }
    let usage = graph.usage(exprs, true);
    let mut found = Vec::<(Id, Id)>::new();
    let memo = &mut Memo::default();
    let mut local_of = Memo::default();
    let descend =
        |node: &Node| node.uses.any(Uses::REDUCTION) && !matches!(node.op, Op::Reduce { .. });
    for expr in exprs {
        *expr = graph.rewrite(*expr, memo, &descend, &mut |graph, id| {
            let Op::Reduce { .. } = graph[id].op else { return id };
            *local_of.entry(id).or_insert_with(|| {
                *locals += 1;
                let local = graph.node(Op::Local { id: *locals, lanes: 0 }, graph[id].ty, &[]);
                found.push((id, local));
                local
            })
        });
    }

    let mut stmts = Vec::new();
    for (reduction, local) in found {
        let Node { op: Op::Reduce { op, first_var }, ty, operands, .. } = graph[reduction].clone()
        else {
            continue;
        };
        let (parts, ends) = operands.split_at(op.operands());
        let ranges: Vec<Interval> =
            ends.chunks(2).map(|ends| Interval { min: ends[0], max: ends[1] }).collect();
        let inside = depth + ranges.len() as u8;
        if usize::from(inside) > limits::LOOP_DEPTH {
            return Err(ErrorKind::Limit.of(
                subject,
                format!("its reductions nest more than {} loops", limits::LOOP_DEPTH),
                "move one into a func",
            ));
        }
        // The first var is the innermost loop.
        let counters: Vec<Id> =
            (depth..inside).rev().map(|depth| graph.symbol(Op::Loop(depth))).collect();
        let counter = |op: Op| {
            if let Op::Var(var) = op {
                counters.get(var.checked_sub(first_var)? as usize).copied()
            } else {
                None
            }
        };
        let memo = &mut Memo::default();
        let mut parts = Vec::from_iter(
            parts.iter().map(|&part| graph.substitute(part, memo, Uses::VARS, counter)),
        );
        let mut body = hoist(graph, &mut parts, inside, locals, subject)?;
        let terms = &parts[..parts.len() - 1];
        let predicate = parts[parts.len() - 1];
        body.push(Stmt::store(Place::Local(local), graph.accumulate(op, local, terms, predicate)));
        for (depth, range) in (depth..inside).rev().zip(ranges) {
            body = vec![Stmt::For(Loop {
                name: format!("r{depth}").into(),
                depth,
                range,
                kind: LoopKind::Serial,
                body,
            })];
        }
        stmts.push(Stmt::store(Place::Local(local), graph.constant(op.identity(ty))));
        stmts.extend(Stmt::when(graph, usage[&reduction], body));
    }
    Ok(stmts)
}
