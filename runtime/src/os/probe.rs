//! Looking at one thread from another. Nothing here allocates or takes a lock.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::io::Write;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use super::fork::forks;

/// The places of the fields that are wanted in a thread's `stat` file, counted from 1 as in proc(5).
const STATE_FIELD: usize = 3;
const MINOR_FAULTS_FIELD: usize = 10;
const MAJOR_FAULTS_FIELD: usize = 12;
const CORE_FIELD: usize = 39;

/// Names a thread to the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ThreadProbe {
    id: i32,
    cpu_clock: libc::clockid_t,
}

/// What the kernel says of a thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadStatus {
    /// Its state as `ps` shows it: `R` if it can run, `T` or `t` if it is stopped, `D` if it waits for
    /// a disk, and `S` if it waits for anything else.
    pub(crate) state: u8,
    pub(crate) page_faults: u64,
    /// Whether it last ran on the core that the caller is on.
    pub(crate) shares_our_core: bool,
}

impl ThreadProbe {
    #[inline]
    pub(crate) fn of_this_thread() -> Self {
        // A thread has a new id after a fork, so the count of forks is kept beside it.
        thread_local!(static KNOWN: Cell<Option<(u32, ThreadProbe)>> = const { Cell::new(None) });
        match KNOWN.get() {
            Some((known_at, probe)) if known_at == forks() => probe,
            _ => {
                let probe = Self::ask_kernel();
                KNOWN.set(Some((forks(), probe)));
                probe
            }
        }
    }

    #[cold]
    fn ask_kernel() -> Self {
        let mut cpu_clock = 0;
        // SAFETY: the thread is this one, and `cpu_clock` is valid for the call.
        unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) };
        Self { id: rustix::thread::gettid().as_raw_pid(), cpu_clock }
    }

    /// The probe as one word, which an atomic can hold.
    #[inline]
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.id as u32) << 32 | u64::from(self.cpu_clock as u32)
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { id: (bits >> 32) as i32, cpu_clock: bits as i32 }
    }

    /// The time that the thread has spent on a processor, unless it has ended. This takes about 1 µs.
    pub(crate) fn cpu_time(self) -> Option<Duration> {
        let mut time = libc::timespec::default();
        // SAFETY: `time` is valid for the call, and a stale clock is only an error.
        let status = unsafe { libc::clock_gettime(self.cpu_clock, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Reads the thread's file in `/proc`. This takes about 10 µs.
    pub(crate) fn status(self) -> Option<ThreadStatus> {
        let mut path = [0; 48];
        write!(&mut path[..], "/proc/self/task/{}/stat", self.id).ok()?;
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        let file = rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut line = [0; 1024];
        let length = rustix::io::read(file, &mut line).ok()?;
        // The state follows the thread's name, which is in brackets and may contain any character.
        let name_end = line[..length].iter().rposition(|&byte| byte == b')')?;
        let fields = str::from_utf8(&line[name_end + 1..length]).ok()?;
        let field = |place: usize| fields.split_ascii_whitespace().nth(place - STATE_FIELD);
        let number = |place: usize| field(place)?.parse::<u64>().ok();
        // SAFETY: the call takes no arguments.
        let our_core = unsafe { libc::sched_getcpu() };
        Some(ThreadStatus {
            state: field(STATE_FIELD)?.bytes().next()?,
            page_faults: number(MINOR_FAULTS_FIELD)? + number(MAJOR_FAULTS_FIELD)?,
            shares_our_core: number(CORE_FIELD)? == our_core as u64,
        })
    }
}
