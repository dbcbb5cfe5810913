//! One thread's place in a run. A thread reuses it from one run of a pipeline to the next.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::compiler_fence;

use crate::records::{Lane, State, Sums};
use crate::run::Progress;
use crate::slot::{Activity, Slot};
use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::{FuncId, Pipeline};

/// Seats that a thread keeps. One that it lacks costs a lock and some allocations.
const KEPT: usize = 64;

thread_local!(static SEATS: Seats = const {
    Seats { latest: Cell::new(None), earlier: RefCell::new(Vec::new()) }
});

/// The ids of a pipeline and of a profiler's session.
type Key = (u64, u64);

struct Seats {
    /// That of the thread's last run. It alone keeps its slot, because the sampler reads every one.
    latest: Cell<Option<Box<Seat>>>,
    earlier: RefCell<Vec<(Key, Box<Seat>)>>,
}

impl Seats {
    #[cold]
    fn shelve(&self, seat: Box<Seat>) {
        seat.slot.give_back();
        let mut earlier = self.earlier.borrow_mut();
        if earlier.len() == KEPT {
            // Not the oldest: a thread that goes round more pipelines needs that one next.
            earlier.swap_remove(fastrand::Rng::with_seed(seat.run ^ seat.key.0).usize(..KEPT));
        }
        earlier.push((seat.key, seat));
    }

    fn unshelve(&self, key: Key) -> Option<Box<Seat>> {
        let mut earlier = self.earlier.borrow_mut();
        let place = earlier.iter().position(|(other, _)| *other == key)?;
        Some(earlier.swap_remove(place).1)
    }
}

impl Drop for Seats {
    fn drop(&mut self) {
        self.latest.take().inspect(|seat| seat.slot.give_back());
    }
}

#[derive(Debug)]
pub(crate) struct Seat {
    key: Key,
    /// While the seat is shelved, this is no longer its own.
    pub(crate) slot: &'static Slot,
    pub(crate) run: u64,
    first_func_id: u32,
    pub(crate) lane: Arc<Lane>,
    pub(crate) sums: Sums,
    /// A task makes no use of it.
    pub(crate) progress: Progress,
}

impl Seat {
    /// A seat with a slot of its own.
    pub(crate) fn new(lane: Arc<Lane>) -> Box<Self> {
        Box::new(Self {
            key: (0, 0),
            slot: Slot::take(),
            run: 0,
            first_func_id: lane.description.first_func_id(),
            sums: Sums::new(&lane.description),
            progress: Progress::default(),
            lane,
        })
    }

    /// This thread's seat for a run of `pipeline`.
    #[inline]
    pub(crate) fn take(pipeline: &Pipeline, state: &Arc<State>) -> Box<Self> {
        let key = (pipeline.id, state.session());
        match SEATS.try_with(|seats| seats.latest.take()) {
            Ok(Some(latest)) if latest.key == key => latest,
            other => Self::exchange(other.unwrap_or(None), key, pipeline, state),
        }
    }

    #[cold]
    fn exchange(
        latest: Option<Box<Self>>,
        key: Key,
        pipeline: &Pipeline,
        state: &Arc<State>,
    ) -> Box<Self> {
        let kept = SEATS.try_with(|seats| {
            let kept = seats.unshelve(key);
            latest.into_iter().for_each(|latest| seats.shelve(latest));
            kept
        });
        let mut seat = match kept {
            Ok(Some(mut seat)) => {
                seat.slot = Slot::take();
                seat
            }
            _ => Self::new(state.new_lane(pipeline)),
        };
        seat.key = key;
        seat
    }

    /// Keeps the seat for the next run. Its slot must be closed.
    #[inline]
    pub(crate) fn keep(self: Box<Self>) {
        let slot = self.slot;
        let kept = SEATS.try_with(|seats| {
            seats.latest.replace(Some(self)).into_iter().for_each(|nested| seats.shelve(nested))
        });
        if kept.is_err() {
            slot.give_back();
        }
    }

    /// Shows the sampler that this thread works for `run`.
    #[inline]
    pub(crate) fn open(&mut self, run: u64, stage: u32, func: FuncId) {
        self.run = run;
        let (record, token) = (self.lane.record.id, self.token(func));
        self.slot.signal.open(Activity { run, record, stage, token });
    }

    #[inline]
    pub(crate) fn token(&self, func: FuncId) -> u32 {
        self.first_func_id.wrapping_add(func.0)
    }

    #[inline]
    pub(crate) fn store(&self, token: u32) {
        // The fences emit nothing; they keep the compiler from moving memory traffic across.
        compiler_fence(SeqCst);
        self.slot.signal.token.store(token, Relaxed);
        compiler_fence(SeqCst);
    }
}
