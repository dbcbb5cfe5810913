//! Turns definitions into IR, inlining the funcs that have no loops of their own.

mod assume;
mod coordinates;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stagelight::profile::Inlined;

use super::guards::{Context, Guards};
use super::stage::{RowLoop, Stage};
use super::trim::trim;
use super::value_bounds::value_bounds;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Memo, Node, Op, Uses, check_size, too_deep, too_large};
use crate::lang::{Callee, Expr, FuncDef, Handle, Kind, Row, Strips};
use crate::scalar::Arith;
use crate::schedule::{FIRST_DOMAIN_VAR, Loops};
use crate::{Pipeline, RDom, Type, Var, limits};

/// Inline reductions over at most this many points are unrolled into a plain expression.
const MAX_UNROLLED_POINTS: i64 = 32;

/// Converts the language's expressions into nodes of the graph, a stage at a time.
pub(super) struct Inliner<'a> {
    graph: &'a mut Graph,
    pipeline: &'a Pipeline,
    arguments: &'a Arguments,
    /// Whether each func of the pipeline has loops of its own. The others are inlined.
    has_loops: &'a [bool],
    /// The next unused [`Op::Var`] number, for the vars of inline reductions.
    next_var: u32,
    /// How many expressions have been converted, which is limited to bound compile time.
    steps: usize,
    /// The current depth of recursion.
    depth: usize,
    /// The constant that stands for each value that the specializations settle.
    assumed: Memo,
    /// Bounds on the `i32` values of the funcs converted so far, by func and part.
    value_bounds: FxHashMap<(Callee, u8), Interval>,
    stage: StageState,
}

/// What has been collected so far for the stage that is being converted.
#[derive(Default)]
struct StageState {
    name: String,
    /// The value of each inlined call, keyed by func, part and coordinates.
    instances: BTreeMap<(usize, usize, Vec<Id>), Id>,
    /// Caches [`Inliner::index`].
    coordinates: Memo,
    domains: Vec<(u32, Interval)>,
    must_fit: Vec<Id>,
    /// Whether it has a condition that may limit a coordinate, and one that is fixed for a call.
    has_guards: bool,
    has_fixed_guards: bool,
}

/// The context in which one use of a definition is converted.
struct Scope<'a> {
    def: &'a FuncDef,
    /// The value that each var stands for. Later entries shadow earlier ones.
    vars: Vec<(Var, Id)>,
    /// The expressions that have been converted in this scope, keyed by address.
    known: FxHashMap<usize, Id>,
}

impl<'a> Scope<'a> {
    fn new(def: &'a FuncDef, vars: impl IntoIterator<Item = (Var, Id)>) -> Self {
        Self { def, vars: vars.into_iter().collect(), known: FxHashMap::default() }
    }

    /// A nested scope in which the vars of `domain` have the given values.
    fn with_domain(&self, domain: Handle, values: impl IntoIterator<Item = Id>) -> Self {
        let own = (0..).map(|dimension| RDom(domain).var(dimension)).zip(values);
        Self::new(self.def, self.vars.iter().copied().chain(own))
    }
}

impl<'a> Inliner<'a> {
    pub(super) fn new(
        graph: &'a mut Graph,
        pipeline: &'a Pipeline,
        arguments: &'a Arguments,
        has_loops: &'a [bool],
    ) -> Self {
        Self {
            graph,
            pipeline,
            arguments,
            has_loops,
            next_var: 2 * FIRST_DOMAIN_VAR,
            steps: 0,
            depth: 0,
            assumed: Memo::default(),
            value_bounds: FxHashMap::default(),
            stage: StageState::default(),
        }
    }

    /// Notes the bounds on the `i32` values of `def`, whose definitions are `stages`.
    pub(super) fn bound_values(&mut self, def: &FuncDef, stages: &[Stage]) {
        let own = Callee::Func(def.func.handle);
        for (part, _) in
            (0..).zip(def.types()).filter(|&(_, ty)| ty == Type::I32 && def.external.is_none())
        {
            let of_other = |callee, part| self.value_bounds.get(&(callee, part)).copied();
            let bounds = value_bounds(self.graph, (own, part), stages, &of_other);
            self.value_bounds.extend(bounds.map(|bounds| ((own, part), bounds)));
        }
    }

