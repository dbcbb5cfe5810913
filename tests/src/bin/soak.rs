//! `soak SECONDS`: compiles, runs, queues, toggles, resets and reports from many threads at once.
//!
//! One profiler is only ever taken from, so its counts must come out exact. Another is toggled and
//! reset, so it must only stay whole. Over a minute or more, memory must also stay flat.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use stagelight::queue::Queue;
use stagelight::{Profile, Profiler, Settings};
use stagelight_jit::{Compiled, Func, Pipeline};
use stagelight_tests::footprint;
use stagelight_tests::simulated::{X, Y, realize};

const ROWS: usize = 16;

fn compile(offset: i32) -> (Compiled, Func) {
    let mut p = Pipeline::new("soak");
    let inner = p.func("inner", [X, Y], X + Y + offset);
    let output = p.func("output", [X, Y], inner.at((X, Y)) + inner.at((X + 1, Y)));
    p.schedule(output).parallel(Y).vectorize(X, 8);
    p.schedule(inner).compute_at(output, Y).vectorize(X, 8);
    (p.compile(&[output]).unwrap(), output)
}

/// Returns how many runs it made.
fn run((compiled, output): &(Compiled, Func), offset: i32) -> u64 {
    let _span = stagelight::span!("step");
    assert_eq!(realize(compiled, *output, &[2048, ROWS])[[9, 9]], 2 * (18 + offset) + 1);
    1
}

/// Runs and spans, once every run is seen to be whole.
fn totals(profile: &Profile) -> [u64; 2] {
    for stats in &profile.pipelines {
        assert_eq!(
            (stats.num_allocs, stats.funcs.iter().map(|func| func.time).sum::<Duration>()),
            (ROWS as u64 * stats.runs, stats.time)
        );
    }
    [
        profile.pipelines.iter().map(|stats| stats.runs).sum(),
        profile.spans.named("step").map_or(0, |stats| stats.count),
    ]
}

/// KiB that are resident, and that are allocated. The allocator keeps some of what is freed.
fn memory() -> [usize; 2] {
    // SAFETY: it only reads the allocator's figures.
    let heap = unsafe { libc::mallinfo2() };
    [footprint().0, heap.uordblks + heap.hblkhd].map(|bytes| bytes >> 10)
}

fn main() {
    let seconds: u64 = std::env::args()
        .nth(1)
        .and_then(|seconds| seconds.parse().ok())
        .expect("usage: soak SECONDS");
    let mut settings = Settings::default();
    (settings.timeline, settings.timeline_capacity) = (true, 2000);
    let (exact, toggled) = (Profiler::with(settings.clone()), Profiler::with(settings));
    let (shared, queue, done) = (compile(0), Queue::profiled().unwrap(), AtomicBool::new(false));
    let (made, taken) = (AtomicU64::new(0), [(); 2].map(|()| AtomicU64::new(0)));
    let count = |runs: u64| _ = made.fetch_add(runs, Relaxed);
    let take = || {
        taken
            .iter()
            .zip(totals(&exact.take()))
            .for_each(|(sum, more)| _ = sum.fetch_add(more, Relaxed))
    };
    let pause = || std::thread::sleep(Duration::from_millis(fastrand::u64(..20)));

    let activities: [(&Profiler, &(dyn Fn(i32) + Sync)); 7] = [
        (&exact, &|_| count(run(&shared, 0))),
        (&exact, &|round| count(run(&compile(round), round))),
        (&exact, &|_| {
            let shared = shared.clone();
            count(queue.enqueue("job", move || Ok(run(&shared, 0))).into_result().unwrap());
            queue.reset();
        }),
        (&exact, &|_| {
            pause();
            take();
            exact.report(std::io::sink()).unwrap();
        }),
        (&toggled, &|_| {
            std::thread::scope(|scope| {
                _ = scope.spawn(|| (toggled.make_current(), run(&shared, 0)).1)
            })
        }),
        (&toggled, &|_| _ = run(&shared, 0)),
        (&toggled, &|round| {
            toggled.configure(|settings| {
                (settings.enabled, settings.timeline) = (round % 3 > 0, round % 2 > 0)
            });
            let region = toggled.region();
            pause();
            [Profiler::reset, |_: &Profiler| stagelight::shutdown()][round as usize % 2](&toggled);
            [region.finish(), toggled.snapshot()].iter().for_each(|profile| _ = totals(profile));
        }),
    ];
    let (resident, allocated): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        for (profiler, activity) in activities {
            let done = &done;
            scope.spawn(move || {
                let _current = profiler.make_current();
                (0..).take_while(|_| !done.load(Relaxed)).for_each(activity);
            });
        }
        // The least of each tenth, since what is in use swings with every fold and snapshot.
        let tenth = |_| {
            let readings =
                (0..seconds).map(|_| (std::thread::sleep(Duration::from_millis(100)), memory()).1);
            readings.fold((usize::MAX, usize::MAX), |least, now| {
                (least.0.min(now[0]), least.1.min(now[1]))
            })
        };
        let tenths = (0..10).map(tenth).collect();
        done.store(true, Relaxed);
        tenths
    });
    take();
    println!("{made:?} runs made, {taken:?} runs and spans counted");
    println!("resident KiB: {resident:?}\nallocated KiB: {allocated:?}");
    assert_eq!(taken.map(AtomicU64::into_inner), [made.into_inner(); 2]);
    assert!(
        seconds < 60 || (allocated[9] < allocated[2] + 512 && resident[9] < resident[2] + 4096)
    );
}
