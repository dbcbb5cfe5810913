//! Finding out which files hold the same recordings, so that none is counted twice.
//!
//! A profile lists its sources: one for each recording that was added into it. A source's revision grows
//! as its process runs, and a later revision contains the earlier ones.

mod cover;
mod unlabelled;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use stagelight::Profile;

use crate::{files, say};

/// A profile, and the file that it came from.
pub(crate) struct Input {
    pub(crate) path: PathBuf,
    pub(crate) profile: Profile,
}

impl Input {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), profile: files::load(path)? })
    }
}

/// The latest revision of each source, by its id.
type Revisions<'a> = BTreeMap<&'a str, u64>;

fn revisions<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> Revisions<'a> {
    let mut revisions = Revisions::new();
    for source in inputs.into_iter().flat_map(|input| &input.profile.sources) {
        let latest = revisions.entry(&source.id).or_default();
        *latest = source.revision.max(*latest);
    }
    revisions
}

fn overlap(a: &Revisions<'_>, b: &Revisions<'_>) -> bool {
    a.keys().any(|id| b.contains_key(id))
}

fn contains(whole: &Revisions<'_>, part: &Revisions<'_>) -> bool {
    part.iter().all(|(id, revision)| whole.get(id).is_some_and(|own| own >= revision))
}

/// Whether some recording is in both files.
pub(crate) fn share_a_recording(inputs: &mut [Input; 2]) -> bool {
    unlabelled::add_sources(inputs);
    overlap(&revisions([&inputs[0]]), &revisions([&inputs[1]]))
}

/// Chooses the profiles that together hold every recording once, at its latest revision, and says which
/// files it leaves out. It is an error if there is no such choice.
pub(crate) fn without_repeats(mut inputs: Vec<Input>) -> Result<Vec<Profile>> {
    unlabelled::add_sources(&mut inputs);
    let held = Vec::from_iter(inputs.iter().map(|input| revisions([input])));
    let latest = revisions(&inputs);
    let Some(holders) = cover::exact_cover(&held, &latest) else {
        let names = partial_overlap(&held).map(|index| inputs[index].path.display().to_string());
        bail!(
            "{} share some recordings but not all, and a sum cannot be taken apart: \
             merge the files that they were made from, or leave one of them out",
            Vec::from_iter(names).join(" and ")
        );
    };
    let mut is_chosen = vec![false; inputs.len()];
    holders.values().for_each(|&index| is_chosen[index] = true);
    for index in (0..inputs.len()).filter(|&index| !is_chosen[index]) {
        let mut others = Vec::from_iter(held[index].keys().map(|id| holders[id]));
        others.sort_unstable();
        others.dedup();
        let first = inputs[others[0]].path.display();
        let place = match others.len() {
            1 => first.to_string(),
            2 => format!("{first} and {}", inputs[others[1]].path.display()),
            count => format!("{first} and {} other files", count - 1),
        };
        let name = inputs[index].path.display();
        say(format_args!("{name} is left out: what it holds is already in {place}"));
    }
    let chosen = inputs.into_iter().zip(is_chosen).filter(|&(_, is_chosen)| is_chosen);
    Ok(chosen.map(|(input, _)| input.profile).collect())
}

/// The indices of two files that overlap, although neither is part of a larger one.
fn partial_overlap(held: &[Revisions<'_>]) -> impl Iterator<Item = usize> {
    let is_part = |own| held.iter().any(|other| other != own && contains(other, own));
    let largest = Vec::from_iter((0..held.len()).filter(|&index| !is_part(&held[index])));
    let mut pairs = largest.iter().flat_map(|&a| largest.iter().map(move |&b| [a, b]));
    pairs.find(|&[a, b]| held[a] != held[b] && overlap(&held[a], &held[b])).into_iter().flatten()
}
