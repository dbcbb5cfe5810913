//! Turns the `i32` values that are used as coordinates into indices.

use super::{Inliner, Scope};
use crate::Type;
use crate::error::Result;
use crate::ir::{Id, Op, Uses};
use crate::lang::Expr;
use crate::scalar::Arith;

impl<'a> Inliner<'a> {
    pub(super) fn coordinates(&mut self, exprs: &[Expr], scope: &mut Scope<'a>) -> Result<Vec<Id>> {
        Ok(self.exprs(exprs, scope)?.into_iter().map(|value| self.index(value)).collect())
    }

    /// Converts the `i32` `value` to an index.
    ///
    /// Sums and products need no check of their own: if the exact result fits, it equals the
    /// wrapped one. Other operations become indices only if they depend on no data, and their
    /// operands are then checked on each call.
    fn index(&mut self, value: Id) -> Id {
        if let Some(index) =
            self.graph.exact_index(value).or(self.stage.coordinates.get(&value).copied())
        {
            return index;
        }
        let node = self.graph[value].clone();
        let is_geometric = node.uses.any(Uses::VARS)
            && !node.uses.any(Uses::MEMORY)
            && !self.clamps_a_float(value);
        let shift = node
            .operands
            .get(1)
            .and_then(|&amount| self.graph.as_const(amount))
            .map(|amount| 1 << (amount.word % 32));
        let index = match (node.op, &node.operands[..], shift) {
            (Op::Arith(Arith::Neg), &[a], _) => self.scaled(&[(a, -1)]),
            (Op::Arith(Arith::Not), &[a], _) => {
                let negated = self.scaled(&[(a, -1)]);
                self.graph.offset(negated, -1)
            }
            (Op::Arith(Arith::Add), &[a, b], _) => self.scaled(&[(a, 1), (b, 1)]),
            (Op::Arith(Arith::Sub), &[a, b], _) if self.graph.distance_between(value).is_none() => {
                self.scaled(&[(a, 1), (b, -1)])
            }
            (Op::Arith(Arith::Shl), &[a, _], Some(factor)) => self.scaled(&[(a, factor)]),
            (Op::Arith(Arith::Mul), &[a, b], _) => {
                let (a, b) = (self.index(a), self.index(b));
                self.graph.mul(a, b)
            }
            (Op::Arith(Arith::Shr), &[a, _], Some(divisor)) if is_geometric => {
                let a = self.checked(a);
                self.graph.div(a, divisor)
            }
            (Op::Arith(op @ (Arith::Min | Arith::Max | Arith::Div | Arith::Rem)), &[a, b], _)
                if is_geometric =>
            {
                let (a, b) = (self.checked(a), self.checked(b));
                self.graph.index_op(op, a, b)
            }
            (Op::Arith(Arith::Select), &[condition, a, b], _) if is_geometric => {
                let (a, b) = (self.index(a), self.index(b));
                self.graph.choose(condition, a, b)
            }
            // The clamp changes no value that was computed, but storage that was not may be read too.
            (Op::Read(callee, part), ..)
                if let Some(&bounds) = self.value_bounds.get(&(callee, part)) =>
            {
                let [min, max] = [bounds.min, bounds.max]
                    .map(|end| self.graph.clamped(end, Type::I32.int_range()));
                let raised = self.graph.binary(Arith::Max, value, min);
                let clamped = self.graph.binary(Arith::Min, raised, max);
                self.graph.widen(clamped)
            }
            _ => self.graph.widen(value),
        };
        self.stage.coordinates.insert(value, index);
        index
    }

    /// Whether `value` is the `min` or `max` of a fixed limit and something converted from a float.
    /// Such a clamp is better left as an `i32` value: its bounds are just as tight, its operand is
    /// allowed to wrap, and all of its lanes can be computed in one vector.
    fn clamps_a_float(&mut self, value: Id) -> bool {
        let (Op::Arith(Arith::Min | Arith::Max), &[a, b]) =
            (self.graph[value].op, &self.graph[value].operands[..])
        else {
            return false;
        };
        let (moving, limit) = if self.graph[a].uses.any(Uses::VARS) { (a, b) } else { (b, a) };
        let index = self.index(moving);
        let graph = &*self.graph;
        let (least, greatest) = Type::I32.int_range();
        let is_from_float = |term: Id| {
            let made = graph[term].operands.first().map(|&value| &graph[value]);
            graph[term].op == Op::Widen
                && made.is_some_and(|made| {
                    made.op == Op::Arith(Arith::Cast) && graph[made.operands[0]].ty.is_float()
                })
        };
        let is_any_float =
            |term: Id| is_from_float(term) && graph[term].range.ints() == (least, greatest);
        !graph[limit].uses.any(Uses::VARS)
            && match graph.linear(index).terms[..] {
                // The operand stayed an `i32` value, as the inner half of such a clamp does.
                _ if graph[index].op == Op::Widen => graph[index].uses.any(Uses::VARS),
                [(only, _)] => is_from_float(only),
                ref terms => terms.iter().any(|&(term, _)| is_any_float(term)),
            }
    }

    /// The sum of `i32` values times their coefficients, as an index.
    fn scaled(&mut self, terms: &[(Id, i64)]) -> Id {
        let terms: Vec<_> =
            terms.iter().map(|&(value, scale)| (self.index(value), scale)).collect();
        self.graph.sum(0, &terms)
    }

    /// Converts `value` to an index. Unless that is known to fit `i32`, each call must check that
    /// it does.
    fn checked(&mut self, value: Id) -> Id {
        let index = self.index(value);
        self.stage.must_fit.extend((!self.graph[index].range.fits(Type::I32)).then_some(index));
        index
    }
}
