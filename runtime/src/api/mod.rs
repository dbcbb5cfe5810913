//! What programs call: profilers, pipelines, runs, spans and queues. The crate's root exports these.

pub(crate) mod current;
pub(crate) mod global;
pub mod host;
pub(crate) mod output;
pub(crate) mod pipeline;
pub(crate) mod profiler;
pub mod queue;
pub(crate) mod run;
mod session;
pub(crate) mod settings;
#[cfg(feature = "simulation")]
pub(crate) mod simulation;
pub(crate) mod span;
mod stage_log;
mod thread_state;
pub(crate) mod worker;
