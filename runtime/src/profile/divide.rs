//! Dividing each stage's clocked time among its funcs, in the ratios that samples give.

use std::time::Duration;

use super::row::{Row, Splitter};
use super::samples::{Moments, Samples};
use super::{FuncKind, FuncStats, PipelineStats, StageStats, estimate, ratio};
use crate::os::nanos;

/// Picks one kind of time from a stage, with the samples that divide it.
type Part = fn(&StageStats) -> (Duration, &Samples);

impl PipelineStats {
    /// For each func at the root, the funcs of its stage, itself first; for the others, none.
    pub(super) fn members(&self) -> Vec<Vec<usize>> {
        let mut roots = Vec::new();
        let mut members = vec![Vec::new(); self.funcs.len()];
        for (index, func) in self.funcs.iter().enumerate() {
            let root = func.parent.map_or(index, |parent| roots[parent]);
            roots.push(root);
            members[root].push(index);
        }
        members
    }

    pub(super) fn divide(&mut self) {
        let (mut rows, unseen_time) = self.rows(|stage| (stage.time, &stage.samples));
        estimate::share_out_short_funcs(&self.funcs, &mut rows);
        let (failed, _) = self.rows(|stage| (stage.failed.time, &stage.failed.samples));
        let (unfinished, _) = self.rows(|stage| (stage.unfinished.time, &stage.unfinished.samples));
        for (index, func) in self.funcs.iter_mut().enumerate() {
            rows[index].write_to(func);
            func.failed_time = Duration::from_nanos(failed[index].time);
            func.unfinished_time = Duration::from_nanos(unfinished[index].time);
            func.num_allocs = func.counters.allocations;
            func.memory_total = func.counters.bytes_allocated;
        }
        let mut all = Row::default();
        rows.iter().for_each(|row| all.add(row));
        self.thread_time = Duration::from_nanos(all.thread_time);
        self.active_threads_numerator = all.sampled_thread_time;
        self.active_threads_denominator = all.sampled_time;
        self.causes = all.causes();
        self.unseen_time = unseen_time;

        let sum =
            |of: fn(&FuncStats) -> u64| self.funcs.iter().map(of).fold(0, u64::saturating_add);
        self.num_allocs = sum(|func| func.num_allocs);
        self.memory_total = sum(|func| func.memory_total);
        self.memory_current = sum(|func| func.memory_current);
        self.failed_time = Duration::from_nanos(sum(|func| nanos(func.failed_time)));
        self.unfinished_time = Duration::from_nanos(sum(|func| nanos(func.unfinished_time)));
        self.time = self.clocked_time();
        self.samples =
            self.stages.iter().map(|stage| stage.samples.ticks).fold(0, u64::saturating_add);
    }

    /// Divides one kind of time. Also returns how much of the time that needed samples went unseen.
    fn rows(&self, part: Part) -> (Vec<Row>, Duration) {
        let members = self.members();
        let mut rows = vec![Row::default(); self.funcs.len()];
        let mut unseen = 0_u64;
        for stage in &self.stages {
            let (time, samples) = part(stage);
            let members = &members[stage.func];
            if samples.ticks == 0 {
                keep_whole(nanos(time), &self.funcs[stage.func], members, &mut rows);
            } else {
                unseen = unseen.saturating_add(divide_stage(time, samples, members, &mut rows));
            }
        }
        (rows, Duration::from_nanos(unseen))
    }
}

/// Gives all the time of a stage without samples to its `root`, which is the first of its `members`.
fn keep_whole(time: u64, root: &FuncStats, members: &[usize], rows: &mut [Row]) {
    let row = &mut rows[members[0]];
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

/// Returns the nanoseconds that went unseen, or 0 if the stage's one func is known to have had them.
fn divide_stage(clocked: Duration, samples: &Samples, members: &[usize], rows: &mut [Row]) -> u64 {
    let time = nanos(clocked);
    let [unseen, suspect] = samples.unseen_and_suspect(clocked);
    let margin_squared = |moments: Moments, most: f64| {
        let estimate = samples.estimate(moments);
        // The suspect time may have been all this func's, or none of it.
        let bias = suspect * estimate.value.max(most - estimate.value);
        (estimate.margin.hypot(bias) * time as f64).powi(2)
    };
    let seen = || samples.funcs.iter().filter(|seen| seen.wall.0 > 0.0);
    let is_clocked = members.len() == 1 && seen().all(|seen| seen.func == members[0]);
    let mean_threads = samples.mean_threads();
    let mut splitter = Splitter::new(time, seen().count());
    for seen in seen() {
        let wall = splitter.take(samples.estimate(seen.wall).value);
        let thread_time = (wall as f64 * ratio(seen.threads.0, seen.wall.0)).round() as u64;
        let states = seen.causes.states * ratio(thread_time as f64, seen.threads.0);
        let rate = seen.causes.faults;
        let fault_time = if rate.millis > 0.0 { states.total() } else { 0.0 };
        rows[seen.func].add(&Row {
            time: wall,
            thread_time,
            margin_squared: if is_clocked { 0.0 } else { margin_squared(seen.wall, 1.0) },
            thread_margin_squared: margin_squared(seen.threads, mean_threads),
            sampled_time: wall,
            sampled_thread_time: thread_time,
            states,
            faults: ratio(rate.count, rate.millis) * fault_time * 1e-6,
            fault_time,
            samples: seen.ticks,
            ..Row::default()
        });
    }
    if is_clocked {
        return 0;
    }
    for &member in members {
        if rows[member].samples == 0 {
            rows[member].margin_squared = margin_squared(Moments::default(), 1.0);
            rows[member].thread_margin_squared = margin_squared(Moments::default(), mean_threads);
        }
    }
    (unseen * time as f64) as u64
}
