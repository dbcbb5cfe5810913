//! The graph of expressions. Nodes are made only by constructors that simplify.

use std::ops::{BitOr, Index};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{BufferId, LaneOffsets, Range};
use crate::Type;
use crate::lang::Callee;
use crate::scalar::Arith;

/// Identifies a node in a [`Graph`]. A node's operands have smaller ids than the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(u32);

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

pub(crate) type Operands = SmallVec<[Id; 4]>;

/// What identifies a node for hash-consing: equal keys give the same node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) op: Op,
    pub(super) ty: Type,
    pub(super) operands: Operands,
    pub(super) coefficients: SmallVec<[i64; 3]>,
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
    pub(crate) coefficients: SmallVec<[i64; 3]>,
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

/// Maps the nodes that a rewrite has visited to their results.
pub(crate) type Memo = FxHashMap<Id, Id>;

/// All the expressions of a pipeline. Equal expressions share one node, and no node is ever
/// removed.
#[derive(Debug, Default)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// The node that each key has resolved to, whether a new node or a simplification.
    known: FxHashMap<Key, Id>,
    /// Caches [`lane`](Self::lane). Without it, each level of chained lookups doubles the work.
    pub(super) lane_cache: FxHashMap<(Id, u8), Id>,
    /// Caches [`lane_offsets`](Self::lane_offsets).
    pub(super) offsets_cache: FxHashMap<Id, Option<LaneOffsets>>,
    /// The greatest depth of any node. Passes recurse that deep.
    pub(crate) depth: u32,
    /// Set when a constant in an index no longer fits 64 bits. The pipeline is then refused.
    pub(crate) overflowed: bool,
}

