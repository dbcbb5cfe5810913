//! Queues and events. Events are numbers, so that a stale one is an error and not a crash.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, MutexGuard};

use super::stagelight_status::{
    STAGELIGHT_INVALID_EVENT, STAGELIGHT_JOB_FAILED, STAGELIGHT_NOT_AVAILABLE,
    STAGELIGHT_OUT_OF_RESOURCES,
};
use super::{Out, Outcome, array, ensure, guarded, required, stagelight_status, stagelight_text};
use crate::os::ForkLocal;
use crate::os::nanos;
use crate::os::{Lock, unique_id};
use crate::queue::{Event, Queue, Timestamps, UserEvent};

/// How many events may be unreleased at once.
pub const STAGELIGHT_MAX_EVENTS: usize = 1 << 20;

/// When the job was added to the queue.
pub const STAGELIGHT_TIME_QUEUED: u32 = 0;
/// When earlier jobs, and the events that it waits for, had ended.
pub const STAGELIGHT_TIME_SUBMIT: u32 = 1;
/// When it began to run.
pub const STAGELIGHT_TIME_START: u32 = 2;
/// When it returned.
pub const STAGELIGHT_TIME_END: u32 = 3;
/// When its event completed.
pub const STAGELIGHT_TIME_COMPLETE: u32 = 4;

/// Runs jobs in order, on a thread of its own.
#[derive(Debug)]
pub struct stagelight_queue(Queue);

/// A job, or something that the program ends itself. It is never 0.
pub type stagelight_event = u64;

type Events = HashMap<stagelight_event, (Event, Option<Arc<UserEvent>>), fnv::FnvBuildHasher>;

fn events() -> MutexGuard<'static, Events> {
    static EVENTS: ForkLocal<Lock<Events>> = ForkLocal::new();
    EVENTS.get_or_init(Lock::default).lock()
}

fn find(event: stagelight_event) -> Outcome<(Event, Option<Arc<UserEvent>>)> {
    events().get(&event).cloned().ok_or(STAGELIGHT_INVALID_EVENT)
}

/// Makes an event only if there is room to keep it.
fn register(make: impl FnOnce() -> (Event, Option<Arc<UserEvent>>)) -> Outcome<stagelight_event> {
    let mut events = events();
    let id = unique_id();
    if events.len() >= STAGELIGHT_MAX_EVENTS {
        return Err(STAGELIGHT_OUT_OF_RESOURCES);
    }
    events.insert(id, make());
    Ok(id)
}

/// Creates a queue. If it is `profiled`, its events have timestamps.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_queue_create(
    profiled: bool,
    queue: Out<'_, *mut stagelight_queue>,
) -> stagelight_status {
    guarded(|| {
        let queue = required(queue)?;
        let new = if profiled { Queue::stamping } else { Queue::new };
        queue.write(Box::into_raw(Box::new(stagelight_queue(
            new().or(Err(STAGELIGHT_OUT_OF_RESOURCES))?,
        ))));
        Ok(())
    })
}

/// Finishes a queue's jobs and frees it. Their events stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_queue_destroy(
    queue: Option<Box<stagelight_queue>>,
) -> stagelight_status {
    guarded(|| required(queue).map(drop))
}

/// Waits for every job added so far.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_queue_finish(queue: Option<&stagelight_queue>) -> stagelight_status {
    guarded(|| required(queue).map(|queue| queue.0.finish()))
}

/// Adds the job `job(data)`, to run once the events in `after` have completed. It returns 0 for
/// success. `event` may be null; if not, release the event when done with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_enqueue(
    queue: Option<&stagelight_queue>,
    name: stagelight_text,
    job: Option<unsafe extern "C" fn(data: *mut c_void) -> i32>,
    data: *mut c_void,
    after: *const stagelight_event,
    num_after: usize,
    event: Out<'_, stagelight_event>,
) -> stagelight_status {
    guarded(|| {
        let queue = &required(queue)?.0;
        let name = name.required()?.into_owned();
        let job = required(job)?;
        let data = data.expose_provenance();
        // SAFETY: the caller vouches for the array.
        let after = unsafe { array(after, num_after) }?
            .iter()
            .map(|&event| Ok(find(event)?.0))
            .collect::<Outcome<Vec<_>>>()?;
        let enqueue = || {
            // SAFETY: the caller vouches that the job can be called with `data` on another thread.
            let work = move || match unsafe { job(std::ptr::with_exposed_provenance_mut(data)) } {
                0 => Ok(()),
                code => Err(format!("it returned {code}").into()),
            };
            (
                Event::clone(&queue.enqueue_after(&after.iter().collect::<Vec<_>>(), name, work)),
                None,
            )
        };
        match event {
            Some(event) => _ = event.write(register(enqueue)?),
            None => _ = enqueue(),
        }
        Ok(())
    })
}

/// Creates an event that holds jobs back until `stagelight_user_event_end`.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_user_event_create(
    event: Out<'_, stagelight_event>,
) -> stagelight_status {
    guarded(|| {
        let user = Arc::new(UserEvent::new());
        required(event)?.write(register(|| (Event::clone(&user), Some(user)))?);
        Ok(())
    })
}

/// Completes a user event or, if it `failed`, fails the jobs that wait for it.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_user_event_end(
    event: stagelight_event,
    failed: bool,
) -> stagelight_status {
    let end = if failed { UserEvent::fail } else { UserEvent::complete };
    guarded(|| find(event)?.1.map(|user| end(&user)).ok_or(STAGELIGHT_INVALID_EVENT))
}

/// Waits until an event has ended.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_event_wait(event: stagelight_event) -> stagelight_status {
    guarded(|| {
        let (event, _) = find(event)?;
        event.wait().or(Err(STAGELIGHT_JOB_FAILED))
    })
}

/// Forgets an event. A job goes on, and a user event that has not ended fails.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_event_release(event: stagelight_event) -> stagelight_status {
    guarded(|| events().remove(&event).map(drop).ok_or(STAGELIGHT_INVALID_EVENT))
}

/// Asks for one of the STAGELIGHT_TIME_ stamps of a completed job, in nanoseconds, as a `uint64_t`.
/// `size` is the room at `value`. Either of `value` and `size_returned` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_event_time(
    event: stagelight_event,
    which: u32,
    size: usize,
    value: *mut c_void,
    size_returned: Out<'_, usize>,
) -> stagelight_status {
    guarded(|| {
        let (event, _) = find(event)?;
        ensure(which <= STAGELIGHT_TIME_COMPLETE && (value.is_null() || size >= size_of::<u64>()))?;
        let Timestamps { queued, submit, start, end, complete } =
            event.timestamps().or(Err(STAGELIGHT_NOT_AVAILABLE))?;
        let times = [
            (STAGELIGHT_TIME_QUEUED, queued),
            (STAGELIGHT_TIME_SUBMIT, submit),
            (STAGELIGHT_TIME_START, start),
            (STAGELIGHT_TIME_END, end),
        ];
        let time = times.into_iter().find(|time| time.0 == which).map_or(complete, |time| time.1);
        if !value.is_null() {
            // SAFETY: the caller has `size` bytes there, which is enough.
            unsafe { value.cast::<u64>().write_unaligned(nanos(time)) };
        }
        size_returned.map(|returned| returned.write(size_of::<u64>()));
        Ok(())
    })
}

/// The smallest step of the clock behind timestamps and spans, in nanoseconds.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_clock_resolution() -> u64 {
    nanos(Queue::clock_resolution())
}
