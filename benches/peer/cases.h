// The cases in which profiling costs the most, and the pipelines of the accuracy scenarios.
#pragma once

inline Definition small_blur(const Tuning &t, bool by_row) {
    ImageParam input(UInt(16), 2);
    Func blur_x = define({x, y}, (input(x, y) + input(x + 1, y) + input(x + 2, y)) / 3);
    Func blur_y = define({x, y}, (blur_x(x, y) + blur_x(x, y + 1) + blur_x(x, y + 2)) / 3);
    int lanes = std::max(16, t.lanes<uint16_t>());
    blur_y.vectorize(x, lanes);
    blur_x.compute_root().vectorize(x, lanes);
    if (by_row) {
        blur_y.parallel(y);
        blur_x.compute_at(blur_y, y);
    }
    return {{input}, blur_y};
}

inline Definition tiny(const Tuning &t) { return small_blur(t, false); }

inline Definition rows(const Tuning &t) { return small_blur(t, true); }

inline Definition chain(const Tuning &) {
    ImageParam input(Float(32), 2);
    std::vector<Func> links = {input};
    for (int link = 0; link <= 16; link++) {
        links.push_back(define({x, y}, sqrt(links.back()(x, y) * 1.01f + 0.5f)));
    }
    Func output = links.back().parallel(y).vectorize(x, 8);
    for (int link = 1; link <= 16; link++) {
        links[link].compute_at(output, x).vectorize(x, 8);
    }
    return {{input}, output};
}

inline Definition empty(const Tuning &) { return {{}, define({x}, x).parallel(x)}; }

// Func f of task x spins for costs(x, f) nanoseconds.
inline Definition spinning(bool is_nested) {
    ImageParam costs(Int(32), 2);
    auto spin = [&](int func) {
        return Internal::Call::make(Int(32), "peer_spin", {func, costs(x, func), x}, Internal::Call::Extern);
    };
    Func a = define({x}, spin(0), "spin_a"), b = define({x}, a(x) + spin(1), "spin_b");
    Func output = define({x}, b(x) + spin(2), "spin_c");
    for (Func func : {a, b}) {
        is_nested ? func.compute_at(output.parallel(x), x) : func.compute_root();
    }
    return {{costs}, output};
}

inline Definition root(const Tuning &) { return spinning(false); }

inline Definition nested(const Tuning &) { return spinning(true); }
