// Stagelight: a sampling profiler for pipelines. Licensed under MIT OR Apache-2.0.
//
// Generated from runtime/src/capi; do not edit. Any thread may call any function, unless it says
// otherwise. A null pointer or a bad id is an error, and nothing unwinds out of the library.

#ifndef STAGELIGHT_H
#define STAGELIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The parent of a func at the root of its pipeline: a stage.
#define STAGELIGHT_ROOT -1

// In place of a func: getting memory from the allocator.
#define STAGELIGHT_ALLOCATING -1

// In place of a func: giving memory back.
#define STAGELIGHT_FREEING -2

// In place of a func: waiting for other threads.
#define STAGELIGHT_WAITING -3

// In place of a func: part of the run, but of no stage.
#define STAGELIGHT_OUTSIDE -4

// How many events may be unreleased at once.
#define STAGELIGHT_MAX_EVENTS (1 << 20)

// When the job was added to the queue.
#define STAGELIGHT_TIME_QUEUED 0

// When earlier jobs, and the events that it waits for, had ended.
#define STAGELIGHT_TIME_SUBMIT 1

// When it began to run.
#define STAGELIGHT_TIME_START 2

// When it returned.
#define STAGELIGHT_TIME_END 3

// When its event completed.
#define STAGELIGHT_TIME_COMPLETE 4

// In place of a figure that was not measured.
#define STAGELIGHT_UNKNOWN -1

// What a function returns.
typedef enum stagelight_status {
  // It worked.
  STAGELIGHT_OK = 0,
  // An argument is null, too small, or not one of the allowed values.
  STAGELIGHT_INVALID_VALUE = -1,
  // The event is unknown, or has been released.
  STAGELIGHT_INVALID_EVENT = -2,
  // The queue is not profiled, the job is unfinished or failed, or it is a user event.
  STAGELIGHT_NOT_AVAILABLE = -3,
  // A thread cannot be started, or too many events have not been released.
  STAGELIGHT_OUT_OF_RESOURCES = -4,
  // The job failed, or an event that it waited for did.
  STAGELIGHT_JOB_FAILED = -5,
  // A file cannot be written.
  STAGELIGHT_IO_ERROR = -6,
  // A fault in this library.
  STAGELIGHT_INTERNAL_ERROR = -7,
} stagelight_status;

// A set of funcs that run together.
typedef struct stagelight_pipeline stagelight_pipeline;

// Runs jobs in order, on a thread of its own.
typedef struct stagelight_queue stagelight_queue;

// Lets other threads join a run.
typedef struct stagelight_tasks stagelight_tasks;

// A string that C code passed.
typedef const char *stagelight_text;

// One func of a pipeline. Its id is its place in the array. Only `name` and `parent` are needed;
// the rest may be 0.
typedef struct stagelight_func {
  // Its name.
  stagelight_text name;
  // An earlier func in whose loops it is computed, or STAGELIGHT_ROOT.
  int32_t parent;
  // The stack that its storage takes.
  uint64_t stack_bytes;
  // For reports: its type.
  stagelight_text element_type;
  // Its dimensions.
  stagelight_text shape;
  // Its schedule.
  stagelight_text schedule;
  // Where its values are kept.
  stagelight_text storage;
  // What it reads.
  stagelight_text inputs;
} stagelight_func;

// Says that each trip counted in `tally` adds `amount` to a counter of `func`.
typedef struct stagelight_count {
  // An index into a worker's `tallies`, below the number of counts.
  uint32_t tally;
  // The func.
  int32_t func;
  // A counter as the profile file names it, such as "points_computed" or "bytes_loaded".
  stagelight_text counter;
  // How much each trip adds.
  uint64_t amount;
} stagelight_count;

// Where a function puts its result.
typedef struct stagelight_pipeline **Out_____stagelight_pipeline;

// Where a function puts its result.
typedef uint32_t *Out_u32;

