//! The rules for a func's own loops: vectors along its densest dimension, strips of rows for threads, and
//! tiles of sums in registers.

use super::choices::Knob;
use super::draft::{CHANNELS, Draft, Level, StageId, Tile};
use super::facts::{Region, Source, Span, extent, points};
use super::place::Site;
use crate::advice::access::{self, INLINE, Read, bit};
use crate::advice::{tile_in_place, unused_var};
use crate::lang::{Callee, Directive};
use crate::schedule::FIRST_DOMAIN_VAR;
use crate::{Func, RDom, Type, Var, limits};

/// A stage that takes fewer cycles than this in a call is left as it is.
const NEGLIGIBLE: f64 = 200.0;
/// A stage must take this many cycles to be worth sharing among threads.
const WORTH_SHARING: f64 = 30_000.0;
/// This many points cannot be counted on to stay in cache.
const LARGE: f64 = 100e3;
/// Each thread should have about this many tasks, so that they all end together.
const TASKS_EACH: i64 = 8;
/// A dimension of at most this extent goes inside the loop over rows, so that it shares their producers.
const SHORT: i64 = 16;

/// What one loop moves.
#[derive(Clone, Copy, PartialEq)]
enum Moves {
    Dimension(usize),
    Reduced(u32),
}

/// One stage's directives, and the loops that they make at which other funcs can be computed.
struct Nest {
    stage: StageId,
    vars: Vec<Var>,
    directives: Vec<Directive>,
    /// Innermost first. Each has its var, what it moves, and by how much on each trip.
    loops: Vec<(Var, Moves, i64)>,
}

