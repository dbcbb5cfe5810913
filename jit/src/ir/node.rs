//! The nodes that expressions are made of.

use std::ops::BitOr;

use smallvec::SmallVec;

use super::Range;
use crate::Type;
use crate::lang::Callee;
use crate::scalar::Arith;

/// Identifies a node in a [`Graph`](super::Graph). A node's operands have smaller ids than the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub(super) u32);

/// Identifies a buffer by its index in [`Nest::buffers`](super::Nest::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct BufferId(pub(crate) u32);

impl BufferId {
    /// The buffer's index in [`Nest::buffers`](super::Nest::buffers).
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// The operation of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    // Indices.
    /// This constant, plus each operand times its coefficient.
    Sum(i64),
    /// An exact operation on indices: `Min`, `Max`, `Mul`, `Div`, `Rem` or `Select`.
    Index(Arith),
    /// An `i32` value as an index.
    Widen,
    /// A word of the call's arguments. With `is_coordinate`, it is known to be within
    /// [`COORDINATE`](crate::limits::COORDINATE).
    Arg {
        word: u32,
        is_coordinate: bool,
    },
    /// A var of a definition. Building the loop nest replaces it by loop counters.
    Var(u32),
    /// The counter of the loop at this depth.
    Loop(u8),
    /// The lane number (0, 1, 2 and so on) in a vector of this many lanes.
    Lane(u8),

    // Values.
    /// The condition that an index is at most 0. With `likely`, it is expected to hold everywhere
    /// but at the edges.
    AtMostZero {
        likely: bool,
    },
    /// A constant, encoded as in [`Scalar`](crate::scalar::Scalar).
    Const(u64),
    /// A scalar parameter, held in this word of the call's arguments.
    Param {
        word: u32,
    },
    Arith(Arith),
    /// Reads an input, or the given part of a func. The operands are coordinates. It becomes a
    /// `Load` once storage is laid out.
    Read(Callee, u8),
    /// Loads from a buffer. The operand is the offset, in elements.
    Load(BufferId),
    /// A variable that lives in registers.
    Local {
        id: u32,
        lanes: u8,
    },
    /// An inline reduction over the vars from `Var(first_var)` on. The operands are the term (or
    /// its two factors, for a multiply-add), the predicate, and then the first and last coordinate
    /// of each var.
    Reduce {
        op: Arith,
        first_var: u32,
    },
    /// One lane of a vector.
    Extract(u8),
    /// The first operand plus the products of the others: two pairs of 16 bits, or four of 8. All
    /// the left factors come before all the right ones.
    Dot,
}

/// What an expression depends on: a bit for each loop depth, and the flags below.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Uses(u64);

impl Uses {
    /// The expression contains an [`Op::Var`].
    pub(crate) const VARS: Self = Self(1 << 63);
    /// The expression contains a read, a load, a local or a reduction.
    pub(crate) const MEMORY: Self = Self(1 << 62);
    /// The expression contains an [`Op::Lane`].
    pub(crate) const LANE: Self = Self(1 << 61);
    /// The expression contains an [`Op::Reduce`].
    pub(crate) const REDUCTION: Self = Self(1 << 60);

    pub(crate) fn of_loop(depth: u8) -> Self {
        Self(1 << depth)
    }

    /// The loop at `depth` and all that may be inside it.
    pub(crate) fn loops_from(depth: u8) -> Self {
        Self((1 << 60) - (1 << depth))
    }

    /// The depth of the innermost loop in the set.
    pub(crate) fn innermost_loop(self) -> Option<u32> {
        (self.0 & Self::loops_from(0).0).checked_ilog2()
    }

    pub(crate) fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }
}

impl BitOr for Uses {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub(crate) type Operands = SmallVec<Id, 4>;

/// What identifies a node for hash-consing: equal keys give the same node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) op: Op,
    pub(super) ty: Type,
    pub(super) operands: Operands,
    pub(super) coefficients: SmallVec<i64, 3>,
}

impl Key {
    pub(super) fn new(op: Op, ty: Type, operands: &[Id]) -> Self {
        Self { op, ty, operands: operands.into(), coefficients: SmallVec::new() }
    }
}

/// An operation with its operands, and the facts that were derived from them when it was made.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) op: Op,
    /// The type of the result. It is `I64` for an index.
    pub(crate) ty: Type,
    pub(crate) operands: Operands,
    /// For an [`Op::Sum`], the coefficient of each operand. It is empty otherwise.
    pub(crate) coefficients: SmallVec<i64, 3>,
    pub(crate) uses: Uses,
    /// The number of lanes, or 0 for a scalar, which is the same in every lane.
    pub(crate) lanes: u8,
    /// The length of the longest path from this node down to a leaf.
    pub(crate) depth: u32,
    pub(crate) range: Range,
    /// The narrowest integer width in which the node's low bits can be computed without a narrowing
    /// step.
    pub(super) natural_bits: u32,
}

impl Node {
    /// The operands that are computed on the usual path: all but the last one of a `Fallback`.
    pub(crate) fn usual_operands(&self) -> &[Id] {
        &self.operands[..self.operands.len() - usize::from(self.op == Op::Arith(Arith::Fallback))]
    }

    pub(crate) fn is_index(&self) -> bool {
        matches!(
            self.op,
            Op::Sum(_)
                | Op::Index(_)
                | Op::Widen
                | Op::Arg { .. }
                | Op::Var(_)
                | Op::Loop(_)
                | Op::Lane(_)
        )
    }
}
