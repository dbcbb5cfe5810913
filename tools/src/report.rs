//! `report`: a saved profile in any format.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anstream::adapter::strip_str;
use anyhow::{Result, ensure};
use stagelight::report::Options;
use stagelight::{Profile, Settings};

use crate::arguments::{Format, Report};
use crate::{export, files, html, roofline, say};

pub(crate) fn report(arguments: &Report) -> Result<ExitCode> {
    let output = arguments.output.as_deref();
    let is_input = |output: &Path| {
        output
            .canonicalize()
            .is_ok_and(|output| arguments.file.canonicalize().is_ok_and(|input| input == output))
    };
    ensure!(
        !output.is_some_and(is_input),
        "the report would replace the profile that it is made from: choose another -o"
    );
    let mut profile = files::load(&arguments.file)?;
    if let Some(name) = &arguments.pipeline {
        keep_pipeline(&mut profile, name)?;
    }
    let format = arguments.format.or(output.map(format_of)).unwrap_or(Format::Text);
    let is_export = !matches!(format, Format::Text | Format::Html);
    ensure!(!(arguments.roofline && is_export), "--roofline is for text or HTML: leave it out");
    let ceilings = if arguments.roofline { roofline::ceilings_for(&profile)? } else { None };
    if is_export {
        export::add_set_aside_runs(&mut profile);
    }
    match format {
        Format::Text => {
            let options = options(arguments);
            let mut text = profile.styled_text(&options);
            if arguments.roofline {
                text += &roofline::text(&profile, ceilings.as_ref(), &options)?;
            }
            match output {
                None => files::print_styled(&text)?,
                Some(_) => files::write(output, |out| write!(out, "{}", strip_str(&text)))?,
            }
        }
        Format::Html => {
            if arguments.roofline && ceilings.is_none() {
                say(format_args!("{}", roofline::FOREIGN));
            }
            files::write(output, |out| html::write(&profile, ceilings.as_ref(), out))?
        }
        Format::Chrome => files::write(output, |out| export::chrome::write(&profile, out))?,
        Format::Folded => files::write(output, |out| export::folded::write(&profile, out))?,
        Format::Pprof => {
            ensure!(
                output.is_some() || !std::io::stdout().is_terminal(),
                "pprof is a binary format: give a file with -o"
            );
            files::write(output, |out| export::pprof::write(&profile, out))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn format_of(path: &Path) -> Format {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("html" | "htm") => Format::Html,
        Some("json") => Format::Chrome,
        Some("pprof" | "pb" | "gz") => Format::Pprof,
        Some("folded") => Format::Folded,
        _ => Format::Text,
    }
}

fn keep_pipeline(profile: &mut Profile, wanted: &str) -> Result<()> {
    let mut names: Vec<String> =
        profile.pipelines.iter().map(|pipeline| format!("{:?}", pipeline.name)).collect();
    names.dedup();
    names.truncate(20);
    // Letter case and spaces matter only if they tell two names apart.
    let is_exact = profile.pipeline(wanted).is_some();
    let loosely = |name: &str| name.trim().to_lowercase();
    profile.pipelines.retain(|pipeline| {
        if is_exact { pipeline.name == wanted } else { loosely(&pipeline.name) == loosely(wanted) }
    });
    ensure!(
        !profile.pipelines.is_empty(),
        "there is no pipeline {wanted:?}; the profile has [{}]",
        names.join(", ")
    );
    Ok(())
}

fn options(arguments: &Report) -> Options {
    let mut settings = Settings::default();
    settings.read_environment().iter().for_each(|error| say(format_args!("{error}")));
    let usual = Options::default();
    let top = arguments.top.map(|top| top as usize);
    Options {
        sort: arguments.sort.unwrap_or(settings.sort),
        pipelines: top.unwrap_or(usual.pipelines),
        rows: top.unwrap_or(usual.rows),
        details: arguments.details,
        span_sequence: arguments.spans,
        per_run: arguments.per_run,
        ..usual
    }
}
