//! Indices that differ from lane to lane, as a scalar plus a vector of small integers.
//!
//! Indices are exact and take 64 bits, which would halve the lanes of a register or worse. But
//! neighbouring lanes are close together, so the large part can stay in a scalar.

use super::{Graph, Id, LaneOffsets, Op};
use crate::Type;
use crate::scalar::Arith;

/// Offsets within this of each other leave room for a few steps of arithmetic in 32 bits.
const NARROW_SPAN: i128 = 1 << 24;

impl Graph {
    /// Splits the index `id` into a scalar base and a vector of offsets. Returns `None` if it can
    /// only be computed a lane at a time.
    pub(crate) fn lane_offsets(&mut self, id: Id) -> Option<LaneOffsets> {
        if let Some(&known) = self.offsets_cache.get(&id) {
            return known;
        }
        let found = self.find_offsets(id);
        self.offsets_cache.insert(id, found);
        found
    }

    /// The low bits of the index that `split` stands for, as a value of type `ty`.
    pub(crate) fn wrapped(&mut self, split: LaneOffsets, ty: Type) -> Id {
        // Add in an unsigned type, because the simplifier would turn `i32` arithmetic back into an
        // index.
        let unsigned = Type::int(ty.bits(), false);
        let [offsets, base] = [split.offsets, split.base].map(|part| self.cast(part, unsigned));
        let sum = self.binary(Arith::Add, offsets, base);
        self.cast(sum, ty)
    }

    /// Converts `index`, whose range must fit, to an `i32` value. It goes through the narrowest
    /// type that holds it, so that later operations know that they can be narrowed too.
    fn narrow_to_i32(&mut self, index: Id) -> Id {
        let types = [Type::U8, Type::I8, Type::U16, Type::I16, Type::U32];
        let narrowest = types.into_iter().find(|&ty| self[index].range.fits(ty));
        let narrow = self.cast(index, narrowest.unwrap_or(Type::I32));
        self.cast(narrow, Type::I32)
    }

    /// Clamps `index` to `range`, which must fit `i32`, and converts it to an `i32` value.
    pub(crate) fn clamped(&mut self, index: Id, range: (i128, i128)) -> Id {
        let clamped = self.clamp(index, range);
        self.narrow_to_i32(clamped)
    }

    /// The uncached body of [`lane_offsets`](Self::lane_offsets).
    fn find_offsets(&mut self, id: Id) -> Option<LaneOffsets> {
        let node = self[id].clone();
        let zero = self.int(0);
        let exact = |base, offsets| Some(LaneOffsets { base, offsets, is_exact: true });
        if node.lanes == 0 {
            return exact(id, self.number(Type::I32, 0));
        }
        if let Some((uniform, constants)) = self.pattern(id) {
            let base = self.offset(uniform, *constants.iter().min()?);
            let above = self.sub(id, base);
            if self[above].range.fits(Type::I32) {
                return exact(base, self.narrow_to_i32(above));
            }
        }
        match (node.op, &node.operands[..]) {
            (Op::Widen, &[value]) => exact(zero, value),
            (Op::Sum(constant), terms) => {
                let mut sum = exact(self.int(constant), self.number(Type::I32, 0))?;
                for (&term, &scale) in terms.iter().zip(&node.coefficients) {
                    let term = self.lane_offsets(term)?;
                    let scale = self.int(scale);
                    let term = self.scale_offsets(term, scale);
                    let offsets = self.binary(Arith::Add, sum.offsets, term.offsets);
                    let is_exact = self.never_wraps_i32(Arith::Add, [sum.offsets, term.offsets]);
                    let is_exact = is_exact && sum.is_exact && term.is_exact;
                    sum = LaneOffsets { base: self.add(sum.base, term.base), offsets, is_exact };
                }
                Some(sum)
            }
            (Op::Index(Arith::Mul), &[a, b]) if self[a].lanes == 0 || self[b].lanes == 0 => {
                let (vector, scale) = if self[b].lanes == 0 { (a, b) } else { (b, a) };
                let vector = self.lane_offsets(vector)?;
                Some(self.scale_offsets(vector, scale))
            }
            (Op::Index(op @ (Arith::Div | Arith::Rem)), &[a, b]) if self[b].lanes == 0 => {
                self.divide_offsets(op, a, b).or_else(|| self.in_32_bits(op, &[a, b]))
            }
            (Op::Index(op @ (Arith::Min | Arith::Max)), &[a, b]) => {
                self.min_max_offsets(op, a, b).or_else(|| self.in_32_bits(op, &[a, b]))
            }
            (Op::Index(op), operands) => self.in_32_bits(op, operands),
            _ => None,
        }
    }

    /// Whether an operation on these `i32` values never wraps.
    fn never_wraps_i32(&self, op: Arith, operands: [Id; 2]) -> bool {
        let [(a_low, a_high), (b_low, b_high)] = operands.map(|value| self[value].range.ints());
        [(a_low, b_low), (a_low, b_high), (a_high, b_low), (a_high, b_high)]
            .into_iter()
            .all(|(a, b)| i32::try_from(op.on_ints(Type::I32, a, b)).is_ok())
    }

