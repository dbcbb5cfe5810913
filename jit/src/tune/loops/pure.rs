//! The loops of a pure definition: vectors along its densest dimension, and strips of rows for threads.

use super::common::{SHORT, TASKS_EACH};
use super::nest::{BAND, Moves, Nest, STRIP};
use crate::RDom;
use crate::advice::access::{self, Read, bit};
use crate::lang::{Callee, Directive};
use crate::tune::choices::Knob;
use crate::tune::draft::Draft;
use crate::tune::facts::{extent, points};
use crate::tune::place::Site;

/// This many points cannot be counted on to stay in cache.
const LARGE: f64 = 100e3;

impl Draft<'_, '_> {
    pub(super) fn pure(
        &mut self,
        nest: &mut Nest,
        site: &Site,
        vector: Option<usize>,
        is_shared: bool,
    ) {
        let (func, region) = (nest.stage.0, &site.region);
        let reads = self.reads(&self.work[&nest.stage]);
        let along = |&(_, first): &(RDom, u64)| {
            vector.is_none_or(|it| access::is_along_rows(&reads, first, bit(it as u32)))
        };
        if let Some((domain, _)) = self.reduction(nest.stage).filter(along) {
            let longest = (0..region.len())
                .max_by_key(|&it| extent(region[it]))
                .filter(|&it| extent(region[it]) >= SHORT);
            nest.directives
                .extend(longest.filter(|_| is_shared).map(|it| Directive::Parallel(nest.vars[it])));
            return self.along_rows(nest, domain, is_shared && longest.is_none());
        }
        let Some(vector) = vector.filter(|&it| extent(region[it]) > 1) else { return };
        let [unrolled, inside, rest] = self.sort_dimensions(
            nest.stage,
            site,
            (0..region.len()).filter(|&it| it != vector).collect(),
        );
        let lanes = self.lanes(nest.stage, region, vector);
        let mut inner = Vec::from_iter(unrolled.iter().map(|&it| nest.vars[it]));
        let row = rest.first().copied().filter(|&it| extent(region[it]) > 1);
        // A transposed read wants square tiles, with several rows to a vector.
        let is_strided =
            |read: &Read| read.is_strided_in(bit(vector as u32)) && self.is_large(read.callee);
        let is_transposed = row.is_some_and(|row| {
            reads.iter().any(|read| is_strided(read) && read.is_dense_in(bit(row as u32)))
        });
        let is_tiled = reads.iter().any(is_strided);
        let is_shared_by_rows = |read: &&Read| {
            read.moves_with(bit(vector as u32))
                && row.is_some_and(|row| !read.moves_with(bit(row as u32)))
        };
        let shares_loads = 2 * reads.iter().filter(is_shared_by_rows).count() >= reads.len().max(1);
        // With enough planes to go round, the threads take whole planes.
        let planes = rest.last().filter(|&&it| {
            Some(it) != row && extent(region[it]) >= 4 * self.facts.given.threads as i64
        });
        let together = match row.filter(|&it| extent(region[it]) >= 4 && unrolled.is_empty()) {
            Some(_) => self.choices.choose(
                (func, Knob::RowsTogether),
                [if is_transposed || shares_loads { 4 } else { 1 }, 1, 2, 4],
            ),
            None => 1,
        };
        nest.loops.extend(Vec::from_iter(inside.iter().map(|&it| nest.over(it))));
        let mut outer = Vec::new();
        if site.path.is_empty()
            && (is_shared || points(region) > LARGE)
            && let Some(row) = row
        {
            let widths = [if is_tiled { 64 } else { 0 }, 0, 512, 256, 128, 32].into_iter();
            let width = self.choices.choose(
                (func, Knob::TileWidth),
                widths.map(|it| if 2 * it < extent(region[vector]) { it } else { 0 }),
            );
            outer.extend((width > 0).then(|| nest.split(vector, BAND, width)));
            let rows = match planes {
                Some(_) if width == 0 => extent(region[row]),
                _ => self.strip_rows(
                    func,
                    extent(region[row]),
                    if width > 0 { 64 } else { 128 },
                    together,
                ),
            };
            outer.extend(
                (rows > together && rows < extent(region[row]))
                    .then(|| nest.split(row, STRIP, rows)),
            );
        }
        let rows = nest.fresh(["rows", "rows2", "rows3"]);
        if let Some(row) = row.filter(|_| together > 1) {
            let var = nest.vars[row];
            nest.directives.push(Directive::Split {
                var,
                outer: var,
                inner: rows,
                factor: together as u32,
            });
            inner.push(rows);
        }
        nest.loops.extend(row.map(|row| (nest.vars[row], Moves::Dimension(row), together)));
        nest.loops.extend(outer);
        if row.is_none() && is_shared {
            let length = (extent(region[vector]) / (TASKS_EACH * self.facts.given.threads as i64))
                .max(1) as u64;
            let band = nest.split(vector, BAND, length.next_multiple_of(lanes.into()) as i64);
            nest.loops.push(band);
        }
        let shared = nest.loops.len().saturating_sub(1);
        nest.loops.extend(Vec::from_iter(
            rest.iter().filter(|&&it| Some(it) != row).map(|&it| nest.over(it)),
        ));
        let shared = if planes.is_some() { nest.loops.len() - 1 } else { shared };
        inner.push(nest.vars[vector]);
        nest.reorder(&inner, &nest.vars.clone());
        nest.directives
            .extend((lanes > 1).then_some(Directive::Vectorize(nest.vars[vector], lanes)));
        nest.directives.extend(
            unrolled.iter().map(|&it| Directive::Unroll(nest.vars[it], extent(region[it]) as u32)),
        );
        nest.directives.extend((together > 1).then_some(Directive::Unroll(rows, together as u32)));
        if is_shared {
            self.share(nest, shared, region);
        }
    }

    /// Whether a func or an input is too large to count on its being in cache.
    fn is_large(&self, callee: Callee) -> bool {
        let points = match callee {
            Callee::Input(input) => self.facts.given.shapes[input.index]
                .dims()
                .iter()
                .map(|dim| dim.extent as f64)
                .product(),
            Callee::Func(func) => points(&self.facts.funcs[func.index].region),
        };
        points > LARGE
    }
}
