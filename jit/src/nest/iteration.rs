//! The arithmetic of one stage's loops over a given region.
//!
//! No loop ever steps outside the region. Where a split does not divide its axis, a *limit* (an
//! index that must be at most 0) shortens the loops that it involves, or guards them if it is not
//! linear.

use crate::ir::{Graph, Id, Interval, LoopKind, Memo, Op, Uses};
use crate::scalar::Arith;
use crate::schedule::{Block, Loops, Step};

/// The extents, values and limits of one stage's axes, as expressions of its loop counters.
#[derive(Clone, Debug)]
pub(super) struct Iteration<'a> {
    pub(super) loops: &'a Loops,
    /// The depth of the outermost loop.
    base: u8,
    /// The first coordinate of each var.
    mins: Vec<Id>,
    /// The block of each var, if it has one. The loops of a block count as 0 in `values`.
    blocks: Vec<Option<Block>>,
    /// The extent of each axis.
    extents: Vec<Id>,
    /// The position along each axis, counted from 0.
    values: Vec<Id>,
    /// The limit that keeps each axis inside the region, if it needs one.
    limits: Vec<Option<Id>>,
}

/// A version of a stage's loops for when every vector and unrolled loop runs its full extent, as it
/// does everywhere but at the region's end.
pub(super) struct FastPath<'a> {
    /// How many loops must be entered before `condition` is known.
    pub(super) entered: usize,
    /// The condition under which this version may run.
    pub(super) condition: Id,
    /// The loops without the limits that `condition` guarantees. Their extents are then constants.
    pub(super) iteration: Iteration<'a>,
}

impl<'a> Iteration<'a> {
    /// Sets up `loops`, with the outermost at depth `base`. `ranges` has an interval for each of
    /// `loops.vars`.
    pub(super) fn new(graph: &mut Graph, loops: &'a Loops, base: u8, ranges: &[Interval]) -> Self {
        let zero = graph.int(0);
        let mut extents: Vec<Id> = ranges.iter().map(|range| range.extent(graph)).collect();
        extents.resize(loops.axes.len(), zero);
        for &step in &loops.steps {
            match step {
                Step::Split { whole, outer, inner, factor } => {
                    let factor = i64::from(factor);
                    let rounded = graph.offset(extents[whole], factor - 1);
                    extents[outer] = graph.div(rounded, factor);
                    extents[inner] = graph.int(
                        graph.as_int(extents[whole]).map_or(factor, |extent| extent.min(factor)),
                    );
                }
                Step::Fuse { inner, outer, whole } => {
                    extents[whole] = graph.mul(extents[inner], extents[outer])
                }
            }
        }
        let mut values = vec![zero; extents.len()];
        let mut limits = vec![None; extents.len()];
        for (depth, &axis) in (base..).zip(&loops.order) {
            values[axis] = if graph.as_int(extents[axis]) == Some(1) {
                zero
            } else {
                graph.symbol(Op::Loop(depth))
            };
        }
        let blocks: Vec<Option<Block>> = (0..loops.vars.len())
            .map(|var| loops.has_blocks.then(|| Block::of(graph, loops, &extents, var)).flatten())
            .collect();
        for (block, &extent) in blocks.iter().zip(&extents) {
            let Some(Block { loops: own, .. }) = block else { continue };
            let mut terms = vec![(extent, -1)];
            for &(index, step) in own {
                terms.push((std::mem::replace(&mut values[loops.order[index]], zero), step));
            }
            // This limit takes effect only in a region that is smaller than one block.
            limits[loops.order[own[0].0]] = Some(graph.sum(1, &terms));
        }
        for &step in loops.steps.iter().rev() {
            match step {
                Step::Split { whole, outer, inner, factor } => {
                    values[whole] =
                        graph.sum(0, &[(values[outer], factor.into()), (values[inner], 1)]);
                    let covered = graph
                        .sum(0, &[(extents[outer], graph.as_int(extents[inner]).unwrap_or(0))]);
                    limits[whole] = (covered != extents[whole])
                        .then(|| graph.sum(1, &[(values[whole], 1), (extents[whole], -1)]));
                }
                Step::Fuse { inner, outer, whole } => {
                    values[inner] = graph.index_op(Arith::Rem, values[whole], extents[inner]);
                    values[outer] = graph.index_op(Arith::Div, values[whole], extents[inner]);
                }
            }
        }
        Self {
            loops,
            base,
            mins: ranges.iter().map(|range| range.min).collect(),
            blocks,
            extents,
            values,
            limits,
        }
    }

