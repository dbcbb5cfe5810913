//! The most that this machine can do, measured by small pipelines that each do one thing.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use stagelight::Profiler;
use stagelight::internal::cores;
use stagelight_jit::{Buffer, Call, Expr, Pipeline, Target, Threads, Var};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
/// Each pipeline runs for this long, and its fastest run counts.
const TRIAL: Duration = Duration::from_millis(25);
/// Main memory is measured on this many times the largest cache, up to a limit.
const PAST_THE_CACHES: u64 = 4;
const MOST_BYTES: u64 = 512 << 20;
const BYTES_PER_CALL: u64 = 4 << 20;
const PAGE_BYTES: usize = 4096;

/// A cache, or main memory.
#[derive(Clone, Debug)]
pub(crate) struct Level {
    pub(crate) name: String,
    /// The bytes that it holds for one thread.
    pub(crate) capacity: u64,
    /// Whether all cores use the same one.
    pub(crate) is_shared: bool,
    /// Bytes a nanosecond for one thread, and for all threads together.
    pub(crate) bandwidth: [f64; 2],
}

/// Rates are for one core.
#[derive(Clone, Debug)]
pub(crate) struct Ceilings {
    /// Additions on a full register in a nanosecond, counting a multiply-add as two.
    pub(crate) arithmetic: f64,
    /// The `f32` lanes in such a register.
    pub(crate) lanes: f64,
    /// From the first cache to main memory.
    pub(crate) levels: Vec<Level>,
    /// Nanoseconds for a lookup in a table that is in the first cache.
    pub(crate) lookup_nanos: f64,
    /// Nanoseconds for touching a new page.
    pub(crate) fault_nanos: f64,
}

impl Ceilings {
    /// Measures the machine, which takes under a second.
    pub(crate) fn measure() -> Result<Self> {
        let unprofiled = Profiler::new();
        unprofiled.disable();
        let _current = unprofiled.make_current();
        Ok(Self {
            fault_nanos: fault_nanos(),
            arithmetic: arithmetic()?,
            lanes: Target::Host.lanes::<f32>().into(),
            levels: levels()?,
            lookup_nanos: lookup_nanos()?,
        })
    }

    /// The first level that holds `bytes`, when `threads` threads each work on a part of them.
    pub(crate) fn level_for(&self, bytes: f64, threads: f64) -> &Level {
        let holds = |level: &&Level| {
            bytes <= level.capacity as f64 * if level.is_shared { 1.0 } else { threads }
        };
        self.levels.iter().find(holds).unwrap_or(&self.levels[self.levels.len() - 1])
    }
}

impl Level {
    /// Bytes a nanosecond for each of `threads` threads.
    pub(crate) fn bandwidth_each(&self, threads: f64) -> f64 {
        let [alone, together] = self.bandwidth;
        alone.min(together.max(alone) / threads)
    }
}

/// The nanoseconds of the fastest run of `call`.
fn fastest(call: &mut Call<'_>) -> Result<f64> {
    let started = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || started.elapsed() < TRIAL {
        let run_started = Instant::now();
        call.run()?;
        times.push(run_started.elapsed().as_nanos() as f64);
    }
    Ok(times.into_iter().fold(f64::INFINITY, f64::min))
}

/// Times a tile of a matrix product, whose sums stay in registers and whose factors stay in the cache.
fn arithmetic() -> Result<f64> {
    const TERMS: usize = 128;
    const TILES: usize = 64;
    const ROWS: u32 = 6;
    let columns = 2 * Target::Host.lanes::<f32>();
    let mut p = Pipeline::new("arithmetic");
    // Without an instruction for it, a fused multiply-add would be a slow call.
    p.fuse_multiply_adds(!matches!(Target::Host.resolve(), Target::X86Sse41 | Target::X86Baseline));
    let factors = p.input::<f32>("factors", 2);
    let r = p.rdom([(0, TERMS as i32)]).x();
    let sums = p.func("sums", [X, Y], 0.0);
    let term = factors.at((Y % 8, r)) * factors.at((X, r));
    let add = p.update(sums, (X, Y), sums.at((X, Y)) + term);
    let output = p.func("output", [X, Y], sums.at((X, Y)));
    p.schedule(output).bound(X, 0, columns as i32).vectorize(X, columns).unroll(Y, ROWS);
    p.schedule(sums).compute_at(output, Y).vectorize(X, columns).unroll(Y, ROWS);
    p.schedule(add).reorder([X, Y, r]).vectorize(X, columns).unroll(Y, ROWS);

    let ones = Buffer::from_fn(&[columns as usize, TERMS], |_| 1.0_f32);
    let mut result = Buffer::<f32>::new(&[columns as usize, ROWS as usize * TILES]);
    let compiled = p.compile(&[output])?;
    let nanos = fastest(compiled.call().input(factors, &ones).output(output, &mut result))?;
    Ok((2 * 2 * ROWS as usize * TILES * TERMS) as f64 / nanos)
}

