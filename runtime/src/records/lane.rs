//! The runs of one pipeline on one thread, before the books have them.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::memory::{Memory, Usage, take};
use super::record::Record;
use super::{State, Sums};
use crate::clock::Clock;
use crate::pipeline::Description;
use crate::profile::{PipelineStats, SLOWEST_RUNS, SlowRun, StageTime};
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicU64, QuickLock};
use crate::{Counters, Pipeline};

/// Runs after which a lane offers itself to the books.
const BATCH: usize = 1024;

/// A run that has ended. Committing it clears its sums for the next run.
#[derive(Clone, Copy)]
pub(crate) struct Finished<'a> {
    pub(crate) epoch: u64,
    pub(crate) start: u64,
    pub(crate) time: u64,
    pub(crate) failed: bool,
    pub(crate) tag: &'a str,
    pub(crate) sums: &'a Sums,
}

/// Whole runs, all begun in one epoch. Times are in the clock's own units.
#[derive(Debug)]
struct Ledger {
    epoch: u64,
    failed_runs: u64,
    /// All but the first run.
    latencies: Vec<u64>,
    first_run: Option<u64>,
    sums: Sums,
    memory_peak: u64,
    usage: Vec<Usage>,
    slowest: Vec<SlowRun>,
    /// A run faster than this is not among the slowest.
    slow_from: u64,
    /// The longest times since a window opened, drained or not.
    slow_times: Vec<u64>,
}

impl Ledger {
    fn new(description: &Description, epoch: u64) -> Self {
        Self {
            epoch,
            failed_runs: 0,
            latencies: Vec::new(),
            first_run: None,
            sums: Sums::new(description),
            memory_peak: 0,
            usage: vec![Usage::default(); description.funcs.len()],
            slowest: Vec::new(),
            slow_from: 0,
            slow_times: Vec::new(),
        }
    }

    fn runs(&self) -> u64 {
        self.latencies.len() as u64 + u64::from(self.first_run.is_some())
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
        for (total, trips) in self.task_trips.iter().zip(trips).filter(|(_, trips)| trips.get() > 0)
        {
            total.fetch_add(trips.get(), Relaxed);
            self.tasks_counted.store(true, Relaxed);
        }
    }

    /// Enters a run under one lock, so that a snapshot has all of it or none.
    #[inline]
    pub(crate) fn commit(&self, run: Finished<'_>) {
        let mut guard = self.ledger.lock();
        let ledger = &mut *guard;
        if run.failed || run.epoch < ledger.epoch {
            ledger.failed_runs += u64::from(run.epoch >= ledger.epoch);
            return self.discard(run.sums);
        }
        // Until the lane has had some runs, each counts as slow.
        if run.time < ledger.slow_from {
            ledger.latencies.push(run.time);
        } else {
            self.keep_slow_run(ledger, run);
        }
        ledger.sums.absorb(run.sums);
        if self.tasks_counted.load(Relaxed) {
            self.absorb_tasks(&ledger.sums);
        }
        ledger.memory_peak = ledger.memory_peak.max(self.memory.settle(&mut ledger.usage));
        let full = ledger.latencies.len() % BATCH == BATCH - 1;
        drop(guard);
        if full {
            self.offer();
        }
    }

    #[inline(never)]
    fn absorb_tasks(&self, sums: &Sums) {
        self.tasks_counted.store(false, Relaxed);
        for (total, trips) in sums.trips().iter().zip(&self.task_trips) {
            total.update(|total| total.wrapping_add(take(trips)));
        }
    }

    /// The stages that `sums` has time in.
    pub(crate) fn stage_times(&self, sums: &Sums) -> impl Iterator<Item = StageTime> {
        let stages = self.description.row_of_stage.iter().zip(sums.stage_times());
        stages
            .filter(|(_, time)| time.get() > 0)
            .map(|(&func, time)| StageTime { func, time: self.clock.length(time.get()) })
    }

    /// A failed run's samples must not divide the time of good runs.
    #[cold]
    pub(crate) fn forget_samples(&self, run: u64) {
        self.record.samples.lock().void(|other| other == run);
    }

    #[cold]
    fn discard(&self, sums: &Sums) {
        self.absorb_tasks(sums);
        sums.clear();
        self.memory.discard();
    }

    #[cold]
    fn keep_slow_run(&self, ledger: &mut Ledger, run: Finished<'_>) {
        if !self.record.has_run.swap(true, Relaxed) {
            ledger.first_run = Some(run.time);
            return;
        }
        ledger.latencies.push(run.time);
        let slow = SlowRun {
            start: Duration::from_nanos(self.clock.at(run.start)),
            time: self.clock.length(run.time),
            tag: run.tag.to_owned(),
            stages: self.stage_times(run.sums).collect(),
        };
        SlowRun::keep_slowest(&mut ledger.slowest, [slow]);
        ledger.slow_times.push(run.time);
        ledger.slow_times.sort_unstable_by_key(|&time| Reverse(time));
        ledger.slow_times.truncate(SLOWEST_RUNS);
        ledger.slow_from = ledger.slow_times.get(SLOWEST_RUNS - 1).map_or(0, |fastest| fastest + 1);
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
        if ledger.runs() == 0 && ledger.failed_runs == 0 {
            return false;
        }
        for stats in windows {
            self.add_to(ledger, stats);
        }
        (ledger.failed_runs, ledger.first_run, ledger.memory_peak) = (0, None, 0);
        ledger.latencies.clear();
        ledger.latencies.shrink_to(BATCH);
        ledger.slowest.clear();
        ledger.sums.clear();
        ledger.usage.fill(Usage::default());
        true
    }

    fn add_to(&self, ledger: &Ledger, stats: &mut PipelineStats) {
        stats.runs += ledger.runs();
        stats.failed_runs += ledger.failed_runs;
        stats.memory_peak = stats.memory_peak.max(ledger.memory_peak);
        ledger.first_run.inspect(|&time| stats.latency.record_first(self.clock.length(time)));
        stats.latency.record(&ledger.latencies, |time| self.clock.length(time));
        SlowRun::keep_slowest(&mut stats.slowest_runs, ledger.slowest.iter().cloned());
        for (stage, time) in stats.stages.iter_mut().zip(ledger.sums.stage_times()) {
            stage.time += self.clock.length(time.get());
        }
        for (tally, trips) in self.description.tallies.iter().zip(ledger.sums.trips()) {
            for (func, each_trip) in tally {
                if let Some(func) = stats.funcs.get_mut(func.0 as usize) {
                    func.counters.add(each_trip, trips.get());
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
        ledger.slow_from = 0;
        ledger.slow_times.clear();
    }
}
