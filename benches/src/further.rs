//! Six further pipelines: patch searches, a pyramid, and layers of neural networks.

use stagelight_jit::{Buffer, Expr, Func, Pipeline, Target, Var, sum};
use stagelight_pipelines::Data;

use crate::workload::{Family, Parts, bytes, floats, signed_bytes, tile_of_sums};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const C: Var = Var::new("c");
const STRIP: Var = Var::new("strip");

/// All of them.
pub const FURTHER: [Family; 6] = [
    Family::new("stereo", [1280, 720], stereo),
    Family::new("nl_means", [768, 512], nl_means),
    Family::new("pyramid_blend", [1536, 2560], pyramid_blend),
    Family::new("depthwise", [112, 112], depthwise),
    Family::new("attention", [768, 768], attention),
    Family::new("quantised_dense", [256, 512], quantised_dense),
];

/// For each pixel, the shift from 0 to 15 at which the 5x5 patches of two pictures differ least.
fn stereo(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let [left, right] = ["left", "right"].map(|name| p.input::<u8>(name, 2));
    let [near, far] = [left, right].map(|input| p.clamp_edges(input));
    let gap = p.func("gap", [X, Y, C], near.at((X, Y)).absd(far.at((X - C, Y))));
    let tall = p.func(
        "tall",
        [X, Y, C],
        (-2..=2).map(|step| gap.at((X, Y + step, C)).cast::<u16>()).sum::<Expr>(),
    );
    // The shift is packed into the low bits of each sum, so the minimum also says which shift won.
    let r = p.rdom([(0, 16)]);
    let cost: Expr = (-2..=2).map(|step| tall.at((X + step, Y, r.x()))).sum();
    let best = p.func("best", [X, Y], u16::MAX);
    let search =
        p.update(best, (X, Y), best.at((X, Y)).min(cost.min(4095) * 16 + r.x().cast::<u16>()));
    let output = p.func("stereo", [X, Y], (best.at((X, Y)) & 15).cast::<u8>());

    let lanes = target.lanes::<u8>();
    p.schedule(output).split(Y, STRIP, Y, 32).parallel(STRIP).vectorize(X, lanes);
    for func in [near, far] {
        p.schedule(func).compute_at(output, STRIP).vectorize(X, lanes);
    }
    p.schedule(best).compute_at(output, Y).vectorize(X, lanes);
    p.schedule(search).reorder([X, r.x()]).vectorize(X, lanes);
    p.schedule(tall).compute_at(search, r.x()).vectorize(X, lanes);
    (
        vec![
            (left, bytes(&size)),
            (right, Data::U8(Buffer::from_fn(&size, |at| (at[0] * 5 + at[1] * 3) as u8))),
        ],
        (output, bytes(&size)),
    )
}

/// Non-local means: each pixel is averaged with those within 2 whose 3x3 patches are like its own.
fn nl_means(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    p.fuse_multiply_adds(true);
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let [dx, dy] = Var::named(["dx", "dy"]);
    let gap = edged.at((X, Y)) - edged.at((X + dx, Y + dy));
    let square = p.func("square", [X, Y, dx, dy], &gap * &gap);
    let tall = p.func(
        "tall",
        [X, Y, dx, dy],
        (-1..=1).map(|step| square.at((X, Y + step, dx, dy))).sum::<Expr>(),
    );
    let r = p.rdom([(-2, 5), (-2, 5)]);
    let weight =
        ((-1..=1).map(|step| tall.at((X + step, Y, r.x(), r.y()))).sum::<Expr>() * -4.0).exp();
    let totals = p.func("totals", [X, Y], (0.0, 0.0));
    let sums = (
        totals.part(0, (X, Y)) + &weight * edged.at((X + r.x(), Y + r.y())),
        totals.part(1, (X, Y)) + &weight,
    );
    let search = p.update(totals, (X, Y), sums);
    let output = p.func("nl_means", [X, Y], totals.part(0, (X, Y)) / totals.part(1, (X, Y)));

    let lanes = target.lanes::<f32>().max(8);
    p.schedule(output).split(Y, STRIP, Y, 16).parallel(STRIP).vectorize(X, lanes);
    p.schedule(edged).compute_at(output, STRIP).vectorize(X, lanes);
    p.schedule(totals).compute_at(output, Y).vectorize(X, lanes);
    p.schedule(search).reorder([X, r.x(), r.y()]).vectorize(X, 2 * lanes);
    p.schedule(tall).compute_at(search, r.x()).vectorize(X, lanes);
    (vec![(input, floats(&size))], (output, floats(&size)))
}

