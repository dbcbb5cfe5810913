//! Starting threads of our own.
//!
//! A new thread inherits its creator's signal mask, floating-point mode, cores and scheduling policy.
//! The creator is whichever thread of the host needed us first, so none of those can be trusted.
//!
//! A seccomp filter may kill the process for a call that changes scheduling, as systemd's
//! `SystemCallFilter=~@resources` does, and there is no way to ask a filter. So such calls are made
//! only where [`seccomp_filters`] shows them to be safe.
#![allow(unsafe_code)]

use std::io;
use std::num::NonZero;
use std::sync::mpsc;
use std::thread::{Builder, JoinHandle};

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::float_mode::DefaultFloatMode;
use super::fork::ForkLocal;
use super::process::{normal_policy, proc_field, process_cores, thread_policy};
use super::signals::SignalMask;

/// What C programs expect of a stack. A higher `ulimit -s` is followed, up to [`MOST_STACK_BYTES`].
const USUAL_STACK_BYTES: u64 = 8 << 20;
const MOST_STACK_BYTES: u64 = 1 << 30;
const THIS_THREAD: &str = "/proc/thread-self/status";

/// How many seccomp filters apply to the thread with this status file, if that can be known.
fn seccomp_filters(status: &str) -> Option<u32> {
    match &*proc_field(status, "Seccomp")? {
        "0" => Some(0),
        _ => proc_field(status, "Seccomp_filters")?.parse().ok(),
    }
}

/// Whether this thread has no filter but those that process 1 has too. They are a container's, which
/// let ordinary programs run.
fn has_no_filter_of_its_own() -> bool {
    let own = seccomp_filters(THIS_THREAD);
    own == Some(0)
        || (own.is_some() && std::process::id() != 1 && own == seccomp_filters("/proc/1/status"))
}

/// The process's cores, if this thread has others.
fn missing_cores() -> Option<CpuSet> {
    process_cores().filter(|cores| sched_getaffinity(None).is_ok_and(|own| own != *cores))
}

fn is_scheduled_apart() -> bool {
    missing_cores().is_some() || thread_policy() != normal_policy()
}

/// Gives a new thread the default floating-point mode, the process's cores and a normal policy.
pub fn leave_creator() {
    DefaultFloatMode::restore();
    if is_scheduled_apart() && has_no_filter_of_its_own() {
        // If either call is refused, the thread still works, only as its creator would.
        missing_cores().inspect(|cores| _ = sched_setaffinity(None, cores));
        if thread_policy() != normal_policy() {
            // SAFETY: all zeros is priority 0, which every normal policy takes.
            unsafe { libc::sched_setscheduler(0, normal_policy(), &std::mem::zeroed()) };
        }
    }
}

/// Starts a thread that blocks signals, has the usual stack, and has [left](leave_creator) its creator.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let limit = getrlimit(Resource::Stack).current.unwrap_or(0);
    let stack_bytes = limit.clamp(USUAL_STACK_BYTES, MOST_STACK_BYTES) as usize;
    let (has_left, wait) = mpsc::channel::<()>();
    let _signals = SignalMask::block_all();
    let thread = Builder::new().name(name.into()).stack_size(stack_bytes).spawn(move || {
        leave_creator();
        drop(has_left);
        work()
    })?;
    // Behind a pinned real-time creator, the thread would never run for long enough to leave.
    if is_scheduled_apart() {
        let _ = wait.recv();
    }
    Ok(thread)
}

/// How many threads the process can run at once, given its cores and its CPU quota.
pub fn cores() -> usize {
    static CORES: ForkLocal<usize> = ForkLocal::new();
    // This counts the cores of the thread that calls it.
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    *CORES.get_or_init(|| {
        let elsewhere = missing_cores().and_then(|_| spawn("stagelight-cpus", count).ok());
        elsewhere.and_then(|thread| thread.join().ok()).unwrap_or_else(count)
    })
}

/// Asks that this thread's timers fire on time, even when every core is busy. Linux 6.12 and later let
/// a thread with a short time slice run first. Without this, ticks are only less punctual, so it is
/// not tried under any filter.
pub(crate) fn ask_for_prompt_wakeups() {
    if seccomp_filters(THIS_THREAD) != Some(0) {
        return;
    }
    let _ = rustix::thread::set_current_timer_slack(NonZero::new(1));
    // SAFETY: `attr` is plain data of the size passed, and both calls affect this thread alone.
    unsafe {
        let mut attr: libc::sched_attr = std::mem::zeroed();
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0);
        if known == 0 && attr.sched_policy == libc::SCHED_OTHER as u32 {
            attr.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}
