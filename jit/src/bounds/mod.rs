//! Bounds inference: which points of each func and input are needed, and the checks of a call.

pub(crate) mod plan;
pub(crate) mod regions;
