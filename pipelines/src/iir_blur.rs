//! A recursive blur, whose cost does not depend on its radius.
//!
//! Each pixel is mixed with the result for the one before it, down the picture and then back up. A
//! column must be scanned in order, but neighbouring columns fill a vector. To get the same for rows,
//! the picture is transposed, and the whole step is done twice.

use stagelight_jit::{Expr, Func, Param, Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, color, show};
use crate::{App, Buffers, Data, Definition, Tuning};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const C: Var = Var::new("c");

pub(crate) const APP: App = App {
    name: "iir_blur",
    about: "recursive blur along columns and rows",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| Buffers::like(Data::F32(color(picture, |value| value))),
    picture: |output| show(output, |value| value),
};

/// Blurs the columns of `source`, which is `height` high, and transposes the result.
fn blur_and_transpose(
    p: &mut Pipeline,
    name: &str,
    source: Func,
    height: Expr,
    alpha: Param,
    (tuning, target): (Tuning, Target),
) -> Func {
    let scan = p.func(format!("{name}_scan"), [X, Y, C], source.at((X, Y, C)));
    let r = p.rdom([(1, &height - 1)]);
    // Bounds inference includes the first point of a domain even if the domain is empty. In a picture of
    // one row that point is outside, so rows are clamped.
    let inside = |row: Expr| row.clamp(0, &height - 1);
    let back = &height - 1 - r.x();
    let [down, up] = [(r.x().expr(), -1), (back, 1)].map(|(row, step)| {
        let before = inside(&row + step);
        let row = inside(row);
        let mixed = (1.0 - alpha) * scan.at((X, before, C)) + alpha * scan.at((X, &row, C));
        p.update(scan, (X, row, C), mixed)
    });
    let transposed = p.func(name, [X, Y, C], scan.at((Y, X, C)));

    p.schedule(transposed).compute_root();
    if tuning == Tuning::Tuned {
        // Each task scans a band of columns, and writes it out as a band of rows while it is still in
        // cache. It writes four rows at a time, which lets the compiler transpose in registers.
        let [band, task, block, four] = Var::named(["band", "task", "block", "four"]);
        p.schedule(transposed)
            .tile([X, Y], [block, band], [X, Y], [32, 64])
            .fuse(band, C, task)
            .parallel(task)
            .split(Y, Y, four, 4)
            .reorder([four, X, Y])
            .vectorize(X, target.lanes::<f32>().max(8))
            .unroll(four, 4);
        p.schedule(scan).compute_at(transposed, task).vectorize(X, 16);
        for update in [down, up] {
            p.schedule(update).reorder([X, r.x()]).vectorize(X, 16);
        }
    }
    transposed
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<f32>("input", 3);
    let alpha = p.param("alpha", 0.1_f32);
    let source = p.func("source", [X, Y, C], input.at((X, Y, C)));
    let columns =
        blur_and_transpose(&mut p, "columns", source, input.extent(1), alpha, (tuning, target));
    let output =
        blur_and_transpose(&mut p, "rows", columns, input.extent(0), alpha, (tuning, target));
    Definition { pipeline: p, inputs: vec![input], output }
}
