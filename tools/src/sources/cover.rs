//! The search for files that together hold each source exactly once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Revisions;

/// The search is exponential at worst, so it gives up after undoing this many choices.
const MAX_BACKTRACKS: usize = 100_000;

/// Chooses among `files` so that each source in `latest` is in exactly one, at that revision. Returns
/// the index of the chosen file for each source.
pub(super) fn exact_cover<'a>(
    files: &[Revisions<'a>],
    latest: &Revisions<'a>,
) -> Option<BTreeMap<&'a str, usize>> {
    // A file with an outdated source can never be chosen. Of the others, the largest are tried first.
    let is_current = |file: &Revisions<'_>| file.iter().all(|(id, &own)| latest[id] == own);
    let mut usable = Vec::from_iter((0..files.len()).filter(|&file| is_current(&files[file])));
    usable.sort_by_key(|&file| Reverse(files[file].len()));
    let mut candidates = BTreeMap::from_iter(latest.keys().map(|&id| (id, Vec::new())));
    for file in usable {
        files[file].keys().for_each(|id| candidates.entry(id).or_default().push(file));
    }
    // Sources with the fewest candidates come first, so that forced choices are made before free ones.
    let mut sources = Vec::from_iter(candidates);
    sources.sort_by_key(|(_, candidates)| candidates.len());

    let mut holders = BTreeMap::new();
    // Each choice is a position in `sources`, and a position among that source's candidates.
    let mut choices = Vec::new();
    let mut source = 0;
    let mut first_untried = 0;
    let mut backtracks = 0;
    while let Some((id, candidates)) = sources.get(source) {
        if holders.contains_key(id) {
            source += 1;
            continue;
        }
        let fits = |&at: &usize| files[candidates[at]].keys().all(|id| !holders.contains_key(id));
        if let Some(at) = (first_untried..candidates.len()).find(fits) {
            holders.extend(files[candidates[at]].keys().map(|&id| (id, candidates[at])));
            choices.push((source, at));
            first_untried = 0;
        } else {
            backtracks += 1;
            let (earlier, at) = choices.pop().filter(|_| backtracks <= MAX_BACKTRACKS)?;
            files[sources[earlier].1[at]].keys().for_each(|id| _ = holders.remove(id));
            source = earlier;
            first_untried = at + 1;
        }
    }
    Some(holders)
}

#[cfg(test)]
#[test]
fn a_cover_is_found_exactly_when_trying_every_subset_finds_one() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut file = || {
            let ids = ["a", "b", "c", "d", "e"].into_iter();
            Revisions::from_iter(ids.filter(|_| rng.u8(..5) < 2).map(|id| (id, 1)))
        };
        let files = [(); 6].map(|()| file());
        let latest = Revisions::from_iter(files.iter().flatten().map(|(&id, &own)| (id, own)));
        let is_cover = |subset: u32| {
            let chosen = (0..6).filter(|file| subset >> file & 1 == 1);
            let mut ids = Vec::from_iter(chosen.flat_map(|file| files[file].keys()));
            ids.sort();
            ids.into_iter().eq(latest.keys())
        };
        match exact_cover(&files, &latest) {
            Some(found) => assert!(is_cover(found.values().fold(0, |set, file| set | 1 << file))),
            None => assert!(!(0..64).any(is_cover), "{files:?}"),
        }
    }
}
