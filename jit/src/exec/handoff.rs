//! How the caller of a parallel loop shares its iterations with helpers. `tests/loom.rs` checks this
//! file.
//!
//! The caller posts the loop on a [`Board`] and starts on it at once. Helpers find loops there, join
//! them, and claim chunks of iterations from the same counter as the caller. When no chunk is left, the
//! caller closes the loop and waits only for the helpers that have joined. So a helper that is asleep
//! or busy delays nobody, and loops can nest without deadlock.
//!
//! # States of a loop
//!
//! | state | `members` | what may happen |
//! |---|---|---|
//! | open | `n` | A helper joins or leaves. The caller closes the loop. |
//! | closed | `CLOSED + n` | A helper leaves. Nobody can join. |
//! | finished | `CLOSED` | The caller returns, and the body and all that it borrows may be freed. |
//!
//! # Writers and orderings
//!
//! | data | written by | ordering |
//! |---|---|---|
//! | the board's loops and count of helpers | anyone | The board's lock. It also shows a helper all that the caller wrote before posting. |
//! | `posts` | callers, under that lock | Relaxed. It only tells a spinning helper to take the lock again. |
//! | `next` | the caller and members | Relaxed. Atomic updates alone keep chunks disjoint. |
//! | `is_abandoned` | the caller and members | Relaxed. The caller's last read comes after every member has left. |
//! | `members` | helpers join and leave; the caller closes | Leaving is a release, and the caller's check for *finished* is an acquire, so the caller sees all that helpers wrote. Joining and closing are relaxed: they update one word, so one of them comes first. |
//! | `is_caller_asleep` | the caller | Its own lock. The caller checks `members` under it, and the last helper takes it after leaving, so no wake-up is lost. |
//!
//! # Tolerated races
//!
//! - A helper finds a loop that is closed before it can join. It then touches only the [`Loop`], which
//!   its `Arc` keeps alive, and never the body.
//! - A helper joins after the last chunk was claimed. It leaves without calling the body.
//! - A thread claims a chunk just after another has abandoned the loop. That chunk is still run.
//! - A helper stops just before a loop is posted. It lowers the count of helpers under the board's
//!   lock, so that loop's caller starts another.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};

use crossbeam_utils::CachePadded;

use super::sync::{AtomicBool, AtomicI64, AtomicUsize, Condvar, Lock, spin_until};

/// The iterations that are left are divided into this many chunks for each thread, and a claim takes
/// one of them. So chunks shrink towards the end, and the threads finish close together.
const CHUNKS_PER_THREAD: i64 = 4;
/// The bit of [`Loop::members`] that stops helpers from joining.
const CLOSED: usize = 1 << (usize::BITS - 1);

/// The first and the last counter of a run of iterations.
pub(super) type Iterations = (i64, i64);

/// What a helper does in a loop: it runs chunks until there are no more. It must not unwind.
pub(super) type Body<'a> = dyn Fn(&mut Chunks<'_>) + Sync + 'a;

/// The place where callers post their loops and helpers look for work.
pub(super) struct Board {
    max_helpers: usize,
    state: Lock<BoardState>,
    /// How many loops have been posted. Idle helpers spin on this, and leave the lock alone.
    posts: CachePadded<AtomicUsize>,
}

#[derive(Default)]
struct BoardState {
    loops: Vec<Arc<Loop>>,
    /// How many helpers have been asked for and have not stopped. Each will look at `loops` again.
    helpers: usize,
}

/// One execution of a parallel loop.
struct Loop {
    /// The first counter that nobody has claimed.
    next: CachePadded<AtomicI64>,
    last: i64,
    /// How many threads are expected to take part, with the caller.
    threads: i64,
    is_abandoned: AtomicBool,
    /// How many helpers have joined and not yet left, plus [`CLOSED`] once no more may join.
    members: AtomicUsize,
    /// A helper may follow this pointer only while it is a member.
    body: *const Body<'static>,
    // The caller does not park, because that could use up a wake-up that the host meant for itself.
    is_caller_asleep: Lock<bool>,
    finished: Condvar,
}

// SAFETY: `body` points to something `Sync`, and the other fields are `Send` and `Sync`.
unsafe impl Send for Loop {}
// SAFETY: as above.
unsafe impl Sync for Loop {}

/// The chunks of a loop that one thread runs.
pub(super) struct Chunks<'a> {
    /// A chunk that has been claimed and not yet started.
    claimed: Option<Iterations>,
    /// The loop to claim further chunks from, unless `claimed` was all of it.
    more: Option<&'a Loop>,
    is_abandoned: &'a AtomicBool,
}

impl Chunks<'_> {
    pub(super) fn next(&mut self) -> Option<Iterations> {
        self.claimed.take().or_else(|| self.more?.claim())
    }

    /// Stops every thread from claiming another chunk.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }
}

