//! Fast local Laplacian filters (Aubry, Paris, Hasinoff, Kautz and Durand, 2014): more local contrast
//! without halos.
//!
//! The picture is remapped around each of a few intensities, and each copy becomes a Laplacian
//! pyramid. Every point of the output's pyramid is interpolated from the two copies whose intensities
//! are nearest to its own. Collapsing that pyramid gives the result.

use stagelight_jit::{Expr, Func, Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, color, luma, show};
use crate::{App, Buffers, Data, Definition, Tuning};

const PYRAMID_LEVELS: usize = 8;
const INTENSITIES: i32 = 8;
/// Entries of the remapping table from one intensity to the next.
const STEPS: i32 = 256;

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const K: Var = Var::new("k");

pub(crate) const APP: App = App {
    name: "local_laplacian",
    about: "local contrast by Laplacian pyramids (8 levels, 8 intensities)",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| {
        Buffers::like(Data::U16(color(picture, |value| (value * 65535.0).round() as u16)))
    },
    picture: |output| show(output, |value| value / 65535.0),
};

/// Builds a Gaussian pyramid on `base`. Returns its levels, and the intermediate funcs between them,
/// which are downsampled in `y` only.
fn pyramid(p: &mut Pipeline, name: &str, vars: &[Var], base: Func) -> (Vec<Func>, Vec<Func>) {
    let at = |func: Func, x: Expr, y: Expr| {
        func.at([x, y]
            .into_iter()
            .chain(vars[2..].iter().map(|var| var.expr()))
            .collect::<Vec<_>>())
    };
    let shrink = |tap: &dyn Fn(i32) -> Expr| (tap(-1) + tap(2) + 3.0 * (tap(0) + tap(1))) * 0.125;
    let mut levels = vec![base];
    let mut halves = Vec::new();
    for level in 1..PYRAMID_LEVELS {
        let half = p.func(
            format!("{name}_{level}_y"),
            vars,
            shrink(&|step| at(levels[level - 1], X.expr(), 2 * Y + step)),
        );
        levels.push(p.func(
            format!("{name}_{level}"),
            vars,
            shrink(&|step| at(half, 2 * X + step, Y.expr())),
        ));
        halves.push(half);
    }
    (levels, halves)
}

/// Upsamples by two along `var`, by linear interpolation. `at` reads the coarser level.
fn grow(var: Var, at: impl Fn(Expr) -> Expr) -> Expr {
    at((var - 1) / 2).lerp(at((var + 1) / 2), 0.75 - 0.5 * (var % 2).cast::<f32>())
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [c, strip] = Var::named(["c", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<u16>("input", 3);
    let strength = p.param("strength", 1.0_f32);
    let edged = p.clamp_edges(input);
    let last = INTENSITIES - 1;

    let floating =
        p.func("floating", [X, Y, c], edged.at((X, Y, c)).cast::<f32>() * (1.0 / 65535.0));
    let gray = p.func("gray", [X, Y], luma(floating, X, Y));

    // Values near intensity k are pushed away from it; values far from it are left alone.
    let distance = X.cast::<f32>() / STEPS;
    let remap =
        p.func("remap", [X], strength / last * &distance * (&distance * &distance * -0.5).exp());
    let step = (gray.at((X, Y)) * (last * STEPS)).clamp(0.0, last * STEPS).cast::<i32>();
    let remapped = p.func("remapped", [X, Y, K], gray.at((X, Y)) + remap.at(step - STEPS * K));

    let (copies, copy_halves) = pyramid(&mut p, "copies", &[X, Y, K], remapped);
    let (guides, guide_halves) = pyramid(&mut p, "guide", &[X, Y], gray);

    let mut outputs = Vec::<Func>::new();
    for level in (0..PYRAMID_LEVELS).rev() {
        let position = guides[level].at((X, Y)) * last;
        let below = position.clamp(0.0, last - 1).cast::<i32>();
        let mut detail = [below.clone(), &below + 1].map(|k| (copies[level].at((X, Y, &k)), k));
        if let Some(&coarser) = copies.get(level + 1) {
            let tall = p.func(
                format!("copies_{}_tall", level + 1),
                [X, Y, K],
                grow(Y, |y| coarser.at((X, y, K))),
            );
            detail
                .iter_mut()
                .for_each(|(value, k)| *value = &*value - grow(X, |x| tall.at((x, Y, &*k))));
        }
        let mut value = detail[0].0.lerp(&detail[1].0, position - below.cast::<f32>());
        if let Some(&coarser) = outputs.last() {
            let tall = p.func(
                format!("output_{}_tall", level + 1),
                [X, Y],
                grow(Y, |y| coarser.at((X, y))),
            );
            value = value + grow(X, |x| tall.at((x, Y)));
        }
        outputs.push(p.func(format!("output_{level}"), [X, Y], value));
    }
    outputs.reverse();

    // Each colour is scaled by the ratio of new to old brightness. The offset avoids dividing by zero.
    let gain = p.func("gain", [X, Y], (outputs[0].at((X, Y)) + 0.01) / (gray.at((X, Y)) + 0.01));
    let output = p.func(
        "local_laplacian",
        [X, Y, c],
        (input.at((X, Y, c)).cast::<f32>() * gain.at((X, Y))).cast::<u16>(),
    );

    p.schedule(remap).compute_root();
    for &func in [&[gray], &copies[1..], &guides[1..], &outputs[1..]].concat().iter() {
        p.schedule(func).compute_root();
    }
    if tuning == Tuning::Naive {
        for func in [copy_halves, guide_halves].concat() {
            p.schedule(func).compute_root();
        }
        p.schedule(gain).compute_root();
    } else {
        let lanes = target.lanes::<f32>().max(8);
        p.schedule(gray).parallel(Y).vectorize(X, lanes);
        p.schedule(output).reorder([X, c, Y]).parallel(Y).vectorize(X, 16);
        p.schedule(gain).compute_at(output, Y).vectorize(X, lanes);
        // Each level has a quarter of the points of the one before. The smallest take so little time that
        // vectorising them would only lengthen compilation.
        for level in 1..5 {
            p.schedule(copies[level])
                .split(Y, strip, Y, 16)
                .reorder([X, K, Y, strip])
                .parallel(strip)
                .vectorize(X, lanes);
            p.schedule(copy_halves[level - 1]).compute_at(copies[level], K).vectorize(X, lanes);
            p.schedule(guides[level]).parallel(Y).vectorize(X, lanes);
            p.schedule(guide_halves[level - 1]).compute_at(guides[level], Y).vectorize(X, lanes);
            p.schedule(outputs[level]).parallel(Y).vectorize(X, lanes);
        }
        // The table is read once for each point and intensity, rather than for each tap.
        let looked_up = p.wrap(remapped, &[copy_halves[0]]);
        p.schedule(looked_up)
            .store_at(copies[1], strip)
            .compute_at(copies[1], Y)
            .reorder([K, X, Y])
            .bound(K, 0, INTENSITIES)
            .unroll(K, 8)
            .vectorize(X, lanes);
    }
    Definition { pipeline: p, inputs: vec![input], output }
}
