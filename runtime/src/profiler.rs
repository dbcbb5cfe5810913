//! A profiler: switches, settings, and the figures gathered under them.

use std::io;
use std::sync::Arc;

use crate::clock::Clock;
use crate::current::{self, Current};
use crate::host::{ForkLocal, without_forks};
use crate::records::{MAIN_WINDOW, State};
use crate::sampler::Sampler;
use crate::settings::INTERVALS;
use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicBool, AtomicU32, Lock, unique_id};
use crate::{Profile, ReportTo, Settings, output};

/// Enabled profilers, plus one until the environment has been read. While this is 0, a run or a
/// span costs one load.
pub(crate) static ENABLED: AtomicU32 = AtomicU32::new(1);

#[inline]
pub(crate) fn any_enabled() -> bool {
    ENABLED.load(Relaxed) != 0
}

pub(crate) fn environment_is_known() {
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
    settings: Lock<Settings>,
    process: u32,
    simulated: Option<(Clock, Arc<Sampler>)>,
    state: ForkLocal<Arc<State>>,
}

impl Profiler {
    /// An enabled profiler that writes nothing by itself.
    pub fn new() -> Self {
        Self::with(Settings::default())
    }

    /// A profiler with the given settings.
    pub fn with(settings: Settings) -> Self {
        Self::create(settings, None)
    }

    pub(crate) fn create(settings: Settings, simulated: Option<(Clock, Arc<Sampler>)>) -> Self {
        let profiler = Self(Arc::new(Shared {
            enabled: AtomicBool::new(false),
            timeline: AtomicBool::new(false),
            settings: Lock::new(Settings { enabled: false, ..Settings::default() }),
            process: std::process::id(),
            simulated,
            state: ForkLocal::new(),
        }));
        profiler.configure(|old| *old = settings);
        profiler
    }

    /// The default profiler, set up from the environment. It reports at exit.
    #[inline]
    pub fn global() -> &'static Self {
        crate::global::profiler()
    }

    /// The profiler that this thread reports to.
    pub fn current() -> Self {
        current::with(Self::clone)
    }

    /// Makes this thread, and the tasks of its runs, report to this profiler.
    pub fn make_current(&self) -> Current {
        Current::set(Some(self.clone()))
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
        self.0.with_settings(|settings| settings.clone())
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
        self.0.with_settings(|settings| {
            settings.take_changes(&old, new);
            self.0.timeline.store(settings.timeline, Relaxed);
            self.0.set_enabled(settings.enabled);
            if let Some(state) = self.0.state.get() {
                state.apply(settings);
            }
        });
    }

    /// The figures so far. Runs still going are left out, but for the memory that they hold.
    pub fn snapshot(&self) -> Profile {
        self.0.state.get().map_or_else(Profile::default, |state| state.read(MAIN_WINDOW, |_| ()))
    }

    /// Takes the figures so far and starts afresh, in one step. Each run is in exactly one of the
    /// profiles taken: the first after it ends.
    pub fn take(&self) -> Profile {
        let Some(state) = self.0.state.get() else { return Profile::default() };
        state.read(MAIN_WINDOW, |books| books.turn_page(state.epoch()))
    }

    /// Clears the figures. Runs and spans that have already begun will not be counted.
    pub fn reset(&self) {
        if let Some(state) = self.0.state.get() {
            state.reset();
        }
    }

    /// Starts gathering a separate profile of what ends from now on. The profiler's own figures go
    /// on as before.
    pub fn region(&self) -> Region {
        let (state, window) = (self.state(), unique_id());
        let mut books = state.books();
        books.collect();
        books.open_window(window, state.epoch());
        Region { profiler: self.clone(), window }
    }

    /// Writes the text report of the figures so far, without colour.
    pub fn report(&self, writer: impl io::Write) -> io::Result<()> {
        self.snapshot().write_text(writer, &self.settings().report_options())
    }

    pub(crate) fn finish(&self) {
        self.0.finish();
    }

    #[inline]
    pub(crate) fn state(&self) -> &Arc<State> {
        self.0.state.get_or_init(|| self.0.new_state())
    }
}

impl Default for Profiler {
    fn default() -> Self {
        Self::new()
    }
}

impl Shared {
    #[cold]
    fn new_state(&self) -> Arc<State> {
        let real = || (Clock::system().clone(), Sampler::of_process());
        let (clock, sampler) = self.simulated.clone().unwrap_or_else(real);
        let state = State::new(clock, sampler, self.process != std::process::id());
        self.with_settings(|settings| state.apply(settings));
        state
    }

    fn with_settings<R>(&self, work: impl FnOnce(&mut Settings) -> R) -> R {
        without_forks(|| work(&mut self.settings.lock()))
    }

    fn set_enabled(&self, enabled: bool) {
        match (self.enabled.swap(enabled, Relaxed), enabled) {
            (false, true) => ENABLED.fetch_add(1, Relaxed),
            (true, false) => ENABLED.fetch_sub(1, Relaxed),
            _ => return,
        };
    }

    fn finish(&self) {
        if let Some(state) = self.state.get()
            && state.end_session()
        {
            let settings = self.with_settings(|settings| settings.clone());
            output::write_final(state, &settings);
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
    window: u64,
}

impl Region {
    /// The runs and spans that have ended since the region began.
    pub fn finish(self) -> Profile {
        self.profiler.state().read(self.window, |_| ())
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.profiler.state().books().close_window(self.window);
    }
}
