//! The figures of pipelines and their funcs. Times and counts are totals over all runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Advice, Counters, FuncDetails, Latency, NestLine, Samples, nanos, ratio};

/// How many slow runs a pipeline keeps.
pub(crate) const SLOWEST_RUNS: usize = 5;

/// One pipeline's figures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PipelineStats {
    /// Its name.
    pub name: String,
    /// Tells it from pipelines of the same name with another algorithm or schedule.
    pub fingerprint: String,
    /// The token of its first func.
    pub first_func_id: u32,
    /// If not 0, this is the sum of that many dropped pipelines, and has no funcs of its own.
    pub folded_pipelines: u64,
    /// Runs that ended well.
    pub runs: u64,
    /// Runs that failed midway. They add no time and no counts.
    pub failed_runs: u64,
    /// Times that a tick of the sampler found one of its runs.
    pub samples: u64,
    /// Wall time, clocked. The times of `funcs` add up to it exactly.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// Time summed over working threads.
    #[serde(rename = "thread_time_ns", with = "nanos")]
    pub thread_time: Duration,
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
    /// Times that a tick found a run in it.
    pub samples: u64,
    /// Its stage has funcs inside but no samples, so the stage's first func holds all the time.
    pub unsampled: bool,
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
            || self.stages.iter().any(|stage| stage.samples.ticks > 0)
    }

    pub(crate) fn clocked_time(&self) -> Duration {
        self.stages.iter().fold(Duration::ZERO, |sum, stage| sum.saturating_add(stage.time))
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

    /// Threads working on a run, on average; `None` without samples.
    pub fn threads(&self) -> Option<f64> {
        fraction(self.active_threads_numerator, self.active_threads_denominator)
    }

    /// The stage in which `run` lost the most against a median run, and how much.
    pub fn culprit(&self, run: &SlowRun) -> Option<(&FuncStats, Duration)> {
        let in_slow_runs = |func: usize| -> Duration {
            let stages = self.slowest_runs.iter().flat_map(|run| &run.stages);
            stages.filter(|stage| stage.func == func).map(|stage| stage.time).sum()
        };
        // The usual shares are taken from the other runs, if there are any: an outlier would skew them.
        let has_others = self.runs > self.slowest_runs.len() as u64;
        let usual = |stage: &StageStats| {
            if has_others {
                stage.time.saturating_sub(in_slow_runs(stage.func))
            } else {
                stage.time
            }
        };
        let whole = self.stages.iter().map(usual).sum::<Duration>();
        let median = self.latency.quantile(0.5);
        let extras = run.stages.iter().filter_map(|own| {
            let place = self.stages.binary_search_by_key(&own.func, |stage| stage.func).ok()?;
            let share = ratio(usual(&self.stages[place]).as_secs_f64(), whole.as_secs_f64());
            Some((&self.funcs[own.func], own.time.saturating_sub(median.mul_f64(share))))
        });
        extras.max_by_key(|&(_, extra)| extra)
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
    /// Threads working on the run while it is in this func, on average; `None` without samples.
    pub fn threads(&self) -> Option<f64> {
        fraction(self.active_threads_numerator, self.active_threads_denominator)
    }

    /// Points computed for each point needed.
    pub fn recompute_ratio(&self) -> Option<f64> {
        fraction(self.counters.points_computed, self.counters.points_needed)
    }

    /// Thread nanoseconds for each point computed; `None` if the threads were never counted.
    pub fn nanos_per_point(&self) -> Option<f64> {
        let time = crate::os::nanos(self.thread_time);
        let is_known = !self.unsampled && (self.samples > 0 || self.counters.parallel_loops == 0);
        fraction(time, self.counters.points_computed).filter(|_| time > 0 && is_known)
    }

    /// Bytes loaded and stored per wall nanosecond, whether or not they came from a cache.
    pub fn gigabytes_per_second(&self) -> Option<f64> {
        let bytes = self.counters.bytes_loaded.saturating_add(self.counters.bytes_stored);
        fraction(bytes, crate::os::nanos(self.time)).filter(|_| bytes > 0 && !self.unsampled)
    }
}

fn fraction(numerator: u64, denominator: u64) -> Option<f64> {
    (denominator > 0).then(|| numerator as f64 / denominator as f64)
}

impl SlowRun {
    pub(crate) fn keep_slowest(slowest: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        slowest.extend(more);
        slowest.sort_by_key(|run| (std::cmp::Reverse(run.time), run.start));
        slowest.truncate(SLOWEST_RUNS);
    }
}
