//! Describing a pipeline to the profiler.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::collect::{Description, FuncId, FuncSpec};
use crate::os::unique_id;
use crate::profile::{Counters, NestLine};

/// A piece of code whose trips are counted; see [`PipelineBuilder::tally`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TallyId(pub(crate) u32);

impl TallyId {
    /// The tally's place in the array behind [`Worker::tallies`](crate::Worker::tallies).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Collects the funcs of a [`Pipeline`].
#[derive(Debug)]
pub struct PipelineBuilder(Description);

impl PipelineBuilder {
    /// Adds a func. Funcs are numbered from 0 in the order added. A parent that is not an earlier
    /// func of this builder is ignored.
    pub fn func(&mut self, func: impl Into<FuncSpec>) -> FuncId {
        let mut func = func.into();
        let id = FuncId(self.0.funcs.len() as u32);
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

    /// Says in a few words how this code differs from other code for the same pipeline, such as by its
    /// instruction set. Each variant has a record of its own, and reports name it if there are several.
    pub fn variant(&mut self, variant: impl Into<String>) -> &mut Self {
        self.0.variant = variant.into();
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
        let description = Arc::new(self.0.finish());
        Pipeline { id: unique_id(), description, retained: Arc::default() }
    }
}

/// A set of funcs that run together. Its figures outlive it.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub(crate) id: u64,
    pub(crate) description: Arc<Description>,
    /// The bytes that it keeps between runs. Stores hold this weakly, and so learn when it is dropped.
    pub(crate) retained: Arc<AtomicU64>,
}

impl Pipeline {
    /// Starts describing a pipeline.
    pub fn builder(name: impl Into<String>) -> PipelineBuilder {
        PipelineBuilder(Description { name: name.into(), ..Description::default() })
    }

    /// The value that compiled code stores to [`Worker::slot`](crate::Worker::slot) to enter `func`.
    pub fn token(&self, func: FuncId) -> u32 {
        self.description.token(func)
    }

    /// Accounts memory that the pipeline keeps between runs: more if positive, less if negative.
    pub fn retain(&self, bytes: i64) {
        let add = |retained: u64| retained.saturating_add_signed(bytes);
        self.retained.update(Ordering::Relaxed, Ordering::Relaxed, add);
    }
}
