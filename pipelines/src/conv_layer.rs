//! One layer of a convolutional network: 3x3, 128 channels to 128, with a bias and ReLU.
//!
//! It is a matrix product in disguise, and is scheduled as one. A small block of outputs stays in
//! registers while the whole reduction runs, so that each value loaded is used several times.

use image::DynamicImage;
use stagelight_jit::{Buffer, Pipeline, Target, Var};

use crate::pictures::{color, show};
use crate::{App, Buffers, Data, Definition, Tuning};

const CHANNELS: usize = 128;
/// The most pictures in a batch. There are fewer if they would have more than `BATCH_PIXELS` in all.
const BATCH: usize = 5;
const BATCH_PIXELS: usize = 500_000;

pub(crate) const APP: App = App {
    name: "conv_layer",
    about: "3x3 convolution, 128 to 128 channels, ReLU, in batches of 5",
    size: [100, 80],
    max_pixels: 1 << 22,
    define,
    buffers,
    picture,
};

fn define(tuning: Tuning, target: Target) -> Definition {
    let [c, x, y, n] = Var::named(["c", "x", "y", "n"]);
    let mut p = Pipeline::new(APP.name);
    p.fuse_multiply_adds(true);
    let input = p.input::<f32>("input", 4);
    let weights = p.input::<f32>("weights", 4);
    let bias = p.input::<f32>("bias", 1);

    let r = p.rdom([(0, CHANNELS as i32), (0, 3), (0, 3)]);
    let conv = p.func("conv", [c, x, y, n], bias.at(c));
    let product = weights.at((c, r.x(), r.y(), r.z())) * input.at((r.x(), x + r.y(), y + r.z(), n));
    let accumulate = p.update(conv, (c, x, y, n), conv.at((c, x, y, n)) + product);
    let relu = p.func("relu", [c, x, y, n], conv.at((c, x, y, n)).max(0.0));

    if tuning == Tuning::Tuned {
        // The sums take at most two thirds of the registers, which leaves enough for the operands.
        let (channels, pixels) = match target.lanes::<f32>() {
            16.. => (64, 5),
            8.. => (16, 5),
            _ => (16, 2),
        };
        let [group, task] = Var::named(["group", "task"]);
        p.schedule(relu)
            .bound(c, 0, CHANNELS as i32)
            .split(c, group, c, channels)
            .reorder([c, x, y, n, group]);
        p.schedule(relu)
            .vectorize(c, channels)
            .unroll(x, pixels)
            .fuse(y, n, task)
            .parallel(task)
            .parallel(group);
        p.schedule(conv).compute_at(relu, x).vectorize(c, channels).unroll(x, pixels);
        p.schedule(accumulate)
            .reorder([c, x, r.x(), r.y(), r.z()])
            .vectorize(c, channels)
            .unroll(x, pixels)
            .unroll(r.x(), 2);
        // The weights for a group of channels are copied into a dense buffer, so that they stay in cache.
        let packed = p.wrap(weights, &[conv]);
        p.schedule(packed).compute_at(relu, group).vectorize(x, channels);
    }
    Definition { pipeline: p, inputs: vec![input, weights, bias], output: relu }
}

/// A pseudo-random number from -1 to 1 that depends only on `point`.
fn noise(point: &[i32]) -> f32 {
    let hash = point
        .iter()
        .fold(1_u32, |hash, &at| (hash ^ at as u32).wrapping_mul(0x9e37_79b1).rotate_left(15));
    (hash.wrapping_mul(0x85eb_ca6b) >> 8) as f32 / (1 << 23) as f32 - 1.0
}

/// The channels are the picture's colours at various gains, with a border of one pixel. The weights
/// pass each channel through, with a little of all the others.
fn buffers(picture: &DynamicImage) -> Buffers {
    let colors = color(picture, |value| value);
    let [width, height] = [picture.width(), picture.height()].map(|side| side as usize);
    let batch = (BATCH_PIXELS / (width * height).max(1)).clamp(1, BATCH);
    let input = Buffer::from_fn(&[CHANNELS, width + 2, height + 2, batch], |at| {
        let [x, y] =
            [(at[1], width), (at[2], height)].map(|(at, size)| (at - 1).clamp(0, size as i32 - 1));
        colors[[x, y, at[0] % 3]] * (1.0 - (at[0] / 3 + 4 * at[3]) as f32 / 64.0)
    });
    let weights = Buffer::from_fn(&[CHANNELS, CHANNELS, 3, 3], |at| {
        f32::from(at[0] == at[1] && at[2..] == [1, 1]) + 0.005 * noise(at)
    });
    let bias = Buffer::from_fn(&[CHANNELS], |at| 0.05 * noise(at));
    Buffers {
        inputs: [input, weights, bias].map(Data::F32).into(),
        output: Data::F32(Buffer::new(&[CHANNELS, width, height, batch])),
    }
}

/// The first three channels of the batch's first picture.
fn picture(output: &Data) -> DynamicImage {
    let Data::F32(output) = output else { return show(output, |value| value) };
    let dims = output.shape().dims();
    show(
        &Data::F32(Buffer::from_fn(&[dims[1].extent, dims[2].extent, 3], |at| {
            output[[at[2], at[0], at[1], 0]]
        })),
        |value| value,
    )
}
