//! The funcs that get loops of their own, with everything else inlined into them.

mod factor;
mod guards;
mod inline;
mod limits;
mod outline;
mod place;
mod stage;
mod trim;
mod usage;
mod value_bounds;

use inline::Inliner;
pub(crate) use inline::operations;
use rustc_hash::FxHashMap;
pub(crate) use stage::{RowLoop, Stage};

use crate::arguments::Arguments;
use crate::error::Result;
use crate::ir::{Graph, Id, Interval};
use crate::lang::{Callee, FuncDef, UNEXPECTED};
use crate::schedule::Axis;
use crate::{ErrorKind, Func, Pipeline};

/// Identifies one loop of one stage. `index` counts the stage's loops from the outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoopRef {
    pub(crate) func: usize,
    pub(crate) stage: usize,
    pub(crate) index: usize,
}

/// Identifies a stage by the index of its func in the program, and its index in that func.
pub(crate) type StageRef = (usize, usize);

/// A place in the loop nest, as the loops around it. The root has none.
pub(crate) type Path = Vec<LoopRef>;

/// A checked pipeline after inlining, with a place in the loop nest for each remaining func.
#[derive(Debug)]
pub(crate) struct Program<'a> {
    pub(crate) pipeline: &'a Pipeline,
    /// The funcs that have loops of their own, with producers before their consumers.
    pub(crate) funcs: Vec<Realized<'a>>,
    /// The bit and the condition of each of the pipeline's specializations.
    pub(crate) specializations: Vec<(u32, Id)>,
    /// For each input that is read, the condition under which a call reads it.
    pub(crate) inputs_read: FxHashMap<Callee, Id>,
    /// The funcs that are computed or stored at each loop, and at the root.
    placed: FxHashMap<Option<LoopRef>, Vec<usize>>,
    /// Maps a func's index in the pipeline to its index in `funcs`.
    places: FxHashMap<usize, usize>,
}

/// A func that is not inlined, and so has its own loops and storage.
#[derive(Debug)]
pub(crate) struct Realized<'a> {
    pub(crate) def: &'a FuncDef,
    pub(crate) stages: Vec<Stage>,
    pub(crate) is_output: bool,
    /// It is computed only in the calls for which this holds.
    pub(crate) condition: Id,
    /// For each dimension, the range that `bound` fixed, if any.
    pub(crate) bounds: Vec<Option<Interval>>,
    /// The stages of other funcs that read it.
    pub(crate) consumers: Vec<StageRef>,
    /// The loops around the place where it is computed.
    pub(crate) compute: Path,
    /// The loops around the place where it is stored. This is a prefix of `compute`.
    pub(crate) store: Path,
}

impl<'a> Program<'a> {
    /// `pipeline` has been [factored](Pipeline::factored) for the specializations in `holding`.
    pub(crate) fn new(
        graph: &mut Graph,
        pipeline: &'a Pipeline,
        outputs: &[Func],
        arguments: &Arguments,
        holding: u64,
    ) -> Result<Self> {
        let order = pipeline.check(outputs)?;
        let mut has_loops = vec![false; pipeline.funcs.len()];
        for def in order.iter().map(|&func| &pipeline.funcs[func]) {
            let is_own = outputs.contains(&def.func)
                || def.schedule.compute.is_some()
                || def.schedule.host.is_some()
                || !def.schedule.guests.is_empty()
                || def.definitions.len() > 1
                || def.external.is_some();
            has_loops[def.func.handle.index] |= is_own;
            for &(source, _) in def.external.iter().flat_map(|external| &external.sources) {
                if let Callee::Func(source) = def.schedule.redirect(source) {
                    has_loops[source.index] = true;
                }
            }
        }

        let condition = graph.all([]);
        let mut inliner = Inliner::new(graph, pipeline, arguments, &has_loops);
        let specializations = inliner.assume(holding, outputs)?;
        let (funcs, inputs_read, placed, places) = Default::default();
        let mut program = Self { pipeline, funcs, specializations, inputs_read, placed, places };
        for def in order.iter().map(|&func| &pipeline.funcs[func]) {
            if !has_loops[def.func.handle.index] {
                check_inline(def)?;
                continue;
            }
            let stages = (0..def.definitions.len())
                .map(|stage| inliner.stage(def, stage))
                .collect::<Result<Vec<_>>>()?;
            inliner.bound_values(def, &stages);
            let bounds = def
                .schedule
                .bounds
                .iter()
                .map(|range| range.as_ref().map(|range| inliner.range(def, range)).transpose());
            let is_output = outputs.contains(&def.func);
            let bounds = bounds.collect::<Result<_>>()?;
            program.places.insert(def.func.handle.index, program.funcs.len());
            program.funcs.push(Realized {
                def,
                stages,
                is_output,
                condition,
                bounds,
                consumers: Vec::new(),
                compute: Path::new(),
                store: Path::new(),
            });
        }
        for output in
            program.funcs.iter_mut().filter(|it| it.is_output && holding >> UNEXPECTED == 0)
        {
            for (bound, expected) in output.bounds.iter_mut().zip(&output.def.schedule.expected) {
                *bound = bound.or(expected.map(|range| Interval::of_extent(graph, range)));
            }
        }
        program.link_consumers();
        place::resolve(graph, &mut program)?;
        usage::resolve(graph, &mut program);
        Ok(program)
    }

