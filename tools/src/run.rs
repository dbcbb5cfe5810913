//! `run`: a built-in pipeline, timed and profiled.

use std::hash::Hasher;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stagelight::Profiler;
use stagelight_jit::{Call, Target};
use stagelight_pipelines::Data;

use crate::arguments::Run;
use crate::picture::Destination;
use crate::{files, signals};

/// How long to keep running when `--runs` is not given.
const DEFAULT_TIME: Duration = Duration::from_secs(1);
/// The significant digits of the median.
const DIGITS: u8 = 3;

pub(crate) fn run(arguments: &Run) -> Result<ExitCode> {
    let subject = &arguments.subject;
    let app = subject.app()?;
    let output = arguments.output.as_deref().map(Destination::new).transpose()?;
    // Profiling is on unless the environment turns it off. Errors are ignored here, because the profiler
    // itself reports any value that it cannot read.
    Profiler::global().configure(|settings| {
        settings.enabled = true;
        settings.read_environment();
    });

    let picture = subject.picture(&app)?;
    let mut buffers = match arguments.white_level {
        Some(white_level) => app.raw_buffers(&picture.pixels, white_level).context(
            "--white-level is only for camera_pipe with a 16-bit grey PNG as its input: leave it out",
        )?,
        None => app.buffers(&picture.pixels),
    };

    let started = Instant::now();
    let target = Target::from(arguments.target).resolve();
    let definition = subject.define(&app, &arguments.schedule, target, &buffers)?;
    let compiled = definition.pipeline.compile_for(&[definition.output], target)?;
    let compile_time = started.elapsed();

    let threads = subject.threads();
    let mut call = definition.call(&compiled, &mut buffers);
    if let Some(threads) = &threads {
        call.threads(threads);
    }
    let (times, total) = time_runs(&mut call, arguments.runs)?;
    drop(call);

    if let Some(output) = output {
        output.save(app.picture(&buffers.output), &picture)?;
    }
    if arguments.json {
        let summary = serde_json::json!({
            "target": target.to_string(),
            "runs": times.len(),
            "compile_ns": compile_time.as_nanos() as u64,
            "median_ns": times.median_equivalent(times.value_at_quantile(0.5)),
            "total_ns": total.as_nanos() as u64,
            "checksum": checksum(&buffers.output),
        });
        files::write(None, |out| writeln!(out, "{summary}"))?;
    }
    // Report before the pipeline is dropped, so that the report includes the memory that it retains.
    stagelight::shutdown();
    Ok(ExitCode::SUCCESS)
}

/// Runs `call` repeatedly. Returns a histogram of the times in nanoseconds, and their exact sum.
fn time_runs(call: &mut Call<'_>, runs: Option<u64>) -> Result<(Histogram<u64>, Duration)> {
    let style = ProgressStyle::with_template("running {wide_bar} {percent}%")?;
    let progress = ProgressBar::new(runs.unwrap_or(DEFAULT_TIME.as_millis() as u64))
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let shown = progress.downgrade();
    signals::before_stopping(move || {
        shown.upgrade().inspect(ProgressBar::finish_and_clear);
        stagelight::shutdown();
    })?;
    let mut times = Histogram::new(DIGITS)?;
    let mut total = Duration::ZERO;
    while runs.map_or(total < DEFAULT_TIME, |runs| times.len() < runs) {
        let started = Instant::now();
        call.run()?;
        let time = started.elapsed();
        times.record(time.as_nanos() as u64)?;
        total += time;
        progress.set_position(runs.map_or(total.as_millis() as u64, |_| times.len()));
    }
    Ok((times, total))
}

/// Hashes the output. Every NaN is hashed as the same value, since its bits may depend on the schedule.
fn checksum(output: &Data) -> String {
    let mut hasher = fnv::FnvHasher::default();
    output.values().for_each(|value| {
        hasher.write(&if value.is_nan() { f32::NAN } else { value }.to_le_bytes())
    });
    format!("{:016x}", hasher.finish())
}
