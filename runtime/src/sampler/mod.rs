//! The thread that looks at every slot at random moments.

mod doubt;
mod pace;
mod tick;

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
pub(crate) use doubt::Doubt;
pub(crate) use pace::Pace;
use tick::Ticker;

use crate::host::{ForkLocal, os};
use crate::records::Record;
use crate::slot::Slot;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, Lock};

/// How long without a run before the sampler parks.
const IDLE: Duration = Duration::from_millis(750);

const LAST_LOOK: Duration = Duration::from_millis(1);

static OF_PROCESS: ForkLocal<Arc<Sampler>> = ForkLocal::new();

#[derive(Debug)]
// Runs read it from every thread, so it shares no cache line with what one of them writes.
#[repr(align(128))]
pub(crate) struct Sampler {
    /// While this is set, a starting run need not wake the thread.
    is_awake: AtomicBool,
    stopping: AtomicBool,
    /// New records go through a channel, so that a first run never waits for a tick.
    introductions: Sender<Weak<Record>>,
    /// Held by the thread while it lives, and kept when it stops.
    pub(crate) ticker: Lock<Ticker>,
    thread: Lock<Option<JoinHandle<()>>>,
}

impl Sampler {
    fn new(pace: Pace) -> Arc<Self> {
        let (introductions, new_records) = crossbeam_channel::unbounded();
        Arc::new(Self {
            is_awake: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            introductions,
            ticker: Lock::new(Ticker::new(new_records, pace)),
            thread: Lock::new(None),
        })
    }

    /// The one sampler that serves every profiler on the real clock. It has no thread until a run.
    pub(crate) fn of_process() -> Arc<Self> {
        OF_PROCESS.get_or_init(|| Self::new(Pace::new(fastrand::Rng::new(), os::cores()))).clone()
    }

    /// A sampler that never has a thread: its owner makes the ticks.
    #[cfg(feature = "simulation")]
    pub(crate) fn manual(pace: Pace) -> Arc<Self> {
        let sampler = Self::new(pace);
        sampler.is_awake.store(true, Relaxed);
        sampler
    }

    pub(crate) fn introduce(&self, record: &Arc<Record>) {
        let _ = self.introductions.send(Arc::downgrade(record));
        // Pipelines that are compiled and never run wake no thread to empty the channel.
        if let Some(mut ticker) = self.ticker.try_lock() {
            ticker.meet_new_records();
        } else if self.introductions.len() > 1024 {
            self.unpark();
        }
    }

    /// Called as each run starts.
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
            Some(thread) => thread.thread().unpark(),
            None => {
                let sampler = self.clone();
                // Without a thread the stages are still clocked, and the report marks them.
                *thread = os::spawn("stagelight", move || sampler.serve()).ok();
            }
        }
    }

    fn unpark(&self) {
        self.thread.lock().iter().for_each(|thread| thread.thread().unpark());
    }

    /// Ends the process's sampler thread, if there is one. The next run starts another.
    pub(crate) fn stop() {
        let Some(sampler) = OF_PROCESS.get() else { return };
        let mut thread = sampler.thread.lock();
        if let Some(thread) = thread.take() {
            sampler.stopping.store(true, Relaxed);
            thread.thread().unpark();
            let _ = thread.join();
            sampler.stopping.store(false, Relaxed);
        }
        sampler.is_awake.store(false, Relaxed);
    }

    fn serve(&self) {
        os::ask_for_prompt_wakeups();
        let mut ticker = self.ticker.lock();
        while let Some(runs) = self.tick_until_idle(&mut ticker) {
            // A run that starts just now may miss this store, and a look at once might miss the run.
            // Looking a little later spares every run a fence. At worst one run would go unsampled.
            self.is_awake.store(false, Relaxed);
            thread::sleep(LAST_LOOK);
            if Slot::runs_started() == runs && !self.stopping.load(Relaxed) {
                thread::park();
            }
            self.is_awake.store(true, Relaxed);
        }
    }

    /// Returns the count of runs that has stood still, or `None` when told to stop.
    fn tick_until_idle(&self, ticker: &mut Ticker) -> Option<u64> {
        let origin = Instant::now();
        let (mut runs, mut last_active) = (Slot::runs_started(), Duration::ZERO);
        let mut due = ticker.pace.draw(Duration::ZERO, Duration::ZERO);
        while !self.stopping.load(Relaxed) {
            let now = origin.elapsed();
            if now < due {
                thread::park_timeout(due - now);
                continue;
            }
            ticker.pace.watch_load(now, os::process_cpu_time);
            let (running, started) = (ticker.tick(), Slot::runs_started());
            if running || started != runs {
                (runs, last_active) = (started, now);
            } else if now - last_active > IDLE {
                return Some(runs);
            }
            due = ticker.pace.draw(due, now);
        }
        None
    }
}
