//! The times of a queue's jobs and of the pipeline stages in them.

use std::borrow::Cow;
use std::time::Duration;

/// How many executions a queue keeps between resets.
pub const MAX_EXECUTIONS: usize = 1 << 18;

/// One job that completed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Execution {
    /// The name that it was given.
    pub name: Cow<'static, str>,
    /// From its start to its end.
    pub time: Duration,
    /// The stages of the pipelines that it ran on the queue's thread: the pipeline's name, the
    /// stage's name, and its time over all of the job's runs.
    pub stages: Vec<(String, String, Duration)>,
}

/// A queue's executions since its last reset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executions {
    /// The first [`MAX_EXECUTIONS`], in the order given.
    pub entries: Vec<Execution>,
    /// How many later ones there was no room for.
    pub overflow: u64,
}

impl Executions {
    pub(super) fn push(&mut self, execution: Execution) {
        if self.entries.len() < MAX_EXECUTIONS {
            self.entries.push(execution);
        } else {
            self.overflow += 1;
        }
    }
}
