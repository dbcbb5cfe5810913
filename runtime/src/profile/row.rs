//! One row's figures while a pipeline's time is being divided. All of them add up.

use std::time::Duration;

use super::causes::{Causes, ThreadStates};
use super::{FuncStats, ratio};

/// A cause is given only if it was measured for this fraction of the thread time.
const ENOUGH_MEASURED: f64 = 0.9;

/// Times are in nanoseconds. Special rows gather from several stages, whose margins are independent and
/// so add as squares.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub(super) time: u64,
    pub(super) thread_time: u64,
    pub(super) margin_squared: f64,
    pub(super) thread_margin_squared: f64,
    pub(super) sampled_time: u64,
    pub(super) sampled_thread_time: u64,
    pub(super) states: ThreadStates,
    pub(super) faults: f64,
    /// The thread time that `faults` covers.
    pub(super) fault_time: f64,
    pub(super) samples: u64,
    pub(super) unsampled: bool,
    pub(super) estimated: bool,
}

impl Row {
    pub(super) fn add(&mut self, other: &Self) {
        self.time = self.time.saturating_add(other.time);
        self.thread_time = self.thread_time.saturating_add(other.thread_time);
        self.margin_squared += other.margin_squared;
        self.thread_margin_squared += other.thread_margin_squared;
        self.sampled_time = self.sampled_time.saturating_add(other.sampled_time);
        self.sampled_thread_time =
            self.sampled_thread_time.saturating_add(other.sampled_thread_time);
        self.states = self.states + other.states;
        self.faults += other.faults;
        self.fault_time += other.fault_time;
        self.samples = self.samples.saturating_add(other.samples);
    }

    pub(super) fn causes(&self) -> Causes {
        let whole = self.thread_time as f64;
        let scale = |measured: f64| {
            (measured > 0.0 && measured >= ENOUGH_MEASURED * whole).then(|| ratio(whole, measured))
        };
        let states = scale(self.states.total()).map(|scale| self.states * scale);
        let time = |nanos: f64| Duration::from_nanos(nanos.round() as u64);
        Causes {
            cpu_time: states.map(|states| time(states.running)),
            blocked_time: states.map(|states| time(states.blocked)),
            core_wait_time: states.map(|states| time(states.core_wait)),
            page_faults: scale(self.fault_time).map(|scale| (self.faults * scale).round() as u64),
        }
    }

    pub(super) fn write_to(&self, func: &mut FuncStats) {
        func.time = Duration::from_nanos(self.time);
        func.thread_time = Duration::from_nanos(self.thread_time);
        func.time_margin = Duration::from_nanos(self.margin_squared.sqrt() as u64);
        func.thread_time_margin = Duration::from_nanos(self.thread_margin_squared.sqrt() as u64);
        func.active_threads_numerator = self.sampled_thread_time;
        func.active_threads_denominator = self.sampled_time;
        func.causes = self.causes();
        func.samples = self.samples;
        func.unsampled = self.unsampled;
        func.estimated = self.estimated;
    }
}

/// Splits a whole number into parts that add up to it exactly, by rounding their running sum.
#[derive(Debug)]
pub(super) struct Splitter {
    whole: u64,
    parts_left: usize,
    share_so_far: f64,
    given: u64,
}

impl Splitter {
    pub(super) fn new(whole: u64, parts: usize) -> Self {
        Self { whole, parts_left: parts, share_so_far: 0.0, given: 0 }
    }

    pub(super) fn take(&mut self, share: f64) -> u64 {
        self.share_so_far += share;
        self.parts_left -= 1;
        let due = match self.parts_left {
            0 => self.whole,
            _ => ((self.share_so_far * self.whole as f64) as u64).clamp(self.given, self.whole),
        };
        due - std::mem::replace(&mut self.given, due)
    }
}
