//! Expressions that differ from lane to lane.
//!
//! A vector of any width is a row of 128-bit registers, the last perhaps part full. Registers are
//! asked for one at a time, so a wide vector needs no more of them at once than a narrow one.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::arith::{REGISTER_BITS, int_type, scalar_type, vector_type};
use super::function::Emitter;
use crate::Type;
use crate::ir::{Id, Op, Range};
use crate::scalar::Arith;

/// How many registers `lanes` of `bits` take.
pub(super) fn registers(lanes: u8, bits: u32) -> u32 {
    (u32::from(lanes) * bits).div_ceil(REGISTER_BITS)
}

/// The lanes that register `part` holds.
pub(super) fn lanes_in(lanes: u8, bits: u32, part: u32) -> std::ops::Range<u8> {
    let per_register = REGISTER_BITS / bits;
    (part * per_register) as u8..((part + 1) * per_register).min(lanes.into()) as u8
}

impl Emitter<'_> {
    /// Register `part` of `id`. `bits` is the width of its type, or for a bool, of the mask wanted.
    pub(super) fn vector(&mut self, id: Id, bits: u32, part: u32) -> Value {
        let lanes = self.graph[id].lanes;
        // Past the end, any register will do.
        let part = if lanes == 0 { 0 } else { part.min(registers(lanes, bits) - 1) };
        self.remembered(id, (bits, part), |emitter| match emitter.graph[id].ty {
            _ if lanes == 0 || emitter.builder.is_over_budget() => emitter.broadcast(id, bits),
            Type::Bool => emitter.mask(id, bits, part),
            _ => emitter.emit_vector(id, part),
        })
    }

    fn broadcast(&mut self, id: Id, bits: u32) -> Value {
        let ty = self.graph[id].ty;
        let lane = if ty == Type::Bool { int_type(bits) } else { scalar_type(ty) };
        if let Some(constant) = self.graph.as_const(id) {
            return self.builder.word(
                vector_type(lane),
                if ty == Type::Bool { constant.word.wrapping_neg() } else { constant.word },
            );
        }
        let value = self.scalar(id);
        let value = if ty == Type::Bool { self.builder.pure().bmask(lane, value) } else { value };
        self.builder.pure().splat(vector_type(lane), value)
    }

    /// Builds a register from the scalar that `lane` gives for each of its lanes.
    pub(super) fn assemble(
        &mut self,
        lanes: std::ops::Range<u8>,
        mut lane: impl FnMut(&mut Self, u8) -> Value,
    ) -> Value {
        let first = lane(self, lanes.start);
        let register = self.builder.first_lane(first);
        (1..).zip(lanes.skip(1)).fold(register, |register, (place, index)| {
            let value = lane(self, index);
            self.builder.pure().insertlane(register, value, place)
        })
    }

    fn emit_vector(&mut self, id: Id, part: u32) -> Value {
        let node = self.graph[id].clone();
        let (operands, bits) = (&node.operands[..], node.ty.bits());
        match node.op {
            Op::Local { id, .. } => self.locals[&id][part as usize],
            Op::Load(buffer) => self.load_vector(buffer, operands[0], part),
            Op::Arith(Arith::Cast) => self.cast(operands[0], node.ty, part),
            Op::Arith(Arith::Reinterpret) => {
                let value = self.vector(operands[0], bits, part);
                self.builder.bitcast(value, vector_type(scalar_type(node.ty)))
            }
            Op::Arith(op) => self.apply(op, operands, bits, part),
            op => unreachable!("{op:?} is not a lowered vector"),
        }
    }

    /// An operation whose operands all have lanes of `bits`.
    fn apply(&mut self, op: Arith, operands: &[Id], bits: u32, part: u32) -> Value {
        let values = self.operands(operands, |emitter, place| match (op, operands[place]) {
            (Arith::Shl | Arith::Shr, amount) if place == 1 && emitter.graph[amount].lanes == 0 => {
                emitter.scalar(amount)
            }
            (_, operand) => emitter.vector(operand, bits, part),
        });
        self.builder.arith(op, self.graph[operands[0]].ty, &values, self.hints(operands))
    }

    fn mask(&mut self, id: Id, bits: u32, part: u32) -> Value {
        let node = self.graph[id].clone();
        let natural = match node.op {
            Op::Arith(Arith::Eq | Arith::Lt | Arith::Le) => self.graph[node.operands[0]].ty.bits(),
            Op::AtMostZero { .. } => return self.index_mask(id, bits, part),
            _ => bits,
        };
        let Op::Arith(op) = node.op else { unreachable!("{:?} is not a lowered bool", node.op) };
        if bits > natural {
            let narrow = self.vector(id, bits / 2, part / 2);
            self.builder.widen_half(narrow, true, part % 2 == 1)
        } else if bits < natural {
            let [a, b] = [0, 1].map(|half| self.vector(id, 2 * bits, 2 * part + half));
            if bits == 32 {
                self.builder.halves(a, b, false)
            } else {
                self.builder.pure().snarrow(a, b)
            }
        } else {
            self.apply(op, &node.operands, bits, part)
        }
    }

    fn index_mask(&mut self, id: Id, bits: u32, part: u32) -> Value {
        let (lanes, ty) = (lanes_in(self.graph[id].lanes, bits, part), Type::int(bits, true));
        let (least, greatest) = ty.int_range();
        let pattern = self.graph.pattern(self.graph[id].operands[0]);
        let Some((base, offsets)) = pattern.filter(|(_, offsets)| {
            offsets.iter().all(|offset| i128::from(offset.abs()) < greatest)
        }) else {
            return self.assemble(lanes, |emitter, lane| {
                let holds = emitter.graph.lane(id, lane);
                let holds = emitter.scalar(holds);
                emitter.builder.pure().bmask(int_type(bits), holds)
            });
        };
        let (register, offsets) =
            (vector_type(int_type(bits)), &offsets[lanes.start.into()..lanes.end.into()]);
        if let Some(base) = self.graph.as_int(base) {
            return self.builder.lanes(
                register,
                offsets.iter().map(|&offset| u64::from(base <= -offset).wrapping_neg()),
            );
        }
        // Holding the base to the lanes' range changes no comparison.
        let [low, high] = [least + 1, greatest].map(|end| self.graph.int(end as i64));
        let held = self.graph.max(base, low);
        let held = self.graph.min(held, high);
        let held = self.graph.cast(held, ty);
        let (base, limits) = (
            self.vector(held, bits, 0),
            self.builder.lanes(register, offsets.iter().map(|&offset| -offset as u64)),
        );
        self.builder.pure().icmp(IntCC::SignedLessThanOrEqual, base, limits)
    }

    fn cast(&mut self, value: Id, to: Type, part: u32) -> Value {
        let from = self.graph[value].clone();
        let (lanes, register) =
            (lanes_in(from.lanes, to.bits(), part), vector_type(scalar_type(to)));
        if from.is_index()
            && let Some((base, offsets)) = self.graph.pattern(value)
        {
            let (offsets, known) =
                (&offsets[lanes.start.into()..lanes.end.into()], self.graph.as_int(base));
            let offsets = self.builder.lanes(
                register,
                offsets.iter().map(|offset| offset.wrapping_add(known.unwrap_or(0)) as u64),
            );
            let base = self.graph.cast(base, to);
            let base = known.is_none().then(|| self.vector(base, to.bits(), 0));
            return base.map_or(offsets, |base| self.builder.pure().iadd(base, offsets));
        }
        match (from.ty, to) {
            _ if from.ty.is_int() && to.is_int() && !from.is_index() => {
                self.resize(value, to, part)
            }
            (Type::F32, Type::F64) => {
                let both = self.vector(value, 32, part / 2);
                let half = if part % 2 == 1 {
                    self.builder.shuffle(both, both, |lane| lane | 2)
                } else {
                    both
                };
                self.builder.pure().fvpromote_low(half)
            }
            (Type::F64, Type::F32) => {
                let [a, b] = [0, 1].map(|half| {
                    let wide = self.vector(value, 64, 2 * part + half);
                    self.builder.pure().fvdemote(wide)
                });
                self.builder.shuffle(a, b, |lane| lane + (lane & 2))
            }
            (Type::F32, Type::I32 | Type::U32) => {
                let floats = self.vector(value, 32, part);
                match to {
                    _ if from.range.fits(Type::I32) && from.range.fits(to) => {
                        self.builder.truncate_to_i32(floats)
                    }
                    Type::I32 => {
                        self.builder.saturate_to_i32(floats, from.range == Range::AnyFloat)
                    }
                    _ => self.builder.pure().fcvt_to_uint_sat(register, floats),
                }
            }
            (_, Type::F32 | Type::F64) if from.ty.bits() <= to.bits() => {
                let ints = self.resize(value, Type::int(to.bits(), true), part);
                let is_signed = from.range.fits(Type::int(to.bits(), true));
                if is_signed {
                    self.builder.pure().fcvt_from_sint(register, ints)
                } else {
                    self.builder.pure().fcvt_from_uint(register, ints)
                }
            }
            _ => self.assemble(lanes, |emitter, lane| {
                let one = emitter.graph.lane(value, lane);
                let converted = emitter.graph.cast(one, to);
                emitter.scalar(converted)
            }),
        }
    }

    /// Register `part` of the integer `value`, wrapped or extended to the width of `to`.
    fn resize(&mut self, value: Id, to: Type, part: u32) -> Value {
        let (from, bits) = (self.graph[value].ty, to.bits());
        if bits > from.bits() {
            if let Some(loaded) =
                (bits == 2 * from.bits()).then(|| self.load_widened(value, part)).flatten()
            {
                return loaded;
            }
            let narrow = self.resize(value, Type::int(bits / 2, from.is_signed()), part / 2);
            return self.builder.widen_half(narrow, from.is_signed(), part % 2 == 1);
        }
        let fits = |range: Range| {
            [true, false].into_iter().find(|&signed| range.fits(Type::int(bits, signed)))
        };
        match fits(self.graph[value].range).filter(|_| from.bits() <= 32) {
            _ if bits == from.bits() => self.vector(value, bits, part),
            Some(signed) => {
                let unclamped = self.without_clamp(value, Type::int(bits, signed));
                self.pack(unclamped, Some(signed), bits, part)
            }
            None => self.pack(value, None, bits, part),
        }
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

    /// Narrows to `bits`: saturating to a signed or unsigned range, or else wrapping.
    fn pack(&mut self, value: Id, saturate_signed: Option<bool>, bits: u32, part: u32) -> Value {
        let node = &self.graph[value];
        if bits == node.ty.bits() {
            return self.vector(value, bits, part);
        }
        let last = registers(node.lanes, 2 * bits) - 1;
        let [a, b] = [0, 1].map(|half| {
            self.pack(value, saturate_signed.map(|_| true), 2 * bits, last.min(2 * part + half))
        });
        match saturate_signed {
            Some(true) => self.builder.pure().snarrow(a, b),
            Some(false) => self.builder.pure().unarrow(a, b),
            None if bits == 32 => self.builder.halves(a, b, false),
            None => {
                let low_half = self
                    .builder
                    .word(if bits == 8 { types::I16X8 } else { types::I32X4 }, (1 << bits) - 1);
                let [a, b] = [a, b].map(|wide| self.builder.pure().band(wide, low_half));
                self.builder.pure().unarrow(a, b)
            }
        }
    }
}
