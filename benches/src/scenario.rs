//! Pipelines whose funcs spin for a set time and measure how long they really took. Those measurements
//! are the truth that a profiler's report is checked against.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use stagelight::profile::PipelineStats;
use stagelight::{Profiler, Settings};
use stagelight_jit::{Buffer, Expr, Func, Pipeline, Threads, Var};

use crate::peer::{Arguments, Peer};

const MAX_FUNCS: usize = 256;
const X: Var = Var::new("x");

/// Nanoseconds per func, in a row for each of several threads.
static SPENT: [[AtomicU64; MAX_FUNCS]; 16] =
    [const { [const { AtomicU64::new(0) }; MAX_FUNCS] }; 16];

/// Spins until `nanoseconds` have passed. That is a closure, so that the time to look up the cost counts
/// as the func's own.
fn spin(func: c_int, nanoseconds: impl FnOnce() -> c_int) {
    static CLOCK: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed) % SPENT.len());
    let started = CLOCK.raw();
    let wanted = nanoseconds() as u64;
    let total = &SPENT[THREAD.with(|&thread| thread)][func as usize];
    if wanted > 0 {
        let spent = std::iter::repeat_with(|| CLOCK.delta_as_nanos(started, CLOCK.raw()))
            .find(|&spent| spent >= wanted);
        total.fetch_add(spent.unwrap_or(0), Relaxed);
    }
}

extern "C" fn spin_for_halide(func: c_int, nanoseconds: c_int) {
    spin(func, || nanoseconds);
}

/// Each func's share of what has been spent since the last call.
fn take_truth(funcs: usize) -> Vec<f64> {
    let spent: Vec<u64> = (0..funcs)
        .map(|func| SPENT.iter().map(|thread| thread[func].swap(0, Relaxed)).sum())
        .collect();
    spent.iter().map(|&one| one as f64 / spent.iter().sum::<u64>() as f64).collect()
}

/// How a scenario's funcs are scheduled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nesting {
    /// Each func is a serial stage at the root.
    Root,
    /// The funcs are computed in each task of the output's parallel loop.
    InTasks,
    /// The funcs are computed in each iteration of the output's serial loop.
    InSerialLoop,
    /// Within one stage, the first func runs serially and the others in a parallel loop, alternately.
    Phases,
    /// The funcs are nested, with one more level of loops for each func.
    Deep,
}

/// What to run.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Where the funcs are computed.
    pub nesting: Nesting,
    /// For each task and func, nanoseconds.
    pub costs: Buffer<i32>,
    /// How many runs.
    pub runs: u32,
    /// The time between them.
    pub pause: Duration,
    /// How many threads.
    pub threads: usize,
    /// A fixed sampling interval.
    pub interval: Option<Duration>,
}

/// One profiled trial on our side.
#[derive(Debug)]
pub struct Trial {
    /// The true shares of thread time.
    pub truth: Vec<f64>,
    /// What was reported.
    pub stats: PipelineStats,
    /// The time in calls, by a stopwatch.
    pub stopwatch: Duration,
}

impl Trial {
    /// The largest gap between a reported and a true share of thread time, in percentage points.
    pub fn error(&self) -> f64 {
        let reported = (0..self.truth.len()).map(|func| {
            self.stats
                .func(&format!("spin_{func}"))
                .unwrap()
                .thread_time
                .div_duration_f64(self.stats.thread_time)
        });
        gap(reported, &self.truth)
    }
}

fn gap(reported: impl IntoIterator<Item = f64>, truth: &[f64]) -> f64 {
    100.0
        * reported
            .into_iter()
            .zip(truth)
            .map(|(reported, truth)| (reported - truth).abs())
            .fold(0.0, f64::max)
}

impl Scenario {
    /// A scenario of `tasks` tasks that take `micros` microseconds each, split 10:30:60 among three funcs.
    pub fn new(nesting: Nesting, tasks: usize, micros: f64, runs: u32) -> Self {
        let costs = Buffer::from_fn(&[tasks, 3], |at| {
            (micros * [100.0, 300.0, 600.0][at[1] as usize]) as i32
        });
        Self { nesting, costs, runs, pause: Duration::ZERO, threads: 2, interval: None }
    }

    /// Raises the number of runs until their costs add up to at least `work`.
    pub fn lasting(self, work: Duration) -> Self {
        let each: f64 = self.costs.as_slice().iter().map(|&cost| f64::from(cost) * 1e-9).sum();
        Self { runs: self.runs.max((work.as_secs_f64() / each).ceil() as u32), ..self }
    }

    fn size(&self) -> [usize; 2] {
        [0, 1].map(|dimension| self.costs.shape().dims()[dimension].extent)
    }

