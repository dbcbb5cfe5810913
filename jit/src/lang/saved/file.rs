//! A schedule as a file of JSON.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::PipelineSchedule;
use crate::{Error, ErrorKind, limits};

const FORMAT: &str = "stagelight-schedule";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<S> {
    format: String,
    version: u32,
    schedule: S,
}

impl PipelineSchedule {
    /// The text that [`save`](Self::save) writes.
    pub fn to_json(&self) -> String {
        let file = File { format: FORMAT.into(), version: VERSION, schedule: self };
        serde_json::to_string_pretty(&file).expect("it is plain data") + "\n"
    }

    /// Reads what [`to_json`](Self::to_json) gave, in this release or an earlier one.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        parse(text, "schedule")
    }

    /// Writes the schedule to a file. After an error, any file that was there is as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        stagelight::internal::write_file(path, |out| out.write_all(self.to_json().as_bytes()))
            .map_err(|error| {
                let cause = format!("the schedule cannot be saved there ({error})");
                ErrorKind::File.of(&path.display().to_string(), cause, "choose another path")
            })
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (name, mut text) = (path.as_ref().display().to_string(), String::new());
        let file =
            std::fs::File::open(path).map(|file| file.take(limits::SCHEDULE_BYTES as u64 + 1));
        file.and_then(|mut file| file.read_to_string(&mut text)).map_err(|error| {
            ErrorKind::File.of(
                &name,
                format!("it cannot be read ({error})"),
                "give the path of a saved schedule",
            )
        })?;
        parse(&text, &name)
    }
}

fn parse(text: &str, subject: &str) -> Result<PipelineSchedule, Error> {
    if text.len() > limits::SCHEDULE_BYTES {
        let cause = format!("it is larger than {} MiB", limits::SCHEDULE_BYTES >> 20);
        return Err(ErrorKind::Limit.of(subject, cause, "give a saved schedule"));
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error: serde_json::Error| {
        ErrorKind::File.of(
            subject,
            format!("it is damaged, or is not a schedule ({error})"),
            "save it again",
        )
    };
    let File::<Option<serde::de::IgnoredAny>> { format, version, .. } =
        serde_json::from_str(text).map_err(damaged)?;
    if format != FORMAT {
        return Err(ErrorKind::File.of(
            subject,
            format!("its format is `{format}`"),
            "give a saved schedule",
        ));
    }
    if version != VERSION {
        let cause = format!("it has version {version}, and this release reads version {VERSION}");
        return Err(ErrorKind::File.of(subject, cause, "upgrade Stagelight"));
    }
    serde_json::from_str(text).map(|file: File<_>| file.schedule).map_err(damaged)
}
