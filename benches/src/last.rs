//! Six pipelines that were written after the tuner, and that its rules were not adjusted to.

use stagelight_jit::{Buffer, Expr, Pipeline, Target, Var, select, sum};
use stagelight_pipelines::Data;

use crate::workload::{Family, Parts, bytes, floats};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const C: Var = Var::new("c");
const STRIP: Var = Var::new("strip");

/// All of them.
pub const LAST: [Family; 6] = [
    Family::new("thin_edges", [1920, 1080], thin_edges),
    Family::new("optical_flow", [1280, 720], optical_flow),
    Family::new("summed_area", [1536, 1024], summed_area),
    Family::new("colour_cube", [1280, 720], colour_cube),
    Family::new("layer_norm", [768, 2048], layer_norm),
    Family::new("block_dct", [1920, 1080], block_dct),
];

/// The first steps of Canny's detector: smooth, take the gradient, and keep its peaks across each edge.
fn thin_edges(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let edged = p.clamp_edges(input);
    let binomial =
        |tap: &dyn Fn(i32) -> Expr| tap(-2) + tap(2) + 4 * (tap(-1) + tap(1)) + 6 * tap(0);
    let tall = p.func("tall", [X, Y], binomial(&|step| edged.at((X, Y + step)).cast::<u16>()));
    let smooth =
        p.func("smooth", [X, Y], (binomial(&|step| tall.at((X + step, Y))) >> 8).cast::<i16>());
    let sobel = |gap: &dyn Fn(i32) -> Expr| (gap(-1) + 2 * gap(0) + gap(1)).abs();
    let across = sobel(&|step| smooth.at((X + 1, Y + step)) - smooth.at((X - 1, Y + step)));
    let down = sobel(&|step| smooth.at((X + step, Y + 1)) - smooth.at((X + step, Y - 1)));
    let slope = p.func("slope", [X, Y], (&across + &down, across - down));
    let near = |dx: i32, dy: i32| slope.part(0, (X + dx, Y + dy));
    let rival = select(
        slope.part(1, (X, Y)).gt(0),
        near(-1, 0).max(near(1, 0)),
        near(0, -1).max(near(0, 1)),
    );
    let output = p.func(
        "thin_edges",
        [X, Y],
        select(near(0, 0).ge(rival), near(0, 0), 0).saturating_cast::<u8>(),
    );

    let lanes = target.lanes::<u8>();
    p.schedule(output).split(Y, STRIP, Y, 64).parallel(STRIP).vectorize(X, lanes);
    for func in [slope, smooth] {
        p.schedule(func).store_at(output, STRIP).compute_at(output, Y).vectorize(X, lanes);
    }
    p.schedule(tall).compute_at(smooth, Y).vectorize(X, lanes);
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// Lucas and Kanade's estimate of the motion between two frames, over windows of 5x5.
fn optical_flow(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    let inputs = ["before", "after"].map(|name| p.input::<f32>(name, 2));
    let [before, after] = inputs.map(|input| p.clamp_edges(input));
    let gx = before.at((X + 1, Y)) - before.at((X - 1, Y));
    let gy = before.at((X, Y + 1)) - before.at((X, Y - 1));
    let gt = after.at((X, Y)) - before.at((X, Y));
    let products = p.func("products", [X, Y], [&gx * &gx, &gx * &gy, &gy * &gy, gx * &gt, gy * gt]);
    let five = |tap: &dyn Fn(i32) -> Expr| (-2..=2).map(tap).sum::<Expr>();
    let parts = [0, 1, 2, 3, 4];
    let tall =
        p.func("tall", [X, Y], parts.map(|part| five(&|step| products.part(part, (X, Y + step)))));
    let [xx, xy, yy, xt, yt] = parts.map(|part| five(&|step| tall.part(part, (X + step, Y))));
    let motion = select(C.expr().eq(0), &xy * &yt - &yy * &xt, &xy * xt - &xx * yt);
    let output = p.func("optical_flow", [X, Y, C], motion / (xx * yy - &xy * &xy + 1.0));

    let lanes = target.lanes::<f32>();
    p.schedule(output).bound(C, 0, 2).reorder([C, X, Y]).unroll(C, 2).vectorize(X, lanes);
    p.schedule(output).split(Y, STRIP, Y, 48).parallel(STRIP);
    p.schedule(tall).compute_at(output, Y).vectorize(X, lanes);
    p.schedule(products).store_at(output, STRIP).compute_at(output, Y).vectorize(X, lanes);
    let moved = Data::F32(Buffer::from_fn(&[width, height], |at| {
        ((at[0] * 7 + at[1] * 3) % 16) as f32 / 16.0
    }));
    (
        vec![(inputs[0], floats(&[width, height])), (inputs[1], moved)],
        (output, floats(&[width, height, 2])),
    )
}

/// The mean of each square of 31x31, from a table of sums.
fn summed_area(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let [across, down] = [0, 1].map(|dimension| p.rdom([(1, input.extent(dimension) - 1)]));
    let rows = p.func("rows", [X, Y], input.at((X, Y)).cast::<i32>());
    let along =
        p.update(rows, (across.x(), Y), rows.at((across.x(), Y)) + rows.at((across.x() - 1, Y)));
    let table = p.func("table", [X, Y], rows.at((X, Y)));
    let below =
        p.update(table, (X, down.x()), table.at((X, down.x())) + table.at((X, down.x() - 1)));
    let at = |dx: i32, dy: i32| {
        table.at(((X + dx).clamp(0, input.max(0)), (Y + dy).clamp(0, input.max(1))))
    };
    let total = at(15, 15) - at(-16, 15) - at(15, -16) + at(-16, -16);
    let output = p.func("summed_area", [X, Y], ((total * 68) >> 16).cast::<u8>());

    let lanes = target.lanes::<u8>();
    p.schedule(output).parallel(Y).vectorize(X, lanes);
    p.schedule(table).compute_root().parallel(Y).vectorize(X, lanes);
    p.schedule(below)
        .split(X, STRIP, X, 256)
        .reorder([X, down.x(), STRIP])
        .parallel(STRIP)
        .vectorize(X, lanes);
    p.schedule(rows).compute_at(table, Y).vectorize(X, lanes);
    p.schedule(along).unroll(across.x(), 4);
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// Grades colours by trilinear samples of a table of 17x17x17.
fn colour_cube(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    let (input, cube) = (p.input::<u8>("input", 3), p.input::<f32>("cube", 4));
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let value = input.at((X, Y, channel)).cast::<i32>();
        (&value >> 4, (value & 15).cast::<f32>() / 16.0)
    });
    let between = |(cell, weight): &(Expr, Expr), at: &dyn Fn(Expr) -> Expr| {
        at(cell.clone()).lerp(at(cell + 1), weight)
    };
    let graded =
        between(&blue, &|b| between(&green, &|g| between(&red, &|r| cube.at((r, &g, &b, C)))));
    let output = p.func("colour_cube", [X, Y, C], graded);
    p.schedule(output)
        .bound(C, 0, 3)
        .reorder([C, X, Y])
        .unroll(C, 3)
        .vectorize(X, target.lanes::<f32>())
        .parallel(Y);
    (
        vec![(input, bytes(&[width, height, 3])), (cube, floats(&[17, 17, 17, 3]))],
        (output, floats(&[width, height, 3])),
    )
}

