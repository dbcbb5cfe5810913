//! Pipelines, runs and tasks.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::{Out, Outcome, array, ensure, guarded, required, stagelight_status, stagelight_text};
use crate::profile::FuncDetails;
use crate::{Counters, FuncId, FuncSpec, Pipeline, Run, Task, Tasks, Worker};
use std::sync::atomic::Ordering::Relaxed;

/// The parent of a func at the root of its pipeline: a stage.
pub const STAGELIGHT_ROOT: i32 = -1;
/// In place of a func: getting memory from the allocator.
pub const STAGELIGHT_ALLOCATING: i32 = -1;
/// In place of a func: giving memory back.
pub const STAGELIGHT_FREEING: i32 = -2;
/// In place of a func: waiting for other threads.
pub const STAGELIGHT_WAITING: i32 = -3;
/// In place of a func: part of the run, but of no stage.
pub const STAGELIGHT_OUTSIDE: i32 = -4;

const _: () = assert!(
    STAGELIGHT_ALLOCATING as u32 == FuncId::ALLOCATING.0
        && STAGELIGHT_FREEING as u32 == FuncId::FREEING.0
        && STAGELIGHT_WAITING as u32 == FuncId::WAITING.0
        && STAGELIGHT_OUTSIDE as u32 == FuncId::OUTSIDE.0
);

/// One func of a pipeline. Its id is its place in the array. Only `name` and `parent` are needed;
/// the rest may be 0.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_func {
    /// Its name.
    pub name: stagelight_text,
    /// An earlier func in whose loops it is computed, or STAGELIGHT_ROOT.
    pub parent: i32,
    /// The stack that its storage takes.
    pub stack_bytes: u64,
    /// For reports: its type.
    pub element_type: stagelight_text,
    /// Its dimensions.
    pub shape: stagelight_text,
    /// Its schedule.
    pub schedule: stagelight_text,
    /// Where its values are kept.
    pub storage: stagelight_text,
    /// What it reads.
    pub inputs: stagelight_text,
}

/// Says that each trip counted in `tally` adds `amount` to a counter of `func`.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_count {
    /// An index into a worker's `tallies`, below the number of counts.
    pub tally: u32,
    /// The func.
    pub func: i32,
    /// A counter as the profile file names it, such as "points_computed" or "bytes_loaded".
    pub counter: stagelight_text,
    /// How much each trip adds.
    pub amount: u64,
}

/// A set of funcs that run together.
#[derive(Debug)]
pub struct stagelight_pipeline(Pipeline);

/// Lets other threads join a run.
#[derive(Debug)]
pub struct stagelight_tasks {
    tasks: Tasks,
    pipeline: Pipeline,
    /// The slot of the thread that waits, and its token before that.
    waiting: Option<(&'static AtomicU32, u32)>,
}

/// One thread's part in a run: the run itself, or a task. Use it on that thread only.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_worker {
    /// Where to store `first_func_id + func`, with a plain 32-bit store. It is never null.
    pub slot: *mut u32,
    /// The token of func 0. It depends only on what the pipeline was created with.
    pub first_func_id: u32,
    /// This thread's trip counts, to add to. Null with profiling off.
    pub tallies: *mut u64,
}

#[repr(C)]
struct Handle {
    public: stagelight_worker,
    /// The slot, with profiling off.
    unread: u32,
    part: Part,
    /// Keeps the record from being folded while the run goes on.
    pipeline: Pipeline,
}

enum Part {
    Run(Run<'static>),
    Task(Task),
}

impl Handle {
    fn publish(part: Part, pipeline: Pipeline) -> *mut stagelight_worker {
        let public = stagelight_worker {
            slot: std::ptr::null_mut(),
            first_func_id: pipeline.token(FuncId(0)),
            tallies: std::ptr::null_mut(),
        };
        let handle = Box::into_raw(Box::new(Self { public, unread: 0, part, pipeline }));
        // SAFETY: the box was just made, and nothing else refers to it.
        unsafe {
            let worker = (*handle).worker();
            let tallies = worker.slot().map(|_| worker.tallies().as_ptr().cast::<u64>().cast_mut());
            (*handle).public.slot =
                worker.slot().map_or(&raw mut (*handle).unread, AtomicU32::as_ptr);
            (*handle).public.tallies = tallies.unwrap_or_default();
        }
        handle.cast()
    }

