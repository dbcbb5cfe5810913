//! The `stagelight` command.

mod arguments;
mod compare;
mod diff;
mod export;
mod files;
#[cfg(test)]
mod fuzz;
mod html;
mod jpeg;
mod labels;
mod list;
mod merge;
mod picture;
mod record;
mod report;
mod roofline;
mod run;
mod signals;
mod sources;
mod subject;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use arguments::Command;
use clap::Parser;
use stagelight::internal::plain_text;

/// The exit status for any error, including a mistake in the arguments.
const ERROR: u8 = 2;

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::List => list::list(),
        Command::Run(arguments) => run::run(&arguments),
        Command::Tune(arguments) => tune::tune(&arguments),
        Command::Record(arguments) => record::record(&arguments),
        Command::Report(arguments) => report::report(&arguments),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Merge(arguments) => merge::merge(&arguments),
    };
    result.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(ERROR)
    })
}

/// Prints a message on standard error, unless that is closed. Control characters are escaped, because
/// the message may quote a file.
fn say(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "stagelight: {}", plain_text(&message.to_string()));
}
