//! From an algorithm and a schedule to the low-level IR: every step, in order.

use std::hash::BuildHasher;

use crate::arguments::{Arguments, KnownStrides};
use crate::bounds::plan::{self, Plan};
use crate::error::Result;
use crate::ir::{Addressing, Graph, Nest, check_size};
use crate::lang::UNEXPECTED;
use crate::passes::instrument::{self, Rows};
use crate::passes::{
    accumulate, carry, dot_products, interleave, peel, poll, promote, skip_arms, unroll, vectorize,
};
use crate::program::Program;
use crate::target::Machine;
use crate::{Error, Func, Pipeline, emit, lir, nest};

/// What one variant of a pipeline's code is compiled for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    pub(crate) strides: KnownStrides,
    pub(crate) addressing: Addressing,
    pub(crate) is_profiled: bool,
    /// Whether the code looks now and then at a flag that tells it to stop.
    pub(crate) can_stop: bool,
    /// The specializations that hold, a bit for each.
    pub(crate) holding: u64,
    /// Whether small buffers may be on the stack, where no guard page can surround them.
    pub(crate) uses_stack: bool,
}

impl Options {
    /// For planar buffers of ordinary sizes, and profiled if profiling is on now.
    pub(crate) fn new(pipeline: &Pipeline, outputs: &[Func], machine: Machine) -> Self {
        Self {
            strides: KnownStrides::planar(&Arguments::new(pipeline, outputs)),
            addressing: Addressing { machine, has_small_buffers: true },
            is_profiled: stagelight::is_enabled(),
            can_stop: false,
            holding: 0,
            uses_stack: true,
        }
    }

    /// A hash of everything that the code depends on, so that unlike code never shares a record.
    fn fingerprint(&self, pipeline: &Pipeline, outputs: &[Func]) -> u64 {
        fnv::FnvBuildHasher::default().hash_one((pipeline.fingerprint(outputs), self))
    }

    /// The target, the buffers that are not planar and the specializations, in a few words for the report.
    fn describe(&self, arguments: &Arguments) -> String {
        let strided = Vec::from_iter(self.strides.not_planar(arguments));
        let target = self.addressing.machine.target;
        let holding = (0..u64::BITS).filter(|place| self.holding >> place & 1 == 1);
        let words = [target.to_string()]
            .into_iter()
            .chain((!strided.is_empty()).then(|| format!("strided {}", strided.join(", "))))
            .chain(holding.map(|place| match place {
                UNEXPECTED => "unexpected ranges".into(),
                _ => format!("specialization {place}"),
            }));
        Vec::from_iter(words).join(", ")
    }
}

/// A pipeline's finished loop nest, with everything besides the code that is needed to run it.
#[derive(Debug)]
pub(crate) struct Lowered {
    pub(crate) nest: Nest,
    pub(crate) plan: Plan,
    /// Maps a func's index in the program to its index in the pipeline.
    pub(crate) sources: Vec<usize>,
    /// The profiler's tables, if the code is instrumented.
    pub(crate) rows: Option<Rows>,
    name: String,
    addressing: Addressing,
}

