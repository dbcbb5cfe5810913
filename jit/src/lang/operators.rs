//! Rust's operators on expressions, vars and parameters.

use std::ops;

use super::expr::{BITS, INTEGERS, NUMBERS};
use super::methods::fall_back;
use super::{Expr, Kind, Param, Var, select};
use crate::scalar::Arith;
use crate::{ErrorKind, Type};

/// The `%` operator. It is Euclidean for integers. For floats it rounds the quotient down.
fn remainder(a: &Expr, b: &Expr) -> Expr {
    Expr::combine("%", NUMBERS, &[a, b], |operands| {
        let exact = Expr::new(Kind::Arith(Arith::Rem), operands[0].ty(), operands.to_vec());
        let [a, b] = operands else { return exact };
        if !a.ty().is_float() {
            return exact;
        }
        // A quotient this small is at most one too high, and then the rest has the wrong sign.
        let quotient = (a / b).floor();
        let rest = (-&quotient).mul_add(b, a);
        let is_small = quotient.abs().lt(if a.ty() == Type::F32 { 1e6 } else { 1e15 });
        fall_back((is_small & select(b.lt(0.0), -&rest, &rest).ge(0.0), rest), exact)
    })
}

/// Restores the digits of a plain number that stands on the left of an operator.
///
/// Rust makes a float literal there an `f32`: if `f64` had the operators too, it could not infer the type
/// of `(0.5 * e).sqrt()`. An `f32` keeps any six digits, so a number that prints as so few is taken to be
/// that decimal. One that needs more, and is not exact, is refused where the digits would matter.
fn left_of(number: Expr, right: &Expr) -> Expr {
    let Some(single) = number.literal().filter(|value| value.ty == Type::F32) else {
        return number;
    };
    let _float_mode = stagelight::internal::DefaultFloatMode::enter();
    let value = single.float() as f32;
    let as_f64 = |text: String| text.parse::<f64>().expect("a float's text is a float");
    let decimal = as_f64(value.to_string());
    if as_f64(format!("{value:.5e}")) == decimal {
        decimal.into()
    } else if right.ty() != Type::F64 || value.is_nan() || decimal == f64::from(value) {
        number
    } else {
        Expr::invalid(
            ErrorKind::Type,
            format!("the number {value} on the left of an f64 has been rounded to f32"),
            "put it on the right, or write it inside `Expr::from`",
        )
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
