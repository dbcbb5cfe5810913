//! One reading of every slot, turned into samples.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::activity::ThreadWatcher;
use super::gap::{Dwell, RunGap};
use super::kernel::Kernel;
use super::pace::{Need, Pace, Timing};
use super::sighting::{Sighting, sample_run};
use super::variance::ShareVariance;
use crate::collect::{PendingSamples, Record, Slot};
use crate::os::{Clock, Lock};
use crate::profile::{FuncSample, Tick};

/// The records that the ticker has not heard of yet.
#[derive(Debug, Default)]
pub(super) struct NewRecords(Lock<Vec<Weak<Record>>>);

impl NewRecords {
    pub(super) fn push(&self, record: &Arc<Record>) {
        let mut records = self.0.lock();
        // The list must stay short even if no tick ever empties it.
        if records.len() == records.capacity() {
            records.retain(|record| record.strong_count() > 0);
            records.sort_unstable_by_key(Weak::as_ptr);
            records.dedup_by_key(|record| record.as_ptr());
            let kept = records.len();
            records.reserve(kept);
        }
        records.push(Arc::downgrade(record));
    }
}

/// What the sampler remembers about one record.
#[derive(Debug, Default)]
struct Watched {
    record: Weak<Record>,
    /// The record's count of periods when `variance` was started.
    periods: u64,
    variance: ShareVariance,
    dwell: Dwell,
}

#[derive(Debug)]
pub(crate) struct Ticker {
    pace: Pace,
    clock: Clock,
    threads: ThreadWatcher,
    new_records: Arc<NewRecords>,
    watched: FxHashMap<u64, Watched>,
    /// Records that are gone are forgotten when `watched` grows past this.
    prune_at: usize,
    /// What the last tick saw, in order of record, stage and run.
    previous: Vec<Sighting>,
    scratch: Scratch,
}

/// Lists that each tick fills anew. They are kept so that a tick allocates nothing.
#[derive(Debug, Default)]
struct Scratch {
    sightings: Vec<Sighting>,
    funcs: [Vec<FuncSample>; 2],
    needs: Vec<Need>,
}

