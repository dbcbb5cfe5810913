//! A pipeline's code for one target, layout of buffers and setting of the profiler.

use std::time::Instant;

use stagelight::{Profiler, Span};

use super::extern_stage::ExternStage;
use super::stack::on_deep_stack;
use super::threads::{History, cores};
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
    pub(super) plan: Plan,
    pub(super) rows: Option<Rows>,
    /// Each buffer's name.
    pub(super) buffers: Vec<String>,
    /// By the number that the code knows each func by.
    pub(super) externs: Vec<Option<ExternStage>>,
    pub(super) has_externs: bool,
    /// For each function's parallel loop.
    pub(super) histories: Vec<History>,
}

impl Variant {
    pub(super) fn compile(
        pipeline: &Pipeline,
        outputs: &[Func],
        options: &Options,
    ) -> Result<Self> {
        let (name, started) = (&pipeline.name, Instant::now());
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
                histories: code.functions.iter().map(|_| History::default()).collect(),
                code,
                plan,
                rows,
                buffers: nest.buffers.into_iter().map(|buffer| buffer.name).collect(),
                has_externs: externs.iter().any(Option::is_some),
                externs,
            })
        })?;
        variant.rows.iter().for_each(|rows| rows.pipeline.compiled_in(started.elapsed()));
        Ok(variant)
    }
}
