//! The threads that run parallel loops, and the choice of whether a loop is worth sharing.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};
use stagelight::internal::{ForkLocal, cores, spawn};

use super::handoff::{Board, Body, Chunks, Iterations, run_alone};

/// A loop that takes less than this on one thread is over before a helper could be of use.
const SHORT_LOOP: Duration = Duration::from_micros(5);
/// After a trial has found a loop worth sharing, it gets another after this many quick shared runs.
const RUNS_BETWEEN_TRIALS: u8 = 16;
const MAX_THREADS: usize = 1024;

/// A small number that no other thread of the process has.
#[inline]
pub(super) fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static NUMBER: usize = NEXT.fetch_add(1, Relaxed));
    NUMBER.with(|&number| number)
}

/// The threads that run parallel loops: the caller, and helpers from a rayon pool.
#[derive(Debug)]
pub struct Threads {
    helper_count: usize,
    /// A forked child has none of its parent's threads, so it starts helpers of its own.
    helpers: ForkLocal<Helpers>,
}

struct Helpers {
    /// This is `None` if the threads could not be started. The caller then does all the work.
    pool: Option<Arc<ThreadPool>>,
    is_users_pool: bool,
    board: Arc<Board>,
}

impl std::fmt::Debug for Helpers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.pool.fmt(f)
    }
}

impl Helpers {
    fn start(count: usize) -> Self {
        let builder = ThreadPoolBuilder::new().num_threads(count).spawn_handler(|thread| {
            spawn(&format!("stagelight-{}", thread.index()), || thread.run()).map(drop)
        });
        let pool = builder.build().ok().map(Arc::new);
        Self { pool, is_users_pool: false, board: Arc::new(Board::new(count)) }
    }
}

/// What earlier runs of a parallel loop have shown about its length.
///
/// A loop that is quick when shared might be quicker still on one thread. So now and then it gets a
/// *trial*, in which the caller times the first eighth alone.
#[derive(Debug)]
pub(super) struct LoopHistory {
    quick_runs_until_trial: AtomicU8,
}

impl Default for LoopHistory {
    fn default() -> Self {
        Self { quick_runs_until_trial: 1.into() }
    }
}

impl Threads {
    /// `count` threads in all, from 1 to 1024: the caller, and a pool that starts when first needed.
    pub fn new(count: usize) -> Self {
        Self { helper_count: count.clamp(1, MAX_THREADS) - 1, helpers: ForkLocal::new() }
    }

    /// The caller, helped by every thread of your own pool.
    ///
    /// A child that is forked after this call has none of the pool's threads. It leaves the pool alone,
    /// and starts as many threads of its own.
    pub fn with_pool(pool: Arc<ThreadPool>) -> Self {
        let helper_count = pool.current_num_threads();
        let board = Arc::new(Board::new(helper_count));
        let helpers = ForkLocal::new();
        helpers.get_or_init(|| Helpers { pool: Some(pool), is_users_pool: true, board });
        Self { helper_count, helpers }
    }

    /// The threads for calls that name none: one for each of the process's cores.
    #[inline]
    pub(super) fn global() -> &'static Self {
        static GLOBAL: ForkLocal<Threads> = ForkLocal::new();
        GLOBAL.get_or_init(|| Self::new(cores()))
    }

    /// Whether loops may run on threads that Stagelight started, which block signals.
    pub(super) fn has_own_helpers(&self) -> bool {
        self.helper_count > 0 && !self.helpers.get().is_some_and(|helpers| helpers.is_users_pool)
    }

    /// How many threads share a loop, with the caller.
    pub(super) fn count(&self) -> usize {
        self.helper_count + 1
    }

    /// Runs a parallel loop: `own_body` on this thread, and `helper_body` on each helper that joins.
    /// Neither may unwind. Returns false if the loop was abandoned.
    pub(super) fn run(
        &self,
        (mut first, last): Iterations,
        LoopHistory { quick_runs_until_trial }: &LoopHistory,
        mut own_body: impl FnMut(&mut Chunks<'_>),
        helper_body: &Body<'_>,
    ) -> bool {
        if self.helper_count == 0 || first >= last {
            return run_alone((first, last), own_body);
        }
        let started = Instant::now();
        if quick_runs_until_trial.load(Relaxed) == 0 {
            let count = last - first + 1;
            let tried = 1 + (last - first) / 8;
            if !run_alone((first, first + tried - 1), &mut own_body) {
                return false;
            }
            first += tried;
            let elapsed = started.elapsed();
            if elapsed.as_nanos() * count as u128 <= SHORT_LOOP.as_nanos() * tried as u128 {
                return run_alone((first, last), own_body);
            }
            quick_runs_until_trial.store(RUNS_BETWEEN_TRIALS, Relaxed);
        }
        let is_complete = self.share((first, last), own_body, helper_body);
        // Sharing itself takes time, so a short loop may have taken this long.
        if started.elapsed() < 2 * SHORT_LOOP {
            let runs = quick_runs_until_trial.load(Relaxed);
            quick_runs_until_trial.store(runs.saturating_sub(1), Relaxed);
        }
        is_complete
    }

    fn share(
        &self,
        iterations: Iterations,
        own_body: impl FnOnce(&mut Chunks<'_>),
        helper_body: &Body<'_>,
    ) -> bool {
        let Helpers { pool, board, .. } =
            self.helpers.get_or_init(|| Helpers::start(self.helper_count));
        let Some(pool) = pool else { return run_alone(iterations, own_body) };
        board.run(iterations, own_body, helper_body, || {
            let board = board.clone();
            pool.spawn(move || board.help());
        })
    }
}
