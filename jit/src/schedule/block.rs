//! Blocks: the neighbouring points of one var that its lanes and unrolled copies cover in one go.
//!
//! A block that would stick out of the region is moved back to end with it, like Halide's
//! `ShiftInwards`. Some points are then computed twice, but all of them by the code for whole
//! blocks, which has vectors and keeps them in registers.

use super::loops::{Loops, Step};
use crate::ir::{Graph, Id};

/// The vector and unrolled loops that together cover consecutive points of one var.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    /// The block's loops, innermost first. Each entry is a loop's index in [`Loops::order`], and
    /// the number of points by which one trip of that loop advances.
    pub(crate) loops: Vec<(usize, i64)>,
    /// How many points the block covers.
    pub(crate) points: i64,
}

impl Block {
    const POINT: Self = Self { loops: Vec::new(), points: 1 };

    /// Returns the block of the var at `axis`, if the last one may overhang the region and can be
    /// moved back. `extents` has the extent of every axis.
    pub(crate) fn of(
        graph: &mut Graph,
        loops: &Loops,
        extents: &[Id],
        axis: usize,
    ) -> Option<Self> {
        let block = Self::within(graph, loops, extents, axis);
        // Lanes outside the block would each move by a different amount.
        let has_stray_lanes = loops.lanes_come_from(axis)
            && block.loops.iter().all(|&(index, _)| index != loops.lanes_at());
        let spare = graph.rem(extents[axis], block.points);
        (graph.as_int(spare) != Some(0) && !has_stray_lanes).then_some(block)
    }

    /// The largest block that the loops split from `axis` form.
    fn within(graph: &Graph, loops: &Loops, extents: &[Id], axis: usize) -> Self {
        if let Some(index) = loops.order.iter().position(|&other| other == axis)
            && loops.axes[axis].var.is_none()
            && let Some(points @ 2..) = graph.as_int(extents[axis])
        {
            return Self { loops: vec![(index, 1)], points };
        }
        let Some(Step::Split { outer, inner, factor, .. }) = loops.split_of(axis) else {
            return Self::POINT;
        };
        let mut block = Self::within(graph, loops, extents, inner);
        // A block that does not divide the factor would overhang every piece of the split, and not
        // only the region's end.
        if i64::from(factor) % block.points != 0 {
            return Self::POINT;
        }
        if block.points == i64::from(factor) {
            let around = Self::within(graph, loops, extents, outer);
            block
                .loops
                .extend(around.loops.iter().map(|&(index, step)| (index, step * block.points)));
            block.points *= around.points;
        }
        block
    }
}
