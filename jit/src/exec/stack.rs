//! A stack deep enough for the compiler and the interpreter.

use crate::ErrorKind;
use crate::error::Result;

/// Passes recurse as deep as the [`limits`](crate::limits) allow. Only what they touch is resident.
const DEEP_STACK_BYTES: usize = 64 << 20;

/// Runs `work` on a thread with a large stack, under the caller's profiler. A panic in it resumes here.
pub(super) fn on_deep_stack<T: Send>(
    subject: &str,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let profiler = stagelight::Profiler::current();
    std::thread::scope(|scope| {
        let builder =
            std::thread::Builder::new().name("stagelight-jit".into()).stack_size(DEEP_STACK_BYTES);
        let thread = {
            let _signals = stagelight::internal::SignalMask::block_all();
            builder.spawn_scoped(scope, || {
                let _current = profiler.make_current();
                work()
            })
        };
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
