//! The failed and the unfinished runs of a pipeline, each seen as a pipeline of their own.

use super::stats::SetAside;
use super::{FuncStats, PipelineStats, StageStats};

impl PipelineStats {
    /// The times, shares and causes of the failed runs alone, as if those were all the runs.
    pub fn failed(&self) -> Option<Self> {
        self.only(self.failed_runs, |stage| &stage.failed)
    }

    /// The same for the unfinished runs.
    pub fn unfinished(&self) -> Option<Self> {
        self.only(self.unfinished_runs, |stage| &stage.unfinished)
    }

    fn only(&self, runs: u64, part: fn(&StageStats) -> &SetAside) -> Option<Self> {
        let stage = |stage: &StageStats| StageStats {
            func: stage.func,
            time: part(stage).time,
            samples: part(stage).samples.clone(),
            ..StageStats::default()
        };
        let func = |func: &FuncStats| FuncStats {
            name: func.name.clone(),
            kind: func.kind,
            parent: func.parent,
            ..FuncStats::default()
        };
        (runs > 0).then(|| {
            let mut only = Self {
                name: self.name.clone(),
                runs,
                funcs: self.funcs.iter().map(func).collect(),
                stages: self.stages.iter().map(stage).collect(),
                ..Self::default()
            };
            only.divide();
            only
        })
    }
}
