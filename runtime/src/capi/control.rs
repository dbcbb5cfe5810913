//! The global profiler.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::stagelight_status::STAGELIGHT_IO_ERROR;
use super::{guarded, required, stagelight_status, stagelight_text};
use crate::os::{write_file, write_stderr};
use crate::{Profiler, Settings};

fn configure(change: impl FnOnce(&mut Settings)) -> stagelight_status {
    infallible(|| Profiler::global().configure(change))
}

fn infallible(action: impl FnOnce()) -> stagelight_status {
    guarded(|| {
        action();
        Ok(())
    })
}

/// Turns profiling on or off, whatever STAGELIGHT says.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_enable(enabled: bool) -> stagelight_status {
    configure(|settings| settings.enabled = enabled)
}

/// Turns the timeline of spans on or off, whatever STAGELIGHT_SPANS says.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_keep_timeline(kept: bool) -> stagelight_status {
    configure(|settings| settings.timeline = kept)
}

/// Whether profiling is on. A JIT emits token stores only if it is.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_is_enabled() -> bool {
    crate::is_enabled()
}

/// Clears the figures. Runs that have already begun will not be counted.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_reset() -> stagelight_status {
    infallible(crate::reset)
}

/// Stops the library's threads, and writes the report and the file that exit would. Call it before
/// unloading the library. A second call does nothing, and a later run starts sampling again.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_shutdown() -> stagelight_status {
    infallible(crate::shutdown)
}

/// Writes the text report to the file `path`, or to standard error if that is null.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_report(path: stagelight_text) -> stagelight_status {
    guarded(|| match path.bytes().map(|path| Path::new(OsStr::from_bytes(path))) {
        Some(path) => write_file(path, |file| crate::report(file)).or(Err(STAGELIGHT_IO_ERROR)),
        None => {
            let options = Profiler::global().settings().report_options();
            write_stderr(&crate::snapshot().styled_text(&options)).or(Err(STAGELIGHT_IO_ERROR))
        }
    })
}

/// Saves the profile as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_save(path: stagelight_text) -> stagelight_status {
    guarded(|| {
        let path = OsStr::from_bytes(required(path.bytes())?);
        crate::snapshot().save(path).or(Err(STAGELIGHT_IO_ERROR))
    })
}

/// If STAGELIGHT_PERF_MAP is on, tells `perf` that the `size` bytes at `code` are the function `name`.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_name_code(
    code: *const std::ffi::c_void,
    size: usize,
    name: stagelight_text,
) -> stagelight_status {
    guarded(|| {
        crate::host::name_code_for_perf(
            code.addr()..code.addr().saturating_add(size),
            &name.required()?,
        )
        .or(Err(STAGELIGHT_IO_ERROR))
    })
}
