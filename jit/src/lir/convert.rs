//! Conversions between types. Each keeps the number of lanes, so both sides must fit a register.

use super::builder::Builder;
use super::function::Value;
use super::op::{Narrowing, Op};
use super::ty::Ty;
use crate::Type;
use crate::ir::Range;
use crate::scalar::Arith;

impl Builder {
    /// Extends integers or mask lanes to `bits`, which is at least their width.
    pub(crate) fn extend(&mut self, value: Value, signed: bool, bits: u32) -> Value {
        let from = self.ty(value);
        match self.function.constant(value) {
            _ if from.bits() == bits => value,
            Some(word) if !signed => self.constant(from.with_bits(bits), word),
            _ => self.pure(Op::Extend { signed }, from.with_bits(bits), &[value]),
        }
    }

    /// Narrows integers or mask lanes to `bits`, in several steps if the target can only halve a
    /// width.
    pub(crate) fn narrow(&mut self, value: Value, how: Narrowing, bits: u32) -> Value {
        let from = self.ty(value);
        if from.bits() == bits {
            value
        } else if !from.is_vector() || self.machine.is_avx512() {
            self.pure(Op::Narrow(how), from.with_bits(bits), &[value])
        } else if from.bits() > 2 * bits {
            let wider = self.narrow(value, how.on_the_way(), 2 * bits);
            self.narrow(wider, how, bits)
        } else {
            self.halve(&[value], how)
        }
    }

    /// Narrows one vector, or two whole registers into one, to half the width.
    pub(crate) fn halve(&mut self, vectors: &[Value], how: Narrowing) -> Value {
        let from = self.ty(vectors[0]);
        let to = from.with_bits(from.bits() / 2).with_lanes(from.lanes * vectors.len() as u32);
        let can_shuffle =
            self.machine.is_avx512() && (to.bits() > 8 || self.machine.has_byte_permutes);
        if from.is_mask {
            // Every bit of a mask's lane is the same, so either half will do.
            self.pure(Op::Narrow(Narrowing::SaturateSigned), to, vectors)
        } else if how != Narrowing::Wrap {
            self.pure(Op::Narrow(how), to, vectors)
        } else if to.bits() == 32 || can_shuffle {
            let both =
                [0, vectors.len() - 1].map(|i| self.bitcast(vectors[i], from.regrouped(to.bits())));
            let pick = |lane: u32| Some(((lane / from.lanes) as u8, (lane % from.lanes * 2) as u8));
            self.shuffle(both, &Vec::from_iter((0..to.lanes).map(pick)))
        } else {
            let low_half = to.truncate(u64::MAX);
            let halves = Vec::from_iter(vectors.iter().map(|&wide| self.keep_bits(wide, low_half)));
            self.pure(Op::Narrow(Narrowing::SaturateUnsigned), to, &halves)
        }
    }

    /// Converts `value` as Rust's `as` does. `range` bounds the value, which may allow a cheaper
    /// sequence. A float can be converted only to a type of 32 bits or more.
    pub(crate) fn convert(
        &mut self,
        value: Value,
        (from, range): (Type, Range),
        to: Type,
    ) -> Value {
        let result = Ty::new(to, self.ty(value).lanes);
        match (from.is_float(), to.is_float()) {
            (true, true) => self.pure(Op::FloatResize, result, &[value]),
            (true, false) => self.float_to_int(value, range, to),
            (false, true) => {
                let bits = from.bits().max(32);
                let is_signed = range.fits(Type::int(bits, true));
                let whole = self.extend(value, from.is_signed(), bits);
                self.int_to_float(whole, is_signed, result)
            }
            _ if to.bits() < from.bits() => self.narrow(value, Narrowing::Wrap, to.bits()),
            // A value that is never negative is zero-extended, which unlike sign extension is often
            // free.
            _ => self.extend(value, from.is_signed() && range.ints().0 < 0, to.bits()),
        }
    }

    fn int_to_float(&mut self, value: Value, signed: bool, to: Ty) -> Value {
        let from = self.ty(value);
        if self.machine.has_conversion(Type::int(from.bits(), signed), to.lane, to.is_vector()) {
            return self.pure(Op::IntToFloat { signed }, to, &[value]);
        }
        match (from.bits(), to.lane) {
            (32, _) if !to.is_vector() || to.lane == Type::F64 => {
                let word = self.extend(value, signed, 64);
                self.int_to_float(word, true, to)
            }
            // Both halves convert exactly, so only their sum is rounded.
            (32, _) => {
                let halves = [self.shift_right(value, false, 16), self.keep_bits(value, 0xffff)];
                let [high, low] = halves.map(|half| self.int_to_float(half, true, to));
                let unit = self.float(to, 65_536.0);
                self.arith(Arith::MulAdd, false, &[high, unit, low])
            }
            (_, Type::F64) if to.is_vector() => self.words_to_doubles(value, signed),
            _ if to.is_vector() => self.by_lane(to, [value], |builder, [lane]| {
                builder.int_to_float(lane, signed, to.with_lanes(0))
            }),
            // An unsigned word with its top bit set is halved, converted as signed, and doubled.
            // Its last bit is ORed into the half, so that the result is rounded correctly.
            _ => {
                let half = self.shift_right(value, false, 1);
                let last_bit = self.keep_bits(value, 1);
                let half = self.or(half, last_bit);
                let zero = self.word(0);
                let [plain, half] = [value, half].map(|word| self.int_to_float(word, true, to));
                let is_large = self.less(value, zero);
                let doubled = self.add(half, half);
                self.select(is_large, doubled, plain)
            }
        }
    }

