//! Tells the profiler what a program's funcs are.

use rustc_hash::FxHashMap;
use stagelight::profile::FuncDetails;
use stagelight::{FuncId, FuncSpec, PipelineBuilder, TallyId};

use super::inlined_costs::inlined_costs;
use crate::advice;
use crate::ir::{BufferInfo, Graph, Op, Storage, Uses};
use crate::program::{LoopRef, Program, StageRef, operations};
use crate::target::Machine;

/// The profiler's description of an instrumented pipeline, which running the code needs. A row is a
/// line of the report, and there is one for each profiled stage.
#[derive(Debug)]
pub(crate) struct Rows {
    pub(crate) pipeline: stagelight::Pipeline,
    /// The profiler's id for each row. [`Stmt::Enter`](crate::ir::Stmt::Enter) and `Stmt::Stage`
    /// hold indices into this.
    pub(crate) funcs: Vec<FuncId>,
    /// For each heap buffer, the func that it is billed to, and the tally of its fresh bytes.
    pub(crate) buffers: Vec<Option<(FuncId, TallyId)>>,
    /// The number of tallies that the code counts into.
    pub(crate) tallies: usize,
    /// The row that a run starts in.
    pub(crate) first: usize,
}

impl Rows {
    /// Returns the token of each row, which the code stores in the thread's slot on entering that
    /// row.
    pub(crate) fn tokens(&self) -> Vec<u32> {
        self.funcs.iter().map(|&func| self.pipeline.token(func)).collect()
    }
}

/// Returns the stage whose row `stage` is billed to. That is `stage` itself, unless its func opted
/// out of profiling.
fn billed_to(program: &Program<'_>, mut stage: StageRef) -> StageRef {
    while !program.funcs[stage.0].def.schedule.profiled {
        let func = &program.funcs[stage.0];
        stage = func.compute.last().map(|step| (step.func, step.stage)).unwrap_or_else(|| {
            // A func computed at the root has no enclosing stage, so it is billed to the root stage
            // that contains its first consumer.
            let consumer = func.consumers[0];
            program.funcs[consumer.0]
                .compute
                .first()
                .map_or(consumer, |step| (step.func, step.stage))
        });
    }
    stage
}

