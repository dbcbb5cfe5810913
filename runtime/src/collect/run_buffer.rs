//! One thread's runs of one pipeline: the finished ones until the store takes them, and how far the
//! current one has come.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::description::Description;
use super::memory::{Memory, Usage, take};
use super::pending_samples::Fate;
use super::record::Record;
use super::size_class::SizeClass;
use super::sums::Sums;
use crate::os::{BufferLock, Clock, SignalMask};
use crate::profile::{Counters, PipelineStats, SizeStats, SlowRun, StageTime};

/// A buffer asks to be drained each time that it has gained this many runs.
const BATCH: u64 = 1024;

/// A run that has ended. Committing it clears its sums for the next run.
#[derive(Clone, Copy)]
pub(crate) struct FinishedRun<'a> {
    pub(crate) epoch: u64,
    pub(crate) start: u64,
    pub(crate) time: u64,
    /// This is 0 if the run gave no size.
    pub(crate) size: u64,
    pub(crate) failed: bool,
    pub(crate) tag: &'a str,
    pub(crate) sums: &'a Sums,
}

/// The sums of whole runs, none of which began before the latest reset. Times are in the clock's units.
#[derive(Debug)]
struct Totals {
    epoch: u64,
    /// How many runs ended well, the first included.
    runs: u64,
    /// The size of the latest run.
    size: u64,
    /// The class of that size. The classes hold every run but the pipeline's very first.
    class: SizeClass,
    other_classes: Vec<SizeClass>,
    /// The time, the size and the sums of the pipeline's very first run.
    first_run: Option<(u64, u64, Sums)>,
    failed_runs: u64,
    failed_sums: Sums,
    memory_peak: u64,
    usage: Vec<Usage>,
}

impl Totals {
    fn new(description: &Description, epoch: u64) -> Self {
        Self {
            epoch,
            runs: 0,
            size: 0,
            class: SizeClass::new(description, 0),
            other_classes: Vec::new(),
            first_run: None,
            failed_runs: 0,
            failed_sums: Sums::new(description),
            memory_peak: 0,
            usage: vec![Usage::default(); description.funcs.len()],
        }
    }

    /// Makes the class of `size` the current one.
    #[cold]
    fn switch_size(&mut self, description: &Description, size: u64) {
        let holds = |class: &SizeClass| SizeStats::class(class.sizes[0]) == SizeStats::class(size);
        if !holds(&self.class) {
            let others = &mut self.other_classes;
            let other = match others.iter().position(holds) {
                Some(place) => &mut others[place],
                None => others.push_mut(SizeClass::new(description, size)),
            };
            std::mem::swap(&mut self.class, other);
        }
        let [least, most] =
            if self.class.latencies.is_empty() { [size; 2] } else { self.class.sizes };
        self.class.sizes = [least.min(size), most.max(size)];
        self.size = size;
    }
}

