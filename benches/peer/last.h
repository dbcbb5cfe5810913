// The six pipelines that were written after the tuner.
#pragma once

inline Definition thin_edges(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    Func edged = BoundaryConditions::repeat_edge(input);
    auto binomial = [](Tap tap) { return tap(-2) + tap(2) + 4 * (tap(-1) + tap(1)) + 6 * tap(0); };
    Func tall = define({x, y}, binomial([&](int step) { return cast<uint16_t>(edged(x, y + step)); }));
    Func smooth = define({x, y}, cast<int16_t>(binomial([&](int step) -> Expr { return tall(x + step, y); }) >> 8));
    auto sobel = [](Tap gap) { return cast<int16_t>(abs(gap(-1) + 2 * gap(0) + gap(1))); };
    Expr across = sobel([&](int step) { return smooth(x + 1, y + step) - smooth(x - 1, y + step); });
    Expr down = sobel([&](int step) { return smooth(x + step, y + 1) - smooth(x + step, y - 1); });
    Func slope("slope");
    slope(x, y) = Tuple(across + down, across - down);
    auto near = [&](int dx, int dy) -> Expr { return slope(x + dx, y + dy)[0]; };
    Expr rival = select(slope(x, y)[1] > 0, max(near(-1, 0), near(1, 0)), max(near(0, -1), near(0, 1)));
    Func output = define({x, y}, saturating_cast<uint8_t>(select(near(0, 0) >= rival, near(0, 0), cast<int16_t>(0))));
    int lanes = t.lanes<uint8_t>();
    output.split(y, yo, y, t.schedule ? 64 : 32).parallel(yo).vectorize(x, lanes);
    for (Func func : {slope, smooth}) {
        (t.schedule ? func.store_at(output, yo).compute_at(output, y) : func.compute_at(output, yo)).vectorize(x, lanes);
    }
    tall.compute_at(smooth, y).vectorize(x, lanes);
    return {{input}, output};
}

inline Definition optical_flow(const Tuning &t) {
    ImageParam first(Float(32), 2), second(Float(32), 2);
    Func before = BoundaryConditions::repeat_edge(first), after = BoundaryConditions::repeat_edge(second);
    Expr gx = before(x + 1, y) - before(x - 1, y), gy = before(x, y + 1) - before(x, y - 1), gt = after(x, y) - before(x, y);
    Func products("products"), tall("tall");
    products(x, y) = Tuple(gx * gx, gx * gy, gy * gy, gx * gt, gy * gt);
    auto five = [](Tap tap) { return tap(-2) + tap(-1) + tap(0) + tap(1) + tap(2); };
    std::vector<Expr> columns, s;
    for (int part = 0; part < 5; part++) {
        columns.push_back(five([&](int step) -> Expr { return products(x, y + step)[part]; }));
    }
    tall(x, y) = Tuple(columns);
    for (int part = 0; part < 5; part++) {
        s.push_back(five([&](int step) -> Expr { return tall(x + step, y)[part]; }));
    }
    Expr motion = select(c == 0, s[1] * s[4] - s[2] * s[3], s[1] * s[3] - s[0] * s[4]);
    Func output = define({x, y, c}, motion / (s[0] * s[2] - s[1] * s[1] + 1.0f));
    int lanes = t.lanes<float>() * (t.schedule ? 1 : 2);
    output.bound(c, 0, 2).reorder(c, x, y).unroll(c).split(y, yo, y, 48).parallel(yo).vectorize(x, lanes);
    tall.compute_at(output, y).vectorize(x, lanes);
    products.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
    return {{first, second}, output};
}

