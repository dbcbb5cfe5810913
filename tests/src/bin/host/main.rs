//! `host SCENARIO`: a program that embeds the profiler, for tests that need a process of their own.
#![allow(unsafe_code)]

mod limits;

use std::sync::{Barrier, mpsc};
use std::time::Duration;

use stagelight_jit::{Compiled, Func, Pipeline, Threads};
use stagelight_tests::process::{eventually, fork, levels_off, threads};
use stagelight_tests::simulated::{X, Y, doing, nested, realize};

/// The whole name of the sampler's thread; others only start with it.
const SAMPLER: &str = "stagelight\n";

fn parallel_pipeline(offset: i32) -> (Compiled, Func) {
    let mut p = Pipeline::new("hosted");
    let inner = p.func("inner", [X, Y], (X + Y + offset).cast::<f32>().floor().cast::<i32>());
    let output = p.func("output", [X, Y], inner.at((X, Y)) + inner.at((X + 1, Y)));
    p.schedule(output).parallel(Y).vectorize(X, 4);
    p.schedule(inner).compute_at(output, Y);
    (p.compile(&[output]).unwrap(), output)
}

fn run_checked((compiled, output): &(Compiled, Func), offset: i32) {
    assert_eq!(realize(compiled, *output, &[64, 64])[[63, 63]], 2 * (126 + offset) + 1);
}

fn run_extern(work: impl Fn() + Send + Sync + 'static) {
    let mut p = Pipeline::new("unfinished");
    let output = doing(&mut p, "output", (), work);
    realize(&p.compile(&[output]).unwrap(), output, &[1]);
}

/// A field of the status of the sampler's thread, once that has given itself its name.
fn of_sampler(field: &str) -> String {
    eventually(|| threads(SAMPLER, field).len() == 1);
    threads(SAMPLER, field).remove(0)
}

/// The first profiled run calibrates the clock, under a lock that a child must not inherit held.
fn fork_during_the_first_run() {
    let first_run = || {
        drop(nested("first").0.start());
        assert_eq!(stagelight::snapshot().pipeline("first").map(|stats| stats.runs), Some(1));
    };
    // A process has only one first run, so each delay gets a process of its own.
    for delay in (0..12).map(|step| Duration::from_micros(2 << step)) {
        fork(|| {
            let both = Barrier::new(2);
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    both.wait();
                    first_run();
                });
                both.wait();
                std::thread::sleep(delay);
                fork(first_run);
            });
        });
    }
}

fn signals(pipeline: &(Compiled, Func)) {
    let poller = std::thread::spawn(|| {
        // SAFETY: there are no descriptors to read.
        unsafe { libc::poll(std::ptr::null_mut(), 0, 300) }
    });
    let queue = stagelight::queue::Queue::new().unwrap();
    queue.finish();
    while !poller.is_finished() {
        run_checked(pipeline, 0);
    }
    assert_eq!(poller.join().unwrap(), 0, "poll was interrupted");
    let mask = |text: &String| u64::from_str_radix(text, 16).unwrap();
    let wanted =
        [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGPROF, libc::SIGUSR1, libc::SIGCHLD]
            .iter()
            .fold(0, |mask, signal| mask | 1 << (signal - 1));
    let ours = threads("stagelight", "SigBlk:");
    assert!(
        ours.len() >= 2 && ours.iter().all(|blocked| mask(blocked) & wanted == wanted),
        "{ours:?}"
    );
    assert!(
        ["SigBlk:", "SigCgt:"].iter().all(|field| mask(&threads("host", field)[0]) & wanted == 0)
    );
    assert!(std::fs::read_to_string("/proc/self/timers").unwrap_or_default().is_empty());
}

fn many_pipelines() {
    let (sender, compiled) = mpsc::sync_channel::<(Compiled, Func)>(1);
    // The other thread runs each pipeline while this one drops its own handle.
    let runner = std::thread::spawn(move || {
        compiled.into_iter().for_each(|(compiled, output)| drop(realize(&compiled, output, &[8])))
    });
    levels_off(1000, 4 << 20, |round| {
        let mut p = Pipeline::new("short-lived");
        let output = p.func("output", [X], if round % 10 == 0 { Y + 0 } else { X + round as i32 });
        match p.compile(&[output]) {
            Ok(compiled) => sender.send((compiled.clone(), output)).unwrap(),
            Err(_) => assert_eq!(round % 10, 0),
        }
    });
    drop(sender);
    runner.join().unwrap();
}

fn far_apart() {
    for offset in 0..4 {
        // SAFETY: this only reserves addresses, which are never used.
        let reserved = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                16 << 30,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
                -1,
                0,
            )
        };
        assert_ne!(reserved, libc::MAP_FAILED);
        run_checked(&parallel_pipeline(offset), offset);
        // Without SSE4.1, `floor` is a call back into this program.
        let mut p = Pipeline::new("calls back");
        let output = p.func("output", [X], (X.cast::<f32>() / 2).floor().cast::<i32>());
        let compiled = p
            .compile_for(&[output], stagelight_jit::Target::X86Baseline)
            .or_else(|_| p.compile(&[output]))
            .unwrap();
        assert_eq!(realize(&compiled, output, &[4]).as_slice(), [0, 0, 1, 1]);
    }
}

