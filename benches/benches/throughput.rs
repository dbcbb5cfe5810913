//! How fast the generated code is, beside Halide's on the same instruction set and at its best.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use stagelight_benches::conditions::{CONDITIONS, Condition};
use stagelight_benches::held_out::HELD_OUT;
use stagelight_benches::peer::{Arguments, Peer};
use stagelight_benches::scoreboard::{Scoreboard, largest, row, smallest, times};
use stagelight_benches::timing::{Estimate, alternate, seconds_each, show};
use stagelight_benches::{Ours, Workload};
use stagelight_jit::{Buffer, Pipeline, Target, Threads, Var};
use stagelight_pipelines::{APPS, App, Data, Tuning};

const BLOCK: Duration = Duration::from_millis(15);
const COLUMNS: [&str; 7] =
    ["ours", "Halide", "ratio", "on SSE4.1", "Halide", "ratio", "largest gap"];

/// Our time over Halide's: each at its best, and both on SSE4.1.
type Ratios = [Option<Estimate>; 2];

/// The largest difference between the outputs, as a fraction of the largest value. Integer arithmetic
/// must agree exactly. Halide reorders and fuses float arithmetic, so a value near a rounding step or
/// the edge of a table's bin can land on the other side: 99.9% of those must agree within 1%.
fn compare(name: &str, ours: &Data, theirs: &Data) -> f64 {
    let scale = ours.values().map(f32::abs).fold(f32::MIN_POSITIVE, f32::max);
    let gaps = || ours.values().zip(theirs.values()).map(|(a, b)| f64::from((a - b).abs() / scale));
    let tolerance = match ours {
        _ if ["blur", "stencil_chain", "max_filter", "median", "yuv_to_rgb"].contains(&name) => 0.0,
        Data::F32(_) if name != "bilateral_grid" => 1e-4,
        _ => 1e-2,
    };
    let allowed = if tolerance < 1e-2 { 0 } else { gaps().count() / 1000 };
    let differing = gaps().filter(|gap| !(0.0..=tolerance).contains(gap)).count();
    assert!(differing <= allowed, "{name}: {differing} points differ from Halide's");
    gaps().fold(0.0, f64::max)
}

fn measure(
    label: &str,
    workload: Workload,
    threads: usize,
    peer: Option<Peer>,
    rounds: usize,
) -> Ratios {
    let Workload { name, definition, buffers } = workload;
    let (pool, buffers, mut cells, mut gap) =
        (Threads::new(threads), RefCell::new(buffers), Vec::new(), None::<f64>);
    peer.inspect(|peer| peer.set_threads(threads));
    let targets = [
        (Target::Host, "host"),
        (if cfg!(target_arch = "x86_64") { Target::X86Sse41 } else { Target::Host }, "sse41"),
    ];
    let ratios = targets.map(|(target, their_target)| {
        let ours = Ours::compile(&definition, target);
        let theirs =
            peer.and_then(|peer| peer.fastest(name, their_target, &mut buffers.borrow_mut()));
        if let Some(theirs) = theirs {
            let mut own = buffers.borrow().clone();
            ours.run(&mut own, &pool);
            theirs.runner(&mut Arguments::of(&mut buffers.borrow_mut()))();
            gap =
                Some(compare(name, &own.output, &buffers.borrow().output).max(gap.unwrap_or(0.0)));
        }
        let time_ours = &mut || ours.time(&mut buffers.borrow_mut(), &pool, BLOCK);
        let samples = alternate(
            rounds,
            &mut [time_ours, &mut || {
                theirs.map_or(0.0, |theirs| theirs.time(&mut buffers.borrow_mut(), BLOCK))
            }],
        );
        let ratio = theirs.map(|_| samples[0].over(&samples[1]).median());
        cells.push(show(samples[0].median().value));
        cells.extend(ratio.map_or(Default::default(), |ratio| {
            [show(samples[1].median().value), times(ratio.value)]
        }));
        ratio
    });
    row(label, cells.into_iter().chain(gap.map(|gap| format!("{gap:.1e}"))));
    ratios
}

/// Prints the geometric means, and returns the ratios for each target.
fn summarise(all: &[Ratios]) -> [Vec<Estimate>; 2] {
    let columns =
        [0, 1].map(|target| all.iter().filter_map(|ratios| ratios[target]).collect::<Vec<_>>());
    if columns.iter().all(|ratios| ratios.len() > 1) {
        row(
            "geometric mean",
            columns.iter().flat_map(|ratios| {
                [String::new(), String::new(), times(Estimate::geometric_mean(ratios).value)]
            }),
        );
    }
    columns
}

fn tuning_gain(app: &App, rounds: usize) -> Estimate {
    // The naive convolution takes seconds at full size.
    let workload = Workload::of(app, if app.name == "conv_layer" { [20, 8] } else { app.size });
    let [naive, tuned] = [Tuning::Naive, Tuning::Tuned]
        .map(|tuning| Ours::compile(&app.define(tuning), Target::Host));
    let (pool, buffers) = (Threads::new(2), RefCell::new(workload.buffers));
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
    let (mut p, x, pool) = (Pipeline::new("empty"), Var::new("x"), Threads::new(2));
    let output = p.func("empty", [x], x);
    p.schedule(output).parallel(x);
    let (compiled, [mut ours, mut theirs]) =
        (p.compile(&[output]).unwrap(), [(); 2].map(|()| Buffer::<i32>::new(&[16])));
    let (mut call, mut arguments) = (compiled.call(), Arguments::list([&mut theirs]));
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
    let (mut board, peer) = (Scoreboard::from_arguments(), Peer::ahead_of_time());
    let rounds = board.rounds();
    for (index, Condition { name: table, threads, resize }) in CONDITIONS.into_iter().enumerate() {
        let wants = |name: &str| board.wants(&format!("{name} at {table}"));
        if !APPS.iter().map(|app| app.name).chain(HELD_OUT.map(|held_out| held_out.name)).any(wants)
        {
            continue;
        }
        println!();
        row(table, COLUMNS);
        let rounds = if index == 0 { rounds } else { rounds.min(5) };
        let measure = |workload: Workload| measure(workload.name, workload, threads, peer, rounds);
        let ten: Vec<Ratios> = APPS
            .iter()
            .filter(|app| wants(app.name))
            .map(|app| measure(Workload::of(app, resize(app.size))))
            .collect();
        let [best, sse] = summarise(&ten);
        let held_out = HELD_OUT.iter().filter(|each| wants(each.name));
        summarise(&Vec::from_iter(held_out.map(|each| measure(each.workload(resize(each.size))))));
        if let (0, Some(worst)) = (index, largest(&sse)) {
            board.at_most(
                "time over Halide's, both on SSE4.1, geometric mean",
                Estimate::geometric_mean(&sse),
                1.0,
                times,
            );
            board.at_most("the same, worst pipeline", worst, 1.7, times);
            board.at_most(
                "time over Halide's, each at its best, geometric mean",
                Estimate::geometric_mean(&best),
                1.6,
                times,
            );
        }
    }
    if board.wants("naive") {
        println!();
        row("schedules", ["naive", "tuned", "gain"]);
        let gains: Vec<Estimate> = APPS.iter().map(|app| tuning_gain(app, rounds)).collect();
        board.at_least(
            "tuned over naive, least of blur, unsharp and harris",
            smallest(&gains[..3]).unwrap(),
            4.0,
            times,
        );
    }
    if board.wants("empty loop") {
        empty_loop(&mut board, peer);
    }
    board.finish()
}
