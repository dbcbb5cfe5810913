//! One thread's heap memory for one pipeline, reused from buffer to buffer and from run to run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use stagelight::{FuncId, TallyId, Worker};

use super::block::{Block, Guard};
use crate::abi::Site;

/// While a pipeline's threads have more than this together, freed memory goes back to the system.
const MAX_RETAINED: usize = 256 << 20;

/// The profiler's view of a thread's memory: who accounts it, and what each buffer is billed to.
pub(super) type Billing<'a> = Option<(&'a Worker, &'a [Option<(FuncId, TallyId)>])>;

#[inline(always)]
fn account(billing: Billing<'_>, buffer: usize, enter: impl FnOnce(&Worker, FuncId, TallyId)) {
    if let Some((worker, buffers)) = billing
        && let Some((func, fresh)) = buffers[buffer]
    {
        enter(worker, func, fresh);
    }
}

#[derive(Debug)]
pub(super) struct Scratch {
    /// What compiled code reads. It must not move during a run.
    sites: Vec<Site>,
    /// Each block, with the bytes that a buffer is using of it. A spare one has `None`. A block that
    /// has gone back to the system leaves a hole, so that the others keep their places.
    blocks: Vec<Option<(Block, Option<u64>)>>,
    /// Each buffer that has a block, with that block's place, in the order taken.
    held: Vec<(usize, usize)>,
    /// The bytes in the blocks, and in those of all of the pipeline's threads.
    bytes: usize,
    all_bytes: Arc<AtomicUsize>,
    guard: Option<Guard>,
    /// What the profiler was last told that this retains.
    reported: Option<(stagelight::Pipeline, usize)>,
}

fn billed<R>(billing: Billing<'_>, row: FuncId, work: impl FnOnce() -> R) -> R {
    match billing {
        Some((worker, _)) => worker.within(row, work),
        None => work(),
    }
}

impl Scratch {
    pub(super) fn new(all_bytes: Arc<AtomicUsize>, guard: Option<Guard>) -> Self {
        Self {
            sites: Vec::new(),
            held: Vec::new(),
            blocks: Vec::new(),
            bytes: 0,
            all_bytes,
            guard,
            reported: None,
        }
    }

    /// The table for code with this many buffers. It stays in place while calls pass the same number.
    #[inline]
    pub(super) fn sites(&mut self, buffers: usize) -> *mut Site {
        self.sites.resize(self.sites.len().max(buffers), Site::default());
        self.sites.as_mut_ptr()
    }

    #[inline]
    pub(super) fn held(&self) -> usize {
        self.held.len()
    }

    /// Makes `buffer`'s site hold `bytes`, and returns whether there was memory for that.
    #[inline]
    pub(super) fn take(&mut self, buffer: usize, bytes: u64, billing: Billing<'_>) -> bool {
        if self.sites[buffer].address != 0 {
            self.give_back(buffer, billing);
        }
        let fitting = self.spare().filter(|&(_, capacity)| capacity as u64 >= bytes);
        let best = fitting.min_by_key(|&(_, capacity)| capacity).map(|(place, _)| place);
        let Some(place) = best.or_else(|| self.grow(buffer, bytes, billing)) else { return false };
        let Some((block, used)) = &mut self.blocks[place] else { return false };
        // A guarded buffer claims to have no room, so that it is placed again each time.
        let room = if self.guard.is_some() { 0 } else { bytes };
        self.sites[buffer] = Site { address: block.place(bytes as usize), bytes: room };
        *used = Some(bytes);
        self.held.push((buffer, place));
        account(billing, buffer, |worker, func, _| worker.reserved(func, bytes));
        true
    }

    /// The place and the capacity of each block that is not in use.
    #[inline]
    fn spare(&self) -> impl Iterator<Item = (usize, usize)> {
        self.blocks.iter().enumerate().filter_map(|(place, entry)| match entry {
            Some((block, None)) => Some((place, block.capacity)),
            _ => None,
        })
    }

    /// Returns the place of a new block. It replaces the largest spare one, so there are never more
    /// than were held at once.
    #[cold]
    fn grow(&mut self, buffer: usize, bytes: u64, billing: Billing<'_>) -> Option<usize> {
        if let Some((largest, _)) = self.spare().max_by_key(|&(_, capacity)| capacity) {
            self.discard(largest, billing);
        }
        let block =
            billed(billing, FuncId::ALLOCATING, || Block::new(bytes.try_into().ok()?, self.guard))?;
        account(billing, buffer, |worker, _, fresh| worker.count(fresh, bytes));
        self.bytes += block.capacity;
        self.all_bytes.fetch_add(block.capacity, Relaxed);
        let place = self.blocks.iter().position(Option::is_none).unwrap_or(self.blocks.len());
        self.blocks.resize_with(self.blocks.len().max(place + 1), || None);
        self.blocks[place] = Some((block, None));
        Some(place)
    }

    #[cold]
    fn discard(&mut self, place: usize, billing: Billing<'_>) {
        let Some((block, _)) = self.blocks[place].take() else { return };
        self.bytes -= block.capacity;
        self.all_bytes.fetch_sub(block.capacity, Relaxed);
        billed(billing, FuncId::FREEING, || drop(block));
    }

    #[inline]
    pub(super) fn give_back(&mut self, buffer: usize, billing: Billing<'_>) {
        self.sites[buffer] = Site::default();
        let Some(order) = self.held.iter().rposition(|&(held, _)| held == buffer) else { return };
        // Removing the last one in place would still call `memmove`.
        let (_, place) = if order + 1 == self.held.len() {
            self.held.swap_remove(order)
        } else {
            self.held.remove(order)
        };
        let bytes = self.blocks[place].as_mut().and_then(|(_, used)| used.take()).unwrap_or(0);
        account(billing, buffer, |worker, func, _| worker.freed(func, bytes));
        if self.all_bytes.load(Relaxed) > MAX_RETAINED {
            self.discard(place, billing);
        }
    }

    /// Gives back all but the first `kept` of the blocks that are held.
    #[inline]
    pub(super) fn give_back_since(&mut self, kept: usize, billing: Billing<'_>) {
        while let Some(&(buffer, _)) = self.held[kept..].last() {
            self.give_back(buffer, billing);
        }
    }

    #[inline]
    pub(super) fn report_retained(&mut self, pipeline: &stagelight::Pipeline) {
        if self.reported.as_ref().map_or(0, |&(_, bytes)| bytes) != self.bytes {
            self.report_anew(pipeline);
        }
    }

    #[cold]
    fn report_anew(&mut self, pipeline: &stagelight::Pipeline) {
        self.withdraw_report();
        pipeline.retain(self.bytes as i64);
        self.reported = Some((pipeline.clone(), self.bytes));
    }

    fn withdraw_report(&mut self) {
        self.reported.take().inspect(|(pipeline, bytes)| pipeline.retain(-(*bytes as i64)));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(self.bytes, Relaxed);
        self.withdraw_report();
    }
}
