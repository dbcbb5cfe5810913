//! The one clock behind runs, spans and queue events.
//!
//! It reads the processor's time-stamp counter where that runs at a constant rate, and the system's
//! clock elsewhere. A *reading* is in the counter's own units. Hot paths add readings up, and the sums
//! are converted to time later.
//!
//! The counter can be reset, as by a suspend. Each reading is therefore checked against an earlier one,
//! and if the counter has gone back, it is corrected from then on by the system's monotonic clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_utils::CachePadded;

use super::fork::without_forks;

/// The counters of two cores may disagree a little. A longer step back than this is a reset.
const MOST_SKEW: Duration = Duration::from_micros(100);

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    counter: quanta::Clock,
    /// The reading from which times are counted.
    origin: u64,
    /// The origin, as time since the Unix epoch.
    pub(crate) started: Duration,
    correction: Arc<Correction>,
}

/// What all copies of a clock share, in order to survive a reset of the counter.
struct Correction {
    /// This is added to the counter. Every thread reads it, so it has a cache line to itself.
    offset: CachePadded<AtomicU64>,
    /// The time since the origin by a clock that is slower to read, but is never reset.
    reference: Box<dyn Fn() -> Duration + Send + Sync>,
    /// The latest reading that is known to have been taken.
    latest: AtomicU64,
    /// How many nanoseconds this clock was ahead of the reference when they were last compared.
    lead: AtomicI64,
}

impl std::fmt::Debug for Correction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.offset.fmt(f)
    }
}

impl Clock {
    /// The real clock. Its first use calibrates it, so a disabled profiler never asks for it.
    pub(crate) fn system() -> &'static Self {
        static SYSTEM: LazyLock<Clock> = LazyLock::new(|| {
            let counter = quanta::Clock::new();
            let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let origin = Instant::now();
            Clock::new(counter, started, move || origin.elapsed())
        });
        without_forks(|| &*SYSTEM)
    }

    pub(crate) fn new(
        counter: quanta::Clock,
        started: Duration,
        reference: impl Fn() -> Duration + Send + Sync + 'static,
    ) -> Self {
        let origin = counter.raw();
        let correction = Arc::new(Correction {
            offset: CachePadded::default(),
            reference: Box::new(reference),
            latest: origin.into(),
            lead: 0.into(),
        });
        Self { counter, origin, started, correction }
    }

    /// A reading that is no later than now, for a thread that has none of its own yet.
    pub(crate) fn earlier_reading(&self) -> u64 {
        self.correction.latest.load(Relaxed)
    }

    /// The time since the origin.
    pub(crate) fn now(&self) -> Duration {
        self.time_at(self.read_after(self.earlier_reading()))
    }

    /// Lets other threads notice a reset that takes the counter back to before `reading`.
    pub(crate) fn publish(&self, reading: u64) {
        self.correction.latest.fetch_max(reading, Relaxed);
    }

    /// Takes a reading, which is never before `earlier`.
    #[inline]
    pub(crate) fn read_after(&self, earlier: u64) -> u64 {
        let reading = self.read();
        if reading >= earlier { reading } else { self.recover(earlier) }
    }

    #[inline]
    fn read(&self) -> u64 {
        self.counter.raw().wrapping_add(self.offset())
    }

    /// The correction that readings get. It changes only when the counter has been reset.
    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.correction.offset.load(Relaxed)
    }

    #[cold]
    fn recover(&self, earlier: u64) -> u64 {
        self.publish(earlier);
        self.compare_with_reference();
        self.read().max(earlier)
    }

    /// Corrects the clock if its counter has been reset. Otherwise it notes how far the two clocks have
    /// drifted apart, so the more often this is called, the more exact a later correction is.
    pub(crate) fn compare_with_reference(&self) {
        let Correction { offset, reference, latest, lead } = &*self.correction;
        let earlier = latest.load(Relaxed);
        let old_offset = offset.load(Relaxed);
        let before = reference();
        let reading = self.counter.raw().wrapping_add(old_offset);
        let after = reference();
        if self.length(earlier.saturating_sub(reading)) > MOST_SKEW {
            let true_time = nanos(after).saturating_add_signed(lead.load(Relaxed));
            let behind = (self.origin + self.units(true_time)).max(earlier) - reading;
            // If this fails, another thread has made the same correction.
            let _ = offset.compare_exchange(old_offset, old_offset + behind, Relaxed, Relaxed);
            latest.fetch_max(self.read(), Relaxed);
        } else if after - before < MOST_SKEW {
            latest.fetch_max(reading, Relaxed);
            lead.store(nanos(self.time_at(reading)) as i64 - nanos(after) as i64, Relaxed);
        }
    }

    /// The time from the origin to `reading`.
    #[inline]
    pub(crate) fn time_at(&self, reading: u64) -> Duration {
        self.counter.delta(self.origin, reading)
    }

    /// The length of a difference between readings.
    #[inline]
    pub(crate) fn length(&self, units: u64) -> Duration {
        self.counter.delta(0, units)
    }

    /// The inverse of [`length`](Self::length).
    fn units(&self, nanos: u64) -> u64 {
        const MANY: u64 = 1 << 40;
        (u128::from(nanos) * u128::from(MANY) / self.length(MANY).as_nanos().max(1)) as u64
    }

    /// The smallest step seen between successive readings.
    pub(crate) fn resolution(&self) -> Duration {
        let times: Vec<Duration> = (0..1000).map(|_| self.time_at(self.read())).collect();
        let steps = times.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        steps.filter(|step| !step.is_zero()).min().unwrap_or(Duration::from_nanos(1))
    }
}

/// Whole nanoseconds, saturating after 584 years.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
