//! The conditions under which parts of an expression are used, where a whole call settles them.

use rustc_hash::FxHashMap;

use super::{Graph, Id, Op, Uses};
use crate::scalar::Arith;

impl Graph {
    /// Whether `id` is the same throughout a call.
    pub(crate) fn is_fixed(&self, id: Id) -> bool {
        !self[id].uses.any(Uses::VARS | Uses::MEMORY | Uses::LANE | Uses::loops_from(0))
    }

    /// `a & b` or `a | b`, as `op` says, without repeating a condition that `a` ends in.
    pub(crate) fn join(&mut self, op: Arith, a: Id, b: Id) -> Id {
        let is_in_a = a == b || (self[a].op == Op::Arith(op) && self[a].operands.contains(&b));
        if is_in_a { a } else { self.binary(op, a, b) }
    }

    /// For each node under `roots` that reads memory, a fixed condition that holds if it is evaluated.
    /// With `sees_selects`, the condition need only hold if its value makes a difference.
    pub(crate) fn usage(&mut self, roots: &[Id], sees_selects: bool) -> FxHashMap<Id, Id> {
        let always = self.all([]);
        let mut nodes = self.reachable(roots.iter().copied(), |node| node.uses.any(Uses::MEMORY));
        nodes.sort_unstable_by(|a, b| b.cmp(a));
        let mut usage = FxHashMap::from_iter(roots.iter().map(|&root| (root, always)));
        for id in nodes {
            let operands = self[id].operands.clone();
            for (place, &operand) in operands.iter().enumerate() {
                if !self[operand].uses.any(Uses::MEMORY) || usage.get(&operand) == Some(&always) {
                    continue;
                }
                let own = match self[id].op {
                    Op::Arith(Arith::Select) if sees_selects && self.is_fixed(operands[0]) => {
                        if place == 1 {
                            operands[0]
                        } else {
                            self.not(operands[0])
                        }
                    }
                    Op::Reduce { op, .. } => {
                        let ranges = operands[op.operands()..].chunks(2);
                        let have_points =
                            Vec::from_iter(ranges.map(|it| self.at_most(it[0], it[1])));
                        self.all(have_points)
                    }
                    _ => always,
                };
                let here = self.join(Arith::And, usage[&id], own);
                let before = usage.get(&operand).copied().unwrap_or(here);
                let either = self.join(Arith::Or, before, here);
                usage.insert(operand, either);
            }
        }
        usage
    }
}