    /// Converts definition `index` of `def`.
    pub(super) fn stage(&mut self, def: &'a FuncDef, index: usize) -> Result<Stage> {
        self.stage = StageState { name: def.stage_name(index), ..StageState::default() };
        let definition = &def.definitions[index];
        let vars: Vec<Id> = (0..def.vars.len() as u32).map(|var| self.var(var)).collect();
        let mut scope = Scope::new(def, def.vars.iter().copied().zip(vars));
        let mut predicate = self.graph.all([]);
        let mut trimmed_domain = Vec::new();
        if let Some(domain) = definition.domain {
            let ranges = self.domain_ranges(def, domain)?;
            scope = self.bind_domain(&scope, domain, FIRST_DOMAIN_VAR, &ranges);
            predicate = self.expr(&self.pipeline.domains[domain.index].predicate, &mut scope)?;
            let whole = Vec::from_iter((FIRST_DOMAIN_VAR..).zip(ranges));
            trimmed_domain = trim(self.graph, &whole, predicate, &mut self.stage.must_fit);
            // Strips and regrouped rows are counted from the domain's own start.
            let row = definition
                .row
                .as_ref()
                .filter(|_| self.pipeline.domains[domain.index].is_regrouped);
            let cut = definition.strips.iter().map(|strips| strips.dimension);
            cut.chain(row.map(|row| row.dimension)).for_each(|at| trimmed_domain[at] = whole[at]);
            self.note_guard(predicate);
        }
        let mut coordinates = self.coordinates(&definition.coordinates, &mut scope)?;
        let mut values = self.exprs(&definition.values, &mut scope)?;
        let test = definition.search_test().filter(|_| definition.row.is_some());
        let mut takes = test.map_or(Ok(predicate), |test| self.expr(test, &mut scope))?;
        let own = Callee::Func(def.func.handle);
        if self.stage.has_guards {
            let mut guards = Guards::new(
                self.graph,
                self.arguments,
                own,
                &self.stage.coordinates,
                &mut self.stage.must_fit,
            );
            let selected = guards.assuming(Context::default(), predicate, true);
            coordinates.iter_mut().for_each(|at| *at = guards.own_coordinate(*at, selected));
            values
                .iter_mut()
                .chain([&mut takes])
                .for_each(|id| *id = guards.rewrite(*id, selected));
            predicate = guards.rewrite(predicate, Context::default());
        }
        for (part, value) in values.iter_mut().enumerate() {
            // A point that the predicate skips keeps its value.
            let old =
                self.graph.node(Op::Read(own, part as u8), self.graph[*value].ty, &coordinates);
            *value = self.graph.select(predicate, *value, old);
        }
        let var_of = |dimension: usize| FIRST_DOMAIN_VAR + dimension as u32;
        let row = definition.row.clone().map(|Row { dimension, lanes, combiner }| {
            let takes = self.graph.join(Arith::And, predicate, takes);
            RowLoop { var: var_of(dimension), lanes, combiner, takes }
        });
        let mut strips = None;
        if let Some(Strips { dimension, length }) = &definition.strips {
            let length = self.expr(length, &mut scope)?;
            strips = Some((var_of(*dimension), self.graph.widen(length)));
        }

        super::factor::run(self.graph, &mut values);
        let reads = reads_in(self.graph, coordinates.iter().chain(&values).copied());
        let loops = Loops::new(self.pipeline, def, index)?;
        let inlined = self.inlined();
        let StageState { domains, must_fit, has_fixed_guards, .. } =
            std::mem::take(&mut self.stage);
        Ok(Stage {
            coordinates,
            values,
            domains,
            trimmed_domain,
            strips,
            row,
            reads,
            has_fixed_guards,
            must_fit,
            inlined,
            loops,
        })
    }

    /// Notes that `condition` decides whether something in the stage is used.
    fn note_guard(&mut self, condition: Id) {
        let is_fixed = self.graph.is_fixed(condition);
        self.stage.has_guards |= !is_fixed;
        self.stage.has_fixed_guards |= is_fixed && self.graph.as_bool(condition).is_none();
    }

    /// Describes, for the profile, each func that was inlined into the current stage.
    fn inlined(&self) -> Vec<(Inlined, Vec<Id>, usize)> {
        let mut values = BTreeMap::<usize, Vec<Id>>::new();
        for (&(func, ..), &value) in &self.stage.instances {
            values.entry(func).or_default().push(value);
        }
        let describe = |(func, values): (usize, Vec<Id>)| {
            let def = &self.pipeline.funcs[func];
            let copies = values.len().div_ceil(def.types().count()) as u64;
            // Count operations only for funcs with several copies: only repeated work is of
            // interest, and counting along a long chain would take quadratic time.
            let operations = if copies > 1 { operations(self.graph, [values[0]]) } else { 0 };
            (Inlined { name: def.name.clone(), copies, operations }, values, func)
        };
        values.into_iter().map(describe).collect()
    }

