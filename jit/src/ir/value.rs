//! Constructors of values. Every rewrite here keeps the result bit for bit.

use smallvec::SmallVec;

use super::node::{Key, Operands};
use super::{Graph, Id, Op};
use crate::Type;
use crate::scalar::{Arith, Scalar};

/// Remainders and quotients by powers of two up to this become indices, whose pattern across a
/// vector can be worked out at compile time.
const MAX_PERIOD: i64 = 16;

/// Whether the low bits of the result depend only on the low bits of the operands.
fn is_modular(op: Arith) -> bool {
    matches!(
        op,
        Arith::Add | Arith::Sub | Arith::Mul | Arith::Neg | Arith::And | Arith::Or | Arith::Xor
    )
}

impl Graph {
    pub(crate) fn constant(&mut self, value: Scalar) -> Id {
        self.node(Op::Const(value.word), value.ty, &[])
    }

    /// The constant `value`, converted to the type `ty`.
    pub(crate) fn number(&mut self, ty: Type, value: i128) -> Id {
        self.constant(Scalar::from_int(Type::I64, value).cast(ty))
    }

    pub(crate) fn as_const(&self, id: Id) -> Option<Scalar> {
        if let Op::Const(word) = self[id].op {
            Some(Scalar { ty: self[id].ty, word })
        } else {
            None
        }
    }

    pub(crate) fn as_bool(&self, id: Id) -> Option<bool> {
        self.as_const(id).map(|value| value.word != 0)
    }

    pub(crate) fn cast(&mut self, value: Id, ty: Type) -> Id {
        self.arith(Arith::Cast, ty, &[value])
    }

    /// An operation whose result has the type of its operands.
    pub(crate) fn binary(&mut self, op: Arith, a: Id, b: Id) -> Id {
        self.arith(op, self[a].ty, &[a, b])
    }

    pub(crate) fn select(&mut self, condition: Id, if_true: Id, if_false: Id) -> Id {
        self.arith(Arith::Select, self[if_true].ty, &[condition, if_true, if_false])
    }

    /// One step of a reduction by `op`, which leaves `total` as it is unless `predicate` holds. A
    /// multiply-add has two `terms`, and any other operation one.
    pub(crate) fn accumulate(&mut self, op: Arith, total: Id, terms: &[Id], predicate: Id) -> Id {
        let next = match *terms {
            [a, b] => self.arith(op, self[total].ty, &[a, b, total]),
            _ => self.binary(op, total, terms[0]),
        };
        self.select(predicate, next, total)
    }

    /// The conjunction of `conditions`, which is true if there are none.
    pub(crate) fn all(&mut self, conditions: impl IntoIterator<Item = Id>) -> Id {
        let always = self.number(Type::Bool, 1);
        conditions
            .into_iter()
            .fold(always, |all, condition| self.binary(Arith::And, all, condition))
    }

    /// The two values between which `id` is the distance, if it is written as `absd` writes that.
    pub(crate) fn distance_between(&self, id: Id) -> Option<[Id; 2]> {
        let (Op::Arith(Arith::Sub), &[greater, less]) = (self[id].op, &self[id].operands[..])
        else {
            return None;
        };
        let (greater, less) = (&self[greater], &self[less]);
        let are_ends = (greater.op, less.op) == (Op::Arith(Arith::Max), Op::Arith(Arith::Min));
        (are_ends && greater.operands == less.operands)
            .then(|| [less.operands[0], less.operands[1]])
    }

    /// The negation of `condition`.
    pub(crate) fn not(&mut self, condition: Id) -> Id {
        match self[condition].op {
            Op::Arith(Arith::Not) => self[condition].operands[0],
            _ => self.arith(Arith::Not, Type::Bool, &[condition]),
        }
    }

    /// An operation on values with a result of type `ty`, constant-folded and simplified.
    pub(crate) fn arith(&mut self, op: Arith, ty: Type, operands: &[Id]) -> Id {
        self.intern(Key::new(Op::Arith(op), ty, operands), |graph| {
            let constants: Option<SmallVec<Scalar, 3>> =
                operands.iter().map(|&operand| graph.as_const(operand)).collect();
            match (constants, op) {
                (Some(constants), _) => Some(graph.constant(op.apply(ty, &constants))),
                (None, Arith::Cast) => graph.simplify_cast(operands[0], ty),
                (None, Arith::Select) if operands[1] == operands[2] => Some(operands[1]),
                (None, Arith::Select) if let Some(extreme) = graph.as_extreme(operands) => {
                    Some(extreme)
                }
                (None, _) if op.is_choice() => {
                    graph.as_bool(operands[0]).map(|holds| operands[if holds { 1 } else { 2 }])
                }
                _ => (graph.identity(op, ty, operands))
                    .or_else(|| graph.through_indices(op, operands))
                    .or_else(|| graph.narrow_operation(op, ty, operands))
                    .or_else(|| graph.high_product(op, ty, operands))
                    .or_else(|| graph.expand(op, ty, operands)),
            }
        })
    }

