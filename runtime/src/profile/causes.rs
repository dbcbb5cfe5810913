//! Why time passed: what the threads in a func were doing, and how often they faulted.

use std::ops::{Add, Mul};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{nanos, ratio};

/// Thread time by the state of the thread. At one moment these are fractions, and in sums they are times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThreadStates {
    pub(crate) running: f64,
    pub(crate) blocked: f64,
    pub(crate) core_wait: f64,
}

impl ThreadStates {
    /// Fractions for a thread that is blocked for `blocked_part` of the time that it is not running.
    pub(crate) fn with(running: f64, blocked_part: f64) -> Self {
        let off = 1.0 - running;
        Self { running, blocked: off * blocked_part, core_wait: off * (1.0 - blocked_part) }
    }

    pub(crate) fn total(self) -> f64 {
        self.running + self.blocked + self.core_wait
    }
}

impl Add for ThreadStates {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            running: self.running + other.running,
            blocked: self.blocked + other.blocked,
            core_wait: self.core_wait + other.core_wait,
        }
    }
}

impl Mul<f64> for ThreadStates {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            running: self.running * factor,
            blocked: self.blocked * factor,
            core_wait: self.core_wait * factor,
        }
    }
}

/// Page faults, and the thread time in which they were counted. Only their ratio means anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct FaultRate {
    pub(crate) count: f64,
    pub(crate) millis: f64,
}

/// The raw sums behind [`Causes`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CauseSums {
    pub(crate) states: ThreadStates,
    pub(crate) faults: FaultRate,
}

impl CauseSums {
    pub(crate) fn add(&mut self, other: &Self) {
        self.states = self.states + other.states;
        self.faults.count += other.faults.count;
        self.faults.millis += other.faults.millis;
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn values(&self) -> [f64; 5] {
        let ThreadStates { running, blocked, core_wait } = self.states;
        [running, blocked, core_wait, self.faults.count, self.faults.millis]
    }
}

/// What the threads in a func, or in a whole pipeline, spent their time on. The three times add up to
/// its thread time. All are sampled, and each is `None` if it was not measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Causes {
    /// Time on a processor, whether in the program or in the kernel.
    #[serde(rename = "cpu_time_ns", serialize_with = "nanos::some")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time: Option<Duration>,
    /// Time asleep: on a lock, a timer, or input and output.
    #[serde(rename = "blocked_time_ns", serialize_with = "nanos::some")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_time: Option<Duration>,
    /// Time in which it could have run, but other threads had the cores or the process was stopped.
    #[serde(rename = "core_wait_time_ns", serialize_with = "nanos::some")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core_wait_time: Option<Duration>,
    /// Page faults, minor and major.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_faults: Option<u64>,
}

impl Causes {
    /// The fractions of thread time that were on a processor, blocked, and waiting for a core.
    pub fn fractions(&self) -> Option<[f64; 3]> {
        let times = [self.cpu_time?, self.blocked_time?, self.core_wait_time?];
        let times = times.map(|time| time.as_secs_f64());
        Some(times.map(|time| ratio(time, times.iter().sum())))
    }

    /// The fraction of thread time that was on a processor. If it was not measured, it is taken to be 1.
    pub(crate) fn on_processor(&self) -> f64 {
        self.fractions().map_or(1.0, |[running, ..]| running)
    }
}