// One thread's part in a run: the run itself, or a task. Use it on that thread only.
typedef struct stagelight_worker {
  // Where to store `first_func_id + func`, with a plain 32-bit store. It is never null.
  uint32_t *slot;
  // The token of func 0. It depends only on what the pipeline was created with.
  uint32_t first_func_id;
  // This thread's trip counts, to add to. Null with profiling off.
  uint64_t *tallies;
} stagelight_worker;

// Where a function puts its result.
typedef struct stagelight_worker **Out_____stagelight_worker;

// Where a function puts its result.
typedef struct stagelight_tasks **Out_____stagelight_tasks;

// Where a function puts its result.
typedef struct stagelight_queue **Out_____stagelight_queue;

// A job, or something that the program ends itself. It is never 0.
typedef uint64_t stagelight_event;

// Where a function puts its result.
typedef stagelight_event *Out_stagelight_event;

// Where a function puts its result.
typedef size_t *Out_usize;

// One func's own figures, over all runs. Times are in nanoseconds, and memory in bytes.
typedef struct stagelight_func_stats {
  // Its share of wall time.
  uint64_t time;
  // Half the width of the 95% interval around `time`.
  uint64_t time_margin;
  // Its time summed over threads.
  uint64_t thread_time;
  // Heap that unfinished runs hold for it.
  uint64_t memory_current;
  // The most heap that one run held for it.
  uint64_t memory_peak;
  // The size of all its heap buffers.
  uint64_t memory_total;
  // The stack that its storage takes.
  uint64_t stack_peak;
  // Over the denominator, the mean number of working threads.
  uint64_t active_threads_numerator;
  // 0 without samples.
  uint64_t active_threads_denominator;
  // Its heap buffers.
  uint64_t num_allocs;
  // Its name.
  stagelight_text name;
  // The func that it is inside, or STAGELIGHT_ROOT.
  int32_t parent;
  // False for the last four rows: allocating, freeing, waiting, and outside any stage.
  bool is_func;
} stagelight_func_stats;

// What the threads in a func or a pipeline spent their time on. Each may be STAGELIGHT_UNKNOWN.
typedef struct stagelight_causes {
  // Time on a processor.
  int64_t cpu_time;
  // Time asleep: on a lock, a timer, or input and output.
  int64_t blocked_time;
  // Time in which other threads had the cores, or the process was stopped.
  int64_t core_wait_time;
  // Page faults.
  int64_t page_faults;
} stagelight_causes;

// One pipeline's figures, over all runs.
typedef struct stagelight_pipeline_stats {
  // Wall time. The times of `funcs` add up to it.
  uint64_t time;
  // Heap that unfinished runs hold.
  uint64_t memory_current;
  // The most heap that one run held.
  uint64_t memory_peak;
  // The size of all heap buffers.
  uint64_t memory_total;
  // Over the denominator, the mean number of working threads.
  uint64_t active_threads_numerator;
  // 0 without samples.
  uint64_t active_threads_denominator;
  // Runs that ended well.
  uint64_t runs;
  // Runs that failed.
  uint64_t failed_runs;
  // Times that a tick found one of its runs.
  uint64_t samples;
  // Heap buffers.
  uint64_t num_allocs;
  // Its name.
  stagelight_text name;
  // Its rows.
  const struct stagelight_func_stats *funcs;
  // How many rows there are.
  size_t num_funcs;
  // The token of func 0.
  uint32_t first_func_id;
  // The next pipeline, or null.
  struct stagelight_pipeline_stats *next;
  // The causes of its thread time.
  struct stagelight_causes causes;
  // The same for each of `funcs`.
  const struct stagelight_causes *func_causes;
  // The wall time of the runs that failed.
  uint64_t failed_time;
  // Runs that are still going.
  uint64_t unfinished_runs;
  // Their wall time so far.
  uint64_t unfinished_time;
} stagelight_pipeline_stats;

// Where a function puts its result.
typedef struct stagelight_pipeline_stats **Out_____stagelight_pipeline_stats;

// The name and category of spans. Labels last as long as the library.
typedef struct stagelight_label {
  // While this points to 0, spans do nothing.
  const uint32_t *is_recording;
} stagelight_label;

// Where a function puts its result.
typedef const struct stagelight_label **Out______stagelight_label;

