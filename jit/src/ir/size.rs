//! The limits on the size of a graph.

use super::Graph;
use crate::error::Result;
use crate::{Error, ErrorKind, limits};

/// Refuses a graph that has outgrown a limit. Any step that can multiply the number of nodes calls
/// this as it goes.
pub(crate) fn check_size(graph: &Graph, subject: &str) -> Result<()> {
    if graph.overflowed {
        return Err(ErrorKind::Overflow.of(
            subject,
            "a coordinate or size overflows 64 bits",
            "use smaller factors and regions",
        ));
    }
    if graph.depth as usize > limits::INLINED_DEPTH {
        return Err(too_deep(subject));
    }
    if graph.len() > limits::OPERATIONS { Err(too_large(subject)) } else { Ok(()) }
}

pub(crate) fn too_large(subject: &str) -> Error {
    let cause = format!("inlining and unrolling make more than {} operations", limits::OPERATIONS);
    ErrorKind::Limit.of(subject, cause, "`compute_root` or `compute_at` some funcs, or unroll less")
}

pub(crate) fn too_deep(subject: &str) -> Error {
    let cause = format!("inlining nests an expression more than {} deep", limits::INLINED_DEPTH);
    ErrorKind::Limit.of(
        subject,
        cause,
        "`compute_root` or `compute_at` some of the funcs that it reads",
    )
}
