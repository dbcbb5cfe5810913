// Three pipelines that our compiler was not tuned on, under the same schedules as ours.
#pragma once

inline Definition resize(const Tuning &t) {
    ImageParam input(Float(32), 2);
    Func edged = BoundaryConditions::repeat_edge(input);
    auto cubic = [](Var var, std::function<Expr(Expr)> at) {
        Expr f = cast<float>(var * 3 % 4) / 4, g = 1.0f - f, first = var * 3 / 4;
        return -0.5f * f * g * g * at(first - 1) + (1.0f + f * f * (1.5f * f - 2.5f)) * at(first) +
               (1.0f + g * g * (1.5f * g - 2.5f)) * at(first + 1) - 0.5f * g * f * f * at(first + 2);
    };
    Func tall = define({x, y}, cubic(y, [&](Expr at) { return edged(x, at); }));
    Func output = define({x, y}, cubic(x, [&](Expr at) { return tall(at, y); }));
    int lanes = std::max(8, t.lanes<float>());
    output.parallel(y, 8).vectorize(x, lanes);
    tall.compute_at(output, y).vectorize(x, lanes);
    return {{input}, output};
}

inline Definition max_filter(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    auto brightest = [](Tap tap) {
        Expr most = tap(-7);
        for (int step = -6; step <= 7; step++) {
            most = max(most, tap(step));
        }
        return most;
    };
    Func edged = BoundaryConditions::repeat_edge(input);
    Func tall = define({x, y}, brightest([&](int step) { return edged(x, y + step); }));
    Func output = define({x, y}, brightest([&](int step) { return tall(x + step, y); }));
    int lanes = std::max(32, t.lanes<uint8_t>());
    output.split(y, yo, y, 64).parallel(yo).vectorize(x, lanes);
    tall.compute_at(output, y).vectorize(x, lanes);
    if (t.schedule) {
        // The vectors at the edges are gathered, so do that once and not for each tap.
        edged.store_at(output, yo).compute_at(output, y).vectorize(_0, lanes);
    }
    return {{input}, output};
}

inline Definition matmul(const Tuning &t) {
    ImageParam a(Float(32), 2), b(Float(32), 2);
    RDom r(0, a.width());
    Func product = define({x, y}, 0.0f);
    product(x, y) += a(r, y) * b(x, r);
    Func output = define({x, y}, product(x, y));
    output.tile(x, y, xo, yo, x, y, 3 * t.lanes<float>(), 4).reorder(x, y, yo, xo).vectorize(x).unroll(y).parallel(xo);
    product.compute_at(output, yo).vectorize(x).unroll(y).update().reorder(x, y, r).vectorize(x).unroll(y);
    b.in().compute_at(output, xo).vectorize(_0);
    return {{a, b}, output};
}
