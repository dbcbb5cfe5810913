//! From a sensor's raw mosaic to a photo, after the Frankencamera's pipeline (Adams et al., 2010).
//!
//! Each pixel of the sensor sees one colour, in tiles of `G R / B G`. The stages remove hot pixels,
//! fill in the missing colours along edges rather than across them, correct the colours, apply a tone
//! curve and sharpen. All of it is 8- and 16-bit arithmetic, so vectors hold many pixels.

use stagelight_jit::{Expr, Func, Pipeline, Target, Var, select};

use crate::pictures::{MAX_PIXELS, show};
use crate::sensor::{BLACK, MATRIX, WHITE, buffers};
use crate::{App, Definition, Tuning};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const C: Var = Var::new("c");

pub(crate) const APP: App = App {
    name: "camera_pipe",
    about: "raw Bayer mosaic to a photo",
    size: [2592, 1968],
    max_pixels: MAX_PIXELS,
    define,
    buffers,
    picture: |output| show(output, |value| value / 255.0),
};

fn by_channel([red, green, blue]: [Expr; 3]) -> Expr {
    select(C.expr().eq(0), red, select(C.expr().eq(1), green, blue))
}

/// Chooses between two estimates. Each comes with the two samples that it was interpolated from, and the
/// one whose samples differ less wins, because it does not cross an edge.
fn smoother((first, a, b): (Expr, Expr, Expr), (second, c, d): (Expr, Expr, Expr)) -> Expr {
    select(a.absd(b).lt(c.absd(d)), first, second)
}

/// Returns a function that reads `func` at an offset of `(dx, dy)` tiles from the current one.
fn near(func: Func) -> impl Fn(i32, i32) -> Expr + Copy {
    move |dx, dy| func.at((X + dx, Y + dy))
}

