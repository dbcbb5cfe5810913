//! Whether each thread is on a processor, blocked, or waiting for a core, and how often it faults.
//!
//! A thread's CPU clock is cheap to read, and usually settles the matter: the thread has run ever since
//! the last tick, or is running now. Only otherwise is its status read from `/proc`.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use super::pace::Timing;
use crate::os::{Clock, ProcessUsage, ThreadProbe, ThreadStatus};
use crate::profile::{ThreadStates, ratio};

/// A tick reads no more statuses than this. The other threads are judged by their clocks alone.
const STATUSES_PER_TICK: u32 = 8;
/// The most that one tick takes from a thread whose core the sampler borrows.
const TICK_COST: Duration = Duration::from_micros(80);
/// Other threads of the process are a crowd if they have kept this fraction of a core busy for this long.
const CROWD: f64 = 0.2;
const CROWD_MEMORY: Duration = Duration::from_millis(50);
/// A thread's habits follow about this many of its latest ticks.
const HABIT_TICKS: f64 = 16.0;
/// A state that is seen at a smaller fraction of the ticks than this is not a habit.
const RARE: f64 = 0.02;
/// The history of a thread that has not been seen for this long may be dropped.
const FORGET_AFTER: Duration = Duration::from_secs(1);

const RUNNING: ThreadStates = ThreadStates { running: 1.0, blocked: 0.0, core_wait: 0.0 };
const BLOCKED: ThreadStates = ThreadStates { running: 0.0, blocked: 1.0, core_wait: 0.0 };
const WAITING: ThreadStates = ThreadStates { running: 0.0, blocked: 0.0, core_wait: 1.0 };

/// What one tick found out about one thread. What is unknown is left at its default.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    pub(super) now: ThreadStates,
    /// If the tick was late, the thread's states meanwhile.
    pub(super) in_gap: ThreadStates,
    /// The page faults since they were last counted, and how long ago that was.
    pub(super) faults: Option<(u64, Duration)>,
}

/// What is remembered about a thread from one tick to the next.
#[derive(Debug, Default)]
struct History {
    last: Option<Reading>,
    activity: Activity,
    /// Whether it was then known to be off the processor, but not blocked.
    is_runnable: bool,
    /// The fractions of recent ticks at which it was certainly blocked, or certainly waiting for a core.
    habits: ThreadStates,
    faults: Option<FaultCount>,
}

/// One reading of a thread's CPU clock.
#[derive(Clone, Copy, Debug)]
struct Reading {
    /// When its tick began, and when it was taken. The sampler may lose its core in between.
    tick: Duration,
    at: Duration,
    cpu_time: Duration,
}

#[derive(Clone, Copy, Debug)]
struct FaultCount {
    at: Duration,
    of_thread: u64,
    of_process: u64,
}

/// A thread's status, which is read at most once, and only if the tick can afford it.
struct LazyStatus<'a> {
    kernel: &'a dyn Kernel,
    thread: ThreadProbe,
    reads_left: &'a mut u32,
    known: Option<ThreadStatus>,
}

impl LazyStatus<'_> {
    fn get(&mut self) -> Option<ThreadStatus> {
        if self.known.is_none() {
            *self.reads_left = self.reads_left.checked_sub(1)?;
            self.known = self.kernel.status(self.thread);
        }
        self.known
    }
}

#[derive(Debug)]
pub(super) struct ThreadWatcher {
    kernel: Arc<dyn Kernel>,
    clock: Clock,
    histories: FxHashMap<ThreadProbe, History>,
    /// Threads that have not been seen lately are forgotten when `histories` grows past this.
    prune_at: usize,
    reads_left: u32,
    /// What the process had used at the last tick, and at this one.
    usage: [ProcessUsage; 2],
    /// The seconds of CPU time that the process has lately used beyond the threads that ticks have seen.
    /// The clocks are read at different moments, so it may be a little below 0.
    others_cpu_time: f64,
    /// The thread that made the last tick, and its CPU time then.
    own_cpu_time: Option<(ThreadProbe, Duration)>,
}

impl ThreadWatcher {
    pub(super) fn new(kernel: Arc<dyn Kernel>, clock: Clock) -> Self {
        Self {
            kernel,
            clock,
            histories: FxHashMap::default(),
            prune_at: 0,
            reads_left: 0,
            usage: Default::default(),
            others_cpu_time: 0.0,
            own_cpu_time: None,
        }
    }

