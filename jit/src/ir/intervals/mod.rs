//! Interval arithmetic on indices.
//!
//! The arithmetic is monotonic: narrower inputs never give a wider result. So what is checked once
//! for a whole call holds for every loop in it. To keep it monotonic, the choice of rule depends
//! only on the node. A rule may give up and return the node's constant range, but only if it would
//! do so for any wider inputs too.

mod floats;
mod integers;

use rustc_hash::FxHashMap;

use crate::Type;
use crate::ir::{Graph, Id, Interval, Op, Uses};
use crate::scalar::Arith;

/// Arithmetic that may wrap and is deeper than this is assumed to be a hash. It is not bounded
/// symbolically, since its bounds would be long and useless.
const MAX_WRAPPING_DEPTH: u32 = 32;
/// Remainders by constants up to this are taken to have every value, so that their regions are constant.
const SMALL_DIVISOR: i64 = 256;

impl Interval {
    /// The constant range of the node `id`, as an interval.
    pub(crate) fn range_of(graph: &mut Graph, id: Id) -> Self {
        let (low, high) = graph[id].range.ints();
        Self::constant(graph, low as i64, high as i64)
    }

    /// Intersects the interval with the constant range of `id`. Rules that can overshoot that range
    /// need this, because the simplifier may already have relied on the range to drop a `clamp`.
    fn within_range_of(self, graph: &mut Graph, id: Id) -> Self {
        let range = Self::range_of(graph, id);
        Self { min: graph.max(self.min, range.min), max: graph.min(self.max, range.max) }
    }

    /// This interval where all `conditions` hold, and otherwise the constant range of `id`.
    fn or_range_of(
        self,
        graph: &mut Graph,
        id: Id,
        conditions: impl IntoIterator<Item = Id>,
    ) -> Self {
        let holds = graph.all(conditions);
        let (own, any) = (self.within_range_of(graph, id), Self::range_of(graph, id));
        Self {
            min: graph.choose(holds, own.min, any.min),
            max: graph.choose(holds, own.max, any.max),
        }
    }
}

/// Whether `id` is an index, or an integer so far within 64 bits that its bounds can be added up.
fn is_moderate(graph: &Graph, id: Id) -> bool {
    let (node, (low, high)) = (&graph[id], graph[id].range.ints());
    node.is_index() || (node.ty.is_int() && low.abs().max(high) <= 1 << 62)
}

/// Bounds expressions, given the intervals of some symbols.
#[derive(Debug)]
pub(crate) struct Intervals {
    /// The kinds of symbol that vary. Anything read from memory always counts as varying.
    varying: Uses,
    /// The given intervals of the symbols, and those of the nodes that have been bounded so far.
    known: FxHashMap<Id, Interval>,
}

impl Intervals {
    pub(crate) fn new(varying: Uses, symbols: impl IntoIterator<Item = (Id, Interval)>) -> Self {
        Self { varying: varying | Uses::MEMORY, known: symbols.into_iter().collect() }
    }

    /// Bounds an index, or an integer value that [`is_moderate`].
    pub(crate) fn of(&mut self, graph: &mut Graph, id: Id) -> Interval {
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let node = &graph[id];
        let interval = match node.uses.any(self.varying) {
            false if node.is_index() => return Interval::point(id),
            false if node.ty == Type::I32 => {
                Some(Interval::point(graph.exact_index(id).unwrap_or_else(|| graph.widen(id))))
            }
            false if node.range.fits(Type::I32) && node.ty.is_int() => {
                let narrow = graph.cast(id, Type::I32);
                Some(Interval::point(graph.widen(narrow)))
            }
            _ => self.by_operands(graph, id),
        };
        let interval = interval.unwrap_or_else(|| Interval::range_of(graph, id));
        self.known.insert(id, interval);
        interval
    }