    /// # Safety
    ///
    /// `worker` must be null, or come from `publish` and not have been ended.
    unsafe fn of<'a>(worker: *mut stagelight_worker) -> Outcome<&'a Self> {
        // SAFETY: the public part is the first field of a handle.
        required(unsafe { worker.cast::<Self>().as_ref() })
    }

    fn worker(&self) -> &Worker {
        match &self.part {
            Part::Run(run) => run,
            Part::Task(task) => task,
        }
    }

    fn run(&self) -> Outcome<&Run<'static>> {
        required(if let Part::Run(run) = &self.part { Some(run) } else { None })
    }
}

fn func_id(pipeline: &Pipeline, func: i32) -> Outcome<FuncId> {
    required(Some(FuncId(func as u32)).filter(|&func| pipeline.description.row(func).is_some()))
}

/// Registers a pipeline; this takes microseconds, and copies the strings. Pipelines with the same
/// name, funcs and `fingerprint` (a hash of algorithm and schedule, or 0) share one record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_pipeline_create(
    name: stagelight_text,
    fingerprint: u64,
    funcs: *const stagelight_func,
    num_funcs: usize,
    counts: *const stagelight_count,
    num_counts: usize,
    pipeline: Out<'_, *mut stagelight_pipeline>,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller vouches for both arrays.
        let (funcs, counts) = unsafe { (array(funcs, num_funcs)?, array(counts, num_counts)?) };
        let mut builder = Pipeline::builder(name.required()?);
        let pipeline = required(pipeline)?;
        for (id, func) in (0..).zip(funcs) {
            let [element_type, shape, schedule, storage, inputs] =
                [func.element_type, func.shape, func.schedule, func.storage, func.inputs]
                    .map(|text| text.or_empty().into_owned());
            let inputs = Vec::from_iter((!inputs.is_empty()).then_some(inputs));
            let details = FuncDetails {
                element_type,
                shape,
                schedule,
                storage,
                inputs,
                ..FuncDetails::default()
            };
            ensure((STAGELIGHT_ROOT..id).contains(&func.parent))?;
            builder.func(
                FuncSpec::new(func.name.required()?)
                    .inside(FuncId(func.parent as u32))
                    .stack_bytes(func.stack_bytes)
                    .details(details),
            );
        }
        let mut tallies = vec![Vec::new(); counts.len()];
        for count in counts {
            let func = required(
                u32::try_from(count.func).ok().filter(|&func| (func as usize) < funcs.len()),
            )?;
            let each_trip = required(Counters::one(&count.counter.required()?, count.amount))?;
            required(tallies.get_mut(count.tally as usize))?.push((FuncId(func), each_trip));
        }
        for each_trip in tallies {
            builder.tally(each_trip);
        }
        builder.fingerprint(fingerprint);
        pipeline.write(Box::into_raw(Box::new(stagelight_pipeline(builder.build()))));
        Ok(())
    })
}

/// Frees a pipeline. Its figures stay.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_pipeline_destroy(
    pipeline: Option<Box<stagelight_pipeline>>,
) -> stagelight_status {
    guarded(|| required(pipeline).map(drop))
}

/// Gives the value that compiled code stores to a worker's `slot` to enter `func`.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_pipeline_token(
    pipeline: Option<&stagelight_pipeline>,
    func: i32,
    token: Out<'_, u32>,
) -> stagelight_status {
    guarded(|| {
        let pipeline = &required(pipeline)?.0;
        required(token)?.write(pipeline.token(func_id(pipeline, func)?));
        Ok(())
    })
}

/// Tells the profiler how long compiling the pipeline took.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_pipeline_compiled(
    pipeline: Option<&stagelight_pipeline>,
    nanoseconds: u64,
) -> stagelight_status {
    guarded(|| {
        required(pipeline).map(|pipeline| pipeline.0.compiled_in(Duration::from_nanos(nanoseconds)))
    })
}

