//! What a back end makes of a function.

use cranelift_codegen::ir::LibCall;

/// A compiled function that is not yet in executable memory.
pub(super) struct Object {
    pub(super) name: String,
    /// Instructions, then constants.
    pub(super) bytes: Vec<u8>,
    /// The calls that it makes to library functions.
    pub(super) relocations: Vec<Relocation>,
    pub(super) stack_bytes: u32,
    /// The instructions as text, if that was asked for.
    pub(super) assembly: Option<String>,
}

/// Eight bytes of an [`Object`] that must be set to the absolute address of a library function.
pub(super) struct Relocation {
    pub(super) offset: usize,
    pub(super) callee: LibCall,
}
