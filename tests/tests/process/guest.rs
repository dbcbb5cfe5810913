//! Hosts that are out of the ordinary, and files that are.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use stagelight::Profile;

use crate::{command, finish};

/// A scenario that hangs is killed after two minutes.
fn guest(scenario: &str) -> Command {
    let mut command = command("timeout");
    command.args(["-sKILL", "120", env!("CARGO_BIN_EXE_guest"), scenario]).env("STAGELIGHT", "1");
    command
}

/// Runs one pipeline once, saves the profile to `path`, and returns any message.
fn save_to(path: &Path) -> String {
    finish(guest("print and run").env("STAGELIGHT_OUT", path).env("STAGELIGHT_REPORT", "off"), 0).1
}

fn runs_in(path: impl AsRef<Path>) -> u64 {
    Profile::load(path).unwrap().pipelines[0].runs
}

#[test]
fn a_seccomp_filter_that_kills_scheduling_calls_is_never_tripped() {
    finish(&mut guest("seccomp"), 0);
}

#[test]
fn our_threads_leave_a_pinned_real_time_caller_and_no_lock_stalls_it() {
    finish(&mut guest("pinned"), 0);
}

#[test]
fn a_job_has_a_normal_signal_mask_and_stack() {
    finish(&mut guest("jobs"), 0);
}

#[test]
fn endless_measurements_of_one_span_are_all_counted_in_flat_memory() {
    finish(guest("measure for ever").env("STAGELIGHT_SPANS", "1"), 0);
}

#[test]
fn what_is_open_across_a_fork_is_left_to_the_parent() {
    finish(guest("open across a fork").env("STAGELIGHT_REPORT", "off"), 0);
    finish(&mut guest("queue across a fork"), 0);
}

#[test]
fn exit_from_a_signal_handler_never_hangs() {
    let reports = (1..=30).map(|trial| {
        let delay_micros = (1000 + 397 * trial).to_string();
        finish(guest("exit from a handler").arg(delay_micros), 0).1
    });
    // There is no report if the handler interrupted the allocator while it held a lock that we need.
    assert!(reports.filter(|report| report.contains("stagelight report")).count() > 20);
}

#[test]
fn a_report_to_a_shared_descriptor_follows_the_hosts_own_text() {
    let folder = tempfile::tempdir().unwrap();
    let assert_both = |text: &str, first: &str| {
        assert!(
            text.starts_with(first) && text[first.len()..].starts_with("stagelight report"),
            "{text}"
        );
        assert!(text.contains("printed"), "{text}");
    };
    let log = folder.path().join("log");
    for name in [Path::new("/dev/stdout"), Path::new("/proc/self/fd/1"), &log] {
        finish(
            guest("print and run")
                .env("STAGELIGHT_REPORT", name)
                .stdout(File::create(&log).unwrap()),
            0,
        );
        assert_both(&fs::read_to_string(&log).unwrap(), "the host's own line\n");
    }

    let link = folder.path().join("link");
    symlink("/dev/stderr", &link).unwrap();
    fs::write(&log, "an earlier line\n").unwrap();
    let appending = File::options().append(true).open(&log).unwrap();
    finish(guest("print and run").env("STAGELIGHT_REPORT", &link).stderr(appending), 0);
    assert_both(&fs::read_to_string(&log).unwrap(), "an earlier line\n");

    let (mut ours, theirs) = UnixStream::pair().unwrap();
    finish(
        guest("print and run")
            .env("STAGELIGHT_REPORT", "/dev/stdout")
            .stdout(OwnedFd::from(theirs)),
        0,
    );
    let mut text = String::new();
    ours.read_to_string(&mut text).unwrap();
    assert_both(&text, "the host's own line\n");
}

#[test]
fn processes_that_share_a_name_each_keep_their_profile() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.json");
    // A file from before they started is replaced, as a second run of a program would expect.
    save_to(&path);
    let mut children = Vec::from_iter((0..4).map(|_| {
        let mut command = guest("run until told");
        command.env("STAGELIGHT_OUT", &path).env("STAGELIGHT_REPORT", "off");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }));
    for child in &mut children {
        BufReader::new(child.stdout.take().unwrap()).lines().next();
    }
    let messages = children.into_iter().map(|child| child.wait_with_output().unwrap().stderr);
    assert_eq!(messages.filter(|text| text.starts_with(b"stagelight: another process")).count(), 3);
    let saved = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|entry| Profile::load(entry.unwrap().path()).unwrap());
    let all = Profile::merge(saved);
    assert_eq!(
        Vec::from_iter(all.pipelines.iter().map(|it| (&*it.name, it.runs))),
        [("shared", 4)]
    );
}

#[test]
fn saving_keeps_a_files_links_mode_and_owner() {
    let folder = tempfile::tempdir().unwrap();
    let [linked, other_name, private] =
        ["linked", "other", "private"].map(|name| folder.path().join(name));
    fs::write(&linked, "old ".repeat(10_000)).unwrap();
    fs::hard_link(&linked, &other_name).unwrap();
    assert_eq!(save_to(&linked), "");
    assert_eq!(runs_in(other_name), 1);

    fs::write(&private, "old").unwrap();
    fs::set_permissions(&private, fs::Permissions::from_mode(0o662)).unwrap();
    // Only root can give the file away.
    let _ = chown(&private, Some(4321), Some(4321));
    let identity = || private.metadata().map(|it| (it.uid(), it.gid(), it.mode())).unwrap();
    let before = identity();
    assert_eq!(save_to(&private), "");
    assert_eq!((runs_in(&private), identity()), (1, before));
}

#[test]
fn a_read_only_file_is_written_only_if_the_shell_could() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept.json");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
    let may_write = File::options().write(true).open(&path).is_ok();
    assert_eq!(save_to(&path).contains("Permission denied"), !may_write);
    assert_eq!(fs::read(&path).unwrap() == b"old", !may_write);
}

#[test]
fn a_pipe_without_a_reader_does_not_hold_up_exit() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    assert!(save_to(&path).contains("nothing is reading from it"));
}
