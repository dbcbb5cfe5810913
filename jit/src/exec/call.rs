//! One call: its arguments, their checks, and the run.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use smallvec::SmallVec;
use stagelight::internal::{DefaultFloatMode, SignalMask};

use super::frame::{self, Watch};
use super::shared::{LastCall, Shared};
use super::stack::on_deep_stack;
use super::threads::Threads;
use super::variant::Variant;
use crate::arguments::{KnownStrides, words_of};
use crate::bounds::plan::Fit;
use crate::buffer::Raw;
use crate::error::{Result, missing};
use crate::interpret::Interpreter;
use crate::lower::Options;
use crate::scalar::Scalar;
use crate::{Element, Error, ErrorKind, Func, Input, Param, Takes, View, ViewMut};

/// The arguments of a call. The outputs' regions decide what is computed.
///
/// A mistake in an argument is kept, and [`run`](Self::run) returns it. A call can be run many times.
#[derive(Debug)]
pub struct Call<'a> {
    pub(super) shared: &'a Shared,
    /// In the order of [`Arguments::buffers`](crate::arguments::Arguments). They are borrowed for `'a`.
    pub(super) buffers: SmallVec<Option<Raw>, 3>,
    pub(super) params: SmallVec<Scalar, 4>,
    pub(super) threads: Option<&'a Threads>,
    pub(super) watch: &'a Watch,
    tag: Option<String>,
    /// The first mistake in the arguments.
    pub(super) error: Option<Error>,
    /// Makes the type invariant in `'a`, so that no buffer can be borrowed for less than all of it.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(shared: &'a Shared) -> Self {
        let mut call = Self {
            shared,
            buffers: SmallVec::new(),
            params: SmallVec::new(),
            threads: None,
            watch: &frame::UNWATCHED,
            tag: None,
            error: None,
            borrows: PhantomData,
        };
        call.buffers.resize_with(shared.arguments.buffers.len(), || None);
        call.params.extend(shared.pipeline.params.iter().map(|param| param.default));
        call
    }

    /// Gives the buffer for an input: a [`Buffer`](crate::Buffer), a slice, or anything else that
    /// converts to a [`View`].
    #[inline]
    pub fn input<T: Element>(
        &mut self,
        input: impl Takes<Input, T>,
        buffer: impl Into<View<'a, T>>,
    ) -> &mut Self {
        let input: Input = input.into();
        let index = self.shared.pipeline.own_input(input.handle).map(|_| input.handle.index);
        self.set_buffer(
            index,
            buffer.into().into_raw(),
            "an input that is not one of this pipeline's",
        )
    }

    /// Gives the buffer for an output. For a tuple, call this once for each part, in order.
    #[inline]
    pub fn output<T: Element>(
        &mut self,
        func: Func,
        buffer: impl Into<ViewMut<'a, T>>,
    ) -> &mut Self {
        let parts = || self.shared.arguments.of_output(func);
        // This is the first part that has no buffer. A func that is no tuple may be given a new one.
        let index = parts()
            .find(|&part| self.buffers[part].is_none())
            .or(parts().next().filter(|_| parts().count() == 1));
        self.set_buffer(
            index,
            buffer.into().into_raw(),
            "a func that it was not compiled to output, or too many parts of one",
        )
    }

    /// Stores the buffer argument at `index`. Without an index, the error says that the call names
    /// `unknown`.
    #[inline]
    fn set_buffer(&mut self, index: Option<usize>, buffer: Raw, unknown: &str) -> &mut Self {
        match index.map(|index| (index, &self.shared.arguments.buffers[index])) {
            Some((index, wanted))
                if (wanted.ty, wanted.dimensions) == (buffer.ty(), buffer.shape().dims().len()) =>
            {
                self.buffers[index] = Some(buffer)
            }
            Some((_, wanted)) => {
                let cause = format!(
                    "its buffer has {} dimensions of {}",
                    buffer.shape().dims().len(),
                    buffer.ty()
                );
                self.refuse(
                    &wanted.name,
                    cause,
                    format!("pass {} dimensions of {}", wanted.dimensions, wanted.ty),
                );
            }
            None => drop(self.error.get_or_insert_with(|| self.shared.unknown(unknown))),
        }
        self
    }

    #[cold]
    fn refuse(&mut self, subject: &str, cause: String, mend: String) {
        self.error.get_or_insert_with(|| ErrorKind::Argument.of(subject, cause, mend));
    }

    /// Sets a parameter, which otherwise has its default.
    pub fn param<T: Element>(&mut self, param: impl Takes<Param, T>, value: T) -> &mut Self {
        let param: Param = param.into();
        match self.shared.check_param(param, T::TYPE) {
            Ok(index) => self.params[index].word = value.into_word(),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self
    }

    /// Runs parallel loops on `threads`, rather than on one thread for each core.
    pub fn threads(&mut self, threads: &'a Threads) -> &mut Self {
        self.threads = Some(threads);
        self
    }

    /// Names the run in the report, if it is among the slowest.
    pub fn tag(&mut self, tag: impl std::fmt::Display) -> &mut Self {
        self.tag = stagelight::is_enabled().then(|| tag.to_string());
        self
    }

    /// Computes the outputs. Compiled code needs a buffer for every input of the pipeline, and if it
    /// refuses a call, nothing has been written.
    ///
    /// Floats are computed in IEEE 754's default mode, whatever mode this thread is in.
    pub fn run(&mut self) -> Result<(), Error> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let Some(options) = &self.shared.options else { return self.interpret() };
        let _float_mode = DefaultFloatMode::enter();
        let outcome = self.shared.with_workspace(|workspace| {
            self.prepare(options, &mut workspace.last_call)?;
            let LastCall { words, variant: Some(variant), size } = &workspace.last_call else {
                return Ok(Ok(()));
            };
            let scratch = &mut workspace.scratch;
            let label = frame::Label { tag: self.tag.as_deref(), size: *size };
            // SAFETY: the words have passed the variant's plan, but for changes to addresses and to
            // parameters that the plan does not read. The call borrows their buffers.
            let outcome = unsafe {
                frame::run(self.shared, variant, words, scratch, (self.threads, self.watch), label)
            };
            workspace.count_call(&self.shared.owner);
            Ok(outcome)
        });
        outcome?.map_err(|failure| match failure {
            frame::Failure::Error(error) => error,
            frame::Failure::Panic(panic) => std::panic::resume_unwind(panic),
        })
    }

    /// Puts the checked arguments in `last_call`, with the code to run unless there is nothing to compute.
    #[inline]
    fn prepare(&self, options: &Options, last_call: &mut LastCall) -> Result<()> {
        let arguments = &self.shared.arguments;
        let is_profiled = stagelight::is_enabled();
        let words = &mut last_call.words;
        let mut variant = last_call.variant.take();
        words.resize(words.len().max(arguments.names.len()), 0);
        // The last call's checks still hold if the shapes and the parameters that they read are equal.
        let mut is_same = variant.as_ref().is_some_and(|variant| {
            variant.rows.is_some() == is_profiled
                && variant
                    .plan
                    .params
                    .iter()
                    .all(|&param| words[param] == self.params[param].word as i64)
        });
        words.iter_mut().zip(&self.params).for_each(|(word, param)| *word = param.word as i64);
        for (buffer, argument) in self.buffers.iter().zip(&arguments.buffers) {
            let buffer = buffer.as_ref().ok_or_else(|| {
                missing(&argument.name, if argument.output.is_some() { "output" } else { "input" })
            })?;
            words[argument.first_word] = buffer.address() as i64;
            for (dim, old) in buffer.shape().dims().iter().zip(argument.dims_in(words)) {
                let new = words_of(dim);
                // Comparing the arrays whole would use a wide load, which stalls until the narrow
                // stores that built `new` have finished.
                for (old, new) in old.iter_mut().zip(new) {
                    is_same &= std::mem::replace(old, new) == new;
                }
            }
        }
        if !is_same {
            variant = self.check(options, words, is_profiled)?;
            last_call.size = self.size();
        }
        last_call.variant = variant;
        Ok(())
    }

    /// The points in the largest output. A reduction's work follows its inputs, so those count too if
    /// the pipeline has any.
    fn size(&self) -> u64 {
        let has_reductions = !self.shared.pipeline.domains.is_empty();
        let buffers = self.buffers.iter().flatten().zip(&self.shared.arguments.buffers);
        let points = |buffer: &Raw| {
            buffer.shape().dims().iter().map(|dim| dim.extent as u64).fold(1, u64::saturating_mul)
        };
        let counted = buffers.filter(|(_, argument)| has_reductions || argument.output.is_some());
        counted.map(|(buffer, _)| points(buffer)).max().unwrap_or(0)
    }

    /// Checks the arguments, and returns the variant that suits them, compiling it if need be. Returns
    /// `None` if all outputs are empty.
    #[cold]
    fn check(
        &self,
        options: &Options,
        words: &mut Vec<i64>,
        is_profiled: bool,
    ) -> Result<Option<Arc<Variant>>> {
        let buffers = || self.buffers.iter().flatten().zip(&self.shared.arguments.buffers);
        let outputs = || buffers().filter(|(_, argument)| argument.output.is_some());
        if outputs().all(|(buffer, _)| buffer.shape().is_empty()) {
            return Ok(None);
        }
        if let Some((_, argument)) = outputs().find(|(buffer, _)| buffer.shape().is_empty()) {
            return Err(ErrorKind::Argument.of(
                &argument.name,
                "its buffer is empty while other outputs are not",
                "give it at least one point",
            ));
        }
        buffers().try_for_each(|(_, argument)| argument.check_coordinates(words))?;
        let strides =
            KnownStrides::of(self.buffers.iter().map(|buffer| buffer.as_ref().map(Raw::shape)));
        let mut options = Options { strides, is_profiled, ..*options };
        loop {
            let variant = self.shared.specialized(&mut options, words)?;
            match variant.plan.run(words)? {
                Fit::Good => return Ok(Some(variant)),
                Fit::BuffersTooLarge => options.addressing.has_small_buffers = false,
            }
        }
    }

    fn interpret(&mut self) -> Result<()> {
        let shared = self.shared;
        let params = &self.params;
        // The interpreter's thread blocks signals, and a process that an extern func starts would
        // inherit that.
        let has_externs = shared.pipeline.funcs.iter().any(|def| def.external.is_some());
        let signals = has_externs.then(SignalMask::current);
        let (inputs, outputs) = self.buffers.split_at_mut(shared.pipeline.inputs.len());
        on_deep_stack(&shared.pipeline.name, || {
            let _signals = signals.as_ref().map(SignalMask::apply);
            let inputs: Vec<Option<&Raw>> = inputs.iter().map(Option::as_ref).collect();
            let mut interpreter = Interpreter::new(&shared.pipeline, &inputs, params);
            outputs.iter_mut().zip(&shared.arguments.buffers[inputs.len()..]).try_for_each(
                |(buffer, argument)| {
                    let ((func, part), buffer) = argument
                        .output
                        .zip(buffer.as_mut())
                        .ok_or_else(|| missing(&argument.name, "output"))?;
                    interpreter.fill(func.handle.index, part, buffer)
                },
            )
        })
    }
}
