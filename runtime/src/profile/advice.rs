//! Things to try, as reports show them. `rules.rs` finds them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::nanos;

/// A kind of advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rule {
    /// Most points are computed one at a time.
    Scalar,
    /// A func is computed in pieces too small to fill a vector.
    ShortLoops,
    /// A matrix product loads both operands for every multiplication.
    NoRegisterTile,
    /// The pipeline is compiled again and again, which takes longer than running it.
    Compiling,
    /// Threads are idle because they wait for a core. No schedule can help.
    BusyMachine,
    /// Vectors fill only part of a register.
    NarrowVectors,
    /// Most vectors are loaded or stored a lane at a time.
    Gathers,
    /// Points are computed several times over.
    Recompute,
    /// A stage is serial while others are parallel.
    Serial,
    /// A parallel loop has fewer tasks than there are cores.
    FewTasks,
    /// Threads run out of tasks at different times.
    UnevenTasks,
    /// Parallel loops or their tasks are too short.
    TooFine,
    /// Allocating and freeing take a large share.
    Allocation,
    /// An expensive func is inlined many times.
    Inlining,
    /// A hand-written parallel loop spends much of its time outside its tasks.
    Waiting,
    /// There are too few samples to tell.
    FewSamples,
}

/// Something to try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// Which rule gave it.
    pub rule: Rule,
    /// The name of the func to change.
    pub func: String,
    /// The other funcs that the same rule has found, which need the like change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub like_funcs: Vec<String>,
    /// A rough estimate of the wall time that could be saved, over all runs, once the advice above it has
    /// been followed.
    #[serde(rename = "at_stake_ns", with = "nanos")]
    pub at_stake: Duration,
    /// What was seen.
    pub evidence: String,
    /// What to do.
    pub suggestion: String,
}

/// How to mend what a rule may find in one func. A JIT that knows the schedule gives these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remedy {
    /// The rule.
    pub rule: Rule,
    /// The name of the func to change: the func itself, or one that is inlined into it.
    pub func: String,
    /// What to do.
    pub steps: String,
}
