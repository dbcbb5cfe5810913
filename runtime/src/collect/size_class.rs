//! One thread's finished runs of about one size. Times are in the clock's units.

use std::cmp::Reverse;

use super::description::Description;
use super::sums::Sums;
use crate::os::{Clock, nanos};
use crate::profile::{SLOWEST_RUNS, SizeStats, SlowRun};

#[derive(Debug)]
pub(super) struct SizeClass {
    /// The least and the greatest size among its runs. Both are 0 for runs that gave none.
    pub(super) sizes: [u64; 2],
    /// The time of each run.
    pub(super) latencies: Vec<u64>,
    pub(super) sums: Sums,
    slowest: Vec<SlowRun>,
    /// A run faster than this is not among the slowest.
    pub(super) slow_from: u64,
    /// The longest times of the newest period, including those of runs that have been drained.
    slow_times: Vec<u64>,
}

impl SizeClass {
    pub(super) fn new(description: &Description, size: u64) -> Self {
        Self {
            sizes: [size; 2],
            latencies: Vec::new(),
            sums: Sums::new(description),
            slowest: Vec::new(),
            slow_from: 0,
            slow_times: Vec::new(),
        }
    }

    /// Offers `run`, which took `time`, as one of the slowest.
    pub(super) fn keep_slow_run(&mut self, run: SlowRun, time: u64) {
        SlowRun::keep_slowest(&mut self.slowest, [run]);
        self.slow_times.push(time);
        self.slow_times.sort_unstable_by_key(|&time| Reverse(time));
        self.slow_times.truncate(SLOWEST_RUNS);
        self.slow_from = self.slow_times.get(SLOWEST_RUNS - 1).map_or(0, |fastest| fastest + 1);
    }

    /// Gets ready for a new period, whose slowest runs may be faster than those so far.
    pub(super) fn forget_slow_times(&mut self) {
        self.slow_from = 0;
        self.slow_times.clear();
    }

    pub(super) fn add_to(&self, stats: &mut SizeStats, clock: &Clock) {
        stats.latency.record(&self.latencies, |time| clock.length(time));
        SlowRun::keep_slowest(&mut stats.slowest_runs, self.slowest.iter().cloned());
        for (total, time) in stats.stage_ns.iter_mut().zip(self.sums.stage_times()) {
            *total += nanos(clock.length(time.get()));
        }
    }

    /// Forgets the runs, and keeps room for `room` more.
    pub(super) fn clear(&mut self, room: usize) {
        self.latencies.clear();
        self.latencies.shrink_to(room);
        self.slowest.clear();
        self.sums.clear();
    }
}