/// The name and the size of each data cache, the smallest first.
fn caches() -> Vec<(String, u64)> {
    let describe = |index: usize| {
        let read = |name: &str| {
            std::fs::read_to_string(format!(
                "/sys/devices/system/cpu/cpu0/cache/index{index}/{name}"
            ))
        };
        let kibibytes: u64 = read("size").ok()?.trim().strip_suffix('K')?.parse().ok()?;
        let name = format!("L{}", read("level").ok()?.trim());
        (read("type").ok()?.trim() != "Instruction").then_some((name, kibibytes << 10))
    };
    (0..8).filter_map(describe).collect()
}

fn levels() -> Result<Vec<Level>> {
    const STREAMS: usize = 3;
    let mut p = Pipeline::new("bandwidth");
    let input = p.input::<f32>("input", 3);
    let streams = (0..STREAMS as i32).map(|stream| input.at((X, Y, stream)));
    // The same sums are stored again for each point of the output, so that calling costs little beside them.
    let pass = Var::new("pass");
    let sums = p.func("sums", [X, Y], streams.sum::<Expr>());
    let corners = sums.at((0, 0)) + sums.at((input.extent(0) - 1, input.extent(1) - 1));
    let output = p.func("output", [pass], corners);
    p.schedule(sums)
        .compute_at(output, pass)
        .parallel(Y)
        .vectorize(X, 4 * Target::Host.lanes::<f32>());
    let compiled = p.compile(&[output])?;

    let caches = caches();
    let largest = caches.last().map_or(MOST_BYTES, |&(_, size)| size);
    let memory = ("memory".to_owned(), u64::MAX);
    let mut levels = Vec::<Level>::new();
    for (name, capacity) in caches.into_iter().chain([memory]) {
        let smaller = levels.last().map_or(capacity, |level| level.capacity);
        let bytes = match capacity {
            u64::MAX => (PAST_THE_CACHES * largest).min(MOST_BYTES),
            _ => (capacity / 2).min(8 * smaller),
        };
        // Each core is taken to have its own first two levels, as on most processors.
        let is_shared = !["L1", "L2"].contains(&&*name);
        let rows = if is_shared { 4 * cores() } else { 1 };
        // An odd number of cache lines keeps the streams from evicting each other.
        let columns = ((bytes as usize / (STREAMS + 1) / rows / 64) | 1) * 16;
        let mut given = Buffer::<f32>::new(&[columns, rows, STREAMS]);
        given.as_mut_slice().fill(1.0);
        let passes = (BYTES_PER_CALL / bytes).max(1) as usize;
        let mut result = Buffer::<f32>::new(&[passes]);
        let mut bandwidth = |threads: usize| -> Result<f64> {
            let threads = Threads::new(threads);
            let mut call = compiled.call();
            let nanos =
                fastest(call.input(input, &given).output(output, &mut result).threads(&threads))?;
            Ok((4 * (STREAMS + 1) * columns * rows * passes) as f64 / nanos)
        };
        let alone = bandwidth(1)?;
        let together = if is_shared { bandwidth(cores())? } else { alone * cores() as f64 };
        levels.push(Level { name, capacity, is_shared, bandwidth: [alone, together] });
    }
    Ok(levels)
}

fn lookup_nanos() -> Result<f64> {
    const LOOKUPS: usize = 1 << 14;
    let mut p = Pipeline::new("lookups");
    let places = p.input::<u8>("places", 1);
    let table = p.input::<f32>("table", 1);
    let output = p.func("output", [X], table.at(places.at(X).cast::<i32>()));
    p.schedule(output).vectorize(X, Target::Host.lanes::<f32>());
    let given = Buffer::from_fn(&[LOOKUPS], |at| (at[0] * 97) as u8);
    let entries = Buffer::<f32>::new(&[256]);
    let mut result = Buffer::<f32>::new(&[LOOKUPS]);
    let compiled = p.compile(&[output])?;
    let mut call = compiled.call();
    call.input(places, &given).input(table, &entries).output(output, &mut result);
    Ok(fastest(&mut call)? / LOOKUPS as f64)
}

/// Times the first touch of each page of a block that is large enough to come new from the system.
fn fault_nanos() -> f64 {
    const PAGES: usize = 1 << 13;
    let time = |_| {
        let mut block = black_box(vec![0_u8; 2 * PAGES * PAGE_BYTES]);
        let started = Instant::now();
        block.iter_mut().step_by(PAGE_BYTES).take(PAGES).for_each(|byte| *byte = 1);
        black_box(&block);
        started.elapsed().as_nanos() as f64 / PAGES as f64
    };
    (0..3).map(time).fold(f64::INFINITY, f64::min)
}
