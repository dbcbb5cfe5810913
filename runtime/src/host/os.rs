//! The system calls that the standard library does not wrap.
#![allow(unsafe_code)]

use std::mem::zeroed;
use std::thread::{Builder, JoinHandle};
use std::time::Duration;
use std::{io, ptr};

/// Calls `hook` when the process exits or this library is unloaded.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` takes no arguments and cannot unwind.
    unsafe { libc::atexit(hook) };
}

/// Restores the thread's signal mask when dropped.
struct Blocked(libc::sigset_t);

impl Blocked {
    /// Blocks all but the signals that report a fault of the thread itself.
    fn all() -> Self {
        // SAFETY: both sets are plain data, and valid for the calls.
        unsafe {
            let (mut all, mut before) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
                libc::sigdelset(&mut all, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            Self(before)
        }
    }

    fn only(signals: &[libc::c_int]) -> Self {
        // SAFETY: both sets are plain data, and valid for the call.
        unsafe {
            let mut before = zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(signals), &mut before);
            Self(before)
        }
    }
}

fn set_of(signals: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: the set is plain data, and valid for the calls.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set was filled in by `pthread_sigmask`.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}

/// Runs `work` with signals blocked. Threads that it spawns inherit the mask, so the host's
/// signals never land on them.
pub fn without_signals<R>(work: impl FnOnce() -> R) -> R {
    let _blocked = Blocked::all();
    work()
}

pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    without_signals(|| Builder::new().name(name.into()).spawn(work))
}

fn is_pending(signal: libc::c_int) -> bool {
    // SAFETY: the set is plain data, and valid for the calls.
    unsafe {
        let mut pending = zeroed();
        libc::sigpending(&mut pending);
        libc::sigismember(&pending, signal) == 1
    }
}

/// Runs `write` so that a broken pipe or a file size limit is an error, not a fatal signal.
pub(crate) fn writing<R>(write: impl FnOnce() -> R) -> R {
    let signals = [libc::SIGPIPE, libc::SIGXFSZ];
    let _blocked = Blocked::only(&signals);
    let ours = signals.map(|signal| (!is_pending(signal)).then_some(signal));
    let result = write();
    for mut signal in ours.into_iter().flatten().filter(|&signal| is_pending(signal)) {
        // SAFETY: the set is plain data; the signal is pending, so the wait returns at once.
        unsafe { libc::sigwait(&set_of(&[signal]), &mut signal) };
    }
    result
}

/// Asks that this thread's timers fire on time, even when every core is busy. Linux 6.12 and later
/// let a thread with a short slice run first; a refusal only makes ticks less punctual.
pub(crate) fn ask_for_prompt_wakeups() {
    #[cfg(target_os = "linux")]
    // SAFETY: `attr` is plain data of the size passed; both calls affect this thread alone.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong);
        let mut attr: libc::sched_attr = zeroed();
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0);
        if known == 0 && attr.sched_policy == libc::SCHED_OTHER as u32 {
            attr.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

/// CPU time used by all threads of the process.
pub(crate) fn process_cpu_time() -> Duration {
    // SAFETY: `time` is plain data, and valid for the call.
    let time = unsafe {
        let mut time: libc::timespec = zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Cores that the process may use, given its affinity and CPU quota.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The processor's model name, where the system tells it.
pub(crate) fn cpu_name() -> String {
    use io::BufRead;
    let model = std::fs::File::open("/proc/cpuinfo").ok().and_then(|file| {
        let mut lines = io::BufReader::new(file).lines().map_while(Result::ok);
        let line = lines.find(|line| line.starts_with("model name"))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    });
    model.unwrap_or_else(|| std::env::consts::ARCH.to_owned())
}
