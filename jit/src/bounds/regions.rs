//! Bounds inference: from the points that a stage computes to the points that it needs.

use rustc_hash::FxHashMap;

use crate::ir::{Graph, Interval, Intervals, Op, Uses};
use crate::lang::Callee;
use crate::program::{Program, Stage};

/// An interval for each dimension.
pub(crate) type Region = Vec<Interval>;

/// The region of each func and input that the consumers seen so far require.
#[derive(Debug, Default)]
pub(crate) struct Needs(FxHashMap<Callee, Region>);

impl Needs {
    /// Grows the region that is required of `callee` to include `region`.
    pub(crate) fn add(&mut self, graph: &mut Graph, callee: Callee, region: Region) {
        match self.0.get_mut(&callee) {
            Some(needed) => widen(graph, needed, &region),
            None => drop(self.0.insert(callee, region)),
        }
    }

    pub(crate) fn take(&mut self, callee: Callee) -> Option<Region> {
        self.0.remove(&callee)
    }

    /// Adds the regions that `stage` reads, except for reads of its own func, `own`.
    pub(crate) fn add_reads(
        &mut self,
        graph: &mut Graph,
        own: Callee,
        stage: &Stage,
        intervals: &mut Intervals,
    ) {
        for (callee, region) in
            reads(graph, stage, intervals).into_iter().filter(|&(callee, _)| callee != own)
        {
            self.add(graph, callee, region);
        }
    }
}

/// Grows `region` to include `more`.
fn widen(graph: &mut Graph, region: &mut Region, more: &[Interval]) {
    region.iter_mut().zip(more).for_each(|(range, &more)| *range = range.union(more, graph));
}

/// Sets up interval arithmetic for a stage. The vars in `vars` have the given ranges, and every
/// other reduction var ranges over its whole domain.
pub(crate) fn intervals(
    graph: &mut Graph,
    stage: &Stage,
    vars: impl IntoIterator<Item = (u32, Interval)>,
) -> Intervals {
    // An empty domain runs nothing. Treating it as one point keeps `min <= max` in every interval.
    let domains: Vec<_> = stage
        .domains
        .iter()
        .map(|&(var, range)| {
            (var, Interval { min: range.min, max: graph.max(range.min, range.max) })
        })
        .collect();
    let symbols: Vec<_> = domains
        .into_iter()
        .chain(vars)
        .map(|(var, range)| (graph.symbol(Op::Var(var)), range))
        .collect();
    Intervals::new(Uses::VARS, symbols)
}

/// The bounding box of what `stage` reads of each func and input.
pub(crate) fn reads(
    graph: &mut Graph,
    stage: &Stage,
    intervals: &mut Intervals,
) -> Vec<(Callee, Region)> {
    let mut hull = |coordinates: &Vec<_>| {
        let each: Vec<Interval> = coordinates.iter().map(|&at| intervals.of(graph, at)).collect();
        each.into_iter()
            .reduce(|hull, range| hull.union(range, graph))
            .expect("a read has coordinates")
    };
    stage
        .reads
        .iter()
        .map(|(callee, dimensions)| (*callee, dimensions.iter().map(&mut hull).collect()))
        .collect()
}

impl Program<'_> {
    pub(crate) fn callee(&self, func: usize) -> Callee {
        Callee::Func(self.funcs[func].def.func.handle)
    }

    /// `needed`, with the dimensions that have a `bound` replaced by it.
    pub(crate) fn bounded(&self, func: usize, needed: &[Interval]) -> Region {
        needed
            .iter()
            .zip(&self.funcs[func].bounds)
            .map(|(&needed, bound)| bound.unwrap_or(needed))
            .collect()
    }

    /// The region of `func` that must be computed before the update `stage`, so that the region
    /// `after` is correct once the update has run.
    pub(crate) fn before_update(
        &self,
        graph: &mut Graph,
        func: usize,
        stage: usize,
        after: &[Interval],
    ) -> Region {
        let stage = &self.funcs[func].stages[stage];
        let mut before = after.to_vec();
        let intervals = &mut intervals(graph, stage, (0..).zip(after.iter().copied()));
        let written: Region = stage.coordinates.iter().map(|&at| intervals.of(graph, at)).collect();
        widen(graph, &mut before, &written);
        for (_, read) in
            reads(graph, stage, intervals).iter().filter(|(callee, _)| *callee == self.callee(func))
        {
            widen(graph, &mut before, read);
        }
        before
    }

    /// The region that each stage covers, given what consumers need. The pure stage's region
    /// contains all the others.
    pub(crate) fn stage_regions(
        &self,
        graph: &mut Graph,
        func: usize,
        needed: &[Interval],
    ) -> Vec<Region> {
        let mut regions = vec![self.bounded(func, needed)];
        for stage in (1..self.funcs[func].stages.len()).rev() {
            let before = self.before_update(graph, func, stage, &regions[regions.len() - 1]);
            regions.push(self.bounded(func, &before));
        }
        regions.reverse();
        regions
    }

    /// Adds to `needs` what each stage of `func` reads when it is computed over its entry in
    /// `regions`.
    pub(crate) fn add_needs(
        &self,
        graph: &mut Graph,
        func: usize,
        regions: &[Region],
        needs: &mut Needs,
    ) {
        for (stage, region) in self.funcs[func].stages.iter().zip(regions) {
            let intervals = &mut intervals(graph, stage, (0..).zip(region.iter().copied()));
            needs.add_reads(graph, self.callee(func), stage, intervals);
        }
    }
}