    fn define(&self) -> (Pipeline, Func) {
        let mut p = Pipeline::new("scenario");
        let funcs = self.size()[1] as i32;
        let mut spinners: Vec<Func> = Vec::new();
        for func in 0..funcs {
            // At the root, each func reads the one before it, as in Halide's version. The last is the output.
            let before = spinners.last().filter(|_| self.nesting == Nesting::Root);
            let reads = Vec::from_iter(before.map(|before| before.at(X)));
            let costs = self.costs.clone();
            spinners.push(p.extern_func::<i32>(
                format!("spin_{func}"),
                [X],
                reads,
                move |_, output| {
                    spin(func, || {
                        output.shape().dims()[0].range().map(|task| costs[[task, func]]).sum()
                    });
                    Ok(())
                },
            ));
        }
        let sum = |funcs: &[Func]| funcs.iter().map(|func| func.at(X)).sum::<Expr>();
        let inside = |p: &mut Pipeline, funcs: &[Func], consumer: Func| {
            for &func in funcs {
                p.schedule(func).compute_at(consumer, X);
            }
        };
        let output = match self.nesting {
            Nesting::Root => spinners[spinners.len() - 1],
            Nesting::InTasks | Nesting::InSerialLoop => {
                // The output takes the last spinner's name, and that spinner is not profiled separately.
                // So its time counts as the output's own, as in Halide's version.
                let output = p.func(format!("spin_{}", funcs - 1), [X], sum(&spinners));
                inside(&mut p, &spinners, output);
                p.schedule(spinners[spinners.len() - 1]).skip_profiling();
                output
            }
            Nesting::Phases => {
                let pair = Var::new("pair");
                let parallel = p.func("parallel", [X], sum(&spinners[1..]));
                inside(&mut p, &spinners[1..], parallel);
                let output = p.func("output", [X], sum(&[spinners[0], parallel]));
                p.schedule(output).split(X, pair, X, 2);
                p.schedule(spinners[0]).compute_at(output, pair);
                p.schedule(parallel).compute_at(output, pair).parallel(X);
                output
            }
            Nesting::Deep => spinners[1..].iter().fold(spinners[0], |inner, &spinner| {
                let outer = p.func("level", [X], sum(&[inner, spinner]));
                inside(&mut p, &[inner, spinner], outer);
                outer
            }),
        };
        if matches!(self.nesting, Nesting::InTasks | Nesting::Deep) {
            p.schedule(output).parallel(X);
        }
        (p, output)
    }

    fn repeat(&self, mut run: impl FnMut()) -> Duration {
        let time = |_| {
            let started = Instant::now();
            run();
            let time = started.elapsed();
            std::thread::sleep(self.pause);
            time
        };
        (0..self.runs).map(time).sum()
    }

    /// Runs it under a fresh profiler.
    pub fn ours(&self) -> Trial {
        let mut settings = Settings::default();
        settings.interval = self.interval;
        let profiler = Profiler::with(settings);
        let threads = Threads::new(self.threads);
        let [tasks, funcs] = self.size();
        let _current = profiler.make_current();
        let (pipeline, output) = self.define();
        let mut result = Buffer::<i32>::new(&[tasks]);
        let compiled = pipeline.compile(&[output]).unwrap();
        let mut call = compiled.call();
        call.output(output, &mut result).threads(&threads);
        // The clock that the funcs spin on is calibrated on first use.
        spin(0, || 1);
        take_truth(funcs);
        let stopwatch = self.repeat(|| call.run().unwrap());
        stagelight::shutdown();
        Trial {
            truth: take_truth(funcs),
            stats: profiler.snapshot().pipelines.remove(0),
            stopwatch,
        }
    }

    /// The error of Halide's profiler in percentage points, or `None` if Halide has no such scenario.
    pub fn theirs(&self, peer: Peer) -> Option<f64> {
        let name = [(Nesting::Root, "root"), (Nesting::InTasks, "nested")]
            .into_iter()
            .find(|named| named.0 == self.nesting && self.size()[1] == 3)?
            .1;
        let mut costs = self.costs.clone();
        let mut result = Buffer::new(&[self.size()[0]]);
        let mut arguments = Arguments::list([&mut costs, &mut result]);
        let mut run = peer.pipeline(name, 0, "profile")?.runner(&mut arguments);
        peer.set_spin(spin_for_halide);
        peer.set_threads(self.threads);
        take_truth(3);
        self.repeat(|| assert!(run()));
        let error = gap(peer.shares(), &take_truth(3));
        peer.stop_profiler();
        Some(error)
    }
}
