//! Whether the median run of `stagelight run`, with its profiler on, is as fast as the library's without.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use stagelight_benches::conditions::{CONDITIONS, Condition};
use stagelight_benches::scoreboard::{Scoreboard, row, times};
use stagelight_benches::timing::{Estimate, Sample, alternate, show};
use stagelight_benches::{Ours, Workload};
use stagelight_jit::{Target, Threads};
use stagelight_pipelines::{APPS, App};

/// About how long each side runs in a round.
const BLOCK: Duration = Duration::from_millis(60);

/// The median run, and the time that the process spent outside its runs.
fn command(app: &App, [width, height]: [u32; 2], threads: usize, runs: u64) -> [f64; 2] {
    let started = Instant::now();
    let output = Command::new(env!("CARGO_BIN_EXE_stagelight"))
        .args(["run", app.name, "--json", &format!("--size={width}x{height}")])
        .args([format!("--threads={threads}"), format!("--runs={runs}")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let seconds = |key: &str| summary[key].as_f64().unwrap() * 1e-9;
    [seconds("median_ns"), started.elapsed().as_secs_f64() - seconds("total_ns")]
}

fn compare(app: &App, condition: Condition, rounds: usize) -> Estimate {
    let (size, pool) = ((condition.resize)(app.size), Threads::new(condition.threads));
    let Workload { definition, mut buffers, .. } = Workload::of(app, size);
    let ours = Ours::compile(&definition, Target::Host);
    // With three or more, the median is not the first.
    let runs = ((BLOCK.as_secs_f64() / ours.time(&mut buffers, &pool, BLOCK)) as u64).max(3);
    let mut library = || {
        let timed = |_| {
            let started = Instant::now();
            ours.run(&mut buffers, &pool);
            started.elapsed().as_secs_f64()
        };
        (0..runs).map(timed).collect::<Sample>().median().value
    };
    let mut around = Vec::new();
    let mut through_command = || {
        let [run, rest] = command(app, size, condition.threads, runs);
        around.push(rest);
        run
    };
    let samples = alternate(rounds, &mut [&mut through_command, &mut library]);
    let ratio = samples[0].over(&samples[1]).median();
    let [command, library, around] = [&samples[0], &samples[1], &Sample::from_iter(around)]
        .map(|sample| show(sample.median().value));
    row(app.name, [command, library, times(ratio.value), around]);
    ratio
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    for condition in CONDITIONS {
        let wanted =
            APPS.iter().filter(|app| board.wants(&format!("{} at {}", app.name, condition.name)));
        let wanted = Vec::from_iter(wanted);
        if wanted.is_empty() {
            continue;
        }
        println!();
        row(condition.name, ["command", "library", "ratio", "outside runs"]);
        let ratios = Vec::from_iter(
            wanted.into_iter().map(|app| compare(app, condition, board.rounds().min(3))),
        );
        let what = format!("{}: the command over the library, geometric mean", condition.name);
        board.at_most(&what, Estimate::geometric_mean(&ratios), 1.1, times);
    }
    board.finish()
}
