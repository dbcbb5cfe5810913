//! What a tick saw in one slot, and what the sightings of one run say about its funcs.

use std::time::Duration;

use super::activity::Activity;
use super::pace::Timing;
use crate::collect::{Description, FuncId, Slot, ThreadSample};
use crate::profile::{CauseSums, FaultRate, FuncSample};

/// Page faults are counted between ticks. Those of a thread that switched func meanwhile may belong to
/// another func, so they weigh this much beside those of a thread that stayed.
const WEIGHT_AFTER_SWITCH: f64 = 0.002;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) slot: &'static Slot,
    pub(super) sample: ThreadSample,
    /// The clock's reading when the run entered its stage, if this is the run's own slot.
    pub(super) visit_start: Option<u64>,
    /// The row that the thread works on. It has none while it waits for tasks or switches stage.
    pub(super) row: Option<usize>,
    /// Whether it has been in that row ever since the last tick.
    pub(super) has_stayed: bool,
    pub(super) activity: Activity,
}

impl Sighting {
    pub(super) fn of(slot: &'static Slot) -> Option<Self> {
        let sample = slot.state.read()?;
        let visit_start = slot.visit_start(sample.run);
        let activity = Activity::default();
        Some(Self { slot, sample, visit_start, row: None, has_stayed: false, activity })
    }

    pub(super) fn is_waiting(&self, description: &Description) -> bool {
        description.func_of_token(self.sample.token) == FuncId::WAITING
    }

    /// The causes that the tick itself found.
    pub(super) fn causes_at_tick(&self, timing: &Timing) -> CauseSums {
        let faults = self.activity.faults.map_or(FaultRate::default(), |(count, time)| {
            let is_own = self.has_stayed && timing.previous + time == timing.now;
            let weight = if is_own { 1.0 } else { WEIGHT_AFTER_SWITCH };
            FaultRate { count: count as f64 * weight, millis: millis(time) * weight }
        });
        // A late tick stands for the moment when it was due, which is in its gap.
        let Activity { now, in_gap, .. } = self.activity;
        CauseSums { states: if in_gap.total() > 0.0 { in_gap } else { now }, faults }
    }

    pub(super) fn causes_in_gap(&self) -> CauseSums {
        CauseSums { states: self.activity.in_gap, faults: FaultRate::default() }
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// Adds what the threads of one run are doing to `funcs`. The moment is split evenly among the threads
/// that work. Returns false if the run was caught between two stages.
pub(super) fn sample_run(
    description: &Description,
    threads: &[Sighting],
    causes: impl Fn(&Sighting) -> CauseSums,
    funcs: &mut Vec<FuncSample>,
) -> bool {
    let mut add = |new: FuncSample| match funcs.iter_mut().find(|seen| seen.func == new.func) {
        Some(seen) => {
            seen.wall += new.wall;
            seen.threads += new.threads;
            seen.causes.add(&new.causes);
        }
        None => funcs.push(new),
    };
    let working = || threads.iter().filter_map(|thread| Some((thread.row?, thread)));
    let count = working().count();
    for (func, thread) in working() {
        add(FuncSample { func, wall: 1.0 / count as f64, threads: 1.0, causes: causes(thread) });
    }
    let is_waiting = threads.iter().all(|thread| thread.is_waiting(description));
    if let Some(func) = description.row(FuncId::WAITING).filter(|_| is_waiting) {
        add(FuncSample { func, wall: 1.0, ..FuncSample::default() });
    }
    count > 0 || is_waiting
}
