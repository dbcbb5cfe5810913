//! What the sampler and the books share about one pipeline.

use std::sync::Arc;

use crate::pipeline::Description;
use crate::profile::Samples;
use crate::slot::Slot;
use crate::sync::{AtomicBool, AtomicU64, Lock, unique_id};

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    pub(crate) samples: Arc<Lock<NewSamples>>,
    /// Nanoseconds that samples have covered since the newest window opened.
    pub(crate) observed: AtomicU64,
    /// The profiler's fixed sampling interval in nanoseconds, or 0.
    pub(crate) fixed_interval: Arc<AtomicU64>,
    pub(super) has_run: Arc<AtomicBool>,
}

impl Record {
    pub(super) fn new(description: Arc<Description>, fixed_interval: Arc<AtomicU64>) -> Self {
        Self {
            id: unique_id(),
            samples: Arc::new(Lock::new(NewSamples {
                stages: vec![Samples::default(); description.row_of_stage.len()],
                of_latest_run: Vec::new(),
                latest_run: 0,
            })),
            observed: AtomicU64::new(0),
            has_run: Arc::default(),
            description,
            fixed_interval,
        }
    }
}

/// The samples since the books last took them.
#[derive(Debug)]
pub(crate) struct NewSamples {
    stages: Vec<Samples>,
    /// Kept apart, each with its stage, in case that run fails.
    of_latest_run: Vec<(usize, Samples)>,
    latest_run: u64,
}

impl NewSamples {
    /// Where a tick of `stage` goes. `run` is given if the tick saw no other run of the pipeline.
    pub(crate) fn of_stage(&mut self, stage: usize, run: Option<u64>) -> Option<&mut Samples> {
        let Some(run) = run.filter(|_| stage < self.stages.len()) else {
            return self.stages.get_mut(stage);
        };
        if std::mem::replace(&mut self.latest_run, run) != run {
            self.settle();
        }
        let own = &mut self.of_latest_run;
        let place = own.iter().rposition(|(other, _)| *other == stage).unwrap_or_else(|| {
            own.push((stage, Samples::default()));
            own.len() - 1
        });
        Some(&mut own[place].1)
    }

    pub(super) fn forget_run(&mut self, run: u64) {
        if run == self.latest_run {
            self.of_latest_run.clear();
        }
    }

    fn settle(&mut self) {
        self.of_latest_run.drain(..).for_each(|(stage, samples)| self.stages[stage].add(&samples));
    }

    /// Takes each stage's samples, but for those of a run that is still going.
    pub(super) fn take(&mut self) -> Vec<Samples> {
        if Slot::all().filter_map(|slot| slot.signal.read()).all(|now| now.run != self.latest_run) {
            self.settle();
        }
        self.stages.iter_mut().map(std::mem::take).collect()
    }
}
