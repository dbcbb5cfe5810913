//! `record`: profiling another program.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use stagelight::Profile;
use stagelight::internal::is_stream;

use crate::arguments::Record;
use crate::{files, say};

/// Catches the signals that ask to stop. One that is ignored, as under `nohup`, is left so, for the
/// program to inherit.
fn catch_signals() -> Result<Signals> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    let stops = [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter();
    Ok(Signals::new(stops.filter(|signal| ignored & (1 << (signal - 1)) == 0).chain([SIGCHLD]))?)
}

/// Waits for `child` through any signal that asks to stop, to keep what it has saved.
fn outlive(mut child: Child, signals: &mut Signals) -> Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal sends its own keys to the child too.
        let passed_on = signals.wait().filter(|signal| [SIGHUP, SIGTERM].contains(signal));
        for signal in passed_on.filter_map(Signal::from_named_raw) {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

pub(crate) fn record(arguments: &Record) -> Result<ExitCode> {
    files::check_writable(&arguments.output)?;
    let output = std::path::absolute(&arguments.output)?;
    let beside = output.parent().filter(|_| !is_stream(&output));
    let mut folder = tempfile::Builder::new()
        .prefix(".stagelight")
        .tempdir_in(beside.map_or_else(std::env::temp_dir, Into::into))?;

    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command
        .args(&arguments.command[1..])
        .env("STAGELIGHT", "1")
        .env("STAGELIGHT_OUT", folder.path().join("%p.json"));
    command.env("STAGELIGHT_REPORT", std::env::var_os("STAGELIGHT_REPORT").unwrap_or("off".into()));
    // First, or an early signal would end this process and leave the program running.
    let mut signals = catch_signals()?;
    let child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    let status = outlive(child, &mut signals)?;

    // From here on the folder is the only copy of the recording, until the output has all of it.
    folder.disable_cleanup(true);
    let kept = format!("what was recorded is kept in {}", folder.path().display());
    let (profiles, unreadable) = gather(folder.path())?;
    if !profiles.is_empty() {
        save(profiles, &arguments.output).map_err(|error| anyhow!("{error:#}; {kept}"))?;
    } else if unreadable == 0 {
        let why = match status.signal() {
            Some(signal) => format!("was killed by signal {signal} before it saved a profile"),
            None => "ran no Stagelight pipeline and no span".into(),
        };
        say(format_args!("nothing was saved: {} {why}", program.display()));
    }
    if unreadable == 0 {
        folder.disable_cleanup(false);
    } else {
        say(format_args!("{kept}"));
    }
    // As a shell reports it.
    Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
}

/// The profiles in `folder` that hold anything, and the number of files that could not be read.
fn gather(folder: &Path) -> Result<(Vec<Profile>, usize)> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    let (mut profiles, mut unreadable) = (Vec::new(), 0);
    for path in paths {
        match files::load(&path) {
            Ok(profile) if profile.is_empty() => {}
            Ok(profile) => profiles.push(profile),
            Err(error) => {
                unreadable += 1;
                say(format_args!("one process is left out: {error:#}"));
            }
        }
    }
    Ok((profiles, unreadable))
}

fn save(profiles: Vec<Profile>, output: &Path) -> Result<()> {
    let (processes, profile) = (profiles.len(), Profile::merge(profiles));
    files::write(Some(output), |file| profile.write_json(file))?;
    let name = output.display();
    let whose = if processes == 1 { String::new() } else { format!(" from {processes} processes") };
    say(format_args!("saved {name}{whose}; see it with `stagelight report {name}`"));
    Ok(())
}
