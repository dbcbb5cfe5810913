//! Loads that together read whole registers.
//!
//! If a block gathers `f(x, lanes)`, `f(x + 1, lanes)` and so on, enough to fill a block along
//! `x`, then each lane needs one load for all of them, and shuffles can transpose the result. The same
//! goes for the four channels of packed pixels.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Access, Addressing, BufferId, BufferInfo, Graph, Id, Stmt};

/// Transposing works on blocks of this size, within which shuffles are cheap on every target.
pub(crate) const BLOCK_BYTES: i64 = 16;

/// The channels of a packed pixel that transposing serves. Fewer are as well off with plain shuffles.
pub(crate) const CHANNELS: usize = 4;

/// For each such load, the offset of the first of its group, and its place in that.
pub(crate) type Neighbours = FxHashMap<(BufferId, Id), (Id, usize)>;

impl Addressing {
    /// Looks at the stores directly in `body`, which run all or not at all.
    pub(crate) fn neighbours(
        self,
        graph: &mut Graph,
        body: &[Stmt],
        buffers: &[BufferInfo],
    ) -> Neighbours {
        let mut found = Neighbours::default();
        // Loads from a buffer that is allocated here might be from two of its lives.
        let is_new = |buffer: BufferId| {
            body.iter()
                .any(|stmt| matches!(stmt, Stmt::Allocate { buffer: new, .. } if *new == buffer))
        };
        let mut rows = BTreeMap::<_, BTreeMap<i64, Id>>::new();
        for stmt in body {
            let Stmt::Store(writes) = stmt else { continue };
            for (buffer, offset) in Stmt::loads(graph, writes) {
                if graph[offset].lanes > 0 {
                    let linear = graph.linear(offset);
                    rows.entry((buffer, linear.terms)).or_default().insert(linear.constant, offset);
                }
            }
        }
        for ((buffer, _), row) in rows {
            let (row, ty) = (Vec::from_iter(row), buffers[buffer.index()].ty);
            let (per_block, first) = ((BLOCK_BYTES / ty.bytes()) as usize, row[0].1);
            if row.len() == 1 || is_new(buffer) || usize::from(graph[first].lanes) < per_block {
                continue;
            }
            let count = match self.load(graph, ty, first) {
                Access::Apart | Access::Gather { .. } => per_block,
                // AVX-512 picks a channel out of whole registers in fewer steps.
                Access::Near { .. } if self.machine.is_avx512() => continue,
                Access::Near { .. } if graph.run(first, CHANNELS).is_some() => CHANNELS,
                _ => continue,
            };
            let runs = row.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0));
            for group in runs.flat_map(|run| run.chunks_exact(count)) {
                let places = group.iter().enumerate();
                found.extend(places.map(|(place, load)| ((buffer, load.1), (group[0].1, place))));
            }
        }
        found
    }
}
