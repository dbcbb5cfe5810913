//! A profiler: switches, settings, and the figures gathered under them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::SystemTime;

use super::session::{Kind, Session};
use super::settings::{INTERVALS, ReportTo, Settings};
use crate::os::{self, DefaultFloatMode, ForkLocal, Lock, unique_id, without_forks};
use crate::profile::Profile;
use crate::store::MAIN_PERIOD;

/// How many profilers are enabled, plus one until the environment has been read. While this is 0, a run
/// or a span costs one load.
pub(crate) static ENABLED: AtomicU32 = AtomicU32::new(1);

#[inline]
pub(super) fn any_enabled() -> bool {
    ENABLED.load(Relaxed) != 0
}

pub(super) fn environment_is_known() {
    ENABLED.fetch_sub(1, Relaxed);
}

/// Gathers the figures of the runs and spans that start while it is current and enabled.
///
/// The global profiler is current wherever no other has been [made so](Self::make_current). Clones
/// share one set of figures. When the last is dropped, the profiler writes the report and the file
/// that its [`Settings`] ask for.
#[derive(Clone, Debug)]
pub struct Profiler(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    enabled: AtomicBool,
    timeline: AtomicBool,
    configuration: Lock<Configuration>,
    kind: Kind,
    /// The count of forks in the process that made the profiler.
    forks: u32,
    session: ForkLocal<Arc<Session>>,
}

#[derive(Debug)]
struct Configuration {
    settings: Settings,
    /// When the files in the settings were named. One that was written since is another process's.
    paths_named: SystemTime,
}

impl Profiler {
    /// An enabled profiler that writes nothing by itself.
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    /// A profiler with the given settings.
    pub fn with(settings: Settings) -> Self {
        Self::create(settings, Kind::Private)
    }

    pub(super) fn create(settings: Settings, kind: Kind) -> Self {
        let is_global = matches!(kind, Kind::Global);
        let configuration = Configuration {
            settings: Settings { enabled: false, ..Settings::default() },
            paths_named: SystemTime::now(),
        };
        let profiler = Self(Arc::new(Shared {
            enabled: AtomicBool::new(false),
            timeline: AtomicBool::new(false),
            configuration: Lock::new(configuration),
            kind,
            forks: without_forks(os::forks),
            session: ForkLocal::new(),
        }));
        profiler.configure(|old| *old = settings);
        if is_global {
            // The environment named its files before the process began.
            profiler.0.with_configuration(|it| it.paths_named = os::launch_time());
        }
        profiler
    }

    /// Whether new runs and spans are recorded.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.0.enabled.load(Relaxed)
    }

    /// Whether the timeline is on: a JIT then wraps its compilations in spans.
    #[inline]
    pub fn keeps_timeline(&self) -> bool {
        self.0.timeline.load(Relaxed)
    }

    /// Records runs and spans from now on.
    pub fn enable(&self) {
        self.configure(|settings| settings.enabled = true);
    }

    /// Stops recording new runs and spans. Those already begun are still counted.
    pub fn disable(&self) {
        self.configure(|settings| settings.enabled = false);
    }

    /// A copy of the settings.
    pub fn settings(&self) -> Settings {
        self.0.settings()
    }

    /// Changes the settings, at any time. Relative paths are taken from the current folder now.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        let old = self.settings();
        let mut new = old.clone();
        change(&mut new);
        new.interval = new.interval.map(|time| time.clamp(*INTERVALS.start(), *INTERVALS.end()));
        let report = if let ReportTo::File(path) = &mut new.report { Some(path) } else { None };
        for path in new.output.iter_mut().chain(report) {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        self.0.with_configuration(|Configuration { settings, paths_named }| {
            if new.output != old.output || new.report != old.report {
                *paths_named = SystemTime::now();
            }
            settings.take_changes(&old, new);
            self.0.timeline.store(settings.timeline, Relaxed);
            self.0.set_enabled(settings.enabled);
            if let Some(session) = self.0.session.get() {
                session.apply(settings, *paths_named);
            }
        });
    }

    /// The figures so far. Runs that are still going are counted apart, as unfinished.
    pub fn snapshot(&self) -> Profile {
        self.0.session.get().map_or_else(Profile::default, |session| session.snapshot())
    }

    /// Takes the figures so far and starts afresh, in one step. Each run is in exactly one of the
    /// profiles taken: the first after it ends.
    pub fn take(&self) -> Profile {
        let Some(session) = self.0.session.get() else { return Profile::default() };
        session.read(|store| {
            let figures = store.read(MAIN_PERIOD, true);
            store.restart_after_reading(session.epoch());
            figures
        })
    }

    /// Clears the figures. Runs and spans that have already begun will not be counted.
    pub fn reset(&self) {
        if let Some(session) = self.0.session.get() {
            session.reset();
        }
    }

    /// Starts gathering a separate profile of what ends from now on. The profiler's own figures go
    /// on as before.
    pub fn region(&self) -> Region {
        let session = self.session();
        let period = unique_id();
        let mut store = session.store();
        store.collect();
        store.open_period(period, session.epoch());
        Region { profiler: self.clone(), period }
    }

    /// Writes the text report of the figures so far, without colour.
    pub fn report(&self, writer: impl io::Write) -> io::Result<()> {
        let _mode = DefaultFloatMode::enter();
        self.snapshot().write_text(writer, &self.settings().report_options())
    }

    pub(super) fn finish(&self) {
        self.0.finish();
    }

    #[inline]
    pub(super) fn session(&self) -> &Arc<Session> {
        self.0.session.get_or_init(|| self.0.new_session())
    }
}

impl Default for Profiler {
    fn default() -> Self {
        Self::new()
    }
}

impl Shared {
    #[cold]
    fn new_session(&self) -> Arc<Session> {
        let session = Session::new(self.kind.clone(), self.forks != os::forks());
        self.with_configuration(|it| session.apply(&it.settings, it.paths_named));
        session
    }

    fn with_configuration<R>(&self, work: impl FnOnce(&mut Configuration) -> R) -> R {
        without_forks(|| work(&mut self.configuration.lock()))
    }

    fn settings(&self) -> Settings {
        self.with_configuration(|it| it.settings.clone())
    }

    fn set_enabled(&self, enabled: bool) {
        match (self.enabled.swap(enabled, Relaxed), enabled) {
            (false, true) => ENABLED.fetch_add(1, Relaxed),
            (true, false) => ENABLED.fetch_sub(1, Relaxed),
            _ => return,
        };
    }

    fn finish(&self) {
        if let Some(session) = self.session.get() {
            session.finish(&self.settings());
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.set_enabled(false);
        self.finish();
    }
}

/// A stretch of a program with a profile of its own; see [`Profiler::region`].
#[derive(Debug)]
#[must_use = "call `finish` to get the region's profile"]
pub struct Region {
    profiler: Profiler,
    period: u64,
}

impl Region {
    /// The runs and spans that have ended since the region began.
    pub fn finish(self) -> Profile {
        self.profiler.session().read(|store| store.read(self.period, true))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.profiler.session().store().close_period(self.period);
    }
}
