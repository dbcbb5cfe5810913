//! Executable memory.
#![allow(unsafe_code)]

use std::sync::Mutex;

use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_jit::{ArenaMemoryProvider, JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

use super::cranelift::signature;
use super::object::Object;
use crate::abi::{ENTRY_WORDS, Entry};

/// Each function starts on a cache line, from which it aligns its loops and constants.
const ALIGNMENT: usize = 64;
/// Room in a module's arena for alignment and for rounding up to pages.
const SLACK: usize = 256 << 10;

/// A pipeline's functions, mapped until this is dropped.
pub(crate) struct Code {
    /// The mutex only makes it `Sync`.
    module: Option<Mutex<JITModule>>,
    /// The pipeline's entry comes first.
    pub(crate) functions: Vec<Entry>,
}

impl Code {
    pub(super) fn link(
        isa: OwnedTargetIsa,
        objects: &[Object],
    ) -> Result<Self, Box<dyn std::error::Error>> {
        let signature = signature(isa.default_call_conv(), ENTRY_WORDS);
        let mut builder = JITBuilder::with_isa(isa, default_libcall_names());
        builder.symbols(
            library_calls().map(|(call, address)| (default_libcall_names()(call), address)),
        );
        let bytes: usize = objects.iter().map(|object| object.bytes.len() + ALIGNMENT).sum();
        builder.memory_provider(Box::new(ArenaMemoryProvider::new_with_size(bytes + SLACK)?));
        let mut code = Self { module: None, functions: Vec::new() };
        let module = code
            .module
            .insert(Mutex::new(JITModule::new(builder)))
            .get_mut()
            .map_err(|_| "poisoned")?;

        let mut ids = Vec::new();
        for Object { name, bytes, relocations, .. } in objects {
            // Under `perf record`, Cranelift maps the code too, and its name would hide ours.
            let mut name = stagelight::internal::plain_text(name).into_owned();
            while module.get_name(&name).is_some() {
                name = format!("{name} ({})", ids.len());
            }
            let id = module.declare_function(&name, Linkage::Local, &signature)?;
            module.define_function_bytes(id, ALIGNMENT as u64, bytes, relocations)?;
            ids.push(id);
        }
        module.finalize_definitions()?;
        for (id, object) in ids.into_iter().zip(objects) {
            let address = module.get_finalized_function(id);
            // A map that cannot be written is no reason to refuse the pipeline.
            let _ = stagelight::host::name_code_for_perf(
                address.addr()..address.addr() + object.bytes.len(),
                &object.name,
            );
            // SAFETY: every function is written with the signature of `Entry`.
            code.functions.push(unsafe { std::mem::transmute::<*const u8, Entry>(address) });
        }
        Ok(code)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(Ok(module)) = self.module.take().map(Mutex::into_inner) {
            // SAFETY: a run borrows its `Code`, so none of these functions is running.
            unsafe { module.free_memory() };
        }
    }
}

impl std::fmt::Debug for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.functions.fmt(f)
    }
}

/// What Cranelift calls on processors that lack an instruction.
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
