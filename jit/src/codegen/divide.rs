//! Euclidean division that never traps. Constant divisors become multiplications.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::arith::Hints;
use super::builder::Builder;
use crate::Type;
use crate::scalar::Arith;

impl Builder {
    pub(super) fn divide(
        &mut self,
        op: Arith,
        ty: Type,
        a: Value,
        b: Value,
        hints: Hints,
    ) -> Value {
        let Some(divisor) = hints.constant.filter(|&divisor| divisor != 0) else {
            return match ty.bits() {
                64 => self.by_lane(a, b, |builder, a, b| builder.divide_by_variable(op, ty, a, b)),
                _ => self.divide_by_variable(op, ty, a, b),
            };
        };
        let magnitude = divisor.unsigned_abs();
        if op == Arith::Rem && magnitude.is_power_of_two() {
            let mask = self.word(self.type_of(a), magnitude as u64 - 1);
            return self.pure().band(a, mask);
        }
        let quotient = self.floor_divide(ty, a, magnitude, hints.range);
        match op {
            Arith::Div if divisor < 0 => self.pure().ineg(quotient),
            Arith::Div => quotient,
            _ => {
                let whole = self.scale(quotient, magnitude as i64);
                self.pure().isub(a, whole)
            }
        }
    }

    fn floor_divide(
        &mut self,
        ty: Type,
        a: Value,
        divisor: u128,
        (low, high): (i128, i128),
    ) -> Value {
        match (divisor.is_power_of_two(), low < 0) {
            (true, true) => self.pure().sshr_imm_u(a, i64::from(divisor.ilog2())),
            (true, false) => self.pure().ushr_imm_u(a, i64::from(divisor.ilog2())),
            (false, false) => self.divide_unsigned(a, divisor, high as u128),
            // For a negative a, floor(a / d) is !(!a / d).
            (false, true) => {
                let sign = self.pure().sshr_imm_u(a, i64::from(ty.bits() - 1));
                let flipped = self.pure().bxor(a, sign);
                let quotient = self.divide_unsigned(flipped, divisor, high.max(!low) as u128);
                self.pure().bxor(quotient, sign)
            }
        }
    }

    /// `a / divisor` for `a` up to `most`, as `a * ceil(2^shift / divisor) >> shift` with the least
    /// shift that is exact.
    fn divide_unsigned(&mut self, a: Value, divisor: u128, most: u128) -> Value {
        let bits = self.type_of(a).lane_bits();
        let multiplier = |shift: u32| (1_u128 << shift).div_ceil(divisor);
        let is_exact = |&shift: &u32| {
            most.checked_mul(multiplier(shift) * divisor - (1 << shift))
                .is_some_and(|error| error < 1 << shift)
        };
        if let Some(shift) =
            (0..bits).find(is_exact).filter(|&shift| (most * multiplier(shift)) >> bits == 0)
        {
            let product = self.scale(a, multiplier(shift) as i64);
            return self.pure().ushr_imm_u(product, i64::from(shift));
        }
        if let Some(quotient) = self.divide_by_rounding(a, divisor, most) {
            return quotient;
        }
        if let Some(shift) = (bits..(2 * bits).min(127))
            .find(is_exact)
            .filter(|&shift| multiplier(shift) >> bits == 0)
        {
            return self.high_product(a, multiplier(shift) as u64, shift - bits);
        }
        // The multiplier needs one bit more than a lane has, which adding `a` supplies.
        let log = divisor.ilog2() + 1;
        let high = self.high_product(a, ((((1 << log) - divisor) << bits) / divisor + 1) as u64, 0);
        let difference = self.pure().isub(a, high);
        let half = self.pure().ushr_imm_u(difference, 1);
        let sum = self.pure().iadd(half, high);
        self.pure().ushr_imm_u(sum, i64::from(log - 1))
    }

    /// Cranelift has no high product of 16-bit lanes, but x86 has a rounded one of 15 bits. For an odd
    /// `d`, `t / d` is `(t - d / 2) / d` rounded to nearest. A larger `256 h + l` is first made small, as
    /// its quotient is `(256 / d) h + ((256 % d) h + l) / d`.
    fn divide_by_rounding(&mut self, a: Value, divisor: u128, most: u128) -> Option<Value> {
        let multiplier = ((1 << 15) + divisor / 2) / divisor;
        let is_exact = |most: u128| {
            most < 1 << 15 && most.max(divisor) * (multiplier * divisor).abs_diff(1 << 15) < 1 << 14
        };
        let (whole, rest) = (256 / divisor, 256 % divisor);
        if !self.features.has_sse41
            || self.type_of(a) != types::I16X8
            || divisor.is_multiple_of(2)
            || !(is_exact(most) || is_exact(255 * (rest + 1)))
        {
            return None;
        }
        let mut weigh_bytes = |high: u128, low: u128| {
            let weights = self.word(types::I16X8, (high << 8 | low) as u64);
            let [weights, bytes] = [weights, a].map(|value| self.bitcast(value, types::I8X16));
            self.pure().x86_pmaddubsw(weights, bytes)
        };
        let (small, known) = if is_exact(most) {
            (a, None)
        } else {
            (weigh_bytes(rest, 1), Some(weigh_bytes(whole, 0)))
        };
        let [half, multiplier] =
            [divisor / 2, multiplier].map(|word| self.word(types::I16X8, word as u64));
        let centred = self.pure().isub(small, half);
        let quotient = self.pure().x86_pmulhrsw(centred, multiplier);
        Some(known.map_or(quotient, |known| self.pure().iadd(quotient, known)))
    }

