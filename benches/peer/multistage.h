// The longer of the ten pipelines.
#pragma once

inline Definition bilateral_grid(const Tuning &t) {
    ImageParam input(Float(32), 2);
    RDom r(0, 8, 0, 8);
    Expr value = clamp(BoundaryConditions::repeat_edge(input)(x, y), 0.0f, 1.0f);
    Func binned("binned");
    binned(x, y) = {value, cast<uint8_t>(value * 10.0f + 0.5f)};
    FuncRef pixel = binned(x * 8 + r.x - 4, y * 8 + r.y - 4);
    Func grid = define({x, y, z, c}, 0.0f);
    grid(x, y, min(cast<int>(pixel[1]), 10), c) += mux(c, {Expr(pixel[0]), 1.0f});
    auto binomial = [](Tap tap) { return tap(-2) + tap(2) + 4.0f * (tap(-1) + tap(1)) + 6.0f * tap(0); };
    Func blur_z = define({x, y, z, c}, binomial([&](int step) { return grid(x, y, z + step, c); }));
    Func blur_x = define({x, y, z, c}, binomial([&](int step) { return blur_z(x + step, y, z, c); }));
    Func blur_y = define({x, y, z, c}, binomial([&](int step) { return blur_x(x, y + step, z, c); }));
    Func row = define({x, y, z, c}, lerp(blur_y(x, y / 8, z, c), blur_y(x, y / 8 + 1, z, c), cast<float>(y % 8) / 8));
    Expr height = clamp(input(x, y), 0.0f, 1.0f) * 10.0f, below = cast<int>(height);
    auto slice = [&](int channel) {
        auto at = [&](Expr level) {
            return lerp(row(x / 8, y, level, channel), row(x / 8 + 1, y, level, channel), cast<float>(x % 8) / 8);
        };
        return lerp(at(below), at(below + 1), height - below);
    };
    Func output = define({x, y}, slice(0) / slice(1));

    int lanes = std::max(8, t.lanes<float>());
    blur_x.compute_root().parallel(y);
    blur_z.compute_at(blur_x, y);
    grid.compute_at(blur_x, y).update().reorder(c, x, r.x, r.y).unroll(c);
    output.split(y, yo, y, 64).parallel(yo).vectorize(x, lanes);
    blur_y.compute_at(output, yo);
    std::vector<Func> grids = {grid, blur_z, blur_x, blur_y};
    if (t.schedule) {
        grids.push_back(row.compute_at(output, y));
        binned.compute_at(grid, r.y).vectorize(x, 16);
    }
    for (Func func : grids) {
        // The last schedule has the levels of a cell side by side, as ours does.
        t.schedule == 2 ? func.reorder_storage(z, c, x, y).reorder(z, c, x, y).vectorize(z, 4).unroll(z)
                        : func.reorder(x, z, c, y).vectorize(x, lanes);
    }
    return {{input}, output};
}

