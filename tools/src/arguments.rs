//! The command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, ValueEnum, value_parser};
use stagelight::report::Sort;
use stagelight_pipelines::APPS;

const EXAMPLES: &str = "\
Examples:
  stagelight run unsharp --input photo.jpg --output sharp.png
  stagelight tune unsharp -o schedule.json
  stagelight record -o old.json -- ./my-program --its-option
  stagelight report old.json -o report.html
  stagelight diff old.json new.json --fail-above 5

Exit status: 0 on success, 1 if `diff --fail-above` finds a regression, 2 on any error.
`record` exits as its program did.";

/// Profile JIT-compiled CPU pipelines: which func takes the time, and what to change.
#[derive(Debug, Parser)]
#[command(name = "stagelight", version, after_help = EXAMPLES)]
pub(crate) enum Command {
    /// List the built-in pipelines
    #[command(after_help = "Example:\n  stagelight list")]
    List,
    /// Run a built-in pipeline and report on it (STAGELIGHT=off for no report)
    #[command(
        after_help = "Examples:\n  stagelight run harris --size 640x480 --schedule naive\n  stagelight run unsharp --input photo.jpg --output sharp.png"
    )]
    Run(Run),
    /// Search for a faster schedule for a built-in pipeline, by measuring
    #[command(
        after_help = "Example:\n  stagelight tune harris --seconds 30 -o harris.json\n  stagelight run harris --schedule harris.json"
    )]
    Tune(Tune),
    /// Run a program with profiling on, and save its profile with those of its children
    #[command(
        after_help = "Example:\n  stagelight record -o profile.json -- ./my-program --its-option"
    )]
    Record(Record),
    /// Show a saved profile, or export it
    #[command(
        after_help = "Examples:\n  stagelight report profile.json --sort time --top 10\n  stagelight report profile.json -o report.html\n  stagelight report profile.json --format chrome -o trace.json"
    )]
    Report(Report),
    /// Compare two profiles, per run
    #[command(after_help = "Example:\n  stagelight diff old.json new.json --fail-above 5")]
    Diff(Diff),
    /// Add up profiles from several processes or machines, counting each recording once
    #[command(after_help = "Example:\n  stagelight merge run-*.json -o all.json")]
    Merge(Merge),
}

#[derive(Debug, Args)]
pub(crate) struct Subject {
    /// The pipeline
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(APPS.map(|app| app.name)))]
    pub(crate) name: String,
    /// A PNG or JPEG picture [default: a generated one]
    #[arg(long, value_name = "IMAGE", conflicts_with = "size")]
    pub(crate) input: Option<PathBuf>,
    /// The size of the generated picture [default: the pipeline's own]
    #[arg(long, value_name = "WxH", value_parser = size)]
    pub(crate) size: Option<[u32; 2]>,
    /// Threads for parallel loops [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
}

#[derive(Debug, Args)]
pub(crate) struct Tune {
    #[command(flatten)]
    pub(crate) subject: Subject,
    /// How long to search; Ctrl-C ends it sooner, with the best so far
    #[arg(long, value_name = "N", default_value = "10", value_parser = seconds)]
    pub(crate) seconds: Duration,
    /// The schedule to start from: naive, tuned, auto, or a file
    #[arg(long, value_name = "SCHEDULE", default_value = "tuned", value_parser = schedule)]
    pub(crate) from: Schedule,
    /// Where to save the schedule
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    #[command(flatten)]
    pub(crate) subject: Subject,
    /// For camera_pipe, the raw value that stands for white [default: that of the fewest of 10, 12, 14 or 16 bits that fit]
    #[arg(long, value_name = "N", requires = "input", value_parser = value_parser!(u16).range(1..))]
    pub(crate) white_level: Option<u16>,
    /// Save the result as PNG or JPEG
    #[arg(long, value_name = "IMAGE")]
    pub(crate) output: Option<PathBuf>,
    /// naive (scalar and serial), tuned (by hand), auto (by rules), or a file that `tune` saved
    #[arg(long, default_value = "tuned", value_parser = schedule)]
    pub(crate) schedule: Schedule,
    /// The instruction set; the result is the same on each
    #[arg(long, ignore_case = true, default_value = "host")]
    pub(crate) target: Target,
    /// Exactly this many runs [default: as many as fit in a second]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=100_000_000))]
    pub(crate) runs: Option<u64>,
    /// Print target, runs, compile_ns, median_ns, total_ns and checksum as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Naive,
    Tuned,
    Auto,
    File(PathBuf),
}

