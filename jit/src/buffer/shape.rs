//! Where a buffer's elements lie.

use std::ops::Range;

use smallvec::SmallVec;

use crate::error::Result;
use crate::{ErrorKind, limits};

/// One dimension of a [`Shape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    /// The first coordinate.
    pub min: i32,
    /// The number of coordinates.
    pub extent: usize,
    /// The distance in elements from one coordinate to the next. It may be negative.
    pub stride: isize,
}

impl Dim {
    /// The range of coordinates that the dimension covers.
    #[inline]
    pub fn range(&self) -> Range<i32> {
        self.min..self.min.saturating_add(self.extent.try_into().unwrap_or(i32::MAX))
    }
}

/// The coordinates of a buffer, and how they map to memory. `x` comes first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub(crate) SmallVec<Dim, 4>);

impl Shape {
    /// A shape with the given dimensions, which may describe any layout.
    #[inline]
    pub fn new(dims: impl IntoIterator<Item = Dim>) -> Self {
        // Pushing is far quicker than `collect` here, and every call of an extern func builds
        // shapes.
        let mut shape = Self(SmallVec::new());
        dims.into_iter().for_each(|dim| shape.0.push(dim));
        shape
    }

    /// A packed shape that starts at coordinate 0, with the first dimension densest. For a picture,
    /// that means one plane per channel.
    pub fn planar(extents: &[usize]) -> Self {
        let mut stride: isize = 1;
        Self::new(extents.iter().map(|&extent| {
            let next = stride.saturating_mul(extent.try_into().unwrap_or(isize::MAX));
            Dim { min: 0, extent, stride: std::mem::replace(&mut stride, next) }
        }))
    }

    /// The shape of a packed picture whose channels lie side by side. Its dimensions are `x`, `y`
    /// and `c`.
    pub fn interleaved(width: usize, height: usize, channels: usize) -> Self {
        let mut shape = Self::planar(&[channels, width, height]);
        shape.0.rotate_left(1);
        shape
    }

    /// The same layout, with these first coordinates.
    pub fn at_origin(mut self, mins: &[i32]) -> Self {
        self.0.iter_mut().zip(mins).for_each(|(dim, &min)| dim.min = min);
        self
    }

    /// The dimensions.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.0
    }

    /// Every point, with the first dimension changing fastest.
    pub fn points(&self) -> impl Iterator<Item = Vec<i32>> + use<> {
        let dims = self.0.clone();
        let first = (!self.is_empty()).then(|| dims.iter().map(|dim| dim.min).collect());
        std::iter::successors(first, move |point: &Vec<i32>| {
            let mut point = point.clone();
            step(&dims, &mut point).then_some(point)
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().any(|dim| dim.extent == 0)
    }

    /// The distance in elements from the first point to `point`, or `None` if `point` is outside.
    #[inline]
    pub(crate) fn offset(&self, point: &[i32]) -> Option<isize> {
        let mut dims = (point.len() == self.0.len()).then(|| self.0.iter().zip(point))?;
        dims.try_fold(0, |offset: isize, (dim, &at)| {
            let steps = usize::try_from(i64::from(at) - i64::from(dim.min))
                .ok()
                .filter(|&steps| steps < dim.extent)?;
            Some(offset.wrapping_add((steps as isize).wrapping_mul(dim.stride)))
        })
    }

    /// Returns how many elements lie before the first point in memory, and how many the whole shape
    /// spans.
    pub(super) fn span(&self) -> (u128, u128) {
        if self.is_empty() {
            return (0, 0);
        }
        self.0.iter().fold((0, 1), |(before, all), dim| {
            let reach = (dim.extent as u128 - 1) * dim.stride.unsigned_abs() as u128;
            (
                if dim.stride < 0 { before.saturating_add(reach) } else { before },
                all.saturating_add(reach),
            )
        })
    }

    /// Checks that `len` elements hold the shape, and returns the place of its first point.
    pub(super) fn check_fits(&self, len: usize) -> Result<usize> {
        match self.span() {
            (before, all) if all <= len as u128 => Ok(before as usize),
            (_, all) => Err(ErrorKind::Argument.of(
                "buffer",
                format!("its shape spans {all} elements, but the slice has {len}"),
                "check its extents and strides",
            )),
        }
    }

    /// Checks that no two points share an element, since they could be written at once.
    pub(super) fn check_distinct(&self) -> Result<()> {
        let mut dims: SmallVec<&Dim, { limits::DIMENSIONS }> =
            self.0.iter().filter(|dim| dim.extent > 1).collect();
        dims.sort_unstable_by_key(|dim| dim.stride.unsigned_abs());
        let nested = dims.iter().try_fold(0_u128, |reach, dim| {
            let stride = dim.stride.unsigned_abs() as u128;
            (stride > reach).then(|| reach + (dim.extent as u128 - 1) * stride)
        });
        if nested.is_none() && !self.is_empty() {
            return Err(ErrorKind::Argument.of(
                "buffer",
                "its strides let points overlap",
                "make each stride larger than what the smaller ones span",
            ));
        }
        Ok(())
    }
}

/// Advances `point` to the next one, with the first dimension fastest. Returns false after the
/// last.
pub(super) fn step(dims: &[Dim], point: &mut [i32]) -> bool {
    for (dim, at) in dims.iter().zip(point) {
        if at.saturating_add(1) < dim.range().end {
            *at += 1;
            return true;
        }
        *at = dim.min;
    }
    false
}
