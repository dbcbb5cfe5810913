//! The figures as a linked list.

use std::ffi::CString;

use super::{Out, guarded, required, stagelight_status, stagelight_text};
use crate::os::nanos;
use crate::profile::{Causes, FuncKind, FuncStats, PipelineStats};

/// One func's own figures, over all runs. Times are in nanoseconds, and memory in bytes.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_func_stats {
    /// Its share of wall time.
    pub time: u64,
    /// Half the width of the 95% interval around `time`.
    pub time_margin: u64,
    /// Its time summed over threads.
    pub thread_time: u64,
    /// Heap that unfinished runs hold for it.
    pub memory_current: u64,
    /// The most heap that one run held for it.
    pub memory_peak: u64,
    /// The size of all its heap buffers.
    pub memory_total: u64,
    /// The stack that its storage takes.
    pub stack_peak: u64,
    /// Over the denominator, the mean number of working threads.
    pub active_threads_numerator: u64,
    /// 0 without samples.
    pub active_threads_denominator: u64,
    /// Its heap buffers.
    pub num_allocs: u64,
    /// Its name.
    pub name: stagelight_text,
    /// The func that it is inside, or STAGELIGHT_ROOT.
    pub parent: i32,
    /// False for the last four rows: allocating, freeing, waiting, and outside any stage.
    pub is_func: bool,
}

/// In place of a figure that was not measured.
pub const STAGELIGHT_UNKNOWN: i64 = -1;

/// What the threads in a func or a pipeline spent their time on. Each may be STAGELIGHT_UNKNOWN.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_causes {
    /// Time on a processor.
    pub cpu_time: i64,
    /// Time asleep: on a lock, a timer, or input and output.
    pub blocked_time: i64,
    /// Time in which other threads had the cores, or the process was stopped.
    pub core_wait_time: i64,
    /// Page faults.
    pub page_faults: i64,
}

impl From<Causes> for stagelight_causes {
    fn from(causes: Causes) -> Self {
        let figure = |figure: Option<u64>| figure.map_or(STAGELIGHT_UNKNOWN, |known| known as i64);
        Self {
            cpu_time: figure(causes.cpu_time.map(nanos)),
            blocked_time: figure(causes.blocked_time.map(nanos)),
            core_wait_time: figure(causes.core_wait_time.map(nanos)),
            page_faults: figure(causes.page_faults),
        }
    }
}

/// One pipeline's figures, over all runs.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_pipeline_stats {
    /// Wall time. The times of `funcs` add up to it.
    pub time: u64,
    /// Heap that unfinished runs hold.
    pub memory_current: u64,
    /// The most heap that one run held.
    pub memory_peak: u64,
    /// The size of all heap buffers.
    pub memory_total: u64,
    /// Over the denominator, the mean number of working threads.
    pub active_threads_numerator: u64,
    /// 0 without samples.
    pub active_threads_denominator: u64,
    /// Runs that ended well.
    pub runs: u64,
    /// Runs that failed.
    pub failed_runs: u64,
    /// Times that a tick found one of its runs.
    pub samples: u64,
    /// Heap buffers.
    pub num_allocs: u64,
    /// Its name.
    pub name: stagelight_text,
    /// Its rows.
    pub funcs: *const stagelight_func_stats,
    /// How many rows there are.
    pub num_funcs: usize,
    /// The token of func 0.
    pub first_func_id: u32,
    /// The next pipeline, or null.
    pub next: *mut stagelight_pipeline_stats,
    /// The causes of its thread time.
    pub causes: stagelight_causes,
    /// The same for each of `funcs`.
    pub func_causes: *const stagelight_causes,
    /// The wall time of the runs that failed.
    pub failed_time: u64,
    /// Runs that are still going.
    pub unfinished_runs: u64,
    /// Their wall time so far.
    pub unfinished_time: u64,
}

/// A node, with what it points to.
#[repr(C)]
struct Node {
    public: stagelight_pipeline_stats,
    funcs: Vec<stagelight_func_stats>,
    causes: Vec<stagelight_causes>,
    names: Vec<CString>,
}

fn node(stats: &PipelineStats, next: *mut stagelight_pipeline_stats) -> Node {
    let mut names = Vec::new();
    let mut text = |name: &str| {
        stagelight_text(
            names.push_mut(CString::new(name.replace('\0', "\\0")).unwrap_or_default()).as_ptr(),
        )
    };
    let row = |func: &FuncStats| stagelight_func_stats {
        time: nanos(func.time),
        time_margin: nanos(func.time_margin),
        thread_time: nanos(func.thread_time),
        memory_current: func.memory_current,
        memory_peak: func.memory_peak,
        memory_total: func.memory_total,
        stack_peak: func.stack_peak,
        active_threads_numerator: func.active_threads_numerator,
        active_threads_denominator: func.active_threads_denominator,
        num_allocs: func.num_allocs,
        name: text(&func.name),
        parent: func.parent.map_or(super::pipelines::STAGELIGHT_ROOT, |parent| parent as i32),
        is_func: func.kind == FuncKind::Func,
    };
    let funcs: Vec<_> = stats.funcs.iter().map(row).collect();
    let causes: Vec<_> = stats.funcs.iter().map(|func| func.causes.into()).collect();
    let public = stagelight_pipeline_stats {
        time: nanos(stats.time),
        memory_current: stats.memory_current,
        memory_peak: stats.memory_peak,
        memory_total: stats.memory_total,
        active_threads_numerator: stats.active_threads_numerator,
        active_threads_denominator: stats.active_threads_denominator,
        runs: stats.runs,
        failed_runs: stats.failed_runs,
        samples: stats.samples,
        num_allocs: stats.num_allocs,
        name: text(&stats.name),
        funcs: funcs.as_ptr(),
        num_funcs: funcs.len(),
        first_func_id: stats.first_func_id,
        next,
        causes: stats.causes.into(),
        func_causes: causes.as_ptr(),
        failed_time: nanos(stats.failed_time),
        unfinished_runs: stats.unfinished_runs,
        unfinished_time: nanos(stats.unfinished_time),
    };
    Node { public, funcs, causes, names }
}

/// Copies the figures into a list, the costliest pipeline first. `first` is null if nothing has run.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_snapshot(
    first: Out<'_, *mut stagelight_pipeline_stats>,
) -> stagelight_status {
    guarded(|| {
        let link = |next, stats| Box::into_raw(Box::new(node(stats, next))).cast();
        required(first)?
            .write(crate::snapshot().pipelines.iter().rev().fold(std::ptr::null_mut(), link));
        Ok(())
    })
}

/// Frees a whole list.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_snapshot_free(mut first: *mut stagelight_pipeline_stats) {
    while !first.is_null() {
        // SAFETY: each entry is the first field of a node that `stagelight_snapshot` boxed.
        first = unsafe { Box::from_raw(first.cast::<Node>()) }.public.next;
    }
}