/// Blends two pictures under a mask, band by band of a Laplacian pyramid of four levels, in 16 bits.
fn pyramid_blend(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let lanes = target.lanes::<i16>().max(16);
    let at_root = |p: &mut Pipeline, func: Func| {
        _ = p
            .schedule(func)
            .compute_root()
            .split(Y, STRIP, Y, 16)
            .parallel(STRIP)
            .vectorize(X, lanes)
    };
    let inputs = ["a", "b", "mask"].map(|name| p.input::<u8>(name, 2));
    let [a, b, mask] = inputs.map(|input| p.clamp_edges(input));
    let difference = p.func("difference", [X, Y], a.at((X, Y)).widening_sub(b.at((X, Y))));
    let weight = p.func("weight", [X, Y], mask.at((X, Y)).cast::<i16>() >> 2);
    let [differences, weights] = [difference, weight].map(|base| {
        let mut levels = vec![base];
        for level in 0..3 {
            let binomial = |tap: &dyn Fn(i32) -> Expr| tap(-1) + 2 * tap(0) + tap(1);
            let half =
                p.func("half", [X, Y], binomial(&|step| levels[level].at((X, 2 * Y + step))));
            let next =
                p.func("level", [X, Y], (binomial(&|step| half.at((2 * X + step, Y))) + 8) >> 4);
            at_root(p, next);
            p.schedule(half).compute_at(next, Y).vectorize(X, lanes);
            levels.push(next);
        }
        levels
    });
    let grown = |func: Func| {
        let row = |y: Expr| func.at((X / 2, &y)) + func.at(((X + 1) / 2, y));
        (row(Y / 2) + row((Y + 1) / 2) + 2) >> 2
    };
    let mut blended =
        p.func("blended", [X, Y], (differences[3].at((X, Y)) * weights[3].at((X, Y))) >> 6);
    for level in (0..3).rev() {
        at_root(p, blended);
        let band = differences[level].at((X, Y)) - grown(differences[level + 1]);
        blended =
            p.func("blended", [X, Y], grown(blended) + ((band * weights[level].at((X, Y))) >> 6));
    }
    let output = p.func(
        "pyramid_blend",
        [X, Y],
        (b.at((X, Y)).cast::<i16>() + blended.at((X, Y))).saturating_cast::<u8>(),
    );
    at_root(p, output);
    let pictures =
        [bytes(&size), Data::U8(Buffer::from_fn(&size, |at| (at[0] + at[1]) as u8)), bytes(&size)];
    (inputs.into_iter().zip(pictures).collect(), (output, bytes(&size)))
}

/// A 3x3 convolution of each of 96 channels by itself, with a bias and ReLU6.
fn depthwise(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    const CHANNELS: usize = 96;
    p.fuse_multiply_adds(true);
    let input = p.input::<f32>("input", 3);
    let weights = p.input::<f32>("weights", 3);
    let bias = p.input::<f32>("bias", 1);
    let r = p.rdom([(0, 3), (0, 3)]);
    let total = sum(r, weights.at((C, r.x(), r.y())) * input.at((C, X + r.x(), Y + r.y())));
    let output = p.func("depthwise", [C, X, Y], (total + bias.at(C)).clamp(0.0, 6.0));
    // The loop over pixels is inside the loop over channels, so the weights stay in registers.
    let group = Var::new("group");
    let lanes = target.lanes::<f32>();
    p.schedule(output)
        .bound(C, 0, CHANNELS as i32)
        .split(C, group, C, lanes)
        .reorder([C, X, group, Y]);
    p.schedule(output).vectorize(C, lanes).unroll(X, 4).parallel(Y);
    let inputs = vec![
        (input, floats(&[CHANNELS, width + 2, height + 2])),
        (weights, floats(&[CHANNELS, 3, 3])),
        (bias, floats(&[CHANNELS])),
    ];
    (inputs, (output, floats(&[CHANNELS, width, height])))
}

