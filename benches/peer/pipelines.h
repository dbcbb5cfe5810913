// Halide's side of every benchmark: the same algorithms as ours.
//
// Where there are several schedules, 0 is of the kind that Halide's own applications use and the
// others are close to ours. The benchmarks time all on each target, and keep the fastest.
#pragma once

#include <functional>

#include "Halide.h"

using namespace Halide;

struct Definition {
    std::vector<ImageParam> inputs;
    Func output;
};

struct Tuning {
    Target target;
    int schedule;

    template <typename T>
    int lanes() const { return target.natural_vector_size<T>(); }

    // The columns and rows of a tile of 32-bit sums: Halide's usual one, or else ours.
    std::pair<int, int> tile_of_sums() const {
        int vector = lanes<float>();
        return schedule == 0 ? std::pair(3 * vector, 4) : std::pair(vector == 16 ? 64 : 2 * vector, vector == 4 ? 4 : 6);
    }
};

using Tap = std::function<Expr(int)>;

inline Var x("x"), y("y"), z("z"), c("c"), k("k"), n("n"), xo("xo"), yo("yo"), xi("xi"), yi("yi"), task("task");

inline Func define(const std::vector<Var> &vars, Expr value, const std::string &name = "f") {
    Func func(Internal::unique_name(name));
    func(vars) = value;
    return func;
}

inline Expr luma(Func rgb) { return 0.299f * rgb(x, y, 0) + 0.587f * rgb(x, y, 1) + 0.114f * rgb(x, y, 2); }

#include "cases.h"
#include "filters.h"
#include "further.h"
#include "kernels.h"
#include "multistage.h"
#include "reductions.h"
#include "six.h"
// This uses the reductions' helper.
#include "last.h"
