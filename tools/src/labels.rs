//! Telling apart pipelines that have the same name, such as two schedules of one algorithm.

use std::collections::HashMap;

use stagelight::profile::PipelineStats;

/// The start of the pipeline's fingerprint, such as `#1f0c93ab`.
pub(crate) fn tag(pipeline: &PipelineStats) -> String {
    format!("#{}", String::from_iter(pipeline.fingerprint.chars().take(8)))
}

/// What to add to each pipeline's name: nothing if the name is unique, or else a space and its [`tag`].
pub(crate) fn suffixes<'a>(pipelines: impl IntoIterator<Item = &'a PipelineStats>) -> Vec<String> {
    let pipelines = Vec::from_iter(pipelines);
    let mut name_counts = HashMap::<&str, usize>::new();
    pipelines.iter().for_each(|pipeline| *name_counts.entry(&pipeline.name).or_default() += 1);
    let mut tag_counts = HashMap::<_, usize>::new();
    let suffix = |pipeline: &'a PipelineStats| {
        if name_counts[&*pipeline.name] == 1 {
            return String::new();
        }
        // Two fingerprints can start alike, so a repeated tag is numbered.
        let count = tag_counts.entry((&pipeline.name, tag(pipeline))).or_default();
        *count += 1;
        let number = if *count == 1 { String::new() } else { format!(".{count}") };
        format!(" {}{number}", tag(pipeline))
    };
    pipelines.into_iter().map(suffix).collect()
}

/// Each pipeline with a name that no other has.
pub(crate) fn labelled(
    pipelines: &[PipelineStats],
) -> impl Iterator<Item = (String, &PipelineStats)> {
    let suffixed = pipelines.iter().zip(suffixes(pipelines));
    suffixed.map(|(pipeline, suffix)| (format!("{}{suffix}", pipeline.name), pipeline))
}
