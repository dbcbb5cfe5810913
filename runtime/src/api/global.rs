//! The default profiler, which the environment sets up and which reports at exit.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;

use super::output::warn;
use super::profiler::{Profiler, environment_is_known};
use super::session::Kind;
use super::settings::{ReportTo, Settings};
use crate::os;
use crate::profile::Profile;
use crate::sampler::Sampler;

static GLOBAL: OnceBox<Profiler> = OnceBox::new();

impl Profiler {
    /// The default profiler, set up from the environment. It reports at exit.
    #[inline]
    pub fn global() -> &'static Self {
        GLOBAL.get().unwrap_or_else(create)
    }
}

#[cold]
fn create() -> &'static Profiler {
    static ANNOUNCED: AtomicBool = AtomicBool::new(false);
    let mut settings = Settings { enabled: false, report: ReportTo::Stderr, ..Settings::default() };
    let errors = settings.read_environment();
    let profiler = GLOBAL.get_or_init(|| Box::new(Profiler::create(settings, Kind::Global)));
    if !ANNOUNCED.swap(true, Ordering::Relaxed) {
        environment_is_known();
        errors.iter().for_each(warn);
        os::exit::register(shutdown);
    }
    profiler
}

/// Turns the global profiler on.
pub fn enable() {
    Profiler::global().enable();
}

/// Turns the global profiler off. Its figures stay.
pub fn disable() {
    Profiler::global().disable();
}

/// The global profiler's figures so far.
pub fn snapshot() -> Profile {
    Profiler::global().snapshot()
}

/// Clears the global profiler's figures.
pub fn reset() {
    Profiler::global().reset();
}

/// Writes the global profiler's text report.
pub fn report(writer: impl io::Write) -> io::Result<()> {
    Profiler::global().report(writer)
}

/// Does now what would happen at exit: stops the profiler's threads, and writes the global
/// profiler's report and file if it has anything new. A later run starts sampling again, and adds
/// to the same figures.
pub fn shutdown() {
    os::exit::stop_thread();
    Sampler::stop();
    Profiler::global().finish();
}
