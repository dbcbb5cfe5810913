//! Keeps a small stack buffer in registers if every access to it is at a constant offset.

use std::collections::BTreeMap;

use crate::ir::{
    BufferId, BufferInfo, Graph, Id, Loop, LoopKind, Memo, Nest, Op, Place, Stmt, Storage, Uses,
    Write,
};

/// The most locals, each a scalar or a vector, that one buffer may become.
const MAX_CELLS: usize = 64;

/// A stack buffer that may be promoted.
#[derive(Default)]
struct Candidate {
    /// The number of parallel loops around the allocation. An access inside a further parallel loop
    /// prevents promotion, because a task cannot share its caller's registers.
    tasks: usize,
    /// The offset of each distinct access, by its first element and its number of lanes.
    cells: BTreeMap<(i64, u8), Id>,
    /// Whether some access rules out promotion.
    is_refused: bool,
}

pub(crate) fn run(Nest { graph, body, buffers, locals, .. }: &mut Nest) {
    let mut candidates = BTreeMap::new();
    find_candidates(graph, body, buffers, 0, &mut candidates);
    let mut promoted = BTreeMap::<BufferId, Vec<(Id, Id)>>::new();
    for (buffer, Candidate { cells, is_refused, .. }) in candidates {
        let are_disjoint =
            cells.keys().zip(cells.keys().skip(1)).all(|(a, b)| a.0 + i64::from(a.1.max(1)) <= b.0);
        if !is_refused && are_disjoint && cells.len() <= MAX_CELLS {
            let local = |((_, lanes), offset)| {
                *locals += 1;
                (
                    offset,
                    graph.node(
                        Op::Local { id: *locals, lanes },
                        buffers[buffer.0 as usize].ty,
                        &[],
                    ),
                )
            };
            promoted.insert(buffer, cells.into_iter().map(local).collect());
        }
    }
    if !promoted.is_empty() {
        replace(graph, body, &promoted, &mut Memo::default());
    }
}

/// Records each stack buffer that `body` allocates, and the accesses to it. `tasks` is the number
/// of parallel loops around `body`.
fn find_candidates(
    graph: &mut Graph,
    body: &[Stmt],
    buffers: &[BufferInfo],
    tasks: usize,
    candidates: &mut BTreeMap<BufferId, Candidate>,
) {
    for stmt in body {
        match stmt {
            Stmt::For(Loop { kind, body, .. }) => find_candidates(
                graph,
                body,
                buffers,
                tasks + usize::from(*kind == LoopKind::Parallel),
                candidates,
            ),
            Stmt::Produce { body, .. } => find_candidates(graph, body, buffers, tasks, candidates),
            Stmt::If { then, otherwise, .. } => [then, otherwise]
                .into_iter()
                .for_each(|body| find_candidates(graph, body, buffers, tasks, candidates)),
            Stmt::Allocate { buffer, .. }
                if matches!(buffers[buffer.0 as usize].storage, Storage::Stack { .. }) =>
            {
                candidates.entry(*buffer).or_default().tasks = tasks
            }
            Stmt::Store(writes) if !candidates.is_empty() => {
                let stores = writes.iter().filter_map(Write::in_memory);
                for (buffer, offset) in Stmt::loads(graph, writes).into_iter().chain(stores) {
                    let Some(candidate) =
                        candidates.get_mut(&buffer).filter(|candidate| !candidate.is_refused)
                    else {
                        continue;
                    };
                    let first = graph.first_of_dense(offset).and_then(|first| graph.as_int(first));
                    let is_own = |first: i64| {
                        *candidate.cells.entry((first, graph[offset].lanes)).or_insert(offset)
                            == offset
                    };
                    candidate.is_refused = !first.is_some_and(is_own) || candidate.tasks != tasks;
                }
            }
            _ => {}
        }
    }
}

/// Replaces loads and stores of the promoted buffers by uses of locals. For each buffer, `promoted`
/// pairs every accessed offset with its local.
fn replace(
    graph: &mut Graph,
    body: &mut Vec<Stmt>,
    promoted: &BTreeMap<BufferId, Vec<(Id, Id)>>,
    memo: &mut Memo,
) {
    let local_at = |buffer: BufferId, offset: Id| {
        promoted.get(&buffer)?.iter().find(|&&(cell, _)| cell == offset).map(|&(_, local)| local)
    };
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            // A local must have a value before any branch or loop that assigns it.
            Stmt::Allocate { buffer, .. } if let Some(cells) = promoted.get(buffer) => {
                body.extend(cells.iter().map(|&(_, local)| {
                    Stmt::store(Place::Local(local), graph.number(graph[local].ty, 0))
                }));
                continue;
            }
            Stmt::Store(writes) => {
                for write in writes {
                    if let Place::Memory { buffer, offset } = write.place {
                        write.place = local_at(buffer, offset).map_or(write.place, Place::Local);
                    }
                }
            }
            other => other.bodies_mut().for_each(|body| replace(graph, body, promoted, memo)),
        }
        let mut load = |graph: &mut Graph, id: Id| {
            if let Op::Load(buffer) = graph[id].op {
                local_at(buffer, graph[id].operands[0]).unwrap_or(id)
            } else {
                id
            }
        };
        stmt.exprs_mut(&mut |id| {
            *id = graph.rewrite(*id, memo, &|node| node.uses.any(Uses::MEMORY), &mut load)
        });
        body.push(stmt);
    }
}
