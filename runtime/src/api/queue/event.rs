//! The state of one job, which any thread can wait on.

use std::ops::Deref;
use std::sync::{Arc, Condvar, MutexGuard, PoisonError};
use std::time::Duration;

use crate::os::{self, Lock};

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Waiting for earlier jobs or for events.
    Queued,
    /// Ready to run; a user event starts here.
    Submitted,
    /// Running.
    Running,
    /// Ended well.
    Complete,
    /// Ended with a [`JobError`].
    Failed,
}

/// When a job passed each step, on the clock that spans use. Each is no earlier than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamps {
    /// It was added to the queue.
    pub queued: Duration,
    /// Earlier jobs and the events that it waits for had ended.
    pub submit: Duration,
    /// It began to run.
    pub start: Duration,
    /// It returned.
    pub end: Duration,
    /// Its result and figures were stored.
    pub complete: Duration,
}

/// Why a job failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// It returned this error.
    #[error("the job failed: {0}")]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
    /// It panicked with this message.
    #[error("the job panicked: {0}")]
    Panicked(String),
    /// It never ran.
    #[error("the job did not run, because an event that it waits for failed")]
    Dependency,
    /// It is a user event that was failed or dropped.
    #[error("the user event was failed, or dropped without being completed")]
    Abandoned,
    /// It had not ended when the process forked, or was added to the parent's queue by the child.
    #[error("the job's queue belongs to the parent process; make a new queue after a fork")]
    Forked,
}

/// Why there are no timings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotAvailable {
    /// The queue times nothing.
    #[error("timings are not available: the queue is not profiled; make it with `Queue::profiled`")]
    NotProfiled,
    /// The job has not ended.
    #[error("timings are not available: the job has not ended; wait for it first")]
    Unfinished,
    /// The job failed.
    #[error("timings are not available: the job failed")]
    Failed,
    /// There is no job.
    #[error("timings are not available: a user event runs nothing")]
    UserEvent,
}

#[derive(Debug)]
struct Progress {
    status: Status,
    outcome: Option<Result<Timestamps, JobError>>,
    /// Whether any thread waits. Without this, every job would pay for a system call that wakes nobody.
    is_awaited: bool,
}

#[derive(Debug)]
struct Shared {
    progress: Lock<Progress>,
    ended: Condvar,
    never_timed: Option<NotAvailable>,
    /// For a job, the count of forks in the process that has its queue's thread.
    forks: Option<u32>,
}

/// Something that ends: a job or a user event. Clones stand for the same one.
#[derive(Clone, Debug)]
pub struct Event(Arc<Shared>);

impl Event {
    fn new(status: Status, never_timed: Option<NotAvailable>, forks: Option<u32>) -> Self {
        let progress = Lock::new(Progress { status, outcome: None, is_awaited: false });
        Self(Arc::new(Shared { progress, ended: Condvar::new(), never_timed, forks }))
    }

    /// Returns `None` in a forked child, if the job will never end there.
    fn progress(&self) -> Option<MutexGuard<'_, Progress>> {
        if self.0.forks.is_none_or(|forks| forks == os::forks()) {
            return Some(self.0.progress.lock());
        }
        self.0.progress.try_lock().filter(|progress| progress.outcome.is_some())
    }

    /// How far it has come.
    pub fn status(&self) -> Status {
        self.progress().map_or(Status::Failed, |progress| progress.status)
    }

    /// Blocks until it has ended.
    pub fn wait(&self) -> Result<(), JobError> {
        let mut progress = self.progress().ok_or(JobError::Forked)?;
        loop {
            if let Some(outcome) = &progress.outcome {
                return outcome.clone().map(drop);
            }
            progress.is_awaited = true;
            progress = self.0.ended.wait(progress).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// When it passed each step.
    pub fn timestamps(&self) -> Result<Timestamps, NotAvailable> {
        match (self.0.never_timed, &self.progress().ok_or(NotAvailable::Failed)?.outcome) {
            (Some(reason), _) => Err(reason),
            (None, None) => Err(NotAvailable::Unfinished),
            (None, Some(outcome)) => outcome.as_ref().copied().map_err(|_| NotAvailable::Failed),
        }
    }

    pub(super) fn advance(&self, status: Status) {
        self.0.progress.lock().status = status;
    }

    /// Only the first outcome counts.
    pub(super) fn end(&self, outcome: Result<Timestamps, JobError>) {
        let mut progress = self.0.progress.lock();
        if progress.outcome.is_none() {
            progress.status = if outcome.is_ok() { Status::Complete } else { Status::Failed };
            progress.outcome = Some(outcome);
            if progress.is_awaited {
                self.0.ended.notify_all();
            }
        }
    }
}

/// A job's [`Event`], with the right to take its result.
#[derive(Debug)]
pub struct JobEvent<T> {
    event: Event,
    result: Arc<Lock<Option<T>>>,
}

impl<T> JobEvent<T> {
    /// The event, and where the job puts its result.
    pub(super) fn new(timed: bool, forks: u32) -> (Self, Arc<Lock<Option<T>>>) {
        let event =
            Event::new(Status::Queued, (!timed).then_some(NotAvailable::NotProfiled), Some(forks));
        let result = Arc::new(Lock::new(None));
        (Self { event, result: result.clone() }, result)
    }

    /// Waits for the job, and returns what it returned.
    pub fn into_result(self) -> Result<T, JobError> {
        self.event.wait()?;
        Ok(self.result.lock().take().expect("a job stores its result before it completes"))
    }
}

impl<T> Deref for JobEvent<T> {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.event
    }
}

/// An [`Event`] that the program ends itself, to hold jobs back. Dropping it unfinished fails it,
/// so that no job waits for ever.
#[derive(Debug)]
pub struct UserEvent(Event);

impl UserEvent {
    /// An event that has not ended.
    pub fn new() -> Self {
        Self(Event::new(Status::Submitted, Some(NotAvailable::UserEvent), None))
    }

    /// Lets the jobs that wait for it run.
    pub fn complete(&self) {
        self.0.end(Ok(Timestamps::default()));
    }

    /// Fails the jobs that wait for it.
    pub fn fail(&self) {
        self.0.end(Err(JobError::Abandoned));
    }
}

impl Default for UserEvent {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for UserEvent {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0
    }
}

impl Drop for UserEvent {
    fn drop(&mut self) {
        self.fail();
    }
}
