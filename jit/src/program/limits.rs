//! What a condition says about coordinates and about integer data.

use smallvec::SmallVec;

use crate::Type;
use crate::ir::{Graph, Id, Op, Uses};
use crate::scalar::Arith;

/// The knowledge that `index <= 0`, where the index depends on vars but not on data.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Limit {
    pub(super) index: Id,
    /// The knowledge holds only if these indices fit `i32`.
    pub(super) must_fit: SmallVec<Id, 2>,
}

/// The knowledge that taking the `Min` or `Max` of `value` and the fixed `end` leaves the value as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ValueLimit {
    pub(super) value: Id,
    pub(super) op: Arith,
    pub(super) end: Id,
}

/// The comparisons that are settled when `condition` is as `holds` says, each with its outcome.
fn comparisons(graph: &Graph, condition: Id, holds: bool) -> Vec<(Id, bool)> {
    const MOST: usize = 64;
    let (mut pending, mut found) = (vec![(condition, holds)], Vec::new());
    while let Some((id, holds)) = pending.pop().filter(|_| found.len() < MOST) {
        match (graph[id].op, holds) {
            (Op::Arith(Arith::Not), _) => pending.push((graph[id].operands[0], !holds)),
            (Op::Arith(Arith::And), true) | (Op::Arith(Arith::Or), false) => {
                pending.extend(graph[id].operands.iter().map(|&operand| (operand, holds)))
            }
            _ => found.push((id, holds)),
        }
    }
    found
}

/// What a comparison of integers with this outcome means, as entries `(a, b, gap)` for `a + gap <= b`.
fn orders(graph: &Graph, (id, holds): (Id, bool)) -> SmallVec<(Id, Id, i64), 2> {
    let (Op::Arith(op), &[a, b]) = (graph[id].op, &graph[id].operands[..]) else {
        return SmallVec::new();
    };
    let orders: &[_] = match (op, holds) {
        _ if !graph[a].ty.is_int() => &[],
        (Arith::Lt | Arith::Le, true) => &[(a, b, (op == Arith::Lt).into())],
        (Arith::Lt | Arith::Le, false) => &[(b, a, (op == Arith::Le).into())],
        (Arith::Eq, true) => &[(a, b, 0), (b, a, 0)],
        _ => &[],
    };
    orders.into()
}

/// The `i32` `value` as an index, if it is a short, linear function of vars. It is right unless it wraps.
fn affine(graph: &mut Graph, value: Id, depth: u32) -> Option<Id> {
    if let Some(index) = graph.exact_index(value) {
        return Some(index);
    }
    let node = graph[value].clone();
    // A large factor is a hash's, which is meant to wrap.
    let factor =
        node.operands.last().and_then(|&last| i8::try_from(graph.as_const(last)?.int()).ok());
    let mut operand = |place: usize| affine(graph, node.operands[place], depth.checked_sub(1)?);
    let terms = match node.op {
        _ if node.ty != Type::I32 || node.uses.any(Uses::MEMORY) => return None,
        _ if !node.uses.any(Uses::VARS) => return Some(graph.widen(value)),
        Op::Arith(Arith::Add) => vec![(operand(0)?, 1), (operand(1)?, 1)],
        Op::Arith(Arith::Sub) => vec![(operand(0)?, 1), (operand(1)?, -1)],
        Op::Arith(Arith::Neg) => vec![(operand(0)?, -1)],
        Op::Arith(Arith::Mul) => vec![(operand(0)?, factor?.into())],
        _ => return None,
    };
    Some(graph.sum(0, &terms))
}

/// The limits on coordinates that apply where `condition` is as `holds` says.
pub(super) fn limits_of(graph: &mut Graph, condition: Id, holds: bool) -> Vec<Limit> {
    const DEPTH: u32 = 6;
    let mut limits = Vec::new();
    for (id, holds) in comparisons(graph, condition, holds) {
        if graph[id].op == (Op::AtMostZero { likely: false }) {
            let index = graph[id].operands[0];
            let index = if holds { index } else { graph.sum(1, &[(index, -1)]) };
            limits.push(Limit { index, must_fit: SmallVec::new() });
        }
        for (a, b, gap) in orders(graph, (id, holds)) {
            if let (Some(a), Some(b)) = (affine(graph, a, DEPTH), affine(graph, b, DEPTH)) {
                let index = graph.sum(gap, &[(a, 1), (b, -1)]);
                let must_fit = [a, b].into_iter().filter(|&it| !graph[it].range.fits(Type::I32));
                limits.push(Limit { index, must_fit: must_fit.collect() });
            }
        }
    }
    limits.retain(|limit| {
        let uses = graph[limit.index].uses;
        uses.any(Uses::VARS) && !uses.any(Uses::MEMORY)
    });
    limits
}

/// The limits on integer data that apply where `condition` is as `holds` says. Data that is narrow enough
/// to be a coordinate as it is gets none.
pub(super) fn value_limits_of(graph: &mut Graph, condition: Id, holds: bool) -> Vec<ValueLimit> {
    let comparisons = comparisons(graph, condition, holds);
    let orders = Vec::from_iter(comparisons.into_iter().flat_map(|it| orders(graph, it)));
    let limit = |(a, b, gap): (Id, Id, i64)| {
        let (value, op, end, step) = match (graph.is_fixed(a), graph.is_fixed(b)) {
            (false, true) => (a, Arith::Min, b, Arith::Sub),
            (true, false) => (b, Arith::Max, a, Arith::Add),
            _ => return None,
        };
        let (low, high) = graph[value].range.ints();
        (high - low > u16::MAX.into()).then(|| {
            let gap = graph.number(graph[end].ty, gap.into());
            ValueLimit { value, op, end: graph.binary(step, end, gap) }
        })
    };
    orders.into_iter().filter_map(limit).collect()
}
