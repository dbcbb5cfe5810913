//! What all calls of a compiled pipeline share: its variants, and a workspace for each thread.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crossbeam_utils::CachePadded;
use spin::mutex::SpinMutex;

use super::block::Guard;
use super::scratch::Scratch;
use super::threads::cores;
use super::variant::Variant;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::lower::Options;
use crate::{Func, Pipeline};

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) pipeline: Pipeline,
    pub(super) outputs: Vec<Func>,
    pub(super) arguments: Arguments,
    /// What the first variant is compiled for, from which the others differ as calls need. The
    /// interpreter has none.
    pub(super) options: Option<Options>,
    guard: Option<Guard>,
    variants: Mutex<Vec<Arc<Variant>>>,
    /// Their number is a power of two. Their locks are only ever tried, so nothing spins on them.
    workspaces: Box<[CachePadded<SpinMutex<Workspace>>]>,
    /// Scratch bytes over all workspaces.
    scratch_bytes: Arc<AtomicUsize>,
}

/// What a thread keeps from one run to the next.
#[derive(Debug)]
pub(super) struct Workspace {
    pub(super) prepared: Prepared,
    pub(super) scratch: Scratch,
}

/// The words of a thread's last call. While only addresses change, nothing is checked again.
#[derive(Debug, Default)]
pub(super) struct Prepared {
    pub(super) words: Vec<i64>,
    /// `None` unless `words` passed this variant's checks.
    pub(super) variant: Option<Arc<Variant>>,
}

impl Shared {
    pub(super) fn new(
        pipeline: &Pipeline,
        outputs: &[Func],
        options: Option<Options>,
        guard: Option<Guard>,
    ) -> Self {
        let mut shared = Self {
            pipeline: pipeline.clone(),
            outputs: outputs.to_vec(),
            arguments: Arguments::new(pipeline, outputs),
            options,
            guard,
            variants: Mutex::default(),
            workspaces: Box::default(),
            scratch_bytes: Arc::default(),
        };
        let count = (2 * cores() + 2).next_power_of_two();
        shared.workspaces =
            (0..count).map(|_| SpinMutex::new(shared.new_workspace()).into()).collect();
        shared
    }

    fn new_workspace(&self) -> Workspace {
        Workspace {
            prepared: Prepared::default(),
            scratch: Scratch::new(self.scratch_bytes.clone(), self.guard),
        }
    }

    pub(super) fn variants(&self) -> MutexGuard<'_, Vec<Arc<Variant>>> {
        self.variants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No lock is held while compiling, so racing threads may both compile; one result is kept.
    pub(super) fn variant(&self, options: &Options) -> Result<Arc<Variant>> {
        let find = |variants: &[Arc<Variant>]| {
            variants.iter().find(|variant| variant.options == *options).cloned()
        };
        if let Some(variant) = find(&self.variants()) {
            return Ok(variant);
        }
        let variant = Arc::new(Variant::compile(&self.pipeline, &self.outputs, options)?);
        let mut variants = self.variants();
        Ok(find(&variants).unwrap_or_else(|| variants.push_mut(variant).clone()))
    }

    /// Lends `work` this thread's usual workspace, whose memory is warm in its cache, or any that is free.
    #[inline]
    pub(super) fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let (own, last) = (THREAD.with(|&thread| thread), self.workspaces.len() - 1);
        let mut free =
            (own..=own + last).find_map(|place| self.workspaces[place & last].try_lock());
        let mut new = None;
        work(free.as_deref_mut().unwrap_or_else(|| new.insert(self.new_workspace())))
    }
}
