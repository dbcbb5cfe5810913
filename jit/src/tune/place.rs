//! The rule for where a func is computed and stored: at the place with the least estimated cost.
//!
//! Further in, its values stay in a nearer cache, but more of them are computed twice, and its loops are
//! shorter. Costs are in cycles.

use super::choices::Knob;
use super::draft::Draft;
use super::facts::{Region, Source, Span, box_of, extent, points, widen};
use crate::lang::Placement;

/// The most bytes that each level of memory holds, with the cost of writing a byte there and reading it back.
const MEMORY: [(f64, f64); 4] = [(24e3, 0.0), (400e3, 0.03), (4e6, 0.08), (f64::INFINITY, 0.3)];
/// The cost of starting a func's loops, of starting each row, and of starting a parallel loop.
const START: f64 = 25.0;
const ROW: f64 = 10.0;
const FORK: f64 = 3000.0;
/// The search is offered no place that costs more than this many times the best.
const WORST: f64 = 4.0;
const MOST_OPTIONS: usize = 6;

/// Where a func is computed.
#[derive(Clone, Debug)]
pub(super) struct Site {
    /// The levels around it, outermost first.
    pub(super) path: Vec<usize>,
    slides: bool,
    /// What is computed each time, and how many times that is.
    pub(super) region: Region,
    pub(super) times: f64,
    /// The bytes that are in use at once.
    bytes: f64,
}

impl Draft<'_, '_> {
    pub(super) fn place(&mut self, func: usize) -> Site {
        let own = self.facts.funcs[func].clone();
        let bytes = points(&own.region) * own.bytes;
        let root =
            Site { path: Vec::new(), slides: false, region: own.region.clone(), times: 1.0, bytes };
        if own.is_output {
            return root;
        }
        let paths = self.hosts[&func]
            .iter()
            .map(|host| self.paths.get(host).map_or(&[][..], Vec::as_slice));
        let shared = paths
            .reduce(|a, b| &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()])
            .unwrap_or(&[])
            .to_vec();
        let mut sites = vec![root];
        let mut outer = sites[0].clone();
        for (depth, &level) in shared.iter().enumerate() {
            let region = self.need_at(level, func);
            let bytes = points(&region) * own.bytes;
            let here = Site {
                path: shared[..=depth].into(),
                slides: false,
                region,
                times: self.levels[level].trips,
                bytes,
            };
            let mut moving = (0..own.region.len())
                .filter(|&it| extent(here.region[it]) < extent(outer.region[it]));
            let can_slide = own.stages.len() == 1
                && !self.levels[level].is_parallel
                && self.def(func).external.is_none();
            if let (true, Some(dimension), None) = (can_slide, moving.next(), moving.next()) {
                // Each trip computes its share of what the loop around it needs.
                let step = extent(outer.region[dimension]) as f64 * outer.times / here.times;
                let mut sliding = Site { slides: true, ..here.clone() };
                sliding.region[dimension].1 =
                    here.region[dimension].0 + (step.round() as i64).max(1) - 1;
                sliding.times *= step / extent(sliding.region[dimension]) as f64;
                sites.extend(
                    (step < 0.9 * extent(here.region[dimension]) as f64).then_some(sliding),
                );
            }
            sites.push(here.clone());
            outer = here;
        }

        let tile = self.tiles.get(&func).map(|tile| tile.level);
        let mut costs = Vec::from_iter(sites.iter().map(|site| (self.cost(func, site), site)));
        costs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let least = costs[0].0;
        let is_tile = |site: &Site| tile.is_some() && site.path.last().copied() == tile;
        costs.retain(|(cost, site)| *cost <= WORST * least || is_tile(site));
        costs.sort_by_key(|(_, site)| !is_tile(site));
        // Counting levels from the inside makes one choice mean the same for like funcs.
        let code = |site: &Site| {
            if site.path.is_empty() {
                -1
            } else {
                2 * (shared.len() - site.path.len()) as i64 + i64::from(site.slides)
            }
        };
        let chosen = self.choices.choose(
            (func, Knob::Place),
            costs.iter().take(MOST_OPTIONS).map(|(_, site)| code(site)),
        );
        let site = sites.iter().find(|site| code(site) == chosen).expect("it was offered").clone();

