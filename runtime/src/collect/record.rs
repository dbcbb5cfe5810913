//! What running threads, the sampler and the store share about one pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::description::Description;
use super::pending_samples::PendingSamples;
use crate::os::{Lock, unique_id};

/// One pipeline under one profiler.
#[derive(Debug)]
// Every thread's runs read it, so it must not share a cache line with data that one of them writes.
#[repr(align(128))]
pub(crate) struct Record {
    /// Slots name the record by this.
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    /// The report at exit needs this lock, so it is taken only while signals are blocked.
    pub(crate) samples: Lock<PendingSamples>,
    /// How many periods have begun. The sampler speeds up again for each new one.
    pub(crate) periods: AtomicU64,
    /// The profiler's fixed sampling interval in nanoseconds, or 0 if the rate follows need.
    pub(crate) fixed_interval: Arc<AtomicU64>,
    pub(super) has_run: AtomicBool,
}

impl Record {
    pub(crate) fn new(description: Arc<Description>, fixed_interval: Arc<AtomicU64>) -> Self {
        let id = unique_id();
        Self {
            id,
            samples: Lock::new(PendingSamples::new(id, description.row_of_stage.len())),
            periods: AtomicU64::new(0),
            has_run: AtomicBool::new(false),
            description,
            fixed_interval,
        }
    }
}
