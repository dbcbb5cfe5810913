//! Hosts that restrict how threads are scheduled.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use stagelight_tests::process::threads;
use stagelight_tests::simulated::nested;

use crate::run_until_sampled;

fn pin_this_thread() {
    let mut one = CpuSet::new();
    one.set(sched_getcpu());
    sched_setaffinity(None, &one).unwrap();
}

/// The filter is like systemd's `SystemCallFilter=~@resources`.
pub(crate) fn under_a_filter_that_kills() {
    // A pinned caller is what would make our threads change their own cores.
    pin_this_thread();
    let step =
        |code: u32, k: u32, skip| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for call in [
        libc::SYS_sched_setattr,
        libc::SYS_sched_setaffinity,
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setparam,
        libc::SYS_setpriority,
    ] {
        program.push(step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1));
        program.push(step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0));
    }
    program.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the filter and its program are valid for the call.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) }, 0);
    run_until_sampled();
}

pub(crate) fn first_caller_is_pinned_and_real_time() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let allowed = sched_getaffinity(None).unwrap();
    pin_this_thread();
    // SAFETY: the priority is valid for the call. Without the privilege it fails, and only pinning is tested.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 })
    };
    run_until_sampled();
    assert_eq!(stagelight::snapshot().machines[0].threads, cores);
    let ours = threads("stagelight", "Pid:");
    assert!(!ours.is_empty());
    for id in ours.iter().map(|id| id.parse().unwrap()) {
        assert_eq!(sched_getaffinity(rustix::process::Pid::from_raw(id)).unwrap(), allowed);
        // SAFETY: the call takes no pointer.
        assert_ne!(unsafe { libc::sched_getscheduler(id) }, libc::SCHED_FIFO);
    }

    // This ordinary thread shares the core, and is often stopped while it holds a buffer's lock.
    std::thread::spawn(|| {
        // SAFETY: all zeros is a valid priority.
        unsafe { libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed()) };
        let (pipeline, ..) = nested("ordinary");
        loop {
            drop(pipeline.start());
        }
    });
    for _ in 0..200 {
        std::thread::sleep(std::time::Duration::from_micros(300));
        stagelight::snapshot();
    }
}
