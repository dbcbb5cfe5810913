//! The array of 64-bit words through which a call passes everything to compiled code.
//!
//! Parameters come first. Then each buffer (inputs, then each part of each output) has its address,
//! and for each dimension its first coordinate, last coordinate and stride. The regions and counts
//! that a [`Plan`](crate::bounds::plan::Plan) works out follow.

use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Op};
use crate::{Dim, ErrorKind, Func, Pipeline, Shape, Type, limits};

/// Strides up to this are compiled in, so that interleaved buffers use shuffles.
const MAX_KNOWN_STRIDE: isize = 4;
/// A small stride in the second dimension gets its own variant of the code only if that dimension
/// is at least this long.
const MIN_KNOWN_EXTENT: usize = 8;
const WORDS_PER_DIMENSION: usize = 3;

/// A buffer that the caller passes: an input, or one part of an output.
#[derive(Clone, Debug)]
pub(crate) struct BufferArgument {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) dimensions: usize,
    /// The index of the word that holds its address.
    pub(crate) first_word: usize,
    /// The output func and the part of it that the buffer holds, or `None` for an input.
    pub(crate) output: Option<(Func, usize)>,
}

/// A dimension's first coordinate, last coordinate and stride.
type DimensionWords = [i64; WORDS_PER_DIMENSION];

#[inline]
pub(crate) fn words_of(dim: &Dim) -> DimensionWords {
    [dim.min.into(), i64::from(dim.min) + dim.extent.min(1 << 32) as i64 - 1, dim.stride as i64]
}

impl BufferArgument {
    /// Checks that this buffer's coordinates in a call's `words` are within the limit.
    pub(crate) fn check_coordinates(&self, words: &mut [i64]) -> Result<()> {
        let mut ends = self.dims_in(words).iter().flat_map(|dim| &dim[..2]);
        if ends.all(|end| end.abs() <= limits::COORDINATE) {
            return Ok(());
        }
        let cause = format!("its buffer has coordinates past ±{}", limits::COORDINATE);
        Err(ErrorKind::Overflow.of(&self.name, cause, "move its origin, or split it up"))
    }

    /// The index of a dimension's first word.
    #[inline]
    fn word_of(&self, dimension: usize) -> usize {
        self.first_word + 1 + WORDS_PER_DIMENSION * dimension
    }

    /// The part of a call's `words` that describes this buffer's dimensions.
    #[inline]
    pub(crate) fn dims_in<'w>(&self, words: &'w mut [i64]) -> &'w mut [DimensionWords] {
        words[self.word_of(0)..self.word_of(self.dimensions)].as_chunks_mut().0
    }
}

/// The layout of the words that a call passes.
#[derive(Clone, Debug)]
pub(crate) struct Arguments {
    pub(crate) buffers: Vec<BufferArgument>,
    /// The name of each word, for printing the IR. Its length is the number of words.
    pub(crate) names: Vec<String>,
}

/// For each buffer and dimension, the stride that code is compiled for, or 0 for any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KnownStrides(Vec<[i8; limits::DIMENSIONS]>);

impl KnownStrides {
    /// The strides for when every buffer is dense in its first dimension.
    pub(crate) fn planar(arguments: &Arguments) -> Self {
        Self::of(arguments.buffers.iter().map(|_| None))
    }

