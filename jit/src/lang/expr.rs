//! Expression trees, typed as they are built.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Callee, Handle, Param, Var};
use crate::scalar::{Arith, Scalar};
use crate::types::sealed::Bits;
use crate::{Element, Error, ErrorKind, Type, limits};

/// A value that depends on vars, parameters, inputs and funcs. Cloning is cheap.
///
/// Operands must have the same type: nothing is converted implicitly, except that a plain `i32`,
/// `f32` or `f64` number takes the type of the other operand. A mistake does not panic; it is
/// reported, with the func's name, when the pipeline is compiled.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    kind: Kind,
    /// For a plain number, its value as written. It adopts the type of what it is combined with.
    literal: Option<Scalar>,
    /// If this is an `f32` only because it is made of plain numbers, the same expression in `f64`.
    as_f64: Option<Expr>,
    ty: Type,
    operands: Vec<Expr>,
    /// The height of the tree under this node, counting the node itself.
    depth: usize,
    has_reduction: bool,
    /// A hash of the whole tree's structure, computed once when the node is built.
    hash: u64,
    /// The first mistake made in building the expression. A node with an error has no operands.
    error: Option<Error>,
}

/// Frees the nodes below in a loop, since recursion could overflow the user's stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.operands);
        while let Some(Expr(node)) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                pending.append(&mut node.operands);
            }
        }
    }
}

/// The operation at one node of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Kind {
    Const(Scalar),
    Var(Var),
    Param(Handle),
    /// The first or last coordinate of an input in one dimension.
    Edge {
        input: Handle,
        dimension: usize,
        last: bool,
    },
    /// Reads an input, or the given part of a func's tuple. The operands are the coordinates.
    Read(Callee, usize),
    Arith(Arith),
    /// Folds its operand over a domain with `Add`, `Min` or `Max`.
    Reduce(Arith, Handle),
    /// Marks its operand as a comparison that holds everywhere but at the edges.
    Likely,
}

impl Expr {
    /// Builds a node. If an operand is invalid, that operand is returned instead, so that the first
    /// mistake reaches the root.
    pub(super) fn new(kind: Kind, ty: Type, operands: Vec<Self>) -> Self {
        if let Some(invalid) = operands.iter().find(|operand| operand.error().is_some()) {
            return invalid.clone();
        }
        let depth = 1 + operands.iter().map(|operand| operand.0.depth).max().unwrap_or(0);
        if depth > limits::EXPR_DEPTH {
            let cause = format!("an expression is nested more than {} deep", limits::EXPR_DEPTH);
            return Self::invalid(
                ErrorKind::Limit,
                cause,
                "use a reduction, or split it into funcs",
            );
        }
        let mut hasher = fnv::FnvHasher::default();
        (kind, ty, &operands).hash(&mut hasher);
        let hash = hasher.finish();
        let has_reduction =
            matches!(kind, Kind::Reduce(..)) || operands.iter().any(Self::has_reduction);
        Self(Arc::new(Node {
            kind,
            literal: None,
            as_f64: None,
            ty,
            operands,
            depth,
            has_reduction,
            hash,
            error: None,
        }))
    }

    /// An expression that carries an error, to be reported when the pipeline is compiled.
    pub(super) fn invalid(
        kind: ErrorKind,
        cause: impl Into<String>,
        mend: impl Into<String>,
    ) -> Self {
        let error = Some(kind.of("", cause, mend));
        let kind = Kind::Const(Scalar::from_int(Type::I32, 0));
        Self(Arc::new(Node {
            kind,
            literal: None,
            as_f64: None,
            ty: Type::I32,
            operands: Vec::new(),
            depth: 0,
            has_reduction: false,
            hash: 0,
            error,
        }))
    }

    /// A constant of exactly `value`'s type.
    pub fn constant<T: Element>(value: T) -> Self {
        Self::of(Scalar { ty: T::TYPE, word: value.into_word() })
    }

    pub(super) fn of(value: Scalar) -> Self {
        Self::new(Kind::Const(value), value.ty, Vec::new())
    }

    /// A plain number, which has the type `default` until it adopts another.
    fn plain(value: Scalar, default: Type) -> Self {
        let mut number = Self::of(value.cast_in_default_mode(default));
        Arc::get_mut(&mut number.0).expect("it is new").literal = Some(value);
        number
    }

    /// The type of the value. A plain number counts as `i32` or `f32`.
    pub fn ty(&self) -> Type {
        self.0.ty
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn operands(&self) -> &[Self] {
        &self.0.operands
    }

    pub(super) fn has_reduction(&self) -> bool {
        self.0.has_reduction
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        self.0.error.as_ref()
    }

    /// The node's identity, for use as a key. All clones share it, and no other live node has it.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn literal(&self) -> Option<Scalar> {
        self.0.literal
    }

