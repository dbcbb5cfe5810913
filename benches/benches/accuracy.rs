//! Measures how accurate the report is. An error is the largest gap between a reported and a true share of thread time.

use std::process::ExitCode;
use std::time::Duration;

use stagelight::Profiler;
use stagelight_benches::loaded::{self, Errors, Loaded, Trouble};
use stagelight_benches::peer::Peer;
use stagelight_benches::scenario::Nesting::{Deep, InSerialLoop, InTasks, Phases, Root};
use stagelight_benches::scenario::{Scenario, Trial};
use stagelight_benches::scoreboard::{Scoreboard, largest, percent, row};
use stagelight_benches::timing::{Estimate, Sample, alternate, seconds_each};
use stagelight_jit::{Buffer, Compiled, Expr, Func, Pipeline, Var};

const TRIALS: usize = 5;
const WORK: Duration = Duration::from_secs(2);
/// Each loaded scenario has this many trials, or as many as there are rounds if that is fewer.
const LOADED_TRIALS: usize = 20;

fn points(error: f64) -> String {
    format!("{error:.2}")
}

fn scenarios() -> Vec<(&'static str, Scenario)> {
    let apart = |millis: u64, scenario: Scenario| Scenario {
        pause: Duration::from_millis(millis),
        ..scenario
    };
    let with_costs = |nesting, size: [usize; 2], cost: fn(i32, i32) -> i32| Scenario {
        costs: Buffer::from_fn(&size, |at| cost(at[0], at[1])),
        ..Scenario::new(nesting, 1, 0.0, 1)
    };
    let root = [
        ("1 root, 10 ms", Scenario::new(Root, 1, 10_000.0, 100)),
        ("2 root, 2 ms, one run", Scenario::new(Root, 1, 2000.0, 1)),
        ("3 root, 50 µs", Scenario::new(Root, 1, 50.0, 20_000)),
        ("4 root, 50 µs, 1 ms apart", apart(1, Scenario::new(Root, 1, 50.0, 1000))),
        ("5 root, 5 ms, 16 ms apart", apart(16, Scenario::new(Root, 1, 5000.0, 50))),
    ];
    let nested = [
        ("6 64 tasks of 300 µs", Scenario::new(InTasks, 64, 300.0, 100)),
        ("7 the same, 16 ms apart", apart(16, Scenario::new(InTasks, 64, 300.0, 30))),
        ("8 1,000 tasks of 3 µs", Scenario::new(InTasks, 1000, 3.0, 600)),
        ("9 64 tasks of 3 µs", Scenario::new(InTasks, 64, 3.0, 10_000)),
        (
            "10 one long task",
            with_costs(InTasks, [64, 3], |task, func| {
                [[10_000_000, 0, 0], [0, 158_000, 0]][task.min(1) as usize][func as usize]
            }),
        ),
        (
            "11 two unlike tasks",
            with_costs(InTasks, [2, 3], |task, func| if task == func { 10_000_000 } else { 0 }),
        ),
        (
            "lockstep with the tick",
            Scenario {
                interval: Some(Duration::from_millis(1)),
                ..Scenario::new(InSerialLoop, 100, 1000.0, 1)
            },
        ),
        (
            "serial and parallel by turns",
            with_costs(Phases, [64, 3], |_, func| [500_000, 250_000, 750_000][func as usize]),
        ),
        ("8 threads", Scenario { threads: 8, ..Scenario::new(InTasks, 64, 300.0, 100) }),
        ("a busy neighbour", Scenario::new(InTasks, 64, 300.0, 100)),
        ("24 deep", with_costs(Deep, [64, 24], |_, func| 2000 * (func + 1))),
        (
            "250 funcs",
            with_costs(InTasks, [16, 250], |_, func| if func == 100 { 500_000 } else { 5000 }),
        ),
    ];
    root.into_iter().chain(nested.map(|(name, scenario)| (name, scenario.lasting(WORK)))).collect()
}

fn run_scenario(board: &mut Scoreboard, name: &str, scenario: &Scenario, peer: Option<Peer>) {
    let neighbour = name.contains("neighbour").then(|| loaded::start_part("neighbour"));
    let trials: Vec<Trial> = (0..TRIALS).map(|_| scenario.ours()).collect();
    let theirs: Option<Sample> = (0..TRIALS).map(|_| scenario.theirs(peer?)).collect();
    neighbour.into_iter().for_each(|mut neighbour| drop(neighbour.wait()));
    for Trial { stats, .. } in &trials {
        assert_eq!(
            stats.funcs.iter().map(|func| func.time).sum::<Duration>(),
            stats.time,
            "the rows must add up exactly"
        );
    }
    let error = trials.iter().map(Trial::error).collect::<Sample>().median();
    let total = trials
        .iter()
        .map(|trial| (trial.stats.time.div_duration_f64(trial.stopwatch) - 1.0).abs())
        .collect::<Sample>()
        .median();
    row(
        name,
        [
            points(error.value),
            theirs.map_or(String::new(), |theirs| points(theirs.median().value)),
            percent(total.value),
        ],
    );
    board.at_most(
        &format!("{name}: error in points"),
        error,
        if scenario.nesting == Root { 0.5 } else { 2.0 },
        points,
    );
    board.at_most(&format!("{name}: total against a stopwatch"), total, 0.01, percent);
}