    fn link_consumers(&mut self) {
        for consumer in 0..self.funcs.len() {
            for stage in 0..self.funcs[consumer].stages.len() {
                let producers = self.funcs[consumer].stages[stage]
                    .reads
                    .iter()
                    .filter_map(|&(callee, _)| self.func_of(callee));
                for producer in
                    producers.filter(|&producer| producer != consumer).collect::<Vec<_>>()
                {
                    self.funcs[producer].consumers.push((consumer, stage));
                }
            }
        }
    }

    /// The index of `callee` in `funcs`, or `None` if it is an input or is not in the program.
    pub(crate) fn func_of(&self, callee: Callee) -> Option<usize> {
        let Callee::Func(handle) = callee else { return None };
        self.places
            .get(&handle.index)
            .copied()
            .filter(|&func| self.funcs[func].def.func.handle == handle)
    }

    /// How many of a stage's loops, from the outermost, are around some other func.
    pub(crate) fn loops_used(&self, (func, stage): StageRef) -> usize {
        let is_used =
            |&index: &usize| self.placed.contains_key(&Some(LoopRef { func, stage, index }));
        (0..self.funcs[func].stages[stage].loops.order.len())
            .rfind(is_used)
            .map_or(0, |last| last + 1)
    }

    /// The func in whose loops `compute_with` has put `func`.
    pub(crate) fn host_of(&self, func: usize) -> Option<usize> {
        self.func_of(Callee::Func(self.funcs[func].def.schedule.host?.0))
    }

    /// Whether the func is an output or has a consumer. It may have none if all reads of it were
    /// simplified away.
    pub(crate) fn is_needed(&self, func: usize) -> bool {
        self.funcs[func].is_output || !self.funcs[func].consumers.is_empty()
    }

    /// Whether an extern func writes or reads the func's storage.
    pub(crate) fn is_lent(&self, func: usize) -> bool {
        let is_extern = |func: usize| self.funcs[func].def.external.is_some();
        is_extern(func)
            || self.funcs[func].consumers.iter().any(|&(consumer, _)| is_extern(consumer))
    }

    pub(crate) fn axis(&self, step: &LoopRef) -> &Axis {
        self.funcs[step.func].stages[step.stage].loops.at(step.index)
    }

    /// Formats a loop as the arguments that `compute_at` would take for it, such as `f, x`.
    pub(crate) fn name_loop(&self, step: &LoopRef) -> String {
        format!("{}, {}", self.funcs[step.func].def.stage_name(step.stage), self.axis(step).label)
    }

    /// The needed funcs that are computed directly at `path`.
    pub(crate) fn computed_at(&self, path: &[LoopRef]) -> impl Iterator<Item = usize> {
        self.placed_at(path).filter(move |&func| self.funcs[func].compute.len() == path.len())
    }

    /// The needed funcs that are computed or stored directly at `path`, in order.
    pub(crate) fn placed_at(&self, path: &[LoopRef]) -> impl Iterator<Item = usize> {
        self.placed.get(&path.last().copied()).into_iter().flatten().copied()
    }

    /// The path to the inside of a stage's first `loops` loops.
    pub(crate) fn path_into(&self, func: usize, stage: usize, loops: usize) -> Path {
        self.funcs[func]
            .compute
            .iter()
            .copied()
            .chain((0..loops).map(|index| LoopRef { func, stage, index }))
            .collect()
    }
}

/// Refuses loop or storage directives on a func that is inlined.
fn check_inline(def: &FuncDef) -> Result<()> {
    let has_storage = def.schedule.store.is_some()
        || def.schedule.bounds.iter().any(Option::is_some)
        || !def.schedule.storage_order.is_sorted();
    if def.definitions[0].directives.is_empty() && !has_storage {
        return Ok(());
    }
    let mend = "add `compute_root` or `compute_at`";
    Err(ErrorKind::Schedule.of(
        &def.name,
        "it is inlined, so it has no loops or storage to schedule",
        mend,
    ))
}
