//! The back end for AVX2 and AVX-512, whose registers are too wide for Cranelift.
//!
//! It only chooses instructions and lays them out. `regalloc2` allocates the registers, and
//! `iced-x86` encodes the result. Functions follow the System V calling convention.

mod allocate;
mod assembler;
mod inst;
mod layout;
mod moves;
mod select;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use iced_x86::{Decoder, DecoderOptions, Encoder, FastFormatter};
use stagelight::internal::without_forks;

use super::object::Object;
use crate::Error;
use crate::error::Result;
use crate::lir::Function;
use crate::target::Machine;

/// Builds the tables that the assembler and `iced-x86` would otherwise build on first use. Each is
/// built under a lock, which a child that was forked meanwhile would wait on for ever.
pub(super) fn build_tables(with_assembly: bool) {
    static HAS_ENCODER: AtomicBool = AtomicBool::new(false);
    if !HAS_ENCODER.load(Ordering::Acquire) {
        without_forks(|| {
            LazyLock::force(&assembler::FORMS);
            let _ = Encoder::new(64);
        });
        HAS_ENCODER.store(true, Ordering::Release);
    }
    if with_assembly {
        without_forks(|| disassemble(&[]));
    }
}

pub(super) fn compile(
    function: &Function,
    machine: Machine,
    with_assembly: bool,
) -> Result<Object> {
    let internal = |fault: String| Error::internal(&function.name, fault);
    let code = select::run(function, machine);
    let allocations = allocate::run(&code, machine).map_err(internal)?;
    let laid_out = layout::run(&code, &allocations, machine).map_err(internal)?;
    Ok(Object {
        name: function.name.clone(),
        assembly: with_assembly.then(|| disassemble(&laid_out.bytes[..laid_out.code_bytes])),
        bytes: laid_out.bytes,
        stack_bytes: laid_out.stack_bytes,
        relocations: Vec::new(),
    })
}

/// Formats `code` with a line for each instruction: its offset in hexadecimal, and its text in
/// Intel's syntax.
fn disassemble(code: &[u8]) -> String {
    let mut formatter = FastFormatter::new();
    let mut text = String::new();
    formatter.options_mut().set_space_after_operand_separator(true);
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.options_mut().set_uppercase_hex(false);
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        text += &format!("{:5x}  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