/// Measures how often the reported 95% interval contains the true value. True shares of wall time are
/// known only for serial code, so parallel code is checked by thread time.
fn coverage(board: &mut Scoreboard) {
    let mut rng = fastrand::Rng::with_seed(7);
    let holds = (0..300).map(|trial| {
        let nesting = if trial % 2 == 0 { InSerialLoop } else { InTasks };
        let share = 0.05 + 0.9 * rng.f64();
        let costs = Buffer::from_fn(&[64, 2], |at| {
            (200_000.0 * [share, 1.0 - share][at[1] as usize]) as i32
        });
        let Trial { truth, stats, .. } =
            Scenario { costs, ..Scenario::new(nesting, 1, 0.0, rng.u32(4..24)) }.ours();
        let func = stats.func("spin_0").unwrap();
        let (time, margin, all) = if nesting == InTasks {
            (func.thread_time, func.thread_time_margin, stats.thread_time)
        } else {
            (func.time, func.time_margin, stats.time)
        };
        time.abs_diff(all.mul_f64(truth[0])) <= margin
    });
    let held = holds.filter(|&holds| holds).count() as f64 / 300.0;
    board.judge(
        "the 95% interval holds the truth in 300 trials, 90% to 99%",
        Estimate::exact(held),
        0.9..=0.99,
        percent,
    );
}

