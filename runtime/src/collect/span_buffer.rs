//! One thread's ended spans, until the store takes them.

use std::collections::BTreeMap;

use crate::os::{BufferLock, unique_id};
use crate::profile::MeasurementStats;

/// A buffer asks to be drained each time that it has gained this many spans and measurements.
pub(crate) const SPAN_BATCH: usize = 512;
/// A span keeps this many measurements one by one. Later ones only add to the statistics.
const MOST_SINGLE_MEASUREMENTS: usize = 1024;

/// A span's number, which no other span of the process has; 0 stands for none.
pub(crate) type SpanId = u64;

/// Times are in the clock's units, and names are numbers that the store gave out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EndedSpan {
    pub(crate) id: SpanId,
    pub(crate) parent: SpanId,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The time in spans that are nested directly in this one, on its thread.
    pub(crate) in_children: u64,
    pub(crate) name: u32,
    pub(crate) on_timeline: bool,
}

/// The measurements of a span that is still open, by the numbers of their names.
#[derive(Debug, Default)]
pub(crate) struct SpanMeasurements {
    single: Vec<(u32, f64)>,
    summed: BTreeMap<u32, MeasurementStats>,
}

impl SpanMeasurements {
    pub(crate) fn add(&mut self, name: u32, value: f64) {
        if self.single.len() < MOST_SINGLE_MEASUREMENTS {
            self.single.push((name, value));
        } else {
            self.summed.entry(name).or_default().add(&MeasurementStats::of(value));
        }
    }
}

/// One measurement of a span that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measured {
    pub(crate) span: SpanId,
    pub(crate) span_name: u32,
    pub(crate) on_timeline: bool,
    pub(crate) name: u32,
    pub(crate) value: f64,
}

#[derive(Debug, Default)]
pub(crate) struct SpanBatch {
    epoch: u64,
    pub(crate) spans: Vec<EndedSpan>,
    /// These are in the order of their spans.
    pub(crate) measurements: Vec<Measured>,
    /// The measurements that were not kept one by one, by the span's name and their own.
    pub(crate) summed: Vec<((u32, u32), MeasurementStats)>,
}

impl SpanBatch {
    #[inline(always)]
    fn len(&self) -> usize {
        self.spans.len() + self.measurements.len()
    }

    /// Adds the measurements of the last span. Passing that span in would force every span through the stack,
    /// and stall its copy into the batch.
    #[inline(never)]
    fn add_measurements(&mut self, new: SpanMeasurements) {
        let Some(&EndedSpan { id, name: span_name, on_timeline, .. }) = self.spans.last() else {
            return;
        };
        let measured = |(name, value)| Measured { span: id, span_name, on_timeline, name, value };
        self.measurements.extend(new.single.into_iter().map(measured));
        self.summed.extend(new.summed.into_iter().map(|(name, sum)| ((span_name, name), sum)));
    }
}

#[derive(Debug)]
pub(crate) struct SpanBuffer {
    pub(crate) thread: u64,
    pub(crate) thread_name: String,
    batch: BufferLock<SpanBatch>,
}

impl SpanBuffer {
    pub(crate) fn new(epoch: u64) -> Self {
        thread_local!(static THREAD: u64 = unique_id());
        Self {
            thread: THREAD.with(|&thread| thread),
            thread_name: std::thread::current().name().unwrap_or("thread").to_owned(),
            batch: BufferLock::new(SpanBatch { epoch, ..SpanBatch::default() }),
        }
    }

    /// Adds a span that began in `epoch`. If the buffer should now be drained, this returns how many
    /// spans and measurements it holds.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        span: EndedSpan,
        measurements: Option<SpanMeasurements>,
        epoch: u64,
    ) -> Option<usize> {
        let mut batch = self.batch.lock_to_fill();
        if epoch < batch.epoch {
            return None;
        }
        let before = batch.len();
        batch.spans.push(span);
        if let Some(measurements) = measurements {
            batch.add_measurements(measurements);
        }
        (batch.len() / SPAN_BATCH > before / SPAN_BATCH).then(|| batch.len())
    }

    /// Hands the waiting spans to `keep`, and returns whether there were any.
    pub(crate) fn drain(&self, keep: impl FnOnce(&SpanBatch)) -> bool {
        let Some(mut batch) = self.batch.lock_to_drain() else { return false };
        if batch.spans.is_empty() {
            return false;
        }
        keep(&batch);
        batch.spans.clear();
        batch.spans.shrink_to(2 * SPAN_BATCH);
        batch.measurements.clear();
        batch.measurements.shrink_to(2 * SPAN_BATCH);
        batch.summed = Vec::new();
        true
    }

    /// Spans that began before `epoch` will not count.
    pub(crate) fn restart(&self, epoch: u64) {
        if let Some(mut batch) = self.batch.lock_to_drain()
            && epoch > batch.epoch
        {
            *batch = SpanBatch { epoch, ..SpanBatch::default() };
        }
    }
}
