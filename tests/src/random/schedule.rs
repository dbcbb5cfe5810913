//! Random schedules. They aim to be legal, but leave the last word to the compiler.

use std::collections::BTreeSet;

use fastrand::Rng;
use stagelight_jit::{Error, Func, Pipeline, Sizes, Stage, Target, Var};

use super::algorithm::Algorithm;

const FRESH: [&str; 12] = ["a", "b", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m"];

#[derive(Clone, Copy, PartialEq)]
struct Loop {
    stage: Stage,
    var: Var,
    is_ordered: bool,
    is_parallel: bool,
}

pub(super) fn generate(rng: &mut Rng, algorithm: &mut Algorithm) {
    let Algorithm { pipeline: p, funcs, outputs, is_local, small, .. } = algorithm;
    // For each func, the loops around each of its uses, outermost first.
    let mut uses: Vec<Vec<Vec<Loop>>> = vec![Vec::new(); funcs.len()];
    let mut read_by_extern = BTreeSet::new();
    let last = outputs[0];
    let is_small = |stage: Stage| [last.into(), last.update(0), last.update(1)].contains(&stage);
    for (index, func) in funcs.iter().enumerate().rev() {
        let is_output = outputs.contains(&func.func);
        let own = std::mem::take(&mut uses[index]);
        if own.is_empty() && !is_output {
            continue;
        }
        if !is_output
            && !func.is_extern
            && func.stages.len() == 1
            && !read_by_extern.contains(&index)
            && rng.u8(..4) == 0
        {
            func.stages[0].reads.iter().for_each(|&producer| uses[producer].extend(own.clone()));
            continue;
        }
        let shared = own.into_iter().reduce(|a, b| {
            a.into_iter().zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
        });
        let mut around = shared.filter(|_| !is_output).unwrap_or_default();
        around.truncate(rng.usize(..=around.len()).max(rng.usize(..=around.len())));
        // Each loop that a func is in multiplies the work that is redone, the more so the further it reads.
        let in_outermost = around
            .iter()
            .take_while(|each| each.stage == around[0].stage && is_small(each.stage))
            .count();
        around.truncate(if *is_local {
            8 - func.vars.len() - func.stages.len()
        } else {
            in_outermost.min(4 - func.stages.len())
        });
        place(rng, p, func.func.into(), &around);
        if !is_output && rng.u8(..6) == 0 {
            p.schedule(func.func)
                .reorder_storage(func.vars.iter().rev().copied().collect::<Vec<_>>());
        }
        if !is_output && rng.u8(..12) == 0 {
            p.schedule(func.func).skip_profiling();
        }
        if !is_output && func.vars.len() == 1 && rng.u8(..12) == 0 {
            p.schedule(func.func).bound(func.vars[0], -200, 700);
        }
        for (number, described) in func.stages.iter().enumerate() {
            let stage =
                number.checked_sub(1).map_or(func.func.into(), |update| func.func.update(update));
            let loops = described.loops.iter().map(|&(var, is_ordered)| Loop {
                stage,
                var,
                is_ordered,
                is_parallel: false,
            });
            let mut is_vectorized = false;
            for (dimension, &var) in described.reduced.iter().enumerate() {
                match rng.u8(..4) {
                    0 => _ = p.schedule(stage).parallel(var),
                    1 | 2 if dimension == 0 && !is_vectorized => {
                        is_vectorized = true;
                        p.schedule(stage).vectorize(var, [2, 3, 4, 8, 16][rng.usize(..5)]);
                    }
                    _ => {}
                }
            }
            let inside =
                [around.clone(), transform(rng, p, stage, loops.collect(), is_vectorized)].concat();
            if let Some(innermost) =
                inside.last().filter(|it| it.stage == stage && rng.u8(..8) == 0)
            {
                let (var, value) = (innermost.var, rng.i32(0..3));
                let condition =
                    if rng.bool() { small.expr().eq(value) } else { small.expr().gt(value) };
                p.schedule(stage).specialize(condition).split(var, var, Var::new("special"), 2);
            }
            described.reads.iter().for_each(|&producer| uses[producer].push(inside.clone()));
            read_by_extern.extend(described.reads.iter().copied().filter(|_| func.is_extern));
        }
        if let Some(&producer) = func.stages[0]
            .reads
            .first()
            .filter(|_| func.stages.len() == 1 && !func.is_extern && rng.u8(..12) == 0)
        {
            let wrapper = p.wrap(funcs[producer].func, &[func.func]);
            place(rng, p, wrapper.into(), &around);
            uses[producer].push(around);
        }
    }
}

/// Has the rules schedule the algorithm, for sizes that are mostly far larger than those it will run at.
pub(super) fn by_rules(
    rng: &mut Rng,
    algorithm: &mut Algorithm,
    target: Target,
) -> Result<(), Error> {
    let mut extents = |func: Func| {
        Vec::from_iter(
            algorithm
                .described(func)
                .vars
                .iter()
                .map(|_| [1, 3, 8, 100, 700, 2000][rng.usize(..6)]),
        )
    };
    let first = Sizes::new(algorithm.outputs[0], &extents(algorithm.outputs[0]));
    let sizes = algorithm.outputs[1..]
        .iter()
        .fold(first, |sizes, &func| sizes.output(func, &extents(func)));
    algorithm.pipeline.autoschedule(&sizes.machine(target, 4))
}

fn place(rng: &mut Rng, p: &mut Pipeline, func: Stage, around: &[Loop]) {
    let schedule = match around.last() {
        Some(innermost) => p.schedule(func).compute_at(innermost.stage, innermost.var),
        None => p.schedule(func).compute_root(),
    };
    let outermost =
        around.iter().rposition(|each| each.is_parallel).map_or(0, |parallel| parallel + 1);
    match rng.usize(outermost..=around.len()).checked_sub(1) {
        _ if rng.bool() => schedule,
        Some(level) => schedule.store_at(around[level].stage, around[level].var),
        None => schedule.store_root(),
    };
}

/// Schedules `loops`, which are innermost first. Returns those outside any vector's lanes, outermost first.
fn transform(
    rng: &mut Rng,
    p: &mut Pipeline,
    stage: Stage,
    mut loops: Vec<Loop>,
    is_vectorized: bool,
) -> Vec<Loop> {
    if loops.is_empty() {
        return loops;
    }
    let mut fresh = FRESH.into_iter().map(Var::new);
    for _ in 0..rng.usize(..4) {
        let (at, var) = (rng.usize(..loops.len()), fresh.next().unwrap());
        match rng.u8(..8) {
            0..=3 => {
                p.schedule(stage).split(
                    loops[at].var,
                    var,
                    loops[at].var,
                    [1, 2, 3, 4, 5, 8, 16, 33][rng.usize(..8)],
                );
                loops.insert(at + 1, Loop { var, ..loops[at] });
            }
            4 if at + 1 < loops.len() => {
                let outer = loops.remove(at + 1);
                p.schedule(stage).fuse(loops[at].var, outer.var, var);
                loops[at] =
                    Loop { var, is_ordered: loops[at].is_ordered || outer.is_ordered, ..outer };
            }
            _ => {
                let mut ordered = loops.clone().into_iter().filter(|each| each.is_ordered);
                rng.shuffle(&mut loops);
                loops
                    .iter_mut()
                    .filter(|each| each.is_ordered)
                    .for_each(|each| *each = ordered.next().unwrap());
                p.schedule(stage).reorder(loops.iter().map(|each| each.var).collect::<Vec<_>>());
            }
        }
    }
    let vectorized = Some(rng.usize(..loops.len()).min(rng.usize(..loops.len())) * rng.usize(..2))
        .filter(|&at| !is_vectorized && !loops[at].is_ordered && rng.u8(..4) > 0);
    if let Some(at) = vectorized {
        p.schedule(stage).vectorize(
            loops[at].var,
            if rng.bool() { 2 << rng.u32(..6) } else { rng.u32(1..20) * rng.u32(1..3) },
        );
    }
    if rng.u8(..3) == 0 {
        p.schedule(stage).unroll(loops[rng.usize(..loops.len())].var, rng.u32(1..5));
    }
    loops.drain(..vectorized.unwrap_or(0));
    let at = rng.usize(..loops.len());
    if !loops[at].is_ordered && rng.u8(..3) == 0 {
        p.schedule(stage).parallel(loops[at].var);
        loops[at].is_parallel = true;
    }
    loops.reverse();
    loops
}
