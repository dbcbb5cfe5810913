//! Everything about a pipeline that is fixed before it runs.

use std::hash::{Hash, Hasher};

use crate::profile::{
    Counters, FuncDetails, FuncKind, FuncStats, NestLine, PipelineStats, StageStats,
};

/// A func of one [`Pipeline`](crate::Pipeline), or one of the rows that every pipeline has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FuncId(pub(crate) u32);

/// The rows that follow a pipeline's own funcs. Their ids count down from -1.
const SPECIAL_ROWS: [(FuncKind, &str); 4] = [
    (FuncKind::Allocating, "(allocating)"),
    (FuncKind::Freeing, "(freeing)"),
    (FuncKind::Waiting, "(waiting)"),
    (FuncKind::Outside, "(outside stages)"),
];

impl FuncId {
    /// Getting memory from the allocator.
    pub const ALLOCATING: Self = Self(!0);
    /// Giving memory back to the allocator.
    pub const FREEING: Self = Self(!1);
    /// Waiting for other threads. It is billed only while no thread of the run works.
    pub const WAITING: Self = Self(!2);
    /// Part of the run, but of none of its stages.
    pub const OUTSIDE: Self = Self(!3);
}

/// A func to add to a pipeline. A plain name converts into one.
#[derive(Clone, Debug)]
pub struct FuncSpec {
    pub(crate) name: String,
    pub(crate) parent: Option<FuncId>,
    pub(crate) stack_bytes: u64,
    pub(crate) details: FuncDetails,
}

impl FuncSpec {
    /// A func at the root of the pipeline: a stage, timed exactly.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parent: None, stack_bytes: 0, details: FuncDetails::default() }
    }

    /// Nests the func in the loops of `parent`; its share of the stage is then sampled.
    pub fn inside(mut self, parent: FuncId) -> Self {
        self.parent = Some(parent);
        self
    }

    /// States how much stack the func's storage takes.
    pub fn stack_bytes(mut self, bytes: u64) -> Self {
        self.stack_bytes = bytes;
        self
    }

    /// Attaches what reports show beside the func's timings.
    pub fn details(mut self, details: FuncDetails) -> Self {
        self.details = details;
        self
    }
}

impl<S: Into<String>> From<S> for FuncSpec {
    fn from(name: S) -> Self {
        Self::new(name)
    }
}

/// A pipeline as the profiler knows it.
///
/// Its *rows* are its funcs followed by the special rows, numbered as a profile lists them. Its *stages*
/// are the rows that have no parent, numbered among themselves.
#[derive(Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: String,
    pub(crate) fingerprint: u64,
    pub(crate) variant: String,
    pub(crate) funcs: Vec<FuncSpec>,
    pub(crate) tallies: Vec<Vec<(FuncId, Counters)>>,
    pub(crate) loop_nest: Vec<NestLine>,
    pub(crate) stage_of_row: Vec<u32>,
    pub(crate) row_of_stage: Vec<usize>,
}

impl Description {
    /// Works out the fingerprint and the stages, once all funcs have been added.
    pub(crate) fn finish(mut self) -> Self {
        let mut identity = fnv::FnvHasher::default();
        (&self.name, self.fingerprint).hash(&mut identity);
        self.funcs.iter().for_each(|func| (&func.name, func.parent).hash(&mut identity));
        identity.write(self.variant.as_bytes());
        self.fingerprint = identity.finish();

        let parents = self.funcs.iter().map(|func| func.parent);
        for (row, parent) in parents.chain(SPECIAL_ROWS.map(|_| None)).enumerate() {
            let stage = parent.map(|parent| self.stage_of_row[parent.0 as usize]);
            self.stage_of_row.push(stage.unwrap_or(self.row_of_stage.len() as u32));
            self.row_of_stage.extend(parent.is_none().then_some(row));
        }
        self
    }

    /// The one pipeline that stands for all those that were dropped and have no record left.
    pub(crate) fn of_dropped_pipelines() -> Self {
        let funcs = vec![FuncSpec::new("(all funcs)")];
        Self { name: "(dropped pipelines)".into(), funcs, ..Self::default() }.finish()
    }

    /// The pipeline's figures before any run.
    pub(crate) fn empty_stats(&self) -> PipelineStats {
        let funcs = self.funcs.iter().map(|func| FuncStats {
            name: func.name.clone(),
            parent: func.parent.map(|parent| parent.0 as usize),
            stack_peak: func.stack_bytes,
            details: func.details.clone(),
            ..FuncStats::default()
        });
        let special = SPECIAL_ROWS.map(|(kind, name)| FuncStats {
            name: name.into(),
            kind,
            ..FuncStats::default()
        });
        let stages =
            self.row_of_stage.iter().map(|&func| StageStats { func, ..StageStats::default() });
        PipelineStats {
            name: self.name.clone(),
            fingerprint: format!("{:016x}", self.fingerprint),
            variant: self.variant.clone(),
            first_func_id: self.first_func_id(),
            funcs: funcs.chain(special).collect(),
            stages: stages.collect(),
            loop_nest: self.loop_nest.clone(),
            ..PipelineStats::default()
        }
    }

    /// The token of the first func. It comes from the fingerprint, so that tokens are the same under
    /// every profiler and in every process.
    #[inline]
    pub(crate) fn first_func_id(&self) -> u32 {
        (self.fingerprint >> 34) as u32 + SPECIAL_ROWS.len() as u32
    }

    #[inline]
    pub(crate) fn token(&self, func: FuncId) -> u32 {
        self.first_func_id().wrapping_add(func.0)
    }

    pub(crate) fn func_of_token(&self, token: u32) -> FuncId {
        FuncId(token.wrapping_sub(self.first_func_id()))
    }

    #[inline]
    pub(crate) fn row(&self, func: FuncId) -> Option<usize> {
        let index = func.0 as usize;
        let special = !func.0 as usize;
        if index < self.funcs.len() {
            Some(index)
        } else {
            (special < SPECIAL_ROWS.len()).then_some(self.funcs.len() + special)
        }
    }

    #[inline]
    pub(crate) fn stage(&self, func: FuncId) -> Option<usize> {
        self.row(func).map(|row| self.stage_of_row[row] as usize)
    }

    pub(crate) fn row_name(&self, row: usize) -> &str {
        self.funcs
            .get(row)
            .map_or_else(|| SPECIAL_ROWS[row - self.funcs.len()].1, |func| &func.name)
    }

    #[inline]
    pub(crate) fn outside_stage(&self) -> usize {
        self.row_of_stage.len() - 1
    }
}
