//! Which instructions the wide targets get, read from the machine code.

use stagelight::Profiler;
use stagelight_benches::Family;
use stagelight_jit::checked::Checks;
use stagelight_jit::{Expr, Func, Input, MachineCode, Pipeline, Target, Type};
use stagelight_tests::random::{TYPES, declare, operations};
use stagelight_tests::simulated::{X, Y};

const WIDE: [Target; 2] = [Target::X86Avx2, Target::X86Avx512];

/// Code for `target` without its optional extensions, which is the same on every host.
fn plain(target: Target) -> Checks {
    Checks {
        target,
        guard: None,
        uses_extensions: false,
        uses_gathers: false,
        expects_large_buffers: false,
    }
}

/// Each instruction, with its offset.
fn instructions(function: &MachineCode) -> Vec<(usize, &str)> {
    let parts = function.assembly.lines().map(|line| line.trim().split_once("  ").unwrap());
    parts.map(|(offset, text)| (usize::from_str_radix(offset, 16).unwrap(), text)).collect()
}

/// The instructions of each innermost loop before the function's first `ret`, after which comes the
/// code for edges and failures.
fn hot_loops(function: &MachineCode) -> Vec<Vec<(usize, &str)>> {
    let all = instructions(function);
    let usual = &all[..all.iter().position(|&(_, text)| text == "ret").unwrap()];
    let mut spans = Vec::<(usize, usize)>::new();
    for &(offset, text) in usual.iter().filter(|(_, text)| text.starts_with('j')) {
        let target = usize::from_str_radix(text.rsplit_once("0x").unwrap().1, 16).unwrap();
        if target <= offset && spans.last().is_none_or(|&(_, end)| end < target) {
            spans.push((target, offset));
        }
    }
    let within = |(start, end)| {
        usual.iter().copied().filter(|(offset, _)| (start..=end).contains(offset)).collect()
    };
    spans.into_iter().map(within).collect()
}

/// The text of the hot loops of `output`.
fn steady(checks: Checks, p: &Pipeline, output: Func) -> String {
    let code = checks.machine_code(p, &[output]).unwrap();
    Vec::from_iter(code.iter().flat_map(hot_loops).flatten().map(|(_, text)| text)).join("\n")
}

/// The hot loop of a func of a two-dimensional input of `ty`, in one register of `lanes_of`.
fn kernel(
    checks: Checks,
    ty: Type,
    lanes_of: Type,
    value: impl FnOnce(&mut Pipeline, Input) -> Expr,
) -> String {
    let mut p = Pipeline::new("kernel");
    let input = declare(&mut p, "input", ty, 2);
    let value = value(&mut p, input);
    let output = p.func("output", [X], value);
    p.schedule(output).vectorize(X, checks.target.lanes_of(lanes_of));
    steady(checks, &p, output)
}

fn goes_lane_by_lane(code: &str) -> bool {
    ["vpinsr", "vpextr", "vinsertps", "div r", "div e"].iter().any(|part| code.contains(part))
}

#[track_caller]
fn assert_has(code: &str, wanted: &[&str]) {
    assert!(
        wanted.iter().all(|part| code.contains(part)) && !goes_lane_by_lane(code),
        "{wanted:?} in\n{code}"
    );
}

#[test]
fn the_ten_fill_the_widest_registers() {
    for (target, register) in WIDE.into_iter().zip(["ymm", "zmm"]) {
        for family in Family::ten() {
            let definition = family.workload([8, 8], target).definition;
            let code = steady(plain(target), &definition.pipeline, definition.output);
            assert!(
                code.contains(register) && (target == Target::X86Avx512 || !code.contains("zmm")),
                "{} on {target}",
                family.name
            );
        }
    }
}

#[test]
fn no_operation_goes_lane_by_lane_where_an_instruction_exists() {
    for (target, ty) in WIDE.into_iter().flat_map(|target| TYPES.map(|ty| (target, ty))) {
        // There is no division of 64-bit lanes, and AVX2 cannot convert most of those either.
        let operations = operations(ty).into_iter().enumerate().filter(|&(index, _)| {
            let (divides, is_lerp) = ([5, 6].contains(&index), index == 16);
            !(ty.is_int() && ty.bits() == 64 && (divides || (is_lerp && target == Target::X86Avx2)))
        });
        for (index, operation) in operations {
            let code = kernel(plain(target), ty, ty, |_, input| {
                let [a, b, c] = [0, 1, 2].map(|row| input.at((X, row)));
                operation(&a, &b, &c)
            });
            assert!(
                code.contains("mm") && !goes_lane_by_lane(&code),
                "operation {index} of {ty} on {target}:\n{code}"
            );
        }
    }
}

