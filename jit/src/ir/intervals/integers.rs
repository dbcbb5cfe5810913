//! The rule for each operation on integer values.

use super::{Intervals, MAX_WRAPPING_DEPTH, is_moderate};
use crate::Type;
use crate::ir::{Graph, Id, Interval};
use crate::scalar::{Arith, Scalar};

impl Intervals {
    /// Bounds `id`, which applies `op` to integers.
    pub(super) fn of_integer(&mut self, graph: &mut Graph, id: Id, op: Arith) -> Option<Interval> {
        let node = graph[id].clone();
        if !node.operands.iter().chain([&id]).all(|&each| is_moderate(graph, each)) {
            return None;
        }
        let (a, b) = (node.operands[0], node.operands[node.operands.len() - 1]);
        let never_wraps = match op {
            Arith::Cast => graph[a].range.fits(node.ty),
            _ => graph.never_wraps(id),
        };
        if !never_wraps && node.depth > MAX_WRAPPING_DEPTH {
            return None;
        }
        let exact = match op {
            Arith::Cast => self.of(graph, a),
            Arith::Neg => self.sum(graph, 0, &[(a, -1)]),
            Arith::Not => {
                let ones = Scalar::from_int(node.ty, -1).int();
                self.sum(graph, ones.try_into().ok()?, &[(a, -1)])
            }
            Arith::Abs => magnitude(self.of(graph, a), graph),
            Arith::Sub if let Some([a, b]) = graph.distance_between(id) => {
                magnitude(self.sum(graph, 0, &[(a, 1), (b, -1)]), graph)
            }
            Arith::And | Arith::Or | Arith::Xor => return self.bitwise(graph, id, op),
            Arith::Shl | Arith::Shr => self.shift(graph, op, a, b)?,
            Arith::SaturatingAdd | Arith::SaturatingSub => {
                let plain = if op == Arith::SaturatingAdd { Arith::Add } else { Arith::Sub };
                let Interval { min, max } = self.binary(graph, plain, a, b)?;
                let [min, max] = [min, max].map(|end| graph.clamp(end, node.ty.int_range()));
                Interval { min, max }
            }
            Arith::Average => divide(self.sum(graph, 1, &[(a, 1), (b, 1)]), graph, 2),
            Arith::MulHigh => {
                divide(self.binary(graph, Arith::Mul, a, b)?, graph, 1 << node.ty.bits())
            }
            // Sizes have 31 bits, so the product of two such bounds cannot overflow.
            Arith::Mul
                if !never_wraps
                    && !node.operands.iter().all(|&it| graph[it].range.fits(Type::I32)) =>
            {
                return None;
            }
            _ => self.binary(graph, op, a, b)?,
        };
        if never_wraps {
            let may_overshoot = matches!(op, Arith::Div | Arith::Shr | Arith::Shl);
            return Some(if may_overshoot { exact.within_range_of(graph, id) } else { exact });
        }
        let any = Interval::range_of(graph, id);
        let fits = [graph.at_most(any.min, exact.min), graph.at_most(exact.max, any.max)];
        Some(exact.or_range_of(graph, id, fits))
    }

    /// The exact bounds of a shift, as a product with or a quotient by a power of two.
    fn shift(&mut self, graph: &mut Graph, op: Arith, value: Id, amount: Id) -> Option<Interval> {
        let bits = i128::from(graph[value].ty.bits());
        if let Some(amount) = graph.as_const(amount) {
            let amount = amount.int().rem_euclid(bits);
            let power =
                (amount < 32 || op == Arith::Shr).then(|| graph.int(1 << amount.min(62)))?;
            return self.binary(
                graph,
                if op == Arith::Shl { Arith::Mul } else { Arith::Div },
                value,
                power,
            );
        }
        if !graph[value].range.fits(Type::I32) {
            return None;
        }
        // Amounts that the shift would take modulo the width, or whose power is too large, count as any.
        let (own, amounts) = (self.of(graph, value), self.of(graph, amount));
        let plain = Interval::constant(graph, 0, (bits as i64 - 1).min(30));
        let are_plain =
            [graph.at_most(plain.min, amounts.min), graph.at_most(amounts.max, plain.max)];
        let are_plain = graph.all(are_plain);
        let one = graph.number(Type::I32, 1);
        let mut corners = Vec::new();
        for amount in [amounts.min, amounts.max] {
            let amount = graph.cast(amount, Type::I32);
            let power = graph.binary(Arith::Shl, one, amount);
            let power = graph.widen(power);
            let op = if op == Arith::Shl { Arith::Mul } else { Arith::Div };
            corners.extend(
                [own.min, own.max].map(|end| Interval::point(graph.index_op(op, end, power))),
            );
        }
        let hull = corners.into_iter().reduce(|hull, corner| hull.union(corner, graph))?;
        let any = Interval::constant(graph, -1 << 62, 1 << 62);
        Some(Interval {
            min: graph.choose(are_plain, hull.min, any.min),
            max: graph.choose(are_plain, hull.max, any.max),
        })
    }

