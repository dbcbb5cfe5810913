//! A hand-written pipeline on a machine that is busy, or that stops it. Its two funcs read the wall clock
//! and their thread's CPU clock, and those readings are the truth that the report is checked against.

use std::hint::black_box;
use std::io::{BufRead, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Signal, getppid, kill_process, setsid};
use rustix::time::{ClockId, clock_gettime};
use stagelight::profile::PipelineStats;
use stagelight::{FuncId, FuncSpec, Pipeline, Profiler, Worker};

/// Set in a child process, to the part that it plays.
const PART: &str = "STAGELIGHT_BENCH_PART";
const LENGTH: Duration = Duration::from_secs(3);

/// What the second func suffers, or does, beside computing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// Nothing.
    None,
    /// This many other threads of the process are busy while it runs.
    Flood(usize),
    /// The process is stopped for this many milliseconds, halfway through each turn.
    Stop(u64),
    /// The process is stopped for 50 ms of every 100, whichever func is running.
    Quota,
    /// It sleeps instead of computing.
    Sleep,
    /// It computes under a mutex that all threads share.
    Mutex,
}

/// What to run. On each thread the two funcs take turns.
#[derive(Clone, Copy, Debug)]
pub struct Loaded {
    /// About how many microseconds of CPU time each func takes in a turn.
    pub micros: [u64; 2],
    /// What happens to the second.
    pub trouble: Trouble,
    /// How many threads run the funcs.
    pub threads: usize,
    /// How many busy processes there are beside this one, each in a session of its own.
    pub neighbours: usize,
}

/// One trial's errors, each as a fraction of the whole.
#[derive(Clone, Copy, Debug)]
pub struct Errors {
    /// In the second func's share of thread time.
    pub share: f64,
    /// Half the width of that share's 95% interval.
    pub margin: f64,
    /// The larger of the errors in the funcs' CPU times, over the time of the cores that they could use.
    pub cpu_time: f64,
    /// The share of time that the report calls unseen.
    pub unseen: f64,
}

/// If this process is a child of a scenario, plays its part until the parent lets go, and returns true.
pub fn play_part() -> bool {
    let Ok(part) = std::env::var(PART) else { return false };
    // The scheduler then shares the cores between sessions, rather than between threads.
    setsid().expect("a new child leads no group");
    let parent = getppid().expect("there is a parent");
    let stop_parent = move |millis: u64| {
        kill_process(parent, Signal::STOP).expect("the parent is ours");
        thread::sleep(Duration::from_millis(millis));
        kill_process(parent, Signal::CONT).expect("the parent is ours");
    };
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let worker = thread::spawn(move || {
        while part != "stopper" && !IS_DONE.load(Relaxed) {
            if part == "quota" {
                thread::sleep(Duration::from_millis(50));
                stop_parent(50);
            }
        }
    });
    for line in std::io::stdin().lock().lines() {
        stop_parent(line.ok().and_then(|line| line.parse().ok()).unwrap_or(0));
    }
    IS_DONE.store(true, Relaxed);
    worker.join().is_ok()
}

/// Starts a child process that plays `part` until its standard input is closed, as waiting for it does.
pub fn start_part(part: &str) -> Child {
    let program = std::env::current_exe().unwrap();
    Command::new(program).env(PART, part).stdin(Stdio::piped()).spawn().unwrap()
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn spin(steps: u64) {
    (0..steps).fold(1_u64, |value, _| black_box(value).wrapping_mul(3));
}

/// Does a fixed amount of work, which takes about `micros` of CPU time.
fn compute(micros: u64) {
    static STEPS_PER_MICRO: LazyLock<f64> = LazyLock::new(|| {
        const STEPS: u64 = 10_000_000;
        let before = thread_cpu_time();
        spin(STEPS);
        STEPS as f64 / (thread_cpu_time() - before).as_micros() as f64
    });
    spin((micros as f64 * *STEPS_PER_MICRO) as u64);
}

/// What the threads of one trial share.
struct Trial<'a> {
    scenario: &'a Loaded,
    funcs: [FuncId; 2],
    /// For each func, its wall time and its CPU time, summed over threads.
    spent: Mutex<[[Duration; 2]; 2]>,
    is_flooding: AtomicBool,
    flooders: Mutex<Vec<thread::Thread>>,
    stopper: Mutex<Option<Child>>,
    lock: Mutex<()>,
}

