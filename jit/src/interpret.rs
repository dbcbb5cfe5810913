//! The meaning of an algorithm, computed point by point on demand.
//!
//! This is the oracle for compiled code, so it shares nothing with it but [`Arith`]: it ignores the
//! schedule and infers no bounds.
#![allow(unsafe_code)]

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stagelight::internal::DefaultFloatMode;

use crate::buffer::Raw;
use crate::error::{Result, extern_failed, missing};
use crate::lang::{Callee, Combiner, Expr, FuncDef, Handle, Kind, Row, Strips};
use crate::scalar::{Arith, Scalar};
use crate::{Dim, ErrorKind, ExternCall, Pipeline, Shape, Type, Var, limits};

type Point = SmallVec<i32, 4>;
type Values = SmallVec<Scalar, 2>;
type Bindings = SmallVec<(Var, i32), 8>;
type StageOf<'a> = (&'a FuncDef, usize);
/// What an update has written, for one setting of its pure vars.
type Writes = FxHashMap<Point, Values>;

/// Evaluates funcs a point at a time, and caches the results.
pub(crate) struct Interpreter<'a> {
    pipeline: &'a Pipeline,
    inputs: &'a [Option<&'a Raw>],
    params: &'a [Scalar],
    /// The values of pure definitions, keyed by func and point.
    pure_values: FxHashMap<(usize, Point), Values>,
    /// What each update wrote, keyed by func, stage and the values of its pure vars. The other
    /// coordinates of the key are 0.
    updates: FxHashMap<(usize, usize, Point), Rc<Writes>>,
    /// The current depth of recursion.
    depth: usize,
}

/// Where an expression is evaluated.
#[derive(Clone)]
struct Scope<'s> {
    def: &'s FuncDef,
    vars: Bindings,
    /// The update in progress, and what it has written so far.
    update: Option<(usize, &'s Writes)>,
}

/// The values of the expressions that have been evaluated in one scope, keyed by address.
type Known = FxHashMap<usize, Scalar>;

