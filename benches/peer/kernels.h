// Small pipelines that each test one thing that a code generator must do well.
#pragma once

inline Definition matmul_i8(const Tuning &t) {
    ImageParam a(Int(8), 2), b(Int(8), 2);
    Var side("side");
    Func left = define({x, y}, cast<int16_t>(a(x, y)));
    Func right = define({side, x, k}, cast<int16_t>(b(x, 2 * k + side)));
    RDom r(0, 2, 0, a.width() / 2);
    Func product = define({x, y}, 0);
    product(x, y) += widening_mul(left(2 * r.y + r.x, y), right(r.x, x, r.y));
    Func output = define({x, y}, product(x, y));
    int lanes = t.lanes<int32_t>();
    auto [columns, rows] = t.tile_of_sums();
    output.tile(x, y, xo, yo, x, y, columns, rows).reorder(x, y, yo, xo).vectorize(x, lanes).unroll(x).unroll(y).parallel(xo);
    product.compute_at(output, yo).vectorize(x, lanes).unroll(x).unroll(y);
    // Vectorising over the pair of terms too lets Halide use a dot-product instruction.
    product.update().split(x, x, xi, lanes).reorder(r.x, xi, x, y, r.y).atomic().vectorize(r.x).vectorize(xi).unroll(x).unroll(y);
    left.compute_root().vectorize(x, t.lanes<int16_t>());
    right.compute_at(output, xo).bound(side, 0, 2).unroll(side).vectorize(x, lanes);
    return {{a, b}, output};
}

inline Definition pointwise(const Tuning &t, std::function<Expr(Expr, Expr)> function) {
    ImageParam a(Float(32), 2), b(Float(32), 2);
    Func output = define({x, y}, function(a(x, y), b(x, y)));
    return {{a, b}, output.parallel(y, 16).vectorize(x, t.lanes<float>() * (t.schedule + 1))};
}

inline Definition exp_kernel(const Tuning &t) { return pointwise(t, [](Expr a, Expr) { return exp(a); }); }

inline Definition log_kernel(const Tuning &t) { return pointwise(t, [](Expr a, Expr) { return log(a); }); }

inline Definition pow_kernel(const Tuning &t) { return pointwise(t, [](Expr a, Expr b) { return pow(a, b); }); }

inline Definition row_sum(const Tuning &t) {
    ImageParam input(Float(32), 2);
    RDom steps(0, (input.width() + 15) / 16), lanes(0, 16);
    Expr at = steps * 16 + x, last = input.dim(0).max();
    Func totals = define({x, y}, 0.0f);
    // The second schedule says that the guard usually holds, so that the last step is split off.
    Expr guarded = t.schedule ? likely(at) : at;
    totals(x, y) += select(guarded <= last, input(min(guarded, last), y), 0.0f);
    Func output = define({y}, sum(totals(lanes, y)));
    totals.compute_at(output, y).vectorize(x, 16).update().vectorize(x, 16);
    return {{input}, output};
}

inline Definition row_scan(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    RDom r(1, input.width() - 1);
    Func output = define({x, y}, cast<int>(input(x, y)));
    output(r, y) += output(r - 1, y);
    output.vectorize(x, t.lanes<int32_t>()).update().unscheduled();
    return {{input}, output};
}
