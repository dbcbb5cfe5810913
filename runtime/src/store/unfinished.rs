//! The time so far of runs that have not ended.

use std::collections::HashMap;
use std::sync::Arc;

use crate::collect::{Record, RunBuffer, Slot};
use crate::os::Clock;
use crate::profile::PipelineStats;

/// A run whose own slot was open a moment ago.
#[derive(Debug)]
pub(super) struct RunInFlight {
    run: u64,
    slot: &'static Slot,
}

impl RunInFlight {
    /// The runs that are going now, by the id of their record.
    pub(super) fn all() -> HashMap<u64, Vec<Self>> {
        let mut by_record = HashMap::<u64, Vec<Self>>::new();
        for slot in Slot::all() {
            let own = slot.state.read().filter(|seen| slot.visit_start(seen.run).is_some());
            if let Some(seen) = own {
                by_record.entry(seen.record).or_default().push(Self { run: seen.run, slot });
            }
        }
        by_record
    }

    /// Adds the run to `stats`, unless it has ended meanwhile or began before a reset. One of `buffers`
    /// is that of its thread.
    pub(super) fn add_to(
        &self,
        stats: &mut PipelineStats,
        record: &Record,
        buffers: &[Arc<RunBuffer>],
        clock: &Clock,
    ) -> Option<()> {
        // The completed visits are read before the current one. If the run switches stage in between,
        // one visit is missed rather than counted twice.
        let mut visits =
            Vec::from_iter(buffers.iter().flat_map(|buffer| buffer.stage_times_so_far(self.run)));
        let seen = self.slot.state.read().filter(|seen| seen.run == self.run)?;
        let since = self.slot.visit_start(self.run)?;
        visits.push((seen.stage as usize, clock.length(clock.read_after(since) - since)));

        for (stage, samples) in record.samples.lock().so_far(self.run)? {
            stats.stages[*stage].unfinished.samples.add(samples);
        }
        for (stage, time) in visits {
            stats.stages[stage].unfinished.time += time;
        }
        stats.unfinished_runs += 1;
        Some(())
    }
}
