//! Describing a pipeline to the profiler.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use crate::profile::{FuncDetails, FuncKind, NestLine};
use crate::sync::{AtomicU64, Ordering, unique_id};
use crate::{Counters, Profiler, Run};

/// A func of one [`Pipeline`], or one of the rows that every pipeline has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FuncId(pub(crate) u32);

/// The rows that follow a pipeline's own funcs. Their ids count down from -1.
pub(crate) const SPECIAL_ROWS: [(FuncKind, &str); 4] = [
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

/// A piece of code whose trips are counted; see [`PipelineBuilder::tally`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TallyId(pub(crate) u32);

impl TallyId {
    /// The tally's place in the array behind [`Worker::tallies`](crate::Worker::tallies).
    pub fn index(self) -> usize {
        self.0 as usize
    }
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

/// Everything fixed about a pipeline. A *row* is a func or a special row, by its place in a report;
/// a *stage* is a row without a parent, by its place among those.
#[derive(Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: String,
    pub(crate) fingerprint: u64,
    pub(crate) funcs: Vec<FuncSpec>,
    pub(crate) tallies: Vec<Vec<(FuncId, Counters)>>,
    pub(crate) loop_nest: Vec<NestLine>,
    pub(crate) stage_of_row: Vec<u32>,
    pub(crate) row_of_stage: Vec<usize>,
}

impl Description {
    /// Taken from the fingerprint, so that tokens are the same in every profiler and process.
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
        let (index, special) = (func.0 as usize, !func.0 as usize);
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

/// Collects the funcs of a [`Pipeline`].
#[derive(Debug)]
pub struct PipelineBuilder(Description);

impl PipelineBuilder {
    /// Adds a func. Funcs are numbered from 0 in the order added. A parent that is not an earlier
    /// func of this builder is ignored.
    pub fn func(&mut self, func: impl Into<FuncSpec>) -> FuncId {
        let (mut func, id) = (func.into(), FuncId(self.0.funcs.len() as u32));
        func.parent = func.parent.filter(|parent| parent.0 < id.0);
        self.0.funcs.push(func);
        id
    }

    /// Declares a piece of code by what its funcs do on each trip through it. The code then counts
    /// only its trips, with [`Worker::count`](crate::Worker::count), outside its loops.
    pub fn tally(&mut self, each_trip: impl IntoIterator<Item = (FuncId, Counters)>) -> TallyId {
        self.0.tallies.push(each_trip.into_iter().collect());
        TallyId(self.0.tallies.len() as u32 - 1)
    }

    /// Tells this pipeline from others with the same name and funcs: hash the algorithm and the
    /// schedule. Pipelines that are equal in all three share one record.
    pub fn fingerprint(&mut self, fingerprint: u64) -> &mut Self {
        self.0.fingerprint = fingerprint;
        self
    }

    /// Adds a line to the loop nest that reports annotate. `func` marks where that func starts.
    pub fn nest_line(&mut self, text: impl Into<String>, func: Option<FuncId>) -> &mut Self {
        let func = func.map(|func| func.0 as usize).filter(|&func| func < self.0.funcs.len());
        self.0.loop_nest.push(NestLine { text: text.into(), func });
        self
    }

    /// Finishes the description. This is cheap, and does not depend on any profiler.
    pub fn build(self) -> Pipeline {
        let mut description = self.0;
        let mut identity = fnv::FnvHasher::default();
        (&description.name, description.fingerprint).hash(&mut identity);
        description.funcs.iter().for_each(|func| (&func.name, func.parent).hash(&mut identity));
        description.fingerprint = identity.finish();

        let parents = description.funcs.iter().map(|func| func.parent);
        for (row, parent) in parents.chain(SPECIAL_ROWS.map(|_| None)).enumerate() {
            let stage = parent.map(|parent| description.stage_of_row[parent.0 as usize]);
            description.stage_of_row.push(stage.unwrap_or(description.row_of_stage.len() as u32));
            description.row_of_stage.extend(parent.is_none().then_some(row));
        }
        Pipeline { id: unique_id(), description: Arc::new(description), retained: Arc::default() }
    }
}

/// A set of funcs that run together. Its figures outlive it.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    /// Records hold this weakly, which also tells them when the pipeline is gone.
    pub(crate) retained: Arc<AtomicU64>,
}

impl Pipeline {
    /// Starts describing a pipeline.
    pub fn builder(name: impl Into<String>) -> PipelineBuilder {
        PipelineBuilder(Description { name: name.into(), ..Description::default() })
    }

    /// Starts a run under this thread's current profiler. It ends when dropped.
    #[inline]
    pub fn start(&self) -> Run<'_> {
        Run::start(self, FuncId::OUTSIDE)
    }

    /// Starts a run that is at once in the stage of `func`, which saves reading the clock.
    #[inline]
    pub fn start_in(&self, func: FuncId) -> Run<'_> {
        Run::start(self, func)
    }

    /// The value that compiled code stores to [`Worker::slot`](crate::Worker::slot) to enter `func`.
    pub fn token(&self, func: FuncId) -> u32 {
        self.description.token(func)
    }

    /// Tells the current profiler that compiling the pipeline took `time`. It also gets ready for a run
    /// on this thread, so that the first is not held up.
    pub fn compiled_in(&self, time: Duration) {
        let profiler = Profiler::current();
        if profiler.is_enabled() {
            profiler.state().books().add_compilation(self, time);
            crate::run::prepare(self, profiler.state());
        }
    }

    /// Accounts memory that the pipeline keeps between runs: more if positive, less if negative.
    pub fn retain(&self, bytes: i64) {
        let add = |retained: u64| Some(retained.saturating_add_signed(bytes));
        let _ = self.retained.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }
}