inline Definition local_laplacian(const Tuning &t) {
    const int levels = 8, last = 7, steps = 256;
    ImageParam input(UInt(16), 3);
    Func edged = BoundaryConditions::repeat_edge(input);
    Func gray = define({x, y}, luma(define({x, y, c}, cast<float>(edged(x, y, c)) * (1.0f / 65535))));
    Expr distance = cast<float>(x) / steps;
    Func remap = define({x}, 1.0f / last * distance * exp(distance * distance * -0.5f));
    Expr step = clamp(cast<int>(gray(x, y) * (last * steps)), 0, last * steps);
    Func copies[levels] = {define({x, y, k}, gray(x, y) + remap(step - steps * k))}, guides[levels] = {gray};
    Func copy_halves[levels], guide_halves[levels], outputs[levels];

    auto shrink = [](Tap tap) { return (tap(-1) + tap(2) + 3.0f * (tap(0) + tap(1))) * 0.125f; };
    for (int j = 1; j < levels; j++) {
        copy_halves[j] = define({x, y, k}, shrink([&](int step) { return copies[j - 1](x, 2 * y + step, k); }));
        copies[j] = define({x, y, k}, shrink([&](int step) { return copy_halves[j](2 * x + step, y, k); }));
        guide_halves[j] = define({x, y}, shrink([&](int step) { return guides[j - 1](x, 2 * y + step); }));
        guides[j] = define({x, y}, shrink([&](int step) { return guide_halves[j](2 * x + step, y); }));
    }
    auto grow = [](Var var, std::function<Expr(Expr)> at) {
        return lerp(at((var - 1) / 2), at((var + 1) / 2), 0.75f - 0.5f * cast<float>(var % 2));
    };
    for (int j = levels - 1; j >= 0; j--) {
        Expr position = guides[j](x, y) * last, below = clamp(cast<int>(position), 0, last - 1);
        Expr detail = copies[j](x, y, k), coarser = 0.0f;
        if (j + 1 < levels) {
            Func tall = define({x, y, k}, grow(y, [&](Expr at) { return copies[j + 1](x, at, k); }));
            detail -= grow(x, [&](Expr at) { return tall(at, y, k); });
            Func output_tall = define({x, y}, grow(y, [&](Expr at) { return outputs[j + 1](x, at); }));
            coarser = grow(x, [&](Expr at) { return output_tall(at, y); });
        }
        Func details = define({x, y, k}, detail);
        outputs[j] = define({x, y}, lerp(details(x, y, below), details(x, y, below + 1), position - below) + coarser);
    }
    Func gain = define({x, y}, (outputs[0](x, y) + 0.01f) / (gray(x, y) + 0.01f));
    Func output = define({x, y, c}, cast<uint16_t>(clamp(cast<float>(input(x, y, c)) * gain(x, y), 0.0f, 65535.0f)));

    int lanes = std::max(8, t.lanes<float>());
    remap.compute_root();
    gray.compute_root().parallel(y, 32).vectorize(x, lanes);
    output.split(y, yo, y, 64).reorder(x, c, y, yo).parallel(yo).vectorize(x, lanes);
    gain.compute_at(output, y).vectorize(x, lanes);
    for (int j = 1; j < levels; j++) {
        guides[j].compute_root();
        copies[j].compute_root();
        outputs[j].compute_root();
        if (j >= 5) {
            continue;
        }
        guides[j].parallel(y, 8).vectorize(x, lanes);
        copies[j].split(y, yo, y, 16).reorder(x, k, y, yo).parallel(yo).vectorize(x, lanes);
        if (t.schedule) {
            copy_halves[j].compute_at(copies[j], k).vectorize(x, lanes);
            guide_halves[j].compute_at(guides[j], y).vectorize(x, lanes);
            outputs[j].parallel(y, 8).vectorize(x, lanes);
        } else {
            copies[j].reorder_storage(x, k, y);
            outputs[j].store_at(output, yo).compute_at(output, y).fold_storage(y, 4).vectorize(x, lanes);
        }
    }
    if (t.schedule) {
        Func looked_up = copies[0].in(copy_halves[1]).store_at(copies[1], yo).compute_at(copies[1], y);
        looked_up.reorder(k, x, y).bound(k, 0, last + 1).unroll(k).vectorize(x, lanes);
    }
    return {{input}, output};
}

