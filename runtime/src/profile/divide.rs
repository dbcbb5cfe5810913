//! Dividing each stage's clocked time among its funcs, in the ratios that samples give.

use std::time::Duration;

use super::samples::Moments;
use super::{FuncKind, FuncStats, PipelineStats, StageStats};
use crate::os::nanos;

/// A row's figures in nanoseconds. Special rows gather from several stages, whose margins are
/// independent and so add as squares.
#[derive(Clone, Copy, Default)]
struct Row {
    time: u64,
    thread_time: u64,
    margin_squared: f64,
    thread_margin_squared: f64,
    sampled_time: u64,
    sampled_thread_time: u64,
    samples: u64,
    unsampled: bool,
}

impl PipelineStats {
    /// For each func at the root, the funcs of its stage, itself first; for the others, none.
    pub(super) fn members(&self) -> Vec<Vec<usize>> {
        let (mut roots, mut members) = (Vec::new(), vec![Vec::new(); self.funcs.len()]);
        for (index, func) in self.funcs.iter().enumerate() {
            let root = func.parent.map_or(index, |parent| roots[parent]);
            roots.push(root);
            members[root].push(index);
        }
        members
    }

    pub(super) fn divide(&mut self) {
        let members = self.members();
        let mut rows = vec![Row::default(); self.funcs.len()];
        for stage in &self.stages {
            match stage.samples.ticks {
                0 => keep_whole(stage, &self.funcs[stage.func], &members[stage.func], &mut rows),
                _ => divide_stage(stage, &members[stage.func], &mut rows),
            }
        }
        for (func, row) in self.funcs.iter_mut().zip(rows) {
            func.time = Duration::from_nanos(row.time);
            func.thread_time = Duration::from_nanos(row.thread_time);
            func.time_margin = Duration::from_nanos(row.margin_squared.sqrt() as u64);
            func.thread_time_margin = Duration::from_nanos(row.thread_margin_squared.sqrt() as u64);
            func.active_threads_numerator = row.sampled_thread_time;
            func.active_threads_denominator = row.sampled_time;
            (func.samples, func.unsampled) = (row.samples, row.unsampled);
            (func.num_allocs, func.memory_total) =
                (func.counters.allocations, func.counters.bytes_allocated);
        }
        let sum =
            |of: fn(&FuncStats) -> u64| self.funcs.iter().map(of).fold(0, u64::saturating_add);
        self.thread_time = Duration::from_nanos(sum(|func| nanos(func.thread_time)));
        self.num_allocs = sum(|func| func.num_allocs);
        self.memory_total = sum(|func| func.memory_total);
        self.memory_current = sum(|func| func.memory_current);
        self.active_threads_numerator = sum(|func| func.active_threads_numerator);
        self.active_threads_denominator = sum(|func| func.active_threads_denominator);
        self.time = self.clocked_time();
        self.samples =
            self.stages.iter().map(|stage| stage.samples.ticks).fold(0, u64::saturating_add);
    }
}

fn keep_whole(stage: &StageStats, root: &FuncStats, members: &[usize], rows: &mut [Row]) {
    let row = &mut rows[stage.func];
    let time = nanos(stage.time);
    row.time = row.time.saturating_add(time);
    if root.kind != FuncKind::Waiting {
        row.thread_time = row.thread_time.saturating_add(time);
    }
    if root.counters.parallel_loops > 0 {
        row.thread_margin_squared = (time as f64).powi(2);
    }
    if members.len() > 1 && time > 0 {
        for &member in members {
            rows[member].unsampled = true;
            rows[member].margin_squared = (time as f64).powi(2);
            rows[member].thread_margin_squared = (time as f64).powi(2);
        }
    }
}

fn divide_stage(stage: &StageStats, members: &[usize], rows: &mut [Row]) {
    let samples = &stage.samples;
    let time = nanos(stage.time);
    let margin_squared = |moments| (samples.estimate(moments).margin * time as f64).powi(2);
    let seen = || samples.funcs.iter().filter(|seen| seen.wall.0 > 0.0);
    let is_clocked = members.len() == 1 && seen().all(|seen| seen.func == stage.func);
    let last = seen().next_back().map(|seen| seen.func);
    // Rounding the running sum, not each share, makes the rows add up exactly.
    let mut share_so_far = 0.0;
    let mut given = 0;
    for seen in seen() {
        share_so_far += samples.estimate(seen.wall).value;
        let is_last = last == Some(seen.func);
        let due =
            if is_last { time } else { ((share_so_far * time as f64) as u64).clamp(given, time) };
        let wall = due - std::mem::replace(&mut given, due);
        let thread_time = (wall as f64 * super::ratio(seen.threads.0, seen.wall.0)).round() as u64;

        let row = &mut rows[seen.func];
        row.time = row.time.saturating_add(wall);
        row.thread_time = row.thread_time.saturating_add(thread_time);
        row.sampled_time = row.sampled_time.saturating_add(wall);
        row.sampled_thread_time = row.sampled_thread_time.saturating_add(thread_time);
        row.samples = row.samples.saturating_add(seen.ticks);
        row.margin_squared += if is_clocked { 0.0 } else { margin_squared(seen.wall) };
        row.thread_margin_squared += margin_squared(seen.threads);
    }
    for &member in members.iter().filter(|_| !is_clocked) {
        if rows[member].samples == 0 {
            rows[member].margin_squared = margin_squared(Moments::default());
            rows[member].thread_margin_squared = rows[member].margin_squared;
        }
    }
}
