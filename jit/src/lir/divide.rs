//! Euclidean division that never traps. A divisor that is constant, or the same throughout a loop,
//! becomes a multiplication (Granlund and Montgomery, 1994).

use super::builder::Builder;
use super::function::Value;
use super::op::{Narrowing, Op};
use super::ty::Ty;
use crate::scalar::Arith;
use crate::{Target, Type};

/// An integer operand of a division, with its least and greatest possible values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub(crate) value: Value,
    pub(crate) range: (i128, i128),
}

impl Builder {
    /// Emits a Euclidean quotient or remainder, as `op` is `Div` or `Rem`. Both are 0 if the
    /// divisor is 0. The divisor may be one scalar for all lanes.
    pub(crate) fn divide(&mut self, op: Arith, a: Operand, b: Operand) -> Value {
        let divisor = match b.range {
            (low, high) if low == high && low != 0 => low,
            _ => return self.divide_by_variable(op, a, b),
        };
        let magnitude = divisor.unsigned_abs();
        if op == Arith::Rem && magnitude.is_power_of_two() {
            return self.keep_bits(a.value, magnitude as u64 - 1);
        }
        let quotient = if magnitude.is_power_of_two() {
            self.shift_right(a.value, a.range.0 < 0, magnitude.ilog2())
        } else {
            self.floor_divide(a, |builder, a, most| builder.divide_by_constant(a, magnitude, most))
        };
        match op {
            Arith::Div if divisor < 0 => self.arith(Arith::Neg, true, &[quotient]),
            Arith::Div => quotient,
            _ => {
                let whole = self.scale(quotient, magnitude as i64);
                self.sub(a.value, whole)
            }
        }
    }

    /// Divides `a`, which may be negative, given a way to divide unsigned values up to some bound.
    /// For a negative `a`, `floor(a / d)` is `!(!a / d)`.
    fn floor_divide(
        &mut self,
        Operand { value, range: (low, high) }: Operand,
        divide_unsigned: impl FnOnce(&mut Self, Value, u128) -> Value,
    ) -> Value {
        if low >= 0 {
            return divide_unsigned(self, value, high as u128);
        }
        let sign = self.shift_right(value, true, self.ty(value).bits() - 1);
        let flipped = self.xor(value, sign);
        let quotient = divide_unsigned(self, flipped, high.max(!low) as u128);
        self.xor(quotient, sign)
    }

    /// `a / divisor` for `a` up to `most`, as `a * ceil(2^shift / divisor) >> shift` with the least
    /// shift that is exact.
    fn divide_by_constant(&mut self, a: Value, divisor: u128, most: u128) -> Value {
        let ty = self.ty(a);
        let bits = ty.bits();
        let multiplier = |shift: u32| (1_u128 << shift).div_ceil(divisor);
        let is_exact = |&shift: &u32| {
            most.checked_mul(multiplier(shift) * divisor - (1 << shift))
                .is_some_and(|error| error < 1 << shift)
        };
        let in_low_half =
            (0..bits).find(is_exact).filter(|&shift| (most * multiplier(shift)) >> bits == 0);
        let has_high_half = ty.is_vector() && self.machine.is_wide() && bits == 16;
        if let Some(shift) = in_low_half.filter(|_| !has_high_half) {
            let product = self.scale(a, multiplier(shift) as i64);
            return self.shift_right(product, false, shift);
        }
        if let Some(quotient) = self.divide_by_rounding(a, divisor, most) {
            return quotient;
        }
        let in_high_half = (bits..(2 * bits).min(127)).find(is_exact);
        if let Some(shift) = in_high_half.filter(|&shift| multiplier(shift) >> bits == 0) {
            let multiplier = self.constant(ty, multiplier(shift) as u64);
            let high = self.arith(Arith::MulHigh, false, &[a, multiplier]);
            return self.shift_right(high, false, shift - bits);
        }
        let log = divisor.ilog2() + 1;
        let multiplier = self.constant(ty, ((((1 << log) - divisor) << bits) / divisor + 1) as u64);
        let shifts = [1, log - 1].map(|shift| self.word(shift.into()));
        self.multiply_by_inverse(a, multiplier, shifts)
    }

