//! How often `report --roofline` is right about what limits a kernel.
//!
//! The truth comes from experiments that use no profiler. Each kernel is timed as it is, and then with one
//! thing changed: twice the arithmetic, data that fits in a cache, twice the lookups, memory that is
//! reused, or no sleep. The change that moves its time the most names its limit.

mod kernels;

use std::process::{Command, ExitCode};
use std::time::Duration;

use kernels::{Change, KERNELS, Kernel};
use stagelight::Profiler;
use stagelight_benches::scoreboard::{Scoreboard, row};
use stagelight_benches::timing::{Estimate, seconds_each};

const BLOCK: Duration = Duration::from_millis(40);
const PROFILED: Duration = Duration::from_millis(400);

/// The least of a few timings, in seconds for each point.
fn time(kernel: &Kernel, change: Change) -> Option<f64> {
    let (points, mut run) = kernel.prepare(change)?;
    let fastest = (0..3).map(|_| seconds_each(BLOCK, &mut run)).fold(f64::INFINITY, f64::min);
    Some(fastest / points as f64)
}

/// The kernel's limit, and the fraction of its time that the experiment showed that to explain.
fn by_experiment(kernel: &Kernel) -> (&'static str, f64) {
    let usual = time(kernel, Change::None).unwrap();
    let experiments = [
        ("arithmetic", Change::TwiceTheArithmetic, 1.0),
        ("lookups", Change::TwiceTheLookups, 1.0),
        ("memory bandwidth", Change::SmallData, -1.0),
        ("page faults", Change::ReusedMemory, -1.0),
        ("waiting", Change::NoSleep, -1.0),
    ];
    let effects = experiments.into_iter().filter_map(|(limit, change, sign)| {
        Some((limit, sign * (time(kernel, change)? / usual - 1.0)))
    });
    effects.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

/// The line of the roofline's table for the kernel's costliest func.
fn reported(kernel: &Kernel) -> String {
    let profiler = Profiler::new();
    let current = profiler.make_current();
    seconds_each(PROFILED, kernel.prepare(Change::None).unwrap().1);
    drop(current);
    stagelight::shutdown();
    let file = tempfile::NamedTempFile::new().unwrap();
    profiler.snapshot().save(file.path()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stagelight"));
    let report = command.args(["report", "--roofline"]).arg(file.path()).output().unwrap();
    let report = String::from_utf8(report.stdout).unwrap();
    report.lines().skip_while(|line| !line.ends_with("limited by")).nth(1).unwrap().into()
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    let mut right = 0.0;
    let mut wrong = 0.0;
    for kernel in KERNELS.iter().filter(|kernel| board.wants(kernel.name)) {
        let (limit, effect) = by_experiment(kernel);
        let line = reported(kernel);
        let outcome = if line.ends_with(limit) {
            right += 1.0;
            "right"
        } else if line.contains("cannot tell") {
            "not told"
        } else {
            wrong += 1.0;
            "WRONG"
        };
        row(
            kernel.name,
            [format!("{limit:>17}"), format!("{:.0}%", 100.0 * effect), outcome.into(), line],
        );
    }
    let show = |count: f64| format!("{count}");
    board.at_least("right verdicts", Estimate::exact(right), 18.0, show);
    board.at_most("wrong verdicts", Estimate::exact(wrong), 0.0, show);
    board.finish()
}
