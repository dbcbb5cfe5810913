//! The times of a queue's jobs and of the pipeline stages in them.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::time::Duration;

use crate::profile::StageTime;
use crate::seat::Seat;

/// How many executions a queue keeps between resets.
pub const MAX_EXECUTIONS: usize = 1 << 18;

/// One job that completed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Execution {
    /// The name that it was given.
    pub name: Cow<'static, str>,
    /// From its start to its end.
    pub time: Duration,
    /// The stages of the pipelines that it ran on the queue's thread: the pipeline's name, the
    /// stage's name, and its time over all of the job's runs.
    pub stages: Vec<(String, String, Duration)>,
}

/// A queue's executions since its last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executions {
    /// The first [`MAX_EXECUTIONS`], in the order given.
    pub entries: Vec<Execution>,
    /// How many later ones there was no room for.
    pub overflow: u64,
}

impl Executions {
    pub(super) fn push(&mut self, execution: Execution) {
        if self.entries.len() < MAX_EXECUTIONS {
            self.entries.push(execution);
        } else {
            self.overflow += 1;
        }
    }
}

thread_local! {
    /// Apart from `STAGES`, so that every other run pays for one load only.
    static NOTING: Cell<bool> = const { Cell::new(false) };
    static STAGES: RefCell<Vec<(String, String, Duration)>> = const { RefCell::new(Vec::new()) };
}

/// Runs `job`, which must not unwind, and if `wanted` also returns the stages of the runs in it.
pub(super) fn noting_stages<R>(
    wanted: bool,
    job: impl FnOnce() -> R,
) -> (R, Vec<(String, String, Duration)>) {
    NOTING.set(wanted);
    let result = job();
    NOTING.set(false);
    (result, STAGES.take())
}

/// Called at the end of every run.
#[inline]
pub(crate) fn note_stages(seat: &Seat) {
    if NOTING.get() {
        STAGES.with_borrow_mut(|stages| add_stages(stages, seat));
    }
}

#[cold]
fn add_stages(stages: &mut Vec<(String, String, Duration)>, seat: &Seat) {
    let description = &seat.lane.description;
    for StageTime { func, time } in seat.lane.stage_times(&seat.sums) {
        let name = description.row_name(func);
        match stages
            .iter_mut()
            .find(|(pipeline, stage, _)| stage == name && *pipeline == description.name)
        {
            Some((_, _, total)) => *total += time,
            None => stages.push((description.name.clone(), name.into(), time)),
        }
    }
}
