//! Arithmetic and conversions, in the forms that Cranelift turns into the best instructions.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::translate::{Translator, type_of};
use crate::lir::{Inst, Narrowing, Op};
use crate::scalar::Arith;
use crate::{Target, Type};

impl Translator<'_> {
    /// Translates an arithmetic instruction or a conversion. `a` and `b` are its first two
    /// operands, and are the same if it has only one.
    pub(super) fn compute(&mut self, inst: &Inst, a: Value, b: Value) -> Value {
        let ty = type_of(inst.ty);
        let from = self.function[inst.operands[0]].ty;
        match inst.op {
            Op::Arith { op: Arith::Select, .. } => self.select(inst, a, b),
            Op::Arith { op: Arith::MulAdd, .. } => {
                let addend = self.value(inst.operands[2]);
                self.cursor.ins().fma(a, b, addend)
            }
            Op::Arith { op, .. } if from.is_float() => self.float_arith(op, a, b),
            Op::Arith { op: Arith::Not, .. } if from.lane == Type::Bool => {
                self.cursor.ins().bxor_imm_u(a, 1)
            }
            Op::Arith { op, signed } => self.int_arith(op, signed, a, b),
            Op::LeadingZeros => self.cursor.ins().clz(a),
            Op::MaskBits => {
                let bytes = self.bitcast(a, types::I8X16);
                self.cursor.ins().vhigh_bits(ty, bytes)
            }
            Op::MulRounded => self.cursor.ins().x86_pmulhrsw(a, b),
            Op::Dot if inst.ty.bits() == 16 => self.cursor.ins().x86_pmaddubsw(b, a),
            Op::Dot => self.dot(inst),
            Op::Extend { signed } if from.is_vector() => {
                let source = &self.function[inst.operands[0]];
                let (mut value, mut is_high) = match source.op {
                    Op::Slice(first) if u32::from(first) * from.bits() == 64 => {
                        (self.value(source.operands[0]), true)
                    }
                    _ => (a, false),
                };
                while self.cursor.func.dfg.value_type(value) != ty {
                    value = self.widen_half(value, signed, std::mem::take(&mut is_high));
                }
                value
            }
            Op::Extend { signed: true } => self.cursor.ins().sextend(ty, a),
            Op::Extend { signed: false } => self.cursor.ins().uextend(ty, a),
            Op::Narrow(_) if !from.is_vector() => self.cursor.ins().ireduce(ty, a),
            // Only masks saturate from 64 bits, and either half of their lanes will do.
            Op::Narrow(_) if from.bits() == 64 => self.shuffle(ty, [a, b], |lane| 2 * lane),
            Op::Narrow(Narrowing::SaturateSigned) => self.cursor.ins().snarrow(a, b),
            Op::Narrow(_) => self.cursor.ins().unarrow(a, b),
            Op::IntToFloat { signed: true } => self.cursor.ins().fcvt_from_sint(ty, a),
            Op::IntToFloat { signed: false } => self.cursor.ins().fcvt_from_uint(ty, a),
            Op::FloatToInt { saturates: false, .. } => self.cursor.ins().x86_cvtt2dq(ty, a),
            Op::FloatToInt { signed: true, .. } => self.cursor.ins().fcvt_to_sint_sat(ty, a),
            Op::FloatToInt { signed: false, .. } => self.cursor.ins().fcvt_to_uint_sat(ty, a),
            Op::FloatResize => match ty {
                types::F64X2 => self.cursor.ins().fvpromote_low(a),
                types::F32X4 => self.cursor.ins().fvdemote(a),
                types::F64 => self.cursor.ins().fpromote(ty, a),
                _ => self.cursor.ins().fdemote(ty, a),
            },
            ref op => unreachable!("{op:?} is only for the wide targets"),
        }
    }

    /// Translates a dot product of 16-bit lanes, in exactly the pattern that Cranelift turns into
    /// `pmaddwd`.
    fn dot(&mut self, inst: &Inst) -> Value {
        let (sum, factors) =
            inst.operands.split_last_chunk::<2>().expect("a dot product has two factors");
        let [low, high] = [false, true].map(|is_high| {
            let [a, b] = factors.map(|factor| {
                let factor = self.value(factor);
                self.widen_half(factor, true, is_high)
            });
            self.cursor.ins().imul(a, b)
        });
        let pairs = self.cursor.ins().iadd_pairwise(low, high);
        sum.iter().fold(pairs, |pairs, &sum| {
            let sum = self.value(sum);
            self.cursor.ins().iadd(sum, pairs)
        })
    }

    fn select(&mut self, inst: &Inst, condition: Value, if_true: Value) -> Value {
        let if_false = self.value(inst.operands[2]);
        if !inst.ty.is_vector() {
            return self.cursor.ins().select(condition, if_true, if_false);
        }
        let [mask, if_true, if_false] =
            [condition, if_true, if_false].map(|value| self.bitcast(value, types::I8X16));
        let blended = match self.machine.target {
            _ if self.function.constant(inst.operands[2]) == Some(0) => {
                self.cursor.ins().band(mask, if_true)
            }
            Target::X86Sse41 => self.cursor.ins().blendv(mask, if_true, if_false),
            _ => self.cursor.ins().bitselect(mask, if_true, if_false),
        };
        self.bitcast(blended, type_of(inst.ty))
    }

    fn float_arith(&mut self, op: Arith, a: Value, b: Value) -> Value {
        let ty = self.cursor.func.dfg.value_type(a);
        let ins = self.cursor.ins();
        match op {
            Arith::Neg => ins.fneg(a),
            Arith::Abs => ins.fabs(a),
            Arith::Sqrt => ins.sqrt(a),
            Arith::Floor => ins.floor(a),
            Arith::Ceil => ins.ceil(a),
            Arith::Round => ins.nearest(a),
            Arith::Trunc => ins.trunc(a),
            Arith::Add => ins.fadd(a, b),
            Arith::Sub => ins.fsub(a, b),
            Arith::Mul => ins.fmul(a, b),
            Arith::Div => ins.fdiv(a, b),
            Arith::Eq => ins.fcmp(FloatCC::Equal, a, b),
            Arith::Lt => ins.fcmp(FloatCC::LessThan, a, b),
            Arith::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            // This is exactly the pattern that Cranelift turns into one instruction.
            Arith::Min | Arith::Max => {
                let (less, greater) = if op == Arith::Min { (a, b) } else { (b, a) };
                let takes_a = ins.fcmp(FloatCC::LessThan, less, greater);
                if !ty.is_vector() {
                    return self.cursor.ins().select(takes_a, a, b);
                }
                let mask = self.bitcast(takes_a, ty);
                self.cursor.ins().bitselect(mask, a, b)
            }
            _ => unreachable!("{op:?} is refused for floats"),
        }
    }

    fn int_arith(&mut self, op: Arith, signed: bool, a: Value, b: Value) -> Value {
        let ty = self.cursor.func.dfg.value_type(a);
        let ins = self.cursor.ins();
        match (op, signed) {
            (Arith::Neg, _) => ins.ineg(a),
            (Arith::Abs, _) => ins.iabs(a),
            (Arith::Not, _) => ins.bnot(a),
            (Arith::Add, _) => ins.iadd(a, b),
            (Arith::Sub, _) => ins.isub(a, b),
            (Arith::Mul, _) => ins.imul(a, b),
            (Arith::Div, _) => ins.udiv(a, b),
            (Arith::MulHigh, _) if ty.is_vector() => {
                let products = [false, true].map(|is_high| {
                    let [a, b] = [a, b].map(|value| self.widen_half(value, signed, is_high));
                    self.cursor.ins().imul(a, b)
                });
                self.shuffle(ty, products, |lane| 2 * lane + 1)
            }
            (Arith::MulHigh, true) => ins.smulhi(a, b),
            (Arith::MulHigh, false) => ins.umulhi(a, b),
            (Arith::Min, true) => ins.smin(a, b),
            (Arith::Min, false) => ins.umin(a, b),
            (Arith::Max, true) => ins.smax(a, b),
            (Arith::Max, false) => ins.umax(a, b),
            (Arith::And, _) => ins.band(a, b),
            (Arith::Or, _) => ins.bor(a, b),
            (Arith::Xor, _) => ins.bxor(a, b),
            (Arith::Shl, _) => ins.ishl(a, b),
            (Arith::Shr, true) => ins.sshr(a, b),
            (Arith::Shr, false) => ins.ushr(a, b),
            (Arith::SaturatingAdd, true) => ins.sadd_sat(a, b),
            (Arith::SaturatingAdd, false) => ins.uadd_sat(a, b),
            (Arith::SaturatingSub, true) => ins.ssub_sat(a, b),
            (Arith::SaturatingSub, false) => ins.usub_sat(a, b),
            (Arith::Average, _) => ins.avg_round(a, b),
            (Arith::Eq, _) => ins.icmp(IntCC::Equal, a, b),
            (Arith::Lt, true) => ins.icmp(IntCC::SignedLessThan, a, b),
            (Arith::Lt, false) => ins.icmp(IntCC::UnsignedLessThan, a, b),
            (Arith::Le, true) => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            (Arith::Le, false) => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            _ => unreachable!("{op:?} is refused for integers"),
        }
    }

    /// Extends the low or the high half of a vector's lanes to twice their width.
    fn widen_half(&mut self, value: Value, signed: bool, is_high: bool) -> Value {
        match (signed, is_high) {
            (true, false) => self.cursor.ins().swiden_low(value),
            (true, true) => self.cursor.ins().swiden_high(value),
            (false, false) => self.cursor.ins().uwiden_low(value),
            (false, true) => self.cursor.ins().uwiden_high(value),
        }
    }
}
