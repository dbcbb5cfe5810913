//! The figures of one stretch of time: since the last reset, or since a region began.

use std::collections::HashMap;

use crate::pipeline::Description;
use crate::profile::PipelineStats;
use crate::span::SpanBook;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// By fingerprint.
    pub(super) pipelines: HashMap<u64, PipelineStats>,
    /// The sum of dropped pipelines that no longer have a record.
    pub(super) folded: Option<PipelineStats>,
    pub(super) spans: SpanBook,
}

impl Window {
    pub(super) fn pipeline(&mut self, description: &Description) -> &mut PipelineStats {
        self.pipelines
            .entry(description.fingerprint)
            .or_insert_with(|| PipelineStats::new(description))
    }

    pub(super) fn fold(&mut self, fingerprint: u64) {
        if let Some(stats) = self.pipelines.remove(&fingerprint) {
            self.folded.get_or_insert_with(PipelineStats::for_dropped).fold_in(&stats);
        }
    }
}
