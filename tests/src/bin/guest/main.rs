//! `guest SCENARIO`: hosts whose threads, signals or system calls are out of the ordinary. They use the
//! runtime alone. Each scenario checks itself, and ends with status 0 if all is well.
#![allow(unsafe_code)]

mod forks;
mod scheduling;

use std::process::Command;
use std::time::Duration;

use stagelight::queue::Queue;
use stagelight_tests::process::{eventually, levels_off};
use stagelight_tests::simulated::nested;

/// Runs a pipeline until the sampler has found it.
fn run_until_sampled() {
    let (pipeline, stage, _) = nested("sampled");
    eventually(|| {
        let run = pipeline.start_in(stage);
        std::thread::sleep(Duration::from_millis(20));
        drop(run);
        stagelight::snapshot().pipeline("sampled").is_some_and(|stats| stats.samples > 0)
    });
}

/// Keeps taking every lock that a host's thread can take, until a timer's handler exits.
fn exit_from_a_handler(delay_micros: u32) {
    extern "C" fn handler(_: libc::c_int) {
        // SAFETY: this is not safe in a handler, but hosts do it, and that is what is being tested.
        unsafe { libc::exit(0) };
    }
    let (pipeline, stage, _) = nested("interrupted");
    drop(pipeline.start_in(stage));
    let delay = libc::timeval { tv_sec: 0, tv_usec: delay_micros.into() };
    // SAFETY: the handler has the right type, and all zeros is a valid interval.
    unsafe {
        libc::signal(libc::SIGALRM, handler as *const () as usize);
        let timer = libc::itimerval { it_interval: std::mem::zeroed(), it_value: delay };
        libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut());
    }
    for round in 0..=u64::MAX {
        let _span = stagelight::span!("round");
        let run = pipeline.start_in(stage);
        match round % 1000 {
            0 => drop(stagelight::snapshot()),
            1 => run.fail(),
            _ => {}
        }
    }
}

fn jobs_get_a_normal_thread() {
    let queue = Queue::new().unwrap();
    let child = queue.enqueue("start a child", || {
        Ok(Command::new("grep").args(["SigBlk", "/proc/self/status"]).output()?.stdout)
    });
    assert_eq!(child.into_result().unwrap(), b"SigBlk:\t0000000000000000\n");
    // The standard library may clear a child's mask, so the job's own is checked too.
    let own = queue.enqueue("look", || Ok(std::fs::read_to_string("/proc/thread-self/status")?));
    assert!(own.into_result().unwrap().contains("SigBlk:\t0000000000000000\n"));
    let deep = queue.enqueue("use the stack", || {
        let mut array = [1_u8; 7 << 20];
        Ok(std::hint::black_box(&mut array)[1 << 20])
    });
    assert_eq!(deep.into_result().unwrap(), 1);
}

fn one_span_is_measured_for_ever() {
    let span = stagelight::span!("long-lived");
    levels_off(200_000, 1 << 20, |_| span.measure("depth", 2.0, "jobs"));
    drop(span);
    let depth = stagelight::snapshot().spans.statistics.remove(0).measurements.remove(0);
    assert_eq!((depth.count, depth.total), (2_000_000, 4e6));
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match &*arguments[0] {
        "print and run" => {
            // SAFETY: the string ends in a zero.
            unsafe { libc::puts(c"the host's own line".as_ptr()) };
            drop(nested("printed").0.start());
        }
        "run until told" => {
            drop(nested("shared").0.start());
            println!("has run");
            std::io::stdin().lines().for_each(drop);
        }
        "exit from a handler" => exit_from_a_handler(arguments[1].parse().unwrap()),
        "jobs" => jobs_get_a_normal_thread(),
        "measure for ever" => one_span_is_measured_for_ever(),
        "seccomp" => scheduling::under_a_filter_that_kills(),
        "pinned" => scheduling::first_caller_is_pinned_and_real_time(),
        "open across a fork" => forks::runs_and_spans_are_open(),
        "queue across a fork" => forks::a_queue_is_busy(),
        other => unreachable!("there is no scenario {other:?}"),
    }
}
