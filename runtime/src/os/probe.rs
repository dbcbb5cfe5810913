//! Looking at one thread from another. Nothing here allocates or takes a lock.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::Write;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

/// Names a thread to the kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe {
    id: i32,
    cpu_clock: libc::clockid_t,
}

impl ThreadProbe {
    pub(crate) fn of_this_thread() -> Self {
        let mut cpu_clock = 0;
        // SAFETY: the thread is this one, and `cpu_clock` is valid for the call.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) };
        Self { id: rustix::thread::gettid().as_raw_pid(), cpu_clock }
    }

    /// The time that the thread has spent on a processor, unless it has ended.
    pub(crate) fn cpu_time(self) -> Option<Duration> {
        let mut time = libc::timespec::default();
        // SAFETY: `time` is valid for the call, and a stale clock is only an error.
        let status = unsafe { libc::clock_gettime(self.cpu_clock, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// The thread's state as `ps` shows it: `R` if it can run, `D` if it waits for a disk, and `S` if
    /// it waits for anything else.
    pub(crate) fn state(self) -> Option<u8> {
        let mut path = [0; 48];
        write!(&mut path[..], "/proc/self/task/{}/stat", self.id).ok()?;
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        let file = rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut line = [0; 64];
        rustix::io::read(file, &mut line).ok()?;
        // The state follows the thread's name, which is in brackets and may contain any character.
        line.get(line.iter().rposition(|&byte| byte == b')')? + 2).copied()
    }
}
