//! The bytes that one run holds.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::description::FuncId;

/// A number of bytes, and the most that it has been.
#[derive(Debug, Default)]
struct Gauge {
    current: AtomicU64,
    peak: AtomicU64,
}

impl Gauge {
    #[inline]
    fn raise<const IS_SHARED: bool>(&self, bytes: u64) {
        let before = update::<IS_SHARED>(&self.current, |held| held.saturating_add(bytes));
        let held = before.saturating_add(bytes);
        if !IS_SHARED || held > self.peak.load(Relaxed) {
            update::<IS_SHARED>(&self.peak, |peak| peak.max(held));
        }
    }

    /// Returns how much was really given back, which is never more than was held.
    #[inline]
    fn lower<const IS_SHARED: bool>(&self, bytes: u64) -> u64 {
        update::<IS_SHARED>(&self.current, |held| held.saturating_sub(bytes)).min(bytes)
    }

    /// Empties the gauge, and returns its peak.
    #[inline]
    fn clear(&self) -> u64 {
        self.current.store(0, Relaxed);
        take(&self.peak)
    }
}

/// Changes a counter and returns what it was. Only one that threads share needs a locked instruction.
#[inline]
fn update<const IS_SHARED: bool>(counter: &AtomicU64, change: impl Fn(u64) -> u64) -> u64 {
    if IS_SHARED {
        return counter.update(Relaxed, Relaxed, change);
    }
    let before = counter.load(Relaxed);
    counter.store(change(before), Relaxed);
    before
}

/// Empties a counter, once the run's tasks have ended.
#[inline]
pub(super) fn take(counter: &AtomicU64) -> u64 {
    update::<false>(counter, |_| 0)
}

#[derive(Debug, Default)]
struct FuncMemory {
    held: Gauge,
    buffers: AtomicU64,
    bytes: AtomicU64,
}

/// One func's memory, added up over the runs in a buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub(super) peak: u64,
    pub(super) buffers: u64,
    pub(super) bytes: u64,
}

/// The memory of the run that is going on. Its threads share this, and no other run does.
#[derive(Debug)]
pub(crate) struct Memory {
    /// Whether the run has counted buffers.
    has_counts: AtomicBool,
    /// Whether the run has had tasks. Until it has, the counters need no locked instructions.
    pub(crate) is_shared: AtomicBool,
    all: Gauge,
    funcs: Box<[FuncMemory]>,
}

impl Memory {
    pub(super) fn new(funcs: usize) -> Self {
        let funcs = (0..funcs).map(|_| FuncMemory::default()).collect();
        Self { has_counts: false.into(), is_shared: false.into(), all: Gauge::default(), funcs }
    }

    pub(crate) fn count_buffer(&self, func: FuncId, bytes: u64) {
        if let Some(func) = self.funcs.get(func.0 as usize) {
            self.has_counts.store(true, Relaxed);
            func.buffers.fetch_add(1, Relaxed);
            func.bytes.fetch_add(bytes, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn hold(&self, func: FuncId, bytes: u64) {
        if let Some(func) = self.funcs.get(func.0 as usize) {
            let gauges = [&func.held, &self.all].into_iter();
            match self.is_shared.load(Relaxed) {
                true => gauges.for_each(|gauge| gauge.raise::<true>(bytes)),
                false => gauges.for_each(|gauge| gauge.raise::<false>(bytes)),
            }
        }
    }

    #[inline]
    pub(crate) fn release(&self, func: FuncId, bytes: u64) {
        if let Some(func) = self.funcs.get(func.0 as usize) {
            match self.is_shared.load(Relaxed) {
                true => self.all.lower::<true>(func.held.lower::<true>(bytes)),
                false => self.all.lower::<false>(func.held.lower::<false>(bytes)),
            };
        }
    }

    /// Bytes held now, per func.
    pub(crate) fn current(&self) -> impl Iterator<Item = u64> {
        self.funcs.iter().map(|func| func.held.current.load(Relaxed))
    }

    /// Ends a run: adds its figures to `usage`, which has a place for each func, and returns its peak.
    #[inline]
    pub(super) fn settle(&self, usage: &mut [Usage]) -> u64 {
        self.is_shared.store(false, Relaxed);
        if self.has_counts.load(Relaxed) {
            self.settle_counts(usage);
        }
        let peak = self.all.clear();
        if peak > 0 {
            for (func, usage) in self.funcs.iter().zip(usage) {
                // Most funcs hold nothing, and needless stores would delay the next run.
                if func.held.peak.load(Relaxed) > 0 {
                    usage.peak = usage.peak.max(func.held.clear());
                }
            }
        }
        peak
    }

    #[inline(never)]
    fn settle_counts(&self, usage: &mut [Usage]) {
        self.has_counts.store(false, Relaxed);
        for (func, usage) in self.funcs.iter().zip(usage) {
            usage.buffers += take(&func.buffers);
            usage.bytes = usage.bytes.saturating_add(take(&func.bytes));
        }
    }

    /// Ends a run that does not count.
    pub(super) fn discard(&self) {
        self.settle(&mut vec![Usage::default(); self.funcs.len()]);
    }
}
