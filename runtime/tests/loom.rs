//! The slot protocol under every interleaving and reordering that the memory model allows.

mod sync {
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering, fence};
}

#[path = "../src/slot/protocol.rs"]
mod protocol;

use loom::sync::Arc;
use protocol::{Activity, Gate, Signal};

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
            assert_eq!(seen, activity(seen.run as u32));
        }
        thread.join().unwrap();
    });
}

#[test]
fn the_sampler_never_parks_on_a_starting_run() {
    loom::model(|| {
        let shared = Arc::new((Signal::default(), Gate::default()));
        shared.1.open();
        let run = shared.clone();
        let thread = loom::thread::spawn(move || {
            run.0.open(activity(1));
            run.1.is_shut()
        });
        shared.1.shut();
        let sampler_saw_run = shared.0.read().is_some();
        let run_wakes_sampler = thread.join().unwrap();
        assert!(sampler_saw_run || run_wakes_sampler);
    });
}