    /// Converts 64-bit integer lanes to `f64` without a conversion instruction. Each 32-bit half is
    /// put in the mantissa of a large power of two, and those powers are then subtracted.
    fn words_to_doubles(&mut self, value: Value, signed: bool) -> Value {
        let ty = self.ty(value);
        let [low_unit, high_unit] = [52, 84].map(|power| 2_f64.powi(power));
        let floats = Ty::new(Type::F64, ty.lanes);
        let bias = u64::from(signed) << 31;
        let halves = [
            (self.keep_bits(value, u32::MAX.into()), low_unit.to_bits()),
            (self.shift_right(value, false, 32), high_unit.to_bits() | bias),
        ];
        let [low, high] = halves.map(|(half, bits)| {
            let bits = self.constant(ty, bits);
            let raised = self.xor(half, bits);
            self.bitcast(raised, floats)
        });
        let excess = self.float(floats, high_unit + (bias << 32) as f64 + low_unit);
        let high = self.sub(high, excess);
        self.add(high, low)
    }

    fn float_to_int(&mut self, value: Value, range: Range, to: Type) -> Value {
        let from = self.ty(value);
        let signed_twin = Type::int(to.bits(), true);
        let result = Ty::new(to, from.lanes);
        if !self.machine.has_conversion(signed_twin, from.lane, from.is_vector()) {
            return self
                .by_lane(result, [value], |builder, [lane]| builder.float_to_int(lane, range, to));
        }
        let fits = range.fits(to) && range.fits(signed_twin);
        let truncates = self.machine.is_wide()
            || (self.machine.is_x86() && from.is_vector() && (fits || to.is_signed()));
        if !truncates {
            let op = Op::FloatToInt { signed: to.is_signed(), saturates: true };
            self.pure(op, result, &[value])
        } else if fits {
            self.truncate(value, true, result)
        } else if to.is_signed() {
            self.saturate_signed(value, result, range == Range::AnyFloat)
        } else {
            self.saturate_unsigned(value, result)
        }
    }

    /// Converts floats to integers with the target's own instruction. On x86 that does not
    /// saturate.
    pub(super) fn truncate(&mut self, value: Value, signed: bool, to: Ty) -> Value {
        let saturates = !self.machine.is_x86();
        self.pure(Op::FloatToInt { signed, saturates }, to, &[value])
    }

    /// Whether `value` is at least 2 to the `power`, as a condition on values of the type `result`.
    fn reaches(&mut self, value: Value, power: u32, result: Ty) -> Value {
        let limit = self.float(self.ty(value), 2_f64.powi(power as i32));
        let reaches = self.at_most(limit, value);
        self.resize_mask(reaches, result.bits())
    }

    /// Converts a mask to one that selects among lanes of `bits`. A scalar bool is returned
    /// unchanged.
    pub(crate) fn resize_mask(&mut self, mask: Value, bits: u32) -> Value {
        match self.ty(mask) {
            ty if !ty.is_vector() => mask,
            ty if ty.bits() < bits => self.extend(mask, true, bits),
            _ => self.narrow(mask, Narrowing::SaturateSigned, bits),
        }
    }

    /// Converts floats to signed integers as Rust's `as` does, by correcting x86's conversion.
    fn saturate_signed(&mut self, value: Value, to: Ty, may_be_nan: bool) -> Value {
        let whole = self.truncate(value, true, to);
        let is_large = self.reaches(value, to.bits() - 1, to);
        let clamped = if to.is_vector() && !self.machine.is_avx512() {
            // A value that is too large was converted to the least integer, whose complement is the
            // greatest.
            let ones = self.bitcast(is_large, to);
            self.xor(whole, ones)
        } else {
            let greatest = self.constant(to, to.truncate(u64::MAX) >> 1);
            self.select(is_large, greatest, whole)
        };
        if !may_be_nan {
            return clamped;
        }
        let is_number = self.equal(value, value);
        let zero = self.constant(to, 0);
        let is_number = self.resize_mask(is_number, to.bits());
        self.select(is_number, clamped, zero)
    }

    /// Converts floats to unsigned integers as Rust's `as` does, by correcting x86's conversion.
    fn saturate_unsigned(&mut self, value: Value, to: Ty) -> Value {
        let from = self.ty(value);
        let top_bit = to.bits() - 1;
        // In this order of operands, a NaN becomes 0 too.
        let zero = self.float(from, 0.0);
        let value = self.arith(Arith::Max, false, &[value, zero]);
        if self.machine.is_avx512() {
            return self.truncate(value, false, to);
        }
        // For the upper half of the unsigned range, the signed conversion gives just the top bit.
        // Converting `value - half` supplies the other bits.
        let half = self.float(from, 2_f64.powi(top_bit as i32));
        let excess = self.sub(value, half);
        let [small, rest] = [value, excess].map(|value| self.truncate(value, true, to));
        let large = self.or(small, rest);
        let greatest = self.constant(to, u64::MAX);
        let [is_large, is_too_large] =
            [top_bit, to.bits()].map(|power| self.reaches(value, power, to));
        let whole = self.select(is_large, large, small);
        self.select(is_too_large, greatest, whole)
    }
}

impl Narrowing {
    /// The kind of narrowing to use for every step but the last, when narrowing takes several.
    pub(crate) fn on_the_way(self) -> Self {
        if self == Self::Wrap { self } else { Self::SaturateSigned }
    }
}
