//! The thread that reads every slot at random moments. Each such reading is a *tick*.

mod activity;
mod gap;
mod kernel;
mod pace;
mod sighting;
mod tick;
mod variance;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

pub(crate) use kernel::Kernel;
use kernel::RealKernel;
pub(crate) use pace::Pace;
use tick::{NewRecords, Ticker};

use crate::collect::{Record, Slot};
use crate::os::{self, Background, Clock, ForkLocal, Lock, SignalMask, SignalSafeLock, StopFlag};

/// The thread parks once no pipeline has run for this long.
const IDLE: Duration = Duration::from_millis(750);

/// After the thread has said that it will park, it waits this long and looks for runs once more.
const LAST_LOOK: Duration = Duration::from_millis(1);

static OF_PROCESS: ForkLocal<Arc<Sampler>> = ForkLocal::new();

#[derive(Debug)]
// Every thread's runs read it, so it must not share a cache line with data that one of them writes.
#[repr(align(128))]
pub(crate) struct Sampler {
    /// While this is set, a run that starts need not wake the thread.
    is_awake: AtomicBool,
    new_records: Arc<NewRecords>,
    /// The report at exit needs this lock, so it is taken only while signals are blocked.
    pub(crate) ticker: Lock<Ticker>,
    thread: SignalSafeLock<Option<Background>>,
}

impl Sampler {
    fn new(pace: Pace, clock: Clock, kernel: Arc<dyn Kernel>) -> Arc<Self> {
        let new_records = Arc::<NewRecords>::default();
        Arc::new(Self {
            is_awake: AtomicBool::new(false),
            ticker: Lock::new(Ticker::new(new_records.clone(), pace, clock, kernel)),
            thread: SignalSafeLock::new(None),
            new_records,
        })
    }

    /// The one sampler that serves every profiler on the real clock. It has no thread until a run.
    pub(crate) fn of_process() -> Arc<Self> {
        let new = || {
            let pace = Pace::new(fastrand::Rng::new(), os::cores());
            Self::new(pace, Clock::system().clone(), Arc::new(RealKernel))
        };
        OF_PROCESS.get_or_init(new).clone()
    }

    /// A sampler that never has a thread, because its owner makes the ticks.
    #[cfg(feature = "simulation")]
    pub(crate) fn manual(pace: Pace, clock: Clock, kernel: Arc<dyn Kernel>) -> Arc<Self> {
        let sampler = Self::new(pace, clock, kernel);
        sampler.ticker.lock().restart();
        sampler.is_awake.store(true, Relaxed);
        sampler
    }

    /// Samples the runs of `record` from now on. This never waits for a tick, and may be repeated.
    pub(crate) fn watch(&self, record: &Arc<Record>) {
        self.new_records.push(record);
    }

    /// Makes sure that the thread is ticking. Every run calls this as it starts.
    #[inline]
    pub(crate) fn wake(self: &Arc<Self>) {
        if !self.is_awake.load(Relaxed) {
            self.start();
        }
    }

    #[cold]
    fn start(self: &Arc<Self>) {
        let mut thread = self.thread.lock();
        self.is_awake.store(true, Relaxed);
        match &*thread {
            Some(thread) => thread.unpark(),
            None => {
                let sampler = self.clone();
                // If no thread can start, stages are still clocked, and the report calls them unsampled.
                *thread = Background::spawn("stagelight", move |stop| sampler.serve(stop)).ok();
            }
        }
    }

    /// Makes the pending tick on this thread if it is overdue, so that a profile that is read just after
    /// a pause accounts for that pause.
    pub(crate) fn catch_up(&self) {
        let _signals = SignalMask::block_all();
        let mut ticker = self.ticker.lock();
        if ticker.is_overdue() {
            ticker.tick();
        }
    }

    /// Ends the process's sampler thread, if there is one. The next run starts another.
    pub(crate) fn stop() {
        let Some(sampler) = OF_PROCESS.get() else { return };
        let mut thread = sampler.thread.lock();
        *thread = None;
        sampler.is_awake.store(false, Relaxed);
    }

    fn serve(&self, stop: &StopFlag) {
        os::ask_for_prompt_wakeups();
        while let Some(runs) = self.tick_until_idle(stop) {
            // A run that starts just now may not see this store, and this thread may not yet see that
            // run. A fence in every run would rule that out; waiting a moment here is much cheaper. If
            // even that is not enough, one run goes unsampled.
            self.is_awake.store(false, Relaxed);
            thread::sleep(LAST_LOOK);
            if Slot::runs_started() == runs && !stop.is_set() {
                thread::park();
            }
            self.is_awake.store(true, Relaxed);
        }
    }

    /// Returns the count of started runs once that has stood still for a while, or `None` on `stop`.
    fn tick_until_idle(&self, stop: &StopFlag) -> Option<u64> {
        let mut ticker = self.ticker.lock();
        ticker.restart();
        let mut runs = Slot::runs_started();
        let mut last_active = ticker.now();
        while !stop.is_set() {
            let wait = ticker.time_until_due();
            if !wait.is_zero() {
                drop(ticker);
                thread::park_timeout(wait);
                ticker = self.ticker.lock();
                continue;
            }
            let is_running = ticker.tick();
            let started = Slot::runs_started();
            if is_running || started != runs {
                runs = started;
                last_active = ticker.now();
            } else if ticker.now() > last_active + IDLE {
                return Some(runs);
            }
        }
        None
    }
}
