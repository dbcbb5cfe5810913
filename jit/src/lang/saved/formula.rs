//! An expression of constants, parameters and sizes, as plain data.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Type;
use crate::lang::{Expr, Kind, Pipeline, select};
use crate::scalar::{Arith, Scalar};

/// The terms of an expression. Each uses only earlier ones, and the last is the whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Formula(pub(super) Vec<Term>);

/// Inputs and parameters are counted in the order of their definitions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Term {
    Number(Type, String),
    Param(usize),
    /// These three have an input and a dimension.
    Min(usize, usize),
    Max(usize, usize),
    Extent(usize, usize),
    /// An operator or a method, with the type of its result and the places of its operands.
    Apply(String, Type, Vec<usize>),
}

impl Formula {
    pub(super) fn of(expr: &Expr) -> Self {
        let (mut terms, mut places) = (Vec::new(), FxHashMap::default());
        let mut pending = vec![expr];
        while let Some(&expr) = pending.last() {
            let leaf = leaf(expr);
            let unplaced = expr
                .operands()
                .iter()
                .rev()
                .filter(|it| leaf.is_none() && !places.contains_key(&it.address()));
            let before = pending.len();
            pending.extend(unplaced);
            if pending.len() == before {
                pending.pop();
                let term = leaf.unwrap_or_else(|| {
                    let Kind::Arith(op) = expr.kind() else {
                        unreachable!("it is fixed for a call")
                    };
                    let op = if op.is_choice() { Arith::Select } else { op };
                    let operands = expr.operands().iter().map(|operand| places[&operand.address()]);
                    Term::Apply(op.symbol().into(), expr.ty(), operands.collect())
                });
                let known = terms.iter().position(|known| *known == term);
                places.insert(expr.address(), known.unwrap_or(terms.len()));
                terms.extend(known.is_none().then_some(term));
            }
        }
        Self(terms)
    }

    /// The expression, unless the terms make none that is valid in `pipeline`.
    pub(super) fn to_expr(&self, pipeline: &Pipeline) -> Option<Expr> {
        let input = |input: usize, dimension: usize| {
            Some(pipeline.inputs.get(input)?.1).filter(|it| dimension < it.dimensions)
        };
        let mut exprs: Vec<Expr> = Vec::new();
        for term in &self.0 {
            let expr = match *term {
                Term::Number(Type::Bool, ref text) => text.parse::<bool>().ok()?.into(),
                Term::Number(ty, ref text) if ty.is_float() => {
                    Expr::of(Scalar::from_float(ty, text.parse().ok()?))
                }
                Term::Number(ty, ref text) => Expr::of(Scalar::from_int(ty, text.parse().ok()?)),
                Term::Param(param) => pipeline.params.get(param)?.param.expr(),
                Term::Min(index, dimension) => input(index, dimension)?.min(dimension),
                Term::Max(index, dimension) => input(index, dimension)?.max(dimension),
                Term::Extent(index, dimension) => input(index, dimension)?.extent(dimension),
                Term::Apply(ref name, ty, ref operands) => {
                    let operands: Option<Vec<&Expr>> =
                        operands.iter().map(|&it| exprs.get(it)).collect();
                    apply(name, ty, &operands?)
                        .filter(|expr| expr.error().is_none() && expr.ty() == ty)?
                }
            };
            exprs.push(expr);
        }
        exprs.pop()
    }
}

fn leaf(expr: &Expr) -> Option<Term> {
    let edge = |expr: &Expr| match expr.kind() {
        Kind::Edge { input, dimension, last } => Some((input.index, dimension, last)),
        _ => None,
    };
    Some(match (expr.kind(), expr.operands()) {
        (Kind::Const(value), _) => Term::Number(value.ty, value.to_string()),
        (Kind::Param(param), _) => Term::Param(param.index),
        (Kind::Edge { input, dimension, last: false }, _) => Term::Min(input.index, dimension),
        (Kind::Edge { input, dimension, last: true }, _) => Term::Max(input.index, dimension),
        (Kind::Arith(Arith::Add), [span, one])
            if let (Kind::Arith(Arith::Sub), [max, min]) = (span.kind(), span.operands())
                && let Some((input, dimension, true)) = edge(max)
                && edge(min) == Some((input, dimension, false))
                && matches!(one.kind(), Kind::Const(one) if one.word == 1) =>
        {
            Term::Extent(input, dimension)
        }
        _ => return None,
    })
}

/// Applies the operation called `name` as a user would, so that its types are checked.
fn apply(name: &str, ty: Type, operands: &[&Expr]) -> Option<Expr> {
    Some(match (name, operands) {
        ("-", &[a]) => -a,
        ("!", &[a]) => !a,
        ("abs", [a]) => a.abs(),
        ("sqrt", [a]) => a.sqrt(),
        ("floor", [a]) => a.floor(),
        ("ceil", [a]) => a.ceil(),
        ("round", [a]) => a.round(),
        ("trunc", [a]) => a.trunc(),
        ("sin", [a]) => a.sin(),
        ("cos", [a]) => a.cos(),
        ("cast", [a]) => a.cast_to(ty),
        ("reinterpret", [a]) => a.reinterpret_as(ty),
        ("+", &[a, b]) => a + b,
        ("-", &[a, b]) => a - b,
        ("*", &[a, b]) => a * b,
        ("/", &[a, b]) => a / b,
        ("%", &[a, b]) => a % b,
        ("&", &[a, b]) => a & b,
        ("|", &[a, b]) => a | b,
        ("^", &[a, b]) => a ^ b,
        ("<<", &[a, b]) => a << b,
        (">>", &[a, b]) => a >> b,
        ("==", &[a, b]) => a.eq(b),
        ("<", &[a, b]) => a.lt(b),
        ("<=", &[a, b]) => a.le(b),
        ("min", &[a, b]) => a.min(b),
        ("max", &[a, b]) => a.max(b),
        ("saturating_add", &[a, b]) => a.saturating_add(b),
        ("saturating_sub", &[a, b]) => a.saturating_sub(b),
        ("average", &[a, b]) => a.average(b),
        ("select", &[a, b, c]) => select(a, b, c),
        ("mul_add", &[a, b, c]) => a.mul_add(b, c),
        ("lerp", &[a, b, weight]) => a.lerp(b, weight.reinterpret_as(Type::F64)),
        _ => return None,
    })
}
