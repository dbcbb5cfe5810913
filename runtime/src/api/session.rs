//! The part of a profiler that belongs to one process. A forked child starts a session of its own.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use super::output::Output;
use super::pipeline::Pipeline;
use super::settings::{ReportTo, Settings};
use crate::collect::{RunBuffer, SpanBuffer};
use crate::os::{self, Clock, DefaultFloatMode, SignalSafeGuard, SignalSafeLock, unique_id};
use crate::profile::{Machine, Profile};
use crate::sampler::Sampler;
use crate::store::{Figures, Store};

/// The kinds of profiler.
#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// The one that the environment sets up, and that reports at exit.
    Global,
    /// One that the program made.
    Private,
    /// One on a fake clock, with a sampler of its own.
    #[cfg(feature = "simulation")]
    Simulated(Clock, Arc<Sampler>),
}

#[derive(Debug)]
// Every thread's runs read it, so it must not share a cache line with data that one of them writes.
#[repr(align(128))]
pub(crate) struct Session {
    pub(super) clock: Clock,
    pub(super) sampler: Arc<Sampler>,
    kind: Kind,
    /// Threads keep their buffers only while this stays the same. No two sessions share a value.
    generation: AtomicU64,
    /// How many resets there have been.
    epoch: AtomicU64,
    /// The store's revision when the final report was last written.
    written: AtomicU64,
    store: SignalSafeLock<Store>,
    output: Output,
}

impl Session {
    pub(super) fn new(kind: Kind, is_forked_child: bool) -> Arc<Self> {
        let (clock, sampler) = match &kind {
            Kind::Global | Kind::Private => (Clock::system().clone(), Sampler::of_process()),
            #[cfg(feature = "simulation")]
            Kind::Simulated(clock, sampler) => (clock.clone(), sampler.clone()),
        };
        Arc::new(Self {
            store: SignalSafeLock::new(Store::new(clock.clone())),
            output: Output::new(is_forked_child),
            generation: AtomicU64::new(unique_id()),
            epoch: AtomicU64::new(0),
            written: AtomicU64::new(0),
            clock,
            sampler,
            kind,
        })
    }

    /// Follows `settings`, whose paths were given at the time `paths_named`.
    pub(super) fn apply(&self, settings: &Settings, paths_named: SystemTime) {
        let mut store = self.store();
        store.set_interval(settings.interval);
        store.timeline_capacity = settings.timeline_capacity;
        drop(store);
        if self.output.set_paths(settings, paths_named) {
            self.recall_buffers();
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Makes every thread ask for new buffers, which starts any of our threads that have stopped.
    fn recall_buffers(&self) {
        self.generation.store(unique_id(), Relaxed);
    }

    /// Stops the saver. Then, if there are new figures, writes the file and the report that `settings`
    /// ask for.
    pub(super) fn finish(&self, settings: &Settings) {
        self.output.stop_saver();
        self.recall_buffers();
        let _mode = DefaultFloatMode::enter();
        let revision = self.collect();
        let has_news = self.written.swap(revision, Relaxed) != revision;
        if has_news && (settings.report != ReportTo::Off || settings.output.is_some()) {
            self.output.write_final(&self.snapshot(), settings);
        }
    }

    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(super) fn reset(&self) {
        let mut store = self.store();
        store.reset(self.epoch.fetch_add(1, Relaxed) + 1);
    }

    pub(super) fn store(&self) -> SignalSafeGuard<'_, Store> {
        self.store.lock()
    }

    pub(super) fn try_store(&self) -> Option<SignalSafeGuard<'_, Store>> {
        self.store.try_lock()
    }

    pub(super) fn add_compilation(&self, pipeline: &Pipeline, time: Duration) {
        let mut store = self.store();
        store.register(&pipeline.description, &pipeline.retained);
        store.add_compilation(&pipeline.description, time);
    }

    #[cold]
    pub(super) fn new_run_buffer(self: &Arc<Self>, pipeline: &Pipeline) -> Arc<RunBuffer> {
        self.start_threads();
        let mut store = self.store();
        let record = store.register(&pipeline.description, &pipeline.retained);
        self.sampler.watch(&record);
        let description = pipeline.description.clone();
        let buffer =
            Arc::new(RunBuffer::new(description, record, self.clock.clone(), self.epoch()));
        store.add_run_buffer(buffer.clone());
        buffer
    }

    #[cold]
    pub(super) fn new_span_buffer(self: &Arc<Self>) -> Arc<SpanBuffer> {
        self.start_threads();
        let mut store = self.store();
        let buffer = Arc::new(SpanBuffer::new(self.epoch()));
        store.add_span_buffer(buffer.clone());
        buffer
    }

    /// Starts the threads that will write out what is about to be recorded.
    fn start_threads(self: &Arc<Self>) {
        if matches!(self.kind, Kind::Global) {
            os::exit::start_thread();
        }
        let session = Arc::downgrade(self);
        let mut saved = 0;
        self.output.start_saver(move || {
            let session = session.upgrade()?;
            let revision = session.collect();
            let has_news = std::mem::replace(&mut saved, revision) != revision;
            // The timeline is left for the final save, because it is large and this one repeats.
            has_news.then(|| session.read(|store| store.read_with_unfinished(false)))
        });
    }

    /// Brings the store up to date, and returns a number that changes when its figures do.
    fn collect(&self) -> u64 {
        self.sampler.catch_up();
        self.store().collect()
    }

    /// The main period, with the runs that are still going.
    pub(super) fn snapshot(&self) -> Profile {
        self.read(|store| store.read_with_unfinished(true))
    }

    /// Brings the store up to date, and makes a profile of the figures that `read` takes from it.
    pub(super) fn read(&self, read: impl FnOnce(&mut Store) -> Figures) -> Profile {
        let _mode = DefaultFloatMode::enter();
        self.sampler.catch_up();
        let mut store = self.store();
        store.collect();
        let figures = read(&mut store);
        drop(store);
        self.profile(figures)
    }

    fn profile(&self, Figures { pipelines, spans, source }: Figures) -> Profile {
        let mut profile = Profile::new(Machine::this(), self.clock.started, pipelines, spans);
        // A simulation must give the same profile every time and everywhere.
        if matches!(self.kind, Kind::Global | Kind::Private) {
            profile.sources.extend(source);
            profile.processors.push(Machine::this_processor());
        }
        profile
    }
}

/// How a thread's buffer finds its session, without keeping that alive.
#[derive(Debug, Default)]
pub(super) struct SessionLink {
    session: Weak<Session>,
    forks: u32,
}

impl SessionLink {
    pub(super) fn to(session: &Arc<Session>) -> Self {
        Self { session: Arc::downgrade(session), forks: os::forks() }
    }

    /// Whether this is a forked child, and the session is its parent's. A thread that the child does not
    /// have may hold any lock of that session and its buffers, so none may be taken.
    #[inline]
    pub(super) fn is_inherited(&self) -> bool {
        self.forks != os::forks()
    }

    pub(super) fn get(&self) -> Option<Arc<Session>> {
        self.session.upgrade().filter(|_| !self.is_inherited())
    }
}
