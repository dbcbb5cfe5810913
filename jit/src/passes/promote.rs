//! Keeps a small buffer in registers if every access to it is at a constant place.

use std::collections::BTreeMap;

use crate::ir::{
    BufferId, BufferInfo, Graph, Id, Loop, LoopKind, Memo, Nest, Op, Place, Stmt, Storage, Uses,
    Write,
};

const MAX_CELLS: usize = 64;

/// A stack buffer that may be promoted.
#[derive(Default)]
struct Candidate {
    /// How many parallel loops are around its allocation. Registers do not cross into a task.
    tasks: usize,
    /// The offset of each distinct access, by its first element and its number of lanes.
    cells: BTreeMap<(i64, u8), Id>,
    is_refused: bool,
}

pub(crate) fn run(Nest { graph, body, buffers, locals }: &mut Nest) {
    let mut candidates = BTreeMap::new();
    survey(graph, body, buffers, 0, &mut candidates);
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

fn survey(
    graph: &mut Graph,
    body: &[Stmt],
    buffers: &[BufferInfo],
    tasks: usize,
    candidates: &mut BTreeMap<BufferId, Candidate>,
) {
    for stmt in body {
        match stmt {
            Stmt::For(Loop { kind, body, .. }) => survey(
                graph,
                body,
                buffers,
                tasks + usize::from(*kind == LoopKind::Parallel),
                candidates,
            ),
            Stmt::Produce { body, .. } => survey(graph, body, buffers, tasks, candidates),
            Stmt::If { then, otherwise, .. } => [then, otherwise]
                .into_iter()
                .for_each(|body| survey(graph, body, buffers, tasks, candidates)),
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
