//! Schedules as written. They are checked when the pipeline is compiled.

use super::directive::Specialization;
use super::expr::BOOL;
use super::pipeline::check_limit;
use super::{Callee, Directive, Expr, Func, FuncDef, Pipeline, Placement, Source, Stage, Var};
use crate::{ErrorKind, limits};

impl Pipeline {
    /// Starts scheduling a func, or one of its [updates](Func::update).
    ///
    /// Left alone, a func is inlined into its consumers. Outputs, extern funcs, what those read,
    /// and funcs with updates are computed at the root instead, with serial loops, the first
    /// innermost.
    pub fn schedule(&mut self, stage: impl Into<Stage>) -> Schedule<'_> {
        let stage = stage.into();
        if let Some(def) =
            self.own_func_mut(stage.func).filter(|def| stage.index >= def.definitions.len())
        {
            let cause = format!("it has only {} updates", def.definitions.len() - 1);
            let error = ErrorKind::Schedule.of(
                &def.stage_name(stage.index),
                cause,
                "define an update before scheduling it",
            );
            self.keep_error(Err(error));
        }
        Schedule { pipeline: self, stage, specialization: None }
    }

    /// Makes `consumers` read `source` through a new func, a copy that can be scheduled apart: to
    /// stage a tile of an input, say, or to give each consumer its own placement. Halide calls it
    /// `in`.
    pub fn wrap(&mut self, source: impl Into<Source>, consumers: &[Func]) -> Func {
        let source = source.into();
        let first = consumers.first().and_then(|consumer| self.own_func(consumer.handle));
        let (name, vars) =
            self.name_and_vars(source, &format!("in({})", first.map_or("", |def| &def.name)));
        let coordinates: Vec<Expr> = vars.iter().map(|var| var.expr()).collect();
        let wrapper = self.func(&name, vars, source.values_at(&coordinates));
        self.funcs[wrapper.handle.index].wraps = Some((source, consumers.to_vec()));
        for &consumer in consumers {
            if source == consumer.into() {
                self.keep_error(Err(ErrorKind::Cycle.of(
                    &name,
                    "a func cannot read itself through a wrapper",
                    "list only other funcs as consumers",
                )));
            } else if let Some(def) = self.own_func_mut(consumer.handle) {
                let (from, to) = (source.callee(), Callee::Func(wrapper.handle));
                if def.schedule.wrappers.iter().any(|known| known.0 == from && known.1 != to) {
                    let error = ErrorKind::Schedule.of(
                        &name,
                        format!("`{}` already reads that source through a wrapper", def.name),
                        "schedule the first wrapper, or wrap that",
                    );
                    self.keep_error(Err(error));
                } else {
                    def.schedule.wrappers.push((from, to));
                }
            }
        }
        wrapper
    }
}

/// Schedules one stage. Placement and storage apply to the whole func; loops are the stage's own.
///
/// Any size works with any schedule: a split's last piece is simply shorter.
#[derive(Debug)]
pub struct Schedule<'a> {
    pipeline: &'a mut Pipeline,
    stage: Stage,
    /// The place in the pipeline's list of the specialization that loop directives go to, if any.
    specialization: Option<usize>,
}

