//! `record`: profiling another program.

mod inbox;

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Error, Result, anyhow, bail};
use signal_hook::consts::SIGINT;
use stagelight::Profile;
use stagelight::internal::is_stream;
use stagelight::report::Options;

use self::inbox::Inbox;
use crate::arguments::Record;
use crate::sources::{self, Input};
use crate::{files, say, signals};

pub(crate) fn record(arguments: &Record) -> Result<ExitCode> {
    let output = &arguments.output;
    files::check_writable(output)?;
    let mut inbox = Inbox::for_output(output).map_err(|error| set_aside(output, error))?;
    let (status, was_interrupted) = run_program(arguments, &inbox)?;

    let failures = inbox.failures();
    let saved = save(&mut inbox, output).map_err(|error| set_aside(output, error))?;
    let is_saved = saved.is_some();
    if let Some(profile) = saved.filter(|_| was_interrupted || status.signal() == Some(SIGINT)) {
        let _ = write!(anstream::stderr(), "{}", profile.styled_text(&Options::default()));
    }
    if let Some(cause) = failures.first() {
        let lost = match failures.len() {
            1 => "a process could not save its profile".into(),
            count => format!("{count} processes could not save their profiles"),
        };
        if is_saved {
            bail!("{} is incomplete, because {lost}: {cause}", output.display());
        }
        return Err(set_aside(output, anyhow!("nothing was saved, because {lost}: {cause}")));
    }
    if !is_saved {
        // A program built with an older library does not report its failure, so look for a cause.
        let space = inbox.check_space().context("nothing could be saved");
        space.map_err(|error| set_aside(output, error))?;
        explain_empty_recording(arguments, status);
    }
    // Like a shell, report death by a signal as 128 plus the signal's number.
    Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
}

/// Returns how the program ended, and whether this process was asked to stop meanwhile.
fn run_program(arguments: &Record, inbox: &Inbox) -> Result<(ExitStatus, bool)> {
    let program = &arguments.command[0];
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]).env("STAGELIGHT", "1");
    command.env("STAGELIGHT_REPORT", std::env::var_os("STAGELIGHT_REPORT").unwrap_or("off".into()));
    inbox.receive_from(&mut command);
    // Signals are caught before the program starts. Otherwise an early one would end this process and
    // leave the program running.
    let mut signals = signals::catch_stops()?;
    let child = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
    signals::wait_for(child, &mut signals)
}

/// Merges the profiles in `inbox` into `output`, and returns their sum if there were any. The inbox stays on
/// the disk if it holds anything that did not reach `output`.
fn save(inbox: &mut Inbox, output: &Path) -> Result<Option<Profile>> {
    let mut inputs = Vec::new();
    let mut has_unreadable = false;
    for path in inbox.profiles()? {
        match Input::load(&path) {
            Ok(input) if input.profile.is_empty() => {}
            Ok(input) => inputs.push(input),
            Err(error) => {
                has_unreadable = true;
                say(format_args!("one process is left out: {error:#}"));
            }
        }
    }
    if inputs.is_empty() {
        if has_unreadable {
            bail!("nothing was saved, because no profile could be read; {}", inbox.keep());
        }
        return Ok(None);
    }
    let sum = write_sum(inputs, output).map_err(|error| anyhow!("{error:#}; {}", inbox.keep()))?;
    if has_unreadable {
        say(format_args!("{}", inbox.keep()));
    }
    Ok(Some(sum))
}

fn write_sum(inputs: Vec<Input>, output: &Path) -> Result<Profile> {
    let profiles = sources::without_repeats(inputs)?;
    let whose = match profiles.len() {
        1 => String::new(),
        processes => format!(" from {processes} processes"),
    };
    let sum = Profile::merge(profiles);
    files::write(Some(output), |file| sum.write_json(file))?;
    let name = output.display();
    say(format_args!("saved {name}{whose}; see it with `stagelight report {name}`"));
    Ok(sum)
}

fn explain_empty_recording(arguments: &Record, status: ExitStatus) {
    let why = match status.signal() {
        Some(signal) => format!("was killed by signal {signal} before it saved a profile"),
        None => "ran no Stagelight pipeline and no span".into(),
    };
    say(format_args!("nothing was saved: {} {why}", arguments.command[0].display()));
    if holds_earlier_contents(&arguments.output) {
        say(format_args!("{} is from before this recording", arguments.output.display()));
    }
}

fn holds_earlier_contents(output: &Path) -> bool {
    !is_stream(output) && output.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// Renames the file that a failed recording should have replaced, so that no later command mistakes it
/// for the new recording. Returns `error`, with what became of the file.
fn set_aside(output: &Path, error: Error) -> Error {
    if !holds_earlier_contents(output) {
        return error;
    }
    // A symbolic link stays, so that the next recording goes to the same place.
    let target = output.canonicalize().ok().filter(|_| output.is_symlink());
    let file = target.as_deref().unwrap_or(output);
    let stale = file.with_added_extension("stale");
    let fate = match std::fs::rename(file, &stale) {
        Ok(()) => format!("is now {}", stale.display()),
        Err(_) => "could not be renamed, so do not take it for this recording".into(),
    };
    anyhow!("{error:#}; the earlier {} {fate}", output.display())
}
