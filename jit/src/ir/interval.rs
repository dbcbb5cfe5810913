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

    pub(crate) fn union(self, other: Self, graph: &mut Graph) -> Self {
        Self { min: graph.min(self.min, other.min), max: graph.max(self.max, other.max) }
    }

    pub(crate) fn extent(self, graph: &mut Graph) -> Id {
        graph.sum(1, &[(self.max, 1), (self.min, -1)])
    }
}
