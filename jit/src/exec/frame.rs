//! Running compiled code, and serving the calls that it makes back.
//!
//! Memory safety rests on the [`Plan`](crate::bounds::plan::Plan): once its checks have passed for these
//! words, the code stays inside the buffers that they describe.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use stagelight::{Profiler, Run, Worker};

use super::extern_stage::{ExternStage, Kind};
use super::scratch::{Billing, Scratch};
use super::shared::Shared;
use super::threads::{Chunks, Threads};
use super::variant::Variant;
use crate::abi::{FAILED, FrameHeader, Status};
use crate::buffer::Raw;
use crate::error::extern_failed;
use crate::{Dim, Error, ErrorKind, ExternCall, Shape};

pub(super) enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

/// What all threads of one run share.
struct Context<'a> {
    shared: &'a Shared,
    variant: &'a Variant,
    words: &'a [i64],
    threads: &'a Threads,
    /// The first failure.
    failure: Mutex<Option<Failure>>,
}

/// One thread's part in a run. Compiled code sees only the header.
#[repr(C)]
struct Frame<'a> {
    header: FrameHeader,
    context: &'a Context<'a>,
    scratch: &'a mut Scratch,
    worker: Option<&'a Worker>,
    billing: Billing<'a>,
    /// Only the pipeline's entry starts stages.
    run: Option<&'a Run<'a>>,
}

/// # Safety
///
/// `words` must have passed `variant`'s plan, and their buffers must be borrowed.
#[inline]
pub(super) unsafe fn run(
    shared: &Shared,
    variant: &Variant,
    words: &[i64],
    scratch: &mut Scratch,
    threads: &Threads,
    tag: Option<&str>,
) -> Result<(), Failure> {
    let context = Context { shared, variant, words, threads, failure: Mutex::new(None) };
    let mut execute = |run: Option<&Run<'_>>| {
        let mut has_failed = false;
        context.enter(scratch, run.map(|run| &**run), run, |frame| {
            // SAFETY: the plan has passed, and the entry reads nothing but its frame.
            has_failed = unsafe { variant.code.functions[0](frame, std::ptr::null(), 0, 0) } != 0;
        });
        has_failed
    };
    if let Some(rows) = &variant.rows {
        let run = rows.pipeline.start_in(rows.funcs[rows.first]);
        tag.inspect(|tag| run.tag(tag));
        if execute(Some(&run)) {
            run.fail();
        }
    } else {
        execute(None);
    }
    context.failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
}

impl Context<'_> {
    /// Lends `work` a frame, and afterwards gives back the memory that its code took.
    #[inline]
    fn enter(
        &self,
        scratch: &mut Scratch,
        worker: Option<&Worker>,
        run: Option<&Run<'_>>,
        work: impl FnOnce(*mut FrameHeader),
    ) {
        // If profiling was switched off a moment ago, instrumented code still needs somewhere to write.
        let (unread_slot, mut unread_tallies) = (AtomicU32::new(0), Vec::new());
        let (slot, tallies) = match worker
            .and_then(|worker| Some((worker.slot()?, worker.tallies())))
        {
            Some((slot, tallies)) => (slot.as_ptr(), tallies.as_ptr().cast::<u64>().cast_mut()),
            None => {
                self.variant.rows.iter().for_each(|rows| unread_tallies.resize(rows.tallies, 0));
                (unread_slot.as_ptr(), unread_tallies.as_mut_ptr())
            }
        };
        let (arguments, sites, kept) =
            (self.words.as_ptr(), scratch.sites(self.variant.buffers.len()), scratch.held());
        let header = FrameHeader {
            arguments,
            sites,
            slot,
            tallies,
            allocate,
            free,
            start_stage,
            call_extern,
            parallel,
        };
        let billing = worker.zip(self.variant.rows.as_ref().map(|rows| &rows.buffers[..]));
        let mut frame = Frame { header, context: self, scratch, worker, billing, run };
        work((&raw mut frame).cast());
        frame.scratch.give_back_since(kept, billing);
        self.variant.rows.iter().for_each(|rows| frame.scratch.report_retained(&rows.pipeline));
    }

    #[cold]
    fn fail(&self, failure: Failure) -> Status {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
        FAILED
    }
}

/// # Safety
///
/// `header` must be the pointer that [`Context::enter`] lent to the compiled code that is calling.
unsafe fn frame<'a>(header: *mut FrameHeader) -> &'a mut Frame<'a> {
    // SAFETY: the header is the first field of a frame, which nothing else uses during the call.
    unsafe { &mut *header.cast() }
}

