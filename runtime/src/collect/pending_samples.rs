//! A pipeline's samples that the store has not taken yet.
//!
//! A run's samples are kept apart until it has ended. They must divide only time of their own kind:
//! that of good runs, of failed ones, or of those that are still going.

use super::slot::Slot;
use crate::profile::Samples;

/// The samples of the runs that have ended, with an entry for each stage.
#[derive(Debug)]
pub(crate) struct SettledSamples {
    pub(crate) good: Vec<Samples>,
    pub(crate) failed: Vec<Samples>,
}

impl SettledSamples {
    fn new(stages: usize) -> Self {
        Self { good: vec![Samples::default(); stages], failed: vec![Samples::default(); stages] }
    }
}

#[derive(Debug)]
pub(crate) struct PendingSamples {
    record: u64,
    settled: SettledSamples,
    open: Vec<OpenRun>,
}

/// What will become of a run's samples. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    #[default]
    Good,
    Failed,
    /// The run has outlasted a reset, so they are dropped.
    Void,
}

#[derive(Debug, Default)]
struct OpenRun {
    run: u64,
    fate: Fate,
    stages: Vec<(usize, Samples)>,
}

impl PendingSamples {
    pub(super) fn new(record: u64, stages: usize) -> Self {
        Self { record, settled: SettledSamples::new(stages), open: Vec::new() }
    }

    /// Where a tick goes that found `run` in `stage`.
    pub(crate) fn of(&mut self, run: u64, stage: usize) -> &mut Samples {
        let stages = &mut self.open_run(run).stages;
        match stages.iter().rposition(|(other, _)| *other == stage) {
            Some(place) => &mut stages[place].1,
            None => &mut stages.push_mut((stage, Samples::default())).1,
        }
    }

    /// Whether `run` has been seen, and its samples have not been settled yet.
    pub(crate) fn is_open(&self, run: u64) -> bool {
        self.open.iter().any(|open| open.run == run)
    }

    /// The samples so far of a run that is still going, by stage. There are none if it will not count.
    pub(crate) fn so_far(&self, run: u64) -> Option<&[(usize, Samples)]> {
        match self.open.iter().find(|open| open.run == run) {
            Some(open) => (open.fate != Fate::Void).then_some(&open.stages),
            None => Some(&[]),
        }
    }

    fn open_run(&mut self, run: u64) -> &mut OpenRun {
        match self.open.iter().position(|open| open.run == run) {
            Some(place) => &mut self.open[place],
            None => self.open.push_mut(OpenRun { run, ..OpenRun::default() }),
        }
    }

    fn settle_where(&mut self, has_ended: impl Fn(&OpenRun) -> bool) {
        for run in self.open.extract_if(.., |open| has_ended(open)) {
            let settled = match run.fate {
                Fate::Good => &mut self.settled.good,
                Fate::Failed => &mut self.settled.failed,
                Fate::Void => continue,
            };
            run.stages.iter().for_each(|(stage, samples)| settled[*stage].add(samples));
        }
    }

    /// Adds up the samples of the good runs that have ended. `is_going` may come from a look at the
    /// slots that was taken before a run got another fate, so runs with other fates are kept.
    pub(crate) fn settle(&mut self, is_going: impl Fn(u64) -> bool) {
        self.settle_where(|open| open.fate == Fate::Good && !is_going(open.run));
    }

    /// Settles what has ended, and returns the runs that have not.
    fn settle_now(&mut self) -> Vec<u64> {
        let threads = Slot::all().filter_map(|slot| slot.state.read());
        let going: Vec<u64> = threads
            .filter(|thread| thread.record == self.record)
            .map(|thread| thread.run)
            .collect();
        self.settle_where(|open| !going.contains(&open.run));
        going
    }

    /// Decides the fate of the samples, past and to come, of the unfinished runs that `which` accepts.
    pub(crate) fn set_fate(&mut self, fate: Fate, which: impl Fn(u64) -> bool) {
        for run in self.settle_now().into_iter().filter(|&run| which(run)) {
            let open = self.open_run(run);
            open.fate = open.fate.max(fate);
        }
    }

    /// Takes the samples of the runs that have ended.
    pub(crate) fn take(&mut self) -> SettledSamples {
        if !self.open.is_empty() {
            self.settle_now();
        }
        let empty = SettledSamples::new(self.settled.good.len());
        std::mem::replace(&mut self.settled, empty)
    }
}
