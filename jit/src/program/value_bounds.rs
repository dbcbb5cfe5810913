//! Bounds on the values that a func stores, for when they are used as coordinates.

use rustc_hash::FxHashSet;

use super::Stage;
use crate::ir::{Graph, Interval, Intervals, Op, Uses};
use crate::lang::Callee;
use crate::scalar::Arith;

/// Constant bounds from here on come from a type, or from the limit on coordinates.
const USELESS: i128 = 1 << 24;

/// Bounds on one `i32` part of the func `own`, which hold throughout a call, if there are any of use.
/// `of_other` gives those of the funcs that it copies from.
pub(super) fn value_bounds(
    graph: &mut Graph,
    (own, part): (Callee, u8),
    stages: &[Stage],
    of_other: &dyn Fn(Callee, u8) -> Option<Interval>,
) -> Option<Interval> {
    let mut hull = None::<Interval>;
    for stage in stages {
        let mut domains = Vec::new();
        for &(var, range) in &stage.domains {
            let max = graph.max(range.min, range.max);
            domains.push((graph.symbol(Op::Var(var)), Interval { max, ..range }));
        }
        let mut intervals = Intervals::new(Uses::VARS, domains);
        let mut pending = vec![stage.values[usize::from(part)]];
        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop() {
            let range = match graph[id].op {
                _ if !seen.insert(id) => continue,
                Op::Read(callee, read) if (callee, read) == (own, part) => continue,
                Op::Read(callee, read) => of_other(callee, read)?,
                Op::Arith(Arith::Select) => {
                    pending.extend(&graph[id].operands[1..]);
                    continue;
                }
                // A clamp's bounds are as good as any, and other arithmetic on data has none.
                Op::Arith(Arith::Min | Arith::Max | Arith::Rem) => intervals.of(graph, id),
                _ if graph[id].uses.any(Uses::MEMORY) => Interval::range_of(graph, id),
                _ => intervals.of(graph, id),
            };
            hull = Some(hull.map_or(range, |hull| hull.union(range, graph)));
        }
    }
    hull.filter(|hull| {
        graph[hull.min].range.ints().1 > -USELESS && graph[hull.max].range.ints().0 < USELESS
    })
}
