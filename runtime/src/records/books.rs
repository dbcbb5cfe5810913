//! A profiler's records and windows.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::State;
use super::window::Window;
use super::{Lane, Record};
use crate::Pipeline;
use crate::clock::Clock;
use crate::profile::{PipelineStats, Spans};
use crate::sampler::{Doubt, Sampler};
use crate::span::{Log, Names};
use crate::sync::AtomicU64;
use crate::sync::Ordering::Relaxed;

/// The costliest dropped pipelines keep their records; the others fold into one row.
const KEPT_DROPPED: usize = 256;

/// The window that snapshots and the report at exit show.
pub(crate) const MAIN_WINDOW: u64 = 0;

#[derive(Debug)]
struct Entry {
    record: Arc<Record>,
    lanes: Vec<Arc<Lane>>,
    /// The retained bytes of each live [`Pipeline`] that shares the record.
    owners: Vec<Weak<AtomicU64>>,
}

#[derive(Debug)]
pub(crate) struct Books {
    /// By fingerprint.
    entries: HashMap<u64, Entry>,
    fold_at: usize,
    windows: Vec<(u64, Window)>,
    logs: Vec<Arc<Log>>,
    pub(crate) names: Names,
    pub(crate) timeline_capacity: usize,
    /// Changes whenever the main window gains something.
    revision: u64,
    clock: Clock,
    sampler: Arc<Sampler>,
    fixed_interval: Arc<AtomicU64>,
}

impl Books {
    pub(crate) fn new(clock: Clock, sampler: Arc<Sampler>, fixed_interval: Arc<AtomicU64>) -> Self {
        Self {
            entries: HashMap::new(),
            fold_at: 2 * KEPT_DROPPED,
            windows: vec![(MAIN_WINDOW, Window::default())],
            logs: Vec::new(),
            names: Names::default(),
            timeline_capacity: 0,
            revision: 0,
            clock,
            sampler,
            fixed_interval,
        }
    }

