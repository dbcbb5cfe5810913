//! The slot protocol under every interleaving and reordering that the memory model allows.

mod sync {
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
}

#[path = "../src/slot/protocol.rs"]
mod protocol;

use loom::sync::Arc;
use protocol::{Activity, BETWEEN, Signal};

fn activity(run: u32) -> Activity {
    Activity { run: run.into(), record: (run * 10).into(), stage: run * 100, token: run * 1000 }
}

#[test]
fn a_sample_never_mixes_two_runs() {
    loom::model(|| {
        let signal = Arc::new(Signal::default());
        signal.open(activity(1));
        let writer = signal.clone();
        let thread = loom::thread::spawn(move || {
            writer.close();
            writer.open(activity(2));
        });
        if let Some(seen) = signal.read() {
            let whole = activity(seen.run as u32);
            assert!([whole, Activity { token: BETWEEN, ..whole }].contains(&seen));
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_sample_taken_while_a_task_switches_func_belongs_to_its_run() {
    loom::model(|| {
        let signal = Arc::new(Signal::default());
        let writer = signal.clone();
        let thread = loom::thread::spawn(move || {
            writer.open(activity(1));
            writer.token.store(1001, sync::Ordering::Relaxed);
            writer.close();
        });
        if let Some(seen) = signal.read() {
            assert!([activity(1), Activity { token: 1001, ..activity(1) }].contains(&seen));
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_sample_never_pairs_one_stage_with_the_token_of_another() {
    loom::model(|| {
        let signal = Arc::new(Signal::default());
        signal.open(activity(1));
        let writer = signal.clone();
        let thread = loom::thread::spawn(move || writer.switch_stage(200, 2000));
        let seen = signal.read().unwrap();
        assert!(seen.token == BETWEEN || seen.token == 10 * seen.stage, "{seen:?}");
        thread.join().unwrap();
    });
}
