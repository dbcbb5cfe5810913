//! A pipeline's definitions, checked as they are added.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use super::directive::{FuncSchedule, Specialization};
use super::expr::BOOL;
use super::{
    Callee, Directive, Expr, Exprs, Extern, Func, Handle, Input, Kind, Param, RDom, Row, Source,
    Stage, Strips, Var,
};
use crate::error::Result;
use crate::scalar::Scalar;
use crate::{Element, Error, ErrorKind, Type, limits};

/// An algorithm and its schedule.
///
/// Building never fails: the first mistake is kept, and [`compile`](Self::compile) returns it.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub(crate) name: String,
    pub(crate) inputs: Vec<(String, Input)>,
    pub(crate) params: Vec<ParamDef>,
    pub(crate) domains: Vec<Domain>,
    pub(crate) funcs: Vec<FuncDef>,
    pub(crate) specializations: Vec<Specialization>,
    /// Whether multiplications and additions are fused.
    pub(super) fuses: bool,
    /// The first mistake made in building the pipeline.
    pub(crate) error: Option<Error>,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct ParamDef {
    pub(crate) name: String,
    pub(crate) param: Param,
    pub(crate) default: Scalar,
}

/// The definition of a reduction domain.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Domain {
    pub(super) handle: Handle,
    /// The first coordinate and the extent of each dimension.
    pub(crate) ranges: Vec<(Expr, Expr)>,
    /// Points where this condition is false are skipped.
    pub(crate) predicate: Expr,
    /// Whether floats are reduced over it in the grouping of [`Pipeline::regroup`].
    pub(crate) is_regrouped: bool,
}

/// A func's definitions and schedule.
#[derive(Clone, Debug, Hash)]
pub(crate) struct FuncDef {
    pub(crate) name: String,
    pub(crate) func: Func,
    pub(crate) vars: Vec<Var>,
    /// The pure definition, followed by the updates. An extern func has one definition, whose
    /// values are the reads that it declared.
    pub(crate) definitions: Vec<Definition>,
    pub(crate) external: Option<Extern>,
    pub(crate) schedule: FuncSchedule,
    /// If `wrap` made it, what it copies and for which consumers.
    pub(crate) wraps: Option<(Source, Vec<Func>)>,
}

/// One stage of a func, which stores `values` at `coordinates`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Definition {
    pub(crate) coordinates: Vec<Expr>,
    pub(crate) values: Vec<Expr>,
    /// The reduction domain that an update loops over, if it uses one.
    pub(crate) domain: Option<Handle>,
    /// The stage's loop directives, in the order in which they were given.
    pub(crate) directives: Vec<Directive>,
    /// These two are set only when a reduction is [factored](Pipeline::factored).
    pub(crate) strips: Option<Strips>,
    pub(crate) row: Option<Row>,
    /// Whether factoring made it, so that no schedule can name it.
    pub(crate) is_derived: bool,
}

impl Definition {
    pub(super) fn new(coordinates: Vec<Expr>, values: Vec<Expr>, domain: Option<Handle>) -> Self {
        Self {
            coordinates,
            values,
            domain,
            directives: Vec::new(),
            strips: None,
            row: None,
            is_derived: false,
        }
    }
}

fn new_handle(index: usize) -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    Handle { id: NEXT.fetch_add(1, Ordering::Relaxed), index }
}

impl Pipeline {
    /// An empty pipeline. Reports show it as `name`.
    pub fn new(name: impl Into<String>) -> Self {
        let (inputs, params, domains, funcs, specializations, error) = Default::default();
        let name = name.into();
        Self { name, inputs, params, domains, funcs, specializations, fuses: false, error }
    }

    /// Declares a buffer that each call supplies.
    pub fn input<T: Element>(&mut self, name: impl Into<String>, dimensions: usize) -> Input {
        let name = name.into();
        self.keep_error(check_limit(&name, "dimensions", dimensions, limits::DIMENSIONS));
        let dimensions = dimensions.min(limits::DIMENSIONS);
        let input = Input { handle: new_handle(self.inputs.len()), ty: T::TYPE, dimensions };
        self.inputs.push((name, input));
        input
    }

    /// Declares a scalar that each call may set.
    pub fn param<T: Element>(&mut self, name: impl Into<String>, default: T) -> Param {
        let param = Param { handle: new_handle(self.params.len()), ty: T::TYPE };
        self.params.push(ParamDef {
            name: name.into(),
            param,
            default: Scalar { ty: T::TYPE, word: default.into_word() },
        });
        param
    }

