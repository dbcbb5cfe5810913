//! The small, copyable names by which a pipeline's parts are referred to.

use std::hash::{Hash, Hasher};

use crate::{Type, limits};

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
        Var { name: Self::var_name(dimension), domain: Some((self.0, dimension)) }
    }

    pub(crate) fn var_name(dimension: usize) -> &'static str {
        ["r.x", "r.y", "r.z", "r.w", "r.4", "r.5"].get(dimension).unwrap_or(&"r.?")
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

/// A value, or a tuple of values, at every point of an infinite grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func {
    pub(crate) handle: Handle,
    /// The type of each value of the tuple, padded with `None` so that a `Func` can be `Copy`.
    pub(crate) types: [Option<Type>; limits::TUPLE],
}

impl Func {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
