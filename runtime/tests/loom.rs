//! The slot protocol under every interleaving and reordering that the memory model allows.

mod os {
    pub(crate) use loom::sync::atomic as sync;
}

#[path = "../src/collect/slot/protocol.rs"]
mod protocol;

use loom::sync::Arc;
use protocol::{BETWEEN, SlotState, ThreadSample};

fn sample(run: u32) -> ThreadSample {
    ThreadSample { run: run.into(), record: (run * 10).into(), stage: run * 100, token: run * 1000 }
}

#[test]
fn a_sample_never_mixes_two_runs() {
    loom::model(|| {
        let slot = Arc::new(SlotState::default());
        slot.open(sample(1));
        let writer = slot.clone();
        let thread = loom::thread::spawn(move || {
            writer.close();
            writer.open(sample(2));
        });
        if let Some(seen) = slot.read() {
            let whole = sample(seen.run as u32);
            assert!([whole, ThreadSample { token: BETWEEN, ..whole }].contains(&seen));
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_sample_taken_while_a_task_switches_func_belongs_to_its_run() {
    loom::model(|| {
        let slot = Arc::new(SlotState::default());
        let writer = slot.clone();
        let thread = loom::thread::spawn(move || {
            writer.open(sample(1));
            writer.token.store(1001, os::sync::Ordering::Relaxed);
            writer.close();
        });
        if let Some(seen) = slot.read() {
            assert!([sample(1), ThreadSample { token: 1001, ..sample(1) }].contains(&seen));
        }
        thread.join().unwrap();
    });
}

#[test]
fn a_sample_never_pairs_one_stage_with_the_token_of_another() {
    loom::model(|| {
        let slot = Arc::new(SlotState::default());
        slot.open(sample(1));
        let writer = slot.clone();
        let thread = loom::thread::spawn(move || writer.switch_stage(200, 2000));
        let seen = slot.read().unwrap();
        assert!(seen.token == BETWEEN || seen.token == 10 * seen.stage, "{seen:?}");
        thread.join().unwrap();
    });
}

#[test]
fn a_mark_never_undoes_a_store_and_outlives_none() {
    loom::model(|| {
        let slot = Arc::new(SlotState::default());
        slot.open(sample(1));
        let writer = slot.clone();
        // Loom does not order a plain store after a read-modify-write that it has not seen, though every
        // processor does. A swap stands in for the store.
        let thread =
            loom::thread::spawn(move || writer.token.swap(1001, os::sync::Ordering::Relaxed));
        assert!(!slot.mark(1000));
        thread.join().unwrap();
        assert_eq!(slot.current_token(), 1001);
        assert_eq!([slot.mark(1001), slot.mark(1001)], [false, true]);
    });
}
