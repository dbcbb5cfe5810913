//! Thirty-two 5x5 stencils in a row: a long pipeline in which every stage costs the same.
//!
//! Fusing them all would make each tile redo a border of 64 pixels; fusing none would send the
//! picture through memory 32 times. The tuned schedule fuses them in groups.

use stagelight_jit::{Expr, Pipeline, Target, Var};

use crate::pictures::{MAX_PIXELS, PHOTO, gray, show};
use crate::{App, Buffers, Data, Definition, Tuning};

const STAGES: usize = 32;
const GROUP: usize = 4;

pub(crate) const APP: App = App {
    name: "stencil_chain",
    about: "32 stages of a 5x5 stencil",
    size: PHOTO,
    max_pixels: MAX_PIXELS,
    define,
    buffers: |picture| {
        Buffers::like(Data::U16(gray(picture, |value| (value * 255.0).round() as u16)))
    },
    picture: |output| show(output, |value| value / 255.0),
};

/// A lopsided kernel that sums to 256, so that the weighted sum of 8-bit samples fits in 16 bits.
fn weight(dx: i32, dy: i32) -> i32 {
    (dx + 3) * (dy + 3) + if (dx, dy) == (0, 0) { 31 } else { 0 }
}

fn define(tuning: Tuning, target: Target) -> Definition {
    let [x, y, strip] = Var::named(["x", "y", "strip"]);
    let mut p = Pipeline::new(APP.name);
    let input = p.input::<u16>("input", 2);

    let mut stages = vec![p.clamp_edges(input)];
    for stage in 0..STAGES {
        let taps = (-2..=2).flat_map(|dy| (-2..=2).map(move |dx| (dx, dy)));
        let sum: Expr =
            taps.map(|(dx, dy)| stages[stage].at((x + dx, y + dy)) * weight(dx, dy)).sum();
        stages.push(p.func(format!("stage_{stage}"), [x, y], (sum + 128) >> 8));
    }

    let lanes = target.lanes::<u16>().max(32);
    for group in stages[1..].chunks(GROUP) {
        let last = group[GROUP - 1];
        p.schedule(last).compute_root();
        for &stage in &group[..GROUP - 1] {
            match tuning {
                Tuning::Naive => p.schedule(stage).compute_root(),
                Tuning::Tuned => {
                    p.schedule(stage).store_at(last, strip).compute_at(last, y).vectorize(x, lanes)
                }
            };
        }
        if tuning == Tuning::Tuned {
            p.schedule(last).split(y, strip, y, 320).parallel(strip).vectorize(x, lanes);
        }
    }
    Definition { pipeline: p, inputs: vec![input], output: stages[STAGES] }
}
