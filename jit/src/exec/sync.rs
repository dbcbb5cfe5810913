//! The atomics, locks and spinning that `handoff.rs` uses. They come through this module so that
//! `tests/loom.rs` can replace them.

pub(super) use std::sync::Condvar;
pub(super) use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::time::{Duration, Instant};

pub(super) use stagelight::internal::Lock;

/// How long a thread spins before it sleeps. Waking a sleeping thread takes about as long.
const SPIN_TIME: Duration = Duration::from_micros(50);

/// Spins until `is_ready` holds. Returns false if [`SPIN_TIME`] passes first.
pub(super) fn spin_until(is_ready: impl Fn() -> bool) -> bool {
    let mut started = None;
    while !is_ready() {
        if started.get_or_insert_with(Instant::now).elapsed() > SPIN_TIME {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}