impl Ticker {
    pub(super) fn new(
        new_records: Arc<NewRecords>,
        pace: Pace,
        clock: Clock,
        kernel: Arc<dyn Kernel>,
    ) -> Self {
        Self {
            pace,
            threads: ThreadWatcher::new(kernel, clock.clone()),
            clock,
            new_records,
            watched: FxHashMap::default(),
            prune_at: 0,
            previous: Vec::new(),
            scratch: Scratch::default(),
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.clock.now()
    }

    /// Starts ticking afresh, after a time in which no ticks were wanted.
    pub(crate) fn restart(&mut self) {
        self.pace.restart(self.now());
    }

    pub(crate) fn time_until_due(&self) -> Duration {
        self.pace.time_until_due(self.now())
    }

    /// Whether the next tick is so late that it has left a gap.
    pub(super) fn is_overdue(&self) -> bool {
        !self.pace.timing(self.now()).gap.is_zero()
    }

    fn watch_new_records(&mut self) {
        for record in self.new_records.0.lock().drain(..) {
            if let Some(id) = record.upgrade().map(|record| record.id) {
                self.watched.entry(id).or_insert_with(|| Watched { record, ..Watched::default() });
            }
        }
        if self.watched.len() > self.prune_at {
            self.watched.retain(|_, watched| watched.record.strong_count() > 0);
            self.prune_at = 2 * self.watched.len() + 64;
        }
    }

    /// Samples every thread, and returns whether any pipeline is running.
    pub(crate) fn tick(&mut self) -> bool {
        let timing = self.pace.timing(self.now());
        let mut sightings = std::mem::take(&mut self.scratch.sightings);
        self.look(&mut sightings, &timing);
        let working_threads = sightings.iter().filter(|thread| thread.row.is_some()).count();
        let crowding = self.threads.crowding(&timing, working_threads);
        if !timing.gap.is_zero() {
            self.finish_ended_visits(&timing, crowding);
        }
        self.pace.watch_load(timing.now, || {
            self.clock.compare_with_reference();
            self.threads.process_cpu_time()
        });
        for in_record in sightings.chunk_by(|a, b| a.sample.record == b.sample.record) {
            self.sample_record(in_record, &timing, crowding);
        }
        let is_running = !self.scratch.needs.is_empty();
        self.pace.follow(self.scratch.needs.drain(..), working_threads);
        self.pace.draw(timing.now);
        self.scratch.sightings = std::mem::replace(&mut self.previous, sightings);
        is_running
    }

    /// Reads and marks the slots of the watched records, and then asks what their threads are doing.
    fn look(&mut self, sightings: &mut Vec<Sighting>, timing: &Timing) {
        sightings.clear();
        sightings.extend(Slot::all().filter_map(Sighting::of));
        self.watch_new_records();
        sightings.sort_unstable_by_key(|it| (it.sample.record, it.sample.stage, it.sample.run));
        for threads in sightings.chunk_by_mut(|a, b| a.sample.record == b.sample.record) {
            let watched = self.watched.get_mut(&threads[0].sample.record);
            let Some((record, watched)) = watched.and_then(|it| Some((it.record.upgrade()?, it)))
            else {
                continue;
            };
            let description = &record.description;
            for thread in threads {
                thread.has_stayed = thread.slot.state.mark(thread.sample.token);
                let row = description.row(description.func_of_token(thread.sample.token));
                thread.row = row.filter(|_| !thread.is_waiting(description));
                thread.row.inspect(|_| watched.dwell.add(thread, timing.weight));
            }
        }
        self.threads.start_tick(timing);
        // Not every thread's status can be read, so each tick starts with another.
        let first = timing.now.subsec_micros() as usize % sightings.len().max(1);
        let (later, sooner) = sightings.split_at_mut(first);
        for thread in sooner.iter_mut().chain(later).filter(|thread| thread.row.is_some()) {
            thread.activity = self.threads.observe(thread.slot.thread(), timing);
        }
    }

    /// Where a run has left its stage since the last tick, gives the part of the gap before that to the
    /// funcs that the last tick saw.
    fn finish_ended_visits(&mut self, timing: &Timing, crowding: f64) {
        for run in self.previous.chunk_by_mut(is_same_visit) {
            let end =
                run.iter().find_map(|it| it.slot.end_of_long_visit(it.sample.run, it.visit_start?));
            let Some(end) = end.map(|end| self.clock.time_at(end).min(timing.now)) else {
                continue;
            };
            let Some(watched) = self.watched.get(&run[0].sample.record) else { continue };
            let Some(record) = watched.record.upgrade() else { continue };
            for thread in run.iter_mut() {
                thread.has_stayed = false;
                thread.activity = self.threads.observe(thread.slot.thread(), timing);
            }
            let time = end.saturating_sub(timing.now - timing.gap);
            let unwatched = timing.before_gap();
            let samples = &mut record.samples.lock();
            if samples.is_open(run[0].sample.run) {
                let gap = RunGap { time, timing, crowding, unwatched, dwell: &watched.dwell };
                gap.add(1.0, &record, samples, run, &mut self.scratch.funcs[0]);
            }
        }
    }

    /// Adds one tick to a pipeline, given all the threads that are in it.
    fn sample_record(&mut self, threads: &[Sighting], timing: &Timing, crowding: f64) {
        let Some(watched) = self.watched.get_mut(&threads[0].sample.record) else { return };
        let Some(record) = watched.record.upgrade() else { return };
        let periods = record.periods.load(Relaxed);
        if std::mem::replace(&mut watched.periods, periods) != periods {
            watched.variance = ShareVariance::default();
        }
        let funcs = &mut self.scratch.funcs;
        let samples = &mut record.samples.lock();
        samples.settle(|run| threads.iter().any(|thread| thread.sample.run == run));
        for in_stage in threads.chunk_by(|a, b| a.sample.stage == b.sample.stage) {
            sample_stage(&record, samples, in_stage, timing, &mut watched.variance, funcs);
        }
        for run in threads.chunk_by(is_same_visit).filter(|_| !timing.gap.is_zero()) {
            let Some(start) = run.iter().find_map(|thread| thread.visit_start) else { continue };
            let time = timing.now.saturating_sub(self.clock.time_at(start)).min(timing.gap);
            let gap =
                RunGap { time, timing, crowding, unwatched: Duration::ZERO, dwell: &watched.dwell };
            // A crowd may have held the tick up from just after the last one, or until just before now. So
            // what the two ticks saw is equally likely to be right.
            let earlier = as_last_seen(run, &self.previous);
            gap.add(crowding / 2.0, &record, samples, &earlier, &mut funcs[0]);
            gap.add(1.0 - crowding / 2.0, &record, samples, run, &mut funcs[0]);
        }
        let variance = &mut watched.variance;
        variance.observed += timing.weight;
        self.scratch.needs.push(match record.fixed_interval.load(Relaxed) {
            0 => Need::Adaptive {
                observed: variance.observed,
                rate_divisor: variance.rate_divisor(&record.description),
            },
            interval => Need::Fixed(Duration::from_nanos(interval)),
        });
    }
}

/// Whether two threads work for one run, in one stage.
fn is_same_visit(a: &Sighting, b: &Sighting) -> bool {
    a.sample.run == b.sample.run && a.sample.stage == b.sample.stage
}

/// `threads`, each put back in the row that the `previous` tick saw it in, if that was in the same stage.
fn as_last_seen(threads: &[Sighting], previous: &[Sighting]) -> Vec<Sighting> {
    let put_back = |now: &Sighting| {
        let is_same = |old: &&Sighting| std::ptr::eq(old.slot, now.slot) && is_same_visit(old, now);
        let old = (!now.has_stayed).then(|| previous.iter().find(is_same)?.row).flatten();
        Sighting { row: now.row.and(old).or(now.row), ..*now }
    };
    threads.iter().map(put_back).collect()
}

/// Adds one tick to a stage, given all the threads that are in it.
fn sample_stage(
    record: &Record,
    samples: &mut PendingSamples,
    threads: &[Sighting],
    timing: &Timing,
    variance: &mut ShareVariance,
    [of_all_runs, of_one_run]: &mut [Vec<FuncSample>; 2],
) {
    let description = &record.description;
    let stage = threads[0].sample.stage as usize;
    let each_run = || threads.chunk_by(is_same_visit);
    let causes = |thread: &Sighting| thread.causes_at_tick(timing);
    of_all_runs.clear();
    let runs = each_run().filter(|run| sample_run(description, run, causes, of_all_runs)).count();
    if runs == 0 || stage >= description.row_of_stage.len() {
        return;
    }
    let tick = Tick { weight: timing.weight, runs, funcs: of_all_runs };
    for run in each_run() {
        of_one_run.clear();
        if sample_run(description, run, causes, of_one_run) {
            samples.of(run[0].sample.run, stage).add_tick(&tick, of_one_run);
        }
    }
    variance.add(stage, &tick);
}
