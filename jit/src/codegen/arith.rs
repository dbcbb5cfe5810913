//! Operations on one register, scalar or vector.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, Value, types};

use super::builder::Builder;
use crate::Type;
use crate::scalar::{Arith, Scalar};

pub(super) const REGISTER_BITS: u32 = 128;

pub(super) fn scalar_type(ty: Type) -> ir::Type {
    match ty {
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        _ => int_type(ty.bits()),
    }
}

pub(super) fn int_type(bits: u32) -> ir::Type {
    ir::Type::int(bits as u16).expect("integers have 8 to 64 bits")
}

/// A whole register of `lane`.
pub(super) fn vector_type(lane: ir::Type) -> ir::Type {
    lane.by(REGISTER_BITS / lane.bits()).expect("every lane type fills a register")
}

/// What is known of the operands at compile time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hints {
    /// The bounds of the first.
    pub(super) range: (i128, i128),
    /// The second, if it is an integer constant.
    pub(super) constant: Option<i128>,
}

impl Builder {
    pub(super) fn bitcast(&mut self, value: Value, ty: ir::Type) -> Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.pure().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    /// A vector whose lanes have these low bits; missing lanes are 0.
    pub(super) fn lanes(&mut self, ty: ir::Type, words: impl IntoIterator<Item = u64>) -> Value {
        let bytes = words
            .into_iter()
            .flat_map(|word| word.to_le_bytes().into_iter().take(ty.lane_bits() as usize / 8));
        let bytes: Vec<u8> = bytes.chain(std::iter::repeat(0)).take(16).collect();
        let constant = self.function.dfg.constants.insert(bytes.into());
        self.pure().vconst(ty, constant)
    }

    /// A scalar with these low bits, or a vector with them in every lane.
    pub(super) fn word(&mut self, ty: ir::Type, word: u64) -> Value {
        match ty {
            _ if ty.is_vector() => self.lanes(ty, std::iter::repeat_n(word, 16)),
            types::F32 => self.pure().f32const(Ieee32::with_bits(word as u32)),
            types::F64 => self.pure().f64const(Ieee64::with_bits(word)),
            _ => self.pure().iconst(ty, (word & (u64::MAX >> (64 - ty.bits()))) as i64),
        }
    }

    pub(super) fn int(&mut self, value: i64) -> Value {
        self.word(types::I64, value as u64)
    }

