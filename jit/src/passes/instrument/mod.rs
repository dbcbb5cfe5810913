//! Adds what the profiler needs: a token wherever the func changes, and counts of trips.
//!
//! The work that a piece of code does on each trip is known at compile time, so the running code
//! counts only trips. A count is hoisted out of every loop that it does not depend on, and
//! multiplied by that loop's trips.

mod describe;
mod inlined_costs;
mod work;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use describe::Rows;
use rustc_hash::FxHashMap;
use stagelight::{Counters, FuncId, PipelineBuilder, TallyId};
use work::{Work, WorkCounter};

use crate::bounds::plan::RootRegions;
use crate::ir::{
    Addressing, BufferId, BufferInfo, ExternBuffer, Graph, Id, Loop, LoopKind, Memo, Nest, Op,
    Stmt, Storage, Uses, Write,
};
use crate::program::{Program, StageRef};

/// Counts that have not yet been placed in the code. Each key is an expression for a number of
/// trips, and maps to the work that each row does on one trip.
type Pending = BTreeMap<Id, BTreeMap<usize, Counters>>;

struct Instrumenter<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    buffers: &'a [BufferInfo],
    addressing: Addressing,
    /// Inside a loop over partial vectors, the number of lanes that have points of their own.
    active_lanes: Option<Id>,
    work: WorkCounter<'a>,
    /// The work that has been hoisted out of the innermost loop so far.
    hoisted: Pending,
    /// The buffers that each stage uses.
    used_buffers: BTreeSet<(StageRef, BufferId)>,
    /// The number of elements in each heap buffer that lives at the root.
    root_buffers: FxHashMap<BufferId, Id>,
    builder: PipelineBuilder,
    /// The profiler's id for each row.
    ids: Vec<FuncId>,
    /// The row that each stage is billed to.
    rows: FxHashMap<StageRef, usize>,
    /// The tallies so far, keyed by the work of one trip, so that counts of equal work share a
    /// tally.
    tallies: FxHashMap<Vec<(FuncId, Counters)>, TallyId>,
}

pub(crate) fn run(
    Nest { graph, body, buffers, obstacles, .. }: &mut Nest,
    program: &Program<'_>,
    addressing: Addressing,
    root: &RootRegions,
    mut builder: PipelineBuilder,
) -> Rows {
    let (ids, rows) =
        describe::add_rows(graph, program, (buffers, obstacles), addressing.machine, &mut builder);
    let mut pass = Instrumenter {
        graph,
        program,
        buffers,
        addressing,
        active_lanes: None,
        work: WorkCounter::new(buffers, addressing),
        hoisted: Pending::new(),
        used_buffers: BTreeSet::new(),
        root_buffers: FxHashMap::default(),
        builder,
        ids,
        rows,
        tallies: FxHashMap::default(),
    };
    let mut pending = pass.block(body, None);
    let is_stage = |stmt: &Stmt| matches!(stmt, Stmt::Stage(_));
    let Some(Stmt::Stage(first)) = body.iter().position(is_stage).map(|place| body.remove(place))
    else {
        unreachable!("an output is a stage")
    };
    pass.count_needed(root, &mut pending);
    pass.count_used_buffers(&mut pending);
    // The outermost counts go at the start, so that their operands need not stay in registers while
    // the pipeline runs.
    let mut counts = Vec::new();
    pass.flush(pending, &mut counts);
    body.splice(0..0, counts);
    let billed = |buffer: &BufferInfo| {
        let func =
            pass.ids[pass.rows[&(buffer.func.filter(|_| buffer.storage == Storage::Heap)?, 0)]];
        Some((func, pass.tally(vec![(func, Counters { bytes_fresh: 1, ..Counters::default() })])))
    };
    Rows {
        buffers: buffers.iter().map(billed).collect(),
        tallies: pass.tallies.len(),
        first,
        pipeline: pass.builder.build(),
        funcs: pass.ids,
    }
}

