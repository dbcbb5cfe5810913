//! The figures of one stretch of time: since the last reset, or since a region began.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use super::spans::SpanStore;
use crate::collect::Description;
use crate::profile::PipelineStats;

#[derive(Clone, Debug)]
pub(super) struct Period {
    /// No other period of any process has this number.
    pub(super) random_id: u64,
    /// The figures of each pipeline, by its fingerprint.
    pub(super) pipelines: HashMap<u64, PipelineStats>,
    /// The sum of dropped pipelines that no longer have a record.
    pub(super) folded: Option<PipelineStats>,
    pub(super) spans: SpanStore,
}

impl Period {
    pub(super) fn new() -> Self {
        // A forked child has its parent's random keys, so the process and the time are mixed in.
        let random_id = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        Self { random_id, pipelines: HashMap::new(), folded: None, spans: SpanStore::default() }
    }

    pub(super) fn pipeline(&mut self, description: &Description) -> &mut PipelineStats {
        self.pipelines.entry(description.fingerprint).or_insert_with(|| description.empty_stats())
    }

    pub(super) fn fold(&mut self, fingerprint: u64) {
        if let Some(stats) = self.pipelines.remove(&fingerprint) {
            let empty = || Description::of_dropped_pipelines().empty_stats();
            self.folded.get_or_insert_with(empty).fold_in(&stats);
        }
    }
}