/// An optional callback that is given the name of each pass and the printed IR after it.
pub(crate) type Trace<'a> = Option<&'a mut (dyn FnMut(&'static str, String) + Send)>;

/// Builds the loop nest, and runs every pass over it.
pub(crate) fn lower(
    pipeline: &Pipeline,
    outputs: &[Func],
    options: &Options,
    mut trace: Trace<'_>,
) -> Result<Lowered> {
    let name = &pipeline.name;
    let addressing = options.addressing;
    let mut graph = Graph::default();
    let mut arguments = Arguments::new(pipeline, outputs);
    let factored = pipeline.factored(outputs, options.holding)?;
    let program = Program::new(&mut graph, &factored, outputs, &arguments, options.holding)?;
    let (mut plan, root) = plan::plan(&mut graph, &program, &mut arguments)?;
    let mut nest =
        nest::build(graph, &program, &arguments, &options.strides, &root, addressing.machine)?;

    let mut after = |pass: &'static str, nest: &Nest| {
        if let Some(trace) = &mut trace {
            let stage_name = |func: usize, stage| program.funcs[func].def.stage_name(stage);
            trace(pass, nest.print(&arguments.names, &stage_name));
        }
        check_size(&nest.graph, name)?;
        let verdict = if cfg!(debug_assertions) { nest.verify() } else { Ok(()) };
        verdict.map_err(|fault| Error::internal(name, format!("after `{pass}`, {fault}")))
    };
    after("build loops", &nest)?;
    // Vectorize before unrolling, so that one steady range, free of edge cases, serves all copies
    // of the body.
    vectorize::run(&mut nest, addressing);
    after("vectorize", &nest)?;
    unroll::run(&mut nest, name)?;
    after("unroll", &nest)?;
    // Interleave after unrolling, which puts the stores side by side.
    interleave::run(&mut nest);
    after("interleave stores", &nest)?;
    peel::run(&mut nest);
    after("peel tails", &nest)?;
    promote::run(&mut nest);
    after("promote to registers", &nest)?;
    accumulate::run(&mut nest, &|func, stage| {
        let def = program.funcs[func].def;
        stage > 0 && def.pure_dimensions(&def.definitions[stage]).iter().all(|&is_pure| is_pure)
    });
    after("accumulate in registers", &nest)?;
    // Look for dot products after those two, which turn their accumulators into locals.
    dot_products::run(&mut nest, addressing.machine);
    after("find dot products", &nest)?;
    carry::run(&mut nest);
    after("carry stores in registers", &nest)?;
    // Instrument last, so that the counters leave out what stays in registers, and so that the other
    // passes make the same code whether or not it is profiled.
    let rows = options.is_profiled.then(|| {
        let mut builder = stagelight::Pipeline::builder(name);
        builder.fingerprint(options.fingerprint(pipeline, outputs));
        builder.variant(options.describe(&arguments));
        instrument::run(&mut nest, &program, addressing, &root, builder)
    });
    after("instrument", &nest)?;
    // The counters are of the work that is done when no arm is skipped.
    skip_arms::run(&mut nest);
    after("skip costly arms", &nest)?;
    if options.can_stop {
        poll::run(&mut nest);
    }

    plan.work_out_counts(&mut nest.graph, &mut arguments, &mut nest.body);
    if !options.uses_stack {
        nest.move_to_heap();
    }
    let sources = program.funcs.iter().map(|func| func.def.func.handle.index).collect();
    Ok(Lowered { nest, plan, sources, rows, name: name.clone(), addressing })
}

impl Lowered {
    /// Emits the low-level IR of the entry function, and then that of each parallel loop's body.
    /// `done` is given each function, and whether more follow.
    pub(crate) fn emit(&mut self, mut done: impl FnMut(lir::Function, bool)) -> Result<()> {
        let name = &self.name;
        let machine = self.addressing.machine;
        let tokens = self.rows.as_ref().map(Rows::tokens).unwrap_or_default();
        let first_row = self.rows.as_ref().map_or(0, |rows| rows.first);
        let context =
            emit::Context { name, addressing: self.addressing, tokens: &tokens, first_row };
        let gathered = emit::functions(&mut self.nest, context, |function, more_follow| {
            if cfg!(debug_assertions) {
                function.verify(machine).map_err(|fault| Error::internal(name, fault))?;
            }
            done(function, more_follow);
            Ok(())
        })?;
        for buffer in gathered {
            self.plan.assume_small(&self.nest.graph, self.nest.buffers[buffer.index()].reach);
        }
        Ok(())
    }
}

/// The loops that the schedule makes where the specializations in `holding` hold, as indented text.
pub(crate) fn loop_nest(pipeline: &Pipeline, outputs: &[Func], holding: u64) -> Result<String> {
    let arguments = Arguments::new(pipeline, outputs);
    let factored = pipeline.factored(outputs, holding)?;
    let program = Program::new(&mut Graph::default(), &factored, outputs, &arguments, holding)?;
    Ok(program.outline().into_iter().map(|(line, _)| line + "\n").collect())
}