unsafe extern "C" fn allocate(header: *mut FrameHeader, buffer: usize, bytes: u64) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { context, scratch, billing, .. } = unsafe { frame(header) };
    if scratch.take(buffer, bytes, *billing) {
        return 0;
    }
    let cause = format!("there is no memory for its {}", stagelight::internal::units::bytes(bytes));
    context.fail(Failure::Error(ErrorKind::Allocation.of(
        &context.variant.buffers[buffer],
        cause,
        "`compute_at` an inner loop, or ask for less at once",
    )))
}

unsafe extern "C" fn free(header: *mut FrameHeader, buffer: usize) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { scratch, billing, .. } = unsafe { frame(header) };
    scratch.give_back(buffer, *billing);
    0
}

unsafe extern "C" fn start_stage(header: *mut FrameHeader, row: usize) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { context, run, .. } = unsafe { frame(header) };
    run.zip(context.variant.rows.as_ref()).inspect(|(run, rows)| run.stage(rows.funcs[row]));
    0
}

/// Reads an address and each dimension's first coordinate, extent and stride, and moves past them.
///
/// # Safety
///
/// Those must describe a buffer of this `kind`, for which [`Raw`]'s invariant holds.
#[inline(always)]
unsafe fn next_buffer(words: &mut *const i64, (ty, dimensions): Kind, writable: bool) -> Raw {
    // SAFETY: the caller vouches for the words and the buffer.
    unsafe {
        let first = std::ptr::with_exposed_provenance_mut(**words as usize);
        let dims = std::slice::from_raw_parts(words.add(1).cast::<[i64; 3]>(), dimensions);
        *words = words.add(1 + 3 * dimensions);
        let dims = dims.iter().map(|&[min, extent, stride]| Dim {
            min: min as i32,
            extent: extent as usize,
            stride: stride as isize,
        });
        Raw::new(first, Shape::new(dims), ty, writable)
    }
}

unsafe extern "C" fn call_extern(
    header: *mut FrameHeader,
    func: usize,
    mut buffers: *const i64,
) -> Status {
    // SAFETY: compiled code passes its own frame.
    let context = unsafe { frame(header) }.context;
    let Some(ExternStage { name, closure, sources: kinds, output }) =
        &context.variant.externs[func]
    else {
        return 0;
    };
    let mut sources = SmallVec::<[Raw; 2]>::new();
    // SAFETY: the code wrote a buffer for each source and then the output. A source's points have
    // been computed, and nothing else touches the output's until the call returns.
    let output = unsafe {
        for &kind in kinds {
            sources.push(next_buffer(&mut buffers, kind, false));
        }
        next_buffer(&mut buffers, *output, true)
    };
    // A panic cannot unwind through compiled code, so it is carried round to the caller.
    match catch_unwind(AssertUnwindSafe(|| {
        closure(&ExternCall { name, sources: &sources }, output)
    })) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => context.fail(Failure::Error(extern_failed(name, error))),
        Err(panic) => context.fail(Failure::Panic(panic)),
    }
}

unsafe extern "C" fn parallel(
    header: *mut FrameHeader,
    function: usize,
    row: usize,
    captured: *const i64,
    first: i64,
    last: i64,
) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { context, scratch, worker, .. } = unsafe { frame(header) };
    let (context, captured) = (*context, captured.expose_provenance());
    let share = |scratch: &mut Scratch, worker: Option<&Worker>, chunks: &mut Chunks<'_>| {
        context.enter(scratch, worker, None, |frame| {
            while let Some((first, last)) = chunks.next() {
                // SAFETY: the captured words and buffers outlive the loop. Its iterations write apart, except
                // where two blocks overlap. Both store equal values there, which nothing reads meanwhile.
                if unsafe {
                    context.variant.code.functions[function](
                        frame,
                        std::ptr::with_exposed_provenance(captured),
                        first,
                        last,
                    )
                } != 0
                {
                    chunks.abandon();
                }
            }
        });
    };
    let history = &context.variant.histories[function];
    let completed = match worker.zip(context.variant.rows.as_ref()) {
        Some((worker, rows)) => worker.parallel(|tasks| {
            let share = |scratch: &mut Scratch, chunks: &mut Chunks<'_>| {
                share(scratch, Some(&tasks.start(rows.funcs[row])), chunks)
            };
            context.threads.run(
                (first, last),
                history,
                |chunks| share(scratch, chunks),
                &|chunks| context.shared.with_workspace(|own| share(&mut own.scratch, chunks)),
            )
        }),
        None => {
            // Extern funcs may start spans and runs, which belong to the caller's profiler.
            let profiler = context.variant.has_externs.then(Profiler::current);
            context.threads.run(
                (first, last),
                history,
                |chunks| share(scratch, None, chunks),
                &|chunks| {
                    let _current = profiler.as_ref().map(Profiler::make_current);
                    context.shared.with_workspace(|own| share(&mut own.scratch, None, chunks));
                },
            )
        }
    };
    Status::from(!completed)
}
