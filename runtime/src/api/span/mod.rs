//! Exact timing of any stretch of code.

pub(super) mod of_run;
mod recorder;

use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use recorder::Recorder;

use super::current;
use super::profiler::any_enabled;
use crate::collect::SpanId;

/// Starts a [`Span`] with a constant name and, if given, a constant category.
///
/// ```
/// let decode = stagelight::span!("decode", "cpu");
/// decode.measure("input", 4096.0, "bytes");
/// // ... the span ends with the scope.
/// ```
#[macro_export]
macro_rules! span {
    ($name:expr $(,)?) => {
        $crate::span!($name, "")
    };
    ($name:expr, $category:expr $(,)?) => {{
        static LABEL: $crate::Label = $crate::Label::new($name, $category);
        LABEL.start()
    }};
}

/// The name and category of spans that start often. [`span!`] declares one for you.
#[derive(Debug)]
pub struct Label {
    name: &'static str,
    category: &'static str,
    /// The label's place in each thread's table, from 1; 0 until first used.
    index: AtomicU32,
}

impl Label {
    /// A label, to keep in a `static`.
    pub const fn new(name: &'static str, category: &'static str) -> Self {
        Self { name, category, index: AtomicU32::new(0) }
    }

    /// Starts a span under this thread's current profiler.
    #[inline]
    pub fn start(&'static self) -> Span {
        if any_enabled() { self.start_recording() } else { Span(None) }
    }

    fn start_recording(&'static self) -> Span {
        Span::open(None, |recorder| recorder.name_of_label(self.index(), self.name, self.category))
    }

    #[inline]
    fn index(&self) -> usize {
        static LABELS: AtomicU32 = AtomicU32::new(1);
        if self.index.load(Ordering::Relaxed) == 0 {
            self.index.store(LABELS.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
        }
        self.index.load(Ordering::Relaxed) as usize
    }
}

/// Times the code from its start to its drop. Spans nest per thread.
///
/// While the profiler is enabled, spans add to statistics by name; with
/// [`Settings::timeline`](crate::Settings) each is also kept. A span that has begun always ends,
/// even if the profiler is disabled meanwhile.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span(pub(crate) Option<(Rc<Recorder>, SpanId)>);

impl Span {
    /// Starts a span whose name is not a constant. This costs a hash lookup more than [`span!`].
    /// The category is a backend or any other grouping, and may be empty.
    #[inline]
    pub fn start(name: &str, category: &str) -> Self {
        if any_enabled() { Self::under(name, category, None) } else { Self(None) }
    }

    /// Starts a span inside `parent`, or else inside this thread's innermost span.
    pub(crate) fn under(name: &str, category: &str, parent: Option<SpanId>) -> Self {
        Self::open(parent, |recorder| recorder.name_of(name, category))
    }

    #[inline]
    fn open(parent: Option<SpanId>, name: impl Fn(&Recorder) -> u32) -> Self {
        Self(current::with(|profiler| {
            let session = profiler.is_enabled().then(|| profiler.session())?;
            let recorder = Recorder::of_thread(session);
            let id =
                recorder.open(name(&recorder), parent, profiler.keeps_timeline(), session.epoch());
            Some((recorder, id))
        }))
    }

    /// The thread's innermost open span, if the current profiler keeps a timeline.
    pub(crate) fn innermost_on_timeline() -> Option<SpanId> {
        current::with(|profiler| {
            profiler.keeps_timeline().then(|| Recorder::of_thread(profiler.session()).innermost())
        })
    }

    /// Takes the span apart without ending it, so that C code can hold it.
    pub(crate) fn into_raw(self) -> (*const std::ffi::c_void, SpanId) {
        let open = std::mem::ManuallyDrop::new(self).0.take();
        open.map_or((std::ptr::null(), 0), |(recorder, id)| (Rc::into_raw(recorder).cast(), id))
    }

    /// Attaches a figure of your own. Figures with the same name and unit are aggregated per span
    /// name, and the timeline keeps a span's first 1,024. A value that is not finite is ignored.
    pub fn measure(&self, name: &str, value: f64, unit: &str) {
        if let Some((recorder, id)) = &self.0
            && value.is_finite()
        {
            recorder.measure(*id, recorder.name_of(name, unit), value);
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some((recorder, id)) = &self.0 {
            recorder.close(*id);
        }
    }
}
