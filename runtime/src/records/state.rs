//! The part of a profiler that belongs to one process.

use std::sync::{Arc, MutexGuard};

use super::{Books, Lane};
use crate::clock::{Clock, nanos};
use crate::profile::{Machine, PipelineStats, Spans};
use crate::sampler::Sampler;
use crate::saver::Saver;
use crate::span::Log;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU64, Lock, unique_id};
use crate::{Pipeline, Profile, Settings};

#[derive(Debug)]
// Runs read it from every thread, so it shares no cache line with what one of them writes.
#[repr(align(128))]
pub(crate) struct State {
    pub(crate) clock: Clock,
    pub(crate) sampler: Arc<Sampler>,
    pub(crate) saver: Saver,
    pub(crate) is_forked_child: bool,
    /// Threads keep their lanes and logs only while this stays the same.
    session: AtomicU64,
    /// How many resets there have been.
    epoch: AtomicU64,
    /// The books' revision when the last session ended.
    written: AtomicU64,
    fixed_interval: Arc<AtomicU64>,
    books: Lock<Books>,
}

impl State {
    pub(crate) fn new(clock: Clock, sampler: Arc<Sampler>, is_forked_child: bool) -> Arc<Self> {
        let fixed_interval = Arc::<AtomicU64>::default();
        Arc::new(Self {
            books: Lock::new(Books::new(clock.clone(), sampler.clone(), fixed_interval.clone())),
            saver: Saver::default(),
            session: AtomicU64::new(unique_id()),
            epoch: AtomicU64::new(0),
            written: AtomicU64::new(0),
            clock,
            sampler,
            is_forked_child,
            fixed_interval,
        })
    }

    pub(crate) fn apply(&self, settings: &Settings) {
        self.fixed_interval.store(settings.interval.map_or(0, nanos), Relaxed);
        self.books().timeline_capacity = settings.timeline_capacity;
        if self.saver.set_path(settings.output.as_deref()) {
            self.new_session();
        }
    }

    #[inline]
    pub(crate) fn session(&self) -> u64 {
        self.session.load(Relaxed)
    }

    /// Sends every thread back for a new lane or log, which starts the saver if it is needed.
    fn new_session(&self) {
        self.session.store(unique_id(), Relaxed);
    }

    /// Stops the saver, and returns whether there are figures that no earlier session had.
    pub(crate) fn end_session(&self) -> bool {
        self.saver.stop();
        self.new_session();
        let revision = self.books().collect();
        self.written.swap(revision, Relaxed) != revision
    }

    #[inline]
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(crate) fn reset(&self) {
        let mut books = self.books();
        books.reset(self.epoch.fetch_add(1, Relaxed) + 1);
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }

    pub(crate) fn try_books(&self) -> Option<MutexGuard<'_, Books>> {
        self.books.try_lock()
    }

    #[cold]
    pub(crate) fn new_lane(self: &Arc<Self>, pipeline: &Pipeline) -> Arc<Lane> {
        self.saver.start(self);
        self.books().new_lane(pipeline, self)
    }

    #[cold]
    pub(crate) fn new_log(self: &Arc<Self>) -> Arc<Log> {
        self.saver.start(self);
        let mut books = self.books();
        let log = Arc::new(Log::new(self.epoch()));
        books.add_log(log.clone());
        log
    }

    /// The profile of a window. `then` runs under the same lock.
    pub(crate) fn read(&self, window: u64, then: impl FnOnce(&mut Books)) -> Profile {
        let mut books = self.books();
        books.collect();
        let figures = books.read(window, true);
        then(&mut books);
        drop(books);
        self.profile(figures)
    }

    pub(crate) fn profile(&self, (pipelines, spans): (Vec<PipelineStats>, Spans)) -> Profile {
        Profile::new(Machine::this(), self.clock.started, pipelines, spans)
    }
}
