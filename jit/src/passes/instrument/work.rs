//! The loads, stores and arithmetic of each store statement, as the machine code will do them.
//!
//! The low-level IR's builder computes equal values once, and hoists invariant ones out of their loop. The
//! counts follow the same two rules.

use rustc_hash::FxHashMap;
use stagelight::Counters;

use crate::ir::{
    Access, Addressing, BufferId, BufferInfo, Graph, Id, Loop, Neighbours, Node, Op, Place, Stmt,
    Uses, Write,
};

/// The work of one statement.
#[derive(Debug, Default)]
pub(super) struct Work {
    /// What each execution does.
    pub(super) each: Counters,
    /// In a loop over partial vectors, what it does besides for each active lane.
    pub(super) each_lane: Counters,
    /// What is done once before the loop that the statement is in.
    pub(super) hoisted: Counters,
    /// The buffers that it loads or stores.
    pub(super) buffers: Vec<BufferId>,
}

/// The body of a loop, or an arm of a branch.
#[derive(Debug, Default)]
pub(super) struct Scope {
    /// For a loop, its counter and the first version that was made inside it.
    enclosing_loop: Option<(Uses, u32)>,
    /// The nodes that have been counted, each with the version of the memory that it read.
    counted: FxHashMap<Id, u32>,
}

pub(super) struct WorkCounter<'a> {
    buffers: &'a [BufferInfo],
    addressing: Addressing,
    pub(super) scope: Scope,
    /// Whether the statement is in a loop over partial vectors.
    pub(super) is_partial: bool,
    /// For each buffer, the value of `clock` when it was last stored to.
    versions: Vec<u32>,
    /// A counter that advances at each statement and each loop.
    clock: u32,
}

impl<'a> WorkCounter<'a> {
    pub(super) fn new(buffers: &'a [BufferInfo], addressing: Addressing) -> Self {
        let versions = vec![0; buffers.len()];
        Self { buffers, addressing, scope: Scope::default(), is_partial: false, versions, clock: 0 }
    }

    /// Enters the body of `each`, and returns the scope around it.
    pub(super) fn enter_loop(&mut self, each: &Loop) -> Scope {
        self.clock += 1;
        Stmt::walk(&each.body, &mut |stmt| self.note_stores(stmt));
        let enclosing_loop = Some((Uses::of_loop(each.depth), self.clock));
        std::mem::replace(&mut self.scope, Scope { enclosing_loop, ..Scope::default() })
    }

    /// Notes that earlier loads of what `stmt` stores to are stale.
    pub(super) fn note_stores(&mut self, stmt: &Stmt) {
        let mut note = |buffer: BufferId| self.versions[buffer.index()] = self.clock;
        match stmt {
            Stmt::Store(writes) => {
                writes.iter().filter_map(Write::in_memory).for_each(|(buffer, _)| note(buffer))
            }
            Stmt::Extern { buffers, .. } => buffers.last().into_iter().for_each(|it| note(it.id)),
            _ => {}
        }
    }

    /// Counts a store statement. [`note_stores`](Self::note_stores) must follow.
    pub(super) fn count(
        &mut self,
        graph: &mut Graph,
        writes: &[Write],
        neighbours: &Neighbours,
    ) -> Work {
        let mut work = Work::default();
        self.clock += 1;
        let has_work = |node: &Node| {
            node.uses.any(Uses::MEMORY) || (!node.is_index() && node.uses != Uses::default())
        };
        let roots = writes.iter().flat_map(Write::exprs);
        let mut nodes = graph.reachable_by(roots, has_work, Node::usual_operands);
        // Operands have smaller ids than their users, so they get their versions first.
        nodes.sort_unstable();
        for id in nodes {
            let version = self.version(graph, id);
            if self.scope.counted.insert(id, version) == Some(version) {
                continue;
            }
            let is_hoisted = self.scope.enclosing_loop.is_some_and(|(counter, first_version)| {
                !graph[id].uses.any(counter) && version < first_version
            });
            let (once, each_lane) = match graph[id].op {
                Op::Load(buffer) => {
                    self.load(graph, *work.buffers.push_mut(buffer), id, neighbours)
                }
                _ => self.arithmetic(graph, id),
            };
            self.add(&mut work, once, each_lane, graph[id].lanes, is_hoisted);
        }
        for write in writes {
            let (Place::Memory { offset: place, .. } | Place::Local(place)) = write.place;
            let (once, each_lane) = self.store(graph, write);
            self.add(&mut work, once, each_lane, graph[place].lanes, false);
            work.buffers.extend(write.in_memory().map(|(buffer, _)| buffer));
        }
        self.clock += 1;
        work
    }

