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

/// The low bits of a run's number count the runs started in its slot. The high bits are the slot's
/// place in the list, so that no two runs have the same number.
const RUN_COUNT_BITS: u32 = 44;

#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) state: protocol::SlotState,
    last_run: AtomicU64,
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
        spare.ok().flatten().unwrap_or_else(Self::claim)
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

    /// A number that changes whenever a run starts on any thread.
    pub(crate) fn runs_started() -> u64 {
        Self::all().fold(0, |sum, slot| sum.wrapping_add(slot.last_run.load(Relaxed)))
    }
}
