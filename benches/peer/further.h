// The six further pipelines. Schedule 0 is like ours, and the others vary what matters to Halide.
#pragma once

inline Definition stereo(const Tuning &t) {
    ImageParam left(UInt(8), 2), right(UInt(8), 2);
    Func near = BoundaryConditions::repeat_edge(left), far = BoundaryConditions::repeat_edge(right);
    auto five = [](Tap tap) { return tap(-2) + tap(-1) + tap(0) + tap(1) + tap(2); };
    Func gap = define({x, y, c}, absd(near(x, y), far(x - c, y)));
    Func tall = define({x, y, c}, five([&](int step) { return cast<uint16_t>(gap(x, y + step, c)); }));
    RDom r(0, 16);
    Expr cost = five([&](int step) { return tall(x + step, y, r); });
    Func best = define({x, y}, cast<uint16_t>(65535));
    best(x, y) = min(best(x, y), min(cost, 4095) * 16 + cast<uint16_t>(r));
    Func output = define({x, y}, cast<uint8_t>(best(x, y) & 15));

    int lanes = std::max(16, t.lanes<uint16_t>()) * (t.schedule + 1);
    output.split(y, yo, y, 32).parallel(yo).vectorize(x, lanes);
    for (Func func : {near, far}) {
        func.compute_at(output, yo).vectorize(_0, std::min(64, 2 * lanes));
    }
    best.compute_at(output, y).hoist_storage(output, yo).vectorize(x, lanes).update().reorder(x, r).vectorize(x, lanes);
    tall.compute_at(best, r).hoist_storage(output, yo).vectorize(x, lanes);
    return {{left, right}, output};
}

inline Definition nl_means(const Tuning &t) {
    ImageParam input(Float(32), 2);
    Func edged = BoundaryConditions::repeat_edge(input), totals;
    Var dx("dx"), dy("dy");
    Expr gap = edged(x, y) - edged(x + dx, y + dy);
    Func square = define({x, y, dx, dy}, gap * gap);
    Func tall = define({x, y, dx, dy}, square(x, y - 1, dx, dy) + square(x, y, dx, dy) + square(x, y + 1, dx, dy));
    RDom r(-2, 5, -2, 5);
    Expr weight = exp((tall(x - 1, y, r.x, r.y) + tall(x, y, r.x, r.y) + tall(x + 1, y, r.x, r.y)) * -4.0f);
    totals(x, y) = {0.0f, 0.0f};
    totals(x, y) = {totals(x, y)[0] + weight * edged(x + r.x, y + r.y), totals(x, y)[1] + weight};
    Func output = define({x, y}, totals(x, y)[0] / totals(x, y)[1]);

    int lanes = std::max(8, t.lanes<float>());
    output.split(y, yo, y, 16).parallel(yo).vectorize(x, lanes);
    edged.compute_at(output, yo).vectorize(_0, lanes);
    totals.compute_at(output, y).hoist_storage(output, yo).vectorize(x, lanes);
    totals.update().reorder(x, r.x, r.y).vectorize(x, lanes * (2 - t.schedule));
    tall.compute_at(totals, r.x).hoist_storage(output, yo).vectorize(x, lanes);
    return {{input}, output};
}

inline Definition pyramid_blend(const Tuning &t) {
    ImageParam a(UInt(8), 2), b(UInt(8), 2), mask(UInt(8), 2);
    int lanes = std::max(16, t.lanes<int16_t>());
    auto at_root = [&](Func func) { return func.compute_root().split(y, yo, y, t.schedule ? 8 : 16).parallel(yo); };
    auto wide = [](ImageParam input) { return cast<int16_t>(BoundaryConditions::repeat_edge(input)(x, y)); };
    auto pyramid = [&](Expr base) {
        std::vector<Func> levels = {define({x, y}, base)};
        for (int level = 0; level < 3; level++) {
            auto binomial = [](Tap tap) { return tap(-1) + 2 * tap(0) + tap(1); };
            Func half = define({x, y}, binomial([&](int step) { return levels[level](x, 2 * y + step); }));
            Func next = define({x, y}, (binomial([&](int step) { return half(2 * x + step, y); }) + 8) >> 4);
            levels.push_back(at_root(next).vectorize(x, lanes));
            half.compute_at(next, y).hoist_storage(next, yo).vectorize(x, lanes);
        }
        return levels;
    };
    std::vector<Func> differences = pyramid(wide(a) - wide(b)), weights = pyramid(wide(mask) >> 2);
    auto grown = [](Func func) {
        auto row = [&](Expr at) { return func(x / 2, at) + func((x + 1) / 2, at); };
        return (row(y / 2) + row((y + 1) / 2) + 2) >> 2;
    };
    Func blended = define({x, y}, (differences[3](x, y) * weights[3](x, y)) >> 6);
    for (int level = 2; level >= 0; level--) {
        // Vectors that start on even points keep the upsampled loads dense.
        at_root(blended).align_bounds(x, 2).vectorize(x, lanes, TailStrategy::RoundUp);
        Expr band = differences[level](x, y) - grown(differences[level + 1]);
        blended = define({x, y}, grown(blended) + ((band * weights[level](x, y)) >> 6));
    }
    Func output = define({x, y}, saturating_cast<uint8_t>(wide(b) + blended(x, y)));
    output.output_buffer().dim(0).set_min(0);
    at_root(output).vectorize(x, lanes, t.schedule ? TailStrategy::GuardWithIf : TailStrategy::RoundUp);
    return {{a, b, mask}, output};
}

