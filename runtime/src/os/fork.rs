//! State that starts afresh in a forked child.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::signals::SignalMask;
use super::sync::pause;

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// How many forks are under way. Calls of [`without_forks`] wait until this is 0.
static FORKING: AtomicU32 = AtomicU32::new(0);
/// How many calls of [`without_forks`] are under way. Forks wait until this is 0.
static BUSY: AtomicU32 = AtomicU32::new(0);

extern "C" fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    while BUSY.load(SeqCst) > 0 {
        pause();
    }
}

extern "C" fn in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    FORKING.store(0, Relaxed);
    BUSY.store(0, Relaxed);
}

/// Keeps forks and signal handlers waiting during `work`, which takes a lock that a child or the report
/// at exit will need. It must neither panic nor call this again.
pub fn without_forks<R>(work: impl FnOnce() -> R) -> R {
    watch_forks();
    let _signals = SignalMask::block_all();
    BUSY.fetch_add(1, SeqCst);
    while FORKING.load(SeqCst) > 0 {
        BUSY.fetch_sub(1, SeqCst);
        pause();
        BUSY.fetch_add(1, SeqCst);
    }
    let result = work();
    BUSY.fetch_sub(1, SeqCst);
    result
}

fn watch_forks() {
    // This is not a `Once`, because a fork could leave that locked. Registering twice is harmless.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Acquire) {
        // SAFETY: the handlers only touch atomics and sleep, which is safe around a fork.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        WATCHING.store(true, Release);
    }
}

/// A number that is different in a forked child, once any other item of this module has been used.
#[inline]
pub fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// A value, with the process that made it. Every thread reads it, so it is aligned to share no cache
/// line with data that one of them writes.
#[repr(align(128))]
struct Generation<T> {
    forks: u32,
    value: T,
}

/// A lazily made value, made again in each forked child.
///
/// A child inherits its parent's locks and thread pools, but not the threads that would release or
/// serve them. So the parent's value is never touched in the child, not even to drop it.
#[derive(Debug)]
pub struct ForkLocal<T: Send + Sync> {
    current: AtomicPtr<Generation<T>>,
    owns: PhantomData<Box<T>>,
}

impl<T: Send + Sync> ForkLocal<T> {
    /// An empty cell.
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// The value, if this process has made one.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.of_this_process(self.current.load(Acquire))
    }

    /// This process's value. Racing threads may each call `make`; one result is kept.
    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.install(make))
    }

    #[inline]
    fn of_this_process(&self, generation: *mut Generation<T>) -> Option<&T> {
        // SAFETY: `generation` was read from `current`, whose boxes are freed only by `drop`.
        let generation = unsafe { generation.as_ref() }?;
        (generation.forks == forks()).then_some(&generation.value)
    }

    #[cold]
    fn install(&self, make: impl FnOnce() -> T) -> &T {
        watch_forks();
        let seen = self.current.load(Acquire);
        if let Some(value) = self.of_this_process(seen) {
            return value;
        }
        let fresh = Box::into_raw(Box::new(Generation { forks: forks(), value: make() }));
        let kept = match self.current.compare_exchange(seen, fresh, AcqRel, Acquire) {
            Ok(_) => fresh,
            Err(winner) => {
                // SAFETY: `fresh` was never published.
                drop(unsafe { Box::from_raw(fresh) });
                winner
            }
        };
        // SAFETY: `kept` is a published box, which lives as long as `self`.
        unsafe { &(*kept).value }
    }
}

impl<T: Send + Sync> Default for ForkLocal<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync> Drop for ForkLocal<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: the pointer came from `Box::into_raw`, and nothing borrows `self` any more.
            drop(unsafe { Box::from_raw(*self.current.get_mut()) });
        }
    }
}
