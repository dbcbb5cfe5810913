//! One thread's ended spans, before the books have them.

use crossbeam_utils::CachePadded;

use super::SpanId;
use super::book::SpanBook;
use crate::sync::{QuickLock, unique_id};

/// Spans after which a log offers itself to the books.
pub(super) const BATCH: usize = 512;

/// Times are in the clock's own units.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ended {
    pub(super) id: SpanId,
    pub(super) parent: SpanId,
    pub(super) start: u64,
    pub(super) end: u64,
    /// Time in spans nested directly in this one, on its thread.
    pub(super) in_children: u64,
    pub(super) name: u32,
    pub(super) on_timeline: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Measured {
    pub(super) span: SpanId,
    pub(super) span_name: u32,
    pub(super) on_timeline: bool,
    pub(super) name: u32,
    pub(super) value: f64,
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    epoch: u64,
    pub(super) spans: Vec<Ended>,
    /// In the order of their spans.
    pub(super) measurements: Vec<Measured>,
}

#[derive(Debug)]
pub(crate) struct Log {
    thread: u64,
    thread_name: String,
    batch: CachePadded<QuickLock<Batch>>,
}

impl Log {
    pub(crate) fn new(epoch: u64) -> Self {
        thread_local!(static THREAD: u64 = unique_id());
        Self {
            thread: THREAD.with(|&thread| thread),
            thread_name: std::thread::current().name().unwrap_or("thread").to_owned(),
            batch: CachePadded::new(QuickLock::new(Batch { epoch, ..Batch::default() })),
        }
    }

    /// Adds a span that began in `epoch`, and returns how many are waiting.
    #[inline(always)]
    pub(super) fn push(&self, span: Ended, measurements: &[(u32, f64)], epoch: u64) -> usize {
        let mut batch = self.batch.lock();
        if epoch >= batch.epoch {
            batch.spans.push(span);
            for &(name, value) in measurements {
                let Ended { id, name: span_name, on_timeline, .. } = span;
                batch.measurements.push(Measured { span: id, span_name, on_timeline, name, value });
            }
        }
        batch.spans.len()
    }

    /// Adds the waiting spans to each of `windows`, and returns whether there were any.
    pub(crate) fn drain<'a>(
        &self,
        windows: impl Iterator<Item = &'a mut SpanBook>,
        capacity: usize,
    ) -> bool {
        let mut batch = self.batch.lock();
        if batch.spans.is_empty() {
            return false;
        }
        windows.for_each(|book| book.add(&batch, (self.thread, &self.thread_name), capacity));
        batch.spans.clear();
        batch.spans.shrink_to(2 * BATCH);
        batch.measurements.clear();
        batch.measurements.shrink_to(2 * BATCH);
        true
    }

    /// Spans that began before `epoch` will not count.
    pub(crate) fn restart(&self, epoch: u64) {
        let mut batch = self.batch.lock();
        if epoch > batch.epoch {
            *batch = Batch { epoch, ..Batch::default() };
        }
    }
}