    fn entry(&mut self, pipeline: &Pipeline) -> &mut Entry {
        if self.entries.len() >= self.fold_at {
            self.fold_dropped();
        }
        let entry = self.entries.entry(pipeline.description.fingerprint).or_insert_with(|| {
            let record = Record::new(pipeline.description.clone(), self.fixed_interval.clone());
            let record = Arc::new(record);
            self.sampler.introduce(&record);
            Entry { record, lanes: Vec::new(), owners: Vec::new() }
        });
        let owner = Arc::downgrade(&pipeline.retained);
        entry.owners.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&owner));
        entry.owners.push(owner);
        entry
    }

    pub(crate) fn new_lane(&mut self, pipeline: &Pipeline, state: &Arc<State>) -> Arc<Lane> {
        let entry = self.entry(pipeline);
        let lane = Arc::new(Lane::new(pipeline, &entry.record, state));
        let abandoned: Vec<_> = entry.lanes.extract_if(.., |lane| is_abandoned(lane)).collect();
        entry.lanes.push(lane.clone());
        abandoned.iter().for_each(|lane| self.drain_lane(lane));
        lane
    }

    pub(crate) fn add_log(&mut self, log: Arc<Log>) {
        let abandoned: Vec<_> = self.logs.extract_if(.., |log| is_abandoned(log)).collect();
        self.logs.push(log);
        abandoned.iter().for_each(|log| self.drain_log(log));
    }

    pub(crate) fn add_compilation(&mut self, pipeline: &Pipeline, time: Duration) {
        self.entry(pipeline);
        for (_, window) in &mut self.windows {
            let stats = window.pipeline(&pipeline.description);
            stats.compilations += 1;
            stats.compile_time = stats.compile_time.saturating_add(time);
        }
    }

    pub(super) fn drain_lane(&mut self, lane: &Lane) {
        let windows = self.windows.iter_mut().map(|(_, window)| window.pipeline(&lane.description));
        self.revision += u64::from(lane.drain(windows));
    }

    pub(crate) fn drain_log(&mut self, log: &Log) {
        let windows = self.windows.iter_mut().map(|(_, window)| &mut window.spans);
        self.revision += u64::from(log.drain(windows, self.timeline_capacity));
    }

    fn drain_samples(&mut self, record: &Record) {
        let samples = record.samples.lock().take();
        if samples.iter().any(|samples| samples.ticks > 0) {
            for (_, window) in &mut self.windows {
                let stages = &mut window.pipeline(&record.description).stages;
                stages.iter_mut().zip(&samples).for_each(|(stage, new)| stage.samples.add(new));
            }
        }
    }

    /// Brings the windows up to date, and returns a number that changes when they do.
    pub(crate) fn collect(&mut self) -> u64 {
        let mut entries = mem::take(&mut self.entries);
        for entry in entries.values_mut() {
            self.drain_samples(&entry.record);
            drain_and_prune(&mut entry.lanes, |lane| self.drain_lane(lane));
        }
        self.entries = entries;
        let mut logs = mem::take(&mut self.logs);
        drain_and_prune(&mut logs, |log| self.drain_log(log));
        self.logs = logs;
        self.revision
    }

    fn fold_dropped(&mut self) {
        // Find them first: a pipeline that is gone now has no run that `collect` could miss.
        let is_dropped = |entry: &Entry| entry.owners.iter().all(|owner| owner.upgrade().is_none());
        let dropped = self.entries.iter().filter(|(_, entry)| is_dropped(entry));
        let mut dropped: Vec<u64> = dropped.map(|(&fingerprint, _)| fingerprint).collect();
        self.collect();
        let main = &self.windows[0].1.pipelines;
        dropped.sort_by_cached_key(|dropped| main.get(dropped).map(PipelineStats::clocked_time));
        let is_mentioned = |fingerprint: &u64| {
            self.windows.iter().any(|(_, window)| window.pipelines.contains_key(fingerprint))
        };
        let spare = dropped.len().saturating_sub(KEPT_DROPPED);
        let unmentioned = dropped[spare..].iter().filter(|kept| !is_mentioned(kept));
        for fingerprint in Vec::from_iter(dropped[..spare].iter().chain(unmentioned)) {
            self.entries.remove(fingerprint);
            self.windows.iter_mut().for_each(|(_, window)| window.fold(*fingerprint));
        }
        self.fold_at = self.entries.len() + (self.entries.len() / 2).max(KEPT_DROPPED);
    }

    /// Starts window `id` afresh. Anything not yet collected will fall into it.
    pub(crate) fn open_window(&mut self, id: u64, epoch: u64) {
        match self.windows.iter_mut().find(|(other, _)| *other == id) {
            Some((_, window)) => *window = Window::default(),
            None => self.windows.push((id, Window::default())),
        }
        for entry in self.entries.values() {
            *entry.record.doubt.lock() = Doubt::default();
            entry.lanes.iter().for_each(|lane| lane.restart(epoch));
        }
        self.logs.iter().for_each(|log| log.restart(epoch));
    }

    /// Starts the main window afresh once it has been read. What that left out stays: the compile
    /// times of pipelines that have not run.
    pub(crate) fn turn_page(&mut self, epoch: u64) {
        let mut unread = mem::take(&mut self.windows[0].1.pipelines);
        unread.retain(|_, stats| !stats.has_figures() && stats.compilations > 0);
        self.open_window(MAIN_WINDOW, epoch);
        self.windows[0].1.pipelines = unread;
    }

    /// Clears the main window, and leaves out everything that began before `epoch`.
    pub(super) fn reset(&mut self, epoch: u64) {
        self.entries.values().for_each(|entry| entry.record.samples.lock().void(|_| true));
        self.collect();
        self.open_window(MAIN_WINDOW, epoch);
    }

    pub(crate) fn close_window(&mut self, id: u64) {
        self.windows.retain(|(other, _)| *other != id);
    }

    /// Copies the raw sums of window `id`, with the memory that is held now.
    pub(crate) fn read(&self, id: u64, with_timeline: bool) -> (Vec<PipelineStats>, Spans) {
        let Some((_, window)) = self.windows.iter().find(|(other, _)| *other == id) else {
            return Default::default();
        };
        let mut pipelines = Vec::from_iter(window.folded.clone());
        for (fingerprint, entry) in &self.entries {
            let holds_memory =
                || entry.lanes.iter().any(|lane| lane.memory.current().any(|bytes| bytes > 0));
            let mut stats = match window.pipelines.get(fingerprint) {
                Some(stats) if stats.has_figures() => stats.clone(),
                _ if holds_memory() => PipelineStats::new(&entry.record.description),
                _ => continue,
            };
            for lane in &entry.lanes {
                for (func, bytes) in stats.funcs.iter_mut().zip(lane.memory.current()) {
                    func.memory_current = func.memory_current.saturating_add(bytes);
                }
            }
            let owners = entry.owners.iter().filter_map(Weak::upgrade);
            stats.memory_retained =
                owners.fold(0, |sum, bytes| sum.saturating_add(bytes.load(Relaxed)));
            pipelines.push(stats);
        }
        (pipelines, window.spans.read(&self.names, &self.clock, with_timeline))
    }
}

/// Whether the thread that wrote to `buffer` has let go of it.
fn is_abandoned<T>(buffer: &Arc<T>) -> bool {
    Arc::strong_count(buffer) == 1
}

/// Drains each buffer, and drops those that were abandoned before that, which can gain nothing more.
fn drain_and_prune<T>(buffers: &mut Vec<Arc<T>>, mut drain: impl FnMut(&T)) {
    buffers.retain(|buffer| {
        let abandoned = is_abandoned(buffer);
        drain(buffer);
        !abandoned
    });
}