impl<'a> Interpreter<'a> {
    pub(crate) fn new(
        pipeline: &'a Pipeline,
        inputs: &'a [Option<&'a Raw>],
        params: &'a [Scalar],
    ) -> Self {
        Self {
            pipeline,
            inputs,
            params,
            pure_values: FxHashMap::default(),
            updates: FxHashMap::default(),
            depth: 0,
        }
    }

    /// Computes one part of `func` at every point of `output`.
    pub(crate) fn fill(&mut self, func: usize, part: usize, output: &mut Raw) -> Result<()> {
        let def = &self.pipeline.funcs[func];
        for point in output.shape().points() {
            output.set(&point, self.after(def, def.definitions.len() - 1, &point)?[part]);
        }
        Ok(())
    }

    /// Returns a func's values at `point` once its definitions up to `stage` have run. They come from
    /// the latest update that wrote the point, or else from the pure definition.
    fn after(&mut self, def: &FuncDef, stage: usize, point: &[i32]) -> Result<Values> {
        let func = def.func.handle.index;
        for stage in (1..=stage).rev() {
            let pure = def.pure_dimensions(&def.definitions[stage]);
            let key = (
                func,
                stage,
                point.iter().zip(pure).map(|(&at, pure)| if pure { at } else { 0 }).collect(),
            );
            if !self.updates.contains_key(&key) {
                let writes = self.run_update(def, stage, point)?;
                self.updates.insert(key.clone(), Rc::new(writes));
            }
            if let Some(values) = self.updates[&key].get(point) {
                return Ok(values.clone());
            }
        }
        if let Some(values) = self.pure_values.get(&(func, point.into())) {
            return Ok(values.clone());
        }
        let scope = Scope {
            def,
            vars: def.vars.iter().copied().zip(point.iter().copied()).collect(),
            update: None,
        };
        let values = match def.external {
            Some(_) => self.call_extern(&scope, point)?,
            None => self.all(&def.definitions[0].values, &scope, &mut Known::default())?,
        };
        self.pure_values.insert((func, point.into()), values.clone());
        Ok(values)
    }

    /// Runs an update over its whole domain, with its pure vars taken from `point`.
    fn run_update(&mut self, def: &FuncDef, stage: usize, point: &[i32]) -> Result<Writes> {
        let update = &def.definitions[stage];
        let mut writes = Writes::default();
        let outer = Scope {
            def,
            vars: def.vars.iter().copied().zip(point.iter().copied()).collect(),
            update: None,
        };
        let mut dims = self.dims_of(update.domain, &outer)?;
        if let Some(Strips { dimension, length }) = &update.strips {
            let length = self.value(length, &outer, &mut Known::default())?.int() as usize;
            let before = point[point.len() - 1] as usize * length;
            let Dim { min, extent, .. } = &mut dims[*dimension];
            *min = min.wrapping_add(before as i32);
            *extent = extent.saturating_sub(before).min(length);
        }
        let row_length = dims.first().map_or(1, |dim| dim.extent);
        let mut points = bindings(update.domain, dims, &outer).peekable();
        while points.peek().is_some() {
            let mut row = points.by_ref().take(row_length);
            if let Some(Row { lanes, combiner: Combiner::Fold(ops), .. }) = &update.row {
                let whole = row.by_ref().take(row_length - row_length % *lanes as usize);
                self.fold_in_lanes((def, stage), (*lanes, ops), whole, &mut writes)?;
            }
            row.try_for_each(|vars| self.step((def, stage), vars, &mut writes))?;
        }
        Ok(writes)
    }

    /// Runs an update at one point of its domain.
    fn step(
        &mut self,
        (def, stage): StageOf<'_>,
        vars: Bindings,
        writes: &mut Writes,
    ) -> Result<()> {
        let update = &def.definitions[stage];
        let scope = Scope { def, vars, update: Some((stage, writes)) };
        let known = &mut Known::default();
        if self.is_selected(update.domain, &scope, known)? {
            let point = self.point(&update.coordinates, &scope, known)?;
            let values = self.all(&update.values, &scope, known)?;
            writes.insert(point, values);
        }
        Ok(())
    }

    /// Runs an update at `points`, which are the whole groups of a [`Row`].
    fn fold_in_lanes(
        &mut self,
        (def, stage): StageOf<'_>,
        (lanes, ops): (u32, &[Arith]),
        points: impl Iterator<Item = Bindings>,
        writes: &mut Writes,
    ) -> Result<()> {
        let mut points = points.peekable();
        let Some(vars) = points.peek().cloned() else { return Ok(()) };
        let scope = Scope { def, vars, update: None };
        let at = self.point(&def.definitions[stage].coordinates, &scope, &mut Known::default())?;
        let start = ops.iter().zip(def.types()).map(|(&op, ty)| Combiner::neutral(op, ty));
        let mut each = vec![Writes::from_iter([(at.clone(), start.collect())]); lanes as usize];
        for (vars, lane) in points.zip((0..lanes as usize).cycle()) {
            self.step((def, stage), vars, &mut each[lane])?;
        }
        let combine = |a: &Values, b: &Values| -> Values {
            a.iter().zip(b).zip(ops).map(|((&a, &b), op)| op.apply(a.ty, &[a, b])).collect()
        };
        let total = Row::halve(each.iter().map(|lane| lane[&at].clone()).collect(), combine);
        let old = writes.remove(&at).map_or_else(|| self.after(def, stage - 1, &at), Ok)?;
        writes.insert(at, combine(&old, &total));
        Ok(())
    }

    /// The ranges of `domain`. Without a domain there are none.
    fn dims_of(&mut self, domain: Option<Handle>, outer: &Scope<'_>) -> Result<Vec<Dim>> {
        let mut dims = Vec::new();
        for (min, extent) in
            domain.iter().flat_map(|domain| &self.pipeline.domains[domain.index].ranges)
        {
            let range = self.point(&[min.clone(), extent.clone()], outer, &mut Known::default())?;
            dims.push(Dim { min: range[0], extent: range[1].max(0) as usize, stride: 0 });
        }
        Ok(dims)
    }

    /// Whether the domain's predicate holds in `scope`. It is true if there is no domain.
    fn is_selected(
        &mut self,
        domain: Option<Handle>,
        scope: &Scope<'_>,
        known: &mut Known,
    ) -> Result<bool> {
        domain.map_or(Ok(true), |domain| {
            Ok(self.value(&self.pipeline.domains[domain.index].predicate, scope, known)?.word != 0)
        })
    }

    fn all(&mut self, exprs: &[Expr], scope: &Scope<'_>, known: &mut Known) -> Result<Values> {
        exprs.iter().map(|expr| self.value(expr, scope, known)).collect()
    }

    fn point(&mut self, exprs: &[Expr], scope: &Scope<'_>, known: &mut Known) -> Result<Point> {
        Ok(self.all(exprs, scope, known)?.iter().map(|at| at.int() as i32).collect())
    }

    fn value(&mut self, expr: &Expr, scope: &Scope<'_>, known: &mut Known) -> Result<Scalar> {
        if let Some(&value) = known.get(&expr.address()) {
            return Ok(value);
        }
        self.depth += 1;
        if self.depth > limits::INLINED_DEPTH {
            return Err(ErrorKind::Limit.of(
                &scope.def.name,
                "its funcs are nested too deeply to interpret",
                "compile it instead",
            ));
        }
        let coordinate = |at: i64| Scalar::from_int(Type::I32, at.into());
        let value = match expr.kind() {
            Kind::Const(value) => value,
            Kind::Var(var) => coordinate(
                scope.vars.iter().rfind(|(own, _)| *own == var).map_or(0, |&(_, at)| at.into()),
            ),
            Kind::Param(param) => self.params[param.index],
            Kind::Edge { input, dimension, last } => {
                let dim = self.input(input)?.shape().dims()[dimension];
                coordinate(i64::from(dim.min) + if last { dim.extent as i64 - 1 } else { 0 })
            }
            Kind::Likely => self.value(&expr.operands()[0], scope, known)?,
            Kind::Arith(_) if let Some(fused) = self.pipeline.fused(expr) => {
                let mut operands = Values::new();
                for (operand, is_negated) in fused.operands {
                    let value = self.value(operand, scope, known)?;
                    operands.push(if is_negated {
                        Arith::Neg.apply(value.ty, &[value])
                    } else {
                        value
                    });
                }
                Arith::MulAdd.apply(expr.ty(), &operands)
            }
            // The other arm may read outside a buffer.
            Kind::Arith(op) if op.is_choice() => {
                let holds = self.value(&expr.operands()[0], scope, known)?.word != 0;
                self.value(&expr.operands()[if holds { 1 } else { 2 }], scope, known)?
            }
            Kind::Arith(op) => op.apply(expr.ty(), &self.all(expr.operands(), scope, known)?),
            Kind::Read(callee, part) => {
                let point = self.point(expr.operands(), scope, known)?;
                self.read(callee, part, &point, scope)?
            }
            Kind::Reduce(op, domain) => self.reduce(op, domain, &expr.operands()[0], scope)?,
        };
        self.depth -= 1;
        known.insert(expr.address(), value);
        Ok(value)
    }

    fn reduce(
        &mut self,
        op: Arith,
        domain: Handle,
        term: &Expr,
        outer: &Scope<'_>,
    ) -> Result<Scalar> {
        let mut total = op.identity(term.ty());
        for vars in bindings(Some(domain), self.dims_of(Some(domain), outer)?, outer) {
            let scope = Scope { vars, ..outer.clone() };
            let known = &mut Known::default();
            if self.is_selected(Some(domain), &scope, known)? {
                total = match self.pipeline.fused_factors(term).filter(|_| op == Arith::Add) {
                    Some(factors) => {
                        let factors = self.all(factors, &scope, known)?;
                        Arith::MulAdd.apply(term.ty(), &[factors[0], factors[1], total])
                    }
                    None => op.apply(term.ty(), &[total, self.value(term, &scope, known)?]),
                };
            }
        }
        Ok(total)
    }

    fn input(&self, handle: Handle) -> Result<&'a Raw> {
        self.inputs[handle.index]
            .ok_or_else(|| missing(&self.pipeline.inputs[handle.index].0, "input"))
    }

    /// Reads an input or a func. An update that reads its own func sees what it has written so far.
    fn read(
        &mut self,
        callee: Callee,
        part: usize,
        point: &[i32],
        scope: &Scope<'_>,
    ) -> Result<Scalar> {
        match (callee, scope.update) {
            (Callee::Input(input), _) => self.input(input)?.get(point).ok_or_else(|| {
                let cause = format!("`{}` reads it at {point:?}, which is outside", scope.def.name);
                ErrorKind::Argument.of(
                    &self.pipeline.inputs[input.index].0,
                    cause,
                    "pass a larger buffer, or extend its edges",
                )
            }),
            (Callee::Func(func), Some((stage, writes))) if func == scope.def.func.handle => {
                match writes.get(point) {
                    Some(values) => Ok(values[part]),
                    None => Ok(self.after(scope.def, stage - 1, point)?[part]),
                }
            }
            (Callee::Func(func), _) => {
                let def = &self.pipeline.funcs[func.index];
                Ok(self.after(def, def.definitions.len() - 1, point)?[part])
            }
        }
    }

    /// Calls an extern func for one point. Each source is computed over the bounding box of the
    /// reads that the func declared.
    fn call_extern(&mut self, scope: &Scope<'_>, point: &[i32]) -> Result<Values> {
        let def = scope.def;
        let external = def.external.as_ref().expect("the caller checked");
        let mut storage = Vec::new();
        let mut sources = Vec::new();
        for &(callee, part) in &external.sources {
            let reads: Vec<&Expr> = def.definitions[0]
                .values
                .iter()
                .filter(|read| read.kind() == Kind::Read(callee, part))
                .collect();
            let corners =
                reads.iter().map(|read| self.point(read.operands(), scope, &mut Known::default()));
            let corners = corners.collect::<Result<Vec<_>>>()?;
            let mut source = scratch_around(&def.name, &corners, reads[0].ty(), &mut storage)?;
            for point in source.shape().points() {
                source.set(&point, self.read(callee, part, &point, scope)?);
            }
            sources.push(source);
        }
        let ty = def.types().next().expect("a func has a value");
        let output = scratch_around(&def.name, &[point.into()], ty, &mut storage)?;
        let call = ExternCall { name: &def.name, sources: &sources };
        let outcome = (external.closure)(&call, output);
        // The closure may have changed the mode.
        DefaultFloatMode::restore();
        outcome.map_err(|error| extern_failed(&def.name, error))?;
        let word = storage.last().map_or(0, |words| words[0]);
        Ok([if ty.is_float() { Scalar { ty, word } } else { Scalar::from_int(ty, word.into()) }]
            .into_iter()
            .collect())
    }
}

