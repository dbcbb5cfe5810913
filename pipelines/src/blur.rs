//! A 3x3 box blur in two passes: the smallest pipeline with a choice to make.
//!
//! Computing all of `blur_x` first sends it through memory. Inlining it computes each point three
//! times. The tuned schedule inlines it into four rows at a time, which share their points of `blur_x` in
//! registers: six rows of it for every four. On narrow vectors, where dividing is dear, it computes each
//! row once, just before it is needed, and keeps only the last few: a sliding window.

use image::{DynamicImage, GenericImageView};
use stagelight_jit::{Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, gray, show, with_margin};
use crate::{App, Buffers, Data, Definition, Tuning};

/// Samples have 14 bits, so that the sum of three fits in 16.
const WHITE: f32 = 16383.0;

pub(crate) const APP: App = App {
    name: "blur",
    about: "3x3 box blur of 16-bit grey",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers,
    picture: |output| show(output, |value| value / WHITE),
};

/// The input is a pixel larger all round than the output, so no boundary condition is needed.
fn buffers(picture: &DynamicImage) -> Buffers {
    let samples = gray(picture, |value| (value * WHITE).round() as u16);
    let input = with_margin(picture.dimensions(), 1, |inside, _| samples[inside]);
    Buffers { inputs: vec![Data::U16(input)], output: Data::U16(gray(picture, |_| 0)) }
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, strip, rows] = Var::named(["x", "y", "strip", "rows"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<u16>("input", 2);

    let blur_x = p.func(
        "blur_x",
        [x, y],
        (input.at((x - 1, y)) + input.at((x, y)) + input.at((x + 1, y))) / 3,
    );
    let blur_y = p.func(
        "blur_y",
        [x, y],
        (blur_x.at((x, y - 1)) + blur_x.at((x, y)) + blur_x.at((x, y + 1))) / 3,
    );

    match tuning {
        Tuning::Naive => {
            p.schedule(blur_x).compute_root();
        }
        Tuning::Tuned if target.lanes::<u16>() < 16 => {
            p.schedule(blur_y).split(y, strip, y, 128).parallel(strip).vectorize(x, 32);
            p.schedule(blur_x).store_at(blur_y, strip).compute_at(blur_y, y).vectorize(x, 32);
        }
        Tuning::Tuned => {
            p.schedule(blur_y)
                .split(y, strip, y, 128)
                .split(y, y, rows, 4)
                .reorder([rows, x, y, strip])
                .vectorize(x, 64)
                .unroll(rows, 4)
                .parallel(strip);
        }
    }
    Definition { pipeline: p, inputs: vec![input], output: blur_y }
}
