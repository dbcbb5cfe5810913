//! The rule by which multiplications and additions of floats are fused, if the algorithm asks for
//! it.
//!
//! The rule looks only at one expression as it was written, so inlining a func cannot change what
//! is fused. The compiler and the interpreter both use this module, so they always agree.

use super::{Expr, Kind, Pipeline};
use crate::scalar::Arith;

/// `a * b + c` with one rounding.
pub(crate) struct Fused<'a> {
    /// The operands `a`, `b` and `c`, each with a flag that says whether to negate it first.
    pub(crate) operands: [(&'a Expr, bool); 3],
}

impl Pipeline {
    /// Chooses whether a product of floats that is added or subtracted is rounded once with that
    /// sum, as by [`mul_add`](Expr::mul_add), or twice. The default is twice.
    ///
    /// This is part of the algorithm, and applies to all of it, with `exp`, `log` and the like.
    /// Results still do not depend on the schedule or the target. Fusing nearly doubles the speed
    /// of sums of products where there is an instruction for it, but SSE has none and is far
    /// slower.
    ///
    /// A product is fused if it is written as an operand of `+` or `-`, or as the term of a
    /// [`sum`](crate::sum). Of two such operands, the right one is. A product that is read from
    /// another func is not, even if that func is inlined.
    pub fn fuse_multiply_adds(&mut self, fuses: bool) {
        self.fuses = fuses;
    }

    /// Returns the two factors of `term`, if it is a product that fuses with an addition.
    pub(crate) fn fused_factors<'a>(&self, term: &'a Expr) -> Option<&'a [Expr]> {
        let is_product = term.kind() == Kind::Arith(Arith::Mul) && term.ty().is_float();
        (self.fuses && is_product).then(|| term.operands())
    }

    /// `expr` as a fused operation, if it is one.
    pub(crate) fn fused<'a>(&self, expr: &'a Expr) -> Option<Fused<'a>> {
        let (Kind::Arith(op @ (Arith::Add | Arith::Sub)), [left, right]) =
            (expr.kind(), expr.operands())
        else {
            return None;
        };
        let subtracts = op == Arith::Sub;
        let operands = match (self.fused_factors(left), self.fused_factors(right)) {
            (_, Some([a, b])) => [(a, subtracts), (b, false), (left, false)],
            (Some([a, b]), _) => [(a, false), (b, false), (right, subtracts)],
            _ => return None,
        };
        Some(Fused { operands })
    }
}
