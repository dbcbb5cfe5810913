//! A pipeline's code for one target, layout of buffers and setting of the profiler.

use std::time::Instant;

use stagelight::internal::cores;
use stagelight::{Profiler, Span};

use super::extern_stage::ExternStage;
use super::stack::on_deep_stack;
use super::threads::LoopHistory;
use crate::backend::{Backend, Code};
use crate::bounds::plan::Plan;
use crate::error::Result;
use crate::lower::{self, Lowered, Options};
use crate::passes::instrument::Rows;
use crate::{Func, Pipeline};

#[derive(Debug)]
pub(super) struct Variant {
    pub(super) options: Options,
    pub(super) code: Code,
    /// The checks that a call must pass before the code may run.
    pub(super) plan: Plan,
    /// The profiler's tables, if the code is instrumented.
    pub(super) rows: Option<Rows>,
    pub(super) buffer_names: Vec<String>,
    /// An entry for each func, by its index in the compiled program. It is `None` unless that is extern.
    pub(super) externs: Vec<Option<ExternStage>>,
    pub(super) has_externs: bool,
    /// An entry for each function in `code`, about the parallel loop whose body it is.
    pub(super) loop_histories: Vec<LoopHistory>,
}

impl Variant {
    pub(super) fn compile(
        pipeline: &Pipeline,
        outputs: &[Func],
        options: &Options,
    ) -> Result<Self> {
        let name = &pipeline.name;
        let started = Instant::now();
        let _span = Profiler::current().keeps_timeline().then(|| Span::start(name, "compile"));
        let variant = on_deep_stack(name, || {
            let mut lowered = lower::lower(pipeline, outputs, options, None)?;
            let code = Backend { name, machine: options.addressing.machine, threads: cores() }
                .generate(&mut lowered)?;
            let Lowered { nest, plan, rows, sources, .. } = lowered;
            let externs =
                Vec::from_iter(sources.iter().map(|&func| ExternStage::of(pipeline, func)));
            Ok(Self {
                options: options.clone(),
                loop_histories: code.functions.iter().map(|_| LoopHistory::default()).collect(),
                code,
                plan,
                rows,
                buffer_names: nest.buffers.into_iter().map(|buffer| buffer.name).collect(),
                has_externs: externs.iter().any(Option::is_some),
                externs,
            })
        })?;
        variant.rows.iter().for_each(|rows| rows.pipeline.compiled_in(started.elapsed()));
        Ok(variant)
    }
}
