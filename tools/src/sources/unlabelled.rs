//! Sources for profiles that list none: those that version 0.1.0 saved, and simulated ones.

use std::collections::HashMap;
use std::hash::Hasher;

use stagelight::Profile;
use stagelight::profile::{PipelineStats, Source};

use super::Input;

/// Gives each profile without sources one that is a hash of its contents. If it was merged from others
/// among `inputs`, it gets their sources too.
pub(super) fn add_sources(inputs: &mut [Input]) {
    let profiles = inputs.iter_mut().map(|input| &mut input.profile);
    let mut unlabelled = Vec::from_iter(profiles.filter(|profile| profile.sources.is_empty()));
    let ids = Vec::from_iter(unlabelled.iter().map(|profile| hash(profile)));
    for whole in 0..unlabelled.len() {
        let mut own = vec![&ids[whole]];
        if unlabelled[whole].pipelines.iter().any(|pipeline| pipeline.recordings.len() > 1) {
            let is_part = |&part: &usize| was_merged_into(unlabelled[part], unlabelled[whole]);
            own.extend((0..ids.len()).filter(is_part).map(|part| &ids[part]));
        }
        own.sort();
        own.dedup();
        let source = |id: &String| Source { id: id.clone(), revision: 0 };
        unlabelled[whole].sources = own.into_iter().map(source).collect();
    }
}

/// Hashes the figures rather than the file, so that a reformatted copy has the same hash.
fn hash(profile: &Profile) -> String {
    let mut json = Vec::new();
    // Writing to memory cannot fail.
    let _ = profile.write_json(&mut json);
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(&json);
    format!("{:016x}", hasher.finish())
}

/// Whether `whole` has the traces that merging `part` into it would leave.
fn was_merged_into(part: &Profile, whole: &Profile) -> bool {
    let is_in_whole = |part| whole.pipelines.iter().any(|whole| has_runs_of(whole, part));
    whole.started <= part.started
        && !part.pipelines.is_empty()
        && part.pipelines.iter().all(is_in_whole)
}

/// A merge keeps each recording's figures, adds the histograms, and keeps the slowest runs.
fn has_runs_of(whole: &PipelineStats, part: &PipelineStats) -> bool {
    let is_same_pipeline = whole.name == part.name && whole.fingerprint == part.fingerprint;
    if !is_same_pipeline || whole.time < part.time {
        return false;
    }
    let buckets: HashMap<_, _> = whole.latency.buckets().collect();
    let is_listed = |time| {
        whole.slowest_runs.iter().any(|run| run.time == time)
            || whole.slowest_runs.last().is_some_and(|fastest| fastest.time > time)
    };
    part.each_recording().iter().all(|recording| whole.recordings.contains(recording))
        && part.latency.buckets().all(|(time, runs)| buckets.get(&time) >= Some(&runs))
        && part.slowest_runs.iter().all(|run| is_listed(run.time))
}
