//! The default profiler, which the environment sets up and which reports at exit.

use std::io;

use once_cell::race::OnceBox;

use crate::host::os;
use crate::sampler::Sampler;
use crate::sync::{AtomicBool, Ordering};
use crate::{Profile, Profiler, ReportTo, Settings, output};

static GLOBAL: OnceBox<Profiler> = OnceBox::new();

#[inline]
pub(crate) fn profiler() -> &'static Profiler {
    GLOBAL.get().unwrap_or_else(create)
}

#[cold]
fn create() -> &'static Profiler {
    static ANNOUNCED: AtomicBool = AtomicBool::new(false);
    let mut settings = Settings { enabled: false, report: ReportTo::Stderr, ..Settings::default() };
    let errors = settings.read_environment();
    let profiler = GLOBAL.get_or_init(|| Box::new(Profiler::with(settings)));
    if !ANNOUNCED.swap(true, Ordering::Relaxed) {
        crate::profiler::environment_is_known();
        errors.iter().for_each(output::warn);
        os::at_exit(at_exit);
    }
    profiler
}

extern "C" fn at_exit() {
    // Unwinding from here would abort the host and change its exit status.
    let _ = std::panic::catch_unwind(shutdown);
}

/// Turns the global profiler on.
pub fn enable() {
    profiler().enable();
}

/// Turns the global profiler off. Its figures stay.
pub fn disable() {
    profiler().disable();
}

/// Whether this thread's current profiler is on.
#[inline]
pub fn is_enabled() -> bool {
    crate::profiler::any_enabled() && crate::current::with(Profiler::is_enabled)
}

/// The global profiler's figures so far.
pub fn snapshot() -> Profile {
    profiler().snapshot()
}

/// Clears the global profiler's figures.
pub fn reset() {
    profiler().reset();
}

/// Writes the global profiler's text report.
pub fn report(writer: impl io::Write) -> io::Result<()> {
    profiler().report(writer)
}

/// Does now what would happen at exit: stops the profiler's threads, and writes the global
/// profiler's report and file if it has anything new. A later run starts sampling again, and adds
/// to the same figures.
pub fn shutdown() {
    Sampler::stop();
    profiler().finish();
}
