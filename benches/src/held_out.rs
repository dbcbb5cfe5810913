//! Pipelines that were written after the compiler, to find what tuning it on the ten had missed.

use stagelight_jit::{Buffer, Expr, Func, Input, Pipeline, Var, maximum, select};
use stagelight_pipelines::{Buffers, Data, Definition};

use crate::Workload;

const X: Var = Var::new("x");
const Y: Var = Var::new("y");

/// A pipeline that is not one of the ten.
#[derive(Clone, Copy, Debug)]
pub struct HeldOut {
    /// Its name.
    pub name: &'static str,
    /// The usual width and height of its output.
    pub size: [u32; 2],
    define: fn(&mut Pipeline, [usize; 2]) -> Parts,
}

/// Each input with its buffer, and the output with its own.
type Parts = (Vec<(Input, Data)>, (Func, Data));

/// All of them.
pub const HELD_OUT: [HeldOut; 6] = [
    HeldOut { name: "resize", size: [2048, 2560], define: resize },
    HeldOut { name: "max_filter", size: [1536, 2560], define: max_filter },
    HeldOut { name: "matmul", size: [768, 768], define: matmul },
    HeldOut { name: "median", size: [1536, 2560], define: median },
    HeldOut { name: "yuv_to_rgb", size: [1920, 1080], define: yuv_to_rgb },
    HeldOut { name: "rotate", size: [1536, 2560], define: rotate },
];

impl HeldOut {
    /// The pipeline, with buffers for an output of `size`.
    pub fn workload(&self, size: [u32; 2]) -> Workload {
        let mut pipeline = Pipeline::new(self.name);
        let (inputs, (output, result)) =
            (self.define)(&mut pipeline, size.map(|side| side as usize));
        let (inputs, given) = inputs.into_iter().unzip();
        Workload {
            name: self.name,
            definition: Definition { pipeline, inputs, output },
            buffers: Buffers { inputs: given, output: result },
        }
    }
}

fn pattern(at: &[i32]) -> u8 {
    (((at[0] * 31) ^ (at[1] * 17)) % 251) as u8
}

fn bytes(extents: &[usize]) -> Data {
    Data::U8(Buffer::from_fn(extents, pattern))
}

fn floats(size: [usize; 2]) -> Data {
    Data::F32(Buffer::from_fn(&size, |at| f32::from(pattern(at)) / 255.0))
}

/// Enlarges by 4/3 with a Catmull-Rom cubic.
fn resize(p: &mut Pipeline, size: [usize; 2]) -> Parts {
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let cubic = |var: Var, at: &dyn Fn(Expr) -> Expr| {
        let (f, first) = ((var * 3 % 4).cast::<f32>() / 4.0, var * 3 / 4);
        let outer = |f: &Expr| -0.5 * f * (1.0 - f) * (1.0 - f);
        let inner = |f: &Expr| 1.0 + f * f * (1.5 * f - 2.5);
        outer(&f) * at(&first - 1)
            + inner(&f) * at(first.clone())
            + inner(&(1.0 - &f)) * at(&first + 1)
            + outer(&(1.0 - f)) * at(first + 2)
    };
    let tall = p.func("tall", [X, Y], cubic(Y, &|y| edged.at((X, y))));
    let output = p.func("resize", [X, Y], cubic(X, &|x| tall.at((x, Y))));
    p.schedule(output).parallel(Y).vectorize(X, 8);
    p.schedule(tall).compute_at(output, Y).vectorize(X, 8);
    (vec![(input, floats(size.map(|side| side * 3 / 4)))], (output, floats(size)))
}

