//! One stage's loops, as they are being chosen.

use crate::Var;
use crate::advice::unused_var;
use crate::lang::Directive;
use crate::tune::draft::StageId;

/// What one loop moves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moves {
    Dimension(usize),
    Reduced(u32),
}

/// One stage's directives, and the loops that they make at which other funcs can be computed.
pub(super) struct Nest {
    pub(super) stage: StageId,
    pub(super) vars: Vec<Var>,
    pub(super) directives: Vec<Directive>,
    /// Innermost first. Each has its var, what it moves, and by how much on each trip.
    pub(super) loops: Vec<(Var, Moves, i64)>,
}

impl Nest {
    pub(super) fn fresh(&self, names: [&'static str; 3]) -> Var {
        unused_var(names, |var| self.vars.contains(&var))
    }

    /// Splits a dimension, and returns the outer loop. The inner one keeps the dimension's var.
    pub(super) fn split(
        &mut self,
        dimension: usize,
        names: [&'static str; 3],
        factor: i64,
    ) -> (Var, Moves, i64) {
        let (var, outer) = (self.vars[dimension], self.fresh(names));
        self.directives.push(Directive::Split { var, outer, inner: var, factor: factor as u32 });
        (outer, Moves::Dimension(dimension), factor)
    }

    pub(super) fn over(&self, dimension: usize) -> (Var, Moves, i64) {
        (self.vars[dimension], Moves::Dimension(dimension), 1)
    }

    /// Orders the loops: `inner`, and then those at which funcs can be computed. It says nothing if that is
    /// their `natural` order.
    pub(super) fn reorder(&mut self, inner: &[Var], natural: &[Var]) {
        let order = Vec::from_iter(inner.iter().copied().chain(self.loops.iter().map(|it| it.0)));
        let mut made = natural.to_vec();
        for directive in &self.directives {
            if let Directive::Split { var, outer, inner, .. } = *directive
                && let Some(place) = made.iter().position(|&it| it == var)
            {
                made.splice(place..=place, [inner, outer]);
            }
        }
        self.directives.extend((order != made).then_some(Directive::Reorder(order)));
    }
}

pub(super) const STRIP: [&str; 3] = ["strip", "strip2", "strip3"];
pub(super) const BAND: [&str; 3] = ["band", "band2", "band3"];