    /// Turns a select of the lesser or the greater of two values into a `Min` or a `Max`.
    fn as_extreme(&mut self, select: &[Id]) -> Option<Id> {
        let test = Some(&self[select[0]]).filter(|test| test.op == Op::Arith(Arith::Lt))?;
        let op = match test.operands[..] {
            [a, b] if [a, b] == select[1..] => Arith::Min,
            [a, b] if [b, a] == select[1..] => Arith::Max,
            _ => return None,
        };
        Some(self.binary(op, select[1], select[2]))
    }

    /// Applies algebraic identities such as `a + 0 = a`, and moves the constant of a commutative
    /// operation to the right.
    fn identity(&mut self, op: Arith, ty: Type, operands: &[Id]) -> Option<Id> {
        let &[a, b] = operands else { return None };
        let commutes = is_modular(op) && op != Arith::Sub
            || (ty.is_int() && matches!(op, Arith::Min | Arith::Max));
        if commutes && self.as_const(a).is_some() {
            return Some(self.binary(op, b, a));
        }
        let ((a_low, a_high), (b_low, b_high)) = (self[a].range.ints(), self[b].range.ints());
        match (op, self.as_const(b)) {
            (Arith::Eq, _) if self[a].ty == Type::Bool => {
                let differ = self.binary(Arith::Xor, a, b);
                Some(self.arith(Arith::Not, ty, &[differ]))
            }
            (Arith::Min, _) if ty.is_int() && (a_high <= b_low || b_high <= a_low) => {
                Some(if a_high <= b_low { a } else { b })
            }
            (Arith::Max, _) if ty.is_int() && (a_high <= b_low || b_high <= a_low) => {
                Some(if a_high <= b_low { b } else { a })
            }
            (Arith::Mul | Arith::Div, Some(one)) if one.cast(Type::F64).float() == 1.0 => Some(a),
            (Arith::Div, Some(divisor)) if ty.is_float() => {
                // Only a power of two has an exact inverse.
                let inverse = Scalar::from_float(ty, divisor.float().recip());
                let is_exact = divisor.float().to_bits() << 12 == 0
                    && inverse.float() * divisor.float() == 1.0;
                let inverse = is_exact.then(|| self.constant(inverse))?;
                Some(self.binary(Arith::Mul, a, inverse))
            }
            (_, Some(constant)) if !constant.ty.is_float() => match (op, constant.word) {
                (Arith::Add | Arith::Sub | Arith::Or | Arith::Xor | Arith::Shl | Arith::Shr, 0) => {
                    Some(a)
                }
                (Arith::Mul | Arith::And | Arith::Div | Arith::Rem, 0) => Some(b),
                (Arith::And, 1) if ty == Type::Bool => Some(a),
                (Arith::Or, 1) if ty == Type::Bool => Some(b),
                _ => None,
            },
            _ => None,
        }
    }

    /// The index that an `i32` value is known to equal.
    pub(crate) fn exact_index(&mut self, value: Id) -> Option<Id> {
        let node = &self[value];
        match node.op {
            _ if node.ty != Type::I32 => None,
            Op::Const(_) => Some(self.widen(value)),
            Op::Arith(Arith::Cast) => Some(node.operands[0])
                .filter(|&index| self[index].is_index() && self[index].range.fits(Type::I32)),
            _ => None,
        }
    }

    /// Rewrites `i32` arithmetic and comparisons on coordinates as operations on indices, where
    /// they cannot wrap. The passes can then analyse them as functions of the loop counters.
    fn through_indices(&mut self, op: Arith, operands: &[Id]) -> Option<Id> {
        let &[a, b] = operands else { return None };
        if op.is_comparison() {
            let exact = [a, b].map(|operand| self.exact_index(operand));
            let widened = |graph: &mut Self, side: usize| {
                exact[side]
                    .or_else(|| graph.is_fixed(operands[side]).then(|| graph.widen(operands[side])))
            };
            exact.iter().flatten().find(|&&index| self.as_int(index).is_none())?;
            let (a, b) = (widened(self, 0)?, widened(self, 1)?);
            let difference = self.sum((op == Arith::Lt).into(), &[(a, 1), (b, -1)]);
            let below = self.at_most_zero(difference, false);
            let above = (op == Arith::Eq).then(|| self.at_most(b, a));
            return Some(self.all([below].into_iter().chain(above)));
        }
        let (a, b) = (self.exact_index(a)?, self.exact_index(b)?);
        let is_period =
            self.as_int(b).is_some_and(|b| (2..=MAX_PERIOD).contains(&b) && b.count_ones() == 1);
        let index = match op {
            Arith::Add => self.add(a, b),
            Arith::Sub => self.sub(a, b),
            Arith::Div | Arith::Rem if is_period => self.index_op(op, a, b),
            _ => return None,
        };
        self[index].range.fits(Type::I32).then(|| self.cast(index, Type::I32))
    }

