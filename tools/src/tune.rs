//! `tune`: a search for a faster schedule of a built-in pipeline.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use stagelight::internal::units;
use stagelight_jit::{Progress, Target, Tuner};

use crate::arguments::Tune;
use crate::{files, say};

pub(crate) fn tune(arguments: &Tune) -> Result<ExitCode> {
    let subject = &arguments.subject;
    let app = subject.app()?;
    files::check_writable(&arguments.output)?;
    let mut buffers = app.buffers(&subject.picture(&app)?.pixels);
    let mut definition = subject.define(&app, &arguments.from, Target::Host.resolve(), &buffers)?;
    let (plain, threads) =
        (definition.pipeline.interpreter(&[definition.output])?, subject.threads());
    let mut example = definition.call(&plain, &mut buffers);
    if let Some(threads) = &threads {
        example.threads(threads);
    }

    let must_stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal does not wait for the search to end.
        signal_hook::flag::register_conditional_default(signal, must_stop.clone())?;
        signal_hook::flag::register(signal, must_stop.clone())?;
    }
    let bar = ProgressBar::new(arguments.seconds.as_millis() as u64)
        .with_style(ProgressStyle::with_template("tuning {wide_bar} {msg}")?)
        .with_finish(ProgressFinish::AndClear);
    let show = move |progress: &Progress| {
        bar.set_message(format!(
            "{} a run, after {} trials",
            units::time(progress.best),
            progress.trials
        ));
        bar.set_position(progress.elapsed.as_millis() as u64);
        if must_stop.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let tuned =
        definition.pipeline.tune(&example, Tuner::new(arguments.seconds).on_progress(show))?;

    // The schedule is printed first, so that it is not lost if it cannot be saved.
    let printed = files::write(None, |out| write!(out, "{tuned}\n{}", tuned.schedule));
    tuned.schedule.save(&arguments.output)?;
    say(format_args!("saved {}", arguments.output.display()));
    printed.map(|()| ExitCode::SUCCESS)
}
