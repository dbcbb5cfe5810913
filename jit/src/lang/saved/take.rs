//! From a pipeline to its schedule as a value.

use super::{
    Formula, FuncEntry, Identity, Level, Name, PipelineSchedule, SourceRef, SpecializationEntry,
};
use crate::Error;
use crate::error::Result;
use crate::lang::pipeline::foreign;
use crate::lang::{Callee, Directive, FuncDef, Handle, Pipeline, Placement, Var};

/// Gives each func of a pipeline its place in a schedule.
pub(super) struct Numbering<'a> {
    pipeline: &'a Pipeline,
    /// The funcs that have a place, in order. The first `algorithm` are not wrappers.
    pub(super) funcs: Vec<&'a FuncDef>,
    pub(super) algorithm: usize,
    /// The place of each func of the pipeline.
    places: Vec<Option<usize>>,
}

impl<'a> Numbering<'a> {
    pub(super) fn of(pipeline: &'a Pipeline) -> Self {
        let is_own = pipeline.algorithm_funcs();
        let (mut funcs, wrappers): (Vec<_>, Vec<_>) =
            pipeline.funcs.iter().partition(|def| is_own[def.func.handle.index]);
        let algorithm = funcs.len();
        funcs.extend(
            wrappers
                .into_iter()
                .filter(|def| def.wraps.as_ref().is_some_and(|it| !it.1.is_empty())),
        );
        let mut places = vec![None; pipeline.funcs.len()];
        funcs
            .iter()
            .enumerate()
            .for_each(|(place, def)| places[def.func.handle.index] = Some(place));
        Self { pipeline, funcs, algorithm, places }
    }

    fn func(&self, handle: Handle) -> Result<usize> {
        let place = self.pipeline.own_func(handle).and_then(|_| self.places[handle.index]);
        place.ok_or_else(|| foreign(&self.pipeline.name, "func"))
    }

    fn source(&self, callee: Callee) -> Result<SourceRef> {
        match callee {
            Callee::Input(input) => Ok(SourceRef::Input(input.index)),
            Callee::Func(func) => self.func(func).map(SourceRef::Func),
        }
    }

    pub(super) fn identity(&self, place: usize) -> Result<Identity> {
        let def = self.funcs[place];
        if let Some((source, consumers)) = def.wraps.as_ref().filter(|_| place >= self.algorithm) {
            let consumers = consumers.iter().map(|consumer| self.func(consumer.handle));
            return Ok(Identity::Wrapper {
                source: self.source(source.callee())?,
                consumers: consumers.collect::<Result<_>>()?,
            });
        }
        let reads = self.pipeline.sources_of(def).into_iter().map(|source| self.source(source));
        let mut reads = reads.collect::<Result<Vec<_>>>()?;
        reads.sort_unstable();
        let vars = def.vars.iter().map(|var| var.name.into()).collect();
        Ok(Identity::Func { name: def.name.clone(), vars, types: def.types().collect(), reads })
    }

    fn level(&self, placement: Placement) -> Result<Level> {
        Ok(match placement {
            Placement::At(stage, var) => {
                Level::At { func: self.func(stage.func)?, stage: stage.index, var: name(&var) }
            }
            Placement::Root | Placement::Innermost(_) => Level::Root,
        })
    }

    fn entry(&self, place: usize) -> Result<FuncEntry> {
        let FuncDef { schedule, vars, definitions, .. } = self.funcs[place];
        let order = schedule.storage_order.iter().filter(|_| !schedule.storage_order.is_sorted());
        let bounds = vars.iter().zip(&schedule.bounds).filter_map(|(var, bound)| {
            bound.as_ref().map(|(min, extent)| (name(var), Formula::of(min), Formula::of(extent)))
        });
        let expected = vars.iter().zip(&schedule.expected);
        Ok(FuncEntry {
            is: self.identity(place)?,
            compute: schedule.compute.map(|at| self.level(at)).transpose()?,
            store: schedule.store.map(|at| self.level(at)).transpose()?,
            compute_with: schedule
                .host
                .map(|(host, var)| Ok((self.func(host)?, name(&var))))
                .transpose()?,
            storage_order: order.map(|&dimension| name(&vars[dimension])).collect(),
            bounds: bounds.collect(),
            expected_ranges: expected
                .filter_map(|(var, range)| range.map(|(min, extent)| (name(var), min, extent)))
                .collect(),
            skip_profiling: !schedule.profiled,
            stages: definitions.iter().map(|stage| named(&stage.directives)).collect(),
        })
    }
}

fn name(var: &Var) -> Name {
    match var.domain {
        Some((domain, dimension)) => Name::Reduced { domain: domain.index, dimension },
        None => Name::Plain(var.name.into()),
    }
}

fn named(directives: &[Directive]) -> Vec<Directive<Name>> {
    directives.iter().map(|directive| directive.map(name)).collect()
}

impl Pipeline {
    /// The schedule of every func, as a value. This fails if a mistake was made in building the pipeline.
    pub fn current_schedule(&self) -> Result<PipelineSchedule, Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        let numbering = Numbering::of(self);
        // Only the order among those of one stage matters.
        let mut specializations = Vec::from_iter(&self.specializations);
        specializations.sort_by_key(|own| (own.stage.func.index, own.stage.index));
        let specializations = specializations.into_iter().map(|own| {
            Ok(SpecializationEntry {
                func: numbering.func(own.stage.func)?,
                stage: own.stage.index,
                condition: Formula::of(&own.condition),
                directives: named(&own.directives),
            })
        });
        Ok(PipelineSchedule {
            pipeline: self.name.clone(),
            inputs: self.inputs.iter().map(|(name, _)| name.clone()).collect(),
            params: self.params.iter().map(|param| param.name.clone()).collect(),
            funcs: (0..numbering.funcs.len())
                .map(|place| numbering.entry(place))
                .collect::<Result<_>>()?,
            specializations: specializations.collect::<Result<_>>()?,
        })
    }
}
