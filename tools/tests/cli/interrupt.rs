//! A request to stop that goes to a whole group of processes, as Ctrl-C does. The tests send `SIGTERM`,
//! because a shell may have started them with `SIGINT` ignored.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use stagelight::Profile;

use crate::{BINARY, Folder};

const ENDLESS: [&str; 6] = ["run", "blur", "--size", "512x512", "--runs", "100000000"];

/// Starts the command, and interrupts it once a file somewhere in `folder` holds a profile.
fn interrupt(folder: &Folder, arguments: &[&str]) -> (ExitStatus, String) {
    let mut command = folder.command(arguments);
    command.env("STAGELIGHT_OUT", "own.json").process_group(0).stderr(Stdio::piped());
    let child = command.spawn().unwrap();
    let has_saved = || {
        folder
            .program("sh", &["-c", "ls *.json || ls .[!.]*/*.json"])
            .output()
            .unwrap()
            .status
            .success()
    };
    let was_saved =
        (0..3000).any(|_| (std::thread::sleep(Duration::from_millis(20)), has_saved()).1);
    kill_process_group(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(was_saved);
    (output.status, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn run_reports_and_then_dies_of_the_signal() {
    let (status, report) = interrupt(&Folder::new(), &ENDLESS);
    assert_eq!(status.signal(), Some(libc::SIGTERM));
    assert_eq!(report.matches("stagelight report").count(), 1, "{report}");
}

#[test]
fn record_saves_and_reports() {
    let folder = Folder::new();
    let (status, report) = interrupt(&folder, &[&["record", "--", BINARY], &ENDLESS[..]].concat());
    assert_eq!(status.code(), Some(128 + libc::SIGTERM));
    assert!(report.contains("saved stagelight.json") && report.contains("blur_y"), "{report}");
    assert_eq!(Profile::load(folder.path("stagelight.json")).unwrap().pipelines[0].name, "blur");
}
