//! The heap memory that one thread uses for one pipeline's intermediate buffers.
//!
//! Small blocks stay here, and are reused from buffer to buffer and from call to call without a lock.
//! Large ones are borrowed from the [process's pool](block_pool) for as long as a buffer lives.

use stagelight::{FuncId, TallyId, Worker};

use super::block::{Block, Guards, LARGE_BLOCK_BYTES};
use super::block_pool::{self, Owner, PooledBlock, Retained};
use crate::abi::Site;
use crate::passes::instrument::Rows;

/// Where a thread's use of memory is recorded, if the call is profiled.
#[derive(Clone, Copy)]
pub(super) struct Accounting<'a>(pub(super) Option<(&'a Worker, &'a Rows)>);

impl Accounting<'_> {
    /// Calls `record` with the func that `buffer` is billed to, and its counter of fresh bytes.
    #[inline(always)]
    fn for_buffer(self, buffer: usize, record: impl FnOnce(&Worker, FuncId, TallyId)) {
        if let Some((worker, rows)) = self.0
            && let Some((func, fresh_bytes)) = rows.buffers[buffer]
        {
            record(worker, func, fresh_bytes);
        }
    }

    /// Records that the memory for `buffer` is new from the system, and has yet to be faulted in.
    fn count_fresh(self, buffer: usize, bytes: usize) {
        self.for_buffer(buffer, |worker, _, fresh_bytes| worker.count(fresh_bytes, bytes as u64));
    }

    /// Bills the time that `work` takes to `func`.
    fn within<R>(self, func: FuncId, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Some((worker, _)) => worker.within(func, work),
            None => work(),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// The address and size of each buffer. Compiled code reads this, so it must not move during a run.
    sites: Vec<Site>,
    /// The buffers that have memory, oldest first.
    live: Vec<LiveBuffer>,
    own_blocks: Vec<OwnBlock>,
    /// The capacity of all of `own_blocks`.
    own_bytes: usize,
    /// What the profiler was last told of `own_bytes`.
    retained: Option<Retained>,
    /// The blocks that are borrowed from the pool, each with the buffer that is in it.
    borrowed: Vec<(usize, PooledBlock)>,
    guards: Guards,
}

#[derive(Clone, Copy, Debug)]
struct LiveBuffer {
    buffer: usize,
    bytes: u64,
    /// Its index in [`Scratch::own_blocks`], or `None` if its block is borrowed.
    own_block: Option<usize>,
}

#[derive(Debug)]
struct OwnBlock {
    block: Block,
    is_in_use: bool,
}

impl Scratch {
    pub(super) fn new(guards: Guards) -> Self {
        Self { guards, ..Self::default() }
    }

    /// Returns the table of sites for code with this many buffers. It moves only if that number grows.
    #[inline]
    pub(super) fn sites(&mut self, buffers: usize) -> *mut Site {
        self.sites.resize(self.sites.len().max(buffers), Site::default());
        self.sites.as_mut_ptr()
    }

    #[inline]
    pub(super) fn live_buffers(&self) -> usize {
        self.live.len()
    }

    /// The bytes in all but the `outer` oldest of the live buffers, and but for `replaced`.
    pub(super) fn live_bytes(&self, outer: usize, replaced: usize) -> u64 {
        self.live[outer..]
            .iter()
            .filter(|live| live.buffer != replaced)
            .map(|live| live.bytes)
            .sum()
    }

    /// Gives `buffer` a block of at least `bytes`, in place of any that it has. Returns `None` if there
    /// is no memory.
    #[inline]
    pub(super) fn allocate(
        &mut self,
        buffer: usize,
        bytes: u64,
        owner: &Owner,
        accounting: Accounting<'_>,
    ) -> Option<()> {
        if self.sites[buffer].address != 0 {
            self.free(buffer, accounting);
        }
        let size = usize::try_from(bytes).ok()?;
        let (address, own_block) = if size < LARGE_BLOCK_BYTES || self.guards.are_on {
            let index = self.best_fit(size).or_else(|| self.grow(buffer, size, accounting))?;
            let own = &mut self.own_blocks[index];
            own.is_in_use = true;
            (own.block.place(size), Some(index))
        } else {
            (self.borrow(buffer, size, owner, accounting)?, None)
        };
        // A guarded buffer claims to have no room, so that the code asks for it to be placed each time.
        self.sites[buffer] = Site { address, bytes: if self.guards.are_on { 0 } else { bytes } };
        self.live.push(LiveBuffer { buffer, bytes, own_block });
        accounting.for_buffer(buffer, |worker, func, _| worker.reserved(func, bytes));
        Some(())
    }

