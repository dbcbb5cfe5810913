//! What the sampler and the books share about one pipeline.

use std::sync::Arc;

use crate::pipeline::Description;
use crate::profile::Samples;
use crate::sync::{AtomicBool, AtomicU64, Lock, unique_id};

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    /// Per stage, since the books last took them.
    pub(crate) samples: Lock<Vec<Samples>>,
    /// Nanoseconds that samples have covered since the newest window opened.
    pub(crate) observed: AtomicU64,
    /// The profiler's fixed sampling interval in nanoseconds, or 0.
    pub(crate) fixed_interval: Arc<AtomicU64>,
    pub(super) has_run: Arc<AtomicBool>,
}

impl Record {
    pub(super) fn new(description: Arc<Description>, fixed_interval: Arc<AtomicU64>) -> Self {
        Self {
            id: unique_id(),
            samples: Lock::new(vec![Samples::default(); description.row_of_stage.len()]),
            observed: AtomicU64::new(0),
            has_run: Arc::default(),
            description,
            fixed_interval,
        }
    }
}
