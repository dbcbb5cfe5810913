//! The expressions that handles stand for: vars, parameters, and reads of inputs and funcs.

use super::{Callee, Expr, Exprs, Func, Input, Kind, Param, Source, Var};
use crate::{Element, ErrorKind, Type};

impl Var {
    /// The var as an `i32` expression, for calling [`Expr`]'s methods.
    pub fn expr(self) -> Expr {
        self.into()
    }

    /// As [`Expr::min`].
    pub fn min(self, other: impl Into<Expr>) -> Expr {
        self.expr().min(other)
    }

    /// As [`Expr::max`].
    pub fn max(self, other: impl Into<Expr>) -> Expr {
        self.expr().max(other)
    }

    /// As [`Expr::clamp`].
    pub fn clamp(self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
        self.expr().clamp(low, high)
    }

    /// As [`Expr::cast`].
    pub fn cast<T: Element>(self) -> Expr {
        self.expr().cast::<T>()
    }
}

impl Param {
    /// The parameter as an expression, for calling [`Expr`]'s methods.
    pub fn expr(self) -> Expr {
        self.into()
    }
}

impl Input {
    /// The element at `coordinates`, which are `i32`.
    pub fn at(self, coordinates: impl Exprs) -> Expr {
        Expr::read(Callee::Input(self.handle), 0, self.ty, coordinates.into_exprs())
    }

    /// The first coordinate of `dimension`.
    pub fn min(self, dimension: usize) -> Expr {
        Expr::new(Kind::Edge { input: self.handle, dimension, last: false }, Type::I32, Vec::new())
    }

    /// The last coordinate of `dimension`.
    pub fn max(self, dimension: usize) -> Expr {
        Expr::new(Kind::Edge { input: self.handle, dimension, last: true }, Type::I32, Vec::new())
    }

    /// The size of `dimension`.
    pub fn extent(self, dimension: usize) -> Expr {
        self.max(dimension) - self.min(dimension) + 1
    }
}

impl Func {
    /// The value at `coordinates`, which are `i32`. For a tuple, use [`part`](Self::part).
    pub fn at(self, coordinates: impl Exprs) -> Expr {
        match self.types[1] {
            None => self.part(0, coordinates),
            Some(_) => Expr::invalid(
                ErrorKind::Type,
                "it reads a tuple with `at`",
                "choose one value with `part`",
            ),
        }
    }

    /// Value `index` of the tuple at `coordinates`.
    pub fn part(self, index: usize, coordinates: impl Exprs) -> Expr {
        match self.types.get(index).copied().flatten() {
            Some(ty) => Expr::read(Callee::Func(self.handle), index, ty, coordinates.into_exprs()),
            None => {
                let cause = format!(
                    "it reads part {index} of a func with {} values",
                    self.types.iter().flatten().count()
                );
                Expr::invalid(ErrorKind::Type, cause, "count parts from 0")
            }
        }
    }
}

impl Source {
    /// Reads every value of the source's tuple at `coordinates`.
    pub(super) fn values_at(self, coordinates: &[Expr]) -> Vec<Expr> {
        match self {
            Self::Input(input) => vec![input.at(coordinates.to_vec())],
            Self::Func(func) => (0..func.types.iter().flatten().count())
                .map(|index| func.part(index, coordinates.to_vec()))
                .collect(),
        }
    }
}
