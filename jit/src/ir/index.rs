//! Constructors of indices, and what can be proved about them.

use smallvec::SmallVec;

use super::graph::Key;
use super::{Graph, Id, Op, Uses};
use crate::Type;
use crate::scalar::{Arith, Scalar};

/// Steps that a proof may take: in every `min` and `max`, and where a size hangs on it.
const QUICK: u32 = 12;
const THOROUGH: u32 = 400;

/// A constant plus multiples of nodes that are not sums, in order of id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linear {
    pub(crate) constant: i64,
    pub(crate) terms: SmallVec<[(Id, i64); 6]>,
    overflowed: bool,
}

impl Linear {
    fn add_scaled(&mut self, graph: &Graph, id: Id, scale: i64) {
        let mut overflowed = false;
        let mut add = |sum: i64, value: i64| {
            let exact = value
                .checked_mul(scale)
                .and_then(|product| sum.checked_add(product))
                .filter(|&sum| sum != i64::MIN);
            overflowed |= exact.is_none();
            exact.unwrap_or(0)
        };
        let node = &graph[id];
        let (constant, terms, coefficients) = match node.op {
            Op::Sum(constant) => (constant, &node.operands[..], &node.coefficients[..]),
            _ => (0, std::slice::from_ref(&id), &[1][..]),
        };
        self.constant = add(self.constant, constant);
        for (&term, &coefficient) in terms.iter().zip(coefficients) {
            match self.terms.binary_search_by_key(&term, |&(term, _)| term) {
                Ok(place) => self.terms[place].1 = add(self.terms[place].1, coefficient),
                Err(place) => self.terms.insert(place, (term, add(0, coefficient))),
            }
        }
        self.terms.retain(|(_, coefficient)| *coefficient != 0);
        self.overflowed |= overflowed;
    }

    fn of(graph: &Graph, constant: i64, terms: &[(Id, i64)]) -> Self {
        let mut linear = Self { constant, overflowed: constant == i64::MIN, ..Self::default() };
        terms.iter().for_each(|&(term, scale)| linear.add_scaled(graph, term, scale));
        linear
    }
}

impl Graph {
    pub(crate) fn linear(&self, id: Id) -> Linear {
        Linear::of(self, 0, &[(id, 1)])
    }

    pub(crate) fn int(&mut self, value: i64) -> Id {
        self.sum(value, &[])
    }

    pub(crate) fn as_int(&self, id: Id) -> Option<i64> {
        match self[id].op {
            Op::Sum(constant) if self[id].operands.is_empty() => Some(constant),
            _ => None,
        }
    }

    pub(crate) fn sum(&mut self, constant: i64, terms: &[(Id, i64)]) -> Id {
        let Linear { constant, terms, overflowed } = Linear::of(self, constant, terms);
        self.overflowed |= overflowed;
        if let (0, [(only, 1)]) = (constant, &terms[..]) {
            return *only;
        }
        let (operands, coefficients) = terms.into_iter().unzip();
        self.intern(Key { op: Op::Sum(constant), ty: Type::I64, operands, coefficients }, |_| None)
    }

    pub(crate) fn offset(&mut self, a: Id, constant: i64) -> Id {
        self.sum(constant, &[(a, 1)])
    }

    pub(crate) fn add(&mut self, a: Id, b: Id) -> Id {
        self.sum(0, &[(a, 1), (b, 1)])
    }

    pub(crate) fn sub(&mut self, a: Id, b: Id) -> Id {
        self.sum(0, &[(a, 1), (b, -1)])
    }

    pub(crate) fn mul(&mut self, a: Id, b: Id) -> Id {
        self.index_op(Arith::Mul, a, b)
    }

    pub(crate) fn min(&mut self, a: Id, b: Id) -> Id {
        self.index_op(Arith::Min, a, b)
    }

    pub(crate) fn max(&mut self, a: Id, b: Id) -> Id {
        self.index_op(Arith::Max, a, b)
    }

    /// Rounds down, for a positive `divisor`.
    pub(crate) fn div(&mut self, a: Id, divisor: i64) -> Id {
        let divisor = self.int(divisor);
        self.index_op(Arith::Div, a, divisor)
    }

