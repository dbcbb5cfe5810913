//! Runs other schedules of a pipeline on the arguments of an example call, within limits.
#![allow(unsafe_code)]

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use stagelight::internal::{SignalMask, cores};

use super::block::Guards;
use super::frame::Watch;
use super::{Call, Compiled, Threads};
use crate::arguments::KnownStrides;
use crate::buffer::Raw;
use crate::error::{Result, missing};
use crate::lower::Options;
use crate::scalar::Scalar;
use crate::target::Machine;
use crate::{ErrorKind, Func, Pipeline, Shape, Target, Type};

/// Where an output lies in a page affects the caches, so its stand-in lies in the same place.
const PAGE: usize = 4096;

/// The example's inputs, parameters and threads, with outputs of its own.
pub(crate) struct Rig<'a, 'call> {
    example: &'a Call<'call>,
    outputs: Vec<StandIn>,
    watch: Watch,
}

/// Memory for an output.
struct StandIn {
    bytes: Vec<u8>,
    /// The place in `bytes` of the first point.
    first: usize,
    shape: Shape,
    ty: Type,
}

impl StandIn {
    fn like(buffer: &Raw) -> Option<Self> {
        let size = buffer.ty().bytes() as usize;
        let reach = |sign: isize| -> usize {
            let dims = buffer.shape().dims().iter().filter(|dim| dim.stride.signum() == sign);
            dims.map(|dim| dim.extent.saturating_sub(1) * dim.stride.unsigned_abs() * size).sum()
        };
        let (before, length) = (reach(-1), reach(-1) + reach(1) + size + PAGE);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length).ok()?;
        bytes.resize(length, 0);
        let first = before + buffer.address().wrapping_sub(bytes.as_ptr().addr() + before) % PAGE;
        Some(Self { bytes, first, shape: buffer.shape().clone(), ty: buffer.ty() })
    }
}

impl<'a, 'call> Rig<'a, 'call> {
    /// `example` must be a call of `pipeline`'s algorithm. A run may use `most_bytes` of scratch memory.
    pub(crate) fn new(
        pipeline: &Pipeline,
        example: &'a Call<'call>,
        most_bytes: u64,
    ) -> Result<Self> {
        example.error.clone().map_or(Ok(()), Err)?;
        let own = &example.shared.pipeline;
        if own.inputs != pipeline.inputs || own.params.len() != pipeline.params.len() {
            let cause = "the example is a call of another pipeline";
            return Err(ErrorKind::Argument.of(
                &pipeline.name,
                cause,
                "compile this one to make it",
            ));
        }
        let mut outputs = Vec::new();
        for (buffer, argument) in example.buffers.iter().zip(&example.shared.arguments.buffers) {
            let role = if argument.output.is_some() { "output" } else { "input" };
            let buffer = buffer.as_ref().ok_or_else(|| missing(&argument.name, role))?;
            if argument.output.is_some() {
                let cause = "there is no memory for a second buffer like it";
                let refusal =
                    || ErrorKind::Allocation.of(&argument.name, cause, "tune at a smaller size");
                outputs.push(StandIn::like(buffer).ok_or_else(refusal)?);
            }
        }
        let threads = example.threads.map_or_else(cores, Threads::count) as u64;
        let most_bytes = [most_bytes - most_bytes / 4, most_bytes / 4 / threads];
        Ok(Self { example, outputs, watch: Watch { must_stop: AtomicU32::new(0), most_bytes } })
    }

