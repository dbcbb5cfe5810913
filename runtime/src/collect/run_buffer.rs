//! One thread's finished runs of one pipeline, until the store takes them.

use std::cell::Cell;
use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::description::Description;
use super::memory::{Memory, Usage, take};
use super::record::Record;
use super::sums::Sums;
use crate::os::{BufferLock, Clock, SignalMask};
use crate::profile::{Counters, PipelineStats, SLOWEST_RUNS, SlowRun, StageTime};

/// A buffer asks to be drained each time that it has gained this many runs.
const BATCH: usize = 1024;

/// A run that has ended. Committing it clears its sums for the next run.
#[derive(Clone, Copy)]
pub(crate) struct FinishedRun<'a> {
    pub(crate) epoch: u64,
    pub(crate) start: u64,
    pub(crate) time: u64,
    pub(crate) failed: bool,
    pub(crate) tag: &'a str,
    pub(crate) sums: &'a Sums,
}

/// The sums of whole runs, none of which began before the latest reset. Times are in the clock's units.
#[derive(Debug)]
struct Totals {
    epoch: u64,
    failed_runs: u64,
    /// The time of each run but the pipeline's very first.
    latencies: Vec<u64>,
    first_run: Option<u64>,
    sums: Sums,
    memory_peak: u64,
    usage: Vec<Usage>,
    slowest: Vec<SlowRun>,
    /// A run faster than this is not among the slowest.
    slow_from: u64,
    /// The longest times of the newest period, including those of runs that have been drained.
    slow_times: Vec<u64>,
}

impl Totals {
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
pub(crate) struct RunBuffer {
    pub(crate) description: Arc<Description>,
    pub(crate) record: Arc<Record>,
    pub(crate) clock: Clock,
    pub(crate) memory: Memory,
    /// The trips that other threads have counted for the current run.
    task_trips: Box<[AtomicU64]>,
    tasks_counted: AtomicBool,
    totals: BufferLock<Totals>,
}

impl RunBuffer {
    pub(crate) fn new(
        description: Arc<Description>,
        record: Arc<Record>,
        clock: Clock,
        epoch: u64,
    ) -> Self {
        Self {
            record,
            clock,
            memory: Memory::new(description.funcs.len()),
            task_trips: description.tallies.iter().map(|_| AtomicU64::new(0)).collect(),
            tasks_counted: AtomicBool::new(false),
            totals: BufferLock::new(Totals::new(&description, epoch)),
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

    /// Adds a run under one lock, so that a snapshot has all of it or none. Returns whether the buffer
    /// should now be drained.
    #[inline]
    pub(crate) fn commit(&self, run: FinishedRun<'_>) -> bool {
        let mut guard = self.totals.lock_to_fill();
        let totals = &mut *guard;
        if run.failed || run.epoch < totals.epoch {
            totals.failed_runs += u64::from(run.epoch >= totals.epoch);
            self.discard(run.sums);
            return false;
        }
        // Until the buffer has had a few runs, each is among the slowest.
        if run.time < totals.slow_from {
            totals.latencies.push(run.time);
        } else {
            self.keep_slow_run(totals, run);
        }
        totals.sums.absorb(run.sums);
        if self.tasks_counted.load(Relaxed) {
            self.absorb_tasks(&totals.sums);
        }
        totals.memory_peak = totals.memory_peak.max(self.memory.settle(&mut totals.usage));
        totals.latencies.len() % BATCH == BATCH - 1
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
        let _signals = SignalMask::block_all();
        self.record.samples.lock().void(|other| other == run);
    }

    #[cold]
    fn discard(&self, sums: &Sums) {
        self.absorb_tasks(sums);
        sums.clear();
        self.memory.discard();
    }

    #[cold]
    fn keep_slow_run(&self, totals: &mut Totals, run: FinishedRun<'_>) {
        if !self.record.has_run.swap(true, Relaxed) {
            totals.first_run = Some(run.time);
            return;
        }
        totals.latencies.push(run.time);
        let slow = SlowRun {
            start: self.clock.time_at(run.start),
            time: self.clock.length(run.time),
            tag: run.tag.to_owned(),
            stages: self.stage_times(run.sums).collect(),
        };
        SlowRun::keep_slowest(&mut totals.slowest, [slow]);
        totals.slow_times.push(run.time);
        totals.slow_times.sort_unstable_by_key(|&time| Reverse(time));
        totals.slow_times.truncate(SLOWEST_RUNS);
        totals.slow_from = totals.slow_times.get(SLOWEST_RUNS - 1).map_or(0, |fastest| fastest + 1);
    }

    /// Adds the committed runs to each of `periods`, and returns whether there were any.
    pub(crate) fn drain<'a>(&self, periods: impl Iterator<Item = &'a mut PipelineStats>) -> bool {
        let Some(mut guard) = self.totals.lock_to_drain() else { return false };
        let totals = &mut *guard;
        if totals.runs() == 0 && totals.failed_runs == 0 {
            return false;
        }
        for stats in periods {
            self.add_to(totals, stats);
        }
        (totals.failed_runs, totals.first_run, totals.memory_peak) = (0, None, 0);
        totals.latencies.clear();
        totals.latencies.shrink_to(BATCH);
        totals.slowest.clear();
        totals.sums.clear();
        totals.usage.fill(Usage::default());
        true
    }

    fn add_to(&self, totals: &Totals, stats: &mut PipelineStats) {
        stats.runs += totals.runs();
        stats.failed_runs += totals.failed_runs;
        stats.memory_peak = stats.memory_peak.max(totals.memory_peak);
        totals.first_run.inspect(|&time| stats.latency.record_first(self.clock.length(time)));
        stats.latency.record(&totals.latencies, |time| self.clock.length(time));
        SlowRun::keep_slowest(&mut stats.slowest_runs, totals.slowest.iter().cloned());
        for (stage, time) in stats.stages.iter_mut().zip(totals.sums.stage_times()) {
            stage.time += self.clock.length(time.get());
        }
        for (tally, trips) in self.description.tallies.iter().zip(totals.sums.trips()) {
            for (func, each_trip) in tally {
                if let Some(func) = stats.funcs.get_mut(func.0 as usize) {
                    func.counters.add(each_trip, trips.get());
                }
            }
        }
        for (func, usage) in stats.funcs.iter_mut().zip(&totals.usage) {
            func.memory_peak = func.memory_peak.max(usage.peak);
            let allocations = usage.buffers;
            let bytes_allocated = usage.bytes;
            func.counters.add(&Counters { allocations, bytes_allocated, ..Counters::default() }, 1);
        }
    }

    /// Gets ready for a new period, whose slowest runs may be faster than those so far. Runs that began
    /// before `epoch` will not count.
    pub(crate) fn restart(&self, epoch: u64) {
        let Some(mut totals) = self.totals.lock_to_drain() else { return };
        if epoch > totals.epoch {
            *totals = Totals::new(&self.description, epoch);
        }
        totals.slow_from = 0;
        totals.slow_times.clear();
    }
}