/// Each scenario, and whether its shares must be within two points.
fn loaded_scenarios() -> [(&'static str, Loaded, bool); 10] {
    let serial = |micros, trouble, neighbours| Loaded { micros, trouble, threads: 1, neighbours };
    let parallel = |threads, trouble| Loaded { threads, ..serial([700, 300], trouble, 0) };
    [
        ("loaded: one long flood", serial([750_000, 60_000], Trouble::Flood(16), 4), false),
        ("loaded: short floods", serial([20_000, 2_000], Trouble::Flood(16), 0), false),
        ("loaded: 4 neighbours", serial([700, 300], Trouble::None, 4), false),
        (
            "loaded: 2 neighbours, 2 threads",
            Loaded { neighbours: 2, ..parallel(2, Trouble::None) },
            false,
        ),
        ("loaded: 64 threads", parallel(64, Trouble::None), false),
        ("loaded: one stop of 2 s", serial([1_000_000, 200_000], Trouble::Stop(2000), 0), true),
        ("loaded: stops of 50 ms", serial([100_000, 50_000], Trouble::Stop(50), 0), true),
        ("loaded: a quota", serial([7_000, 3_000], Trouble::Quota, 0), true),
        ("loaded: sleeping", serial([1000, 1000], Trouble::Sleep, 0), true),
        ("loaded: a mutex", Loaded { micros: [100, 900], ..parallel(4, Trouble::Mutex) }, true),
    ]
}

fn run_loaded(board: &mut Scoreboard, name: &str, scenario: &Loaded, is_exact: bool) {
    let trials = Vec::from_iter((0..board.rounds().min(LOADED_TRIALS)).map(|_| scenario.trial()));
    let median = |of: fn(&Errors) -> f64| {
        trials.iter().map(|it| 100.0 * of(it)).collect::<Sample>().median()
    };
    let [error, margin, cpu_error, unseen] = [
        median(|it| it.share),
        median(|it| it.margin),
        median(|it| it.cpu_time),
        median(|it| it.unseen),
    ];
    let held = trials.iter().filter(|trial| trial.share <= trial.margin).count();
    let figures = [error, margin, cpu_error, unseen].map(|figure| points(figure.value));
    row(name, [format!("{held} of {}", trials.len())].into_iter().chain(figures));
    let held = Estimate::exact(held as f64 / trials.len() as f64);
    board.at_least(&format!("{name}: the interval holds the truth"), held, 0.9, percent);
    board.at_most(&format!("{name}: its half-width in points"), margin, 10.0, points);
    board.at_most(&format!("{name}: error in CPU time, in points"), cpu_error, 3.0, points);
    if is_exact {
        board.at_most(&format!("{name}: error in points"), error, 2.0, points);
    }
}

/// Some steps of work on a value, and a name for them.
type Work = (&'static str, fn(Expr, i32) -> Expr);

const ROOTS: Work = ("roots", |seed, steps| (0..steps).map(|step| (&seed + step).sqrt()).sum());
const PRODUCTS: Work =
    ("products", |seed, steps| (0..6 * steps).map(|step| (&seed + step) * (&seed - step)).sum());
const QUOTIENTS: Work =
    ("quotients", |seed, steps| (1..=steps).map(|step| &seed / (&seed + step)).sum());

/// Two vectorised funcs, each with its kind of work and its steps. The first is computed for each `width`
/// points of the second, or else inlined.
fn vector_code(width: Option<u32>, works: [Work; 2], steps: [i32; 2]) -> (Compiled, Func) {
    let [x, y, piece] = Var::named(["x", "y", "piece"]);
    let mut p = Pipeline::new("vector code");
    let first = p.func("first", [x, y], works[0].1((x + y).cast::<f32>(), steps[0]));
    let second = p.func("second", [x, y], works[1].1(first.at((x, y)), steps[1]));
    p.schedule(second).split(x, piece, x, width.unwrap_or(2048)).vectorize(x, 8).parallel(y);
    if width.is_some() {
        p.schedule(first).compute_at(second, piece).vectorize(x, 8);
    }
    (p.compile(&[second]).unwrap(), second)
}

/// Checks a func's reported share without relying on a profiler: doubling a func's work should lengthen
/// the run in proportion to its share. Returns the difference in percentage points.
fn doubling(name: &str, width: Option<u32>, works: [Work; 2], rounds: usize) -> Estimate {
    let time = |(compiled, output): &(Compiled, Func), block: u64| {
        let mut result = Buffer::<f32>::new(&[2048, 256]);
        seconds_each(Duration::from_millis(block), || {
            compiled.call().output(*output, &mut result).run().unwrap()
        })
    };
    let [once, first, second] =
        [[2, 4], [4, 4], [2, 8]].map(|steps| vector_code(width, works, steps));
    let sides: &mut [&mut dyn FnMut() -> f64] =
        &mut [&mut || time(&once, 20), &mut || time(&first, 20), &mut || time(&second, 20)];
    let samples = alternate(rounds, sides);
    let [first, second] = [1, 2].map(|side| samples[side].over(&samples[0]).median().value - 1.0);
    let by_doubling = first / (first + second);

    let profiler = Profiler::new();
    let _current = profiler.make_current();
    time(&once, if width > Some(100) { 3000 } else { 500 });
    stagelight::shutdown();
    let stats = profiler.snapshot().pipelines.remove(0);
    let inlined = || stats.func("second").unwrap().inlined_times()[0];
    let reported = stats.share(stats.func("first").map_or_else(inlined, |func| func.time));
    row(name, [works[0].0.into(), works[1].0.into(), percent(reported), percent(by_doubling)]);
    Estimate::exact(100.0 * (reported - by_doubling).abs())
}

fn vector_shares(board: &mut Scoreboard) {
    println!();
    row("vector code", ["first", "second", "reported", "by doubling"]);
    let error = doubling("funcs of a microsecond", Some(2048), [ROOTS; 2], board.rounds());
    board.at_most("vector code, against doubling its work, in points", error, 2.0, points);
    let mut errors = Vec::new();
    for (name, width) in
        [("funcs of 20 ns", Some(32)), ("funcs of 5 ns", Some(8)), ("inlined", None)]
    {
        for works in [[ROOTS; 2], [PRODUCTS; 2], [QUOTIENTS, ROOTS], [ROOTS, PRODUCTS]] {
            errors.push(doubling(name, width, works, board.rounds()));
        }
    }
    board.at_most(
        "estimated shares, the worst, in points",
        largest(&errors).unwrap(),
        10.0,
        points,
    );
}

fn main() -> ExitCode {
    if loaded::play_part() {
        return ExitCode::SUCCESS;
    }
    let mut board = Scoreboard::from_arguments();
    let peer = Peer::ahead_of_time();
    row("error in points, median of 5", ["ours", "Halide", "total off by"]);
    for (name, scenario) in scenarios() {
        if board.wants(name) {
            run_scenario(&mut board, name, &scenario, peer);
        }
    }
    if board.wants("interval") {
        coverage(&mut board);
    }
    let loaded =
        Vec::from_iter(loaded_scenarios().into_iter().filter(|(name, ..)| board.wants(name)));
    if !loaded.is_empty() {
        println!();
        row("medians, in points", ["held", "error", "interval", "CPU error", "unseen"]);
    }
    for (name, scenario, is_exact) in loaded {
        run_loaded(&mut board, name, &scenario, is_exact);
    }
    if board.wants("vector code") {
        vector_shares(&mut board);
    }
    board.finish()
}
