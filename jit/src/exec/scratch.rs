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
    /// The blocks in use, each with its buffer and that buffer's bytes, in the order taken.
    held: Vec<(usize, u64, Block)>,
    spare: Vec<Block>,
    /// The bytes in those, and in those of all of the pipeline's threads.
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
            spare: Vec::new(),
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
        let fits =
            self.spare.iter().enumerate().filter(|(_, block)| block.capacity as u64 >= bytes);
        let best = fits.min_by_key(|(_, block)| block.capacity).map(|(place, _)| place);
        let Some(mut block) = best
            .map(|place| self.spare.swap_remove(place))
            .or_else(|| self.grow(buffer, bytes, billing))
        else {
            return false;
        };
        // A guarded buffer claims to have no room, so that it is placed again each time.
        let room = if self.guard.is_some() { 0 } else { bytes };
        self.sites[buffer] = Site { address: block.place(bytes as usize), bytes: room };
        self.held.push((buffer, bytes, block));
        account(billing, buffer, |worker, func, _| worker.reserved(func, bytes));
        true
    }

    /// A new block replaces the largest spare one, so there are never more than were held at once.
    #[cold]
    fn grow(&mut self, buffer: usize, bytes: u64, billing: Billing<'_>) -> Option<Block> {
        if let Some(largest) = (0..self.spare.len()).max_by_key(|&place| self.spare[place].capacity)
        {
            let block = self.spare.swap_remove(largest);
            self.discard(block, billing);
        }
        let block =
            billed(billing, FuncId::ALLOCATING, || Block::new(bytes.try_into().ok()?, self.guard))?;
        account(billing, buffer, |worker, _, fresh| worker.count(fresh, bytes));
        self.bytes += block.capacity;
        self.all_bytes.fetch_add(block.capacity, Relaxed);
        Some(block)
    }

    #[cold]
    fn discard(&mut self, block: Block, billing: Billing<'_>) {
        self.bytes -= block.capacity;
        self.all_bytes.fetch_sub(block.capacity, Relaxed);
        billed(billing, FuncId::FREEING, || drop(block));
    }

    #[inline]
    pub(super) fn give_back(&mut self, buffer: usize, billing: Billing<'_>) {
        let is_held = std::mem::take(&mut self.sites[buffer]).address != 0;
        let Some(place) =
            is_held.then(|| self.held.iter().rposition(|(held, ..)| *held == buffer)).flatten()
        else {
            return;
        };
        let (_, bytes, block) = self.held.remove(place);
        account(billing, buffer, |worker, func, _| worker.freed(func, bytes));
        if self.all_bytes.load(Relaxed) > MAX_RETAINED {
            self.discard(block, billing)
        } else {
            self.spare.push(block)
        }
    }

    /// Gives back all but the first `kept` of the blocks that are held.
    #[inline]
    pub(super) fn give_back_since(&mut self, kept: usize, billing: Billing<'_>) {
        while let Some(&(buffer, ..)) = self.held[kept..].last() {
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