    /// The high half of `a * factor`, shifted right.
    fn high_product(&mut self, a: Value, factor: u64, shift: u32) -> Value {
        let ty = self.type_of(a);
        let high = match ty {
            // Even and odd lanes each get a lane of twice the width, in place.
            types::I8X16 | types::I16X8 => {
                let (bits, wide) =
                    (ty.lane_bits(), if ty == types::I8X16 { types::I16X8 } else { types::I32X4 });
                let (both, factor, low_half) = (
                    self.bitcast(a, wide),
                    self.word(wide, factor),
                    self.word(wide, (1 << bits) - 1),
                );
                let (even, odd) = (
                    self.pure().band(both, low_half),
                    self.pure().ushr_imm_u(both, i64::from(bits)),
                );
                let [even, odd] = [even, odd].map(|lanes| self.pure().imul(lanes, factor));
                let even = self.pure().ushr_imm_u(even, i64::from(bits));
                let [even, odd] = [even, odd].map(|lanes| self.bitcast(lanes, ty));
                self.shuffle(even, odd, |lane| lane + lane % 2 * ty.lane_count())
            }
            types::I32X4 => {
                let factor = self.word(ty, factor);
                let [low, high] = [false, true].map(|is_high| {
                    let [a, factor] =
                        [a, factor].map(|value| self.widen_half(value, false, is_high));
                    self.pure().imul(a, factor)
                });
                self.halves(low, high, true)
            }
            _ => {
                let factor = self.word(ty, factor);
                self.by_lane(a, factor, |builder, a, factor| builder.pure().umulhi(a, factor))
            }
        };
        if shift == 0 { high } else { self.pure().ushr_imm_u(high, i64::from(shift)) }
    }

    fn divide_by_variable(&mut self, op: Arith, ty: Type, a: Value, b: Value) -> Value {
        let [zero, one] = [0, 1].map(|word| self.word(self.type_of(a), word));
        let magnitude = if ty.is_signed() { self.pure().iabs(b) } else { b };
        let divisor = self.pure().umax(magnitude, one);
        let sign =
            if ty.is_signed() { self.pure().sshr_imm_u(a, i64::from(ty.bits() - 1)) } else { zero };
        let flipped = self.pure().bxor(a, sign);
        let quotient = self.quotient(flipped, divisor);
        let quotient = self.pure().bxor(quotient, sign);
        if op == Arith::Rem {
            // With a divisor of 1 for 0, this is 0 as it should be.
            let whole = self.multiply(quotient, divisor);
            return self.pure().isub(a, whole);
        }
        let signed = if ty.is_signed() {
            let (is_positive, negated) =
                (self.pure().icmp(IntCC::SignedGreaterThan, b, zero), self.pure().ineg(quotient));
            self.select(is_positive, quotient, negated)
        } else {
            quotient
        };
        let is_zero = self.pure().icmp(IntCC::Equal, b, zero);
        self.select(is_zero, zero, signed)
    }

    /// Unsigned `a / b`, where `b` is not 0. Vectors have no such instruction, so they divide as floats,
    /// with bits enough that no quotient is rounded up to an integer.
    fn quotient(&mut self, a: Value, b: Value) -> Value {
        let ty = self.type_of(a);
        if !ty.is_vector() {
            return self.pure().udiv(a, b);
        }
        let [low, high] = [false, true].map(|is_high| {
            let [a, b] = [a, b].map(|value| self.widen_half(value, false, is_high));
            match ty {
                types::I8X16 => self.quotient(a, b),
                types::I16X8 => self.quotient_in_f32(a, b),
                _ => self.quotient_in_f64(a, b),
            }
        });
        if ty == types::I32X4 {
            self.halves(low, high, false)
        } else {
            self.pure().unarrow(low, high)
        }
    }

    fn quotient_in_f32(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|value| self.pure().fcvt_from_sint(types::F32X4, value));
        let ratio = self.pure().fdiv(a, b);
        self.truncate_to_i32(ratio)
    }

    /// Right in the low half of each lane. Adding 2⁵² rounds an `f64` and leaves it in the low bits.
    fn quotient_in_f64(&mut self, a: Value, b: Value) -> Value {
        let [as_int, as_float] =
            [types::I64X2, types::F64X2].map(|ty| self.word(ty, 2_f64.powi(52).to_bits()));
        let [a, b] = [a, b].map(|value| {
            let raised = self.pure().bor(value, as_int);
            let raised = self.bitcast(raised, types::F64X2);
            self.pure().fsub(raised, as_float)
        });
        let ratio = self.pure().fdiv(a, b);
        let raised = self.pure().fadd(ratio, as_float);
        let nearest = self.pure().fsub(raised, as_float);
        let went_up = self.pure().fcmp(FloatCC::LessThan, ratio, nearest);
        let raised = self.bitcast(raised, types::I64X2);
        self.pure().iadd(raised, went_up)
    }
}
