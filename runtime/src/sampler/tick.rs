//! One look at every slot.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::Receiver;
use rustc_hash::FxHashMap;

use super::pace::{Need, Pace};
use crate::FuncId;
use crate::pipeline::Description;
use crate::profile::{Sighting, Tick};
use crate::records::Record;
use crate::slot::{Activity, Slot};
use crate::sync::Ordering::Relaxed;

#[derive(Debug)]
pub(crate) struct Ticker {
    pub(crate) pace: Pace,
    new_records: Receiver<Weak<Record>>,
    records: FxHashMap<u64, Weak<Record>>,
    prune_at: usize,
    // The rest is scratch space.
    seen: Vec<Activity>,
    sightings: [Vec<Sighting>; 2],
    needs: Vec<Need>,
}

impl Ticker {
    pub(super) fn new(new_records: Receiver<Weak<Record>>, pace: Pace) -> Self {
        let (records, seen, sightings, needs) = Default::default();
        Self { pace, new_records, records, prune_at: 0, seen, sightings, needs }
    }

    pub(super) fn meet_new_records(&mut self) {
        let live = self.new_records.try_iter().filter_map(|record| record.upgrade());
        self.records.extend(live.map(|record| (record.id, Arc::downgrade(&record))));
        if self.records.len() > self.prune_at {
            self.records.retain(|_, record| record.strong_count() > 0);
            self.prune_at = 2 * self.records.len() + 64;
        }
    }

    /// Samples every thread, and returns whether any pipeline is running.
    pub(crate) fn tick(&mut self) -> bool {
        self.seen.clear();
        self.seen.extend(Slot::all().filter_map(|slot| slot.signal.read()));
        self.seen.sort_unstable_by_key(|activity| (activity.record, activity.stage, activity.run));
        self.meet_new_records();

        let weight = self.pace.weight();
        let mut working_threads = 0;
        for in_record in self.seen.chunk_by(|a, b| a.record == b.record) {
            let record = self.records.get(&in_record[0].record).and_then(Weak::upgrade);
            let Some(record) = record else { continue };
            record.samples.lock().settle(|run| in_record.iter().any(|thread| thread.run == run));
            for in_stage in in_record.chunk_by(|a, b| a.stage == b.stage) {
                working_threads += sample_stage(&record, in_stage, weight, &mut self.sightings);
            }
            let mut doubt = record.doubt.lock();
            doubt.observed += weight;
            self.needs.push(match record.fixed_interval.load(Relaxed) {
                0 => Need::Observed(doubt.observed, doubt.ease(&record.description)),
                interval => Need::Fixed(Duration::from_nanos(interval)),
            });
        }
        let running = !self.needs.is_empty();
        self.pace.follow(self.needs.drain(..), working_threads);
        running
    }
}

/// Adds one tick to a stage, given all threads in it, and returns how many of them work.
fn sample_stage(
    record: &Record,
    threads: &[Activity],
    weight: Duration,
    [all, own]: &mut [Vec<Sighting>; 2],
) -> usize {
    let (description, stage) = (&record.description, threads[0].stage as usize);
    let each_run = || threads.chunk_by(|a, b| a.run == b.run);
    all.clear();
    let runs = each_run().filter(|run| sight(description, run, all)).count();
    if runs == 0 || stage >= description.row_of_stage.len() {
        return 0;
    }
    let tick = Tick { weight, runs, sightings: all };
    let mut samples = record.samples.lock();
    for run in each_run() {
        own.clear();
        if sight(description, run, own) {
            samples.of(run[0].run, stage).add_tick(&tick, own);
        }
    }
    record.doubt.lock().add(stage, &tick);
    all.iter().map(|seen| seen.threads as usize).sum()
}

/// Adds to `sightings` what the threads of one run are doing. Returns false for a torn read.
fn sight(description: &Description, threads: &[Activity], sightings: &mut Vec<Sighting>) -> bool {
    let func_of = |thread: &Activity| description.func_of_token(thread.token);
    let working_row = |thread: &Activity| {
        description.row(func_of(thread)).filter(|_| func_of(thread) != FuncId::WAITING)
    };
    let mut add = |func: usize, wall: f64, threads: f64| match sightings
        .iter_mut()
        .find(|seen| seen.func == func)
    {
        Some(seen) => (seen.wall, seen.threads) = (seen.wall + wall, seen.threads + threads),
        None => sightings.push(Sighting { func, wall, threads }),
    };
    let working = threads.iter().filter_map(working_row).count();
    threads.iter().filter_map(working_row).for_each(|row| add(row, 1.0 / working as f64, 1.0));
    let is_waiting = threads.iter().all(|thread| func_of(thread) == FuncId::WAITING);
    if let Some(row) = description.row(FuncId::WAITING).filter(|_| is_waiting) {
        add(row, 1.0, 0.0);
    }
    working > 0 || is_waiting
}
