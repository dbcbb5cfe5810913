//! An in-order queue that runs jobs on a thread of its own and can time each one.
//!
//! ```
//! use stagelight::queue::Queue;
//!
//! let queue = Queue::profiled()?;
//! let mut pixels = vec![1_u8; 1024];
//! // The job owns its buffers, so nothing can change or free them while it is pending.
//! let event = queue.enqueue("double", move || {
//!     pixels.iter_mut().for_each(|pixel| *pixel *= 2);
//!     Ok(pixels)
//! });
//! event.wait()?;
//! let times = event.timestamps()?;
//! assert!(times.queued <= times.start && times.start <= times.end);
//! assert_eq!(event.into_result()?[0], 2);
//! assert_eq!(queue.executions()?.entries[0].name, "double");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod event;
mod executions;

use std::borrow::Cow;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
pub use event::{Event, JobError, JobEvent, NotAvailable, Status, Timestamps, UserEvent};
pub use executions::{Execution, Executions, MAX_EXECUTIONS};

use super::current::{self, Current, is_enabled};
use super::profiler::Profiler;
use super::settings::Settings;
use super::stage_log;
use crate::os::{self, Clock, Lock, SignalMask};

/// Any error that a job may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

type Work = Box<dyn FnOnce() -> Result<(), BoxError> + Send>;

struct Job {
    name: Cow<'static, str>,
    after: Vec<Event>,
    work: Work,
    event: Event,
    profiler: Option<Profiler>,
    /// The clock's reading when the job was added.
    queued: u64,
}

enum Message {
    Job(Job),
    /// Asks for an answer once all earlier jobs have ended.
    Fence(Sender<()>),
}

/// What a profiled queue has beyond a plain one.
#[derive(Debug)]
struct Timing {
    clock: Clock,
    /// Times the stages of jobs whose own profiler is off.
    fallback: Profiler,
    /// This is `None` for a queue made from C, which has no way to ask for them.
    executions: Option<Lock<Executions>>,
}

impl Timing {
    fn real() -> Self {
        let perf_map = Profiler::current().settings().perf_map;
        let fallback = Profiler::with(Settings { perf_map, ..Settings::default() });
        Self { clock: Clock::system().clone(), fallback, executions: None }
    }
}

/// Runs jobs one at a time, in the order given. Dropping it finishes them.
///
/// Jobs run with the signal mask that the queue's creator had, and with the stack of a main thread. A
/// forked child does not have the queue's thread, so there every unfinished job fails.
#[derive(Debug)]
pub struct Queue {
    /// The count of forks in the process that has the thread.
    forks: u32,
    /// This is `None` only while the queue is being dropped.
    running: Option<(Sender<Message>, JoinHandle<()>)>,
    timing: Option<Arc<Timing>>,
}

impl Queue {
    /// A queue that times nothing. This fails only if a thread cannot be started.
    pub fn new() -> io::Result<Self> {
        Self::start(None)
    }

    /// A queue that times its jobs and their stages, whether or not a profiler is on.
    pub fn profiled() -> io::Result<Self> {
        Self::start(Some(Timing { executions: Some(Lock::default()), ..Timing::real() }))
    }

    /// A queue whose events have timestamps, but which keeps no executions.
    pub(crate) fn stamping() -> io::Result<Self> {
        Self::start(Some(Timing::real()))
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn on_clock(clock: Clock, fallback: Profiler) -> io::Result<Self> {
        Self::start(Some(Timing { clock, fallback, executions: Some(Lock::default()) }))
    }

    /// Whether this is a forked child, in which the parent's thread may have left any lock held.
    fn is_inherited(&self) -> bool {
        self.forks != os::forks()
    }

    fn kept_executions(&self) -> Option<&Lock<Executions>> {
        self.timing.as_ref().filter(|_| !self.is_inherited())?.executions.as_ref()
    }

    fn start(timing: Option<Timing>) -> io::Result<Self> {
        let timing = timing.map(Arc::new);
        let (sender, messages) = crossbeam_channel::unbounded();
        let shared = timing.clone();
        let mask = SignalMask::current();
        let thread =
            os::spawn("stagelight-jobs", move || serve(&messages, shared.as_deref(), mask))?;
        Ok(Self { forks: os::without_forks(os::forks), running: Some((sender, thread)), timing })
    }

    /// Adds a job, which may run pipelines or do anything else. It runs under the profiler that is
    /// current now. If it fails or panics, so does its event, and the queue goes on.
    pub fn enqueue<T: Send + 'static>(
        &self,
        name: impl Into<Cow<'static, str>>,
        job: impl FnOnce() -> Result<T, BoxError> + Send + 'static,
    ) -> JobEvent<T> {
        self.enqueue_after(&[], name, job)
    }