    /// If this is made only of plain numbers, its value with none of their digits lost.
    pub(super) fn as_f64(&self) -> Option<Self> {
        let exact = self.literal().map(|value| Self::of(value.cast_in_default_mode(Type::F64)));
        exact.or_else(|| self.0.as_f64.clone())
    }

    fn is_plain(&self) -> bool {
        self.literal().is_some() || self.0.as_f64.is_some()
    }

    /// Gives a plain number the type `ty`; anything else is returned as it is.
    pub(super) fn adopt(&self, ty: Type) -> Self {
        let Some(value) = self.literal() else {
            return self.0.as_f64.as_ref().filter(|_| ty == Type::F64).unwrap_or(self).clone();
        };
        let fits = || (ty.int_range().0..=ty.int_range().1).contains(&value.int());
        if ty.is_float() || (ty.is_int() && value.ty.is_int() && fits()) {
            return Self::of(value.cast_in_default_mode(ty));
        }
        Self::invalid(
            ErrorKind::Type,
            format!("the number {value} is not a {ty}"),
            "cast the other operand to a type that holds it",
        )
    }

    /// Gives `operands` one type, or returns an invalid expression.
    pub(super) fn unify(symbol: &str, operands: &[&Self]) -> Result<Vec<Self>, Self> {
        let typed = operands.iter().find(|operand| !operand.is_plain());
        let ty = typed
            .or(operands.iter().find(|operand| operand.ty().is_float()))
            .unwrap_or(&operands[0])
            .ty();
        let adopted: Vec<Self> = operands.iter().map(|operand| operand.adopt(ty)).collect();
        if let Some(invalid) =
            operands.iter().copied().chain(&adopted).find(|operand| operand.error().is_some())
        {
            return Err(invalid.clone());
        }
        match adopted.iter().find(|operand| operand.ty() != ty) {
            None => Ok(adopted),
            Some(other) => {
                let cause = format!("`{symbol}` has mismatched types {ty} and {}", other.ty());
                Err(Self::invalid(
                    ErrorKind::Type,
                    cause,
                    format!("convert one, as in `.cast::<{ty}>()`"),
                ))
            }
        }
    }

    /// Calls `build` if this expression's type is accepted, and otherwise returns an invalid
    /// expression that says what the operation `symbol` needs.
    pub(super) fn require(
        &self,
        symbol: &str,
        (accepted, needs): Accepts,
        build: impl FnOnce() -> Self,
    ) -> Self {
        match self.error() {
            Some(_) => self.clone(),
            None if accepted(self.ty()) => build(),
            None => Self::invalid(
                ErrorKind::Type,
                format!("`{symbol}` needs {needs}, not {}", self.ty()),
                "convert it with `cast`",
            ),
        }
    }

    pub(super) fn arith(op: Arith, accepts: Accepts, operands: &[&Self]) -> Self {
        Self::combine(op.symbol(), accepts, operands, |operands| {
            let ty = if op.is_comparison() { Type::Bool } else { operands[0].ty() };
            Self::new(Kind::Arith(op), ty, operands.to_vec())
        })
    }

    /// Converts `operands` to one type, checks that the type is accepted, and passes them to
    /// `build`. If they are all plain numbers, the result can still become an `f64` later.
    pub(super) fn combine(
        symbol: &str,
        accepts: Accepts,
        operands: &[&Self],
        build: impl Fn(&[Self]) -> Self,
    ) -> Self {
        let mut result = match Self::unify(symbol, operands) {
            Ok(operands) => operands[0].require(symbol, accepts, || build(&operands)),
            Err(invalid) => invalid,
        };
        if result.ty() == Type::F32
            && operands.iter().all(|operand| operand.is_plain())
            && let Some(node) = Arc::get_mut(&mut result.0)
        {
            let exact = Vec::from_iter(operands.iter().filter_map(|operand| operand.as_f64()));
            node.as_f64 = Some(build(&exact)).filter(|exact| exact.ty() == Type::F64);
        }
        result
    }

