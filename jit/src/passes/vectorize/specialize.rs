//! Removes selects from the steady body of a vector loop, where that saves work.
//!
//! A select computes both of its arms. If its condition is loop-invariant, the loop is unswitched,
//! so that each copy computes only one arm. If the condition alternates from lane to lane, as in a
//! Bayer mosaic, putting even and odd points in separate vectors has the same effect.

use crate::Type;
use crate::ir::{Access, Addressing, Graph, Id, Loop, Memo, Op, Stmt, Uses, Write};
use crate::scalar::Arith;

/// The most conditions, one inside another, that a loop is unswitched on.
const MAX_BRANCHES: u32 = 2;
/// The most conditions that are tried for each branch.
const MAX_CANDIDATES: usize = 4;
/// Unswitching must save at least this many operations per iteration, and also at least a fifth of
/// all of them.
const LEAST_SAVING: usize = 8;

/// The vector operations in `body`.
fn operations(graph: &Graph, body: &mut [Stmt]) -> Vec<Id> {
    graph
        .reachable(Stmt::exprs(body), |node| node.lanes > 0)
        .into_iter()
        .filter(|&id| !graph[id].is_index())
        .collect()
}

/// Returns a branch between copies of `each` in which loop-invariant selects are resolved, or the
/// loop unchanged if that would save too little.
pub(super) fn unswitch(graph: &mut Graph, each: Loop) -> Stmt {
    unswitch_up_to(graph, each, MAX_BRANCHES)
}

fn unswitch_up_to(graph: &mut Graph, mut each: Loop, branches: u32) -> Stmt {
    let before = operations(graph, &mut each.body);
    let selects =
        before.iter().filter(|&&id| branches > 0 && graph[id].op == Op::Arith(Arith::Select));
    let mut conditions: Vec<Id> = selects.map(|&id| graph[id].operands[0]).collect();
    conditions.retain(|&condition| {
        !graph[condition].uses.any(Uses::LANE | Uses::MEMORY | Uses::loops_from(each.depth))
    });
    conditions.sort_unstable();
    conditions.dedup();
    for condition in conditions.into_iter().take(MAX_CANDIDATES) {
        let mut bodies = [1, 0].map(|holds| {
            let mut body = each.body.clone();
            let known = graph.number(Type::Bool, holds);
            let memo = &mut Memo::default();
            Stmt::map_exprs(&mut body, &mut |id| {
                graph.rewrite(id, memo, &|node| node.lanes > 0, &mut |_, id| {
                    if id == condition { known } else { id }
                })
            });
            body
        });
        let after = bodies.iter_mut().map(|body| operations(graph, body).len()).sum::<usize>() / 2;
        if after + LEAST_SAVING.max(before.len() / 5) <= before.len() {
            let [then, otherwise] = bodies.map(|body| {
                vec![unswitch_up_to(
                    graph,
                    Loop { body, name: each.name.clone(), ..each },
                    branches - 1,
                )]
            });
            return Stmt::If { condition, then, otherwise };
        }
    }
    Stmt::For(each)
}

/// Replaces a store of `lanes` points by one for each remainder modulo `period`, if that is
/// cheaper.
pub(super) fn separate_phases(
    graph: &mut Graph,
    addressing: Addressing,
    body: &mut Vec<Stmt>,
    lanes: u8,
    period: i64,
) {
    if !matches!(body[..], [Stmt::Store(_)])
        || !(2..=4).contains(&period)
        || i64::from(lanes) < 2 * period
    {
        return;
    }
    let lane = graph.symbol(Op::Lane(lanes / period as u8));
    let phases = (0..period).flat_map(|phase| {
        let mut body = body.clone();
        let point = graph.sum(phase, &[(lane, period)]);
        let memo = &mut Memo::default();
        Stmt::map_exprs(&mut body, &mut |id| {
            graph.substitute(id, memo, Uses::LANE, |op| (op == Op::Lane(lanes)).then_some(point))
        });
        body
    });
    let mut phases: Vec<Stmt> = phases.collect();
    let Stmt::Store(writes) = &body[0] else { return };
    // Joining the phases again takes a shuffle or so for each register.
    let joining =
        2 * writes.len() * u32::from(lanes).div_ceil(addressing.machine.lanes(32)) as usize;
    let mut is_dense =
        |write: &Write| write.in_memory().is_some_and(|(_, offset)| graph.run(offset, 1).is_some());
    if writes.iter().all(&mut is_dense)
        && cost(graph, addressing, &mut phases) + joining < cost(graph, addressing, body)
    {
        *body = phases;
    }
}

/// Estimates how many instructions the vector operations in `body` take.
fn cost(graph: &mut Graph, addressing: Addressing, body: &mut [Stmt]) -> usize {
    let operations = operations(graph, body);
    let each = |id: Id| {
        let node = graph[id].clone();
        let registers =
            u32::from(node.lanes).div_ceil(addressing.machine.lanes(node.ty.bits())) as usize;
        let Op::Load(_) = node.op else { return registers };
        match addressing.load(graph, node.ty, node.operands[0]) {
            Access::Near { .. } if graph.run(node.operands[0], 1).is_some() => registers,
            access if access.is_by_lane() => 2 * usize::from(node.lanes),
            _ => 3 * registers,
        }
    };
    operations.into_iter().map(each).sum()
}
