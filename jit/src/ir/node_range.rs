//! Derives the range of each new node from the ranges of its operands.

use super::node::Key;
use super::range::{exact, hull};
use super::{Graph, Id, Op, Range};
use crate::scalar::{Arith, Scalar};
use crate::{Type, limits};

impl Graph {
    /// Derives a new node's range from those of its operands. An integer that may wrap gets the
    /// whole range of its type.
    pub(super) fn range_of(&self, key: &Key) -> Range {
        let ranges: smallvec::SmallVec<Range, 4> =
            key.operands.iter().map(|&operand| self[operand].range).collect();
        if key.ty.is_float() {
            return self
                .float_range(key, &ranges)
                .map_or(Range::AnyFloat, |(low, high)| Range::Float(low, high));
        }
        let known = self.int_range(key, &ranges).map(|(low, high)| Range::Int(low, high));
        known
            .filter(|range| range.fits(key.ty))
            .unwrap_or(Range::Int(key.ty.int_range().0, key.ty.int_range().1))
    }

    /// Whether the integer operation `id` is known never to wrap, given its operands' ranges.
    pub(crate) fn never_wraps(&self, id: Id) -> bool {
        let node = &self[id];
        let (Op::Arith(op), [a, .., b] | [a @ b]) = (node.op, &node.operands[..]) else {
            return false;
        };
        let exact = exact(op, node.ty, self[*a].range.ints(), self[*b].range.ints());
        exact.is_some_and(|(low, high)| Range::Int(low, high).fits(node.ty))
    }

    fn int_range(&self, key: &Key, ranges: &[Range]) -> Option<(i128, i128)> {
        let coordinate = i128::from(limits::COORDINATE);
        let ints = |operand: usize| ranges[operand % ranges.len()].ints();
        match key.op {
            Op::Const(word) => Some(Scalar { ty: key.ty, word }.int()).map(|value| (value, value)),
            Op::Sum(constant) => Some(self.sum_range(
                constant,
                key.operands.iter().copied().zip(key.coefficients.iter().copied()),
            )),
            Op::Var(_) | Op::Arg { is_coordinate: true, .. } => Some((-coordinate, coordinate)),
            Op::Lane(lanes) => Some((0, i128::from(lanes) - 1)),
            Op::Widen | Op::Extract(_) => Some(ints(0)),
            Op::Arith(Arith::Select | Arith::Branch) | Op::Index(Arith::Select) => {
                Some(hull([ints(1).0, ints(1).1, ints(2).0, ints(2).1]))
            }
            _ if key.ty == Type::Bool => None,
            Op::Arith(Arith::Cast) => match ranges[0] {
                Range::Int(low, high) => Some((low, high)),
                Range::Float(low, high) => Some(hull(
                    [low, high].map(|end| Scalar::from_float(Type::F64, end).cast(key.ty).int()),
                )),
                Range::AnyFloat => None,
            },
            Op::Arith(op) | Op::Index(op) => exact(op, key.ty, ints(0), ints(1)),
            _ => None,
        }
    }

    pub(super) fn sum_range(
        &self,
        constant: i64,
        terms: impl Iterator<Item = (Id, i64)>,
    ) -> (i128, i128) {
        terms.fold(
            (constant.into(), constant.into()),
            |(low, high): (i128, i128), (term, coefficient)| {
                let (a, b) = self[term].range.ints();
                let (a, b) = hull([a, b].map(|end| end.saturating_mul(coefficient.into())));
                (low.saturating_add(a), high.saturating_add(b))
            },
        )
    }

    /// Bounds a float operation, or returns `None` if it may be NaN or has no rule. Rounding keeps
    /// order, so a monotonic operation is bounded by its results at the corners of its operands'
    /// ranges.
    fn float_range(&self, key: &Key, ranges: &[Range]) -> Option<(f64, f64)> {
        let ends = |operand: usize| {
            let ty = self[key.operands[operand % ranges.len()]].ty;
            match ranges[operand % ranges.len()] {
                Range::Int(low, high) => Some([low, high].map(|end| Scalar::from_int(ty, end))),
                Range::Float(low, high) => Some([low, high].map(|end| Scalar::from_float(ty, end))),
                Range::AnyFloat => None,
            }
        };
        let finite = |operand| {
            ends(operand)
                .filter(|ends| ends.iter().all(|end| !end.ty.is_float() || end.float().is_finite()))
        };
        let corners = |op: Arith, a: [Scalar; 2], b: [Scalar; 2]| {
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(i, j)| op.apply(key.ty, &[a[i], b[j]]))
        };
        let values = match key.op {
            Op::Const(word) => [Scalar { ty: key.ty, word }; 4],
            Op::Extract(_) => corners(Arith::Cast, ends(0)?, ends(0)?),
            Op::Arith(Arith::Select | Arith::Branch) => {
                [ends(1)?[0], ends(1)?[1], ends(2)?[0], ends(2)?[1]]
            }
            Op::Arith(Arith::Abs) => {
                let [low, high] = ends(0)?;
                let nearest = 0_f64.clamp(low.float(), high.float());
                [low, high, high, Scalar::from_float(key.ty, nearest)]
                    .map(|end| Arith::Abs.apply(key.ty, &[end]))
            }
            // A NaN in the first operand gives the second.
            Op::Arith(op @ (Arith::Min | Arith::Max)) => {
                let any =
                    [f64::NEG_INFINITY, f64::INFINITY].map(|end| Scalar::from_float(key.ty, end));
                corners(op, ends(0).unwrap_or(any), ends(1)?)
            }
            Op::Arith(
                op @ (Arith::Cast
                | Arith::Neg
                | Arith::Sqrt
                | Arith::Floor
                | Arith::Ceil
                | Arith::Round
                | Arith::Trunc),
            ) => corners(op, ends(0)?, ends(0)?),
            Op::Arith(op @ (Arith::Add | Arith::Sub | Arith::Mul)) => {
                corners(op, finite(0)?, finite(1)?)
            }
            Op::Arith(Arith::MulAdd) => {
                let ([a, b], c) = ([finite(0)?, finite(1)?], finite(2)?);
                let at = |c: Scalar| {
                    [(0, 0), (0, 1), (1, 0), (1, 1)]
                        .map(|(i, j)| Arith::MulAdd.apply(key.ty, &[a[i], b[j], c]).float())
                };
                return Some((
                    at(c[0]).into_iter().reduce(f64::min)?,
                    at(c[1]).into_iter().reduce(f64::max)?,
                ));
            }
            Op::Arith(Arith::Div) => corners(
                Arith::Div,
                finite(0)?,
                finite(1).filter(|[low, high]| low.float() > 0.0 || high.float() < 0.0)?,
            ),
            _ => return None,
        };
        let values = values.map(Scalar::float);
        let (low, high) =
            (values.into_iter().reduce(f64::min)?, values.into_iter().reduce(f64::max)?);
        values.iter().all(|value| !value.is_nan()).then_some((low, high))
    }
}