/// Runs all iterations as one chunk on this thread. Returns false if `body` abandoned the loop.
pub(super) fn run_alone((first, last): Iterations, body: impl FnOnce(&mut Chunks<'_>)) -> bool {
    let is_abandoned = AtomicBool::new(false);
    let claimed = (first <= last).then_some((first, last));
    body(&mut Chunks { claimed, more: None, is_abandoned: &is_abandoned });
    !is_abandoned.load(Relaxed)
}

impl Loop {
    fn claim(&self) -> Option<Iterations> {
        let size = |first: i64| 1 + (self.last - first) / (CHUNKS_PER_THREAD * self.threads);
        let advance = |first: i64| self.has_work_from(first).then(|| first + size(first));
        let first = self.next.try_update(Relaxed, Relaxed, advance).ok()?;
        Some((first, first + size(first) - 1))
    }

    fn has_work_from(&self, first: i64) -> bool {
        first <= self.last && !self.is_abandoned.load(Relaxed)
    }

    fn chunks(&self, claimed: Option<Iterations>) -> Chunks<'_> {
        Chunks { claimed, more: Some(self), is_abandoned: &self.is_abandoned }
    }

    /// Joins the loop unless it is closed, runs chunks until none is left, and leaves.
    fn help(&self) {
        let join = |members| (members < CLOSED).then_some(members + 1);
        if self.members.try_update(Relaxed, Relaxed, join).is_err() {
            return;
        }
        if let claimed @ Some(_) = self.claim() {
            // SAFETY: the caller keeps the body alive until every member has left.
            unsafe { (*self.body)(&mut self.chunks(claimed)) };
        }
        let is_last = self.members.fetch_sub(1, Release) == CLOSED + 1;
        // Notifying is a system call, and the caller is usually still spinning.
        if is_last && *self.is_caller_asleep.lock() {
            self.finished.notify_one();
        }
    }

    /// Stops helpers from joining, and waits until those that have joined have left.
    fn close(&self) {
        self.members.fetch_or(CLOSED, Relaxed);
        let is_finished = || self.members.load(Acquire) == CLOSED;
        if spin_until(is_finished) {
            return;
        }
        let mut is_asleep = self.is_caller_asleep.lock();
        *is_asleep = true;
        while !is_finished() {
            is_asleep = self.finished.wait(is_asleep).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl Board {
    pub(super) fn new(max_helpers: usize) -> Self {
        Self { max_helpers, state: Lock::default(), posts: CachePadded::default() }
    }

    /// Runs a loop: `own_body` on this thread, and `helper_body` on each helper that joins. Returns
    /// false if the loop was abandoned.
    ///
    /// Each call of `start_helper` should have some other thread call [`help`](Self::help), sooner or
    /// later. None of the three closures may unwind.
    pub(super) fn run(
        &self,
        (first, last): Iterations,
        own_body: impl FnOnce(&mut Chunks<'_>),
        helper_body: &Body<'_>,
        mut start_helper: impl FnMut(),
    ) -> bool {
        let useful_helpers = self.max_helpers.min((last - first).max(0) as usize);
        // SAFETY: only the lifetime changes. The pointer is followed only by members of the loop, and
        // `close` waits for them below.
        let body =
            unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(helper_body) };
        let posted = Arc::new(Loop {
            next: AtomicI64::new(first).into(),
            last,
            threads: useful_helpers as i64 + 1,
            is_abandoned: AtomicBool::new(false),
            members: AtomicUsize::new(0),
            body,
            is_caller_asleep: Lock::default(),
            finished: Condvar::new(),
        });
        let claimed = posted.claim();

        let mut state = self.state.lock();
        state.loops.push(posted.clone());
        let new_helpers = useful_helpers.min(self.max_helpers - state.helpers);
        state.helpers += new_helpers;
        self.posts.fetch_add(1, Relaxed);
        drop(state);
        (0..new_helpers).for_each(|_| start_helper());

        own_body(&mut posted.chunks(claimed));
        self.state.lock().loops.retain(|other| !Arc::ptr_eq(other, &posted));
        posted.close();
        !posted.is_abandoned.load(Relaxed)
    }

    /// Helps with posted loops, and returns once there has been nothing to do for a short while.
    pub(super) fn help(&self) {
        let mut has_waited_in_vain = false;
        loop {
            let mut state = self.state.lock();
            let posts = self.posts.load(Relaxed);
            let has_work = |posted: &&Arc<Loop>| posted.has_work_from(posted.next.load(Relaxed));
            let found = state.loops.iter().find(has_work).cloned();
            if found.is_none() && has_waited_in_vain {
                state.helpers -= 1;
                return;
            }
            drop(state);
            has_waited_in_vain = match found {
                Some(posted) => {
                    posted.help();
                    false
                }
                None => !spin_until(|| self.posts.load(Relaxed) != posts),
            };
        }
    }
}
