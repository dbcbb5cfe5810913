//! One look at every slot.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::pace::{Need, Pace};
use crate::FuncId;
use crate::clock::nanos;
use crate::profile::Sighting;
use crate::records::Record;
use crate::slot::{Activity, Slot};
use crate::sync::Ordering::Relaxed;

#[derive(Debug)]
pub(crate) struct Ticker {
    pub(crate) pace: Pace,
    new_records: Receiver<Weak<Record>>,
    records: HashMap<u64, Weak<Record>>,
    prune_at: usize,
    // The rest is scratch space, kept so that a tick does not allocate.
    seen: Vec<Activity>,
    sightings: Vec<Sighting>,
    needs: Vec<Need>,
}

impl Ticker {
    pub(super) fn new(new_records: Receiver<Weak<Record>>, pace: Pace) -> Self {
        let (seen, sightings, needs) = Default::default();
        Self { pace, new_records, records: HashMap::new(), prune_at: 0, seen, sightings, needs }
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
            let only_run = Some(in_record[0].run)
                .filter(|&run| in_record.iter().all(|thread| thread.run == run));
            for in_stage in in_record.chunk_by(|a, b| a.stage == b.stage) {
                working_threads +=
                    sample_stage(&record, in_stage, only_run, weight, &mut self.sightings);
            }
            let observed = record.observed.fetch_add(nanos(weight), Relaxed);
            self.needs.push(match record.fixed_interval.load(Relaxed) {
                0 => Need::Observed(Duration::from_nanos(observed)),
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
    only_run: Option<u64>,
    weight: Duration,
    sightings: &mut Vec<Sighting>,
) -> usize {
    let (description, stage) = (&record.description, threads[0].stage);
    let func_of = |thread: &Activity| description.func_of_token(thread.token);
    let working_row = |thread: &Activity| {
        let row = description.row(func_of(thread))?;
        let belongs = description.stage_of_row[row] == stage
            || [FuncId::ALLOCATING, FuncId::FREEING].contains(&func_of(thread));
        (belongs && func_of(thread) != FuncId::WAITING).then_some(row)
    };
    sightings.clear();
    let (mut runs, mut working_threads) = (0, 0);
    for run in threads.chunk_by(|a, b| a.run == b.run) {
        let working = run.iter().filter_map(working_row).count();
        if working > 0 {
            let wall = 1.0 / working as f64;
            let rows = run.iter().filter_map(working_row);
            sightings.extend(rows.map(|func| Sighting { func, wall, threads: 1 }));
        } else if run.iter().all(|thread| func_of(thread) == FuncId::WAITING) {
            let waiting = description.row(FuncId::WAITING);
            sightings.extend(waiting.map(|func| Sighting { func, wall: 1.0, threads: 0 }));
        } else {
            continue; // A torn read.
        }
        runs += 1;
        working_threads += working;
    }
    if runs > 0
        && let Some(samples) = record.samples.lock().of_stage(stage as usize, only_run)
    {
        samples.add_tick(weight, runs, sightings);
    }
    working_threads
}