    pub(super) fn process_cpu_time(&self) -> Duration {
        self.usage[1].cpu_time
    }

    /// How likely it is, from 0 to 1, that this tick got its turn only because some of the process's own
    /// threads stopped. That is so if they kept all its cores busy and fewer are `working` now. It may be
    /// so whenever threads that are in no func have lately been busy.
    pub(super) fn crowding(&self, timing: &Timing, working: usize) -> f64 {
        let used = self.usage[1].cpu_time.saturating_sub(self.usage[0].cpu_time);
        let cores = timing.cores;
        if working < cores && used >= timing.gap.mul_f64(cores as f64) + timing.before_gap() {
            return 1.0;
        }
        (self.others_cpu_time / (CROWD * CROWD_MEMORY.as_secs_f64())).clamp(0.0, 1.0)
    }

    pub(super) fn start_tick(&mut self, timing: &Timing) {
        self.reads_left = STATUSES_PER_TICK;
        self.usage = [self.usage[1], self.kernel.process_usage()];
        let elapsed = timing.now.saturating_sub(timing.previous);
        let used = self.usage[1].cpu_time.saturating_sub(self.usage[0].cpu_time);
        self.others_cpu_time *= (-elapsed.div_duration_f64(CROWD_MEMORY)).exp();
        self.others_cpu_time += used.saturating_sub(self.own_new_cpu_time()).as_secs_f64();
        if self.histories.len() > self.prune_at {
            let is_recent = |reading: Reading| reading.at + FORGET_AFTER > timing.previous;
            self.histories.retain(|_, history| history.last.is_some_and(is_recent));
            self.prune_at = 2 * self.histories.len() + 64;
        }
    }

    /// The CPU time that the sampler has used since the last tick, unless another thread made that one.
    fn own_new_cpu_time(&mut self) -> Duration {
        let thread = ThreadProbe::of_this_thread();
        let now = self.kernel.cpu_time(thread).unwrap_or_default();
        match self.own_cpu_time.replace((thread, now)) {
            Some((same, before)) if same == thread => now.saturating_sub(before),
            _ => Duration::ZERO,
        }
    }

    /// Looks at `thread`. A thread that has several slots is looked at only once in a tick.
    pub(super) fn observe(&mut self, thread: ThreadProbe, timing: &Timing) -> Activity {
        let history = self.histories.entry(thread).or_default();
        if history.last.is_some_and(|last| last.tick == timing.now) {
            return history.activity;
        }
        let kernel = &*self.kernel;
        let Some(cpu_time) = kernel.cpu_time(thread) else { return Activity::default() };
        // A clock that has gone back belongs to a new thread with an old one's id.
        if history.last.is_some_and(|last| cpu_time < last.cpu_time) {
            *history = History::default();
        }
        let at = self.clock.now();
        let last = history.last.replace(Reading { tick: timing.now, at, cpu_time });
        let interval = last.map(|last| Interval {
            since_tick: last.tick,
            elapsed: at.saturating_sub(last.at),
            ran: cpu_time - last.cpu_time,
        });
        let status =
            &mut LazyStatus { kernel, thread, reads_left: &mut self.reads_left, known: None };
        let is_advancing = || kernel.cpu_time(thread).is_some_and(|again| again > cpu_time);
        let now = history.states_now(interval, timing, is_advancing, status);
        let in_gap = interval.map(|interval| history.states_in_gap(interval, timing, now));
        let faults = history.new_faults(interval, timing, self.usage[1].page_faults, status);
        self.others_cpu_time -= interval.map_or(0.0, |it| it.ran.min(CROWD_MEMORY).as_secs_f64());
        history.activity = Activity { now, in_gap: in_gap.unwrap_or_default(), faults };
        history.activity
    }
}

/// The time since a thread was last looked at, and how much of it the thread spent on a processor.
#[derive(Clone, Copy, Debug)]
struct Interval {
    since_tick: Duration,
    elapsed: Duration,
    ran: Duration,
}

impl Interval {
    fn lost(self) -> Duration {
        self.elapsed.saturating_sub(self.ran)
    }
}

