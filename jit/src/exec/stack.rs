//! The thread on which the compiler and the interpreter run.

use stagelight::internal::{SignalMask, leave_creator};

use crate::ErrorKind;
use crate::error::Result;

/// Passes recurse as deeply as the [`limits`](crate::limits) allow, which would overflow a usual
/// stack. Only the pages that they touch take memory.
const DEEP_STACK_BYTES: usize = 64 << 20;

/// Runs `work` on a new thread with a large stack, and waits for it. A panic in it resumes here.
///
/// The thread has the caller's profiler. Like all of Stagelight's threads, it blocks signals, and has
/// the default floating-point mode, the process's cores and a normal scheduling policy.
pub(crate) fn on_deep_stack<T: Send>(
    subject: &str,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let profiler = stagelight::Profiler::current();
    std::thread::scope(|scope| {
        let builder =
            std::thread::Builder::new().name("stagelight-jit".into()).stack_size(DEEP_STACK_BYTES);
        let blocked = SignalMask::block_all();
        let thread = builder.spawn_scoped(scope, || {
            leave_creator();
            let _current = profiler.make_current();
            work()
        });
        drop(blocked);
        let thread = thread.map_err(|error| {
            ErrorKind::Allocation.of(
                subject,
                format!("a thread cannot be started ({error})"),
                "free some memory or threads",
            )
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
