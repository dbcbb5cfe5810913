//! What running code writes: a slot for the sampler to read, and buffers for the store to drain.
//!
//! Each slot and each buffer is written by one thread only, so a run never contends with another.

mod description;
mod memory;
mod pending_samples;
mod record;
mod run_buffer;
mod size_class;
mod slot;
mod span_buffer;
mod sums;

pub(crate) use description::Description;
pub use description::{FuncId, FuncSpec};
pub(crate) use pending_samples::{Fate, PendingSamples};
pub(crate) use record::Record;
pub(crate) use run_buffer::{FinishedRun, RunBuffer};
pub(crate) use slot::{Slot, ThreadSample};
pub(crate) use span_buffer::{
    EndedSpan, Measured, SPAN_BATCH, SpanBatch, SpanBuffer, SpanId, SpanMeasurements,
};
pub(crate) use sums::Sums;