    /// Computes a new node's [`natural_bits`](super::Node::natural_bits).
    pub(super) fn natural_bits(&self, key: &Key) -> u32 {
        let operands = || key.operands.iter().map(|&operand| &self[operand]);
        match key.op {
            Op::Const(_) => 8,
            Op::Arith(Arith::Cast)
                if operands().all(|from| from.ty.is_int() && !from.is_index()) =>
            {
                operands().map(|from| from.ty.bits()).fold(key.ty.bits(), u32::min)
            }
            // Multiplying bytes is slower than multiplying 16-bit integers.
            Op::Arith(op) if is_modular(op) => operands()
                .map(|operand| operand.natural_bits)
                .fold(if op == Arith::Mul { 16 } else { 8 }, u32::max)
                .min(key.ty.bits()),
            _ => key.ty.bits(),
        }
    }

    /// Does an operation on widened operands in a narrower type, if the operands and the result fit
    /// that type.
    fn narrow_operation(&mut self, op: Arith, ty: Type, operands: &[Id]) -> Option<Id> {
        let wide = self[operands[0]].ty;
        let needed = operands.iter().map(|&operand| self[operand].natural_bits).max()?;
        let needs_all_bits = matches!(op, Arith::Not | Arith::Reinterpret | Arith::Lerp);
        if !wide.is_int() || needed >= wide.bits() || needs_all_bits {
            return None;
        }
        let is_comparison = ty == Type::Bool;
        let result = self.range_of(&Key::new(Op::Arith(op), ty, operands));
        let candidates =
            [8, 16, 32].into_iter().filter(|bits| (needed..wide.bits()).contains(bits));
        let narrow = candidates
            .flat_map(|bits| [false, true].map(|signed| Type::int(bits, signed)))
            .find(|&narrow| {
                let shifts = matches!(op, Arith::Shl | Arith::Shr);
                let amount = self[operands[operands.len() - 1]].range.ints();
                // An operand that wrapped would hide the result's range from bounds inference. Only
                // a mask's result has a range of its own.
                result.fits(narrow)
                    && (op == Arith::And
                        || operands.iter().all(|&operand| self[operand].range.fits(narrow)))
                    && (!shifts || (amount.0 >= 0 && amount.1 < narrow.bits().into()))
                    && (narrow.bits() > 8
                        || !(shifts || matches!(op, Arith::Mul | Arith::Div | Arith::Rem)))
                    && !matches!(op, Arith::SaturatingAdd | Arith::SaturatingSub | Arith::MulHigh)
            })?;
        let operands: Operands =
            operands.iter().map(|&operand| self.cast(operand, narrow)).collect();
        let result = self.arith(op, if is_comparison { ty } else { narrow }, &operands);
        Some(self.cast(result, ty))
    }

    /// Takes `(a * b) >> shift` from the upper half of a product of half the width, if both factors
    /// fit that width and the shift drops all of the lower half.
    fn high_product(&mut self, op: Arith, ty: Type, operands: &[Id]) -> Option<Id> {
        let (Arith::Shr, &[product, shift], 32..) = (op, operands, ty.bits()) else { return None };
        let half = ty.bits() / 2;
        let factors = self[product].operands.clone();
        let rest = self.as_const(shift)?.int() - i128::from(half);
        if self[product].op != Op::Arith(Arith::Mul)
            || !self.never_wraps(product)
            || !(0..half.into()).contains(&rest)
        {
            return None;
        }
        let fits = |narrow: &Type| factors.iter().all(|&factor| self[factor].range.fits(*narrow));
        let narrow = [false, true].map(|signed| Type::int(half, signed)).into_iter().find(fits)?;
        let [a, b] = [factors[0], factors[1]].map(|factor| self.cast(factor, narrow));
        let high = self.binary(Arith::MulHigh, a, b);
        let rest = self.number(narrow, rest);
        let shifted = self.binary(Arith::Shr, high, rest);
        Some(self.cast(shifted, ty))
    }

