//! From an algorithm and a schedule to loops, one pass per file.

mod arguments;
mod block;
mod describe;
mod factor;
mod inline;
mod instrument;
mod interleave;
mod iteration;
mod loops;
mod nest;
mod outline;
mod peel;
mod place;
mod plan;
mod program;
mod promote;
mod reductions;
mod regions;
mod specialize;
mod storage;
mod unroll;
mod vectorize;

pub(crate) use arguments::{Arguments, KnownStrides};
pub(crate) use describe::Rows;
pub(crate) use plan::Plan;
use program::Program;

use crate::error::Result;
use crate::ir::{BufferInfo, Graph, Stmt};
use crate::{ErrorKind, Func, Pipeline, limits};

/// A pipeline as loops, ready for the code generator.
#[derive(Debug)]
pub(crate) struct Lowered {
    pub(crate) graph: Graph,
    pub(crate) body: Vec<Stmt>,
    pub(crate) buffers: Vec<BufferInfo>,
    pub(crate) plan: Plan,
    /// Each func's place in the pipeline, by its place in the program.
    pub(crate) sources: Vec<usize>,
    pub(crate) rows: Option<Rows>,
}

/// Called with the name of each pass and the IR after it.
pub(crate) type Trace<'a> = Option<&'a mut (dyn FnMut(&'static str, String) + Send)>;

pub(crate) fn lower(
    pipeline: &Pipeline,
    outputs: &[Func],
    known_strides: &KnownStrides,
    profiled: bool,
    mut trace: Trace<'_>,
) -> Result<Lowered> {
    let graph = &mut Graph::default();
    let mut arguments = Arguments::new(pipeline, outputs);
    let program = Program::new(graph, pipeline, outputs, &arguments)?;
    let (mut plan, root) = plan::plan(graph, &program, &mut arguments)?;
    let nest::Nest { mut body, buffers, mut locals } =
        nest::build(graph, &program, &arguments, known_strides, &root)?;

    let mut after = |pass: &'static str, graph: &Graph, body: &[Stmt]| {
        if let Some(trace) = &mut trace {
            trace(
                pass,
                graph.print(body, &buffers, &arguments.names, &|func, stage| {
                    program.funcs[func].def.stage_name(stage)
                }),
            );
        }
        check_size(graph, &pipeline.name)
    };
    after("build loops", graph, &body)?;
    // Before unrolling, so that one steady range serves all copies of the body.
    vectorize::run(graph, &mut body);
    after("vectorize", graph, &body)?;
    unroll::run(graph, &mut body, &pipeline.name)?;
    after("unroll", graph, &body)?;
    // After unrolling, which puts the stores side by side.
    interleave::run(graph, &mut body);
    after("interleave stores", graph, &body)?;
    peel::run(graph, &mut body);
    after("peel tails", graph, &body)?;
    // Before promotion, which hides loads and stores that the counters should see.
    let rows = profiled.then(|| {
        instrument::run(graph, &mut body, &program, &buffers, &root, pipeline.fingerprint(outputs))
    });
    after("instrument", graph, &body)?;
    promote::run(graph, &mut body, &buffers, &mut locals);
    after("promote to registers", graph, &body)?;
    plan.work_out_counts(graph, &mut arguments, &mut body);

    let sources = program.funcs.iter().map(|func| func.def.func.handle.index).collect();
    Ok(Lowered { graph: std::mem::take(graph), body, buffers, plan, sources, rows })
}

/// The loops that the schedule makes, as indented text.
pub(crate) fn loop_nest(pipeline: &Pipeline, outputs: &[Func]) -> Result<String> {
    let arguments = Arguments::new(pipeline, outputs);
    let program = Program::new(&mut Graph::default(), pipeline, outputs, &arguments)?;
    Ok(outline::lines(&program).into_iter().map(|(line, _)| line + "\n").collect())
}

fn check_size(graph: &Graph, subject: &str) -> Result<()> {
    if graph.overflowed {
        return Err(ErrorKind::Overflow.of(
            subject,
            "a coordinate or size overflows 64 bits",
            "use smaller factors and regions",
        ));
    }
    if graph.depth as usize > limits::INLINED_DEPTH {
        return Err(too_deep(subject));
    }
    if graph.len() > limits::OPERATIONS { Err(too_large(subject)) } else { Ok(()) }
}

fn too_large(subject: &str) -> crate::Error {
    let cause = format!("inlining and unrolling make more than {} operations", limits::OPERATIONS);
    ErrorKind::Limit.of(subject, cause, "`compute_root` or `compute_at` some funcs, or unroll less")
}

fn too_deep(subject: &str) -> crate::Error {
    let cause = format!("inlining nests an expression more than {} deep", limits::INLINED_DEPTH);
    ErrorKind::Limit.of(
        subject,
        cause,
        "`compute_root` or `compute_at` some of the funcs that it reads",
    )
}