/// The brightest pixel in each square of 15x15.
fn max_filter(p: &mut Pipeline, size: [usize; 2]) -> Parts {
    let input = p.input::<u8>("input", 2);
    let (edged, r) = (p.clamp_edges(input), p.rdom([(-7, 15)]));
    let tall = p.func("tall", [X, Y], maximum(r, edged.at((X, Y + r.x()))));
    let output = p.func("max_filter", [X, Y], maximum(r, tall.at((X + r.x(), Y))));
    p.schedule(output).parallel(Y).vectorize(X, 32);
    p.schedule(tall).compute_at(output, Y).vectorize(X, 32);
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// A matrix product whose inner size is the output's width.
fn matmul(p: &mut Pipeline, [width, height]: [usize; 2]) -> Parts {
    let [a, b] = ["a", "b"].map(|name| p.input::<f32>(name, 2));
    let (r, band) = (p.rdom([(0, a.extent(0))]), Var::new("band"));
    let product = p.func("product", [X, Y], 0.0);
    let add = p.update(product, (X, Y), product.at((X, Y)) + a.at((r.x(), Y)) * b.at((X, r.x())));
    let output = p.func("matmul", [X, Y], product.at((X, Y)));
    p.schedule(output)
        .split(X, band, X, 8)
        .reorder([X, Y, band])
        .vectorize(X, 8)
        .unroll(Y, 4)
        .parallel(band);
    p.schedule(product).compute_at(output, Y).vectorize(X, 8).unroll(Y, 4);
    p.schedule(add).reorder([X, Y, r.x()]).vectorize(X, 8).unroll(Y, 4);
    let packed = p.wrap(b, &[product]);
    p.schedule(packed).compute_at(output, band).vectorize(X, 8);
    (
        vec![(a, floats([width, height])), (b, floats([width, width]))],
        (output, floats([width, height])),
    )
}

/// The middle value of each square of 3x3, from its sorted columns.
fn median(p: &mut Pipeline, size: [usize; 2]) -> Parts {
    let least = |[a, b, c]: [Expr; 3]| a.min(b).min(c);
    let middle = |[a, b, c]: [Expr; 3]| a.min(&b).max(a.max(b).min(c));
    let most = |[a, b, c]: [Expr; 3]| a.max(b).max(c);
    let input = p.input::<u8>("input", 2);
    let edged = p.clamp_edges(input);
    let column = || [-1, 0, 1].map(|step| edged.at((X, Y + step)));
    let sorted = p.func("sorted", [X, Y], [least(column()), middle(column()), most(column())]);
    let row = |part: usize| [-1, 0, 1].map(|step| sorted.part(part, (X + step, Y)));
    let output = p.func("median", [X, Y], middle([most(row(0)), middle(row(1)), least(row(2))]));
    p.schedule(output).parallel(Y).vectorize(X, 32);
    p.schedule(sorted).compute_at(output, Y).vectorize(X, 32);
    (vec![(input, bytes(&size))], (output, bytes(&size)))
}

/// From planar 4:2:0 video to packed RGB, in fixed point.
fn yuv_to_rgb(p: &mut Pipeline, [width, height]: [usize; 2]) -> Parts {
    let [luma, u, v] = ["luma", "u", "v"].map(|name| p.input::<u8>(name, 2));
    let light = luma.at((X, Y)).cast::<i16>() * 64 + 32;
    let [cb, cr] = [u, v].map(|plane| plane.at((X / 2, Y / 2)).cast::<i16>() - 128);
    let [red, green, blue] = [&light + 90 * &cr, &light - 22 * &cb - 46 * cr, light + 113 * cb];
    let c = Var::new("c");
    let color = select(c.expr().eq(0), red, select(c.expr().eq(1), green, blue));
    let output = p.func("yuv_to_rgb", [c, X, Y], (color >> 6).saturating_cast::<u8>());
    p.schedule(output).bound(c, 0, 3).unroll(c, 3).vectorize(X, 16).parallel(Y);
    let chroma = || bytes(&[width.div_ceil(2), height.div_ceil(2)]);
    let inputs = vec![(luma, bytes(&[width, height])), (u, chroma()), (v, chroma())];
    (inputs, (output, bytes(&[3, width, height])))
}

/// Turns a picture by about 16 degrees, with bilinear samples.
fn rotate(p: &mut Pipeline, size: [usize; 2]) -> Parts {
    let input = p.input::<f32>("input", 2);
    let (edged, [x, y]) = (p.clamp_edges(input), [X, Y].map(|var| var.cast::<f32>()));
    // These factors are exact in binary, so both sides sample the same places.
    let source = [0.96875 * &x + 0.28125 * &y, 0.96875 * y - 0.28125 * x];
    let [(left, across), (top, down)] =
        source.map(|at| (at.floor().cast::<i32>(), &at - at.floor()));
    let row = |y: Expr| edged.at((&left, &y)).lerp(edged.at((&left + 1, y)), &across);
    let output = p.func("rotate", [X, Y], row(top.clone()).lerp(row(top + 1), down));
    let [xo, yo] = Var::named(["xo", "yo"]);
    p.schedule(output).tile([X, Y], [xo, yo], [X, Y], [64, 16]).parallel(yo).vectorize(X, 4);
    (vec![(input, floats(size))], (output, floats(size)))
}