    /// Declares a reduction domain by each dimension's first coordinate and extent. These may use
    /// parameters and the sizes of inputs.
    pub fn rdom(
        &mut self,
        ranges: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> RDom {
        let handle = new_handle(self.domains.len());
        let ranges = self.ranges("a reduction domain", ranges);
        self.domains.push(Domain { handle, ranges, predicate: true.into(), is_regrouped: false });
        RDom(handle)
    }

    /// Makes `domain` skip the points where `predicate` is false. It may also use the vars of the
    /// func that uses the domain. Its comparisons of coordinates limit what is read, and shorten loops.
    pub fn restrict(&mut self, domain: RDom, predicate: impl Into<Expr>) {
        let predicate = predicate.into();
        if let Some(known) = self.own_domain_mut(domain.0) {
            known.predicate = predicate.require("restrict", BOOL, || &known.predicate & &predicate);
        }
    }

    /// Defines a func by its value, or tuple of values, at every point `vars`.
    pub fn func(
        &mut self,
        name: impl Into<String>,
        vars: impl AsRef<[Var]>,
        values: impl Exprs,
    ) -> Func {
        let values = values.into_exprs();
        let types: Vec<Type> = values.iter().map(Expr::ty).collect();
        self.add_func(name.into(), vars.as_ref(), &types, values, None)
    }

    pub(super) fn add_func(
        &mut self,
        name: String,
        vars: &[Var],
        types: &[Type],
        values: Vec<Expr>,
        external: Option<Extern>,
    ) -> Func {
        self.keep_error(check_limit(&self.name, "funcs", self.funcs.len() + 1, limits::FUNCS));
        self.keep_error(check_limit(&name, "dimensions", vars.len(), limits::DIMENSIONS));
        self.keep_error(check_limit(&name, "values", types.len(), limits::TUPLE));
        let repeated = vars
            .iter()
            .enumerate()
            .find(|(place, var)| var.domain.is_some() || vars[..*place].contains(var));
        if let Some((_, var)) = repeated {
            let cause = format!("`{var}` is repeated or belongs to a reduction domain");
            self.keep_error(Err(ErrorKind::Definition.of(
                &name,
                cause,
                "define it over distinct, plain vars",
            )));
        }
        if types.is_empty() {
            self.keep_error(Err(ErrorKind::Definition.of(
                &name,
                "it has no value",
                "give it at least one",
            )));
        }
        let func = Func {
            handle: new_handle(self.funcs.len()),
            types: std::array::from_fn(|part| types.get(part).copied()),
        };
        let first = Definition::new(vars.to_vec().into_exprs(), values, None);
        let schedule = FuncSchedule::new(vars.len());
        self.funcs.push(FuncDef {
            name,
            func,
            vars: vars.to_vec(),
            definitions: vec![first],
            external,
            schedule,
            wraps: None,
        });
        func
    }

    /// Adds an update: `func` at `coordinates` becomes `values`, for each point of the reduction
    /// domain that they use, in order.
    ///
    /// A var of `func` may be used if it stands alone at its own place in `coordinates` and in
    /// every read of `func` here.
    pub fn update(&mut self, func: Func, coordinates: impl Exprs, values: impl Exprs) -> Stage {
        let Some(def) = self.own_func_mut(func.handle) else { return func.into() };
        let coordinates = coordinates.into_exprs().iter().map(Expr::coordinate).collect();
        let mut values = values.into_exprs();
        values.iter_mut().zip(def.types()).for_each(|(value, ty)| *value = value.adopt(ty));
        let mut update = Definition::new(coordinates, values, None);
        Expr::visit(update.coordinates.iter().chain(&update.values), |expr, bound| {
            if let Kind::Var(Var { domain: Some((domain, _)), .. }) = expr.kind()
                && !bound.contains(&domain)
            {
                update.domain.get_or_insert(domain);
            }
        });
        def.definitions.push(update);
        func.update(def.definitions.len() - 2)
    }

    /// Converts and checks ranges, each a first coordinate and an extent. They may not depend on
    /// vars or on data.
    pub(super) fn ranges(
        &mut self,
        subject: &str,
        ranges: impl IntoIterator<Item = (impl Into<Expr>, impl Into<Expr>)>,
    ) -> Vec<(Expr, Expr)> {
        let ranges: Vec<_> = ranges
            .into_iter()
            .map(|(min, extent)| (min.into().coordinate(), extent.into().coordinate()))
            .collect();
        self.keep_error(check_limit(subject, "dimensions", ranges.len(), limits::DIMENSIONS));
        self.check_fixed(subject, "a range", ranges.iter().flat_map(|(min, extent)| [min, extent]));
        ranges
    }

    /// Records an error unless `exprs`, which messages call `what`, are fixed for a whole call.
    pub(super) fn check_fixed<'a>(
        &mut self,
        subject: &str,
        what: &str,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) {
        let mut checked = Ok(());
        Expr::visit(exprs, |expr, _| {
            let fault = match expr.kind() {
                Kind::Var(_) | Kind::Read(..) | Kind::Reduce(..) => Err(ErrorKind::Definition.of(
                    subject,
                    format!("{what} depends on a var or on data"),
                    "use only constants, parameters and the sizes of inputs",
                )),
                _ => self.check_node(subject, expr),
            };
            checked = checked.clone().and(fault);
        });
        self.keep_error(checked);
    }

