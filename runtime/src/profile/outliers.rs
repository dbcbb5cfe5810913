//! The runs that were slow for their size, and the stages in which they lost the time.

use std::cmp::Reverse;
use std::time::Duration;

use super::sizes::{SizeStats, SlowRun};
use super::{FuncStats, PipelineStats, ratio};

/// A run is an outlier if it took this many times the median of its size.
const OUTLIER: f64 = 1.5;

impl PipelineStats {
    /// The runs that took 1.5 times the median of their size or more, each with that factor. The one that
    /// lost the most time comes first.
    pub fn outliers(&self) -> Vec<(&SlowRun, f64)> {
        let mut outliers = Vec::new();
        for class in &self.sizes {
            let median = class.latency.quantile(0.5);
            for run in &class.slowest_runs {
                let factor = ratio(run.time.as_secs_f64(), median.as_secs_f64());
                let lost = run.time.saturating_sub(median);
                outliers.extend((factor >= OUTLIER).then_some((lost, run, factor)));
            }
        }
        outliers.sort_by_key(|&(lost, ..)| Reverse(lost));
        outliers.into_iter().map(|(_, run, factor)| (run, factor)).collect()
    }

    /// The root func of the stage in which `run` lost the most against a usual run of its size, and how
    /// much that was. There is none if it lost nothing.
    pub fn culprit(&self, run: &SlowRun) -> Option<(&FuncStats, Duration)> {
        self.culprit_stage(run).map(|(func, extra)| (&self.funcs[func], extra))
    }

    pub(crate) fn culprit_stage(&self, run: &SlowRun) -> Option<(usize, Duration)> {
        let class = SizeStats::class(run.size.unwrap_or(0));
        let class = self.sizes.iter().find(|stats| stats.own_class() == class)?;
        let funcs = Vec::from_iter(self.stages.iter().map(|stage| stage.func));
        let usual = funcs.iter().zip(class.usual_stage_times(&funcs));
        let extras = usual.map(|(&func, usual)| (func, run.time_in(func).saturating_sub(usual)));
        extras.max_by_key(|&(_, extra)| extra).filter(|(_, extra)| !extra.is_zero())
    }
}
