//! The statements of the loop nest, and the buffers that they use.

use std::sync::Arc;

use super::{BufferId, Graph, Id, Interval, Memo, Op};
use crate::Type;

/// Where a buffer's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// An input or output, whose address is in this word of the arguments.
    Argument(u32),
    Stack {
        bytes: u32,
    },
    Heap,
}

/// Describes one buffer: an input, or one part of a func.
#[derive(Clone, Debug)]
pub(crate) struct BufferInfo {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) storage: Storage,
    /// Bounds on the offsets of its elements over a whole call. For an argument they are exact.
    pub(crate) reach: Interval,
    /// The index in the program of the func that it holds, or `None` for an input.
    pub(crate) func: Option<usize>,
}

/// How a loop runs its iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoopKind {
    Serial,
    Parallel,
    /// The loop is to be unrolled, if its extent turns out to be constant.
    Unrolled,
    /// The loop is to be vectorized with this many lanes. With `may_repeat`, points may be computed
    /// twice.
    Vector {
        lanes: u8,
        may_repeat: bool,
    },
    /// The counter goes from `min` in steps of `step`. With `ends_at_max`, a last, shorter step
    /// lands on `max`.
    Stepped {
        step: u8,
        ends_at_max: bool,
    },
    /// A serial loop for edges and tails, which is rarely where time goes. With a `step` above 1 it
    /// works on vectors, and lanes that would be past `max` repeat the point at `max`.
    Remainder {
        step: u8,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub(crate) name: Arc<str>,
    /// The loop's nesting depth, by which [`Op::Loop`] refers to its counter.
    pub(crate) depth: u8,
    pub(crate) range: Interval,
    pub(crate) kind: LoopKind,
    pub(crate) body: Vec<Stmt>,
}

/// The destination of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Memory {
        buffer: BufferId,
        offset: Id,
    },
    /// An [`Op::Local`] node.
    Local(Id),
}

/// One assignment in a [`Stmt::Store`].
#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) place: Place,
    /// One value, or several to interleave at consecutive offsets.
    pub(crate) values: smallvec::SmallVec<Id, 1>,
    /// How many points of a func each lane completes, for the profiler. It is 0 for a temporary, and for
    /// all but the first part of a tuple.
    pub(crate) points: u32,
}

