//! `record`: profiling another program.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use stagelight::Profile;

use crate::arguments::Record;
use crate::{files, say};

/// Waits for `child` through any signal that asks to stop, to keep what it has saved.
fn outlive(mut child: Child) -> Result<ExitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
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
    // Beside the output, so that a folder that cannot be written is noticed before the program runs.
    let output = std::path::absolute(&arguments.output)?;
    let beside = output.parent().filter(|_| {
        output.metadata().map_or(true, |existing| existing.is_file() || existing.is_dir())
    });
    let folder = tempfile::Builder::new()
        .prefix(".stagelight")
        .tempdir_in(beside.map_or_else(std::env::temp_dir, Into::into));
    let folder = folder.map_err(|error| error.kind()).and_then(|folder| {
        if output.is_dir() { Err(std::io::ErrorKind::IsADirectory) } else { Ok(folder) }
    });
    let folder = folder
        .map_err(std::io::Error::from)
        .with_context(|| format!("cannot write {}", arguments.output.display()))?;

    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command
        .args(&arguments.command[1..])
        .env("STAGELIGHT", "1")
        .env("STAGELIGHT_OUT", folder.path().join("%p.json"));
    command.env("STAGELIGHT_REPORT", std::env::var_os("STAGELIGHT_REPORT").unwrap_or("off".into()));
    let status =
        outlive(command.spawn().with_context(|| format!("cannot run {}", program.display()))?)?;

    let mut paths = Vec::from_iter(folder.path().read_dir()?.flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    let mut profiles = paths.iter().map(|path| files::load(path)).collect::<Result<Vec<_>>>()?;
    profiles.retain(|profile| !profile.is_empty());
    if profiles.is_empty() {
        say(format_args!(
            "nothing was profiled, so nothing was saved: {} ran no Stagelight pipeline and no span",
            program.display()
        ));
    } else {
        let (processes, profile) = (profiles.len(), Profile::merge(profiles));
        files::write(Some(&arguments.output), |file| profile.write_json(file))?;
        let (name, whose) = (
            arguments.output.display(),
            if processes == 1 { String::new() } else { format!(" from {processes} processes") },
        );
        say(format_args!("saved {name}{whose}; see it with `stagelight report {name}`"));
    }
    // As a shell reports it.
    Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
}
