//! Run times for each size of work, and the runs that were slow for their size.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Latency, nanos, ratio};

/// How many slow runs are kept for each size.
pub(crate) const SLOWEST_RUNS: usize = 5;
/// Sizes are in one class if this many of their leading bits agree, so they are within a quarter.
const CLASS_BITS: u32 = 3;

/// The good runs of about one [size](crate::Run::size).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SizeStats {
    /// The least and the greatest size among them, unless they gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<[u64; 2]>,
    /// Their times.
    pub latency: Latency,
    /// The slowest of them, slowest first. The pipeline's first run is never among these.
    pub slowest_runs: Vec<SlowRun>,
    /// Each stage's nanoseconds, leaving out the pipeline's first run. It is empty if they are not known.
    pub(crate) stage_ns: Vec<u64>,
}

/// One of a pipeline's slowest runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlowRun {
    /// When it began, after [`Profile::started`](super::Profile::started).
    #[serde(rename = "start_ns", with = "nanos")]
    pub start: Duration,
    /// How long it took.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// What [`Run::size`](crate::Run::size) was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// What [`Run::tag`](crate::Run::tag) was given.
    pub tag: String,
    /// The stages that it spent time in.
    pub stages: Vec<StageTime>,
}

/// The time that one run spent in one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageTime {
    /// The index of the stage's func.
    pub func: usize,
    /// The time, clocked.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
}

impl SlowRun {
    pub(crate) fn keep_slowest(slowest: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        slowest.extend(more);
        slowest.sort_by_key(|run| (Reverse(run.time), run.start));
        slowest.truncate(SLOWEST_RUNS);
    }

    /// Its time in the stage of `func`.
    pub(super) fn time_in(&self, func: usize) -> Duration {
        let place = self.stages.binary_search_by_key(&func, |stage| stage.func);
        place.map_or(Duration::ZERO, |place| self.stages[place].time)
    }
}

impl SizeStats {
    /// The least size in the class of `size`.
    pub(crate) fn class(size: u64) -> u64 {
        let dropped_bits = (u64::BITS - size.leading_zeros()).saturating_sub(CLASS_BITS);
        size >> dropped_bits << dropped_bits
    }

    pub(super) fn own_class(&self) -> u64 {
        self.size.map_or(0, |[least, _]| Self::class(least))
    }

    /// How many runs there were.
    pub fn runs(&self) -> u64 {
        self.latency.runs()
    }

    pub(super) fn add(&mut self, other: Self) {
        self.latency.add(&other.latency);
        SlowRun::keep_slowest(&mut self.slowest_runs, other.slowest_runs);
        let sums = self.stage_ns.iter().zip(&other.stage_ns);
        self.stage_ns = sums.map(|(own, more)| own.saturating_add(*more)).collect();
    }

    /// The usual time of each stage, given the stages' funcs.
    ///
    /// The first run and the slowest ones would skew a mean, so the stages' shares come from the other
    /// runs. If there are no others, each stage gets its median among the slowest.
    pub(super) fn usual_stage_times(&self, funcs: &[usize]) -> Vec<Duration> {
        let in_slow_runs = |func: usize| self.slowest_runs.iter().map(move |run| run.time_in(func));
        if self.stage_ns.is_empty() || self.latency.later_runs() <= self.slowest_runs.len() as u64 {
            let median = |&func: &usize| {
                let mut times = Vec::from_iter(in_slow_runs(func));
                times.sort_unstable();
                times.get(times.len().saturating_sub(1) / 2).copied().unwrap_or_default()
            };
            return funcs.iter().map(median).collect();
        }
        let in_others = Vec::from_iter(funcs.iter().zip(&self.stage_ns).map(|(&func, &all)| {
            Duration::from_nanos(all).saturating_sub(in_slow_runs(func).sum()).as_secs_f64()
        }));
        let whole = in_others.iter().sum();
        let median = self.latency.quantile(0.5);
        in_others.iter().map(|&time| median.mul_f64(ratio(time, whole))).collect()
    }
}
