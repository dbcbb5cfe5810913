//! What the specializations of a pipeline settle.

use super::{Inliner, Scope};
use crate::error::Result;
use crate::ir::{Id, Interval, Memo};
use crate::lang::{Kind, UNEXPECTED};
use crate::scalar::Arith;
use crate::{Func, Type};

impl Inliner<'_> {
    /// Converts the condition of each specialization, and from then on takes those in `holding` to be true
    /// and the others to be false.
    pub(crate) fn assume(&mut self, holding: u64, outputs: &[Func]) -> Result<Vec<(u32, Id)>> {
        let mut assumed = Memo::default();
        let mut conditions = Vec::new();
        for (place, specialization) in self.pipeline.specializations.iter().enumerate() {
            let scope = &mut Scope::new(&self.pipeline.funcs[specialization.stage.func.index], []);
            conditions.push((place as u32, self.expr(&specialization.condition, scope)?));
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
        let as_expected = self.outputs_are_as_expected(outputs);
        conditions.push((UNEXPECTED, self.graph.not(as_expected)));
        Ok(conditions)
    }

    /// The condition that every output has the ranges that `expect_range` gave it.
    fn outputs_are_as_expected(&mut self, outputs: &[Func]) -> Id {
        let mut conditions = Vec::new();
        for &output in outputs {
            let expected = &self.pipeline.funcs[output.handle.index].schedule.expected;
            for buffer in self.arguments.of_output(output) {
                for (given, expected) in
                    self.arguments.region(self.graph, buffer).iter().zip(expected)
                {
                    let Some(range) = expected.map(|it| Interval::of_extent(self.graph, it)) else {
                        continue;
                    };
                    for (a, b) in [(given.min, range.min), (given.max, range.max)] {
                        conditions.extend([self.graph.at_most(a, b), self.graph.at_most(b, a)]);
                    }
                }
            }
        }
        self.graph.all(conditions)
    }
}