    /// Whether both are the same tree, even if they were built apart.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let mut pending = vec![(self, other)];
        let mut seen = FxHashSet::default();
        while let Some((a, b)) = pending.pop() {
            if (a.0.hash, a.kind(), a.ty()) != (b.0.hash, b.kind(), b.ty()) {
                return false;
            }
            if a.address() != b.address() && seen.insert((a.address(), b.address())) {
                pending.extend(a.operands().iter().zip(b.operands()));
            }
        }
        true
    }

    /// Whether any node of the tree is one that `is_wanted`.
    pub(crate) fn contains(&self, is_wanted: impl Fn(&Self) -> bool) -> bool {
        let mut is_found = false;
        let is_complete = Self::visit([self], |expr, _| is_found |= is_wanted(expr));
        is_found || !is_complete
    }

    pub(super) fn read(callee: Callee, part: usize, ty: Type, coordinates: Vec<Self>) -> Self {
        Self::new(Kind::Read(callee, part), ty, coordinates.iter().map(Self::coordinate).collect())
    }

    /// Returns this expression if it is an `i32`, as a coordinate must be, or else an invalid one.
    pub(super) fn coordinate(&self) -> Self {
        match self.ty() {
            Type::I32 => self.clone(),
            ty => Self::invalid(
                ErrorKind::Type,
                format!("a coordinate has type {ty}"),
                "convert it with `.cast::<i32>()`",
            ),
        }
    }

    /// Visits each distinct node under `roots` once for each set of inline reductions around it.
    /// Those sets can be exponentially many, so it gives up at some point, and then returns false.
    pub(crate) fn visit<'a>(
        roots: impl IntoIterator<Item = &'a Self>,
        mut visit: impl FnMut(&'a Self, &[Handle]),
    ) -> bool {
        let mut pending: Vec<(&Self, Vec<Handle>)> =
            roots.into_iter().map(|root| (root, Vec::new())).collect();
        pending.reverse();
        let mut seen = FxHashSet::default();
        let mut work = 0;
        while let Some((expr, mut around)) = pending.pop() {
            if work > 4 * limits::OPERATIONS {
                return false;
            }
            if seen.insert((expr.address(), around.clone())) {
                work += 1 + around.len();
                visit(expr, &around);
                if let Kind::Reduce(_, domain) = expr.kind()
                    && !around.contains(&domain)
                {
                    around.push(domain);
                }
                pending
                    .extend(expr.operands().iter().rev().map(|operand| (operand, around.clone())));
            }
        }
        true
    }
}

/// A test for the types that an operation accepts, and their description for error messages.
pub(super) type Accepts = (fn(Type) -> bool, &'static str);
pub(super) const ANY: Accepts = (|_| true, "");
pub(super) const NUMBERS: Accepts = (|ty| ty != Type::Bool, "numbers");
pub(super) const INTEGERS: Accepts = (Type::is_int, "integers");
pub(super) const FLOATS: Accepts = (Type::is_float, "floats");
pub(super) const BITS: Accepts = (|ty| !ty.is_float(), "integers or bools");
pub(super) const BOOL: Accepts = (|ty| ty == Type::Bool, "a bool");

/// Hashes the structure, in constant time.
impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

/// Shows the top node alone: written out, a shared tree can be exponentially long.
impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.error() {
            Some(error) => write!(f, "Expr({error:?})"),
            None => write!(f, "Expr({:?}: {})", self.kind(), self.ty()),
        }
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self::new(Kind::Var(var), Type::I32, Vec::new())
    }
}

impl From<Param> for Expr {
    fn from(param: Param) -> Self {
        Self::new(Kind::Param(param.handle), param.ty, Vec::new())
    }
}

macro_rules! numbers {
    (plain $($plain:ty => $default:ident),*; typed $($typed:ty),*) => {
        $(impl From<$plain> for Expr {
            fn from(value: $plain) -> Self {
                let value = Scalar { ty: <$plain>::TYPE, word: value.into_word() };
                Self::plain(value, Type::$default)
            }
        })*
        $(impl From<$typed> for Expr {
            fn from(value: $typed) -> Self {
                Self::constant(value)
            }
        })*
    };
}

numbers!(plain i32 => I32, f32 => F32, f64 => F32; typed bool, u8, u16, u32, u64, i8, i16, i64);

/// Coordinates, or the values of a tuple: one expression, or a tuple, array or `Vec` of them.
pub trait Exprs {
    /// The expressions, in order.
    fn into_exprs(self) -> Vec<Expr>;
}

impl<T: Into<Expr>> Exprs for T {
    fn into_exprs(self) -> Vec<Expr> {
        vec![self.into()]
    }
}

impl<T: Into<Expr>> Exprs for Vec<T> {
    fn into_exprs(self) -> Vec<Expr> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Expr>, const N: usize> Exprs for [T; N] {
    fn into_exprs(self) -> Vec<Expr> {
        Vec::from(self).into_exprs()
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<$($part: Into<Expr>),*> Exprs for ($($part,)*) {
            fn into_exprs(self) -> Vec<Expr> {
                vec![$(self.$index.into()),*]
            }
        }
    )*};
}

tuples! {
    ()
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
