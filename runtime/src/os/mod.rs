//! The operating system: the clock, threads, signals, forks, files and exit.
//!
//! The profiler runs inside someone else's program, the *host*. Everything here is written so that it
//! cannot kill, hang or change the host, whatever state the calling thread is in.

mod background;
mod clock;
mod descriptor;
pub(crate) mod exit;
mod file;
mod float_mode;
mod fork;
mod lock;
mod output_file;
pub(crate) mod perf_map;
mod probe;
mod process;
mod signals;
pub(crate) mod sync;
mod thread;

pub(crate) use background::{Background, StopFlag};
pub(crate) use clock::{Clock, nanos};
pub(crate) use descriptor::write_stderr;
pub(crate) use file::append_now;
pub use file::{is_stream, write_file};
pub use float_mode::DefaultFloatMode;
pub use fork::{ForkLocal, forks, without_forks};
pub(crate) use lock::{BufferLock, SignalSafeGuard, SignalSafeLock};
pub(crate) use output_file::OutputFile;
pub(crate) use probe::{ThreadProbe, ThreadStatus};
pub(crate) use process::{ProcessUsage, cpu_model, cpu_name, launch_time};
pub use signals::{SavedSignalMask, SignalMask};
pub use sync::Lock;
pub(crate) use sync::unique_id;
pub(crate) use thread::ask_for_prompt_wakeups;
pub use thread::{cores, leave_creator, spawn};
