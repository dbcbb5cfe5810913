//! Keeps what a loop has just stored in a register, if the next store or the next trip loads it.
//!
//! A scan or a running total would otherwise wait, on every trip, for its value to pass through memory.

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
        // The first loads belong to the first trip, so they must not happen without it.
        let runs = nest.graph.at_most(each.range.min, each.range.max);
        stmts.push(stmt);
        body.extend(Stmt::when(&nest.graph, runs, stmts));
    }
}

/// Each buffer's last store in a straight `body`, if all of its stores are alike and plainly placed.
fn last_stores(graph: &mut Graph, body: &[Stmt]) -> Vec<(BufferId, Id)> {
    let mut last = BTreeMap::<BufferId, Option<Id>>::new();
    for stmt in body {
        let writes = match stmt {
            Stmt::Store(writes) => writes,
            Stmt::Count { .. } | Stmt::Enter(_) => continue,
            _ => return Vec::new(),
        };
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

/// Makes a local follow the stores to `buffer`, if some load can then be spared. Returns the statement
/// that sets it before the loop.
fn carry(nest: &mut Nest, each: &mut Loop, (buffer, last): (BufferId, Id)) -> Option<Stmt> {
    let (graph, ty) = (&mut nest.graph, nest.buffers[buffer.index()].ty);
    let counter = graph.symbol(Op::Loop(each.depth));
    let trip_before = graph.offset(counter, -1);
    let stored_before = graph.set_loop(last, &mut Memo::default(), each.depth, trip_before);
    let local = graph.node(Op::Local { id: nest.locals + 1, lanes: graph[last].lanes }, ty, &[]);

    // `held` is the offset of the element that the local has a copy of.
    let (mut body, mut held, mut loads_spared) =
        (each.body.clone(), Some(stored_before), Vec::new());
    let mut is_first_store = true;
    for stmt in &mut body {
        let Stmt::Store(writes) = stmt else { continue };
        if let Some(offset) =
            held.filter(|&held| Stmt::loads(graph, writes).contains(&(buffer, held)))
        {
            loads_spared.push(is_first_store);
            let (load, memo) = (graph.node(Op::Load(buffer), ty, &[offset]), &mut Memo::default());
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
