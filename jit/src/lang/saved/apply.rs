//! Gives a pipeline a schedule that is a value.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::take::Numbering;
use super::{FuncEntry, Identity, Level, Name, PipelineSchedule, SourceRef};
use crate::lang::directive::{FuncSchedule, Specialization};
use crate::lang::{Directive, Func, Pipeline, Placement, RDom, Source, Stage, Var};
use crate::{Error, ErrorKind, Type, limits};

impl Pipeline {
    /// Replaces the whole schedule. The handles of earlier [wrappers](Self::wrap) are then of no use.
    ///
    /// The schedule must be for this algorithm: the same funcs, in the same order, with the same names,
    /// vars, types and updates, reading the same things. After an error the pipeline is as it was.
    pub fn set_schedule(&mut self, schedule: &PipelineSchedule) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        let funcs = self.check_algorithm(schedule)?;
        let mut pipeline = self.clone();
        pipeline.clear_schedule();
        let is_whole = Applier { pipeline: &mut pipeline, funcs }.apply(schedule).is_some();
        pipeline.error.clone().map_or(Ok(()), Err)?;
        if !is_whole {
            let cause = "the schedule is damaged: it names something that the pipeline lacks";
            return Err(ErrorKind::Schedule.of(&self.name, cause, "make or save it again"));
        }
        *self = pipeline;
        Ok(())
    }

    /// Removes every directive and wrapper, which leaves the algorithm alone.
    pub fn clear_schedule(&mut self) {
        let is_own = self.algorithm_funcs();
        self.funcs.truncate(is_own.iter().rposition(|&is_own| is_own).map_or(0, |last| last + 1));
        self.specializations.clear();
        for def in &mut self.funcs {
            def.schedule = FuncSchedule::new(def.vars.len());
            def.definitions.iter_mut().for_each(|stage| stage.directives.clear());
            def.wraps.iter_mut().for_each(|(_, consumers)| consumers.clear());
        }
    }

    /// Returns the algorithm's funcs, if they are the ones that `schedule` was made for.
    fn check_algorithm(&self, schedule: &PipelineSchedule) -> Result<Vec<Func>, Error> {
        let numbering = Numbering::of(self);
        let theirs = Vec::from_iter(
            schedule.funcs.iter().take_while(|it| matches!(it.is, Identity::Func { .. })),
        );
        let refuse = |why: String| {
            let cause =
                format!("the schedule is for another algorithm, `{}`: {why}", schedule.pipeline);
            ErrorKind::Schedule.of(&self.name, cause, "use one that was made for this algorithm")
        };
        for (place, (def, entry)) in
            numbering.funcs[..numbering.algorithm].iter().zip(&theirs).enumerate()
        {
            if numbering.identity(place)? != entry.is || def.definitions.len() != entry.stages.len()
            {
                return Err(refuse(format!("its func {place} is not like `{}`", def.name)));
            }
        }
        if theirs.len() != numbering.algorithm {
            return Err(refuse(format!(
                "it has {} funcs, not {}",
                theirs.len(),
                numbering.algorithm
            )));
        }
        Ok(numbering.funcs[..numbering.algorithm].iter().map(|def| def.func).collect())
    }
}

/// Each method returns `None` if the schedule names something that does not exist.
struct Applier<'a> {
    pipeline: &'a mut Pipeline,
    /// The func at each place of the schedule.
    funcs: Vec<Func>,
}

impl Applier<'_> {
    fn apply(&mut self, schedule: &PipelineSchedule) -> Option<()> {
        for entry in &schedule.funcs[self.funcs.len()..] {
            let Identity::Wrapper { source, consumers } = &entry.is else { return None };
            let source: Source = match *source {
                SourceRef::Input(input) => self.pipeline.inputs.get(input)?.1.into(),
                SourceRef::Func(func) => (*self.funcs.get(func)?).into(),
            };
            let consumers: Option<Vec<Func>> =
                consumers.iter().map(|&it| self.funcs.get(it).copied()).collect();
            self.funcs.push(self.pipeline.wrap(source, &consumers.filter(|it| !it.is_empty())?));
        }
        for (entry, func) in schedule.funcs.iter().zip(self.funcs.clone()) {
            self.func(func, entry)?;
        }
        for entry in &schedule.specializations {
            let condition =
                entry.condition.to_expr(self.pipeline).filter(|it| it.ty() == Type::Bool)?;
            let (stage, directives) =
                (self.stage(entry.func, entry.stage)?, self.directives(&entry.directives)?);
            self.pipeline.specializations.push(Specialization { stage, condition, directives });
        }
        (schedule.specializations.len() <= limits::SPECIALIZATIONS).then_some(())
    }

    fn func(&mut self, func: Func, entry: &FuncEntry) -> Option<()> {
        let [compute, store] = [&entry.compute, &entry.store].map(|level| match level {
            None => Some(None),
            Some(Level::Root) => Some(Some(Placement::Root)),
            Some(Level::At { func, stage, var }) => {
                Some(Some(Placement::At(self.stage(*func, *stage)?, self.var(var)?)))
            }
        });
        let stages: Vec<_> =
            entry.stages.iter().map(|stage| self.directives(stage)).collect::<Option<_>>()?;
        let def = &mut self.pipeline.funcs[func.handle.index];
        (stages.len() == def.definitions.len()).then_some(())?;
        def.definitions
            .iter_mut()
            .zip(stages)
            .for_each(|(stage, directives)| stage.directives = directives);
        (def.schedule.compute, def.schedule.store, def.schedule.profiled) =
            (compute?, store?, !entry.skip_profiling);

        let order: Vec<Var> =
            entry.storage_order.iter().map(|var| self.var(var)).collect::<Option<_>>()?;
        self.pipeline.schedule(func).reorder_storage(order);
        if let Some((host, var)) = &entry.compute_with {
            let (host, var) = (*self.funcs.get(*host)?, self.var(var)?);
            self.pipeline.schedule(func).compute_with(host, var);
        }
        for (var, min, extent) in &entry.bounds {
            let (var, min, extent) =
                (self.var(var)?, min.to_expr(self.pipeline)?, extent.to_expr(self.pipeline)?);
            self.pipeline.schedule(func).bound(var, min, extent);
        }
        for &(ref var, min, extent) in &entry.expected_ranges {
            let var = self.var(var)?;
            self.pipeline.schedule(func).expect_range(var, min, extent);
        }
        Some(())
    }

    fn stage(&self, func: usize, index: usize) -> Option<Stage> {
        let def = self.pipeline.own_func(self.funcs.get(func)?.handle)?;
        (index < def.definitions.len()).then(|| def.stage(index))
    }

    fn directives(&self, directives: &[Directive<Name>]) -> Option<Vec<Directive>> {
        let mut is_whole = true;
        let mut var = |name: &Name| {
            let var = self.var(name);
            is_whole &= var.is_some();
            var.unwrap_or(Var::new(""))
        };
        let directives = directives.iter().map(|directive| directive.map(&mut var)).collect();
        is_whole.then_some(directives)
    }

    fn var(&self, name: &Name) -> Option<Var> {
        match *name {
            Name::Plain(ref name) => Some(Var::new(intern(name))),
            Name::Reduced { domain, dimension } => {
                let domain =
                    self.pipeline.domains.get(domain).filter(|it| dimension < it.ranges.len())?;
                Some(RDom(domain.handle).var(dimension))
            }
        }
    }
}

/// A var's name lives for ever, so each distinct name is kept only once.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).copied().unwrap_or_else(|| {
        let name = &*String::from(name).leak();
        names.insert(name);
        name
    })
}
