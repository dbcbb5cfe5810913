//! Compares the speed of the generated code with Halide's, on this processor's widest instruction set
//! and on older ones.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use stagelight_benches::conditions::{CONDITIONS, Condition};
use stagelight_benches::further::FURTHER;
use stagelight_benches::kernels::KERNELS;
use stagelight_benches::last::LAST;
use stagelight_benches::peer::{Arguments, Peer};
use stagelight_benches::reductions::REDUCTIONS;
use stagelight_benches::scoreboard::{Scoreboard, largest, percent, row, smallest, times};
use stagelight_benches::six::SIX;
use stagelight_benches::timing::{Estimate, alternate, seconds_each, show};
use stagelight_benches::{Family, Ours, Workload, cases, peak, widest};
use stagelight_jit::{Buffer, Pipeline, Target, Threads, Var};
use stagelight_pipelines::{APPS, App, Data, Tuning};

const BLOCK: Duration = Duration::from_millis(15);
/// Pipelines that round floats to integers or table indices, which magnifies tiny differences.
const ROUNDED_FROM_FLOATS: [&str; 4] = ["bilateral_grid", "local_laplacian", "hist", "camera_pipe"];

/// The instruction sets that both sides are compiled for: the widest available, and two older ones.
const COLUMNS: [Target; 3] = [Target::Host, Target::X86Avx2, Target::X86Sse41];

/// Our time over Halide's, in each of the `COLUMNS`.
type Ratios = [Option<Estimate>; 3];

/// The largest difference between the outputs, as a fraction of the largest value. Integer arithmetic
/// must agree exactly. Halide reorders and fuses float arithmetic, so a value near a rounding step or
/// the edge of a table's bin can land on the other side: 99.9% of those must agree within 1%.
fn compare(name: &str, ours: &Data, theirs: &Data) -> f64 {
    let scale = ours.values().map(f32::abs).fold(f32::MIN_POSITIVE, f32::max);
    let gaps = || ours.values().zip(theirs.values()).map(|(a, b)| f64::from((a - b).abs() / scale));
    let tolerance = match ours {
        _ if ROUNDED_FROM_FLOATS.contains(&name) => 1e-2,
        Data::F32(_) => 1e-4,
        _ => 0.0,
    };
    let allowed = if tolerance < 1e-2 { 0 } else { gaps().count() / 1000 };
    let differing = gaps().filter(|gap| !(0.0..=tolerance).contains(gap)).count();
    assert!(differing <= allowed, "{name}: {differing} points differ from Halide's");
    gaps().fold(0.0, f64::max)
}

/// How a table is measured.
#[derive(Clone, Copy)]
struct Bench {
    peer: Option<Peer>,
    threads: usize,
    rounds: usize,
}

/// Our time and Halide's for one workload.
struct Pair {
    ours: f64,
    /// Halide's seconds, our time over that, and the largest gap between the outputs.
    theirs: Option<(f64, Estimate, f64)>,
}

impl Bench {
    fn pair(
        self,
        Workload { name, mut definition, mut buffers }: Workload,
        target: Target,
    ) -> Pair {
        let halides_target = if target == widest() { Target::Host } else { target };
        // Halide fuses only where there is an instruction for it, so this keeps the algorithms alike.
        if target == Target::X86Sse41 {
            definition.pipeline.fuse_multiply_adds(false);
        }
        let ours = Ours::compile(&definition, target);
        let pool = Threads::new(self.threads);
        self.peer.inspect(|peer| peer.set_threads(self.threads));
        let theirs = self
            .peer
            .and_then(|peer| peer.fastest(name, &halides_target.to_string(), &mut buffers));
        let gap = theirs.map(|theirs| {
            let mut own = buffers.clone();
            ours.run(&mut own, &pool);
            theirs.runner(&mut Arguments::of(&mut buffers))();
            compare(name, &own.output, &buffers.output)
        });
        let buffers = RefCell::new(buffers);
        let time_ours = &mut || ours.time(&mut buffers.borrow_mut(), &pool, BLOCK);
        let time_theirs =
            &mut || theirs.map_or(0.0, |theirs| theirs.time(&mut buffers.borrow_mut(), BLOCK));
        let samples = alternate(self.rounds, &mut [time_ours, time_theirs]);
        let ratio = |gap| (samples[1].median().value, samples[0].over(&samples[1]).median(), gap);
        Pair { ours: samples[0].median().value, theirs: gap.map(ratio) }
    }

