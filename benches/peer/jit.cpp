// Compiles the pipelines: ahead of time for run times, and in memory for compile times.
#include <chrono>
#include <cstdlib>
#include <map>

#include "pipelines.h"

namespace {

struct Entry {
    Definition (*define)(const Tuning &);
    int schedules;
};

const std::map<std::string, Entry> entries = {
    {"blur", {blur, 4}},
    {"unsharp", {unsharp, 2}},
    {"harris", {harris, 4}},
    {"bilateral_grid", {bilateral_grid, 3}},
    {"local_laplacian", {local_laplacian, 2}},
    {"stencil_chain", {stencil_chain, 6}},
    {"hist", {hist, 2}},
    {"iir_blur", {iir_blur, 3}},
    {"conv_layer", {conv_layer, 2}},
    {"camera_pipe", {camera_pipe, 3}},
    {"resize", {resize, 2}},
    {"max_filter", {max_filter, 2}},
    {"matmul", {matmul, 2}},
    {"median", {median, 6}},
    {"yuv_to_rgb", {yuv_to_rgb, 2}},
    {"rotate", {rotate, 4}},
    {"stereo", {stereo, 2}},
    {"nl_means", {nl_means, 2}},
    {"pyramid_blend", {pyramid_blend, 2}},
    {"depthwise", {depthwise, 2}},
    {"attention", {attention, 2}},
    {"quantised_dense", {quantised_dense, 2}},
    {"thin_edges", {thin_edges, 2}},
    {"optical_flow", {optical_flow, 2}},
    {"summed_area", {summed_area, 2}},
    {"colour_cube", {colour_cube, 2}},
    {"layer_norm", {layer_norm, 2}},
    {"block_dct", {block_dct, 2}},
    {"matmul_i8", {matmul_i8, 2}},
    {"exp", {exp_kernel, 2}},
    {"log", {log_kernel, 2}},
    {"pow", {pow_kernel, 2}},
    {"row_sum", {row_sum, 2}},
    {"row_scan", {row_scan, 1}},
    {"reduce_rows", {reduce_rows, 2}},
    {"reduce_picture", {reduce_picture, 2}},
    {"reduce_bins", {reduce_bins, 2}},
    {"reduce_argmax", {reduce_argmax, 2}},
    {"reduce_softmax", {reduce_softmax, 2}},
    {"tiny", {tiny, 1}},
    {"rows", {rows, 1}},
    {"chain", {chain, 1}},
    {"empty", {empty, 1}},
    {"root", {root, 1}},
    {"nested", {nested, 1}},
};

const std::map<std::string, std::string> targets = {
    {"host", "host"}, {"profile", "host-profile"}, {"avx2", "x86-64-linux-sse41-avx-avx2-fma-f16c"},
    {"sse41", "x86-64-linux-sse41"}};

// Leaves only the algorithm of `output` and of all that it reads.
void clear_schedule(Func output) {
    using namespace Internal;
    for (auto [name, func] : find_transitive_calls(output.function())) {
        FuncSchedule fresh;
        for (const std::string &var : func.args()) {
            fresh.storage_dims().push_back({var});
        }
        func.schedule() = fresh;
        for (int stage = 0; stage <= int(func.updates().size()); stage++) {
            Internal::Definition &own = stage == 0 ? func.definition() : func.update(stage - 1);
            StageSchedule loops;
            loops.rvars() = own.schedule().rvars();
            for (const ReductionVariable &var : loops.rvars()) {
                bool is_free = can_parallelize_rvar(var.var, name, own);
                loops.dims().push_back({var.var, ForType::Serial, DeviceAPI::None, is_free ? DimType::PureRVar : DimType::ImpureRVar});
            }
            for (size_t i = 0; i < func.args().size(); i++) {
                const Variable *var = own.args()[i].as<Variable>();
                if (var && var->name == func.args()[i]) {
                    loops.dims().push_back({var->name, ForType::Serial, DeviceAPI::None, DimType::PureVar});
                }
            }
            loops.dims().push_back({Var::outermost().name(), ForType::Serial, DeviceAPI::None, DimType::PureVar});
            own.schedule() = loops;
            own.specializations().clear();
        }
    }
}

}  // namespace

// Writes NAME_SCHEDULE_TARGET.o for those whose names contain `part`, and the runtime that they share.
extern "C" void peer_write_objects(const char *part) {
    compile_standalone_runtime("runtime.o", Target("host-profile"));
    for (const auto &[name, entry] : entries) {
        for (int schedule = 0; schedule < entry.schedules && name.find(part) != name.npos; schedule++) {
            for (const auto &[label, spelled] : targets) {
                Target target = Target(spelled).with_feature(Target::NoRuntime);
                Definition definition = entry.define({target, schedule});
                std::vector<Argument> arguments(definition.inputs.begin(), definition.inputs.end());
                std::string symbol = name + "_" + std::to_string(schedule) + "_" + label;
                definition.output.compile_to_object(symbol + ".o", arguments, symbol, target);
            }
        }
    }
}

// Has Adams2019 schedule a pipeline for the sizes of `buffers` and two threads, and writes NAME_0_adams.o.
extern "C" void peer_autoschedule(const char *name, halide_buffer_t **buffers) {
    Target target("host-no_runtime");
    Definition definition = entries.at(name).define({target, 0});
    clear_schedule(definition.output);
    auto region = [](const halide_buffer_t *buffer) {
        Region ranges;
        for (int i = 0; i < buffer->dimensions; i++) {
            ranges.emplace_back(buffer->dim[i].min, buffer->dim[i].extent);
        }
        return ranges;
    };
    for (ImageParam &input : definition.inputs) {
        input.set_estimates(region(*buffers++));
    }
    Pipeline pipeline(definition.output.set_estimates(region(*buffers)));
    load_plugin(std::getenv("ADAMS2019"));
    pipeline.apply_autoscheduler(target, {"Adams2019", {{"parallelism", "2"}}});
    std::string symbol = std::string(name) + "_0_adams";
    pipeline.compile_to_object(symbol + ".o", {definition.inputs.begin(), definition.inputs.end()}, symbol, target);
}

// Returns the seconds from definition to a callable, or with buffers, to the first finished output.
extern "C" double peer_jit(const char *name, int schedule, bool profile, halide_buffer_t **buffers) {
    auto started = std::chrono::steady_clock::now();
    Target target(profile ? "host-profile" : "host");
    Definition definition = entries.at(name).define({target, schedule});
    definition.output.compile_jit(target);
    if (buffers) {
        for (ImageParam &input : definition.inputs) {
            input.set(Buffer<>(**buffers++));
        }
        definition.output.realize(*buffers, target);
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}
