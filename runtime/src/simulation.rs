//! The real profiler and sampler on a fake clock.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::{Clock, nanos};
use crate::queue::Queue;
use crate::sampler::{Pace, Sampler};
use crate::sync::Lock;
use crate::{Profiler, Settings};

/// A profiler whose time moves only when told to, for tests that must not depend on the machine.
///
/// It has no thread: [`advance`](Self::advance) makes the ticks that the sampler would have made.
#[derive(Debug)]
pub struct Simulation {
    profiler: Profiler,
    sampler: Arc<Sampler>,
    clock: Arc<quanta::Mock>,
    /// When the next tick falls.
    due: Lock<Duration>,
}

impl Simulation {
    /// A simulation with default settings, on one core. The seed fixes when the ticks fall.
    pub fn new(seed: u64) -> Self {
        Self::with(Settings::default(), 1, seed)
    }

    /// A simulation of a machine with `cores` cores, on which nothing but pipelines runs.
    pub fn with(settings: Settings, cores: usize, seed: u64) -> Self {
        let (source, clock) = quanta::Clock::mock();
        let mut pace = Pace::new(fastrand::Rng::with_seed(seed), cores);
        let due = Lock::new(pace.draw(Duration::ZERO, Duration::ZERO));
        let sampler = Sampler::manual(pace);
        let fake = (Clock::new(source, Duration::ZERO), sampler.clone());
        Self { profiler: Profiler::create(settings, Some(fake)), sampler, clock, due }
    }

    /// The profiler on this clock.
    pub fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// A profiled queue on this clock.
    pub fn queue(&self) -> std::io::Result<Queue> {
        Queue::on_clock(self.profiler.state().clock.clone(), self.profiler.clone())
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.clock.value())
    }

    /// Lets `time` pass, with every thread staying where it is.
    pub fn advance(&self, time: Duration) {
        let (mut due, mut ticker) = (self.due.lock(), self.sampler.ticker.lock());
        let (start, end) = (self.now(), self.now() + time);
        while *due < end {
            let now = start.max(*due);
            ticker.pace.watch_load(now, Duration::default);
            ticker.tick();
            *due = ticker.pace.draw(*due, now);
        }
        self.clock.increment(nanos(time));
    }

    /// Lets `time` pass while the sampler is kept from running.
    pub fn stall(&self, time: Duration) {
        self.clock.increment(nanos(time));
    }

    /// Sets the clock back, as a faulty one might.
    pub fn step_back(&self, time: Duration) {
        self.clock.decrement(nanos(time.min(self.now())));
    }
}
