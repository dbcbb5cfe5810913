//! Rust's operators on expressions, vars and parameters.

use std::ops;

use super::expr::{BITS, INTEGERS, NUMBERS};
use super::{Expr, Param, Var};
use crate::scalar::Arith;
use crate::{ErrorKind, Type};

/// The `%` operator. It is Euclidean for integers, and `a - b * floor(a / b)` for floats.
fn remainder(a: &Expr, b: &Expr) -> Expr {
    Expr::combine("%", NUMBERS, &[a, b], |operands| match operands {
        [a, b] if a.ty().is_float() => a - b * (a / b).floor(),
        _ => Expr::arith(Arith::Rem, INTEGERS, &[a, b]),
    })
}

/// Checks a plain number that stands on the left of an operator.
///
/// A float literal there is always an `f32`: if `f64` had the operators too, Rust could not infer
/// the type of `(0.5 * e).sqrt()`. So when the right operand is an `f64`, a literal that has
/// visibly been rounded to `f32` is refused, rather than silently losing precision.
fn left_of(number: Expr, right: &Expr) -> Expr {
    let single = number.literal().filter(|value| value.ty == Type::F32 && right.ty() == Type::F64);
    match single.map(|value| value.float() as f32) {
        Some(value) if value.is_finite() && value.to_string().parse() != Ok(f64::from(value)) => {
            Expr::invalid(
                ErrorKind::Type,
                format!("the number {value} on the left of an f64 has been rounded to f32"),
                format!("put it on the right, or write `Expr::from({value}_f64)`"),
            )
        }
        _ => number,
    }
}

macro_rules! binary {
    ($($Op:ident $method:ident $build:expr;)*) => {$(
        binary!(@any $Op $method $build; Expr, &Expr, Var, Param);
        binary!(@number $Op $method $build; i32: Expr, &Expr, Var, Param);
        binary!(@number $Op $method $build; f32: Expr, &Expr, Param);
    )*};
    (@any $Op:ident $method:ident $build:expr; $($Left:ty),*) => {$(
        impl<Right: Into<Expr>> ops::$Op<Right> for $Left {
            type Output = Expr;

            fn $method(self, right: Right) -> Expr {
                $build(&self.into(), &right.into())
            }
        }
    )*};
    (@number $Op:ident $method:ident $build:expr; $Left:ty: $($Right:ty),*) => {$(
        impl ops::$Op<$Right> for $Left {
            type Output = Expr;

            fn $method(self, right: $Right) -> Expr {
                let right = right.into();
                $build(&left_of(self.into(), &right), &right)
            }
        }
    )*};
}

binary! {
    Add add |a, b| Expr::arith(Arith::Add, NUMBERS, &[a, b]);
    Sub sub |a, b| Expr::arith(Arith::Sub, NUMBERS, &[a, b]);
    Mul mul |a, b| Expr::arith(Arith::Mul, NUMBERS, &[a, b]);
    Div div |a, b| Expr::arith(Arith::Div, NUMBERS, &[a, b]);
    Rem rem remainder;
    BitAnd bitand |a, b| Expr::arith(Arith::And, BITS, &[a, b]);
    BitOr bitor |a, b| Expr::arith(Arith::Or, BITS, &[a, b]);
    BitXor bitxor |a, b| Expr::arith(Arith::Xor, BITS, &[a, b]);
    Shl shl |a, b| Expr::arith(Arith::Shl, INTEGERS, &[a, b]);
    Shr shr |a, b| Expr::arith(Arith::Shr, INTEGERS, &[a, b]);
}

macro_rules! unary {
    ($Op:ident $method:ident $accepts:ident: $($Operand:ty),*) => {$(
        impl ops::$Op for $Operand {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::arith(Arith::$Op, $accepts, &[&self.into()])
            }
        }
    )*};
}

unary!(Neg neg NUMBERS: Expr, &Expr, Var, Param);
unary!(Not not BITS: Expr, &Expr, Var, Param);

/// Adds from left to right; an empty sum is 0.
impl std::iter::Sum for Expr {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(|sum, term| sum + term).unwrap_or_else(|| 0.into())
    }
}
