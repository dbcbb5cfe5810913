//! Signal masks. Stagelight installs no handler, and keeps the host's signals off its own threads.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::zeroed;
use std::{fmt, ptr};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ, c_int};

/// The signals that a thread causes itself. If one of them is blocked, the kernel kills the process
/// without calling the host's handler.
const FAULTS: [c_int; 6] = [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

/// A set of signals to block.
#[derive(Clone, Copy)]
pub struct SignalMask(libc::sigset_t);

/// Gives the thread its earlier signal mask back when dropped.
#[derive(Debug)]
#[must_use = "the earlier mask returns when this is dropped"]
pub struct SavedSignalMask(SignalMask, PhantomData<*const ()>);

impl SignalMask {
    fn of(signals: &[c_int]) -> Self {
        // SAFETY: the set is plain data, and valid for the calls.
        unsafe {
            let mut set = zeroed();
            libc::sigemptyset(&mut set);
            signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
            Self(set)
        }
    }

    /// Changes this thread's mask as `how` says, and returns the mask that it had.
    fn change(&self, how: c_int) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both sets are valid for the call.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// The mask of this thread.
    pub fn current() -> Self {
        Self::of(&[]).change(libc::SIG_BLOCK)
    }

    /// Makes this the mask of this thread for a while.
    pub fn apply(&self) -> SavedSignalMask {
        SavedSignalMask(self.change(libc::SIG_SETMASK), PhantomData)
    }

    /// Blocks every signal but faults for a while. Threads that start meanwhile inherit that.
    pub fn block_all() -> SavedSignalMask {
        let mut all = Self::of(&[]);
        // SAFETY: the set is valid for the calls.
        unsafe {
            libc::sigfillset(&mut all.0);
            FAULTS.iter().for_each(|&fault| _ = libc::sigdelset(&mut all.0, fault));
        }
        SavedSignalMask(all.change(libc::SIG_BLOCK), PhantomData)
    }
}

impl fmt::Debug for SignalMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SignalMask")
    }
}

impl Drop for SavedSignalMask {
    fn drop(&mut self) {
        self.0.change(libc::SIG_SETMASK);
    }
}

fn is_pending(signal: c_int) -> bool {
    let mut pending = SignalMask::of(&[]);
    // SAFETY: the set is valid for the calls.
    unsafe { libc::sigpending(&mut pending.0) == 0 && libc::sigismember(&pending.0, signal) == 1 }
}

/// Runs `write` so that a broken pipe or a limit on file size is an error, and not a fatal signal.
pub(super) fn without_write_signals<R>(write: impl FnOnce() -> R) -> R {
    let signals = [SIGPIPE, SIGXFSZ];
    let _saved = SavedSignalMask(SignalMask::of(&signals).change(libc::SIG_BLOCK), PhantomData);
    // A signal that is pending already belongs to the host, and must stay pending.
    let ours = signals.map(|signal| (!is_pending(signal)).then_some(signal));
    let result = write();
    for signal in ours.into_iter().flatten().filter(|&signal| is_pending(signal)) {
        // SAFETY: the arguments are valid for the call, and a timeout of 0 makes it return at once.
        unsafe { libc::sigtimedwait(&SignalMask::of(&[signal]).0, ptr::null_mut(), &zeroed()) };
    }
    result
}
