//! A file that a profiler writes by itself, under a name that other processes may have been given too.
//!
//! The rule is that a process replaces only a file that was finished before it began. Otherwise it adds
//! its process id to the name, and then a count if that name is taken too. A process keeps its file
//! locked, so no process ever waits for another.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{fstat, stat};

use super::descriptor::{self, is_same_file};
use super::file::{Destination, buffered, draft, open_existing, open_stream_now, replace};
use super::signals::without_write_signals;

type Fill<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

#[derive(Debug)]
pub(crate) struct OutputFile {
    /// The name that the user gave, in which `%p` stands for the process id.
    pub(crate) pattern: PathBuf,
    /// A file that was written after this moment belongs to another process.
    since: SystemTime,
    /// A forked child leaves the plain name to its parent, even if that has not used it yet.
    is_forked_child: bool,
    /// The file that this process saved last, open so that it stays locked.
    saved: Option<(PathBuf, File)>,
}

impl OutputFile {
    pub(crate) fn new(pattern: PathBuf, since: SystemTime, is_forked_child: bool) -> Self {
        Self { pattern, since, is_forked_child, saved: None }
    }

    /// Where the last save went, if that was because another process had the name that was asked for.
    pub(crate) fn diverted_to(&self) -> Option<&Path> {
        let (path, _) = self.saved.as_ref()?;
        let is_plain = !self.is_forked_child && with_process_id(&self.pattern).is_none();
        let wanted = Destination::of(&self.pattern);
        (is_plain && !matches!(wanted, Ok(Destination::File(own)) if own == *path)).then_some(path)
    }

    pub(crate) fn save(&mut self, fill: Fill<'_>) -> io::Result<()> {
        let numbered = with_process_id(&self.pattern);
        let named = numbered.clone().unwrap_or(self.pattern.clone());
        without_write_signals(|| match Destination::of(&named)? {
            Destination::Descriptor(number) => buffered(descriptor::of_host(number), fill),
            Destination::Stream => buffered(open_stream_now(&named)?, fill),
            Destination::File(path) => self.save_file(path, numbered.is_some(), fill),
        })
    }

    fn save_file(&mut self, path: PathBuf, has_id: bool, fill: Fill<'_>) -> io::Result<()> {
        if let Some((path, file)) = self.saved.as_mut().filter(|(path, file)| is_at(file, path)) {
            if let Some(new) = replace(path, file, fill)? {
                *file = kept(&new)?;
            }
            return Ok(());
        }
        let is_shared = !has_id && !self.is_forked_child;
        if is_shared
            && let Some(old) = open_existing(&path)?
            && self.is_left_over(&old, &path)
        {
            let file = replace(&path, &old, fill)?.unwrap_or(old);
            return self.remember(path, &file);
        }
        // Processes in different PID namespaces can have one id, so even this name may be taken.
        let own = if has_id { path.clone() } else { with_number(&path, std::process::id()) };
        let counted = (2..).map(|count| with_number(&own, count));
        let mut draft = draft(&path, None)?.filled(fill)?;
        for name in is_shared.then_some(path).into_iter().chain([own.clone()]).chain(counted) {
            match draft.persist_noclobber(&name) {
                Ok(file) => return self.remember(name, &file),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
                Err(failed) => return Err(failed.error),
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }

    /// Locks `file`, and returns whether it holds nothing from a process that overlaps with this one.
    fn is_left_over(&self, file: &File, path: &Path) -> bool {
        let is_recent = |it: std::fs::Metadata| {
            let meanwhile = self.since..=SystemTime::now();
            it.len() > 0 && it.modified().is_ok_and(|time| meanwhile.contains(&time))
        };
        !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            && is_at(file, path)
            && !file.metadata().is_ok_and(is_recent)
    }

    fn remember(&mut self, path: PathBuf, file: &File) -> io::Result<()> {
        self.saved = Some((path, kept(file)?));
        Ok(())
    }
}

/// A descriptor to hold on to. A copy is never numbered below 3, so a host that has closed its standard
/// output cannot print into the file.
fn kept(file: &File) -> io::Result<File> {
    file.try_clone()
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((fstat(file), stat(path)), (Ok(open), Ok(named)) if is_same_file(&open, &named))
}

/// `pattern` with the process id for each `%p` in its file name, if there is any.
fn with_process_id(pattern: &Path) -> Option<PathBuf> {
    let id = std::process::id().to_string();
    let mut name = Vec::new();
    let mut rest = pattern.file_name()?.as_bytes();
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        name.extend([&rest[..at], id.as_bytes()].concat());
        rest = &rest[at + 2..];
    }
    (!name.is_empty()).then(|| pattern.with_file_name(OsString::from_vec([&name, rest].concat())))
}

/// Turns `profile.json` into `profile.7.json`.
fn with_number(path: &Path, number: u32) -> PathBuf {
    path.with_extension(number.to_string())
        .with_added_extension(path.extension().unwrap_or_default())
}
