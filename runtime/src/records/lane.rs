//! The runs of one pipeline on one thread, before the books have them.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::State;
use super::memory::{Memory, Usage, take};
use super::record::Record;
use crate::clock::Clock;
use crate::pipeline::Description;
use crate::profile::{PipelineStats, SLOWEST_RUNS, SlowRun, StageTime};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicU64, QuickLock};
use crate::{Counters, Pipeline};

/// Runs after which a lane offers itself to the books.
const BATCH: usize = 512;

/// A run that has ended. Committing it clears the two slices for the next run.
pub(crate) struct Finished<'a> {
    pub(crate) epoch: u64,
    pub(crate) start: u64,
    pub(crate) time: u64,
    pub(crate) failed: bool,
    pub(crate) tag: &'a str,
    pub(crate) stage_times: &'a [Cell<u64>],
    pub(crate) trips: &'a [Cell<u64>],
}

/// Whole runs, all begun in one epoch.
#[derive(Debug, Default)]
struct Ledger {
    epoch: u64,
    failed_runs: u64,
    latencies: Vec<u64>,
    first_run: Option<u64>,
    stage_times: Vec<u64>,
    trips: Vec<u64>,
    memory_peak: u64,
    usage: Vec<Usage>,
    slowest: Vec<SlowRun>,
    /// A run this fast or faster is not among the slowest.
    slow_above: Option<u64>,
}

impl Ledger {
    fn new(description: &Description, epoch: u64) -> Self {
        Self {
            epoch,
            stage_times: vec![0; description.row_of_stage.len()],
            trips: vec![0; description.tallies.len()],
            usage: vec![Usage::default(); description.funcs.len()],
            ..Self::default()
        }
    }
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) description: Arc<Description>,
    pub(crate) record: Arc<Record>,
    pub(crate) clock: Clock,
    pub(crate) memory: Memory,

    /// Trips of the current run's tasks.
    task_trips: Box<[AtomicU64]>,
    tasks_counted: AtomicBool,
    ledger: CachePadded<QuickLock<Ledger>>,
    state: Weak<State>,
}

impl Lane {
    pub(super) fn new(pipeline: &Pipeline, record: &Arc<Record>, state: &Arc<State>) -> Self {
        let description = pipeline.description.clone();
        Self {
            record: record.clone(),
            clock: state.clock.clone(),
            memory: Memory::new(description.funcs.len()),

            task_trips: description.tallies.iter().map(|_| AtomicU64::new(0)).collect(),
            tasks_counted: AtomicBool::new(false),
            ledger: CachePadded::new(QuickLock::new(Ledger::new(&description, state.epoch()))),
            state: Arc::downgrade(state),
            description,
        }
    }

    pub(crate) fn add_task_trips(&self, trips: &[Cell<u64>]) {
        self.tasks_counted.store(true, Relaxed);
        for (total, trips) in self.task_trips.iter().zip(trips).filter(|(_, trips)| trips.get() > 0)
        {
            total.fetch_add(trips.get(), Relaxed);
        }
    }

