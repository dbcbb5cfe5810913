//! What an index is in each lane of a vector.

use super::{Graph, Id, Memo, Op};
use crate::scalar::Arith;

impl Graph {
    /// Returns the scalar value that the index `id` has in `lane`.
    pub(crate) fn lane(&mut self, id: Id, lane: u8) -> Id {
        if let Some(&known) = self.lane_cache.get(&(id, lane)) {
            return known;
        }
        let descend = |node: &super::Node| {
            node.lanes > 0 && (node.is_index() || matches!(node.op, Op::AtMostZero { .. }))
        };
        let mut replace = |graph: &mut Self, id: Id| match graph[id].op {
            _ if graph[id].lanes == 0 => id,
            Op::Lane(_) => graph.int(lane.into()),
            _ => graph
                .reload(id, lane)
                .unwrap_or_else(|| graph.node(Op::Extract(lane), graph[id].ty, &[id])),
        };
        let scalar = self.rewrite(id, &mut Memo::default(), &descend, &mut replace);
        self.lane_cache.insert((id, lane), scalar);
        scalar
    }

    /// If `id` is a vector load with constant lane offsets, possibly under integer casts, returns a
    /// scalar load of one lane. That is cheaper than extracting the lane from the vector.
    pub(super) fn reload(&mut self, id: Id, lane: u8) -> Option<Id> {
        let op = self[id].op;
        let ty = self[id].ty;
        let &operand = self[id].operands.first()?;
        match op {
            Op::Arith(Arith::Cast) if ty.is_int() && self[operand].ty.is_int() => {
                self.reload(operand, lane).map(|value| self.cast(value, ty))
            }
            Op::Load(_) if self.pattern(operand).is_some() => {
                let offset = self.lane(operand, lane);
                Some(self.node(op, ty, &[offset]))
            }
            _ => None,
        }
    }

    /// Splits the index `id` into a scalar base and a constant offset for each lane, if it has that
    /// form.
    pub(crate) fn pattern(&mut self, id: Id) -> Option<(Id, Vec<i64>)> {
        let linear = self.linear(id);
        let lanes = self[id].lanes;
        let (varying, uniform): (Vec<_>, Vec<_>) =
            linear.terms.into_iter().partition(|&(term, _)| self[term].lanes > 0);
        let mut offsets = vec![0_i64; lanes.into()];
        for (term, scale) in varying {
            for (lane, offset) in (0..).zip(&mut offsets) {
                let value = if let Op::Lane(_) = self[term].op {
                    lane.into()
                } else {
                    self.constant_lane(term, lane)?
                };
                *offset = offset
                    .checked_add(value.checked_mul(scale)?)
                    .filter(|offset| i32::try_from(*offset).is_ok())?;
            }
        }
        Some((self.sum(linear.constant, &uniform), offsets))
    }

    fn constant_lane(&mut self, id: Id, lane: u8) -> Option<i64> {
        let value = self.lane(id, lane);
        self.as_int(value)
    }
}
