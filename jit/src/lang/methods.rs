//! Operations that have no operator.

use super::expr::{ANY, Accepts, BOOL, FLOATS, INTEGERS, NUMBERS};
use super::{Expr, Kind, RDom};
use crate::scalar::{Arith, Scalar};
use crate::{Element, ErrorKind, Type};

const WIDENABLE: Accepts = (|ty| ty != Type::Bool && ty.bits() < 64, "a number of at most 32 bits");

/// `if_true` where `condition` holds, else `if_false`. A comparison of a coordinate in the
/// condition limits the reads in both arms, so `select(x.expr().lt(width), input.at(x), 0)` stays inside.
pub fn select(
    condition: impl Into<Expr>,
    if_true: impl Into<Expr>,
    if_false: impl Into<Expr>,
) -> Expr {
    let condition = condition.into();
    condition.require("select", BOOL, || {
        Expr::combine("select", ANY, &[&if_true.into(), &if_false.into()], |arms| {
            Expr::new(
                Kind::Arith(Arith::Select),
                arms[0].ty(),
                [std::slice::from_ref(&condition), arms].concat(),
            )
        })
    })
}

/// `usual` where its condition holds, as it nearly always does, and `general` elsewhere.
pub(super) fn fall_back((condition, usual): (Expr, Expr), general: Expr) -> Expr {
    Expr::new(Kind::Arith(Arith::Fallback), usual.ty(), vec![condition, usual, general])
}

/// The bits of `value` as a `ty`. One of the two types is a float, and both have the same width.
pub(super) fn reinterpret(value: &Expr, ty: Type) -> Expr {
    Expr::new(Kind::Arith(Arith::Reinterpret), ty, vec![value.clone()])
}

fn reduce(op: Arith, domain: RDom, value: Expr) -> Expr {
    value.require("an inline reduction", NUMBERS, || {
        Expr::new(Kind::Reduce(op, domain.0), value.ty(), vec![value.clone()])
    })
}

/// The sum of `value` over `domain`, in the domain's order.
pub fn sum(domain: RDom, value: impl Into<Expr>) -> Expr {
    reduce(Arith::Add, domain, value.into())
}

/// The least `value` over `domain`; over no points, the type's greatest value.
pub fn minimum(domain: RDom, value: impl Into<Expr>) -> Expr {
    reduce(Arith::Min, domain, value.into())
}

/// The greatest `value` over `domain`; over no points, the type's least value.
pub fn maximum(domain: RDom, value: impl Into<Expr>) -> Expr {
    reduce(Arith::Max, domain, value.into())
}

macro_rules! direct {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) $op:ident $accepts:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self $(, $operand: impl Into<Expr>)*) -> Self {
            Self::arith(Arith::$op, $accepts, &[self $(, &$operand.into())*])
        }
    )*};
}

impl Expr {
    direct! {
        /// `if self < other { self } else { other }`, so a NaN in either gives `other`.
        min(other) Min NUMBERS;
        /// `if self > other { self } else { other }`, so a NaN in either gives `other`.
        max(other) Max NUMBERS;
        /// The magnitude, in the same type; the least signed integer stays as it is.
        abs() Abs NUMBERS;
        /// The correctly rounded square root.
        sqrt() Sqrt FLOATS;
        /// Rounds down.
        floor() Floor FLOATS;
        /// Rounds up.
        ceil() Ceil FLOATS;
        /// Rounds to the nearest whole number, and ties to the even one.
        round() Round FLOATS;
        /// Rounds towards zero.
        trunc() Trunc FLOATS;
        /// `self * factor + addend` with one rounding. It is slow on processors without FMA.
        mul_add(factor, addend) MulAdd FLOATS;
        /// The sum, clamped to the type's range.
        saturating_add(other) SaturatingAdd INTEGERS;
        /// The difference, clamped to the type's range.
        saturating_sub(other) SaturatingSub INTEGERS;
        /// The mean, rounded up, without overflow.
        average(other) Average INTEGERS;
        /// `self == other`
        eq(other) Eq ANY;
        /// `self < other`
        lt(other) Lt NUMBERS;
        /// `self <= other`
        le(other) Le NUMBERS;
    }

    /// `self != other`
    pub fn ne(&self, other: impl Into<Self>) -> Self {
        !self.eq(other)
    }