    fn var(&mut self, var: u32) -> Id {
        let index = self.graph.symbol(Op::Var(var));
        self.graph.cast(index, Type::I32)
    }

    /// Converts a first coordinate and an extent into an interval.
    pub(super) fn range(
        &mut self,
        def: &'a FuncDef,
        (min, extent): &(Expr, Expr),
    ) -> Result<Interval> {
        let [min, extent] = [min, extent].map(|end| {
            let value = self.expr(end, &mut Scope::new(def, []))?;
            Ok(self.graph.exact_index(value).unwrap_or_else(|| self.graph.widen(value)))
        });
        let (min, extent) = (min?, extent?);
        Ok(Interval { min, max: self.graph.sum(-1, &[(min, 1), (extent, 1)]) })
    }

    fn domain_ranges(&mut self, def: &'a FuncDef, domain: Handle) -> Result<Vec<Interval>> {
        self.pipeline.domains[domain.index]
            .ranges
            .iter()
            .map(|range| self.range(def, range))
            .collect()
    }

    /// Numbers the vars of `domain` from `first_var`, records their ranges in the stage, and
    /// returns a scope in which they are bound.
    fn bind_domain(
        &mut self,
        scope: &Scope<'a>,
        domain: Handle,
        first_var: u32,
        ranges: &[Interval],
    ) -> Scope<'a> {
        self.stage.domains.extend((first_var..).zip(ranges.iter().copied()));
        scope.with_domain(domain, (first_var..).take(ranges.len()).map(|var| self.var(var)))
    }

    /// Converts `expr`, reusing the result if this scope has seen it, and enforcing the size
    /// limits.
    fn expr(&mut self, expr: &Expr, scope: &mut Scope<'a>) -> Result<Id> {
        if let Some(&known) = scope.known.get(&expr.address()) {
            return Ok(known);
        }
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        if self.steps > 4 * limits::OPERATIONS {
            return Err(too_large(&self.stage.name));
        }
        if self.depth > limits::INLINED_DEPTH {
            return Err(too_deep(&self.stage.name));
        }
        let id = self.convert(expr, scope)?;
        let id = self.assumed.get(&id).copied().unwrap_or(id);
        check_size(self.graph, &self.stage.name)?;
        self.depth -= 1;
        scope.known.insert(expr.address(), id);
        Ok(id)
    }

    fn exprs(&mut self, exprs: &[Expr], scope: &mut Scope<'a>) -> Result<Vec<Id>> {
        exprs.iter().map(|expr| self.expr(expr, scope)).collect()
    }

    fn convert(&mut self, expr: &Expr, scope: &mut Scope<'a>) -> Result<Id> {
        Ok(match expr.kind() {
            Kind::Const(value) => self.graph.constant(value),
            Kind::Var(var) => {
                scope.vars.iter().rfind(|(own, _)| *own == var).expect("scopes were checked").1
            }
            Kind::Param(param) => {
                self.graph.node(Op::Param { word: param.index as u32 }, expr.ty(), &[])
            }
            Kind::Edge { input, dimension, last } => {
                let range = self.arguments.region(self.graph, input.index)[dimension];
                self.graph.cast(if last { range.max } else { range.min }, Type::I32)
            }
            Kind::Arith(_) if let Some(fused) = self.pipeline.fused(expr) => {
                let mut operands = Vec::new();
                for (operand, is_negated) in fused.operands {
                    let value = self.expr(operand, scope)?;
                    operands.push(if is_negated {
                        self.graph.arith(Arith::Neg, expr.ty(), &[value])
                    } else {
                        value
                    });
                }
                self.graph.arith(Arith::MulAdd, expr.ty(), &operands)
            }
            Kind::Arith(op) => {
                let operands = self.exprs(expr.operands(), scope)?;
                if op == Arith::Select {
                    self.note_guard(operands[0]);
                }
                self.graph.arith(op, expr.ty(), &operands)
            }
            Kind::Likely => {
                let condition = self.expr(&expr.operands()[0], scope)?;
                match self.graph[condition].op {
                    Op::AtMostZero { .. } => {
                        self.graph.at_most_zero(self.graph[condition].operands[0], true)
                    }
                    _ => condition,
                }
            }
            Kind::Read(callee, part) => match scope.def.schedule.redirect(callee) {
                Callee::Func(func) if !self.has_loops[func.index] => {
                    let key = (func.index, part, self.exprs(expr.operands(), scope)?);
                    if let Some(&known) = self.stage.instances.get(&key) {
                        return Ok(known);
                    }
                    let def = &self.pipeline.funcs[func.index];
                    let inner =
                        &mut Scope::new(def, def.vars.iter().copied().zip(key.2.iter().copied()));
                    let value = self.expr(&def.definitions[0].values[part], inner)?;
                    self.stage.instances.insert(key, value);
                    value
                }
                callee => {
                    let coordinates = self.coordinates(expr.operands(), scope)?;
                    self.graph.node(Op::Read(callee, part as u8), expr.ty(), &coordinates)
                }
            },
            Kind::Reduce(op, domain) => self.reduce(op, domain, &expr.operands()[0], scope)?,
        })
    }

    /// Converts an inline reduction. A small, constant domain is unrolled here; any other becomes
    /// an [`Op::Reduce`].
    fn reduce(&mut self, op: Arith, domain: Handle, term: &Expr, scope: &Scope<'a>) -> Result<Id> {
        let ranges = self.domain_ranges(scope.def, domain)?;
        let predicate = &self.pipeline.domains[domain.index].predicate;
        let (op, terms) = match self.pipeline.fused_factors(term) {
            Some(factors) if op == Arith::Add => (Arith::MulAdd, factors),
            _ => (op, std::slice::from_ref(term)),
        };
        let constants = ranges
            .iter()
            .map(|range| Some(self.graph.as_int(range.min)?..self.graph.as_int(range.max)? + 1));
        let few = |ranges: &Vec<std::ops::Range<i64>>| {
            ranges.iter().fold(1, |points: i64, range| {
                points.saturating_mul((range.end - range.start).max(0))
            }) <= MAX_UNROLLED_POINTS
        };
        let Some(constants) = constants.collect::<Option<Vec<_>>>().filter(few) else {
            let first_var = self.next_var;
            self.next_var += ranges.len() as u32;
            let inner = &mut self.bind_domain(scope, domain, first_var, &ranges);
            let mut operands = self.exprs(terms, inner)?;
            let predicate = *operands.push_mut(self.expr(predicate, inner)?);
            self.note_guard(predicate);
            self.stage.has_fixed_guards = true;
            let whole = Vec::from_iter((first_var..).zip(ranges));
            let trimmed = trim(self.graph, &whole, predicate, &mut self.stage.must_fit);
            operands.extend(trimmed.iter().flat_map(|(_, range)| [range.min, range.max]));
            return Ok(self.graph.node(Op::Reduce { op, first_var }, term.ty(), &operands));
        };
        let dims = constants.iter().map(|range| crate::Dim {
            min: range.start as i32,
            extent: (range.end - range.start).max(0) as usize,
            stride: 0,
        });
        let mut total = self.graph.constant(op.identity(term.ty()));
        for point in crate::Shape::new(dims).points() {
            let inner = &mut scope.with_domain(
                domain,
                point.iter().map(|&at| self.graph.number(Type::I32, at.into())),
            );
            let terms = self.exprs(terms, inner)?;
            let predicate = self.expr(predicate, inner)?;
            self.note_guard(predicate);
            total = self.graph.accumulate(op, total, &terms, predicate);
        }
        Ok(total)
    }
}

