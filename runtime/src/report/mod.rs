//! The text report: a pure function of a [`Profile`].

mod funcs;
mod options;
pub(crate) mod phrases;
mod pipeline;
mod spans;

use std::fmt::Write as _;
use std::io;
use std::time::Duration;

pub use options::{Options, Sort, UnknownSort};

use crate::profile::Profile;
use crate::text::{DIM, counted, plain_text, units};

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
