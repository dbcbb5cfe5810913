//! Which reduction vars of an update may run in any order.

use super::{Callee, Expr, FuncDef, Kind, Pipeline, Var};
use crate::scalar::Arith;

impl Pipeline {
    /// Whether each value of the reduction var `var` reads and writes its own points of the func. Its
    /// iterations may then run in any order, like those of a pure var.
    pub(crate) fn is_race_free(&self, def: &FuncDef, stage: usize, var: Var) -> bool {
        let update = &def.definitions[stage];
        let mut dimensions = Vec::from_iter(0..def.vars.len());
        dimensions.retain(|&dimension| is_one_to_one(&update.coordinates[dimension], var));
        self.visit_definition(update, &mut |expr, domains| {
            if matches!(expr.kind(), Kind::Read(Callee::Func(func), _) if func == def.func.handle) {
                // Inside an inline reduction over the same domain, the var means something else.
                let is_shadowed =
                    domains.iter().filter(|&&domain| Some(domain) == update.domain).count() > 1;
                dimensions.retain(|&dimension| {
                    !is_shadowed
                        && expr.operands()[dimension].is_same(&update.coordinates[dimension])
                });
            }
        });
        !dimensions.is_empty()
    }
}

/// Whether `coordinate` is `var` times a constant that is not 0, plus something that depends on no
/// reduction var and no data.
fn is_one_to_one(mut coordinate: &Expr, var: Var) -> bool {
    let moves = |expr: &Expr| {
        expr.contains(|it| {
            matches!(it.kind(), Kind::Var(Var { domain: Some(_), .. }) | Kind::Read(..))
        })
    };
    let is_factor = |expr: &Expr| matches!(expr.kind(), Kind::Const(value) if value.word != 0);
    // Factors that multiply to 2³² would wrap to 0, so only one is allowed.
    let mut is_scaled = false;
    loop {
        coordinate = match (coordinate.kind(), coordinate.operands()) {
            (Kind::Var(found), _) => return found == var,
            (Kind::Arith(Arith::Neg), [a]) => a,
            (Kind::Arith(Arith::Add | Arith::Sub), [a, b] | [b, a]) if !moves(b) => a,
            (Kind::Arith(Arith::Mul), [a, b] | [b, a]) if is_factor(b) && !is_scaled => {
                is_scaled = true;
                a
            }
            _ => return false,
        };
    }
}
