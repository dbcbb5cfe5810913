//! A run: the clocked side of the profiler.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;

use crate::pipeline::Description;
use crate::records::{Finished, State};
use crate::seat::Seat;

use crate::span::Span;
use crate::sync::Ordering::Relaxed;

use crate::{FuncId, Pipeline, Worker, current, queue};

/// One execution of a [`Pipeline`], on the thread that started it. It is counted when dropped.
#[derive(Debug)]
#[must_use = "the run ends when this is dropped"]
pub struct Run<'a> {
    worker: Worker,
    epoch: u64,
    /// This and `stage_start` are in the clock's own units.
    start: u64,
    stage: Cell<usize>,
    stage_start: Cell<u64>,
    failed: bool,
    was_panicking: bool,
    tag: RefCell<String>,
    spans: Option<Box<OpenSpans>>,
    pipeline: PhantomData<&'a Pipeline>,
}

/// A run's open spans, innermost first.
#[derive(Debug)]
struct OpenSpans {
    stage: RefCell<Option<Span>>,
    _run: Span,
}

impl Run<'_> {
    #[inline]
    pub(crate) fn start(pipeline: &Pipeline, func: FuncId) -> Self {
        let mut run = Self {
            worker: Worker(None),
            epoch: 0,
            start: 0,
            stage: Cell::new(0),
            stage_start: Cell::new(0),
            failed: false,
            was_panicking: false,
            tag: RefCell::default(),
            spans: None,
            pipeline: PhantomData,
        };
        if crate::profiler::any_enabled() {
            run.open(pipeline, func);
        }
        run
    }

    fn open(&mut self, pipeline: &Pipeline, func: FuncId) {
        let description = &*pipeline.description;
        let stage = description.stage(func).unwrap_or(description.outside_stage());
        let opened = current::with(|profiler| {
            let state = profiler.is_enabled().then(|| profiler.state())?;
            let mut seat = Seat::take(pipeline, state);
            // Counted first, so that a sampler about to park either sees this run or is woken by it.
            let run = seat.slot.next_run();
            state.sampler.wake();
            seat.open(run, stage as u32, func);
            Some((seat, state.epoch(), profiler.keeps_timeline()))
        });
        let Some((seat, epoch, timeline)) = opened else { return };
        if timeline {
            self.spans = Some(OpenSpans::new(description, stage));
        }
        self.epoch = epoch;
        self.was_panicking = std::thread::panicking();
        self.stage.set(stage);
        self.start = self.worker.0.insert(seat).lane.clock.read();
        self.stage_start.set(self.start);
    }

    /// Ends the current stage and starts the one that `func` belongs to. This reads the clock once,
    /// so a stage's time is exact; use it for the root of the pipeline, and
    /// [`enter`](Worker::enter) inside loops.
    #[inline]
    pub fn stage(&self, func: FuncId) {
        let Some(seat) = &self.worker.0 else { return };
        let description = &*seat.lane.description;
        let Some(stage) = description.stage(func) else { return };
        self.clock_stage(seat);
        self.stage.set(stage);
        seat.slot.signal.stage.store(stage as u32, Relaxed);
        self.enter(func);
        if let Some(spans) = &self.spans {
            spans.switch_stage(description, stage);
        }
    }

    /// Names the run, so that it can be recognised if it is among the slowest.
    pub fn tag(&self, tag: impl std::fmt::Display) {
        if self.is_profiled() {
            self.tag.replace(tag.to_string());
        }
    }

    /// Ends the run as failed: it is counted apart and adds no time. A panic does the same.
    pub fn fail(mut self) {
        self.failed = true;
    }

    /// Bills the time since the last boundary, and returns the clock's reading.
    #[inline]
    fn clock_stage(&self, seat: &Seat) -> u64 {
        let since = self.stage_start.get();
        let now = seat.lane.clock.read().max(since);
        seat.sums.stage_times()[self.stage.get()].update(|time| time + (now - since));
        self.stage_start.set(now);
        now
    }

    fn commit(&mut self) {
        let Some(seat) = self.worker.0.take() else { return };
        let time = self.clock_stage(&seat) - self.start;
        let failed = self.failed || (std::thread::panicking() && !self.was_panicking);
        if failed {
            seat.lane.forget_samples(seat.run);
        } else {
            queue::note_stages(&seat);
        }
        seat.slot.signal.close();
        let (epoch, start, tag) = (self.epoch, self.start, self.tag.get_mut());
        seat.lane.commit(Finished { epoch, start, time, failed, tag, sums: &seat.sums });
        seat.keep();
    }
}

impl OpenSpans {
    #[cold]
    fn new(description: &Description, stage: usize) -> Box<Self> {
        let run = Span::under(&description.name, "run", None);
        let spans = Box::new(Self { stage: RefCell::new(None), _run: run });
        spans.switch_stage(description, stage);
        spans
    }

    #[cold]
    fn switch_stage(&self, description: &Description, stage: usize) {
        self.stage.take();
        let name = (stage != description.outside_stage())
            .then(|| description.row_name(description.row_of_stage[stage]));
        self.stage.replace(name.map(|name| Span::under(name, "stage", None)));
    }
}

/// Does what a thread's first run of `pipeline` would have to.
pub(crate) fn prepare(pipeline: &Pipeline, state: &std::sync::Arc<State>) {
    Seat::take(pipeline, state).keep();

    state.sampler.wake();
}

impl Deref for Run<'_> {
    type Target = Worker;

    #[inline]
    fn deref(&self) -> &Worker {
        &self.worker
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.worker.is_profiled() {
            self.commit();
        }
    }
}
