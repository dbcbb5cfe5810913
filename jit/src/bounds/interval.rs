//! Interval arithmetic on indices.
//!
//! The arithmetic is monotonic: narrower inputs never give a wider result. So what is checked once
//! for a whole call holds for every loop in it. To keep it monotonic, the choice of rule depends
//! only on the node. A rule may give up and return the whole range of `i32`, but only if it would
//! do so for any wider inputs too.

use rustc_hash::FxHashMap;

use crate::Type;
use crate::ir::{Graph, Id, Interval, Node, Op, Uses};
use crate::scalar::Arith;

/// Arithmetic that may wrap and is deeper than this is assumed to be a hash. It is not bounded
/// symbolically, since its bounds would be long and useless.
const MAX_WRAPPING_DEPTH: u32 = 32;

impl Interval {
    /// The constant range of the node `id`, as an interval.
    fn range_of(graph: &mut Graph, id: Id) -> Self {
        let (low, high) = graph[id].range.ints();
        Self::constant(graph, low as i64, high as i64)
    }

    /// Intersects the interval with the constant range of `id`. Rules that can overshoot that range
    /// need this, because the simplifier may already have relied on the range to drop a `clamp`.
    fn within_range_of(self, graph: &mut Graph, id: Id) -> Self {
        let range = Self::range_of(graph, id);
        Self { min: graph.max(self.min, range.min), max: graph.min(self.max, range.max) }
    }

    fn any_i32(graph: &mut Graph) -> Self {
        Self::constant(graph, i32::MIN.into(), i32::MAX.into())
    }

    /// This interval where both `conditions` hold, and otherwise the whole range of `i32`.
    fn or_any_i32(self, graph: &mut Graph, conditions: [Id; 2]) -> Self {
        let holds = graph.all(conditions);
        let any = Self::any_i32(graph);
        Self {
            min: graph.choose(holds, self.min, any.min),
            max: graph.choose(holds, self.max, any.max),
        }
    }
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

    /// Bounds an index, or an integer value of at most 32 bits.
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
            Op::Arith(Arith::Cast) if graph[first].ty.is_float() && node.ty == Type::I32 => {
                Some(self.of_float(graph, first)?.within_range_of(graph, id))
            }
            Op::Arith(Arith::Cast) => {
                let from = &graph[first];
                let is_exact = from.is_index() || (from.ty.is_int() && from.ty.bits() <= 32);
                (is_exact && from.range.fits(node.ty)).then(|| self.of(graph, first))
            }
            Op::Index(Arith::Select) | Op::Arith(Arith::Select) => Some(
                self.of(graph, node.operands[1]).union(self.of(graph, node.operands[2]), graph),
            ),
            Op::Index(op) => self.binary(graph, op, first, node.operands[1]),
            Op::Arith(Arith::Shr) if node.ty == Type::I32 => {
                let amount = graph.as_const(node.operands[1])?.int().rem_euclid(32);
                let divisor = graph.int(1 << amount);
                let quotient = self.binary(graph, Arith::Div, first, divisor)?;
                Some(quotient.within_range_of(graph, id))
            }
            Op::Arith(op @ Arith::Div) if graph.never_wraps(id) => {
                Some(self.binary(graph, op, first, node.operands[1])?.within_range_of(graph, id))
            }
            Op::Arith(
                op @ (Arith::Add | Arith::Sub | Arith::Mul | Arith::Rem | Arith::Min | Arith::Max),
            ) if graph.never_wraps(id) => self.binary(graph, op, first, node.operands[1]),
            Op::Arith(op @ (Arith::Add | Arith::Sub | Arith::Mul))
                if node.ty == Type::I32 && node.depth <= MAX_WRAPPING_DEPTH =>
            {
                let exact = self.binary(graph, op, first, node.operands[1])?;
                let any = Interval::any_i32(graph);
                let fits = [graph.at_most(any.min, exact.min), graph.at_most(exact.max, any.max)];
                Some(exact.or_any_i32(graph, fits))
            }
            _ => None,
        }
    }

    /// Bounds a float once it is cast to `i32`.
    fn of_float(&mut self, graph: &mut Graph, id: Id) -> Option<Interval> {
        let ends = self.float_ends(graph, id)?;
        let [a, b] = ends.map(|end| {
            let whole = graph.cast(end, Type::I32);
            Interval::point(graph.widen(whole))
        });
        // If the float is NaN anywhere between the ends, then either an end is NaN too, or the ends
        // are opposite infinities, which already span every `i32`.
        let are_numbers = ends.map(|end| graph.arith(Arith::Eq, Type::Bool, &[end, end]));
        Some(a.union(b, graph).or_any_i32(graph, are_numbers))
    }

    /// If the float `id` is a monotonic function of one varying integer, returns its values at the
    /// two ends of that integer's interval. They may be in either order. Rounding preserves
    /// monotonicity.
    fn float_ends(&mut self, graph: &mut Graph, id: Id) -> Option<[Id; 2]> {
        let Node { op: Op::Arith(op), ty, mut operands, .. } = graph[id].clone() else {
            return None;
        };
        let mut moving =
            (0..operands.len()).filter(|&place| graph[operands[place]].uses.any(self.varying));
        let (Some(place), None) = (moving.next(), moving.next()) else { return None };
        let from = graph[operands[place]].ty;
        let ends = match (op, place) {
            (Arith::Cast, _) if from.is_int() && from.bits() <= 32 => {
                let Interval { min, max } = self.of(graph, operands[place]);
                [min, max]
            }
            (Arith::Cast, _) if !from.is_float() => return None,
            (
                Arith::Cast | Arith::Neg | Arith::Add | Arith::Sub | Arith::Mul | Arith::MulAdd,
                _,
            )
            | (Arith::Floor | Arith::Ceil | Arith::Round | Arith::Trunc | Arith::Div, 0) => {
                self.float_ends(graph, operands[place])?
            }
            _ => return None,
        };
        Some(ends.map(|end| {
            operands[place] = end;
            graph.arith(op, ty, &operands)
        }))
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
                Interval { min: zero, max: graph.max(last, zero) }
            }
            _ => return None,
        })
    }
}
