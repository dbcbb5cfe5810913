//! A schedule in the making. Funcs are decided from the outputs back to the inputs: first whether each is
//! inlined, and then where each of the others is computed, and its loops.

use std::collections::{BTreeMap, BTreeSet};

use super::choices::Choices;
use super::facts::{Facts, Region, Source, Span, Work, extent};
use crate::advice::access::{INLINE, Read, bit, is_product};
use crate::ir::Op;
use crate::lang::{Callee, FuncDef};
use crate::{Pipeline, Var};

/// A dimension of at most this extent is one of channels, which is unrolled rather than vectorized.
pub(super) const CHANNELS: i64 = 4;

/// A stage, by its func's index in the pipeline and its own in that func.
pub(super) type StageId = (usize, usize);

/// A loop at which other funcs can be computed.
#[derive(Debug)]
pub(super) struct Level {
    pub(super) stage: StageId,
    pub(super) var: Var,
    pub(super) is_parallel: bool,
    /// How many times its body runs in a call.
    pub(super) trips: f64,
    /// What the stage's own vars, and its reduction vars, cover in one trip.
    pub(super) region: Region,
    pub(super) domains: Vec<(u32, Span)>,
    /// What one trip needs of each func so far.
    pub(super) needs: BTreeMap<usize, Region>,
    /// The bytes of the funcs that are kept in cache for one trip.
    pub(super) bytes: f64,
}

pub(super) struct Draft<'a, 'given> {
    pub(super) facts: &'a mut Facts<'given>,
    pub(super) choices: &'a mut Choices,
    pub(super) pipeline: Pipeline,
    /// The work of each stage that has loops, with the funcs that are inlined into it.
    pub(super) work: BTreeMap<StageId, Work>,
    /// The stages with loops that read each func.
    pub(super) hosts: BTreeMap<usize, BTreeSet<StageId>>,
    pub(super) levels: Vec<Level>,
    /// The levels around each stage's innermost point, outermost first.
    pub(super) paths: BTreeMap<StageId, Vec<usize>>,
    /// For each matrix product whose consumer has a loop over tiles for it, those tiles.
    pub(super) tiles: BTreeMap<usize, Tile>,
}

/// A tile of sums that stays in registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    /// The level of one tile, and the loop over bands of columns if that is the outermost.
    pub(super) level: usize,
    pub(super) band: Option<(StageId, Var)>,
    /// The dimensions across and down it, and its extents in them.
    pub(super) dimensions: [usize; 2],
    pub(super) size: [u32; 2],
}

/// The algorithm under the schedule that the rules make of `choices`.
pub(super) fn schedule(facts: &mut Facts<'_>, choices: &mut Choices) -> Pipeline {
    choices.offered.clear();
    let (work, hosts, levels, paths, tiles) = Default::default();
    let mut draft = Draft {
        pipeline: facts.pipeline.clone(),
        facts,
        choices,
        work,
        hosts,
        levels,
        paths,
        tiles,
    };
    let mut with_loops = draft.facts.order.clone();
    with_loops.retain(|&func| !draft.inline(func));
    for func in with_loops {
        if draft.facts.funcs[func].is_kept {
            continue;
        }
        let site = draft.place(func);
        if draft.def(func).external.is_none() {
            draft.make_loops(func, &site);
        }
    }
    draft.pipeline
}

impl Draft<'_, '_> {
    pub(super) fn def(&self, func: usize) -> &FuncDef {
        &self.facts.pipeline.funcs[func]
    }

    /// How a stage's reads move with its vars.
    pub(super) fn reads(&self, work: &Work) -> Vec<Read> {
        let read = |(source, points): (&Source, &BTreeSet<Vec<_>>)| {
            let callee = match *source {
                Source::Input(input) => Callee::Input(self.pipeline.inputs[input].1.handle),
                Source::Func(func) => Callee::Func(self.def(func).func.handle),
            };
            let dimensions = points.first().map_or(0, Vec::len);
            let each = Vec::from_iter(
                (0..dimensions).map(|it| Vec::from_iter(points.iter().map(|point| point[it]))),
            );
            Read::new(&self.facts.graph, callee, each.iter().map(Vec::as_slice))
        };
        work.reads.iter().map(read).collect()
    }

    /// The dimensions that a stage loops over with the func's own vars.
    pub(super) fn pure_dimensions(&self, (func, stage): StageId) -> Vec<usize> {
        let def = self.def(func);
        (0..)
            .zip(def.pure_dimensions(&def.definitions[stage]))
            .filter_map(|(it, is_pure)| is_pure.then_some(it))
            .collect()
    }

    /// The vars of a stage's own reduction domain, with their ranges.
    pub(super) fn reduced(
        &self,
        (func, stage): StageId,
    ) -> impl Iterator<Item = (u32, Span)> + Clone {
        self.facts.funcs[func].stages[stage]
            .work
            .domains
            .iter()
            .copied()
            .filter(|&(var, _)| bit(var) != INLINE)
    }

    /// The first dimension of a func that is long enough for vectors, if any is.
    pub(super) fn long_dimension(&self, func: usize) -> Option<usize> {
        self.facts.funcs[func].region.iter().position(|&span| extent(span) > CHANNELS)
    }

    /// How many times a stage's body runs when the func is computed once over `region`.
    pub(super) fn iterations(&self, stage: StageId, region: &[Span]) -> f64 {
        let pure = self.pure_dimensions(stage).into_iter().map(|dimension| region[dimension]);
        pure.chain(self.reduced(stage).map(|(_, span)| span))
            .map(|span| extent(span) as f64)
            .product()
    }

    /// If `func` is a matrix product, the dimensions across and down its tiles of sums.
    pub(super) fn product_dimensions(&self, func: usize) -> Option<[usize; 2]> {
        let own = &self.facts.funcs[func];
        let [_, update] = &own.stages[..] else { return None };
        let reduced = self.reduced((func, 1)).fold(0, |bits, (var, _)| bits | bit(var));
        let (reads, column) = (self.reads(&update.work), self.long_dimension(func)?);
        let is_row = |&row: &usize| {
            extent(own.region[row]) > 1
                && is_product(&reads, reduced, [column, row].map(|it| bit(it as u32)))
        };
        let row = (0..own.region.len()).find(is_row)?;
        (self.pure_dimensions((func, 1)).len() == own.region.len() && !own.is_kept)
            .then_some([column, row])
    }

    /// The matrix product that `work`, which is the pure stage of `func`, reads at its own point, if any.
    pub(super) fn product_under(
        &mut self,
        func: usize,
        work: &Work,
    ) -> Option<(usize, [usize; 2])> {
        let vars = 0..self.def(func).vars.len() as u32;
        let own_point = Vec::from_iter(vars.map(|var| self.facts.graph.symbol(Op::Var(var))));
        work.reads.iter().find_map(|(source, points)| match *source {
            Source::Func(read) if points.iter().eq([&own_point]) => {
                Some((read, self.product_dimensions(read)?))
            }
            _ => None,
        })
    }
}
