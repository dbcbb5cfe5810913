//! Borrowed buffers.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::Shape;
use super::shape::step;
use crate::scalar::Scalar;
use crate::{Element, Error, Type};

/// A buffer without a lifetime or a static type.
///
/// Invariant: while it is in use, each point of `shape` is an initialised `ty` at its offset from
/// `first`, in one allocation. If `writable`, the points are distinct and nothing else refers to
/// them; otherwise nothing writes to them. Whoever keeps one also keeps the borrow that it came
/// from.
#[derive(Debug)]
pub(crate) struct Raw {
    first: *mut u8,
    shape: Shape,
    ty: Type,
    writable: bool,
}

// SAFETY: a `Raw` stands for a shared or exclusive borrow of plain numbers.
unsafe impl Send for Raw {}
// SAFETY: as above; writing takes `&mut self`.
unsafe impl Sync for Raw {}

impl Raw {
    /// # Safety
    ///
    /// The type's invariant must hold until the result is dropped.
    pub(crate) unsafe fn new(first: *mut u8, shape: Shape, ty: Type, writable: bool) -> Self {
        Self { first, shape, ty, writable }
    }

    /// The address of the first point, for passing to compiled code.
    pub(crate) fn address(&self) -> usize {
        self.first.expose_provenance()
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn ty(&self) -> Type {
        self.ty
    }

    /// A second handle to the same memory. The caller must uphold the type's invariant for both.
    fn alias(&self, writable: bool) -> Self {
        Self { first: self.first, shape: self.shape.clone(), ty: self.ty, writable }
    }

    /// A second handle, for reading.
    ///
    /// # Safety
    ///
    /// The result must be dropped before `self` is, and nothing may write through `self` meanwhile.
    pub(crate) unsafe fn reborrow(&self) -> Self {
        self.alias(false)
    }

    /// Borrows the buffer for reading, if its elements have the type `T`.
    pub(crate) fn view<T: Element>(&self) -> Option<View<'_, T>> {
        (self.ty == T::TYPE).then(|| View(self.alias(false), PhantomData))
    }

    /// Lends the buffer to `work`, if it can be written as `T`.
    #[inline]
    pub(crate) fn lend<T: Element, R>(self, work: impl FnOnce(ViewMut<'_, T>) -> R) -> Option<R> {
        (self.ty == T::TYPE && self.writable).then(|| work(ViewMut(self, PhantomData)))
    }

    /// A pointer to the element at `point`, or `None` if the point is outside.
    #[inline]
    fn element(&self, point: &[i32]) -> Option<*mut u8> {
        Some(self.first.wrapping_offset(self.shape.offset(point)? * self.ty.bytes() as isize))
    }

    pub(crate) fn get(&self, point: &[i32]) -> Option<Scalar> {
        let mut bytes = [0; 8];
        // SAFETY: the point is inside, so its bytes can be read.
        unsafe { self.element(point)?.copy_to(bytes.as_mut_ptr(), self.ty.bytes() as usize) };
        let word = u64::from_le_bytes(bytes);
        Some(if self.ty.is_float() {
            Scalar { ty: self.ty, word }
        } else {
            Scalar::from_int(self.ty, word.into())
        })
    }

    /// Writes one element. It does nothing if the point is outside, the buffer is not writable, or
    /// the value has another type.
    pub(crate) fn set(&mut self, point: &[i32], value: Scalar) {
        if let Some(element) = self.element(point).filter(|_| self.writable && value.ty == self.ty)
        {
            // SAFETY: the point is inside and ours to write, and the value has the buffer's type.
            unsafe {
                element.copy_from(value.word.to_le_bytes().as_ptr(), self.ty.bytes() as usize)
            };
        }
    }
}

/// A buffer to read, borrowed without a copy.
#[derive(Debug)]
pub struct View<'a, T>(Raw, PhantomData<&'a [T]>);

/// A buffer to write, borrowed without a copy.
#[derive(Debug)]
pub struct ViewMut<'a, T>(Raw, PhantomData<&'a mut [T]>);

impl<'a, T: Element> View<'a, T> {
    /// Lays `shape` over `data`, whose first element is the lowest in memory that the shape covers.
    #[inline]
    pub fn new(data: &'a [T], shape: Shape) -> Result<Self, Error> {
        let first = data[shape.check_fits(data.len())?..].as_ptr().addr();
        Ok(Self(
            Raw {
                first: data.as_ptr().with_addr(first).cast_mut().cast(),
                shape,
                ty: T::TYPE,
                writable: false,
            },
            PhantomData,
        ))
    }

