//! The protocol between running threads and the sampler. `tests/loom.rs` checks this file.
//!
//! One thread writes a slot; the sampler reads it. `run` is 0 while the slot is idle, and otherwise
//! names a run that no other run shares a number with.
//!
//! | step | writes | ordering |
//! |---|---|---|
//! | `open` | `record`, `stage`, `token`, then `run` | a fence before, so that a reader of the new fields sees the old run closed; release on `run` |
//! | switch func | `token` | relaxed: compiled code uses one plain store |
//! | switch stage | `stage` | relaxed |
//! | `close` | `run = 0` | relaxed |
//!
//! `read` loads `run`, the fields, and `run` again, as a seqlock does. If both loads agree, the
//! record is that run's. Two races are tolerated, because each lasts for one store:
//!
//! - Stage and token are two stores, so a sample may pair a new stage with an old token. The
//!   sampler drops a sample whose token is outside the record's range or the stage's funcs.
//! - A worker may close a slot and open it again for the same run between the two loads. Every
//!   field read then still belongs to that run.

use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicU32, AtomicU64, fence};

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Activity {
    pub(crate) run: u64,
    pub(crate) record: u64,
    pub(crate) stage: u32,
    pub(crate) token: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Signal {
    run: AtomicU64,
    record: AtomicU64,
    pub(crate) stage: AtomicU32,
    pub(crate) token: AtomicU32,
}

impl Signal {
    #[inline]
    pub(crate) fn open(&self, activity: Activity) {
        fence(Release);
        self.record.store(activity.record, Relaxed);
        self.stage.store(activity.stage, Relaxed);
        self.token.store(activity.token, Relaxed);
        self.run.store(activity.run, Release);
    }

    #[inline]
    pub(crate) fn close(&self) {
        self.run.store(0, Relaxed);
    }

    pub(crate) fn read(&self) -> Option<Activity> {
        let activity = Activity {
            run: self.run.load(Acquire),
            record: self.record.load(Relaxed),
            stage: self.stage.load(Relaxed),
            token: self.token.load(Relaxed),
        };
        fence(Acquire);
        (activity.run != 0 && self.run.load(Relaxed) == activity.run).then_some(activity)
    }
}