    pub(super) fn depth(&self, index: usize) -> u8 {
        self.base + index as u8
    }

    fn has_fused_loops(&self) -> bool {
        self.loops.steps.iter().any(|step| matches!(step, Step::Fuse { .. }))
    }

    /// Returns the range of the loop at `index`, and the condition that guards its body. The range
    /// is `None` if the extent is 1, since no loop is needed then.
    pub(super) fn range(&self, graph: &mut Graph, index: usize) -> (Option<Interval>, Id) {
        let axis = self.loops.order[index];
        let depth = self.depth(index);
        let zero = graph.int(0);
        let mut max = graph.offset(self.extents[axis], -1);
        let mut guards = Vec::new();
        let inner = Uses::loops_from(depth + 1);
        for &limit in self.limits.iter().flatten() {
            if !graph[limit].uses.any(Uses::of_loop(depth)) {
                continue;
            }
            if !is_linear(graph, limit, depth) {
                guards.extend(
                    (!graph[limit].uses.any(inner)).then(|| graph.at_most_zero(limit, false)),
                );
                continue;
            }
            // Inner loops only add to a linear limit, so it must hold with them at 0.
            let limit = graph.substitute(limit, &mut Memo::default(), inner, |_| Some(zero));
            let (scale, rest) = graph.split_off_loop(limit, depth).expect("the limit is linear");
            let last = graph.solve(scale, rest);
            max = graph.min(max, last);
        }
        let repeats = graph.as_int(self.extents[axis]) != Some(1);
        (repeats.then_some(Interval { min: zero, max }), graph.all(guards))
    }

    /// The coordinates that each var takes inside the first `entered` loops.
    pub(super) fn var_ranges(&self, graph: &mut Graph, entered: usize) -> Vec<(u32, Interval)> {
        let zero = graph.int(0);
        let mut ranges: Vec<Interval> = self
            .extents
            .iter()
            .map(|&extent| Interval { min: zero, max: graph.offset(extent, -1) })
            .collect();
        let in_blocks = self.blocks.iter().flatten().flat_map(|block| &block.loops);
        for index in (0..entered).chain(in_blocks.map(|&(index, _)| index)) {
            let axis = self.loops.order[index];
            ranges[axis] = Interval::point(self.values[axis]);
        }
        let is_settled = |graph: &Graph, axis: usize| {
            !graph[self.values[axis]].uses.any(Uses::loops_from(self.depth(entered)))
        };
        for &step in self.loops.steps.iter().rev() {
            match step {
                Step::Split { whole, .. } if is_settled(graph, whole) => {
                    ranges[whole] = Interval::point(self.values[whole])
                }
                Step::Split { whole, outer, inner, factor } => {
                    let last = ranges[whole].max;
                    let outer = ranges[outer];
                    let inner = ranges[inner];
                    let [mut min, mut max] = [(outer.min, inner.min), (outer.max, inner.max)]
                        .map(|(outer, inner)| graph.sum(0, &[(outer, factor.into()), (inner, 1)]));
                    if self.limits[whole].is_some() {
                        max = graph.min(max, last);
                        min = if self.has_fused_loops() { graph.min(min, last) } else { min };
                    }
                    ranges[whole] = Interval { min, max };
                }
                Step::Fuse { inner, outer, whole } => {
                    let [min, max] = [ranges[whole].min, ranges[whole].max]
                        .map(|end| graph.index_op(Arith::Div, end, self.extents[inner]));
                    if is_settled(graph, whole) {
                        ranges[inner] = Interval::point(self.values[inner]);
                    }
                    ranges[outer] = Interval { min, max };
                }
            }
        }
        for (var, block) in self.blocks.iter().enumerate() {
            if let Some(block) = block {
                ranges[var] = self.covered_by(graph, block, var, ranges[var], entered);
            }
        }
        let vars = self.loops.vars.iter().zip(&self.mins).zip(ranges);
        vars.map(|((&var, &first), range)| {
            (var, Interval { min: graph.add(first, range.min), max: graph.add(first, range.max) })
        })
        .collect()
    }