inline Definition summed_area(const Tuning &t) {
    ImageParam input(UInt(8), 2);
    RDom across(1, input.width() - 1), down(1, input.height() - 1);
    Func rows = define({x, y}, cast<int>(input(x, y)));
    rows(across, y) += rows(across - 1, y);
    Func table = define({x, y}, rows(x, y));
    table(x, down) += table(x, down - 1);
    auto at = [&](int dx, int dy) -> Expr {
        return table(clamp(likely(x + dx), 0, input.width() - 1), clamp(y + dy, 0, input.height() - 1));
    };
    Func output = define({x, y}, cast<uint8_t>(((at(15, 15) - at(-16, 15) - at(15, -16) + at(-16, -16)) * 68) >> 16));
    int lanes = t.lanes<uint8_t>();
    output.parallel(y, 16).vectorize(x, lanes);
    table.compute_root().split(y, yo, y, 16).parallel(yo).vectorize(x, lanes);
    table.update().split(x, xo, x, t.schedule ? 256 : 128, TailStrategy::GuardWithIf).reorder(x, down, xo).parallel(xo).vectorize(x, lanes);
    rows.compute_at(table, y).vectorize(x, lanes).update().unroll(across, 4);
    return {{input}, output};
}

inline Definition colour_cube(const Tuning &t) {
    ImageParam input(UInt(8), 3), cube(Float(32), 4);
    auto between = [&](int channel, std::function<Expr(Expr)> at) {
        Expr value = cast<int>(input(x, y, channel));
        return lerp(at(value >> 4), at((value >> 4) + 1), cast<float>(value & 15) / 16.0f);
    };
    Func output = define({x, y, c}, between(2, [&](Expr b) {
        return between(1, [&](Expr g) { return between(0, [&](Expr r) -> Expr { return cube(r, g, b, c); }); });
    }));
    output.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, t.lanes<float>() / (t.schedule + 1)).parallel(y, 16);
    return {{input, cube}, output};
}

inline Definition layer_norm(const Tuning &t) {
    ImageParam input(Float(32), 2), scale(Float(32), 1), shift(Float(32), 1);
    RDom r(0, input.width());
    Expr count = cast<float>(input.width());
    Func total = define({y}, 0.0f), squares = define({y}, 0.0f);
    total(y) += input(r, y);
    Func mean = define({y}, total(y) / count);
    squares(y) += (input(r, y) - mean(y)) * (input(r, y) - mean(y));
    Func gain = define({y}, 1.0f / sqrt(squares(y) / count + 1e-5f));
    Func output = define({x, y}, (input(x, y) - mean(y)) * gain(y) * scale(x) + shift(x));
    output.split(y, yo, y, 16).parallel(yo).vectorize(x, 2 * t.lanes<float>());
    for (Func func : {mean, gain}) {
        func.compute_at(output, y);
    }
    // The autoscheduler is given schedule 0's algorithm, so that is the one that `rfactor` does not rewrite.
    for (Func func : {total, squares}) {
        reduce_in_lanes(func.compute_at(output, y), r, y, {t.target, 1 - t.schedule}, 4 * t.lanes<float>());
    }
    return {{input, scale, shift}, output};
}

inline Definition block_dct(const Tuning &t) {
    ImageParam input(UInt(8), 2), basis(Float(32), 2);
    auto eight = [](Tap term) { return term(0) + term(1) + term(2) + term(3) + term(4) + term(5) + term(6) + term(7); };
    Func centred = define({x, y}, cast<float>(input(x, y)) - 128.0f);
    Func columns = define({x, y}, eight([&](int r) { return basis(y % 8, r) * centred(x, y / 8 * 8 + r); }));
    Func output = define({x, y}, eight([&](int r) { return basis(x % 8, r) * columns(x / 8 * 8 + r, y); }));
    output.align_bounds(x, 8).align_bounds(y, 8).split(y, yo, y, 8).parallel(yo).vectorize(x, 8).unroll(x, t.schedule + 1);
    columns.compute_at(output, y).vectorize(x, 2 * t.lanes<float>());
    centred.compute_at(output, yo).vectorize(x, 2 * t.lanes<float>());
    return {{input, basis}, output};
}
