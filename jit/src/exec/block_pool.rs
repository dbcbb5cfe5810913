//! The process's pool of large blocks, which all pipelines share.
//!
//! Faulting in fresh memory can take longer than computing on it, so a large block is kept when its
//! buffer is freed. A buffer *needs* a block if it fills at least half of it, and the pipeline that last
//! needed a block is its *owner*. A smaller buffer may borrow the block too, but that does not keep it
//! alive. An idle block goes back to the system when:
//!
//! - its owner is dropped, or has made a number of calls without needing it;
//! - nobody has needed it for [`MAX_IDLE_TIME`]; or
//! - a new block takes its place, or would take the pool over its [budget](Pool::budget).

use std::sync::Arc;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use stagelight::internal::{ForkLocal, Lock, spawn};

use super::block::{Block, Guards};
use super::threads::thread_number;

/// A pipeline's calls are counted in epochs of this many, so that most calls write nothing shared.
pub(super) const CALLS_PER_EPOCH: u32 = 32;
/// A block expires when its owner has ended this many epochs without needing it.
const MAX_IDLE_EPOCHS: u64 = 3;
const MAX_IDLE_TIME: Duration = Duration::from_secs(10);
const MIN_BUDGET_BYTES: usize = 256 << 20;
/// While the pool is larger than this, a thread frees expired blocks even if no calls are made.
const TRIM_ABOVE_BYTES: usize = 32 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(2);

/// Bytes that the profiler counts as retained by a pipeline, until this is dropped.
#[derive(Debug)]
pub(super) struct Retained {
    pipeline: stagelight::Pipeline,
    pub(super) bytes: usize,
}

impl Retained {
    pub(super) fn new(pipeline: &stagelight::Pipeline, bytes: usize) -> Self {
        pipeline.retain(bytes as i64);
        Self { pipeline: pipeline.clone(), bytes }
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        self.pipeline.retain(-(self.bytes as i64));
    }
}

/// A compiled pipeline, as the pool knows it. Dropping this frees the blocks that it owns.
#[derive(Debug, Default)]
pub(super) struct Owner(Arc<OwnerState>);

/// The part of an [`Owner`] that each of its blocks refers to.
#[derive(Debug, Default)]
struct OwnerState {
    epoch: AtomicU64,
    is_dropped: AtomicBool,
}

impl Owner {
    fn has_blocks(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Records that one thread has made another [`CALLS_PER_EPOCH`] calls of the pipeline.
    #[cold]
    pub(super) fn end_epoch(&self) {
        if self.has_blocks() {
            self.0.epoch.fetch_add(1, Relaxed);
            free_expired();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.has_blocks() {
            self.0.is_dropped.store(true, Relaxed);
            free_expired();
        }
    }
}

/// A block of the pool, with the record of its use.
#[derive(Debug)]
pub(super) struct PooledBlock {
    pub(super) block: Block,
    owner: Arc<OwnerState>,
    /// The owner's epoch, and the time, when a buffer that needed the block was last freed.
    needed_in_epoch: u64,
    needed_at: Instant,
    /// Whether the latest buffer needs the block.
    is_needed: bool,
    /// The thread that used the block last, in whose cache some of it may still be.
    thread: usize,
    retained: Option<Retained>,
}

impl PooledBlock {
    fn new(block: Block, Owner(owner): &Owner) -> Self {
        Self {
            block,
            owner: owner.clone(),
            needed_in_epoch: 0,
            needed_at: Instant::now(),
            is_needed: true,
            thread: 0,
            retained: None,
        }
    }

    fn is_needed_by(&self, bytes: usize) -> bool {
        bytes >= self.block.capacity / 2
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.owner.is_dropped.load(Relaxed)
            || self.owner.epoch.load(Relaxed) >= self.needed_in_epoch + MAX_IDLE_EPOCHS
            || now.saturating_duration_since(self.needed_at) >= MAX_IDLE_TIME
    }
}

/// Unmapping is slow, so methods return the blocks to free, and they are dropped outside the lock.
#[derive(Debug, Default)]
struct Pool {
    /// The blocks that no buffer is using, in the order in which they came back.
    idle: Vec<PooledBlock>,
    /// The capacity of the blocks that buffers are using.
    lent_bytes: usize,
    /// The highest that `lent_bytes` has been. It falls again as blocks expire.
    peak_lent_bytes: usize,
    has_trimmer: bool,
}

/// Locks this process's pool. A forked child starts with an empty one.
fn pool() -> MutexGuard<'static, Pool> {
    static POOL: ForkLocal<Lock<Pool>> = ForkLocal::new();
    POOL.get_or_init(Lock::default).lock()
}

impl Pool {
    fn bytes(&self) -> usize {
        self.lent_bytes + self.idle.iter().map(|idle| idle.block.capacity).sum::<usize>()
    }

