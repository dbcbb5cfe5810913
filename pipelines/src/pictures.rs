//! Conversions between pictures and planar buffers.

use image::{DynamicImage, ImageBuffer, Luma, Rgb};
use stagelight_jit::{Buffer, Element, Expr, Func, Shape, Var};

use crate::{Data, with_buffer};

/// The usual size: a portrait photo of about four megapixels.
pub(crate) const PHOTO: [u32; 2] = [1536, 2560];
pub(crate) const MAX_PIXELS: u64 = 1 << 27;

/// The brightness of the colour picture `rgb` at `(x, y)`, by the weights of ITU-R BT.601.
pub(crate) fn luma(rgb: Func, x: Var, y: Var) -> Expr {
    0.299 * rgb.at((x, y, 0)) + 0.587 * rgb.at((x, y, 1)) + 0.114 * rgb.at((x, y, 2))
}

/// A picture of gradients, edges, rings and grain, the same on every machine.
pub fn test_card(width: u32, height: u32) -> DynamicImage {
    let pixel = |x: u32, y: u32| {
        let (u, v) = (x as f32 / width as f32, y as f32 / height as f32);
        let radius = ((u - 0.5) * (u - 0.5) + (v - 0.4) * (v - 0.4)).sqrt();
        let ring =
            if radius < 0.3 { (1.0 - 2.0 * (radius * radius * 90.0).fract()).abs() } else { 0.5 };
        let square = if v > 0.75 { ((u * 12.0) as u32 + (v * 20.0) as u32) % 2 } else { 1 } as f32;
        let grain = ((x.wrapping_mul(0x9e37_79b1) ^ y.wrapping_mul(0x85eb_ca6b))
            .wrapping_mul(0xc2b2_ae35)
            >> 24) as f32
            / 255.0;
        let light = (0.35 + 0.5 * square) * (0.5 + ring) * (0.95 + 0.1 * grain);
        Rgb([0.15 + 0.6 * u, 0.7 - 0.4 * v, 0.25 + 0.5 * v * (1.0 - u)]
            .map(|tint| (tint * light * 65535.0) as u16))
    };
    DynamicImage::ImageRgb16(ImageBuffer::from_fn(width, height, pixel))
}

fn planes<T: Element>(samples: &[u16], extents: &[usize], convert: impl Fn(f32) -> T) -> Buffer<T> {
    let channels = extents.get(2).copied().unwrap_or(1);
    let planar = (0..channels).flat_map(|channel| samples.iter().skip(channel).step_by(channels));
    let data = planar.map(|&sample| convert(f32::from(sample) / 65535.0)).collect();
    Buffer::from_vec(data, Shape::planar(extents)).expect("there is a sample for each point")
}

/// The picture's brightness as a buffer over `x` and `y`. `convert` is given values from 0 to 1.
pub(crate) fn gray<T: Element>(picture: &DynamicImage, convert: impl Fn(f32) -> T) -> Buffer<T> {
    planes(&picture.to_luma16(), &[picture.width() as usize, picture.height() as usize], convert)
}

/// The picture as a buffer over `x`, `y` and the channels red, green and blue. `convert` is given values
/// from 0 to 1.
pub(crate) fn color<T: Element>(picture: &DynamicImage, convert: impl Fn(f32) -> T) -> Buffer<T> {
    planes(&picture.to_rgb16(), &[picture.width() as usize, picture.height() as usize, 3], convert)
}

/// A buffer over a picture of `size` and a margin around it. For each point, `value` is given the nearest
/// point inside the picture, and the point itself.
pub(crate) fn with_margin(
    size: (u32, u32),
    margin: i32,
    value: impl Fn([i32; 2], [i32; 2]) -> u16,
) -> Buffer<u16> {
    let size = [size.0 as i32, size.1 as i32];
    let shape =
        Shape::planar(&size.map(|size| (size + 2 * margin) as usize)).at_origin(&[-margin; 2]);
    let data =
        (-margin..size[1] + margin).flat_map(|y| (-margin..size[0] + margin).map(move |x| [x, y]));
    let data = data.map(|at| value([0, 1].map(|axis| at[axis].clamp(0, size[axis] - 1)), at));
    Buffer::from_vec(data.collect(), shape).expect("there is a value for each point")
}

/// A planar grey or colour buffer as a picture. `convert` must return values from 0 to 1.
pub(crate) fn show(data: &Data, convert: impl Fn(f32) -> f32) -> DynamicImage {
    let dims = with_buffer!(data, buffer => buffer.shape().dims());
    let (width, height) = (dims[0].extent, dims[1].extent);
    let samples: Vec<u16> =
        data.values().map(|value| (convert(value) * 65535.0).round() as u16).collect();
    let at = |x: u32, y: u32, channel: usize| {
        samples[(channel * height + y as usize) * width + x as usize]
    };
    match dims.len() {
        2 => ImageBuffer::from_fn(width as u32, height as u32, |x, y| Luma([at(x, y, 0)])).into(),
        _ => ImageBuffer::from_fn(width as u32, height as u32, |x, y| {
            Rgb([0, 1, 2].map(|channel| at(x, y, channel)))
        })
        .into(),
    }
}
