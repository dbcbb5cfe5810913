//! Running compiled code, and serving the calls that it makes back.
//!
//! Memory safety rests on the [`Plan`](crate::bounds::plan::Plan): once a call's arguments have passed
//! its checks, the code stays inside the buffers that they describe.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, PoisonError};

use stagelight::internal::{DefaultFloatMode, SignalMask, units};
use stagelight::{Profiler, Run, Worker};

use super::handoff::Chunks;
use super::scratch::{Accounting, Scratch};
use super::shared::Shared;
use super::threads::Threads;
use super::variant::Variant;
use crate::abi::{FAILED, FrameHeader, Status};
use crate::scalar::{Arith, Scalar};
use crate::{Error, ErrorKind};

/// Why a run stopped early.
pub(super) enum Failure {
    Error(Error),
    /// An extern func panicked with this payload.
    Panic(Box<dyn Any + Send>),
}

/// The limits on a run that the tuner makes.
#[derive(Debug)]
pub(super) struct Watch {
    /// The run stops soon after this is set to 1.
    pub(super) must_stop: AtomicU32,
    /// The most scratch memory for the run's own thread, and for each task.
    pub(super) most_bytes: [u64; 2],
}

/// The watch of a run that has no limits.
pub(super) static UNWATCHED: Watch =
    Watch { must_stop: AtomicU32::new(0), most_bytes: [u64::MAX; 2] };

/// What the profiler is told about a run.
#[derive(Clone, Copy)]
pub(super) struct Label<'a> {
    pub(super) tag: Option<&'a str>,
    pub(super) size: u64,
}

/// What all threads of one run share.
struct Context<'a> {
    shared: &'a Shared,
    variant: &'a Variant,
    words: &'a [i64],
    /// The threads that the call named, if any.
    threads: Option<&'a Threads>,
    watch: &'a Watch,
    first_failure: Mutex<Option<Failure>>,
}

/// One thread's part in a run. Compiled code sees only the header.
#[repr(C)]
struct Frame<'a> {
    header: FrameHeader,
    context: &'a Context<'a>,
    scratch: &'a mut Scratch,
    accounting: Accounting<'a>,
    /// This is `None` inside a parallel loop, because only the pipeline's entry starts stages.
    run: Option<&'a Run<'a>>,
    /// How many buffers of `scratch` belong to frames further out, and the most bytes for its own.
    outer_buffers: usize,
    most_bytes: u64,
}

/// Runs a variant's code.
///
/// # Safety
///
/// `words` must have passed `variant`'s plan, and the buffers that they describe must be borrowed.
#[inline]
pub(super) unsafe fn run(
    shared: &Shared,
    variant: &Variant,
    words: &[i64],
    scratch: &mut Scratch,
    (threads, watch): (Option<&Threads>, &Watch),
    label: Label<'_>,
) -> Result<(), Failure> {
    let context =
        Context { shared, variant, words, threads, watch, first_failure: Mutex::new(None) };
    let mut execute = |run: Option<&Run<'_>>| {
        let mut has_failed = false;
        context.with_frame(scratch, run.map(|run| &**run), (run, watch.most_bytes[0]), |frame| {
            // SAFETY: the plan has passed, and the entry reads nothing but its frame.
            has_failed = unsafe { variant.code.functions[0](frame, std::ptr::null(), 0, 0) } != 0;
        });
        has_failed
    };
    if let Some(rows) = &variant.rows {
        let run = rows.pipeline.start_in(rows.funcs[rows.first]);
        run.size(label.size);
        label.tag.inspect(|tag| run.tag(tag));
        if execute(Some(&run)) {
            run.fail();
        }
    } else {
        execute(None);
    }
    context.first_failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
}

impl Context<'_> {
    /// Lends `work` a frame for compiled code, and afterwards frees the buffers that the code left.
    #[inline]
    fn with_frame(
        &self,
        scratch: &mut Scratch,
        worker: Option<&Worker>,
        (run, most_bytes): (Option<&Run<'_>>, u64),
        work: impl FnOnce(*mut FrameHeader),
    ) {
        let rows = self.variant.rows.as_ref();
        // If profiling was switched off a moment ago, instrumented code still needs somewhere to write.
        let unread_slot = AtomicU32::new(0);
        let mut unread_tallies = Vec::new();
        let profiled = worker.and_then(|worker| Some((worker.slot()?, worker.tallies())));
        let (slot, tallies) = match profiled {
            Some((slot, tallies)) => (slot.as_ptr(), tallies.as_ptr().cast::<u64>().cast_mut()),
            None => {
                rows.inspect(|rows| unread_tallies.resize(rows.tallies, 0));
                (unread_slot.as_ptr(), unread_tallies.as_mut_ptr())
            }
        };
        let header = FrameHeader {
            arguments: self.words.as_ptr(),
            sites: scratch.sites(self.variant.buffer_names.len()),
            slot,
            tallies,
            must_stop: self.watch.must_stop.as_ptr(),
            allocate,
            free,
            start_stage,
            call_extern,
            library,
            parallel,
        };
        let outer_buffers = scratch.live_buffers();
        let accounting = Accounting(worker.zip(rows));
        let mut frame =
            Frame { header, context: self, scratch, accounting, run, outer_buffers, most_bytes };
        work((&raw mut frame).cast());
        frame.scratch.free_all_but(outer_buffers, accounting);
        rows.inspect(|rows| frame.scratch.report_retained(&rows.pipeline));
    }

    /// Lends `work` scratch memory on a helper. The thread may be one of the user's, in any
    /// floating-point mode, so it is put in the default mode meanwhile.
    fn on_helper(&self, signals: Option<&SignalMask>, work: impl FnOnce(&mut Scratch)) {
        let _float_mode = DefaultFloatMode::enter();
        let _signals = signals.map(SignalMask::apply);
        self.shared.with_workspace(|workspace| work(&mut workspace.scratch));
    }

    #[cold]
    fn fail(&self, failure: Failure) -> Status {
        self.first_failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
        FAILED
    }
}

