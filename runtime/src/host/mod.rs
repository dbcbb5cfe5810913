//! Living in someone else's process: forks, signals, files and `perf`.
//!
//! The public parts are those that a JIT needs in order to be as good a guest as the profiler.

mod file;
mod fork;
pub(crate) mod os;
mod perf_map;

pub use file::{is_stream, write_atomically};
pub use fork::ForkLocal;
pub(crate) use fork::without_forks;
pub use os::without_signals;
pub use perf_map::name_code_for_perf;
