//! Joins strided vector stores that fill each other's gaps into one dense store.

use crate::ir::{BufferId, Graph, Id, Nest, Place, Stmt, Write};

pub(crate) fn run(nest: &mut Nest) {
    interleave(&mut nest.graph, &mut nest.body);
}

fn interleave(graph: &mut Graph, body: &mut Vec<Stmt>) {
    body.iter_mut().flat_map(Stmt::bodies_mut).for_each(|body| interleave(graph, body));
    let mut place = 0;
    while place < body.len() {
        if let Some(joined) = (2..=4).find_map(|ways| join(graph, body.get(place..place + ways)?)) {
            body.splice(place..place + joined[0].values.len(), [Stmt::Store(joined)]);
        }
        place += 1;
    }
}

/// Merges `stmts` into the writes of one dense store, if they are all strided stores that fill each
/// other's gaps.
fn join(graph: &mut Graph, stmts: &[Stmt]) -> Option<Vec<Write>> {
    let stores = stmts
        .iter()
        .map(|stmt| if let Stmt::Store(writes) = stmt { Some(&writes[..]) } else { None });
    let stores: Vec<&[Write]> = stores.collect::<Option<_>>()?;
    let parts = (0..stores[0].len()).map(|part| join_part(graph, &stores, part));
    let (buffers, joined): (Vec<BufferId>, Vec<Write>) = parts.collect::<Option<_>>()?;
    // The joined store computes all values before it writes any, so no value may read a buffer that
    // is being written.
    let is_independent = |writes: &&[Write]| {
        writes.len() == joined.len()
            && Stmt::loads(graph, writes).iter().all(|(read, _)| !buffers.contains(read))
    };
    stores.iter().all(is_independent).then_some(joined)
}

/// Joins the writes of one part of a tuple.
fn join_part(graph: &mut Graph, stores: &[&[Write]], part: usize) -> Option<(BufferId, Write)> {
    let Place::Memory { buffer, offset: first } = stores[0][part].place else { return None };
    let mut by_gap: Vec<(i64, Id, Id)> = Vec::new();
    for Write { place, values, .. } in
        stores.iter().map(|writes| writes.get(part)).collect::<Option<Vec<_>>>()?
    {
        let Place::Memory { buffer: own, offset } = *place else { return None };
        let is_strided = own == buffer && graph.run(offset, stores.len()).is_some();
        let gap = is_strided.then(|| graph.sub(offset, first))?;
        by_gap.push((graph.as_int(gap)?, offset, values[0]));
    }
    by_gap.sort_unstable();
    let place = Place::Memory { buffer, offset: by_gap[0].1 };
    let values = by_gap.iter().map(|write| write.2).collect();
    let points = stores.iter().map(|writes| writes[part].points).sum();
    by_gap
        .windows(2)
        .all(|pair| pair[1].0 == pair[0].0 + 1)
        .then_some((buffer, Write { place, values, points }))
}
