//! Parallel loops.
//!
//! The caller posts a loop on a board and starts on it at once. Helpers, which are jobs on a rayon
//! pool, take loops from the board and claim chunks from the same counter. When no chunks are left the
//! caller closes the loop and waits only for helpers that have joined, so a sleeping or busy helper
//! delays nobody, and loops can nest without deadlock.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicUsize};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rayon::{ThreadPool, ThreadPoolBuilder};
use stagelight::internal::{ForkLocal, SignalMask};

/// How long a thread spins before it sleeps. Waking one takes about as long.
const PATIENCE: Duration = Duration::from_micros(50);
/// A chunk is this fraction of a thread's fair share of what is left, so chunks shrink towards the end.
const CHUNKS_PER_SHARE: i64 = 4;
/// A loop that takes less than this on one thread is over before a helper could be of use.
const BRIEF: Duration = Duration::from_micros(5);
const RUNS_BETWEEN_TRIALS: u8 = 16;
const MAX_THREADS: usize = 1024;
const CLOSED: usize = 1 << (usize::BITS - 1);

pub(super) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// The threads that run parallel loops: the caller, and helpers from a rayon pool.
#[derive(Debug)]
pub struct Threads {
    helpers: usize,
    given: Option<Arc<ThreadPool>>,
    crew: ForkLocal<Crew>,
}

#[derive(Debug)]
struct Crew {
    /// `None` if no thread could be started: the caller then does all the work.
    pool: Option<Arc<ThreadPool>>,
    board: Arc<Board>,
}

#[derive(Debug, Default)]
struct Board {
    state: Mutex<Posted>,
    /// Changes with each new loop, for helpers to spin on.
    posts: CachePadded<AtomicUsize>,
}

#[derive(Debug, Default)]
struct Posted {
    loops: Vec<Arc<Loop>>,
    /// Helpers that will look at the board again before they stop.
    helpers: usize,
}

/// What is remembered of one loop: how many more short runs to share before trying it alone.
#[derive(Debug)]
pub(super) struct History(AtomicU8);

impl Default for History {
    fn default() -> Self {
        Self(1.into())
    }
}

type Share<'a> = dyn Fn(&mut Chunks<'_>) + Sync + 'a;

struct Loop {
    next: CachePadded<AtomicI64>,
    last: i64,
    threads: i64,
    abandoned: AtomicBool,
    /// How many helpers are in it, and [`CLOSED`] once no more may join.
    joined: AtomicUsize,
    /// Valid only between joining and leaving.
    share: *const Share<'static>,
    caller: Thread,
}

// SAFETY: `share` points to something `Sync`, and the rest is `Send` and `Sync`.
unsafe impl Send for Loop {}
// SAFETY: as above.
unsafe impl Sync for Loop {}

impl std::fmt::Debug for Loop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Loop({:?}..={})", *self.next, self.last)
    }
}

/// One thread's claims on a loop: each a first and a last counter.
pub(super) struct Chunks<'a> {
    claimed: Option<(i64, i64)>,
    /// `None` if the first claim was everything.
    more: Option<&'a Loop>,
    abandoned: &'a AtomicBool,
}

impl Chunks<'_> {
    pub(super) fn next(&mut self) -> Option<(i64, i64)> {
        self.claimed.take().or_else(|| self.more?.claim())
    }

    /// Stops every thread from starting another chunk.
    pub(super) fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }
}

impl Loop {
    fn claim(&self) -> Option<(i64, i64)> {
        let size = |first: i64| 1 + (self.last - first) / (CHUNKS_PER_SHARE * self.threads);
        let advance = |first: i64| {
            (first <= self.last && !self.abandoned.load(Relaxed)).then(|| first + size(first))
        };
        self.next
            .fetch_update(Relaxed, Relaxed, advance)
            .ok()
            .map(|first| (first, first + size(first) - 1))
    }

    fn has_work(&self) -> bool {
        self.next.load(Relaxed) <= self.last && !self.abandoned.load(Relaxed)
    }

    fn help(&self) {
        if self
            .joined
            .fetch_update(Acquire, Relaxed, |joined| (joined < CLOSED).then_some(joined + 1))
            .is_err()
        {
            return;
        }
        if let claimed @ Some(_) = self.claim() {
            // SAFETY: the caller keeps `share` alive until everyone who joined has left.
            unsafe {
                (*self.share)(&mut Chunks { claimed, more: Some(self), abandoned: &self.abandoned })
            };
        }
        if self.joined.fetch_sub(1, AcqRel) == CLOSED + 1 {
            self.caller.unpark();
        }
    }
}

