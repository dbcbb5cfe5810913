//! The text report: a pure function of a [`Profile`].

mod funcs;
mod pipeline;
mod spans;
mod table;
mod text;
mod tree;
pub mod units;

use std::fmt::Write as _;
use std::io;
use std::str::FromStr;
use std::time::Duration;

pub use text::plain_text;
use text::{DIM, counted};
pub use tree::depth_first;

use crate::Profile;

/// The order of a pipeline's funcs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    /// Nested as scheduled.
    #[default]
    Tree,
    /// The slowest first.
    Time,
    /// By name.
    Name,
}

/// A word that names no [`Sort`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the order must be tree, time or name")]
pub struct UnknownSort;

impl FromStr for Sort {
    type Err = UnknownSort;

    fn from_str(word: &str) -> Result<Self, UnknownSort> {
        match word.trim().to_lowercase().as_str() {
            "tree" => Ok(Self::Tree),
            "time" => Ok(Self::Time),
            "name" => Ok(Self::Name),
            _ => Err(UnknownSort),
        }
    }
}

/// What a text report shows. The default is the report at exit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The order of funcs.
    pub sort: Sort,
    /// How many pipelines get a table of funcs; the others get a line, or are summed up.
    pub pipelines: usize,
    /// How many funcs of a pipeline, and names of spans, are shown; the costliest are chosen.
    pub rows: usize,
    /// Show each func's type, shape, schedule, storage, inputs and counters, and the loop nest.
    pub details: bool,
    /// Show the statistics of spans by name.
    pub span_statistics: bool,
    /// List the timeline's spans in order.
    pub span_sequence: bool,
    /// Give those two parts again for each run, that is, each span without a parent.
    pub per_run: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            sort: Sort::Tree,
            pipelines: 5,
            rows: 50,
            details: false,
            span_statistics: true,
            span_sequence: false,
            per_run: false,
        }
    }
}

/// Pipelines that get one line, after those with a table.
const BRIEF_PIPELINES: usize = 15;

impl Profile {
    /// Writes the text report, without colour.
    pub fn write_text(&self, mut writer: impl io::Write, options: &Options) -> io::Result<()> {
        let styled = self.styled_text(options);
        writer.write_all(anstream::adapter::strip_str(&styled).to_string().as_bytes())
    }

    /// The text report with ANSI colours.
    pub fn styled_text(&self, options: &Options) -> String {
        let mut out = String::new();
        // Writing to a `String` cannot fail.
        let _ = self.render(&mut out, options);
        out
    }

    /// Where it was recorded, on one line of plain text.
    pub fn describe_machines(&self) -> String {
        let machines = self.machines.iter().map(|machine| {
            format!("{}, {}", plain_text(&machine.cpu), counted(machine.threads as u64, "core"))
        });
        machines.collect::<Vec<_>>().join("; ")
    }

    fn render(&self, out: &mut String, options: &Options) -> std::fmt::Result {
        if self.is_empty() {
            return writeln!(out, "stagelight: nothing was profiled");
        }
        writeln!(out, "{DIM}stagelight report · {}{DIM:#}", self.describe_machines())?;

        let (full, rest) = self.pipelines.split_at(options.pipelines.min(self.pipelines.len()));
        for stats in full {
            let shares_name =
                self.pipelines.iter().filter(|other| other.name == stats.name).nth(1).is_some();
            pipeline::render(out, stats, shares_name, options)?;
        }
        let (brief, summed) = rest.split_at(BRIEF_PIPELINES.min(rest.len()));
        pipeline::render_brief(out, brief)?;
        if !summed.is_empty() {
            let pipelines = summed
                .iter()
                .map(|stats| stats.folded_pipelines.max(1))
                .fold(0, u64::saturating_add);
            let runs = summed.iter().map(|stats| stats.runs).fold(0, u64::saturating_add);
            let time = units::time(summed.iter().map(|stats| stats.time).sum::<Duration>());
            writeln!(
                out,
                "  and {}: {time} in {}",
                counted(pipelines, "more pipeline"),
                counted(runs, "run")
            )?;
        }
        spans::render(out, &self.spans, options)
    }
}
