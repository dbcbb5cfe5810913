//! The bilateral grid of Chen, Paris and Durand (2007): smoothing that stops at edges.
//!
//! Pixels are dropped into a coarse grid of position and brightness. Blurring the grid mixes only
//! pixels that are both near and alike. Each pixel then reads its result back by interpolation.

use stagelight_jit::{Expr, Pipeline, Target, Var, select};

use crate::pictures::{MAX_PIXELS, PHOTO, gray, show};
use crate::{App, Buffers, Data, Definition, Tuning};

/// Pixels across one cell of the grid.
const CELL: i32 = 8;
/// Steps of brightness from black to white.
const LEVELS: f32 = 10.0;

pub(crate) const APP: App = App {
    name: "bilateral_grid",
    about: "edge-preserving smoothing through a bilateral grid",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| Buffers::like(Data::F32(gray(picture, |value| value))),
    picture: |output| show(output, |value| value),
};

fn binomial(tap: impl Fn(i32) -> Expr) -> Expr {
    tap(-2) + tap(2) + 4.0 * (tap(-1) + tap(1)) + 6.0 * tap(0)
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, z, c, strip] = Var::named(["x", "y", "z", "c", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);

    // Channel 0 sums brightness and channel 1 counts pixels, so that their ratio is a mean.
    let r = p.rdom([(0, CELL), (0, CELL)]);
    let value = edged.at((x, y)).clamp(0.0, 1.0);
    let binned = p.func("binned", [x, y], (&value, (&value * LEVELS + 0.5).cast::<u8>()));
    let pixel =
        |part| binned.part(part, (x * CELL + r.x() - CELL / 2, y * CELL + r.y() - CELL / 2));
    let sample = pixel(0);
    let level = pixel(1).cast::<i32>().min(LEVELS as i32);
    let grid = p.func("grid", [x, y, z, c], 0.0);
    let splat = p.update(
        grid,
        (x, y, &level, c),
        grid.at((x, y, &level, c)) + select(c.expr().eq(0), sample, 1.0),
    );

    let blur_z = p.func("blur_z", [x, y, z, c], binomial(|step| grid.at((x, y, z + step, c))));
    let blur_x = p.func("blur_x", [x, y, z, c], binomial(|step| blur_z.at((x + step, y, z, c))));
    let blur_y = p.func("blur_y", [x, y, z, c], binomial(|step| blur_x.at((x, y + step, z, c))));

    // Interpolating along y is the same for a whole row of pixels, so it comes first.
    let fraction = |var: Var| (var % CELL).cast::<f32>() / CELL;
    let row = p.func(
        "row",
        [x, y, z, c],
        blur_y.at((x, y / CELL, z, c)).lerp(blur_y.at((x, y / CELL + 1, z, c)), fraction(y)),
    );
    let height = input.at((x, y)).clamp(0.0, 1.0) * LEVELS;
    let below = height.cast::<i32>();
    let slice = |channel: i32| {
        let at = |level: Expr| {
            row.at((x / CELL, y, &level, channel))
                .lerp(row.at((x / CELL + 1, y, &level, channel)), fraction(x))
        };
        at(below.clone()).lerp(at(&below + 1), &height - below.cast::<f32>())
    };
    let output = p.func("bilateral_grid", [x, y], slice(0) / slice(1));

    match tuning {
        Tuning::Naive => {
            for func in [blur_z, blur_x, blur_y] {
                p.schedule(func).compute_root();
            }
        }
        Tuning::Tuned => {
            // The brightness levels of a cell are stored next to each other. All the values that a vector
            // of pixels may look up then fit in one or two registers, so a shuffle replaces a gather.
            for func in [grid, blur_z, blur_x, blur_y, row] {
                p.schedule(func)
                    .reorder_storage([z, c, x, y])
                    .reorder([z, c, x, y])
                    .vectorize(z, 16);
            }
            p.schedule(blur_x).compute_root().parallel(y);
            p.schedule(blur_z).compute_at(blur_x, y);
            p.schedule(grid).compute_at(blur_x, y);
            p.schedule(splat).reorder([c, x, r.x(), r.y()]).unroll(c, 2);
            // Adding pixels to the grid cannot be vectorised, so their bins are computed first, in vectors.
            p.schedule(binned).compute_at(splat, r.y()).vectorize(x, 16);
            let lanes = if target.lanes::<f32>() == 8 { 8 } else { 16 };
            p.schedule(output).split(y, strip, y, 64).parallel(strip).vectorize(x, lanes);
            p.schedule(blur_y).compute_at(output, strip);
            p.schedule(row).compute_at(output, y).reorder_storage([z, x, c, y]);
        }
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
