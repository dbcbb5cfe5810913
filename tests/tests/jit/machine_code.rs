//! What is in the code, and what is not.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, types};
use cranelift_codegen::settings::{self, Configurable};
use stagelight::Profiler;
use stagelight_benches::cases;
use stagelight_jit::{MachineCode, Pipeline, Target, Var, emit_token_store};
use stagelight_pipelines::{APPS, App, Definition, Tuning, test_card};

fn code(definition: &Definition, target: Target, profiled: bool) -> Vec<MachineCode> {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    profiler.configure(|settings| settings.enabled = profiled);
    definition.pipeline.machine_code(&[definition.output], target).unwrap()
}

fn assembly(definition: &Definition, target: Target) -> String {
    code(definition, target, true).into_iter().map(|function| function.assembly).collect()
}

/// Whether the bytes hold an x86 `mov dword [reg], token`.
fn stores(bytes: &[u8], token: u32) -> bool {
    (2..bytes.len().saturating_sub(3)).any(|at| {
        bytes[at..at + 4] == token.to_le_bytes()
            && bytes[at.saturating_sub(4)..at - 1].contains(&0xc7)
    })
}

#[test]
fn every_token_is_stored_without_a_fence_and_only_when_profiling() {
    // A stage of only one func needs no token in its code.
    let workloads = ["unsharp", "harris"]
        .map(|name| App::named(name).unwrap())
        .map(|app| (app.define(Tuning::Tuned), app.buffers(&test_card(9, 9))));
    // All of the chain's funcs are in one loop, with no call and no other store between them.
    for (definition, mut buffers) in
        workloads.into_iter().chain([cases::chain()].map(|chain| (chain.definition, chain.buffers)))
    {
        // Each target has tokens of its own, which only a run tells.
        for target in Target::runnable() {
            let profiler = Profiler::new();
            let _current = profiler.make_current();
            let compiled = definition.pipeline.compile_for(&[definition.output], target).unwrap();
            definition.call(&compiled, &mut buffers).run().unwrap();
            let stats = profiler.snapshot().pipelines.remove(0);
            let [plain, profiled] = [false, true].map(|profiled| {
                Vec::from_iter(
                    code(&definition, target, profiled)
                        .into_iter()
                        .flat_map(|function| function.bytes),
                )
            });
            for token in (stats.first_func_id..).take(stats.funcs.len() - 4) {
                let func = token - stats.first_func_id;
                assert!(
                    stores(&profiled, token) && !stores(&plain, token),
                    "{} on {target}: func {func}",
                    stats.name
                );
            }
            let assembly = assembly(&definition, target);
            assert!(["fence", "lock ", "xchg"].iter().all(|slow| !assembly.contains(slow)));
        }
    }
}

#[test]
fn the_token_store_survives_cranelifts_optimiser() {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    let isa = cranelift_codegen::isa::lookup_by_name("x86_64")
        .unwrap()
        .finish(settings::Flags::new(flags))
        .unwrap();
    let mut function = Function::new();
    function.signature.params.push(AbiParam::new(types::I64));
    let block = function.dfg.make_block();
    let slot = function.dfg.append_block_param(block, types::I64);
    let cursor = &mut FuncCursor::new(&mut function);
    cursor.insert_block(block);
    let tokens = [0x1111_1111, 0x2222_2222, 0x3333_3333];
    tokens.iter().for_each(|&token| emit_token_store(cursor, slot, token));
    cursor.ins().return_(&[]);
    let mut context = cranelift_codegen::Context::for_function(function);
    let bytes = context.compile(&*isa, &mut Default::default()).unwrap().code_buffer();
    assert!(
        tokens.iter().all(|&token| stores(bytes, token))
            && !bytes.windows(3).any(|fence| fence == [0x0f, 0xae, 0xf0])
    );
}

#[test]
fn tuned_code_is_vector_code_on_every_target_and_naive_code_is_not() {
    for app in APPS {
        let (naive, tuned) =
            (app.define(Tuning::Naive), app.define_for(Tuning::Tuned, Target::X86Sse41));
        let has_vectors = |assembly: &str| {
            ["paddw", "mulps", "mulpd"].iter().any(|vector| assembly.contains(vector))
        };
        assert!(!has_vectors(&assembly(&naive, Target::X86Sse41)), "{}", app.name);
        let baseline = assembly(&tuned, Target::X86Baseline);
        assert!(
            has_vectors(&baseline) && !baseline.lines().any(|line| line.trim().starts_with('v')),
            "{}",
            app.name
        );
        assert!(
            [".4s", ".8h"].iter().any(|lanes| assembly(&tuned, Target::Aarch64).contains(lanes)),
            "{}",
            app.name
        );
        assert!(assembly(&naive, Target::Aarch64).contains("ret"));
    }
}

#[test]
fn the_loop_nest_and_its_lowering_read_well() {
    let [x, y, strip] = Var::named(["x", "y", "strip"]);
    let mut pipeline = Pipeline::new("blur");
    let input = pipeline.input::<u16>("input", 2);
    let across = (input.at((x - 1, y)) + input.at((x, y)) + input.at((x + 1, y))) / 3;
    let rows = pipeline.func("blur_x", [x, y], across);
    let down = (rows.at((x, y - 1)) + rows.at((x, y)) + rows.at((x, y + 1))) / 3;
    let output = pipeline.func("blur_y", [x, y], down);
    pipeline.schedule(output).split(y, strip, y, 128).parallel(strip).vectorize(x, 32);
    pipeline.schedule(rows).store_at(output, strip).compute_at(output, y).vectorize(x, 32);
    insta::assert_snapshot!(
        pipeline.loop_nest(&[output]).unwrap() + "\n" + &pipeline.lowering(&[output]).unwrap()[0].1
    );
}
