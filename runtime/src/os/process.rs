//! Facts about the whole process, as opposed to the thread that happens to ask.
#![allow(unsafe_code)]

use std::io::{BufRead, BufReader};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, sched_getaffinity};

/// How the process was started, before the host could pin a thread or change its policy.
struct Launch {
    process: Pid,
    time: SystemTime,
    cores: Option<CpuSet>,
    policy: libc::c_int,
}

fn launch() -> &'static Launch {
    // The loader calls this before `main`, or when it loads the library.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static AT_LOAD: extern "C" fn() = at_load;
    extern "C" fn at_load() {
        launch();
    }

    static LAUNCH: OnceLock<Launch> = OnceLock::new();
    // A linker takes from a static library only the objects that something refers to.
    std::hint::black_box(&AT_LOAD);
    LAUNCH.get_or_init(|| Launch {
        process: getpid(),
        time: SystemTime::now(),
        cores: sched_getaffinity(None).ok(),
        policy: thread_policy(),
    })
}

pub(crate) fn launch_time() -> SystemTime {
    launch().time
}

/// The scheduling policy of this thread.
pub(super) fn thread_policy() -> libc::c_int {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sched_getscheduler(0) & !libc::SCHED_RESET_ON_FORK }
}

/// The policy for our own threads: the one that the process started with, unless that is real-time.
pub(super) fn normal_policy() -> libc::c_int {
    match launch().policy {
        gentle @ (libc::SCHED_BATCH | libc::SCHED_IDLE) => gentle,
        _ => libc::SCHED_OTHER,
    }
}

/// The cores of the main thread, with those that the process started on. A forked child has only the
/// former, since a server that pins its worker processes means all of their threads.
pub(super) fn process_cores() -> Option<CpuSet> {
    let mut cores = sched_getaffinity(Some(getpid())).ok()?;
    if let Some(first) = launch().cores.filter(|_| launch().process == getpid()) {
        (0..CpuSet::MAX_CPU).filter(|&core| first.is_set(core)).for_each(|core| cores.set(core));
    }
    Some(cores)
}

/// What all threads of the process have used so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ProcessUsage {
    /// This may lag by a few milliseconds for a thread that is running.
    pub(crate) cpu_time: Duration,
    pub(crate) page_faults: u64,
}

impl ProcessUsage {
    pub(crate) fn now() -> Self {
        // SAFETY: `usage` is plain data, and is valid for the call.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, 1000 * time.tv_usec as u32);
        Self {
            cpu_time: time(usage.ru_utime) + time(usage.ru_stime),
            page_faults: (usage.ru_minflt + usage.ru_majflt) as u64,
        }
    }
}

/// Each key and value in a file of `/proc`, up to its first empty line.
fn proc_fields(path: &str) -> impl Iterator<Item = (String, String)> {
    let lines = std::fs::File::open(path).into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(|line| {
        let line = line.ok()?;
        let (key, value) = line.split_once(':')?;
        Some((key.trim().to_owned(), value.trim().to_owned()))
    })
}

/// The value of the first line with this key in a file of `/proc`.
pub(super) fn proc_field(path: &str, key: &str) -> Option<String> {
    proc_fields(path).find(|(own, _)| own == key).map(|(_, value)| value)
}

/// The processor's model name, where the system tells it.
pub(crate) fn cpu_name() -> String {
    proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned())
}

/// The numbers that identify the processor's design. Virtual machines give unlike processors one name.
pub(crate) fn cpu_model() -> String {
    let keys = ["vendor_id", "cpu family", "model", "stepping", "CPU implementer", "CPU part"];
    let wanted = proc_fields("/proc/cpuinfo").filter(|(key, _)| keys.contains(&&**key));
    Vec::from_iter(wanted.map(|(_, value)| value)).join(" ")
}
