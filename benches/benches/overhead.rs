//! Measures the overhead of profiling, and that of Halide's profiler. Each sampler is stopped between
//! timed blocks, so that it cannot slow the other side.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use stagelight::Profiler;
use stagelight_benches::peer::{Peer, Theirs};
use stagelight_benches::scoreboard::{Scoreboard, largest, percent, row};
use stagelight_benches::timing::{Estimate, Sample, alternate, show};
use stagelight_benches::{Ours, Workload, cases, memory};
use stagelight_jit::{Target, Threads};
use stagelight_pipelines::{APPS, Buffers};

const BLOCK: Duration = Duration::from_millis(40);
/// The sampler has reached its slowest rate once it has watched a pipeline for this long.
const SETTLING: Duration = Duration::from_secs(13);

/// Seconds for each run, on each side.
struct Timings {
    off: Sample,
    /// A second measurement without profiling. Its difference from `off` shows the noise.
    control: Sample,
    /// Under a profiler that has watched the workload for less than a second.
    fresh: Sample,
    /// Under a profiler whose sampler has slowed to its lowest rate.
    settled: Sample,
    /// Halide's times, without and with its profiler.
    halide: Option<[Sample; 2]>,
}

/// Times `callers` threads that each run the workload on buffers of their own.
fn measure(
    workload: Workload,
    callers: usize,
    settle: bool,
    peer: Option<Peer>,
    rounds: usize,
) -> Timings {
    let Workload { name, definition, mut buffers } = workload;
    let ours = Ours::compile(&definition, Target::Host);
    let threads = Threads::new(2);
    let theirs = peer.and_then(|peer| {
        let plain = peer.fastest(name, "host", &mut buffers)?;
        Some([plain, peer.pipeline(name, plain.schedule, "profile")?])
    });
    let buffers = RefCell::new(vec![buffers; callers]);
    let on_callers = |time: &(dyn Fn(&mut Buffers) -> f64 + Sync)| match &mut buffers.borrow_mut()[..]
    {
        [only] => time(only),
        several => std::thread::scope(|scope| {
            let threads: Vec<_> =
                several.iter_mut().map(|buffers| scope.spawn(|| time(buffers))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum::<f64>() / callers as f64
        }),
    };
    let time_ours = |profiler: Option<&Profiler>, block: Duration| {
        let seconds = on_callers(&|buffers| {
            let _current = profiler.map(Profiler::make_current);
            ours.time(buffers, &threads, block)
        });
        stagelight::shutdown();
        seconds
    };
    let time_theirs = |side: usize| {
        let seconds = theirs.map_or(0.0, |theirs: [Theirs; 2]| {
            on_callers(&|buffers| theirs[side].time(buffers, BLOCK))
        });
        peer.inspect(|peer| peer.stop_profiler());
        seconds
    };
    let settled = Profiler::new();
    if settle {
        time_ours(Some(&settled), SETTLING);
    }
    let mut fresh = Profiler::new();
    let mut watched = Duration::ZERO;
    let mut time_fresh = || {
        let started = Instant::now();
        let seconds = time_ours(Some(&fresh), BLOCK);
        let block = started.elapsed();
        watched += block;
        if watched + block > Duration::from_secs(1) {
            (fresh, watched) = (Profiler::new(), Duration::ZERO);
        }
        seconds
    };
    let sides: &mut [&mut dyn FnMut() -> f64] = &mut [
        &mut || time_ours(None, BLOCK),
        &mut || time_ours(None, BLOCK),
        &mut time_fresh,
        &mut || if settle { time_ours(Some(&settled), BLOCK) } else { 0.0 },
        &mut || time_theirs(0),
        &mut || time_theirs(1),
    ];
    let [off, control, fresh, settled, plain, profiled] =
        alternate(rounds, sides).try_into().unwrap();
    Timings { off, control, fresh, settled, halide: theirs.map(|_| [plain, profiled]) }
}

fn overhead(ratio: Estimate) -> Estimate {
    ratio.map(|ratio| ratio - 1.0)
}

fn ten_pipelines(board: &mut Scoreboard, peer: Option<Peer>) {
    let mut columns: [Vec<Estimate>; 4] = Default::default();
    row("", ["run", "control", "first second", "settled", "Halide", "settled: q1", "q3"]);
    for app in APPS.iter().filter(|app| board.wants(app.name)) {
        let Timings { off, control, fresh, settled, halide } =
            measure(Workload::of(app, app.size), 1, true, peer, board.rounds());
        let ratios = [control, fresh, settled].map(|sample| sample.over(&off));
        let medians = ratios
            .iter()
            .map(Sample::median)
            .chain(halide.map(|[plain, profiled]| profiled.over(&plain).median()));
        let mut cells = vec![show(off.median().value)];
        cells.extend(
            columns
                .iter_mut()
                .zip(medians)
                .map(|(column, median)| percent(column.push_mut(median).value - 1.0)),
        );
        cells.resize(5, String::new());
        row(
            app.name,
            cells
                .into_iter()
                .chain([0.25, 0.75].map(|fraction| percent(ratios[2].quantile(fraction) - 1.0))),
        );
    }
    let Some(worst) = largest(&columns[2]) else { return };
    let means = columns
        .map(|column| (!column.is_empty()).then(|| overhead(Estimate::geometric_mean(&column))));
    row(
        "geometric mean",
        [String::new()].into_iter().chain(means.iter().flatten().map(|mean| percent(mean.value))),
    );
    let [_, Some(fresh), Some(settled), halide] = means else { return };
    board.at_most("first second, geometric mean", fresh, 0.006, percent);
    board.at_most("settled, geometric mean", settled, 0.003, percent);
    board.at_most("settled, worst pipeline", overhead(worst), 0.015, percent);
    if let Some(halide) = halide {
        for (when, ours) in [("first second", fresh), ("settled", settled)] {
            board.at_most(
                &format!("{when}, against a quarter of Halide's"),
                ours,
                halide.value / 4.0,
                percent,
            );
        }
    }
}

fn worst_cases(board: &mut Scoreboard, peer: Option<Peer>) {
    println!();
    row("", ["run", "added", "Halide's run", "added"]);
    // Each case has a name, a workload, a number of callers, a divisor for its added time (NaN to show
    // it as a fraction of the run), and the fraction of Halide's overhead that is allowed.
    type Make = fn() -> Workload;
    let cases: [(&str, Make, usize, f64, f64); 4] = [
        ("tiny, per run", cases::tiny, 1, 1.0, 0.2),
        ("tiny, per run, two callers", cases::tiny, 2, 1.0, 0.2),
        ("rows, per row", cases::rows, 1, cases::ROWS as f64, 0.1),
        ("chain", cases::chain, 1, f64::NAN, 1.0),
    ];
    for (name, make, callers, divisor, allowed) in cases {
        if !board.wants(name) {
            continue;
        }
        let Timings { off, fresh, halide, .. } =
            measure(make(), callers, false, peer, board.rounds());
        let added = |on: &Sample, off: &Sample| {
            on.paired(off, |on, off| (on - off) / if divisor.is_nan() { off } else { divisor })
                .median()
        };
        let spell = if divisor.is_nan() { percent } else { show };
        let theirs =
            halide.map(|[plain, profiled]| (plain.median().value, added(&profiled, &plain).value));
        row(
            name,
            [(off.median().value, added(&fresh, &off).value)]
                .into_iter()
                .chain(theirs)
                .flat_map(|(run, added)| [show(run), spell(added)]),
        );
        theirs.inspect(|(_, theirs)| {
            board.at_most(
                &format!("{name}, against {allowed} of Halide's"),
                added(&fresh, &off),
                theirs * allowed,
                spell,
            )
        });
    }
}

/// The growth of the process when profiling is switched on, and then over ten million runs.
fn own_memory(board: &mut Scoreboard) {
    let threads = Threads::new(2);
    let profiler = Profiler::new();
    let workloads = APPS.iter().map(|app| Workload::of(app, [32, 32])).chain([cases::tiny()]);
    let mut all: Vec<_> = workloads
        .map(|workload| (Ours::compile(&workload.definition, Target::Host), workload.buffers))
        .collect();
    let mut run = |each: u32, tiny: u32| {
        for ((ours, buffers), runs) in all.iter_mut().zip([each; 10].into_iter().chain([tiny])) {
            (0..runs).for_each(|_| ours.run(buffers, &threads));
        }
        drop(profiler.snapshot());
        memory::resident()
    };
    let unprofiled = run(20, 20);
    let _current = profiler.make_current();
    let profiled = run(600, 100_000);
    let later = run(0, 10_000_000);
    board.at_most(
        "the profiler's memory, ten pipelines",
        Estimate::exact(profiled - unprofiled),
        f64::from(2 << 20),
        memory::show,
    );
    board.at_most(
        "its growth over ten million runs",
        Estimate::exact(later - profiled),
        f64::from(64 << 10),
        memory::show,
    );
    stagelight::shutdown();
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    let peer = Peer::ahead_of_time();
    peer.inspect(|peer| peer.set_threads(2));
    // Memory is measured first, while the heap has no large free blocks that would hide growth.
    if board.wants("memory") {
        own_memory(&mut board);
    }
    ten_pipelines(&mut board, peer);
    worst_cases(&mut board, peer);
    board.finish()
}
