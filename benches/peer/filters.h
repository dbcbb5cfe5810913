// The shorter of the ten pipelines.
#pragma once

inline Definition blur(const Tuning &t) {
    ImageParam input(UInt(16), 2);
    Func blur_x = define({x, y}, (input(x - 1, y) + input(x, y) + input(x + 1, y)) / 3);
    Func blur_y = define({x, y}, (blur_x(x, y - 1) + blur_x(x, y) + blur_x(x, y + 1)) / 3);
    if (t.schedule >= 2) {
        Var rows;
        blur_y.split(y, yo, y, 64).split(y, y, rows, 4).reorder(rows, x, y, yo).unroll(rows).parallel(yo);
        blur_y.vectorize(x, t.lanes<uint16_t>() * (t.schedule == 2 ? 2 : 4));
        return {{input}, blur_y};
    }
    int lanes = t.lanes<uint16_t>() * (t.schedule ? 2 : 1);
    blur_y.split(y, yo, y, t.schedule ? 64 : 32).parallel(yo).vectorize(x, lanes);
    blur_x.store_at(blur_y, yo).compute_at(blur_y, t.schedule ? y : x).vectorize(x, lanes);
    return {{input}, blur_y};
}

inline Definition unsharp(const Tuning &t) {
    ImageParam input(Float(32), 3);
    auto gaussian = [](Tap tap) {
        return 0.270682f * tap(0) + 0.216745f * (tap(-1) + tap(1)) + 0.111281f * (tap(-2) + tap(2)) +
               0.036633f * (tap(-3) + tap(3));
    };
    Func gray = define({x, y}, luma(BoundaryConditions::repeat_edge(input)));
    Func blur_y = define({x, y}, gaussian([&](int step) { return gray(x, y + step); }));
    Expr blur_x = gaussian([&](int step) { return blur_y(x + step, y); });
    Func ratio = define({x, y}, (2.0f * gray(x, y) - blur_x) / max(gray(x, y), 1e-4f));
    Func output = define({x, y, c}, ratio(x, y) * input(x, y, c));
    int lanes = t.schedule ? 16 : t.lanes<float>();
    output.split(y, yo, y, 64).reorder(x, c, y, yo).parallel(yo).vectorize(x, lanes);
    gray.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
    blur_y.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
    if (t.schedule) {
        output.bound(c, 0, 3).reorder(c, x).unroll(c);
        ratio.compute_at(output, x).vectorize(x);
    } else {
        ratio.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
    }
    return {{input}, output};
}

inline Definition harris(const Tuning &t) {
    ImageParam input(Float(32), 3);
    Func gray = define({x, y}, luma(BoundaryConditions::repeat_edge(input)));
    auto sobel = [](Tap difference) { return (difference(-1) + difference(1) + 2.0f * difference(0)) * (1.0f / 12); };
    Func ix = define({x, y}, sobel([&](int step) { return gray(x + 1, y + step) - gray(x - 1, y + step); }));
    Func iy = define({x, y}, sobel([&](int step) { return gray(x + step, y + 1) - gray(x + step, y - 1); }));
    std::vector<Func> columns;
    auto window_sum = [&](Func a, Func b) {
        Func product = define({x, y}, a(x, y) * b(x, y));
        Func column = columns.emplace_back(define({x, y}, product(x, y - 1) + product(x, y) + product(x, y + 1)));
        return column(x - 1, y) + column(x, y) + column(x + 1, y);
    };
    Expr sxx = window_sum(ix, ix), syy = window_sum(iy, iy), sxy = window_sum(ix, iy);
    Func output = define({x, y}, sxx * syy - sxy * sxy - 0.04f * ((sxx + syy) * (sxx + syy)));
    int lanes = t.lanes<float>();
    if (t.schedule < 2) {
        output.split(y, yo, y, 64);
    } else {
        output.tile(x, y, xo, task, x, y, 512, 128).fuse(xo, task, yo);
    }
    output.parallel(yo).vectorize(x, lanes);
    for (Func func : {gray, ix, iy}) {
        func.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
    }
    ix.compute_with(iy, x);
    if (t.schedule % 2) {
        for (Func column : columns) {
            column.store_at(output, yo).compute_at(output, y).vectorize(x, lanes);
        }
        columns[0].compute_with(columns[1], x);
        columns[1].compute_with(columns[2], x);
    }
    return {{input}, output};
}