/// Yields the vars at each point of `dims`, in order: those of `outer`, followed by those of `domain`.
fn bindings(
    domain: Option<Handle>,
    dims: Vec<Dim>,
    outer: &Scope<'_>,
) -> impl Iterator<Item = Bindings> + use<> {
    let outer = outer.vars.clone();
    Shape::new(dims).points().map(move |point| {
        let own = domain
            .into_iter()
            .flat_map(|domain| (0..).map(move |dimension| crate::RDom(domain).var(dimension)));
        outer.iter().copied().chain(own.zip(point)).collect()
    })
}

/// Returns a zeroed buffer over the bounding box of `corners`. Its memory is pushed onto `storage`, so
/// the buffer must not be used once that is dropped.
fn scratch_around(
    subject: &str,
    corners: &[Point],
    ty: Type,
    storage: &mut Vec<Vec<u64>>,
) -> Result<Raw> {
    let along = |dimension: usize| corners.iter().map(move |corner| corner[dimension]);
    let mins: Vec<i32> =
        (0..corners[0].len()).filter_map(|dimension| along(dimension).min()).collect();
    let extents: Vec<usize> = (0..mins.len())
        .filter_map(|dimension| {
            Some(along(dimension).max()?.abs_diff(mins[dimension]) as usize + 1)
        })
        .collect();
    let len = extents.iter().fold(1, |len: usize, &extent| len.saturating_mul(extent));
    let mut words = Vec::new();
    words.try_reserve_exact(len).map_err(|_| {
        let cause = format!("there is no memory for the box of {extents:?} points that it reads");
        ErrorKind::Allocation.of(subject, cause, "keep its reads closer together")
    })?;
    words.resize(len, 0);
    let first = words.as_mut_ptr().cast();
    storage.push(words);
    // SAFETY: there is a zeroed word for each point, which lives as long as `storage`.
    Ok(unsafe { Raw::new(first, Shape::planar(&extents).at_origin(&mins), ty, true) })
}