impl Schedule<'_> {
    fn edit(self, change: impl FnOnce(&mut FuncDef)) -> Self {
        self.pipeline.own_func_mut(self.stage.func).map(change);
        self
    }

    fn push(self, directive: Directive) -> Self {
        if let Some(place) = self.specialization {
            self.pipeline.specializations[place].directives.push(directive);
            return self;
        }
        let stage = self.stage.index;
        self.edit(|def| {
            def.definitions
                .get_mut(stage)
                .into_iter()
                .for_each(|stage| stage.directives.push(directive.clone()))
        })
    }

    /// Returns the dimension that `var` names, or records an error if there is none.
    fn dimension(&mut self, var: Var) -> Option<usize> {
        let def = self.pipeline.own_func(self.stage.func)?;
        let dimension = def.vars.iter().position(|&own| own == var);
        let vars = def.vars.iter().map(|var| var.name).collect::<Vec<_>>().join(", ");
        let error = ErrorKind::Schedule.of(
            &def.name,
            format!("`{var}` is not one of its dimensions"),
            format!("use one of {vars}"),
        );
        self.pipeline.keep_error(dimension.map(drop).ok_or(error));
        dimension
    }

    /// Computes all that is needed of the func once, before its consumers.
    pub fn compute_root(self) -> Self {
        self.edit(|def| def.schedule.compute = Some(Placement::Root))
    }

    /// Computes, in each iteration of `consumer`'s loop over `var`, what that iteration needs.
    pub fn compute_at(self, consumer: impl Into<Stage>, var: Var) -> Self {
        self.edit(|def| def.schedule.compute = Some(Placement::At(consumer.into(), var)))
    }

    /// Computes the func inside `host`'s loop over `var`, a piece in each iteration, so that the two
    /// share what they read while it is in cache. A producer of both can then be computed at that loop.
    ///
    /// The funcs must have the same vars, must not depend on each other, and must otherwise be computed
    /// and stored at one place. This one may have no updates. Their regions may differ.
    pub fn compute_with(self, host: Func, var: Var) -> Self {
        let guest = self.stage.func;
        if self.pipeline.own_func(guest).is_some()
            && let Some(host) = self.pipeline.own_func_mut(host.handle)
        {
            host.schedule.guests.push(guest);
        }
        self.edit(|def| def.schedule.host = Some((host.handle, var)))
    }

    /// Starts other loops for the calls in which `condition` holds. They begin as the stage's loops are
    /// now, and take the loop directives that follow in this chain. The first one that holds is used.
    ///
    /// The condition may use parameters and the sizes of inputs. The whole pipeline is compiled again
    /// for those calls, knowing that it holds: after `size.expr().eq(3)`, `size` is the constant 3. A
    /// second `specialize` in one chain adds to the condition.
    pub fn specialize(mut self, condition: impl Into<Expr>) -> Self {
        let Some(def) = self.pipeline.own_func(self.stage.func) else { return self };
        let name = def.stage_name(self.stage.index);
        let own = def.definitions.get(self.stage.index).map(|stage| stage.directives.clone());
        let condition = condition.into();
        let condition = condition.require("specialize", BOOL, || condition.clone());
        self.pipeline.check_fixed(&name, "its `specialize` condition", [&condition]);
        let all = &mut self.pipeline.specializations;
        let (place, condition, directives) = match self.specialization {
            Some(outer) => {
                (outer, &all[outer].condition & condition, all[outer].directives.clone())
            }
            None => (all.len(), condition, own.unwrap_or_default()),
        };
        all.insert(place, Specialization { stage: self.stage, condition, directives });
        let checked = check_limit(&name, "specializations", all.len(), limits::SPECIALIZATIONS);
        self.pipeline.keep_error(checked);
        self.specialization = Some(place);
        self
    }

    /// Keeps the func's values for the whole run; see [`store_at`](Self::store_at).
    pub fn store_root(self) -> Self {
        self.edit(|def| def.schedule.store = Some(Placement::Root))
    }

    /// Keeps the func's values for a whole iteration of a loop further out than where it is
    /// computed.
    ///
    /// If its region moves one way in one dimension with the loop that it is computed in, only new
    /// points are computed (a sliding window), and storage folds to the window's size.
    pub fn store_at(self, consumer: impl Into<Stage>, var: Var) -> Self {
        self.edit(|def| def.schedule.store = Some(Placement::At(consumer.into(), var)))
    }

    /// Orders the given dimensions in memory, the densest first. Outputs keep their buffer's
    /// layout.
    pub fn reorder_storage(mut self, vars: impl AsRef<[Var]>) -> Self {
        let mut dimensions: Vec<usize> = Vec::new();
        for dimension in vars.as_ref().iter().filter_map(|&var| self.dimension(var)) {
            dimensions.extend((!dimensions.contains(&dimension)).then_some(dimension));
        }
        self.edit(|def| {
            let places = def
                .schedule
                .storage_order
                .iter_mut()
                .filter(|dimension| dimensions.contains(dimension));
            places.zip(&dimensions).for_each(|(place, &dimension)| *place = dimension);
        })
    }

    /// Fixes the range that is computed in one dimension. Calls that need more are refused. A
    /// constant range lets a loop be unrolled and its `select`s be resolved.
    pub fn bound(mut self, var: Var, min: impl Into<Expr>, extent: impl Into<Expr>) -> Self {
        let Some(dimension) = self.dimension(var) else { return self };
        let name = self.pipeline.funcs[self.stage.func.index].name.clone();
        let range = self.pipeline.ranges(&name, [(min, extent)]).pop();
        self.edit(|def| def.schedule.bounds[dimension] = range)
    }

    /// Says what range an output's buffers usually have in one dimension. Calls with that range get the
    /// code that [`bound`](Self::bound) would give, and the first call with another compiles general code.
    pub fn expect_range(mut self, var: Var, min: i32, extent: i32) -> Self {
        let Some(dimension) = self.dimension(var) else { return self };
        self.edit(|def| def.schedule.expected[dimension] = Some((min, extent)))
    }

    /// Gives the func no token and no row: its time and memory go to the func around it.
    pub fn skip_profiling(self) -> Self {
        self.edit(|def| def.schedule.profiled = false)
    }

    /// Replaces the loop over `var` by `outer`, around `inner` of `factor` iterations. Either may
    /// reuse the name `var`.
    pub fn split(self, var: Var, outer: Var, inner: Var, factor: u32) -> Self {
        self.push(Directive::Split { var, outer, inner, factor })
    }

    /// Splits two loops, and puts both inner loops inside both outer ones.
    pub fn tile(self, vars: [Var; 2], outer: [Var; 2], inner: [Var; 2], factors: [u32; 2]) -> Self {
        let split =
            (0..2).fold(self, |stage, i| stage.split(vars[i], outer[i], inner[i], factors[i]));
        split.reorder([inner, outer].concat())
    }

    /// Joins two loops, of which `inner` must be directly inside `outer`, into one.
    pub fn fuse(self, inner: Var, outer: Var, fused: Var) -> Self {
        self.push(Directive::Fuse { inner, outer, fused })
    }

    /// Puts the given loops in this order, the innermost first, in the places that they held.
    pub fn reorder(self, vars: impl AsRef<[Var]>) -> Self {
        self.push(Directive::Reorder(vars.as_ref().to_vec()))
    }

    /// Shares the iterations of a loop among threads. That includes the reduced vars of a
    /// [reduction](crate::Pipeline::regroup), also of an inline one in this stage.
    pub fn parallel(self, var: Var) -> Self {
        self.push(Directive::Parallel(var))
    }

    /// Computes `lanes` points of `var` at a time; `var` then names the loop over vectors. Any
    /// count up to 64 works. [One register](crate::Target::lanes) of the narrowest type is usually
    /// best, or two to four where registers are short. A reduced var can be vectorized as it can be made
    /// [`parallel`](Self::parallel).
    pub fn vectorize(self, var: Var, lanes: u32) -> Self {
        self.push(Directive::Vectorize(var, lanes))
    }

    /// Writes out `factor` iterations of `var` at a time; `var` then names the loop over groups.
    pub fn unroll(self, var: Var, factor: u32) -> Self {
        self.push(Directive::Unroll(var, factor))
    }
}
