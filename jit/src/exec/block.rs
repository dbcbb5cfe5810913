//! Blocks of memory for buffers on the heap.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// Buffers start on a cache line, so that whole vectors do not straddle two.
const ALIGNMENT: usize = 64;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;
/// The size of a guard: a multiple of any page size.
const GUARD: usize = 64 << 10;
/// What a guarded buffer holds until it is written.
const JUNK: u8 = 0xa5;

/// The end of a buffer that touches a guard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(
    not(feature = "checked"),
    allow(unreachable_pub, dead_code, reason = "only tests choose one")
)]
pub enum Guard {
    /// An access before the first element faults.
    Start,
    /// An access after the last element faults.
    End,
}

#[derive(Debug)]
pub(super) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    pub(super) capacity: usize,
    guard: Option<Guard>,
}

// SAFETY: a block owns its bytes.
unsafe impl Send for Block {}

impl Block {
    /// Zeroed, so that extern funcs never see uninitialised memory.
    pub(super) fn new(bytes: usize, guard: Option<Guard>) -> Option<Self> {
        let (capacity, margin) = match guard {
            Some(_) => (bytes.checked_next_multiple_of(GUARD)?, 3 * GUARD),
            None => (bytes, ALIGNMENT),
        };
        // With the allocator's own alignment, zeroing a large block is free. So that is rounded up here.
        let layout = Layout::from_size_align(capacity.checked_add(margin)?, 1).ok()?;
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let block = Self { start, layout, capacity, guard };
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            // Large pages fault in faster and spare the TLB. If the advice is refused, nothing is lost.
            let skipped = start.align_offset(HUGE_PAGE);
            let length = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
            // SAFETY: the range lies within the block, and the advice does not change its contents.
            unsafe {
                libc::madvise(start.as_ptr().add(skipped).cast(), length, libc::MADV_HUGEPAGE)
            };
        }
        block.protect_guards(libc::PROT_NONE).then_some(block)
    }

    /// The first byte that buffers may use.
    #[inline]
    fn first(&self) -> *mut u8 {
        let start = self.start.as_ptr();
        match self.guard {
            None => start.map_addr(|address| address.next_multiple_of(ALIGNMENT)),
            Some(_) => start.map_addr(|address| address.next_multiple_of(GUARD) + GUARD),
        }
    }

    /// Sets the protection of the pages on both sides of a guarded block, and returns whether it could.
    fn protect_guards(&self, protection: libc::c_int) -> bool {
        let guards = [self.first().wrapping_sub(GUARD), self.first().wrapping_add(self.capacity)];
        // SAFETY: with a guard, these are whole pages of the block's own allocation that hold no data.
        self.guard.is_none()
            || guards
                .into_iter()
                .all(|page| unsafe { libc::mprotect(page.cast(), GUARD, protection) } == 0)
    }

    /// The address for a buffer of `bytes`, which are at most the capacity.
    #[inline]
    pub(super) fn place(&mut self, bytes: usize) -> usize {
        let Some(guard) = self.guard else { return self.first().expose_provenance() };
        let bytes = bytes.min(self.capacity);
        let first =
            self.first().wrapping_add(if guard == Guard::End { self.capacity - bytes } else { 0 });
        // SAFETY: these bytes lie between the guards, and no buffer is using the block.
        unsafe { first.write_bytes(JUNK, bytes) };
        first.expose_provenance()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // The allocator must not get back pages that it cannot touch.
        if self.protect_guards(libc::PROT_READ | libc::PROT_WRITE) {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
        }
    }
}
