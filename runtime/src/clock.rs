//! The one clock behind runs, spans and queue events.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

/// Nanoseconds since an origin: the TSC where it is invariant, the system's clock elsewhere.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    source: quanta::Clock,
    origin: u64,
    /// The origin, as time since the Unix epoch.
    pub(crate) started: Duration,
}

impl Clock {
    /// The real clock. Its first use calibrates it, so a disabled profiler never asks for it.
    pub(crate) fn system() -> &'static Self {
        static SYSTEM: LazyLock<Clock> = LazyLock::new(|| {
            let source = quanta::Clock::new();
            Clock::new(source, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
        });
        crate::host::without_forks(|| &*SYSTEM)
    }

    pub(crate) fn new(source: quanta::Clock, started: Duration) -> Self {
        Self { origin: source.raw(), source, started }
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.at(self.read())
    }

    /// The clock in its own units. Hot paths add those up, and convert the sums later.
    #[inline]
    pub(crate) fn read(&self) -> u64 {
        self.source.raw()
    }

    /// The nanoseconds from the origin to `reading`.
    #[inline]
    pub(crate) fn at(&self, reading: u64) -> u64 {
        self.source.delta_as_nanos(self.origin, reading)
    }

    /// The length of a difference between readings.
    #[inline]
    pub(crate) fn length(&self, units: u64) -> Duration {
        self.source.delta(0, units)
    }

    /// The smallest step seen between successive readings.
    pub(crate) fn resolution(&self) -> Duration {
        let readings: Vec<u64> = (0..1000).map(|_| self.now()).collect();
        let steps = readings.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        Duration::from_nanos(steps.filter(|&step| step > 0).min().unwrap_or(1))
    }
}

/// Whole nanoseconds, saturating after 584 years.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