    /// Divides `a` by the general method, whose multiplier has one bit more than a lane.
    /// `multiplier` holds the other bits, and adding `a` to the high product accounts for the top
    /// one.
    fn multiply_by_inverse(&mut self, a: Value, multiplier: Value, shifts: [Value; 2]) -> Value {
        let high = self.arith(Arith::MulHigh, false, &[a, multiplier]);
        let difference = self.sub(a, high);
        let half = self.arith(Arith::Shr, false, &[difference, shifts[0]]);
        let sum = self.add(half, high);
        self.arith(Arith::Shr, false, &[sum, shifts[1]])
    }

    /// Divides 16-bit lanes by an odd constant on SSE, or returns `None` if this method does not
    /// apply.
    ///
    /// Cranelift has no high product of 16-bit lanes, but SSSE3 has a rounded one of 15 bits. For
    /// an odd `d`, `t / d` is `(t - d / 2) / d` rounded to nearest. A dividend `256 h + l` that is
    /// too large for this is first reduced, using the fact that its quotient is
    /// `(256 / d) h + ((256 % d) h + l) / d`.
    fn divide_by_rounding(&mut self, a: Value, divisor: u128, most: u128) -> Option<Value> {
        let ty = self.ty(a);
        let multiplier = ((1 << 15) + divisor / 2) / divisor;
        let is_exact = |most: u128| {
            most < 1 << 15 && most.max(divisor) * (multiplier * divisor).abs_diff(1 << 15) < 1 << 14
        };
        let (whole, rest) = (256 / divisor, 256 % divisor);
        if self.machine.target != Target::X86Sse41
            || !ty.is_vector()
            || ty.bits() != 16
            || divisor.is_multiple_of(2)
            || !(is_exact(most) || is_exact(255 * (rest + 1)))
        {
            return None;
        }
        let mut weigh_bytes = |high: u128, low: u128| {
            let weights = self.constant(ty, (high << 8 | low) as u64);
            let operands = [a, weights].map(|value| self.bitcast(value, ty.regrouped(8)));
            self.pure(Op::Dot, ty, &operands)
        };
        let (small, known) = if is_exact(most) {
            (a, None)
        } else {
            (weigh_bytes(rest, 1), Some(weigh_bytes(whole, 0)))
        };
        let [half, multiplier] =
            [divisor / 2, multiplier].map(|word| self.constant(ty, word as u64));
        let centred = self.sub(small, half);
        let quotient = self.pure(Op::MulRounded, ty, &[centred, multiplier]);
        Some(known.map_or(quotient, |known| self.add(quotient, known)))
    }

    /// Divides by a divisor that is not a non-zero constant: first by its magnitude, and then with
    /// corrections for a negative or zero divisor.
    fn divide_by_variable(&mut self, op: Arith, a: Operand, b: Operand) -> Value {
        let ty = self.ty(a.value);
        let (least, _) = b.range;
        let [zero, one] = [0, 1].map(|word| self.constant_like(b.value, word));
        let magnitude = self.arith(Arith::Abs, least < 0, &[b.value]);
        let divisor =
            if least > 0 { magnitude } else { self.arith(Arith::Max, false, &[magnitude, one]) };
        let quotient = self.floor_divide(a, |builder, a, _| builder.quotient(a, divisor));
        if op == Arith::Rem {
            // A divisor of 0 was replaced by 1, which gives the required remainder of 0.
            let divisor = self.splat_if_scalar(divisor, ty);
            let whole = self.mul(quotient, divisor);
            return self.sub(a.value, whole);
        }
        // The quotient is negated for a negative divisor, and cleared for 0.
        let mut result = quotient;
        if least < 0 {
            let sign = self.shift_right(b.value, true, ty.bits() - 1);
            let sign = self.splat_if_scalar(sign, ty);
            let flipped = self.xor(result, sign);
            result = self.sub(flipped, sign);
        }
        if least <= 0 {
            let is_zero = self.equal(b.value, zero);
            let ones = self.constant_like(b.value, u64::MAX);
            let kept = self.select(is_zero, zero, ones);
            let kept = self.splat_if_scalar(kept, ty);
            result = self.and(result, kept);
        }
        result
    }

