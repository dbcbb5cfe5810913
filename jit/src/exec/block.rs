//! Blocks of memory, each of which holds one intermediate buffer at a time.
#![allow(unsafe_code)]

use memmap2::{MmapMut, MmapRaw};

/// A block of this size or more is mapped directly. The allocator might keep such a block when it is
/// freed, whereas unmapping always gives it back to the system.
pub(super) const LARGE_BLOCK_BYTES: usize = 256 << 10;
/// Buffers start on a cache line, so that no whole vector straddles two.
const ALIGNMENT: usize = 64;
#[cfg(target_os = "linux")]
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// The size of the inaccessible region on each side of a guarded block. Any page size divides it.
const GUARD_BYTES: usize = 64 << 10;
/// The byte that fills a guarded buffer until it is written.
const JUNK: u8 = 0xa5;

/// Whether blocks lie between guard pages, which make a stray access fault. Only tests turn them on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Guards {
    pub(super) are_on: bool,
    /// Whether a buffer ends at the upper guard. Otherwise it starts at the lower one.
    pub(super) is_buffer_at_end: bool,
}

/// Initialised memory, which is zero at first.
#[derive(Debug)]
pub(super) struct Block {
    /// The address of the first byte that a buffer may use. Its provenance is exposed.
    address: usize,
    pub(super) capacity: usize,
    guards: Guards,
    /// One of these two owns the memory.
    _allocation: Vec<u8>,
    _mapping: Option<MmapRaw>,
}

impl Block {
    /// Returns a block of at least `bytes`, or `None` if the system has no memory for it.
    pub(super) fn new(bytes: usize, guards: Guards) -> Option<Self> {
        if guards.are_on {
            Self::guarded(bytes, guards)
        } else if bytes >= LARGE_BLOCK_BYTES {
            Self::mapped(bytes)
        } else {
            Self::allocated(bytes)
        }
    }

    fn allocated(capacity: usize) -> Option<Self> {
        let mut allocation = Vec::<u8>::new();
        allocation.try_reserve_exact(capacity + ALIGNMENT).ok()?;
        allocation.resize(capacity + ALIGNMENT, 0);
        let address = allocation.as_mut_ptr().expose_provenance().next_multiple_of(ALIGNMENT);
        let guards = Guards::default();
        Some(Self { address, capacity, guards, _allocation: allocation, _mapping: None })
    }

    fn mapped(capacity: usize) -> Option<Self> {
        let mapping = MmapRaw::from(MmapMut::map_anon(capacity).ok()?);
        #[cfg(target_os = "linux")]
        if capacity >= 2 * HUGE_PAGE_BYTES {
            // Huge pages fault in faster and spare the TLB. If the advice is refused, nothing is lost.
            let _ = mapping.advise(memmap2::Advice::HugePage);
        }
        Some(Self {
            address: mapping.as_mut_ptr().expose_provenance(),
            capacity,
            guards: Guards::default(),
            _allocation: Vec::new(),
            _mapping: Some(mapping),
        })
    }

    fn guarded(bytes: usize, guards: Guards) -> Option<Self> {
        let capacity = bytes.checked_next_multiple_of(GUARD_BYTES)?;
        let whole = Self::mapped(capacity.checked_add(2 * GUARD_BYTES)?)?;
        let address = whole.address + GUARD_BYTES;
        let protect = |guard: usize| {
            let guard = std::ptr::with_exposed_provenance_mut(guard);
            // SAFETY: these are whole pages of the block's own mapping, and hold no data.
            unsafe { libc::mprotect(guard, GUARD_BYTES, libc::PROT_NONE) == 0 }
        };
        let is_protected = protect(whole.address) && protect(address + capacity);
        is_protected.then_some(Self { address, capacity, guards, ..whole })
    }

    /// Returns the address for a new buffer of `bytes`, which must be at most the capacity.
    #[inline]
    pub(super) fn place(&mut self, bytes: usize) -> usize {
        if !self.guards.are_on {
            return self.address;
        }
        let bytes = bytes.min(self.capacity);
        let offset = if self.guards.is_buffer_at_end { self.capacity - bytes } else { 0 };
        let first = std::ptr::with_exposed_provenance_mut::<u8>(self.address + offset);
        // SAFETY: these bytes lie between the guards, and no other buffer is using the block.
        unsafe { first.write_bytes(JUNK, bytes) };
        self.address + offset
    }
}
