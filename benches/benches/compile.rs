//! Measures the time from a definition to code and to a first output, and compares it with Halide's JIT.

use std::process::{Command, ExitCode};
use std::time::Instant;

use stagelight::Profiler;
use stagelight_benches::peer::Peer;
use stagelight_benches::scoreboard::{Scoreboard, largest, row, smallest, times};
use stagelight_benches::timing::{Estimate, Sample, alternate, show};
use stagelight_benches::{Workload, memory};
use stagelight_jit::{Pipeline, Var};
use stagelight_pipelines::{APPS, App, Buffers, Tuning};

/// Set in a child process to a pipeline's name, and then `ours` or the number of a Halide schedule. Or it
/// is set to the shape and the length of a chain.
const CHILD: &str = "STAGELIGHT_BENCH_FIRST_OUTPUT";

/// Seconds from definition to callable code or, given buffers, to the first output.
fn time_ours(app: &App, buffers: Option<&mut Buffers>) -> f64 {
    let started = Instant::now();
    let definition = app.define(Tuning::Tuned);
    let compiled = definition.pipeline.compile(&[definition.output]).unwrap();
    buffers.into_iter().for_each(|buffers| definition.call(&compiled, buffers).run().unwrap());
    started.elapsed().as_secs_f64()
}

/// Compiles a chain of `count` funcs that are placed as `shape` says, and prints the seconds and the bytes
/// that this takes.
fn chain(shape: &str, count: i32) {
    let profiler = Profiler::new();
    let _instrumented = profiler.make_current();
    let before = memory::peak_resident();
    let started = Instant::now();
    let [x, y] = Var::named(["x", "y"]);
    let mut p = Pipeline::new("chain");
    let input = p.input::<i32>("input", 2);
    let mut funcs = vec![p.func("first", [x, y], input.at((x, y)))];
    for number in 1..count {
        funcs.push(p.func(
            format!("f{number}"),
            [x, y],
            funcs[funcs.len() - 1].at((x + 1, y)) ^ number,
        ));
    }
    let output = funcs.pop().unwrap();
    for func in funcs {
        match shape {
            "root" => _ = p.schedule(func).compute_root().vectorize(x, 8),
            "nested" => _ = p.schedule(func).compute_at(output, y).vectorize(x, 8),
            _ => {}
        }
    }
    p.schedule(output).vectorize(x, 8);
    p.compile(&[output]).unwrap();
    println!("{} {}", started.elapsed().as_secs_f64(), memory::peak_resident() - before);
}

/// Checks that compiling takes time and memory in proportion to the number of funcs.
fn scaling(board: &mut Scoreboard) {
    println!();
    row("funcs", ["400", "4,000", "ratio", "memory", "4,000", "ratio"]);
    for shape in ["root", "inlined", "nested"] {
        let [few, many] = ["400", "4000"].map(|count| in_children(shape, count));
        let mut cells = Vec::new();
        for (figure, (what, unit)) in
            [("time", show as fn(f64) -> String), ("memory", memory::show)].into_iter().enumerate()
        {
            let ratio = many[figure].over(&few[figure]).median();
            cells.extend([&few, &many].map(|both| unit(both[figure].median().value)));
            cells.push(times(ratio.value));
            board.at_most(&format!("{what} for ten times the funcs, {shape}"), ratio, 15.0, times);
        }
        row(shape, cells);
    }
}

fn child(request: &str) {
    let (name, schedule) = request.split_once(' ').unwrap();
    let Some(app) = App::named(name) else { return chain(name, schedule.parse().unwrap()) };
    let mut buffers = Workload::of(&app, app.size).buffers;
    // Reset the peak of resident memory, so that making the picture counts for neither side.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let seconds = match schedule.parse() {
        Ok(schedule) => Peer::jit().unwrap().time_jit(name, schedule, Some(&mut buffers)),
        Err(_) => time_ours(&app, Some(&mut buffers)),
    };
    println!("{seconds} {}", memory::peak_resident());
}

/// The seconds to a first output and the peak resident bytes, each in fresh processes.
fn in_children(name: &str, schedule: &str) -> [Sample; 2] {
    let run = |_| {
        let output = Command::new(std::env::current_exe().unwrap())
            .env(CHILD, format!("{name} {schedule}"))
            .output()
            .unwrap();
        String::from_utf8(output.stdout)
            .unwrap()
            .split_whitespace()
            .map(|figure| figure.parse().unwrap())
            .collect()
    };
    let runs: Vec<Vec<f64>> = (0..3).map(run).collect();
    [0, 1].map(|figure| runs.iter().map(|run| run[figure]).collect())
}

fn main() -> ExitCode {
    if let Ok(request) = std::env::var(CHILD) {
        child(&request);
        return ExitCode::SUCCESS;
    }
    let mut board = Scoreboard::from_arguments();
    let peer = Peer::ahead_of_time().and_then(|ahead| Some((ahead, Peer::jit()?)));
    let profiler = Profiler::new();
    let _instrumented = profiler.make_current();
    let mut speedups = Vec::new();
    let mut firsts = Vec::new();
    let mut peaks = Vec::new();
    row("", ["compile", "Halide", "faster by", "first output", "Halide", "peak memory", "Halide"]);
    for app in APPS.iter().filter(|app| board.wants(app.name)) {
        // Halide compiles the schedule that runs fastest for it.
        let theirs = peer.map(|(ahead, jit)| {
            (
                jit,
                ahead
                    .fastest(app.name, "host", &mut Workload::of(app, app.size).buffers)
                    .unwrap()
                    .schedule,
            )
        });
        let time_theirs =
            &mut || theirs.map_or(0.0, |(jit, schedule)| jit.time_jit(app.name, schedule, None));
        let samples =
            alternate(board.rounds().min(7), &mut [&mut || time_ours(app, None), time_theirs]);
        let [first, peak] = in_children(app.name, "ours");
        let mut cells = [
            show(samples[0].median().value),
            String::new(),
            String::new(),
            show(first.median().value),
            String::new(),
            memory::show(peak.median().value),
            String::new(),
        ];
        if let Some((_, schedule)) = theirs {
            let [their_first, their_peak] = in_children(app.name, &schedule.to_string());
            cells[1] = show(samples[1].median().value);
            cells[2] = times(speedups.push_mut(samples[1].over(&samples[0]).median()).value);
            (cells[4], cells[6]) =
                (show(their_first.median().value), memory::show(their_peak.median().value));
            firsts.push(first.over(&their_first).median());
            peaks.push(peak.over(&their_peak).median());
        }
        row(app.name, cells);
    }
    if let (Some(least), Some(first), Some(peak)) =
        (smallest(&speedups), largest(&firsts), largest(&peaks))
    {
        board.at_least(
            "compiling instrumented code, faster than Halide, geometric mean",
            Estimate::geometric_mean(&speedups),
            50.0,
            times,
        );
        board.at_least("the same, worst pipeline", least, 10.0, times);
        board.at_most("time to a first output over Halide's, worst pipeline", first, 1.0, times);
        board.at_most("peak resident memory over Halide's, worst pipeline", peak, 1.0, times);
    }
    if board.wants("scaling") {
        scaling(&mut board);
    }
    board.finish()
}
