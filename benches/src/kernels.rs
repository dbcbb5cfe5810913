//! Small pipelines that each test one thing that the code generator must do well.

use stagelight_jit::{Buffer, Expr, Pipeline, Target, Var, select, sum};
use stagelight_pipelines::Data;

use crate::workload::{Family, Parts, bytes, floats, pattern, signed_bytes, tile_of_sums};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");

/// All of them.
pub const KERNELS: [Family; 6] = [
    Family::new("matmul_i8", [512, 512], matmul_i8),
    Family::new("exp", [1024, 256], |p, size, target| pointwise(p, size, target, |a, _| a.exp())),
    Family::new("log", [1024, 256], |p, size, target| pointwise(p, size, target, |a, _| a.log())),
    Family::new("pow", [1024, 256], |p, size, target| pointwise(p, size, target, |a, b| a.pow(b))),
    Family::new("row_sum", [1001, 777], row_sum),
    Family::new("row_scan", [1001, 777], row_scan),
];

/// A product of `i8` matrices into `i32`. Its inner size is the output's width, made even.
fn matmul_i8(p: &mut Pipeline, [width, height]: [usize; 2], target: Target) -> Parts {
    let [a, b] = ["a", "b"].map(|name| p.input::<i8>(name, 2));
    let [side, pair, band] = Var::named(["side", "pair", "band"]);
    // Both factors are widened once, with the two terms of each pair side by side.
    let left = p.func("left", [X, Y], a.at((X, Y)).cast::<i16>());
    let right = p.func("right", [side, X, pair], b.at((X, 2 * pair + side)).cast::<i16>());
    let r = p.rdom([(0, Expr::from(2)), (0, a.extent(0) / 2)]);
    let product = p.func("product", [X, Y], 0);
    let term = left.at((2 * r.y() + r.x(), Y)).widening_mul(right.at((r.x(), X, r.y())));
    let add = p.update(product, (X, Y), product.at((X, Y)) + term);
    let output = p.func("matmul_i8", [X, Y], product.at((X, Y)));

    let (columns, rows) = tile_of_sums(target);
    p.schedule(output).split(X, band, X, columns).reorder([X, Y, band]).parallel(band);
    p.schedule(output).vectorize(X, columns).unroll(Y, rows);
    p.schedule(product).compute_at(output, Y).vectorize(X, columns).unroll(Y, rows);
    p.schedule(add)
        .reorder([X, Y, r.x(), r.y()])
        .vectorize(X, columns)
        .unroll(Y, rows)
        .unroll(r.x(), 2);
    p.schedule(left).compute_root().vectorize(X, target.lanes::<i16>());
    p.schedule(right).compute_at(output, band).unroll(side, 2).vectorize(X, columns);
    let inner = width.next_multiple_of(2);
    let inputs = vec![(a, signed_bytes(&[inner, height])), (b, signed_bytes(&[width, inner]))];
    (inputs, (output, Data::I32(Buffer::new(&[width, height]))))
}

/// An elementary function of one or two pictures whose values are from 0.1 to 4.
fn pointwise(
    p: &mut Pipeline,
    size: [usize; 2],
    target: Target,
    function: fn(Expr, Expr) -> Expr,
) -> Parts {
    p.fuse_multiply_adds(true);
    let [a, b] = ["a", "b"].map(|name| p.input::<f32>(name, 2));
    let output = p.func("output", [X, Y], function(a.at((X, Y)), b.at((X, Y))));
    p.schedule(output).parallel(Y).vectorize(X, 4 * target.lanes::<f32>());
    let values = |shift: i32| {
        Data::F32(Buffer::from_fn(&size, |at| {
            0.1 + f32::from(pattern(&[at[0] + shift, at[1]])) / 64.0
        }))
    };
    (vec![(a, values(0)), (b, values(7))], (output, floats(&size)))
}

/// The sum of each row, with a total for each lane. A guard leaves out what is past the row's end.
fn row_sum(p: &mut Pipeline, [width, height]: [usize; 2], _: Target) -> Parts {
    const LANES: i32 = 16;
    let input = p.input::<f32>("input", 2);
    let steps = p.rdom([(0, (input.extent(0) + (LANES - 1)) / LANES)]);
    let lanes = p.rdom([(0, LANES)]);
    let at = steps.x() * LANES + X;
    let term = select(at.le(input.max(0)), input.at((at.min(input.max(0)), Y)), 0.0);
    let totals = p.func("totals", [X, Y], sum(steps, term));
    let output = p.func("row_sum", [Y], sum(lanes, totals.at((lanes.x(), Y))));
    p.schedule(totals).compute_at(output, Y).vectorize(X, LANES as u32);
    (vec![(input, floats(&[width, height]))], (output, floats(&[height])))
}

/// The running sum along each row.
fn row_scan(p: &mut Pipeline, size: [usize; 2], target: Target) -> Parts {
    let input = p.input::<u8>("input", 2);
    let r = p.rdom([(1, input.extent(0) - 1)]);
    let output = p.func("row_scan", [X, Y], input.at((X, Y)).cast::<i32>());
    p.update(output, (r.x(), Y), output.at((r.x() - 1, Y)) + output.at((r.x(), Y)));
    p.schedule(output).vectorize(X, target.lanes::<i32>());
    (vec![(input, bytes(&size))], (output, Data::I32(Buffer::new(&size))))
}
