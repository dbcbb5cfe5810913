//! Asks which region of an input a call would read, without making the call.

use super::shared::Shared;
use crate::arguments::words_of;
use crate::error::{Result, missing};
use crate::lower::Options;
use crate::target::Machine;
use crate::{Dim, Element, Error, ErrorKind, Func, Input, Param, Shape, Takes, Target};

const UNKNOWN_INPUT: &str = "an input that is not one of this pipeline's";
/// The range of an input whose shape is not given. It is as wide as leaves room for stencils.
const ANY_RANGE: Dim = Dim { min: -(1 << 29), extent: 1 << 30, stride: 0 };

/// The shapes and parameters of a call that is yet to be made, for callers that work in tiles.
///
/// ```
/// # use stagelight_jit::{Pipeline, Shape, Var};
/// let (mut p, x) = (Pipeline::new("slope"), Var::new("x"));
/// let input = p.input::<f32>("input", 1);
/// let slope = p.func("slope", [x], input.at(x + 1) - input.at(x - 1));
/// let tile = Shape::planar(&[64]).at_origin(&[128]);
/// let needed = p.compile(&[slope])?.query().output(slope, &tile).region(input)?;
/// assert_eq!(needed, Shape::planar(&[66]).at_origin(&[127]));
/// # Ok::<(), stagelight_jit::Error>(())
/// ```
#[derive(Debug)]
pub struct Query<'a> {
    shared: &'a Shared,
    /// In the order of [`Arguments::buffers`](crate::arguments::Arguments).
    shapes: Vec<Option<Shape>>,
    params: Vec<i64>,
    /// The first mistake in the arguments.
    error: Option<Error>,
}

impl<'a> Query<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        let params = shared.pipeline.params.iter().map(|param| param.default.word as i64).collect();
        Self { shared, shapes: vec![None; shared.arguments.buffers.len()], params, error: None }
    }

    /// Gives the region that is wanted of an output. Every output needs one.
    pub fn output(&mut self, func: Func, shape: &Shape) -> &mut Self {
        let parts = Vec::from_iter(self.shared.arguments.of_output(func));
        self.set_shape(&parts, shape, "a func that it was not compiled to output")
    }

    /// Gives the shape of a whole input, for a pipeline that uses its size or extends its edges. An input
    /// without one counts as having no edge nearby.
    pub fn input(&mut self, input: impl Into<Input>, shape: &Shape) -> &mut Self {
        let index = Vec::from_iter(self.index_of(input.into()));
        self.set_shape(&index, shape, UNKNOWN_INPUT)
    }

    /// Sets a parameter, which otherwise has its default.
    pub fn param<T: Element>(&mut self, param: impl Takes<Param, T>, value: T) -> &mut Self {
        match self.shared.check_param(param.into(), T::TYPE) {
            Ok(index) => self.params[index] = value.into_word() as i64,
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self
    }

    /// The least region that the buffer for `input` must cover, as a planar shape. It is empty if the call
    /// reads nothing of that input.
    pub fn region(&self, input: impl Into<Input>) -> Result<Shape, Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        let input: Input = input.into();
        let index = self.index_of(input).ok_or_else(|| self.shared.unknown(UNKNOWN_INPUT))?;
        let Shared { pipeline, outputs, arguments, options, .. } = self.shared;
        let mut words = self.params.clone();
        words.resize(arguments.names.len(), 0);
        let mut has_points = false;
        for (shape, argument) in self.shapes.iter().zip(&arguments.buffers) {
            if argument.output.is_some() {
                has_points |=
                    !shape.as_ref().ok_or_else(|| missing(&argument.name, "output"))?.is_empty();
            }
            for (dimension, own) in argument.dims_in(&mut words).iter_mut().enumerate() {
                *own =
                    words_of(shape.as_ref().map_or(&ANY_RANGE, |shape| &shape.dims()[dimension]));
            }
            argument.check_coordinates(&mut words)?;
        }
        let default = || Options::new(pipeline, outputs, Machine::new(Target::Host));
        let variant =
            self.shared.specialized(&mut options.clone().unwrap_or_else(default), &mut words)?;
        let ranges = if has_points { variant.plan.region_read(&mut words, index)? } else { None };
        let Some(ranges) = ranges else { return Ok(Shape::planar(&vec![0; input.dimensions])) };
        let end = |end: i64| {
            let cause = "the region that is needed of it goes past the range of coordinates";
            let mend = "use smaller sizes, origins or parameters";
            i32::try_from(end)
                .map_err(|_| ErrorKind::Overflow.of(&arguments.buffers[index].name, cause, mend))
        };
        let each = ranges
            .iter()
            .map(|&(min, max)| Ok((end(min)?, end(max)?.abs_diff(end(min)?) as usize + 1)));
        let (mins, extents): (Vec<i32>, Vec<usize>) = each.collect::<Result<_>>()?;
        Ok(Shape::planar(&extents).at_origin(&mins))
    }

    fn index_of(&self, input: Input) -> Option<usize> {
        self.shared.pipeline.own_input(input.handle).map(|_| input.handle.index)
    }

    /// Gives `shape` to the `buffers`. If there are none, the error says that the call names `unknown`.
    fn set_shape(&mut self, buffers: &[usize], shape: &Shape, unknown: &str) -> &mut Self {
        let error = match buffers.first().map(|&index| &self.shared.arguments.buffers[index]) {
            None => self.shared.unknown(unknown),
            Some(wanted) if wanted.dimensions != shape.dims().len() => ErrorKind::Argument.of(
                &wanted.name,
                format!("its shape has {} dimensions", shape.dims().len()),
                format!("give {}", wanted.dimensions),
            ),
            Some(_) => {
                buffers.iter().for_each(|&index| self.shapes[index] = Some(shape.clone()));
                return self;
            }
        };
        self.error.get_or_insert(error);
        self
    }
}
