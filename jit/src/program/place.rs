//! Decides where each func is computed and stored, and refuses places that cannot work.

use super::{LoopRef, Path, Program, Realized};
use crate::error::Result;
use crate::ir::{Graph, LoopKind, Op, Uses};
use crate::lang::{Callee, Handle, Placement};
use crate::scalar::Arith;
use crate::schedule::Step;
use crate::{ErrorKind, Stage, Var, limits};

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
    for func in Vec::from_iter((0..program.funcs.len()).filter(|&func| program.is_needed(func))) {
        let Realized { compute, store, .. } = &program.funcs[func];
        for path in
            [Some(compute), Some(store).filter(|&store| store != compute)].into_iter().flatten()
        {
            program.placed.entry(path.last().copied()).or_default().push(func);
        }
    }
    for func in 0..program.funcs.len() {
        for stage in 0..program.funcs[func].stages.len() {
            let used = program.loops_used((func, stage));
            program.funcs[func].stages[stage].loops.join_vector_loops(used);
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
    if let Some((host, var)) = def.schedule.host {
        return place_with(program, func, host, var);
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

/// Returns the paths of a func that is computed in the loop over `var` of `host`.
fn place_with(program: &Program<'_>, func: usize, host: Handle, var: Var) -> Result<(Path, Path)> {
    let realized = &program.funcs[func];
    let def = realized.def;
    let refuse = |cause: &str, mend: &str| {
        let name = program.pipeline.own_func(host).map_or("?", |host| &host.name);
        ErrorKind::Placement.of(
            &def.name,
            format!("it cannot compute_with({name}, {var}), because {cause}"),
            mend,
        )
    };
    let own = program.host_of(func).filter(|&own| own > func && program.is_needed(own));
    let own =
        own.ok_or_else(|| refuse("that func is not computed", "choose one that an output needs"))?;
    let Realized { def: other, compute, store, .. } = &program.funcs[own];
    let loops = program.path_into(own, 0, program.funcs[own].stages[0].loops.lanes_at());
    let shared = shared_loops(program, func);
    let place_of = |wanted: Option<Placement>| match wanted {
        None => shared.starts_with(compute).then(|| compute.clone()),
        _ => find(program, func, wanted, &shared, "", "").ok(),
    };
    let is_alike =
        def.vars.len() == other.vars.len() && def.vars.iter().all(|var| other.vars.contains(var));
    let places =
        [place_of(def.schedule.compute), place_of(def.schedule.store), Some(store.clone())];
    if def.definitions.len() > 1 || def.external.is_some() {
        Err(refuse("it has updates or is extern", "make it the host, or compute it apart"))
    } else if !is_alike {
        Err(refuse("their vars differ", "define both over the same vars"))
    } else if realized.consumers.iter().any(|&(consumer, _)| consumer == own) {
        Err(refuse("that func reads it", "use `compute_at`"))
    } else if places.iter().any(|place| place.as_ref() != Some(compute)) {
        Err(refuse(
            "they are computed or stored at different places",
            "give both the same `compute_at`",
        ))
    } else {
        let wanted = Some(Placement::At(other.func.into(), var));
        Ok((
            find(program, func, wanted, &loops, "compute", "which is not a loop of its host")?,
            compute.clone(),
        ))
    }
}

/// The prefix of `legal` that ends at the last loop of `consumer` that moves a var of `func`.
fn innermost(program: &Program<'_>, func: usize, consumer: Stage, legal: &[LoopRef]) -> Path {
    let Some(own) = program.func_of(Callee::Func(consumer.func)) else { return Path::new() };
    let (def, loops) = (program.funcs[own].def, &program.funcs[own].stages[consumer.index].loops);
    let is_used = |&axis: &usize| {
        def.vars
            .get(loops.vars[axis] as usize)
            .is_some_and(|var| program.funcs[func].def.vars.contains(var))
    };
    let is_of_use = |step: &LoopRef| {
        step.func != own
            || (0..loops.vars.len()).filter(is_used).any(|axis| loops.moves(step.index, axis))
    };
    let around = program.path_into(own, consumer.index, loops.order.len());
    let legal = &legal[..legal.iter().zip(&around).take_while(|(a, b)| a == b).count()];
    legal[..legal.iter().rposition(is_of_use).map_or(0, |last| last + 1)].to_vec()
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
    let (stage, var) = match wanted {
        None | Some(Placement::Root) => return Ok(Path::new()),
        Some(Placement::Innermost(stage)) => return Ok(innermost(program, func, stage, legal)),
        Some(Placement::At(stage, var)) => (stage, var),
    };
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
