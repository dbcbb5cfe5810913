//! The `stagelight` command.

mod arguments;
mod compare;
mod diff;
mod export;
mod files;
mod html;
mod record;
mod report;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use arguments::Command;
use clap::Parser;
use stagelight::Profile;

/// The status of any error, usage errors included. A failed gate has another.
const ERROR: u8 = 2;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::List => run::list(),
        Command::Run(arguments) => run::run(&arguments),
        Command::Record(arguments) => record::record(&arguments),
        Command::Report(arguments) => report::report(&arguments),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Merge(arguments) => merge(&arguments),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{}", stagelight::report::plain_text(&format!("{error:#}"))));
        ExitCode::from(ERROR)
    })
}

/// A message on standard error, which may be closed.
fn say(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "stagelight: {message}");
}

fn merge(arguments: &arguments::Merge) -> Result<ExitCode> {
    let profiles =
        arguments.files.iter().map(|path| files::load(path)).collect::<Result<Vec<_>>>()?;
    let merged = Profile::merge(profiles);
    files::write(Some(&arguments.output), |file| merged.write_json(file))?;
    Ok(ExitCode::SUCCESS)
}
