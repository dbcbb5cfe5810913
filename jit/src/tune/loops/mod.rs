//! The rules for a func's own loops, with a file for each kind of stage.

mod common;
mod nest;
mod product;
mod pure;
mod update;

use nest::{Moves, Nest};

use crate::lang::Directive;
use crate::tune::choices::Knob;
use crate::tune::draft::{CHANNELS, Draft, Level};
use crate::tune::facts::{Region, Source, extent};
use crate::tune::place::Site;

/// A stage that takes fewer cycles than this in a call is left as it is.
const NEGLIGIBLE: f64 = 200.0;
/// A stage must take this many cycles to be worth sharing among threads.
const WORTH_SHARING: f64 = 30_000.0;
impl Draft<'_, '_> {
    pub(super) fn make_loops(&mut self, func: usize, site: &Site) {
        let vector = self.vector_dimension(func, site);
        let tile =
            self.tiles.get(&func).copied().filter(|tile| site.path.last() == Some(&tile.level));
        let cycles = self.cycles(func, &site.region);
        // Producers that are computed in its loops are shared too.
        let has_producers =
            self.work[&(func, 0)].reads.keys().any(|source| matches!(source, Source::Func(_)));
        let with_producers = if has_producers { 3.0 * cycles } else { cycles };
        let is_shared =
            site.path.is_empty() && self.facts.given.threads > 1 && with_producers > WORTH_SHARING;
        for stage in 0..self.facts.funcs[func].stages.len() {
            let vars = self.def(func).vars.clone();
            let mut nest =
                Nest { stage: (func, stage), vars, directives: Vec::new(), loops: Vec::new() };
            let work = self.work[&nest.stage].clone();
            let product = (stage == 0).then(|| self.product_under(func, &work)).flatten();
            let product = product.filter(|&(sums, _)| {
                self.hosts[&sums].len() == 1 && !self.facts.funcs[sums].is_output
            });
            match (tile, product) {
                _ if cycles * site.times < NEGLIGIBLE => {}
                (Some(tile), _) => self.sums(&mut nest, tile),
                (None, Some(product)) => self.around_sums(&mut nest, site, product, is_shared),
                (None, None) if stage == 0 => self.pure(&mut nest, site, vector, is_shared),
                (None, None) => self.update(&mut nest, site, vector, is_shared),
            }
            self.add_levels(&nest, site);
            self.pipeline.funcs[func].definitions[stage].directives = nest.directives;
        }
    }

    /// Chooses the dimension to vectorize, and stores the func with that one densest if it is not the usual one.
    fn vector_dimension(&mut self, func: usize, site: &Site) -> Option<usize> {
        let (usual, own) = (self.long_dimension(func)?, &self.facts.funcs[func]);
        let others = (0..own.region.len())
            .filter(|&it| !own.is_output && (CHANNELS + 1..=64).contains(&extent(site.region[it])));
        let chosen = self.choices.choose(
            (func, Knob::VectorDimension),
            [usual].into_iter().chain(others).map(|it| it as i64),
        ) as usize;
        if chosen != usual {
            let order = &mut self.pipeline.funcs[func].schedule.storage_order;
            order.sort_by_key(|&it| (it != chosen, extent(own.region[it]) > CHANNELS));
        }
        Some(chosen)
    }

    /// Records the levels of a stage's loops. Each looks at a trip in the middle of the region.
    fn add_levels(&mut self, nest: &Nest, site: &Site) {
        let mut path = site.path.clone();
        let (mut region, mut trips): (Region, _) = (site.region.clone(), site.times);
        let mut domains = Vec::from_iter(self.reduced(nest.stage));
        for &(var, moves, step) in nest.loops.iter().rev() {
            let span = match moves {
                Moves::Dimension(dimension) => &mut region[dimension],
                Moves::Reduced(symbol) => {
                    &mut domains.iter_mut().find(|it| it.0 == symbol).expect("it is reduced").1
                }
            };
            let count = (extent(*span) + step - 1) / step;
            let first = span.0 + (count - 1) / 2 * step;
            (trips, *span) = (
                trips * (extent(*span) as f64 / step as f64).max(1.0),
                (first, (first + step - 1).min(span.1)),
            );
            let is_parallel = nest.directives.contains(&Directive::Parallel(var));
            path.push(self.levels.len());
            let (region, domains) = (region.clone(), domains.clone());
            self.levels.push(Level {
                stage: nest.stage,
                var,
                is_parallel,
                trips,
                region,
                domains,
                needs: Default::default(),
                bytes: 0.0,
            });
        }
        self.paths.insert(nest.stage, path);
    }
}
