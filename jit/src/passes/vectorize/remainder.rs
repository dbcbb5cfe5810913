//! The edges and the tail of a vector loop, which keep the body's clamps.
//!
//! Where the target can, they run in *partial vectors*, whose lanes past the end repeat the last
//! point. Every lane thus has valid coordinates, and what the extra lanes compute is never stored.

use super::lanes::in_lanes;
use crate::ir::{
    Addressing, BufferInfo, Graph, Id, Interval, Loop, LoopKind, Op, Stmt, Uses, Write,
};

/// The points that the steady loop covers.
#[derive(Clone, Copy)]
pub(super) struct Covered {
    /// The first point covered. It may lie anywhere if `points` is 0.
    pub(super) start: Id,
    /// The number of points covered.
    pub(super) points: Id,
}

/// How many points at a time the remainder of `each` should take: at most `lanes`, and 1 for
/// scalars.
pub(super) fn step(
    graph: &mut Graph,
    (addressing, buffers): (Addressing, &[BufferInfo]),
    each: &Loop,
    lanes: u8,
) -> u8 {
    if !addressing.machine.is_wide() {
        return 1;
    }
    // A step that fills one register of the widest type keeps the remainder's code about as short
    // as scalar code.
    let moving = graph.reachable(Stmt::exprs(&mut each.body.clone()), |node| {
        node.uses.any(Uses::of_loop(each.depth) | Uses::MEMORY) && !node.is_index()
    });
    let mut bits = moving.iter().map(|&id| graph[id].ty.bits()).max().unwrap_or(8);
    Stmt::walk(&each.body, &mut |stmt| {
        if let Stmt::Store(writes) = stmt {
            bits = writes.iter().map(|write| graph[write.values[0]].ty.bits()).fold(bits, u32::max);
        }
    });
    let step = addressing.machine.lanes(bits).min(1 << lanes.ilog2()) as u8;
    let counter = graph.symbol(Op::Loop(each.depth));
    let point = partial_point(graph, each, counter, each.range.max, step);
    let mut is_efficient = graph[point].lanes > 0;
    Stmt::walk(&in_lanes(graph, each, point), &mut |stmt| {
        is_efficient &= match stmt {
            Stmt::For(Loop { range, .. }) => graph[range.min].lanes + graph[range.max].lanes == 0,
            Stmt::If { condition, .. } => graph[*condition].lanes == 0,
            Stmt::Store(writes) => {
                let mut stores = writes.iter().filter_map(Write::in_memory);
                stores.all(|(_, offset)| graph.is_strided_run(offset))
                    && Stmt::loads(graph, writes).into_iter().all(|(buffer, offset)| {
                        !addressing.load(graph, buffers[buffer.index()].ty, offset).is_by_lane()
                    })
            }
            _ => true,
        }
    });
    if is_efficient { step } else { 1 }
}

/// Returns a vector of `step` consecutive points from `first` on. Lanes for which the counter of
/// `each` would pass `max` repeat the last valid point.
fn partial_point(graph: &mut Graph, each: &Loop, first: Id, max: Id, step: u8) -> Id {
    let counter = graph.symbol(Op::Loop(each.depth));
    let lane = graph.symbol(Op::Lane(step));
    let last_lane = graph.sub(max, counter);
    // `last_lane` is never negative, but range analysis can prove that only with this clamp.
    let zero = graph.int(0);
    let last_lane = graph.max(last_lane, zero);
    let lane = graph.min(lane, last_lane);
    graph.add(first, lane)
}

/// Rounds `point` up to a whole number of steps from the start of `each`.
pub(super) fn round_up(graph: &mut Graph, each: &Loop, point: Id, step: u8) -> Id {
    let distance = graph.sum(i64::from(step) - 1, &[(point, 1), (each.range.min, -1)]);
    let steps = graph.div(distance, step.into());
    graph.sum(0, &[(each.range.min, 1), (steps, step.into())])
}

/// Builds the remainder: a single loop over the points of `each` before and after `covered`, which
/// it jumps over.
///
/// If the covered points do not start on a whole step, the step before them overlaps them.
pub(super) fn around(graph: &mut Graph, each: Loop, covered: Covered, step: u8) -> Loop {
    let counter = graph.symbol(Op::Loop(each.depth));
    let zero = graph.int(0);
    let near_end = round_up(graph, &each, covered.start, step);
    let skipped = graph.sum(0, &[(covered.start, 1), (covered.points, 1), (near_end, -1)]);
    let skipped = if near_end == covered.start { skipped } else { graph.max(skipped, zero) };
    let is_past = graph.at_most(near_end, counter);
    let jump =
        if near_end == each.range.min { skipped } else { graph.choose(is_past, skipped, zero) };
    let first = graph.add(counter, jump);
    let range = Interval { min: each.range.min, max: graph.sub(each.range.max, skipped) };
    let body = if step == 1 {
        Stmt::with_counter(graph, &each.body, each.depth, first)
    } else {
        let point = partial_point(graph, &each, first, range.max, step);
        in_lanes(graph, &each, point)
    };
    Loop { range, kind: LoopKind::Remainder { step }, body, ..each }
}