inline Definition camera_pipe(const Tuning &t) {
    const int matrix[3][4] = {{468, -80, -66, -10651}, {-93, 305, 293, -8756}, {-47, -407, 1484, -6413}};
    ImageParam raw(UInt(16), 2);
    Func denoised = define({x, y}, min(raw(x, y), max(raw(x - 2, y), raw(x + 2, y), raw(x, y - 2), raw(x, y + 2))));
    Func planes = define({x, y, c}, mux(c, {denoised(2 * x, 2 * y), denoised(2 * x + 1, 2 * y),
                                            denoised(2 * x, 2 * y + 1), denoised(2 * x + 1, 2 * y + 1)}));
    using Near = std::function<Expr(int, int)>;
    auto plane = [&](int site) -> Near { return [=](int dx, int dy) { return planes(x + dx, y + dy, site); }; };
    auto near = [](Func func) -> Near { return [=](int dx, int dy) { return func(x + dx, y + dy); }; };
    Near gr = plane(0), r = plane(1), b = plane(2), gb = plane(3);

    struct Estimate {
        Expr value, roughness;
    };
    auto average = [](Expr a, Expr b) { return rounding_halving_add(a, b); };
    auto between = [&](Expr a, Expr b) { return Estimate{average(a, b), absd(a, b)}; };
    auto smoother = [](Estimate a, Estimate b) { return select(a.roughness < b.roughness, a.value, b.value); };
    Func green_at_r = define({x, y}, smoother(between(gr(1, 0), gr(0, 0)), between(gb(0, -1), gb(0, 0))));
    Func green_at_b = define({x, y}, smoother(between(gb(-1, 0), gb(0, 0)), between(gr(0, 1), gr(0, 0))));
    Near g_r = near(green_at_r), g_b = near(green_at_b);
    auto corrector = [&](Near color, Near greens) {
        return [=](Expr green, int x0, int y0, int x1, int y1) {
            Estimate plain = between(color(x0, y0), color(x1, y1));
            Expr error = cast<int16_t>(green) - cast<int16_t>(average(greens(x0, y0), greens(x1, y1)));
            return Estimate{cast<int16_t>(plain.value) + error, plain.roughness};
        };
    };
    auto red = corrector(r, g_r), blue = corrector(b, g_b);
    auto mosaic = [](Expr at_gr, Expr at_r, Expr at_b, Expr at_gb) {
        auto site = [](Expr value) { return define({x, y}, cast<int16_t>(value))(x / 2, y / 2); };
        return select(y % 2 == 0, select(x % 2 == 0, site(at_gr), site(at_r)), select(x % 2 == 0, site(at_b), site(at_gb)));
    };
    Func demosaiced = define({x, y, c}, mux(c, {
        mosaic(red(gr(0, 0), 0, 0, -1, 0).value, r(0, 0),
               smoother(red(g_b(0, 0), 0, 0, -1, 1), red(g_b(0, 0), -1, 0, 0, 1)), red(gb(0, 0), 0, 0, 0, 1).value),
        mosaic(gr(0, 0), g_r(0, 0), g_b(0, 0), gb(0, 0)),
        mosaic(blue(gr(0, 0), 0, 0, 0, -1).value, smoother(blue(g_r(0, 0), 0, 0, 1, -1), blue(g_r(0, 0), 1, 0, 0, -1)),
               b(0, 0), blue(gb(0, 0), 0, 0, 1, 0).value)}));

    std::vector<Expr> colors;
    for (const auto &row : matrix) {
        Expr sum = row[3];
        for (int part = 0; part < 3; part++) {
            sum += cast<int>(demosaiced(x, y, part)) * row[part];
        }
        colors.push_back(clamp(sum >> 8, 0, 1023));
    }
    Expr linear = pow(clamp((cast<float>(x) - 25.0f) / 998.0f, 0.0f, 1.0f), 0.5f);
    Func curve = define({x}, cast<uint8_t>(lerp(linear, linear * linear * (3.0f - 2.0f * linear), 0.4f) * 255.0f + 0.5f));
    Func corrected = define({x, y, c}, cast<int16_t>(mux(c, colors)));
    Func curved = define({x, y, c}, curve(unsafe_promise_clamped(cast<int>(corrected(x, y, c)), 0, 1023)));
    auto soften = [&](Tap tap) { return average(average(tap(-1), tap(1)), tap(0)); };
    Func soft_y = define({x, y, c}, soften([&](int step) { return curved(x, y + step, c); }));
    Expr detail = cast<int16_t>(curved(x, y, c)) - cast<int16_t>(soften([&](int step) { return soft_y(x + step, y, c); }));
    Func output = define({x, y, c}, saturating_cast<uint8_t>(cast<int16_t>(curved(x, y, c)) + ((detail * 32) >> 5)));

    int lanes = t.lanes<uint16_t>();
    Var pair("pair");
    output.output_buffer().dim(0).set_min(0).dim(1).set_min(0);
    curve.compute_root().vectorize(x, t.lanes<float>());
    output.bound(c, 0, 3).split(y, yo, y, t.schedule == 2 ? 128 : 64, TailStrategy::GuardWithIf).split(y, pair, y, 2);
    output.reorder(x, y, c, pair, yo).parallel(yo).vectorize(x, 2 * lanes);
    // Bounds are aligned to whole tiles of the mosaic, so that the selects on parity fold away.
    curved.store_at(output, yo).compute_at(output, pair).align_bounds(x, 2).align_bounds(y, 2).reorder(c, x, y);
    curved.tile(x, y, x, y, xi, yi, 2 * lanes, 2, TailStrategy::RoundUp).vectorize(xi).unroll(c).unroll(yi);
    demosaiced.compute_at(curved, x).reorder(c, x, y).unroll(c).unroll(y).vectorize(x);
    if (t.schedule) {
        soft_y.compute_at(output, y).vectorize(x, 2 * lanes);
        corrected.compute_at(curved, x).reorder(c, x, y).unroll(c).unroll(y).vectorize(x);
    }
    denoised.store_at(output, yo).compute_at(output, pair).vectorize(x, 2 * lanes, TailStrategy::ShiftInwards);
    planes.store_at(output, yo).compute_at(output, pair).reorder(c, x, y).unroll(c).vectorize(x, lanes, TailStrategy::ShiftInwards);
    for (Func green : {green_at_r, green_at_b}) {
        green.store_at(output, yo).compute_at(output, pair).vectorize(x, lanes, TailStrategy::ShiftInwards);
    }
    if (t.schedule == 2) {
        // The two greens share their loads, and the raw rows are prefetched.
        green_at_b.compute_with(green_at_r, x, LoopAlignStrategy::AlignStart);
        denoised.prefetch(raw, y, y, 2);
    }
    return {{raw}, output};
}
