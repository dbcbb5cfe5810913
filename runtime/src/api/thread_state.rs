//! One thread's part in a run. A thread reuses it from one run of a pipeline to the next.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::pipeline::Pipeline;
use super::session::{Session, SessionLink};
use super::span::of_run::RunSpans;
use crate::collect::{FuncId, RunBuffer, Slot, Sums, ThreadSample};

/// A thread keeps the states of this many pipelines. Making one anew costs a lock and some allocations.
const KEPT: usize = 64;

thread_local!(static CACHE: Cache = const {
    Cache { latest: Cell::new(None), earlier: RefCell::new(Vec::new()) }
});

/// A pipeline's id and a session's generation.
type Key = (u64, u64);

/// The states that this thread is not using now.
struct Cache {
    /// The state of the thread's latest run. Older states give up their slots, since every slot in use
    /// adds work to each tick.
    latest: Cell<Option<Box<ThreadRunState>>>,
    earlier: RefCell<Vec<(Key, Box<ThreadRunState>)>>,
}

impl Cache {
    #[cold]
    fn put_away(&self, state: Box<ThreadRunState>) {
        state.slot.give_back();
        let mut earlier = self.earlier.borrow_mut();
        if earlier.len() == KEPT {
            // A random one goes. A thread that cycles through more pipelines would need the oldest next.
            earlier.swap_remove(fastrand::Rng::with_seed(state.run ^ state.key.0).usize(..KEPT));
        }
        earlier.push((state.key, state));
    }

    fn take_earlier(&self, key: Key) -> Option<Box<ThreadRunState>> {
        let mut earlier = self.earlier.borrow_mut();
        let place = earlier.iter().position(|(other, _)| *other == key)?;
        Some(earlier.swap_remove(place).1)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.latest.take().inspect(|state| state.slot.give_back());
    }
}

/// How far a run has come. Only the thread that started the run uses this.
#[derive(Debug, Default)]
pub(super) struct Progress {
    pub(super) epoch: u64,
    /// The clock's reading when the run began.
    pub(super) start: u64,
    pub(super) stage: Cell<usize>,
    /// The clock's reading when the stage began. Between runs, it is when the last one ended.
    pub(super) stage_start: Cell<u64>,
    /// This is 0 unless the run has given its size.
    pub(super) size: Cell<u64>,
    pub(super) was_panicking: bool,
    pub(super) tag: RefCell<String>,
    pub(super) spans: Option<RefCell<RunSpans>>,
}

/// It is boxed, so that a run or a task is a single pointer.
#[derive(Debug)]
pub(crate) struct ThreadRunState {
    key: Key,
    /// While the state is among the cache's earlier ones, this slot is no longer its own.
    pub(crate) slot: &'static Slot,
    pub(super) run: u64,
    first_func_id: u32,
    pub(super) buffer: Arc<RunBuffer>,
    pub(super) session: SessionLink,
    pub(super) sums: Sums,
    pub(super) progress: Progress,
}

impl ThreadRunState {
    /// A state with a slot of its own, for a task.
    pub(super) fn new(buffer: Arc<RunBuffer>) -> Box<Self> {
        Box::new(Self {
            key: (0, 0),
            slot: Slot::take(),
            run: 0,
            first_func_id: buffer.description.first_func_id(),
            session: SessionLink::default(),
            sums: Sums::new(&buffer.description),
            progress: Progress::default(),
            buffer,
        })
    }

    /// This thread's state for a run of `pipeline`.
    #[inline]
    pub(super) fn take(pipeline: &Pipeline, session: &Arc<Session>) -> Box<Self> {
        let key = (pipeline.id, session.generation());
        match CACHE.try_with(|cache| cache.latest.take()) {
            Ok(Some(latest)) if latest.key == key => latest,
            other => Self::exchange(other.unwrap_or(None), key, pipeline, session),
        }
    }

    /// Puts `latest` away, and finds or makes the state for `key`.
    #[cold]
    fn exchange(
        latest: Option<Box<Self>>,
        key: Key,
        pipeline: &Pipeline,
        session: &Arc<Session>,
    ) -> Box<Self> {
        let kept = CACHE.try_with(|cache| {
            let kept = cache.take_earlier(key);
            latest.into_iter().for_each(|latest| cache.put_away(latest));
            kept
        });
        if let Ok(Some(mut state)) = kept {
            state.slot = Slot::take();
            return state;
        }
        let mut state = Self::new(session.new_run_buffer(pipeline));
        state.key = key;
        state.session = SessionLink::to(session);
        state.progress.stage_start.set(session.clock.earlier_reading());
        state
    }

    /// Keeps the state for the next run. Its slot must be closed.
    #[inline]
    pub(super) fn keep(self: Box<Self>) {
        let slot = self.slot;
        let kept = CACHE.try_with(|cache| {
            cache.latest.replace(Some(self)).into_iter().for_each(|nested| cache.put_away(nested))
        });
        if kept.is_err() {
            slot.give_back();
        }
    }

    /// Drains the buffer, unless that would mean waiting for the store.
    #[cold]
    pub(super) fn offer_buffer(&self) {
        if let Some(session) = self.session.get()
            && let Some(mut store) = session.try_store()
        {
            store.drain_runs(&self.buffer);
        }
    }

    /// Shows the sampler that this thread works for `run`.
    #[inline]
    pub(super) fn open(&mut self, run: u64, stage: u32, func: FuncId) {
        self.run = run;
        let record = self.buffer.record.id;
        self.slot.state.open(ThreadSample { run, record, stage, token: self.token(func) });
    }

    #[inline]
    pub(super) fn token(&self, func: FuncId) -> u32 {
        self.first_func_id.wrapping_add(func.0)
    }

    #[inline]
    pub(super) fn store(&self, token: u32) {
        // The fences emit no instruction. They keep the compiler from moving loads and stores across.
        compiler_fence(SeqCst);
        self.slot.state.token.store(token, Relaxed);
        compiler_fence(SeqCst);
    }
}
