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
//! | ran through the gap | Nothing is known. The time is *unseen*, and widens every interval of its stage. |

use std::time::Duration;

use super::sighting::{Sighting, sample_run};
use crate::collect::{PendingSamples, Record, ThreadSample};
use crate::profile::{FuncSample, Gap};

/// After a pause, a thread may run for about this long before the sampler looks at it.
const HEAD_START: Duration = Duration::from_micros(100);
/// A thread that runs for this long in a gap leaves half of the gap unseen. No func is trusted to have
/// lasted longer than this after a token was stored.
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
    /// The length of the whole gap.
    pub(super) whole: Duration,
    /// How long the run went on between the sightings that stand for the gap, and the gap itself.
    pub(super) unwatched: Duration,
    pub(super) dwell: &'a Dwell,
}

impl RunGap<'_> {
    /// Gives the time to the funcs that the run's `threads` were seen in. `funcs` is scratch.
    pub(super) fn add(
        &self,
        record: &Record,
        samples: &mut PendingSamples,
        threads: &[Sighting],
        funcs: &mut Vec<FuncSample>,
    ) {
        let description = &record.description;
        let ThreadSample { run, stage, .. } = threads[0].sample;
        funcs.clear();
        if sample_run(description, threads, Sighting::causes_in_gap, funcs)
            && (stage as usize) < description.row_of_stage.len()
        {
            samples.of(run, stage as usize).add_gap(&self.judge(threads), funcs);
        }
    }

    fn judge(&self, threads: &[Sighting]) -> Gap {
        let has_workers = threads.iter().any(|thread| thread.row.is_some());
        let judged = || threads.iter().filter(|thread| thread.row.is_some() == has_workers);
        let mut gap = Gap { time: self.time, doubt: 0.0, unseen: 0.0 };
        let part = 1.0 / judged().count() as f64;
        // Tasks may have come and gone while the run's own thread waited.
        for thread in judged().filter(|thread| !thread.has_stayed || !has_workers) {
            let states = thread.activity.in_gap;
            let ran = self.whole.mul_f64(if states.total() > 0.0 { states.running } else { 1.0 });
            let exposed = ran + self.unwatched + HEAD_START;
            gap.doubt += part * exposed.div_duration_f64(exposed + self.dwell.mean());
            gap.unseen += part * ran.div_duration_f64(ran + SHORT_WHILE);
        }
        gap
    }
}
