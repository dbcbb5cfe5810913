//! The distribution of a pipeline's run times.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::nanos;

/// Buckets are at most 1% wide.
const DIGITS: u8 = 2;

/// Run times, to two significant digits. A process's first run is kept apart, because it pays for
/// page faults and cold caches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Saved", from = "Saved")]
pub struct Latency {
    /// Made on first use: many pipelines run only once.
    later: Option<Histogram<u64>>,
    max: u64,
    first_runs: u64,
    first_total: u64,
}

impl Latency {
    pub(crate) fn record_first(&mut self, time: Duration) {
        self.first_runs += 1;
        self.first_total += crate::os::nanos(time);
    }

    /// Adds later runs, given in units that `length` converts.
    ///
    /// Much of what a short run costs to profile would be here, so times within 0.4% of each other
    /// are counted first, and enter the histogram together.
    pub(crate) fn record(&mut self, times: &[u64], length: impl Fn(u64) -> Duration) {
        let nanos = |time: u64| crate::os::nanos(length(time));
        let (least, most) = times
            .iter()
            .fold((u64::MAX, 0), |(least, most), &time| (least.min(time), most.max(time)));
        let (unsure_bits, mut groups) = ((least >> 8).checked_ilog2().unwrap_or(0), [(0, 0); 256]);
        for &time in times {
            let (first, count) = &mut groups[(time >> unsure_bits) as usize % 256];
            if (*first ^ time) >> unsure_bits != 0 {
                if *count > 0 {
                    self.record_later(nanos(*first), *count);
                }
                (*first, *count) = (time, 0);
            }
            *count += 1;
        }
        for (time, count) in groups.into_iter().filter(|&(_, count)| count > 0) {
            self.record_later(nanos(time), count);
        }
        self.max = self.max.max(nanos(most));
    }

    fn record_later(&mut self, time: u64, count: u64) {
        let later = self
            .later
            .get_or_insert_with(|| Histogram::new(DIGITS).expect("two digits are allowed"));
        if later.record_n(time, count).is_err() {
            later.saturating_record_n(time, count);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        other.raw_buckets().for_each(|(time, count)| self.record_later(time, count));
        self.max = self.max.max(other.max);
        self.first_runs = self.first_runs.saturating_add(other.first_runs);
        self.first_total = self.first_total.saturating_add(other.first_total);
    }

    pub(super) fn runs(&self) -> u64 {
        self.later_runs().saturating_add(self.first_runs)
    }

    /// How many runs the distribution holds: all but the first.
    pub fn later_runs(&self) -> u64 {
        self.later.as_ref().map_or(0, Histogram::len)
    }

    /// The first run, if it is among these; after a merge, the mean of the processes' first runs.
    pub fn first(&self) -> Option<Duration> {
        self.first_total.checked_div(self.first_runs).map(Duration::from_nanos)
    }

    /// The time that a `fraction` of the later runs stay within; with none, the first run.
    pub fn quantile(&self, fraction: f64) -> Duration {
        match &self.later {
            Some(_) if fraction >= 1.0 => Duration::from_nanos(self.max),
            Some(later) => {
                let middle = later.median_equivalent(later.value_at_quantile(fraction));
                Duration::from_nanos(middle.min(self.max))
            }
            None => self.first().unwrap_or_default(),
        }
    }

    /// The later runs as a time and a count for each bucket that has any, fastest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        self.raw_buckets().map(|(time, count)| (Duration::from_nanos(time), count))
    }

    fn raw_buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        self.later.iter().flat_map(|later| {
            later.iter_recorded().map(|bucket| {
                (later.median_equivalent(bucket.value_iterated_to()), bucket.count_at_value())
            })
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    first_runs: u64,
    first_total_ns: u64,
    #[serde(with = "nanos", skip_deserializing)]
    p50_ns: Duration,
    #[serde(with = "nanos", skip_deserializing)]
    p99_ns: Duration,
    max_ns: u64,
    buckets: Vec<(u64, u64)>,
}

impl From<Latency> for Saved {
    fn from(latency: Latency) -> Self {
        Self {
            first_runs: latency.first_runs,
            first_total_ns: latency.first_total,
            p50_ns: latency.quantile(0.5),
            p99_ns: latency.quantile(0.99),
            max_ns: latency.max,
            buckets: latency.raw_buckets().collect(),
        }
    }
}

impl From<Saved> for Latency {
    fn from(saved: Saved) -> Self {
        let mut latency = Self {
            later: None,
            max: saved.max_ns,
            first_runs: saved.first_runs,
            first_total: saved.first_total_ns,
        };
        // The caps keep the histogram's own sums from overflowing; a file past them is inconsistent.
        for (time, count) in saved.buckets.into_iter().filter(|&(_, count)| count > 0) {
            latency.record_later(
                time.min(1 << 62),
                count.min((1_u64 << 53).saturating_sub(latency.later_runs())),
            );
        }
        latency
    }
}
