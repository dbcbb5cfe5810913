//! Blocks: the neighbouring points of one var that its lanes and unrolled copies cover in one go.
//!
//! A block that would stick out of the region is moved back to end with it. Some points are then
//! computed twice, but all by the code for whole blocks, which has vectors and keeps them in registers.

use super::loops::{Loops, Step};
use super::program::Program;
use crate::ir::{Graph, Id, Op, Uses};
use crate::scalar::Arith;

/// Whether blocks suit the first stage of `func`. An update may not repeat a point, and a joined vector
/// loop has a tail of its own. A block that moves also loses its parity, which upsampling needs to know.
pub(super) fn suit(graph: &Graph, program: &Program<'_>, func: usize) -> bool {
    let loops = &program.funcs[func].stages[0].loops;
    if loops.order.get(loops.lanes_at()).is_none_or(|&axis| loops.axes[axis].var.is_some()) {
        return false;
    }
    let path = program.path_into(func, 0, 1);
    let inside = program.funcs.iter().filter(|other| other.compute.starts_with(&path));
    let stages = inside.flat_map(|other| &other.stages).chain(&program.funcs[func].stages[..1]);
    let values = stages.flat_map(|stage| stage.values.iter().copied());
    !graph
        .reachable(values, |node| node.uses.any(Uses::VARS))
        .into_iter()
        .any(|id| matches!(graph[id].op, Op::Index(Arith::Div | Arith::Rem)))
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    /// Its loops, innermost first: each one's place in the order, and the points between its trips.
    pub(super) loops: Vec<(usize, i64)>,
    pub(super) points: i64,
}

impl Block {
    const POINT: Self = Self { loops: Vec::new(), points: 1 };

    /// The block of the var at `axis`, if the last one may have to move.
    pub(super) fn of(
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
        // It would spill into the next piece of the split, and not only at the region's end.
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
