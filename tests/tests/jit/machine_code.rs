//! What is in the code, and what is not.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, types};
use cranelift_codegen::settings::{self, Configurable};
use stagelight::Profiler;
use stagelight_benches::cases;
use stagelight_jit::{Buffer, Func, MachineCode, Pipeline, Target, Var, emit_token_store};
use stagelight_pipelines::{APPS, App, Definition, Tuning, test_card};
use stagelight_tests::simulated::{X, Y, realize};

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
    let workloads = ["blur", "unsharp", "harris"]
        .map(|name| App::named(name).unwrap())
        .map(|app| (app.define(Tuning::Tuned), app.buffers(&test_card(9, 9))));
    // All of the chain's funcs are in one loop, with no call and no other store between them.
    for (definition, mut buffers) in
        workloads.into_iter().chain([cases::chain()].map(|chain| (chain.definition, chain.buffers)))
    {
        let profiler = Profiler::new();
        let _current = profiler.make_current();
        definition
            .call(&definition.pipeline.compile(&[definition.output]).unwrap(), &mut buffers)
            .run()
            .unwrap();
        let stats = profiler.snapshot().pipelines.remove(0);
        let [plain, profiled] = [false, true].map(|profiled| {
            code(&definition, Target::X86Sse41, profiled)
                .into_iter()
                .flat_map(|function| function.bytes)
                .collect::<Vec<u8>>()
        });
        for token in (stats.first_func_id..).take(stats.funcs.len() - 4) {
            assert!(
                stores(&profiled, token) && !stores(&plain, token),
                "{}: func {}",
                stats.name,
                token - stats.first_func_id
            );
        }
        let assembly = assembly(&definition, Target::X86Sse41);
        assert!(["fence", "lock ", "xchg"].iter().all(|slow| !assembly.contains(slow)));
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
        let (naive, tuned) = (app.define(Tuning::Naive), app.define(Tuning::Tuned));
        let has_vectors =
            |assembly: &str| ["paddw", "mulps", "mulpd"].iter().any(|vector| assembly.contains(vector));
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

fn counters(define: impl FnOnce(&mut Pipeline, Func) -> Func) -> stagelight::Counters {
    let (profiler, mut p) = (Profiler::new(), Pipeline::new("dense"));
    let (_current, input) = (profiler.make_current(), p.input::<i32>("input", 2));
    let edged = p.clamp_edges(input);
    let output = define(&mut p, edged);
    p.compile(&[output])
        .unwrap()
        .call()
        .input(input, &Buffer::<i32>::new(&[400, 10]))
        .output(output, &mut Buffer::<i32>::new(&[200, 10]))
        .run()
        .unwrap();
    profiler.snapshot().pipelines[0].func("output").unwrap().counters
}

#[test]
fn interiors_use_whole_vectors_for_stencils_strides_and_upsampling() {
    for coordinate in [X - 1, 2 * X - 1, 3 * X, (X - 1) / 2, 300 - X] {
        let counters = counters(|p, edged| {
            let output = p.func("output", [X, Y], edged.at((coordinate, Y)));
            p.schedule(output).vectorize(X, 8);
            output
        });
        // Three times x leaves the input for the last third of each row.
        assert!(
            counters.gathered_loads == 0
                && counters.scalar_stores <= 660
                && counters.vector_loads >= 170,
            "{counters:?}"
        );
    }
}

#[test]
fn fused_tiles_keep_their_vectors() {
    let counters = counters(|p, edged| {
        let ([xo, yo, tile], output) =
            (Var::named(["xo", "yo", "tile"]), p.func("output", [X, Y], edged.at((X, Y))));
        p.schedule(output)
            .tile([X, Y], [xo, yo], [X, Y], [64, 4])
            .fuse(xo, yo, tile)
            .parallel(tile)
            .vectorize(X, 8);
        output
    });
    assert_eq!((counters.vector_stores, counters.scalar_stores), (250, 0));
}

#[test]
fn the_last_block_of_a_row_or_a_column_overlaps_the_one_before() {
    let counters = counters(|p, edged| {
        let doubled = p.func("doubled", [X, Y], 2 * edged.at((X, Y)));
        let output = p.func("output", [X, Y], doubled.at((X, Y)) + 1);
        p.schedule(output).parallel(Y).vectorize(X, 16).unroll(X, 3).unroll(Y, 4);
        p.schedule(doubled).compute_at(output, X).vectorize(X, 16);
        output
    });
    // 200 by 10 takes 5 by 3 blocks, each of 3 by 4 vectors.
    assert_eq!((counters.vector_stores, counters.scalar_stores), (180, 0));
}

#[test]
fn no_block_spills_into_the_next_strip() {
    let counters = counters(|p, edged| {
        let output = p.func("output", [X, Y], edged.at((X, Y)));
        p.schedule(output)
            .split(Y, Var::new("strip"), Y, 5)
            .unroll(Y, 4)
            .vectorize(X, 4)
            .unroll(X, 2);
        output
    });
    assert_eq!((counters.vector_stores, counters.scalar_stores), (500, 0));
}

#[test]
fn blocks_stay_in_step_with_an_upsampled_input() {
    let counters = counters(|p, edged| {
        let output = p.func("output", [X, Y], edged.at((X / 2, Y)));
        p.schedule(output).bound(X, 0, 200).vectorize(X, 8).unroll(X, 2);
        output
    });
    assert_eq!((counters.gathered_loads, counters.vector_loads), (0, 250));
}

#[test]
fn a_buffer_with_its_channels_first_is_stored_in_whole_vectors() {
    let (profiler, mut p, c) = (Profiler::new(), Pipeline::new("packed"), Var::new("c"));
    let (_current, output) = (profiler.make_current(), p.func("output", [c, X], 3 * X + c));
    p.schedule(output).bound(c, 0, 3).unroll(c, 3).vectorize(X, 8);
    let packed = realize(&p.compile(&[output]).unwrap(), output, &[3, 40]);
    assert_eq!(packed.as_slice(), Vec::from_iter(0..120));
    let counters = profiler.snapshot().pipelines[0].func("output").unwrap().counters;
    assert_eq!((counters.vector_stores, counters.scattered_stores), (15, 0));
}

#[test]
fn the_loop_nest_and_its_lowering_read_well() {
    let Definition { pipeline, output, .. } = App::named("blur").unwrap().define(Tuning::Tuned);
    insta::assert_snapshot!(
        pipeline.loop_nest(&[output]).unwrap() + "\n" + &pipeline.lowering(&[output]).unwrap()[0].1
    );
}
