//! What a profiler writes by itself. No failure here may reach the host.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::host::{is_stream, os, write_atomically};
use crate::records::{MAIN_WINDOW, State};
use crate::{ReportTo, Settings};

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

/// Puts the process id for `%p` in the file's name. A forked child must not replace its parent's
/// file, so it adds its id to a name that has none.
pub(crate) fn path_of_process(pattern: &Path, state: &State) -> PathBuf {
    let id = std::process::id().to_string();
    let (mut name, mut rest) = (Vec::new(), pattern.file_name().unwrap_or_default().as_bytes());
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        name.extend([&rest[..at], id.as_bytes()].concat());
        rest = &rest[at + 2..];
    }
    if !name.is_empty() {
        name.extend(rest);
        pattern.with_file_name(OsString::from_vec(name))
    } else if state.is_forked_child && !is_stream(pattern) {
        pattern.with_extension(id).with_added_extension(pattern.extension().unwrap_or_default())
    } else {
        pattern.to_owned()
    }
}

pub(crate) fn write_final(state: &State, settings: &Settings) {
    if settings.report == ReportTo::Off && settings.output.is_none() {
        return;
    }
    let profile = state.read(MAIN_WINDOW, |_| ());
    let options = settings.report_options();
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
