//! Expressions that differ from lane to lane.
//!
//! A vector of any width is a sequence of registers, of which the last may be partly full. The
//! registers are computed one at a time, so a wide vector needs no more of them at once than a
//! narrow one.

use super::{Emitter, Piece};
use crate::Type;
use crate::ir::{Id, Op};
use crate::lir::{self, Builder, Narrowing, Ty, Value};
use crate::scalar::Arith;

impl Emitter<'_, '_> {
    /// How many lanes each register of the vector `id` has, if they are `bits` wide.
    pub(super) fn register_lanes(&self, id: Id, bits: u32) -> u32 {
        u32::from(self.graph[id].lanes).next_power_of_two().min(self.builder.machine.lanes(bits))
    }

    /// The pieces of the vector `id`, one for each register, if its lanes are `bits` wide.
    pub(super) fn pieces(&self, id: Id, bits: u32) -> impl Iterator<Item = Piece> + use<> {
        Piece { first: 0, lanes: self.graph[id].lanes.into() }.parts(self.register_lanes(id, bits))
    }

    /// Returns the register for a piece of `id`, which is broadcast if it is a scalar. `bits` is
    /// the width of its type or, for a bool, the lane width of the mask that is wanted.
    pub(super) fn vector(&mut self, id: Id, bits: u32, piece: Piece) -> Value {
        let lanes = u32::from(self.graph[id].lanes);
        let ty = self.graph[id].ty;
        if self.is_over_budget() {
            let zeros = if ty == Type::Bool {
                Ty::int(bits, piece.lanes).mask()
            } else {
                Ty::new(ty, piece.lanes)
            };
            return self.builder.constant(zeros, 0);
        }
        // A piece wholly past the vector's end may hold anything, so the last real piece stands in
        // for it.
        let piece = Piece::around(piece.first.min(lanes.saturating_sub(1)), piece.lanes);
        self.cached((id, bits, piece), |emitter| {
            let whole = Piece::around(piece.first, emitter.register_lanes(id, bits));
            if lanes == 0 {
                emitter.broadcast(id, bits, piece.lanes)
            } else if piece.lanes < whole.lanes && !emitter.is_dense_load(id) {
                let register = emitter.vector(id, bits, whole);
                emitter.builder.slice(register, piece.first - whole.first, piece.lanes)
            } else if ty == Type::Bool {
                emitter.mask(id, bits, piece)
            } else {
                emitter.emit_vector(id, piece)
            }
        })
    }

    /// Puts the scalar `id` in every lane. A bool becomes a mask for lanes of `bits`.
    fn broadcast(&mut self, id: Id, bits: u32, lanes: u32) -> Value {
        let scalar = self.scalar(id);
        if self.graph[id].ty != Type::Bool {
            return self.builder.splat(scalar, lanes);
        }
        let [ones, zero] = [u64::MAX, 0].map(|word| self.builder.constant(Ty::int(bits, 0), word));
        let signs = self.builder.select(scalar, ones, zero);
        let [signs, zero] = [signs, zero].map(|scalar| self.builder.splat(scalar, lanes));
        self.builder.less(signs, zero)
    }

    /// Builds a piece of the vector `id` from the scalar that `lane` gives for each of its lanes.
    pub(super) fn assemble(
        &mut self,
        id: Id,
        ty: Type,
        piece: Piece,
        mut lane: impl FnMut(&mut Self, u8) -> Value,
    ) -> Value {
        let count = piece.within(self.graph[id].lanes).len() as u32;
        Builder::assemble(self, Ty::new(ty, piece.lanes), count, |emitter, place| {
            lane(emitter, (piece.first + place) as u8)
        })
    }

