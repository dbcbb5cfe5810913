//! The sizes past which a pipeline or a call is refused with
//! [`ErrorKind::Limit`](crate::ErrorKind).

/// Dimensions of a func, a buffer or a reduction domain.
pub const DIMENSIONS: usize = 6;
/// Values in a tuple.
pub const TUPLE: usize = 8;
/// Funcs in a pipeline.
pub const FUNCS: usize = 4096;
/// Depth of one expression. An elementary function, such as `sin`, counts for up to 40.
pub const EXPR_DEPTH: usize = 8192;
/// Depth of an expression once funcs have been inlined into it, and after each later pass.
pub const INLINED_DEPTH: usize = 8192;
/// Nodes that the compiler makes for a pipeline over all its passes, including those that it later
/// drops.
pub const OPERATIONS: usize = 500_000;
/// Specializations in a pipeline.
pub const SPECIALIZATIONS: usize = 60;
/// Bytes in a saved schedule.
pub const SCHEDULE_BYTES: usize = 32 << 20;
/// Loops around any statement.
pub const LOOP_DEPTH: usize = 48;
/// Lanes of a vector.
pub const LANES: u32 = 64;
/// Copies made by the unrolled loops around any statement, together.
pub const UNROLLED: u32 = 256;
/// The product of the split factors whose inner loops are fused into one loop. That loop makes a
/// trip for every point of a whole tile, and its extent, at most this times [`POINTS`], must not
/// wrap.
pub const FUSED_FACTORS: u64 = 1 << 20;
/// Instructions given to the code generator, over all functions of a pipeline.
pub const INSTRUCTIONS: usize = 2_000_000;
/// The advice in the error for a pipeline with too much code.
pub(crate) const LESS_CODE: &str = "use fewer lanes, unroll less, or inline less";
/// Bytes of stack for the serial part of a pipeline, and for the body of each parallel loop.
pub const STACK_FRAME: u32 = 256 << 10;
/// The magnitude of a coordinate. More is an [`Overflow`](crate::ErrorKind::Overflow).
pub const COORDINATE: i64 = (1 << 30) - 1;
/// Points in the region of one func that a call needs. More is an overflow too.
pub const POINTS: i64 = 1 << 42;