/// Adds a row for each profiled stage. Returns the rows' ids, and the row that each stage is billed
/// to.
pub(super) fn add_rows(
    graph: &Graph,
    program: &Program<'_>,
    (buffers, obstacles): (&[BufferInfo], &FxHashMap<usize, &'static str>),
    machine: Machine,
    builder: &mut PipelineBuilder,
) -> (Vec<FuncId>, FxHashMap<StageRef, usize>) {
    let needed = (0..program.funcs.len()).filter(|&func| program.is_needed(func));
    let mut stages: Vec<StageRef> = needed
        .flat_map(|func| (0..program.funcs[func].stages.len()).map(move |stage| (func, stage)))
        .collect();
    stages.sort_by_key(|&(func, _)| program.funcs[func].compute.len());
    // A func has a buffer for each part of its tuple in each copy of the loops around it. Only the
    // largest copy of each part is counted.
    let mut stack = FxHashMap::<StageRef, FxHashMap<&str, u32>>::default();
    for buffer in buffers {
        if let (Some(func), Storage::Stack { bytes }) = (buffer.func, buffer.storage) {
            let most = stack
                .entry(billed_to(program, (func, 0)))
                .or_default()
                .entry(&buffer.name)
                .or_default();
            *most = bytes.max(*most);
        }
    }

    let storages = FxHashMap::from_iter(buffers.iter().rev().map(|it| (it.func, it.storage)));
    let mut ids = Vec::new();
    let mut rows = FxHashMap::default();
    for &(func, stage) in
        stages.iter().filter(|&&(func, _)| program.funcs[func].def.schedule.profiled)
    {
        let realized = &program.funcs[func];
        let bytes = stack.get(&(func, stage)).map_or(0, |parts| parts.values().sum::<u32>());
        let mut spec = FuncSpec::new(realized.def.stage_name(stage))
            .stack_bytes(bytes.into())
            .details(FuncDetails {
                register_bytes: machine.lanes(8).into(),
                remedies: advice::describe(graph, program, machine.target, (func, stage)),
                cannot_slide: match obstacles.get(&func) {
                    Some(&why) => why.into(),
                    None if realized.store == realized.compute
                        || program.host_of(func).is_some() =>
                    {
                        String::new()
                    }
                    None => {
                        "the loop that it is computed in is unrolled, or skips or lacks iterations"
                            .into()
                    }
                },
                ..details(graph, program, storages.get(&Some(func)).copied(), func, stage)
            });
        if let Some(step) = realized.compute.last() {
            spec = spec.inside(ids[rows[&billed_to(program, (step.func, step.stage))]]);
        }
        rows.insert((func, stage), ids.len());
        ids.push(builder.func(spec));
    }
    for (line, stage) in program.outline() {
        builder.nest_line(line, stage.and_then(|stage| rows.get(&stage)).map(|&row| ids[row]));
    }
    (ids, stages.into_iter().map(|stage| (stage, rows[&billed_to(program, stage)])).collect())
}

/// Formats a loop level as the end of a directive: `root()` or `at(...)`.
fn name_place(program: &Program<'_>, path: &[LoopRef]) -> String {
    path.last().map_or("root()".into(), |step| format!("at({})", program.name_loop(step)))
}

/// Describes stage `index` of `func` for the report: its schedule, storage, inputs and work.
fn details(
    graph: &Graph,
    program: &Program<'_>,
    storage: Option<Storage>,
    func: usize,
    index: usize,
) -> FuncDetails {
    let realized = &program.funcs[func];
    let def = realized.def;
    let stage = &realized.stages[index];
    let mut schedule = vec![format!("compute_{}", name_place(program, &realized.compute))];
    schedule.extend(
        (realized.store != realized.compute)
            .then(|| format!("store_{}", name_place(program, &realized.store))),
    );
    schedule.extend(def.definitions[index].directives.iter().map(ToString::to_string));
    let storage = match storage {
        Some(Storage::Argument(_)) => "the output buffer".into(),
        storage => {
            let order: Vec<_> = def
                .schedule
                .storage_order
                .iter()
                .map(|&dimension| def.vars[dimension].name)
                .collect();
            format!(
                "{}, in the order {}",
                if storage == Some(Storage::Heap) { "heap" } else { "stack" },
                order.join(", ")
            )
        }
    };
    let mut values =
        graph.reachable(stage.values.iter().copied(), |node| node.uses.any(Uses::VARS));
    values.retain(|&id| !graph[id].is_index());
    let widest = values
        .iter()
        .map(|&id| graph[id].ty)
        .chain(def.types())
        .map(|ty| ty.bytes() as u64)
        .max()
        .unwrap_or(0);
    let coordinates = stage
        .reads
        .iter()
        .flat_map(|(_, dimensions)| dimensions.iter().flatten())
        .chain(&stage.coordinates);
    let is_lookup = |id| graph[id].op == Op::Widen && graph[id].uses.any(Uses::VARS);
    FuncDetails {
        element_type: def.types().map(|ty| ty.to_string()).collect::<Vec<_>>().join(", "),
        shape: def.vars.iter().map(|var| var.name).collect::<Vec<_>>().join(", "),
        schedule: schedule.join("."),
        storage,
        inputs: stage
            .reads
            .iter()
            .filter_map(|&(callee, _)| program.pipeline.describe(callee))
            .map(|(name, _)| name.to_owned())
            .collect(),
        inlined: stage.inlined.iter().map(|(inlined, ..)| inlined.clone()).collect(),
        costs: inlined_costs(graph, stage),
        operations: operations(graph, stage.values.iter().copied()),
        vector_bytes: widest * u64::from(stage.loops.lanes().unwrap_or(0)),
        // Vectors do not help a scatter, however its loops are arranged.
        is_sequential: stage.loops.axes.iter().all(|axis| axis.is_ordered)
            || stage.coordinates.iter().any(|&at| graph[at].uses.any(Uses::MEMORY)),
        has_lookups: graph
            .reachable(coordinates.copied(), |node| node.is_index())
            .into_iter()
            .any(is_lookup),
        ..FuncDetails::default()
    }
}
