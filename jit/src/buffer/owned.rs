//! Buffers that own their elements.

use std::ops::{Index, IndexMut};

use super::view::outside;
use super::{Shape, View, ViewMut};
use crate::{Element, Error, ErrorKind};

/// An array of any number of dimensions.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer<T> {
    data: Vec<T>,
    shape: Shape,
    /// The index in `data` of the shape's first point. It is 0 unless a stride is negative.
    first: usize,
}

impl<T: Element> Buffer<T> {
    /// A buffer of zeros in a [planar](Shape::planar) layout. As with a `Vec`, running out of
    /// memory is fatal; [`with_shape`](Self::with_shape) returns an error instead.
    pub fn new(extents: &[usize]) -> Self {
        Self::with_shape(Shape::planar(extents)).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A planar buffer of what `value` gives for each point.
    pub fn from_fn(extents: &[usize], value: impl FnMut(&[i32]) -> T) -> Self {
        let mut buffer = Self::new(extents);
        buffer.view_mut().fill_with(value);
        buffer
    }

    /// A buffer of zeros in the given layout.
    pub fn with_shape(shape: Shape) -> Result<Self, Error> {
        let mut data = Vec::new();
        let elements = shape.span().1;
        let len = usize::try_from(elements).ok().filter(|&len| data.try_reserve_exact(len).is_ok());
        let len = len.ok_or_else(|| {
            ErrorKind::Allocation.of(
                "buffer",
                format!("there is no memory for {elements} elements of {}", T::TYPE),
                "use a smaller size",
            )
        })?;
        data.resize(len, T::default());
        Self::from_vec(data, shape)
    }

    /// Takes over `data`; see [`View::new`].
    pub fn from_vec(data: Vec<T>, shape: Shape) -> Result<Self, Error> {
        let first = shape.check_fits(data.len())?;
        shape.check_distinct()?;
        Ok(Self { data, shape, first })
    }

    /// The buffer's coordinates and layout.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The elements as they lie in memory.
    pub fn as_slice(&self) -> &[T] {
        &self.data
    }

    /// The elements as they lie in memory.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// The elements as they lie in memory.
    pub fn into_vec(self) -> Vec<T> {
        self.data
    }

    /// Borrows the buffer for reading.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        View::new(&self.data, self.shape.clone()).expect("the shape was checked")
    }

    /// Borrows the buffer for writing.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(&mut self.data, self.shape.clone()).expect("the shape was checked")
    }

    /// The index of `point` in `data`. Panics if the point is outside the buffer.
    #[inline]
    #[track_caller]
    fn index_of(&self, point: &[i32]) -> usize {
        self.first.wrapping_add_signed(
            self.shape.offset(point).unwrap_or_else(|| outside(point, &self.shape)),
        )
    }
}

/// Panics outside the buffer, as a slice does.
impl<T: Element, const N: usize> Index<[i32; N]> for Buffer<T> {
    type Output = T;

    #[inline]
    fn index(&self, point: [i32; N]) -> &T {
        &self.data[self.index_of(&point)]
    }
}

impl<T: Element, const N: usize> IndexMut<[i32; N]> for Buffer<T> {
    #[inline]
    fn index_mut(&mut self, point: [i32; N]) -> &mut T {
        let index = self.index_of(&point);
        &mut self.data[index]
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Element> From<&'a mut Buffer<T>> for ViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.view_mut()
    }
}
