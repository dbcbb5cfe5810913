//! Reductions that are scheduled along their reduced vars, each with a version in plain Rust.

use stagelight_jit::{Buffer, Input, Pipeline, RDom, Target, Var, maximum, sum};
use stagelight_pipelines::{Buffers, Data};

use crate::workload::{Family, Parts, bytes, floats, pattern};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const SIZE: [u32; 2] = [1024, 768];

/// Computes the output on one thread, given the picture's width.
pub type PlainRust = fn(&mut Buffers, usize);

/// All of them. The size is that of the input.
pub const REDUCTIONS: [(Family, PlainRust); 5] = [
    (Family::new("reduce_rows", SIZE, rows), rows_in_rust),
    (Family::new("reduce_picture", SIZE, picture), picture_in_rust),
    (Family::new("reduce_bins", SIZE, bins), bins_in_rust),
    (Family::new("reduce_argmax", SIZE, argmax), argmax_in_rust),
    (Family::new("reduce_softmax", SIZE, softmax), softmax_in_rust),
];

/// Binds the slices of a workload's input and output, which have these types.
macro_rules! slices {
    ($buffers:expr, $From:ident($input:ident) => $To:ident($output:ident)) => {
        let (Data::$From($input), Data::$To($output)) = (&$buffers.inputs[0], &mut $buffers.output)
        else {
            unreachable!("these are the workload's own buffers")
        };
        let ($input, $output) = ($input.as_slice(), $output.as_mut_slice());
    };
}

fn whole(p: &mut Pipeline, input: Input) -> RDom {
    p.rdom([(0, input.extent(0)), (0, input.extent(1))])
}

fn integers(count: usize) -> Data {
    Data::I32(Buffer::new(&[count]))
}

/// The sum of each row of `i32`.
fn rows(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<i32>("input", 2);
    let r = p.rdom([(0, input.extent(0))]);
    let output = p.func("output", [Y], sum(r, input.at((r.x(), Y))));
    p.schedule(output).parallel(Y).vectorize(r.x(), 4 * target.lanes::<i32>());
    let values = Data::I32(Buffer::from_fn(&size, |at| pattern(at).into()));
    (vec![(input, values)], (output, integers(size[1])))
}

fn rows_in_rust(buffers: &mut Buffers, width: usize) {
    slices!(buffers, I32(input) => I32(output));
    output.iter_mut().zip(input.chunks(width)).for_each(|(total, row)| *total = row.iter().sum());
}

/// The sum of a whole picture of bytes.
fn picture(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let r = whole(p, input);
    let output = p.func("output", [X], sum(r, input.at((r.x(), r.y())).cast::<i32>()));
    p.schedule(output).parallel(r.y()).vectorize(r.x(), 4 * target.lanes::<i32>());
    (vec![(input, bytes(&size))], (output, integers(1)))
}

fn picture_in_rust(buffers: &mut Buffers, _: usize) {
    slices!(buffers, U8(input) => I32(output));
    output[0] = input.iter().map(|&value| i32::from(value)).sum();
}

/// The histogram of a picture of bytes.
fn bins(p: &mut Pipeline, size: [usize; 2], _: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let r = whole(p, input);
    let (output, bin) = (p.func("output", [X], 0), input.at((r.x(), r.y())).cast::<i32>());
    let count = p.update(output, &bin, output.at(&bin) + 1);
    p.schedule(count).parallel(r.y()).vectorize(r.x(), 8);
    (vec![(input, bytes(&size))], (output, integers(256)))
}

fn bins_in_rust(buffers: &mut Buffers, _: usize) {
    slices!(buffers, U8(input) => I32(output));
    let mut counts = [0; 256];
    input.iter().for_each(|&value| counts[usize::from(value)] += 1);
    output.copy_from_slice(&counts);
}

/// The first place, counted along the rows, that holds the greatest float.
fn argmax(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<f32>("input", 2);
    let r = whole(p, input);
    let best = p.argmax("best", [X], r, input.at((r.x(), r.y())));
    let output = p.func("output", [X], best.part(1, X) * input.extent(0) + best.part(0, X));
    p.schedule(best.update(0)).parallel(r.y()).vectorize(r.x(), 4 * target.lanes::<f32>());
    (vec![(input, floats(&size))], (output, integers(1)))
}

fn argmax_in_rust(buffers: &mut Buffers, _: usize) {
    slices!(buffers, F32(input) => I32(output));
    let better =
        |best: (i32, f32), (place, &value)| if value > best.1 { (place, value) } else { best };
    output[0] = (0..).zip(input).fold((0, f32::NEG_INFINITY), better).0;
}

/// The softmax of each row.
fn softmax(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    p.fuse_multiply_adds(true);
    let input = p.input::<f32>("input", 2);
    let r = p.rdom([(0, input.extent(0))]);
    p.regroup(r);
    let power =
        p.func("power", [X, Y], (input.at((X, Y)) - maximum(r, input.at((r.x(), Y)))).exp());
    let output = p.func("output", [X, Y], power.at((X, Y)) * (1.0 / sum(r, power.at((r.x(), Y)))));
    let lanes = 4 * target.lanes::<f32>();
    p.schedule(output).parallel(Y).vectorize(X, lanes);
    p.schedule(power).compute_at(output, Y).vectorize(X, lanes);
    (vec![(input, floats(&size))], (output, floats(&size)))
}

fn softmax_in_rust(buffers: &mut Buffers, width: usize) {
    slices!(buffers, F32(input) => F32(output));
    for (row, powers) in input.chunks(width).zip(output.chunks_mut(width)) {
        let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        powers.iter_mut().zip(row).for_each(|(power, value)| *power = (value - top).exp());
        let scale = powers.iter().sum::<f32>().recip();
        powers.iter_mut().for_each(|power| *power *= scale);
    }
}
