//! The file in which `perf` looks up the names of JIT-compiled code.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use crate::Profiler;
use crate::report::plain_text;

/// Tells `perf` that `code` is the function `name`, if [`Settings::perf_map`](crate::Settings) is
/// on in the current profiler. Profiling itself need not be on.
pub fn name_code_for_perf(code: Range<usize>, name: &str) -> io::Result<()> {
    if !Profiler::current().settings().perf_map {
        return Ok(());
    }
    let line = format!("{:x} {:x} {}\n", code.start, code.len(), plain_text(name));
    // `perf` fixes the path. Anyone can write to /tmp, so a planted link is not followed.
    File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(format!("/tmp/perf-{}.map", std::process::id()))?
        .write_all(line.as_bytes())
}