fn schedule(text: &str) -> Result<Schedule, String> {
    match &*text.trim().to_lowercase() {
        "naive" => Ok(Schedule::Naive),
        "tuned" => Ok(Schedule::Tuned),
        "auto" => Ok(Schedule::Auto),
        _ if Path::new(text).exists() => Ok(Schedule::File(text.into())),
        _ => Err("give naive, tuned, auto, or a file that exists".into()),
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.1..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "give a number from 0.1 to 86400".into())
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Target {
    Host,
    Avx512,
    Avx2,
    Sse41,
}

impl From<Target> for stagelight_jit::Target {
    fn from(target: Target) -> Self {
        match target {
            Target::Host => Self::Host,
            Target::Avx512 => Self::X86Avx512,
            Target::Avx2 => Self::X86Avx2,
            Target::Sse41 => Self::X86Sse41,
        }
    }
}

#[derive(Debug, Args)]
pub(crate) struct Record {
    /// Where to save the profile
    #[arg(short, long, value_name = "FILE", default_value = "stagelight.json")]
    pub(crate) output: PathBuf,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct Report {
    /// A saved profile
    pub(crate) file: PathBuf,
    /// [default: by the output's extension (.html, .json, .pprof, .pb.gz, .folded), or else text]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Write to a file rather than to standard output
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// The order of funcs in text: tree, time or name [default: STAGELIGHT_SORT, or tree]
    #[arg(long, value_name = "KEY")]
    pub(crate) sort: Option<Sort>,
    /// Show only the N costliest pipelines, and of each its N costliest funcs, in text
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) top: Option<u32>,
    /// Keep only the pipelines of this name; all spans stay
    #[arg(long, value_name = "NAME")]
    pub(crate) pipeline: Option<String>,
    /// List every span of the timeline, in text
    #[arg(long)]
    pub(crate) spans: bool,
    /// Give the spans' statistics and list for each run, in text
    #[arg(long)]
    pub(crate) per_run: bool,
    /// Show each func's type, schedule, storage and counters, and the loop nest, in text
    #[arg(long)]
    pub(crate) details: bool,
    /// Measure this machine's ceilings, and say what limits each func, in text or HTML
    #[arg(long)]
    pub(crate) roofline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Format {
    /// For a terminal
    Text,
    /// One page that works offline
    Html,
    /// A trace for Perfetto
    Chrome,
    /// For `go tool pprof`
    Pprof,
    /// Stacks for flame graph tools
    Folded,
}

#[derive(Debug, Args)]
pub(crate) struct Diff {
    /// The profile from before
    pub(crate) old: PathBuf,
    /// The profile from after
    pub(crate) new: PathBuf,
    /// Exit with 1 if a median run time or a peak of memory has grown by more than this, beyond noise, or if a pipeline now always fails
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub(crate) fail_above: Option<f64>,
}

#[derive(Debug, Args)]
pub(crate) struct Merge {
    /// Saved profiles
    #[arg(required = true, value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// Where to save their sum
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: PathBuf,
}

fn size(text: &str) -> Result<[u32; 2], &'static str> {
    let side = |text: &str| text.trim().parse().ok().filter(|&side| side > 0);
    let sides = text
        .split_once(['x', 'X', '×'])
        .and_then(|(width, height)| Some([side(width)?, side(height)?]));
    sides.ok_or("give a width and a height of at least 1, such as 1920x1080")
}

/// Parses a percentage, such as `5` or `5%`, into a fraction.
fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    number
        .filter(|number| (0.0..f64::INFINITY).contains(number))
        .map(|number| number / 100.0)
        .ok_or("give a percentage of 0 or more, such as 5 or 2.5")
}
