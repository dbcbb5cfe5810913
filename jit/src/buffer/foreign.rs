//! Views of slices and of the `image` crate's pictures.

use super::{Shape, View, ViewMut};
use crate::Element;

const FITS: &str = "the shape is that of the data";

/// Views a slice as one dimension that starts at coordinate 0.
impl<'a, T: Element> From<&'a [T]> for View<'a, T> {
    fn from(data: &'a [T]) -> Self {
        Self::new(data, Shape::planar(&[data.len()])).expect(FITS)
    }
}

/// Views a slice as one dimension that starts at coordinate 0.
impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a, T> {
    fn from(data: &'a mut [T]) -> Self {
        let shape = Shape::planar(&[data.len()]);
        Self::new(data, shape).expect(FITS)
    }
}

#[cfg(feature = "image")]
mod pictures {
    use image::{ImageBuffer, Pixel};

    use super::*;

    type Picture<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

    fn shape<P: Pixel>(picture: &Picture<P>) -> Shape {
        let (width, height) = (picture.width() as usize, picture.height() as usize);
        match P::CHANNEL_COUNT {
            1 => Shape::planar(&[width, height]),
            channels => Shape::interleaved(width, height, channels.into()),
        }
    }

    /// The dimensions are `x` and `y` for a grey picture, and otherwise `x`, `y` and the channel.
    impl<'a, P: Pixel<Subpixel: Element>> From<&'a Picture<P>> for View<'a, P::Subpixel> {
        fn from(picture: &'a Picture<P>) -> Self {
            Self::new(picture, shape(picture)).expect(FITS)
        }
    }

    /// The dimensions are `x` and `y` for a grey picture, and otherwise `x`, `y` and the channel.
    impl<'a, P: Pixel<Subpixel: Element>> From<&'a mut Picture<P>> for ViewMut<'a, P::Subpixel> {
        fn from(picture: &'a mut Picture<P>) -> Self {
            let shape = shape(picture);
            Self::new(picture, shape).expect(FITS)
        }
    }
}
