//! What `run` and `tune` share: the built-in pipeline that was named, its picture and its schedule.

use anyhow::{Context, Result};
use stagelight::internal::cores;
use stagelight_jit::{PipelineSchedule, Target, Threads};
use stagelight_pipelines::{App, Buffers, Definition, Tuning};

use crate::arguments::{Schedule, Subject};
use crate::picture::{self, Picture};

impl Subject {
    pub(crate) fn app(&self) -> Result<App> {
        App::named(&self.name.to_lowercase()).context("there is no such pipeline")
    }

    pub(crate) fn picture(&self, app: &App) -> Result<Picture> {
        match &self.input {
            Some(path) => {
                picture::open(app, path).with_context(|| format!("cannot use {}", path.display()))
            }
            None => picture::generate(app, self.size.unwrap_or(app.size)),
        }
    }

    pub(crate) fn threads(&self) -> Option<Threads> {
        self.threads.map(|count| Threads::new(count.into()))
    }

    /// The pipeline under `schedule`. The rules choose for the sizes of `buffers`.
    pub(crate) fn define(
        &self,
        app: &App,
        schedule: &Schedule,
        target: Target,
        buffers: &Buffers,
    ) -> Result<Definition> {
        let tuning =
            if matches!(schedule, Schedule::Tuned) { Tuning::Tuned } else { Tuning::Naive };
        let mut definition = app.define_for(tuning, target);
        match schedule {
            Schedule::Naive | Schedule::Tuned => {}
            Schedule::Auto => {
                let sizes = definition
                    .sizes(buffers)
                    .machine(target, self.threads.map_or_else(cores, usize::from));
                definition.pipeline.autoschedule(&sizes)?
            }
            Schedule::File(path) => {
                definition.pipeline.set_schedule(&PipelineSchedule::load(path)?)?
            }
        }
        Ok(definition)
    }
}
