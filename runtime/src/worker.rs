//! One thread's part in a run.

use std::cell::Cell;
use std::ops::Deref;

use crate::current::{self, Current};
use crate::records::Lane;
use crate::seat::Seat;
use crate::span::{Span, SpanId};
use crate::sync::AtomicU32;
use crate::sync::Ordering::Relaxed;
use crate::{FuncId, Profiler, TallyId};

/// What a thread marks its work with. Both [`Run`](crate::Run) and [`Task`] dereference to this.
///
/// With profiling off, every method does nothing. An id from another pipeline is ignored if this
/// one has no such id.
#[derive(Debug)]
pub struct Worker(pub(crate) Option<Box<Seat>>);

impl Worker {
    /// Bills this thread's time to `func` from now on. This is one store.
    #[inline]
    pub fn enter(&self, func: FuncId) {
        if let Some(seat) = &self.0 {
            seat.store(seat.token(func));
        }
    }

    /// Bills `work` to `func`, then returns to the func before it.
    #[inline]
    pub fn within<R>(&self, func: FuncId, work: impl FnOnce() -> R) -> R {
        struct Restore<'a>(&'a Seat, u32);
        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.store(self.1);
            }
        }
        let _restore =
            self.0.as_ref().map(|seat| Restore(seat, seat.slot.signal.token.load(Relaxed)));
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
        self.0.iter().for_each(|seat| seat.lane.memory.is_shared.store(true, Relaxed));
        let origin = self.0.as_ref().map(|seat| Origin {
            lane: seat.lane.clone(),
            run: seat.run,
            stage: seat.slot.signal.stage.load(Relaxed),
            span: Span::innermost_on_timeline(),
        });
        Tasks { profiler: current::own(), origin }
    }

    /// Counts a new buffer of `func`, which the run holds until [`freed`](Self::freed).
    pub fn allocated(&self, func: FuncId, bytes: u64) {
        if let Some(seat) = &self.0 {
            seat.lane.memory.count_buffer(func, bytes);
            self.reserved(func, bytes);
        }
    }

    /// Like [`allocated`](Self::allocated), for scratch memory that many buffers use in turn: the
    /// bytes are held, but the buffers are left for a tally to count.
    #[inline]
    pub fn reserved(&self, func: FuncId, bytes: u64) {
        if let Some(seat) = &self.0 {
            seat.lane.memory.hold(func, bytes);
        }
    }

    /// Gives back bytes that were allocated or reserved for `func`, on any thread of the run.
    #[inline]
    pub fn freed(&self, func: FuncId, bytes: u64) {
        if let Some(seat) = &self.0 {
            seat.lane.memory.release(func, bytes);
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
    /// 32-bit store. `None` with profiling off.
    #[inline]
    pub fn slot(&self) -> Option<&AtomicU32> {
        self.0.as_ref().map(|seat| &seat.slot.signal.token)
    }

    /// For compiled code: this thread's trip counts, one per tally. Empty with profiling off.
    #[inline]
    pub fn tallies(&self) -> &[Cell<u64>] {
        self.0.as_ref().map_or(&[], |seat| seat.sums.trips())
    }
}

/// Lets other threads join a run; see [`Worker::parallel`].
#[derive(Clone, Debug)]
pub struct Tasks {
    profiler: Option<Profiler>,
    origin: Option<Origin>,
}

#[derive(Clone, Debug)]
struct Origin {
    lane: std::sync::Arc<Lane>,
    run: u64,
    stage: u32,
    /// Set while the timeline is on.
    span: Option<SpanId>,
}

impl Tasks {
    /// Counts this thread as working on `func` until the task is dropped, and makes the run's
    /// profiler current on it. This takes tens of nanoseconds, so call it for each chunk or in rayon's
    /// `map_init`, and not for each small item.
    #[inline]
    pub fn start(&self, func: FuncId) -> Task {
        if self.origin.is_none() && !crate::profiler::any_enabled() {
            return Task { worker: Worker(None), surroundings: None };
        }
        self.start_recording(func)
    }

    fn start_recording(&self, func: FuncId) -> Task {
        let current = Current::set(self.profiler.clone());
        let span = self.origin.as_ref().and_then(|origin| {
            let description = &origin.lane.description;
            origin
                .span
                .zip(description.row(func))
                .map(|(parent, row)| Span::under(description.row_name(row), "task", Some(parent)))
        });
        let seat = self.origin.as_ref().map(|Origin { lane, run, stage, .. }| {
            let mut seat = Seat::new(lane.clone());
            seat.open(*run, *stage, func);
            seat
        });
        Task { worker: Worker(seat), surroundings: Some((span, current)) }
    }
}

/// One thread's share of a parallel loop.
#[derive(Debug)]
#[must_use = "the thread counts as working only while this lives"]
pub struct Task {
    worker: Worker,
    /// Its span, which ends while its profiler is still current.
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
        if let Some(seat) = self.worker.0.take() {
            seat.lane.add_task_trips(seat.sums.trips());
            seat.slot.give_back();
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
