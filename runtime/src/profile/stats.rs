//! The figures of pipelines and their funcs. Times and counts are totals over all runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sizes::{SizeStats, SlowRun};
use super::{Advice, Causes, Counters, FuncDetails, Latency, NestLine, Samples, nanos, ratio};

/// One pipeline's figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PipelineStats {
    /// Its name.
    pub name: String,
    /// Tells it from pipelines of the same name with another algorithm or schedule.
    pub fingerprint: String,
    /// How its code differs from other code for the same pipeline, if the client said.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub variant: String,
    /// The token of its first func.
    pub first_func_id: u32,
    /// If not 0, this is the sum of that many dropped pipelines, and has no funcs of its own.
    pub folded_pipelines: u64,
    /// Runs that ended well.
    pub runs: u64,
    /// Runs that failed midway. They add to no figure but `failed_time`.
    pub failed_runs: u64,
    /// The wall time of those runs.
    #[serde(rename = "failed_time_ns", with = "nanos", skip_deserializing)]
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub failed_time: Duration,
    /// Runs that were still going when the profile was made. They add to `unfinished_time`.
    #[serde(default)]
    pub unfinished_runs: u64,
    /// The wall time of those runs so far.
    #[serde(rename = "unfinished_time_ns", with = "nanos", skip_deserializing)]
    pub unfinished_time: Duration,
    /// Times that a tick of the sampler found one of its runs.
    pub samples: u64,
    /// Wall time, clocked. The times of `funcs` add up to it exactly.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// Time summed over working threads.
    #[serde(rename = "thread_time_ns", with = "nanos")]
    pub thread_time: Duration,
    /// What that thread time went on.
    #[serde(flatten, skip_deserializing)]
    pub causes: Causes,
    /// Wall time that the sampler could not see, and whose funcs are unknown. Intervals allow for it.
    #[serde(rename = "unseen_time_ns", with = "nanos", skip_deserializing)]
    pub unseen_time: Duration,
    /// Times it was compiled.
    pub compilations: u64,
    /// Time spent compiling it.
    #[serde(rename = "compile_ns", with = "nanos")]
    pub compile_time: Duration,
    /// Heap buffers that its schedule allocated.
    pub num_allocs: u64,
    /// Heap bytes held by runs that are still going.
    pub memory_current: u64,
    /// The most heap bytes that any one run held at once.
    pub memory_peak: u64,
    /// Bytes in all of `num_allocs`.
    pub memory_total: u64,
    /// Bytes that it keeps for its next runs.
    pub memory_retained: u64,
    /// Thread nanoseconds of the stages that have samples; see [`threads`](Self::threads).
    pub active_threads_numerator: u64,
    /// Wall nanoseconds of those stages.
    pub active_threads_denominator: u64,
    /// The times of its runs.
    pub latency: Latency,
    /// Its slowest runs after the first, slowest first.
    pub slowest_runs: Vec<SlowRun>,
    /// The same two for each size of run, smallest first.
    #[serde(default)]
    pub sizes: Vec<SizeStats>,
    /// After a merge, each process's own figures.
    pub recordings: Vec<Recording>,
    /// Its funcs, parents before children, then the special rows.
    pub funcs: Vec<FuncStats>,
    /// Its stages: the funcs without a parent.
    pub stages: Vec<StageStats>,
    /// Its loop nest, if the client gave one.
    pub loop_nest: Vec<NestLine>,
    /// What to try, the most promising first.
    #[serde(skip_deserializing)]
    pub advice: Vec<Advice>,
}

/// What a row of a pipeline stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FuncKind {
    /// One of the pipeline's own funcs.
    #[default]
    Func,
    /// [`FuncId::ALLOCATING`](crate::FuncId::ALLOCATING).
    Allocating,
    /// [`FuncId::FREEING`](crate::FuncId::FREEING).
    Freeing,
    /// [`FuncId::WAITING`](crate::FuncId::WAITING).
    Waiting,
    /// [`FuncId::OUTSIDE`](crate::FuncId::OUTSIDE).
    Outside,
}

