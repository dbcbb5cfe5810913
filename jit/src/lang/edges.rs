//! Funcs that extend a buffer or a func beyond its edges.

use super::{Expr, Func, Input, Kind, Pipeline, Source, Var, select};
use crate::{ErrorKind, Type, limits};

/// The vars of a func that stands in for an input, which has none of its own.
const VARS: [Var; limits::DIMENSIONS] =
    [Var::new("x"), Var::new("y"), Var::new("c"), Var::new("d3"), Var::new("d4"), Var::new("d5")];

/// What lies beyond an edge.
#[derive(Clone, Debug)]
pub enum Edges {
    /// The value at the nearest point inside.
    Clamp,
    /// The given value, at every point outside.
    Constant(Expr),
    /// The inside reflected, with the edge point repeated: `c b a | a b c | c b a`.
    Mirror,
    /// The inside repeated: `a b c | a b c | a b c`.
    Wrap,
}

impl Pipeline {
    /// Defines a func that is `input` with its edge points repeated for ever. The func's vars are
    /// `x`, `y`, `c`, `d3` and so on.
    pub fn clamp_edges(&mut self, input: impl Into<Input>) -> Func {
        self.extend(input, Edges::Clamp)
    }

    /// Defines a func that is `input`, extended beyond its edges in all dimensions.
    pub fn extend(&mut self, input: impl Into<Input>, edges: Edges) -> Func {
        let input = input.into();
        let ranges =
            (0..input.dimensions).map(|dimension| (input.min(dimension), input.extent(dimension)));
        self.extend_within(input, ranges, edges)
    }

    /// Defines a func that is `source` inside `ranges`, and is extended beyond them. Each range is
    /// a first coordinate and an extent. Dimensions after the last range are left as they are.
    pub fn extend_within(
        &mut self,
        source: impl Into<Source>,
        ranges: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
        edges: Edges,
    ) -> Func {
        let source = source.into();
        let (name, vars) = self.name_and_vars(source, "edged");
        let ranges = self.ranges(&name, ranges);
        if ranges.len() > vars.len() {
            let cause = format!("it has {} ranges for {} dimensions", ranges.len(), vars.len());
            self.keep_error(Err(ErrorKind::Definition.of(
                &name,
                cause,
                "give at most one for each",
            )));
        }
        let mut coordinates: Vec<Expr> = vars.iter().map(|var| var.expr()).collect();
        let mut all_inside = Expr::from(true);
        for (at, (min, extent)) in coordinates.iter_mut().zip(&ranges) {
            let max = min + (extent - 1);
            let likely = |condition: Expr| Expr::new(Kind::Likely, Type::Bool, vec![condition]);
            let inside = likely(at.ge(min)) & likely(at.le(&max));
            let offset = &*at - min;
            let folded = match edges {
                Edges::Clamp | Edges::Constant(_) => at.clone(),
                Edges::Wrap => select(&inside, &*at, offset % extent + min),
                Edges::Mirror => select(
                    &inside,
                    &*at,
                    (&offset % (extent * 2)).min((-1 - &offset) % (extent * 2)) + min,
                ),
            };
            *at = folded.clamp(min, max);
            all_inside = all_inside & inside;
        }
        let mut values = source.values_at(&coordinates);
        if let Edges::Constant(outside) = edges {
            values.iter_mut().for_each(|value| *value = select(&all_inside, &*value, &outside));
        }
        self.func(name, vars, values)
    }

    /// A name and vars for a func that stands in for `source`.
    pub(super) fn name_and_vars(&self, source: Source, suffix: &str) -> (String, Vec<Var>) {
        let (name, dimensions) = self.describe(source.callee()).unwrap_or(("?", 0));
        let own_vars =
            if let Source::Func(func) = source { self.own_func(func.handle) } else { None };
        (
            format!("{name}.{suffix}"),
            own_vars.map_or_else(|| VARS[..dimensions].to_vec(), |def| def.vars.clone()),
        )
    }
}