    /// Records the error in `result`, unless an earlier one has been recorded.
    pub(super) fn keep_error(&mut self, result: Result<()>) {
        self.error = self.error.take().or(result.err());
    }

    /// Looks up a func. Like the other `own_` methods, it returns `None` for a handle from another
    /// pipeline.
    pub(crate) fn own_func(&self, handle: Handle) -> Option<&FuncDef> {
        self.funcs.get(handle.index).filter(|def| def.func.handle == handle)
    }

    /// Looks up a func to change it, and records an error if it belongs to another pipeline.
    pub(super) fn own_func_mut(&mut self, handle: Handle) -> Option<&mut FuncDef> {
        if self.own_func(handle).is_none() {
            self.keep_error(Err(foreign(&self.name, "func")));
            return None;
        }
        self.funcs.get_mut(handle.index)
    }

    pub(crate) fn own_input(&self, handle: Handle) -> Option<&(String, Input)> {
        self.inputs.get(handle.index).filter(|(_, input)| input.handle == handle)
    }

    pub(crate) fn own_param(&self, handle: Handle) -> Option<&ParamDef> {
        self.params.get(handle.index).filter(|def| def.param.handle == handle)
    }

    pub(super) fn own_domain(&self, handle: Handle) -> Option<&Domain> {
        self.domains.get(handle.index).filter(|domain| domain.handle == handle)
    }

    /// Looks up a domain to change it, and records an error if it belongs to another pipeline.
    pub(super) fn own_domain_mut(&mut self, handle: Handle) -> Option<&mut Domain> {
        if self.own_domain(handle).is_none() {
            self.keep_error(Err(foreign(&self.name, "reduction domain")));
            return None;
        }
        self.domains.get_mut(handle.index)
    }

    /// The name and number of dimensions of something that can be read.
    pub(crate) fn describe(&self, callee: Callee) -> Option<(&str, usize)> {
        match callee {
            Callee::Input(handle) => {
                self.own_input(handle).map(|(name, input)| (name.as_str(), input.dimensions))
            }
            Callee::Func(handle) => {
                self.own_func(handle).map(|def| (def.name.as_str(), def.vars.len()))
            }
        }
    }

    /// A hash that is equal for pipelines with the same algorithm, schedule and outputs.
    pub(crate) fn fingerprint(&self, outputs: &[Func]) -> u64 {
        let mut hasher = fnv::FnvHasher::default();
        (&self.inputs, &self.params, &self.domains, &self.funcs, outputs, self.fuses)
            .hash(&mut hasher);
        self.specializations.hash(&mut hasher);
        hasher.finish()
    }
}

impl FuncDef {
    pub(super) fn mark_derived(&mut self) {
        self.definitions.iter_mut().for_each(|stage| stage.is_derived = true);
    }

    pub(crate) fn stage(&self, index: usize) -> Stage {
        Stage { func: self.func.handle, index }
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = Type> + use<> {
        self.func.types.into_iter().flatten()
    }

    /// The name of a stage in messages and reports: `f`, or `f.update(0)` for the first update.
    pub(crate) fn stage_name(&self, stage: usize) -> String {
        if stage == 0 { self.name.clone() } else { format!("{}.update({})", self.name, stage - 1) }
    }

    /// The name of one value's buffer: `f`, or `f.part(0)` and so on if the func is a tuple.
    pub(crate) fn part_name(&self, part: usize) -> String {
        if self.func.types[1].is_none() {
            self.name.clone()
        } else {
            format!("{}.part({part})", self.name)
        }
    }

    /// For each dimension, whether `definition` loops over it with the func's own var.
    pub(crate) fn pure_dimensions(&self, definition: &Definition) -> Vec<bool> {
        self.vars
            .iter()
            .zip(&definition.coordinates)
            .map(|(&var, coordinate)| coordinate.kind() == Kind::Var(var))
            .collect()
    }
}

/// The error for using a handle that belongs to another pipeline.
pub(super) fn foreign(subject: &str, what: &str) -> Error {
    ErrorKind::Definition.of(
        subject,
        format!("it uses a {what} that is undefined in this pipeline"),
        "define it with the same `Pipeline`",
    )
}

pub(super) fn check_limit(subject: &str, what: &str, count: usize, limit: usize) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(ErrorKind::Limit.of(
        subject,
        format!("it has {count} {what}"),
        format!("use at most {limit}"),
    ))
}