/// Gives each row a mean of 0 and a variance of 1, and then scales and shifts each column.
fn layer_norm(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    p.fuse_multiply_adds(true);
    let (input, scale, shift) =
        (p.input::<f32>("input", 2), p.input::<f32>("scale", 1), p.input::<f32>("shift", 1));
    let (r, count) = (p.rdom([(0, input.extent(0))]), input.extent(0).cast::<f32>());
    p.regroup(r);
    let mean = p.func("mean", [Y], sum(r, input.at((r.x(), Y))) / &count);
    let gap = input.at((r.x(), Y)) - mean.at(Y);
    let gain = p.func("gain", [Y], 1.0 / (sum(r, &gap * &gap) / count + 1e-5).sqrt());
    let output = p.func(
        "layer_norm",
        [X, Y],
        (input.at((X, Y)) - mean.at(Y)) * gain.at(Y) * scale.at(X) + shift.at(X),
    );
    p.schedule(output).parallel(Y).vectorize(X, 2 * target.lanes::<f32>());
    for func in [mean, gain] {
        p.schedule(func).compute_at(output, Y);
    }
    (
        vec![(input, floats(&size)), (scale, floats(&size[..1])), (shift, floats(&size[..1]))],
        (output, floats(&size)),
    )
}

/// Transforms each block of 8x8 by a given basis, first down and then across.
fn block_dct(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    p.fuse_multiply_adds(true);
    let (input, basis) = (p.input::<u8>("input", 2), p.input::<f32>("basis", 2));
    let r = p.rdom([(0, 8)]);
    let centred = p.func("centred", [X, Y], input.at((X, Y)).cast::<f32>() - 128.0);
    let columns = p.func(
        "columns",
        [X, Y],
        sum(r, basis.at((Y % 8, r.x())) * centred.at((X, Y / 8 * 8 + r.x()))),
    );
    let output = p.func(
        "block_dct",
        [X, Y],
        sum(r, basis.at((X % 8, r.x())) * columns.at((X / 8 * 8 + r.x(), Y))),
    );
    let lanes = target.lanes::<f32>().max(8);
    p.schedule(output).split(Y, STRIP, Y, 8).parallel(STRIP).vectorize(X, 8);
    p.schedule(columns).compute_at(output, Y).vectorize(X, 2 * lanes);
    p.schedule(centred).compute_at(output, STRIP).vectorize(X, 2 * lanes);
    let blocks = [width, height].map(|side| side.next_multiple_of(8));
    (vec![(input, bytes(&blocks)), (basis, floats(&[8, 8]))], (output, floats(&[width, height])))
}
