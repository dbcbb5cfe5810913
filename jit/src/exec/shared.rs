//! What all calls of a compiled pipeline share: its variants, and a workspace for each thread.
//!
//! Nothing here ever waits for a lock, so a fork at any moment leaves the child able to call it.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use once_cell::race::OnceBox;
use spin::mutex::SpinMutex;
use stagelight::internal::cores;

use super::block::Guards;
use super::block_pool::{CALLS_PER_EPOCH, Owner};
use super::scratch::Scratch;
use super::threads::thread_number;
use super::variant::Variant;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::lower::Options;
use crate::{Error, ErrorKind, Func, Param, Pipeline, Type};

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) pipeline: Pipeline,
    pub(super) outputs: Vec<Func>,
    pub(super) arguments: Arguments,
    /// The options of the first variant, which each call adapts to its buffers and to the profiler's
    /// state. This is `None` if the pipeline is interpreted.
    pub(super) options: Option<Options>,
    /// Owns the large blocks that this pipeline's buffers leave in the process's pool.
    pub(super) owner: Owner,
    guards: Guards,
    variants: OnceBox<VariantNode>,
    /// Their number is a power of two. Their locks are only ever tried, so nothing spins on them.
    workspaces: Box<[CachePadded<SpinMutex<Workspace>>]>,
}

/// A node of a linked list that only grows, and so needs no lock.
#[derive(Debug)]
struct VariantNode {
    variant: Arc<Variant>,
    next: OnceBox<VariantNode>,
}

/// What a thread keeps from one call to the next.
#[derive(Debug)]
pub(super) struct Workspace {
    pub(super) last_call: LastCall,
    pub(super) scratch: Scratch,
    /// How many calls have been made with this workspace. It wraps.
    calls: u32,
}

/// The arguments of the last call. If the next differs only in addresses, it needs no checks.
#[derive(Debug, Default)]
pub(super) struct LastCall {
    /// The arguments as compiled code reads them.
    pub(super) words: Vec<i64>,
    /// The variant whose checks `words` passed, if they did.
    pub(super) variant: Option<Arc<Variant>>,
    /// The size of the work, for the profiler.
    pub(super) size: u64,
}

impl Workspace {
    fn new(guards: Guards) -> Self {
        Self { last_call: LastCall::default(), scratch: Scratch::new(guards), calls: 0 }
    }

    /// Counts a finished call, so that large blocks that calls no longer need can expire.
    #[inline]
    pub(super) fn count_call(&mut self, owner: &Owner) {
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(CALLS_PER_EPOCH) {
            owner.end_epoch();
        }
    }
}

impl Shared {
    pub(super) fn new(
        pipeline: &Pipeline,
        outputs: &[Func],
        options: Option<Options>,
        guards: Guards,
    ) -> Self {
        let workspaces = (2 * cores() + 2).next_power_of_two();
        let workspace = |_| SpinMutex::new(Workspace::new(guards)).into();
        Self {
            pipeline: pipeline.clone(),
            outputs: outputs.to_vec(),
            arguments: Arguments::new(pipeline, outputs),
            options,
            owner: Owner::default(),
            guards,
            variants: OnceBox::new(),
            workspaces: (0..workspaces).map(workspace).collect(),
        }
    }

    /// The variants that have been compiled, oldest first.
    pub(super) fn variants(&self) -> impl Iterator<Item = &Arc<Variant>> {
        std::iter::successors(self.variants.get(), |node| node.next.get()).map(|node| &node.variant)
    }

    /// Returns the variant for `options`, and compiles it if there is none yet. Racing threads may
    /// each compile it, and one result is kept.
    pub(super) fn variant(&self, options: &Options) -> Result<Arc<Variant>> {
        if let Some(known) = self.variants().find(|known| known.options == *options) {
            return Ok(known.clone());
        }
        let variant = Arc::new(Variant::compile(&self.pipeline, &self.outputs, options)?);
        let new_node = || Box::new(VariantNode { variant: variant.clone(), next: OnceBox::new() });
        let mut node = self.variants.get_or_init(new_node);
        while node.variant.options != *options {
            node = node.next.get_or_init(new_node);
        }
        Ok(node.variant.clone())
    }

    /// Like [`variant`](Self::variant), but first sets `options` to the specializations that hold for the
    /// arguments in `words`. Makes room in `words` for the variant's plan.
    pub(super) fn specialized(
        &self,
        options: &mut Options,
        words: &mut Vec<i64>,
    ) -> Result<Arc<Variant>> {
        let has_expectations = |output: &Func| {
            self.pipeline
                .own_func(output.handle)
                .is_some_and(|def| def.schedule.expected.iter().any(Option::is_some))
        };
        if !self.pipeline.specializations.is_empty() || self.outputs.iter().any(has_expectations) {
            let any = self.variants().next().cloned().map_or_else(|| self.variant(options), Ok)?;
            options.holding = any.plan.holding(words);
        }
        let variant = self.variant(options)?;
        words.resize(words.len().max(variant.plan.words), 0);
        Ok(variant)
    }

    /// Returns the index of `param`, if it is this pipeline's and has the type `ty`.
    #[inline]
    pub(super) fn check_param(&self, param: Param, ty: Type) -> Result<usize> {
        match self.pipeline.own_param(param.handle) {
            Some(_) if param.ty == ty => Ok(param.handle.index),
            Some(own) => Err(ErrorKind::Argument.of(
                &own.name,
                format!("it is given a value of {ty}"),
                format!("pass {}", param.ty),
            )),
            None => Err(self.unknown("a parameter that is not one of this pipeline's")),
        }
    }

    /// The error for a call that names `what`.
    pub(super) fn unknown(&self, what: &str) -> Error {
        let cause = format!("the call names {what}");
        ErrorKind::Argument.of(&self.pipeline.name, cause, "check the call against `compile`")
    }

    /// Lends `work` a workspace: this thread's usual one, whose memory is warm in its cache, or else
    /// any that is free, or else a temporary one.
    #[inline]
    pub(super) fn with_workspace<R>(&self, work: impl FnOnce(&mut Workspace) -> R) -> R {
        let usual = thread_number();
        let mask = self.workspaces.len() - 1;
        let mut free =
            (usual..=usual + mask).find_map(|index| self.workspaces[index & mask].try_lock());
        let mut temporary = None;
        work(free.as_deref_mut().unwrap_or_else(|| temporary.insert(Workspace::new(self.guards))))
    }
}