        let placement = |level: Option<&usize>| {
            let at = |&level: &usize| {
                let (stage, var) = (self.levels[level].stage, self.levels[level].var);
                Placement::At(self.def(stage.0).stage(stage.1), var)
            };
            level.map_or(Placement::Root, at)
        };
        let [compute, store] = [0, 1].map(|out| placement(site.path.iter().rev().nth(out)));
        let schedule = &mut self.pipeline.funcs[func].schedule;
        (schedule.compute, schedule.store) = (Some(compute), site.slides.then_some(store));
        site.path.iter().for_each(|&level| self.levels[level].bytes += site.bytes);
        site
    }

    /// What one trip of `level` needs of `func`.
    fn need_at(&mut self, level: usize, func: usize) -> Region {
        if let Some(known) = self.levels[level].needs.get(&func) {
            return known.clone();
        }
        let mut hull = None;
        for host in self.hosts[&func].clone() {
            let is_own = host == self.levels[level].stage;
            let region = if is_own {
                self.levels[level].region.clone()
            } else {
                self.need_at(level, host.0)
            };
            let work = &self.work[&host];
            let mut domains = work.domains.clone();
            domains.extend(self.levels[level].domains.iter().filter(|_| is_own));
            let need =
                box_of(&mut self.facts.graph, &work.reads[&Source::Func(func)], &region, &domains);
            need.into_iter().for_each(|need| widen(&mut hull, need));
        }
        let whole = &self.facts.funcs[func].region;
        let mut region = hull.unwrap_or_else(|| whole.clone());
        // An update runs over all of any dimension that it does not loop over with the func's own var.
        for stage in 1..self.facts.funcs[func].stages.len() {
            let pure = self.pure_dimensions((func, stage));
            (0..region.len()).filter(|it| !pure.contains(it)).for_each(|it| region[it] = whole[it]);
        }
        self.levels[level].needs.insert(func, region.clone());
        region
    }

    /// The cycles that computing `func` once over `region` takes.
    pub(super) fn cycles(&self, func: usize, region: &[Span]) -> f64 {
        let lanes = f64::from(self.facts.given.target.lanes::<f32>());
        let long = self.long_dimension(func);
        let each_stage = (0..self.facts.funcs[func].stages.len()).map(|stage| {
            let work = &self.work[&(func, stage)];
            // A core does about two operations in a cycle.
            let each = (work.arithmetic
                + work.loads(&self.facts.graph)
                + self.facts.funcs[func].bytes / 4.0)
                / 2.0;
            let iterations = self.iterations((func, stage), region);
            let is_vector = |it: &usize| {
                self.pure_dimensions((func, stage)).contains(it)
                    && !self.facts.funcs[func].stages[stage].scatters
            };
            let Some(row) = long.filter(is_vector).map(|it| extent(region[it]) as f64) else {
                return iterations * each;
            };
            let in_vector = lanes * 32.0 / f64::from(work.bits[0]);
            iterations / row * ((row / in_vector).ceil() * in_vector / lanes * each + ROW)
        });
        each_stage.sum::<f64>() + START
    }

    fn cost(&self, func: usize, site: &Site) -> f64 {
        // At the root, its own inputs and its consumer's output pass through the cache too.
        let others = site.path.last().map_or(3.0 * site.bytes, |&level| self.levels[level].bytes);
        let (_, per_byte) =
            MEMORY.into_iter().find(|&(most, _)| site.bytes + others <= most).unwrap_or(MEMORY[3]);
        let traffic = points(&site.region) * self.facts.funcs[func].bytes * per_byte;
        let is_shared = site.path.iter().any(|&level| self.levels[level].is_parallel);
        let alone = if site.path.is_empty() || is_shared {
            1.0
        } else {
            self.facts.given.threads.min(4) as f64
        };
        site.times * (self.cycles(func, &site.region) + traffic) * alone
            + if site.path.is_empty() { FORK } else { 0.0 }
    }
}
