//! Shrinks a reduction domain to the box in which its predicate can hold.

use crate::ir::{Graph, Id, Interval, Op, Uses};
use crate::scalar::Arith;

/// Returns `domain` with every limit applied that `predicate` puts on a single var.
pub(super) fn trim(
    graph: &mut Graph,
    domain: &[(u32, Interval)],
    predicate: Id,
) -> Vec<(u32, Interval)> {
    let mut trimmed = domain.to_vec();
    let mut conditions = vec![predicate];
    while let Some(condition) = conditions.pop() {
        match graph[condition].op {
            Op::Arith(Arith::And) => conditions.extend(&graph[condition].operands),
            Op::AtMostZero { .. } => {
                let index = graph[condition].operands[0];
                trimmed.iter_mut().for_each(|(var, range)| limit(graph, *var, range, index));
            }
            _ => {}
        }
    }
    trimmed
}

/// Narrows the `range` of `var` to where `index <= 0`, if `index` depends on that var alone.
fn limit(graph: &mut Graph, var: u32, range: &mut Interval, index: Id) {
    let var = graph.symbol(Op::Var(var));
    let terms = graph.linear(index).terms;
    let Some(&(_, scale)) = terms.iter().find(|&&(term, _)| term == var) else { return };
    let rest = graph.sum(0, &[(index, 1), (var, -scale)]);
    if graph[rest].uses.any(Uses::VARS | Uses::MEMORY) {
        return;
    }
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
}