/// A stage's time in one run, where other threads can read it.
#[derive(Debug, Default)]
struct SharedStageTime {
    run: AtomicU64,
    time: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct RunBuffer {
    pub(crate) description: Arc<Description>,
    pub(crate) record: Arc<Record>,
    pub(crate) clock: Clock,
    pub(crate) memory: Memory,
    /// An entry for each stage, so that a run that never ends can still be reported.
    stage_times_so_far: Box<[SharedStageTime]>,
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
            stage_times_so_far: description
                .row_of_stage
                .iter()
                .map(|_| Default::default())
                .collect(),
            task_trips: description.tallies.iter().map(|_| AtomicU64::new(0)).collect(),
            tasks_counted: AtomicBool::new(false),
            totals: BufferLock::new(Totals::new(&description, epoch)),
            description,
        }
    }

    /// Shows other threads the time that `run` has spent in `stage`, which it has just left.
    #[inline]
    pub(crate) fn share_stage_time(&self, run: u64, stage: usize, time: u64) {
        let shared = &self.stage_times_so_far[stage];
        shared.time.store(time, Release);
        shared.run.store(run, Release);
    }

    /// The time in the visits that `run` has completed, with the stage of each. Other runs have none.
    pub(crate) fn stage_times_so_far(&self, run: u64) -> impl Iterator<Item = (usize, Duration)> {
        let own = self.stage_times_so_far.iter().enumerate();
        own.filter(move |(_, shared)| shared.run.load(Acquire) == run)
            .map(|(stage, shared)| (stage, self.clock.length(shared.time.load(Acquire))))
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
        if self.tasks_counted.load(Relaxed) {
            self.absorb_tasks(run.sums);
        }
        if run.failed || run.epoch < totals.epoch {
            self.set_aside(totals, run);
            return false;
        }
        if run.size != totals.size {
            totals.switch_size(&self.description, run.size);
        }
        // Until a class has had a few runs, each is among its slowest.
        if run.time < totals.class.slow_from {
            totals.class.latencies.push(run.time);
            totals.class.sums.absorb(run.sums);
        } else {
            self.keep_slow_run(totals, run);
        }
        totals.memory_peak = totals.memory_peak.max(self.memory.settle(&mut totals.usage));
        totals.runs += 1;
        totals.runs.is_multiple_of(BATCH)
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

    /// Keeps the samples of a run that is failing apart from those of good runs.
    #[cold]
    pub(crate) fn fail_samples(&self, run: u64) {
        let _signals = SignalMask::block_all();
        self.record.samples.lock().set_fate(Fate::Failed, |other| other == run);
    }

    /// Ends a run that failed, or that began before a reset.
    #[cold]
    fn set_aside(&self, totals: &mut Totals, run: FinishedRun<'_>) {
        if run.epoch >= totals.epoch {
            totals.failed_runs += 1;
            totals.failed_sums.absorb(run.sums);
        }
        run.sums.clear();
        self.memory.discard();
    }

    #[cold]
    fn keep_slow_run(&self, totals: &mut Totals, run: FinishedRun<'_>) {
        if !self.record.has_run.swap(true, Relaxed) {
            let sums = Sums::new(&self.description);
            sums.absorb(run.sums);
            totals.first_run = Some((run.time, run.size, sums));
            return;
        }
        let slow = SlowRun {
            start: self.clock.time_at(run.start),
            time: self.clock.length(run.time),
            size: (run.size > 0).then_some(run.size),
            tag: run.tag.to_owned(),
            stages: self.stage_times(run.sums).collect(),
        };
        totals.class.keep_slow_run(slow, run.time);
        totals.class.latencies.push(run.time);
        totals.class.sums.absorb(run.sums);
    }

    /// Adds the committed runs to each of `periods`, and returns whether there were any.
    pub(crate) fn drain<'a>(&self, periods: impl Iterator<Item = &'a mut PipelineStats>) -> bool {
        let Some(mut guard) = self.totals.lock_to_drain() else { return false };
        let totals = &mut *guard;
        if totals.runs == 0 && totals.failed_runs == 0 {
            return false;
        }
        for stats in periods {
            self.add_to(totals, stats);
        }
        totals.runs = 0;
        totals.class.clear(BATCH as usize);
        totals.class.sizes = [totals.size; 2];
        totals.other_classes.iter_mut().for_each(|class| class.clear(0));
        totals.first_run = None;
        totals.failed_runs = 0;
        totals.failed_sums.clear();
        totals.memory_peak = 0;
        totals.usage.fill(Usage::default());
        true
    }

    fn add_to(&self, totals: &Totals, stats: &mut PipelineStats) {
        stats.runs += totals.runs;
        if let Some((time, size, sums)) = &totals.first_run {
            stats.of_size([*size; 2]).latency.record_first(self.clock.length(*time));
            self.add_sums(sums, stats);
        }
        let classes = totals.other_classes.iter().chain([&totals.class]);
        for class in classes.filter(|class| !class.latencies.is_empty()) {
            class.add_to(stats.of_size(class.sizes), &self.clock);
            self.add_sums(&class.sums, stats);
        }
        stats.failed_runs += totals.failed_runs;
        for (stage, time) in stats.stages.iter_mut().zip(totals.failed_sums.stage_times()) {
            stage.failed.time += self.clock.length(time.get());
        }
        stats.memory_peak = stats.memory_peak.max(totals.memory_peak);
        for (func, usage) in stats.funcs.iter_mut().zip(&totals.usage) {
            func.memory_peak = func.memory_peak.max(usage.peak);
            let buffers = Counters {
                allocations: usage.buffers,
                bytes_allocated: usage.bytes,
                ..Counters::default()
            };
            func.counters.add(&buffers, 1);
        }
    }

    /// Adds the stage times and the counts of some good runs.
    fn add_sums(&self, sums: &Sums, stats: &mut PipelineStats) {
        for (stage, time) in stats.stages.iter_mut().zip(sums.stage_times()) {
            stage.time += self.clock.length(time.get());
        }
        for (tally, trips) in self.description.tallies.iter().zip(sums.trips()) {
            for (func, each_trip) in tally {
                if let Some(func) = stats.funcs.get_mut(func.0 as usize) {
                    func.counters.add(each_trip, trips.get());
                }
            }
        }
    }

    /// Gets ready for a new period. Runs that began before `epoch` will not count.
    pub(crate) fn restart(&self, epoch: u64) {
        let Some(mut totals) = self.totals.lock_to_drain() else { return };
        if epoch > totals.epoch {
            *totals = Totals::new(&self.description, epoch);
        }
        totals.class.forget_slow_times();
        totals.other_classes.iter_mut().for_each(SizeClass::forget_slow_times);
    }
}
