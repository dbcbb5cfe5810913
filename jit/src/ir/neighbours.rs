//! Finds groups of vector loads that are cheaper to do together, as a transpose.
//!
//! Suppose that a loop body gathers `f(x, lanes)`, `f(x + 1, lanes)` and so on, enough to fill
//! [`BLOCK_BYTES`] along `x`. Then each lane needs one load for all of them, and shuffles can
//! transpose the result. The same goes for the four channels of packed pixels.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Access, Addressing, BufferId, BufferInfo, Graph, Id, Stmt};

/// Transposing works on blocks of this size, within which shuffles are cheap on every target.
pub(crate) const BLOCK_BYTES: i64 = 16;

/// The number of channels for which packed pixels are transposed. With fewer, plain shuffles do as
/// well.
pub(crate) const CHANNELS: usize = 4;

/// Maps each grouped load, by its buffer and offset, to the offset of its group's first load and
/// its own position in the group.
pub(crate) type Neighbours = FxHashMap<(BufferId, Id), (Id, usize)>;

impl Addressing {
    /// Groups the loads of the stores directly in `body`. Those stores either all run or none does,
    /// so no load is made that would not have been.
    pub(crate) fn neighbours(
        self,
        graph: &mut Graph,
        body: &[Stmt],
        buffers: &[BufferInfo],
    ) -> Neighbours {
        let mut found = Neighbours::default();
        // A buffer that is allocated in `body` is skipped: its loads might be from two different
        // allocations.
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
            let row = Vec::from_iter(row);
            let ty = buffers[buffer.index()].ty;
            let per_block = (BLOCK_BYTES / ty.bytes()) as usize;
            let first = row[0].1;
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
