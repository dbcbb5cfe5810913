//! A run: the clocked side of the profiler.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::records::{Finished, State};
use crate::seat::Seat;
use crate::span::RunSpans;
use crate::{FuncId, Pipeline, Profiler, Worker, current, queue};

/// One execution of a [`Pipeline`], on the thread that started it. It is counted when dropped.
#[derive(Debug)]
#[must_use = "the run ends when this is dropped"]
pub struct Run<'a> {
    worker: Worker,
    pipeline: PhantomData<&'a Pipeline>,
}

/// How far a run has come. It lives in the seat, so that a [`Run`] is one word to pass around.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    epoch: u64,
    /// This and `stage_start` are readings of the clock.
    start: u64,
    stage: Cell<usize>,
    stage_start: Cell<u64>,
    was_panicking: bool,
    tag: RefCell<String>,
    spans: Option<RefCell<RunSpans>>,
}

impl Run<'_> {
    #[inline]
    pub(crate) fn start(pipeline: &Pipeline, func: FuncId) -> Self {
        let mut seat = None;
        if crate::profiler::any_enabled() {
            current::with(|profiler| seat = open(profiler, pipeline, func));
        }
        Self { worker: Worker(seat), pipeline: PhantomData }
    }

    /// Ends the current stage and starts the one that `func` belongs to. This reads the clock once,
    /// so a stage's time is exact; use it for the root of the pipeline, and
    /// [`enter`](Worker::enter) inside loops.
    #[inline]
    pub fn stage(&self, func: FuncId) {
        let Some(seat) = &self.worker.0 else { return };
        // First, because reading the clock waits for the loads before it.
        clock_stage(seat);
        let description = &*seat.lane.description;
        let Some(stage) = description.stage(func) else { return };
        seat.progress.stage.set(stage);
        seat.slot.signal.switch_stage(stage as u32, seat.token(func));
        if let Some(spans) = &seat.progress.spans {
            spans.borrow_mut().switch_stage(description, stage);
        }
    }

    /// Names the run, so that it can be recognised if it is among the slowest.
    pub fn tag(&self, tag: impl std::fmt::Display) {
        if let Some(seat) = &self.worker.0 {
            seat.progress.tag.replace(tag.to_string());
        }
    }

    /// Ends the run as failed: it is counted apart and adds no time. A panic does the same.
    pub fn fail(mut self) {
        if let Some(seat) = self.worker.0.take() {
            commit(seat, true);
        }
    }
}

fn open(profiler: &Profiler, pipeline: &Pipeline, func: FuncId) -> Option<Box<Seat>> {
    let state = profiler.is_enabled().then(|| profiler.state())?;
    let description = &*pipeline.description;
    let stage = description.stage(func).unwrap_or(description.outside_stage());
    let mut seat = Seat::take(pipeline, state);
    // Counted first, so that a sampler about to park either sees this run or is woken by it.
    let run = seat.slot.next_run();
    state.sampler.wake();
    seat.open(run, stage as u32, func);

    let progress = &mut seat.progress;
    progress.epoch = state.epoch();
    progress.was_panicking = std::thread::panicking();
    if profiler.keeps_timeline() {
        progress.spans = Some(RefCell::new(RunSpans::new(description, stage)));
    }
    progress.stage.set(stage);
    progress.start = state.clock.read();
    progress.stage_start.set(progress.start);
    Some(seat)
}

/// Bills the time since the last boundary, and returns the clock's reading.
#[inline]
fn clock_stage(seat: &Seat) -> u64 {
    let now = seat.lane.clock.read();
    let Progress { stage, stage_start, .. } = &seat.progress;
    let (since, now) = (stage_start.get(), now.max(stage_start.get()));
    seat.sums.stage_times()[stage.get()].update(|time| time + (now - since));
    stage_start.set(now);
    now
}

fn commit(mut seat: Box<Seat>, failed: bool) {
    let end = clock_stage(&seat);
    let failed = failed || (std::thread::panicking() && !seat.progress.was_panicking);
    if failed {
        // Before the slot closes, or the sampler would take the run to have ended well.
        seat.lane.forget_samples(seat.run);
    } else {
        queue::note_stages(&seat);
    }
    seat.slot.signal.close();
    let Progress { epoch, start, ref mut tag, ref mut spans, .. } = seat.progress;
    let (time, tag) = (end - start, tag.get_mut());
    seat.lane.commit(Finished { epoch, start, time, failed, tag, sums: &seat.sums });
    tag.clear();
    if spans.is_some() {
        *spans = None;
    }
    seat.keep();
}

/// Does what a thread's first run of `pipeline` would have to.
pub(crate) fn prepare(pipeline: &Pipeline, state: &Arc<State>) {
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
        if let Some(seat) = self.worker.0.take() {
            commit(seat, false);
        }
    }
}
