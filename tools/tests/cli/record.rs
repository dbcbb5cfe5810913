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
    for (script, status, why) in [
        ("true", 0, "ran no Stagelight pipeline and no span"),
        ("kill -9 $$", 128 + 9, "was killed by signal 9 before it saved a profile"),
    ] {
        let (_, message) =
            folder.expect(status, &["record", "-o", "old.json", "--", "sh", "-c", script]);
        let earlier = "stagelight: old.json is from before this recording";
        assert_eq!(message, format!("stagelight: nothing was saved: sh {why}\n{earlier}\n"));
    }
    folder.refuses(&["record", "-o", "old.json", "--", "./missing"], "cannot run ./missing");
    folder.refuses(
        &["record", "-o", "missing/new.json", "--", "sh", "-c", "echo ran > old.json"],
        "cannot write missing/new.json",
    );
    assert_eq!(std::fs::read_to_string(folder.path("old.json")).unwrap(), "kept");
}

#[test]
fn a_request_to_stop_is_passed_on_and_the_profile_kept() {
    let folder = Folder::new();
    let script = "\"$0\" run blur --size 9x9 --runs 2; kill $PPID; exec sleep 60";
    folder.expect(128 + 15, &["record", "--", "sh", "-c", script, BINARY]);
    assert_eq!(Profile::load(folder.path("stagelight.json")).unwrap().pipelines[0].runs, 2);
}

#[test]
fn a_log_behind_dev_stderr_is_kept_and_a_dangling_link_followed() {
    let folder = Folder::new();
    let script = "echo earlier > log; ln -s saved.json link; export STAGELIGHT_REPORT=/dev/stderr
        STAGELIGHT_OUT=link \"$0\" run blur --size 9x9 --runs 2 2>> log";
    folder.print(&["record", "--", "sh", "-c", script, BINARY]);
    let log = std::fs::read_to_string(folder.path("log")).unwrap();
    assert!(log.starts_with("earlier\nstagelight report"), "{log}");
    assert!(folder.path("saved.json").is_file());
}

/// The files in the folder that `message` ends by naming.
fn kept_files(message: &str) -> Vec<std::path::PathBuf> {
    let (_, kept) = message.trim_end().split_once("is kept in ").expect(message);
    std::fs::read_dir(kept).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn one_unreadable_file_does_not_lose_the_others() {
    let folder = Folder::new();
    let script = "\"$0\" run blur --size 9x9 --runs 2; echo '{' > \"${STAGELIGHT_OUT%/*}/1.json\"";
    let (_, message) = folder.expect(0, &["record", "--", "sh", "-c", script, BINARY]);
    assert!(
        message.contains("left out") && message.contains("1.json: it is empty or cut short"),
        "{message}"
    );
    assert_eq!(Profile::load(folder.path("stagelight.json")).unwrap().pipelines[0].runs, 2);
    assert_eq!(kept_files(&message).len(), 2);
}

#[test]
fn a_recording_that_cannot_be_saved_is_kept() {
    let folder = Folder::new();
    let script = "\"$0\" run blur --size 9x9 --runs 2; mkdir stagelight.json";
    let (_, message) = folder.expect(2, &["record", "--", "sh", "-c", script, BINARY]);
    assert!(message.contains("cannot write stagelight.json"), "{message}");
    assert_eq!(Profile::load(&kept_files(&message)[0]).unwrap().pipelines[0].runs, 2);
}

#[test]
fn a_signal_that_is_ignored_stays_ignored_in_the_program() {
    let script = "trap '' HUP; \"$0\" record -- sh -c 'kill -HUP $$; exit 7'";
    assert_eq!(Folder::new().script(script).0, Some(7));
}

const BLUR: &str = "\"$0\" run blur --size 9x9 --runs 2";

/// Whether this system lets a test make namespaces of its own, with `unshare` and these options.
fn can_unshare(options: &str) -> bool {
    let can = Folder::new().script(&format!("unshare {options} true")).0 == Some(0);
    if !can {
        eprintln!("skipped: `unshare {options}` is not allowed here");
    }
    can
}

#[test]
fn a_limit_on_file_size_is_named_and_the_earlier_file_set_aside() {
    // The limits stop the command before it starts, only the program, and both after the start.
    for (outer, inner, has_run) in [("0", "0", false), ("unlimited", "0", true), ("1", "1", true)] {
        let folder = Folder::new();
        std::fs::write(folder.path("old.json"), "earlier").unwrap();
        let (status, message) = folder.script(&format!(
            "ulimit -f {outer}; \"$0\" record -o old.json -- sh -c ': > ran; ulimit -f {inner}; {BLUR}' \"$0\""
        ));
        let last = message.lines().last().unwrap();
        assert!(status == Some(2) && last.contains("File too large"), "{message}");
        assert!(last.ends_with("the earlier old.json is now old.json.stale"), "{message}");
        assert_eq!(std::fs::read_to_string(folder.path("old.json.stale")).unwrap(), "earlier");
        assert_eq!(["old.json", "ran"].map(|name| folder.path(name).exists()), [false, has_run]);
    }
}

#[test]
fn a_full_disk_is_named_whenever_it_fills() {
    if !can_unshare("-Urm") {
        return;
    }
    let fill = "cat /dev/zero > disk/filler 2> /dev/null";
    for (before, during) in [(fill, "true"), ("true", fill)] {
        let folder = Folder::new();
        let script = format!(
            "mkdir disk; mount -t tmpfs -o size=256k none disk || exit 9; echo earlier > disk/old.json
            {before}; \"$0\" record -o disk/old.json -- sh -c '{during}; {BLUR}' \"$0\"
            status=$?; ls -A disk; exit $status"
        );
        let output =
            folder.program("unshare", &["-Urm", "sh", "-c", &script, BINARY]).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{message}");
        assert!(message.lines().last().unwrap().contains("No space left on device"), "{message}");
        assert_eq!(String::from_utf8(output.stdout).unwrap(), "filler\nold.json.stale\n");
    }
}

#[test]
fn one_process_that_cannot_save_is_an_error_and_the_others_are_saved() {
    let folder = Folder::new();
    let script = format!("{BLUR}; ulimit -f 0; {BLUR}");
    let (_, message) = folder.expect(2, &["record", "--", "sh", "-c", &script, BINARY]);
    assert!(message.contains("stagelight.json is incomplete, because a process could not save"));
    assert_eq!(Profile::load(folder.path("stagelight.json")).unwrap().pipelines[0].runs, 2);
}

#[test]
fn processes_with_equal_ids_are_all_kept() {
    if !can_unshare("-Urpf") {
        return;
    }
    let folder = Folder::new();
    let script =
        format!("for i in 1 2 3; do unshare -Urpf {BLUR} & done; wait; unshare -Urpf {BLUR}");
    folder.print(&["record", "--", "sh", "-c", &script, BINARY]);
    let stats = Profile::load(folder.path("stagelight.json")).unwrap().pipelines.remove(0);
    assert_eq!((stats.runs, stats.recordings.len()), (8, 4));
}
