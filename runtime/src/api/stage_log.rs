//! Notes the stages of the runs on one thread, so that a queue can list them for each job.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use crate::collect::{RunBuffer, Sums};
use crate::profile::StageTime;

/// A pipeline's name, a stage's name, and the time in that stage.
type Stages = Vec<(String, String, Duration)>;

thread_local! {
    /// This is apart from `STAGES`, so that a run outside a job pays for one load only.
    static NOTING: Cell<bool> = const { Cell::new(false) };
    static STAGES: RefCell<Stages> = const { RefCell::new(Vec::new()) };
}

/// Runs `job`, which must not unwind, and if `wanted` also returns the stages of the runs in it.
pub(super) fn during<R>(wanted: bool, job: impl FnOnce() -> R) -> (R, Stages) {
    NOTING.set(wanted);
    let result = job();
    NOTING.set(false);
    (result, STAGES.take())
}

/// Every run that ends well calls this with its sums.
#[inline]
pub(super) fn note(buffer: &RunBuffer, sums: &Sums) {
    if NOTING.get() {
        STAGES.with_borrow_mut(|stages| add_stages(stages, buffer, sums));
    }
}

#[cold]
fn add_stages(stages: &mut Stages, buffer: &RunBuffer, sums: &Sums) {
    let description = &buffer.description;
    for StageTime { func, time } in buffer.stage_times(sums) {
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
