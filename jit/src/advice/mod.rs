//! The rules for improving a schedule, which the report's advice and the tuner share.
//!
//! The profiler decides from its figures which [`Rule`](stagelight::profile::Rule)s apply to a stage. This
//! module says how to mend each, in directives that the compiler will accept.
//!
//! | file | job |
//! |---|---|
//! | `access` | How a stage's reads move with its vars. |
//! | `remedies` | The mend for each rule. |
//! | `edit` | A change to a schedule: making it, and putting it in words. |

pub(crate) mod access;
mod edit;
mod remedies;

pub(crate) use edit::{Edit, edited};
pub(crate) use remedies::{Remedy, remedies, tile_in_place, unused_var};
use stagelight::profile;

use crate::Target;
use crate::ir::Graph;
use crate::program::{Program, StageRef};

/// A stage's remedies as the profile keeps them. There is no list if specializations have loops of their own,
/// which the remedies know nothing of.
pub(crate) fn describe(
    graph: &Graph,
    program: &Program<'_>,
    target: Target,
    stage: StageRef,
) -> Option<Vec<profile::Remedy>> {
    let pipeline = program.pipeline;
    let describe = |remedy: Remedy| {
        let steps = Vec::from_iter(remedy.edits.iter().map(|edit| edit.describe(pipeline)));
        profile::Remedy { rule: remedy.rule, func: remedy.func, steps: steps.join(", and ") }
    };
    pipeline
        .specializations
        .is_empty()
        .then(|| remedies(graph, program, target, stage).into_iter().map(describe).collect())
}
