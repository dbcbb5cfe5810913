//! Formats for other tools.

pub(crate) mod chrome;
pub(crate) mod folded;
pub(crate) mod pprof;

use stagelight::Profile;
use stagelight::profile::{FuncStats, PipelineStats};

/// A stack deeper than this keeps its innermost funcs only.
const MAX_FRAMES: usize = 256;

/// Adds the failed and the unfinished runs of each pipeline to `profile`, as pipelines of their own.
pub(crate) fn add_set_aside_runs(profile: &mut Profile) {
    let mut added = Vec::new();
    for stats in &profile.pipelines {
        for (label, runs) in [("failed", stats.failed()), ("unfinished", stats.unfinished())] {
            if let Some(mut runs) = runs.filter(|runs| !runs.time.is_zero()) {
                runs.name = format!("{} ({label})", stats.name);
                runs.fingerprint = stats.fingerprint.clone();
                added.push(runs);
            }
        }
    }
    profile.pipelines.append(&mut added);
}

/// The index of `func`, then that of its parent, and so on up to the root.
fn ancestry(pipeline: &PipelineStats, func: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(func), |&func| pipeline.funcs[func].parent).take(MAX_FRAMES)
}

/// The funcs that took time or allocated memory, with their indices.
fn timed_funcs(pipeline: &PipelineStats) -> impl Iterator<Item = (usize, &FuncStats)> {
    pipeline
        .funcs
        .iter()
        .enumerate()
        .filter(|(_, func)| !func.time.is_zero() || func.num_allocs > 0)
}