    /// The latest version of anything that `id` reads.
    fn version(&self, graph: &Graph, id: Id) -> u32 {
        let own = match graph[id].op {
            Op::Load(buffer) => self.versions[buffer.index()],
            Op::Local { .. } => self.clock,
            _ => 0,
        };
        let operands = graph[id].operands.iter().filter_map(|it| self.scope.counted.get(it));
        operands.copied().fold(own, u32::max)
    }

    fn add(
        &self,
        work: &mut Work,
        once: Counters,
        each_lane: Counters,
        lanes: u8,
        is_hoisted: bool,
    ) {
        let total = if is_hoisted { &mut work.hoisted } else { &mut work.each };
        total.add(&once, 1);
        if self.is_partial && lanes > 0 && !is_hoisted {
            work.each_lane.add(&each_lane, 1);
        } else {
            total.add(&each_lane, lanes.max(1).into());
        }
    }

    /// This and the next two return the work of an instruction, and the further work of each lane.
    fn load(
        &self,
        graph: &mut Graph,
        buffer: BufferId,
        load: Id,
        neighbours: &Neighbours,
    ) -> (Counters, Counters) {
        let ty = self.buffers[buffer.index()].ty;
        let offset = graph[load].operands[0];
        let mut once = Counters::default();
        let mut each_lane = Counters { bytes_loaded: ty.bytes() as u64, ..Counters::default() };
        match self.addressing.load(graph, ty, offset) {
            Access::Scalar => {
                once.scalar_loads = 1;
                once.accesses_by_lane = graph[offset].uses.any(Uses::MEMORY).into();
            }
            access if access.is_by_lane() && !neighbours.contains_key(&(buffer, offset)) => {
                once.gathered_loads = 1;
                each_lane.accesses_by_lane = 1;
            }
            _ => once.vector_loads = 1,
        }
        (once, each_lane)
    }

    fn store(&self, graph: &mut Graph, write: &Write) -> (Counters, Counters) {
        let mut once = Counters::default();
        let mut each_lane =
            Counters { points_computed: write.points.into(), ..Counters::default() };
        let Some((buffer, offset)) = write.in_memory() else { return (once, each_lane) };
        let ty = self.buffers[buffer.index()].ty;
        let ways = write.values.len() as u64;
        each_lane.bytes_stored = ways * ty.bytes() as u64;
        match self.addressing.store(graph, ty, offset, write.values.len()) {
            Access::Scalar => {
                once.scalar_stores = ways;
                once.accesses_by_lane = graph[offset].uses.any(Uses::MEMORY).into();
            }
            access if access.is_by_lane() => {
                once.scattered_stores = ways;
                each_lane.accesses_by_lane = ways;
            }
            _ => once.vector_stores = ways,
        }
        (once, each_lane)
    }

    fn arithmetic(&self, graph: &Graph, id: Id) -> (Counters, Counters) {
        let Some(cost) = graph.cost(id) else { return Default::default() };
        let lanes = u32::from(graph[id].lanes.max(1));
        let registers = lanes.div_ceil(self.addressing.machine.lanes(cost.lane_bits));
        let arithmetic_cost = cost.per_register * u64::from(registers);
        (
            Counters { arithmetic_cost, ..Counters::default() },
            Counters { operations: cost.operations, ..Counters::default() },
        )
    }
}