// An open span. End it on the thread that began it.
typedef struct stagelight_span {
  // Null if nothing is being recorded.
  const void *recorder;
  // For the library.
  uint64_t id;
} stagelight_span;

// Where a function puts its result.
typedef struct stagelight_span *Out_stagelight_span;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Turns profiling on or off, whatever STAGELIGHT says.
enum stagelight_status stagelight_enable(bool enabled);

// Turns the timeline of spans on or off, whatever STAGELIGHT_SPANS says.
enum stagelight_status stagelight_keep_timeline(bool kept);

// Whether profiling is on. A JIT emits token stores only if it is.
bool stagelight_is_enabled(void);

// Clears the figures. Runs that have already begun will not be counted.
enum stagelight_status stagelight_reset(void);

// Stops the library's threads, and writes the report and the file that exit would. Call it before
// unloading the library. A second call does nothing, and a later run starts sampling again.
enum stagelight_status stagelight_shutdown(void);

// Writes the text report to the file `path`, or to standard error if that is null.
enum stagelight_status stagelight_report(stagelight_text path);

// Saves the profile as JSON.
enum stagelight_status stagelight_save(stagelight_text path);

// If STAGELIGHT_PERF_MAP is on, tells `perf` that the `size` bytes at `code` are the function `name`.
enum stagelight_status stagelight_name_code(const void *code,
                                            size_t size,
                                            stagelight_text name);

// Registers a pipeline; this takes microseconds, and copies the strings. Pipelines with the same
// name, funcs and `fingerprint` (a hash of algorithm and schedule, or 0) share one record.
enum stagelight_status stagelight_pipeline_create(stagelight_text name,
                                                  uint64_t fingerprint,
                                                  const struct stagelight_func *funcs,
                                                  size_t num_funcs,
                                                  const struct stagelight_count *counts,
                                                  size_t num_counts,
                                                  Out_____stagelight_pipeline pipeline);

// Frees a pipeline. Its figures stay.
enum stagelight_status stagelight_pipeline_destroy(struct stagelight_pipeline *pipeline);

// Gives the value that compiled code stores to a worker's `slot` to enter `func`.
enum stagelight_status stagelight_pipeline_token(const struct stagelight_pipeline *pipeline,
                                                 int32_t func,
                                                 Out_u32 token);

// Tells the profiler how long compiling the pipeline took.
enum stagelight_status stagelight_pipeline_compiled(const struct stagelight_pipeline *pipeline,
                                                    uint64_t nanoseconds);

// Begins a run on this thread. With profiling off it works, and records nothing.
enum stagelight_status stagelight_run_begin(const struct stagelight_pipeline *pipeline,
                                            Out_____stagelight_worker run);

// Ends the run's current stage and starts that of `func`, on the clock.
enum stagelight_status stagelight_run_stage(struct stagelight_worker *run, int32_t func);

// Names the run in the report, if it is among the slowest.
enum stagelight_status stagelight_run_tag(struct stagelight_worker *run, stagelight_text tag);

// Says how much work the run has, in any unit. Run times and outliers are then given for each size.
enum stagelight_status stagelight_run_size(struct stagelight_worker *run, uint64_t size);

// Ends a run or a task, and frees it. A run that has `failed` is counted apart, with its time.
enum stagelight_status stagelight_end(struct stagelight_worker *worker, bool failed);

// Begins a parallel loop. This thread counts as waiting until `stagelight_parallel_end`, except in
// tasks of its own.
enum stagelight_status stagelight_parallel_begin(struct stagelight_worker *worker,
                                                 Out_____stagelight_tasks tasks);

// Ends a parallel loop, on the thread that began it, once its tasks have ended.
enum stagelight_status stagelight_parallel_end(struct stagelight_tasks *tasks);

// Counts this thread, which may be any, as working on `func` until `stagelight_end`.
enum stagelight_status stagelight_task_begin(const struct stagelight_tasks *tasks,
                                             int32_t func,
                                             Out_____stagelight_worker task);

// Counts a new heap buffer of `func`, or with negative `bytes`, the freeing of one.
enum stagelight_status stagelight_account(struct stagelight_worker *worker,
                                          int32_t func,
                                          int64_t bytes);

