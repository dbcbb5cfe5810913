//! Measures how accurate the report is. An error is the largest gap between a reported and a true share of thread time.

use std::process::{Command, ExitCode};
use std::time::Duration;

use stagelight::Profiler;
use stagelight::profile::PipelineStats;
use stagelight_benches::peer::Peer;
use stagelight_benches::scenario::Nesting::{Deep, InSerialLoop, InTasks, Phases, Root};
use stagelight_benches::scenario::{Scenario, Trial};
use stagelight_benches::scoreboard::{Scoreboard, percent, row};
use stagelight_benches::timing::{Estimate, Sample, alternate, seconds_each};
use stagelight_jit::{Buffer, Compiled, Func, Pipeline, Var};

const TRIALS: usize = 5;
const WORK: Duration = Duration::from_secs(2);
/// Set in a child process, which then keeps a core busy.
const NEIGHBOUR: &str = "STAGELIGHT_BENCH_NEIGHBOUR";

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
    let neighbour = name.contains("neighbour").then(|| {
        Command::new(std::env::current_exe().unwrap())
            .env(NEIGHBOUR, "1")
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    });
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

/// Two vectorised funcs computed for each `width` points. The first does its work `repeats` times over.
fn vector_code(width: u32, repeats: i32) -> (Compiled, Func) {
    let [x, y, piece] = Var::named(["x", "y", "piece"]);
    let mut p = Pipeline::new("vector code");
    let work = |seed: stagelight_jit::Expr, steps: i32| {
        (0..steps).map(|step| (&seed + step).sqrt()).sum::<stagelight_jit::Expr>()
    };
    let first = p.func("first", [x, y], work((x + y).cast::<f32>(), 2 * repeats));
    let second = p.func("second", [x, y], work(first.at((x, y)), 4));
    p.schedule(second).split(x, piece, x, width).vectorize(x, 8).parallel(y);
    p.schedule(first).compute_at(second, piece).vectorize(x, 8);
    (p.compile(&[second]).unwrap(), second)
}

/// Checks a func's reported share without relying on a profiler: doubling the func's work should
/// lengthen the run by that share. Returns the difference in percentage points.
fn doubling(name: &str, width: u32, rounds: usize) -> f64 {
    let time = |(compiled, output): &(Compiled, Func), block: u64| {
        let mut result = Buffer::<f32>::new(&[2048, 256]);
        seconds_each(Duration::from_millis(block), || {
            compiled.call().output(*output, &mut result).run().unwrap()
        })
    };
    let once = vector_code(width, 1);
    let twice = vector_code(width, 2);
    let profiler = Profiler::new();
    let samples = alternate(rounds, &mut [&mut || time(&once, 20), &mut || time(&twice, 20)]);
    let gained = samples[1].over(&samples[0]).median().value - 1.0;
    let _current = profiler.make_current();
    time(&once, 3000);
    stagelight::shutdown();
    let stats: PipelineStats = profiler.snapshot().pipelines.remove(0);
    let reported = stats.share(stats.func("first").unwrap().time);
    row(name, [percent(reported), percent(gained)]);
    100.0 * (reported - gained).abs()
}

fn main() -> ExitCode {
    if std::env::var_os(NEIGHBOUR).is_some() {
        std::thread::spawn(|| {
            loop {
                std::hint::spin_loop();
            }
        });
        // Keep spinning until the parent closes the pipe.
        let _ = std::io::stdin().read_line(&mut String::new());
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
    if board.wants("vector code") {
        println!();
        row("vector code", ["reported", "by doubling"]);
        let error = doubling("funcs of a microsecond", 2048, board.rounds());
        board.at_most(
            "vector code, against doubling its work, in points",
            Estimate::exact(error),
            2.0,
            points,
        );
        doubling("funcs of 20 ns", 32, board.rounds());
        doubling("funcs of 5 ns, in registers", 8, board.rounds());
    }
    board.finish()
}