impl Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns the node for an operation, without trying to simplify it.
    pub(crate) fn node(&mut self, op: Op, ty: Type, operands: &[Id]) -> Id {
        self.intern(Key::new(op, ty, operands), |_| None)
    }

    /// Returns an index that has no operands, such as a var or a loop counter.
    pub(crate) fn symbol(&mut self, op: Op) -> Id {
        self.node(op, Type::I64, &[])
    }

    /// Returns the node for `key`. The first time a key is seen, `simplify` may supply an
    /// equivalent node; if it does not, a new one is added.
    pub(super) fn intern(
        &mut self,
        key: Key,
        simplify: impl FnOnce(&mut Self) -> Option<Id>,
    ) -> Id {
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let id = simplify(self).unwrap_or_else(|| self.push(key.clone()));
        self.known.insert(key, id);
        id
    }

    /// Adds a node, and derives its dependencies, lanes, depth and range from its operands.
    fn push(&mut self, key: Key) -> Id {
        let (mut uses, mut lanes) = match key.op {
            Op::Var(_) => (Uses::VARS, 0),
            Op::Loop(depth) => (Uses::of_loop(depth), 0),
            Op::Lane(lanes) => (Uses::LANE, lanes),
            Op::Read(..) | Op::Load(_) => (Uses::MEMORY, 0),
            Op::Local { lanes, .. } => (Uses::MEMORY, lanes),
            Op::Reduce { .. } => (Uses::MEMORY | Uses::REDUCTION, 0),
            _ => (Uses::default(), 0),
        };
        let mut depth = 0;
        for operand in key.operands.iter().map(|&operand| &self[operand]) {
            (uses, lanes, depth) =
                (uses | operand.uses, lanes.max(operand.lanes), depth.max(operand.depth + 1));
        }
        if let Op::Extract(_) = key.op {
            lanes = 0;
        }
        self.depth = self.depth.max(depth);
        let range = self.range_of(&key);
        let natural_bits = self.natural_bits(&key);
        let Key { op, ty, operands, coefficients } = key;
        self.nodes.push(Node {
            op,
            ty,
            operands,
            coefficients,
            uses,
            lanes,
            depth,
            range,
            natural_bits,
        });
        Id(self.nodes.len() as u32 - 1)
    }

    /// The node `id` with other operands, simplified again.
    fn rebuild(&mut self, id: Id, operands: &[Id]) -> Id {
        let node = &self[id];
        match node.op {
            _ if *node.operands == *operands => id,
            Op::Sum(constant) => {
                let terms: SmallVec<[_; 4]> =
                    operands.iter().copied().zip(node.coefficients.iter().copied()).collect();
                self.sum(constant, &terms)
            }
            Op::Index(Arith::Select) => self.choose(operands[0], operands[1], operands[2]),
            Op::Index(op) => self.index_op(op, operands[0], operands[1]),
            Op::Widen => self.widen(operands[0]),
            Op::AtMostZero { likely } => self.at_most_zero(operands[0], likely),
            Op::Arith(op) => self.arith(op, node.ty, operands),
            op => self.node(op, node.ty, operands),
        }
    }

    fn map_operands(&mut self, id: Id, mut map: impl FnMut(&mut Self, Id) -> Id) -> Operands {
        self[id].operands.clone().into_iter().map(|operand| map(self, operand)).collect()
    }

    /// Rebuilds `id` from the bottom up, passing each node through `replace`. Nodes that `descend`
    /// refuses keep their operands.
    pub(crate) fn rewrite(
        &mut self,
        id: Id,
        memo: &mut Memo,
        descend: &impl Fn(&Node) -> bool,
        replace: &mut impl FnMut(&mut Self, Id) -> Id,
    ) -> Id {
        if !descend(&self[id]) || self[id].operands.is_empty() {
            return replace(self, id);
        }
        if let Some(&done) = memo.get(&id) {
            return done;
        }
        let operands =
            self.map_operands(id, |graph, operand| graph.rewrite(operand, memo, descend, replace));
        let rebuilt = self.rebuild(id, &operands);
        // A node that simplified to one of its operands has been through `replace` already.
        let done = if operands.contains(&rebuilt) { rebuilt } else { replace(self, rebuilt) };
        memo.insert(id, done);
        done
    }

    /// `id` with each symbol among `uses` replaced by what `value` gives for it.
    ///
    /// [`rewrite`](Self::rewrite) would not do: with `x - 1` for `x`, it would rebuild `x + 1` as
    /// `x` and replace that again.
    pub(crate) fn substitute(
        &mut self,
        id: Id,
        memo: &mut Memo,
        uses: Uses,
        value: impl Fn(Op) -> Option<Id> + Copy,
    ) -> Id {
        if !self[id].uses.any(uses) {
            return id;
        }
        if self[id].operands.is_empty() {
            return value(self[id].op).unwrap_or(id);
        }
        if let Some(&done) = memo.get(&id) {
            return done;
        }
        let operands =
            self.map_operands(id, |graph, operand| graph.substitute(operand, memo, uses, value));
        let done = self.rebuild(id, &operands);
        memo.insert(id, done);
        done
    }

    /// `id` with the counter of the loop at `depth` set to `value`.
    pub(crate) fn set_loop(&mut self, id: Id, memo: &mut Memo, depth: u8, value: Id) -> Id {
        self.substitute(id, memo, Uses::of_loop(depth), |op| {
            (op == Op::Loop(depth)).then_some(value)
        })
    }

    /// The distinct nodes under `roots` that `keep` accepts, not looking below those that it
    /// refuses.
    pub(crate) fn reachable(
        &self,
        roots: impl IntoIterator<Item = Id>,
        keep: impl Fn(&Node) -> bool,
    ) -> Vec<Id> {
        self.reachable_by(roots, keep, |node| &node.operands)
    }

    /// [`reachable`](Self::reachable), following only the `operands` given for each node.
    pub(crate) fn reachable_by(
        &self,
        roots: impl IntoIterator<Item = Id>,
        keep: impl Fn(&Node) -> bool,
        operands: fn(&Node) -> &[Id],
    ) -> Vec<Id> {
        let mut pending = Vec::from_iter(roots);
        let mut seen = FxHashSet::default();
        let mut found = Vec::new();
        while let Some(id) = pending.pop() {
            if keep(&self[id]) && seen.insert(id) {
                found.push(id);
                pending.extend(operands(&self[id]));
            }
        }
        found
    }
}