/// One func's own figures, without those of the funcs inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FuncStats {
    /// Its name.
    pub name: String,
    /// Whether it is a func or a special row.
    pub kind: FuncKind,
    /// The index of the func in whose loops it is computed.
    pub parent: Option<usize>,
    /// Its share of wall time: each tick is split evenly among the run's working threads.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// Half the width of the 95% interval around `time`; 0 if that is clocked.
    #[serde(rename = "time_margin_ns", with = "nanos")]
    pub time_margin: Duration,
    /// Its time summed over threads, descheduled time included.
    #[serde(rename = "thread_time_ns", with = "nanos")]
    pub thread_time: Duration,
    /// Half the width of the 95% interval around `thread_time`.
    #[serde(rename = "thread_time_margin_ns", with = "nanos")]
    pub thread_time_margin: Duration,
    /// What that thread time went on.
    #[serde(flatten, skip_deserializing)]
    pub causes: Causes,
    /// Its wall time in failed runs.
    #[serde(rename = "failed_time_ns", with = "nanos", skip_deserializing)]
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub failed_time: Duration,
    /// Its wall time in unfinished runs.
    #[serde(rename = "unfinished_time_ns", with = "nanos", skip_deserializing)]
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub unfinished_time: Duration,
    /// Times that a tick found a run in it.
    pub samples: u64,
    /// Its stage has funcs inside but no samples, so the stage's first func holds all the time.
    pub unsampled: bool,
    /// It is too short to sample, so its times are estimated from the cost of its instructions.
    #[serde(skip_deserializing)]
    pub estimated: bool,
    /// Heap buffers that the schedule allocated for it.
    pub num_allocs: u64,
    /// Heap bytes held by runs that are still going.
    pub memory_current: u64,
    /// The most heap bytes that any one run held for it.
    pub memory_peak: u64,
    /// Bytes in all of `num_allocs`.
    pub memory_total: u64,
    /// Stack bytes that its storage takes on one thread.
    pub stack_peak: u64,
    /// Its thread nanoseconds, where sampled; see [`threads`](Self::threads).
    pub active_threads_numerator: u64,
    /// Its wall nanoseconds, where sampled.
    pub active_threads_denominator: u64,
    /// What it did, exactly.
    pub counters: Counters,
    /// What the client says about it.
    pub details: FuncDetails,
}

/// A func at the root of a pipeline, with everything inside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageStats {
    /// The index of that func.
    pub func: usize,
    /// Wall time, clocked.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    pub(crate) samples: Samples,
    #[serde(default, skip_serializing_if = "SetAside::is_empty")]
    pub(crate) failed: SetAside,
    #[serde(default, skip_serializing_if = "SetAside::is_empty")]
    pub(crate) unfinished: SetAside,
}

/// A stage's time in runs that are kept apart from the good ones, with the samples that divide it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SetAside {
    #[serde(rename = "time_ns", with = "nanos")]
    pub(crate) time: Duration,
    pub(crate) samples: Samples,
}

impl SetAside {
    fn is_empty(&self) -> bool {
        self.time.is_zero() && self.samples.ticks == 0
    }
}

/// What one process measured of a pipeline. Processes differ more than runs within one do, so
/// comparisons need their spread.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Recording {
    /// Its runs.
    pub runs: u64,
    /// Its median run time.
    #[serde(rename = "median_ns", with = "nanos")]
    pub median: Duration,
    /// Its peak heap bytes.
    pub memory_peak: u64,
    /// Each func's part of that median run, in nanoseconds.
    pub func_ns: Vec<u64>,
}

impl PipelineStats {
    pub(crate) fn has_figures(&self) -> bool {
        self.runs > 0
            || self.failed_runs > 0
            || self.unfinished_runs > 0
            || self.stages.iter().any(|stage| stage.samples.ticks > 0)
    }

    pub(crate) fn clocked_time(&self) -> Duration {
        self.stages.iter().fold(Duration::ZERO, |sum, stage| sum.saturating_add(stage.time))
    }

    /// The figures of the class that holds runs of these least and greatest sizes, where 0 is no size.
    pub(crate) fn of_size(&mut self, [least, most]: [u64; 2]) -> &mut SizeStats {
        let found = self.sizes.binary_search_by_key(&SizeStats::class(least), SizeStats::own_class);
        let place = found.unwrap_or_else(|place| {
            let stage_ns = vec![0; self.stages.len()];
            self.sizes.insert(place, SizeStats { stage_ns, ..SizeStats::default() });
            place
        });
        let stats = &mut self.sizes[place];
        let [old_least, old_most] = stats.size.unwrap_or([least, most]);
        stats.size = (least > 0).then_some([old_least.min(least), old_most.max(most)]);
        stats
    }

