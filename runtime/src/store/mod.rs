//! Where a profiler keeps its figures.
//!
//! The store drains the threads' buffers and the sampler's pending samples into *periods*. The main
//! period is the time since the last reset, and each open region has one more.

mod period;
mod spans;
mod unfinished;

use std::collections::HashMap;
use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use period::Period;
use spans::Names;
pub(crate) use spans::{MAX_NAMES, OTHER, OTHER_NAME};
use unfinished::RunInFlight;

use crate::collect::{Description, Fate, Record, RunBuffer, SpanBuffer};
use crate::os::{Clock, nanos};
use crate::profile::{PipelineStats, Source, Spans};

/// This many dropped pipelines, the costliest, keep their records. The others are summed in one row.
const KEPT_DROPPED: usize = 256;

/// The period that snapshots and the report at exit show.
pub(crate) const MAIN_PERIOD: u64 = 0;

/// A copy of one period's raw sums.
#[derive(Debug, Default)]
pub(crate) struct Figures {
    pub(crate) pipelines: Vec<PipelineStats>,
    pub(crate) spans: Spans,
    pub(crate) source: Option<Source>,
}

#[derive(Debug)]
struct Entry {
    record: Arc<Record>,
    run_buffers: Vec<Arc<RunBuffer>>,
    /// The retained bytes of each pipeline that shares the record. Once all are gone, so are those.
    owners: Vec<Weak<AtomicU64>>,
}

#[derive(Debug)]
pub(crate) struct Store {
    /// The entry of each pipeline, by its fingerprint.
    entries: HashMap<u64, Entry>,
    /// Dropped pipelines are looked for when there are this many entries.
    fold_at: usize,
    periods: Vec<(u64, Period)>,
    span_buffers: Vec<Arc<SpanBuffer>>,
    pub(crate) names: Names,
    pub(crate) timeline_capacity: usize,
    /// This grows whenever the main period gains something.
    revision: u64,
    clock: Clock,
    fixed_interval: Arc<AtomicU64>,
}

