//! The command, as users call it.

mod diff;
mod help;
mod interrupt;
mod made_up;
mod merge;
mod names;
mod pictures;
mod record;
mod report;
mod roofline;
mod run;
mod terminal;
mod tune;

use std::path::PathBuf;
use std::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_stagelight");
/// Saved by the first release. It must never change.
const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.json");
/// A recording in format version 2, with two sizes, and a failed and an unfinished run.
const VERSION_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-2.json");

/// A folder to run commands in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        self.program(BINARY, arguments)
    }

    fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.0)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// Runs a shell script, in which `$0` is the command, and returns its status and standard error.
    fn script(&self, script: &str) -> (Option<i32>, String) {
        let output = self.program("sh", &["-c", script, BINARY]).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }

    /// Runs a command that must end with `status`, and returns its standard output and error.
    #[track_caller]
    fn expect(&self, status: i32, arguments: &[&str]) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{arguments:?}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn print(&self, arguments: &[&str]) -> String {
        self.expect(0, arguments).0
    }

    #[track_caller]
    fn refuses(&self, arguments: &[&str], cause: &str) {
        let (_, message) = self.expect(2, arguments);
        assert!(message.contains(cause), "{message}");
    }
}
