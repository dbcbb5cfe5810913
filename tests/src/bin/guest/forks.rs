//! Hosts that fork while the profiler is in use.

use stagelight::queue::{JobError, Queue, Status, UserEvent};
use stagelight_tests::process::fork;
use stagelight_tests::simulated::nested;

/// Another thread keeps taking the locks that ending a run or a span needs.
pub(crate) fn runs_and_spans_are_open() {
    std::thread::spawn(|| {
        loop {
            stagelight::snapshot();
        }
    });
    let (pipeline, stage, _) = nested("forked");
    for _ in 0..100 {
        let mut open = Some((pipeline.start_in(stage), stagelight::span!("open")));
        fork(|| {
            let (run, span) = open.take().unwrap();
            span.measure("a new name", 1.0, "");
            run.fail();
            drop(span);
            drop(pipeline.start());
            let profile = stagelight::snapshot();
            let stats = &profile.pipelines[0];
            assert_eq!((stats.runs, stats.failed_runs, profile.spans.statistics.len()), (1, 0, 0));
        });
    }
    assert_eq!(stagelight::snapshot().pipelines[0].runs, 100);
}

pub(crate) fn a_queue_is_busy() {
    let mut queue = Some(Queue::profiled().unwrap());
    let gate = UserEvent::new();
    let pending = queue.as_ref().unwrap().enqueue_after(&[&gate], "pending", || Ok(7));
    fork(|| {
        let queue = queue.take().unwrap();
        let added = queue.enqueue("added", || Ok(()));
        queue.finish();
        assert!(matches!(added.wait(), Err(JobError::Forked)));
        assert!(matches!(pending.wait(), Err(JobError::Forked)));
        assert_eq!(pending.status(), Status::Failed);
        drop(queue);
        assert_eq!(Queue::new().unwrap().enqueue("own", || Ok(1)).into_result().unwrap(), 1);
    });
    gate.complete();
    assert_eq!(pending.into_result().unwrap(), 7);
}
