//! The time that a late tick has missed, which is called a *gap*.
//!
//! Gaps are not random. The sampler is kept waiting just when some func floods the machine, or when the
//! whole process is stopped. So a gap cannot be left out: it goes to the funcs that the run is found in,
//! with a measure of how far that can be trusted.
//!
//! | the thread | then |
//! |---|---|
//! | has stored no token since the last tick | The gap is certainly its func's. |
//! | has, but hardly ran in the gap | It spent the gap in one func. That is the one that it is in now, unless it moved on before the sampler looked. |
//! | ran through the gap | The time is *unseen*. The func that it is in now is only one sample of it, so the intervals widen. |
//!
//! In the last two cases the sample is *suspect* if the process's own threads kept the sampler waiting, because it may have
//! got its turn just when one func ended. The intervals then allow for all of that time being any func's.

use std::time::Duration;

use super::pace::Timing;
use super::sighting::{Sighting, sample_run};
use crate::collect::{PendingSamples, Record, ThreadSample};
use crate::profile::{FuncSample, Gap};

/// After a pause, a thread may run for about this long before the sampler looks at it.
const HEAD_START: Duration = Duration::from_micros(100);
/// No func is trusted to have lasted longer than this after a token was stored.
const SHORT_WHILE: Duration = Duration::from_millis(1);

/// How long a pipeline's threads stay in a func once a tick has found them there.
#[derive(Debug, Default)]
pub(super) struct Dwell {
    stayed: Duration,
    switches: u32,
}

impl Dwell {
    pub(super) fn add(&mut self, thread: &Sighting, weight: Duration) {
        if thread.has_stayed {
            self.stayed += weight;
        } else {
            self.switches = self.switches.saturating_add(1);
        }
    }

    fn mean(&self) -> Duration {
        (self.stayed / self.switches.max(1)).min(SHORT_WHILE)
    }
}

/// The part of a gap that one run spent in one stage.
#[derive(Debug)]
pub(super) struct RunGap<'a> {
    pub(super) time: Duration,
    pub(super) timing: &'a Timing,
    /// How likely it is that the process's own threads caused the gap.
    pub(super) crowding: f64,
    /// How long the run went on between the sightings that stand for the gap, and the gap itself.
    pub(super) unwatched: Duration,
    pub(super) dwell: &'a Dwell,
}

impl RunGap<'_> {
    /// Gives the fraction `part` of the time to the funcs that the run's `threads` were seen in. `funcs` is scratch.
    pub(super) fn add(
        &self,
        part: f64,
        record: &Record,
        samples: &mut PendingSamples,
        threads: &[Sighting],
        funcs: &mut Vec<FuncSample>,
    ) {
        let description = &record.description;
        let ThreadSample { run, stage, .. } = threads[0].sample;
        funcs.clear();
        if part > 0.0
            && sample_run(description, threads, Sighting::causes_in_gap, funcs)
            && (stage as usize) < description.row_of_stage.len()
        {
            samples.of(run, stage as usize).add_gap(&self.judge(part, threads), funcs);
        }
    }

    fn judge(&self, part: f64, threads: &[Sighting]) -> Gap {
        let has_workers = threads.iter().any(|thread| thread.row.is_some());
        let judged = || threads.iter().filter(|thread| thread.row.is_some() == has_workers);
        let mut gap = Gap { time: self.time.mul_f64(part), doubt: 0.0, unseen: 0.0, suspect: 0.0 };
        let each = 1.0 / judged().count() as f64;
        // The late tick's own sample is as unseen and as suspect as its gap.
        let with_tick = 1.0 + self.timing.weight.div_duration_f64(self.timing.gap);
        // Tasks may have come and gone while the run's own thread waited.
        for thread in judged().filter(|thread| !thread.has_stayed || !has_workers) {
            let states = thread.activity.in_gap;
            let running = if states.total() > 0.0 { states.running } else { 1.0 };
            let exposed = self.timing.gap.mul_f64(running) + self.unwatched + HEAD_START;
            gap.doubt += each * exposed.div_duration_f64(exposed + self.dwell.mean());
            gap.unseen += each * running.max(self.crowding) * with_tick;
            gap.suspect += each * self.crowding * with_tick;
        }
        gap
    }
}
