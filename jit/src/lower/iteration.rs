//! The arithmetic of one stage's loops over a given region.
//!
//! No loop ever steps outside the region. Where a split does not divide its axis, a *limit* (an index
//! that must be at most 0) shortens the loops that it involves, or guards them if it is not linear.

use super::loops::{Loops, Step};
use crate::ir::{Graph, Id, Interval, LoopKind, Memo, Op, Uses};
use crate::scalar::Arith;

#[derive(Clone, Debug)]
pub(super) struct Iteration<'a> {
    pub(super) loops: &'a Loops,
    /// The depth of the outermost loop.
    base: u8,
    /// Per var: its first coordinate.
    mins: Vec<Id>,
    /// Per axis.
    extents: Vec<Id>,
    values: Vec<Id>,
    limits: Vec<Option<Id>>,
}

impl<'a> Iteration<'a> {
    /// `ranges` has an interval for each of `loops.vars`.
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
        let (mut values, mut limits) = (vec![zero; extents.len()], vec![None; extents.len()]);
        for (depth, &axis) in (base..).zip(&loops.order) {
            values[axis] = if graph.as_int(extents[axis]) == Some(1) {
                zero
            } else {
                graph.symbol(Op::Loop(depth))
            };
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

    /// The range of the loop at `index`, and a condition for its body. A loop of one trip has none.
    pub(super) fn range(&self, graph: &mut Graph, index: usize) -> (Option<Interval>, Id) {
        let (axis, depth, zero) = (self.loops.order[index], self.depth(index), graph.int(0));
        let (mut max, mut guards) = (graph.offset(self.extents[axis], -1), Vec::new());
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
            let room = graph.sum(0, &[(rest, -1)]);
            let last = graph.div(room, scale);
            max = graph.min(max, last);
        }
        ((self.values[axis] != zero).then_some(Interval { min: zero, max }), graph.all(guards))
    }

    /// The coordinates that each var takes inside the first `entered` loops.
    pub(super) fn var_ranges(&self, graph: &mut Graph, entered: usize) -> Vec<(u32, Interval)> {
        let zero = graph.int(0);
        let mut ranges: Vec<Interval> = self
            .extents
            .iter()
            .map(|&extent| Interval { min: zero, max: graph.offset(extent, -1) })
            .collect();
        for &axis in &self.loops.order[..entered] {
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
                    let (last, outer, inner) = (ranges[whole].max, ranges[outer], ranges[inner]);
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
        let vars = self.loops.vars.iter().zip(&self.mins).zip(ranges);
        vars.map(|((&var, &first), range)| {
            (var, Interval { min: graph.add(first, range.min), max: graph.add(first, range.max) })
        })
        .collect()
    }

    /// The same loops for when every vector and unrolled loop is whole, as all but the last are.
    ///
    /// Returns how many loops must be entered before that is known, the condition, and the loops
    /// without the limits that it meets. Their extents are then constants.
    pub(super) fn when_whole(&self, graph: &mut Graph) -> Option<(usize, Id, Self)> {
        let indices = 0..self.loops.order.len();
        let involves = |graph: &Graph, limit: Id, index: usize| {
            graph[limit].uses.any(Uses::of_loop(self.depth(index)))
        };
        let is_short = |index: usize| self.loops.at(index).var.is_none();
        let mut fixed: Vec<usize> = indices.clone().filter(|&index| is_short(index)).collect();
        // A joined vector loop finds its own steady range.
        let is_plain = |graph: &Graph, limit: Id, short: usize| {
            let in_joined = |index: usize| {
                !is_short(index)
                    && matches!(self.loops.at(index).kind, LoopKind::Vector { .. })
                    && involves(graph, limit, index)
            };
            is_linear(graph, limit, self.depth(short)) && !indices.clone().any(in_joined)
        };
        fixed.retain(|&index| {
            self.limits
                .iter()
                .flatten()
                .all(|&limit| !involves(graph, limit, index) || is_plain(graph, limit, index))
        });
        let (entered, met) = loop {
            let met = |limit: &Id| fixed.iter().any(|&index| involves(graph, *limit, index));
            let met: Vec<Id> = self.limits.iter().flatten().copied().filter(met).collect();
            let decides = |index: &usize| {
                !fixed.contains(index) && met.iter().any(|&limit| involves(graph, limit, *index))
            };
            let entered = indices.clone().filter(decides).map(|index| index + 1).max().unwrap_or(0);
            if fixed.iter().all(|&index| index >= entered) {
                break (entered, met);
            }
            fixed.retain(|&index| index >= entered);
        };
        let lasts: Vec<(Op, Id)> = fixed
            .iter()
            .map(|&index| {
                (
                    Op::Loop(self.depth(index)),
                    graph.offset(self.extents[self.loops.order[index]], -1),
                )
            })
            .collect();
        let conditions = met.iter().map(|&limit| {
            let last =
                |op: Op| lasts.iter().find(|(counter, _)| *counter == op).map(|&(_, last)| last);
            let worst =
                graph.substitute(limit, &mut Memo::default(), Uses::loops_from(self.base), last);
            graph.at_most_zero(worst, false)
        });
        let conditions: Vec<Id> = conditions.collect();
        let limits =
            self.limits.iter().map(|limit| limit.filter(|limit| !met.contains(limit))).collect();
        (!met.is_empty()).then(|| (entered, graph.all(conditions), Self { limits, ..self.clone() }))
    }
}

/// Whether the loops from `depth` inwards enter `limit` only as multiples, not through a fused loop's
/// quotient or remainder.
fn is_linear(graph: &Graph, limit: Id, depth: u8) -> bool {
    let is_plain = |term: Id| {
        matches!(graph[term].op, Op::Loop(_)) || !graph[term].uses.any(Uses::loops_from(depth))
    };
    graph.linear(limit).terms.iter().all(|&(term, _)| is_plain(term))
}
