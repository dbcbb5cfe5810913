//! The processor's floating-point mode, which each thread has for itself and new threads inherit.
//!
//! Audio hosts flush subnormal numbers to zero, and scientific ones trap on invalid operations. Our
//! code, compiled or not, is written for the default of IEEE 754, which does neither.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// Keeps this thread in the default mode: round to nearest, subnormals kept, and no traps. The
/// earlier mode returns when this is dropped.
#[derive(Debug)]
#[must_use = "the earlier mode returns when this is dropped"]
pub struct DefaultFloatMode {
    /// The earlier mode, unless that was the default too.
    before: Option<register::Mode>,
    this_thread_only: PhantomData<*const ()>,
}

impl DefaultFloatMode {
    /// Switches to the default mode. If the thread is in it already, this only reads a register.
    #[inline]
    pub fn enter() -> Self {
        Self { before: Self::reset(), this_thread_only: PhantomData }
    }

    /// Switches to the default mode for good, after code that may have left another.
    #[inline]
    pub fn restore() {
        Self::reset();
    }

    #[inline]
    fn reset() -> Option<register::Mode> {
        let mode = register::read();
        (mode & !register::STATUS_FLAGS != register::DEFAULT).then(|| {
            register::write(register::DEFAULT);
            mode
        })
    }
}

impl Drop for DefaultFloatMode {
    #[inline]
    fn drop(&mut self) {
        if let Some(mode) = self.before {
            register::write(mode);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub(super) type Mode = u32;
    pub(super) const DEFAULT: Mode = 0x1f80;
    /// These bits of MXCSR record exceptions that have happened, and change no result.
    pub(super) const STATUS_FLAGS: Mode = 0x3f;

    #[inline]
    pub(super) fn read() -> Mode {
        let mut mode = 0;
        // SAFETY: this stores four bytes to `mode`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode, options(nostack, preserves_flags)) };
        mode
    }

    pub(super) fn write(mode: Mode) {
        // SAFETY: the mode is the one that Rust assumes, or one that the host had set on this thread.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub(super) type Mode = u64;
    pub(super) const DEFAULT: Mode = 0;
    pub(super) const STATUS_FLAGS: Mode = 0;

    #[inline]
    pub(super) fn read() -> Mode {
        let mode;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, preserves_flags)) };
        mode
    }

    pub(super) fn write(mode: Mode) {
        // SAFETY: the mode is the one that Rust assumes, or one that the host had set on this thread.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack, preserves_flags)) };
    }
}

/// On other processors the mode is left as it is.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub(super) type Mode = u32;
    pub(super) const DEFAULT: Mode = 0;
    pub(super) const STATUS_FLAGS: Mode = 0;

    pub(super) fn read() -> Mode {
        DEFAULT
    }

    pub(super) fn write(_: Mode) {}
}
