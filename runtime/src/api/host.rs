//! What a JIT tells the tools of the system that it runs on.

use std::io;
use std::ops::Range;

use super::profiler::Profiler;
use crate::os::perf_map;
use crate::text::plain_text;

/// Tells `perf` that the machine code at the addresses `code` is the function `name`, if the current
/// profiler's [`perf_map`](crate::Settings::perf_map) setting is on.
pub fn name_code_for_perf(code: Range<usize>, name: &str) -> io::Result<()> {
    if !Profiler::current().settings().perf_map {
        return Ok(());
    }
    perf_map::append(&format!("{:x} {:x} {}\n", code.start, code.len(), plain_text(name)))
}
