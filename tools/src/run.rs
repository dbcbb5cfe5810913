//! `list` and `run`: the built-in pipelines.

use std::hash::Hasher;
use std::io::Cursor;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use stagelight::Profiler;
use stagelight::report::units::count;
use stagelight_jit::{Call, Threads};
use stagelight_pipelines::{APPS, App, Data, Tuning, test_card};

use crate::arguments::{Run, Schedule};
use crate::files;

/// How long to go on without `--runs`.
const DEFAULT_TIME: Duration = Duration::from_secs(1);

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

pub(crate) fn run(arguments: &Run) -> Result<ExitCode> {
    let app = App::named(&arguments.name.to_lowercase()).context("there is no such pipeline")?;
    let output = arguments
        .output
        .as_deref()
        .map(|path| Ok::<_, anyhow::Error>((path, output_format(path)?)))
        .transpose()?;
    // On, unless the environment says off. The profiler itself reports any value that it cannot read.
    Profiler::global().configure(|settings| {
        settings.enabled = true;
        settings.read_environment();
    });

    let picture = match &arguments.input {
        Some(path) => open(path, &app).with_context(|| format!("cannot use {}", path.display()))?,
        None => {
            let [width, height] = arguments.size.unwrap_or(app.size);
            check_size(&app, (width, height))?;
            test_card(width, height)
        }
    };
    let mut buffers = app.buffers(&picture);

    let started = Instant::now();
    let definition = app.define(if matches!(arguments.schedule, Schedule::Naive) {
        Tuning::Naive
    } else {
        Tuning::Tuned
    });
    let compiled = definition.pipeline.compile(&[definition.output])?;
    let compile_time = started.elapsed();

    let threads = arguments.threads.map(|count| Threads::new(count.into()));
    let mut call = definition.call(&compiled, &mut buffers);
    if let Some(threads) = &threads {
        call.threads(threads);
    }
    let mut times = time_runs(&mut call, arguments.runs)?;
    drop(call);

    if let Some((path, format)) = output {
        let mut encoded = Cursor::new(Vec::new());
        like_input(app.picture(&buffers.output), &picture, format)
            .write_to(&mut encoded, format)
            .with_context(|| format!("cannot encode {}", path.display()))?;
        files::write(Some(path), |file| file.write_all(encoded.get_ref()))?;
    }
    if arguments.json {
        times.sort_unstable();
        let [compile_ns, median_ns, total_ns] =
            [compile_time, times[times.len() / 2], times.iter().sum()]
                .map(|time| time.as_nanos() as u64);
        let summary = serde_json::json!({ "runs": times.len(), "compile_ns": compile_ns, "median_ns": median_ns, "total_ns": total_ns, "checksum": checksum(&buffers.output) });
        files::write(None, |out| writeln!(out, "{summary}"))?;
    }
    // While the pipeline is alive, the report can say what it retains.
    stagelight::shutdown();
    Ok(ExitCode::SUCCESS)
}

fn time_runs(call: &mut Call<'_>, runs: Option<u64>) -> Result<Vec<Duration>> {
    let style = ProgressStyle::with_template("running {wide_bar} {percent}%")?;
    let progress = ProgressBar::new(runs.unwrap_or(DEFAULT_TIME.as_millis() as u64))
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let (mut times, mut total) = (Vec::new(), Duration::ZERO);
    while runs.map_or(total < DEFAULT_TIME, |runs| (times.len() as u64) < runs) {
        let started = Instant::now();
        call.run()?;
        total += *times.push_mut(started.elapsed());
        progress.set_position(runs.map_or(total.as_millis() as u64, |_| times.len() as u64));
    }
    Ok(times)
}

fn check_size(app: &App, (width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        pixels <= app.max_pixels,
        "{width}x{height} is too large: {} takes at most {} pixels",
        app.name,
        count(app.max_pixels)
    );
    Ok(())
}

fn open(path: &Path, app: &App) -> Result<DynamicImage> {
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    // The limit is on pixels, and is checked before any are decoded.
    reader.no_limits();
    let mut decoder = reader.into_decoder()?;
    check_size(app, decoder.dimensions())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn output_format(path: &Path) -> Result<ImageFormat> {
    let format = ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled);
    format.ok_or_else(|| {
        anyhow!("cannot write {}: its name must end in .png, .jpg or .jpeg", path.display())
    })
}

/// Gives `result` the input's depth and transparency, as far as `format` has them.
fn like_input(mut result: DynamicImage, input: &DynamicImage, format: ImageFormat) -> DynamicImage {
    let is_png = format == ImageFormat::Png;
    if is_png && input.has_alpha() {
        let mut colors = result.into_rgba16();
        colors.pixels_mut().zip(input.to_rgba16().pixels()).for_each(|(new, old)| new[3] = old[3]);
        result = colors.into();
    }
    match result {
        _ if is_png && input.color().bytes_per_pixel() > input.color().channel_count() => result,
        DynamicImage::ImageRgba16(_) => result.into_rgba8().into(),
        DynamicImage::ImageLuma16(_) => result.into_luma8().into(),
        _ => result.into_rgb8().into(),
    }
}

/// All NaNs count as one, since their bits may depend on the schedule.
fn checksum(output: &Data) -> String {
    let mut hasher = fnv::FnvHasher::default();
    output.values().for_each(|value| {
        hasher.write(&if value.is_nan() { f32::NAN } else { value }.to_le_bytes())
    });
    format!("{:016x}", hasher.finish())
}
