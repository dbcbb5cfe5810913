//! Splits each vector loop into a steady range of whole vectors, and a remainder for edges and
//! tails.

mod lanes;
mod remainder;
mod specialize;
mod steady;

use remainder::Covered;
use steady::{Alignment, Steady, find_alignment};

use crate::ir::{Addressing, BufferInfo, Graph, Interval, Loop, LoopKind, Nest, Stmt};

pub(crate) fn run(Nest { graph, body, buffers, .. }: &mut Nest, addressing: Addressing) {
    Vectorizer { graph, buffers, addressing }.block(body);
}

struct Vectorizer<'a> {
    graph: &'a mut Graph,
    buffers: &'a [BufferInfo],
    addressing: Addressing,
}

impl Vectorizer<'_> {
    fn block(&mut self, body: &mut Vec<Stmt>) {
        for mut stmt in std::mem::take(body) {
            match stmt {
                Stmt::For(each @ Loop { kind: LoopKind::Vector { lanes, may_repeat }, .. }) => {
                    body.extend(self.split(each, lanes, may_repeat))
                }
                _ => {
                    stmt.bodies_mut().for_each(|body| self.block(body));
                    body.push(stmt);
                }
            }
        }
    }

    /// Finds the steady range of `each`, aligned if that pays. Returns `None` if the loop cannot be
    /// vectorized.
    fn steady(
        &mut self,
        each: &Loop,
        lanes: u8,
        known_extent: Option<i64>,
    ) -> Option<(Steady, Alignment)> {
        let graph = &mut *self.graph;
        let plain = Alignment { period: 1, shift: graph.int(0) };
        let mut steady = Steady::new(graph, each, lanes, plain)?;
        // Aligning sends up to a period of points at each end to the remainder.
        let is_worth = |graph: &Graph, found: &Alignment| {
            known_extent.is_none_or(|extent| extent >= 4 * i64::from(lanes))
                || graph.as_int(found.shift).is_some_and(|shift| shift % found.period == 0)
        };
        if let Some(found) = find_alignment(graph, &mut steady.body, each.depth, lanes)
            && is_worth(graph, &found)
            && let Some(mut aligned) = Steady::new(graph, each, lanes, found)
        {
            specialize::separate_phases(
                graph,
                self.addressing,
                &mut aligned.body,
                lanes,
                found.period,
            );
            return Some((aligned, found));
        }
        Some((steady, plain))
    }

    /// Replaces the vector loop `each` by a steady loop and, if points are left over, a remainder
    /// loop. A loop that cannot be vectorized becomes serial. With `may_repeat`, a point may be
    /// computed twice.
    fn split(&mut self, each: Loop, lanes: u8, may_repeat: bool) -> Vec<Stmt> {
        let extent = each.range.extent(self.graph);
        let known_extent = self.graph.as_int(extent);
        let lanes = known_extent.map_or(lanes, |extent| extent.clamp(0, lanes.into()) as u8);
        let Some((steady, Alignment { period, shift })) = self.steady(&each, lanes, known_extent)
        else {
            return vec![Stmt::For(Loop { kind: LoopKind::Serial, ..each })];
        };
        let graph = &mut *self.graph;
        // An aligned range may start in the middle of one of the remainder's vectors, which
        // computes some points twice. Where that is not allowed, the remainder is scalar.
        let remainder_step = match may_repeat || period == 1 {
            true => remainder::step(graph, (self.addressing, self.buffers), &each, lanes),
            false => 1,
        };
        let Interval { min: mut first, max: last } = steady.range;
        if period == 1 {
            first = remainder::round_up(graph, &each, first, remainder_step);
        }
        // The last vector may be shifted back to end at the range's end, overlapping the one
        // before. That is wasted work if a partial vector must follow anyway.
        let ends_at_max = may_repeat && !(steady.has_far_edge && remainder_step == lanes);
        let vectors = Loop {
            name: each.name.clone(),
            depth: each.depth,
            range: Interval { min: first, max: last },
            kind: LoopKind::Stepped { step: lanes / period as u8, ends_at_max },
            body: steady.body,
        };
        let trips = vectors.trips(graph);
        let zero = graph.int(0);
        let points = if ends_at_max {
            let points = graph.sum(lanes.into(), &[(last, period), (first, -period)]);
            let runs = graph.at_most(first, last);
            graph.choose(runs, points, zero)
        } else {
            graph.sum(0, &[(trips, lanes.into())])
        };
        let mut stmts = match graph.as_int(trips) {
            Some(0) => Vec::new(),
            Some(1) => Stmt::with_counter(graph, &vectors.body, each.depth, first),
            _ => vec![specialize::unswitch(graph, vectors)],
        };
        if points != extent {
            let start = graph.sum(0, &[(first, period), (shift, -1)]);
            stmts.push(Stmt::For(remainder::around(
                graph,
                each,
                Covered { start, points },
                remainder_step,
            )));
        }
        stmts
    }
}