    pub(crate) fn rem(&mut self, a: Id, divisor: i64) -> Id {
        let divisor = self.int(divisor);
        self.index_op(Arith::Rem, a, divisor)
    }

    pub(crate) fn index_op(&mut self, op: Arith, a: Id, b: Id) -> Id {
        let (a, b) = if matches!(op, Arith::Mul | Arith::Min | Arith::Max) && b < a {
            (b, a)
        } else {
            (a, b)
        };
        self.intern(Key::new(Op::Index(op), Type::I64, &[a, b]), |graph| {
            match (op, graph.as_int(a), graph.as_int(b)) {
                (Arith::Mul, Some(scale), _) => Some(graph.sum(0, &[(b, scale)])),
                (Arith::Mul, _, Some(scale)) => Some(graph.sum(0, &[(a, scale)])),
                (Arith::Div | Arith::Rem, _, Some(divisor)) => graph.divide(op, a, divisor),
                (Arith::Min | Arith::Max, ..) => {
                    let ordered = [(a, b), (b, a)].into_iter().find(|&(low, high)| {
                        graph.bound_difference(low, high, QUICK).is_some_and(|most| most <= 0)
                    });
                    ordered.map(|(low, high)| if op == Arith::Min { low } else { high })
                }
                _ => None,
            }
        })
    }

    /// Takes whole multiples of a constant divisor out of a quotient or remainder.
    fn divide(&mut self, op: Arith, a: Id, divisor: i64) -> Option<Id> {
        if divisor <= 0 {
            let positive = self.int(-divisor);
            let result = if divisor == 0 { positive } else { self.index_op(op, a, positive) };
            return Some(self.sum(0, &[(result, if op == Arith::Div { -1 } else { 1 })]));
        }
        let Linear { constant, terms, .. } = self.linear(a);
        let (mut whole, rest): (Vec<_>, Vec<_>) =
            terms.into_iter().partition(|(_, coefficient)| coefficient % divisor == 0);
        let rest = self.sum(constant.rem_euclid(divisor), &rest);
        let (low, high) = self[rest].range.ints();
        let divided = match op {
            Arith::Div if low >= 0 && high < divisor.into() => self.int(0),
            _ if low >= 0 && high < divisor.into() => rest,
            _ if rest == a => return None,
            Arith::Div => self.div(rest, divisor),
            _ => self.rem(rest, divisor),
        };
        whole.iter_mut().for_each(|(_, coefficient)| *coefficient /= divisor);
        whole.push((divided, 1));
        Some(if op == Arith::Div {
            self.sum(constant.div_euclid(divisor), &whole)
        } else {
            divided
        })
    }

    pub(crate) fn choose(&mut self, condition: Id, if_true: Id, if_false: Id) -> Id {
        match self.as_bool(condition) {
            Some(false) => if_false,
            None if if_true != if_false => {
                self.node(Op::Index(Arith::Select), Type::I64, &[condition, if_true, if_false])
            }
            _ => if_true,
        }
    }

    pub(crate) fn widen(&mut self, value: Id) -> Id {
        match self.as_const(value) {
            Some(value) => self.int(value.int() as i64),
            None => self.node(Op::Widen, Type::I64, &[value]),
        }
    }

    pub(crate) fn at_most_zero(&mut self, index: Id, likely: bool) -> Id {
        self.intern(Key::new(Op::AtMostZero { likely }, Type::Bool, &[index]), |graph| {
            let zero = graph.int(0);
            let always = graph.bound_difference(index, zero, QUICK).is_some_and(|most| most <= 0);
            let never = graph.bound_difference(zero, index, QUICK).is_some_and(|most| most < 0);
            (always || never).then(|| graph.constant(Scalar::from_int(Type::Bool, always.into())))
        })
    }

    /// The condition `a <= b`.
    pub(crate) fn at_most(&mut self, a: Id, b: Id) -> Id {
        let difference = self.sub(a, b);
        self.at_most_zero(difference, false)
    }

    /// A constant that `a - b` never exceeds, if one can be found.
    pub(crate) fn max_difference(&self, a: Id, b: Id) -> Option<i64> {
        self.bound_difference(a, b, THOROUGH)
    }

