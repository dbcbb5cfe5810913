//! Formats for other tools.

pub(crate) mod chrome;
pub(crate) mod folded;
pub(crate) mod pprof;

use stagelight::profile::{FuncStats, PipelineStats};

/// A stack deeper than this keeps its innermost funcs only.
const MAX_FRAMES: usize = 256;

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
