//! The C library. `include/stagelight.h` is generated from this module, comments included.
//!
//! Safety, for every function here: a pointer is null or valid for its type, a string ends in a zero,
//! and a handle has not been ended or destroyed.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc, unreachable_pub)]

mod control;
mod pipelines;
mod queues;
mod snapshot;
mod spans;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use stagelight_status::{STAGELIGHT_INTERNAL_ERROR, STAGELIGHT_INVALID_VALUE, STAGELIGHT_OK};

/// What a function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum stagelight_status {
    /// It worked.
    STAGELIGHT_OK = 0,
    /// An argument is null, too small, or not one of the allowed values.
    STAGELIGHT_INVALID_VALUE = -1,
    /// The event is unknown, or has been released.
    STAGELIGHT_INVALID_EVENT = -2,
    /// The queue is not profiled, the job is unfinished or failed, or it is a user event.
    STAGELIGHT_NOT_AVAILABLE = -3,
    /// A thread cannot be started, or too many events have not been released.
    STAGELIGHT_OUT_OF_RESOURCES = -4,
    /// The job failed, or an event that it waited for did.
    STAGELIGHT_JOB_FAILED = -5,
    /// A file cannot be written.
    STAGELIGHT_IO_ERROR = -6,
    /// A fault in this library.
    STAGELIGHT_INTERNAL_ERROR = -7,
}

type Outcome<T = ()> = Result<T, stagelight_status>;

/// Runs the body of a function, letting no panic out.
#[inline]
fn guarded(body: impl FnOnce() -> Outcome) -> stagelight_status {
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or(Err(STAGELIGHT_INTERNAL_ERROR))
        .err()
        .unwrap_or(STAGELIGHT_OK)
}

#[inline]
fn required<T>(argument: Option<T>) -> Outcome<T> {
    argument.ok_or(STAGELIGHT_INVALID_VALUE)
}

#[inline]
fn ensure(is_valid: bool) -> Outcome {
    required(is_valid.then_some(()))
}

/// A string that C code passed.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct stagelight_text(*const c_char);

impl stagelight_text {
    fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: one that is read here came from C code, which promises a string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    fn required(&self) -> Outcome<Cow<'_, str>> {
        required(self.bytes().map(String::from_utf8_lossy))
    }

    fn or_empty(&self) -> Cow<'_, str> {
        self.required().unwrap_or_default()
    }
}

/// # Safety
///
/// `first` must be null or point to `len` elements.
unsafe fn array<'a, T>(first: *const T, len: usize) -> Outcome<&'a [T]> {
    if first.is_null() {
        return required((len == 0).then_some(&[]));
    }
    // SAFETY: the caller vouches for the elements.
    Ok(unsafe { std::slice::from_raw_parts(first, len) })
}

/// Where a function puts its result.
type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;