/// The real kernel must be seen to block a thread, and to fault its pages in.
fn causes() {
    let mut funcs = stagelight::Pipeline::builder("causes");
    let [sleep, touch] = ["sleep", "touch"].map(|name| funcs.func(name));
    let pipeline = funcs.build();
    eventually(|| {
        let run = pipeline.start_in(sleep);
        std::thread::sleep(Duration::from_millis(100));
        run.stage(touch);
        drop(std::hint::black_box(vec![1_u8; 64 << 20]));
        drop(run);
        let profile = stagelight::snapshot();
        let funcs = &profile.pipeline("causes").unwrap().funcs;
        funcs[0].causes.fractions().is_some_and(|[_, blocked, _]| blocked > 0.5)
            && funcs[1].causes.page_faults > funcs[0].causes.page_faults
    });
}

fn main() {
    let scenario = std::env::args().nth(1).unwrap();
    if scenario == "default sigpipe" {
        // SAFETY: this is how C programs start.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    }
    if scenario == "fork during the first run" {
        return fork_during_the_first_run();
    }
    let pipeline = parallel_pipeline(0);
    (0..3).for_each(|_| run_checked(&pipeline, 0));
    let (by_hand, stage, _) = nested("by hand");
    match &*scenario {
        "return" | "default sigpipe" => {
            eventually(|| !stagelight::is_enabled() || !threads(SAMPLER, "Pid:").is_empty());
            println!("sampler threads: {}", threads(SAMPLER, "Pid:").len())
        }
        "exit" => std::process::exit(3),
        "panic" => panic!("on purpose"),
        "exit in an extern stage" => run_extern(|| std::process::exit(4)),
        "exit during a run" => {
            let (started, has_started) = mpsc::channel();
            std::thread::spawn(|| {
                run_extern(move || {
                    started.send(()).map_or((), |()| std::thread::sleep(Duration::MAX))
                })
            });
            has_started.recv().unwrap();
        }
        "closed stderr" => {
            // SAFETY: nothing else owns the descriptor.
            unsafe { libc::close(2) };
        }
        "full disk" => {
            // SAFETY: the limit is valid for the call.
            unsafe {
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 100, rlim_max: 100 })
            };
        }
        "shutdown twice" => (0..2).for_each(|_| stagelight::shutdown()),
        "fork and run" => fork(|| {
            let threads = Threads::new(2);
            let mut result = stagelight_jit::Buffer::<i32>::new(&[4096, 64]);
            pipeline.0.call().output(pipeline.1, &mut result).threads(&threads).run().unwrap();
            run_checked(&pipeline, 0);
        }),
        "fork and exit" => {
            fork(|| ());
            assert_eq!(
                std::fs::read_dir(".")
                    .unwrap()
                    .filter(|entry| entry.as_ref().unwrap().file_name() != "profile.json")
                    .count(),
                0
            );
        }
        "signals" => signals(&pipeline),
        "short-lived threads" => {
            stagelight::enable();
            levels_off(500, 1 << 20, |_| {
                std::thread::scope(|scope| {
                    scope
                        .spawn(|| drop((stagelight::span!("thread"), by_hand.start())))
                        .join()
                        .unwrap()
                });
            });
            let profile = std::thread::spawn(stagelight::snapshot).join().unwrap();
            assert_eq!(
                (profile.pipeline("by hand").unwrap().runs, profile.spans.statistics[0].count),
                (5000, 5000)
            );
        }
        "parks" => {
            let switches = || of_sampler("voluntary_ctxt_switches:");
            let is_still =
                || (switches(), std::thread::sleep(Duration::from_millis(300))).0 == switches();
            eventually(is_still);
            eventually(|| {
                let run = by_hand.start_in(stage);
                std::thread::sleep(Duration::from_millis(20));
                drop(run);
                stagelight::snapshot().pipeline("by hand").is_some_and(|stats| stats.samples > 0)
            });
        }
        "causes" => causes(),
        "ten million runs" => {
            levels_off(1_000_000, 1 << 20, |_| drop(by_hand.start_in(stage)));
            assert_eq!(stagelight::snapshot().pipeline("by hand").unwrap().runs, 10_000_000);
        }
        "many queries" => {
            levels_off(10_000, 2 << 20, |query| drop(nested(&format!("query {query}")).0.start()))
        }
        "many pipelines" => many_pipelines(),
        "far apart" => far_apart(),
        "past the limits" => limits::past_the_limits(),
        "no memory" => limits::no_memory(),
        "for ever" => loop {
            run_checked(&pipeline, 0);
            std::thread::sleep(Duration::from_millis(5));
        },
        other => unreachable!("there is no scenario {other:?}"),
    }
}
