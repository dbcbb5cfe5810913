//! The compiler and its threads as guests in a process whose state is unusual.
#![allow(unsafe_code)]

mod executable_memory;
#[cfg(target_arch = "x86_64")]
mod float_mode;
mod scratch;
mod threads;

use std::sync::{Arc, Barrier};

use stagelight_jit::{Func, Pipeline};
use stagelight_tests::simulated::{X, doing};

use crate::{command, finish};

/// Runs the calling test again in a process of its own, and there runs `test`.
fn in_own_process(test: impl FnOnce()) {
    const IS_CHILD: &str = "JIT_HOST_TEST_IS_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        // SAFETY: this only sets a timer, which ends a process that is stuck.
        unsafe { libc::alarm(600) };
        return test();
    }
    let mut child = command(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(IS_CHILD, "1");
    let (output, _) = finish(&mut child, 0);
    assert!(output.contains("1 passed"), "{output}");
}

/// Runs `test` in a forked child, which must neither panic nor get stuck.
fn in_forked_child(test: impl FnOnce()) {
    // SAFETY: the child runs `test` and exits, and `status` is valid for the call.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
            libc::_exit(outcome.is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        assert_eq!(status, 0);
    }
}

/// Defines a func that equals `X`. Computing two points calls `work` on the caller and on one helper.
fn on_two_threads(p: &mut Pipeline, work: impl Fn() + Send + Sync + 'static) -> Func {
    let both = Barrier::new(2);
    let meeting = doing(p, "meeting", (), move || {
        both.wait();
        work();
    });
    let output = p.func("output", [X], meeting.at(X));
    p.schedule(output).parallel(X);
    p.schedule(meeting).compute_at(output, X);
    output
}

/// A rayon pool of one thread, which has called `prepare`.
fn users_pool(prepare: fn()) -> Arc<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(prepare);
    Arc::new(pool)
}