    fn bound_difference(&self, a: Id, b: Id, mut fuel: u32) -> Option<i64> {
        self.upper_bound(Linear::of(self, 0, &[(a, 1), (b, -1)]), &mut fuel)
    }

    fn upper_bound(&self, linear: Linear, fuel: &mut u32) -> Option<i64> {
        if linear.overflowed {
            return None;
        }
        let by_range =
            i64::try_from(self.sum_range(linear.constant, linear.terms.iter().copied()).1)
                .ok()
                .filter(|&most| most < i64::MAX / 2);
        let Some(rest) = fuel.checked_sub(1) else { return by_range };
        *fuel = rest;
        let without = |dropped: &[Id], added: &[(Id, i64)]| {
            let mut changed = linear.clone();
            changed.terms.retain(|(term, _)| !dropped.contains(term));
            added.iter().for_each(|&(term, scale)| changed.add_scaled(self, term, scale));
            changed
        };
        // A term is at most its worse operand, or at most its better one. Going outermost first, and
        // then worse first, pairs up the operands of two clamps.
        let extremes = linear.terms.iter().filter_map(|&(term, scale)| match self[term].op {
            Op::Index(op @ (Arith::Min | Arith::Max)) => {
                Some((self[term].depth, (op == Arith::Max) == (scale > 0), term, scale))
            }
            _ => None,
        });
        let by_parts = if let Some((_, needs_both, term, scale)) = extremes.max() {
            let [a, b] = [0, 1].map(|side| {
                self.upper_bound(without(&[term], &[(self[term].operands[side], scale)]), fuel)
            });
            if needs_both { a.zip(b).map(|(a, b)| a.max(b)) } else { a.into_iter().chain(b).min() }
        } else {
            // Each quotient is within one of the exact ratio: scale the whole up by its divisor.
            let quotient = linear.terms.iter().find_map(|&(term, scale)| match self[term].op {
                Op::Index(Arith::Div) => {
                    self.as_int(self[term].operands[1]).map(|divisor| (term, scale, divisor))
                }
                _ => None,
            });
            quotient.and_then(|(_, _, divisor)| {
                let mut scaled =
                    Linear { constant: linear.constant.checked_mul(divisor)?, ..Linear::default() };
                for &(term, scale) in &linear.terms {
                    let node = &self[term];
                    if node.op == Op::Index(Arith::Div)
                        && self.as_int(node.operands[1]) == Some(divisor)
                    {
                        scaled.add_scaled(self, node.operands[0], scale);
                        scaled.constant = scaled
                            .constant
                            .checked_add((-scale).max(0).checked_mul(divisor - 1)?)?;
                    } else {
                        scaled.add_scaled(self, term, scale.checked_mul(divisor)?);
                    }
                }
                Some(self.upper_bound(scaled, fuel)?.div_euclid(divisor))
            })
        };
        by_parts.into_iter().chain(by_range).min()
    }

    /// `id` as a constant times the counter of the loop at `depth`, plus a rest that does not use it.
    pub(crate) fn split_off_loop(&mut self, id: Id, depth: u8) -> Option<(i64, Id)> {
        let counter = self.symbol(Op::Loop(depth));
        let coefficient = self
            .linear(id)
            .terms
            .iter()
            .find(|(term, _)| *term == counter)
            .map_or(0, |&(_, coefficient)| coefficient);
        let rest = self.sum(0, &[(id, 1), (counter, -coefficient)]);
        (!self[rest].uses.any(Uses::of_loop(depth))).then_some((coefficient, rest))
    }

    /// Whether `id` is known never to fall as the loop at `depth` goes on.
    pub(crate) fn never_falls(&self, id: Id, depth: u8) -> bool {
        let moves = |id: Id| self[id].uses.any(Uses::of_loop(depth));
        self.reachable([id], |node| node.uses.any(Uses::of_loop(depth))).into_iter().all(|id| {
            let node = &self[id];
            match node.op {
                Op::Loop(_) | Op::Index(Arith::Min | Arith::Max) => true,
                Op::Sum(_) => node
                    .operands
                    .iter()
                    .zip(&node.coefficients)
                    .all(|(&term, &coefficient)| coefficient > 0 || !moves(term)),
                Op::Index(Arith::Div) => self.as_int(node.operands[1]).is_some(),
                _ => false,
            }
        })
    }
}
