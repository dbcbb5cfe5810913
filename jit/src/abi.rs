//! What compiled code and the runtime around it agree on.

/// 0 for success. The runtime keeps the details of a failure.
pub(crate) type Status = u32;
pub(crate) const FAILED: Status = 1;

/// A pipeline's entry, or the body of a parallel loop for the counters `first..=last`. `captured`
/// holds the counters and buffer addresses that the body needs from around it.
pub(crate) type Entry = unsafe extern "C" fn(
    frame: *mut FrameHeader,
    captured: *const i64,
    first: i64,
    last: i64,
) -> Status;

/// How many parameters an [`Entry`] has.
pub(crate) const ENTRY_WORDS: usize = 4;

/// The heap memory that a thread holds for one buffer. Code asks for more only when `bytes` is too few.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Site {
    pub(crate) address: usize,
    pub(crate) bytes: u64,
}

/// What one thread's compiled code reads. It does not change while that code runs.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct FrameHeader {
    pub(crate) arguments: *const i64,
    /// One for each buffer.
    pub(crate) sites: *mut Site,
    pub(crate) slot: *mut u32,
    pub(crate) tallies: *mut u64,
    pub(crate) allocate: unsafe extern "C" fn(*mut Self, buffer: usize, bytes: u64) -> Status,
    pub(crate) free: unsafe extern "C" fn(*mut Self, buffer: usize) -> Status,
    pub(crate) start_stage: unsafe extern "C" fn(*mut Self, row: usize) -> Status,
    /// `buffers` has, for each buffer, an address and each dimension's first coordinate, extent and stride.
    pub(crate) call_extern:
        unsafe extern "C" fn(*mut Self, func: usize, buffers: *const i64) -> Status,
    pub(crate) parallel: unsafe extern "C" fn(
        *mut Self,
        function: usize,
        row: usize,
        captured: *const i64,
        first: i64,
        last: i64,
    ) -> Status,
}
