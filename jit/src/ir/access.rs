//! Decides how each load and store reaches its elements. The passes, the profiler's counters and
//! the emitter all use this module, so they agree.

use super::{Graph, Id, LaneOffsets, Op, Uses};
use crate::Type;
use crate::scalar::Arith;
use crate::target::Machine;

/// The largest distance, in elements, between neighbouring lanes at which loading whole registers
/// and shuffling them still pays.
const MAX_STRIDE: i64 = 4;
/// The most registers that a table may fill.
const MAX_TABLE_REGISTERS: u32 = 16;

/// The strategy for one load or store.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Access {
    /// One element, whose offset is the same in every lane.
    Scalar,
    /// A dense vector access to consecutive elements.
    Run(Run),
    /// Each lane is at `base` plus its constant in `offsets`. The lanes are close enough together
    /// to be served by whole registers and shuffles.
    Near { base: Id, offsets: Vec<i64> },
    /// All lanes fall within so few elements that those are loaded into registers, and each lane is
    /// looked up there.
    Table {
        split: LaneOffsets,
        /// Whether the first lane has the least offset, and the last lane the greatest.
        is_sorted: bool,
    },
    /// A gather or scatter, at offsets that are computed in a vector. If the offsets are not exact,
    /// `base` is only a small constant and they count from near the start of the buffer, so the
    /// buffer must be small.
    Gather(LaneOffsets),
    /// A scalar access for each lane, whose offset is also computed as a scalar.
    Apart,
}

/// A vector's elements that lie a constant stride apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Run {
    /// The offset of the first lane's element.
    pub(crate) first: Id,
    /// For a partial vector, the number of lanes that have an element of their own; the others
    /// repeat the last. It may exceed the lane count. It is `None` for a full vector.
    pub(crate) active: Option<Id>,
}

impl Access {
    /// Whether each lane goes to memory by itself.
    pub(crate) fn is_by_lane(&self) -> bool {
        matches!(self, Self::Gather(_) | Self::Apart)
    }
}

/// What the choice of an access depends on, beside the access itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Addressing {
    pub(crate) machine: Machine,
    /// Whether the code may assume that no offset is beyond [`SMALL_BUFFER`](Self::SMALL_BUFFER).
    pub(crate) has_small_buffers: bool,
}

impl Addressing {
    /// The greatest magnitude of an offset, in elements, in a buffer that is indexed in 32 bits.
    pub(crate) const SMALL_BUFFER: u64 = 1 << 30;

    /// Chooses how to load elements of type `ty` at `offset`.
    pub(crate) fn load(self, graph: &mut Graph, ty: Type, offset: Id) -> Access {
        if graph[offset].lanes == 0 {
            return Access::Scalar;
        }
        if let Some(near) = graph.near(offset) {
            return near;
        }
        if !self.machine.is_wide() {
            return Access::Apart;
        }
        if let Some(run) = graph.run(offset, 1) {
            return Access::Run(run);
        }
        let Some(split) = graph.lane_offsets(offset) else { return Access::Apart };
        let (low, high) = graph[split.offsets].range.ints();
        let (entries, registers_at_once) = self.machine.table_shape(ty.bits());
        let lanes = self.machine.lanes(ty.bits()).min(graph[offset].lanes.into());
        // A larger table takes a tree of lookups, and each costs about as much as gathering two
        // lanes.
        let registers = (lanes / 2 * registers_at_once).min(MAX_TABLE_REGISTERS);
        if split.is_exact && high - low < i128::from(registers * entries) {
            Access::Table { split, is_sorted: graph.is_sorted(offset) }
        } else if self.has_gather(ty) || !graph.has_cheap_lanes(offset) {
            self.gather(graph, split)
        } else {
            Access::Apart
        }
    }

    /// Chooses how to store `ways` interleaved values, which go to consecutive offsets from
    /// `offset`.
    pub(crate) fn store(self, graph: &mut Graph, ty: Type, offset: Id, ways: usize) -> Access {
        if graph[offset].lanes == 0 {
            return Access::Scalar;
        }
        if let Some(run) = graph.run(offset, ways) {
            return Access::Run(run);
        }
        // Only AVX-512 can leave gaps in a store. The repeated lanes of a partial vector go one by
        // one, so that they can be stored in reverse.
        if !self.machine.is_avx512() {
            Access::Apart
        } else if graph.is_strided_run(offset) {
            graph.near(offset).unwrap_or(Access::Apart)
        } else if let Some(split) = graph.lane_offsets(offset).filter(|_| self.has_gather(ty)) {
            self.gather(graph, split)
        } else {
            Access::Apart
        }
    }

