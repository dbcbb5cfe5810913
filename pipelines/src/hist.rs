//! Histogram equalisation of brightness, keeping colour.
//!
//! Threads cannot count pixels into one histogram without a race. So each row gets a histogram of its
//! own, in parallel, and these are then summed. A running sum turns the counts into the curve that
//! spreads brightness evenly.

use stagelight_jit::{Pipeline, Target, Var, select};

use crate::pictures::{MAX_PIXELS, PHOTO, color, luma, show};
use crate::{App, Buffers, Data, Definition, Tuning};

pub(crate) const APP: App = App {
    name: "hist",
    about: "histogram equalisation",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| {
        Buffers::like(Data::U8(color(picture, |value| (value * 255.0).round() as u8)))
    },
    picture: |output| show(output, |value| value / 255.0),
};

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, c, bin] = Var::named(["x", "y", "c", "bin"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<u8>("input", 3);

    let rgb = p.func("rgb", [x, y, c], input.at((x, y, c)).cast::<f32>());
    let brightness = p.func("brightness", [x, y], luma(rgb, x, y));
    let level = p.func("level", [x, y], brightness.at((x, y)).cast::<u8>());

    let across = p.rdom([(input.min(0), input.extent(0))]);
    let row_counts = p.func("row_counts", [bin, y], 0);
    let hit = level.at((across.x(), y)).cast::<i32>();
    let count_row = p.update(row_counts, (&hit, y), row_counts.at((&hit, y)) + 1);

    let down = p.rdom([(input.min(1), input.extent(1))]);
    let counts = p.func("counts", [bin], 0);
    let add_rows = p.update(counts, bin, counts.at(bin) + row_counts.at((bin, down.x())));

    let bins = p.rdom([(1, 255)]);
    let below = p.func("below", [bin], counts.at(bin));
    p.update(below, bins.x(), below.at(bins.x() - 1) + below.at(bins.x()));
    let pixels = input.extent(0).cast::<f32>() * input.extent(1).cast::<f32>();
    let curve = p.func("curve", [bin], below.at(bin).cast::<f32>() * (255.0 / pixels));

    // Convert to YCbCr, replace Y with the equalised brightness, and convert back.
    let equalised = curve.at(level.at((x, y)).cast::<i32>());
    let [cr, cb] = [(0, 0.713), (2, 0.564)]
        .map(|(channel, scale)| (rgb.at((x, y, channel)) - brightness.at((x, y))) * scale);
    let [red, green, blue] =
        [&equalised + 1.403 * &cr, &equalised - 0.344 * &cb - 0.714 * cr, equalised + 1.773 * cb];
    let output = p.func(
        "hist",
        [x, y, c],
        select(c.expr().eq(0), red, select(c.expr().eq(1), green, blue)).cast::<u8>(),
    );

    p.schedule(curve).compute_root();
    p.schedule(level).compute_root();
    if tuning == Tuning::Tuned {
        let lanes = target.lanes::<u8>();
        p.schedule(level).parallel(y).vectorize(x, lanes);
        p.schedule(row_counts).parallel(y).vectorize(bin, 16);
        p.schedule(count_row).parallel(y).unroll(across.x(), 4);
        p.schedule(add_rows).reorder([bin, down.x()]).vectorize(bin, 16);
        // Unrolling the channels removes the selects, and lets the channels share their common terms.
        p.schedule(output)
            .bound(c, 0, 3)
            .reorder([c, x, y])
            .unroll(c, 3)
            .parallel(y)
            .vectorize(x, lanes);
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
