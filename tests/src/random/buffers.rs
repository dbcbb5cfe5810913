//! Buffers of a type chosen at run time, in random layouts between guard pages.

use std::ops::RangeInclusive;

use fastrand::Rng;
use stagelight_jit::{Call, Dim, Element, Error, Func, Input, Shape, Type, View, ViewMut};

use crate::Guarded;

const MAX_POINTS: usize = 50_000;

pub(super) fn region(rng: &mut Rng, dimensions: usize) -> Vec<RangeInclusive<i32>> {
    let range = |dimension| {
        let (min, longest) = (
            if rng.bool() { 0 } else { rng.i32(-9..9) },
            [[20, 20, 90, 150][rng.usize(..4)], 11, 4][dimension],
        );
        min..=min + rng.i32(0..longest)
    };
    (0..dimensions).map(range).collect()
}

/// The region that an error says a buffer needs, if it is of a size to test.
pub(super) fn needed(error: &Error) -> Option<Vec<RangeInclusive<i32>>> {
    let message = error.to_string();
    let ranges = message
        .split_once("buffer covers")?
        .1
        .split_once("needs [")?
        .1
        .split_once(']')?
        .0
        .split(", ");
    let region = ranges.map(|range| {
        range.split_once("..=").and_then(|(min, max)| Some(min.parse().ok()?..=max.parse().ok()?))
    });
    region.collect::<Option<Vec<_>>>().filter(|region| is_small(region))
}

fn is_small(region: &[RangeInclusive<i32>]) -> bool {
    region.iter().fold(1, |points: usize, range| points.saturating_mul(range.size_hint().0))
        <= MAX_POINTS
}

/// A region around `shape` that also holds the point that the interpreter could not read.
fn around(shape: &Shape, error: &Error) -> Option<Vec<RangeInclusive<i32>>> {
    let message = error.to_string();
    let point =
        message.split_once('[')?.1.split_once(']')?.0.split(", ").flat_map(str::parse::<i32>);
    let region = shape.dims().iter().map(Dim::range).zip(point).map(|(range, at)| {
        let slack = if range.contains(&at) { 0 } else { range.len() as i32 / 2 };
        range.start.min(at - slack)..=(range.end - 1).max(at + slack)
    });
    Some(region.collect::<Vec<_>>()).filter(|region| is_small(region))
}

fn layout(rng: &mut Rng, region: &[RangeInclusive<i32>]) -> (Shape, usize) {
    let (mut order, is_plain): (Vec<usize>, _) = ((0..region.len()).collect(), rng.u8(..3) > 0);
    if !is_plain {
        rng.shuffle(&mut order);
    }
    let mut dims: Vec<Dim> = region
        .iter()
        .map(|range| Dim { min: *range.start(), extent: range.size_hint().0, stride: 0 })
        .collect();
    let mut span = 1;
    for dimension in order {
        let stride = span + if is_plain { 0 } else { rng.usize(..3) };
        dims[dimension].stride =
            stride as isize * if !is_plain && rng.u8(..4) == 0 { -1 } else { 1 };
        span += (dims[dimension].extent - 1) * stride;
    }
    (Shape::new(dims), span)
}

/// Mostly small, with the values at which arithmetic is most likely to go wrong.
fn random_bits(rng: &mut Rng, bits: u32) -> u64 {
    match rng.u8(..8) {
        0 => (1_u64 << (bits - 1)).wrapping_add_signed(rng.i64(-2..2)),
        1..=4 => rng.i64(-9..10) as u64,
        _ => rng.u64(..) >> rng.u32(..64),
    }
}

fn random_float(rng: &mut Rng) -> f64 {
    match rng.u8(..16) {
        0 => [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e-40, 2_147_483_648.0, -3e9, 1e19]
            [rng.usize(..8)],
        1..=4 => f64::from(rng.i32(-9..10)) / 2.0,
        _ => (rng.f64() - 0.4) * [2.0, 600.0, 140_000.0][rng.usize(..3)],
    }
}

fn filled<T: Element>(len: usize, at_end: bool, mut value: impl FnMut(usize) -> T) -> Guarded<T> {
    let mut elements = Guarded::new(len, at_end);
    elements.iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
    elements
}

/// NaNs count as equal, and zeros of different sign do not.
fn difference<T: Element>(actual: &[T], expected: &[T]) -> Option<String> {
    let differs = |(_, (a, b)): &(usize, (&T, &T))| {
        (a != b || T::TYPE.is_float()) && format!("{a:?}") != format!("{b:?}")
    };
    actual
        .iter()
        .zip(expected)
        .enumerate()
        .find(differs)
        .map(|(index, (a, b))| format!("element {index} is {a:?}, not {b:?}"))
}

