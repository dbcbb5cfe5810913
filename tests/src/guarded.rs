//! Memory with an unmapped page on each side, so that a stray access faults.
#![allow(unsafe_code)]

use stagelight_jit::Element;

const PAGE: usize = 1 << 16;

/// Zeroed elements that start right after a guard page, or end right before one.
#[derive(Debug)]
pub struct Guarded<T> {
    mapping: (*mut libc::c_void, usize),
    elements: *mut [T],
}

impl<T: Element> Guarded<T> {
    /// `len` elements, against the upper guard if `at_end`.
    pub fn new(len: usize, at_end: bool) -> Self {
        let bytes = len * size_of::<T>();
        let usable = bytes.next_multiple_of(PAGE);
        // SAFETY: this maps fresh memory, and opens a part of it that the elements lie within.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                usable + 2 * PAGE,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            assert_eq!(
                libc::mprotect(start.add(PAGE), usable, libc::PROT_READ | libc::PROT_WRITE),
                0
            );
            let first = start.add(PAGE + if at_end { usable - bytes } else { 0 });
            Self {
                mapping: (start, usable + 2 * PAGE),
                elements: std::ptr::slice_from_raw_parts_mut(first.cast(), len),
            }
        }
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are mapped, and zero is valid for every `Element`.
        unsafe { &*self.elements }
    }
}

impl<T> std::ops::DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and `self` is borrowed exclusively.
        unsafe { &mut *self.elements }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(self.mapping.0, self.mapping.1) };
    }
}