impl Instrumenter<'_> {
    /// Records that `row` does the work `each` on each of `trips` trips.
    fn add(&mut self, pending: &mut Pending, trips: Id, row: usize, each: Counters) {
        // Trips that differ by a constant factor share a count.
        let (trips, factor) = match self.graph.linear(trips) {
            linear if linear.terms.is_empty() => (self.graph.int(1), linear.constant),
            linear if let (0, &[(term, factor @ 1..)]) = (linear.constant, &linear.terms[..]) => {
                (term, factor)
            }
            _ => (trips, 1),
        };
        pending.entry(trips).or_default().entry(row).or_default().add(&each, factor.max(0) as u64);
    }

    /// Like [`add`](Self::add), for the work of `stage` itself. The work is not counted if the
    /// stage has no row of its own.
    fn add_own(&mut self, pending: &mut Pending, trips: Id, stage: StageRef, each: Counters) {
        if self.program.funcs[stage.0].def.schedule.profiled {
            self.add(pending, trips, self.rows[&stage], each);
        }
    }

    /// Adds the counts of `inner`, a block that runs `times` times, to `pending`.
    fn absorb(&mut self, pending: &mut Pending, inner: Pending, times: Id) {
        for (trips, rows) in inner {
            let trips = self.graph.mul(trips, times);
            rows.into_iter().for_each(|(row, each)| self.add(pending, trips, row, each));
        }
    }

    /// Appends a count statement to `body` for each number of trips in `pending`.
    fn flush(&mut self, pending: Pending, body: &mut Vec<Stmt>) {
        for (trips, rows) in pending {
            let each: Vec<_> = rows.into_iter().map(|(row, each)| (self.ids[row], each)).collect();
            body.push(Stmt::Count { tally: self.tally(each).index(), trips });
        }
    }

    /// Returns the tally for trips that do the work `each`, and creates it if it is new.
    fn tally(&mut self, each: Vec<(FuncId, Counters)>) -> TallyId {
        *self
            .tallies
            .entry(each)
            .or_insert_with_key(|each| self.builder.tally(each.iter().copied()))
    }

    /// Instruments `body`, which is part of `stage`, and returns the counts for one run of it.
    fn block(&mut self, body: &mut Vec<Stmt>, stage: Option<StageRef>) -> Pending {
        let mut pending = Pending::new();
        let once = self.graph.int(1);
        let row = stage.map(|stage| self.rows[&stage]);
        // `entered` is the row whose token is in the slot. After a nested producer, the token of
        // `row` is stored again only before more work for `row`, or at the end of the block.
        let mut entered = row;
        let neighbours = self.addressing.neighbours(self.graph, body, self.buffers);
        for mut stmt in std::mem::take(body) {
            let wanted = match &stmt {
                Stmt::Produce { func, stage, .. } => Some(self.rows[&(*func, *stage)]),
                Stmt::Allocate { .. } | Stmt::Free(_) => entered,
                Stmt::Store(writes) if writes.iter().all(|write| self.is_free(write)) => entered,
                _ => row,
            };
            if let Some(wanted) = wanted.filter(|_| wanted != entered) {
                body.push(if stage.is_none() { Stmt::Stage(wanted) } else { Stmt::Enter(wanted) });
                entered = Some(wanted);
            }
            match (&mut stmt, stage) {
                (Stmt::Produce { func, stage, body }, _) => {
                    let inner = self.block(body, Some((*func, *stage)));
                    self.absorb(&mut pending, inner, once);
                    let each = Counters { productions: 1, ..Counters::default() };
                    self.add_own(&mut pending, once, (*func, *stage), each);
                }
                (Stmt::For(each), Some(stage)) => self.count_loop(each, stage, &mut pending),
                (Stmt::If { then, otherwise, .. }, _) => {
                    for branch in [then, otherwise] {
                        let outer_scope = std::mem::take(&mut self.work.scope);
                        let inner = self.block(branch, stage);
                        self.work.scope = outer_scope;
                        self.flush(inner, branch);
                    }
                }
                (Stmt::Store(writes), Some(stage)) => {
                    let work = self.work.count(self.graph, writes, &neighbours);
                    self.add_work(work, stage, &mut pending);
                }
                (Stmt::Extern { buffers, .. }, Some(stage)) => {
                    self.count_extern(buffers, stage, &mut pending)
                }
                (Stmt::Allocate { buffer, elements }, _) => {
                    self.root_buffers.extend(stage.is_none().then_some((*buffer, *elements)));
                    self.count_buffer(*buffer, *elements, &mut pending)
                }
                _ => {}
            }
            self.work.note_stores(&stmt);
            body.push(stmt);
        }
        body.extend(row.filter(|_| entered != row).map(Stmt::Enter));
        pending
    }

    /// Whether `write` only gives a local its first value, which is not worth a token.
    fn is_free(&self, write: &Write) -> bool {
        write.in_memory().is_none() && self.graph.as_const(write.values[0]).is_some()
    }

    fn add_work(&mut self, work: Work, stage: StageRef, pending: &mut Pending) {
        let once = self.graph.int(1);
        self.add_own(pending, once, stage, work.each);
        if let Some(lanes) = self.active_lanes {
            self.add_own(pending, lanes, stage, work.each_lane);
        }
        if work.hoisted != Counters::default() {
            let mut hoisted = std::mem::take(&mut self.hoisted);
            self.add_own(&mut hoisted, once, stage, work.hoisted);
            self.hoisted = hoisted;
        }
        self.used_buffers.extend(work.buffers.into_iter().map(|buffer| (stage, buffer)));
    }

    /// Instruments the loop `each`. Counts that depend on its counter stay in its body, and the
    /// others are multiplied by its trips and added to `pending`.
    fn count_loop(&mut self, each: &mut Loop, stage: StageRef, pending: &mut Pending) {
        let own = Uses::of_loop(each.depth);
        let outer_scope = self.work.enter_loop(each);
        let outer_hoisted = std::mem::take(&mut self.hoisted);
        let mut inner = match each.kind {
            LoopKind::Remainder { step: lanes @ 2.. } => {
                self.partial_vectors(each, lanes, stage, pending)
            }
            _ => self.block(&mut each.body, Some(stage)),
        };
        let varying = inner.extract_if(.., |&trips, _| self.graph[trips].uses.any(own)).collect();
        self.flush(varying, &mut each.body);
        let trips = each.trips(self.graph);
        self.absorb(pending, inner, trips);
        self.work.scope = outer_scope;
        let hoisted = std::mem::replace(&mut self.hoisted, outer_hoisted);
        let once = self.graph.int(1);
        let entries = self.graph.min(trips, once);
        self.absorb(pending, hoisted, entries);
        if each.kind == LoopKind::Parallel {
            let row = self.rows[&stage];
            self.add(pending, once, row, Counters { parallel_loops: 1, ..Counters::default() });
            self.add(pending, trips, row, Counters { parallel_tasks: 1, ..Counters::default() });
        }
    }

    /// Instruments the body of a loop over partial vectors, and returns the counts for one trip.
    ///
    /// Over all trips, the active lanes add up to the loop's extent. So counts per active lane need
    /// no code in the loop, and go straight to `pending`.
    fn partial_vectors(
        &mut self,
        each: &mut Loop,
        lanes: u8,
        stage: StageRef,
        pending: &mut Pending,
    ) -> Pending {
        let graph = &mut *self.graph;
        let counter = graph.symbol(Op::Loop(each.depth));
        let lanes = graph.int(lanes.into());
        let left = graph.sum(1, &[(each.range.max, 1), (counter, -1)]);
        let zero = graph.int(0);
        let active = graph.min(left, lanes);
        let extent = each.range.extent(graph);
        let points = graph.max(extent, zero);

        self.active_lanes = Some(active);
        self.work.is_partial = true;
        let mut inner = self.block(&mut each.body, Some(stage));
        self.work.is_partial = false;
        self.active_lanes = None;

        let own = Uses::of_loop(each.depth);
        for trips in
            Vec::from_iter(inner.keys().copied().filter(|&trips| self.graph[trips].uses.any(own)))
        {
            let mut replace = |_: &mut Graph, id: Id| if id == active { points } else { id };
            let total = self.graph.rewrite(
                trips,
                &mut Memo::default(),
                &|node| node.uses.any(own),
                &mut replace,
            );
            if !self.graph[total].uses.any(own) {
                let rows = inner.remove(&trips).unwrap_or_default();
                rows.into_iter().for_each(|(row, each)| self.add(pending, total, row, each));
            }
        }
        inner
    }

    /// Counts the points that an extern func computes, which are those of its output buffer.
    fn count_extern(&mut self, buffers: &[ExternBuffer], stage: StageRef, pending: &mut Pending) {
        let output = &buffers[buffers.len() - 1];
        let once = self.graph.int(1);
        let points =
            output.dims.iter().fold(once, |points, &[_, extent, _]| self.graph.mul(points, extent));
        self.add_own(
            pending,
            points,
            stage,
            Counters { points_computed: 1, ..Counters::default() },
        );
    }

    /// Counts an allocation and its bytes, if `buffer` is a func's heap buffer.
    fn count_buffer(&mut self, buffer: BufferId, elements: Id, pending: &mut Pending) {
        let BufferInfo { storage: Storage::Heap, func: Some(func), ty, .. } =
            self.buffers[buffer.0 as usize]
        else {
            return;
        };
        let row = self.rows[&(func, 0)];
        let once = self.graph.int(1);
        let bytes_allocated = ty.bytes() as u64;
        self.add(pending, once, row, Counters { allocations: 1, ..Counters::default() });
        self.add(pending, elements, row, Counters { bytes_allocated, ..Counters::default() });
    }

    /// Counts the bytes in the arguments and the root buffers that each stage uses.
    fn count_used_buffers(&mut self, pending: &mut Pending) {
        for (stage, buffer) in std::mem::take(&mut self.used_buffers) {
            let BufferInfo { storage, reach, ty, .. } = self.buffers[buffer.index()];
            let elements = match (storage, self.root_buffers.get(&buffer)) {
                (Storage::Argument(_), _) => reach.extent(self.graph),
                (Storage::Heap, Some(&elements)) => elements,
                _ => continue,
            };
            let each = Counters { bytes_in_buffers: ty.bytes() as u64, ..Counters::default() };
            self.add_own(pending, elements, stage, each);
        }
    }

    /// Counts the points that each stage would compute at the root.
    fn count_needed(&mut self, root: &RootRegions, pending: &mut Pending) {
        for (func, regions) in root.iter().enumerate() {
            let realized = &self.program.funcs[func];
            for (index, (stage, region)) in realized.stages.iter().zip(regions).enumerate() {
                let is_looped = |(var, _): &(u32, _)| {
                    stage.loops.vars.contains(var)
                        || (realized.def.external.is_some() && (*var as usize) < region.len())
                };
                let mut points = self.graph.int(1);
                let zero = self.graph.int(0);
                for (_, range) in (0..)
                    .zip(region.iter().copied())
                    .chain(stage.trimmed_domain.iter().copied())
                    .filter(is_looped)
                {
                    let extent = range.extent(self.graph);
                    let extent = self.graph.max(extent, zero);
                    points = self.graph.mul(points, extent);
                }
                self.add_own(
                    pending,
                    points,
                    (func, index),
                    Counters { points_needed: 1, ..Counters::default() },
                );
            }
        }
    }
}
