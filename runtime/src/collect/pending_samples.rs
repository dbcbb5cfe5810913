//! A pipeline's samples that the store has not taken yet.
//!
//! A run's samples are kept apart until it has ended. One that fails, outlasts a reset or is still
//! going adds no time, so it must not divide the time of the others.

use super::slot::Slot;
use crate::profile::Samples;

#[derive(Debug)]
pub(crate) struct PendingSamples {
    record: u64,
    /// The samples of runs that ended well, for each stage.
    settled: Vec<Samples>,
    open: Vec<OpenRun>,
}

#[derive(Debug, Default)]
struct OpenRun {
    run: u64,
    /// The run has failed or outlasted a reset, so its samples will be dropped.
    is_void: bool,
    stages: Vec<(usize, Samples)>,
}

impl PendingSamples {
    pub(super) fn new(record: u64, stages: usize) -> Self {
        Self { record, settled: vec![Samples::default(); stages], open: Vec::new() }
    }

    /// Where a tick goes that found `run` in `stage`.
    pub(crate) fn of(&mut self, run: u64, stage: usize) -> &mut Samples {
        let stages = &mut self.open_run(run).stages;
        match stages.iter().rposition(|(other, _)| *other == stage) {
            Some(place) => &mut stages[place].1,
            None => &mut stages.push_mut((stage, Samples::default())).1,
        }
    }

    fn open_run(&mut self, run: u64) -> &mut OpenRun {
        match self.open.iter().position(|open| open.run == run) {
            Some(place) => &mut self.open[place],
            None => self.open.push_mut(OpenRun { run, ..OpenRun::default() }),
        }
    }

    /// Adds up the samples of the runs that have ended. `is_going` may come from a look at the slots
    /// that was taken before a run was voided, so the marks on void runs are kept.
    pub(crate) fn settle(&mut self, is_going: impl Fn(u64) -> bool) {
        let ended = self.open.extract_if(.., |open| !open.is_void && !is_going(open.run));
        for (stage, samples) in ended.flat_map(|run| run.stages) {
            self.settled[stage].add(&samples);
        }
    }

    /// Settles what has ended, and returns the runs that have not.
    fn settle_now(&mut self) -> Vec<u64> {
        let threads = Slot::all().filter_map(|slot| slot.state.read());
        let going: Vec<u64> = threads
            .filter(|thread| thread.record == self.record)
            .map(|thread| thread.run)
            .collect();
        self.settle(|run| going.contains(&run));
        self.open.retain(|open| going.contains(&open.run));
        going
    }

    /// Leaves out the samples, past and to come, of the unfinished runs that `which` accepts.
    pub(crate) fn void(&mut self, which: impl Fn(u64) -> bool) {
        for run in self.settle_now().into_iter().filter(|&run| which(run)) {
            self.open_run(run).is_void = true;
        }
    }

    /// Takes each stage's samples of the runs that have ended.
    pub(crate) fn take(&mut self) -> Vec<Samples> {
        if !self.open.is_empty() {
            self.settle_now();
        }
        self.settled.iter_mut().map(std::mem::take).collect()
    }
}
