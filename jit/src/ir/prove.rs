//! What can be proved about indices.

use super::index::Linear;
use super::{Graph, Id, Op, Uses};
use crate::scalar::Arith;

/// The steps that a proof may take while simplifying, which happens for every `min` and `max`.
const QUICK: u32 = 12;
/// The steps that a proof may take when more depends on it, such as the size of a buffer.
const THOROUGH: u32 = 400;

/// A way in which an index may move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trend {
    NeverFalls,
    NeverRises,
}

impl Graph {
    /// A constant that `a - b` never exceeds, if one can be found.
    pub(crate) fn max_difference(&self, a: Id, b: Id) -> Option<i64> {
        self.bound_difference(a, b, THOROUGH)
    }

    /// Like [`max_difference`](Self::max_difference), but cheap enough to run for every new node.
    pub(super) fn quick_max_difference(&self, a: Id, b: Id) -> Option<i64> {
        self.bound_difference(a, b, QUICK)
    }

    fn bound_difference(&self, a: Id, b: Id, mut fuel: u32) -> Option<i64> {
        self.upper_bound(Linear::of(self, 0, &[(a, 1), (b, -1)]), &mut fuel)
    }

    /// Finds a constant upper bound on `linear` by case analysis of its `min`, `max` and quotient
    /// terms. Each step uses one unit of `fuel`; when that runs out, only the terms' ranges are
    /// used.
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
        // Replace a `min` or `max` by each operand in turn. If the term takes the operand that
        // makes the sum larger, both cases need a bound; otherwise either bound will do. Expanding
        // the outermost term first, and then those that need both cases, pairs up the operands of
        // two clamps.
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

    /// Whether `id` is known to follow `trend` as `rising`, a loop's counter or the lane number, increases.
    pub(crate) fn follows(&self, id: Id, trend: Trend, rising: Uses) -> bool {
        let mut pending = vec![(id, trend == Trend::NeverFalls)];
        let mut seen = rustc_hash::FxHashSet::default();
        while let Some((id, goes_up)) = pending.pop() {
            let node = &self[id];
            if !node.uses.any(rising) || !seen.insert((id, goes_up)) {
                continue;
            }
            match node.op {
                Op::Loop(_) | Op::Lane(_) if goes_up => {}
                Op::Sum(_) => {
                    let terms = node.operands.iter().zip(&node.coefficients);
                    pending.extend(terms.map(|(&term, &scale)| (term, goes_up == (scale > 0))));
                }
                Op::Index(Arith::Div) if self.as_int(node.operands[1]).is_none() => return false,
                Op::Index(Arith::Min | Arith::Max | Arith::Div) => {
                    pending.extend(node.operands.iter().map(|&operand| (operand, goes_up)))
                }
                _ => return false,
            }
        }
        true
    }
}
