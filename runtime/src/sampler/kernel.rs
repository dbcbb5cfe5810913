//! What the sampler asks of the operating system. A simulation gives answers of its own.

use std::fmt::Debug;
use std::time::Duration;

use crate::os::{ProcessUsage, ThreadProbe, ThreadStatus};

pub(crate) trait Kernel: Debug + Send + Sync {
    fn cpu_time(&self, thread: ThreadProbe) -> Option<Duration>;
    /// This costs about ten times as much as any of the others.
    fn status(&self, thread: ThreadProbe) -> Option<ThreadStatus>;
    fn process_usage(&self) -> ProcessUsage;
}

#[derive(Debug)]
pub(super) struct RealKernel;

impl Kernel for RealKernel {
    fn cpu_time(&self, thread: ThreadProbe) -> Option<Duration> {
        thread.cpu_time()
    }

    fn status(&self, thread: ThreadProbe) -> Option<ThreadStatus> {
        thread.status()
    }

    fn process_usage(&self) -> ProcessUsage {
        ProcessUsage::now()
    }
}
