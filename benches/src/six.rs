//! Six pipelines of kinds that the ten built-in ones lack: resampling, rank filters and a matrix product.

use stagelight_jit::{Expr, Pipeline, Target, Var, maximum, select};

use crate::workload::{Family, Parts, bytes, floats, tile_of_sums};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");

/// All of them.
pub const SIX: [Family; 6] = [
    Family::new("resize", [2048, 2560], resize),
    Family::new("max_filter", [1536, 2560], max_filter),
    Family::new("matmul", [768, 768], matmul),
    Family::new("median", [1536, 2560], median),
    Family::new("yuv_to_rgb", [1920, 1080], yuv_to_rgb),
    Family::new("rotate", [1536, 2560], rotate),
];

/// Enlarges by 4/3 with a Catmull-Rom cubic.
fn resize(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let cubic = |var: Var, at: &dyn Fn(Expr) -> Expr| {
        let f = (var * 3 % 4).cast::<f32>() / 4.0;
        let first = var * 3 / 4;
        let outer = |f: &Expr| -0.5 * f * (1.0 - f) * (1.0 - f);
        let inner = |f: &Expr| 1.0 + f * f * (1.5 * f - 2.5);
        outer(&f) * at(&first - 1)
            + inner(&f) * at(first.clone())
            + inner(&(1.0 - &f)) * at(&first + 1)
            + outer(&(1.0 - f)) * at(first + 2)
    };
    let tall = p.func("tall", [X, Y], cubic(Y, &|y| edged.at((X, y))));
    let output = p.func("resize", [X, Y], cubic(X, &|x| tall.at((x, Y))));
    p.schedule(output).parallel(Y).vectorize(X, target.lanes::<f32>().max(8));
    p.schedule(tall).compute_at(output, Y).vectorize(X, target.lanes::<f32>().max(8));
    (vec![(input, floats(&size.map(|side| side * 3 / 4)))], (output, floats(&size)))
}

/// The brightest pixel in each square of 15x15.
fn max_filter(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let edged = p.clamp_edges(input);
    let r = p.rdom([(-7, 15)]);
    let tall = p.func("tall", [X, Y], maximum(r, edged.at((X, Y + r.x()))));
    let output = p.func("max_filter", [X, Y], maximum(r, tall.at((X + r.x(), Y))));
    p.schedule(output).parallel(Y).vectorize(X, target.lanes::<u8>().max(32));
    p.schedule(tall).compute_at(output, Y).vectorize(X, target.lanes::<u8>().max(32));
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// A matrix product whose inner size is the output's width.
fn matmul(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    p.fuse_multiply_adds(true);
    let [a, b] = ["a", "b"].map(|name| p.input::<f32>(name, 2));
    let r = p.rdom([(0, a.extent(0))]);
    let band = Var::new("band");
    let product = p.func("product", [X, Y], 0.0);
    let add = p.update(product, (X, Y), product.at((X, Y)) + a.at((r.x(), Y)) * b.at((X, r.x())));
    let output = p.func("matmul", [X, Y], product.at((X, Y)));
    let (columns, rows) = tile_of_sums(target);
    p.schedule(output)
        .split(X, band, X, columns)
        .reorder([X, Y, band])
        .vectorize(X, columns)
        .unroll(Y, rows)
        .parallel(band);
    p.schedule(product).compute_at(output, Y).vectorize(X, columns).unroll(Y, rows);
    p.schedule(add).reorder([X, Y, r.x()]).vectorize(X, columns).unroll(Y, rows);
    let packed = p.wrap(b, &[product]);
    p.schedule(packed).compute_at(output, band).vectorize(X, columns);
    (
        vec![(a, floats(&[width, height])), (b, floats(&[width, width]))],
        (output, floats(&[width, height])),
    )
}

/// The middle value of each square of 3x3, from its sorted columns.
fn median(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let least = |[a, b, c]: [Expr; 3]| a.min(b).min(c);
    let middle = |[a, b, c]: [Expr; 3]| a.min(&b).max(a.max(b).min(c));
    let most = |[a, b, c]: [Expr; 3]| a.max(b).max(c);
    let input = p.input::<u8>("input", 2);
    let edged = p.clamp_edges(input);
    let column = || [-1, 0, 1].map(|step| edged.at((X, Y + step)));
    let sorted = p.func("sorted", [X, Y], [least(column()), middle(column()), most(column())]);
    let row = |part: usize| [-1, 0, 1].map(|step| sorted.part(part, (X + step, Y)));
    let output = p.func("median", [X, Y], middle([most(row(0)), middle(row(1)), least(row(2))]));
    p.schedule(output).parallel(Y).vectorize(X, target.lanes::<u8>().max(32));
    p.schedule(sorted).compute_at(output, Y).vectorize(X, target.lanes::<u8>().max(32));
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// From planar 4:2:0 video to packed RGB, in fixed point.
fn yuv_to_rgb(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    let [luma, u, v] = ["luma", "u", "v"].map(|name| p.input::<u8>(name, 2));
    let light = luma.at((X, Y)).cast::<i16>() * 64 + 32;
    let [cb, cr] = [u, v].map(|plane| plane.at((X / 2, Y / 2)).cast::<i16>() - 128);
    let [red, green, blue] = [&light + 90 * &cr, &light - 22 * &cb - 46 * cr, light + 113 * cb];
    let c = Var::new("c");
    let color = select(c.expr().eq(0), red, select(c.expr().eq(1), green, blue));
    let output = p.func("yuv_to_rgb", [c, X, Y], (color >> 6).saturating_cast::<u8>());
    p.schedule(output).bound(c, 0, 3).unroll(c, 3).vectorize(X, target.lanes::<u8>()).parallel(Y);
    let chroma = || bytes(&[width.div_ceil(2), height.div_ceil(2)]);
    let inputs = vec![(luma, bytes(&[width, height])), (u, chroma()), (v, chroma())];
    (inputs, (output, bytes(&[3, width, height])))
}

/// Turns a picture by about 16 degrees, with bilinear samples.
fn rotate(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let [x, y] = [X, Y].map(|var| var.cast::<f32>());
    // These factors are exact in binary, so both sides sample the same places.
    let source = [0.96875 * &x + 0.28125 * &y, 0.96875 * y - 0.28125 * x];
    let [(left, across), (top, down)] =
        source.map(|at| (at.floor().cast::<i32>(), &at - at.floor()));
    let row = |y: Expr| edged.at((&left, &y)).lerp(edged.at((&left + 1, y)), &across);
    let output = p.func("rotate", [X, Y], row(top.clone()).lerp(row(top + 1), down));
    let [xo, yo] = Var::named(["xo", "yo"]);
    p.schedule(output)
        .tile([X, Y], [xo, yo], [X, Y], [64, 64])
        .parallel(yo)
        .vectorize(X, target.lanes::<f32>());
    (vec![(input, floats(&size))], (output, floats(&size)))
}
