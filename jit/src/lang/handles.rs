//! The small, copyable names by which a pipeline's parts are referred to.

use std::hash::{Hash, Hasher};

use super::{Expr, Exprs, Kind};
use crate::{Element, ErrorKind, Type, limits};

/// Identifies a func, input, parameter or domain by its index in the pipeline's list of those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Handle {
    /// A number that is unique in the process, so that a handle from another pipeline is noticed.
    pub(crate) id: u64,
    pub(crate) index: usize,
}

/// Leaves out the id: a pipeline built twice must have one fingerprint.
impl Hash for Handle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// A dimension of a func, and the loop over it. Vars with the same name are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub(crate) name: &'static str,
    /// For a reduction var, its domain and its dimension in that domain. It is `None` for a pure
    /// var.
    pub(crate) domain: Option<(Handle, usize)>,
}

impl Var {
    /// A var called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, domain: None }
    }

    /// Several vars at once.
    pub fn named<const N: usize>(names: [&'static str; N]) -> [Self; N] {
        names.map(Self::new)
    }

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

impl std::fmt::Display for Var {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

/// A reduction domain: a box of points that an update or an inline reduction visits in order, its
/// first dimension fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RDom(pub(crate) Handle);

impl RDom {
    /// The var for dimension `dimension`.
    pub fn var(self, dimension: usize) -> Var {
        let name = ["r.x", "r.y", "r.z", "r.w", "r.4", "r.5"].get(dimension).unwrap_or(&"r.?");
        Var { name, domain: Some((self.0, dimension)) }
    }

    /// The var for the first dimension.
    pub fn x(self) -> Var {
        self.var(0)
    }

    /// The var for the second dimension.
    pub fn y(self) -> Var {
        self.var(1)
    }

    /// The var for the third dimension.
    pub fn z(self) -> Var {
        self.var(2)
    }
}

/// A scalar that each call supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    pub(crate) handle: Handle,
    pub(crate) ty: Type,
}

impl Param {
    /// The parameter as an expression, for calling [`Expr`]'s methods.
    pub fn expr(self) -> Expr {
        self.into()
    }
}

/// What an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    Input(Handle),
    Func(Handle),
}

/// A buffer that each call supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub(crate) handle: Handle,
    pub(crate) ty: Type,
    pub(crate) dimensions: usize,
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

/// A value, or a tuple of values, at every point of an infinite grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func {
    pub(crate) handle: Handle,
    /// The type of each value of the tuple, padded with `None` so that a `Func` can be `Copy`.
    pub(crate) types: [Option<Type>; limits::TUPLE],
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

    /// The stage for the func's update number `index`, counted from 0. Use it to schedule that
    /// update.
    pub fn update(self, index: usize) -> Stage {
        Stage { func: self.handle, index: index.saturating_add(1) }
    }
}

/// One definition of a func: the pure definition or an update. A [`Func`] converts into its pure
/// definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub(crate) func: Handle,
    /// The pure definition is 0, and the updates count from 1.
    pub(crate) index: usize,
}

impl From<Func> for Stage {
    fn from(func: Func) -> Self {
        Self { func: func.handle, index: 0 }
    }
}

/// An [`Input`] or a [`Func`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A buffer.
    Input(Input),
    /// A func.
    Func(Func),
}

impl Source {
    pub(crate) fn callee(self) -> Callee {
        match self {
            Self::Input(input) => Callee::Input(input.handle),
            Self::Func(func) => Callee::Func(func.handle),
        }
    }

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

impl From<Input> for Source {
    fn from(input: Input) -> Self {
        Self::Input(input)
    }
}

impl From<Func> for Source {
    fn from(func: Func) -> Self {
        Self::Func(func)
    }
}
