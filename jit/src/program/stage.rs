//! One definition of a func, as IR.

use stagelight::profile::Inlined;

use crate::ir::{Graph, Id, Interval, Op};
use crate::lang::{Callee, Combiner};
use crate::schedule::Loops;

/// One definition, in terms of [`Op::Var`](crate::ir::Op::Var).
#[derive(Debug)]
pub(crate) struct Stage {
    /// The indices of the point that it writes.
    pub(crate) coordinates: Vec<Id>,
    /// The value that it writes to each part of the func.
    pub(crate) values: Vec<Id>,
    /// The vars of its reduction domain and of inline reductions, with their ranges.
    pub(crate) domains: Vec<(u32, Interval)>,
    /// The vars of its reduction domain, with the part of their ranges in which the domain's predicate
    /// can hold. Its loops cover only that.
    pub(crate) trimmed_domain: Vec<(u32, Interval)>,
    /// The reduction var of which each value of the func's last var covers a strip, and a strip's length.
    pub(crate) strips: Option<(u32, Id)>,
    pub(crate) row: Option<RowLoop>,
    /// Each func or input that it reads, with the distinct coordinates in each dimension.
    pub(crate) reads: Vec<(Callee, Vec<Vec<Id>>)>,
    /// Whether a select or an inline reduction may leave some of those reads unused for a whole call.
    pub(crate) has_fixed_guards: bool,
    /// Indices that stand for `i32` values, and so must not leave that range.
    pub(crate) must_fit: Vec<Id>,
    /// The funcs that were inlined into it, as the profile describes them, each with its copies' values and
    /// its index in the pipeline.
    pub(crate) inlined: Vec<(Inlined, Vec<Id>, usize)>,
    pub(crate) loops: Loops,
}

/// A [`Row`](crate::lang::Row), as IR. Its var is not among those of the stage's loops.
#[derive(Debug)]
pub(crate) struct RowLoop {
    pub(crate) var: u32,
    pub(crate) lanes: u32,
    pub(crate) combiner: Combiner,
    /// For a search, the condition under which a point replaces the best so far.
    pub(crate) takes: Id,
}

impl Stage {
    /// The condition that its loops have any trips.
    pub(crate) fn has_points(&self, graph: &mut Graph) -> Id {
        let ranges =
            self.trimmed_domain.iter().map(|&(_, range)| graph.at_most(range.min, range.max));
        let conditions = Vec::from_iter(ranges);
        graph.all(conditions)
    }

    /// The range that the loops over `var` cover, when the stage computes `region` and its outermost loop
    /// is at `depth`. That loop is the one over strips, if there are any.
    pub(crate) fn range_of(
        &self,
        graph: &mut Graph,
        var: u32,
        region: &[Interval],
        depth: u8,
    ) -> Interval {
        let own = self.trimmed_domain.iter().find(|(own, _)| *own == var);
        let whole = own.map_or_else(|| region[var as usize], |&(_, range)| range);
        let Some((_, length)) = self.strips.filter(|&(cut, _)| cut == var) else { return whole };
        let strips = region[region.len() - 1];
        let counter =
            if strips.min == strips.max { graph.int(0) } else { graph.symbol(Op::Loop(depth)) };
        let strip = graph.add(strips.min, counter);
        let before = graph.mul(strip, length);
        let min = graph.add(whole.min, before);
        let end = graph.sum(-1, &[(min, 1), (length, 1)]);
        Interval { min, max: graph.min(end, whole.max) }
    }
}
