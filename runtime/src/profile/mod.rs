//! What a profiler has measured, as plain data.
//!
//! A [`Profile`] keeps raw sums (clocked time per stage, sample weights per stage and func) beside
//! the figures derived from them. So merging is addition, and every report is a pure function of it.

mod advice;
mod causes;
mod counters;
mod details;
mod divide;
mod estimate;
mod file;
mod latency;
mod merge;
mod nanos;
mod outliers;
mod row;
mod rules;
mod samples;
mod set_aside;
mod sizes;
mod spans;
mod stats;
pub(crate) mod tree;

use std::time::Duration;

pub use advice::{Advice, Remedy, Rule};
pub use causes::Causes;
pub(crate) use causes::{CauseSums, FaultRate, ThreadStates};
pub use counters::Counters;
pub use details::{FuncDetails, Inlined, NestLine};
pub use file::ReadError;
pub use latency::Latency;
pub(crate) use samples::{FuncSample, Gap, Samples, Tick};
use serde::{Deserialize, Serialize};
pub(crate) use sizes::SLOWEST_RUNS;
pub use sizes::{SizeStats, SlowRun, StageTime};
pub use spans::{Measurement, MeasurementStats, SpanEvent, SpanNode, SpanStats, Spans};
pub use stats::{FuncKind, FuncStats, PipelineStats, Recording, StageStats};

use crate::os::{self, ForkLocal};

/// The figures of a profiler at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// Where it was recorded; more than one only after a merge.
    pub machines: Vec<Machine>,
    /// The design of each machine's processor, which its name may not tell. An unknown one is empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processors: Vec<String>,
    /// When its clock started, since the Unix epoch, in whole milliseconds. Start times count from it.
    #[serde(rename = "started_ms", with = "nanos::as_millis")]
    pub started: Duration,
    /// The pipelines that ran, the costliest first.
    pub pipelines: Vec<PipelineStats>,
    /// The spans.
    pub spans: Spans,
    /// Which figures it holds, so that a tool can avoid adding the same ones twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

/// Names the figures that one profiler has gathered since it was last reset.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Source {
    /// A random name, which every snapshot of those figures shares.
    pub id: String,
    /// A snapshot holds all that one with a lower revision does.
    pub revision: u64,
}

/// A processor, and how much of it the process could use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The model name.
    pub cpu: String,
    /// Threads that could run at once.
    pub threads: usize,
}

impl Machine {
    pub(crate) fn this() -> Self {
        static THIS: ForkLocal<Machine> = ForkLocal::new();
        THIS.get_or_init(|| Self { cpu: os::cpu_name(), threads: os::cores() }).clone()
    }

    pub(crate) fn this_processor() -> String {
        static THIS: ForkLocal<String> = ForkLocal::new();
        THIS.get_or_init(os::cpu_model).clone()
    }
}

impl Profile {
    pub(crate) fn new(
        machine: Machine,
        started: Duration,
        pipelines: Vec<PipelineStats>,
        spans: Spans,
    ) -> Self {
        let started = Duration::new(started.as_secs(), started.subsec_millis() * 1_000_000);
        let mut profile =
            Self { machines: vec![machine], started, pipelines, spans, ..Self::default() };
        profile.derive();
        profile
    }

    /// Works out everything that follows from the raw sums.
    fn derive(&mut self) {
        let cores = self.machines.iter().map(|machine| machine.threads).min().unwrap_or(1);
        for pipeline in &mut self.pipelines {
            pipeline.divide();
            pipeline.sum_sizes();
            pipeline.advice = rules::for_pipeline(pipeline, cores);
        }
        let all_time = |stats: &PipelineStats| {
            stats.time.saturating_add(stats.failed_time).saturating_add(stats.unfinished_time)
        };
        self.pipelines.sort_by(|a, b| {
            all_time(b)
                .cmp(&all_time(a))
                .then_with(|| (&a.name, &a.fingerprint).cmp(&(&b.name, &b.fingerprint)))
        });
        self.spans.timeline.sort_by_key(|span| (span.start, std::cmp::Reverse(span.time), span.id));
    }

    /// Whether all of it was recorded on a processor like this one, with as many cores.
    pub fn is_from_this_machine(&self) -> bool {
        self.machines == [Machine::this()] && self.processors == [Machine::this_processor()]
    }

    /// Whether nothing was recorded.
    pub fn is_empty(&self) -> bool {
        self.pipelines.is_empty() && self.spans.statistics.is_empty()
    }

    /// The costliest pipeline called `name`.
    pub fn pipeline(&self, name: &str) -> Option<&PipelineStats> {
        self.pipelines.iter().find(|pipeline| pipeline.name == name)
    }
}

/// `part / whole`, or 0 if there is no whole.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