impl Trial<'_> {
    /// Takes turns until `is_over`, and at least one.
    fn take_turns(&self, worker: &Worker, is_over: impl Fn() -> bool) {
        let mut spent = [[Duration::ZERO; 2]; 2];
        // A thread often loses its core in a system call, so the wall clock is read after the other.
        let read_clocks = || (thread_cpu_time(), Instant::now());
        let mut before = read_clocks();
        for func in [0, 1].into_iter().cycle() {
            worker.enter(self.funcs[func]);
            if func == 0 {
                compute(self.scenario.micros[0])
            } else {
                self.second_func()
            }
            let after = read_clocks();
            spent[func][0] += after.1 - before.1;
            spent[func][1] += after.0 - before.0;
            before = after;
            if func == 1 && is_over() {
                break;
            }
        }
        let mut all = self.spent.lock().unwrap();
        all.as_flattened_mut()
            .iter_mut()
            .zip(spent.as_flattened())
            .for_each(|(all, own)| *all += *own);
    }

    fn second_func(&self) {
        let micros = self.scenario.micros[1];
        match self.scenario.trouble {
            Trouble::None | Trouble::Quota => compute(micros),
            Trouble::Flood(_) => {
                self.is_flooding.store(true, Relaxed);
                self.flooders.lock().unwrap().iter().for_each(thread::Thread::unpark);
                compute(micros);
                self.is_flooding.store(false, Relaxed);
            }
            Trouble::Stop(millis) => {
                compute(micros / 2);
                let mut stopper = self.stopper.lock().unwrap();
                writeln!(stopper.as_mut().and_then(|it| it.stdin.as_mut()).unwrap(), "{millis}")
                    .unwrap();
                compute(micros / 2);
            }
            Trouble::Sleep => thread::sleep(Duration::from_micros(micros)),
            Trouble::Mutex => {
                let _guard = self.lock.lock().unwrap();
                compute(micros);
            }
        }
    }

    /// Runs the pipeline for about three seconds, with the threads that flood the machine beside it.
    fn play(&self, pipeline: &Pipeline, root: FuncId) {
        let is_done = &AtomicBool::new(false);
        let flood = || {
            while !is_done.load(Relaxed) {
                if !self.is_flooding.load(Relaxed) {
                    thread::park();
                }
            }
        };
        thread::scope(|scope| {
            let count = if let Trouble::Flood(count) = self.scenario.trouble { count } else { 0 };
            *self.flooders.lock().unwrap() =
                (0..count).map(|_| scope.spawn(flood).thread().clone()).collect();
            let started = Instant::now();
            let is_over = || started.elapsed() >= LENGTH;
            while !is_over() {
                let run = pipeline.start_in(root);
                match self.scenario.threads {
                    1 => {
                        let run_started = Instant::now();
                        self.take_turns(&run, || run_started.elapsed() >= LENGTH / 30);
                    }
                    threads => run.parallel(|tasks| {
                        thread::scope(|scope| {
                            for _ in 0..threads {
                                scope.spawn(|| self.take_turns(&tasks.start(root), is_over));
                            }
                        })
                    }),
                }
            }
            is_done.store(true, Relaxed);
            self.flooders.lock().unwrap().iter().for_each(thread::Thread::unpark);
        });
    }
}

impl Loaded {
    /// Runs it for about three seconds under a fresh profiler.
    pub fn trial(&self) -> Errors {
        let mut builder = Pipeline::builder("loaded");
        let root = builder.func("root");
        let funcs = ["first", "second"].map(|name| builder.func(FuncSpec::new(name).inside(root)));
        let pipeline = builder.build();
        compute(1);
        let stopper = match self.trouble {
            Trouble::Stop(_) => Some(start_part("stopper")),
            Trouble::Quota => Some(start_part("quota")),
            _ => None,
        };
        let neighbours = Vec::from_iter((0..self.neighbours).map(|_| start_part("neighbour")));
        let trial = Trial {
            scenario: self,
            funcs,
            spent: Mutex::default(),
            is_flooding: AtomicBool::new(false),
            flooders: Mutex::default(),
            stopper: Mutex::new(stopper),
            lock: Mutex::new(()),
        };
        let profiler = Profiler::new();
        let _current = profiler.make_current();
        trial.play(&pipeline, root);
        let stats = profiler.snapshot().pipelines.remove(0);
        stagelight::shutdown();
        for mut child in neighbours.into_iter().chain(trial.stopper.into_inner().unwrap()) {
            child.wait().unwrap();
        }
        self.errors(&stats, trial.spent.into_inner().unwrap())
    }

    fn errors(&self, stats: &PipelineStats, spent: [[Duration; 2]; 2]) -> Errors {
        let [first, second] = ["first", "second"].map(|name| stats.func(name).unwrap());
        let truth = spent[1][0].div_duration_f64(spent[0][0] + spent[1][0]);
        let margin = if self.threads == 1 { second.time_margin } else { second.thread_time_margin };
        let cores = stats.time * self.threads.min(stagelight::internal::cores()) as u32;
        let cpu_errors = [first, second].into_iter().zip(spent).map(|(func, [_, cpu_time])| {
            func.causes.cpu_time.map_or(1.0, |it| it.abs_diff(cpu_time).div_duration_f64(cores))
        });
        Errors {
            share: (second.thread_time.div_duration_f64(stats.thread_time) - truth).abs(),
            margin: margin.div_duration_f64(stats.thread_time),
            cpu_time: cpu_errors.fold(0.0, f64::max),
            unseen: stats.share(stats.unseen_time),
        }
    }
}
