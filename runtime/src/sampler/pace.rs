//! When the next tick falls, and what it weighs.
//!
//! Ticks form a Poisson process, so they cannot fall in step with a loop. Its rate may change at any
//! tick; shares stay unbiased because a sample weighs the mean that its interval was drawn with,
//! which was fixed before the sample was seen.

use std::time::Duration;

/// A wake-up takes 15 to 30 µs from a worker when no core is spare.
const SHORTEST_WHEN_BUSY: Duration = Duration::from_micros(1100);
/// The first hundred ticks come sooner, since a brief program gets no others. The first second still
/// has no more than a thousand.
const FIRST_WHEN_BUSY: Duration = Duration::from_micros(500);
const FIRST_TICKS: u32 = 100;
const SHORTEST_WHEN_SPARE: Duration = Duration::from_micros(200);
const LONGEST: Duration = Duration::from_millis(10);

/// The interval grows with the time observed, divided by this. A share's variance is about
/// interval over time, so this holds its 95% interval near ±2 points, or ±1 with a spare core.
const TICKS_WHEN_BUSY: u32 = 1200;
const TICKS_WHEN_SPARE: u32 = 5000;

/// However well its shares are known, a pipeline needs ticks to count the threads of each stage.
const MOST_RATE_DIVISOR: u32 = 3;

/// A tick later than this has left a gap. Less lateness is made up for by the ticks that follow.
const STALL: Duration = Duration::from_micros(200);
const LOAD_PERIOD: Duration = Duration::from_millis(40);

/// What a running pipeline asks of the sampler.
#[derive(Clone, Copy, Debug)]
pub(super) enum Need {
    Fixed(Duration),
    /// The rate falls as the pipeline is observed for longer, and is then divided by `rate_divisor`.
    Adaptive {
        observed: Duration,
        rate_divisor: f64,
    },
}

/// When a tick falls, and what time it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    pub(super) now: Duration,
    /// When the tick before it fell.
    pub(super) previous: Duration,
    /// The mean that its interval was drawn with.
    pub(super) weight: Duration,
    /// The time since it was due, if it is late, or else zero.
    pub(super) gap: Duration,
    /// How many cores the process has.
    pub(super) cores: usize,
}

impl Timing {
    /// The time from the tick before to the start of the gap.
    pub(super) fn before_gap(&self) -> Duration {
        self.now.saturating_sub(self.gap + self.previous)
    }
}

#[derive(Debug)]
pub(crate) struct Pace {
    random: fastrand::Rng,
    mean: Duration,
    last_tick: Duration,
    due: Duration,
    cores: usize,
    core_is_spare: bool,
    /// Since the load was last judged: when that was, the CPU time then, and the most threads seen.
    judged_at: Option<(Duration, Duration)>,
    most_threads: usize,
}

impl Pace {
    pub(crate) fn new(random: fastrand::Rng, cores: usize) -> Self {
        Self {
            random,
            mean: SHORTEST_WHEN_BUSY,
            last_tick: Duration::ZERO,
            due: Duration::MAX,
            cores,
            core_is_spare: false,
            judged_at: None,
            most_threads: 0,
        }
    }

    pub(super) fn time_until_due(&self, now: Duration) -> Duration {
        self.due.saturating_sub(now)
    }

    /// The timing of the pending tick, if it is made `now`.
    pub(super) fn timing(&self, now: Duration) -> Timing {
        let late = now.saturating_sub(self.due);
        let gap = if late > STALL { late } else { Duration::ZERO };
        Timing { now, previous: self.last_tick, weight: self.mean, gap, cores: self.cores }
    }

    /// Draws the first tick from `now` on.
    pub(super) fn restart(&mut self, now: Duration) {
        self.due = now + self.mean.mul_f64(-(1.0 - self.random.f64()).ln());
    }

    /// Draws the next tick, after making one `now`. No ticks are made up for a gap.
    pub(super) fn draw(&mut self, now: Duration) {
        self.restart(self.due + self.timing(now).gap);
        self.last_tick = now;
    }

    /// Follows the neediest pipeline seen at a tick. With none, the learned rate stays.
    pub(super) fn follow(&mut self, needs: impl Iterator<Item = Need>, working_threads: usize) {
        self.most_threads = self.most_threads.max(working_threads);
        self.core_is_spare &= working_threads < self.cores;
        let wanted = needs.map(|need| match need {
            Need::Fixed(interval) => interval,
            Need::Adaptive { observed: time, rate_divisor } => {
                let shortest = (time / FIRST_TICKS).clamp(FIRST_WHEN_BUSY, SHORTEST_WHEN_BUSY);
                let busy = (time / TICKS_WHEN_BUSY).max(shortest);
                let spare = (time / TICKS_WHEN_SPARE).max(SHORTEST_WHEN_SPARE);
                let full_rate = if self.core_is_spare { spare } else { busy };
                full_rate
                    .mul_f64(rate_divisor.min(LONGEST.div_duration_f64(full_rate)))
                    .min(busy * MOST_RATE_DIVISOR)
            }
        });
        self.mean = wanted.min().unwrap_or(self.mean);
    }

    /// Judges now and then whether a core is spare, counting the host's own threads too.
    pub(super) fn watch_load(&mut self, now: Duration, cpu_time: impl FnOnce() -> Duration) {
        let period = self.judged_at.and_then(|(then, used)| Some((now.checked_sub(then)?, used)));
        if period.is_some_and(|(elapsed, _)| elapsed < LOAD_PERIOD) {
            return;
        }
        let used = cpu_time();
        if let Some((elapsed, used_before)) = period {
            let busy_cores = used.saturating_sub(used_before).div_duration_f64(elapsed);
            self.core_is_spare =
                self.most_threads < self.cores && busy_cores < self.cores as f64 - 0.6;
        }
        (self.judged_at, self.most_threads) = (Some((now, used)), 0);
    }
}