fn alone(first: i64, last: i64, own: impl FnOnce(&mut Chunks<'_>)) -> bool {
    let abandoned = AtomicBool::new(false);
    own(&mut Chunks {
        claimed: (first <= last).then_some((first, last)),
        more: None,
        abandoned: &abandoned,
    });
    !abandoned.into_inner()
}

/// Spins until `is_ready`, and returns false if patience ran out first.
fn spin_until(is_ready: impl Fn() -> bool) -> bool {
    let mut started = None;
    while !is_ready() {
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

impl Board {
    fn lock(&self) -> MutexGuard<'_, Posted> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn help(&self) {
        let mut is_patient = true;
        loop {
            let mut posted = self.lock();
            let (posts, open) = (
                self.posts.load(Relaxed),
                posted.loops.iter().find(|open| open.has_work()).cloned(),
            );
            if open.is_none() && !is_patient {
                posted.helpers -= 1;
                return;
            }
            drop(posted);
            is_patient = open.map(|open| open.help()).is_some()
                || spin_until(|| self.posts.load(Relaxed) != posts);
        }
    }
}

impl Threads {
    /// `count` threads in all, from 1 to 1024: the caller, and a pool that starts when first needed.
    pub fn new(count: usize) -> Self {
        Self { helpers: count.clamp(1, MAX_THREADS) - 1, given: None, crew: ForkLocal::new() }
    }

    /// The caller, helped by every thread of your own pool.
    pub fn with_pool(pool: Arc<ThreadPool>) -> Self {
        Self { helpers: pool.current_num_threads(), given: Some(pool), crew: ForkLocal::new() }
    }

    #[inline]
    pub(super) fn global() -> &'static Self {
        static GLOBAL: LazyLock<Threads> = LazyLock::new(|| Threads::new(cores()));
        &GLOBAL
    }

    fn crew(&self) -> &Crew {
        self.crew.get_or_init(|| {
            let builder = ThreadPoolBuilder::new()
                .num_threads(self.helpers)
                .thread_name(|index| format!("stagelight-{index}"));
            let pool = self.given.clone().or_else(|| {
                let _signals = SignalMask::block_all();
                builder.build().ok().map(Arc::new)
            });
            Crew { pool, board: Arc::default() }
        })
    }

    /// Runs the counters `first..=last`: `own` on this thread, and `share` on each helper that comes.
    /// Neither may unwind. Returns false if a chunk was abandoned.
    pub(super) fn run(
        &self,
        (mut first, last): (i64, i64),
        History(history): &History,
        mut own: impl FnMut(&mut Chunks<'_>),
        share: &Share<'_>,
    ) -> bool {
        if self.helpers == 0 || first >= last {
            return alone(first, last, own);
        }
        let started = Instant::now();
        if history.load(Relaxed) == 0 {
            // A first chunk shows whether the loop is brief.
            let (count, trial) = (last - first + 1, 1 + (last - first) / 8);
            if !alone(first, first + trial - 1, &mut own) {
                return false;
            }
            first += trial;
            if started.elapsed().as_nanos() * count as u128 <= BRIEF.as_nanos() * trial as u128 {
                return alone(first, last, own);
            }
            history.store(RUNS_BETWEEN_TRIALS, Relaxed);
        }
        let completed = self.share_out(first, last, own, share);
        // It may be the sharing that made it this long, which only a trial can tell.
        if started.elapsed() < 2 * BRIEF {
            history.store(history.load(Relaxed).saturating_sub(1), Relaxed);
        }
        completed
    }

    fn share_out(
        &self,
        first: i64,
        last: i64,
        own: impl FnOnce(&mut Chunks<'_>),
        share: &Share<'_>,
    ) -> bool {
        let wanted = self.helpers.min((last - first) as usize);
        let Crew { pool: Some(pool), board } = self.crew() else { return alone(first, last, own) };
        // SAFETY: only the lifetime changes, and this function outlasts every use: see `Loop::help`.
        let share =
            unsafe { std::mem::transmute::<*const Share<'_>, *const Share<'static>>(share) };
        let (next, threads) = (AtomicI64::new(first).into(), wanted as i64 + 1);
        let each = Arc::new(Loop {
            next,
            last,
            threads,
            abandoned: false.into(),
            joined: 0.into(),
            share,
            caller: thread::current(),
        });
        let claimed = each.claim();

        let mut posted = board.lock();
        posted.loops.push(each.clone());
        let absent = wanted.min(self.helpers - posted.helpers);
        posted.helpers += absent;
        board.posts.fetch_add(1, Relaxed);
        drop(posted);
        for _ in 0..absent {
            let board = board.clone();
            pool.spawn(move || board.help());
        }

        own(&mut Chunks { claimed, more: Some(&each), abandoned: &each.abandoned });
        board.lock().loops.retain(|other| !Arc::ptr_eq(other, &each));
        each.joined.fetch_or(CLOSED, AcqRel);
        let is_empty = || each.joined.load(Acquire) == CLOSED;
        if !spin_until(is_empty) {
            while !is_empty() {
                thread::park();
            }
        }
        !each.abandoned.load(Relaxed)
    }
}
