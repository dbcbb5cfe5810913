//! What the sampler and the books share about one pipeline.

use std::sync::Arc;

use super::new_samples::NewSamples;
use crate::pipeline::Description;
use crate::sampler::Doubt;
use crate::sync::{AtomicBool, AtomicU64, Lock, unique_id};

#[derive(Debug)]
// Runs read it from every thread, so it shares no cache line with what one of them writes.
#[repr(align(128))]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    pub(crate) samples: Lock<NewSamples>,
    /// Since the newest window opened.
    pub(crate) doubt: Lock<Doubt>,
    /// The profiler's fixed sampling interval in nanoseconds, or 0.
    pub(crate) fixed_interval: Arc<AtomicU64>,
    pub(super) has_run: AtomicBool,
}

impl Record {
    pub(super) fn new(description: Arc<Description>, fixed_interval: Arc<AtomicU64>) -> Self {
        let id = unique_id();
        Self {
            id,
            samples: Lock::new(NewSamples::new(id, description.row_of_stage.len())),
            doubt: Lock::default(),
            has_run: AtomicBool::new(false),
            description,
            fixed_interval,
        }
    }
}
