//! Something to time, on our side.

use std::time::Duration;

use stagelight_jit::{Compiled, Target, Threads};
use stagelight_pipelines::{App, Buffers, Definition, Tuning, test_card};

use crate::timing::seconds_each;

/// A pipeline with its buffers. The peer knows it by the same name.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The pipeline's name.
    pub name: &'static str,
    /// The pipeline.
    pub definition: Definition,
    /// Its buffers.
    pub buffers: Buffers,
}

/// A workload, compiled.
#[derive(Debug)]
pub struct Ours {
    definition: Definition,
    compiled: Compiled,
}

impl Workload {
    /// One of the ten pipelines, tuned, on a generated picture.
    pub fn of(app: &App, [width, height]: [u32; 2]) -> Self {
        Self {
            name: app.name,
            definition: app.define(Tuning::Tuned),
            buffers: app.buffers(&test_card(width, height)),
        }
    }
}

impl Ours {
    /// Compiles `definition`, with and without instrumentation.
    pub fn compile(definition: &Definition, target: Target) -> Self {
        let compiled = definition.pipeline.compile_for(&[definition.output], target).unwrap();
        compiled.prepare_profiling().unwrap();
        Self { definition: definition.clone(), compiled }
    }

    /// One run.
    pub fn run(&self, buffers: &mut Buffers, threads: &Threads) {
        self.definition.call(&self.compiled, buffers).threads(threads).run().unwrap();
    }

    /// Seconds for each run, over about `block`.
    pub fn time(&self, buffers: &mut Buffers, threads: &Threads, block: Duration) -> f64 {
        let mut call = self.definition.call(&self.compiled, buffers);
        call.threads(threads);
        seconds_each(block, || call.run().unwrap())
    }
}