    /// `self > other`
    pub fn gt(&self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// `self >= other`
    pub fn ge(&self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// `self.max(low).min(high)`, so a NaN gives `low`. Clamping bounds a data-dependent
    /// coordinate.
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// The distance to `other`. For integers it is unsigned, and never wraps.
    pub fn absd(&self, other: impl Into<Self>) -> Self {
        Self::combine("absd", NUMBERS, &[self, &other.into()], |operands| {
            let (a, b) = (&operands[0], &operands[1]);
            if a.ty().is_float() {
                (a - b).abs()
            } else {
                (a.max(b) - a.min(b)).cast_to(Type::int(a.ty().bits(), false))
            }
        })
    }

    /// `self + (to - self) * weight`. Integers take a float weight, and round to nearest.
    pub fn lerp(&self, to: impl Into<Self>, weight: impl Into<Self>) -> Self {
        let weight = weight.into();
        Self::combine("lerp", NUMBERS, &[self, &to.into()], |ends| match ends[0].ty() {
            Type::F32 | Type::F64 => &ends[0] + (&ends[1] - &ends[0]) * &weight,
            _ => weight.require("lerp", FLOATS, || ends[0].lerp_integers(&ends[1], &weight)),
        })
    }

    /// Interpolates in a float that has bits to spare, or else exactly.
    fn lerp_integers(&self, to: &Self, weight: &Self) -> Self {
        let ty = self.ty();
        let float = if ty.bits() > 16 { Type::F64 } else { Type::F32 };
        let [near, far, weight] = [self, to, weight].map(|operand| operand.cast_to(float));
        let usual = near.lerp(&far, &weight).round().cast_to(ty);
        if ty.bits() < 64 {
            return usual;
        }
        let is_small = near.abs().max(far.abs()).max((far - &near).abs() * weight.abs()).lt(5e9);
        let operands = vec![self.clone(), to.clone(), reinterpret(&weight, ty)];
        fall_back((is_small, usual), Self::new(Kind::Arith(Arith::Lerp), ty, operands))
    }

    /// The same bits as a `T`, which must be a number of the same width.
    pub fn reinterpret<T: Element>(&self) -> Self {
        self.reinterpret_as(T::TYPE)
    }

    pub(super) fn reinterpret_as(&self, to: Type) -> Self {
        let from = self.ty();
        self.require("reinterpret", NUMBERS, || match from.is_float() == to.is_float() {
            _ if from.bits() != to.bits() || to == Type::Bool => Self::invalid(
                ErrorKind::Type,
                format!("`reinterpret` cannot make a {to} of the bits of a {from}"),
                "choose a number of the same width, or `cast` first",
            ),
            true => self.cast_to(to),
            false => reinterpret(self, to),
        })
    }

    /// Converts as Rust's `as` does: integers wrap, and floats saturate with NaN giving 0.
    pub fn cast<T: Element>(&self) -> Self {
        self.cast_to(T::TYPE)
    }

    /// [`cast`](Self::cast), to a type chosen at run time.
    pub fn cast_to(&self, ty: Type) -> Self {
        match self.literal() {
            Some(value) => Self::of(value.cast_in_default_mode(ty)),
            None if self.ty() == ty => self.clone(),
            None if let Some(exact) = self.as_f64() => exact.cast_to(ty),
            None => Self::new(Kind::Arith(Arith::Cast), ty, vec![self.clone()]),
        }
    }

    /// Converts, clamping integers to the range of `T` instead of wrapping.
    pub fn saturating_cast<T: Element>(&self) -> Self {
        let from = self.ty();
        let mut clamped = self.clone();
        if from.is_int() && T::TYPE.is_int() {
            let ((least, greatest), (low, high)) = (from.int_range(), T::TYPE.int_range());
            clamped = if low > least {
                clamped.max(Self::of(Scalar::from_int(from, low)))
            } else {
                clamped
            };
            clamped = if high < greatest {
                clamped.min(Self::of(Scalar::from_int(from, high)))
            } else {
                clamped
            };
        }
        clamped.cast::<T>()
    }

    /// The same value in the type of twice the bits.
    pub fn widen(&self) -> Self {
        let ty = self.ty();
        self.require("widen", WIDENABLE, || {
            self.cast_to(if ty.is_float() {
                Type::F64
            } else {
                Type::int(2 * ty.bits(), ty.is_signed())
            })
        })
    }

    /// The sum in the type of twice the bits.
    pub fn widening_add(&self, other: impl Into<Self>) -> Self {
        Self::combine("widening_add", WIDENABLE, &[self, &other.into()], |both| {
            both[0].widen() + both[1].widen()
        })
    }

    /// The difference in the signed type of twice the bits.
    pub fn widening_sub(&self, other: impl Into<Self>) -> Self {
        Self::combine("widening_sub", WIDENABLE, &[self, &other.into()], |both| {
            let difference = both[0].widen() - both[1].widen();
            if difference.ty().is_float() {
                difference
            } else {
                difference.cast_to(Type::int(difference.ty().bits(), true))
            }
        })
    }

    /// The product in the type of twice the bits.
    pub fn widening_mul(&self, other: impl Into<Self>) -> Self {
        Self::combine("widening_mul", WIDENABLE, &[self, &other.into()], |both| {
            both[0].widen() * both[1].widen()
        })
    }
}
