//! A pipeline that can be called, and its variants.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crossbeam_utils::CachePadded;
use stagelight::{Profiler, Span};

use super::call::Prepared;
use super::extern_stage::ExternStage;
use super::scratch::Scratch;
use super::threads::History;
use super::{Call, cores, on_deep_stack};
use crate::codegen::{self, Code};
use crate::error::Result;
use crate::lower::{self, Arguments, KnownStrides, Lowered, Plan, Rows};
use crate::{Error, Func, MachineCode, Pipeline, Target};

/// A pipeline as machine code. It serves any sizes and parameters, from any number of threads at once.
///
/// There is a variant of the code for each combination of profiling and buffer layout (planar,
/// interleaved or otherwise) that calls have needed. Clones share them, and the scratch memory that is
/// kept between runs; dropping the last gives both back.
#[derive(Clone, Debug)]
pub struct Compiled(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) pipeline: Pipeline,
    pub(super) outputs: Vec<Func>,
    pub(super) arguments: Arguments,
    /// `None` for the interpreter.
    pub(super) target: Option<Target>,
    variants: Mutex<Vec<Arc<Variant>>>,
    desks: Box<[CachePadded<Mutex<Desk>>]>,
    /// Scratch bytes over all desks.
    scratch_bytes: Arc<AtomicUsize>,
}

#[derive(Debug)]
pub(super) struct Variant {
    strides: KnownStrides,
    pub(super) code: Code,
    pub(super) plan: Plan,
    pub(super) rows: Option<Rows>,
    /// Each buffer's name.
    pub(super) buffers: Vec<String>,
    /// By the number that the code knows each func by.
    pub(super) externs: Vec<Option<ExternStage>>,
    pub(super) has_externs: bool,
    /// For each function's parallel loop.
    pub(super) histories: Vec<History>,
}

/// What a thread keeps from one run to the next.
#[derive(Debug)]
pub(super) struct Desk {
    pub(super) prepared: Prepared,
    pub(super) scratch: Scratch,
}

impl Pipeline {
    /// Compiles what `outputs` need, for this processor. The code is instrumented if profiling is on.
    pub fn compile(&self, outputs: &[Func]) -> Result<Compiled, Error> {
        self.compile_for(outputs, Target::Host)
    }

    /// Compiles for a target that this processor can run.
    pub fn compile_for(&self, outputs: &[Func], target: Target) -> Result<Compiled, Error> {
        let compiled = Compiled::new(self, outputs, Some(target));
        compiled
            .0
            .variant(&KnownStrides::planar(&compiled.0.arguments), stagelight::is_enabled())?;
        Ok(compiled)
    }

    /// Something to call that interprets the algorithm instead, ignoring the schedule. It is very
    /// slow, and is what compiled code must equal bit for bit, but for the sign and payload of NaNs.
    /// It finds a missing or small input only on reading it, when some points may have been written.
    pub fn interpreter(&self, outputs: &[Func]) -> Result<Compiled, Error> {
        self.check(outputs)?;
        Ok(Compiled::new(self, outputs, None))
    }

    /// The loops that the schedule makes, as indented text.
    pub fn loop_nest(&self, outputs: &[Func]) -> Result<String, Error> {
        on_deep_stack(&self.name, || lower::loop_nest(self, outputs))
    }

    /// The program as text once its loops are built, and after each later pass, with that step's name.
    pub fn lowering(&self, outputs: &[Func]) -> Result<Vec<(&'static str, String)>, Error> {
        let mut steps = Vec::new();
        self.inspect(outputs, Some(&mut |pass, text| steps.push((pass, text))), |_| Ok(()))?;
        Ok(steps)
    }

    /// The code for any target, instrumented if profiling is on, without making it runnable.
    pub fn machine_code(
        &self,
        outputs: &[Func],
        target: Target,
    ) -> Result<Vec<MachineCode>, Error> {
        self.inspect(outputs, None, |mut lowered| {
            codegen::machine_code(&mut lowered, &self.name, target, cores())
        })
    }