/// The part of a buffer that an extern func is given.
#[derive(Clone, Debug)]
pub(crate) struct ExternBuffer {
    pub(crate) id: BufferId,
    /// The offset of the region's first point in the buffer.
    pub(crate) offset: Id,
    /// The first coordinate, extent and stride of each dimension.
    pub(crate) dims: Vec<[Id; 3]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Stmt {
    For(Loop),
    If {
        condition: Id,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    /// Makes several writes at once: all values are computed before any is written.
    Store(Vec<Write>),
    Allocate {
        buffer: BufferId,
        elements: Id,
    },
    Free(BufferId),
    /// Calls an extern func, whose output is the last buffer.
    Extern {
        func: usize,
        buffers: Vec<ExternBuffer>,
    },
    /// The loops of one definition of a func.
    Produce {
        func: usize,
        stage: usize,
        body: Vec<Stmt>,
    },
    /// Ends the run if it has been told to stop.
    Poll,
    /// Stores the token of this profile row in the thread's slot, so that samples are billed to it.
    Enter(usize),
    /// Starts the root stage of this profile row, which the profiler times with the clock.
    Stage(usize),
    /// Adds `trips` to one of the profiler's tallies.
    Count {
        tally: usize,
        trips: Id,
    },
}

/// A whole pipeline as statements. Passes take one and change it.
#[derive(Debug, Default)]
pub(crate) struct Nest {
    pub(crate) graph: Graph,
    pub(crate) body: Vec<Stmt>,
    pub(crate) buffers: Vec<BufferInfo>,
    /// How many locals there are.
    pub(crate) locals: u32,
    /// For each func that is in a loop along which it could slide, why it does not. It is empty if it does.
    pub(crate) obstacles: rustc_hash::FxHashMap<usize, &'static str>,
}

impl Nest {
    /// Gives every buffer that is on the stack a place on the heap instead.
    pub(crate) fn move_to_heap(&mut self) {
        let on_stack = |buffer: &&mut BufferInfo| matches!(buffer.storage, Storage::Stack { .. });
        self.buffers.iter_mut().filter(on_stack).for_each(|buffer| buffer.storage = Storage::Heap);
    }
}

impl Write {
    pub(crate) fn new(place: Place, value: Id) -> Self {
        Self { place, values: [value].into(), points: 0 }
    }

    /// Its offset or its local, and then its values.
    pub(crate) fn exprs(&self) -> impl Iterator<Item = Id> {
        let (Place::Memory { offset: place, .. } | Place::Local(place)) = self.place;
        [place].into_iter().chain(self.values.iter().copied())
    }

    /// The buffer and the offset that it stores to, unless it sets a local.
    pub(crate) fn in_memory(&self) -> Option<(BufferId, Id)> {
        if let Place::Memory { buffer, offset } = self.place {
            Some((buffer, offset))
        } else {
            None
        }
    }
}

impl Stmt {
    pub(crate) fn store(place: Place, value: Id) -> Self {
        Self::Store(vec![Write::new(place, value)])
    }

    /// Guards `then` with `condition`. If the condition is constant, no `If` is made.
    pub(crate) fn when(graph: &Graph, condition: Id, then: Vec<Self>) -> Vec<Self> {
        match graph.as_bool(condition) {
            Some(holds) => {
                if holds {
                    then
                } else {
                    Vec::new()
                }
            }
            None => vec![Self::If { condition, then, otherwise: Vec::new() }],
        }
    }

    /// The lists of statements that are nested directly in this one.
    pub(crate) fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Self>> {
        let bodies = match self {
            Self::For(Loop { body, .. }) | Self::Produce { body, .. } => [Some(body), None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// Visits each statement, and then those inside it.
    pub(crate) fn walk<'a>(body: &'a [Self], visit: &mut impl FnMut(&'a Self)) {
        for stmt in body {
            visit(stmt);
            match stmt {
                Self::For(Loop { body, .. }) | Self::Produce { body, .. } => {
                    Self::walk(body, visit)
                }
                Self::If { then, otherwise, .. } => {
                    [then, otherwise].into_iter().for_each(|body| Self::walk(body, visit))
                }
                _ => {}
            }
        }
    }

    /// Visits the statement's own expressions, but not those of the statements inside it.
    pub(crate) fn exprs_mut(&mut self, visit: &mut impl FnMut(&mut Id)) {
        match self {
            Self::For(Loop { range, .. }) => {
                [&mut range.min, &mut range.max].into_iter().for_each(visit)
            }
            Self::If { condition: id, .. }
            | Self::Allocate { elements: id, .. }
            | Self::Count { trips: id, .. } => visit(id),
            Self::Store(writes) => {
                for Write {
                    place: Place::Memory { offset: id, .. } | Place::Local(id),
                    values,
                    ..
                } in writes
                {
                    visit(id);
                    values.iter_mut().for_each(&mut *visit);
                }
            }
            Self::Extern { buffers, .. } => {
                for ExternBuffer { offset, dims, .. } in buffers {
                    visit(offset);
                    dims.iter_mut().flatten().for_each(&mut *visit);
                }
            }
            Self::Free(_) | Self::Produce { .. } | Self::Enter(_) | Self::Stage(_) | Self::Poll => {
            }
        }
    }

    /// Replaces every expression in `body`, at any depth.
    pub(crate) fn map_exprs(body: &mut [Self], replace: &mut impl FnMut(Id) -> Id) {
        for stmt in body {
            stmt.exprs_mut(&mut |id| *id = replace(*id));
            stmt.bodies_mut().for_each(|body| Self::map_exprs(body, replace));
        }
    }

    /// Every expression in `body`, at any depth.
    pub(crate) fn exprs(body: &mut [Self]) -> Vec<Id> {
        let mut exprs = Vec::new();
        Self::map_exprs(body, &mut |id| *exprs.push_mut(id));
        exprs
    }

    /// A copy of `body` with the counter of the loop at `depth` set to `value`.
    pub(crate) fn with_counter(
        graph: &mut Graph,
        body: &[Self],
        depth: u8,
        value: Id,
    ) -> Vec<Self> {
        let mut body = body.to_vec();
        let memo = &mut Memo::default();
        Self::map_exprs(&mut body, &mut |id| graph.set_loop(id, memo, depth, value));
        body
    }

    /// The distinct loads in what a store computes.
    pub(crate) fn loads(graph: &Graph, writes: &[Write]) -> Vec<(BufferId, Id)> {
        let roots = writes.iter().flat_map(Write::exprs);
        let nodes = graph.reachable(roots, |node| node.uses.any(super::Uses::MEMORY));
        let load = |id: Id| {
            if let Op::Load(buffer) = graph[id].op {
                Some((buffer, graph[id].operands[0]))
            } else {
                None
            }
        };
        nodes.into_iter().filter_map(load).collect()
    }
}

impl Loop {
    /// How many times the body runs.
    pub(crate) fn trips(&self, graph: &mut Graph) -> Id {
        let extent = self.range.extent(graph);
        let zero = graph.int(0);
        let (step, ends_at_max) = self.step();
        if !matches!(self.kind, LoopKind::Stepped { .. }) && step == 1 {
            return graph.max(extent, zero);
        }
        let spare = if ends_at_max { 2 } else { 1 } * (step - 1);
        let rounded = graph.offset(extent, spare);
        let steps = graph.div(rounded, step);
        let runs = graph.at_most(self.range.min, self.range.max);
        graph.choose(runs, steps, zero)
    }

    /// What each trip adds to the counter, and whether a last, shorter step lands on the range's
    /// end.
    pub(crate) fn step(&self) -> (i64, bool) {
        match self.kind {
            LoopKind::Stepped { step, ends_at_max } => (step.into(), ends_at_max),
            LoopKind::Remainder { step } => (step.into(), false),
            _ => (1, false),
        }
    }
}
