//! Unsharp masking: push each pixel's brightness away from that of its blurred neighbourhood.
//!
//! The work is done on brightness alone and applied to the three colours as a ratio, so hues stay.
//! In the tuned schedule the colours are unrolled, so that they share one ratio without storing it.

use stagelight_jit::{Expr, Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, color, luma, show};
use crate::{App, Buffers, Data, Definition, Tuning};

/// One side of a Gaussian with σ = 1.5, from the centre outwards. The seven taps sum to 1.
const KERNEL: [f32; 4] = [0.270_682, 0.216_745, 0.111_281, 0.036_633];

pub(crate) const APP: App = App {
    name: "unsharp",
    about: "sharpening by an unsharp mask",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| Buffers::like(Data::F32(color(picture, |value| value))),
    picture: |output| show(output, |value| value),
};

fn gaussian(tap: impl Fn(i32) -> Expr) -> Expr {
    (1..4).fold(KERNEL[0] * tap(0), |sum, step| {
        sum + KERNEL[step as usize] * (tap(-step) + tap(step))
    })
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, c, strip] = Var::named(["x", "y", "c", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<f32>("input", 3);
    let edged = p.clamp_edges(input);

    let gray = p.func("gray", [x, y], luma(edged, x, y));
    let blur_y = p.func("blur_y", [x, y], gaussian(|step| gray.at((x, y + step))));
    let blur_x = p.func("blur_x", [x, y], gaussian(|step| blur_y.at((x + step, y))));
    let sharpen = p.func("sharpen", [x, y], 2.0 * gray.at((x, y)) - blur_x.at((x, y)));
    let ratio = p.func("ratio", [x, y], sharpen.at((x, y)) / gray.at((x, y)).max(1e-4));
    let output = p.func("unsharp", [x, y, c], ratio.at((x, y)) * input.at((x, y, c)));

    match tuning {
        Tuning::Naive => {
            for func in [gray, blur_y, blur_x, sharpen, ratio] {
                p.schedule(func).compute_root();
            }
        }
        Tuning::Tuned => {
            let lanes = target.lanes::<f32>().max(16);
            p.schedule(output).bound(c, 0, 3).reorder([c, x, y]).unroll(c, 3).vectorize(x, lanes);
            p.schedule(output).split(y, strip, y, 64).parallel(strip);
            p.schedule(gray).store_at(output, strip).compute_at(output, y).vectorize(x, lanes);
            p.schedule(blur_y).compute_at(output, y).vectorize(x, lanes);
        }
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