#[test]
fn narrow_arithmetic_has_its_own_instructions() {
    for checks in WIDE.map(plain) {
        let two = |ty: Type, lanes_of: Type, value: fn(Expr, Expr) -> Expr| {
            kernel(checks, ty, lanes_of, |_, input| value(input.at((X, 0)), input.at((X, 1))))
        };
        assert_has(&two(Type::U16, Type::U16, |a, _| a / 3), &["vpmulhuw"]);
        assert_has(
            &two(Type::I16, Type::I16, |a, b| (a.widening_mul(b) >> 16).cast::<i16>()),
            &["vpmulhw"],
        );
        assert_has(&two(Type::U32, Type::U32, |a, b| a << b), &["vpsllvd"]);
        assert_has(&two(Type::I16, Type::U8, |a, _| a.saturating_cast::<u8>()), &["vpackuswb"]);
        assert_has(
            &two(Type::I16, Type::I32, |a, b| a.cast::<i32>() * 3 + b.cast::<i32>() * 700),
            &["vpmaddwd"],
        );
        let by_parameter = kernel(checks, Type::U16, Type::U16, |p, input| {
            input.at((X, 0)) / p.param("divisor", 7_u16)
        });
        assert_has(&by_parameter, &["vpmulhuw"]);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn products_of_bytes_use_vnni_where_the_processor_has_it() {
    let has_vnni = [is_x86_feature_detected!("avxvnni"), is_x86_feature_detected!("avx512vnni")];
    for (target, has_vnni) in WIDE.into_iter().zip(has_vnni) {
        let code = kernel(
            Checks { uses_extensions: true, ..plain(target) },
            Type::U8,
            Type::I32,
            |p, input| {
                let weights = p.input::<i8>("weights", 1);
                (0..4)
                    .map(|term| {
                        input.at((4 * X + term, 0)).cast::<i32>() * weights.at(term).cast::<i32>()
                    })
                    .sum()
            },
        );
        assert_has(&code, &[if has_vnni { "vpdpbusd" } else { "vpmaddwd" }]);
    }
}

#[test]
fn small_tables_are_looked_up_in_registers_and_large_ones_gathered_where_that_is_fast() {
    for (checks, permute) in WIDE.map(plain).into_iter().zip(["vpermd", "vpermi2d"]) {
        let look_up = |checks: Checks, entries: i32| {
            kernel(checks, Type::I32, Type::F32, |p, input| {
                p.input::<f32>("table", 1).at(input.at((X, 0)).clamp(0, entries - 1))
            })
        };
        assert_has(&look_up(checks, 32), &[permute]);
        assert_has(&look_up(Checks { uses_gathers: true, ..checks }, 1000), &["vgatherdps"]);
        assert!(!look_up(checks, 1000).contains("vgather"));
    }
}

#[test]
fn only_an_algorithm_that_asks_is_fused() {
    for (checks, fuses) in
        WIDE.map(plain).into_iter().flat_map(|checks| [(checks, false), (checks, true)])
    {
        let code = kernel(checks, Type::F32, Type::F32, |p, input| {
            p.fuse_multiply_adds(fuses);
            input.at((X, 0)).exp() * input.at((X, 1)) + 1.0
        });
        assert_eq!(code.contains("vfmadd"), fuses, "{code}");
    }
}

#[test]
fn edges_and_the_tails_of_updates_have_no_scalar_arithmetic() {
    for (target, masked) in WIDE.into_iter().zip(["vmaskmovps", "{k"]) {
        let mut p = Pipeline::new("tails");
        let input = p.input::<f32>("input", 1);
        let edged = p.clamp_edges(input);
        let output = p.func("output", [X], edged.at(X - 1) + edged.at(X + 1));
        let update = p.update(output, X, output.at(X) + input.at(X));
        p.schedule(output).vectorize(X, target.lanes::<f32>());
        p.schedule(update).vectorize(X, target.lanes::<f32>());
        let code = plain(target).machine_code(&p, &[output]).unwrap().remove(0).assembly;
        assert_has(&code, &[masked, "vaddps"]);
        assert!(!code.contains("vaddss"), "{code}");
    }
}

#[test]
fn a_scan_does_not_load_what_it_has_just_stored() {
    let mut p = Pipeline::new("scan");
    let input = p.input::<f32>("input", 2);
    let (output, r) = (p.func("output", [X, Y], 0.0), p.rdom([(1, input.extent(0) - 1)]));
    p.update(output, (r.x(), Y), output.at((r.x() - 1, Y)) + input.at((r.x(), Y)));
    let code = plain(Target::X86Avx2).machine_code(&p, &[output]).unwrap();
    let scan = hot_loops(&code[0]).pop().unwrap();
    // One load from the input, and one store.
    assert_eq!(
        scan.iter().filter(|(_, text)| text.starts_with('v') && text.contains('[')).count(),
        2,
        "{scan:?}"
    );
}

#[test]
fn profiling_neither_moves_a_tile_of_sums_nor_takes_its_registers() {
    let conv_layer = Family::ten().into_iter().find(|family| family.name == "conv_layer").unwrap();
    for target in WIDE {
        let definition = conv_layer.workload([8, 8], target).definition;
        let [plain, profiled] = [false, true].map(|is_profiled| {
            let profiler = Profiler::new();
            let _current = profiler.make_current();
            profiler.configure(|settings| settings.enabled = is_profiled);
            let code =
                plain(target).machine_code(&definition.pipeline, &[definition.output]).unwrap();
            let sums = code
                .iter()
                .flat_map(hot_loops)
                .find(|each| each.iter().any(|(_, text)| text.contains("vfmadd")))
                .unwrap();
            assert_eq!(sums[0].0 % 64, 0, "the loop starts within a cache line on {target}");
            assert!(
                sums.iter().all(|(_, text)| !text.contains("rsp")),
                "it spills on {target}: {sums:?}"
            );
            Vec::from_iter(sums.iter().map(|(_, text)| text.split(' ').next().unwrap().to_owned()))
        });
        assert_eq!(plain, profiled);
    }
}
