//! Recognises the updates whose terms may be grouped in another way.

use super::Combiner;
use crate::lang::{Callee, Definition, Expr, FuncDef, Kind, Pipeline, select};
use crate::scalar::{Arith, Scalar};
use crate::{Func, Type};

impl Definition {
    /// If this is a search, its test of whether a point is better than the best so far.
    pub(crate) fn search_test(&self) -> Option<&Expr> {
        let select = self.values.iter().find(|value| value.kind() == Kind::Arith(Arith::Select))?;
        Some(&select.operands()[0])
    }
}

/// An update, seen as a function of the values that it replaces.
pub(super) struct Step<'a> {
    pub(super) func: Func,
    pub(super) update: &'a Definition,
}

impl Step<'_> {
    fn reads_own_func(&self, expr: &Expr) -> bool {
        let own = Callee::Func(self.func.handle);
        expr.contains(|node| matches!(node.kind(), Kind::Read(callee, _) if callee == own))
    }

    /// Whether `expr` is the value that the update replaces in `part`.
    fn is_old(&self, expr: &Expr, part: usize) -> bool {
        expr.kind() == Kind::Read(Callee::Func(self.func.handle), part)
            && expr.operands().iter().zip(&self.update.coordinates).all(|(a, b)| a.is_same(b))
    }

    /// The operation that combines the totals of `part`, if its value is the old one and other terms.
    fn fold(&self, part: usize) -> Option<Arith> {
        let mut value = &self.update.values[part];
        let mut found = None;
        while !self.is_old(value, part) {
            let (Kind::Arith(op), operands) = (value.kind(), value.operands()) else { return None };
            let mut own = (0..operands.len()).filter(|&at| self.reads_own_func(&operands[at]));
            let (op, inner) = match (op, own.next()?, own.next()) {
                (Arith::Select, 1, Some(2)) if self.is_old(&operands[2], part) => (found, 1),
                (Arith::Select, 1, Some(2)) if self.is_old(&operands[1], part) => (found, 2),
                (_, _, Some(_)) => return None,
                (Arith::Sub, at @ 0, _) | (Arith::MulAdd, at @ 2, _) => (Some(Arith::Add), at),
                (Arith::Add | Arith::Mul | Arith::Min | Arith::Max, at, _)
                | (Arith::And | Arith::Or | Arith::Xor, at, _) => (Some(op), at),
                _ => return None,
            };
            if found.is_some() && op != found {
                return None;
            }
            (value, found) = (&operands[inner], op);
        }
        found
    }

    /// Recognises `select(key < old key, new, old)` in every part, with any of the four comparisons.
    fn search(&self) -> Option<Combiner> {
        let values = &self.update.values;
        let is_better = self.update.search_test()?;
        let (Kind::Arith(test @ (Arith::Lt | Arith::Le)), [low, high]) =
            (is_better.kind(), is_better.operands())
        else {
            return None;
        };
        let mut sides = (0..values.len())
            .flat_map(|part| [(part, Arith::Min, low, high), (part, Arith::Max, high, low)]);
        let (key, op, new_key, _) = sides.find(|&(part, _, _, old)| self.is_old(old, part))?;
        let is_replaced = |(part, value): (usize, &Expr)| match (value.kind(), value.operands()) {
            (Kind::Arith(Arith::Select), [test, new, old]) => {
                test.is_same(is_better)
                    && self.is_old(old, part)
                    && if part == key { new.is_same(new_key) } else { !self.reads_own_func(new) }
            }
            // With floats, `min` differs from the select where there are NaNs.
            (kind, [a, b]) if part == key && kind == Kind::Arith(op) && value.ty().is_int() => {
                [(a, b), (b, a)]
                    .iter()
                    .any(|(new, old)| new.is_same(new_key) && self.is_old(old, key))
            }
            _ => false,
        };
        (!self.reads_own_func(new_key) && values.iter().enumerate().all(is_replaced))
            .then_some(Combiner::Search { key, op, takes_ties: test == Arith::Le })
    }

    /// How the update's partial results combine, if they do.
    pub(super) fn combiner(&self, pipeline: &Pipeline) -> Option<Combiner> {
        let predicate = &pipeline.domains[self.update.domain?.index].predicate;
        if self.update.coordinates.iter().chain([predicate]).any(|expr| self.reads_own_func(expr)) {
            return None;
        }
        let folds = (0..self.update.values.len()).map(|part| self.fold(part));
        folds.collect::<Option<_>>().map(Combiner::Fold).or_else(|| self.search())
    }
}

impl Combiner {
    /// The value that leaves every other as it is when they are combined by `op`.
    pub(crate) fn neutral(op: Arith, ty: Type) -> Scalar {
        match op {
            Arith::Add if ty.is_float() => Scalar::from_float(ty, -0.0),
            _ => op.identity(ty),
        }
    }

    /// Whether grouping the terms in another way could change the result.
    pub(super) fn rounds(&self, def: &FuncDef) -> bool {
        matches!(self, Self::Fold(_)) && def.types().any(Type::is_float)
    }

    /// The values that a partial result of `def` starts with. A search that takes ties has one more,
    /// which says whether it has found anything.
    pub(super) fn start(&self, def: &FuncDef) -> Vec<Expr> {
        match *self {
            Self::Fold(ref ops) => ops
                .iter()
                .zip(def.types())
                .map(|(&op, ty)| Expr::of(Self::neutral(op, ty)))
                .collect(),
            Self::Search { key, op, takes_ties } => {
                // The other parts are never used. The func's own keep the bounds on its values tight.
                let unused =
                    |value: &Expr| match value.contains(|it| matches!(it.kind(), Kind::Read(..))) {
                        true => Expr::of(Arith::Add.identity(value.ty())),
                        false => value.clone(),
                    };
                let mut values = Vec::from_iter(def.definitions[0].values.iter().map(unused));
                values[key] = Expr::of(op.identity(values[key].ty()));
                values.extend(takes_ties.then(|| false.into()));
                values
            }
        }
    }

    /// The result of combining `earlier` with the partial result `later`.
    pub(super) fn combine(&self, earlier: &[Expr], later: &[Expr]) -> Vec<Expr> {
        let pairs = earlier.iter().zip(later);
        match *self {
            Self::Fold(ref ops) => {
                let fold = |((a, b), &op): ((&Expr, &Expr), _)| {
                    Expr::new(Kind::Arith(op), a.ty(), vec![a.clone(), b.clone()])
                };
                pairs.zip(ops).map(fold).collect()
            }
            Self::Search { key, op, takes_ties } => {
                let mut sides = [&later[key], &earlier[key]];
                sides.rotate_left(usize::from(op == Arith::Max));
                let is_better = match takes_ties {
                    true => sides[0].le(sides[1]) & &later[earlier.len()],
                    false => sides[0].lt(sides[1]),
                };
                pairs.map(|(old, new)| select(&is_better, new, old)).collect()
            }
        }
    }
}
