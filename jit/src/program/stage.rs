//! One definition of a func, as IR.

use stagelight::profile::Inlined;

use crate::ir::{Id, Interval};
use crate::lang::Callee;
use crate::schedule::Loops;

/// One definition, in terms of [`Op::Var`](crate::ir::Op::Var).
#[derive(Debug)]
pub(crate) struct Stage {
    /// The indices of the point that it writes.
    pub(crate) coordinates: Vec<Id>,
    /// The value that it writes to each part of the func.
    pub(crate) values: Vec<Id>,
    /// The vars of its reduction domain and of inline reductions, with their ranges.
    pub(crate) domains: Vec<(u32, Interval)>,
    /// The vars of its reduction domain, with the part of their ranges in which the domain's predicate
    /// can hold. Its loops cover only that.
    pub(crate) trimmed_domain: Vec<(u32, Interval)>,
    /// Each func or input that it reads, with the distinct coordinates in each dimension.
    pub(crate) reads: Vec<(Callee, Vec<Vec<Id>>)>,
    /// Indices that stand for `i32` values, and so must not leave that range.
    pub(crate) must_fit: Vec<Id>,
    /// The funcs that were inlined into it, as the profile describes them, each with its copies' values.
    pub(crate) inlined: Vec<(Inlined, Vec<Id>)>,
    pub(crate) loops: Loops,
}
