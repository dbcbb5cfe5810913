//! What a profiler writes by itself. No failure here may reach the host.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::host::{is_stream, os, write_atomically};
use crate::records::{MAIN_WINDOW, State};
use crate::report::Options;
use crate::sync::Lock;
use crate::{ReportTo, Settings};

const SAVE_EVERY: Duration = Duration::from_secs(2);

/// Standard error without the standard library's lock, which another thread may hold at exit.
pub(crate) fn to_stderr(text: &str) -> io::Result<()> {
    os::writing(|| {
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        anstream::AutoStream::auto(stderr).write_all(text.as_bytes())
    })
}

pub(crate) fn warn(message: impl Display) {
    let _ = to_stderr(&format!("stagelight: {message}\n"));
}

/// Puts the process id for `%p`. A forked child must not replace its parent's file, so it adds its
/// id to a name that has none.
fn path_of_process(pattern: &Path, state: &State) -> PathBuf {
    let id = std::process::id().to_string();
    let (mut path, mut rest) = (Vec::new(), pattern.as_os_str().as_bytes());
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        path.extend([&rest[..at], id.as_bytes()].concat());
        rest = &rest[at + 2..];
    }
    let shared = path.is_empty() && pattern.metadata().map_or(true, |existing| existing.is_file());
    path.extend(rest);
    let path = PathBuf::from(OsString::from_vec(path));
    match state.is_forked_child && shared {
        true => path.with_extension(id).with_added_extension(path.extension().unwrap_or_default()),
        false => path,
    }
}

pub(crate) fn write_final(state: &State, settings: &Settings) {
    if settings.report == ReportTo::Off && settings.output.is_none() {
        return;
    }
    let profile = state.read(MAIN_WINDOW, |_| ());
    let options = Options { sort: settings.sort, ..Options::default() };
    let save = |what: &str, pattern: &Path, write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        let path = path_of_process(pattern, state);
        if let Err(error) = os::writing(|| write_atomically(&path, write)) {
            warn(format_args!("cannot save the {what} to {path:?}: {error}"));
        }
    };
    // The file comes first: a full pipe could hold up the report until the process is killed.
    if let Some(path) = &settings.output {
        save("profile", path, &|file| profile.write_json(file));
    }
    match &settings.report {
        _ if profile.is_empty() => {}
        ReportTo::Off => {}
        ReportTo::Stderr => _ = to_stderr(&profile.styled_text(&options)),
        ReportTo::File(path) => save("report", path, &|file| profile.write_text(file, &options)),
    }
}

/// Keeps the profile file fresh, so that it survives a kill.
#[derive(Debug, Default)]
pub(crate) struct Saver(Lock<Saving>);

#[derive(Debug, Default)]
struct Saving {
    path: Option<PathBuf>,
    /// Dropping the sender stops the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Saving {
    fn stop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Saver {
    /// Returns whether the path changed, in which case the thread has stopped.
    pub(crate) fn set_path(&self, path: Option<&Path>) -> bool {
        let mut saving = self.0.lock();
        let changed = saving.path.as_deref() != path;
        if changed {
            saving.stop();
            saving.path = path.map(Path::to_owned);
        }
        changed
    }

    pub(crate) fn start(&self, state: &Arc<State>) {
        let mut saving = self.0.lock();
        let (Some(pattern), None) = (&saving.path, &saving.thread) else { return };
        let (path, state) = (path_of_process(pattern, state), Arc::downgrade(state));
        // A pipe or a device cannot be replaced, so it gets the final profile alone.
        if is_stream(&path) {
            return;
        }
        let (sender, stopped) = crossbeam_channel::bounded(0);
        let thread = os::spawn("stagelight-save", move || {
            let mut saved = 0;
            while stopped.recv_timeout(SAVE_EVERY) == Err(RecvTimeoutError::Timeout)
                && let Some(state) = state.upgrade()
            {
                let mut books = state.books();
                let revision = books.collect();
                if std::mem::replace(&mut saved, revision) != revision {
                    // The timeline is left for the final save: it is large, and this repeats.
                    let figures = books.read(MAIN_WINDOW, false);
                    drop(books);
                    // If the trouble lasts, the final save reports it, once.
                    let _ = state.profile(figures).save(&path);
                }
            }
        });
        saving.thread = thread.ok().map(|thread| (sender, thread));
    }

    pub(crate) fn stop(&self) {
        self.0.lock().stop();
    }
}
