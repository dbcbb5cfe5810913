//! The 10-bit sensor that `camera_pipe` is written for, and the conversion of any picture to its data.

use image::{DynamicImage, GenericImageView, ImageBuffer, Luma};
use stagelight_jit::Buffer;

use crate::pictures::{color, with_margin};
use crate::{Buffers, Data};

/// The sensor's values for black and for white.
pub(crate) const BLACK: f32 = 25.0;
pub(crate) const WHITE: f32 = 1023.0;
/// Converts the sensor's colours in warm light to display colours. The entries are scaled by 256, and
/// the last column is an offset.
pub(crate) const MATRIX: [[i32; 4]; 3] =
    [[468, -80, -66, -10651], [-93, 305, 293, -8756], [-47, -407, 1484, -6413]];
/// Samples are limited to this, so that the pipeline's 16-bit arithmetic cannot overflow.
const MAX_SAMPLE: f32 = 4095.0;
/// The sensor has this many extra pixels on each side of the picture.
const MARGIN: i32 = 8;

type Raw = ImageBuffer<Luma<u16>, Vec<u16>>;

/// Makes the buffers for `camera_pipe`. A 16-bit grey picture is raw data if it is a mosaic, or if it
/// uses at most 14 bits. From any other picture, this simulates what the sensor would see.
pub(crate) fn buffers(picture: &DynamicImage) -> Buffers {
    if let Some(raw) = picture.as_luma16() {
        let white_level = infer_white_level(raw);
        if white_level < u16::MAX || is_mosaic(raw) {
            return from_raw(raw, white_level);
        }
    }
    let colors = color(picture, |value| BLACK + (WHITE - BLACK) * value * value);
    photograph(picture.dimensions(), |[x, y], channel| colors[[x, y, channel as i32]])
}

/// Makes the buffers from raw data, by scaling `white_level` to the sensor's own white.
pub(crate) fn from_raw(raw: &Raw, white_level: u16) -> Buffers {
    let scale = WHITE / f32::from(white_level);
    let sample =
        |[x, y]: [i32; 2]| (f32::from(raw[(x as u32, y as u32)][0]) * scale).min(MAX_SAMPLE);
    if is_mosaic(raw) {
        mosaic(raw.dimensions(), |at, _| sample(at).round() as u16)
    } else {
        // Data without a colour pattern shows a grey scene. Read as a mosaic, it would be tinted by the
        // colour correction.
        photograph(raw.dimensions(), |at, _| sample(at))
    }
}

/// The largest value of the fewest of 10, 12, 14 or 16 bits that fit the samples. A real sensor
/// overshoots its white a little, so samples may exceed the level by an eighth.
fn infer_white_level(raw: &Raw) -> u16 {
    let brightest = raw.iter().copied().max().unwrap_or(0);
    let mut levels = [10, 12, 14].into_iter().map(|bits| (1_u16 << bits) - 1);
    levels.find(|level| brightest <= level + level / 8).unwrap_or(u16::MAX)
}

/// Whether the picture was taken through a colour filter. Then pixels that are two apart have the same
/// colour, and differ less than adjacent ones do. In a plain grey picture they differ at least as much.
fn is_mosaic(raw: &Raw) -> bool {
    let mut differences = [0_u64; 2];
    for (x, y, pixel) in raw.enumerate_pixels() {
        for (dx, dy) in [(1, 0), (0, 1)] {
            if let Some(second) = raw.get_pixel_checked(x + 2 * dx, y + 2 * dy) {
                differences[0] += u64::from(pixel[0].abs_diff(raw[(x + dx, y + dy)][0]));
                differences[1] += u64::from(pixel[0].abs_diff(second[0]));
            }
        }
    }
    // Noise makes the two sums about equal, so a small excess is not enough.
    let [adjacent, two_apart] = differences;
    adjacent > two_apart + two_apart / 16
}

/// Simulates the sensor. `light` gives a display channel's linear value at a point of the scene.
fn photograph(size: (u32, u32), light: impl Fn([i32; 2], usize) -> f32) -> Buffers {
    let inverse = inverse_matrix();
    mosaic(size, |at, filter| {
        let part = |channel: usize| {
            inverse[filter][channel] * (light(at, channel) - MATRIX[channel][3] as f32 / 256.0)
        };
        (0..3).map(part).sum::<f32>().clamp(0.0, WHITE) as u16
    })
}

/// Makes the buffers for a mosaic of `size`. `sample` is given a point inside it, and the colour of the
/// filter there: 0 for red, 1 for green or 2 for blue.
fn mosaic(size: (u32, u32), sample: impl Fn([i32; 2], usize) -> u16) -> Buffers {
    let sides = [size.0 as usize, size.1 as usize];
    let raw = with_margin(size, MARGIN, |inside, at| {
        // The margin repeats the nearest pixel of the same colour.
        let nearest = [0, 1].map(|axis| {
            (inside[axis] + (inside[axis] - at[axis]) % 2).clamp(0, sides[axis] as i32 - 1)
        });
        sample(nearest, [[1, 0], [2, 1]][at[1] as usize % 2][at[0] as usize % 2])
    });
    Buffers {
        inputs: vec![Data::U16(raw)],
        output: Data::U8(Buffer::new(&[sides[0], sides[1], 3])),
    }
}

fn inverse_matrix() -> [[f32; 3]; 3] {
    let at = |row: usize, column: usize| MATRIX[row % 3][column % 3] as f32 / 256.0;
    let cofactor = |row: usize, column: usize| {
        at(row + 1, column + 1) * at(row + 2, column + 2)
            - at(row + 1, column + 2) * at(row + 2, column + 1)
    };
    let determinant: f32 = (0..3).map(|column| at(0, column) * cofactor(0, column)).sum();
    [0, 1, 2].map(|row| [0, 1, 2].map(|column| cofactor(column, row) / determinant))
}
