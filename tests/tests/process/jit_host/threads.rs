//! What helpers inherit from the caller, and what a forked child inherits from them.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use stagelight_jit::{Buffer, Pipeline, Threads};
use stagelight_tests::simulated::{X, doing, realize};

use super::{in_forked_child, in_own_process, on_two_threads, users_pool};

/// Calls `work` on the caller and on one helper, and returns both results.
fn from_both<T: Send + 'static>(threads: Option<&Threads>, work: fn() -> T) -> Vec<T> {
    let (sender, results) = mpsc::channel();
    let mut p = Pipeline::new("both");
    let output = on_two_threads(&mut p, move || sender.send(work()).unwrap());
    let compiled = p.compile(&[output]).unwrap();
    let mut result = [0; 2];
    let mut call = compiled.call();
    if let Some(threads) = threads {
        call.threads(threads);
    }
    call.output(output, &mut result[..]).run().unwrap();
    results.try_iter().collect()
}

/// The signals that a process blocks if this thread starts it.
fn blocked_in_child_process() -> String {
    let output = Command::new("grep").args(["SigBlk", "/proc/self/status"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn blocked_in_this_thread() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find(|line| line.starts_with("SigBlk")).unwrap().to_owned() + "\n"
}

fn block(signal: libc::c_int) {
    // SAFETY: the set is plain data, and valid for the calls.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, std::ptr::null_mut());
    }
}

#[test]
fn extern_funcs_run_under_the_callers_signal_mask() {
    let threads = Threads::new(2);
    for signal in [libc::SIGUSR1, libc::SIGUSR2] {
        block(signal);
        let callers = format!("SigBlk:\t{:016x}\n", 1 << (signal - 1));
        assert_eq!(from_both(Some(&threads), blocked_in_this_thread), [&*callers; 2]);
        let usual = blocked_in_child_process();
        assert_eq!(from_both(Some(&threads), blocked_in_child_process), [&*usual; 2]);

        let mut p = Pipeline::new("interpreted");
        let check = move || assert_eq!(blocked_in_this_thread(), callers);
        let output = doing(&mut p, "output", (), check);
        realize(&p.interpreter(&[output]).unwrap(), output, &[1]);
    }
}

#[test]
fn a_users_pool_keeps_its_own_signal_mask() {
    let pool = users_pool(|| block(libc::SIGINT));
    let masks = from_both(Some(&Threads::with_pool(pool.clone())), blocked_in_this_thread);
    assert!(masks.contains(&pool.install(blocked_in_this_thread)), "{masks:?}");
}

#[test]
fn a_helper_has_the_usual_stack() {
    let use_stack_on_helper = || {
        #[inline(never)]
        fn use_seven_mebibytes() {
            std::hint::black_box(&mut std::mem::MaybeUninit::<[u8; 7 << 20]>::uninit());
        }
        (std::thread::current().name() == Some("stagelight-0")).then(use_seven_mebibytes)
    };
    assert!(from_both(Some(&Threads::new(2)), use_stack_on_helper).contains(&Some(())));
}

#[test]
fn a_pinned_first_caller_leaves_the_pool_all_cores() {
    in_own_process(|| {
        if std::thread::available_parallelism().unwrap().get() < 2 {
            return;
        }
        let own_cores = || sched_getaffinity(None).unwrap().count();
        let all_cores = own_cores();
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).unwrap();
        let mut counts = from_both(None, own_cores);
        counts.sort_unstable();
        assert_eq!(counts, [1, all_cores]);
    });
}

#[test]
fn a_call_leaves_the_callers_wake_up_token_alone() {
    let linger_on_helper = || {
        if std::thread::current().name() == Some("stagelight-0") {
            std::thread::sleep(Duration::from_millis(50));
        }
    };
    let mut p = Pipeline::new("waits");
    let output = on_two_threads(&mut p, linger_on_helper);
    let compiled = p.compile(&[output]).unwrap();
    let threads = Threads::new(2);
    std::thread::current().unpark();
    compiled.call().output(output, &mut [0; 2][..]).threads(&threads).run().unwrap();
    let started = Instant::now();
    std::thread::park_timeout(Duration::from_secs(120));
    assert!(started.elapsed() < Duration::from_secs(120));
}

#[test]
fn a_forked_child_replaces_a_users_pool_with_threads_of_its_own() {
    in_own_process(|| {
        let threads = Threads::with_pool(users_pool(|| ()));
        in_forked_child(|| {
            let names =
                from_both(Some(&threads), || std::thread::current().name().map(String::from));
            assert!(names.contains(&Some("stagelight-0".into())), "{names:?}");
        });
        assert_eq!(from_both(Some(&threads), || ()).len(), 2);
    });
}

#[test]
fn a_child_that_is_forked_during_calls_can_call_too() {
    in_own_process(|| {
        let mut p = Pipeline::new("busy");
        let large = p.func("large", [X], X + 1);
        let output = p.func("output", [X], large.at(X) + large.at(X + 100_000));
        p.schedule(large).compute_root().vectorize(X, 8);
        p.schedule(output).parallel(X);
        let compiled = p.compile(&[output]).unwrap();
        // Each new size looks for its variant, borrows from the pool, and posts a loop.
        let call = |size: usize| {
            let result: Buffer<i32> = realize(&compiled, output, &[2 + size % 50]);
            assert_eq!(result[[1]], 100_004);
        };
        call(0);
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| (0..).take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(call));
            let forker = scope.spawn(|| (0..200).for_each(|size| in_forked_child(|| call(size))));
            let outcome = forker.join();
            is_done.store(true, Ordering::Relaxed);
            outcome.unwrap();
        });
    });
}
