//! The corner response of Harris and Stephens (1988).
//!
//! Gradients are multiplied and summed over a 3x3 window into the structure tensor. Where both of its
//! eigenvalues are large, the picture changes in every direction: a corner. The products are cheaper
//! to redo than to store, so the tuned schedule keeps only the gradients.

use stagelight_jit::{Expr, Func, Pipeline, Var};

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
    // The response goes as contrast to the fourth. Corners come out light, and edges dark.
    picture: |output| show(output, |value| 0.25 + 3.0 * value.abs().sqrt().sqrt().copysign(value)),
};

fn define(tuning: Tuning) -> Definition {
    let [x, y, strip] = Var::named(["x", "y", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<f32>("input", 3);
    let edged = p.clamp_edges(input);

    let gray = p.func("gray", [x, y], luma(edged, x, y));
    let sobel = |difference: &dyn Fn(i32) -> Expr| {
        (difference(-1) + difference(1) + 2.0 * difference(0)) * (1.0 / 12.0)
    };
    let ix = p.func(
        "ix",
        [x, y],
        sobel(&|step| gray.at((x + 1, y + step)) - gray.at((x - 1, y + step))),
    );
    let iy = p.func(
        "iy",
        [x, y],
        sobel(&|step| gray.at((x + step, y + 1)) - gray.at((x + step, y - 1))),
    );

    let mut window_sum = |name: &str, a: Func, b: Func| {
        let product = p.func(format!("i{name}"), [x, y], a.at((x, y)) * b.at((x, y)));
        let column = p.func(
            format!("c{name}"),
            [x, y],
            (-1..=1).map(|step| product.at((x, y + step))).sum::<Expr>(),
        );
        (column, (-1..=1).map(|step| column.at((x + step, y))).sum::<Expr>())
    };
    let [(cxx, sxx), (cyy, syy), (cxy, sxy)] =
        [window_sum("xx", ix, ix), window_sum("yy", iy, iy), window_sum("xy", ix, iy)];
    let (determinant, trace) = (&sxx * &syy - &sxy * &sxy, sxx + syy);
    let output = p.func("harris", [x, y], determinant - 0.04 * (&trace * &trace));

    match tuning {
        Tuning::Naive => {
            for func in [gray, ix, iy, cxx, cyy, cxy] {
                p.schedule(func).compute_root();
            }
        }
        Tuning::Tuned => {
            p.schedule(output).split(y, strip, y, 64).parallel(strip).vectorize(x, 8);
            for func in [gray, ix, iy] {
                p.schedule(func).store_at(output, strip).compute_at(output, y).vectorize(x, 16);
            }
            for func in [cxx, cyy, cxy] {
                p.schedule(func).compute_at(output, y).vectorize(x, 16);
            }
        }
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
