//! Decides where each func is computed and stored, and refuses places that cannot work.

use super::{LoopRef, Path, Program};
use crate::error::Result;
use crate::ir::{Graph, LoopKind, Op, Uses};
use crate::lang::{Callee, Placement};
use crate::scalar::Arith;
use crate::schedule::Step;
use crate::{ErrorKind, limits};

/// Sets each func's `compute` and `store` paths, and then decides how its loops handle tails.
pub(super) fn resolve(graph: &Graph, program: &mut Program<'_>) -> Result<()> {
    // Place consumers first, because a func's legal places depend on where its consumers are.
    for func in (0..program.funcs.len()).rev() {
        let mut consumers = std::mem::take(&mut program.funcs[func].consumers);
        consumers.retain(|&(consumer, _)| program.is_needed(consumer));
        program.funcs[func].consumers = consumers;
        if program.is_needed(func) {
            (program.funcs[func].compute, program.funcs[func].store) = place(program, func)?;
            check_nesting(program, func)?;
        }
    }
    for func in 0..program.funcs.len() {
        for stage in 0..program.funcs[func].stages.len() {
            let steps = program.funcs.iter().flat_map(|other| &other.compute);
            let used = steps
                .filter(|step| (step.func, step.stage) == (func, stage))
                .map(|step| step.index + 1)
                .max();
            program.funcs[func].stages[stage].loops.join_vector_loops(used.unwrap_or(0));
        }
        program.funcs[func].stages[0].loops.has_blocks = should_shift_inwards(graph, program, func);
    }
    Ok(())
}

/// Whether the pure stage of `func` should shift its last [`Block`](crate::schedule::Block)s back
/// into the region. (Updates never do, because they may not compute a point twice.)
///
/// A joined vector loop does not, since it handles its own tail. Nor does a stage that divides
/// coordinates, as upsampling does, since a shifted block no longer has a known parity.
fn should_shift_inwards(graph: &Graph, program: &Program<'_>, func: usize) -> bool {
    let loops = &program.funcs[func].stages[0].loops;
    if loops.order.get(loops.lanes_at()).is_none_or(|&axis| loops.axes[axis].var.is_some()) {
        return false;
    }
    let path = program.path_into(func, 0, 1);
    let inside = program.funcs.iter().filter(|other| other.compute.starts_with(&path));
    let stages = inside.flat_map(|other| &other.stages).chain(&program.funcs[func].stages[..1]);
    let values = stages.flat_map(|stage| stage.values.iter().copied());
    !graph
        .reachable(values, |node| node.uses.any(Uses::VARS))
        .into_iter()
        .any(|id| matches!(graph[id].op, Op::Index(Arith::Div | Arith::Rem)))
}

/// The loops that are around every use of `func`, and outside any loop over lanes. These are the
/// loops that it may be computed at. An output has none.
fn shared_loops(program: &Program<'_>, func: usize) -> Path {
    let around = program.funcs[func].consumers.iter().map(|&(consumer, stage)| {
        program.path_into(consumer, stage, program.funcs[consumer].stages[stage].loops.lanes_at())
    });
    let shared = around
        .reduce(|a, b| a.into_iter().zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect());
    shared.filter(|_| !program.funcs[func].is_output).unwrap_or_default()
}

/// Returns the paths at which `func` is computed and stored, if its schedule is legal.
fn place(program: &Program<'_>, func: usize) -> Result<(Path, Path)> {
    let realized = &program.funcs[func];
    let def = program.funcs[func].def;
    if realized.is_output && !def.schedule.profiled {
        return Err(ErrorKind::Schedule.of(
            &def.name,
            "an output has no func around it to bill its time to",
            "remove `skip_profiling`",
        ));
    }
    let why = if realized.is_output {
        "because it is an output"
    } else {
        "which is not a loop around all of its uses"
    };
    let compute =
        find(program, func, def.schedule.compute, &shared_loops(program, func), "compute", why)?;
    let store = match def.schedule.store {
        None => compute.clone(),
        wanted => find(
            program,
            func,
            wanted,
            &compute,
            "store",
            "which is not at or outside where it is computed",
        )?,
    };
    if let Some(step) =
        compute[store.len()..].iter().rfind(|step| program.axis(step).kind == LoopKind::Parallel)
    {
        let cause = format!(
            "it is stored outside the parallel loop `{}` but computed inside, so threads \
             would race",
            program.axis(step).label
        );
        return Err(ErrorKind::Race.of(
            &def.name,
            cause,
            format!(
                "use `store_at({})`; to keep a sliding window, `split` that loop into \
                 strips first",
                program.name_loop(step)
            ),
        ));
    }
    Ok((compute, store))
}

/// Returns the prefix of `legal` that ends at the loop `wanted`, or the empty path for the root. If
/// the loop is not in `legal`, the error uses `verb` and `why`, and lists the legal places.
fn find(
    program: &Program<'_>,
    func: usize,
    wanted: Option<Placement>,
    legal: &[LoopRef],
    verb: &str,
    why: &str,
) -> Result<Path> {
    let Some(Placement::At(stage, var)) = wanted else { return Ok(Path::new()) };
    let var_of = |step: &LoopRef| program.axis(step).var;
    let consumer = program.func_of(Callee::Func(stage.func));
    if let Some(last) = legal.iter().position(|step| {
        (Some(step.func), step.stage, var_of(step)) == (consumer, stage.index, Some(var))
    }) {
        return Ok(legal[..=last].to_vec());
    }
    let consumer = program
        .pipeline
        .own_func(stage.func)
        .map_or("a func of another pipeline".into(), |def| def.stage_name(stage.index));
    let named = legal
        .iter()
        .filter(|step| var_of(step).is_some())
        .map(|step| format!("{verb}_at({})", program.name_loop(step)));
    let choices: Vec<String> = [format!("{verb}_root()")].into_iter().chain(named).collect();
    let cause = format!("it cannot {verb}_at({consumer}, {var}), {why}");
    Err(ErrorKind::Placement.of(
        &program.funcs[func].def.name,
        cause,
        format!("the legal places are {}", choices.join(", ")),
    ))
}

/// Checks each stage of `func` against the limits on loop depth and on unrolled copies.
fn check_nesting(program: &Program<'_>, func: usize) -> Result<()> {
    let realized = &program.funcs[func];
    for (stage, own) in realized.stages.iter().enumerate() {
        let path = program.path_into(func, stage, own.loops.order.len());
        let copies = path.iter().map(|step| {
            let loops = &program.funcs[step.func].stages[step.stage].loops;
            let factor = |made: &Step| match *made {
                Step::Split { inner, factor, .. }
                    if inner == loops.order[step.index]
                        && program.axis(step).kind == LoopKind::Unrolled =>
                {
                    Some(factor)
                }
                _ => None,
            };
            loops.steps.iter().find_map(factor).unwrap_or(1)
        });
        let fault = match (path.len(), copies.fold(1, u32::saturating_mul)) {
            (depth, _) if depth > limits::LOOP_DEPTH => {
                (format!("it is inside {depth} loops"), limits::LOOP_DEPTH)
            }
            (_, copies) if copies > limits::UNROLLED => {
                (format!("unrolling makes {copies} copies of it"), limits::UNROLLED as usize)
            }
            _ => continue,
        };
        return Err(ErrorKind::Limit.of(
            &realized.def.stage_name(stage),
            fault.0,
            format!("keep that to at most {}", fault.1),
        ));
    }
    Ok(())
}
