//! Constructors of indices.

use smallvec::SmallVec;

use super::node::Key;
use super::{Graph, Id, Op, Uses};
use crate::Type;
use crate::scalar::{Arith, Scalar};

/// An index in affine normal form: a constant plus a sum of terms.
#[derive(Clone, Debug, Default)]
pub(crate) struct Linear {
    pub(crate) constant: i64,
    /// Each term is a node that is not itself a sum, with its coefficient. They are sorted by id.
    pub(crate) terms: SmallVec<(Id, i64), 6>,
    /// Whether the constant or a coefficient overflowed, which makes the rest meaningless.
    pub(super) overflowed: bool,
}

impl Linear {
    /// Adds `scale` times the index `id`, flattening it if it is a sum.
    pub(super) fn add_scaled(&mut self, graph: &Graph, id: Id, scale: i64) {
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

    pub(super) fn of(graph: &Graph, constant: i64, terms: &[(Id, i64)]) -> Self {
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

    /// The index `constant` plus each of `terms` times its coefficient.
    pub(crate) fn sum(&mut self, constant: i64, terms: &[(Id, i64)]) -> Id {
        let Linear { constant, terms, overflowed } = Linear::of(self, constant, terms);
        self.overflowed |= overflowed;
        if let (0, [(only, 1)]) = (constant, &terms[..]) {
            return *only;
        }
        let (operands, coefficients) = terms.into_iter().unzip();
        self.intern(Key { op: Op::Sum(constant), ty: Type::I64, operands, coefficients }, |_| None)
    }

    /// The sum of `terms`, if everything but a constant cancels.
    pub(crate) fn constant_sum(&self, terms: &[(Id, i64)]) -> Option<i64> {
        let sum = Linear::of(self, 0, terms);
        (sum.terms.is_empty() && !sum.overflowed).then_some(sum.constant)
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

    pub(crate) fn clamp(&mut self, a: Id, (low, high): (i128, i128)) -> Id {
        let [low, high] = [low, high].map(|end| self.int(end as i64));
        let clamped = self.max(a, low);
        self.min(clamped, high)
    }

    /// Divides by a constant. For a positive `divisor`, the quotient is rounded down.
    pub(crate) fn div(&mut self, a: Id, divisor: i64) -> Id {
        let divisor = self.int(divisor);
        self.index_op(Arith::Div, a, divisor)
    }

    pub(crate) fn rem(&mut self, a: Id, divisor: i64) -> Id {
        let divisor = self.int(divisor);
        self.index_op(Arith::Rem, a, divisor)
    }

    /// A binary operation on indices, simplified where constants or known bounds allow.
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
                        graph.quick_max_difference(low, high).is_some_and(|most| most <= 0)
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

    /// A select between two indices.
    pub(crate) fn choose(&mut self, condition: Id, if_true: Id, if_false: Id) -> Id {
        match self.as_bool(condition) {
            Some(false) => if_false,
            None if if_true != if_false => {
                self.node(Op::Index(Arith::Select), Type::I64, &[condition, if_true, if_false])
            }
            _ => if_true,
        }
    }

    /// Converts an `i32` value to an index.
    pub(crate) fn widen(&mut self, value: Id) -> Id {
        match self.as_const(value) {
            Some(value) => self.int(value.int() as i64),
            None => self.node(Op::Widen, Type::I64, &[value]),
        }
    }

    pub(crate) fn at_most_zero(&mut self, index: Id, likely: bool) -> Id {
        self.intern(Key::new(Op::AtMostZero { likely }, Type::Bool, &[index]), |graph| {
            let zero = graph.int(0);
            let always = graph.quick_max_difference(index, zero).is_some_and(|most| most <= 0);
            let never = graph.quick_max_difference(zero, index).is_some_and(|most| most < 0);
            (always || never).then(|| graph.constant(Scalar::from_int(Type::Bool, always.into())))
        })
    }

    /// The condition `a <= b`.
    pub(crate) fn at_most(&mut self, a: Id, b: Id) -> Id {
        let difference = self.sub(a, b);
        self.at_most_zero(difference, false)
    }

    /// Writes `id` as `coefficient * counter + rest`, for the counter of the loop at `depth`.
    /// Returns the coefficient and the rest, or `None` if the rest would still use the counter.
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

    /// Solves `scale * counter + rest <= 0`. Returns the last counter that satisfies it if `scale`
    /// is positive, and the first if `scale` is negative.
    pub(crate) fn solve(&mut self, scale: i64, rest: Id) -> Id {
        let room = self.sum(0, &[(rest, -1)]);
        let steps = self.div(room, scale.abs());
        self.sum(0, &[(steps, scale.signum())])
    }
}
