//! From a loop nest to the low-level IR: one function for the entry, and one for each parallel
//! loop.
//!
//! This is where a vector is cut into registers, and where each [`Access`] becomes loads and
//! shuffles.

mod calls;
mod casts;
mod gathers;
mod loads;
mod lockstep;
mod scalar;
mod statements;
mod stores;
mod vector;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::error::Result;
use crate::ir::{Access, Addressing, BufferId, BufferInfo, Graph, Id, Loop, Neighbours, Nest};
use crate::lir::{Builder, Function, StackSlot, Value};
use crate::{ErrorKind, limits};

/// The settings that all functions of a pipeline share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) name: &'a str,
    pub(crate) addressing: Addressing,
    /// The token of each of the profiler's rows.
    pub(crate) tokens: &'a [u32],
    /// The row that a run starts in.
    pub(crate) first_row: usize,
}

/// A range of consecutive lanes of a vector that fits one register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Piece {
    /// The first lane, which is a multiple of `lanes`.
    first: u32,
    /// The number of lanes, which is a power of two. The piece may extend past the vector's end,
    /// and holds anything there.
    lanes: u32,
}

/// A buffer that the code has allocated.
#[derive(Clone, Copy)]
struct Allocation {
    address: Value,
    elements: Id,
}

/// The body of a parallel loop, waiting to be written as a function.
struct Task<'a> {
    each: &'a Loop,
    /// The profiler's row that is current where the loop starts.
    row: usize,
    /// The depths of the enclosing loops, whose counters the task captures.
    counters: Vec<u8>,
    /// The buffers whose addresses the task captures after the counters, each with its number of
    /// elements.
    buffers: Vec<(BufferId, Id)>,
}

/// The state that carries over from one function of a pipeline to the next.
#[derive(Default)]
struct Progress<'a> {
    waiting: VecDeque<Task<'a>>,
    /// The number of tasks so far, which is also the latest task's function number. Function 0 is
    /// the entry.
    tasks: usize,
    /// How many instructions the finished functions have.
    instructions: usize,
    /// The buffers whose offsets are computed in 32 bits.
    gathered: BTreeSet<BufferId>,
}

/// Writes one function.
struct Emitter<'a, 'nest> {
    builder: Builder,
    graph: &'a mut Graph,
    buffers: &'a [BufferInfo],
    context: Context<'a>,
    progress: &'a mut Progress<'nest>,
    /// The address of the frame's header, which is the first parameter of every function.
    frame: Value,
    /// The row whose token was stored last.
    row: usize,
    /// The counter of each enclosing loop, by its depth.
    counters: BTreeMap<u8, Value>,
    /// The buffers in scope, in the order in which they were allocated.
    allocations: IndexMap<BufferId, Allocation, FxBuildHasher>,
    stack_slots: FxHashMap<BufferId, StackSlot>,
    /// The registers of each local.
    locals: BTreeMap<Id, SmallVec<Value, 4>>,
    /// The expressions emitted so far, keyed by node, lane width (which tells a bool's masks apart)
    /// and piece. Each value comes with the number of the statement that it is valid in, or 0 if it
    /// reads no memory.
    cache: FxHashMap<(Id, u32, Piece), (Value, u32)>,
    /// A cache of how each vector load reaches its elements, by buffer and offset.
    accesses: FxHashMap<(BufferId, Id), Access>,
    /// The loads in the innermost block of statements that are done together and transposed.
    neighbours: Neighbours,
    /// The stack slots through which vectors of offsets are split into scalars, each with the
    /// vector that it holds during this statement.
    offset_stack_slots: Vec<(StackSlot, Option<Value>)>,
    /// The number of the current statement, counted from 1.
    statement: u32,
    /// For each buffer, the value of `clock` when it was last stored to.
    versions: Vec<u32>,
    /// The first value of `clock` inside the innermost loop. A buffer with a lower version is not
    /// stored to in that loop.
    loop_version: u32,
    /// A counter that advances whenever a buffer's contents may have changed.
    clock: u32,
}

impl AsMut<Builder> for Emitter<'_, '_> {
    fn as_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

/// Gives each function to `done`, with whether more follow. Returns the buffers that must be
/// [small](Addressing::has_small_buffers).
pub(crate) fn functions(
    Nest { graph, body, buffers, .. }: &mut Nest,
    context: Context<'_>,
    mut done: impl FnMut(Function, bool) -> Result<()>,
) -> Result<BTreeSet<BufferId>> {
    let mut progress = Progress::default();
    let mut task = None::<Task<'_>>;
    loop {
        let name = task
            .as_ref()
            .map_or(context.name.into(), |task| format!("{}: {}", context.name, task.each.name));
        let (builder, [frame, captured, first, last]) =
            Builder::new(name, context.addressing.machine);
        let mut emitter = Emitter {
            builder,
            graph,
            buffers,
            context,
            progress: &mut progress,
            frame,
            row: context.first_row,
            counters: BTreeMap::new(),
            allocations: IndexMap::default(),
            stack_slots: FxHashMap::default(),
            locals: BTreeMap::new(),
            cache: FxHashMap::default(),
            accesses: FxHashMap::default(),
            neighbours: Neighbours::default(),
            offset_stack_slots: Vec::new(),
            statement: 0,
            versions: vec![0; buffers.len()],
            loop_version: 0,
            clock: 0,
        };
        match &task {
            None => emitter.block(body),
            Some(task) => emitter.task(task, captured, (first, last)),
        }
        if emitter.is_over_budget() {
            let cause = format!("its code has more than {} instructions", limits::INSTRUCTIONS);
            return Err(ErrorKind::Limit.of(context.name, cause, limits::LESS_CODE));
        }
        let function = emitter.builder.finish();
        progress.instructions += function.value_count();
        task = progress.waiting.pop_front();
        done(function, task.is_some())?;
        if task.is_none() {
            return Ok(progress.gathered);
        }
    }
}

impl Emitter<'_, '_> {
    /// Whether the pipeline has passed the limit on instructions, and so will be refused. From then
    /// on expressions are emitted as zeros, which ends the work soon without every method having to
    /// return an error.
    fn is_over_budget(&self) -> bool {
        self.progress.instructions + self.builder.value_count() > limits::INSTRUCTIONS
    }
}

impl Piece {
    /// The piece of `lanes` that holds the lane `lane`.
    fn around(lane: u32, lanes: u32) -> Self {
        Self { first: lane / lanes * lanes, lanes }
    }

    /// Splits the piece into pieces of `lanes` lanes each.
    fn parts(self, lanes: u32) -> impl Iterator<Item = Self> {
        (self.first..self.first + self.lanes)
            .step_by(lanes as usize)
            .map(move |first| Self { first, lanes })
    }

    /// The lanes of the piece that exist in a vector of `lanes` lanes.
    fn within(self, lanes: u8) -> std::ops::Range<usize> {
        self.first as usize..usize::from(lanes).min((self.first + self.lanes) as usize)
    }
}