    fn emit_vector(&mut self, id: Id, piece: Piece) -> Value {
        let node = self.graph[id].clone();
        let operands = &node.operands[..];
        let bits = node.ty.bits();
        match node.op {
            Op::Local { .. } => self.locals[&id][(piece.first / piece.lanes) as usize],
            Op::Load(buffer) => self.load_vector(buffer, operands[0], piece),
            Op::Arith(Arith::Cast) => self.cast(operands[0], node.ty, piece),
            Op::Arith(Arith::Reinterpret) => {
                let value = self.vector(operands[0], bits, piece);
                self.builder.bitcast(value, Ty::new(node.ty, piece.lanes))
            }
            Op::Arith(op) if let Some(entry) = op.in_library(node.ty) => {
                self.assemble(id, node.ty, piece, |emitter, lane| {
                    let scalars = operands.iter().map(|&operand| emitter.graph.lane(operand, lane));
                    let scalars = Vec::from_iter(scalars);
                    emitter.call_library(entry, &scalars)
                })
            }
            Op::Arith(op) => {
                self.apply(op, operands, |emitter, id| emitter.vector(id, bits, piece))
            }
            Op::Dot => self.dot(operands[0], &operands[1..], piece),
            op => unreachable!("{op:?} is not a lowered vector"),
        }
    }

    /// Emits a piece of `sum` plus a dot product. The first half of `factors` are the left factors,
    /// and the second half the right.
    fn dot(&mut self, sum: Id, factors: &[Id], piece: Piece) -> Value {
        let ways = factors.len() as u32 / 2;
        let narrow = Piece { first: piece.first * ways, lanes: piece.lanes * ways };
        let is_zero = self.graph.as_const(sum).is_some_and(|sum| sum.word == 0);
        // The instruction for bytes exists only with an accumulator.
        let sum = (!is_zero || ways == 4).then(|| self.vector(sum, 32, piece));
        let sides = factors.chunks(ways as usize).map(|side| self.interleave(side, narrow));
        let operands = Vec::from_iter(sum.into_iter().chain(sides));
        self.builder.pure(lir::Op::Dot, Ty::int(32, piece.lanes), &operands)
    }

    /// Emits a piece of the bool vector `id`, as a mask for lanes of `bits`.
    fn mask(&mut self, id: Id, bits: u32, piece: Piece) -> Value {
        let node = self.graph[id].clone();
        let (op, operands) = match node.op {
            Op::Arith(op) => (op, node.operands),
            Op::AtMostZero { .. } => match self.offsets_and_limit(node.operands[0]) {
                Some(sides) => (Arith::Le, sides.into_iter().collect()),
                None => return self.mask_by_lane(id, bits, piece),
            },
            op => unreachable!("{op:?} is not a lowered bool"),
        };
        let natural = if op.is_comparison() { self.graph[operands[0]].ty.bits() } else { bits };
        if bits == natural {
            self.apply(op, &operands, |emitter, id| emitter.vector(id, bits, piece))
        } else if bits > natural {
            let narrow = self.vector(id, bits / 2, piece);
            self.builder.resize_mask(narrow, bits)
        } else {
            let parts = piece.parts(self.register_lanes(id, 2 * bits).min(piece.lanes));
            let parts = Vec::from_iter(parts.map(|part| self.vector(id, 2 * bits, part)));
            self.builder.halve(&parts, Narrowing::SaturateSigned)
        }
    }

    /// Restates `index <= 0` as `offsets <= limit` in 32 bits, if the index is exactly a base plus a
    /// vector of offsets. The limit is the negated base, clamped so that it fits.
    ///
    /// The comparison gets no node, because the simplifier would turn that back into the original.
    fn offsets_and_limit(&mut self, index: Id) -> Option<[Id; 2]> {
        let split = self.graph.lane_offsets(index).filter(|split| split.is_exact)?;
        let (low, high) = self.graph[split.offsets].range.ints();
        let limit = self.graph.sum(0, &[(split.base, -1)]);
        (low > i32::MIN.into()).then(|| [split.offsets, self.graph.clamped(limit, (low - 1, high))])
    }

    /// Emits a piece of the bool vector `id` by testing each lane alone.
    fn mask_by_lane(&mut self, id: Id, bits: u32, piece: Piece) -> Value {
        let ty = Type::int(bits, true);
        let ones = self.assemble(id, ty, piece, |emitter, lane| {
            let holds = emitter.graph.lane(id, lane);
            let one = emitter.graph.cast(holds, ty);
            emitter.scalar(one)
        });
        let zero = self.builder.constant(self.builder.ty(ones), 0);
        self.builder.less(zero, ones)
    }
}
