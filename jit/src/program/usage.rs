//! Works out the calls in which each func and input is needed at all.

use rustc_hash::FxHashMap;

use super::Program;
use crate::ir::{Graph, Id, Op};
use crate::lang::Callee;
use crate::scalar::Arith;

/// Sets each func's `condition`, and the program's `inputs_read`.
///
/// A func is skipped if its values make no difference. Its storage may still be read, by the arm of a
/// select that is not taken. An input may be too small only if nothing reads it.
pub(super) fn resolve(graph: &mut Graph, program: &mut Program<'_>) {
    let always = graph.all([]);
    let mut needed = FxHashMap::<Callee, Id>::default();
    let mut runs = FxHashMap::default();
    for func in (0..program.funcs.len()).rev() {
        let realized = &program.funcs[func];
        let own = Callee::Func(realized.def.func.handle);
        let is_certain = realized.is_output || !realized.def.schedule.guests.is_empty();
        let Some(condition) = is_certain.then_some(always).or(needed.remove(&own)) else {
            continue;
        };
        for (index, stage) in realized.stages.iter().enumerate() {
            let has_points = stage.has_points(graph);
            let stage_runs = graph.join(Arith::And, condition, has_points);
            runs.insert((func, index), stage_runs);
            let roots = [&stage.coordinates[..], &stage.values[..]].concat();
            for is_func in [true, false] {
                let mut note = |graph: &mut Graph, callee: Callee, used: Id| {
                    if matches!(callee, Callee::Func(_)) == is_func {
                        let here = graph.join(Arith::And, stage_runs, used);
                        let before = needed.get(&callee).copied().unwrap_or(here);
                        needed.insert(callee, graph.join(Arith::Or, before, here));
                    }
                };
                if !stage.has_fixed_guards {
                    stage.reads.iter().for_each(|&(callee, _)| note(graph, callee, always));
                    continue;
                }
                let mut usage = Vec::from_iter(graph.usage(&roots, is_func));
                usage.sort_unstable();
                for (id, used) in usage {
                    if let Op::Read(callee, _) = graph[id].op {
                        note(graph, callee, used);
                    }
                }
            }
        }
        // A test that the stage around it has made already is left out.
        let around = realized.compute.last().map(|step| runs[&(step.func, step.stage)]);
        program.funcs[func].condition = if around == Some(condition) { always } else { condition };
    }
    needed.retain(|callee, _| matches!(callee, Callee::Input(_)));
    program.inputs_read = needed;
}
