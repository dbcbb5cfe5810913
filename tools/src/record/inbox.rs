//! The temporary folder in which the recorded processes leave their profiles, or say why they could not.

use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use stagelight::internal::{FAILURES_VARIABLE, is_stream, write_file};
use tempfile::TempDir;

const FAILURES: &str = "failures";
/// No profile that holds a pipeline or a span is smaller than this.
const SMALLEST_PROFILE_BYTES: usize = 256;

pub(super) struct Inbox {
    folder: TempDir,
    /// A process that cannot save writes a line here. It is a named pipe, because a pipe still takes
    /// text when the disk is full or the size of files is limited.
    failures: File,
}

impl Inbox {
    /// Makes the folder beside `output`, or among the temporary files if `output` is a stream.
    pub(super) fn for_output(output: &Path) -> Result<Self> {
        let output = std::path::absolute(output)?;
        let beside = output.parent().filter(|_| !is_stream(&output));
        let parent = beside.map_or_else(std::env::temp_dir, Into::into);
        Self::create(&parent).with_context(|| format!("cannot record in {}", parent.display()))
    }

    fn create(parent: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix(".stagelight").tempdir_in(parent)?;
        let path = folder.path().join(FAILURES);
        // On a file system without named pipes, `open` creates a regular file instead.
        let _ = mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR);
        let failures = File::options()
            .read(true)
            .append(true)
            .create(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open(path)?;
        // A process that has changed to another user cannot save here, and must be able to say so.
        let _ = failures.set_permissions(Permissions::from_mode(0o622));
        let inbox = Self { folder, failures };
        inbox.check_space()?;
        Ok(inbox)
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Fails if not even the smallest profile could be saved in the folder.
    pub(super) fn check_space(&self) -> io::Result<()> {
        let trial = self.path().join("trial");
        write_file(&trial, |file| file.write_all(&[b' '; SMALLEST_PROFILE_BYTES]))?;
        std::fs::remove_file(trial)
    }

    /// Tells the processes of `command` to save here. Those with equal ids choose different names.
    pub(super) fn receive_from(&self, command: &mut Command) {
        command.env("STAGELIGHT_OUT", self.path().join("%p.json"));
        command.env(FAILURES_VARIABLE, self.path().join(FAILURES));
    }

    /// The cause that each process gave for failing to save.
    pub(super) fn failures(&self) -> Vec<String> {
        let mut text = Vec::new();
        // Reading a pipe ends with `WouldBlock`, and `text` keeps what came before that.
        let _ = (&self.failures).read_to_end(&mut text);
        String::from_utf8_lossy(&text).lines().map(Into::into).collect()
    }

    /// The paths of the saved profiles, in order.
    pub(super) fn profiles(&self) -> Result<Vec<PathBuf>> {
        let folder = self.path();
        let entries =
            folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
        let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        Ok(paths)
    }

    /// Leaves the folder and its profiles on the disk, and returns a sentence that says where.
    pub(super) fn keep(&mut self) -> String {
        self.folder.disable_cleanup(true);
        let _ = std::fs::remove_file(self.path().join(FAILURES));
        format!("what was recorded is kept in {}", self.path().display())
    }
}