/// # Safety
///
/// `header` must be the pointer that [`Context::with_frame`] lent to the code that is calling.
unsafe fn frame<'a>(header: *mut FrameHeader) -> &'a mut Frame<'a> {
    // SAFETY: the header is the first field of a frame, which nothing else uses during the call.
    unsafe { &mut *header.cast() }
}

unsafe extern "C" fn allocate(header: *mut FrameHeader, buffer: usize, bytes: u64) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { context, scratch, accounting, outer_buffers, most_bytes, .. } =
        unsafe { frame(header) };
    let is_allowed = *most_bytes == u64::MAX
        || scratch.live_bytes(*outer_buffers, buffer).saturating_add(bytes) <= *most_bytes;
    if is_allowed && scratch.allocate(buffer, bytes, &context.shared.owner, *accounting).is_some() {
        return 0;
    }
    context.fail(Failure::Error(ErrorKind::Allocation.of(
        &context.variant.buffer_names[buffer],
        format!("there is no memory for its {}", units::bytes(bytes)),
        "`compute_at` an inner loop, or ask for less at once",
    )))
}

unsafe extern "C" fn free(header: *mut FrameHeader, buffer: usize) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { scratch, accounting, .. } = unsafe { frame(header) };
    scratch.free(buffer, *accounting);
    0
}

extern "C" fn library(_: *mut FrameHeader, selector: usize, a: u64, b: u64, c: u64) -> u32 {
    let (op, ty) = Arith::LIBRARY[selector / 2];
    let result = op.apply(ty, &[a, b, c].map(|word| Scalar { ty, word }));
    (result.word >> (32 * (selector % 2))) as u32
}

unsafe extern "C" fn start_stage(header: *mut FrameHeader, row: usize) -> Status {
    // SAFETY: compiled code passes its own frame.
    let Frame { context, run, .. } = unsafe { frame(header) };
    run.zip(context.variant.rows.as_ref()).inspect(|(run, rows)| run.stage(rows.funcs[row]));
    0
}

unsafe extern "C" fn call_extern(
    header: *mut FrameHeader,
    func: usize,
    buffers: *const i64,
) -> Status {
    // SAFETY: compiled code passes its own frame.
    let context = unsafe { frame(header) }.context;
    let Some(stage) = &context.variant.externs[func] else { return 0 };
    // SAFETY: the code wrote a buffer for each source and then the output. The sources' points have
    // been computed, and nothing else touches the output's until the call returns.
    let call = || unsafe { stage.call(buffers) };
    // A panic cannot unwind through compiled code, so it is kept, and resumed once that has returned.
    let outcome = catch_unwind(AssertUnwindSafe(call));
    // The closure may have changed the mode.
    DefaultFloatMode::restore();
    match outcome {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => context.fail(Failure::Error(error)),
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
    let Frame { context, scratch, accounting, .. } = unsafe { frame(header) };
    let context = *context;
    let variant = context.variant;
    let body = variant.code.functions[function];
    // Unlike a pointer, an address can be shared with other threads.
    let captured = captured.expose_provenance();
    let run_chunks = |scratch: &mut Scratch, worker: Option<&Worker>, chunks: &mut Chunks<'_>| {
        context.with_frame(scratch, worker, (None, context.watch.most_bytes[1]), |frame| {
            let captured = std::ptr::with_exposed_provenance(captured);
            while let Some((first, last)) = chunks.next() {
                // SAFETY: the captured words and buffers outlive the loop. Iterations write different
                // points, except where a loop's last block is shifted back over the one before. Both
                // store equal values there, and nothing reads them meanwhile.
                if unsafe { body(frame, captured, first, last) } != 0 {
                    chunks.abandon();
                }
            }
        });
    };
    let threads = context.threads.unwrap_or_else(|| Threads::global());
    let history = &variant.loop_histories[function];
    // Our helpers block signals, and a process that an extern func starts would inherit that.
    let signals = (variant.has_externs && threads.has_own_helpers()).then(SignalMask::current);
    let signals = signals.as_ref();
    let is_complete = match accounting.0 {
        Some((worker, rows)) => worker.parallel(|tasks| {
            let run_task = |scratch: &mut Scratch, chunks: &mut Chunks<'_>| {
                run_chunks(scratch, Some(&tasks.start(rows.funcs[row])), chunks)
            };
            let help = |chunks: &mut Chunks<'_>| {
                context.on_helper(signals, |scratch| run_task(scratch, chunks));
            };
            threads.run((first, last), history, |chunks| run_task(scratch, chunks), &help)
        }),
        None => {
            // Extern funcs may start spans and runs, which belong to the caller's profiler.
            let profiler = variant.has_externs.then(Profiler::current);
            let help = |chunks: &mut Chunks<'_>| {
                let _current = profiler.as_ref().map(Profiler::make_current);
                context.on_helper(signals, |scratch| run_chunks(scratch, None, chunks));
            };
            threads.run((first, last), history, |chunks| run_chunks(scratch, None, chunks), &help)
        }
    };
    Status::from(!is_complete)
}