impl Nest {
    fn fresh(&self, names: [&'static str; 3]) -> Var {
        unused_var(names, |var| self.vars.contains(&var))
    }

    /// Splits a dimension, and returns the outer loop. The inner one keeps the dimension's var.
    fn split(
        &mut self,
        dimension: usize,
        names: [&'static str; 3],
        factor: i64,
    ) -> (Var, Moves, i64) {
        let (var, outer) = (self.vars[dimension], self.fresh(names));
        self.directives.push(Directive::Split { var, outer, inner: var, factor: factor as u32 });
        (outer, Moves::Dimension(dimension), factor)
    }

    fn over(&self, dimension: usize) -> (Var, Moves, i64) {
        (self.vars[dimension], Moves::Dimension(dimension), 1)
    }

    /// Orders the loops: `inner`, and then those at which funcs can be computed. It says nothing if that is
    /// their `natural` order.
    fn reorder(&mut self, inner: &[Var], natural: &[Var]) {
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

const STRIP: [&str; 3] = ["strip", "strip2", "strip3"];
const BAND: [&str; 3] = ["band", "band2", "band3"];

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

    fn lanes(&mut self, stage: StageId, row: i64) -> u32 {
        let [narrowest, widest] = self.work[&stage].bits;
        let register = i64::from(self.facts.given.target.lanes_of(Type::int(narrowest, false)));
        let most = (row as u64).next_power_of_two().min(limits::LANES.into()) as i64;
        // Two registers at a time hide some latency, unless a wider type already takes several.
        let usual = if widest == narrowest && self.work[&stage].arithmetic < 30.0 {
            2 * register
        } else {
            register
        };
        let options = [usual, register, 2 * register, 4 * register, register / 2]
            .map(|lanes| lanes.clamp(1, most));
        self.choices.choose((stage.0, Knob::Lanes), options) as u32
    }

    /// Divides the `others` of a stage's dimensions into those to unroll, those to put inside the loop over
    /// rows, and the rest. The first of the rest is that of the rows.
    fn sort_dimensions(
        &mut self,
        stage: StageId,
        site: &Site,
        mut others: Vec<usize>,
    ) -> [Vec<usize>; 3] {
        let (func, whole) = (stage.0, self.facts.funcs[stage.0].region.clone());
        others.sort_by_key(|&it| extent(site.region[it]) == 1);
        let has_long = others.iter().any(|&it| extent(whole[it]) > SHORT);
        let is_short = |&it: &usize| {
            (2..=if has_long { SHORT } else { CHANNELS }).contains(&extent(whole[it]))
                && extent(site.region[it]) > 1
        };
        let (short, rest): (Vec<_>, Vec<_>) = others.into_iter().partition(is_short);
        let copies: i64 = short.iter().map(|&it| extent(site.region[it])).product();
        if short.is_empty() {
            return [Vec::new(), Vec::new(), rest];
        }
        let (work, bits) =
            (&self.work[&stage], short.iter().fold(0, |bits, &it| bits | bit(it as u32)));
        let is_shared = work.tested & bits != 0
            || short.contains(&0)
            || self.reads(work).iter().any(|read| !read.moves_with(bits));
        let (unrolled, inside, outside) = (0, 1, 2);
        let options = [unrolled].into_iter().filter(|_| copies <= 8 && is_shared).chain([inside]);
        let options =
            options.chain([unrolled].into_iter().filter(|_| copies <= 8)).chain([outside]);
        match self.choices.choose((func, Knob::Channels), options) {
            mode if mode == unrolled => {
                let schedule = &mut self.pipeline.funcs[func].schedule;
                for &it in short.iter().filter(|_| self.facts.funcs[func].is_output) {
                    schedule.expected[it] = Some((whole[it].0 as i32, extent(whole[it]) as i32));
                }
                [short, Vec::new(), rest]
            }
            mode if mode == inside => {
                // The range is then a constant for the producers, which may unroll it.
                let schedule = &mut self.pipeline.funcs[func].schedule;
                for &it in short.iter().filter(|&&it| {
                    self.facts.funcs[func].is_output && extent(whole[it]) <= CHANNELS
                }) {
                    schedule.expected[it] = Some((whole[it].0 as i32, extent(whole[it]) as i32));
                }
                [Vec::new(), short, rest]
            }
            _ => [Vec::new(), Vec::new(), [rest, short].concat()],
        }
    }

    /// The rows in a strip: as many as leave each thread enough tasks.
    fn strip_rows(&mut self, func: usize, rows: i64, most: i64, multiple: i64) -> i64 {
        let tasks = TASKS_EACH * self.facts.given.threads as i64;
        let usual = (1 << (rows / tasks).max(1).ilog2()).min(most);
        let options = [usual, 2 * usual, usual / 2, 4 * usual, usual / 4, usual / 8]
            .map(|it| (it.max(1) + multiple - 1) / multiple * multiple);
        self.choices.choose((func, Knob::StripRows), options)
    }

    /// Makes the loop at `place` in the nest parallel, and further ones outside it until there are enough tasks.
    fn share(&self, nest: &mut Nest, place: usize, region: &[Span]) {
        let mut tasks = 1;
        for &(var, moves, step) in &nest.loops[place..] {
            let Moves::Dimension(dimension) = moves else { continue };
            let trips = (extent(region[dimension]) + step - 1) / step;
            if trips > 1 && tasks < 2 * self.facts.given.threads as i64 {
                nest.directives.push(Directive::Parallel(var));
                tasks *= trips;
            }
        }
    }

    /// If the stage has a reduction that can be scheduled along its own vars, its domain and the bit of its
    /// first var.
    fn reduction(&self, (func, stage): StageId) -> Option<(RDom, u64)> {
        let (pipeline, def) = (&self.facts.pipeline, self.def(func));
        let is_long = self.facts.funcs[func].stages[stage]
            .work
            .domains
            .iter()
            .any(|&(_, span)| extent(span) >= 32);
        let (domain, first, must_regroup) = match def.definitions[stage].domain {
            Some(domain) => (RDom(domain), bit(FIRST_DOMAIN_VAR), pipeline.can_factor(def, stage)?),
            None => access::inline_domain(pipeline, def)
                .filter(|_| stage == 0)
                .map(|(domain, must)| (domain, INLINE, must))?,
        };
        let has_room = def.vars.len() < limits::DIMENSIONS && def.types().count() < limits::TUPLE;
        (is_long && has_room && !must_regroup).then_some((domain, first))
    }

    /// Vectorizes a reduction along its first var, and shares it along its last if `is_shared`.
    fn along_rows(&self, nest: &mut Nest, domain: RDom, is_shared: bool) {
        let ty =
            self.def(nest.stage.0).types().max_by_key(|ty| ty.bits()).expect("a func has a value");
        nest.directives
            .push(Directive::Vectorize(domain.x(), access::row_lanes(self.facts.given.target, ty)));
        let last = self.pipeline.domains[domain.0.index].ranges.len() - 1;
        nest.directives.extend(is_shared.then(|| Directive::Parallel(domain.var(last))));
    }

    fn pure(&mut self, nest: &mut Nest, site: &Site, vector: Option<usize>, is_shared: bool) {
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
        let lanes = self.lanes(nest.stage, extent(region[vector]));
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

    fn update(&mut self, nest: &mut Nest, site: &Site, vector: Option<usize>, is_shared: bool) {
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
            let lanes = if scatters { 1 } else { self.lanes(nest.stage, extent(region[vector])) };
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

    /// The loops of a func that reads a matrix product at its own point: one over tiles for that to be in.
    fn around_sums(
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
    fn sums(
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
