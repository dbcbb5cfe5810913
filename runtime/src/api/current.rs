//! Which profiler a thread reports to.

use std::cell::RefCell;
use std::marker::PhantomData;

use super::profiler::{Profiler, any_enabled};

thread_local! {
    /// `None` stands for the global profiler.
    static CURRENT: RefCell<Option<Profiler>> = const { RefCell::new(None) };
}

impl Profiler {
    /// The profiler that this thread reports to.
    pub fn current() -> Self {
        with(Self::clone)
    }

    /// Makes this thread, and the tasks of its runs, report to this profiler.
    pub fn make_current(&self) -> Current {
        Current::set(Some(self.clone()))
    }
}

/// Whether this thread's current profiler is on.
#[inline]
pub fn is_enabled() -> bool {
    any_enabled() && with(Profiler::is_enabled)
}

#[inline]
pub(super) fn with<R>(mut work: impl FnMut(&Profiler) -> R) -> R {
    match CURRENT.try_with(|current| current.borrow().as_ref().map(&mut work)) {
        Ok(Some(result)) => result,
        _ => work(Profiler::global()),
    }
}

/// The current profiler, unless it is the global one.
#[inline]
pub(super) fn own() -> Option<Profiler> {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

/// Keeps a profiler current on this thread; the one before it returns when this is dropped.
#[derive(Debug)]
#[must_use = "the profiler stays current only while this lives"]
pub struct Current {
    before: Option<Profiler>,
    this_thread_only: PhantomData<*const ()>,
}

impl Current {
    #[inline]
    pub(super) fn set(profiler: Option<Profiler>) -> Self {
        let before = CURRENT.try_with(|current| current.replace(profiler)).ok().flatten();
        Self { before, this_thread_only: PhantomData }
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        let _ = CURRENT.try_with(|current| current.replace(self.before.take()));
    }
}
