//! Locks that the report at exit needs, even if the host calls `exit` from a signal handler.
//!
//! The handler may have interrupted a thread that holds a lock, and that thread will never go on. So a
//! lock that is seldom taken keeps signals out, and one that is taken for every run can be given up on.

use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::exit::is_exiting;
use super::signals::{SavedSignalMask, SignalMask};
use super::sync::{Lock, pause};

/// A running thread holds a [`BufferLock`] for less than this, so waiters spin for this long.
const SPIN_TIME: Duration = Duration::from_micros(10);
/// At exit, a [`BufferLock`] that is held for this long is taken to be held for ever.
const WAIT_AT_EXIT: Duration = Duration::from_millis(100);

/// A mutex whose holder cannot be interrupted by a signal handler. That costs two system calls.
#[derive(Debug, Default)]
pub(crate) struct SignalSafeLock<T>(Lock<T>);

#[derive(Debug)]
pub(crate) struct SignalSafeGuard<'a, T> {
    // Fields are dropped in order, so the mutex is free before signals come back.
    guard: MutexGuard<'a, T>,
    _signals: SavedSignalMask,
}

impl<T> SignalSafeLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(Lock::new(value))
    }

    pub(crate) fn lock(&self) -> SignalSafeGuard<'_, T> {
        let _signals = SignalMask::block_all();
        SignalSafeGuard { guard: self.0.lock(), _signals }
    }

    pub(crate) fn try_lock(&self) -> Option<SignalSafeGuard<'_, T>> {
        let _signals = SignalMask::block_all();
        Some(SignalSafeGuard { guard: self.0.try_lock()?, _signals })
    }
}

impl<T> Deref for SignalSafeGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for SignalSafeGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}

/// Guards a buffer that one thread fills and another empties now and then.
///
/// Unlocking is a plain store, which makes it half the price of a [`Lock`]. Nobody can be woken by
/// that, so a waiter polls: it spins briefly, and then sleeps between tries.
#[derive(Debug)]
pub(crate) struct BufferLock<T>(CachePadded<SpinMutex<T>>);

impl<T> BufferLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(CachePadded::new(SpinMutex::new(value)))
    }

    /// Takes the lock for the thread that fills the buffer.
    #[inline]
    pub(crate) fn lock_to_fill(&self) -> SpinMutexGuard<'_, T> {
        loop {
            if let Some(guard) = self.0.try_lock().or_else(|| self.wait()) {
                return guard;
            }
        }
    }

    /// Takes the lock for any other thread. This fails only at exit, if the lock stays held.
    pub(crate) fn lock_to_drain(&self) -> Option<SpinMutexGuard<'_, T>> {
        self.0.try_lock().or_else(|| self.wait())
    }

    #[cold]
    fn wait(&self) -> Option<SpinMutexGuard<'_, T>> {
        let started = Instant::now();
        loop {
            match (self.0.try_lock(), started.elapsed()) {
                (Some(guard), _) => return Some(guard),
                (None, waited) if waited < SPIN_TIME => std::hint::spin_loop(),
                (None, waited) if waited > WAIT_AT_EXIT && is_exiting() => return None,
                (None, _) => pause(),
            }
        }
    }
}
