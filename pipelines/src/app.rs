//! What the pipelines have in common, so that tools can run any of them.

use image::DynamicImage;
use stagelight_jit::{Buffer, Call, Compiled, Func, Input, Pipeline, Sizes, Target};

/// Roughly the most memory that the buffers of any pipeline take, at its [`App::max_pixels`].
const MAX_BYTES: u64 = 4 << 30;

/// Which schedule to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    /// Stage after stage over the whole picture, scalar and serial.
    Naive,
    /// Tiled, vectorised and parallel.
    Tuned,
}

/// A pipeline, with the functions that turn a picture into its inputs and its output into a picture.
#[derive(Clone, Copy, Debug)]
pub struct App {
    /// Its name.
    pub name: &'static str,
    /// What it does, in a line.
    pub about: &'static str,
    /// The width and height that it is usually measured at.
    pub size: [u32; 2],
    /// The most pixels that it takes, which keeps its buffers to a few gigabytes.
    pub max_pixels: u64,
    pub(crate) define: fn(Tuning, Target) -> Definition,
    pub(crate) buffers: fn(&DynamicImage) -> Buffers,
    pub(crate) picture: fn(&Data) -> DynamicImage,
}

/// An algorithm and a schedule, ready to compile.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The pipeline.
    pub pipeline: Pipeline,
    /// Its inputs, in the order of [`Buffers::inputs`].
    pub inputs: Vec<Input>,
    /// Its output.
    pub output: Func,
}

/// The buffers for one call.
#[derive(Clone, Debug)]
pub struct Buffers {
    /// The buffers that the pipeline reads.
    pub inputs: Vec<Data>,
    /// The buffer that the pipeline writes.
    pub output: Data,
}

/// A buffer of one of the types that the pipelines use.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each holds the type of the same name")]
pub enum Data {
    U8(Buffer<u8>),
    I8(Buffer<i8>),
    U16(Buffer<u16>),
    I32(Buffer<i32>),
    F32(Buffer<f32>),
}

/// Evaluates `$body` with `$buffer` bound to whichever buffer `$data` holds.
#[doc(hidden)]
#[macro_export]
macro_rules! with_buffer {
    ($data:expr, $buffer:ident => $body:expr) => {
        match $data {
            $crate::Data::U8($buffer) => $body,
            $crate::Data::I8($buffer) => $body,
            $crate::Data::U16($buffer) => $body,
            $crate::Data::I32($buffer) => $body,
            $crate::Data::F32($buffer) => $body,
        }
    };
}

impl App {
    /// The pipeline called `name`.
    pub fn named(name: &str) -> Option<Self> {
        crate::APPS.into_iter().find(|app| app.name == name)
    }

    /// Roughly the most memory that [`buffers`](Self::buffers) takes for each pixel of a large picture.
    pub fn bytes_per_pixel(&self) -> u64 {
        MAX_BYTES / self.max_pixels
    }

    /// Defines the algorithm, with a schedule for this processor.
    pub fn define(&self, tuning: Tuning) -> Definition {
        self.define_for(tuning, Target::Host)
    }

    /// Defines the algorithm, which is the same for every target, with a schedule for `target`.
    pub fn define_for(&self, tuning: Tuning, target: Target) -> Definition {
        (self.define)(tuning, target)
    }

    /// Inputs made from `picture`, and a blank output of the same size.
    pub fn buffers(&self, picture: &DynamicImage) -> Buffers {
        (self.buffers)(picture)
    }

    /// Like [`buffers`](Self::buffers), for raw sensor data in which `white_level` stands for white.
    /// Returns `None` unless this is `camera_pipe`, `picture` is 16-bit grey and the level is above 0.
    pub fn raw_buffers(&self, picture: &DynamicImage, white_level: u16) -> Option<Buffers> {
        let takes_raw = self.name == crate::camera_pipe::APP.name && white_level > 0;
        let raw = picture.as_luma16().filter(|_| takes_raw)?;
        Some(crate::sensor::from_raw(raw, white_level))
    }

    /// The output as a picture with 16 bits a channel.
    pub fn picture(&self, output: &Data) -> DynamicImage {
        (self.picture)(output)
    }
}

impl Definition {
    /// A call of `compiled`, which must come from this definition, on `buffers`.
    pub fn call<'a>(&self, compiled: &'a Compiled, buffers: &'a mut Buffers) -> Call<'a> {
        let mut call = compiled.call();
        for (&input, data) in self.inputs.iter().zip(&buffers.inputs) {
            with_buffer!(data, buffer => call.input(input, buffer));
        }
        with_buffer!(&mut buffers.output, buffer => call.output(self.output, buffer));
        call
    }

    /// The sizes of `buffers`, for [`Pipeline::autoschedule`].
    pub fn sizes(&self, buffers: &Buffers) -> Sizes {
        let extents = |data: &Data| {
            Vec::from_iter(
                with_buffer!(data, buffer => buffer.shape().dims()).iter().map(|dim| dim.extent),
            )
        };
        let inputs = self.inputs.iter().zip(&buffers.inputs);
        inputs.fold(Sizes::new(self.output, &extents(&buffers.output)), |sizes, (&input, data)| {
            sizes.input(input, &extents(data))
        })
    }
}

impl Buffers {
    /// Makes the buffers for a pipeline whose output has the shape and type of its one input.
    pub(crate) fn like(input: Data) -> Self {
        let mut output = input.clone();
        with_buffer!(&mut output, buffer => buffer.as_mut_slice().fill(Default::default()));
        Self { output, inputs: vec![input] }
    }
}

impl Data {
    /// The elements as they lie in memory. An `i32` beyond ±2²⁴ is rounded.
    pub fn values(&self) -> Box<dyn Iterator<Item = f32> + '_> {
        fn widened<T: Copy + Into<f64>>(elements: &[T]) -> Box<dyn Iterator<Item = f32> + '_> {
            Box::new(elements.iter().map(|&element| element.into() as f32))
        }
        with_buffer!(self, buffer => widened(buffer.as_slice()))
    }
}