impl History {
    fn states_now(
        &mut self,
        interval: Option<Interval>,
        timing: &Timing,
        is_advancing: impl FnOnce() -> bool,
        status: &mut LazyStatus<'_>,
    ) -> ThreadStates {
        let before = self.activity.now;
        let was_runnable = std::mem::take(&mut self.is_runnable);
        let has_stood_still = interval.is_some_and(|interval| interval.ran.is_zero());
        if let Some(interval) = interval {
            if has_stood_still && interval.elapsed < TICK_COST {
                // The last tick may have kept it from its core until now.
                self.is_runnable = was_runnable;
                return before;
            }
            if has_stood_still && was_runnable {
                // A thread must run in order to block.
                self.is_runnable = true;
                return self.note(WAITING);
            }
            if self.habits.blocked < RARE && interval.lost() < TICK_COST.min(interval.ran) {
                self.note(RUNNING);
                // A tick stands for its weight, so this makes the lost time add up.
                let core_wait = interval.lost().div_duration_f64(timing.weight).min(1.0);
                return ThreadStates { running: 1.0 - core_wait, blocked: 0.0, core_wait };
            }
        }
        if !has_stood_still && is_advancing() {
            return self.note(RUNNING);
        }
        let status = status.get();
        self.is_runnable = status.is_some_and(|status| matches!(status.state, b'R' | b'T' | b't'));
        match (status, interval) {
            (Some(_), _) if !self.is_runnable => self.note(BLOCKED),
            (Some(status), _) if has_stood_still || !status.shares_our_core => self.note(WAITING),
            // It may have been running until this tick took its core. It was as likely to be running as
            // it has been while it could run.
            (Some(_), Some(interval)) => {
                let waited = interval.lost().as_secs_f64() * self.waiting_part();
                self.note(RUNNING);
                let running =
                    ratio(interval.ran.as_secs_f64(), interval.ran.as_secs_f64() + waited);
                ThreadStates { running, blocked: 0.0, core_wait: 1.0 - running }
            }
            (Some(_), None) => RUNNING,
            (None, _) if has_stood_still && before.blocked == 1.0 => BLOCKED,
            (None, Some(interval)) => {
                // It is not running now, so it counts only if it is on the sampler's core.
                let on_our_core = (timing.cores as f64).recip();
                let running =
                    on_our_core * interval.ran.div_duration_f64(interval.elapsed).min(1.0);
                let blocked =
                    if self.habits.blocked < RARE { 0.0 } else { 1.0 - self.waiting_part() };
                ThreadStates::with(running, blocked)
            }
            (None, None) => ThreadStates::default(),
        }
    }

    /// Adds a state that is certain to the thread's habits, and returns it.
    fn note(&mut self, state: ThreadStates) -> ThreadStates {
        self.habits = self.habits * (1.0 - 1.0 / HABIT_TICKS) + state * (1.0 / HABIT_TICKS);
        state
    }

    /// The fraction of its time off the processor that the thread usually spends waiting for a core.
    fn waiting_part(&self) -> f64 {
        self.habits.core_wait / (self.habits.core_wait + self.habits.blocked + RARE)
    }

    fn states_in_gap(
        &self,
        interval: Interval,
        timing: &Timing,
        now: ThreadStates,
    ) -> ThreadStates {
        if timing.gap.is_zero() {
            return ThreadStates::default();
        }
        // Some of its CPU time was before the gap: all that there was room for, if it usually runs.
        let before_gap = interval.elapsed.saturating_sub(timing.gap);
        let ran = match self.habits.running > self.habits.core_wait {
            true => interval.ran.saturating_sub(before_gap.mul_f64(self.activity.now.running)),
            false => interval.ran.mul_f64(timing.gap.div_duration_f64(timing.gap + before_gap)),
        };
        let running = ran.div_duration_f64(timing.gap).min(1.0);
        ThreadStates::with(running, self.activity.now.blocked.midpoint(now.blocked))
    }

    fn new_faults(
        &mut self,
        interval: Option<Interval>,
        timing: &Timing,
        of_process: u64,
        status: &mut LazyStatus<'_>,
    ) -> Option<(u64, Duration)> {
        let has_stood_still =
            |since: Duration| interval.is_some_and(|it| it.ran.is_zero() && it.since_tick == since);
        let of_thread = match self.faults {
            Some(old) if old.of_process == of_process || has_stood_still(old.at) => old.of_thread,
            _ => status.get()?.page_faults,
        };
        let old = self.faults.replace(FaultCount { at: timing.now, of_thread, of_process })?;
        Some((of_thread.saturating_sub(old.of_thread), timing.now.saturating_sub(old.at)))
    }
}
