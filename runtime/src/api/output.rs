//! What a profiler writes by itself: its file, now and then, and its report at the end. No failure
//! here may reach the host.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::settings::{ReportTo, Settings};
use crate::os::{self, Background, OutputFile, SignalSafeLock};
use crate::profile::Profile;

/// The environment variable through which `stagelight record` hears why a profile was not saved. It
/// names a pipe, which gets a line for each failure.
pub const FAILURES_VARIABLE: &str = "STAGELIGHT_FAILURES";

/// The time between saves starts short, so that a brief program survives a kill. It grows as this
/// fraction of the time so far, and leaves room for the save itself within 250 ms, or at last 2 s.
const SAVE_INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(180)..=Duration::from_millis(1800);
const SAVE_INTERVAL_DIVISOR: u32 = 30;

pub(super) fn warn(message: impl Display) {
    let _ = os::write_stderr(&format!("stagelight: {message}\n"));
}

#[derive(Debug, Default)]
struct Files {
    profile: Option<OutputFile>,
    report: Option<OutputFile>,
}

#[derive(Debug, Default)]
struct Saver {
    /// Whether there is a file to keep fresh. A pipe or a device gets only the final profile.
    is_wanted: bool,
    thread: Option<Background>,
}

/// The files of one profiler in one process.
#[derive(Debug, Default)]
pub(super) struct Output {
    files: Arc<SignalSafeLock<Files>>,
    saver: SignalSafeLock<Saver>,
    is_forked_child: bool,
}

impl Output {
    pub(super) fn new(is_forked_child: bool) -> Self {
        Self { is_forked_child, ..Self::default() }
    }

    /// Follows the paths in `settings`, which were given at the time `named`. Returns whether the
    /// profile's path has changed, in which case the saver has stopped.
    pub(super) fn set_paths(&self, settings: &Settings, named: SystemTime) -> bool {
        let follow = |file: &mut Option<OutputFile>, path: Option<&Path>| {
            let has_changed = file.as_ref().map(|file| &*file.pattern) != path;
            if has_changed {
                *file = path.map(|path| OutputFile::new(path.into(), named, self.is_forked_child));
            }
            has_changed
        };
        let mut files = self.files.lock();
        follow(&mut files.report, settings.report.path());
        let has_changed = follow(&mut files.profile, settings.output.as_deref());
        drop(files);
        if has_changed {
            let is_wanted = settings.output.as_deref().is_some_and(|path| !os::is_stream(path));
            *self.saver.lock() = Saver { is_wanted, thread: None };
        }
        has_changed
    }

    /// Starts the thread that keeps the file fresh, so that most of the profile survives a kill. `news`
    /// gives the profile if it has changed since the last call.
    pub(super) fn start_saver(&self, mut news: impl FnMut() -> Option<Profile> + Send + 'static) {
        let mut saver = self.saver.lock();
        if !saver.is_wanted || saver.thread.is_some() {
            return;
        }
        let files = self.files.clone();
        let started = Background::spawn("stagelight-save", move |stop| {
            let started = Instant::now();
            let mut last_save = started;
            while !stop.is_set() {
                let interval = ((last_save - started) / SAVE_INTERVAL_DIVISOR)
                    .clamp(*SAVE_INTERVALS.start(), *SAVE_INTERVALS.end());
                if let Some(wait) = interval.checked_sub(last_save.elapsed()) {
                    std::thread::park_timeout(wait);
                    continue;
                }
                if let Some(profile) = news()
                    && let Some(file) = &mut files.lock().profile
                {
                    // If the trouble lasts, the final save reports it, once.
                    let _ = file.save(&|writer| profile.write_json(writer));
                }
                last_save = Instant::now();
            }
        });
        saver.thread = started.ok();
    }

    pub(super) fn stop_saver(&self) {
        self.saver.lock().thread = None;
    }

    /// Writes the file and the report that `settings` ask for.
    pub(super) fn write_final(&self, profile: &Profile, settings: &Settings) {
        let options = settings.report_options();
        let mut files = self.files.lock();
        // The file comes first, because a full pipe could hold up the report until the process is killed.
        if let Some(file) = &mut files.profile
            && let Err(failure) = save("profile", file, &|writer| profile.write_json(writer))
            && let Some(listener) = std::env::var_os(FAILURES_VARIABLE)
        {
            let _ = os::append_now(listener.as_ref(), &format!("{failure}\n"));
        }
        if profile.is_empty() {
            return;
        }
        if let Some(file) = &mut files.report {
            let _ = save("report", file, &|writer| profile.write_text(writer, &options));
        }
        drop(files);
        if settings.report == ReportTo::Stderr {
            let _ = os::write_stderr(&profile.styled_text(&options));
        }
    }
}

/// Saves a file, and tells the user if that failed or if it had to take another name.
fn save(
    what: &str,
    file: &mut OutputFile,
    fill: &dyn Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let saved = file.save(fill);
    match (&saved, file.diverted_to()) {
        (Err(error), _) => warn(format!("cannot save the {what} to {:?}: {error}", file.pattern)),
        (Ok(()), Some(path)) => {
            warn(format!(
                "another process is using {:?}, so this {what} is in {path:?}",
                file.pattern
            ));
        }
        (Ok(()), None) => {}
    }
    saved
}