    fn inspect<T: Send>(
        &self,
        outputs: &[Func],
        trace: lower::Trace<'_>,
        look: impl FnOnce(Lowered) -> Result<T> + Send,
    ) -> Result<T> {
        let strides = KnownStrides::planar(&Arguments::new(self, outputs));
        let profiled = stagelight::is_enabled();
        on_deep_stack(&self.name, || look(lower::lower(self, outputs, &strides, profiled, trace)?))
    }
}

impl Compiled {
    fn new(pipeline: &Pipeline, outputs: &[Func], target: Option<Target>) -> Self {
        let scratch_bytes = Arc::<AtomicUsize>::default();
        let desks =
            (0..2 * cores() + 2).map(|_| Mutex::new(Desk::new(&scratch_bytes)).into()).collect();
        let (arguments, outputs) = (Arguments::new(pipeline, outputs), outputs.to_vec());
        Self(Arc::new(Shared {
            pipeline: pipeline.clone(),
            outputs,
            arguments,
            target,
            variants: Mutex::default(),
            desks,
            scratch_bytes,
        }))
    }

    /// Starts a call: give it buffers and parameters, then [`run`](Call::run) it.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call::new(&self.0)
    }

    /// Compiles the instrumented code now, so that turning profiling on later delays no call.
    pub fn prepare_profiling(&self) -> Result<(), Error> {
        let strides: Vec<KnownStrides> =
            self.0.variants().iter().map(|variant| variant.strides.clone()).collect();
        strides.iter().try_for_each(|strides| self.0.variant(strides, true).map(drop))
    }
}

impl Desk {
    fn new(scratch_bytes: &Arc<AtomicUsize>) -> Self {
        Self { prepared: Prepared::default(), scratch: Scratch::new(scratch_bytes.clone()) }
    }
}

impl Shared {
    fn variants(&self) -> MutexGuard<'_, Vec<Arc<Variant>>> {
        self.variants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// No lock is held while compiling, so racing threads may both compile; one result is kept.
    pub(super) fn variant(&self, strides: &KnownStrides, profiled: bool) -> Result<Arc<Variant>> {
        let find = |variants: &[Arc<Variant>]| {
            variants
                .iter()
                .find(|variant| variant.strides == *strides && variant.rows.is_some() == profiled)
                .cloned()
        };
        if let Some(variant) = find(&self.variants()) {
            return Ok(variant);
        }
        let (name, started) = (&self.pipeline.name, Instant::now());
        let _span = Profiler::current().keeps_timeline().then(|| Span::start(name, "compile"));
        let variant = on_deep_stack(name, || {
            let mut lowered = lower::lower(&self.pipeline, &self.outputs, strides, profiled, None)?;
            let code =
                codegen::generate(&mut lowered, name, self.target.unwrap_or_default(), cores())?;
            let Lowered { plan, rows, buffers, sources, .. } = lowered;
            let buffers = buffers.into_iter().map(|buffer| buffer.name).collect();
            let externs =
                Vec::from_iter(sources.iter().map(|&func| ExternStage::of(&self.pipeline, func)));
            Ok(Arc::new(Variant {
                strides: strides.clone(),
                histories: code.functions.iter().map(|_| History::default()).collect(),
                code,
                plan,
                rows,
                buffers,
                has_externs: externs.iter().any(Option::is_some),
                externs,
            }))
        })?;
        variant.rows.iter().for_each(|rows| rows.pipeline.compiled_in(started.elapsed()));
        let mut variants = self.variants();
        Ok(find(&variants).unwrap_or_else(|| variants.push_mut(variant).clone()))
    }

    /// Lends `work` this thread's usual desk, whose memory is warm in its cache, or any that is free.
    #[inline]
    pub(super) fn with_desk<R>(&self, work: impl FnOnce(&mut Desk) -> R) -> R {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let (before, from_own) =
            self.desks.split_at(THREAD.with(|&thread| thread % self.desks.len()));
        match from_own.iter().chain(before).find_map(|desk| desk.try_lock().ok()) {
            Some(mut desk) => work(&mut desk),
            None => work(&mut Desk::new(&self.scratch_bytes)),
        }
    }
}