    /// Whether one instruction should gather or scatter elements of `ty`.
    pub(crate) fn has_gather(self, ty: Type) -> bool {
        self.machine.has_fast_gathers && ty.bits() >= 32
    }

    /// Makes a gather of `split`, or falls back on scalar accesses if its offsets may have wrapped
    /// and buffers may be large.
    fn gather(self, graph: &mut Graph, split: LaneOffsets) -> Access {
        if split.is_exact {
            return Access::Gather(split);
        }
        if !self.has_small_buffers {
            return Access::Apart;
        }
        // Keep the constant out of the vector, so that gathers that differ only by a constant share
        // one vector of offsets.
        let constant = graph.linear(split.base).constant;
        let constant = if constant.unsigned_abs() < Self::SMALL_BUFFER / 2 { constant } else { 0 };
        let rest = LaneOffsets { base: graph.offset(split.base, -constant), ..split };
        let offsets = graph.wrapped(rest, Type::I32);
        Access::Gather(LaneOffsets { base: graph.int(constant), offsets, is_exact: false })
    }
}

impl Graph {
    /// Returns an [`Access::Near`], if neighbouring lanes of `offset` are small constants apart.
    fn near(&mut self, offset: Id) -> Option<Access> {
        let (base, offsets) = self.pattern(offset)?;
        let is_near = offsets.windows(2).all(|pair| (pair[1] - pair[0]).abs() <= MAX_STRIDE);
        is_near.then_some(Access::Near { base, offsets })
    }

    /// The vector `offset` as a run, if its lanes are `stride` apart.
    pub(crate) fn run(&mut self, offset: Id, stride: usize) -> Option<Run> {
        if let Some((base, offsets)) = self.pattern(offset) {
            let is_even = offsets.windows(2).all(|pair| pair[1] - pair[0] == stride as i64);
            let first = offsets.first().filter(|_| is_even)?;
            return Some(Run { first: self.offset(base, *first), active: None });
        }
        // In a partial vector, the lane number appears as `min(lane, last)`.
        let terms = self.linear(offset).terms;
        let mut varying = terms.iter().filter(|&&(term, _)| self[term].lanes > 0);
        let (Some(&(lane, scale)), None) = (varying.next(), varying.next()) else { return None };
        let (Op::Index(Arith::Min), &[a, b]) = (self[lane].op, &self[lane].operands[..]) else {
            return None;
        };
        let (_, last) = [(a, b), (b, a)]
            .into_iter()
            .find(|&(lane, last)| matches!(self[lane].op, Op::Lane(_)) && self[last].lanes == 0)?;
        (scale == stride as i64 && self[last].range.ints().0 >= 0).then(|| Run {
            first: self.sum(0, &[(offset, 1), (lane, -scale)]),
            active: Some(self.offset(last, 1)),
        })
    }

    /// Whether `offset` is a run with a stride that shuffles can serve.
    pub(crate) fn is_strided_run(&mut self, offset: Id) -> bool {
        (1..=MAX_STRIDE as usize).any(|stride| self.run(offset, stride).is_some())
    }

    /// Returns the offset of the first element, if `offset` is a scalar or a full, dense vector.
    pub(crate) fn first_of_dense(&mut self, offset: Id) -> Option<Id> {
        if self[offset].lanes == 0 {
            return Some(offset);
        }
        self.run(offset, 1).filter(|run| run.active.is_none()).map(|run| run.first)
    }

    /// Whether `offset` is known never to decrease from one lane to the next.
    fn is_sorted(&self, offset: Id) -> bool {
        let varying = self.reachable([offset], |node| node.lanes > 0);
        varying.iter().all(|&id| self[id].is_index())
            && self.follows(offset, crate::ir::Trend::NeverFalls, Uses::LANE)
    }

    /// Whether each lane's offset takes only an addition or a load of its own.
    fn has_cheap_lanes(&mut self, offset: Id) -> bool {
        let indices = self.reachable([offset], |node| node.lanes > 0 && node.is_index());
        indices.into_iter().all(|id| match self[id].op {
            Op::Sum(_) | Op::Lane(_) | Op::Index(Arith::Mul) => true,
            Op::Widen => self.reload(self[id].operands[0], 0).is_some(),
            _ => false,
        })
    }
}
