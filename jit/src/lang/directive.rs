//! What a schedule records about each func and stage.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Callee, Expr, Handle, Stage, Var};

/// Where a func is computed or stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Placement {
    Root,
    /// In each iteration of a loop of a consumer.
    At(Stage, Var),
    /// As deep in a consumer's loops as is of any use, or at the root if that is inlined.
    Innermost(Stage),
}

/// A change to one stage's loops, which are named by a `V`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Directive<V = Var> {
    Split { var: V, outer: V, inner: V, factor: u32 },
    Fuse { inner: V, outer: V, fused: V },
    Reorder(Vec<V>),
    Parallel(V),
    Vectorize(V, u32),
    Unroll(V, u32),
}

impl<V> Directive<V> {
    /// The same directive with its loops named in another way.
    pub(crate) fn map<W>(&self, mut name: impl FnMut(&V) -> W) -> Directive<W> {
        match *self {
            Self::Split { ref var, ref outer, ref inner, factor } => {
                Directive::Split { var: name(var), outer: name(outer), inner: name(inner), factor }
            }
            Self::Fuse { ref inner, ref outer, ref fused } => {
                Directive::Fuse { inner: name(inner), outer: name(outer), fused: name(fused) }
            }
            Self::Reorder(ref vars) => Directive::Reorder(vars.iter().map(name).collect()),
            Self::Parallel(ref var) => Directive::Parallel(name(var)),
            Self::Vectorize(ref var, lanes) => Directive::Vectorize(name(var), lanes),
            Self::Unroll(ref var, factor) => Directive::Unroll(name(var), factor),
        }
    }
}

/// The call that gives the directive.
impl<V: fmt::Display> fmt::Display for Directive<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Split { var, outer, inner, factor } => {
                write!(f, "split({var}, {outer}, {inner}, {factor})")
            }
            Self::Fuse { inner, outer, fused } => write!(f, "fuse({inner}, {outer}, {fused})"),
            Self::Reorder(vars) => {
                write!(f, "reorder([{}])", Vec::from_iter(vars.iter().map(V::to_string)).join(", "))
            }
            Self::Parallel(var) => write!(f, "parallel({var})"),
            Self::Vectorize(var, lanes) => write!(f, "vectorize({var}, {lanes})"),
            Self::Unroll(var, factor) => write!(f, "unroll({var}, {factor})"),
        }
    }
}

/// Among the bits that say which specializations hold, the one for an output that lacks its expected range.
pub(crate) const UNEXPECTED: u32 = 63;

/// Other loops for one stage, in the calls for which a condition holds.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Specialization {
    pub(crate) stage: Stage,
    pub(crate) condition: Expr,
    pub(crate) directives: Vec<Directive>,
}

/// What is scheduled per func rather than per stage.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FuncSchedule {
    /// Where the func is computed. `None` inlines it where that is possible.
    pub(crate) compute: Option<Placement>,
    /// Where the func is stored. `None` stores it where it is computed.
    pub(crate) store: Option<Placement>,
    /// The func and the loop that `compute_with` has put it in.
    pub(crate) host: Option<(Handle, Var)>,
    /// The funcs that `compute_with` has put in its own loops.
    pub(crate) guests: Vec<Handle>,
    /// The func's dimensions in the order of their strides, the densest first.
    pub(crate) storage_order: Vec<usize>,
    /// For each dimension, the first coordinate and extent that `bound` fixed, if any.
    pub(crate) bounds: Vec<Option<(Expr, Expr)>>,
    /// For each dimension, the first coordinate and extent that `expect_range` gave, if any.
    pub(crate) expected: Vec<Option<(i32, i32)>>,
    /// Pairs of a source and the wrapper that this func reads in its place, in the order in which
    /// they were added.
    pub(crate) wrappers: Vec<(Callee, Callee)>,
    /// Whether the func has its own row in a profile. `skip_profiling` clears it.
    pub(crate) profiled: bool,
}

impl FuncSchedule {
    pub(crate) fn new(dimensions: usize) -> Self {
        let storage_order = (0..dimensions).collect();
        let bounds = vec![None; dimensions];
        Self {
            compute: None,
            store: None,
            host: None,
            guests: Vec::new(),
            storage_order,
            bounds,
            expected: vec![None; dimensions],
            wrappers: Vec::new(),
            profiled: true,
        }
    }

    /// Returns what this func really reads when its definition names `callee`: the outermost
    /// wrapper, or `callee` itself if there is none.
    pub(crate) fn redirect(&self, callee: Callee) -> Callee {
        self.wrappers
            .iter()
            .fold(callee, |callee, &(from, to)| if from == callee { to } else { callee })
    }
}
