//! What the benchmarks share: paired timing, tables against targets, workloads, and Halide's
//! versions of them, which are called the peer.

pub mod cases;
pub mod conditions;
pub mod further;
pub mod kernels;
pub mod last;
pub mod lessons;
pub mod loaded;
pub mod memory;
pub mod peak;
pub mod peer;
pub mod reductions;
pub mod scenario;
pub mod scoreboard;
pub mod six;
pub mod timing;
mod workload;

pub use workload::{Family, Ours, Workload, widest};
