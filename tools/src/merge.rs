//! `merge`: several profiles as one.

use std::process::ExitCode;

use anyhow::Result;
use stagelight::Profile;

use crate::arguments::Merge;
use crate::files;
use crate::sources::{self, Input};

pub(crate) fn merge(arguments: &Merge) -> Result<ExitCode> {
    let inputs = arguments.files.iter().map(|path| Input::load(path)).collect::<Result<_>>()?;
    let merged = Profile::merge(sources::without_repeats(inputs)?);
    files::write(Some(&arguments.output), |file| merged.write_json(file))?;
    Ok(ExitCode::SUCCESS)
}
