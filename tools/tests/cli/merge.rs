//! `merge`, which counts each recording once.

use stagelight::Profile;
use stagelight::profile::Source;

use crate::made_up::made_up;
use crate::{Folder, VERSION_1};

/// Saves eight runs for each source, which is given as an id and a revision.
fn save(folder: &Folder, name: &str, sources: &[(&str, u64)]) {
    let recording = |&(id, revision): &(&str, u64)| {
        let mut profile = made_up(["compose", "sharpen"], 1000, revision);
        profile.sources = vec![Source { id: id.into(), revision }];
        profile
    };
    Profile::merge(sources.iter().map(recording)).save(folder.path(name)).unwrap();
}

/// Merges `files` into `sum.json`, and returns the number of runs in it and the messages.
#[track_caller]
fn merge(folder: &Folder, files: &[&str]) -> (u64, String) {
    let (_, messages) = folder.expect(0, &[&["merge", "-o", "sum.json"], files].concat());
    (Profile::load(folder.path("sum.json")).unwrap().pipelines[0].runs, messages)
}

#[test]
fn separate_recordings_add_up_even_if_their_figures_are_equal() {
    let folder = Folder::new();
    ["a", "b", "c"].iter().for_each(|name| save(&folder, name, &[(name, 1)]));
    assert_eq!(merge(&folder, &["a", "b", "c"]), (24, String::new()));
    let [one, sum] = ["a", "sum.json"].map(|name| Profile::load(folder.path(name)).unwrap());
    let [one, sum] = [&one.pipelines[0], &sum.pipelines[0]];
    assert_eq!((sum.time, sum.recordings.len(), sum.latency.later_runs()), (3 * one.time, 3, 21));
}

#[test]
fn repeating_a_merge_of_a_whole_folder_adds_only_what_is_new() {
    let folder = Folder::new();
    for (name, total) in [("a", 3), ("b", 6), ("c", 9)] {
        let record = format!("STAGELIGHT_OUT={name}.json \"$0\" run blur --size 9x9 --runs 3");
        assert_eq!(folder.script(&record).0, Some(0));
        for _ in 0..2 {
            assert_eq!(folder.script("\"$0\" merge *.json -o all.json").0, Some(0));
            assert_eq!(Profile::load(folder.path("all.json")).unwrap().pipelines[0].runs, total);
        }
    }
}

#[test]
fn a_later_save_replaces_an_earlier_one_even_inside_a_sum() {
    let folder = Folder::new();
    save(&folder, "early", &[("a", 1)]);
    save(&folder, "late", &[("a", 2)]);
    save(&folder, "other", &[("b", 1)]);
    save(&folder, "both", &[("a", 1), ("b", 1)]);
    let message = "stagelight: early is left out: what it holds is already in late\n";
    assert_eq!(merge(&folder, &["early", "late"]), (8, message.into()));
    let (runs, message) = merge(&folder, &["both", "late", "other"]);
    assert!(message.ends_with("both is left out: what it holds is already in late and other\n"));
    let peak = Profile::load(folder.path("sum.json")).unwrap().pipelines[0].memory_peak;
    assert_eq!((runs, peak), (16, 2));
    folder.refuses(&["merge", "both", "late", "-o", "out"], "both and late share some recordings");
}

#[test]
fn a_partial_overlap_is_an_error_unless_another_file_separates_it() {
    let folder = Folder::new();
    save(&folder, "ab", &[("a", 1), ("b", 1)]);
    save(&folder, "bc", &[("b", 1), ("c", 1)]);
    save(&folder, "a", &[("a", 1)]);
    folder.refuses(&["merge", "ab", "bc", "-o", "sum.json"], "ab and bc share some recordings");
    assert!(!folder.path("sum.json").exists());
    assert_eq!(merge(&folder, &["ab", "bc", "a"]).0, 24);
}

#[test]
fn files_without_sources_are_matched_by_their_figures() {
    let folder = Folder::new();
    let json: serde_json::Value =
        serde_json::from_slice(&std::fs::read(VERSION_1).unwrap()).unwrap();
    std::fs::write(folder.path("copy"), format!("{json:#}")).unwrap();
    assert_eq!(merge(&folder, &[VERSION_1, VERSION_1, "copy"]).0, 8);
    assert_eq!(merge(&folder, &["sum.json", "copy"]).0, 8);

    let parts = [1000, 2000, 3000].map(|micros| made_up(["compose", "sharpen"], micros, 1));
    for (name, part) in ["a", "b", "c"].iter().zip(&parts) {
        part.save(folder.path(name)).unwrap();
    }
    Profile::merge(parts[..2].to_vec()).save(folder.path("ab")).unwrap();
    assert_eq!(merge(&folder, &["a", "ab", "b", "c"]).0, 24);
    assert_eq!(merge(&folder, &["a", "ab", "b", "c", "sum.json"]).0, 24);
}

#[test]
fn diff_warns_of_a_recording_that_is_on_both_sides() {
    let folder = Folder::new();
    save(&folder, "a", &[("a", 1)]);
    save(&folder, "b", &[("b", 1)]);
    save(&folder, "ab", &[("a", 1), ("b", 1)]);
    let warns = |new| folder.print(&["diff", "a", new]).contains("a recording is in both files");
    assert_eq!(["a", "ab", "b"].map(warns), [true, true, false]);
}
