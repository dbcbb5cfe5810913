//! The real profiler and sampler on a fake clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::profiler::Profiler;
use super::queue::Queue;
use super::session::Kind;
use super::settings::Settings;
use crate::os::{Clock, Lock, ProcessUsage, ThreadProbe, ThreadStatus, nanos};
use crate::sampler::{Kernel, Pace, Sampler};

const FLOODED_CORES: u32 = 64;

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
    kernel: Arc<Lock<FakeKernel>>,
}

#[derive(Debug, Default)]
struct FakeKernel {
    /// The CPU time of a thread that has run whenever any could.
    cpu_time: Duration,
    /// The CPU time of the threads that have flooded the machine.
    flood_time: Duration,
    threads: HashMap<ThreadProbe, FakeThread>,
}

#[derive(Clone, Copy, Debug, Default)]
struct FakeThread {
    /// The time for which it did not run while others did.
    lost: Duration,
    /// While it is off the processor, its state as `ps` would show it.
    off: Option<u8>,
    page_faults: u64,
}

impl Kernel for Lock<FakeKernel> {
    fn cpu_time(&self, thread: ThreadProbe) -> Option<Duration> {
        let kernel = self.lock();
        Some(kernel.cpu_time - kernel.threads.get(&thread).copied().unwrap_or_default().lost)
    }

    fn status(&self, thread: ThreadProbe) -> Option<ThreadStatus> {
        let FakeThread { off, page_faults, .. } =
            self.lock().threads.get(&thread).copied().unwrap_or_default();
        // No clock moves during a tick, which is what a sampler sees of the threads on its own core.
        Some(ThreadStatus { state: off.unwrap_or(b'R'), page_faults, shares_our_core: true })
    }

    fn process_usage(&self) -> ProcessUsage {
        let kernel = self.lock();
        let page_faults = kernel.threads.values().map(|thread| thread.page_faults).sum();
        ProcessUsage { cpu_time: kernel.flood_time, page_faults }
    }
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
        let kernel = Arc::<Lock<FakeKernel>>::default();
        let pace = Pace::new(fastrand::Rng::with_seed(seed), cores);
        let sampler = Sampler::manual(pace, clock.clone(), kernel.clone());
        let profiler = Profiler::create(settings, Kind::Simulated(clock, sampler.clone()));
        Self { profiler, sampler, counter, time, kernel }
    }

    /// The profiler on this clock.
    pub fn profiler(&self) -> &Profiler {
        &self.profiler
    }

    /// A profiled queue on this clock.
    pub fn queue(&self) -> std::io::Result<Queue> {
        Queue::on_clock(self.profiler.session().clock.clone(), self.profiler.clone())
    }

    /// Lets `time` pass, with every thread running in the func that it is in.
    pub fn advance(&self, mut time: Duration) {
        let mut ticker = self.sampler.ticker.lock();
        while let wait = ticker.time_until_due()
            && wait < time
        {
            self.run_unwatched(wait);
            time -= wait;
            ticker.tick();
        }
        self.run_unwatched(time);
    }

    /// Like [`advance`](Self::advance), but this thread is blocked.
    pub fn block(&self, time: Duration) {
        self.advance_off_processor(time, b'S');
    }

    /// Like [`advance`](Self::advance), but this thread waits for a core.
    pub fn wait_for_core(&self, time: Duration) {
        self.advance_off_processor(time, b'R');
    }

    fn advance_off_processor(&self, time: Duration, state: u8) {
        self.change_this_thread(|thread| thread.off = Some(state));
        self.advance(time);
        self.change_this_thread(|thread| thread.off = None);
    }

    /// Gives this thread `count` page faults.
    pub fn fault(&self, count: u64) {
        self.change_this_thread(|thread| thread.page_faults += count);
    }

    fn change_this_thread(&self, change: impl FnOnce(&mut FakeThread)) {
        change(self.kernel.lock().threads.entry(ThreadProbe::of_this_thread()).or_default());
    }

    /// Lets `time` pass while a flood of the process's own threads keeps the sampler from running.
    pub fn starve(&self, time: Duration) {
        self.kernel.lock().flood_time += FLOODED_CORES * time;
        self.run_unwatched(time);
    }

    /// Lets `time` pass while other processes keep the sampler from running, but not the pipeline.
    pub fn run_unwatched(&self, time: Duration) {
        let mut kernel = self.kernel.lock();
        kernel.cpu_time += time;
        let off = kernel.threads.values_mut().filter(|thread| thread.off.is_some());
        off.for_each(|thread| thread.lost += time);
        self.stall(time);
    }

    /// Lets `time` pass while the whole process is stopped, the sampler included.
    pub fn stall(&self, time: Duration) {
        self.counter.increment(nanos(time));
        self.time.fetch_add(nanos(time), Relaxed);
    }

    /// Sets the processor's counter back, as a suspend may.
    pub fn step_back(&self, time: Duration) {
        self.counter.decrement(nanos(time).min(self.counter.value()));
    }
}