    /// The names of the buffers that have another layout.
    pub(crate) fn not_planar<'a>(&self, arguments: &'a Arguments) -> impl Iterator<Item = &'a str> {
        let layouts = self.0.iter().zip(Self::planar(arguments).0).zip(&arguments.buffers);
        layouts.filter(|((own, planar), _)| *own != planar).map(|(_, buffer)| &*buffer.name)
    }

    /// Chooses the strides to compile in for buffers of these shapes. A missing shape counts as
    /// planar.
    pub(crate) fn of<'a>(shapes: impl Iterator<Item = Option<&'a Shape>>) -> Self {
        let known = |shape: Option<&Shape>| {
            let mut strides = std::array::from_fn(|dimension| i8::from(dimension == 0));
            let dims = shape.map_or(&[][..], Shape::dims);
            let is_small = |dim: &Dim| dim.stride.unsigned_abs() <= MAX_KNOWN_STRIDE as usize;
            // With one coordinate a stride is never used, so any code will do.
            let is_strided =
                dims.first().is_some_and(|first| first.extent > 1 && first.stride != 1);
            let has_channels_first = dims
                .get(1)
                .is_some_and(|second| second.extent >= MIN_KNOWN_EXTENT && is_small(second));
            if is_strided || has_channels_first {
                for (stride, dim) in strides.iter_mut().zip(dims) {
                    *stride = if is_small(dim) { dim.stride as i8 } else { 0 };
                }
            }
            strides
        };
        Self(shapes.map(known).collect())
    }
}

impl Arguments {
    pub(crate) fn new(pipeline: &Pipeline, outputs: &[Func]) -> Self {
        let mut arguments = Self {
            buffers: Vec::new(),
            names: pipeline.params.iter().map(|param| param.name.clone()).collect(),
        };
        for (name, input) in &pipeline.inputs {
            arguments.add_buffer(name.clone(), input.ty, input.dimensions, None);
        }
        for def in outputs.iter().filter_map(|output| pipeline.own_func(output.handle)) {
            for (part, ty) in def.types().enumerate() {
                arguments.add_buffer(
                    def.part_name(part),
                    ty,
                    def.vars.len(),
                    Some((def.func, part)),
                );
            }
        }
        arguments
    }

    fn add_buffer(
        &mut self,
        name: String,
        ty: Type,
        dimensions: usize,
        output: Option<(Func, usize)>,
    ) {
        let first_word = self.names.len();
        self.names.push(name.clone());
        self.names.extend((0..dimensions).flat_map(|dimension| {
            ["min", "max", "stride"].map(|word| format!("{name}.{word}{dimension}"))
        }));
        self.buffers.push(BufferArgument { name, ty, dimensions, first_word, output });
    }

    /// Adds a word whose value the plan computes, and returns the index that reads it.
    pub(crate) fn add_word(&mut self, graph: &mut Graph, name: String, is_coordinate: bool) -> Id {
        self.names.push(name);
        graph.symbol(Op::Arg { word: self.names.len() as u32 - 1, is_coordinate })
    }

    fn word(&self, graph: &mut Graph, buffer: usize, dimension: usize, word: usize) -> Id {
        let index = (self.buffers[buffer].word_of(dimension) + word) as u32;
        graph.symbol(Op::Arg { word: index, is_coordinate: word < 2 })
    }

    /// The coordinates that a buffer covers, as reads of its words.
    pub(crate) fn region(&self, graph: &mut Graph, buffer: usize) -> Vec<Interval> {
        let range = |dimension| Interval {
            min: self.word(graph, buffer, dimension, 0),
            max: self.word(graph, buffer, dimension, 1),
        };
        (0..self.buffers[buffer].dimensions).map(range).collect()
    }

    /// A buffer's strides: constants where they are known, and otherwise reads of its words.
    pub(crate) fn strides(
        &self,
        graph: &mut Graph,
        known_strides: &KnownStrides,
        buffer: usize,
    ) -> Vec<Id> {
        let stride = |dimension: usize| match known_strides.0[buffer][dimension] {
            0 => self.word(graph, buffer, dimension, 2),
            known => graph.int(known.into()),
        };
        (0..self.buffers[buffer].dimensions).map(stride).collect()
    }

    /// The indices of the buffers that hold the parts of `func`. There are none unless it is an
    /// output.
    pub(crate) fn of_output(&self, func: Func) -> impl Iterator<Item = usize> {
        (0..self.buffers.len()).filter(move |&buffer| {
            self.buffers[buffer].output.is_some_and(|(output, _)| output.handle == func.handle)
        })
    }
}