    /// The index and the capacity of each own block that is not in use.
    #[inline]
    fn idle_blocks(&self) -> impl Iterator<Item = (usize, usize)> {
        let idle = self.own_blocks.iter().enumerate().filter(|(_, own)| !own.is_in_use);
        idle.map(|(index, own)| (index, own.block.capacity))
    }

    #[inline]
    fn best_fit(&self, bytes: usize) -> Option<usize> {
        let fitting = self.idle_blocks().filter(|&(_, capacity)| capacity >= bytes);
        fitting.min_by_key(|&(_, capacity)| capacity).map(|(index, _)| index)
    }

    /// Makes a new own block, and returns its index. It replaces the largest idle one, so that there
    /// are never more blocks than were in use at once.
    #[cold]
    fn grow(&mut self, buffer: usize, bytes: usize, accounting: Accounting<'_>) -> Option<usize> {
        let block = accounting.within(FuncId::ALLOCATING, || Block::new(bytes, self.guards))?;
        accounting.count_fresh(buffer, bytes);
        self.own_bytes += block.capacity;
        let Some((index, capacity)) = self.idle_blocks().max_by_key(|&(_, capacity)| capacity)
        else {
            self.own_blocks.push(OwnBlock { block, is_in_use: false });
            return Some(self.own_blocks.len() - 1);
        };
        self.own_bytes -= capacity;
        accounting.within(FuncId::FREEING, || self.own_blocks[index].block = block);
        Some(index)
    }

    /// Borrows a block from the pool, and returns the buffer's address in it.
    #[inline(never)]
    fn borrow(
        &mut self,
        buffer: usize,
        bytes: usize,
        owner: &Owner,
        accounting: Accounting<'_>,
    ) -> Option<usize> {
        let profiled = accounting.0.map(|(_, rows)| &rows.pipeline);
        let (mut lent, is_new) =
            accounting.within(FuncId::ALLOCATING, || block_pool::borrow(bytes, owner, profiled))?;
        if is_new {
            accounting.count_fresh(buffer, bytes);
        }
        let address = lent.block.place(bytes);
        self.borrowed.push((buffer, lent));
        Some(address)
    }

    #[inline(never)]
    fn give_back(&mut self, buffer: usize, accounting: Accounting<'_>) {
        if let Some(index) = self.borrowed.iter().position(|&(user, _)| user == buffer) {
            let (_, lent) = self.borrowed.swap_remove(index);
            accounting.within(FuncId::FREEING, || block_pool::give_back(lent));
        }
    }

    /// Makes the block of `buffer` available to other buffers.
    #[inline]
    pub(super) fn free(&mut self, buffer: usize, accounting: Accounting<'_>) {
        self.sites[buffer] = Site::default();
        let Some(index) = self.live.iter().rposition(|live| live.buffer == buffer) else { return };
        // It is usually the last one, for which `remove` would still call `memmove`.
        let LiveBuffer { bytes, own_block, .. } = if index + 1 == self.live.len() {
            self.live.swap_remove(index)
        } else {
            self.live.remove(index)
        };
        accounting.for_buffer(buffer, |worker, func, _| worker.freed(func, bytes));
        match own_block {
            Some(index) => self.own_blocks[index].is_in_use = false,
            None => self.give_back(buffer, accounting),
        }
    }

    /// Frees all but the `kept` oldest of the live buffers.
    #[inline]
    pub(super) fn free_all_but(&mut self, kept: usize, accounting: Accounting<'_>) {
        while let Some(&LiveBuffer { buffer, .. }) = self.live[kept..].last() {
            self.free(buffer, accounting);
        }
    }

    /// Tells the profiler how much the own blocks hold, if that has changed.
    #[inline]
    pub(super) fn report_retained(&mut self, pipeline: &stagelight::Pipeline) {
        if self.retained.as_ref().map_or(0, |retained| retained.bytes) != self.own_bytes {
            self.retained = None;
            self.retained = Some(Retained::new(pipeline, self.own_bytes));
        }
    }
}
