//! One reading of every slot, turned into samples.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::pace::{Need, Pace};
use super::variance::ShareVariance;
use crate::collect::{Description, FuncId, Record, Slot, ThreadSample};
use crate::os::Lock;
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
}

#[derive(Debug)]
pub(crate) struct Ticker {
    pub(crate) pace: Pace,
    new_records: Arc<NewRecords>,
    watched: FxHashMap<u64, Watched>,
    /// Records that are gone are forgotten when `watched` grows past this.
    prune_at: usize,
    scratch: Scratch,
}

/// Lists that each tick fills anew. They are kept so that a tick allocates nothing.
#[derive(Debug, Default)]
struct Scratch {
    threads: Vec<ThreadSample>,
    funcs: [Vec<FuncSample>; 2],
    needs: Vec<Need>,
}

impl Ticker {
    pub(super) fn new(new_records: Arc<NewRecords>, pace: Pace) -> Self {
        let watched = FxHashMap::default();
        Self { pace, new_records, watched, prune_at: 0, scratch: Scratch::default() }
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
        self.scratch.threads.clear();
        self.scratch.threads.extend(Slot::all().filter_map(|slot| slot.state.read()));
        self.watch_new_records();
        let Scratch { threads, funcs, needs } = &mut self.scratch;
        threads.sort_unstable_by_key(|thread| (thread.record, thread.stage, thread.run));

        let weight = self.pace.weight();
        let mut working_threads = 0;
        for in_record in threads.chunk_by(|a, b| a.record == b.record) {
            let Some(watched) = self.watched.get_mut(&in_record[0].record) else { continue };
            let Some(record) = watched.record.upgrade() else { continue };
            let periods = record.periods.load(Relaxed);
            if std::mem::replace(&mut watched.periods, periods) != periods {
                watched.variance = ShareVariance::default();
            }
            let variance = &mut watched.variance;
            record.samples.lock().settle(|run| in_record.iter().any(|thread| thread.run == run));
            for in_stage in in_record.chunk_by(|a, b| a.stage == b.stage) {
                working_threads += sample_stage(&record, in_stage, weight, variance, funcs);
            }
            variance.observed += weight;
            needs.push(match record.fixed_interval.load(Relaxed) {
                0 => Need::Adaptive {
                    observed: variance.observed,
                    rate_divisor: variance.rate_divisor(&record.description),
                },
                interval => Need::Fixed(Duration::from_nanos(interval)),
            });
        }
        let is_running = !needs.is_empty();
        self.pace.follow(needs.drain(..), working_threads);
        is_running
    }
}

/// Adds one tick to a stage, given all the threads that are in it. Returns how many of them work.
fn sample_stage(
    record: &Record,
    threads: &[ThreadSample],
    weight: Duration,
    variance: &mut ShareVariance,
    [of_all_runs, of_one_run]: &mut [Vec<FuncSample>; 2],
) -> usize {
    let description = &record.description;
    let stage = threads[0].stage as usize;
    let each_run = || threads.chunk_by(|a, b| a.run == b.run);
    of_all_runs.clear();
    let runs = each_run().filter(|run| sample_run(description, run, of_all_runs)).count();
    if runs == 0 || stage >= description.row_of_stage.len() {
        return 0;
    }
    let tick = Tick { weight, runs, funcs: of_all_runs };
    let mut samples = record.samples.lock();
    for run in each_run() {
        of_one_run.clear();
        if sample_run(description, run, of_one_run) {
            samples.of(run[0].run, stage).add_tick(&tick, of_one_run);
        }
    }
    variance.add(stage, &tick);
    of_all_runs.iter().map(|func| func.threads as usize).sum()
}

/// Adds what the threads of one run are doing to `funcs`. The moment is split evenly among the threads
/// that work. Returns false if the run was caught between two stages.
fn sample_run(
    description: &Description,
    threads: &[ThreadSample],
    funcs: &mut Vec<FuncSample>,
) -> bool {
    let func_of = |thread: &ThreadSample| description.func_of_token(thread.token);
    let working_row = |thread: &ThreadSample| {
        description.row(func_of(thread)).filter(|_| func_of(thread) != FuncId::WAITING)
    };
    let mut add = |func: usize, wall: f64, threads: f64| match funcs
        .iter_mut()
        .find(|seen| seen.func == func)
    {
        Some(seen) => {
            seen.wall += wall;
            seen.threads += threads;
        }
        None => funcs.push(FuncSample { func, wall, threads }),
    };
    let working = threads.iter().filter_map(working_row).count();
    threads.iter().filter_map(working_row).for_each(|row| add(row, 1.0 / working as f64, 1.0));
    let is_waiting = threads.iter().all(|thread| func_of(thread) == FuncId::WAITING);
    if let Some(row) = description.row(FuncId::WAITING).filter(|_| is_waiting) {
        add(row, 1.0, 0.0);
    }
    working > 0 || is_waiting
}
