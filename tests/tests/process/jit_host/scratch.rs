//! How much memory stays held between calls, and what it shows of earlier ones.

use std::sync::atomic::{AtomicBool, Ordering};

use stagelight::Profiler;
use stagelight_jit::{Compiled, Func, Param, Pipeline};
use stagelight_tests::footprint;
use stagelight_tests::process::{eventually, threads};
use stagelight_tests::simulated::{X, Y, realize};

use super::in_own_process;

const MIB: usize = 1 << 20;
const PICTURE: [i32; 2] = [6000, 4000];
const PICTURE_BYTES: usize = 6000 * 4000 * 4;

/// A pipeline whose one intermediate buffer has any size that a call asks for.
struct Filter {
    compiled: Compiled,
    output: Func,
    size: [Param; 2],
}

impl Filter {
    fn new(name: &str) -> Self {
        let mut p = Pipeline::new(name);
        let [width, height] = ["width", "height"].map(|name| p.param(name, 1));
        let whole = p.func("whole", [X, Y], X + Y);
        let output = p.func("output", [X], whole.at((0, 0)) + whole.at((width - 1, height - 1)));
        p.schedule(whole).compute_root().vectorize(X, 8);
        Self { compiled: p.compile(&[output]).unwrap(), output, size: [width, height] }
    }

    fn run(&self, [width, height]: [i32; 2]) {
        let mut result = [0];
        let mut call = self.compiled.call();
        call.param(self.size[0], width).param(self.size[1], height);
        call.output(self.output, &mut result[..]).run().unwrap();
        drop(call);
        assert_eq!(result, [width + height - 2]);
    }
}

fn resident() -> usize {
    footprint().0
}

fn retained(profiler: &Profiler) -> usize {
    profiler.snapshot().pipelines.iter().map(|stats| stats.memory_retained as usize).sum()
}

#[test]
fn pipelines_share_large_blocks_and_thumbnails_do_not_keep_them() {
    in_own_process(|| {
        let profiler = Profiler::new();
        let _current = profiler.make_current();
        let filters = Vec::from_iter((0..10).map(|index| Filter::new(&format!("filter {index}"))));
        let before = resident();
        // The first fits a workspace's own blocks, and the second borrows from the pool.
        for thumbnail in [[120, 80], [480, 320]] {
            filters.iter().for_each(|filter| filter.run(PICTURE));
            assert!((PICTURE_BYTES..PICTURE_BYTES + MIB).contains(&retained(&profiler)));
            assert!(resident() < before + PICTURE_BYTES + 16 * MIB);
            filters.iter().cycle().take(1000).for_each(|filter| filter.run(thumbnail));
            assert!(retained(&profiler) < MIB);
            assert!(resident() < before + 16 * MIB);
        }
    });
}

#[test]
fn steady_large_calls_get_their_memory_once() {
    in_own_process(|| {
        let profiler = Profiler::new();
        let _current = profiler.make_current();
        let large = Filter::new("large");
        let small = Filter::new("small");
        for _ in 0..4 {
            large.run([10_000, 8000]);
            (0..200).for_each(|_| small.run([480, 320]));
        }
        let profile = profiler.snapshot();
        let stats = profile.pipeline("large").unwrap();
        assert_eq!(stats.func("whole").unwrap().counters.bytes_fresh, 320_000_000);
        assert_eq!(stats.memory_retained, 320_000_000);
    });
}

#[test]
fn dropping_a_pipeline_frees_its_blocks() {
    in_own_process(|| {
        let filter = Filter::new("dropped");
        let before = resident();
        filter.run(PICTURE);
        assert!(resident() > before + PICTURE_BYTES - 16 * MIB);
        drop(filter);
        assert!(resident() < before + 16 * MIB);
    });
}

#[test]
fn an_idle_process_frees_its_blocks_and_keeps_no_thread_for_that() {
    let has_trimmer = || !threads("stagelight-trim", "Pid:").is_empty();
    in_own_process(|| {
        let filter = Filter::new("idle");
        let before = resident();
        filter.run(PICTURE);
        eventually(has_trimmer);
        eventually(|| resident() < before + 16 * MIB && !has_trimmer());
    });
}

#[test]
fn what_an_extern_func_leaves_unwritten_is_zero() {
    // The larger size takes its block from the pool.
    for (side, is_transposed) in [(8, false), (8, true), (512, false)] {
        let mut p = Pipeline::new("careless");
        let is_first = AtomicBool::new(true);
        let careless = p.extern_func::<i32>("careless", [X, Y], (), move |_, mut output| {
            if is_first.swap(false, Ordering::Relaxed) {
                output.fill_with(|_| 7);
            }
            Ok(())
        });
        let output = p.func("output", [X, Y], careless.at((X, Y)) + 1);
        if is_transposed {
            p.schedule(careless).reorder_storage([Y, X]);
        }
        let compiled = p.compile(&[output]).unwrap();
        for expected in [8, 1] {
            let result = realize(&compiled, output, &[side, side]);
            assert!(result.as_slice().iter().all(|&value| value == expected), "{side}");
        }
    }
}