/// Fills in the two missing colours of each pixel. Returns a func of red, green and blue for each site of
/// a tile, as `[[Gr, R], [B, Gb]]`, and the two funcs that interpolate green at the red and blue sites.
fn demosaic(p: &mut Pipeline, [gr, r, b, gb]: [Func; 4]) -> ([[Func; 2]; 2], [Func; 2]) {
    let [gr, r, b, gb] = [gr, r, b, gb].map(near);
    let between = |a: Expr, b: Expr| (a.average(&b), a, b);
    let green_at_r = p.func(
        "green_at_r",
        [X, Y],
        smoother(between(gr(1, 0), gr(0, 0)), between(gb(0, -1), gb(0, 0))),
    );
    let green_at_b = p.func(
        "green_at_b",
        [X, Y],
        smoother(between(gb(-1, 0), gb(0, 0)), between(gr(0, 1), gr(0, 0))),
    );

    // Red and blue are averaged from two neighbours. The same average is taken of green, whose value is
    // known here, and its error is added as a correction.
    let [g_r, g_b] = [green_at_r, green_at_b].map(near);
    let estimate = |green: Expr,
                    color: &dyn Fn(i32, i32) -> Expr,
                    greens: &dyn Fn(i32, i32) -> Expr,
                    [(x0, y0), (x1, y1)]: [(i32, i32); 2]| {
        let error = green.cast::<i16>() - greens(x0, y0).average(greens(x1, y1)).cast::<i16>();
        (color(x0, y0).average(color(x1, y1)).cast::<i16>() + error, color(x0, y0), color(x1, y1))
    };
    let red = |green: Expr, pair| estimate(green, &r, &g_r, pair);
    let blue = |green: Expr, pair| estimate(green, &b, &g_b, pair);
    let sites = [
        (
            "at_gr",
            [red(gr(0, 0), [(0, 0), (-1, 0)]).0, gr(0, 0), blue(gr(0, 0), [(0, 0), (0, -1)]).0],
        ),
        (
            "at_r",
            [
                r(0, 0),
                g_r(0, 0),
                smoother(blue(g_r(0, 0), [(0, 0), (1, -1)]), blue(g_r(0, 0), [(1, 0), (0, -1)])),
            ],
        ),
        (
            "at_b",
            [
                smoother(red(g_b(0, 0), [(0, 0), (-1, 1)]), red(g_b(0, 0), [(-1, 0), (0, 1)])),
                g_b(0, 0),
                b(0, 0),
            ],
        ),
        (
            "at_gb",
            [red(gb(0, 0), [(0, 0), (0, 1)]).0, gb(0, 0), blue(gb(0, 0), [(0, 0), (1, 0)]).0],
        ),
    ];
    let [at_gr, at_r, at_b, at_gb] =
        sites.map(|(name, colors)| p.func(name, [X, Y], colors.map(|color| color.cast::<i16>())));
    ([[at_gr, at_r], [at_b, at_gb]], [green_at_r, green_at_b])
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [strip, row] = Var::named(["strip", "row"]);
    let mut p = Pipeline::new(APP.name);
    let raw = p.input::<u16>("raw", 2);
    let gamma = p.param("gamma", 2.0_f32);
    let contrast = p.param("contrast", 0.4_f32);
    let sharpness = p.param("sharpness", 32_i16);

    // Hot pixels are removed by limiting each pixel to the brightest of its four neighbours of the same
    // colour.
    let brightest =
        raw.at((X - 2, Y)).max(raw.at((X + 2, Y))).max(raw.at((X, Y - 2)).max(raw.at((X, Y + 2))));
    let denoised = p.func("denoised", [X, Y], raw.at((X, Y)).min(brightest));
    let planes = [("gr", 0, 0), ("r", 1, 0), ("b", 0, 1), ("gb", 1, 1)]
        .map(|(name, dx, dy)| p.func(name, [X, Y], denoised.at((2 * X + dx, 2 * Y + dy))));
    let (sites, greens) = demosaic(&mut p, planes);

    // The tone curve is a table that applies gamma correction and then an S-curve for contrast.
    let linear = ((X.cast::<f32>() - BLACK) / (WHITE - BLACK)).clamp(0.0, 1.0).pow(1.0 / gamma);
    let curve = p.func(
        "curve",
        [X],
        (linear.lerp(&linear * &linear * (3.0 - 2.0 * &linear), contrast) * 255.0 + 0.5)
            .cast::<u8>(),
    );

    let is_even = |var: Var| (var % 2).eq(0);
    let in_row = |[even, odd]: [Func; 2], part: usize| {
        select(is_even(X), even.part(part, (X / 2, Y / 2)), odd.part(part, (X / 2, Y / 2)))
    };
    let demosaiced = p.func(
        "demosaiced",
        [X, Y],
        [0, 1, 2].map(|part| select(is_even(Y), in_row(sites[0], part), in_row(sites[1], part))),
    );
    let corrected = MATRIX.map(|row| {
        ((0..3).map(|part| demosaiced.part(part, (X, Y)).cast::<i32>() * row[part]).sum::<Expr>()
            + row[3])
            >> 8
    });
    let curved = p.func(
        "curved",
        [X, Y, C],
        by_channel(corrected.map(|value| curve.at(value.clamp(0, WHITE as i32)))),
    );

    let soften = |tap: &dyn Fn(i32) -> Expr| tap(-1).average(tap(1)).average(tap(0));
    let soft_y = p.func("soft_y", [X, Y, C], soften(&|step| curved.at((X, Y + step, C))));
    let detail = curved.at((X, Y, C)).widening_sub(soften(&|step| soft_y.at((X + step, Y, C))));
    let output = p.func(
        "camera_pipe",
        [X, Y, C],
        (curved.at((X, Y, C)).cast::<i16>() + ((detail * sharpness) >> 5)).saturating_cast::<u8>(),
    );

    p.schedule(curve).compute_root();
    p.schedule(output).bound(C, 0, 3);
    let windows = [&planes[..], &greens].concat();
    if tuning == Tuning::Naive {
        for func in [&windows[..], &[denoised, demosaiced, curved]].concat() {
            p.schedule(func).compute_root();
        }
    } else {
        let bytes = target.lanes::<u8>();
        let words = target.lanes::<u16>().max(16);
        p.schedule(output)
            .split(Y, strip, Y, 128)
            .split(Y, row, Y, 2)
            .reorder([X, Y, C, row, strip])
            .parallel(strip)
            .vectorize(X, bytes.max(32));
        p.schedule(curved)
            .store_at(output, strip)
            .compute_at(output, row)
            .reorder([C, X, Y])
            .unroll(C, 3)
            .vectorize(X, if bytes > 16 { bytes } else { 8 });
        p.schedule(curve).vectorize(X, 16);
        p.schedule(soft_y).compute_at(output, Y).vectorize(X, bytes.max(32));
        p.schedule(demosaiced).compute_at(curved, Y).vectorize(X, bytes);
        for func in [&windows[..], &[denoised]].concat() {
            p.schedule(func).store_at(output, strip).compute_at(output, row).vectorize(X, words);
        }
    }
    Definition { pipeline: p, inputs: vec![raw], output }
}
