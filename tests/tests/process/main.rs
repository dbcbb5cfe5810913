//! The profiler as a guest in real processes.

mod c_library;
mod guest;
mod host;
mod jit_host;
mod tutorial;

use std::process::{Command, Output};

/// A command whose environment says nothing about profiling.
fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"STAGELIGHT"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    command
}

/// Runs a command that must end with `status`, and returns what it printed and what it reported.
#[track_caller]
fn finish(command: &mut Command, status: i32) -> (String, String) {
    let Output { status: actual, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(actual.code(), Some(status), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}
