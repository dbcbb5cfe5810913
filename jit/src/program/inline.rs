//! Turns definitions into IR, inlining the funcs that have no loops of their own.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stagelight::profile::Inlined;

use super::stage::Stage;
use super::trim::trim;
use crate::arguments::Arguments;
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Memo, Node, Op, Uses, check_size, too_deep, too_large};
use crate::lang::{Callee, Expr, FuncDef, Handle, Kind};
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
            stage: StageState::default(),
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
            trimmed_domain =
                trim(self.graph, &Vec::from_iter((FIRST_DOMAIN_VAR..).zip(ranges)), predicate);
        }
        let coordinates = self.coordinates(&definition.coordinates, &mut scope)?;
        let mut values = Vec::new();
        for (part, value) in definition.values.iter().enumerate() {
            let new = self.expr(value, &mut scope)?;
            // A point that the predicate skips keeps its value.
            let old = self.graph.node(
                Op::Read(Callee::Func(def.func.handle), part as u8),
                value.ty(),
                &coordinates,
            );
            values.push(self.graph.select(predicate, new, old));
        }

        super::factor::run(self.graph, &mut values);
        let reads = reads_in(self.graph, coordinates.iter().chain(&values).copied());
        let loops = Loops::new(self.pipeline, def, index)?;
        let inlined = self.inlined();
        let StageState { domains, must_fit, .. } = std::mem::take(&mut self.stage);
        Ok(Stage { coordinates, values, domains, trimmed_domain, reads, must_fit, inlined, loops })
    }

    /// Describes, for the profile, each func that was inlined into the current stage.
    fn inlined(&self) -> Vec<(Inlined, Vec<Id>)> {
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
            (Inlined { name: def.name.clone(), copies, operations }, values)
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
            operands.push(self.expr(predicate, inner)?);
            operands.extend(ranges.iter().flat_map(|range| [range.min, range.max]));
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
            total = self.graph.accumulate(op, total, &terms, predicate);
        }
        Ok(total)
    }

    fn coordinates(&mut self, exprs: &[Expr], scope: &mut Scope<'a>) -> Result<Vec<Id>> {
        Ok(self.exprs(exprs, scope)?.into_iter().map(|value| self.index(value)).collect())
    }

    /// Converts the `i32` `value` to an index.
    ///
    /// Sums and products need no check of their own: if the exact result fits, it equals the
    /// wrapped one. Other operations become indices only if they depend on no data, and their
    /// operands are then checked on each call.
    fn index(&mut self, value: Id) -> Id {
        if let Some(index) =
            self.graph.exact_index(value).or(self.stage.coordinates.get(&value).copied())
        {
            return index;
        }
        let node = self.graph[value].clone();
        let is_geometric = node.uses.any(Uses::VARS)
            && !node.uses.any(Uses::MEMORY)
            && !self.clamps_a_float(value);
        let shift = node
            .operands
            .get(1)
            .and_then(|&amount| self.graph.as_const(amount))
            .map(|amount| 1 << (amount.word % 32));
        let index = match (node.op, &node.operands[..], shift) {
            (Op::Arith(Arith::Neg), &[a], _) => self.scaled(&[(a, -1)]),
            (Op::Arith(Arith::Add), &[a, b], _) => self.scaled(&[(a, 1), (b, 1)]),
            (Op::Arith(Arith::Sub), &[a, b], _) => self.scaled(&[(a, 1), (b, -1)]),
            (Op::Arith(Arith::Shl), &[a, _], Some(factor)) => self.scaled(&[(a, factor)]),
            (Op::Arith(Arith::Mul), &[a, b], _) => {
                let (a, b) = (self.index(a), self.index(b));
                self.graph.mul(a, b)
            }
            (Op::Arith(Arith::Shr), &[a, _], Some(divisor)) if is_geometric => {
                let a = self.checked(a);
                self.graph.div(a, divisor)
            }
            (Op::Arith(op @ (Arith::Min | Arith::Max | Arith::Div | Arith::Rem)), &[a, b], _)
                if is_geometric =>
            {
                let (a, b) = (self.checked(a), self.checked(b));
                self.graph.index_op(op, a, b)
            }
            (Op::Arith(Arith::Select), &[condition, a, b], _) if is_geometric => {
                let (a, b) = (self.index(a), self.index(b));
                self.graph.choose(condition, a, b)
            }
            _ => self.graph.widen(value),
        };
        self.stage.coordinates.insert(value, index);
        index
    }

    /// Whether `value` is the `min` or `max` of a fixed limit and something converted from a float.
    /// Such a clamp is better left as an `i32` value: its bounds are just as tight, its operand is
    /// allowed to wrap, and all of its lanes can be computed in one vector.
    fn clamps_a_float(&mut self, value: Id) -> bool {
        let (Op::Arith(Arith::Min | Arith::Max), &[a, b]) =
            (self.graph[value].op, &self.graph[value].operands[..])
        else {
            return false;
        };
        let (moving, limit) = if self.graph[a].uses.any(Uses::VARS) { (a, b) } else { (b, a) };
        let index = self.index(moving);
        let graph = &*self.graph;
        let (least, greatest) = Type::I32.int_range();
        let is_from_float = |term: Id| {
            let made = graph[term].operands.first().map(|&value| &graph[value]);
            graph[term].op == Op::Widen
                && made.is_some_and(|made| {
                    made.op == Op::Arith(Arith::Cast) && graph[made.operands[0]].ty.is_float()
                })
        };
        let is_any_float =
            |term: Id| is_from_float(term) && graph[term].range.ints() == (least, greatest);
        !graph[limit].uses.any(Uses::VARS)
            && match graph.linear(index).terms[..] {
                // The operand stayed an `i32` value, as the inner half of such a clamp does.
                _ if graph[index].op == Op::Widen => graph[index].uses.any(Uses::VARS),
                [(only, _)] => is_from_float(only),
                ref terms => terms.iter().any(|&(term, _)| is_any_float(term)),
            }
    }

    /// The sum of `i32` values times their coefficients, as an index.
    fn scaled(&mut self, terms: &[(Id, i64)]) -> Id {
        let terms: Vec<_> =
            terms.iter().map(|&(value, scale)| (self.index(value), scale)).collect();
        self.graph.sum(0, &terms)
    }

    /// Converts `value` to an index. Unless that is known to fit `i32`, each call must check that
    /// it does.
    fn checked(&mut self, value: Id) -> Id {
        let index = self.index(value);
        self.stage.must_fit.extend((!self.graph[index].range.fits(Type::I32)).then_some(index));
        index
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
