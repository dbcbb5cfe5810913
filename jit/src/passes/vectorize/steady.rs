//! Finds the steady range of a vector loop: the iterations in which no clamp takes effect and every
//! edge test has its likely outcome.
//!
//! In that range the clamps and tests are removed, so loads become dense. If the body divides the
//! coordinate by a small number, the range is also aligned to that number, so that upsampling and
//! parity tests follow a pattern that is known at compile time.

use super::lanes::in_lanes;
use crate::Type;
use crate::ir::Intervals;
use crate::ir::{Graph, Id, Interval, Loop, LoopKind, Memo, Node, Op, Place, Stmt, Uses};
use crate::scalar::Arith;

/// How a steady loop's counter maps to the original loop's points: each lane computes the point
/// `period * counter + lane - shift`.
#[derive(Clone, Copy)]
pub(super) struct Alignment {
    pub(super) period: i64,
    pub(super) shift: Id,
}

/// Looks in `body` for a division or modulo of `counter + lane + shift` by a constant period that
/// divides `lanes`. Returns the alignment with the largest period.
pub(super) fn find_alignment(
    graph: &mut Graph,
    body: &mut [Stmt],
    depth: u8,
    lanes: u8,
) -> Option<Alignment> {
    let roots = Stmt::exprs(body);
    let lane = graph.symbol(Op::Lane(lanes));
    let divisions = graph.reachable(roots, |node| node.lanes > 0).into_iter().filter_map(|id| {
        let (Op::Index(Arith::Div | Arith::Rem), &[dividend, divisor]) =
            (graph[id].op, &graph[id].operands[..])
        else {
            return None;
        };
        let period = graph.as_int(divisor).filter(|period| i64::from(lanes) % period == 0)?;
        let (1, rest) = graph.split_off_loop(dividend, depth)? else { return None };
        // The constant term is left out of the shift, since it only changes the compile-time
        // pattern of the lanes.
        let shift = graph.sum(-graph.linear(rest).constant, &[(rest, 1), (lane, -1)]);
        (!graph[shift].uses.any(Uses::LANE | Uses::MEMORY | Uses::loops_from(depth)))
            .then_some(Alignment { period, shift })
    });
    divisions.max_by_key(|alignment| alignment.period)
}

/// A loop's body for whole vectors with its clamps removed, and the range of counters for which
/// that body is correct.
pub(super) struct Steady {
    depth: u8,
    pub(super) range: Interval,
    pub(super) body: Vec<Stmt>,
    /// Whether a clamp or an edge test may end the range early.
    pub(super) has_far_edge: bool,
    /// The ranges of the lane index and of the inner loops around the statement being simplified.
    symbols: Vec<(Id, Interval)>,
    /// The enclosing remainder loops. Clamps that depend on their counters are kept, because those
    /// loops exist to handle edges.
    kept: Uses,
    /// The indices that narrowing the range has made at most 0, in the expression being simplified.
    required: Vec<Id>,
}

impl Steady {
    /// Vectorizes the body of `each` and finds its steady range. Returns `None` if there are fewer
    /// than two lanes, or if the lanes would disagree on a branch or on an inner loop's range, or
    /// would all store to one element.
    pub(super) fn new(
        graph: &mut Graph,
        each: &Loop,
        lanes: u8,
        Alignment { period, shift }: Alignment,
    ) -> Option<Self> {
        let last_lane = i64::from(lanes).checked_sub(1).filter(|&last| last > 0)?;
        let counter = graph.symbol(Op::Loop(each.depth));
        let lane = graph.symbol(Op::Lane(lanes));
        let ends = [(each.range.min, period - 1), (each.range.max, -last_lane)].map(
            |(end, adjustment)| {
                let point = graph.sum(adjustment, &[(end, 1), (shift, 1)]);
                graph.div(point, period)
            },
        );
        let point = graph.sum(0, &[(counter, period), (lane, 1), (shift, -1)]);
        let mut body = in_lanes(graph, each, point);

        let symbols = vec![(lane, Interval::constant(graph, 0, last_lane))];
        let extent = each.range.extent(graph);
        if graph.as_int(extent).is_some() {
            split_inner_loops(graph, &mut body, &symbols);
        }
        Self::narrow(graph, each.depth, Interval { min: ends[0], max: ends[1] }, body, symbols)
    }

