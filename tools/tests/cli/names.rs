//! Names that other tools could misread, and pipelines that share a name.

use std::io::Read;

use stagelight::Profile;

use crate::Folder;
use crate::made_up::made_up;

#[test]
fn no_name_in_folded_stacks_reads_as_a_count_or_a_comment() {
    let folder = Folder::new();
    for (name, frame) in [
        ("level 2", "level␣2"),
        ("scale 0.5", "scale␣0.5"),
        ("level\u{a0}2.", "level␣2."),
        ("level 2 ", "level␣2␣"),
        ("# of taps", "#␣of␣taps"),
        ("2 levels", "2 levels"),
        ("level2", "level2"),
    ] {
        let profile = made_up([name, name], 11_000, 1);
        profile.save(folder.path("p.json")).unwrap();
        let folded = folder.print(&["report", "p.json", "--format", "folded"]);
        let nanos = profile.pipelines[0].funcs[2].time.as_nanos();
        assert_eq!(folded.lines().nth(2).unwrap(), format!("{frame};blend;{frame} {nanos}"));
    }
}

/// Saves a pipeline `blur` for each fingerprint, in order of falling time.
fn save_schedules(folder: &Folder, file: &str, fingerprints: &[&str]) {
    let schedules = fingerprints.iter().zip([9000, 6000, 3000]).map(|(&fingerprint, micros)| {
        let mut profile = made_up(["blur", "inner"], micros, 1);
        profile.pipelines[0].fingerprint = fingerprint.into();
        profile
    });
    let profiles = schedules.chain([made_up(["alone", "func"], 1, 1)]);
    Profile::merge(profiles).save(folder.path(file)).unwrap();
}

#[test]
fn every_export_tells_schedules_apart() {
    let folder = Folder::new();
    save_schedules(&folder, "p.json", &["aaaaaaaa00", "bbbbbbbb00", "bbbbbbbb11"]);
    for format in ["folded", "chrome", "html", "pprof"] {
        folder.print(&["report", "p.json", "--format", format, "-o", "out"]);
        let mut bytes = std::fs::read(folder.path("out")).unwrap();
        if format == "pprof" {
            let zipped = std::mem::take(&mut bytes);
            flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut bytes).unwrap();
        }
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains("blur #aaaaaaaa") && text.contains("blur #bbbbbbbb.2"), "{format}");
        assert!(text.contains("alone") && !text.contains("alone #"), "{format}");
        assert_eq!(text.contains("inner #aaaaaaaa"), format == "pprof");
    }
}

#[test]
fn diff_gives_each_schedule_its_own_heading() {
    let folder = Folder::new();
    save_schedules(&folder, "old.json", &["aaaaaaaa00", "bbbbbbbb00", "cccccccc00"]);
    save_schedules(&folder, "new.json", &["aaaaaaaa00", "dddddddd00"]);
    let text = folder.print(&["diff", "old.json", "new.json"]);
    let headings = text.lines().filter_map(|line| Some(line.split_once("  ")?.0));
    assert_eq!(
        Vec::from_iter(headings.filter(|heading| !heading.is_empty())),
        ["blur #aaaaaaaa", "alone", "blur #bbbbbbbb → #dddddddd", "blur #cccccccc"]
    );
}