/// One head of attention with 64 features. The size is the number of keys, and that of queries.
fn attention(p: &mut Pipeline, [keys, queries]: [usize; 2], target: Target) -> Parts {
    const FEATURES: usize = 64;
    p.fuse_multiply_adds(true);
    let [query, key, value] = ["query", "key", "value"].map(|name| p.input::<f32>(name, 2));
    let features = p.rdom([(0, FEATURES as i32)]);
    let all = p.rdom([(0, key.extent(0))]);
    let score = p.func("score", [X, Y], 0.0);
    let compare = p.update(
        score,
        (X, Y),
        score.at((X, Y)) + query.at((features.x(), Y)) * key.at((X, features.x())),
    );
    let scaled = p.func("scaled", [X, Y], score.at((X, Y)) * 0.125);
    let highest = p.func("highest", [Y], f32::NEG_INFINITY);
    let raise = p.update(highest, Y, highest.at(Y).max(scaled.at((all.x(), Y))));
    let weight = p.func("weight", [X, Y], (scaled.at((X, Y)) - highest.at(Y)).exp());
    let total = p.func("total", [Y], 0.0);
    let add = p.update(total, Y, total.at(Y) + weight.at((all.x(), Y)));
    let mixed = p.func("mixed", [C, Y], 0.0);
    let mix = p.update(
        mixed,
        (C, Y),
        mixed.at((C, Y)) + weight.at((all.x(), Y)) * value.at((C, all.x())),
    );
    let output = p.func("attention", [C, Y], mixed.at((C, Y)) / total.at(Y));

    let (columns, _) = tile_of_sums(target);
    let rows = 4;
    let lanes = target.lanes::<f32>();
    let block = Var::new("block");
    let across = Var::new("across");
    p.schedule(output).bound(C, 0, FEATURES as i32).split(Y, STRIP, Y, 16).parallel(STRIP);
    p.schedule(output)
        .split(C, block, C, columns)
        .reorder([C, Y, block])
        .vectorize(C, columns)
        .unroll(Y, rows);
    p.schedule(mixed).compute_at(output, Y).vectorize(C, columns).unroll(Y, rows);
    p.schedule(mix).reorder([C, Y, all.x()]).vectorize(C, columns).unroll(Y, rows);
    p.schedule(weight).compute_at(output, STRIP).vectorize(X, 4 * lanes);
    // Floats must be summed in order, so each vector lane handles a different query. Four keys at a time
    // are transposed in registers.
    for (func, update) in [(highest, raise), (total, add)] {
        p.schedule(func).compute_at(output, STRIP).vectorize(Y, 16);
        p.schedule(update).vectorize(Y, 16).unroll(all.x(), 4);
    }
    p.schedule(scaled)
        .compute_at(output, STRIP)
        .split(X, across, X, columns)
        .reorder([X, Y, across]);
    p.schedule(scaled).vectorize(X, columns).unroll(Y, rows);
    p.schedule(score).compute_at(scaled, Y).vectorize(X, columns).unroll(Y, rows);
    p.schedule(compare).reorder([X, Y, features.x()]).vectorize(X, columns).unroll(Y, rows);
    let inputs = vec![
        (query, floats(&[FEATURES, queries])),
        (key, floats(&[keys, FEATURES])),
        (value, floats(&[FEATURES, keys])),
    ];
    (inputs, (output, floats(&[FEATURES, queries])))
}

/// A dense layer from 512 `u8` activations through `i8` weights, scaled back to `u8` in fixed point.
/// The weights come packed, with four for one output side by side.
fn quantised_dense(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    const DEPTH: usize = 512;
    let input = p.input::<u8>("input", 2);
    let weights = p.input::<i8>("weights", 3);
    let r = p.rdom([(0, 4), (0, DEPTH as i32 / 4)]);
    let total = p.func("total", [X, Y], 0);
    let term = input.at((4 * r.y() + r.x(), Y)).cast::<i32>()
        * weights.at((r.x(), X, r.y())).cast::<i32>();
    let add = p.update(total, (X, Y), total.at((X, Y)) + term);
    let scaled = ((total.at((X, Y)).cast::<i64>() * 1_518_500_250 + (1 << 30)) >> 31).cast::<i32>();
    let output =
        p.func("quantised_dense", [X, Y], (((scaled + 1024) >> 11) + 128).saturating_cast::<u8>());

    let (columns, rows) = tile_of_sums(target);
    let band = Var::new("band");
    p.schedule(output).split(X, band, X, columns).reorder([X, Y, band]).parallel(band);
    p.schedule(output).vectorize(X, columns).unroll(Y, rows);
    p.schedule(total).compute_at(output, Y).vectorize(X, columns).unroll(Y, rows);
    p.schedule(add)
        .reorder([X, Y, r.x(), r.y()])
        .vectorize(X, columns)
        .unroll(Y, rows)
        .unroll(r.x(), 4);
    (
        vec![(input, bytes(&[DEPTH, height])), (weights, signed_bytes(&[4, width, DEPTH / 4]))],
        (output, bytes(&[width, height])),
    )
}
