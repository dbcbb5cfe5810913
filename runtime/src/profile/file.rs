//! The profile file: JSON with a format version.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::error::Category;

use super::{PipelineStats, Profile, SizeStats, Spans};
use crate::os::write_file;

/// The version of the files that this release writes, and the newest that it reads.
const FORMAT_VERSION: u32 = 2;

const MAX_FILE_BYTES: u64 = 1 << 31;

/// Why a profile could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The file could not be read at all.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is larger than any profile should be.
    #[error("it is larger than the limit of 2 GiB; record it with a smaller timeline")]
    TooLarge,
    /// The file ends too early.
    #[error("it is empty or cut short; copy it again, or record it again")]
    Truncated,
    /// The file is something else.
    #[error("it is not a Stagelight profile ({0}); record one with STAGELIGHT_OUT=FILE")]
    Foreign(String),
    /// The file comes from a later release.
    #[error(
        "it has format version {0}, and this release reads up to {FORMAT_VERSION}; upgrade Stagelight"
    )]
    Newer(u64),
    /// The file is a profile, but no profiler could have written it.
    #[error("it is damaged: {0}; record it again")]
    Inconsistent(String),
}

impl Profile {
    /// Writes the profile as JSON.
    pub fn write_json(&self, writer: impl Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Versioned<'a> {
            format_version: u32,
            #[serde(flatten)]
            profile: &'a Profile,
        }
        let mut writer = io::BufWriter::new(writer);
        serde_json::to_writer(
            &mut writer,
            &Versioned { format_version: FORMAT_VERSION, profile: self },
        )?;
        writer.write_all(b"\n")?;
        writer.flush()
    }

    /// Saves the profile as JSON. On an error, an older file at `path` is unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        write_file(path.as_ref(), |file| self.write_json(file))
    }

    /// Reads a saved profile.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let file = File::open(path)?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        // Editors save text with a byte order mark, or as UTF-16.
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
        let mut json = Vec::new();
        if text.take(MAX_FILE_BYTES + 1).read_to_end(&mut json)? as u64 > MAX_FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        Self::from_json(&json)
    }

    /// Reads a profile from JSON in UTF-8. The derived figures are worked out again from the raw sums.
    pub fn from_json(json: &[u8]) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object")]
        struct Header {
            format_version: u64,
        }
        let header: Header =
            serde_json::from_slice(json).map_err(|error| match error.classify() {
                Category::Eof => ReadError::Truncated,
                _ => ReadError::Foreign(error.to_string()),
            })?;
        match header.format_version {
            0 => return Err(ReadError::Foreign("there is no format version 0".into())),
            version if version > FORMAT_VERSION.into() => return Err(ReadError::Newer(version)),
            _ => {}
        }
        let mut profile: Self = serde_json::from_slice(json)
            .map_err(|error| ReadError::Inconsistent(error.to_string()))?;
        for pipeline in &mut profile.pipelines {
            if header.format_version == 1 {
                upgrade_from_version_1(pipeline);
            }
            check_pipeline(pipeline).map_err(|fault| {
                ReadError::Inconsistent(format!("in pipeline {:?}, {fault}", pipeline.name))
            })?;
        }
        check_spans(&profile.spans).map_err(|fault| ReadError::Inconsistent(fault.into()))?;
        require(profile.is_empty() || !profile.machines.is_empty(), "it names no machine")
            .map_err(|fault| ReadError::Inconsistent(fault.into()))?;
        profile.derive();
        Ok(profile)
    }
}

/// Version 1 kept run times for all sizes together. Whatever else it lacks is read as not measured.
fn upgrade_from_version_1(pipeline: &mut PipelineStats) {
    let all = SizeStats {
        latency: std::mem::take(&mut pipeline.latency),
        slowest_runs: std::mem::take(&mut pipeline.slowest_runs),
        ..SizeStats::default()
    };
    pipeline.sizes = Vec::from_iter((all.runs() > 0).then_some(all));
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}

fn check_pipeline(pipeline: &PipelineStats) -> Result<(), &'static str> {
    let PipelineStats { funcs, stages, sizes, .. } = pipeline;
    let parents_come_first = funcs
        .iter()
        .enumerate()
        .all(|(index, func)| func.parent.is_none_or(|parent| parent < index));
    require(parents_come_first, "a func's parent is missing, comes after it, or makes a cycle")?;
    let roots = (0..funcs.len()).filter(|&index| funcs[index].parent.is_none());
    require(
        roots.eq(stages.iter().map(|stage| stage.func)),
        "the stages are not the funcs without a parent",
    )?;
    require(
        pipeline.clocked_time() == pipeline.time,
        "the stages' times do not add up to the total",
    )?;
    require(
        sizes.iter().map(SizeStats::runs).fold(0, u64::saturating_add) == pipeline.runs,
        "the histogram does not hold the number of runs",
    )?;
    require(
        sizes.is_sorted_by(|a, b| a.own_class() < b.own_class())
            && sizes.iter().all(|class| [0, stages.len()].contains(&class.stage_ns.len())),
        "the sizes are out of order, or do not have a time for each stage",
    )?;
    let mut samples =
        stages.iter().flat_map(|it| [&it.samples, &it.failed.samples, &it.unfinished.samples]);
    require(samples.all(|it| it.are_sound(funcs.len())), "a stage's samples do not add up")?;
    let slow_runs = sizes.iter().flat_map(|class| &class.slowest_runs);
    let in_slow_runs = slow_runs.flat_map(|run| &run.stages).map(|stage| stage.func);
    let in_nest = pipeline.loop_nest.iter().filter_map(|line| line.func);
    require(
        in_slow_runs.chain(in_nest).all(|func| func < funcs.len()),
        "a slow run or the loop nest names a missing func",
    )
}

fn check_spans(spans: &Spans) -> Result<(), &'static str> {
    spans.timeline.iter().try_for_each(|span| {
        let stats =
            spans.statistics.get(span.name).ok_or("a span has a name that is not listed")?;
        require(span.thread < spans.threads.len(), "a span is on a thread that is not listed")?;
        let listed = span.measurements.iter().all(|one| one.name < stats.measurements.len());
        require(listed, "a span has a measurement that is not listed")
    })
}
