//! Bounds on an integer that is converted from floats.
//!
//! Rounding keeps order, so an operation that is monotonic in each operand is bounded by its results at the
//! corners of their intervals. That holds as long as every bound is finite.

use rustc_hash::FxHashMap;

use super::{Intervals, MAX_WRAPPING_DEPTH, is_moderate};
use crate::Type;
use crate::ir::{Graph, Id, Interval, Node, Op, Range, Uses};
use crate::scalar::{Arith, Scalar};

/// The bounds that have been found on floats, as values, and the conditions under which they hold.
#[derive(Default)]
struct Floats {
    known: FxHashMap<Id, Option<[Id; 2]>>,
    conditions: Vec<Id>,
}

impl Intervals {
    /// Bounds `id`, which casts a float to an integer.
    pub(super) fn of_float(&mut self, graph: &mut Graph, id: Id) -> Option<Interval> {
        let float = graph[id].operands[0];
        if graph[id].ty != Type::I32 && graph[id].ty != Type::U32 {
            return None;
        }
        let mut floats = Floats::default();
        let ends = self.float_ends(graph, float, &mut floats, 4 * MAX_WRAPPING_DEPTH)?;
        if ends.iter().all(|&end| graph.as_const(end).is_some()) && graph[id].uses.any(Uses::MEMORY)
        {
            return None;
        }
        // A cast to `u32` is the same from 0 to 2³¹, and beyond that it is too large for a coordinate.
        let [min, max] = ends.map(|end| {
            let whole = graph.cast(end, Type::I32);
            graph.widen(whole)
        });
        let mut bounds = Interval { min, max };
        if graph[id].ty == Type::U32 {
            let [zero, last] = [0, i32::MAX - 1].map(|end| graph.int(end.into()));
            floats.conditions.push(graph.at_most(max, last));
            bounds.max = graph.max(max, zero);
        }
        Some(bounds.or_range_of(graph, id, floats.conditions))
    }

    /// The least and the greatest value of the float `id`, looking at most `depth` operations deep.
    fn float_ends(
        &mut self,
        graph: &mut Graph,
        id: Id,
        floats: &mut Floats,
        depth: u32,
    ) -> Option<[Id; 2]> {
        if let Some(&known) = floats.known.get(&id) {
            return known;
        }
        let ty = graph[id].ty;
        let ends = match graph[id].uses.any(self.varying) {
            false => Some([id; 2]),
            true => depth
                .checked_sub(1)
                .and_then(|depth| self.by_float_operands(graph, id, floats, depth)),
        };
        let ends = ends.or_else(|| match graph[id].range {
            Range::Float(low, high) => {
                Some([low, high].map(|end| graph.constant(Scalar::from_float(ty, end))))
            }
            _ => None,
        });
        let is_finite =
            |range| matches!(range, Range::Float(low, high) if low.is_finite() && high.is_finite());
        for end in ends.into_iter().flatten() {
            if !is_finite(graph[end].range) {
                let magnitude = graph.arith(Arith::Abs, ty, &[end]);
                let infinity = graph.constant(Scalar::from_float(ty, f64::INFINITY));
                floats.conditions.push(graph.arith(Arith::Lt, Type::Bool, &[magnitude, infinity]));
            }
        }
        floats.known.insert(id, ends);
        ends
    }

    fn by_float_operands(
        &mut self,
        graph: &mut Graph,
        id: Id,
        floats: &mut Floats,
        depth: u32,
    ) -> Option<[Id; 2]> {
        let Node { op: Op::Arith(op), ty, operands, .. } = graph[id].clone() else { return None };
        let from = graph[operands[0]].ty;
        if op == Arith::Cast && !from.is_float() {
            let is_exact = is_moderate(graph, operands[0]) && from.bits() <= 32;
            let Interval { min, max } = is_exact.then(|| self.of(graph, operands[0]))?;
            return Some([min, max].map(|end| graph.cast(end, ty)));
        }
        let skipped = usize::from(op == Arith::Select);
        let mut ends = Vec::new();
        for &operand in &operands[skipped..] {
            ends.push(
                graph[operand]
                    .ty
                    .is_float()
                    .then(|| self.float_ends(graph, operand, floats, depth))??,
            );
        }
        let zero = graph.number(ty, 0);
        let mut apply = |picks: &[usize]| {
            let operands = Vec::from_iter(ends.iter().zip(picks).map(|(ends, &end)| ends[end]));
            graph.arith(op, ty, &operands)
        };
        let mut corners = match op {
            Arith::Cast
            | Arith::Sqrt
            | Arith::Floor
            | Arith::Ceil
            | Arith::Round
            | Arith::Trunc => {
                return Some([apply(&[0]), apply(&[1])]);
            }
            Arith::Add | Arith::Min | Arith::Max => return Some([apply(&[0, 0]), apply(&[1, 1])]),
            Arith::Neg => return Some([apply(&[1]), apply(&[0])]),
            Arith::Sub => return Some([apply(&[0, 1]), apply(&[1, 0])]),
            Arith::Abs | Arith::Mul | Arith::Div | Arith::MulAdd => Vec::from_iter(
                (0..1 << ends.len()).map(|bits| apply(&[bits & 1, bits >> 1 & 1, bits >> 2])),
            ),
            Arith::Select => ends.concat(),
            _ => return None,
        };
        if op == Arith::Abs {
            let raised = graph.binary(Arith::Max, zero, ends[0][0]);
            let nearest = graph.binary(Arith::Min, raised, ends[0][1]);
            corners.push(graph.arith(op, ty, &[nearest]));
        }
        if op == Arith::Div {
            let [is_above, is_below] = [[zero, ends[1][0]], [ends[1][1], zero]]
                .map(|sides| graph.arith(Arith::Lt, Type::Bool, &sides));
            floats.conditions.push(graph.binary(Arith::Or, is_above, is_below));
        }
        corners.sort_unstable();
        corners.dedup();
        Some([Arith::Min, Arith::Max].map(|pick| {
            corners[1..].iter().fold(corners[0], |best, &corner| graph.binary(pick, best, corner))
        }))
    }
}
