//! Arithmetic on one register. What the target lacks is written in terms of what it has.

use super::builder::Builder;
use super::function::Value;
use super::op::{Narrowing, Op};
use super::ty::Ty;
use crate::Type;
use crate::scalar::Arith;

/// Defines methods for operations on two operands whose sign does not matter.
macro_rules! shorthands {
    ($($method:ident $op:ident),*) => {$(
        pub(crate) fn $method(&mut self, a: Value, b: Value) -> Value {
            self.arith(Arith::$op, false, &[a, b])
        }
    )*};
}

impl Builder {
    shorthands!(add Add, sub Sub, mul Mul, and And, or Or, xor Xor, equal Eq);

    /// Emits `op`, or an equivalent sequence if the target has no instruction for it. `signed` says
    /// how integer operands are read.
    pub(crate) fn arith(&mut self, op: Arith, signed: bool, operands: &[Value]) -> Value {
        let (a, b) = (operands[0], operands[1 % operands.len()]);
        let ty = self.ty(if op == Arith::Select { b } else { a });
        let lane = if ty.lane.is_int() { Type::int(ty.bits(), signed) } else { ty.lane };
        let is_native = match op {
            Arith::Abs if !signed && !ty.is_float() => return a,
            Arith::Shl | Arith::Shr if self.ty(b).is_vector() => {
                self.machine.has_shifts_by_lane(ty.bits()) && self.machine.has_vector(op, lane)
            }
            _ if ty.is_vector() => ty.is_mask || self.machine.has_vector(op, lane),
            Arith::SaturatingAdd | Arith::SaturatingSub | Arith::Average => false,
            Arith::MulHigh => ty.bits() == 64,
            _ => true,
        };
        // A shift by a variable scalar becomes a shift by a vector where the target has one. The
        // broadcast of the amount can then be hoisted out of the loop, whereas the back end's own
        // move of it to a vector register cannot.
        let is_by_word = matches!(op, Arith::Shl | Arith::Shr) && !self.ty(b).is_vector();
        if is_by_word
            && ty.is_vector()
            && self.machine.has_shifts_by_lane(ty.bits())
            && self.function.constant(b).is_none()
        {
            let amount = self.narrow(b, Narrowing::Wrap, ty.bits());
            let amounts = self.splat(amount, ty.lanes);
            self.arith(op, signed, &[a, amounts])
        } else if is_native {
            let result = if op.is_comparison() { ty.mask() } else { ty };
            self.pure(Op::Arith { op, signed: lane.is_signed() }, result, operands)
        } else if op == Arith::MulAdd {
            self.emulate_mul_add([a, b, operands[2]])
        } else if ty.is_vector() {
            self.expand(op, signed, a, b)
        } else {
            self.in_64_bits(op, lane, a, b)
        }
    }