    /// Removes the clamps from `body`, and narrows `range`, which belongs to the loop at `depth`,
    /// to the counters for which that is correct.
    fn narrow(
        graph: &mut Graph,
        depth: u8,
        range: Interval,
        mut body: Vec<Stmt>,
        symbols: Vec<(Id, Interval)>,
    ) -> Option<Self> {
        let mut steady = Self {
            depth,
            range,
            body: Vec::new(),
            has_far_edge: false,
            symbols,
            kept: Uses::default(),
            required: Vec::new(),
        };
        steady.simplify(graph, &mut body)?;
        Some(Self { body, has_far_edge: steady.range.max != range.max, ..steady })
    }

    /// Returns an interval analysis that bounds an index over all lanes and all inner iterations.
    fn intervals(&self) -> Intervals {
        Intervals::new(Uses::LANE | Uses::loops_from(self.depth + 1), self.symbols.iter().copied())
    }

    /// Removes clamps and edge tests from `body`, narrowing the range as it goes. Returns `None` if
    /// `body` cannot be vectorized.
    fn simplify(&mut self, graph: &mut Graph, body: &mut [Stmt]) -> Option<()> {
        let memo = &mut Memo::default();
        for stmt in body {
            match stmt {
                Stmt::For(inner) => {
                    inner.range.max = self
                        .uniform_bound(graph, inner.range.max)
                        .filter(|_| graph[inner.range.min].lanes == 0)?;
                    let intervals = &mut self.intervals();
                    let range = Interval {
                        min: intervals.of(graph, inner.range.min).min,
                        max: intervals.of(graph, inner.range.max).max,
                    };
                    self.symbols.push((graph.symbol(Op::Loop(inner.depth)), range));
                    let kept = self.kept;
                    if matches!(inner.kind, LoopKind::Remainder { .. }) {
                        self.kept = kept | Uses::of_loop(inner.depth);
                    }
                    self.simplify(graph, &mut inner.body)?;
                    self.kept = kept;
                    self.symbols.pop();
                }
                Stmt::If { condition, then, otherwise } => {
                    (graph[*condition].lanes == 0).then_some(())?;
                    self.simplify(graph, then)?;
                    self.simplify(graph, otherwise)?;
                }
                // Storage folded to a sliding window of one point maps every lane to the same
                // element.
                Stmt::Store(writes)
                    if let Place::Memory { offset, .. } = writes[0].place
                        && graph[offset].lanes == 0 =>
                {
                    return None;
                }
                _ => stmt.exprs_mut(&mut |id| {
                    let is_vector = &|node: &Node| node.lanes > 0;
                    self.required.clear();
                    *id = graph.rewrite(*id, memo, is_vector, &mut |graph, id| {
                        self.steady_value(graph, id).unwrap_or(id)
                    });
                    if !self.required.is_empty() {
                        *id = graph.rewrite(
                            *id,
                            &mut Memo::default(),
                            is_vector,
                            &mut |graph, id| self.implied_outcome(graph, id).unwrap_or(id),
                        );
                    }
                }),
            }
        }
        Some(())
    }

    /// Returns the outcome of the test `id`, if a clamp that was just removed implies it. A guard
    /// on a clamped read is such a test.
    fn implied_outcome(&self, graph: &mut Graph, id: Id) -> Option<Id> {
        let (Op::AtMostZero { .. }, &[index]) = (graph[id].op, &graph[id].operands[..]) else {
            return None;
        };
        self.required.iter().find_map(|&required| {
            let [above, beyond] =
                [-1, 1].map(|sign| graph.constant_sum(&[(index, 1), (required, sign)]));
            let holds = above
                .filter(|&above| above <= 0)
                .map(|_| 1)
                .or(beyond.filter(|&beyond| beyond > 0).map(|_| 0))?;
            Some(graph.number(Type::Bool, holds))
        })
    }

    /// Makes `max`, an inner loop's upper bound, the same in every lane. Limits that vary by lane
    /// are dropped, and the steady range is narrowed to where they have no effect.
    fn uniform_bound(&mut self, graph: &mut Graph, max: Id) -> Option<Id> {
        if graph[max].lanes == 0 {
            return Some(max);
        }
        let (Op::Index(Arith::Min), &[a, b]) = (graph[max].op, &graph[max].operands[..]) else {
            return None;
        };
        let (whole, limit) = self
            .uniform_bound(graph, a)
            .map(|a| (a, b))
            .or_else(|| Some((self.uniform_bound(graph, b)?, a)))?;
        if graph[limit].lanes == 0 {
            return Some(graph.min(whole, limit));
        }
        let excess = graph.sub(whole, limit);
        self.require(graph, excess).map(|()| whole)
    }

