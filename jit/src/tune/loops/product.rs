//! The loops of a matrix product, whose tiles of sums stay in registers.

use super::nest::{BAND, Moves, Nest, STRIP};
use crate::advice::access::{self, bit};
use crate::lang::{Callee, Directive};
use crate::tune::choices::Knob;
use crate::tune::draft::{CHANNELS, Draft, Tile};
use crate::tune::facts::{Source, extent};
use crate::tune::place::Site;
use crate::{Func, RDom, limits};

impl Draft<'_, '_> {
    /// The loops of a func that reads a matrix product at its own point: one over tiles for that to be in.
    pub(super) fn around_sums(
        &mut self,
        nest: &mut Nest,
        site: &Site,
        (sums, [column, row]): (usize, [usize; 2]),
        is_shared: bool,
    ) {
        let (func, region, target) = (nest.stage.0, &site.region, self.facts.given.target);
        let lanes = i64::from(target.lanes_of(
            self.def(sums).types().max_by_key(|ty| ty.bits()).expect("a func has a value"),
        ));
        let (across, down) = access::tile_of_sums(target);
        let widths = [across.into(), 1, 2, 3, 4].map(|it| (it * lanes).min(limits::LANES.into()));
        let columns = self.choices.choose((func, Knob::SumColumns), widths);
        let most_rows = (i64::from(target.registers()) * 13 / 16 * lanes / columns).clamp(1, 12);
        let heights = [i64::from(down), 5, 4, most_rows, 3, 2]
            .map(|it| it.min(most_rows).min(extent(region[row])));
        // More rows need fewer loads for each sum, but the last tile may overlap the one before.
        let cost = |&rows: &i64| (extent(region[row]) + rows - 1) / rows * (3 * rows + 1);
        let usual = heights[..3].iter().copied().min_by_key(cost).unwrap_or(heights[0]);
        let rows = self.choices.choose((func, Knob::SumRows), [usual].into_iter().chain(heights));

        let reads_funcs =
            self.work[&(sums, 1)].reads.keys().any(|source| matches!(source, Source::Func(_)));
        let bands_outside =
            !site.path.is_empty() || self.choices.flag((func, Knob::BandsOutside), !reads_funcs);
        let band = nest.split(column, BAND, columns);
        let others = Vec::from_iter(
            (0..region.len()).filter(|it| ![column, row].contains(it)).map(|it| nest.over(it)),
        );
        nest.loops.push((nest.vars[row], Moves::Dimension(row), rows));
        let shared = if bands_outside {
            nest.loops.extend(others.into_iter().chain([band]));
            nest.loops.len() - 1
        } else {
            let height = self.strip_rows(func, extent(region[row]), 16, rows);
            let strip = nest.split(row, STRIP, height);
            nest.loops.extend([band, strip].into_iter().chain(others));
            2
        };
        nest.reorder(&[nest.vars[column]], &nest.vars.clone());
        nest.directives.extend([
            Directive::Vectorize(nest.vars[column], columns as u32),
            Directive::Unroll(nest.vars[row], rows as u32),
        ]);
        if is_shared {
            self.share(nest, shared, region);
            let is_few = extent(region[column]) / columns < 2 * self.facts.given.threads as i64;
            nest.directives.extend(
                (bands_outside && is_few).then(|| Directive::Parallel(nest.loops[shared - 1].0)),
            );
        }
        // The levels are added outermost first, so that of a tile comes last.
        let level = self.levels.len() + nest.loops.len() - 1;
        let band = bands_outside.then_some((nest.stage, band.0));
        self.tiles.insert(
            sums,
            Tile { level, band, dimensions: [column, row], size: [columns as u32, rows as u32] },
        );
    }

    /// The loops of a matrix product that is computed a tile at a time.
    pub(super) fn sums(
        &mut self,
        nest: &mut Nest,
        Tile { band, dimensions, size: [columns, rows], .. }: Tile,
    ) {
        let ((func, stage), [column, row]) = (nest.stage, dimensions.map(|it| nest.vars[it]));
        let tile = [Directive::Vectorize(column, columns), Directive::Unroll(row, rows)];
        let Some(domain) = self.def(func).definitions[stage].domain.map(RDom) else {
            return nest.directives.extend(tile);
        };
        let reduced = Vec::from_iter(self.reduced(nest.stage));
        nest.directives.push(Directive::Reorder(
            [column, row].into_iter().chain((0..reduced.len()).map(|it| domain.var(it))).collect(),
        ));
        nest.directives.extend(tile);
        // A short first var is one that dot products can sum over.
        let first = extent(reduced[0].1);
        let terms = self.choices.choose(
            (func, Knob::TermsTogether(stage)),
            [if first <= CHANNELS { first } else { 1 }, 1, 2, 4],
        );
        nest.directives.extend((terms > 1).then(|| Directive::Unroll(domain.x(), terms as u32)));

        // An input that all tiles of a band share is copied, so that it is dense and stays in cache.
        let [across, down] = dimensions.map(|it| bit(it as u32));
        let own_reads = self.reads(&self.facts.funcs[func].stages[stage].work);
        let packed = own_reads.iter().find_map(|read| match read.callee {
            Callee::Input(input) if read.is_dense_in(across) && !read.moves_with(down) => {
                Some(self.pipeline.inputs[input.index].1)
            }
            _ => None,
        });
        if let (Some(input), Some((host, band))) = (packed, band)
            && self.pipeline.funcs[func].schedule.wrappers.is_empty()
            && self.choices.flag((func, Knob::Pack), true)
        {
            let (consumer, host): (Func, _) = (self.def(func).func, self.def(host.0).stage(host.1));
            let copy = self.pipeline.wrap(input, &[consumer]);
            let dense = self.pipeline.funcs[copy.handle.index].vars[0];
            self.pipeline.schedule(copy).compute_at(host, band).vectorize(dense, columns);
        }
    }
}
