//! Staying alive until the recorded program exits, so that an interrupted recording is still saved.

use std::process::{Child, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Catches `SIGCHLD` and the signals that ask a process to stop. A signal that is being ignored, as
/// under `nohup`, is not caught, so that the program inherits it as ignored.
pub(super) fn catch() -> Result<Signals> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let stops = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter();
    Ok(Signals::new(stops.filter(|signal| ignored & (1 << (signal - 1)) == 0).chain([SIGCHLD]))?)
}

/// Waits for `child` to exit, and forwards `SIGHUP` and `SIGTERM` to it meanwhile.
pub(super) fn wait_for(mut child: Child, signals: &mut Signals) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // `SIGINT` and `SIGQUIT` are not forwarded, because the terminal sends them to the child too.
        let forwarded = signals.wait().filter(|signal| [SIGHUP, SIGTERM].contains(signal));
        for signal in forwarded.filter_map(Signal::from_named_raw) {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}
