//! Slots: the cache lines through which threads tell the sampler what they are doing.
//!
//! Slots are never freed, so a stale pointer in compiled code cannot corrupt memory. A thread keeps
//! those it has used and hands them on when it ends, so their number follows the most threads that
//! were ever profiled at once.

mod protocol;

use std::cell::RefCell;

use crossbeam_utils::CachePadded;
use once_cell::race::OnceBox;
pub(crate) use protocol::ThreadSample;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::os::ThreadProbe;

/// The low bits of a run's number count the runs started in its slot. The high bits are the slot's
/// place in the list, so that no two runs have the same number.
const RUN_COUNT_BITS: u32 = 44;

#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) state: protocol::SlotState,
    last_run: AtomicU64,
    /// The clock's reading when the run entered its stage. A task leaves this alone.
    visit_start: AtomicU64,
    /// The run that made the latest long visit to a stage, and the readings at its start and its end.
    long_visit: [AtomicU64; 3],
    /// The thread that has taken the slot, as the bits of a probe.
    thread: AtomicU64,
    claimed: AtomicBool,
    next: Link,
}

type Link = OnceBox<CachePadded<Slot>>;

static FIRST: Link = OnceBox::new();

/// The slots that this thread has claimed and is not using. Others may claim them once it ends.
struct Spare(Vec<&'static Slot>);

impl Drop for Spare {
    fn drop(&mut self) {
        self.0.iter().for_each(|slot| slot.claimed.store(false, Release));
    }
}

thread_local!(static SPARE: RefCell<Spare> = const { RefCell::new(Spare(Vec::new())) });

impl Slot {
    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        std::iter::successors(FIRST.get(), |slot| slot.next.get()).map(|slot| &**slot)
    }

    /// An idle slot that only this thread will write.
    #[inline]
    pub(crate) fn take() -> &'static Self {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().0.pop());
        let slot = spare.ok().flatten().unwrap_or_else(Self::claim);
        slot.thread.store(ThreadProbe::of_this_thread().to_bits(), Relaxed);
        slot
    }

    #[cold]
    fn claim() -> &'static Self {
        let mut link = &FIRST;
        let mut place = 0;
        loop {
            let slot: &'static Self = link.get_or_init(|| {
                Box::new(CachePadded::new(Self {
                    state: Default::default(),
                    last_run: AtomicU64::new(place << RUN_COUNT_BITS),
                    visit_start: AtomicU64::new(0),
                    long_visit: Default::default(),
                    thread: AtomicU64::new(0),
                    claimed: AtomicBool::new(false),
                    next: OnceBox::new(),
                }))
            });
            // The load comes first, because a swap would take the cache line from the slot's owner.
            if !slot.claimed.load(Relaxed) && !slot.claimed.swap(true, Acquire) {
                return slot;
            }
            (link, place) = (&slot.next, place + 1);
        }
    }

    #[inline]
    pub(crate) fn give_back(&'static self) {
        self.state.close();
        if SPARE.try_with(|spare| spare.borrow_mut().0.push(self)).is_err() {
            self.claimed.store(false, Release);
        }
    }

    #[inline]
    pub(crate) fn next_run(&self) -> u64 {
        let run = self.last_run.load(Relaxed) + 1;
        self.last_run.store(run, Relaxed);
        run
    }

    pub(crate) fn thread(&self) -> ThreadProbe {
        ThreadProbe::from_bits(self.thread.load(Relaxed))
    }

    #[inline]
    pub(crate) fn start_visit(&self, reading: u64) {
        self.visit_start.store(reading, Relaxed);
    }

    /// When `run` entered its current stage, if this is the run's own slot rather than a task's.
    pub(crate) fn visit_start(&self, run: u64) -> Option<u64> {
        (self.last_run.load(Relaxed) == run).then(|| self.visit_start.load(Relaxed))
    }

    /// Tells a sampler that is late how long a visit went on after it was last seen.
    #[cold]
    pub(crate) fn note_long_visit(&self, start: u64, end: u64) {
        let [run, started, ended] = &self.long_visit;
        ended.store(end, Relaxed);
        started.store(start, Release);
        run.store(self.last_run.load(Relaxed), Release);
    }

    /// When the visit that `run` began at `start` ended, if it was the latest long one.
    pub(crate) fn end_of_long_visit(&self, run: u64, start: u64) -> Option<u64> {
        let [of_run, started, ended] = &self.long_visit;
        (of_run.load(Acquire) == run && started.load(Acquire) == start).then(|| ended.load(Relaxed))
    }

    /// A number that changes whenever a run starts on any thread.
    pub(crate) fn runs_started() -> u64 {
        Self::all().fold(0, |sum, slot| sum.wrapping_add(slot.last_run.load(Relaxed)))
    }
}
