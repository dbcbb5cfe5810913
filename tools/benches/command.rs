//! Checks that a profiled run under the command is about as fast as an unprofiled run in the library.
//!
//! The ten built-in pipelines go through `stagelight run`. Six others stand for a user's own: this
//! program runs them itself, under `stagelight record`.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use stagelight_benches::conditions::{CONDITIONS, Condition};
use stagelight_benches::scoreboard::{Scoreboard, row, times};
use stagelight_benches::six::SIX;
use stagelight_benches::timing::{Estimate, Sample, alternate, show};
use stagelight_benches::{Ours, Workload};
use stagelight_jit::{Target, Threads};
use stagelight_pipelines::{APPS, App, Buffers};

/// About how long each side runs in a round.
const BLOCK: Duration = Duration::from_millis(60);
/// In a recorded process, the [`Job`] to do.
const JOB: &str = "STAGELIGHT_BENCH_JOB";

/// A pipeline's name, its size, and the numbers of threads and of runs.
type Job<'a> = (&'a str, [u32; 2], usize, u64);

fn workload(name: &str, size: [u32; 2]) -> Workload {
    match SIX.iter().find(|family| family.name == name) {
        Some(family) => family.workload(size, Target::Host),
        None => Workload::of(&App::named(name).unwrap(), size),
    }
}

/// The median run and the sum of all, in seconds.
fn time_runs(ours: &Ours, buffers: &mut Buffers, pool: &Threads, runs: u64) -> [f64; 2] {
    let timed = |_| {
        let started = Instant::now();
        ours.run(buffers, pool);
        started.elapsed().as_secs_f64()
    };
    let seconds = Vec::from_iter((0..runs).map(timed));
    [Sample::from_iter(seconds.clone()).median().value, seconds.iter().sum()]
}

/// Does what `stagelight run --json` would.
fn be_recorded((name, size, threads, runs): Job<'_>) {
    let Workload { definition, mut buffers, .. } = workload(name, size);
    let ours = Ours::compile(&definition, Target::Host);
    let [median, total] = time_runs(&ours, &mut buffers, &Threads::new(threads), runs);
    println!("{}", serde_json::json!({"median_ns": median * 1e9, "total_ns": total * 1e9}));
}

/// The median run, and the time that the command spent outside its runs.
fn command(job @ (name, [width, height], threads, runs): Job<'_>) -> [f64; 2] {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stagelight"));
    let folder = tempfile::tempdir().unwrap();
    if App::named(name).is_some() {
        command.args(["run", name, "--json", &format!("--size={width}x{height}")]);
        command.args([format!("--threads={threads}"), format!("--runs={runs}")]);
    } else {
        command.args(["record", "-o", "profile", "--"]).arg(std::env::current_exe().unwrap());
        command.env(JOB, serde_json::to_string(&job).unwrap());
    }
    let started = Instant::now();
    let output = command.current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let seconds = |key: &str| summary[key].as_f64().unwrap() * 1e-9;
    [seconds("median_ns"), started.elapsed().as_secs_f64() - seconds("total_ns")]
}

fn compare(name: &str, usual_size: [u32; 2], condition: Condition, rounds: usize) -> Estimate {
    let size = (condition.resize)(usual_size);
    let pool = Threads::new(condition.threads);
    let Workload { definition, mut buffers, .. } = workload(name, size);
    let ours = Ours::compile(&definition, Target::Host);
    // With at least three runs, the slow first one cannot be the median.
    let runs = ((BLOCK.as_secs_f64() / ours.time(&mut buffers, &pool, BLOCK)) as u64).max(3);
    let mut library = || time_runs(&ours, &mut buffers, &pool, runs)[0];
    let mut around = Vec::new();
    let mut through_command = || {
        let [run, rest] = command((name, size, condition.threads, runs));
        around.push(rest);
        run
    };
    let samples = alternate(rounds, &mut [&mut through_command, &mut library]);
    let ratio = samples[0].over(&samples[1]).median();
    let [command, library, around] = [&samples[0], &samples[1], &Sample::from_iter(around)]
        .map(|sample| show(sample.median().value));
    row(name, [command, library, times(ratio.value), around]);
    ratio
}

fn main() -> ExitCode {
    if let Ok(job) = std::env::var(JOB) {
        be_recorded(serde_json::from_str(&job).unwrap());
        return ExitCode::SUCCESS;
    }
    let mut board = Scoreboard::from_arguments();
    let ten = APPS.map(|app| (app.name, app.size));
    let six = SIX.map(|family| (family.name, family.size));
    for condition in CONDITIONS {
        for (verb, pipelines) in [("run", &ten[..]), ("record", &six[..])] {
            let wanted = pipelines
                .iter()
                .filter(|(name, _)| board.wants(&format!("{name} at {}", condition.name)));
            let wanted = Vec::from_iter(wanted);
            if wanted.is_empty() {
                continue;
            }
            println!();
            row(condition.name, [verb, "library", "ratio", "outside runs"]);
            let rounds = board.rounds().min(3);
            let ratios = Vec::from_iter(
                wanted.into_iter().map(|&(name, size)| compare(name, size, condition, rounds)),
            );
            let what = format!("{}: `{verb}` over the library, geometric mean", condition.name);
            board.at_most(&what, Estimate::geometric_mean(&ratios), 1.1, times);
        }
    }
    board.finish()
}
