// Linked with the ahead-of-time pipelines: their spinning funcs, and a reader for Halide's profiler.
#include <cstring>

#include "HalideRuntime.h"

namespace {
void (*spin)(int func, int nanoseconds);
}

extern "C" void peer_set_spin(void (*function)(int, int)) { spin = function; }

extern "C" int peer_spin(int func, int nanoseconds, int /* keeps each call apart */) {
    spin(func, nanoseconds);
    return 0;
}

// Writes the shares that the report would print for funcs a, b and c, of the one pipeline that has run.
extern "C" void peer_shares(double *shares) {
    halide_profiler_state *state = halide_profiler_get_state();
    halide_mutex_lock(&state->lock);
    if (const halide_profiler_pipeline_stats *pipeline = state->pipelines) {
        for (int i = 0; i < pipeline->num_funcs; i++) {
            const char *name = pipeline->funcs[i].name;
            if (std::strncmp(name, "spin_", 5) == 0 && pipeline->time > 0) {
                shares[name[5] - 'a'] = double(pipeline->funcs[i].time) / double(pipeline->time);
            }
        }
    }
    halide_mutex_unlock(&state->lock);
}

// Stops the sampler and forgets its figures, without a report.
extern "C" void peer_stop_profiler() {
    halide_print_t before = halide_set_custom_print([](void *, const char *) {});
    halide_profiler_shutdown();
    halide_set_custom_print(before);
}