    /// Expands averages and saturating arithmetic into plain operations, for the types that
    /// processors have no instruction for.
    fn expand(&mut self, op: Arith, ty: Type, operands: &[Id]) -> Option<Id> {
        let &[a, b] = operands else { return None };
        let (least, greatest) = ty.is_int().then(|| ty.int_range())?;
        match op {
            Arith::Average if ty.is_signed() || ty.bits() > 16 => {
                let (sum, one) = (self.binary(Arith::Add, a, b), self.number(ty, 1));
                let ((a_low, a_high), (b_low, b_high)) =
                    (self[a].range.ints(), self[b].range.ints());
                if a_low + b_low >= least && a_high + b_high < greatest {
                    let rounded = self.binary(Arith::Add, sum, one);
                    return Some(self.binary(Arith::Shr, rounded, one));
                }
                let either = self.binary(Arith::Or, a, b);
                let differ = self.binary(Arith::Xor, a, b);
                let half = self.binary(Arith::Shr, differ, one);
                Some(self.binary(Arith::Sub, either, half))
            }
            Arith::SaturatingAdd | Arith::SaturatingSub if ty.bits() > 16 => {
                // Clamp `a` to the values from which the plain operation does not wrap.
                let (plain, inverse) = if op == Arith::SaturatingAdd {
                    (Arith::Add, Arith::Sub)
                } else {
                    (Arith::Sub, Arith::Add)
                };
                let zero = self.number(ty, 0);
                let (positive, negative) =
                    (self.binary(Arith::Max, b, zero), self.binary(Arith::Min, b, zero));
                let (down, up) = if op == Arith::SaturatingAdd {
                    (negative, positive)
                } else {
                    (positive, negative)
                };
                let [low, high] = [(least, down), (greatest, up)].map(|(end, step)| {
                    let end = self.constant(Scalar::from_int(ty, end));
                    self.binary(inverse, end, step)
                });
                let clamped = self.binary(Arith::Max, a, low);
                let clamped = self.binary(Arith::Min, clamped, high);
                Some(self.binary(plain, clamped, b))
            }
            _ => None,
        }
    }

    /// Removes a cast, moves it into its operand, or expands it into simpler operations. Returns
    /// `None` if it should stay as it is.
    fn simplify_cast(&mut self, value: Id, to: Type) -> Option<Id> {
        let node = self[value].clone();
        if node.is_index() {
            return self.as_int(value).map(|value| self.number(to, value.into()));
        }
        match (node.ty, node.op) {
            (from, _) if from == to => Some(value),
            (from, _) if to == Type::Bool => {
                let zero = self.number(from, 0);
                let is_zero = self.arith(Arith::Eq, to, &[value, zero]);
                Some(self.arith(Arith::Not, to, &[is_zero]))
            }
            (Type::Bool, _) => {
                let [one, zero] = [1, 0].map(|number| self.number(to, number));
                Some(self.select(value, one, zero))
            }
            (from, _) if from.is_float() && to.is_int() && to.bits() < 32 => {
                Some(self.float_to_narrow(value, to))
            }
            (from, Op::Arith(Arith::Cast)) if from.is_int() => {
                let inner = &self[node.operands[0]];
                let keeps_value =
                    inner.range.fits(from) || (to.is_int() && to.bits() <= from.bits());
                (inner.ty.is_int() && !inner.is_index() && keeps_value)
                    .then(|| self.cast(node.operands[0], to))
            }
            (from, Op::Arith(op))
                if from.is_int()
                    && to.is_int()
                    && is_modular(op)
                    && (node.natural_bits..from.bits()).contains(&to.bits()) =>
            {
                let operands: Operands =
                    node.operands.iter().map(|&operand| self.cast(operand, to)).collect();
                Some(self.arith(op, to, &operands))
            }
            _ => None,
        }
    }

    /// Converts a float to an integer of 8 or 16 bits. Processors convert only to 32 bits or more,
    /// so the value is first clamped to the narrow type's range.
    fn float_to_narrow(&mut self, value: Id, to: Type) -> Id {
        let from = self[value].ty;
        let mut clamped = value;
        if !self[value].range.fits(to) {
            let [low, high, zero] =
                [to.int_range().0, to.int_range().1, 0].map(|end| self.number(from, end));
            if to.is_signed() {
                let is_number = self.arith(Arith::Eq, Type::Bool, &[clamped, clamped]);
                clamped = self.select(is_number, clamped, zero);
            }
            clamped = self.binary(Arith::Max, clamped, low);
            clamped = self.binary(Arith::Min, clamped, high);
        }
        let whole = self.cast(clamped, Type::I32);
        self.cast(whole, to)
    }
}