    /// The most that the pool may hold. It follows demand, because under any fixed limit, calls that
    /// use more would fault their memory in every time. The factor allows for blocks that fit badly.
    fn budget(&self) -> usize {
        MIN_BUDGET_BYTES.max(self.peak_lent_bytes.saturating_mul(2))
    }

    fn count_as_lent(&mut self, block: &Block) {
        self.lent_bytes += block.capacity;
        self.peak_lent_bytes = self.peak_lent_bytes.max(self.lent_bytes);
    }

    /// Lends the smallest idle block that holds `bytes`, unless this thread's own fits well enough.
    fn lend(&mut self, bytes: usize, thread: usize) -> Option<PooledBlock> {
        let fitting = self.idle.iter().enumerate().filter(|(_, idle)| idle.block.capacity >= bytes);
        let (best, _) = fitting.min_by_key(|(_, idle)| {
            let is_preferred = idle.thread == thread && idle.is_needed_by(bytes);
            (!is_preferred, idle.block.capacity)
        })?;
        let lent = self.idle.remove(best);
        self.count_as_lent(&lent.block);
        Some(lent)
    }

    fn remove_largest(&mut self) -> Option<PooledBlock> {
        let largest = (0..self.idle.len()).max_by_key(|&index| self.idle[index].block.capacity)?;
        Some(self.idle.remove(largest))
    }

    fn remove_over_budget(&mut self) -> Vec<PooledBlock> {
        let mut removed = Vec::new();
        while !self.idle.is_empty() && self.bytes() > self.budget() {
            removed.push(self.idle.remove(0));
        }
        removed
    }

    fn remove_expired(&mut self, now: Instant) -> Vec<PooledBlock> {
        let expired = Vec::from_iter(self.idle.extract_if(.., |idle| idle.has_expired(now)));
        if !expired.is_empty() {
            self.peak_lent_bytes = self.peak_lent_bytes.min(self.bytes());
        }
        expired
    }
}

/// Lends a block for a buffer of `bytes`, and says whether it is new from the system. Returns `None`
/// if there is no memory. If the buffer needs the block, it counts as retained by `profiled`.
pub(super) fn borrow(
    bytes: usize,
    owner: &Owner,
    profiled: Option<&stagelight::Pipeline>,
) -> Option<(PooledBlock, bool)> {
    let thread = thread_number();
    let reused = pool().lend(bytes, thread);
    let is_new = reused.is_none();
    let mut lent = reused.or_else(|| Some(PooledBlock::new(lend_new(bytes)?, owner)))?;
    lent.thread = thread;
    lent.is_needed = lent.is_needed_by(bytes);
    if lent.is_needed {
        if !Arc::ptr_eq(&lent.owner, &owner.0) {
            lent.owner = owner.0.clone();
            lent.retained = None;
        }
        if let Some(pipeline) = profiled {
            lent.retained = Some(Retained::new(pipeline, lent.block.capacity));
        }
    }
    Some((lent, is_new))
}

/// Maps a block. It replaces the largest idle one, which was too small, so that the pool never has
/// more blocks than were in use at once.
#[cold]
fn lend_new(bytes: usize) -> Option<Block> {
    let replaced = pool().remove_largest();
    drop(replaced);
    let block = Block::new(bytes, Guards::default()).or_else(|| {
        // The idle blocks may be what leaves no room.
        let idle = std::mem::take(&mut pool().idle);
        drop(idle);
        Block::new(bytes, Guards::default())
    })?;
    let mut pool = pool();
    pool.count_as_lent(&block);
    let over_budget = pool.remove_over_budget();
    drop(pool);
    drop(over_budget);
    Some(block)
}

/// Takes back a block whose buffer has been freed.
pub(super) fn give_back(mut lent: PooledBlock) {
    let now = Instant::now();
    if lent.is_needed {
        lent.needed_in_epoch = lent.owner.epoch.load(Relaxed);
        lent.needed_at = now;
    }
    let mut pool = pool();
    // A forked child's pool has not counted a block that was lent before the fork.
    pool.lent_bytes = pool.lent_bytes.saturating_sub(lent.block.capacity);
    pool.idle.push(lent);
    let expired = pool.remove_expired(now);
    let needs_trimmer = !pool.has_trimmer && pool.bytes() > TRIM_ABOVE_BYTES;
    pool.has_trimmer |= needs_trimmer;
    drop(pool);
    drop(expired);
    if needs_trimmer && spawn("stagelight-trim", trim_while_large).is_err() {
        self::pool().has_trimmer = false;
    }
}

fn free_expired() {
    let expired = pool().remove_expired(Instant::now());
    drop(expired);
}

/// The work of the trimmer thread.
fn trim_while_large() {
    loop {
        std::thread::sleep(TRIM_INTERVAL);
        free_expired();
        let mut pool = pool();
        if pool.bytes() <= TRIM_ABOVE_BYTES {
            pool.has_trimmer = false;
            return;
        }
    }
}
