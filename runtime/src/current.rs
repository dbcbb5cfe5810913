//! Which profiler a thread reports to.

use std::cell::RefCell;
use std::marker::PhantomData;

use crate::Profiler;

thread_local! {
    /// `None` stands for the global profiler.
    static CURRENT: RefCell<Option<Profiler>> = const { RefCell::new(None) };
}

#[inline]
pub(crate) fn with<R>(mut work: impl FnMut(&Profiler) -> R) -> R {
    match CURRENT.try_with(|current| current.borrow().as_ref().map(&mut work)) {
        Ok(Some(result)) => result,
        _ => work(Profiler::global()),
    }
}

/// The current profiler, unless it is the global one.
#[inline]
pub(crate) fn own() -> Option<Profiler> {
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
    pub(crate) fn set(profiler: Option<Profiler>) -> Self {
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