    /// Enters a run under one lock, so that a snapshot has all of it or none.
    #[inline]
    pub(crate) fn commit(&self, run: &Finished<'_>) {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        if run.failed || run.epoch < ledger.epoch {
            ledger.failed_runs += u64::from(run.epoch >= ledger.epoch);
            return self.discard(run);
        }
        let has_run = &self.record.has_run;
        if !has_run.load(Relaxed) && !has_run.swap(true, Relaxed) {
            ledger.first_run = Some(run.time);
        } else if ledger.slow_above.is_none_or(|time| run.time > time) {
            self.keep_slow_run(ledger, run);
        }
        for (total, time) in ledger.stage_times.iter_mut().zip(run.stage_times) {
            *total += time.take();
        }
        for (total, trips) in ledger.trips.iter_mut().zip(run.trips) {
            *total = total.wrapping_add(trips.take());
        }
        if self.tasks_counted.load(Relaxed) {
            self.tasks_counted.store(false, Relaxed);
            for (total, trips) in ledger.trips.iter_mut().zip(&self.task_trips) {
                *total = total.wrapping_add(take(trips));
            }
        }
        ledger.memory_peak = ledger.memory_peak.max(self.memory.settle(&mut ledger.usage));
        ledger.latencies.push(run.time);
        let full = ledger.latencies.len().is_multiple_of(BATCH);
        drop(guard);
        if full {
            self.offer();
        }
    }

    /// A failed run's samples must not divide the time of good runs.
    #[cold]
    pub(crate) fn forget_samples(&self, run: u64) {
        self.record.samples.lock().void(|other| other == run);
    }

    #[cold]
    fn discard(&self, run: &Finished<'_>) {
        run.stage_times.iter().chain(run.trips).for_each(|count| count.set(0));
        self.task_trips.iter().for_each(|trips| trips.store(0, Relaxed));
        self.memory.settle(&mut []);
    }

    #[cold]
    fn keep_slow_run(&self, ledger: &mut Ledger, run: &Finished<'_>) {
        let stages = self.description.row_of_stage.iter().zip(run.stage_times);
        let stages = stages
            .filter(|(_, time)| time.get() > 0)
            .map(|(&func, time)| StageTime { func, time: Duration::from_nanos(time.get()) });
        let slow = SlowRun {
            start: Duration::from_nanos(run.start),
            time: Duration::from_nanos(run.time),
            tag: run.tag.to_owned(),
            stages: stages.collect(),
        };
        SlowRun::keep_slowest(&mut ledger.slowest, [slow]);
        if let Some(fastest) = ledger.slowest.get(SLOWEST_RUNS - 1) {
            ledger.slow_above = Some(crate::clock::nanos(fastest.time));
        }
    }

    #[cold]
    fn offer(&self) {
        if let Some(state) = self.state.upgrade()
            && let Some(mut books) = state.try_books()
        {
            books.drain_lane(self);
        }
    }

    /// Adds the committed runs to each of `windows`, and returns whether there were any.
    pub(super) fn drain<'a>(&self, windows: impl Iterator<Item = &'a mut PipelineStats>) -> bool {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        if ledger.latencies.is_empty() && ledger.failed_runs == 0 {
            return false;
        }
        for stats in windows {
            self.add_to(ledger, stats);
        }
        (ledger.failed_runs, ledger.first_run, ledger.memory_peak) = (0, None, 0);
        ledger.latencies.clear();
        ledger.latencies.shrink_to(BATCH);
        ledger.slowest.clear();
        ledger.stage_times.fill(0);
        ledger.trips.fill(0);
        ledger.usage.fill(Usage::default());
        true
    }

    fn add_to(&self, ledger: &Ledger, stats: &mut PipelineStats) {
        stats.runs += ledger.latencies.len() as u64;
        stats.failed_runs += ledger.failed_runs;
        stats.memory_peak = stats.memory_peak.max(ledger.memory_peak);
        stats.latency.record(&ledger.latencies, ledger.first_run);
        SlowRun::keep_slowest(&mut stats.slowest_runs, ledger.slowest.iter().cloned());
        for (stage, &time) in stats.stages.iter_mut().zip(&ledger.stage_times) {
            stage.time += Duration::from_nanos(time);
        }
        for (tally, &trips) in self.description.tallies.iter().zip(&ledger.trips) {
            for (func, each_trip) in tally {
                if let Some(func) = stats.funcs.get_mut(func.0 as usize) {
                    func.counters.add(each_trip, trips);
                }
            }
        }
        for (func, usage) in stats.funcs.iter_mut().zip(&ledger.usage) {
            func.memory_peak = func.memory_peak.max(usage.peak);
            let (allocations, bytes_allocated) = (usage.buffers, usage.bytes);
            func.counters.add(&Counters { allocations, bytes_allocated, ..Counters::default() }, 1);
        }
    }

    /// A window has opened: its slowest runs may be faster than those so far. Runs that began
    /// before `epoch` will not count.
    pub(super) fn restart(&self, epoch: u64) {
        let mut ledger = self.ledger.lock();
        if epoch > ledger.epoch {
            *ledger = Ledger::new(&self.description, epoch);
        }
        ledger.slow_above = None;
    }
}