    /// Chooses between two values. `condition` is a bool for scalars, and for vectors a mask whose
    /// lanes are as wide as theirs.
    pub(crate) fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.arith(Arith::Select, false, &[condition, if_true, if_false])
    }

    pub(super) fn not(&mut self, a: Value) -> Value {
        self.arith(Arith::Not, false, &[a])
    }

    /// `a < b`, for floats or signed integers.
    pub(crate) fn less(&mut self, a: Value, b: Value) -> Value {
        self.arith(Arith::Lt, true, &[a, b])
    }

    /// `a <= b`, for floats or signed integers.
    pub(crate) fn at_most(&mut self, a: Value, b: Value) -> Value {
        self.arith(Arith::Le, true, &[a, b])
    }

    pub(crate) fn shift_left(&mut self, a: Value, amount: u32) -> Value {
        self.shift(Arith::Shl, false, a, amount)
    }

    pub(crate) fn shift_right(&mut self, a: Value, signed: bool, amount: u32) -> Value {
        self.shift(Arith::Shr, signed, a, amount)
    }

    fn shift(&mut self, op: Arith, signed: bool, a: Value, amount: u32) -> Value {
        if amount == 0 {
            return a;
        }
        let amount = self.word(amount.into());
        self.arith(op, signed, &[a, amount])
    }

    /// Returns `a & bits`, with the same `bits` in every lane.
    pub(crate) fn keep_bits(&mut self, a: Value, bits: u64) -> Value {
        let bits = self.constant_like(a, bits);
        self.and(a, bits)
    }

    /// Multiplies `a` by a constant, with a shift if that is a power of two.
    pub(crate) fn scale(&mut self, a: Value, factor: i64) -> Value {
        match self.ty(a).truncate(factor as u64) {
            factor if factor.is_power_of_two() => self.shift_left(a, factor.ilog2()),
            factor => {
                let factor = self.constant_like(a, factor);
                self.mul(a, factor)
            }
        }
    }

    /// Computes a narrow scalar high product, average, or saturating sum or difference. It works in
    /// 64 bits, where the intermediate result is exact.
    fn in_64_bits(&mut self, op: Arith, ty: Type, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|value| self.extend(value, ty.is_signed(), 64));
        let result = match op {
            Arith::MulHigh => {
                let product = self.mul(a, b);
                self.shift_right(product, false, ty.bits())
            }
            Arith::Average => {
                let sum = self.add(a, b);
                let one = self.word(1);
                let rounded = self.add(sum, one);
                self.shift_right(rounded, false, 1)
            }
            _ => {
                let exact =
                    if op == Arith::SaturatingAdd { self.add(a, b) } else { self.sub(a, b) };
                let [low, high] =
                    <[i128; 2]>::from(ty.int_range()).map(|end| self.word(end as i64));
                let clamped = self.arith(Arith::Max, true, &[exact, low]);
                self.arith(Arith::Min, true, &[clamped, high])
            }
        };
        self.narrow(result, Narrowing::Wrap, ty.bits())
    }

    /// Emulates an operation on integer vectors that the target has no instruction for.
    fn expand(&mut self, op: Arith, signed: bool, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let sign_bit = 1 << (self.ty(a).bits() - 1);
        match op {
            Arith::Le => {
                let is_greater = self.arith(Arith::Lt, signed, &[b, a]);
                self.not(is_greater)
            }
            Arith::Lt => {
                let sign_bit = self.constant(ty, sign_bit);
                let [a, b] = [a, b].map(|value| self.xor(value, sign_bit));
                self.less(a, b)
            }
            Arith::Min | Arith::Max => {
                let is_less = self.arith(Arith::Lt, signed, &[a, b]);
                if op == Arith::Min {
                    self.select(is_less, a, b)
                } else {
                    self.select(is_less, b, a)
                }
            }
            Arith::Abs => {
                let negated = self.arith(Arith::Neg, true, &[a]);
                self.arith(Arith::Max, true, &[a, negated])
            }
            Arith::Mul if ty.bits() == 8 => self.multiply_bytes(a, b),
            Arith::Mul => self.multiply_words(a, b),
            Arith::MulHigh => self.high_product(signed, a, b),
            _ if !self.machine.is_wide() => self.by_lane(ty, [a, b], |builder, [a, amount]| {
                let amount = builder.extend(amount, false, 64);
                builder.arith(op, signed, &[a, amount])
            }),
            // An arithmetic shift is a logical shift followed by sign extension from the shifted
            // sign bit.
            Arith::Shr if signed => {
                let sign_bit = self.constant(ty, sign_bit);
                let [shifted, sign_bit] =
                    [a, sign_bit].map(|value| match self.function.constant(b) {
                        Some(amount) if value == sign_bit => {
                            self.constant(ty, 1 << (u64::from(ty.bits()) - 1 - amount))
                        }
                        _ => self.arith(op, false, &[value, b]),
                    });
                let flipped = self.xor(shifted, sign_bit);
                self.sub(flipped, sign_bit)
            }
            _ if self.ty(b).is_vector() => {
                self.in_wider_lanes(false, [a, b], [0, 0], |builder, a, b| {
                    builder.arith(op, false, &[a, b])
                })
            }
            _ => self.shift_bytes(op, a, b),
        }
    }

    /// Computes an operation in lanes of twice the width. The even lanes and the odd lanes are each
    /// extended in place and given to `wide`, and the two results are interleaved again.
    ///
    /// `halves` says which half of each wide result to keep, for the even and the odd lanes: 0 for
    /// the low half and 1 for the high.
    pub(super) fn in_wider_lanes(
        &mut self,
        signed: bool,
        operands: [Value; 2],
        halves: [u32; 2],
        wide: impl Fn(&mut Self, Value, Value) -> Value,
    ) -> Value {
        let ty = self.ty(operands[0]);
        let bits = ty.bits();
        let pairs = ty.regrouped(2 * ty.bits());
        let [even, odd] = [false, true].map(|is_odd| {
            let [a, b] = operands.map(|value| {
                if let Some(word) = self.function.constant(value).filter(|_| !signed) {
                    return self.constant(pairs, word);
                }
                let both = self.bitcast(value, pairs);
                match (is_odd, signed) {
                    (true, _) => self.shift_right(both, signed, bits),
                    (false, false) => self.keep_bits(both, (1 << bits) - 1),
                    (false, true) => {
                        let raised = self.shift_left(both, bits);
                        self.shift_right(raised, true, bits)
                    }
                }
            });
            let result = wide(self, a, b);
            self.bitcast(result, pairs.regrouped(bits))
        });
        let both = self.alternate(even, odd, halves);
        self.bitcast(both, ty)
    }

    /// Shifts pairs of bytes, and clears the bits that crossed from one byte to the other.
    fn shift_bytes(&mut self, op: Arith, a: Value, amount: Value) -> Value {
        let ty = self.ty(a);
        let kept = match self.function.constant(amount) {
            Some(amount) => {
                self.constant(ty, if op == Arith::Shl { 0xff << amount } else { 0xff >> amount })
            }
            None => {
                let all = self.constant(ty.with_lanes(0), 0xff);
                let kept = self.arith(op, false, &[all, amount]);
                self.splat(kept, ty.lanes)
            }
        };
        let pairs = self.bitcast(a, ty.regrouped(16));
        let shifted = self.arith(op, false, &[pairs, amount]);
        let shifted = self.bitcast(shifted, ty);
        self.and(shifted, kept)
    }

    /// Multiplies the even bytes and then the odd ones, in lanes of 16 bits.
    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let [a, b] = [a, b].map(|value| self.bitcast(value, ty.regrouped(16)));
        let even = self.mul(a, b);
        let (odd_a, odd_b) = (self.shift_right(a, false, 8), self.keep_bits(b, 0xff00));
        let (even, odd) = (self.keep_bits(even, 0x00ff), self.mul(odd_a, odd_b));
        let both = self.or(even, odd);
        self.bitcast(both, ty)
    }

    /// Returns the full 64-bit products of 32-bit halves of two vectors' lanes. Each vector comes
    /// with the half to take: 0 for the low and 1 for the high.
    fn multiply_halves(&mut self, signed: bool, halves: [(Value, u32); 2]) -> Value {
        let operands = halves.map(|(value, half)| self.shift_right(value, false, 32 * half));
        self.pure(Op::MulLow { signed }, self.ty(operands[0]), &operands)
    }

    /// Multiplies 64-bit lanes, using three products of their 32-bit halves.
    fn multiply_words(&mut self, a: Value, b: Value) -> Value {
        let [low, left, right] =
            [(0, 0), (1, 0), (0, 1)].map(|(i, j)| self.multiply_halves(false, [(a, i), (b, j)]));
        let middle = self.add(left, right);
        let middle = self.shift_left(middle, 32);
        self.add(low, middle)
    }

    /// Returns the high half of the double-width product of each pair of lanes.
    fn high_product(&mut self, signed: bool, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        match ty.bits() {
            8 | 16 => self.in_wider_lanes(signed, [a, b], [1, 1], Self::mul),
            32 => {
                let [a, b] = [a, b].map(|value| self.bitcast(value, ty.regrouped(64)));
                let [even, odd] = [0, 1].map(|half| {
                    let product = self.multiply_halves(signed, [(a, half), (b, half)]);
                    self.bitcast(product, self.ty(a).regrouped(32))
                });
                let both = self.alternate(even, odd, [1, 1]);
                self.bitcast(both, ty)
            }
            // Long multiplication in digits of 32 bits.
            64 if self.machine.is_wide() && !signed => {
                let [low, left, right, high] = [(0, 0), (1, 0), (0, 1), (1, 1)]
                    .map(|(i, j)| self.multiply_halves(false, [(a, i), (b, j)]));
                let carry = self.shift_right(low, false, 32);
                let left = self.add(left, carry);
                let left_digit = self.keep_bits(left, u32::MAX.into());
                let right = self.add(right, left_digit);
                [left, right].into_iter().fold(high, |sum, middle| {
                    let carry = self.shift_right(middle, false, 32);
                    self.add(sum, carry)
                })
            }
            _ => self
                .by_lane(ty, [a, b], |builder, both| builder.arith(Arith::MulHigh, signed, &both)),
        }
    }

    /// A multiply-add with one rounding, on a processor that has none.
    ///
    /// The product of two `f32` is exact in an `f64`. The sum is then rounded to odd: if it is not
    /// exact, its last bit is set. That keeps the second rounding, to `f32`, from going the wrong
    /// way (Boldo and Melquiond, 2008). An `f64` has no wider type, and takes a library call.
    fn emulate_mul_add(&mut self, operands: [Value; 3]) -> Value {
        let ty = self.ty(operands[0]);
        if ty.lane == Type::F64 {
            return self
                .by_lane(ty, operands, |builder, all| builder.arith(Arith::MulAdd, false, &all));
        }
        let wide = Ty::new(Type::F64, ty.lanes.min(self.machine.lanes(64)));
        let halves = (0..ty.lanes / wide.lanes).map(|half| {
            let [a, b, c] = operands.map(|value| {
                let half = self.slice(value, half * wide.lanes, wide.lanes);
                self.pure(Op::FloatResize, wide, &[half])
            });
            let product = self.mul(a, b);
            let odd = self.add_rounding_to_odd(product, c);
            self.pure(Op::FloatResize, ty.with_lanes(wide.lanes), &[odd])
        });
        let halves: Vec<Value> = halves.collect();
        self.concat_all(&halves)
    }

    /// Adds vectors of `f64`. An inexact sum is rounded to the neighbour whose last bit is set.
    fn add_rounding_to_odd(&mut self, a: Value, b: Value) -> Value {
        let ty = self.ty(a);
        let sum = self.add(a, b);
        // Knuth's two-sum gives the exact error. It is NaN if the sum is not finite.
        let from_b = self.sub(sum, a);
        let from_a = self.sub(sum, from_b);
        let (lost_of_a, lost_of_b) = (self.sub(a, from_a), self.sub(b, from_b));
        let error = self.add(lost_of_a, lost_of_b);
        // The error's sign relative to the sum's says whether the magnitude was rounded up or down.
        let towards_exact = self.mul(error, sum);
        let zero = self.float(ty, 0.0);
        let masks = [self.less(towards_exact, zero), self.less(zero, towards_exact)];
        let [went_up, went_down] = masks.map(|mask| self.bitcast(mask, ty.as_int()));
        let bits = self.bitcast(sum, ty.as_int());
        let is_inexact = self.or(went_up, went_down);
        let truncated = self.add(bits, went_up);
        let last_bit = self.keep_bits(is_inexact, 1);
        let odd = self.or(truncated, last_bit);
        self.bitcast(odd, ty)
    }
}
