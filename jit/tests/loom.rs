//! The hand-off of a parallel loop, under the interleavings and reorderings that the memory model allows.
#![allow(unsafe_code)]

mod sync {
    pub(crate) use loom::sync::Condvar;
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

    #[derive(Default)]
    pub(crate) struct Lock<T>(loom::sync::Mutex<T>);

    impl<T> Lock<T> {
        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }

    /// One look has both outcomes of spinning: the condition holds, or the thread gives up.
    pub(crate) fn spin_until(is_ready: impl Fn() -> bool) -> bool {
        is_ready()
    }
}

#[path = "../src/exec/handoff.rs"]
mod handoff;

use std::sync::Arc;

use handoff::{Board, Chunks};
use loom::cell::UnsafeCell;
use loom::thread::JoinHandle;

/// How often each iteration has run. Loom fails the test if two accesses to a count are not ordered.
struct Counts(Vec<UnsafeCell<u32>>);

// SAFETY: loom runs one thread at a time, and checks each access.
unsafe impl Sync for Counts {}

impl Counts {
    fn new(iterations: usize) -> Self {
        Self((0..iterations).map(|_| UnsafeCell::new(0)).collect())
    }

    fn run(&self, chunks: &mut Chunks<'_>) {
        while let Some((first, last)) = chunks.next() {
            for count in &self.0[first as usize..=last as usize] {
                // SAFETY: as above.
                count.with_mut(|count| unsafe { *count += 1 });
            }
        }
    }

    fn read(&self) -> Vec<u32> {
        // SAFETY: as above.
        self.0.iter().map(|count| count.with(|count| unsafe { *count })).collect()
    }
}

/// A board, with a new thread for each helper that it asks for.
struct Pool {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

impl Pool {
    fn run(
        &mut self,
        iterations: usize,
        own_body: impl FnOnce(&mut Chunks<'_>),
        helper_body: &handoff::Body<'_>,
    ) -> bool {
        self.board.run((0, iterations as i64 - 1), own_body, helper_body, || {
            let board = self.board.clone();
            self.helpers.push(loom::thread::spawn(move || board.help()));
        })
    }

    /// Runs a loop, and checks that all of its work is visible as soon as it returns.
    fn check_loop(&mut self, iterations: usize) {
        let counts = Counts::new(iterations);
        assert!(self.run(iterations, |chunks| counts.run(chunks), &|chunks| counts.run(chunks)));
        assert_eq!(counts.read(), vec![1; iterations]);
    }
}

/// Explores `test` with at most this many helpers, and this many preemptions in each execution.
fn model(helpers: usize, preemptions: usize, test: fn(&mut Pool)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let mut pool = Pool { board: Arc::new(Board::new(helpers)), helpers: Vec::new() };
        test(&mut pool);
        pool.helpers.into_iter().for_each(|helper| helper.join().unwrap());
    });
}

#[test]
fn each_iteration_runs_once_and_the_caller_sees_its_work() {
    model(1, 5, |pool| pool.check_loop(3));
}

#[test]
fn the_caller_waits_for_both_of_two_helpers() {
    model(2, 2, |pool| pool.check_loop(3));
}

#[test]
fn a_helper_of_one_loop_may_go_on_to_the_next() {
    model(1, 3, |pool| (0..2).for_each(|_| pool.check_loop(2)));
}

#[test]
fn the_caller_learns_that_a_helper_abandoned_the_loop() {
    model(1, 5, |pool| {
        let counts = Counts::new(2);
        let is_complete = pool.run(2, |chunks| counts.run(chunks), &|chunks| chunks.abandon());
        assert_eq!(counts.read(), [1, u32::from(is_complete)]);
    });
}

#[test]
fn a_loop_finishes_if_no_helper_ever_comes() {
    loom::model(|| {
        let counts = Counts::new(3);
        let body = |chunks: &mut Chunks<'_>| counts.run(chunks);
        assert!(Board::new(2).run((0, 2), body, &body, || ()));
        assert!(handoff::run_alone((1, 2), body));
        assert_eq!(counts.read(), [1, 2, 2]);
    });
}
