//! Catching requests to stop, so that an interrupted command still gives its profile.

use std::process::{Child, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Catches the signals that ask a process to stop. One that is being ignored, as under `nohup`, is not
/// caught, so that a child inherits it as ignored.
pub(crate) fn catch_stops() -> Result<Signals> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let stops = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter();
    Ok(Signals::new(stops.filter(|signal| ignored & (1 << (signal - 1)) == 0))?)
}

/// Starts a thread that answers a request to stop with `last_words`, and then dies of that signal.
pub(crate) fn before_stopping(last_words: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = catch_stops()?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            last_words();
            let _ = emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Waits for `child` to exit, and forwards `SIGHUP` and `SIGTERM` to it meanwhile. Also returns whether
/// this process was asked to stop.
pub(crate) fn wait_for(mut child: Child, signals: &mut Signals) -> Result<(ExitStatus, bool)> {
    signals.add_signal(SIGCHLD)?;
    let mut was_interrupted = false;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok((
                status,
                was_interrupted || signals.pending().any(|signal| signal != SIGCHLD),
            ));
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
            was_interrupted = true;
            // `SIGINT` and `SIGQUIT` are not forwarded, because the terminal sends them to the child too.
            if let Some(signal @ (Signal::HUP | Signal::TERM)) = Signal::from_named_raw(signal) {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