inline Definition stencil_chain(const Tuning &t) {
    ImageParam input(UInt(16), 2);
    std::vector<Func> stages = {BoundaryConditions::repeat_edge(input)};
    for (int stage = 0; stage < 32; stage++) {
        Expr sum = cast<uint16_t>(128);
        for (int dy = -2; dy <= 2; dy++) {
            for (int dx = -2; dx <= 2; dx++) {
                sum += stages.back()(x + dx, y + dy) * ((dx + 3) * (dy + 3) + (dx == 0 && dy == 0 ? 31 : 0));
            }
        }
        stages.push_back(define({x, y}, sum >> 8));
    }
    if (t.schedule == 5) {
        // This is what our tuner finds where the cache holds two whole pictures.
        for (int stage = 1; stage <= 32; stage++) {
            stages[stage].compute_root().split(y, task, yi, 32).parallel(task).vectorize(x, 2 * t.lanes<uint16_t>());
        }
        return {{input}, stages.back()};
    }
    int lanes = t.lanes<uint16_t>(), group = t.schedule == 4 ? 11 : t.schedule ? 4 : 8;
    for (int last = 32; last > 0; last -= group) {
        Func out = stages[last].compute_root();
        if (t.schedule % 4) {
            // The last of these is for small pictures.
            out.split(y, task, yi, t.schedule == 3 ? 32 : 160 * t.schedule).parallel(task).vectorize(x, lanes);
        } else {
            out.tile(x, y, xo, yo, xi, yi, 384, 640, TailStrategy::GuardWithIf).fuse(xo, yo, task);
            out.parallel(task).vectorize(xi, lanes);
        }
        for (int stage = std::max(1, last - group + 1); stage < last; stage++) {
            stages[stage].store_at(out, task).compute_at(out, yi).vectorize(x, lanes);
        }
    }
    return {{input}, stages.back()};
}

inline Definition hist(const Tuning &t) {
    ImageParam input(UInt(8), 3);
    Func rgb = define({x, y, c}, cast<float>(input(x, y, c)));
    Func brightness = define({x, y}, luma(rgb));
    Func level = define({x, y}, saturating_cast<uint8_t>(brightness(x, y)));
    RDom across(0, input.width()), down(0, input.height()), bins(1, 255);
    Func row_counts = define({x, y}, 0);
    row_counts(cast<int>(level(across, y)), y) += 1;
    Func counts = define({x}, 0);
    counts(x) += row_counts(x, down);
    Func below = define({x}, counts(x));
    below(bins) += below(bins - 1);
    Func curve = define({x}, cast<float>(below(x)) * (255.0f / (cast<float>(input.width()) * input.height())));
    Expr equalised = curve(cast<int>(level(x, y)));
    Expr cr = (rgb(x, y, 0) - brightness(x, y)) * 0.713f, cb = (rgb(x, y, 2) - brightness(x, y)) * 0.564f;
    Expr color = mux(c, {equalised + 1.403f * cr, equalised - 0.344f * cb - 0.714f * cr, equalised + 1.773f * cb});
    Func output = define({x, y, c}, cast<uint8_t>(clamp(color, 0.0f, 255.0f)));

    int lanes = t.lanes<float>();
    Func rows = row_counts.in().compute_root().parallel(y, 4).vectorize(x, lanes);
    row_counts.compute_at(rows, y).vectorize(x, lanes).update().unroll(across, 4);
    if (t.schedule) {
        level.compute_root().parallel(y, 8).vectorize(x, 4 * lanes);
    } else {
        level.clone_in(row_counts).compute_at(rows, y).vectorize(x, 4 * lanes);
    }
    counts.compute_root().vectorize(x, lanes).update().reorder(x, down).vectorize(x, lanes);
    below.compute_root().update().unscheduled();
    curve.compute_root().vectorize(x, lanes);
    output.reorder(c, x, y).bound(c, 0, 3).unroll(c).parallel(y, 8).vectorize(x, 2 * lanes);
    return {{input}, output};
}

