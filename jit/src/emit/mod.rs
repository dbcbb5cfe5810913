//! From a loop nest to the low-level IR: one function for the entry, and one for each parallel loop.
//!
//! This is where a vector is cut into registers, and where each [`Access`] becomes loads and shuffles.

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

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::error::Result;
use crate::ir::{Access, Addressing, BufferId, BufferInfo, Graph, Id, Loop, Neighbours, Nest};
use crate::lir::{Builder, Function, StackSlot, Value};
use crate::{ErrorKind, limits};

/// What all functions of a pipeline are written for.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) name: &'a str,
    pub(crate) addressing: Addressing,
    /// The token of each of the profiler's rows, and the row that a run starts in.
    pub(crate) tokens: &'a [u32],
    pub(crate) first_row: usize,
}

/// Some neighbouring lanes of a vector, which fit one register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Piece {
    /// A multiple of `lanes`.
    first: u32,
    /// A power of two. The piece may stick out past the vector's end, and holds anything there.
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
    row: usize,
    /// What it is passed: the counters of these depths, and the addresses of these buffers.
    counters: Vec<u8>,
    buffers: Vec<(BufferId, Id)>,
}

/// What lasts from one function to the next.
#[derive(Default)]
struct Progress<'a> {
    waiting: VecDeque<Task<'a>>,
    /// How many tasks there have been. Function 0 is the entry.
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
    frame: Value,
    /// The row whose token was stored last.
    row: usize,
    counters: BTreeMap<u8, Value>,
    allocations: BTreeMap<BufferId, Allocation>,
    stack_slots: FxHashMap<BufferId, StackSlot>,
    /// The registers of each local.
    locals: BTreeMap<Id, SmallVec<[Value; 4]>>,
    /// The values of expressions, by their node, the width of a mask and the piece. Each comes with
    /// the statement that it holds for, or 0 if it reads no memory.
    known: FxHashMap<(Id, u32, Piece), (Value, u32)>,
    accesses: FxHashMap<(BufferId, Id), Access>,
    /// Those of the innermost block.
    neighbours: Neighbours,
    /// Places on the stack through which vectors of offsets become scalars, and what each holds
    /// during this statement.
    offset_slots: Vec<(StackSlot, Option<Value>)>,
    statement: u32,
    /// For each buffer, the `clock` when it was last stored to.
    versions: Vec<u32>,
    /// The `clock` when the innermost loop began.
    loop_version: u32,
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
    let (mut progress, mut task) = (Progress::default(), None::<Task<'_>>);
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
            allocations: BTreeMap::new(),
            stack_slots: FxHashMap::default(),
            locals: BTreeMap::new(),
            known: FxHashMap::default(),
            accesses: FxHashMap::default(),
            neighbours: Neighbours::default(),
            offset_slots: Vec::new(),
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
    /// Once it is, the pipeline will be refused. Expressions are then written as zeros, so that the
    /// work ends soon without every instruction having to be able to fail.
    fn is_over_budget(&self) -> bool {
        self.progress.instructions + self.builder.value_count() > limits::INSTRUCTIONS
    }
}

impl Piece {
    /// The piece of `lanes` that holds the lane `lane`.
    fn around(lane: u32, lanes: u32) -> Self {
        Self { first: lane / lanes * lanes, lanes }
    }

    /// Its parts of `lanes` each.
    fn parts(self, lanes: u32) -> impl Iterator<Item = Self> {
        (self.first..self.first + self.lanes)
            .step_by(lanes as usize)
            .map(move |first| Self { first, lanes })
    }

    /// Its lanes that a vector of `lanes` has.
    fn within(self, lanes: u8) -> std::ops::Range<usize> {
        self.first as usize..usize::from(lanes).min((self.first + self.lanes) as usize)
    }
}