    /// Prints a row for `family` at `size`.
    fn row(self, board: &Scoreboard, family: &Family, size: [u32; 2]) -> Ratios {
        let mut cells = Vec::new();
        let mut largest_gap = None::<f64>;
        let ratios =
            COLUMNS.map(|column| {
                let target = if column == Target::Host { widest() } else { column };
                let is_wanted = column != widest()
                    && board.wants_target(&column.to_string())
                    && Target::runnable().any(|own| own == target);
                let Some(Pair { ours, theirs }) =
                    is_wanted.then(|| self.pair(family.workload(size, target), target))
                else {
                    cells.extend([(); 3].map(|()| String::new()));
                    return None;
                };
                cells.push(show(ours));
                cells.extend(theirs.map_or(Default::default(), |(time, ratio, _)| {
                    [show(time), times(ratio.value)]
                }));
                largest_gap = theirs.map(|(.., gap)| gap.max(largest_gap.unwrap_or(0.0)));
                theirs.map(|(_, ratio, _)| ratio)
            });
        row(family.name, cells.into_iter().chain(largest_gap.map(|gap| format!("{gap:.1e}"))));
        ratios
    }

    /// Prints the rows that were asked for and their geometric means. Returns the ratios for each target.
    fn group(
        self,
        board: &Scoreboard,
        families: &[Family],
        condition: Condition,
    ) -> [Vec<Estimate>; 3] {
        let wanted = families
            .iter()
            .filter(|family| board.wants(&format!("{} at {}", family.name, condition.name)));
        let rows = Vec::from_iter(
            wanted.map(|family| self.row(board, family, (condition.resize)(family.size))),
        );
        let columns =
            [0, 1, 2].map(|target| Vec::from_iter(rows.iter().filter_map(|ratios| ratios[target])));
        let mean = |ratios: &Vec<Estimate>| {
            if ratios.is_empty() {
                String::new()
            } else {
                times(Estimate::geometric_mean(ratios).value)
            }
        };
        if rows.len() > 1 {
            row(
                "geometric mean",
                columns.iter().flat_map(|ratios| [String::new(), String::new(), mean(ratios)]),
            );
        }
        columns
    }
}

fn heading(name: &str) {
    println!();
    let columns =
        ["ours", "on AVX2", "on SSE4.1"].into_iter().flat_map(|ours| [ours, "Halide", "ratio"]);
    row(name, columns.chain(["largest gap"]));
}

fn pipelines(board: &mut Scoreboard, peer: Option<Peer>) {
    // Each group has two limits on its time over Halide's at the usual size: one for the widest
    // instruction set, and one for SSE4.1.
    let groups = [
        ("the ten", &Family::ten()[..], [Some(0.9), Some(0.97)]),
        ("the six", &SIX, [Some(0.9), Some(0.98)]),
        ("the further six", &FURTHER, [None; 2]),
        ("the last six", &LAST, [None; 2]),
    ];
    for (index, condition) in CONDITIONS.into_iter().enumerate() {
        let is_usual = index == 0;
        let mut names =
            groups.iter().flat_map(|(_, families, _)| *families).map(|family| family.name);
        if !names.any(|name| board.wants(&format!("{name} at {}", condition.name))) {
            continue;
        }
        heading(condition.name);
        let rounds = if is_usual { board.rounds() } else { board.rounds().min(5) };
        for (group, families, [at_best, on_sse]) in groups {
            let [best, _, sse] = Bench { peer, threads: condition.threads, rounds }
                .group(board, families, condition);
            let at_best = at_best.filter(|_| is_usual);
            if let Some(worst) = largest(&best) {
                let what =
                    format!("{group} at {}, time over Halide's, geometric mean", condition.name);
                board.at_most(
                    &what,
                    Estimate::geometric_mean(&best),
                    at_best.unwrap_or(1.0),
                    times,
                );
                at_best.inspect(|_| board.at_most("the same, worst pipeline", worst, 1.2, times));
            }
            if let Some(limit) = on_sse.filter(|_| is_usual && !sse.is_empty()) {
                board.at_most(
                    &format!("{group}, both on SSE4.1"),
                    Estimate::geometric_mean(&sse),
                    limit,
                    times,
                );
            }
        }
    }
}