    /// Multiplies a split index by the scalar index `scale`.
    fn scale_offsets(&mut self, vector: LaneOffsets, scale: Id) -> LaneOffsets {
        let factor = self.cast(scale, Type::I32);
        let is_uniform = self.as_const(vector.offsets).is_some_and(|offset| offset.word == 0);
        let fits = self[scale].range.fits(Type::I32)
            && self.never_wraps_i32(Arith::Mul, [vector.offsets, factor]);
        LaneOffsets {
            base: self.mul(vector.base, scale),
            offsets: if is_uniform {
                vector.offsets
            } else {
                self.binary(Arith::Mul, vector.offsets, factor)
            },
            is_exact: vector.is_exact && (is_uniform || fits),
        }
    }

    /// The offsets of `id` and their range, if those are exact and close together.
    fn narrow_offsets(&mut self, id: Id) -> Option<(LaneOffsets, (i128, i128))> {
        let split = self.lane_offsets(id).filter(|split| split.is_exact)?;
        let (low, high) = self[split.offsets].range.ints();
        (low.abs().max(high.abs()) < NARROW_SPAN).then_some((split, (low, high)))
    }

    /// Splits the `min` or `max` of two indices.
    ///
    /// Once the bases are further apart than the offsets reach, one operand wins in every lane. So
    /// the gap between the bases can be clamped to that reach, and the rest moved into the new
    /// base.
    fn min_max_offsets(&mut self, op: Arith, a: Id, b: Id) -> Option<LaneOffsets> {
        let (a, b) = if self[a].lanes > 0 { (a, b) } else { (b, a) };
        let ((a, (a_low, a_high)), (b, (b_low, b_high))) =
            (self.narrow_offsets(a)?, self.narrow_offsets(b)?);
        let gap = self.sub(b.base, a.base);
        let reach = (a_low - b_high, a_high - b_low);
        let gap = self.clamped(gap, reach);
        let moved = self.binary(Arith::Add, b.offsets, gap);
        let far_base =
            self.offset(b.base, -(if op == Arith::Min { reach.0 } else { reach.1 }) as i64);
        Some(LaneOffsets {
            base: self.index_op(op, a.base, far_base),
            offsets: self.binary(op, a.offsets, moved),
            is_exact: true,
        })
    }

    /// Splits a quotient or remainder by a scalar divisor.
    ///
    /// `(base + offset) / d` is `base / d + (base % d + offset) / d`, and the remainder is that of
    /// the second term.
    fn divide_offsets(&mut self, op: Arith, a: Id, divisor: Id) -> Option<LaneOffsets> {
        let (a, (low, high)) =
            self.narrow_offsets(a).filter(|_| self[divisor].range.fits(Type::I32))?;
        let base = self.offset(a.base, low as i64);
        let least = self.number(Type::I32, low);
        let carried = self.index_op(Arith::Rem, base, divisor);
        let negated = self.sum(0, &[(divisor, -1)]);
        let above = self.binary(Arith::Sub, a.offsets, least);
        let magnitude = self.max(divisor, negated);
        let [above, carried, magnitude] = [above, carried, magnitude].map(|part| {
            let part = if self[part].is_index() && self[part].range.fits(Type::I32) {
                self.narrow_to_i32(part)
            } else {
                part
            };
            self.cast(part, Type::U32)
        });
        let dividend = self.binary(Arith::Add, above, carried);
        let result = self.binary(op, dividend, magnitude);
        if op == Arith::Rem {
            return Some(LaneOffsets {
                base: self.int(0),
                offsets: self.cast(result, Type::I32),
                is_exact: true,
            });
        }
        // `carried` is below the divisor, so the quotient is at most `high - low`. The `min`
        // changes no value, but gives the node a tight range.
        let most = self.number(Type::U32, high - low);
        let quotient = self.binary(Arith::Min, result, most);
        let quotient = self.cast(quotient, Type::I32);
        let sign = self.clamped(divisor, (-1, 1));
        let offsets = self.binary(Arith::Mul, quotient, sign);
        Some(LaneOffsets { base: self.index_op(op, base, divisor), offsets, is_exact: true })
    }

    /// Does the operation on complete `i32` values, with a base of 0. That is right if the operands
    /// fit, or if the result's low bits depend only on theirs.
    fn in_32_bits(&mut self, op: Arith, operands: &[Id]) -> Option<LaneOffsets> {
        let mut values = Vec::new();
        let mut all_fit = true;
        for &operand in operands {
            if self[operand].is_index() {
                all_fit &= self[operand].range.fits(Type::I32);
                let split = self.lane_offsets(operand)?;
                values.push(self.wrapped(split, Type::I32));
            } else {
                values.push(operand);
            }
        }
        let is_exact = all_fit && !matches!(op, Arith::Mul | Arith::Div);
        (all_fit || matches!(op, Arith::Mul | Arith::Select)).then(|| LaneOffsets {
            base: self.int(0),
            offsets: self.arith(op, Type::I32, &values),
            is_exact,
        })
    }
}
