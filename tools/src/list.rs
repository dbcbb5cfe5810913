//! `list`: the built-in pipelines.

use std::process::ExitCode;

use anyhow::Result;
use stagelight_pipelines::{APPS, App};

use crate::files;

pub(crate) fn list() -> Result<ExitCode> {
    let line = |app: &App| {
        format!(
            "{:<17}{:>9}  {}\n",
            app.name,
            format!("{}x{}", app.size[0], app.size[1]),
            app.about
        )
    };
    files::print_styled(&APPS.iter().map(line).collect::<String>())?;
    Ok(ExitCode::SUCCESS)
}