fn kernels(board: &mut Scoreboard, peer: Option<Peer>) {
    let wanted = Vec::from_iter(
        KERNELS.iter().filter(|kernel| board.wants(&format!("kernel {}", kernel.name))),
    );
    wanted.first().inspect(|_| heading("kernels, on one thread"));
    let bench = Bench { peer, threads: 1, rounds: board.rounds() };
    for kernel in wanted {
        let [ratio, ..] = bench.row(board, kernel, kernel.size);
        if kernel.name == "row_sum" {
            odd_width(board, kernel);
        } else if let Some(ratio) = ratio {
            board.at_most(&format!("{}, time over Halide's", kernel.name), ratio, 1.1, times);
        }
    }
}

/// Compares each reduction with the faster of Halide's and plain Rust's, which has one thread.
fn reductions(board: &mut Scoreboard, peer: Option<Peer>) {
    let wanted = Vec::from_iter(REDUCTIONS.iter().filter(|(family, _)| board.wants(family.name)));
    if !wanted.is_empty() {
        println!();
        row("reductions", ["size", "threads", "ours", "Halide", "Rust", "ratio"]);
    }
    for (family, plain) in wanted {
        let mut ratios = Vec::new();
        for (size, threads) in
            [family.size, [1001, 777]].into_iter().flat_map(|size| [(size, 1), (size, 2)])
        {
            let workload = family.workload(size, widest());
            let Workload { definition, mut buffers, .. } = workload.clone();
            let (ours, pool) = (Ours::compile(&definition, widest()), Threads::new(threads));
            let mut in_rust = buffers.clone();
            let time_ours = &mut || ours.time(&mut buffers, &pool, BLOCK);
            let time_rust = &mut || seconds_each(BLOCK, || plain(&mut in_rust, size[0] as usize));
            let samples = alternate(board.rounds(), &mut [time_ours, time_rust]);
            compare(family.name, &buffers.output, &in_rust.output);
            let pair = Bench { peer, threads, rounds: board.rounds() }.pair(workload, widest());
            let both = [Some(samples[0].over(&samples[1]).median()), pair.theirs.map(|it| it.1)];
            let ratio = largest(&Vec::from_iter(both.into_iter().flatten())).unwrap();
            let seconds =
                [Some(pair.ours), pair.theirs.map(|it| it.0), Some(samples[1].median().value)];
            let cells = [format!("{}x{}", size[0], size[1]), threads.to_string()].into_iter();
            let cells = cells.chain(seconds.map(|time| time.map_or(String::new(), show)));
            row(family.name, cells.chain([times(ratios.push_mut(ratio).value)]));
        }
        let what = format!("{}, time over the faster of Halide and Rust, at worst", family.name);
        board.at_most(&what, largest(&ratios).unwrap(), 1.1, times);
    }
}

/// Checks that `kernel` is about as fast at its own width as at the next multiple of the vector size.
fn odd_width(board: &mut Scoreboard, kernel: &Family) {
    let [width, height] = kernel.size;
    let pool = &Threads::new(1);
    let [mut odd, mut even] = [width, width.next_multiple_of(64)].map(|width| {
        let Workload { definition, mut buffers, .. } = kernel.workload([width, height], widest());
        let ours = Ours::compile(&definition, widest());
        move || ours.time(&mut buffers, pool, BLOCK) / f64::from(width)
    });
    let samples = alternate(board.rounds(), &mut [&mut odd, &mut even]);
    let what = format!("{}, time for a point at an odd width over an even one", kernel.name);
    board.at_most(&what, samples[0].over(&samples[1]).median(), 1.25, times);
}

/// Compares the two pipelines that consist of multiply-adds with the machine's peak rate, which is
/// measured in the same rounds.
fn share_of_peak(board: &mut Scoreboard) {
    let Some(peak) = peak::multiply_adds_per_second(2, BLOCK) else { return };
    println!();
    row("multiply-adds, in GFLOP/s", ["ours", "peak", "share"]);
    for family in Family::ten().into_iter().chain(SIX) {
        let terms = match family.name {
            "conv_layer" => 3.0 * 3.0 * 128.0,
            "matmul" => f64::from(family.size[0]),
            _ => continue,
        };
        let Workload { definition, mut buffers, .. } = family.workload(family.size, widest());
        let ours = Ours::compile(&definition, widest());
        let pool = Threads::new(2);
        let work = terms * buffers.output.values().count() as f64;
        let own = &mut || work / ours.time(&mut buffers, &pool, BLOCK);
        let rates = alternate(
            board.rounds(),
            &mut [own, &mut || peak::multiply_adds_per_second(2, BLOCK).unwrap_or(peak)],
        );
        let share = rates[0].over(&rates[1]).median();
        let flops = rates.iter().map(|rate| format!("{:.0}", 2e-9 * rate.median().value));
        row(family.name, flops.chain([percent(share.value)]));
        board.at_least(&format!("{}, share of the peak", family.name), share, 0.8, percent);
    }
}

