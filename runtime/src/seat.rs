//! What a worker keeps on the heap. A thread reuses it from one run of a pipeline to the next.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use crate::Pipeline;
use crate::records::{Lane, State};

/// Seats that a thread keeps. One that it lacks costs a lock and some allocations.
const KEPT: usize = 64;

thread_local! {
    /// The most recently used comes last.
    #[allow(clippy::vec_box, reason = "a seat is moved in and out at every run")]
    static SEATS: RefCell<Vec<Box<Seat>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug)]
pub(crate) struct Seat {
    /// The ids of its pipeline and of the profiler's session.
    key: (u64, u64),
    pub(crate) lane: Arc<Lane>,
    pub(crate) trips: OnceCell<Box<[Cell<u64>]>>,
    /// Nanoseconds in each stage. Tasks leave this empty.
    pub(crate) stage_times: Box<[Cell<u64>]>,
}

impl Seat {
    #[inline]
    pub(crate) fn take(pipeline: &Pipeline, state: &Arc<State>) -> Box<Self> {
        let key = (pipeline.id, state.session());
        let latest = SEATS.try_with(|seats| seats.borrow_mut().pop_if(|seat| seat.key == key));
        latest.ok().flatten().unwrap_or_else(|| Self::find_or_make(key, pipeline, state))
    }

    #[cold]
    fn find_or_make(key: (u64, u64), pipeline: &Pipeline, state: &Arc<State>) -> Box<Self> {
        let kept = SEATS.try_with(|seats| {
            let mut seats = seats.borrow_mut();
            let found = seats.iter().rposition(|seat| seat.key == key);
            let found = found.map(|place| seats.remove(place));
            let excess = seats.len().saturating_sub(KEPT - 1);
            seats.drain(..excess);
            found
        });
        kept.ok().flatten().unwrap_or_else(|| {
            let stage_times = vec![Cell::new(0); pipeline.description.row_of_stage.len()].into();
            Box::new(Self {
                key,
                lane: state.new_lane(pipeline),
                trips: OnceCell::new(),
                stage_times,
            })
        })
    }

    pub(crate) fn for_task(lane: &Arc<Lane>) -> Box<Self> {
        let (key, trips, stage_times) = Default::default();
        Box::new(Self { key, lane: lane.clone(), trips, stage_times })
    }

    #[inline]
    pub(crate) fn keep(self: Box<Self>) {
        let _ = SEATS.try_with(|seats| seats.borrow_mut().push(self));
    }

    #[inline]
    pub(crate) fn trips(&self) -> &[Cell<u64>] {
        self.trips.get_or_init(|| vec![Cell::new(0); self.lane.description.tallies.len()].into())
    }
}