    /// Bounds `id` from the intervals of its operands, or returns `None` if no rule applies.
    fn by_operands(&mut self, graph: &mut Graph, id: Id) -> Option<Interval> {
        let node = graph[id].clone();
        let first = *node.operands.first()?;
        match node.op {
            Op::Sum(constant) => {
                let terms: Vec<_> =
                    node.operands.iter().copied().zip(node.coefficients.iter().copied()).collect();
                Some(self.sum(graph, constant, &terms))
            }
            Op::Widen => Some(self.of(graph, first)),
            Op::Index(Arith::Select) | Op::Arith(Arith::Select) => Some(
                self.of(graph, node.operands[1]).union(self.of(graph, node.operands[2]), graph),
            ),
            Op::Index(op) => self.binary(graph, op, first, node.operands[1]),
            Op::Arith(Arith::Cast) if graph[first].ty.is_float() => self.of_float(graph, id),
            Op::Arith(op) => self.of_integer(graph, id, op),
            _ => None,
        }
    }

    fn sum(&mut self, graph: &mut Graph, constant: i64, terms: &[(Id, i64)]) -> Interval {
        let ends = terms.iter().map(|&(term, scale)| {
            let Interval { min, max } = self.of(graph, term);
            if scale > 0 { ((min, scale), (max, scale)) } else { ((max, scale), (min, scale)) }
        });
        let (lows, highs): (Vec<_>, Vec<_>) = ends.unzip();
        Interval { min: graph.sum(constant, &lows), max: graph.sum(constant, &highs) }
    }

    fn binary(&mut self, graph: &mut Graph, op: Arith, left: Id, right: Id) -> Option<Interval> {
        let constant =
            graph.as_int(right).or_else(|| graph.as_const(right).map(|value| value.int() as i64));
        let (a, b) = (self.of(graph, left), self.of(graph, right));
        let magnitude = |graph: &mut Graph, of: Interval| {
            let negated = graph.sum(0, &[(of.min, -1)]);
            graph.max(of.max, negated)
        };
        Some(match (op, constant) {
            (Arith::Add, _) => self.sum(graph, 0, &[(left, 1), (right, 1)]),
            (Arith::Sub, _) => self.sum(graph, 0, &[(left, 1), (right, -1)]),
            (Arith::Mul, Some(scale)) => self.sum(graph, 0, &[(left, scale)]),
            (Arith::Min | Arith::Max, _) | (Arith::Div, Some(1..)) => Interval {
                min: graph.index_op(op, a.min, b.min),
                max: graph.index_op(op, a.max, b.max),
            },
            (Arith::Mul, _) => {
                let corners = [(a.min, b.min), (a.min, b.max), (a.max, b.min), (a.max, b.max)]
                    .map(|(a, b)| Interval::point(graph.mul(a, b)));
                corners.into_iter().reduce(|hull, corner| hull.union(corner, graph))?
            }
            // For one divisor, of either sign, the quotient is monotonic.
            (Arith::Div, _) if !graph[right].uses.any(self.varying) && b.min == b.max => {
                let [first, last] =
                    [a.min, a.max].map(|end| Interval::point(graph.index_op(op, end, b.min)));
                first.union(last, graph)
            }
            (Arith::Div, _) => {
                let max = magnitude(graph, a);
                Interval { min: graph.sum(0, &[(max, -1)]), max }
            }
            (Arith::Rem, _) => {
                let divisor = magnitude(graph, b);
                let zero = graph.int(0);
                let last = graph.offset(divisor, -1);
                let any = Interval { min: zero, max: graph.max(last, zero) };
                let is_small = graph[right].range.ints().1 <= SMALL_DIVISOR.into();
                if is_small || b.min != b.max || graph[right].uses.any(self.varying) {
                    return Some(any);
                }
                // The remainder rises with its operand until the quotient changes.
                let [first, last] =
                    [a.min, a.max].map(|end| graph.index_op(Arith::Div, end, divisor));
                let is_one_period = graph.at_most(last, first);
                let [min, max] = [a.min, a.max].map(|end| graph.index_op(op, end, divisor));
                Interval {
                    min: graph.choose(is_one_period, min, any.min),
                    max: graph.choose(is_one_period, max, any.max),
                }
            }
            _ => return None,
        })
    }
}
