//! The loops of an update: a reduction along its own vars, or vectors of points inside the reduced loops.

use super::common::SHORT;
use super::nest::{BAND, Moves, Nest};
use crate::RDom;
use crate::advice::access::{self, bit};
use crate::advice::tile_in_place;
use crate::lang::Directive;
use crate::schedule::FIRST_DOMAIN_VAR;
use crate::tune::choices::Knob;
use crate::tune::draft::Draft;
use crate::tune::facts::extent;
use crate::tune::place::Site;

impl Draft<'_, '_> {
    pub(super) fn update(
        &mut self,
        nest: &mut Nest,
        site: &Site,
        vector: Option<usize>,
        is_shared: bool,
    ) {
        let ((func, stage), region) = (nest.stage, &site.region);
        let (pure, reads) = (self.pure_dimensions(nest.stage), self.reads(&self.work[&nest.stage]));
        let domain = self.def(func).definitions[stage].domain.map(RDom);
        let reduced = Vec::from_iter(self.reduced(nest.stage).zip(0..).map(|((symbol, _), it)| {
            (domain.expect("it has vars").var(it), Moves::Reduced(symbol), 1)
        }));
        let reduced_vars = Vec::from_iter(reduced.iter().map(|it| it.0));
        let natural =
            [reduced_vars.clone(), pure.iter().map(|&it| nest.vars[it]).collect()].concat();
        let scatters = self.facts.funcs[func].stages[stage].scatters;
        let vector = vector.filter(|it| pure.contains(it) && extent(region[*it]) > 1);
        let longest = pure
            .iter()
            .copied()
            .max_by_key(|&it| extent(region[it]))
            .filter(|&it| extent(region[it]) >= SHORT);
        let moves_point = pure.len() < region.len()
            && !scatters
            && access::vars_of(
                &self.facts.graph,
                self.facts.funcs[func].stages[stage].writes.iter().copied(),
            ) >> FIRST_DOMAIN_VAR
                != 0;
        let along = |&(_, first): &(RDom, u64)| {
            !moves_point
                && vector.is_none_or(|it| {
                    scatters || access::is_along_rows(&reads, first, bit(it as u32))
                })
        };
        if let Some((domain, _)) = self.reduction(nest.stage).filter(along) {
            nest.directives
                .extend(longest.filter(|_| is_shared).map(|it| Directive::Parallel(nest.vars[it])));
            // A regrouped reduction is cut into strips in any case, which takes the loops from the producers.
            if !self.pipeline.domains[domain.0.index].is_regrouped
                && (!is_shared || longest.is_some())
            {
                nest.loops.extend(Vec::from_iter(pure.iter().map(|&it| nest.over(it))));
            }
            return self.along_rows(nest, domain, is_shared && longest.is_none());
        }
        let is_regrouped = domain.is_some_and(|it| self.pipeline.domains[it.0.index].is_regrouped);
        if is_regrouped && self.facts.pipeline.can_factor(self.def(func), stage).is_some() {
            nest.directives.extend(vector.map(|it| {
                Directive::Vectorize(nest.vars[it], self.facts.given.target.lanes::<f32>())
            }));
            return nest.directives.extend(
                longest
                    .filter(|&it| is_shared && Some(it) != vector)
                    .map(|it| Directive::Parallel(nest.vars[it])),
            );
        }
        if let Some([column, row]) =
            self.product_dimensions(func).filter(|it| it.iter().all(|&it| extent(region[it]) >= 8))
        {
            let lanes = access::tile_of_sums(self.facts.given.target).0
                * self.facts.given.target.lanes::<f32>();
            nest.directives = tile_in_place(
                self.def(func),
                [column, row].map(|it| nest.vars[it]),
                &reduced_vars,
                lanes,
            );
            return nest
                .directives
                .extend(is_shared.then_some(Directive::Parallel(nest.vars[row])));
        }

        let [unrolled, inside, rest] = self.sort_dimensions(
            nest.stage,
            site,
            pure.iter().copied().filter(|&it| Some(it) != vector).collect(),
        );
        let mut inner = Vec::from_iter(unrolled.iter().map(|&it| nest.vars[it]));
        let is_strided = vector.is_some_and(|it| {
            !reduced.is_empty()
                && access::is_along_rows(&reads, bit(FIRST_DOMAIN_VAR), bit(it as u32))
        });
        let mut bands = None;
        if let Some(vector) = vector {
            let lanes = if scatters { 1 } else { self.lanes(nest.stage, region, vector) };
            let has_rows = rest.first().is_some_and(|&it| extent(region[it]) >= SHORT);
            let usual = if is_strided {
                lanes.into()
            } else if is_shared && !has_rows {
                256
            } else {
                0
            };
            let widths = [usual, 0, lanes.into(), 4 * i64::from(lanes), 256]
                .map(|it| if it < extent(region[vector]) && it > 1 { it } else { 0 });
            let width = self.choices.choose((func, Knob::Order(stage)), widths);
            bands = (width > 0).then(|| nest.split(vector, BAND, width));
            inner.push(nest.vars[vector]);
            nest.loops.extend(reduced.iter().copied());
            nest.loops.extend(Vec::from_iter(
                bands.into_iter().chain(inside.iter().chain(&rest).map(|&it| nest.over(it))),
            ));
            nest.reorder(&inner, &natural);
            nest.directives
                .extend((lanes > 1).then_some(Directive::Vectorize(nest.vars[vector], lanes)));
        } else {
            nest.loops.extend(reduced.iter().copied());
            nest.loops.extend(Vec::from_iter(inside.iter().chain(&rest).map(|&it| nest.over(it))));
            nest.reorder(&inner, &natural);
        }
        nest.directives.extend(
            unrolled.iter().map(|&it| Directive::Unroll(nest.vars[it], extent(region[it]) as u32)),
        );
        if let Some(&first) = reduced_vars.first() {
            let terms = self.choices.choose(
                (func, Knob::TermsTogether(stage)),
                [if is_strided || vector.is_none() { 4 } else { 1 }, 1, 2, 4],
            );
            if terms > 1 {
                nest.directives.push(Directive::Unroll(first, terms as u32));
                nest.loops[0].2 = terms;
            }
        }
        if is_shared {
            let first = reduced.len()
                + if bands.is_some() {
                    0
                } else {
                    inside.len().min(nest.loops.len() - reduced.len())
                };
            self.share(nest, first.min(nest.loops.len()), region);
        }
    }
}
