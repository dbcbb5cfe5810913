//! A run: the clocked side of the profiler.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Deref;
use std::time::Duration;

use super::pipeline::Pipeline;
use super::profiler::{Profiler, any_enabled};
use super::span::of_run::RunSpans;
use super::thread_state::{Progress, ThreadRunState};
use super::worker::Worker;
use super::{current, stage_log};
use crate::collect::{FinishedRun, FuncId};

/// A visit to a stage is long if it lasts this many units of the clock, which is a millisecond or less.
const LONG_VISIT: u64 = 1_000_000;

impl Pipeline {
    /// Starts a run under this thread's current profiler. It ends when dropped.
    #[inline]
    pub fn start(&self) -> Run<'_> {
        Run::start(self, FuncId::OUTSIDE)
    }

    /// Starts a run that is at once in the stage of `func`, which saves reading the clock.
    #[inline]
    pub fn start_in(&self, func: FuncId) -> Run<'_> {
        Run::start(self, func)
    }

    /// Tells the current profiler that compiling the pipeline took `time`. It also gets ready for a run
    /// on this thread, so that the first is not held up.
    pub fn compiled_in(&self, time: Duration) {
        let profiler = Profiler::current();
        if profiler.is_enabled() {
            let session = profiler.session();
            session.add_compilation(self, time);
            ThreadRunState::take(self, session).keep();
            session.sampler.wake();
        }
    }
}

/// One execution of a [`Pipeline`], on the thread that started it. It is counted when dropped.
#[derive(Debug)]
#[must_use = "the run ends when this is dropped"]
pub struct Run<'a> {
    worker: Worker,
    pipeline: PhantomData<&'a Pipeline>,
}

impl Run<'_> {
    #[inline]
    pub(crate) fn start(pipeline: &Pipeline, func: FuncId) -> Self {
        let mut thread = None;
        if any_enabled() {
            current::with(|profiler| thread = open(profiler, pipeline, func));
        }
        Self { worker: Worker(thread), pipeline: PhantomData }
    }

    /// Ends the current stage and starts the one that `func` belongs to. This reads the clock once,
    /// so a stage's time is exact; use it for the root of the pipeline, and
    /// [`enter`](Worker::enter) inside loops.
    #[inline]
    pub fn stage(&self, func: FuncId) {
        let Some(thread) = &self.worker.0 else { return };
        // This comes first, because reading the clock waits for all earlier loads.
        let (_, time_in_stage) = clock_stage(thread);
        thread.buffer.share_stage_time(thread.run, thread.progress.stage.get(), time_in_stage);
        let description = &*thread.buffer.description;
        let Some(stage) = description.stage(func) else { return };
        thread.progress.stage.set(stage);
        thread.slot.state.switch_stage(stage as u32, thread.token(func));
        if let Some(spans) = &thread.progress.spans {
            spans.borrow_mut().switch_stage(description, stage);
        }
    }

    /// Names the run, so that it can be recognised if it is among the slowest.
    pub fn tag(&self, tag: impl std::fmt::Display) {
        if let Some(thread) = &self.worker.0 {
            thread.progress.tag.replace(tag.to_string());
        }
    }

    /// Says how much work the run has, in any unit. Run times and outliers are then given for each size,
    /// so that a large run is not taken for a slow one.
    #[inline]
    pub fn size(&self, size: u64) {
        if let Some(thread) = &self.worker.0 {
            thread.progress.size.set(size);
        }
    }

    /// Ends the run as failed. It and its time are counted apart. A panic does the same.
    pub fn fail(mut self) {
        if let Some(thread) = self.worker.0.take() {
            commit(thread, true);
        }
    }
}

fn open(profiler: &Profiler, pipeline: &Pipeline, func: FuncId) -> Option<Box<ThreadRunState>> {
    let session = profiler.is_enabled().then(|| profiler.session())?;
    let description = &*pipeline.description;
    let stage = description.stage(func).unwrap_or(description.outside_stage());
    let mut thread = ThreadRunState::take(pipeline, session);
    // The run is counted first, so that a sampler that is about to park either sees it or is woken.
    let run = thread.slot.next_run();
    session.sampler.wake();

    let progress = &mut thread.progress;
    progress.epoch = session.epoch();
    progress.was_panicking = std::thread::panicking();
    if profiler.keeps_timeline() {
        progress.spans = Some(RefCell::new(RunSpans::new(description, stage)));
    }
    progress.stage.set(stage);
    progress.start = session.clock.read_after(progress.stage_start.get());
    progress.stage_start.set(progress.start);
    thread.slot.start_visit(thread.progress.start);
    thread.open(run, stage as u32, func);
    Some(thread)
}

/// Ends a visit to a stage. Returns the clock's reading, and the run's time in that stage so far.
#[inline]
fn clock_stage(thread: &ThreadRunState) -> (u64, u64) {
    let Progress { stage, stage_start, .. } = &thread.progress;
    let since = stage_start.get();
    let now = thread.buffer.clock.read_after(since);
    let time = &thread.sums.stage_times()[stage.get()];
    time.update(|time| time + (now - since));
    if now - since > LONG_VISIT {
        thread.slot.note_long_visit(since, now);
    }
    stage_start.set(now);
    thread.slot.start_visit(now);
    (now, time.get())
}

fn commit(mut thread: Box<ThreadRunState>, failed: bool) {
    let (end, _) = clock_stage(&thread);
    if thread.session.is_inherited() {
        // The run belongs to the parent process, which will count it.
        return thread.slot.give_back();
    }
    let failed = failed || (std::thread::panicking() && !thread.progress.was_panicking);
    if failed {
        // This must happen while the slot is open, or the sampler would take the run for a good one.
        thread.buffer.fail_samples(thread.run);
    } else {
        stage_log::note(&thread.buffer, &thread.sums);
    }
    thread.slot.state.close();
    let size = thread.progress.size.take();
    let Progress { epoch, start, ref mut tag, ref mut spans, .. } = thread.progress;
    let tag = tag.get_mut();
    let run =
        FinishedRun { epoch, start, time: end - start, size, failed, tag, sums: &thread.sums };
    let is_full = thread.buffer.commit(run);
    tag.clear();
    if spans.is_some() {
        *spans = None;
    }
    if is_full {
        thread.offer_buffer();
    }
    thread.keep();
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
        if let Some(thread) = self.worker.0.take() {
            commit(thread, false);
        }
    }
}
