//! Bounds inference: which points of each func and input are needed, and the checks of a call.

mod interval;
pub(crate) mod plan;
pub(crate) mod regions;

pub(crate) use interval::Intervals;