    /// If `id` is a clamp or an edge test, returns its value away from the edges, and narrows the
    /// range to where it has that value.
    fn steady_value(&mut self, graph: &mut Graph, id: Id) -> Option<Id> {
        let node = &graph[id];
        match (node.op, &node.operands[..]) {
            _ if node.lanes == 0 || node.uses.any(Uses::MEMORY | self.kept) => None,
            (Op::AtMostZero { likely: true }, &[index]) => {
                self.require(graph, index).map(|()| graph.number(Type::Bool, 1))
            }
            (Op::Index(op @ (Arith::Min | Arith::Max)), &[a, b]) => {
                let (moving, edge) =
                    [(a, b), (b, a)].into_iter().find(|&(_, edge)| graph[edge].lanes == 0)?;
                let excess = if op == Arith::Min {
                    graph.sub(moving, edge)
                } else {
                    graph.sub(edge, moving)
                };
                self.require(graph, excess).map(|()| moving)
            }
            _ => None,
        }
    }

    /// Narrows the range to where `index <= 0` in every lane and inner iteration. Returns `None` if
    /// that cannot be solved for the counter.
    fn require(&mut self, graph: &mut Graph, index: Id) -> Option<()> {
        let worst = self.intervals().of(graph, index).max;
        let (mut scale, mut rest) = (0, worst);
        // Divisions are removed until the index is linear in the counter:
        // `(a * counter + b) / d + c <= 0` is equivalent to `a * counter + b + (c - 1) d + 1 <= 0`.
        while scale == 0 {
            if let Some(linear) = graph.split_off_loop(rest, self.depth) {
                (scale, rest) = Some(linear).filter(|&(scale, _)| scale != 0)?;
                continue;
            }
            let terms = graph.linear(rest).terms;
            let &(quotient, sign) = terms.iter().find(|&&(term, sign)| {
                graph[term].op == Op::Index(Arith::Div)
                    && graph[term].uses.any(Uses::of_loop(self.depth))
                    && sign.abs() == 1
            })?;
            let (dividend, divisor) =
                (graph[quotient].operands[0], graph.as_int(graph[quotient].operands[1])?);
            let others = graph.sum(0, &[(rest, 1), (quotient, -sign)]);
            rest = graph.sum(
                if sign > 0 { 1 - divisor } else { 0 },
                &[(dividend, sign), (others, divisor)],
            );
        }
        let bound = graph.solve(scale, rest);
        self.required.push(index);
        if scale > 0 {
            self.range.max = graph.min(self.range.max, bound);
        } else {
            self.range.min = graph.max(self.range.min, bound);
        }
        Some(())
    }
}

/// Gives each long loop in `body` a steady range of its own, with the edges before and after it.
///
/// This serves a vector loop of a few lanes around a reduction along a whole row. Some iteration of
/// the reduction is always at an edge, so the vector loop itself would have no steady range.
fn split_inner_loops(graph: &mut Graph, body: &mut Vec<Stmt>, symbols: &[(Id, Interval)]) {
    for stmt in std::mem::take(body) {
        let Stmt::For(mut inner @ Loop { kind: LoopKind::Serial, .. }) = stmt else {
            body.push(stmt);
            continue;
        };
        let whole = inner.range;
        let extent = inner.range.extent(graph);
        let is_long = graph.as_int(extent).is_none() && graph[extent].lanes == 0;
        let steady = is_long.then(|| {
            Steady::narrow(graph, inner.depth, whole, inner.body.clone(), symbols.to_vec())
        });
        let Some(steady) = steady.flatten().filter(|steady| steady.range != whole) else {
            split_inner_loops(graph, &mut inner.body, symbols);
            body.push(Stmt::For(inner));
            continue;
        };
        let (before, after) =
            (graph.offset(steady.range.min, -1), graph.offset(steady.range.max, 1));
        let near = Interval { min: whole.min, max: graph.min(before, whole.max) };
        let far = Interval { min: graph.max(after, steady.range.min), max: whole.max };
        let edge = |range| {
            Stmt::For(Loop { range, kind: LoopKind::Remainder { step: 1 }, ..inner.clone() })
        };
        body.extend((steady.range.min != whole.min).then(|| edge(near)));
        body.push(Stmt::For(Loop { range: steady.range, body: steady.body, ..inner.clone() }));
        body.extend(steady.has_far_edge.then(|| edge(far)));
    }
}
