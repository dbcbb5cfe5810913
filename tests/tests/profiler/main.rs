//! The runtime, on a fake clock wherever time matters.

mod accesses;
mod advice;
mod attribution;
mod counters;
mod files;
mod queue;
mod spans;
mod windows;