    /// Adds a job that first waits for `events`. If one of them fails, the job fails without running.
    pub fn enqueue_after<T: Send + 'static>(
        &self,
        events: &[&Event],
        name: impl Into<Cow<'static, str>>,
        job: impl FnOnce() -> Result<T, BoxError> + Send + 'static,
    ) -> JobEvent<T> {
        let (event, result) = JobEvent::new(self.timing.is_some(), self.forks);
        let now = |Timing { clock, .. }: &Timing| clock.read_after(clock.earlier_reading());
        self.send(Message::Job(Job {
            name: name.into(),
            after: events.iter().map(|&event| event.clone()).collect(),
            work: Box::new(move || job().map(|value| *result.lock() = Some(value))),
            event: Event::clone(&event),
            profiler: current::own(),
            queued: self.timing.as_deref().map_or(0, now),
        }));
        event
    }

    /// Waits for every job added so far.
    pub fn finish(&self) {
        let (done, wait) = crossbeam_channel::bounded(1);
        self.send(Message::Fence(done));
        let _ = wait.recv();
    }

    /// The jobs that have completed since the last reset, in the order given. Reading keeps them.
    pub fn executions(&self) -> Result<Executions, NotAvailable> {
        Ok(self.kept_executions().ok_or(NotAvailable::NotProfiled)?.lock().clone())
    }

    /// Forgets the executions so far.
    pub fn reset(&self) {
        self.kept_executions().inspect(|kept| *kept.lock() = Executions::default());
    }

    /// The smallest step of the clock behind timestamps and spans.
    pub fn clock_resolution() -> Duration {
        Clock::system().resolution()
    }

    fn send(&self, message: Message) {
        if let Some((sender, _)) = &self.running
            && !self.is_inherited()
        {
            // The thread lives until the sender is dropped.
            let _ = sender.send(message);
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.running.take());
        } else if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            // A job may own its queue, and cannot wait for itself.
            if thread.thread().id() != std::thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

fn serve(messages: &Receiver<Message>, timing: Option<&Timing>, mask: SignalMask) {
    for first in messages {
        // The thread takes the host's signals only while it runs the host's code.
        let _mask = mask.apply();
        // If the counter is reset during a job, this keeps the correction exact. It costs more than the rest of
        // a job's timing, so it is done only when the thread wakes.
        timing.inspect(|timing| timing.clock.compare_with_reference());
        for message in std::iter::once(first).chain(messages.try_iter()) {
            match message {
                // Dropping a job's captures or its unclaimed result may panic too.
                Message::Job(job) => drop(catch_unwind(AssertUnwindSafe(|| execute(job, timing)))),
                Message::Fence(done) => drop(done.send(())),
            }
        }
    }
}

fn execute(job: Job, timing: Option<&Timing>) {
    let Job { name, after, work, event, profiler, queued } = job;
    let now = |earlier: u64| timing.map_or(0, |timing| timing.clock.read_after(earlier));
    let time_at = |reading| timing.map_or(Duration::ZERO, |timing| timing.clock.time_at(reading));
    if after.iter().filter(|event| event.wait().is_err()).count() > 0 {
        return event.end(Err(JobError::Dependency));
    }
    let submit = now(queued);
    event.advance(Status::Submitted);
    let _submitter = Current::set(profiler);
    let kept = timing.and_then(|timing| timing.executions.as_ref());
    let _fallback = timing
        .filter(|_| kept.is_some() && !is_enabled())
        .map(|timing| timing.fallback.make_current());
    event.advance(Status::Running);
    let start = now(submit);
    let (outcome, stages) =
        stage_log::during(kept.is_some(), || catch_unwind(AssertUnwindSafe(work)));
    let end = now(start);
    timing.inspect(|timing| timing.clock.publish(end));
    event.end(match outcome {
        Ok(Ok(())) => {
            let time = time_at(end) - time_at(start);
            kept.inspect(|kept| kept.lock().push(Execution { name, time, stages }));
            let [queued, submit, start, end, complete] =
                [queued, submit, start, end, now(end)].map(time_at);
            Ok(Timestamps { queued, submit, start, end, complete })
        }
        Ok(Err(error)) => Err(JobError::Failed(error.into())),
        Err(panic) => {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            Err(JobError::Panicked(message.unwrap_or("no message").into()))
        }
    });
}
