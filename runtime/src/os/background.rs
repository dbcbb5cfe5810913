//! A thread that works until it is told to stop, and that cannot hang the thread that stops it.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, SystemTime};

use super::probe::ThreadProbe;
use super::thread::spawn;

/// A thread that sleeps through this many polls in a row is stuck, on a lock or on a full pipe.
const POLLS_WHILE_STUCK: u32 = 20;
const POLL: Duration = Duration::from_millis(100);

/// Tells a [`Background`] thread when to return. It is unparked when the flag is set.
#[derive(Debug, Default)]
pub(crate) struct StopFlag {
    is_set: AtomicBool,
    probe: OnceLock<ThreadProbe>,
}

impl StopFlag {
    pub(crate) fn is_set(&self) -> bool {
        self.is_set.load(Acquire)
    }
}

/// Dropping this stops the thread.
#[derive(Debug)]
pub(crate) struct Background {
    /// This is `None` once the thread has been joined or detached.
    joinable: Option<libc::pthread_t>,
    thread: Thread,
    flag: Arc<StopFlag>,
}

impl Background {
    pub(crate) fn spawn(
        name: &str,
        work: impl FnOnce(&StopFlag) + Send + 'static,
    ) -> io::Result<Self> {
        let flag = Arc::<StopFlag>::default();
        let own_flag = flag.clone();
        let handle = spawn(name, move || {
            own_flag.probe.get_or_init(ThreadProbe::of_this_thread);
            work(&own_flag);
        })?;
        Ok(Self { thread: handle.thread().clone(), joinable: Some(handle.into_pthread_t()), flag })
    }

    pub(crate) fn unpark(&self) {
        self.thread.unpark();
    }

    /// Sets the flag, and waits until the thread has ended or is stuck. This allocates nothing.
    pub(crate) fn stop(&mut self) {
        let Some(thread) = self.joinable.take() else { return };
        self.flag.is_set.store(true, Release);
        self.unpark();
        let mut cpu_time = None;
        let mut polls_asleep = 0;
        while polls_asleep < POLLS_WHILE_STUCK {
            // SAFETY: the thread has not been joined or detached, since `joinable` held it.
            if unsafe { join_within(thread, POLL) } {
                return;
            }
            // A thread that waits for a core or for a disk is slow, but it will finish.
            let is_asleep = self.flag.probe.get().is_some_and(|probe| {
                let before = std::mem::replace(&mut cpu_time, probe.cpu_time());
                let state = || probe.status().map(|status| status.state);
                before == cpu_time && !matches!(state(), Some(b'R' | b'D'))
            });
            polls_asleep = if is_asleep { polls_asleep + 1 } else { 0 };
        }
        // SAFETY: as above.
        unsafe { libc::pthread_detach(thread) };
    }
}

/// Returns false if the time ran out first.
///
/// # Safety
///
/// `thread` must not have been joined or detached.
unsafe fn join_within(thread: libc::pthread_t, time: Duration) -> bool {
    let until = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + time;
    let mut deadline = libc::timespec::default();
    (deadline.tv_sec, deadline.tv_nsec) = (until.as_secs() as _, until.subsec_nanos() as _);
    // SAFETY: the caller vouches for the thread, and the deadline is valid for the call.
    unsafe {
        libc::pthread_timedjoin_np(thread, std::ptr::null_mut(), &deadline) != libc::ETIMEDOUT
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop();
    }
}
