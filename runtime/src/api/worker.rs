//! One thread's part in a run.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::current::{self, Current};
use super::pipeline::TallyId;
use super::profiler::{Profiler, any_enabled};
use super::span::Span;
use super::thread_state::ThreadRunState;
use crate::collect::{FuncId, RunBuffer, SpanId};

/// What a thread marks its work with. Both [`Run`](crate::Run) and [`Task`] dereference to this.
///
/// With profiling off, every method does nothing. An id from another pipeline is ignored if this
/// one has no such id.
#[derive(Debug)]
pub struct Worker(pub(crate) Option<Box<ThreadRunState>>);

impl Worker {
    /// Bills this thread's time to `func` from now on. This is one store.
    #[inline]
    pub fn enter(&self, func: FuncId) {
        if let Some(thread) = &self.0 {
            thread.store(thread.token(func));
        }
    }

    /// Bills `work` to `func`, then returns to the func before it.
    #[inline]
    pub fn within<R>(&self, func: FuncId, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a ThreadRunState, u32);
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.store(self.1);
            }
        }
        let _restore =
            self.0.as_ref().map(|thread| Restore(thread, thread.slot.state.current_token()));
        self.enter(func);
        work()
    }

    /// Wraps a parallel loop. This thread counts as waiting until `work` returns, and each piece of
    /// the loop, on whichever thread, calls [`Tasks::start`].
    pub fn parallel<R>(&self, work: impl FnOnce(&Tasks) -> R) -> R {
        let tasks = self.tasks();
        self.within(FuncId::WAITING, || work(&tasks))
    }

    pub(crate) fn tasks(&self) -> Tasks {
        self.0.iter().for_each(|thread| thread.buffer.memory.is_shared.store(true, Relaxed));
        let origin = self.0.as_ref().map(|thread| Origin {
            buffer: thread.buffer.clone(),
            run: thread.run,
            stage: thread.slot.state.stage.load(Relaxed),
            span: Span::innermost_on_timeline(),
        });
        Tasks { profiler: current::own(), origin }
    }

    /// Counts a new buffer of `func`, which the run holds until [`freed`](Self::freed).
    pub fn allocated(&self, func: FuncId, bytes: u64) {
        if let Some(thread) = &self.0 {
            thread.buffer.memory.count_buffer(func, bytes);
            self.reserved(func, bytes);
        }
    }

    /// Like [`allocated`](Self::allocated), for scratch memory that many buffers use in turn: the
    /// bytes are held, but the buffers are left for a tally to count.
    #[inline]
    pub fn reserved(&self, func: FuncId, bytes: u64) {
        if let Some(thread) = &self.0 {
            thread.buffer.memory.hold(func, bytes);
        }
    }

    /// Gives back bytes that were allocated or reserved for `func`, on any thread of the run.
    #[inline]
    pub fn freed(&self, func: FuncId, bytes: u64) {
        if let Some(thread) = &self.0 {
            thread.buffer.memory.release(func, bytes);
        }
    }

    /// Adds `trips` to a tally.
    #[inline]
    pub fn count(&self, tally: TallyId, trips: u64) {
        if let Some(count) = self.tallies().get(tally.index()) {
            count.set(count.get().wrapping_add(trips));
        }
    }

    /// For compiled code: where to store [`Pipeline::token`](crate::Pipeline::token), with a plain
    /// 32-bit store. `None` with profiling off. The sampler may set the top bit of what is there.
    #[inline]
    pub fn slot(&self) -> Option<&AtomicU32> {
        self.0.as_ref().map(|thread| &thread.slot.state.token)
    }

    /// For compiled code: this thread's trip counts, one per tally. Empty with profiling off.
    #[inline]
    pub fn tallies(&self) -> &[Cell<u64>] {
        self.0.as_ref().map_or(&[], |thread| thread.sums.trips())
    }
}

/// Lets other threads join a run; see [`Worker::parallel`].
#[derive(Clone, Debug)]
pub struct Tasks {
    profiler: Option<Profiler>,
    origin: Option<Origin>,
}

/// The run and the stage that tasks belong to.
#[derive(Clone, Debug)]
struct Origin {
    buffer: Arc<RunBuffer>,
    run: u64,
    stage: u32,
    /// The parent of the tasks' spans, if the timeline is on.
    span: Option<SpanId>,
}

impl Tasks {
    /// Counts this thread as working on `func` until the task is dropped, and makes the run's
    /// profiler current on it. This takes tens of nanoseconds, so call it for each chunk or in rayon's
    /// `map_init`, and not for each small item.
    #[inline]
    pub fn start(&self, func: FuncId) -> Task {
        if self.origin.is_none() && !any_enabled() {
            return Task { worker: Worker(None), surroundings: None };
        }
        self.start_recording(func)
    }

    fn start_recording(&self, func: FuncId) -> Task {
        let current = Current::set(self.profiler.clone());
        let span = self.origin.as_ref().and_then(|origin| {
            let description = &origin.buffer.description;
            origin
                .span
                .zip(description.row(func))
                .map(|(parent, row)| Span::under(description.row_name(row), "task", Some(parent)))
        });
        let thread = self.origin.as_ref().map(|Origin { buffer, run, stage, .. }| {
            let mut thread = ThreadRunState::new(buffer.clone());
            thread.open(*run, *stage, func);
            thread
        });
        Task { worker: Worker(thread), surroundings: Some((span, current)) }
    }
}

/// One thread's share of a parallel loop.
#[derive(Debug)]
#[must_use = "the thread counts as working only while this lives"]
pub struct Task {
    worker: Worker,
    /// The task's span and its profiler, in that order so that the span ends under the profiler.
    surroundings: Option<(Option<Span>, Current)>,
}

impl Deref for Task {
    type Target = Worker;

    #[inline]
    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl Task {
    fn end(&mut self) {
        if let Some(thread) = self.worker.0.take() {
            thread.buffer.add_task_trips(thread.sums.trips());
            thread.slot.give_back();
        }
        self.surroundings = None;
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        if self.surroundings.is_some() {
            self.end();
        }
    }
}
