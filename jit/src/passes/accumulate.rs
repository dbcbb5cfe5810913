//! Keeps an update's running totals in registers, across the reduced loops that are innermost.
//!
//! This is done only for an update whose coordinates are all pure vars. Such an update reads its own func
//! only at the point that it writes, and its unrolled copies write either the very same points or no point in
//! common. So each distinct offset can have a local of its own, with no further test of overlap.

use std::collections::BTreeMap;

use crate::ir::{BufferId, Graph, Id, Loop, LoopKind, Memo, Nest, Op, Place, Stmt, Uses};

/// `is_pure_update` is given a func and one of its stages.
pub(crate) fn run(nest: &mut Nest, is_pure_update: &impl Fn(usize, usize) -> bool) {
    let mut body = std::mem::take(&mut nest.body);
    within(nest, &mut body, false, is_pure_update);
    nest.body = body;
}

fn within(
    nest: &mut Nest,
    body: &mut Vec<Stmt>,
    may_accumulate: bool,
    is_pure_update: &impl Fn(usize, usize) -> bool,
) {
    for mut stmt in std::mem::take(body) {
        if may_accumulate && let Some(stmts) = accumulate(nest, &mut stmt) {
            body.extend(stmts);
            continue;
        }
        let may_accumulate = match stmt {
            Stmt::Produce { func, stage, .. } => is_pure_update(func, stage),
            _ => may_accumulate,
        };
        stmt.bodies_mut().for_each(|body| within(nest, body, may_accumulate, is_pure_update));
        body.push(stmt);
    }
}

/// Goes down through serial loops that each hold only the next, and whose ranges do not use `counters`. Returns the
/// innermost body, and the condition that it runs at all.
fn innermost<'a>(
    graph: &mut Graph,
    each: &'a mut Loop,
    counters: Uses,
) -> Option<(&'a mut [Stmt], Id)> {
    let is_fixed =
        [each.range.min, each.range.max].iter().all(|&end| !graph[end].uses.any(counters));
    if each.kind != LoopKind::Serial || !is_fixed {
        return None;
    }
    let runs = graph.at_most(each.range.min, each.range.max);
    match &mut each.body[..] {
        [Stmt::For(inner)] => {
            let (body, inner_runs) = innermost(graph, inner, counters)?;
            Some((body, graph.all([runs, inner_runs])))
        }
        body => Some((body, runs)),
    }
}

/// The places that `body` writes in memory, if it only stores scalars or dense vectors, where `counters` do not
/// move them.
fn totals(graph: &mut Graph, body: &[Stmt], counters: Uses) -> Option<Vec<(BufferId, Id)>> {
    let mut totals = Vec::new();
    for stmt in body {
        let Stmt::Store(writes) = stmt else { return None };
        for write in writes {
            let (buffer, offset) = write.in_memory()?;
            if write.values.len() != 1 || graph[offset].uses.any(counters) {
                return None;
            }
            graph.first_of_dense(offset)?;
            totals.push((buffer, offset));
        }
    }
    let is_covered = |load: &(BufferId, Id)| {
        totals.contains(load) || totals.iter().all(|total| total.0 != load.0)
    };
    let are_covered = body.iter().all(|stmt| matches!(stmt, Stmt::Store(writes) if Stmt::loads(graph, writes).iter().all(is_covered)));
    (are_covered && !totals.is_empty()).then_some(totals)
}

/// If `stmt` is a nest of reduced loops, returns it with its totals loaded before and stored after.
fn accumulate(nest: &mut Nest, stmt: &mut Stmt) -> Option<Vec<Stmt>> {
    let (graph, Stmt::For(each)) = (&mut nest.graph, &mut *stmt) else { return None };
    let counters = Uses::loops_from(each.depth);
    let (body, runs) = innermost(graph, each, counters)?;
    let (mut before, mut after, mut locals) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (buffer, offset) in totals(graph, body, counters)? {
        let ty = nest.buffers[buffer.index()].ty;
        let load = graph.node(Op::Load(buffer), ty, &[offset]);
        locals.entry(load).or_insert_with(|| {
            nest.locals += 1;
            let local =
                graph.node(Op::Local { id: nest.locals, lanes: graph[offset].lanes }, ty, &[]);
            before.push(Stmt::store(Place::Local(local), load));
            after.push(Stmt::store(Place::Memory { buffer, offset }, local));
            local
        });
    }
    let memo = &mut Memo::default();
    let mut to_local = |_: &mut Graph, id: Id| locals.get(&id).copied().unwrap_or(id);
    for stmt in body {
        let Stmt::Store(writes) = stmt else { continue };
        for write in writes {
            let (buffer, offset) = write.in_memory().expect("`totals` has checked that");
            let load = graph.node(Op::Load(buffer), nest.buffers[buffer.index()].ty, &[offset]);
            write.place = Place::Local(locals[&load]);
            write.values[0] = graph.rewrite(
                write.values[0],
                memo,
                &|node| node.uses.any(Uses::MEMORY),
                &mut to_local,
            );
        }
    }
    let stmts = [before, vec![stmt.clone()], after].concat();
    Some(Vec::from_iter(Stmt::when(graph, runs, stmts)))
}
