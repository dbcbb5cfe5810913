//! Ranges of indices, with ends that are expressions.

use super::{Graph, Id};

/// The indices from `min` to `max`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) min: Id,
    pub(crate) max: Id,
}

impl Interval {
    pub(crate) fn point(at: Id) -> Self {
        Self { min: at, max: at }
    }

    pub(crate) fn constant(graph: &mut Graph, min: i64, max: i64) -> Self {
        Self { min: graph.int(min), max: graph.int(max) }
    }

    /// The constant range with a first coordinate and an extent.
    pub(crate) fn of_extent(graph: &mut Graph, (min, extent): (i32, i32)) -> Self {
        Self::constant(graph, min.into(), i64::from(min) + i64::from(extent) - 1)
    }

    pub(crate) fn union(self, other: Self, graph: &mut Graph) -> Self {
        Self { min: graph.min(self.min, other.min), max: graph.max(self.max, other.max) }
    }

    pub(crate) fn extent(self, graph: &mut Graph) -> Id {
        graph.sum(1, &[(self.max, 1), (self.min, -1)])
    }
}
