//! The real profiler and sampler on a fake clock.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::profiler::Profiler;
use super::queue::Queue;
use super::session::Kind;
use super::settings::Settings;
use crate::os::{Clock, Lock, nanos};
use crate::sampler::{Pace, Sampler};

/// A profiler whose time moves only when told to, for tests that must not depend on the machine.
///
/// It has no thread: [`advance`](Self::advance) makes the ticks that the sampler would have made.
#[derive(Debug)]
pub struct Simulation {
    profiler: Profiler,
    sampler: Arc<Sampler>,
    /// What stands in for the processor's counter.
    counter: Arc<quanta::Mock>,
    /// The true time in nanoseconds, which never goes back.
    time: Arc<AtomicU64>,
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
        let (source, counter) = quanta::Clock::mock();
        let time = Arc::<AtomicU64>::default();
        let reference = time.clone();
        let clock = Clock::new(source, Duration::ZERO, move || {
            Duration::from_nanos(reference.load(Relaxed))
        });
        let mut pace = Pace::new(fastrand::Rng::with_seed(seed), cores);
        let due = Lock::new(pace.draw(Duration::ZERO, Duration::ZERO));
        let sampler = Sampler::manual(pace);
        let profiler = Profiler::create(settings, Kind::Simulated(clock, sampler.clone()));
        Self { profiler, sampler, counter, time, due }
    }

    /// The profiler on this clock.
    pub fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// A profiled queue on this clock.
    pub fn queue(&self) -> std::io::Result<Queue> {
        Queue::on_clock(self.profiler.session().clock.clone(), self.profiler.clone())
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.time.load(Relaxed))
    }

    /// Lets `time` pass, with every thread staying where it is.
    pub fn advance(&self, time: Duration) {
        let mut due = self.due.lock();
        let mut ticker = self.sampler.ticker.lock();
        let start = self.now();
        let end = self.now() + time;
        while *due < end {
            let now = start.max(*due);
            ticker.pace.watch_load(now, Duration::default);
            ticker.tick();
            *due = ticker.pace.draw(*due, now);
        }
        self.stall(time);
    }

    /// Lets `time` pass while the sampler is kept from running.
    pub fn stall(&self, time: Duration) {
        self.counter.increment(nanos(time));
        self.time.fetch_add(nanos(time), Relaxed);
    }

    /// Sets the processor's counter back, as a suspend may.
    pub fn step_back(&self, time: Duration) {
        self.counter.decrement(nanos(time).min(self.counter.value()));
    }
}