/// Lists each func or input that `roots` read, with the distinct coordinates in each dimension.
fn reads_in(graph: &Graph, roots: impl Iterator<Item = Id>) -> Vec<(Callee, Vec<Vec<Id>>)> {
    let mut reads: Vec<(Callee, Vec<Vec<Id>>)> = Vec::new();
    for node in
        graph.reachable(roots, |node| node.uses.any(Uses::MEMORY)).into_iter().map(|id| &graph[id])
    {
        let Op::Read(callee, _) = node.op else { continue };
        let place = reads.iter().position(|(known, _)| *known == callee).unwrap_or_else(|| {
            reads.push((callee, vec![Vec::new(); node.operands.len()]));
            reads.len() - 1
        });
        reads[place]
            .1
            .iter_mut()
            .zip(&node.operands)
            .for_each(|(coordinates, &at)| coordinates.push(at));
    }
    for coordinates in reads.iter_mut().flat_map(|(_, dimensions)| dimensions) {
        coordinates.sort_unstable();
        coordinates.dedup();
    }
    reads
}

/// Counts the arithmetic operations and reads that computing `values` takes at each point.
pub(crate) fn operations(graph: &Graph, values: impl IntoIterator<Item = Id>) -> u64 {
    let varies = |node: &Node| !node.is_index() && node.uses.any(Uses::VARS);
    graph.reachable_by(values, varies, Node::usual_operands).len() as u64
}