    /// Broadcasts `value` if it is a scalar and `ty` is a vector.
    fn splat_if_scalar(&mut self, value: Value, ty: Ty) -> Value {
        if self.ty(value) == ty { value } else { self.splat(value, ty.lanes) }
    }

    /// Unsigned `a / b`, where `b` is not 0.
    fn quotient(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let is_shared = self.ty(b) != ty || self.level_of(b) < self.level_of(a);
        if ty.bits() < 64 && is_shared && !self.ty(b).is_vector() {
            return self.divide_by_invariant(a, b);
        }
        let b = self.splat_if_scalar(b, ty);
        if ty.bits() == 64 || !ty.is_vector() {
            return self
                .by_lane(ty, [a, b], |builder, both| builder.arith(Arith::Div, false, &both));
        }
        // Vectors are divided as floats, with enough precision that no quotient is rounded up to
        // the next integer.
        self.in_wider_lanes(false, [a, b], [0, 0], |builder, a, b| match ty.bits() {
            8 => builder.quotient(a, b),
            16 => builder.quotient_in_f32(a, b),
            _ => builder.quotient_in_f64(a, b),
        })
    }

    /// Divides by the scalar `divisor` with a multiplier that is computed at run time. The builder
    /// hoists that computation out of the loops in which the divisor is invariant.
    fn divide_by_invariant(&mut self, a: Value, divisor: Value) -> Value {
        let ty = self.ty(a);
        let divisor = self.extend(divisor, false, 64);
        let one = self.word(1);
        let width = self.word(64);
        let below = self.sub(divisor, one);
        let zeros = self.pure(Op::LeadingZeros, Ty::WORD, &[below]);
        let log = self.sub(width, zeros);
        let power = self.arith(Arith::Shl, false, &[one, log]);
        let excess = self.sub(power, divisor);
        let excess = self.shift_left(excess, ty.bits());
        let ratio = self.arith(Arith::Div, false, &[excess, divisor]);
        let multiplier = self.add(ratio, one);
        let multiplier = self.narrow(multiplier, Narrowing::Wrap, ty.bits());
        let multiplier = self.splat_if_scalar(multiplier, ty);
        let first_shift = self.arith(Arith::Min, false, &[log, one]);
        let second_shift = self.sub(log, first_shift);
        self.multiply_by_inverse(a, multiplier, [first_shift, second_shift])
    }

    /// Divides 32-bit lanes that hold unsigned 16-bit values, by way of `f32`.
    fn quotient_in_f32(&mut self, a: Value, b: Value) -> Value {
        let ints = self.ty(a);
        let floats = Ty::new(Type::F32, ints.lanes);
        let both = [a, b].map(|value| self.pure(Op::IntToFloat { signed: true }, floats, &[value]));
        let ratio = self.arith(Arith::Div, false, &both);
        self.truncate(ratio, true, ints)
    }

    /// Divides 64-bit lanes that hold unsigned 32-bit values, by way of `f64`. Only the low half of
    /// each result lane is valid.
    ///
    /// The conversions rely on the fact that the low bits of the `f64` `2⁵² + n` are the integer
    /// `n`.
    fn quotient_in_f64(&mut self, a: Value, b: Value) -> Value {
        let ints = self.ty(a);
        let floats = Ty::new(Type::F64, ints.lanes);
        let [as_int, as_float] =
            [ints, floats].map(|ty| self.constant(ty, 2_f64.powi(52).to_bits()));
        let both = [a, b].map(|value| {
            let raised = self.or(value, as_int);
            let raised = self.bitcast(raised, floats);
            self.sub(raised, as_float)
        });
        let ratio = self.arith(Arith::Div, false, &both);
        let whole = self.arith(Arith::Floor, false, &[ratio]);
        let raised = self.add(whole, as_float);
        self.bitcast(raised, ints)
    }
}
