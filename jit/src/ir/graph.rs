//! The graph of expressions. Nodes are made only by constructors that simplify.

use std::ops::Index;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::node::{Key, Operands};
use super::{Id, Node, Op, Uses};
use crate::Type;
use crate::scalar::Arith;

/// Maps the nodes that a rewrite has visited to their results.
pub(crate) type Memo = FxHashMap<Id, Id>;

/// An index as `base + offsets`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LaneOffsets {
    /// An index that is the same in every lane.
    pub(crate) base: Id,
    /// An `i32` value that holds each lane's distance from `base`.
    pub(crate) offsets: Id,
    /// Whether `base + offsets` equals the index. If not, the offsets may have wrapped, and the sum
    /// is right only in its low 32 bits.
    pub(crate) is_exact: bool,
}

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
    pub(crate) fn rebuild(&mut self, id: Id, operands: &[Id]) -> Id {
        let node = &self[id];
        match node.op {
            _ if *node.operands == *operands => id,
            Op::Sum(constant) => {
                let terms: SmallVec<_, 4> =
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