    /// The view's coordinates and layout.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The element at `point`, if that is inside.
    #[inline]
    pub fn get(&self, point: &[i32]) -> Option<&'a T> {
        // SAFETY: the point is inside, and the borrow lasts for `'a`.
        self.0.element(point).map(|element| unsafe { &*element.cast() })
    }

    /// Erases the view's type and lifetime. The caller must keep the borrow for as long as it keeps
    /// the result.
    pub(crate) fn into_raw(self) -> Raw {
        self.0
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// As [`View::new`]. No two points may share an element.
    #[inline]
    pub fn new(data: &'a mut [T], shape: Shape) -> Result<Self, Error> {
        let first = data.as_mut_ptr().wrapping_add(shape.check_fits(data.len())?);
        shape.check_distinct()?;
        Ok(Self(Raw { first: first.cast(), shape, ty: T::TYPE, writable: true }, PhantomData))
    }

    /// The view's coordinates and layout.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The element at `point`, if that is inside.
    #[inline]
    pub fn get_mut(&mut self, point: &[i32]) -> Option<&mut T> {
        // SAFETY: the point is inside, and `self` is borrowed exclusively.
        self.0.element(point).map(|element| unsafe { &mut *element.cast() })
    }

    /// Sets every point to what `value` gives for it.
    pub fn fill_with(&mut self, mut value: impl FnMut(&[i32]) -> T) {
        let mut point: smallvec::SmallVec<i32, 4> =
            self.shape().dims().iter().map(|dim| dim.min).collect();
        while let Some(element) = self.get_mut(&point) {
            *element = value(&point);
            if !step(self.shape().dims(), &mut point) {
                break;
            }
        }
    }

    /// Erases the view's type and lifetime. The caller must keep the borrow for as long as it keeps
    /// the result.
    pub(crate) fn into_raw(self) -> Raw {
        self.0
    }
}

impl<T: Element> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.alias(false), PhantomData)
    }
}

/// Panics because `point` is outside `shape`.
#[track_caller]
pub(super) fn outside(point: &[i32], shape: &Shape) -> ! {
    let ranges: Vec<_> = shape.dims().iter().map(super::Dim::range).collect();
    panic!("the point {point:?} is outside the buffer's {ranges:?}")
}

/// Panics outside the buffer, as a slice does.
impl<T: Element, const N: usize> Index<[i32; N]> for View<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, point: [i32; N]) -> &T {
        self.get(&point).unwrap_or_else(|| outside(&point, self.shape()))
    }
}

impl<T: Element, const N: usize> Index<[i32; N]> for ViewMut<'_, T> {
    type Output = T;

    #[inline]
    fn index(&self, point: [i32; N]) -> &T {
        // SAFETY: the point is inside, and `self` is borrowed.
        unsafe { &*self.0.element(&point).unwrap_or_else(|| outside(&point, self.shape())).cast() }
    }
}

impl<T: Element, const N: usize> IndexMut<[i32; N]> for ViewMut<'_, T> {
    #[inline]
    fn index_mut(&mut self, point: [i32; N]) -> &mut T {
        // SAFETY: the point is inside, and `self` is borrowed exclusively.
        unsafe {
            &mut *self.0.element(&point).unwrap_or_else(|| outside(&point, self.shape())).cast()
        }
    }
}

/// The last axis of an array is the first dimension here, so `array[[y, x]]` is `input.at((x, y))`.
#[cfg(feature = "ndarray")]
mod arrays {
    use ndarray::{ArrayView, ArrayViewMut, Dimension};

    use super::*;
    use crate::Dim;

    fn shape(extents: &[usize], strides: &[isize]) -> Shape {
        Shape::new(extents.iter().zip(strides).rev().map(|(&extent, &stride)| Dim {
            min: 0,
            extent,
            stride,
        }))
    }

    impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for View<'a, T> {
        fn from(array: ArrayView<'a, T, D>) -> Self {
            let shape = shape(array.shape(), array.strides());
            Self(
                Raw {
                    first: array.as_ptr().cast_mut().cast(),
                    shape,
                    ty: T::TYPE,
                    writable: false,
                },
                PhantomData,
            )
        }
    }

    impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for ViewMut<'a, T> {
        fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
            let shape = shape(array.shape(), array.strides());
            Self(
                Raw { first: array.as_mut_ptr().cast(), shape, ty: T::TYPE, writable: true },
                PhantomData,
            )
        }
    }
}
