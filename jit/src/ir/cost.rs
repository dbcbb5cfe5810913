//! What each operation costs, for the profiler's estimates. The unit is one addition on one register.
//!
//! The figures are rough ratios of throughput, and are much the same on recent Intel and AMD cores.

use super::{Graph, Id, Op};
use crate::scalar::Arith;

/// The arithmetic in one node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// How many operations each lane counts as.
    pub(crate) operations: u64,
    /// The cost of each register that the node takes.
    pub(crate) per_register: u64,
    /// The widest of its result's and its operands' lanes.
    pub(crate) lane_bits: u32,
}

impl Graph {
    /// The cost of `id`, if it is arithmetic on values.
    pub(crate) fn cost(&self, id: Id) -> Option<Cost> {
        let node = &self[id];
        let bits = node.ty.bits();
        let (operations, per_register) = match node.op {
            Op::Dot => (node.operands.len() as u64 - 1, 2),
            Op::Reduce { op: Arith::MulAdd, .. } | Op::Arith(Arith::MulAdd) => (2, 2),
            Op::Reduce { .. } => (1, 1),
            Op::Arith(Arith::Reinterpret) => return None,
            Op::Arith(Arith::Sqrt) => (1, 18 * u64::from(bits / 32)),
            Op::Arith(Arith::Div | Arith::Rem) if node.ty.is_float() => {
                (1, 12 * u64::from(bits / 32))
            }
            Op::Arith(Arith::Div | Arith::Rem) if self.as_const(node.operands[1]).is_some() => {
                (1, 4)
            }
            Op::Arith(Arith::Div | Arith::Rem) => (1, 24),
            Op::Arith(Arith::Mul | Arith::MulHigh) if node.ty.is_int() => (1, 2),
            Op::Arith(Arith::Cast | Arith::Floor | Arith::Ceil | Arith::Round | Arith::Trunc) => {
                (1, 2)
            }
            Op::Arith(_) => (1, 1),
            _ => return None,
        };
        let values =
            node.operands.iter().map(|&operand| &self[operand]).filter(|it| !it.is_index());
        let lane_bits = values.map(|operand| operand.ty.bits()).fold(bits, u32::max);
        Some(Cost { operations, per_register, lane_bits })
    }
}