    pub(crate) fn outputs(&self) -> &'a [Func] {
        &self.example.shared.outputs
    }

    /// The shape of each input, and then of each part of each output.
    pub(crate) fn shapes(&self) -> Vec<Shape> {
        self.example.buffers.iter().flatten().map(|buffer| buffer.shape().clone()).collect()
    }

    pub(crate) fn params(&self) -> &'a [Scalar] {
        &self.example.params
    }

    pub(crate) fn threads(&self) -> usize {
        self.example.threads.map_or_else(cores, Threads::count)
    }

    pub(crate) fn target(&self) -> Target {
        self.example
            .shared
            .options
            .as_ref()
            .map_or(Target::Host.resolve(), |it| it.addressing.machine.target)
    }

    /// Compiles `pipeline` for these arguments, as code that can be stopped.
    pub(crate) fn compile(&self, pipeline: &Pipeline) -> Result<Compiled> {
        let shapes = self.example.buffers.iter().map(|buffer| buffer.as_ref().map(Raw::shape));
        let usual = Options::new(pipeline, self.outputs(), Machine::new(self.target()));
        let options = Options { strides: KnownStrides::of(shapes), can_stop: true, ..usual };
        let compiled =
            pipeline.compile_on_demand(self.outputs(), options.clone(), Guards::default())?;
        compiled.0.variant(&options)?;
        Ok(compiled)
    }

    /// Returns the time that `runs` runs of `compiled` take, or `None` if they were stopped at `limit`.
    pub(crate) fn time(
        &mut self,
        compiled: &Compiled,
        runs: u32,
        limit: Duration,
    ) -> Result<Option<Duration>> {
        let (example, must_stop) = (self.example, &self.watch.must_stop);
        let mut call = compiled.call();
        (call.params, call.threads, call.watch) =
            (example.params.clone(), example.threads, &self.watch);
        let inputs = example.buffers.iter().flatten().take(example.shared.pipeline.inputs.len());
        // SAFETY: the example is borrowed for longer than `call` lives, so it cannot run meanwhile.
        let inputs = inputs.map(|buffer| unsafe { buffer.reborrow() });
        let outputs = self.outputs.iter_mut().map(|own| {
            let first = own.bytes.as_mut_ptr().wrapping_add(own.first);
            // SAFETY: the bytes reach as far each way as the example's buffer, whose points are distinct and
            // have the same alignment. They are zeros or earlier results, and are borrowed while `call` lives.
            unsafe { Raw::new(first, own.shape.clone(), own.ty, true) }
        });
        call.buffers = inputs.chain(outputs).map(Some).collect();

        must_stop.store(0, Relaxed);
        let (finished, waiting) = channel::<()>();
        let watchdog = move || {
            must_stop.store(
                (waiting.recv_timeout(limit) == Err(RecvTimeoutError::Timeout)).into(),
                Relaxed,
            )
        };
        let time = std::thread::scope(|scope| {
            let blocked = SignalMask::block_all();
            std::thread::Builder::new()
                .name("stagelight-tune".into())
                .spawn_scoped(scope, watchdog)
                .map_err(|error| {
                    let cause = format!("a thread cannot be started ({error})");
                    ErrorKind::Allocation.of(
                        &example.shared.pipeline.name,
                        cause,
                        "free some memory or threads",
                    )
                })?;
            drop(blocked);
            let (_finished, started) = (finished, Instant::now());
            (0..runs).take_while(|_| must_stop.load(Relaxed) == 0).try_for_each(|_| call.run())?;
            Ok(started.elapsed())
        })?;
        Ok((must_stop.load(Relaxed) == 0).then_some(time))
    }

    /// A hash of the outputs, in which all NaNs are alike. The outputs are then cleared.
    pub(crate) fn take_checksum(&mut self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for StandIn { bytes, first, ty, .. } in &mut self.outputs {
            let elements = &mut bytes[*first % ty.bytes() as usize..];
            if *ty == Type::F32 {
                let nans = elements
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .filter(|it| f32::from_ne_bytes(**it).is_nan());
                nans.for_each(|nan| *nan = f32::NAN.to_ne_bytes());
            } else if *ty == Type::F64 {
                let nans = elements
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .filter(|it| f64::from_ne_bytes(**it).is_nan());
                nans.for_each(|nan| *nan = f64::NAN.to_ne_bytes());
            }
            hasher.write(bytes);
            bytes.fill(0);
        }
        hasher.finish()
    }
}
