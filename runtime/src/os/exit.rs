//! Doing work at exit without ever keeping the host from exiting.
//!
//! Hosts call `exit` from signal handlers. The exiting thread may then hold any lock, the allocator's
//! included, so it must not even allocate. It only wakes a thread that was started beforehand, and
//! waits for as long as that one makes progress.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

use super::background::Background;
use super::fork::ForkLocal;
use super::signals::SignalMask;
use super::sync::Lock;

static WORK: OnceBox<fn()> = OnceBox::new();
static THREAD: ForkLocal<Lock<Option<Background>>> = ForkLocal::new();
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Has `work` run when the process exits or this library is unloaded. Only the first call counts.
pub(crate) fn register(work: fn()) {
    if WORK.set(Box::new(work)).is_ok() {
        // SAFETY: the hook takes no arguments and cannot unwind.
        unsafe { libc::atexit(hook) };
    }
}

pub(super) fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Starts the thread that will do the work, if there is none yet.
pub(crate) fn start_thread() {
    with_thread(|thread| {
        if thread.is_none() {
            let started = Background::spawn("stagelight-exit", |stop| {
                while !stop.is_set() {
                    std::thread::park();
                }
                if is_exiting() {
                    do_work();
                }
            });
            *thread = started.ok();
        }
    });
}

/// Ends that thread without any work, so that the library can be unloaded.
pub(crate) fn stop_thread() {
    with_thread(|thread| *thread = None);
}

fn with_thread(change: impl FnOnce(&mut Option<Background>)) {
    if !is_exiting() {
        let _signals = SignalMask::block_all();
        change(&mut THREAD.get_or_init(Lock::default).lock());
    }
}

fn do_work() {
    // Unwinding out of the hook would abort the host and change its exit status.
    WORK.get().inspect(|&&work| _ = std::panic::catch_unwind(work));
}

extern "C" fn hook() {
    let mut guard = THREAD.get().map(Lock::lock);
    IS_EXITING.store(true, Relaxed);
    match guard.as_deref_mut() {
        // It stays in the static, because dropping it would call the allocator.
        Some(Some(thread)) => thread.stop(),
        _ => do_work(),
    }
}
