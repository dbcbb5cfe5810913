//! What the specializations of a pipeline settle.

use super::{Inliner, Scope};
use crate::Type;
use crate::error::Result;
use crate::ir::{Id, Memo};
use crate::lang::Kind;
use crate::scalar::Arith;

impl Inliner<'_> {
    /// Converts the condition of each specialization, and from then on takes those in `holding` to be true
    /// and the others to be false.
    pub(crate) fn assume(&mut self, holding: u64) -> Result<Vec<Id>> {
        let mut assumed = Memo::default();
        let mut conditions = Vec::new();
        for (place, specialization) in self.pipeline.specializations.iter().enumerate() {
            let scope = &mut Scope::new(&self.pipeline.funcs[specialization.stage.func.index], []);
            conditions.push(self.expr(&specialization.condition, scope)?);
            let mut pending = vec![(&specialization.condition, holding >> place & 1 == 1)];
            while let Some((condition, holds)) = pending.pop() {
                let known = self.graph.number(Type::Bool, holds.into());
                if assumed.insert(self.expr(condition, scope)?, known).is_some() {
                    continue;
                }
                match (condition.kind(), condition.operands(), holds) {
                    (Kind::Arith(Arith::Not), [inner], _) => pending.push((inner, !holds)),
                    (Kind::Arith(Arith::And), both, true)
                    | (Kind::Arith(Arith::Or), both, false) => {
                        pending.extend(both.iter().map(|inner| (inner, holds)))
                    }
                    // Equal floats may still differ in the sign of a zero.
                    (Kind::Arith(Arith::Eq), [a, b] | [b, a], true)
                        if matches!(b.kind(), Kind::Const(_)) && !b.ty().is_float() =>
                    {
                        assumed.insert(self.expr(a, scope)?, self.expr(b, scope)?);
                    }
                    _ => {}
                }
            }
        }
        assumed.retain(|&value, _| self.graph.as_const(value).is_none());
        self.assumed = assumed;
        Ok(conditions)
    }
}