macro_rules! array {
    ($($variant:ident $rust:ident $random:expr;)*) => {
        #[derive(Debug)]
        enum Elements {
            $($variant(Guarded<$rust>),)*
        }

        impl Array {
            /// Random values over `region`, gaps included, in a random layout.
            pub fn random(rng: &mut Rng, ty: Type, region: &[RangeInclusive<i32>]) -> Self {
                let (shape, len) = layout(rng, region);
                Self::with_shape(rng, ty, shape, len)
            }

            /// New random values over `region`, in the kind of layout that `seed` always gives.
            pub(super) fn seeded(seed: u64, ty: Type, region: &[RangeInclusive<i32>]) -> Self {
                Self::random(&mut Rng::with_seed(seed), ty, region)
            }

            /// Random values in `len` elements, under `shape`.
            pub fn with_shape(rng: &mut Rng, ty: Type, shape: Shape, len: usize) -> Self {
                let at_end = rng.bool();
                let elements = match ty {
                    $(Type::$variant => Elements::$variant(filled(len, at_end, |_| $random(rng))),)*
                };
                Self { elements, shape, at_end }
            }

            /// A copy that is large enough for the read that `error` names.
            pub(super) fn grown(&self, rng: &mut Rng, error: &Error) -> Option<Self> {
                let mut grown = Self::random(rng, self.ty(), &around(&self.shape, error)?);
                match (&self.elements, &mut grown.elements) {
                    $((Elements::$variant(old), Elements::$variant(new)) => {
                        let old = View::new(old, self.shape.clone()).ok()?;
                        let mut new = ViewMut::new(new, grown.shape.clone()).ok()?;
                        for point in self.shape.points() {
                            *new.get_mut(&point)? = *old.get(&point)?;
                        }
                    })*
                    _ => return None,
                }
                Some(grown)
            }

            /// The type of its elements.
            pub fn ty(&self) -> Type {
                match self.elements {
                    $(Elements::$variant(_) => Type::$variant,)*
                }
            }

            pub(super) fn read_by<'a>(&'a self, call: &mut Call<'a>, input: Input) {
                match &self.elements {
                    $(Elements::$variant(data) => call.input(input, View::new(data, self.shape.clone()).unwrap()),)*
                };
            }

            pub(super) fn written_by<'a>(&'a mut self, call: &mut Call<'a>, func: Func) {
                match &mut self.elements {
                    $(Elements::$variant(data) => call.output(func, ViewMut::new(data, self.shape.clone()).unwrap()),)*
                };
            }

            /// The first element, gaps included, that is not as expected.
            pub fn difference(&self, expected: &Self) -> Option<String> {
                let found = match (&self.elements, &expected.elements) {
                    $((Elements::$variant(actual), Elements::$variant(expected)) => difference(actual, expected),)*
                    _ => Some("the types differ".into()),
                };
                found.map(|found| format!("{found} in {:?}", self.shape))
            }
        }

        impl Clone for Array {
            /// The copy lies against the other guard page.
            fn clone(&self) -> Self {
                let elements = match &self.elements {
                    $(Elements::$variant(data) => Elements::$variant(filled(data.len(), !self.at_end, |index| data[index])),)*
                };
                Self { elements, shape: self.shape.clone(), at_end: !self.at_end }
            }
        }
    };
}

/// A buffer of any type.
#[derive(Debug)]
pub struct Array {
    elements: Elements,
    shape: Shape,
    at_end: bool,
}

array! {
    Bool bool Rng::bool;
    U8 u8 |rng: &mut Rng| random_bits(rng, 8) as u8;
    U16 u16 |rng: &mut Rng| random_bits(rng, 16) as u16;
    U32 u32 |rng: &mut Rng| random_bits(rng, 32) as u32;
    U64 u64 |rng: &mut Rng| random_bits(rng, 64);
    I8 i8 |rng: &mut Rng| random_bits(rng, 8) as i8;
    I16 i16 |rng: &mut Rng| random_bits(rng, 16) as i16;
    I32 i32 |rng: &mut Rng| random_bits(rng, 32) as i32;
    I64 i64 |rng: &mut Rng| random_bits(rng, 64) as i64;
    F32 f32 |rng: &mut Rng| random_float(rng) as f32;
    F64 f64 random_float;
}

/// A random constant.
pub fn constant(rng: &mut Rng, ty: Type) -> stagelight_jit::Expr {
    let value = if ty.is_float() {
        stagelight_jit::Expr::constant(random_float(rng))
    } else {
        random_bits(rng, ty.bits()).into()
    };
    value.cast_to(ty)
}
