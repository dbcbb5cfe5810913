//! The back end for 128-bit vectors: SSE and Neon.
//!
//! Cranelift's optimiser is off. It would move arithmetic down to its first use, away from the loads
//! that feed it and past the profiler's tokens. Little is lost, because the builder of the low-level IR
//! has already shared equal values and hoisted invariant ones.

mod arith;
mod translate;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::{ExternalName, InstBuilder, MemFlagsData, Value, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, Context, MachReloc, RelocTarget};

use super::object::{Object, Relocation};
use crate::error::Result;
use crate::lir::Function;
use crate::target::Machine;
use crate::{Error, ErrorKind, Target, limits};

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

/// Returns Cranelift's code generator for `target`. Errors name `subject`.
pub(super) fn isa(target: Target, subject: &str) -> Result<OwnedTargetIsa> {
    let builder = match target {
        Target::Host => cranelift_native::builder().map_err(String::from),
        Target::Aarch64 => {
            isa::lookup_by_name("aarch64-unknown-linux-gnu").map_err(|cause| cause.to_string())
        }
        _ => isa::lookup_by_name("x86_64-unknown-linux-gnu").map_err(|cause| cause.to_string()),
    };
    let mut builder = builder.map_err(|cause| {
        let cause = format!("there is no code generator for {target:?} ({cause})");
        ErrorKind::Argument.of(
            subject,
            cause,
            "use `Target::Host`, or the feature `cross` for AArch64",
        )
    })?;
    let extensions =
        if target == Target::X86Sse41 { &["has_sse3", "has_ssse3", "has_sse41"][..] } else { &[] };
    let flags = [
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    let mut shared = settings::builder();
    let set = flags.iter().try_for_each(|(name, value)| shared.set(name, value));
    set.and(extensions.iter().try_for_each(|name| builder.enable(name)))
        .map_err(|cause| Error::internal(subject, cause))?;
    builder.finish(settings::Flags::new(shared)).map_err(|cause| Error::internal(subject, cause))
}

/// Compiles one function, with its assembly as text if `with_assembly` is set.
pub(super) fn compile(
    function: &Function,
    machine: Machine,
    isa: &dyn TargetIsa,
    with_assembly: bool,
) -> Result<Object> {
    let name = &function.name;
    let mut context =
        Context::for_function(translate::run(function, machine, isa.default_call_conv()));
    context.set_disasm(with_assembly);
    context.compile(isa, &mut Default::default()).map_err(|error| match error.inner {
        error @ (CodegenError::CodeTooLarge | CodegenError::ImplLimitExceeded) => ErrorKind::Limit
            .of(name, format!("it is too large for Cranelift ({error})"), limits::LESS_CODE),
        error => Error::internal(name, format!("{error:?}")),
    })?;
    let code =
        context.compiled_code().ok_or_else(|| Error::internal(name, "Cranelift kept no code"))?;
    let relocations = code.buffer.relocs().iter().map(|found| relocation(name, found));
    Ok(Object {
        name: name.clone(),
        bytes: code.code_buffer().to_vec(),
        relocations: relocations.collect::<Result<_>>()?,
        stack_bytes: code.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset),
        assembly: code.vcode.clone(),
    })
}

/// Converts a relocation of the function `name`. With the settings above, Cranelift makes only one kind.
fn relocation(name: &str, found: &MachReloc) -> Result<Relocation> {
    match *found {
        MachReloc {
            offset,
            kind: Reloc::Abs8,
            target: RelocTarget::ExternalName(ExternalName::LibCall(callee)),
            addend: 0,
        } => Ok(Relocation { offset: offset as usize, callee }),
        _ => Err(Error::internal(name, format!("it needs the relocation {found:?}"))),
    }
}