    /// The points of `var` inside the first `entered` loops, in blocks that would start at
    /// `starts`.
    fn covered_by(
        &self,
        graph: &mut Graph,
        block: &Block,
        var: usize,
        starts: Interval,
        entered: usize,
    ) -> Interval {
        let zero = graph.int(0);
        let room = graph.offset(self.extents[var], -block.points);
        let last_start = graph.max(room, zero);
        let [mut min, mut max] = [starts.min, starts.max].map(|start| graph.min(start, last_start));
        for &(index, step) in &block.loops {
            let trips = if index < entered {
                Interval::point(graph.symbol(Op::Loop(self.depth(index))))
            } else {
                Interval { min: zero, max: graph.offset(self.extents[self.loops.order[index]], -1) }
            };
            min = graph.sum(0, &[(min, 1), (trips.min, step)]);
            max = graph.sum(0, &[(max, 1), (trips.max, step)]);
        }
        let may_be_short = self.limits[self.loops.order[block.loops[0].0]].is_some();
        if may_be_short && min != max {
            let last = graph.offset(self.extents[var], -1);
            max = graph.min(max, last);
        }
        Interval { min, max }
    }

    /// Returns a version of the loops that needs fewer limits, if there is one.
    pub(super) fn fast_path(&self, graph: &mut Graph) -> Option<FastPath<'a>> {
        let mut fixed: Vec<usize> =
            (0..self.loops.order.len()).filter(|&index| self.can_be_fixed(graph, index)).collect();
        // A loop that is entered before the condition is known cannot gain from it.
        let (entered, met) = loop {
            let met = self.limits_on(graph, &fixed);
            let decides = |index: &usize| {
                !fixed.contains(index)
                    && met.iter().any(|&limit| self.involves(graph, limit, *index))
            };
            let entered = (0..self.loops.order.len()).rfind(decides).map_or(0, |index| index + 1);
            if fixed.iter().all(|&index| index >= entered) {
                break (entered, met);
            }
            fixed.retain(|&index| index >= entered);
        };
        if met.is_empty() {
            return None;
        }
        let condition = self.hold_on_last_trips(graph, &met, &fixed);
        let limits =
            self.limits.iter().map(|limit| limit.filter(|limit| !met.contains(limit))).collect();
        Some(FastPath { entered, condition, iteration: Self { limits, ..self.clone() } })
    }

    /// Whether `limit` depends on the counter of the loop at `index`.
    fn involves(&self, graph: &Graph, limit: Id, index: usize) -> bool {
        graph[limit].uses.any(Uses::of_loop(self.depth(index)))
    }

    /// The limits that involve any of the loops at `indices`.
    fn limits_on(&self, graph: &Graph, indices: &[usize]) -> Vec<Id> {
        let is_on = |&limit: &Id| indices.iter().any(|&index| self.involves(graph, limit, index));
        self.limits.iter().flatten().copied().filter(is_on).collect()
    }

    /// Whether the loop at `index` is over lanes or unrolled copies, and has only limits that hold
    /// on every trip if they hold on the last.
    fn can_be_fixed(&self, graph: &Graph, index: usize) -> bool {
        // A joined vector loop is left to the vectorizer, which finds the range where vectors are
        // full.
        let is_joined = |other: &usize| {
            let axis = self.loops.at(*other);
            axis.var.is_some() && matches!(axis.kind, LoopKind::Vector { .. })
        };
        let joined = (0..self.loops.order.len()).find(is_joined);
        self.loops.at(index).var.is_none()
            && self.limits_on(graph, &[index]).into_iter().all(|limit| {
                is_linear(graph, limit, self.depth(index))
                    && !joined.is_some_and(|joined| self.involves(graph, limit, joined))
            })
    }

    /// The condition that `limits` hold on the last trip of each of the loops at `indices`.
    fn hold_on_last_trips(&self, graph: &mut Graph, limits: &[Id], indices: &[usize]) -> Id {
        let mut lasts = Vec::new();
        for &index in indices {
            let last = graph.offset(self.extents[self.loops.order[index]], -1);
            lasts.push((Op::Loop(self.depth(index)), last));
        }
        let last = |op: Op| lasts.iter().find(|(counter, _)| *counter == op).map(|&(_, last)| last);
        let mut conditions = Vec::new();
        for &limit in limits {
            let worst =
                graph.substitute(limit, &mut Memo::default(), Uses::loops_from(self.base), last);
            conditions.push(graph.at_most_zero(worst, false));
        }
        graph.all(conditions)
    }
}

/// Whether the loops from `depth` inwards enter `limit` only as multiples, not through a fused
/// loop's quotient or remainder.
fn is_linear(graph: &Graph, limit: Id, depth: u8) -> bool {
    let is_plain = |term: Id| {
        matches!(graph[term].op, Op::Loop(_)) || !graph[term].uses.any(Uses::loops_from(depth))
    };
    graph.linear(limit).terms.iter().all(|&(term, _)| is_plain(term))
}