fn tiny_call(board: &mut Scoreboard, peer: Option<Peer>) {
    let Pair { ours, theirs } =
        Bench { peer, threads: 1, rounds: board.rounds() }.pair(cases::tiny(), widest());
    println!();
    row("a tiny call", [ours].into_iter().chain(theirs.map(|(time, ..)| time)).map(show));
    theirs.inspect(|&(_, ratio, _)| board.at_most("a tiny call, over Halide's", ratio, 1.0, times));
}

fn tuning_gain(app: &App, rounds: usize) -> Estimate {
    // The naive convolution takes seconds at full size.
    let workload = Workload::of(app, if app.name == "conv_layer" { [20, 8] } else { app.size });
    let [naive, tuned] =
        [Tuning::Naive, Tuning::Tuned].map(|tuning| Ours::compile(&app.define(tuning), widest()));
    let pool = Threads::new(2);
    let buffers = RefCell::new(workload.buffers);
    let time = |ours: &Ours| ours.time(&mut buffers.borrow_mut(), &pool, BLOCK);
    let samples = alternate(rounds.min(5), &mut [&mut || time(&naive), &mut || time(&tuned)]);
    let gain = samples[0].over(&samples[1]).median();
    row(
        app.name,
        [show(samples[0].median().value), show(samples[1].median().value), times(gain.value)],
    );
    gain
}

fn empty_loop(board: &mut Scoreboard, peer: Option<Peer>) {
    let mut p = Pipeline::new("empty");
    let x = Var::new("x");
    let pool = Threads::new(2);
    let output = p.func("empty", [x], x);
    p.schedule(output).parallel(x);
    let compiled = p.compile(&[output]).unwrap();
    let [mut ours, mut theirs] = [(); 2].map(|()| Buffer::<i32>::new(&[16]));
    let mut call = compiled.call();
    let mut arguments = Arguments::list([&mut theirs]);
    call.output(output, &mut ours).threads(&pool);
    peer.inspect(|peer| peer.set_threads(2));
    let mut run = peer
        .and_then(|peer| peer.pipeline("empty", 0, "host"))
        .map(|theirs| theirs.runner(&mut arguments));
    let time_theirs =
        &mut || run.as_mut().map_or(f64::NAN, |run| seconds_each(BLOCK, || assert!(run())));
    let samples = alternate(
        board.rounds(),
        &mut [&mut || seconds_each(BLOCK, || call.run().unwrap()), time_theirs],
    );
    println!();
    row(
        "an empty loop of 16 tasks",
        samples
            .iter()
            .map(|sample| sample.median().value)
            .filter(|time| time.is_finite())
            .map(show),
    );
    if peer.is_some() {
        board.at_most(
            "an empty parallel loop, over Halide's",
            samples[0].over(&samples[1]).median(),
            1.0,
            times,
        );
    }
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    let peer = Peer::ahead_of_time();
    pipelines(&mut board, peer);
    kernels(&mut board, peer);
    reductions(&mut board, peer);
    if board.wants("peak") {
        share_of_peak(&mut board);
    }
    if board.wants("naive") {
        println!();
        row("schedules", ["naive", "tuned", "gain"]);
        let gains: Vec<Estimate> =
            APPS.iter().map(|app| tuning_gain(app, board.rounds())).collect();
        board.at_least(
            "tuned over naive, least of blur, unsharp and harris",
            smallest(&gains[..3]).unwrap(),
            4.0,
            times,
        );
    }
    if board.wants("tiny call") {
        tiny_call(&mut board, peer);
    }
    if board.wants("empty loop") {
        empty_loop(&mut board, peer);
    }
    board.finish()
}
