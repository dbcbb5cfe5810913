//! Keeps what a loop has just stored in a register, if the next store or the next trip loads it.
//!
//! A scan or a running total would otherwise wait, on every trip, for its value to pass through
//! memory.

use std::collections::BTreeMap;

use crate::ir::{BufferId, Graph, Id, Loop, LoopKind, Memo, Nest, Op, Place, Stmt, Uses, Write};

pub(crate) fn run(nest: &mut Nest) {
    let mut body = std::mem::take(&mut nest.body);
    carry_within(nest, &mut body);
    nest.body = body;
}

fn carry_within(nest: &mut Nest, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|body| carry_within(nest, body));
        let Stmt::For(each @ Loop { kind: LoopKind::Serial, .. }) = &mut stmt else {
            body.push(stmt);
            continue;
        };
        let last_stores = last_stores(&mut nest.graph, &each.body);
        let first_loads = last_stores.into_iter().filter_map(|store| carry(nest, each, store));
        let mut stmts = Vec::from_iter(first_loads);
        if stmts.is_empty() {
            body.push(stmt);
            continue;
        }
        // The initial loads were moved out of the first trip, so they must not run if the loop is
        // empty.
        let runs = nest.graph.at_most(each.range.min, each.range.max);
        stmts.push(stmt);
        body.extend(Stmt::when(&nest.graph, runs, stmts));
    }
}

/// Returns the offset of the last store to each buffer in `body`, which must be straight-line code.
///
/// A buffer is left out unless all of its stores are scalars or dense vectors with the same number
/// of lanes, at offsets that do not depend on memory.
fn last_stores(graph: &mut Graph, body: &[Stmt]) -> Vec<(BufferId, Id)> {
    let mut last = BTreeMap::<BufferId, Option<Id>>::new();
    for stmt in body {
        let Stmt::Store(writes) = stmt else { return Vec::new() };
        for write in writes {
            let Some((buffer, offset)) = write.in_memory() else { continue };
            let is_plain = write.values.len() == 1
                && !graph[offset].uses.any(Uses::MEMORY)
                && graph.first_of_dense(offset).is_some();
            let known = last.entry(buffer).or_insert(Some(offset));
            *known = known
                .filter(|&known| is_plain && graph[known].lanes == graph[offset].lanes)
                .and(Some(offset));
        }
    }
    last.into_iter().filter_map(|(buffer, offset)| Some((buffer, offset?))).collect()
}

/// Copies every value stored to `buffer` into a new local, and replaces loads of the element just
/// stored by that local. `last` is the offset of the loop's last store to `buffer`.
///
/// Returns the statement that initialises the local before the loop. If no load can be replaced,
/// returns `None` and leaves the loop unchanged.
fn carry(nest: &mut Nest, each: &mut Loop, (buffer, last): (BufferId, Id)) -> Option<Stmt> {
    let graph = &mut nest.graph;
    let ty = nest.buffers[buffer.index()].ty;
    let counter = graph.symbol(Op::Loop(each.depth));
    let trip_before = graph.offset(counter, -1);
    let stored_before = graph.set_loop(last, &mut Memo::default(), each.depth, trip_before);
    let local = graph.node(Op::Local { id: nest.locals + 1, lanes: graph[last].lanes }, ty, &[]);

    // `held` is the offset of the element that the local has a copy of.
    let mut body = each.body.clone();
    let mut held = Some(stored_before);
    let mut loads_spared = Vec::new();
    let mut is_first_store = true;
    for stmt in &mut body {
        let Stmt::Store(writes) = stmt else { continue };
        if let Some(offset) =
            held.filter(|&held| Stmt::loads(graph, writes).contains(&(buffer, held)))
        {
            loads_spared.push(is_first_store);
            let load = graph.node(Op::Load(buffer), ty, &[offset]);
            let memo = &mut Memo::default();
            let mut spare = |_: &mut Graph, id: Id| if id == load { local } else { id };
            stmt.exprs_mut(&mut |id| {
                *id = graph.rewrite(*id, memo, &|node| node.uses.any(Uses::MEMORY), &mut spare)
            });
        }
        let Stmt::Store(writes) = stmt else { continue };
        let is_own = |write: &&Write| write.in_memory().is_some_and(|(own, _)| own == buffer);
        if let Some(write) = writes.iter().rfind(is_own) {
            (held, is_first_store) = (write.in_memory().map(|(_, offset)| offset), false);
            writes.push(Write::new(Place::Local(local), write.values[0]));
        }
    }
    let is_carried_between_trips = *loads_spared.first()?;
    (each.body, nest.locals) = (body, nest.locals + 1);
    let start = if is_carried_between_trips {
        let offset =
            graph.set_loop(stored_before, &mut Memo::default(), each.depth, each.range.min);
        graph.node(Op::Load(buffer), ty, &[offset])
    } else {
        graph.number(ty, 0)
    };
    Some(Stmt::store(Place::Local(local), start))
}
