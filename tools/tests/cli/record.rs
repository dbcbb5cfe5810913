//! `record`.

use stagelight::Profile;

use crate::{BINARY, Folder};

#[test]
fn streams_and_status_pass_through_and_children_are_gathered() {
    let folder = Folder::new();
    let script = "echo out; echo err >&2; cd /; for runs in 2 3; do \"$0\" run blur --size 9x9 --runs $runs; done; exit 7";
    let (stdout, stderr) = folder.expect(7, &["record", "--", "sh", "-c", script, BINARY]);
    assert_eq!(
        (&*stdout, &*stderr),
        (
            "out\n",
            "err\nstagelight: saved stagelight.json from 2 processes; see it with `stagelight report stagelight.json`\n"
        )
    );
    let stats = Profile::load(folder.path("stagelight.json")).unwrap().pipelines.remove(0);
    assert_eq!(
        (stats.runs, stats.recordings.len(), folder.path("").read_dir().unwrap().count()),
        (5, 2, 1)
    );
}

#[test]
fn with_nothing_profiled_it_says_so_and_saves_nothing() {
    let folder = Folder::new();
    std::fs::write(folder.path("old.json"), "kept").unwrap();
    assert!(
        folder
            .expect(128 + 9, &["record", "-o", "old.json", "--", "sh", "-c", "kill -9 $$"])
            .1
            .contains("nothing was profiled")
    );
    folder.refuses(&["record", "-o", "old.json", "--", "./missing"], "cannot run ./missing");
    folder.refuses(
        &["record", "-o", "missing/new.json", "--", "sh", "-c", "echo ran > old.json"],
        "cannot write missing/new.json",
    );
    assert_eq!(std::fs::read_to_string(folder.path("old.json")).unwrap(), "kept");
}
