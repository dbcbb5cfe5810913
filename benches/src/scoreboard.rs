//! The command line of a benchmark, and its results against their targets.

use std::ops::RangeInclusive;
use std::process::ExitCode;

use clap::Parser;

use crate::timing::Estimate;

/// Runs a benchmark and prints a table against its targets.
#[derive(Debug, Parser)]
struct Arguments {
    /// Run only the rows whose names contain one of these
    only: Vec<String>,
    /// Exit with 1 if a target is missed by its whole 95% interval
    #[arg(long)]
    check: bool,
    /// Paired rounds for each timing
    #[arg(long, default_value_t = 31)]
    rounds: usize,
    /// Compare only on these instruction sets: host, avx2 or sse41 [default: all]
    #[arg(long)]
    target: Vec<String>,
    /// Ignored; `cargo bench` passes it to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

/// Compares figures with their targets, and prints all the verdicts when the benchmark ends.
#[derive(Debug)]
pub struct Scoreboard {
    arguments: Arguments,
    verdicts: Vec<String>,
    missed: bool,
}

impl Scoreboard {
    /// Reads the command line.
    pub fn from_arguments() -> Self {
        Self { arguments: Arguments::parse(), verdicts: Vec::new(), missed: false }
    }

    /// Whether the row `name` was asked for.
    pub fn wants(&self, name: &str) -> bool {
        self.arguments.only.is_empty() || self.arguments.only.iter().any(|part| name.contains(part))
    }

    /// Whether the instruction set `name` was asked for.
    pub fn wants_target(&self, name: &str) -> bool {
        self.arguments.target.is_empty() || self.arguments.target.iter().any(|own| own == name)
    }

    /// How many rounds to time.
    pub fn rounds(&self) -> usize {
        self.arguments.rounds.max(1)
    }

    /// Judges a figure that should lie in `target`, which `what` puts in words.
    pub fn judge(
        &mut self,
        what: &str,
        figure: Estimate,
        target: RangeInclusive<f64>,
        show: impl Fn(f64) -> String,
    ) {
        let is_missed = figure.high < *target.start() || figure.low > *target.end();
        let verdict = if is_missed {
            "MISSED"
        } else if target.contains(&figure.value) {
            "met"
        } else {
            "in noise"
        };
        let interval = if figure.low < figure.high {
            format!(" ({} to {})", show(figure.low), show(figure.high))
        } else {
            String::new()
        };
        self.verdicts.push(format!("{verdict:<9}{what}: {}{interval}", show(figure.value)));
        self.missed |= is_missed;
    }

    /// Judges a figure that should be at most `limit`.
    pub fn at_most(
        &mut self,
        what: &str,
        figure: Estimate,
        limit: f64,
        show: impl Fn(f64) -> String,
    ) {
        self.judge(
            &format!("{what}, at most {}", show(limit)),
            figure,
            f64::NEG_INFINITY..=limit,
            show,
        );
    }

    /// Judges a figure that should be at least `limit`.
    pub fn at_least(
        &mut self,
        what: &str,
        figure: Estimate,
        limit: f64,
        show: impl Fn(f64) -> String,
    ) {
        self.judge(
            &format!("{what}, at least {}", show(limit)),
            figure,
            limit..=f64::INFINITY,
            show,
        );
    }

    /// Prints the verdicts.
    pub fn finish(self) -> ExitCode {
        println!("\nTargets (with 95% intervals)\n{}", self.verdicts.join("\n"));
        ExitCode::from(u8::from(self.missed && self.arguments.check))
    }
}

/// The largest of `figures`, if there are any.
pub fn largest(figures: &[Estimate]) -> Option<Estimate> {
    figures.iter().copied().max_by(|a, b| a.value.total_cmp(&b.value))
}

/// The smallest of `figures`, if there are any.
pub fn smallest(figures: &[Estimate]) -> Option<Estimate> {
    figures.iter().copied().min_by(|a, b| a.value.total_cmp(&b.value))
}

/// Prints a row: a name, then columns.
pub fn row(name: &str, cells: impl IntoIterator<Item = impl AsRef<str>>) {
    println!(
        "{name:<30}{}",
        cells.into_iter().map(|cell| format!("{:>13}", cell.as_ref())).collect::<String>()
    );
}

/// A ratio, such as `1.25x`.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

/// A fraction, such as `1.25%`.
pub fn percent(fraction: f64) -> String {
    format!("{:.2}%", 100.0 * fraction)
}