// Creates a queue. If it is `profiled`, its events have timestamps.
enum stagelight_status stagelight_queue_create(bool profiled, Out_____stagelight_queue queue);

// Finishes a queue's jobs and frees it. Their events stay valid.
enum stagelight_status stagelight_queue_destroy(struct stagelight_queue *queue);

// Waits for every job added so far.
enum stagelight_status stagelight_queue_finish(const struct stagelight_queue *queue);

// Adds the job `job(data)`, to run once the events in `after` have completed. It returns 0 for
// success. `event` may be null; if not, release the event when done with it.
enum stagelight_status stagelight_enqueue(const struct stagelight_queue *queue,
                                          stagelight_text name,
                                          int32_t (*job)(void *data),
                                          void *data,
                                          const stagelight_event *after,
                                          size_t num_after,
                                          Out_stagelight_event event);

// Creates an event that holds jobs back until `stagelight_user_event_end`.
enum stagelight_status stagelight_user_event_create(Out_stagelight_event event);

// Completes a user event or, if it `failed`, fails the jobs that wait for it.
enum stagelight_status stagelight_user_event_end(stagelight_event event, bool failed);

// Waits until an event has ended.
enum stagelight_status stagelight_event_wait(stagelight_event event);

// Forgets an event. A job goes on, and a user event that has not ended fails.
enum stagelight_status stagelight_event_release(stagelight_event event);

// Asks for one of the STAGELIGHT_TIME_ stamps of a completed job, in nanoseconds, as a `uint64_t`.
// `size` is the room at `value`. Either of `value` and `size_returned` may be null.
enum stagelight_status stagelight_event_time(stagelight_event event,
                                             uint32_t which,
                                             size_t size,
                                             void *value,
                                             Out_usize size_returned);

// The smallest step of the clock behind timestamps and spans, in nanoseconds.
uint64_t stagelight_clock_resolution(void);

// Copies the figures into a list, the costliest pipeline first. `first` is null if nothing has run.
enum stagelight_status stagelight_snapshot(Out_____stagelight_pipeline_stats first);

// Frees a whole list.
void stagelight_snapshot_free(struct stagelight_pipeline_stats *first);

// Gives the label for `name` and `category`, which may be null. Keep it, to begin spans quickly.
enum stagelight_status stagelight_label_get(stagelight_text name,
                                            stagelight_text category,
                                            Out______stagelight_label label);

// As `stagelight_span_begin`, but always a call.
enum stagelight_status stagelight_span_open(const struct stagelight_label *label,
                                            Out_stagelight_span span);

// As `stagelight_span_end`, but always a call.
enum stagelight_status stagelight_span_close(struct stagelight_span *span);

// Attaches a figure of your own to an open span. `unit` may be null.
enum stagelight_status stagelight_span_measure(const struct stagelight_span *span,
                                               stagelight_text name,
                                               double value,
                                               stagelight_text unit);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* STAGELIGHT_H */

#ifndef STAGELIGHT_INLINE_H
#define STAGELIGHT_INLINE_H

// Bills this thread's time to `func` from now on: one store. `worker` must not be null.
static inline void stagelight_enter(const stagelight_worker *worker, int32_t func) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  __atomic_store_n(worker->slot, worker->first_func_id + (uint32_t)func, __ATOMIC_RELAXED);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// Begins a span, nested in this thread's open ones. With profiling off this makes no call.
static inline stagelight_status stagelight_span_begin(const stagelight_label *label,
                                                      stagelight_span *span) {
  if (label && span && !__atomic_load_n(label->is_recording, __ATOMIC_RELAXED)) {
    span->recorder = NULL;
    return STAGELIGHT_OK;
  }
  return stagelight_span_open(label, span);
}

// Ends a span. Ending it again does nothing.
static inline stagelight_status stagelight_span_end(stagelight_span *span) {
  return span && !span->recorder ? STAGELIGHT_OK : stagelight_span_close(span);
}

#endif  // STAGELIGHT_INLINE_H
