//! Computes a long chain of operations for several registers side by side.
//!
//! A processor looks only so far ahead. If each operation waits for the one before, as in `exp`,
//! then finishing one register before starting the next leaves most of its units idle.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Emitter;
use crate::Type;
use crate::ir::{Id, Op};

/// Below this depth, the processor overlaps one register's chain with the next by itself.
const LONG_CHAIN: u32 = 16;
/// The most registers that are computed side by side. More would gain nothing.
const MAX_SIDE_BY_SIDE: usize = 4;

impl Emitter<'_, '_> {
    /// Emits each operation of `value` for a whole group of registers before the next operation, if
    /// that pays and a group starts at the lane `first`. The results are cached, so later requests
    /// for those pieces find them.
    pub(super) fn compute_in_lockstep(&mut self, value: Id, first: u32) {
        let node = &self.graph[value];
        let machine = self.builder.machine;
        if !machine.is_wide() || node.depth < LONG_CHAIN || node.lanes == 0 {
            return;
        }
        let order = self.operations_in_order(value);
        let lanes = order
            .iter()
            .map(|&id| self.register_lanes(id, self.width(id)))
            .min()
            .unwrap_or(u32::MAX);
        let are_floats =
            order.iter().filter(|&&id| self.graph[id].ty.is_float()).count() as u32 >= LONG_CHAIN;
        // Half of the registers are left for constants.
        let room = machine.target.registers() as usize / 2 / self.most_live(&order).max(1);
        if !are_floats || room < 2 {
            return;
        }
        let group = lanes << room.min(MAX_SIDE_BY_SIDE).ilog2();
        for id in order.into_iter().filter(|_| first.is_multiple_of(group)) {
            let bits = self.width(id);
            for piece in
                self.pieces(id, bits).filter(|piece| (first..first + group).contains(&piece.first))
            {
                self.vector(id, bits, piece);
            }
        }
    }

    /// The width of the lanes of the vector `id`, which for a bool is that of what it compares.
    fn width(&self, id: Id) -> u32 {
        let node = &self.graph[id];
        match node.operands.iter().find(|&&operand| self.graph[operand].lanes > 0) {
            Some(&operand) if node.ty == Type::Bool => self.width(operand),
            _ => node.ty.bits(),
        }
    }

    /// The vector arithmetic under `root`, each operation after its operands and the deepest first.
    fn operations_in_order(&self, root: Id) -> Vec<Id> {
        let mut order = Vec::new();
        let mut is_open = FxHashMap::<Id, bool>::default();
        let mut pending = vec![root];
        while let Some(&id) = pending.last() {
            let node = &self.graph[id];
            if node.lanes == 0 || !matches!(node.op, Op::Arith(_)) {
                pending.pop();
            } else if let Some(is_open) = is_open.get_mut(&id) {
                order.extend(std::mem::take(is_open).then_some(id));
                pending.pop();
            } else {
                is_open.insert(id, true);
                let mut operands = node.usual_operands().to_vec();
                operands.sort_by_key(|&operand| self.graph[operand].depth);
                pending.extend(operands);
            }
        }
        order
    }

    /// The most vector values that are live at once if the operations are emitted in `order`.
    fn most_live(&self, order: &[Id]) -> usize {
        let mut wanted = FxHashSet::default();
        let mut most = 0;
        for id in order.iter().rev() {
            wanted.remove(id);
            let operands = self.graph[*id].usual_operands().iter().copied();
            wanted.extend(operands.filter(|&operand| {
                self.graph[operand].lanes > 0 && self.graph[operand].ty != Type::Bool
            }));
            most = most.max(wanted.len());
        }
        most
    }
}
