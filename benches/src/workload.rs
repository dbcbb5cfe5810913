//! The pipelines that the benchmarks time with Stagelight's JIT, and their buffers.

use std::time::Duration;

use stagelight_jit::{Buffer, Compiled, Func, Input, Pipeline, Target, Threads};
use stagelight_pipelines::{APPS, App, Buffers, Data, Definition, Tuning, test_card};

use crate::timing::seconds_each;

/// A pipeline with its buffers. Halide's version has the same name.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The pipeline's name.
    pub name: &'static str,
    /// The pipeline.
    pub definition: Definition,
    /// Its buffers.
    pub buffers: Buffers,
}

/// A pipeline that can be made for any size and target.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// Its name.
    pub name: &'static str,
    /// The usual width and height of its output.
    pub size: [u32; 2],
    source: Source,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    App(App),
    Own(Define),
}

/// Defines and schedules a pipeline, and makes buffers for an output of a size.
type Define = fn(&mut Pipeline, [usize; 2], Target) -> Parts;
/// Each input with its buffer, and the output with its own.
pub(crate) type Parts = (Vec<(Input, Data)>, (Func, Data));

/// A workload, compiled.
#[derive(Debug)]
pub struct Ours {
    definition: Definition,
    compiled: Compiled,
}

impl Workload {
    /// One of the ten pipelines, tuned for this processor, on a generated picture.
    pub fn of(app: &App, size: [u32; 2]) -> Self {
        Family::of(*app).workload(size, Target::Host)
    }
}

impl Family {
    pub(crate) const fn new(name: &'static str, size: [u32; 2], define: Define) -> Self {
        Self { name, size, source: Source::Own(define) }
    }

    fn of(app: App) -> Self {
        Self { name: app.name, size: app.size, source: Source::App(app) }
    }

    /// The ten pipelines of the command.
    pub fn ten() -> [Self; 10] {
        APPS.map(Self::of)
    }

    /// Every whole pipeline: the ten, the six, the further six and the last six.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::ten()
            .into_iter()
            .chain(crate::six::SIX)
            .chain(crate::further::FURTHER)
            .chain(crate::last::LAST)
    }

    /// The pipeline scheduled for `target`, with buffers for an output of `size`.
    pub fn workload(&self, size: [u32; 2], target: Target) -> Workload {
        let (definition, buffers) = match self.source {
            Source::App(app) => {
                (app.define_for(Tuning::Tuned, target), app.buffers(&test_card(size[0], size[1])))
            }
            Source::Own(define) => {
                let mut pipeline = Pipeline::new(self.name);
                let (inputs, (output, result)) =
                    define(&mut pipeline, size.map(|side| side as usize), target);
                let (inputs, given) = inputs.into_iter().unzip();
                (Definition { pipeline, inputs, output }, Buffers { inputs: given, output: result })
            }
        };
        Workload { name: self.name, definition, buffers }
    }
}

impl Ours {
    /// Compiles `definition`, with and without instrumentation.
    pub fn compile(definition: &Definition, target: Target) -> Self {
        let compiled = definition.pipeline.compile_for(&[definition.output], target).unwrap();
        compiled.prepare_profiling().unwrap();
        Self { definition: definition.clone(), compiled }
    }

    /// One run.
    pub fn run(&self, buffers: &mut Buffers, threads: &Threads) {
        self.definition.call(&self.compiled, buffers).threads(threads).run().unwrap();
    }

    /// Seconds for each run, over about `block`.
    pub fn time(&self, buffers: &mut Buffers, threads: &Threads, block: Duration) -> f64 {
        let mut call = self.definition.call(&self.compiled, buffers);
        call.threads(threads);
        seconds_each(block, || call.run().unwrap())
    }
}

/// A byte for each point, which looks like noise.
pub(crate) fn pattern(at: &[i32]) -> u8 {
    let factors = [31, 17, 101, 59];
    (at.iter().zip(factors).fold(0, |hash, (&at, factor)| hash ^ (at * factor)) % 251) as u8
}

pub(crate) fn bytes(extents: &[usize]) -> Data {
    Data::U8(Buffer::from_fn(extents, pattern))
}

pub(crate) fn signed_bytes(extents: &[usize]) -> Data {
    Data::I8(Buffer::from_fn(extents, |at| pattern(at) as i8))
}

/// A buffer of floats from 0 to 1, which look like noise.
pub(crate) fn floats(extents: &[usize]) -> Data {
    Data::F32(Buffer::from_fn(extents, |at| f32::from(pattern(at)) / 255.0))
}

/// The columns and rows of a tile of 32-bit sums that leaves enough registers for its operands.
pub(crate) fn tile_of_sums(target: Target) -> (u32, u32) {
    match target.lanes::<f32>() {
        16.. => (64, 6),
        8.. => (16, 6),
        _ => (8, 4),
    }
}

/// The widest target that this processor can run, even if [`Target::Host`] would not choose it.
pub fn widest() -> Target {
    Target::runnable().next().unwrap_or(Target::Host)
}
