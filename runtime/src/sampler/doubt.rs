//! How badly a pipeline needs more ticks.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::pipeline::Description;
use crate::profile::Tick;

/// The variance that one tick leaves in the share of a func that has half of the time, in a stage
/// that keeps one or two threads busy. A pipeline this hard, or harder, gets the full rate.
const HARD: f64 = 0.16;
/// A new pipeline counts as hard for this many ticks.
const PRESUMED_TICKS: f64 = 8.0;

/// How much the ticks of one pipeline disagree about its least certain row.
#[derive(Debug, Default)]
pub(crate) struct Doubt {
    /// The time that ticks have stood for.
    pub(super) observed: Duration,
    ticks: f64,
    ticks_by_stage: FxHashMap<usize, f64>,
    /// By stage and row, the sum of the row's fractions of each tick, and of their squares.
    sums: FxHashMap<(usize, usize), (f64, f64)>,
    /// The largest sum of squared differences between a row's fractions and their mean.
    worst: f64,
}

impl Doubt {
    pub(super) fn add(&mut self, stage: usize, tick: &Tick<'_>) {
        let in_stage = self.ticks_by_stage.entry(stage).or_default();
        *in_stage += 1.0;
        self.ticks += 1.0;
        for seen in tick.sightings {
            let fraction = seen.wall / tick.runs as f64;
            let (sum, squares) = self.sums.entry((stage, seen.func)).or_default();
            *sum += fraction;
            *squares += fraction * fraction;
            self.worst = self.worst.max(*squares - *sum * *sum / *in_stage);
        }
    }

    /// How many times fewer ticks than a hard pipeline's give intervals as narrow; it may be infinite.
    pub(super) fn ease(&self, description: &Description) -> f64 {
        // If every func is a stage, the clock tells all but the numbers of threads.
        let is_clocked = description.row_of_stage.len() == description.stage_of_row.len();
        let presumed = if is_clocked && self.ticks > PRESUMED_TICKS { 0.0 } else { HARD };
        let variance = (self.worst + presumed * PRESUMED_TICKS) / (self.ticks + PRESUMED_TICKS);
        (HARD / variance).max(1.0)
    }
}
