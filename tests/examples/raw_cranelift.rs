//! A small JIT on raw Cranelift, profiled with the `stagelight` crate alone.
//!
//! It counts the Collatz steps of the numbers up to a limit:
//! `STAGELIGHT=1 cargo run -p stagelight-tests --bin raw_cranelift`.
#![allow(unsafe_code)]

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Value, types};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use stagelight::{Counters, FuncSpec, Pipeline};

/// The whole of the instrumentation. Without the sequence point, Cranelift would delete a store that
/// the next one overwrites.
fn enter(code: &mut FuncCursor<'_>, slot: Value, token: Option<u32>) {
    if let Some(token) = token {
        let token = code.ins().iconst(types::I32, i64::from(token));
        code.ins().store(MemFlagsData::trusted(), token, slot, 0);
        code.ins().sequence_point();
    }
}

/// Writes `fn(slot, limit) -> steps`. With profiling off there are no tokens, and no stores.
fn write(function: &mut Function, [search, step]: [Option<u32>; 2]) {
    function.signature.params = vec![AbiParam::new(types::I64); 2];
    function.signature.returns = vec![AbiParam::new(types::I64)];
    let [entry, outer, inner, next, done] = [(); 5].map(|()| function.dfg.make_block());
    let [[slot, limit], [start, before], [number, steps]] = [entry, outer, inner]
        .map(|block| [(); 2].map(|()| function.dfg.append_block_param(block, types::I64)));
    let code = &mut FuncCursor::new(function);

    code.insert_block(entry);
    let zero = code.ins().iconst(types::I64, 0);
    code.ins().jump(outer, &[limit.into(), zero.into()]);

    code.insert_block(outer);
    enter(code, slot, step);
    code.ins().jump(inner, &[start.into(), before.into()]);

    code.insert_block(inner);
    let (is_odd, halved, tripled) = (
        code.ins().band_imm_u(number, 1),
        code.ins().ushr_imm_u(number, 1),
        code.ins().imul_imm_u(number, 3),
    );
    let raised = code.ins().iadd_imm_u(tripled, 1);
    let (number, steps) =
        (code.ins().select(is_odd, raised, halved), code.ins().iadd_imm_u(steps, 1));
    let goes_on = code.ins().icmp_imm_u(IntCC::NotEqual, number, 1);
    code.ins().brif(goes_on, inner, &[number.into(), steps.into()], next, &[]);

    code.insert_block(next);
    enter(code, slot, search);
    let start = code.ins().iadd_imm_s(start, -1);
    code.ins().brif(start, outer, &[start.into(), steps.into()], done, &[]);

    code.insert_block(done);
    code.ins().return_(&[steps]);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut funcs = Pipeline::builder("collatz");
    let search = funcs.func("search");
    let step = funcs.func(FuncSpec::new("step").inside(search));
    let steps = funcs.tally([(step, Counters { points_computed: 1, ..Counters::default() })]);
    let pipeline = funcs.build();

    let started = std::time::Instant::now();
    let mut module =
        JITModule::new(JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?);
    let mut context = module.make_context();
    write(
        &mut context.func,
        [search, step].map(|func| stagelight::is_enabled().then(|| pipeline.token(func))),
    );
    let id = module.declare_anonymous_function(&context.func.signature)?;
    module.define_function(id, &mut context)?;
    module.finalize_definitions()?;
    // SAFETY: this is the signature that `write` gave it.
    let code: unsafe extern "C" fn(*mut u32, u64) -> u64 =
        unsafe { std::mem::transmute(module.get_finalized_function(id)) };
    pipeline.compiled_in(started.elapsed());

    for _ in 0..200 {
        let (run, mut unread) = (pipeline.start_in(search), 0);
        // SAFETY: the code stores only to the slot, which outlives the call.
        let total =
            unsafe { code(run.slot().map_or(&raw mut unread, |slot| slot.as_ptr()), 10_000) };
        assert_eq!(total, 849_669);
        run.count(steps, total);
    }
    Ok(())
}
