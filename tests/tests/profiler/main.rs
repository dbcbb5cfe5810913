//! The runtime, on a fake clock wherever time matters.

mod accesses;
mod advice;
mod attribution;
mod causes;
mod counters;
mod estimates;
mod files;
mod pauses;
mod queue;
mod set_aside;
mod slow_runs;
mod spans;
mod windows;
