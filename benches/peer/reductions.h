// Reductions. Schedule 0 uses `rfactor`. Schedule 1 uses `atomic`, or is factored by hand where Halide has no other way.
#pragma once

inline RVar ro("ro"), ri("ri");
inline Var lane("lane"), strip("strip");

// Vectorises the first update of `total` along `r`, for one point of `total` at a time.
inline void reduce_in_lanes(Func total, RVar r, Var at, const Tuning &t, int lanes) {
    if (t.schedule == 0) {
        Func lanes_of = total.update().split(r, ro, ri, lanes).rfactor(ri, lane);
        lanes_of.compute_at(total, at).reorder_storage(lane, at).vectorize(lane).update().reorder(lane, ro).vectorize(lane);
        total.update().atomic(true).vectorize(ri);
    } else {
        total.update().atomic(true).vectorize(r, 2 * lanes);
    }
}

inline Definition reduce_rows(const Tuning &t) {
    ImageParam input(Int(32), 2);
    RDom r(0, input.width());
    Func total = define({y}, 0);
    total(y) += input(r, y);
    Func output = define({y}, total(y));
    reduce_in_lanes(total.compute_at(output, y), r, y, t, 4 * t.lanes<int32_t>());
    return {{input}, output.parallel(y, 32, TailStrategy::GuardWithIf)};
}

inline Definition reduce_picture(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    RDom r(0, input.width(), 0, input.height());
    Func output = define({x}, 0);
    output(x) += cast<int>(input(r.x, r.y));
    Func strips = output.update().split(r.y, ro, ri, 32).rfactor(ro, strip);
    strips.compute_root().update().parallel(strip);
    int lanes = 4 * t.lanes<int32_t>();
    if (t.schedule == 0) {
        RVar outer, inner;
        Func lanes_of = strips.update().split(r.x, outer, inner, lanes).rfactor(inner, lane);
        lanes_of.compute_at(strips, x).reorder_storage(lane, x, strip).vectorize(lane).update().reorder(lane, outer, ri).vectorize(lane);
    } else {
        strips.update().atomic().vectorize(r.x, 2 * lanes);
    }
    return {{input}, output};
}

inline Definition reduce_bins(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    RDom r(0, input.width(), 0, input.height());
    Func counts = define({x}, 0);
    counts(cast<int>(input(r.x, r.y))) += 1;
    Func strips = counts.update().split(r.y, ro, ri, 32).rfactor(ro, strip);
    strips.compute_root().vectorize(x, 8).update().parallel(strip).unroll(r.x, t.schedule ? 8 : 1);
    // Summed straight into the output, the counts are loaded as if that were aligned, which it need not be.
    counts.compute_root().vectorize(x, 8).update().vectorize(x, 8);
    return {{input}, define({x}, counts(x))};
}

// The first place, counted along the rows, that holds the greatest value.
inline Definition reduce_argmax(const Tuning &t) {
    ImageParam input(Float(32), 2);
    Func best("best");
    Expr least = Float(32).min(), width = input.width();
    best(x) = Tuple(least, 0);
    if (t.schedule == 0) {
        RDom r(0, width, 0, input.height());
        // `rfactor` knows only the form in which the last of equal values wins, so this goes backwards.
        Expr column = width - 1 - r.x, row = input.height() - 1 - r.y, value = input(column, row);
        best(x) = Tuple(max(best(x)[0], value), select(value < best(x)[0], best(x)[1], row * width + column));
        best.compute_root().update().split(r.y, ro, ri, 32).rfactor(ro, strip).compute_root().update().parallel(strip);
    } else {
        int lanes = 2 * t.lanes<float>();
        RDom r(0, (width + lanes - 1) / lanes, 0, 32), all(0, lanes, 0, (input.height() + 31) / 32);
        Expr column = min(likely(r.x * lanes + lane), width - 1), row = min(strip * 32 + r.y, input.height() - 1);
        Func totals("totals"), strips("strips");
        totals(lane, strip) = Tuple(least, 0);
        Expr value = input(column, row), old = totals(lane, strip)[0];
        totals(lane, strip) = Tuple(max(old, value), select(old < value, row * width + column, totals(lane, strip)[1]));
        strips(lane, strip) = totals(lane, strip);
        Tuple next = strips(all.x, all.y);
        Expr wins = best(x)[0] < next[0] || (best(x)[0] == next[0] && next[1] < best(x)[1]);
        best(x) = select(wins, next, best(x));
        best.compute_root();
        strips.compute_root().parallel(strip).vectorize(lane, lanes);
        totals.compute_at(strips, lane).vectorize(lane, lanes).update().reorder(lane, r.x, r.y).vectorize(lane, lanes);
    }
    return {{input}, define({x}, best(x)[1])};
}

inline Definition reduce_softmax(const Tuning &t) {
    ImageParam input(Float(32), 2);
    RDom r(0, input.width());
    int lanes = 4 * t.lanes<float>();
    Func top = define({y}, Float(32).min());
    top(y) = max(top(y), input(r, y));
    Func power = define({x, y}, exp(input(x, y) - top(y)));
    Func total = define({y}, 0.0f);
    total(y) += power(r, y);
    Func output = define({x, y}, power(x, y) * (1.0f / total(y)));
    output.split(y, yo, y, 16, TailStrategy::GuardWithIf).parallel(yo).vectorize(x, lanes);
    power.compute_at(output, y).vectorize(x, lanes / 2);
    reduce_in_lanes(top.compute_at(output, y), r, y, t, lanes);
    reduce_in_lanes(total.compute_at(output, y), r, y, t, lanes);
    return {{input}, output};
}
