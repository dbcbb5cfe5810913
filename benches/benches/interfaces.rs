//! What each call costs, from Rust and from C, on one thread and on two.

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use stagelight::queue::{Queue, UserEvent};
use stagelight::report::Options;
use stagelight::{FuncSpec, Pipeline, Profiler, span};
use stagelight_benches::scoreboard::{Scoreboard, largest, row};
use stagelight_benches::timing::{Estimate, Sample, seconds_each, show};
use tracing_subscriber::Registry;

const BATCH: u32 = 1000;
const JOBS: u32 = 20_000;

/// Seconds for each of the `BATCH` operations in `batch`, on `threads` at once.
fn each(threads: usize, batch: impl Fn() + Sync) -> f64 {
    let time = || seconds_each(Duration::from_millis(20), &batch) / f64::from(BATCH);
    std::thread::scope(|scope| {
        Vec::from_iter((0..threads).map(|_| scope.spawn(time)))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum::<f64>()
    }) / threads as f64
}

/// Enqueues all the jobs and then runs them, so that both threads' costs count.
fn queued_job(queue: Queue) -> f64 {
    let gate = UserEvent::new();
    let started = Instant::now();
    queue.enqueue_after(&[&gate], "gate", || Ok(()));
    (1..JOBS).for_each(|_| drop(queue.enqueue("job", || Ok(()))));
    gate.complete();
    queue.finish();
    started.elapsed().as_secs_f64() / f64::from(JOBS)
}

fn from_rust(what: &str, threads: usize) -> f64 {
    Profiler::global().configure(|settings| {
        (settings.enabled, settings.timeline) =
            (!what.contains("off") && !what.contains("queue"), what.contains("timeline"))
    });
    let mut funcs = Pipeline::builder("switches");
    let outer = funcs.func("outer");
    let ids = [outer, funcs.func(FuncSpec::new("inner").inside(outer))];
    let pipeline = funcs.build();
    match what {
        "switch" => each(threads, || {
            let run = pipeline.start();
            (0..BATCH as usize).for_each(|switch| run.enter(ids[switch % 2]));
        }),
        "queue" => queued_job(Queue::new().unwrap()),
        "queue, profiled" => queued_job(Queue::profiled().unwrap()),
        _ => each(threads, || (0..BATCH).for_each(|_| drop(span!("span")))),
    }
}

fn other_libraries(rounds: usize) {
    let median = |batch: &(dyn Fn() + Sync)| {
        [1, 2].map(|threads| {
            show((0..rounds).map(|_| each(threads, batch)).collect::<Sample>().median().value)
        })
    };
    let puffin = || {
        puffin::profile_scope!("batch");
        for _ in 0..BATCH {
            puffin::profile_scope!("span");
        }
    };
    let tracing = || (0..BATCH).for_each(|_| drop(tracing::info_span!("span").entered()));
    row("puffin, off", median(&puffin));
    row("tracing, off", median(&tracing));
    // Neither is given a consumer, and `tracing` reads no clock, so these are lower bounds on their costs.
    puffin::set_scopes_on(true);
    row(
        "puffin, on",
        median(&|| {
            puffin::ThreadProfiler::initialize(puffin::now_ns, |_, _, _| ());
            puffin();
        }),
    );
    tracing::subscriber::set_global_default(Registry::default()).unwrap();
    row("tracing, on", median(&tracing));
}

fn million_spans(board: &mut Scoreboard) {
    let profiler = Profiler::new();
    profiler
        .configure(|settings| (settings.timeline, settings.timeline_capacity) = (true, 1_000_000));
    let _current = profiler.make_current();
    for _ in 0..100_000 {
        let _run = span!("run");
        (0..9).for_each(|_| drop(span!("layer", "cpu")));
    }
    let report = |_| {
        let started = Instant::now();
        profiler
            .snapshot()
            .write_text(std::io::sink(), &Options { span_sequence: true, ..Options::default() })
            .unwrap();
        started.elapsed().as_secs_f64()
    };
    board.at_most(
        "listing a million spans",
        (0..5).map(report).collect::<Sample>().median(),
        1.0,
        show,
    );
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    let folder = tempfile::tempdir().unwrap();
    Profiler::global().configure(|settings| settings.report = stagelight::ReportTo::Off);
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let program = folder.path().join("interfaces");
    assert!(
        Command::new(here.join("../runtime/install-c"))
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let mut compiler = Command::new("cc");
    compiler
        .arg("-O2")
        .arg(here.join("c/interfaces.c"))
        .arg("-I")
        .arg(folder.path().join("include"));
    compiler
        .arg(folder.path().join("lib/libstagelight.a"))
        .args(["-pthread", "-lm", "-ldl", "-o"])
        .arg(&program);
    assert!(compiler.status().unwrap().success());
    let from_c = |what: &str, threads: usize| -> f64 {
        let output = Command::new(&program)
            .args([what, &threads.to_string()])
            .env("STAGELIGHT_REPORT", "off")
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
    };
    let sides = [&from_rust as &dyn Fn(&str, usize) -> f64, &from_c];
    let rounds = board.rounds();
    let median =
        |measure: &dyn Fn() -> f64| (0..rounds).map(|_| measure()).collect::<Sample>().median();

    row("", ["Rust", "2 threads", "C", "2 threads"]);
    let clock = quanta::Clock::new();
    let reading =
        median(&|| each(1, || (0..BATCH).for_each(|_| _ = std::hint::black_box(clock.raw()))));
    row("a reading of the clock", [show(reading.value)]);
    let span_limit = 2.0 * reading.value + 10e-9;
    for (what, limit) in [
        ("switch", 1e-9),
        ("span, off", 1e-9),
        ("span, on", span_limit),
        ("span, on the timeline", span_limit),
    ] {
        let costs: Vec<Estimate> = sides
            .iter()
            .flat_map(|side| [1, 2].map(|threads| median(&|| side(what, threads))))
            .collect();
        row(what, costs.iter().map(|cost| show(cost.value)));
        board.at_most(&format!("{what}, worst of the four"), largest(&costs).unwrap(), limit, show);
    }
    let added = sides.map(|side| median(&|| side("queue, profiled", 1) - side("queue", 1)));
    row("added to a queued job", added.iter().flat_map(|added| [show(added.value), String::new()]));
    board.at_most(
        "profiling a queued job, worst of the two",
        largest(&added).unwrap(),
        150e-9,
        show,
    );
    other_libraries(rounds.min(9));
    million_spans(&mut board);
    board.finish()
}