inline Func blur_and_transpose(const Tuning &t, Func source, Expr height) {
    const float alpha = 0.1f;
    // The last schedule copies the whole band first, and scans it in place.
    bool in_place = t.schedule == 2;
    Func scan = define({x, y, c}, in_place ? Expr(source(x, y, c)) : undef<float>());
    RDom r(1, height - 1);
    Expr back = height - 1 - r;
    scan(x, 0, c) = source(x, 0, c);
    scan(x, r, c) = (1 - alpha) * scan(x, r - 1, c) + alpha * (in_place ? scan : source)(x, r, c);
    scan(x, back, c) = (1 - alpha) * scan(x, back + 1, c) + alpha * scan(x, back, c);
    Func transposed = define({x, y, c}, scan(y, x, c));

    int lanes = t.lanes<float>(), band = t.schedule ? 64 : std::max(16, 2 * lanes);
    transposed.compute_root().tile(x, y, xo, yo, x, y, lanes, band).fuse(yo, c, task).parallel(task).vectorize(x);
    if (t.schedule) {
        // Unrolling lets Halide transpose in registers, with shuffles.
        transposed.split(y, y, yi, lanes).unroll(yi);
        scan.in(transposed).compute_at(transposed, y).vectorize(x).unroll(y).in().reorder_storage(y, x, c)
            .compute_at(transposed, y).vectorize(y).unroll(x);
    }
    scan.compute_at(transposed, task).vectorize(x, lanes);
    scan.update(0).vectorize(x, lanes);
    for (int update : {1, 2}) {
        scan.update(update).reorder(x, r).vectorize(x, lanes);
    }
    return transposed;
}

inline Definition iir_blur(const Tuning &t) {
    ImageParam input(Float(32), 3);
    return {{input}, blur_and_transpose(t, blur_and_transpose(t, input, input.height()), input.width())};
}

inline Definition conv_layer(const Tuning &t) {
    ImageParam input(Float(32), 4), weights(Float(32), 4), bias(Float(32), 1);
    input.dim(0).set_bounds(0, 128).dim(1).set_stride(128);
    weights.dim(0).set_bounds(0, 128).dim(1).set_bounds(0, 128).set_stride(128);
    RDom r(0, 128, 0, 3, 0, 3);
    Func conv = define({c, x, y, n}, bias(c));
    conv(c, x, y, n) += weights(c, r.x, r.y, r.z) * input(r.x, x + r.y, y + r.z, n);
    Func relu = define({c, x, y, n}, max(conv(c, x, y, n), 0.0f));

    int lanes = t.lanes<float>(), wide = lanes == 16 ? 4 : t.schedule ? 2 : 3, tall = wide == 3 ? 4 : 5;
    Var group("group");
    relu.bound(c, 0, 128).split(c, group, c, wide * lanes).split(x, xo, x, tall).reorder(c, x, xo, y, n, group);
    relu.vectorize(c, lanes).unroll(c).unroll(x).parallel(y).parallel(n).parallel(group);
    conv.compute_at(relu, xo).vectorize(c, lanes).unroll(c).unroll(x);
    conv.update().reorder(c, x, r.x, r.y, r.z).vectorize(c, lanes).unroll(c).unroll(x).unroll(r.x, 2);
    if (t.schedule) {
        weights.in().compute_at(relu, group).vectorize(_0, lanes);
    } else {
        weights.in().compute_at(conv, r.x).vectorize(_0, lanes).unroll(_0).unroll(_1);
        input.in().compute_at(conv, x).unroll(_0);
    }
    return {{input, weights, bias}, relu};
}
