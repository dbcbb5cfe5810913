// The six pipelines beside the ten, under schedules like ours.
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
    tall.compute_at(output, y).vectorize(x, lanes);
    if (t.schedule) {
        output.split(y, yo, y, 8).parallel(yo).vectorize(x, lanes);
        tall.hoist_storage(output, yo);
    } else {
        output.parallel(y, 8).vectorize(x, lanes);
    }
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
    tall.compute_at(output, y).hoist_storage(output, yo).vectorize(x, lanes);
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
    auto [columns, rows] = t.tile_of_sums();
    output.tile(x, y, xo, yo, x, y, columns, rows).reorder(x, y, yo, xo).vectorize(x).unroll(y).parallel(xo);
    product.compute_at(output, yo).vectorize(x).unroll(y).update().reorder(x, y, r).vectorize(x).unroll(y);
    b.in().compute_at(output, xo).vectorize(_0);
    return {{a, b}, output};
}

inline Definition median(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    auto least = [](Tap tap) { return min(tap(-1), tap(0), tap(1)); };
    auto middle = [](Tap tap) { return max(min(tap(-1), tap(0)), min(max(tap(-1), tap(0)), tap(1))); };
    auto most = [](Tap tap) { return max(tap(-1), tap(0), tap(1)); };
    Func edged = BoundaryConditions::repeat_edge(input), sorted;
    Tap column = [&](int step) { return edged(x, y + step); };
    sorted(x, y) = {least(column), middle(column), most(column)};
    auto row = [&](int part) -> Tap { return [&, part](int step) -> Expr { return sorted(x + step, y)[part]; }; };
    Expr candidates[] = {most(row(0)), middle(row(1)), least(row(2))};
    Func output = define({x, y}, middle([&](int step) { return candidates[step + 1]; }));
    // Vectors at the edges are gathered, so narrow ones can be the faster.
    int lanes = t.schedule % 2 ? 16 : t.lanes<uint8_t>();
    output.split(y, yo, y, 64).parallel(yo).vectorize(x, lanes);
    if (t.schedule >= 2) {
        sorted.compute_at(output, y).hoist_storage(output, yo).vectorize(x, lanes);
    }
    if (t.schedule >= 4) {
        edged.store_at(output, yo).compute_at(output, y).vectorize(_0, lanes);
    }
    return {{input}, output};
}

inline Definition yuv_to_rgb(const Tuning &t) {
    ImageParam luma(UInt(8), 2), u(UInt(8), 2), v(UInt(8), 2);
    Expr light = cast<int16_t>(luma(x, y)) * 64 + 32;
    Expr cb = cast<int16_t>(u(x / 2, y / 2)) - 128, cr = cast<int16_t>(v(x / 2, y / 2)) - 128;
    Expr color = mux(c, {light + 90 * cr, light - 22 * cb - 46 * cr, light + 113 * cb});
    Func output = define({c, x, y}, saturating_cast<uint8_t>(color >> 6));
    output.output_buffer().dim(0).set_bounds(0, 3).dim(1).set_stride(3).set_min(0);
    // The chroma loads stay dense only if the last vector is not shifted inwards. Of the two strategies
    // that do not shift it, RoundUp works only for widths that are whole vectors.
    TailStrategy tail = t.schedule ? TailStrategy::GuardWithIf : TailStrategy::RoundUp;
    output.bound(c, 0, 3).unroll(c).vectorize(x, t.lanes<uint8_t>(), tail).parallel(y, 16);
    return {{luma, u, v}, output};
}

inline Definition rotate(const Tuning &t) {
    ImageParam input(Float(32), 2);
    Func edged = BoundaryConditions::repeat_edge(input);
    Expr u = 0.96875f * x + 0.28125f * y, v = 0.96875f * y - 0.28125f * x;
    Expr left = cast<int>(floor(u)), top = cast<int>(floor(v));
    auto row = [&](Expr at) { return lerp(edged(left, at), edged(left + 1, at), u - floor(u)); };
    Func output = define({x, y}, lerp(row(top), row(top + 1), v - floor(v)));
    output.tile(x, y, xo, yo, x, y, 64, t.schedule < 2 ? 16 : 64).parallel(yo);
    output.vectorize(x, t.lanes<float>() * (t.schedule % 2 + 1));
    return {{input}, output};
}
