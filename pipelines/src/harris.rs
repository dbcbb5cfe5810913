//! The corner response of Harris and Stephens (1988).
//!
//! Gradients are multiplied and summed over a 3x3 window into the structure tensor. Where both of its
//! eigenvalues are large, the picture changes in every direction: a corner. The products are cheaper
//! to redo than to store, so they are inlined. Values that share their loads are computed together, as
//! tuples.

use stagelight_jit::{Expr, Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, color, gray, luma, show};
use crate::{App, Buffers, Data, Definition, Tuning};

pub(crate) const APP: App = App {
    name: "harris",
    about: "Harris corner response",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| Buffers {
        inputs: vec![Data::F32(color(picture, |value| value))],
        output: Data::F32(gray(picture, |_| 0.0)),
    },
    // The response grows as the fourth power of contrast, so its fourth root is shown. Corners come out
    // light, and edges dark.
    picture: |output| show(output, |value| 0.25 + 3.0 * value.abs().sqrt().sqrt().copysign(value)),
};

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, strip] = Var::named(["x", "y", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<f32>("input", 3);
    let edged = p.clamp_edges(input);

    let gray = p.func("gray", [x, y], luma(edged, x, y));
    let sobel = |difference: &dyn Fn(i32) -> Expr| {
        (difference(-1) + difference(1) + 2.0 * difference(0)) * (1.0 / 12.0)
    };
    let along_x = sobel(&|step| gray.at((x + 1, y + step)) - gray.at((x - 1, y + step)));
    let along_y = sobel(&|step| gray.at((x + step, y + 1)) - gray.at((x + step, y - 1)));
    let gradient = p.func("gradient", [x, y], (along_x, along_y));

    let sum_of_three = |tap: &dyn Fn(i32) -> Expr| tap(-1) + tap(0) + tap(1);
    let [gx, gy] = [0, 1].map(|part| gradient.part(part, (x, y)));
    let products = p.func("products", [x, y], (&gx * &gx, &gy * &gy, gx * gy));
    let columns = p.func(
        "columns",
        [x, y],
        [0, 1, 2].map(|part| sum_of_three(&|step| products.part(part, (x, y + step)))),
    );
    let [sxx, syy, sxy] =
        [0, 1, 2].map(|part| sum_of_three(&|step| columns.part(part, (x + step, y))));
    let determinant = &sxx * &syy - &sxy * &sxy;
    let trace = sxx + syy;
    let output = p.func("harris", [x, y], determinant - 0.04 * (&trace * &trace));

    match tuning {
        Tuning::Naive => {
            for func in [gray, gradient, columns] {
                p.schedule(func).compute_root();
            }
        }
        Tuning::Tuned => {
            let lanes = target.lanes::<f32>().max(8);
            p.schedule(output).split(y, strip, y, 128).parallel(strip).vectorize(x, lanes);
            p.schedule(gray).store_at(output, strip).compute_at(output, y).vectorize(x, 16);
            p.schedule(gradient).store_at(output, strip).compute_at(output, y).vectorize(x, lanes);
            p.schedule(columns).compute_at(output, y).vectorize(x, lanes);
        }
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
