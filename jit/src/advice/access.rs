//! How a stage's reads move with its vars, which decides what to vectorize and what to tile.

use crate::ir::{Graph, Id, Op, Uses};
use crate::lang::{Callee, FuncDef, Handle, Kind};
use crate::schedule::FIRST_DOMAIN_VAR;
use crate::{Expr, Pipeline, RDom, Target, Type};

/// A func or input that is read, with the vars that each of its coordinates depends on, a bit for each.
/// The densest dimension comes first.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub(crate) callee: Callee,
    vars: Vec<u64>,
}

/// The bit of the var `var`. Those of all inline reductions share the last one.
pub(crate) fn bit(var: u32) -> u64 {
    1 << var.min(2 * FIRST_DOMAIN_VAR)
}

/// The bit that stands for any var of an inline reduction.
pub(crate) const INLINE: u64 = 1 << (2 * FIRST_DOMAIN_VAR);

/// The vars that `roots` depend on.
pub(crate) fn vars_of(graph: &Graph, roots: impl IntoIterator<Item = Id>) -> u64 {
    let nodes = graph.reachable(roots, |node| node.uses.any(Uses::VARS));
    nodes
        .into_iter()
        .fold(0, |vars, id| if let Op::Var(var) = graph[id].op { vars | bit(var) } else { vars })
}

impl Read {
    /// `dimensions` has the coordinates at which each dimension is read, the densest first.
    pub(crate) fn new<'a>(
        graph: &Graph,
        callee: Callee,
        dimensions: impl Iterator<Item = &'a [Id]>,
    ) -> Self {
        // A plane that data picks says nothing about which way the loops should go.
        let vars = |(dimension, at): (usize, &[Id])| {
            vars_of(
                graph,
                at.iter()
                    .copied()
                    .filter(|&at| dimension == 0 || !graph[at].uses.any(Uses::MEMORY)),
            )
        };
        Self { callee, vars: dimensions.enumerate().map(vars).collect() }
    }

    pub(crate) fn moves_with(&self, vars: u64) -> bool {
        self.vars.iter().any(|own| own & vars != 0)
    }

    /// Whether `vars` move it along its densest dimension and no other.
    pub(crate) fn is_dense_in(&self, vars: u64) -> bool {
        self.moves_with(vars) && self.vars[1..].iter().all(|own| own & vars == 0)
    }

    pub(crate) fn is_strided_in(&self, vars: u64) -> bool {
        self.moves_with(vars) && !self.is_dense_in(vars)
    }
}

/// Whether a reduction reads more densely along `reduced` than along `pure`, as a sum along a row does.
pub(crate) fn is_along_rows(reads: &[Read], reduced: u64, pure: u64) -> bool {
    let own = || reads.iter().filter(|read| read.moves_with(reduced));
    own().any(|read| read.is_dense_in(reduced)) && !own().any(|read| read.is_dense_in(pure))
}

/// Whether a sum over `reduced` has one operand that a column of points shares, and one that a row shares.
/// That is a matrix product, however it is written, and a tile of its sums needs far fewer loads.
pub(crate) fn is_product(reads: &[Read], reduced: u64, [column, row]: [u64; 2]) -> bool {
    let has = |own: u64, other: u64| {
        reads
            .iter()
            .any(|read| read.moves_with(reduced) && read.moves_with(own) && !read.moves_with(other))
    };
    has(column, row) && has(row, column)
}

/// The registers across and the rows of a tile of sums that leaves enough registers for its operands.
pub(crate) fn tile_of_sums(target: Target) -> (u32, u32) {
    (target.registers() / 8, 6)
}

/// The lanes in which to reduce a row of `ty`. Four totals at a time hide the latency of adding.
pub(crate) fn row_lanes(target: Target, ty: Type) -> u32 {
    (4 * target.lanes_of(ty)).min(crate::limits::LANES)
}

/// If the pure definition of `def` has inline reductions over just one domain and none inside another, that
/// domain, and whether it must be regrouped before it can be scheduled.
pub(crate) fn inline_domain(pipeline: &Pipeline, def: &FuncDef) -> Option<(RDom, bool)> {
    let mut found = Vec::<(Handle, bool, bool)>::new();
    Expr::visit(&def.definitions[0].values, |expr, around| {
        if let Kind::Reduce(_, domain) = expr.kind() {
            found.push((domain, expr.ty().is_float(), around.is_empty()));
        }
    });
    let (domain, ..) = *found.first()?;
    let rounds = found.iter().any(|it| it.1) && !pipeline.domains[domain.index].is_regrouped;
    found
        .iter()
        .all(|&(own, _, is_outermost)| own == domain && is_outermost)
        .then_some((RDom(domain), rounds))
}
