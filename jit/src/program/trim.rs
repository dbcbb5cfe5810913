//! Shrinks a reduction domain to the box in which its predicate can hold.

use super::limits::limits_of;
use crate::ir::{Graph, Id, Interval, Op};

/// Returns `domain`, shrunk by the linear limits that `predicate` puts on its vars. Adds to
/// `must_fit` the indices that must then not wrap.
pub(super) fn trim(
    graph: &mut Graph,
    domain: &[(u32, Interval)],
    predicate: Id,
    must_fit: &mut Vec<Id>,
) -> Vec<(u32, Interval)> {
    let mut limits = limits_of(graph, predicate, true);
    // A limit on several vars gains from those on each of them.
    limits.sort_by_key(|limit| {
        graph.linear(limit.index).terms.iter().filter(|term| !graph.is_fixed(term.0)).count()
    });
    let mut trimmed = domain.to_vec();
    for limit in limits {
        let before = trimmed.clone();
        for place in 0..trimmed.len() {
            trimmed[place].1 =
                narrow(graph, &trimmed, place, limit.index).unwrap_or(trimmed[place].1);
        }
        must_fit.extend(limit.must_fit.into_iter().filter(|_| trimmed != before));
    }
    trimmed
}

/// The part of the range at `place` in `domain` in which `index <= 0` can hold, if `index` is linear.
fn narrow(
    graph: &mut Graph,
    domain: &[(u32, Interval)],
    place: usize,
    index: Id,
) -> Option<Interval> {
    let (own, mut range) = domain[place];
    let mut linear = graph.linear(index);
    let own = linear.terms.iter().position(|&(term, _)| graph[term].op == Op::Var(own))?;
    let (_, scale) = linear.terms.remove(own);
    // Each other var is put at the end that leaves the most room.
    for (term, scale) in linear.terms.iter_mut().filter(|(term, _)| !graph.is_fixed(*term)) {
        let (_, other) = domain.iter().find(|&&(var, _)| graph[*term].op == Op::Var(var))?;
        *term = if *scale > 0 { other.min } else { other.max };
    }
    let rest = graph.sum(linear.constant, &linear.terms);
    // An end moves at most one past the other, so it stays within the limits on coordinates.
    let end = graph.solve(scale, rest);
    if scale > 0 {
        let before_first = graph.offset(range.min, -1);
        let end = graph.max(end, before_first);
        range.max = graph.min(range.max, end);
    } else {
        let after_last = graph.offset(range.max, 1);
        let end = graph.min(end, after_last);
        range.min = graph.max(range.min, end);
    }
    Some(range)
}
