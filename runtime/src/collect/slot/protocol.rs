//! The protocol between running threads and the sampler. `tests/loom.rs` checks this file.
//!
//! One thread writes a slot; the sampler reads it, and changes only one bit of the token. `run` is 0 while the slot is idle, and otherwise
//! names a run that no other run shares a number with.
//!
//! | step | writes | ordering |
//! |---|---|---|
//! | `open` | `record`, `stage`, `token`, then `run` | a fence before, so that a reader of the new fields sees the old run closed; release on `run` |
//! | switch func | `token` | relaxed: compiled code uses one plain store |
//! | `switch_stage` | `token = BETWEEN`, `stage`, then `token` | release on the last two |
//! | `close` | `run = 0` | relaxed |
//!
//! `read` loads `run`, the fields, and then `run` and `stage` again, as a seqlock does. If they agree,
//! the record is that run's and the token that stage's. Two races are tolerated:
//!
//! - A sample may find `BETWEEN`. The sampler drops it, as it does any token outside the record's range.
//! - A worker may close a slot and open it again for the same run between the two loads. Every
//!   field read then still belongs to that run.
//!
//! `mark` sets the token's top bit, which no token has, by a compare-and-swap that cannot undo a store.
//! Any store clears that bit again. So if it is still set at the next tick, the thread has been in the
//! same func all along, however late that tick is.

use crate::os::sync::Ordering::{Acquire, Relaxed, Release};
use crate::os::sync::{AtomicU32, AtomicU64, fence};

/// The token while a thread switches stage. It belongs to no func of any pipeline.
pub(crate) const BETWEEN: u32 = !MARK;
const MARK: u32 = 1 << 31;

/// What one thread is doing at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ThreadSample {
    pub(crate) run: u64,
    pub(crate) record: u64,
    pub(crate) stage: u32,
    pub(crate) token: u32,
}

/// The part of a slot that the sampler reads.
#[derive(Debug, Default)]
pub(crate) struct SlotState {
    run: AtomicU64,
    record: AtomicU64,
    pub(crate) stage: AtomicU32,
    pub(crate) token: AtomicU32,
}

impl SlotState {
    #[inline]
    pub(crate) fn open(&self, sample: ThreadSample) {
        fence(Release);
        self.record.store(sample.record, Relaxed);
        self.stage.store(sample.stage, Relaxed);
        self.token.store(sample.token, Relaxed);
        self.run.store(sample.run, Release);
    }

    #[inline]
    pub(crate) fn switch_stage(&self, stage: u32, token: u32) {
        self.token.store(BETWEEN, Relaxed);
        self.stage.store(stage, Release);
        self.token.store(token, Release);
    }

    #[inline]
    pub(crate) fn close(&self) {
        self.run.store(0, Relaxed);
    }

    /// The token that was stored last.
    #[inline]
    pub(crate) fn current_token(&self) -> u32 {
        self.token.load(Relaxed) & !MARK
    }

    /// Marks the token, if it is still `token`. Returns whether it had the mark already.
    pub(crate) fn mark(&self, token: u32) -> bool {
        self.token.compare_exchange(token, token | MARK, Relaxed, Relaxed) == Err(token | MARK)
    }

    pub(crate) fn read(&self) -> Option<ThreadSample> {
        let sample = ThreadSample {
            run: self.run.load(Acquire),
            record: self.record.load(Relaxed),
            stage: self.stage.load(Acquire),
            token: self.current_token(),
        };
        fence(Acquire);
        let is_whole = self.run.load(Relaxed) == sample.run;
        let token = if self.stage.load(Relaxed) == sample.stage { sample.token } else { BETWEEN };
        (sample.run != 0 && is_whole).then_some(ThreadSample { token, ..sample })
    }
}
