//! The linker, which lays out a pipeline's functions and makes them callable.
//!
//! Functions reach each other and the runtime through their frame. So the only relocations are the
//! absolute addresses of a few library functions, and the linked code can be mapped anywhere.
#![allow(unsafe_code)]

use cranelift_codegen::ir::LibCall;
use stagelight::Profiler;

use super::executable::Executable;
use super::object::{Object, Relocation};
use crate::Error;
use crate::abi::Entry;
use crate::error::Result;

/// Each function starts on a cache line, from which it aligns its loops and constants.
const ALIGNMENT: usize = 64;

/// A pipeline's functions, which can be called until this is dropped.
pub(crate) struct Code {
    /// The pipeline's entry, and then the body of each parallel loop.
    pub(crate) functions: Vec<Entry>,
    _memory: Executable,
}

impl Code {
    /// Links the functions of the pipeline `name`.
    pub(super) fn link(name: &str, objects: &[Object]) -> Result<Self> {
        let mut image = Vec::new();
        let mut offsets = Vec::new();
        for object in objects {
            let offset = image.len().next_multiple_of(ALIGNMENT);
            image.resize(offset, 0);
            image.extend_from_slice(&object.bytes);
            relocate(object, &mut image[offset..])?;
            offsets.push(offset);
        }
        let mut memory = Executable::new(name, &image)?;
        // The perf map cannot say that code is gone, so two entries must never share an address.
        if Profiler::current().settings().perf_map {
            memory.never_reuse_addresses();
        }
        let mut functions = Vec::new();
        for (object, offset) in objects.iter().zip(offsets) {
            let start = memory.start().wrapping_add(offset);
            let addresses = start.addr()..start.addr() + object.bytes.len();
            // A perf map that cannot be written is no reason to refuse the pipeline.
            let _ = stagelight::host::name_code_for_perf(addresses, &object.name);
            // SAFETY: every function is compiled with the signature of `Entry`.
            functions.push(unsafe { std::mem::transmute::<*const u8, Entry>(start) });
        }
        Ok(Self { functions, _memory: memory })
    }
}

/// Fills in the addresses that `object` needs, in the copy of its code at `bytes`.
fn relocate(object: &Object, bytes: &mut [u8]) -> Result<()> {
    for &Relocation { offset, callee } in &object.relocations {
        let (_, address) = library_calls()
            .find(|&(known, _)| known == callee)
            .ok_or_else(|| Error::internal(&object.name, format!("it calls {callee}")))?;
        let address = address.expose_provenance() as u64;
        bytes[offset..offset + 8].copy_from_slice(&address.to_ne_bytes());
    }
    Ok(())
}

impl std::fmt::Debug for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.functions.fmt(f)
    }
}

/// The functions that Cranelift's code calls when the processor lacks an instruction.
fn library_calls() -> impl Iterator<Item = (LibCall, *const u8)> {
    macro_rules! call {
        ($call:ident, $float:ty, $method:ident($($more:ident),*)) => {{
            extern "C" fn call(value: $float $(, $more: $float)*) -> $float {
                value.$method($($more),*)
            }
            (LibCall::$call, call as *const u8)
        }};
    }
    [
        call!(FloorF32, f32, floor()),
        call!(FloorF64, f64, floor()),
        call!(CeilF32, f32, ceil()),
        call!(CeilF64, f64, ceil()),
        call!(TruncF32, f32, trunc()),
        call!(TruncF64, f64, trunc()),
        call!(NearestF32, f32, round_ties_even()),
        call!(NearestF64, f64, round_ties_even()),
        call!(FmaF32, f32, mul_add(factor, addend)),
        call!(FmaF64, f64, mul_add(factor, addend)),
        #[cfg(target_arch = "x86_64")]
        (LibCall::X86Pshufb, shuffle_bytes as *const u8),
    ]
    .into_iter()
}

/// Does what SSSE3's `pshufb` does.
#[cfg(target_arch = "x86_64")]
#[allow(
    improper_ctypes_definitions,
    reason = "Cranelift passes these in vector registers, as C does"
)]
extern "C" fn shuffle_bytes(
    bytes: std::arch::x86_64::__m128i,
    order: std::arch::x86_64::__m128i,
) -> std::arch::x86_64::__m128i {
    // SAFETY: both types are 16 plain bytes.
    unsafe {
        let [bytes, order] =
            std::mem::transmute::<[std::arch::x86_64::__m128i; 2], [[u8; 16]; 2]>([bytes, order]);
        std::mem::transmute::<[u8; 16], std::arch::x86_64::__m128i>(
            order.map(|from| if from < 0x80 { bytes[usize::from(from % 16)] } else { 0 }),
        )
    }
}