    /// Works out the run times over all sizes.
    pub(super) fn sum_sizes(&mut self) {
        let mut all = SizeStats::default();
        self.sizes.iter().for_each(|class| all.add(class.clone()));
        self.latency = all.latency;
        self.slowest_runs = all.slowest_runs;
    }

    /// The first func called `name`.
    pub fn func(&self, name: &str) -> Option<&FuncStats> {
        self.funcs.iter().find(|func| func.name == name)
    }

    /// For each func, its wall time with that of all the funcs inside it.
    pub fn inclusive_times(&self) -> Vec<Duration> {
        let mut times: Vec<Duration> = self.funcs.iter().map(|func| func.time).collect();
        for (index, func) in self.funcs.iter().enumerate().rev() {
            if let Some(parent) = func.parent {
                times[parent] = times[parent].saturating_add(times[index]);
            }
        }
        times
    }

    /// `time` as a fraction of the pipeline's time.
    pub fn share(&self, time: Duration) -> f64 {
        ratio(time.as_secs_f64(), self.time.as_secs_f64())
    }

    /// `time` divided among the runs.
    pub fn per_run(&self, time: Duration) -> Duration {
        Duration::from_nanos_u128(time.as_nanos() / u128::from(self.runs.max(1)))
    }

    /// Threads on a processor for a run, on average; `None` without samples. If the causes were not
    /// measured, every thread that is in a func counts.
    pub fn threads(&self) -> Option<f64> {
        let in_funcs = fraction(self.active_threads_numerator, self.active_threads_denominator)?;
        Some(in_funcs * self.causes.on_processor())
    }

    /// Each process's own figures; one entry unless profiles were merged.
    pub fn each_recording(&self) -> Vec<Recording> {
        if !self.recordings.is_empty() || self.runs == 0 {
            return self.recordings.clone();
        }
        let median = self.latency.quantile(0.5);
        let parts =
            self.funcs.iter().map(|func| (self.share(func.time) * median.as_nanos() as f64) as u64);
        vec![Recording {
            runs: self.runs,
            median,
            memory_peak: self.memory_peak,
            func_ns: parts.collect(),
        }]
    }

    /// The most threads seen working on one run; `None` with too few samples to have seen them all.
    pub fn most_threads(&self) -> Option<u32> {
        self.stages
            .iter()
            .map(|stage| stage.samples.most_threads)
            .max()
            .filter(|_| self.samples >= 100)
    }
}

impl FuncStats {
    /// Threads on a processor while the run is in this func, on average; `None` without samples.
    pub fn threads(&self) -> Option<f64> {
        let in_func = fraction(self.active_threads_numerator, self.active_threads_denominator)?;
        Some(in_func * self.causes.on_processor())
    }

    /// Its wall time, less the part in which its threads were off the processor.
    pub fn running_time(&self) -> Duration {
        self.time.mul_f64(self.causes.on_processor())
    }

    /// Points computed for each point needed.
    pub fn recompute_ratio(&self) -> Option<f64> {
        fraction(self.counters.points_computed, self.counters.points_needed)
    }

    /// Nanoseconds of CPU time for each point computed; `None` if the threads were never counted.
    pub fn nanos_per_point(&self) -> Option<f64> {
        let time = crate::os::nanos(self.causes.cpu_time.unwrap_or(self.thread_time));
        let is_known = !self.unsampled && (self.samples > 0 || self.counters.parallel_loops == 0);
        fraction(time, self.counters.points_computed).filter(|_| time > 0 && is_known)
    }

    /// Bytes loaded and stored per nanosecond of [`running_time`](Self::running_time), cached or not.
    pub fn gigabytes_per_second(&self) -> Option<f64> {
        let bytes = self.counters.bytes_loaded.saturating_add(self.counters.bytes_stored);
        fraction(bytes, crate::os::nanos(self.running_time()))
            .filter(|_| bytes > 0 && !self.unsampled)
    }
}

fn fraction(numerator: u64, denominator: u64) -> Option<f64> {
    (denominator > 0).then(|| numerator as f64 / denominator as f64)
}
