//! From loops to machine code. Nothing outside this module knows Cranelift.
//!
//! Cranelift's optimiser is off. It would move arithmetic down to its first use, away from the loads
//! that feed it and past the profiler's tokens. [`builder`] does value numbering and hoisting instead,
//! as the code is written, and [`vector`] finishes one register before it starts the next.

mod abi;
mod arith;
mod builder;
mod calls;
mod divide;
mod function;
mod link;
mod memory;
mod scalar;
mod statements;
mod target;
mod vector;

pub(crate) use abi::{Entry, FrameHeader, Site, Status};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{Function, InstBuilder, MemFlagsData, Value, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, Context};
pub(crate) use link::Code;
pub use target::Target;

use crate::error::Result;
use crate::lower::Lowered;
use crate::{Error, ErrorKind, limits};

/// Threads that compile one pipeline, with the one that writes its functions.
const MAX_THREADS: usize = 8;

/// One function of a pipeline, as the processor sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MachineCode {
    /// The pipeline's name, and for the body of a parallel loop that loop's.
    pub name: String,
    /// Instructions, then constants.
    pub bytes: Vec<u8>,
    /// The instructions as text.
    pub assembly: String,
}

/// Emits the store by which Cranelift code enters a func. With a `FunctionBuilder`, pass
/// `&mut builder.cursor()`. `slot` is the address that
/// [`Worker::slot`](stagelight::Worker::slot) gives, and `token` comes from
/// [`Pipeline::token`](stagelight::Pipeline::token).
///
/// Cranelift deletes a plain store that a later one overwrites, and gives an atomic one a fence. This
/// store survives at any optimisation level, and is one instruction.
pub fn emit_token_store(cursor: &mut FuncCursor<'_>, slot: Value, token: u32) {
    let token = cursor.ins().iconst(types::I32, i64::from(token));
    cursor.ins().store(MemFlagsData::trusted(), token, slot, 0);
    cursor.ins().sequence_point();
}

/// The pipeline's entry, or the body of a parallel loop.
struct CompiledFunction {
    name: String,
    context: Context,
}

fn too_much_code(subject: &str, cause: String) -> Error {
    ErrorKind::Limit.of(subject, cause, "use fewer lanes, unroll less, or inline less")
}

fn refusal(subject: &str, error: CodegenError) -> Error {
    match error {
        CodegenError::CodeTooLarge | CodegenError::ImplLimitExceeded => {
            too_much_code(subject, format!("it is too large for Cranelift ({error})"))
        }
        error => Error::internal(subject, format!("{error:?}")),
    }
}

/// Compiles each function, on up to `threads` threads, while the next is being written.
fn compile(
    lowered: &mut Lowered,
    name: &str,
    isa: &dyn TargetIsa,
    threads: usize,
    with_assembly: bool,
) -> Result<Vec<CompiledFunction>> {
    let (sender, functions) = crossbeam_channel::unbounded::<(usize, String, Function)>();
    let drain = || {
        let compile = |(index, name, function): (usize, String, Function)| {
            let mut context = Context::for_function(function);
            context.set_disasm(with_assembly);
            let code = context
                .compile(isa, &mut Default::default())
                .map_err(|error| refusal(&name, error.inner))?;
            if code
                .buffer
                .frame_layout()
                .is_some_and(|frame| frame.frame_to_fp_offset > limits::STACK_FRAME)
            {
                let cause =
                    format!("it needs more than {} KiB of stack", limits::STACK_FRAME >> 10);
                return Err(ErrorKind::Limit.of(
                    &name,
                    cause,
                    "use fewer lanes, or split it into funcs that are not inlined",
                ));
            }
            Ok((index, CompiledFunction { name, context }))
        };
        functions.iter().map(compile).collect::<Result<Vec<_>>>()
    };
    let mut compiled = std::thread::scope(|scope| {
        // Owned here, so that an error or a panic below also lets the helpers finish.
        let sender = sender;
        let (mut helpers, most) = (Vec::new(), threads.clamp(1, MAX_THREADS) - 1);
        function::write_all(lowered, name, isa, |index, name, function, more_to_come| {
            let _ = sender.send((index, name, function));
            if more_to_come && helpers.len() < most {
                helpers.extend(stagelight::host::without_signals(|| {
                    std::thread::Builder::new().spawn_scoped(scope, drain)
                }));
            }
        })?;
        drop(sender);
        let own = drain();
        helpers.into_iter().try_fold(own?, |mut all, helper| {
            all.extend(helper.join().map_err(|_| Error::internal(name, "Cranelift panicked"))??);
            Ok::<_, Error>(all)
        })
    })?;
    compiled.sort_by_key(|(index, _)| *index);
    Ok(compiled.into_iter().map(|(_, compiled)| compiled).collect())
}

pub(crate) fn generate(
    lowered: &mut Lowered,
    name: &str,
    target: Target,
    threads: usize,
) -> Result<Code> {
    let isa = target.runnable_isa(name)?;
    let functions = compile(lowered, name, &*isa, threads, false)?;
    Code::link(isa, &functions).map_err(|cause| {
        ErrorKind::Allocation.of(
            name,
            format!("its code cannot be mapped ({cause})"),
            "free some memory",
        )
    })
}

pub(crate) fn machine_code(
    lowered: &mut Lowered,
    name: &str,
    target: Target,
    threads: usize,
) -> Result<Vec<MachineCode>> {
    let functions = compile(lowered, name, &*target.isa(name)?, threads, true)?;
    let listings = functions.iter().filter_map(|CompiledFunction { name, context }| {
        let code = context.compiled_code()?;
        Some(MachineCode {
            name: name.clone(),
            bytes: code.code_buffer().to_vec(),
            assembly: code.vcode.clone()?,
        })
    });
    Ok(listings.collect())
}
