//! The queue and its events.

use std::sync::{Arc, Mutex, mpsc};

use stagelight::Simulation;
use stagelight::queue::{JobError, MAX_EXECUTIONS, NotAvailable, Queue, Status, UserEvent};
use stagelight_jit::{Buffer, Pipeline};
use stagelight_tests::simulated::*;

#[test]
fn an_event_has_a_status_a_result_and_a_time_for_each_step() {
    let simulation = Arc::new(Simulation::new(1));
    let (queue, gate, clock) = (simulation.queue().unwrap(), UserEvent::new(), simulation.clone());
    let ((started, has_started), (release, released)) = (mpsc::channel(), mpsc::channel());
    simulation.advance(ms(1));
    let event = queue.enqueue_after(&[&gate], "job", move || {
        started.send(())?;
        released.recv()?;
        clock.advance(ms(5));
        Ok(42)
    });
    assert_eq!(
        (event.status(), event.timestamps()),
        (Status::Queued, Err(NotAvailable::Unfinished))
    );
    simulation.advance(ms(2));
    gate.complete();
    has_started.recv().unwrap();
    assert_eq!(event.status(), Status::Running);
    release.send(()).unwrap();
    queue.finish();

    let times = event.timestamps().unwrap();
    assert_eq!(
        [times.queued, times.submit, times.start, times.end, times.complete],
        [1, 3, 3, 8, 8].map(ms)
    );
    assert_eq!(
        (gate.timestamps(), event.status()),
        (Err(NotAvailable::UserEvent), Status::Complete)
    );
    assert_eq!(event.into_result().unwrap(), 42);
    assert!(!Queue::clock_resolution().is_zero());
}

#[test]
fn a_plain_queue_has_no_timings() {
    let queue = Queue::new().unwrap();
    let event = queue.enqueue("job", || Ok(()));
    event.wait().unwrap();
    assert_eq!(
        (event.timestamps(), queue.executions()),
        (Err(NotAvailable::NotProfiled), Err(NotAvailable::NotProfiled))
    );
}

#[test]
fn a_failure_spreads_only_to_the_jobs_that_wait_for_it() {
    let (queue, abandoned) = (Queue::profiled().unwrap(), UserEvent::new());
    let failed = queue.enqueue::<()>("fails", || Err("no luck".into()));
    let panicked = queue.enqueue::<()>("panics", || std::panic::resume_unwind(Box::new("ouch")));
    let waiting = [&*failed, &*panicked, &*abandoned]
        .map(|event| queue.enqueue_after(&[event], "waits", || Ok(())));
    drop(abandoned);
    assert_eq!(queue.enqueue("later", || Ok(1)).into_result().unwrap(), 1);

    assert_eq!(
        [failed.wait(), panicked.wait()].map(|result| result.unwrap_err().to_string()),
        ["the job failed: no luck", "the job panicked: ouch"]
    );
    assert!(waiting.iter().all(|event| matches!(event.wait(), Err(JobError::Dependency))));
    assert_eq!((failed.status(), failed.timestamps()), (Status::Failed, Err(NotAvailable::Failed)));
    assert_eq!(queue.executions().unwrap().entries.len(), 1);
}

#[test]
fn executions_list_each_job_and_its_stages_in_order_until_a_reset() {
    let (simulation, mut p) = (Arc::new(Simulation::new(1)), Pipeline::new("two stages"));
    let first = taking(&mut p, "first", (), &simulation, ms(1));
    let second = taking(&mut p, "second", first.at(X), &simulation, ms(3));
    let (queue, compiled) = (simulation.queue().unwrap(), p.compile(&[second]).unwrap());
    let events = [1, 2].map(|runs| {
        let (compiled, mut result) = (compiled.clone(), Buffer::<i32>::new(&[4]));
        queue.enqueue(format!("{runs} runs"), move || {
            (0..runs).try_for_each(|_| compiled.call().output(second, &mut result).run())?;
            Ok(result)
        })
    });
    assert!(
        events.into_iter().all(|event| event.into_result().unwrap().as_slice() == [0, 1, 2, 3])
    );

    let executions = queue.executions().unwrap();
    assert_eq!(
        executions.entries.iter().map(|job| (&*job.name, job.time)).collect::<Vec<_>>(),
        [("1 runs", ms(4)), ("2 runs", ms(8))]
    );
    assert_eq!(
        executions.entries[1].stages,
        [("first", 2), ("second", 6)].map(|(stage, time)| (
            "two stages".into(),
            stage.into(),
            ms(time)
        ))
    );
    assert_eq!(queue.executions().unwrap(), executions);
    queue.reset();
    assert!(queue.executions().unwrap().entries.is_empty());
}

#[test]
fn past_its_cap_a_queue_says_how_many_executions_it_left_out() {
    let queue = Queue::profiled().unwrap();
    (0..MAX_EXECUTIONS + 5).for_each(|_| drop(queue.enqueue("job", || Ok(()))));
    queue.finish();
    let executions = queue.executions().unwrap();
    assert_eq!((executions.entries.len(), executions.overflow), (MAX_EXECUTIONS, 5));
}

#[test]
fn dropping_a_queue_finishes_its_jobs_in_order() {
    let (queue, done) = (Queue::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
    for job in 0..1000 {
        let done = done.clone();
        queue.enqueue("job", move || Ok(*done.lock().unwrap().push_mut(job)));
    }
    drop(queue);
    assert!(done.lock().unwrap().iter().copied().eq(0..1000));
}

#[test]
fn times_stay_right_when_the_processors_counter_is_reset() {
    let simulation = Arc::new(Simulation::new(1));
    let queue = simulation.queue().unwrap();
    let run_job = |reset_midway: bool| {
        let simulation = simulation.clone();
        let event = queue.enqueue("job", move || {
            let (pipeline, stage, _) = nested("in a job");
            let _run = pipeline.start_in(stage);
            simulation.advance(ms(2));
            if reset_midway {
                simulation.step_back(ms(1000));
            }
            simulation.advance(ms(3));
            Ok(())
        });
        event.wait().unwrap();
        event.timestamps().map(|times| [times.queued, times.start, times.end]).unwrap()
    };
    simulation.advance(ms(100));
    assert_eq!(run_job(false), [100, 100, 105].map(ms));
    assert_eq!(run_job(true), [105, 105, 110].map(ms));
    simulation.step_back(ms(1000));
    assert_eq!(run_job(false), [110, 110, 115].map(ms));
    assert_eq!(costliest(&simulation).time, ms(15));
}
