//! `record`: profiling another program.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGQUIT};
use stagelight::Profile;

use crate::arguments::Record;
use crate::{files, say};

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

    // Ctrl-C reaches the program too. Outlive it, to keep what it has saved.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command
        .args(&arguments.command[1..])
        .env("STAGELIGHT", "1")
        .env("STAGELIGHT_OUT", folder.path().join("%p.json"));
    command.env("STAGELIGHT_REPORT", std::env::var_os("STAGELIGHT_REPORT").unwrap_or("off".into()));
    let status = command.status().with_context(|| format!("cannot run {}", program.display()))?;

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