    fn bitwise(&mut self, graph: &mut Graph, id: Id, op: Arith) -> Option<Interval> {
        let [a, b] = [0, 1].map(|place| graph[id].operands[place]);
        let (least, greatest) = graph[id].range.ints();
        if graph[id].depth > MAX_WRAPPING_DEPTH || greatest - least < super::SMALL_DIVISOR.into() {
            return None;
        }
        let (own, other, zero) = (self.of(graph, a), self.of(graph, b), graph.int(0));
        let Some(constant) = graph.as_const(b) else {
            let signs = [graph.at_most(zero, own.min), graph.at_most(zero, other.min)];
            let bounds = match op {
                Arith::And => Interval { min: zero, max: graph.min(own.max, other.max) },
                Arith::Or => Interval {
                    min: graph.max(own.min, other.min),
                    max: graph.add(own.max, other.max),
                },
                _ => Interval { min: zero, max: graph.add(own.max, other.max) },
            };
            // Whatever their signs, the result has no more bits than the larger operand.
            let largest = magnitude(own.union(other, graph), graph).max;
            let [min, max] = [-2, 2].map(|scale| graph.sum(0, &[(largest, scale)]));
            let are_positive = graph.all(signs);
            let [min, max] = [(bounds.min, min), (bounds.max, max)]
                .map(|(tight, any)| graph.choose(are_positive, tight, any));
            return Some(Interval { min, max }.within_range_of(graph, id));
        };
        // Above its low bits the constant is all zeros or all ones. So the operation keeps, inverts or sets
        // the operand's high bits, and the operand moves only within blocks of this size.
        let signed = Scalar::from_int(Type::int(constant.ty.bits(), true), constant.int()).int();
        let block = (signed.max(!signed) as u64 + 1)
            .checked_next_power_of_two()
            .filter(|&it| it <= 1 << 32)? as i64;
        let blocks = divide(own, graph, block);
        let kept = Interval {
            min: graph.sum(0, &[(blocks.min, block)]),
            max: graph.sum(block - 1, &[(blocks.max, block)]),
        };
        let is_positive = graph.at_most(zero, own.min);
        let (bounds, condition) = match (op, signed < 0) {
            (Arith::And, true) => {
                let last = graph.offset(kept.max, (signed + 1) as i64);
                (Interval { max: graph.min(own.max, last), ..kept }, None)
            }
            (Arith::And, false) => (Interval { min: zero, max: own.max }, Some(is_positive)),
            (Arith::Or, false) => (Interval { min: own.min, ..kept }, None),
            (Arith::Xor, false) => (kept, None),
            (Arith::Xor, true) => {
                let ones = Scalar::from_int(constant.ty, -1).int().try_into().ok()?;
                let [min, max] = [kept.max, kept.min].map(|end| graph.sum(ones, &[(end, -1)]));
                (Interval { min, max }, None)
            }
            _ => return None,
        };
        Some(bounds.or_range_of(graph, id, condition))
    }
}

fn divide(range: Interval, graph: &mut Graph, divisor: i64) -> Interval {
    Interval { min: graph.div(range.min, divisor), max: graph.div(range.max, divisor) }
}

fn magnitude(range: Interval, graph: &mut Graph) -> Interval {
    let [low, high] = [range.max, range.min].map(|end| graph.sum(0, &[(end, -1)]));
    let (nearest, zero) = (graph.max(range.min, low), graph.int(0));
    Interval { min: graph.max(nearest, zero), max: graph.max(range.max, high) }
}