/// Begins a run on this thread. With profiling off it works, and records nothing.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_run_begin(
    pipeline: Option<&stagelight_pipeline>,
    run: Out<'_, *mut stagelight_worker>,
) -> stagelight_status {
    guarded(|| {
        let pipeline = &required(pipeline)?.0;
        let run = required(run)?;
        run.write(Handle::publish(
            Part::Run(Run::start(pipeline, FuncId::OUTSIDE)),
            pipeline.clone(),
        ));
        Ok(())
    })
}

/// Ends the run's current stage and starts that of `func`, on the clock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_run_stage(
    run: *mut stagelight_worker,
    func: i32,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker.
        let handle = unsafe { Handle::of(run) }?;
        handle.run()?.stage(func_id(&handle.pipeline, func)?);
        Ok(())
    })
}

/// Names the run in the report, if it is among the slowest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_run_tag(
    run: *mut stagelight_worker,
    tag: stagelight_text,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker.
        unsafe { Handle::of(run) }?.run()?.tag(tag.required()?);
        Ok(())
    })
}

/// Says how much work the run has, in any unit. Run times and outliers are then given for each size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_run_size(
    run: *mut stagelight_worker,
    size: u64,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker.
        unsafe { Handle::of(run) }?.run()?.size(size);
        Ok(())
    })
}

/// Ends a run or a task, and frees it. A run that has `failed` is counted apart, with its time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_end(
    worker: *mut stagelight_worker,
    failed: bool,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker, and does not use it again.
        let handle = unsafe { Handle::of(worker).map(|_| Box::from_raw(worker.cast::<Handle>())) }?;
        if let (Part::Run(run), true) = (handle.part, failed) {
            run.fail();
        }
        Ok(())
    })
}

/// Begins a parallel loop. This thread counts as waiting until `stagelight_parallel_end`, except in
/// tasks of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_parallel_begin(
    worker: *mut stagelight_worker,
    tasks: Out<'_, *mut stagelight_tasks>,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker.
        let (handle, out) = (unsafe { Handle::of(worker) }?, required(tasks)?);
        let state = handle.worker().0.as_ref().map(|thread| &thread.slot.state);
        let waiting = state.map(|state| (&state.token, state.current_token()));
        out.write(Box::into_raw(Box::new(stagelight_tasks {
            tasks: handle.worker().tasks(),
            pipeline: handle.pipeline.clone(),
            waiting,
        })));
        handle.worker().enter(FuncId::WAITING);
        Ok(())
    })
}

/// Ends a parallel loop, on the thread that began it, once its tasks have ended.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_parallel_end(
    tasks: Option<Box<stagelight_tasks>>,
) -> stagelight_status {
    guarded(|| {
        required(tasks).map(|tasks| {
            tasks.waiting.into_iter().for_each(|(slot, token)| slot.store(token, Relaxed))
        })
    })
}

/// Counts this thread, which may be any, as working on `func` until `stagelight_end`.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_task_begin(
    tasks: Option<&stagelight_tasks>,
    func: i32,
    task: Out<'_, *mut stagelight_worker>,
) -> stagelight_status {
    guarded(|| {
        let (stagelight_tasks { tasks, pipeline, .. }, task) = (required(tasks)?, required(task)?);
        task.write(Handle::publish(
            Part::Task(tasks.start(func_id(pipeline, func)?)),
            pipeline.clone(),
        ));
        Ok(())
    })
}

/// Counts a new heap buffer of `func`, or with negative `bytes`, the freeing of one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_account(
    worker: *mut stagelight_worker,
    func: i32,
    bytes: i64,
) -> stagelight_status {
    guarded(|| {
        // SAFETY: the caller passes a live worker.
        let handle = unsafe { Handle::of(worker) }?;
        let account = if bytes < 0 { Worker::freed } else { Worker::allocated };
        ensure(func >= 0)?;
        account(handle.worker(), func_id(&handle.pipeline, func)?, bytes.unsigned_abs());
        Ok(())
    })
}
