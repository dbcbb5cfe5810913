//! `merge`: several profiles as one.

use std::process::ExitCode;

use anyhow::Result;
use stagelight::Profile;

use crate::arguments::Merge;
use crate::files;

pub(crate) fn merge(arguments: &Merge) -> Result<ExitCode> {
    let profiles =
        arguments.files.iter().map(|path| files::load(path)).collect::<Result<Vec<_>>>()?;
    let merged = Profile::merge(profiles);
    files::write(Some(&arguments.output), |file| merged.write_json(file))?;
    Ok(ExitCode::SUCCESS)
}
