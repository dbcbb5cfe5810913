//! What the programs that play a host share.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use crate::footprint;

/// A field of the status of each thread whose name starts with `name`.
pub fn threads(name: &str, field: &str) -> Vec<String> {
    let statuses = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("status")).ok());
    let ours = statuses.filter(|status| status.starts_with(&format!("Name:\t{name}")));
    ours.filter_map(|status| {
        Some(status.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned())
    })
    .collect()
}

/// Waits for something that should take about a second, however busy the machine is.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Does `round` until the heap has warmed up, and then ten times as often without growing.
pub fn levels_off(warm_up: usize, limit: usize, mut round: impl FnMut(usize)) {
    (0..warm_up).for_each(&mut round);
    let before = footprint();
    (warm_up..10 * warm_up).for_each(round);
    let after = footprint();
    assert!(after.0 < before.0 + limit && after.1 < before.1 + 50, "{before:?} grew to {after:?}");
}

/// Runs `child` in a forked process, which must end well within a minute.
pub fn fork(child: impl FnOnce()) {
    // SAFETY: the child runs `child` and exits.
    match unsafe { libc::fork() } {
        0 => {
            // SAFETY: this only sets a timer, which ends a child that is stuck.
            unsafe { libc::alarm(60) };
            child();
            std::process::exit(0);
        }
        id => {
            let mut status = 0;
            // SAFETY: `status` is valid for the call.
            assert_eq!((unsafe { libc::waitpid(id, &mut status, 0) }, status), (id, 0));
        }
    }
}