inline Definition depthwise(const Tuning &t) {
    ImageParam input(Float(32), 3), weights(Float(32), 3), bias(Float(32), 1);
    Expr total = 0.0f;
    for (int tap = 0; tap < 9; tap++) {
        total += weights(c, tap % 3, tap / 3) * input(c, x + tap % 3, y + tap / 3);
    }
    Func output = define({c, x, y}, clamp(total + bias(c), 0.0f, 6.0f));
    output.bound(c, 0, 96).split(c, k, c, t.lanes<float>()).split(x, x, xi, 4).vectorize(c).unroll(xi).parallel(y, 4);
    t.schedule ? output.reorder(c, xi, k, x) : output.reorder(c, xi, x, k);
    return {{input, weights, bias}, output};
}

inline Definition attention(const Tuning &t) {
    ImageParam query(Float(32), 2), key(Float(32), 2), value(Float(32), 2);
    RDom features(0, 64), all(0, key.width());
    Func score = define({x, y}, 0.0f), mixed = define({c, y}, 0.0f);
    score(x, y) += query(features, y) * key(x, features);
    Func scaled = define({x, y}, score(x, y) * 0.125f);
    Func highest = define({y}, Float(32).min()), total = define({y}, 0.0f);
    highest(y) = max(highest(y), scaled(all, y));
    Func weight = define({x, y}, exp(scaled(x, y) - highest(y)));
    total(y) += weight(all, y);
    mixed(c, y) += weight(all, y) * value(c, all);
    Func output = define({c, y}, mixed(c, y) / total(y));

    int lanes = t.lanes<float>(), columns = lanes == 16 ? 64 : 2 * lanes;
    output.bound(c, 0, 64).split(y, task, y, 16).parallel(task).tile(c, y, k, yo, c, y, columns, 4).reorder(c, y, yo, k);
    output.vectorize(c, lanes).unroll(c).unroll(y);
    mixed.compute_at(output, yo).vectorize(c, lanes).unroll(c).unroll(y);
    mixed.update().reorder(c, y, all).vectorize(c, lanes).unroll(c).unroll(y);
    weight.compute_at(output, task).vectorize(x, 2 * lanes);
    for (Func func : {highest, total}) {
        func.compute_at(output, task).vectorize(y, 16);
        // The second schedule reorders the reductions, which Halide allows and our language does not.
        RVar step, lane;
        if (t.schedule) {
            Func lanes_of = func.update().split(all.x, step, lane, lanes).rfactor(lane, xi);
            lanes_of.compute_at(func, y).vectorize(xi).update().vectorize(xi);
        } else {
            func.update().vectorize(y, 16);
        }
    }
    scaled.compute_at(output, task).tile(x, y, xo, yo, x, y, columns, 4).reorder(x, y, yo, xo);
    scaled.vectorize(x, lanes).unroll(x).unroll(y);
    score.compute_at(scaled, yo).vectorize(x, lanes).unroll(x).unroll(y);
    score.update().reorder(x, y, features).vectorize(x, lanes).unroll(x).unroll(y);
    return {{query, key, value}, output};
}

inline Definition quantised_dense(const Tuning &t) {
    ImageParam input(UInt(8), 2), weights(Int(8), 3);
    weights.dim(0).set_bounds(0, 4).dim(1).set_stride(4);
    RDom r(0, 4, 0, 128);
    Func total = define({x, y}, 0);
    total(x, y) += cast<int>(widening_mul(input(4 * r.y + r.x, y), weights(r.x, x, r.y)));
    Expr scaled = rounding_mul_shift_right(total(x, y), Expr(1518500250), 31);
    Func output = define({x, y}, saturating_cast<uint8_t>(((scaled + 1024) >> 11) + 128));

    int lanes = t.lanes<int32_t>();
    auto [columns, rows] = t.tile_of_sums();
    output.tile(x, y, xo, yo, x, y, columns, rows).reorder(x, y, yo, xo).vectorize(x).unroll(y).parallel(xo);
    total.compute_at(output, yo).vectorize(x, lanes).unroll(x).unroll(y);
    total.update().split(x, x, xi, lanes).reorder(r.x, xi, x, y, r.y).atomic().vectorize(r.x).vectorize(xi).unroll(x).unroll(y);
    return {{input, weights}, output};
}
