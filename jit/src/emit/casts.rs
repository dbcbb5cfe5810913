//! Casts of vectors. The two sides may take different numbers of registers.

use super::{Emitter, Piece};
use crate::Type;
use crate::ir::{Id, Op};
use crate::lir::{Narrowing, Ty, Value};
use crate::scalar::Arith;

impl Emitter<'_, '_> {
    pub(super) fn cast(&mut self, value: Id, to: Type, piece: Piece) -> Value {
        let from = self.graph[value].ty;
        let range = self.graph[value].range;
        if self.graph[value].is_index() {
            return self.cast_index(value, to, piece);
        }
        if from.is_int() && to.is_int() {
            return self.resize(value, to.bits(), piece);
        }
        if from.is_int() && from.bits() < 32 {
            let ints = self.resize(value, 32, piece);
            return self.builder.convert(ints, (Type::I32, range), to);
        }
        let parts = piece.parts(self.register_lanes(value, from.bits()).min(piece.lanes));
        let converted = Vec::from_iter(parts.map(|part| {
            let source = self.vector(value, from.bits(), part);
            self.builder.convert(source, (from, range), to)
        }));
        self.builder.concat_all(&converted)
    }

    /// Converts a piece of a vector index to `to`. In order of preference, it is computed as a base
    /// plus constant lanes, as a base plus a vector of offsets, or one lane at a time.
    fn cast_index(&mut self, index: Id, to: Type, piece: Piece) -> Value {
        if let Some((base, offsets)) = self.graph.pattern(index) {
            let known = self.graph.as_int(base);
            let own = piece.within(self.graph[index].lanes);
            let words =
                offsets[own].iter().map(|offset| offset.wrapping_add(known.unwrap_or(0)) as u64);
            let constants = self.builder.lanes(Ty::new(to, piece.lanes), words);
            if known.is_some() {
                return constants;
            }
            let base = self.graph.cast(base, to);
            let base = self.vector(base, to.bits(), piece);
            return self.builder.add(base, constants);
        }
        if let Some(split) =
            self.graph.lane_offsets(index).filter(|split| split.is_exact || to.bits() <= 32)
        {
            let value = self.graph.wrapped(split, to);
            return self.vector(value, to.bits(), piece);
        }
        self.assemble(index, to, piece, |emitter, lane| {
            let one = emitter.graph.lane(index, lane);
            let converted = emitter.graph.cast(one, to);
            emitter.scalar(converted)
        })
    }

    /// A piece of the integer `value`, wrapped or extended to `bits`.
    fn resize(&mut self, value: Id, bits: u32, piece: Piece) -> Value {
        let from = self.graph[value].ty;
        let range = self.graph[value].range;
        let machine = self.builder.machine;
        if bits >= from.bits() {
            let narrow = if machine.is_wide() || bits <= 2 * from.bits() {
                self.vector(value, from.bits(), piece)
            } else {
                // Cranelift only doubles a width, and neighbouring pieces share the steps on the
                // way.
                let around = Piece::around(piece.first, self.register_lanes(value, bits / 2));
                let half_way = self.resize(value, bits / 2, around);
                self.builder.slice(half_way, piece.first - around.first, piece.lanes)
            };
            return self.builder.extend(narrow, from.is_signed(), bits);
        }
        // A value that is known to fit can be narrowed with saturation instead of wrapping. That is
        // cheaper before AVX-512, and may make a clamp unnecessary.
        let fitting = [true, false]
            .map(|signed| Type::int(bits, signed))
            .into_iter()
            .find(|&ty| range.fits(ty));
        let Some(fitting) = fitting.filter(|_| from.bits() <= 32) else {
            return self.pack(value, Narrowing::Wrap, bits, piece);
        };
        let unclamped = self.without_clamp(value, fitting);
        let how = match fitting.is_signed() {
            _ if unclamped == value && machine.has_byte_permutes => Narrowing::Wrap,
            true => Narrowing::SaturateSigned,
            false => Narrowing::SaturateUnsigned,
        };
        self.pack(unclamped, how, bits, piece)
    }

    /// `value` without the clamps to `ty`'s range that saturating packs do anyway.
    fn without_clamp(&self, value: Id, ty: Type) -> Id {
        let node = &self.graph[value];
        let edge = match node.op {
            Op::Arith(Arith::Min) if node.ty.is_signed() => ty.int_range().1,
            Op::Arith(Arith::Max) if node.ty.is_signed() => ty.int_range().0,
            _ => return value,
        };
        if self.graph.as_const(node.operands[1]).is_some_and(|limit| limit.int() == edge) {
            self.without_clamp(node.operands[0], ty)
        } else {
            value
        }
    }

    /// Narrows a piece of `value` to `bits`. If the piece spans several registers of `value`, they
    /// are packed in pairs, halving the width each time.
    fn pack(&mut self, value: Id, how: Narrowing, bits: u32, piece: Piece) -> Value {
        let from = self.graph[value].ty.bits();
        if piece.lanes <= self.register_lanes(value, from) {
            let wide = self.vector(value, from, piece);
            return self.builder.narrow(wide, how, bits);
        }
        let parts = piece.parts(self.register_lanes(value, 2 * bits).min(piece.lanes));
        let parts =
            Vec::from_iter(parts.map(|part| self.pack(value, how.on_the_way(), 2 * bits, part)));
        self.builder.halve(&parts, how)
    }
}
