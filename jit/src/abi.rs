//! What compiled code and the runtime around it agree on.

/// What compiled code and its callbacks return: 0 for success. The runtime keeps the details of a
/// failure.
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

/// The heap memory that a thread holds for one buffer. Compiled code asks for more only when it
/// needs more than `bytes`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Site {
    pub(crate) address: usize,
    pub(crate) bytes: u64,
}

/// The pointers and callbacks that one thread's compiled code reads. It does not change while that
/// code runs.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct FrameHeader {
    /// The words of the call's arguments, laid out as [`crate::arguments`] describes.
    pub(crate) arguments: *const i64,
    /// This thread's heap memory, with one entry for each buffer.
    pub(crate) sites: *mut Site,
    /// This thread's profiler slot, where the code stores the token of the func that it is in.
    pub(crate) slot: *mut u32,
    /// The profiler's counters, to which the code adds the trips of its loops.
    pub(crate) tallies: *mut u64,
    /// A flag that stops code that was compiled to look at it, once it is not 0.
    pub(crate) must_stop: *const u32,
    /// Makes the buffer's entry in `sites` hold at least `bytes`.
    pub(crate) allocate: unsafe extern "C" fn(*mut Self, buffer: usize, bytes: u64) -> Status,
    /// Releases the buffer's heap memory.
    pub(crate) free: unsafe extern "C" fn(*mut Self, buffer: usize) -> Status,
    /// Tells the profiler that the root stage of `row` starts.
    pub(crate) start_stage: unsafe extern "C" fn(*mut Self, row: usize) -> Status,
    /// Calls an extern func. For each buffer, `buffers` holds an address and then each dimension's
    /// first coordinate, extent and stride.
    pub(crate) call_extern:
        unsafe extern "C" fn(*mut Self, func: usize, buffers: *const i64) -> Status,
    /// Applies entry `selector / 2` of [`Arith::LIBRARY`](crate::scalar::Arith::LIBRARY) to the bits of its
    /// operands. Returns the low half of the result if `selector` is even, and otherwise the high half.
    pub(crate) library: extern "C" fn(*mut Self, selector: usize, a: u64, b: u64, c: u64) -> u32,
    /// Runs a parallel loop over `first..=last`. Its body is the compiled function with the index
    /// `function`, which is an [`Entry`].
    pub(crate) parallel: unsafe extern "C" fn(
        *mut Self,
        function: usize,
        row: usize,
        captured: *const i64,
        first: i64,
        last: i64,
    ) -> Status,
}
