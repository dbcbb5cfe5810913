//! A sampling profiler for pipelines: compiled by any JIT, or written by hand.
//!
//! Describe a pipeline's funcs once, then mark each with one line. Run the program with
//! `STAGELIGHT=1` and a report appears at exit; without it, the marks do nothing.
//!
//! ```
//! use rayon::prelude::*;
//! use stagelight::{Pipeline, Profiler};
//!
//! let mut funcs = Pipeline::builder("squares");
//! let fill = funcs.func("fill");
//! let square = funcs.func("square");
//! let pipeline = funcs.build();
//!
//! // A profiler of our own, to look at the figures. Most programs use the global one.
//! let profiler = Profiler::new();
//! let _current = profiler.make_current();
//!
//! let run = pipeline.start();
//! run.stage(fill);
//! let mut numbers: Vec<u64> = (0..100_000).collect();
//! run.stage(square);
//! run.parallel(|tasks| {
//!     numbers.par_chunks_mut(1000).for_each(|chunk| {
//!         let _task = tasks.start(square);
//!         chunk.iter_mut().for_each(|n| *n *= *n);
//!     });
//! });
//! drop(run);
//!
//! assert_eq!(profiler.snapshot().pipelines[0].runs, 1);
//! ```
//!
//! | to | see |
//! |---|---|
//! | describe and mark a pipeline | [`Pipeline`], [`Run`], [`Worker`] |
//! | switch profiling, read or reset figures | [`Profiler`], [`Settings`] |
//! | time any code exactly | [`span!`] |
//! | run jobs in order and time each | [`queue`] |
//! | read, merge, save or print figures | [`Profile`] |

mod api;
mod capi;
mod collect;
#[doc(hidden)]
pub mod internal;
mod os;
pub mod profile;
pub mod report;
mod sampler;
mod store;
mod text;

pub use api::current::{Current, is_enabled};
pub use api::global::{disable, enable, report, reset, shutdown, snapshot};
pub use api::pipeline::{Pipeline, PipelineBuilder, TallyId};
pub use api::profiler::{Profiler, Region};
pub use api::run::Run;
pub use api::settings::{ReportTo, SettingError, Settings};
#[cfg(feature = "simulation")]
pub use api::simulation::Simulation;
pub use api::span::{Label, Span};
pub use api::worker::{Task, Tasks, Worker};
pub use api::{host, queue};
pub use collect::{FuncId, FuncSpec};
pub use profile::{Counters, Profile};
