//! What the funcs inside a loop compute in one of its iterations.

use rustc_hash::FxHashMap;

use super::storage::Slide;
use super::{Builder, Site};
use crate::bounds::regions::{self, Needs, Region};
use crate::ir::LoopKind;
use crate::program::LoopRef;

/// What to compute of a func at one place.
pub(super) struct Work {
    /// What each stage computes.
    pub(super) regions: Vec<Region>,
    /// What consumers see: for a sliding window, more than is computed.
    pub(super) whole: Region,
    pub(super) slide: Option<Slide>,
}

/// What the consumers so far read of each func.
struct Demand {
    actual: Needs,
    /// As it would be if nothing slid, which sizes the windows. Kept only if something may slide.
    unslid: Option<Needs>,
}

impl Builder<'_> {
    /// What the funcs inside a stage's first `entered` loops compute in one iteration.
    pub(super) fn work_inside(
        &mut self,
        site: Site<'_>,
        entered: usize,
        path: &[LoopRef],
    ) -> FxHashMap<usize, Work> {
        let (program, graph) = (self.program, &mut *self.graph);
        // Consumers first.
        let inside: Vec<usize> = (0..site.func)
            .rev()
            .filter(|&func| program.funcs[func].compute.starts_with(path))
            .collect();
        let is_here = |&func: &usize| {
            program.funcs[func].compute == path || program.funcs[func].store == path
        };
        if !inside.iter().any(is_here) {
            return FxHashMap::default();
        }
        // A window relies on the iteration before, so none may be skipped.
        let (_, guard) = site.iteration.range(graph, entered - 1);
        let is_serial = site.iteration.loops.at(entered - 1).kind == LoopKind::Serial
            && graph.as_bool(guard) == Some(true);
        let may_slide = |func: usize| {
            is_serial
                && program.funcs[func].compute == path
                && program.funcs[func].store.len() < path.len()
        };

        let stage = &program.funcs[site.func].stages[site.stage];
        let ranges = site.iteration.var_ranges(graph, entered);
        let intervals = &mut regions::intervals(graph, stage, ranges);
        let mut demand = Demand {
            actual: Needs::default(),
            unslid: inside.iter().any(|&func| may_slide(func)).then(Needs::default),
        };
        for needs in [&mut demand.actual].into_iter().chain(&mut demand.unslid) {
            needs.add_reads(graph, program.callee(site.func), stage, intervals);
        }
        let work = inside.into_iter().filter_map(|func| {
            let sliding_depth = may_slide(func).then(|| path.len() as u8 - 1);
            Some((func, self.meet(&mut demand, func, sliding_depth)?))
        });
        work.collect()
    }

    /// The work that meets the demand for `func`, if there is any. What it reads is added to `demand`.
    fn meet(
        &mut self,
        demand: &mut Demand,
        func: usize,
        sliding_depth: Option<u8>,
    ) -> Option<Work> {
        let (program, graph) = (self.program, &mut *self.graph);
        let mut stage_regions = |needs: &mut Needs| {
            Some(program.stage_regions(graph, func, &needs.take(program.callee(func))?))
        };
        let mut asked = stage_regions(&mut demand.actual)?;
        let unslid = demand.unslid.as_mut().and_then(stage_regions);

        let mut work = Work { regions: asked.clone(), whole: asked[0].clone(), slide: None };
        if let (Some(depth), Some(unslid)) = (sliding_depth, &unslid) {
            let mut stages = program.funcs.iter().flat_map(|func| &func.stages);
            let may_fold_rows = stages.all(|stage| stage.loops.lanes().is_none());
            let realized = &program.funcs[func];
            work.slide =
                Slide::along(graph, realized, depth, &work.whole, &unslid[0], may_fold_rows);
        }
        if let Some(Slide { dimension, new, fold }) = &mut work.slide {
            work.regions[0][*dimension] = *new;
            // Producers are asked for a point even when nothing is new, so that no region is empty.
            asked[0][*dimension].min = graph.min(new.min, new.max);
            *fold = fold.filter(|_| !program.is_lent(func));
        }

        program.add_needs(graph, func, &asked, &mut demand.actual);
        if let (Some(needs), Some(regions)) = (&mut demand.unslid, &unslid) {
            program.add_needs(graph, func, regions, needs);
        }
        Some(work)
    }
}
