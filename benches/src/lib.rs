//! What the benchmarks share: paired timing, tables against targets, workloads, and the peer.

pub mod cases;
pub mod conditions;
pub mod held_out;
pub mod lessons;
pub mod memory;
pub mod peer;
pub mod scenario;
pub mod scoreboard;
pub mod timing;
mod workload;

pub use workload::{Ours, Workload};
