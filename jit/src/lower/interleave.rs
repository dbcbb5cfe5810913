//! Joins strided vector stores that fill each other's gaps into one dense store.

use crate::ir::{Access, Graph, Id, Place, Stmt, Write};

pub(super) fn run(graph: &mut Graph, body: &mut Vec<Stmt>) {
    body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|body| run(graph, body));
    let mut place = 0;
    while place < body.len() {
        if let Some(joined) = (2..=4).find_map(|ways| join(graph, body.get(place..place + ways)?)) {
            body.splice(place..place + joined.values.len(), [Stmt::Store(vec![joined])]);
        }
        place += 1;
    }
}

fn join(graph: &mut Graph, stmts: &[Stmt]) -> Option<Write> {
    let mut stores: Vec<(i64, Id, Id)> = Vec::new();
    let mut first = None;
    for stmt in stmts {
        let Stmt::Store(writes) = stmt else { return None };
        let [Write { place: Place::Memory { buffer, offset }, values }] = &writes[..] else {
            return None;
        };
        let (first_buffer, first_offset) = *first.get_or_insert((*buffer, *offset));
        let is_strided = matches!(graph.store_access(*offset, stmts.len()), Access::Near { .. });
        // One store's value must not depend on another's having happened.
        if !is_strided
            || *buffer != first_buffer
            || Stmt::loads(graph, writes).iter().any(|(read, _)| read == buffer)
        {
            return None;
        }
        let gap = graph.sub(*offset, first_offset);
        stores.push((graph.as_int(gap)?, *offset, values[0]));
    }
    stores.sort_unstable();
    let place = Place::Memory { buffer: first?.0, offset: stores[0].1 };
    stores
        .windows(2)
        .all(|pair| pair[1].0 == pair[0].0 + 1)
        .then(|| Write { place, values: stores.iter().map(|store| store.2).collect() })
}
