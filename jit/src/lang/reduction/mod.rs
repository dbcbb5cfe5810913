//! Reductions that run in vectors or in parallel along a reduced var.
//!
//! The loops of an update must keep their order. So before a pipeline is compiled, each such reduction
//! is rewritten into one whose loops are independent, and which has the same result.
//!
//! | file | job |
//! |---|---|
//! | `combiner` | Recognises the updates whose terms may be grouped in another way. |
//! | `marks` | [`Strips`], [`Row`] and [`Combiner`], which say how an update is grouped. |
//! | `replace` | Replaces parts of an expression. |
//! | `inline` | Makes an update of an inline reduction. |
//! | `factor` | Cuts an update into [`Strips`], and marks its [`Row`]. |

mod combiner;
mod factor;
mod inline;
mod marks;
mod replace;

use std::borrow::Cow;

pub(crate) use marks::{Combiner, Row, Strips};

use super::{Expr, Func, FuncDef, Pipeline, RDom, Var, select};
use crate::error::Result;
use crate::scalar::Arith;

impl Pipeline {
    /// Lets float sums, products, minima and maxima over `domain` be vectorized and made parallel along
    /// its vars. Those of integers always can be, and so can an [`argmin`](Self::argmin).
    ///
    /// This is part of the algorithm. It replaces the domain's order by a fixed grouping, so results
    /// still do not depend on the schedule, the target or the number of threads. Sums usually become more
    /// accurate. The manual gives the grouping.
    pub fn regroup(&mut self, domain: RDom) {
        self.own_domain_mut(domain.0).into_iter().for_each(|domain| domain.is_regrouped = true);
    }

    /// Defines a func over `vars` whose tuple is the point of `domain` where `value` is least, followed
    /// by that value. Its [`update(0)`](Func::update) does the search.
    ///
    /// Of equal values the first wins, and NaNs are passed over. If nothing is found, the tuple is the
    /// domain's first point and the type's greatest value.
    pub fn argmin(
        &mut self,
        name: impl Into<String>,
        vars: impl AsRef<[Var]>,
        domain: RDom,
        value: impl Into<Expr>,
    ) -> Func {
        self.search(Arith::Min, name.into(), vars.as_ref(), domain, &value.into())
    }

    /// As [`argmin`](Self::argmin), for the greatest value.
    pub fn argmax(
        &mut self,
        name: impl Into<String>,
        vars: impl AsRef<[Var]>,
        domain: RDom,
        value: impl Into<Expr>,
    ) -> Func {
        self.search(Arith::Max, name.into(), vars.as_ref(), domain, &value.into())
    }

    fn search(&mut self, op: Arith, name: String, vars: &[Var], domain: RDom, key: &Expr) -> Func {
        let ranges = self.own_domain_mut(domain.0).map_or(&[][..], |domain| &domain.ranges);
        let mut first = Vec::from_iter(ranges.iter().map(|(min, _)| min.clone()));
        let dimensions = first.len();
        first.push(Expr::of(op.identity(key.ty())));
        let func = self.func(name, vars, first);
        let old = |part: usize| func.part(part, vars.to_vec());
        let is_better =
            if op == Arith::Min { key.lt(old(dimensions)) } else { key.gt(old(dimensions)) };
        let new =
            (0..dimensions).map(|dimension| domain.var(dimension).expr()).chain([key.clone()]);
        let values = new.enumerate().map(|(part, new)| select(&is_better, new, old(part)));
        self.update(func, vars.to_vec(), Vec::from_iter(values));
        func
    }

    /// Whether an update can be vectorized and made parallel along the vars that it reduces: `None` if not,
    /// and otherwise whether it must first be regrouped.
    pub(crate) fn can_factor(&self, def: &FuncDef, stage: usize) -> Option<bool> {
        let update = &def.definitions[stage];
        let combiner = combiner::Step { func: def.func, update }.combiner(self)?;
        Some(combiner.rounds(def) && !self.domains[update.domain?.index].is_regrouped)
    }

    /// The pipeline that is compiled for the calls in which these specializations hold, a bit for each.
    pub(crate) fn factored(&self, outputs: &[Func], holding: u64) -> Result<Cow<'_, Self>> {
        let mut pipeline = Cow::Borrowed(self);
        // The first specialization of a stage wins, so it is applied last.
        for (place, specialization) in self.specializations.iter().enumerate().rev() {
            if holding >> place & 1 == 1 && self.error.is_none() {
                let stage = specialization.stage;
                pipeline.to_mut().funcs[stage.func.index].definitions[stage.index].directives =
                    specialization.directives.clone();
            }
        }
        if self.domains.is_empty() {
            return Ok(pipeline);
        }
        let used = self.check(outputs)?;
        for &func in &used {
            for stage in 0..self.funcs[func].definitions.len() {
                inline::make_updates(&mut pipeline, func, stage)?;
            }
        }
        for func in used.into_iter().chain(self.funcs.len()..pipeline.funcs.len()) {
            for stage in 1..pipeline.funcs[func].definitions.len() {
                factor::factor(&mut pipeline, func, stage)?;
            }
        }
        Ok(pipeline)
    }

    /// The pipeline that is interpreted. It has the groupings of [`regroup`](Self::regroup), and no others.
    pub(crate) fn regrouped(&self, outputs: &[Func]) -> Result<Self> {
        let mut algorithm = self.clone();
        let stages = algorithm.funcs.iter_mut().flat_map(|def| &mut def.definitions);
        stages.for_each(|stage| stage.directives.clear());
        algorithm.check(outputs)?;
        Ok(algorithm.factored(outputs, 0)?.into_owned())
    }
}