    /// `condition` is 0 or 1 for scalars, and a mask with lanes as wide as theirs for vectors.
    pub(super) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        let ty = self.type_of(if_true);
        if !ty.is_vector() {
            return self.pure().select(condition, if_true, if_false);
        }
        let [mask, if_true, if_false] =
            [condition, if_true, if_false].map(|value| self.bitcast(value, types::I8X16));
        let blended = if self.features.has_sse41 {
            self.pure().blendv(mask, if_true, if_false)
        } else {
            self.pure().bitselect(mask, if_true, if_false)
        };
        self.bitcast(blended, ty)
    }

    /// Takes each lane of the result from the given lane of `a` followed by `b`.
    pub(super) fn shuffle(&mut self, a: Value, b: Value, from: impl Fn(u32) -> u32) -> Value {
        let ty = self.type_of(a);
        let bytes = ty.lane_bits() / 8;
        let mask = self.shuffle_mask(std::array::from_fn(|byte| {
            (from(byte as u32 / bytes) * bytes + byte as u32 % bytes) as u8
        }));
        let [a, b] = [a, b].map(|value| self.bitcast(value, types::I8X16));
        let shuffled = self.pure().shuffle(a, b, mask);
        self.bitcast(shuffled, ty)
    }

    /// A register with `value` in its first lane.
    pub(super) fn first_lane(&mut self, value: Value) -> Value {
        let register = vector_type(self.type_of(value));
        // Cranelift cannot move less than 32 bits to a vector register.
        let value =
            if register.lane_bits() < 32 { self.pure().uextend(types::I32, value) } else { value };
        let filled = vector_type(self.type_of(value));
        let filled = self.pure().scalar_to_vector(filled, value);
        self.bitcast(filled, register)
    }

    /// One lane, when the others will be wanted too. Crossing to the integer registers is the slow
    /// part, so it is done 64 bits at a time.
    pub(super) fn extract(&mut self, register: Value, lane: u32) -> Value {
        let ty = self.type_of(register).lane_type();
        if ty.is_float() || ty.bits() == 64 {
            return self.pure().extractlane(register, lane as u8);
        }
        let (halves, bit) = (self.bitcast(register, types::I64X2), lane * ty.bits());
        let half = self.pure().extractlane(halves, (bit / 64) as u8);
        let shifted = if bit.is_multiple_of(64) {
            half
        } else {
            self.pure().ushr_imm_u(half, i64::from(bit % 64))
        };
        self.pure().ireduce(ty, shifted)
    }

    /// For what has no vector instruction.
    pub(super) fn by_lane(
        &mut self,
        a: Value,
        b: Value,
        scalar: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> Value {
        if !self.type_of(a).is_vector() {
            return scalar(self, a, b);
        }
        (0..self.type_of(a).lane_count() as u8).fold(a, |result, lane| {
            let [a, b] = [a, b].map(|value| self.pure().extractlane(value, lane));
            let value = scalar(self, a, b);
            self.pure().insertlane(result, value, lane)
        })
    }

    /// An operation on operands of type `ty`. A shift's amount may be a scalar for all lanes.
    pub(super) fn arith(&mut self, op: Arith, ty: Type, operands: &[Value], hints: Hints) -> Value {
        let (a, b) = (operands[0], operands[1 % operands.len()]);
        match op {
            Arith::Select => self.select(a, b, operands[2]),
            Arith::MulAdd => self.pure().fma(a, b, operands[2]),
            _ if ty.is_float() => self.float_arith(op, a, b),
            _ => self.int_arith(op, ty, a, b, hints),
        }
    }

    fn float_arith(&mut self, op: Arith, a: Value, b: Value) -> Value {
        match op {
            Arith::Neg => self.pure().fneg(a),
            Arith::Abs => self.pure().fabs(a),
            Arith::Sqrt => self.pure().sqrt(a),
            Arith::Floor => self.pure().floor(a),
            Arith::Ceil => self.pure().ceil(a),
            Arith::Round => self.pure().nearest(a),
            Arith::Trunc => self.pure().trunc(a),
            Arith::Add => self.pure().fadd(a, b),
            Arith::Sub => self.pure().fsub(a, b),
            Arith::Mul => self.pure().fmul(a, b),
            Arith::Div => self.pure().fdiv(a, b),
            Arith::Eq => self.pure().fcmp(FloatCC::Equal, a, b),
            Arith::Lt => self.pure().fcmp(FloatCC::LessThan, a, b),
            Arith::Le => self.pure().fcmp(FloatCC::LessThanOrEqual, a, b),
            // Written in the very form that Cranelift turns into one instruction.
            Arith::Min | Arith::Max => {
                let (ty, (less, greater)) =
                    (self.type_of(a), if op == Arith::Min { (a, b) } else { (b, a) });
                let takes_a = self.pure().fcmp(FloatCC::LessThan, less, greater);
                if !ty.is_vector() {
                    return self.pure().select(takes_a, a, b);
                }
                let mask = self.bitcast(takes_a, ty);
                self.pure().bitselect(mask, a, b)
            }
            _ => unreachable!("{op:?} is refused for floats"),
        }
    }

    fn int_arith(&mut self, op: Arith, ty: Type, a: Value, b: Value, hints: Hints) -> Value {
        let (signed, is_vector) = (ty.is_signed(), self.type_of(a).is_vector());
        match op {
            Arith::Neg => self.pure().ineg(a),
            Arith::Abs if signed => self.pure().iabs(a),
            Arith::Abs => a,
            Arith::Not if ty == Type::Bool && !is_vector => self.pure().bxor_imm_u(a, 1),
            Arith::Not => self.pure().bnot(a),
            Arith::Add => self.pure().iadd(a, b),
            Arith::Sub => self.pure().isub(a, b),
            Arith::Mul => match hints.constant {
                Some(factor) => self.scale(a, factor as i64),
                None => self.multiply(a, b),
            },
            Arith::Div | Arith::Rem => self.divide(op, ty, a, b, hints),
            Arith::Min if signed => self.pure().smin(a, b),
            Arith::Min => self.pure().umin(a, b),
            Arith::Max if signed => self.pure().smax(a, b),
            Arith::Max => self.pure().umax(a, b),
            Arith::And => self.pure().band(a, b),
            Arith::Or => self.pure().bor(a, b),
            Arith::Xor => self.pure().bxor(a, b),
            Arith::Shl | Arith::Shr if self.type_of(b).is_vector() => {
                self.by_lane(a, b, |builder, a, b| builder.int_arith(op, ty, a, b, hints))
            }
            Arith::Shl => self.pure().ishl(a, b),
            Arith::Shr if signed => self.pure().sshr(a, b),
            Arith::Shr => self.pure().ushr(a, b),
            Arith::SaturatingAdd | Arith::SaturatingSub | Arith::Average if !is_vector => {
                self.in_32_bits(op, ty, a, b)
            }
            Arith::SaturatingAdd if signed => self.pure().sadd_sat(a, b),
            Arith::SaturatingAdd => self.pure().uadd_sat(a, b),
            Arith::SaturatingSub if signed => self.pure().ssub_sat(a, b),
            Arith::SaturatingSub => self.pure().usub_sat(a, b),
            Arith::Average => self.pure().avg_round(a, b),
            Arith::Eq => self.pure().icmp(IntCC::Equal, a, b),
            Arith::Lt => self.pure().icmp(
                if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan },
                a,
                b,
            ),
            Arith::Le => self.pure().icmp(
                if signed { IntCC::SignedLessThanOrEqual } else { IntCC::UnsignedLessThanOrEqual },
                a,
                b,
            ),
            _ => unreachable!("{op:?} is refused for integers"),
        }
    }

    /// Scalar forms of operations that exist only for vectors of 8 and 16 bits.
    fn in_32_bits(&mut self, op: Arith, ty: Type, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|value| self.convert(value, ty, Type::I32));
        let exact = if op == Arith::SaturatingSub {
            self.pure().isub(a, b)
        } else {
            self.pure().iadd(a, b)
        };
        let result = if op == Arith::Average {
            let rounded = self.pure().iadd_imm_u(exact, 1);
            self.pure().ushr_imm_u(rounded, 1)
        } else {
            let [low, high] =
                [ty.int_range().0, ty.int_range().1].map(|end| self.word(types::I32, end as u64));
            let held = self.pure().smax(exact, low);
            self.pure().smin(held, high)
        };
        self.convert(result, Type::I32, ty)
    }

    pub(super) fn scale(&mut self, a: Value, factor: i64) -> Value {
        let ty = self.type_of(a);
        match Scalar::from_int(Type::int(ty.lane_bits(), false), factor.into()).word {
            1 => a,
            factor if factor.is_power_of_two() => {
                self.pure().ishl_imm_u(a, i64::from(factor.ilog2()))
            }
            factor => {
                let factor = self.word(ty, factor);
                self.multiply(a, factor)
            }
        }
    }

    pub(super) fn multiply(&mut self, a: Value, b: Value) -> Value {
        match self.type_of(a) {
            // There is no such instruction for bytes on x86: do the even ones, then the odd ones.
            types::I8X16 if self.features.is_x86 => {
                let [a, b] = [a, b].map(|value| self.bitcast(value, types::I16X8));
                let [low_bytes, high_bytes] =
                    [0x00ff, 0xff00].map(|mask| self.word(types::I16X8, mask));
                let (even, odd_a, odd_b) = (
                    self.pure().imul(a, b),
                    self.pure().ushr_imm_u(a, 8),
                    self.pure().band(b, high_bytes),
                );
                let (even, odd) =
                    (self.pure().band(even, low_bytes), self.pure().imul(odd_a, odd_b));
                let both = self.pure().bor(even, odd);
                self.bitcast(both, types::I8X16)
            }
            _ => self.pure().imul(a, b),
        }
    }

    /// Converts a scalar, as Rust's `as` does. Floats go only to integers of 32 bits or more.
    pub(super) fn convert(&mut self, value: Value, from: Type, to: Type) -> Value {
        let ty = scalar_type(to);
        match (from, to) {
            _ if scalar_type(from) == ty => value,
            (Type::F32, Type::F64) => self.pure().fpromote(ty, value),
            (Type::F64, Type::F32) => self.pure().fdemote(ty, value),
            (Type::F32 | Type::F64, _) if to.is_signed() => self.pure().fcvt_to_sint_sat(ty, value),
            (Type::F32 | Type::F64, _) => self.pure().fcvt_to_uint_sat(ty, value),
            (_, Type::F32 | Type::F64) if from.is_signed() => self.pure().fcvt_from_sint(ty, value),
            (_, Type::F32 | Type::F64) => self.pure().fcvt_from_uint(ty, value),
            _ if to.bits() < from.bits() => self.pure().ireduce(ty, value),
            _ if from.is_signed() => self.pure().sextend(ty, value),
            _ => self.pure().uextend(ty, value),
        }
    }

    /// Converts `f32` lanes that are known to fit.
    pub(super) fn truncate_to_i32(&mut self, floats: Value) -> Value {
        if self.features.is_x86 {
            self.pure().x86_cvtt2dq(types::I32X4, floats)
        } else {
            self.pure().fcvt_to_sint_sat(types::I32X4, floats)
        }
    }

    /// Converts any `f32` lanes, as Rust's `as` does.
    pub(super) fn saturate_to_i32(&mut self, floats: Value, may_be_nan: bool) -> Value {
        if !self.features.is_x86 {
            return self.pure().fcvt_to_sint_sat(types::I32X4, floats);
        }
        // The instruction gives the least integer for all that do not fit.
        let limit = self.word(types::F32X4, 2_f32.powi(31).to_bits().into());
        let too_large = self.pure().fcmp(FloatCC::LessThanOrEqual, limit, floats);
        let ints = self.pure().x86_cvtt2dq(types::I32X4, floats);
        let held = self.pure().bxor(ints, too_large);
        if !may_be_nan {
            return held;
        }
        let is_number = self.pure().fcmp(FloatCC::Ordered, floats, floats);
        self.pure().band(held, is_number)
    }

    /// One half of a vector's lanes, each twice as wide.
    pub(super) fn widen_half(&mut self, value: Value, signed: bool, is_high: bool) -> Value {
        match (signed, is_high) {
            (true, false) => self.pure().swiden_low(value),
            (true, true) => self.pure().swiden_high(value),
            (false, false) => self.pure().uwiden_low(value),
            (false, true) => self.pure().uwiden_high(value),
        }
    }

    /// The low or the high half of each lane of `a`, then of `b`.
    pub(super) fn halves(&mut self, a: Value, b: Value, is_high: bool) -> Value {
        let narrow = vector_type(int_type(self.type_of(a).lane_bits() / 2));
        let [a, b] = [a, b].map(|value| self.bitcast(value, narrow));
        self.shuffle(a, b, |lane| 2 * lane + u32::from(is_high))
    }
}