impl Store {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            entries: HashMap::new(),
            fold_at: 2 * KEPT_DROPPED,
            periods: vec![(MAIN_PERIOD, Period::new())],
            span_buffers: Vec::new(),
            names: Names::default(),
            timeline_capacity: 0,
            revision: 0,
            clock,
            fixed_interval: Arc::default(),
        }
    }

    pub(crate) fn set_interval(&self, interval: Option<Duration>) {
        self.fixed_interval.store(interval.map_or(0, nanos), Relaxed);
    }

    /// Returns the pipeline's record, which is made if there is none. The record is kept for at least as
    /// long as `retained` lives.
    pub(crate) fn register(
        &mut self,
        description: &Arc<Description>,
        retained: &Arc<AtomicU64>,
    ) -> Arc<Record> {
        if self.entries.len() >= self.fold_at {
            self.fold_dropped();
        }
        let entry = self.entries.entry(description.fingerprint).or_insert_with(|| {
            let record = Arc::new(Record::new(description.clone(), self.fixed_interval.clone()));
            Entry { record, run_buffers: Vec::new(), owners: Vec::new() }
        });
        let owner = Arc::downgrade(retained);
        entry.owners.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&owner));
        entry.owners.push(owner);
        entry.record.clone()
    }

    /// Takes on a buffer for a pipeline that has been registered.
    pub(crate) fn add_run_buffer(&mut self, buffer: Arc<RunBuffer>) {
        let Some(entry) = self.entries.get_mut(&buffer.description.fingerprint) else { return };
        let abandoned: Vec<_> = entry.run_buffers.extract_if(.., |old| is_abandoned(old)).collect();
        entry.run_buffers.push(buffer);
        abandoned.iter().for_each(|old| self.drain_runs(old));
    }

    pub(crate) fn add_span_buffer(&mut self, buffer: Arc<SpanBuffer>) {
        let abandoned: Vec<_> =
            self.span_buffers.extract_if(.., |buffer| is_abandoned(buffer)).collect();
        self.span_buffers.push(buffer);
        abandoned.iter().for_each(|buffer| self.drain_spans(buffer));
    }

    pub(crate) fn add_compilation(&mut self, description: &Description, time: Duration) {
        for (_, period) in &mut self.periods {
            let stats = period.pipeline(description);
            stats.compilations += 1;
            stats.compile_time = stats.compile_time.saturating_add(time);
        }
    }

    pub(crate) fn drain_runs(&mut self, buffer: &RunBuffer) {
        let periods =
            self.periods.iter_mut().map(|(_, period)| period.pipeline(&buffer.description));
        self.revision += u64::from(buffer.drain(periods));
    }

    pub(crate) fn drain_spans(&mut self, buffer: &SpanBuffer) {
        let had_any = buffer.drain(|batch| {
            for (_, period) in &mut self.periods {
                period.spans.add(batch, buffer, self.timeline_capacity);
            }
        });
        self.revision += u64::from(had_any);
    }

    fn drain_samples(&mut self, record: &Record) {
        let samples = record.samples.lock().take();
        if samples.good.iter().chain(&samples.failed).any(|samples| samples.ticks > 0) {
            for (_, period) in &mut self.periods {
                let stages = &mut period.pipeline(&record.description).stages;
                for (index, stage) in stages.iter_mut().enumerate() {
                    stage.samples.add(&samples.good[index]);
                    stage.failed.samples.add(&samples.failed[index]);
                }
            }
        }
    }

    /// Brings the periods up to date, and returns a number that changes when they do.
    pub(crate) fn collect(&mut self) -> u64 {
        let mut entries = mem::take(&mut self.entries);
        let in_flight = RunInFlight::all();
        for entry in entries.values_mut() {
            // An unfinished run gains time at every moment.
            self.revision += u64::from(in_flight.contains_key(&entry.record.id));
            self.drain_samples(&entry.record);
            drain_and_prune(&mut entry.run_buffers, |buffer| self.drain_runs(buffer));
        }
        self.entries = entries;
        let mut span_buffers = mem::take(&mut self.span_buffers);
        drain_and_prune(&mut span_buffers, |buffer| self.drain_spans(buffer));
        self.span_buffers = span_buffers;
        self.revision
    }

    fn fold_dropped(&mut self) {
        // They are found before collecting, so that none can have a run that `collect` has missed.
        let is_dropped = |entry: &Entry| entry.owners.iter().all(|owner| owner.upgrade().is_none());
        let dropped = self.entries.iter().filter(|(_, entry)| is_dropped(entry));
        let mut dropped: Vec<u64> = dropped.map(|(&fingerprint, _)| fingerprint).collect();
        self.collect();
        let main = &self.periods[0].1.pipelines;
        dropped.sort_by_cached_key(|dropped| main.get(dropped).map(PipelineStats::clocked_time));
        let is_mentioned = |fingerprint: &u64| {
            self.periods.iter().any(|(_, period)| period.pipelines.contains_key(fingerprint))
        };
        let spare = dropped.len().saturating_sub(KEPT_DROPPED);
        let unmentioned = dropped[spare..].iter().filter(|kept| !is_mentioned(kept));
        for fingerprint in Vec::from_iter(dropped[..spare].iter().chain(unmentioned)) {
            self.entries.remove(fingerprint);
            self.periods.iter_mut().for_each(|(_, period)| period.fold(*fingerprint));
        }
        self.fold_at = self.entries.len() + (self.entries.len() / 2).max(KEPT_DROPPED);
    }

    /// Starts period `id` afresh. Anything not yet collected will fall into it.
    pub(crate) fn open_period(&mut self, id: u64, epoch: u64) {
        match self.periods.iter_mut().find(|(other, _)| *other == id) {
            Some((_, period)) => *period = Period::new(),
            None => self.periods.push((id, Period::new())),
        }
        for entry in self.entries.values() {
            entry.record.periods.fetch_add(1, Relaxed);
            entry.run_buffers.iter().for_each(|buffer| buffer.restart(epoch));
        }
        self.span_buffers.iter().for_each(|buffer| buffer.restart(epoch));
    }

    /// Starts the main period afresh, after it has been read. A pipeline that was compiled and has not
    /// run yet was left out of that reading, so its compile time is carried over.
    pub(crate) fn restart_after_reading(&mut self, epoch: u64) {
        let mut unread = mem::take(&mut self.periods[0].1.pipelines);
        unread.retain(|_, stats| !stats.has_figures() && stats.compilations > 0);
        self.open_period(MAIN_PERIOD, epoch);
        self.periods[0].1.pipelines = unread;
    }

    /// Clears the main period, and leaves out everything that began before `epoch`.
    pub(crate) fn reset(&mut self, epoch: u64) {
        self.entries
            .values()
            .for_each(|entry| entry.record.samples.lock().set_fate(Fate::Void, |_| true));
        self.collect();
        self.open_period(MAIN_PERIOD, epoch);
    }

    pub(crate) fn close_period(&mut self, id: u64) {
        self.periods.retain(|(other, _)| *other != id);
    }

    /// Copies the raw sums of period `id`, with the memory that is held now.
    pub(crate) fn read(&self, id: u64, with_timeline: bool) -> Figures {
        self.read_beside(id, with_timeline, &HashMap::new())
    }

    /// Reads the main period, with the time so far of the runs that are still going. Call this after
    /// [`collect`](Self::collect), so that no run is counted both as finished and as unfinished.
    pub(crate) fn read_with_unfinished(&self, with_timeline: bool) -> Figures {
        self.read_beside(MAIN_PERIOD, with_timeline, &RunInFlight::all())
    }

    fn read_beside(
        &self,
        id: u64,
        with_timeline: bool,
        in_flight: &HashMap<u64, Vec<RunInFlight>>,
    ) -> Figures {
        let Some((_, period)) = self.periods.iter().find(|(other, _)| *other == id) else {
            return Default::default();
        };
        let mut pipelines = Vec::from_iter(period.folded.clone());
        for (fingerprint, entry) in &self.entries {
            let runs = in_flight.get(&entry.record.id).map_or(&[][..], Vec::as_slice);
            let mut held = entry.run_buffers.iter().flat_map(|buffer| buffer.memory.current());
            let holds_memory = held.any(|bytes| bytes > 0);
            let kept = period.pipelines.get(fingerprint);
            if !kept.is_some_and(PipelineStats::has_figures) && !holds_memory && runs.is_empty() {
                continue;
            }
            let mut stats = kept.cloned().unwrap_or_else(|| entry.record.description.empty_stats());
            for run in runs {
                run.add_to(&mut stats, &entry.record, &entry.run_buffers, &self.clock);
            }
            if !stats.has_figures() && !holds_memory {
                continue;
            }
            for buffer in &entry.run_buffers {
                for (func, bytes) in stats.funcs.iter_mut().zip(buffer.memory.current()) {
                    func.memory_current = func.memory_current.saturating_add(bytes);
                }
            }
            let owners = entry.owners.iter().filter_map(Weak::upgrade);
            stats.memory_retained =
                owners.fold(0, |sum, bytes| sum.saturating_add(bytes.load(Relaxed)));
            pipelines.push(stats);
        }
        let spans = period.spans.read(&self.names, &self.clock, with_timeline);
        let source = Source { id: format!("{:016x}", period.random_id), revision: self.revision };
        Figures { pipelines, spans, source: Some(source) }
    }
}

/// Whether the thread that wrote to `buffer` has let go of it.
fn is_abandoned<T>(buffer: &Arc<T>) -> bool {
    Arc::strong_count(buffer) == 1
}

/// Drains each buffer. One that was abandoned before it was drained can gain nothing more, so it goes.
fn drain_and_prune<T>(buffers: &mut Vec<Arc<T>>, mut drain: impl FnMut(&T)) {
    buffers.retain(|buffer| {
        let abandoned = is_abandoned(buffer);
        drain(buffer);
        !abandoned
    });
}
