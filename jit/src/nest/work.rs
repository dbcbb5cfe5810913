//! What the funcs inside a loop compute in one of its iterations.

use rustc_hash::FxHashMap;

use super::storage::Slide;
use super::{Builder, CurrentStage};
use crate::Var;
use crate::bounds::regions::{self, Needs, Region};
use crate::ir::{Graph, Id, Interval, LoopKind, Uses};
use crate::program::LoopRef;

/// What to compute of a func at one place.
pub(super) struct Work {
    /// The region that each stage computes.
    pub(super) regions: Vec<Region>,
    /// The region that must be valid afterwards. For a sliding window, it is more than is computed.
    pub(super) required: Region,
    pub(super) slide: Option<Slide>,
    /// Nothing is computed unless all of these hold.
    pub(super) conditions: Vec<Id>,
}

impl Work {
    pub(super) fn over(regions: Vec<Region>) -> Self {
        Self { required: regions[0].clone(), regions, slide: None, conditions: Vec::new() }
    }
}

/// What the consumers so far read of each func.
struct Demand {
    /// The regions that they read, given that sliding consumers compute only what is new.
    actual: Needs,
    /// The regions that they would read if nothing slid, which set the sizes of the windows. They
    /// are tracked only if something may slide.
    unslid: Option<Needs>,
}

impl Builder<'_> {
    /// What the funcs inside a stage's first `entered` loops compute in one iteration.
    pub(super) fn work_inside(
        &mut self,
        current: CurrentStage<'_>,
        entered: usize,
        path: &[LoopRef],
    ) -> FxHashMap<usize, Work> {
        let program = self.program;
        if program.placed_at(path).next().is_none() {
            return FxHashMap::default();
        }
        let graph = &mut *self.graph;
        // Visit consumers first, since they decide what their producers must compute.
        let inside: Vec<usize> = (0..current.func)
            .rev()
            .filter(|&func| program.funcs[func].compute.starts_with(path))
            .collect();
        // A sliding window relies on the previous iteration, so the loop must be serial and may
        // skip none.
        let (trips, guard) = current.iteration.range(graph, entered - 1);
        let is_serial = current.iteration.loops.at(entered - 1).kind == LoopKind::Serial
            && trips.is_some()
            && graph.as_bool(guard) == Some(true);
        let may_slide = |func: usize| {
            is_serial
                && program.funcs[func].compute == path
                && program.funcs[func].store.len() < path.len()
                && program.host_of(func).is_none()
        };

        let stage = &program.funcs[current.func].stages[current.stage];
        let ranges = current.iteration.var_ranges(graph, entered);
        let intervals = &mut regions::intervals(graph, stage, ranges.iter().copied());
        let mut demand = Demand {
            actual: Needs::default(),
            unslid: inside.iter().any(|&func| may_slide(func)).then(Needs::default),
        };
        for needs in [&mut demand.actual].into_iter().chain(&mut demand.unslid) {
            needs.add_reads(graph, program.callee(current.func), stage, intervals);
        }
        let mut conditions = FxHashMap::default();
        for &guest in inside.iter().filter(|&&func| program.host_of(func) == Some(current.func)) {
            let host_vars = &program.funcs[current.func].def.vars;
            let share = |(var, &whole): (&Var, &Interval)| {
                let dimension =
                    host_vars.iter().position(|own| own == var).expect("it was checked");
                let host = (ranges[dimension].1, current.region[dimension]);
                share_of(graph, whole, host, current.iteration.depth(0))
            };
            let dimensions = program.funcs[guest].def.vars.iter().zip(&self.guests[&guest]);
            let (region, have_points): (Region, Vec<Id>) = dimensions.map(share).unzip();
            for needs in [&mut demand.actual].into_iter().chain(&mut demand.unslid) {
                needs.add(graph, program.callee(guest), region.clone());
            }
            conditions.insert(guest, have_points);
        }
        let work = inside.into_iter().filter_map(|func| {
            let sliding_depth = may_slide(func).then(|| path.len() as u8 - 1);
            let mut work = self.work_for(&mut demand, func, sliding_depth)?;
            work.conditions.extend(conditions.remove(&func).unwrap_or_default());
            Some((func, work))
        });
        work.collect()
    }

    /// Returns what to compute of `func` to meet `demand`, or `None` if nothing reads it. What the
    /// func itself reads is added to `demand`. `sliding_depth` is the depth of the loop that it may
    /// slide along.
    fn work_for(
        &mut self,
        demand: &mut Demand,
        func: usize,
        sliding_depth: Option<u8>,
    ) -> Option<Work> {
        let program = self.program;
        let graph = &mut *self.graph;
        let mut stage_regions = |needs: &mut Needs| {
            Some(program.stage_regions(graph, func, &needs.take(program.callee(func))?))
        };
        let mut asked = stage_regions(&mut demand.actual)?;
        let unslid = demand.unslid.as_mut().and_then(stage_regions);

        let mut work = Work::over(asked.clone());
        if let (Some(depth), Some(unslid)) = (sliding_depth, &unslid) {
            let mut stages = program.funcs.iter().flat_map(|func| &func.stages);
            let may_fold_rows = stages.all(|stage| stage.loops.lanes().is_none());
            let realized = &program.funcs[func];
            let slide =
                Slide::along(graph, realized, depth, &work.required, &unslid[0], may_fold_rows);
            self.obstacles.insert(func, *slide.as_ref().err().unwrap_or(&""));
            work.slide = slide.ok();
        }
        if let Some(Slide { dimension, new, asked: some, fold }) = &mut work.slide {
            work.regions[0][*dimension] = *new;
            work.conditions.push(graph.at_most(new.min, new.max));
            asked[0][*dimension] = *some;
            *fold = fold.filter(|_| !program.is_lent(func));
        }

        program.add_needs(graph, func, &asked, &mut demand.actual);
        if let (Some(needs), Some(regions)) = (&mut demand.unslid, &unslid) {
            program.add_needs(graph, func, regions, needs);
        }
        Some(work)
    }
}

/// The part of a guest's range, `whole`, that is computed while its host computes `now` out of `all`.
/// The host's first and last iterations also take whatever lies beyond its own ends, and its loops start
/// at `depth`. Returns at least one point, and the condition that the part is not really empty.
fn share_of(
    graph: &mut Graph,
    whole: Interval,
    (now, all): (Interval, Interval),
    depth: u8,
) -> (Interval, Id) {
    if whole == all {
        return (now, graph.all([]));
    }
    if !(graph[now.min].uses | graph[now.max].uses).any(Uses::loops_from(depth)) {
        return (whole, graph.all([]));
    }
    let [is_first, is_last] =
        [(now.min, all.min), (all.max, now.max)].map(|(a, b)| graph.at_most(a, b));
    let inside =
        Interval { min: graph.max(now.min, whole.min), max: graph.min(now.max, whole.max) };
    let min = graph.choose(is_first, whole.min, inside.min);
    let max = graph.choose(is_last, whole.max, inside.max);
    let first = graph.min(min, whole.max);
    (Interval { min: first, max: graph.max(max, first) }, graph.at_most(min, max))
}
