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
/// Among many uncertain rows some one is far off, so together they weigh as this part of their sum.
const PART_OF_ALL: f64 = 0.2;

/// How much the ticks of one pipeline disagree about its rows.
#[derive(Debug, Default)]
pub(crate) struct Doubt {
    /// The time that ticks have stood for.
    pub(super) observed: Duration,
    ticks: f64,
    stages: FxHashMap<usize, Stage>,
    /// By stage and row, the sum of the row's fractions of each tick, and of their squares.
    sums: FxHashMap<(usize, usize), (f64, f64)>,
    /// The largest sum of squared differences between a row's fractions and their mean.
    worst: f64,
    /// The same, added up over all rows.
    all: f64,
}

/// One stage's ticks and, over all its rows, their sums of squares and their squared sums.
#[derive(Debug, Default)]
struct Stage {
    ticks: f64,
    squares: f64,
    squared_sums: f64,
}

impl Stage {
    fn spread(&self) -> f64 {
        self.squares - self.squared_sums / self.ticks.max(1.0)
    }
}

impl Doubt {
    pub(super) fn add(&mut self, stage: usize, tick: &Tick<'_>) {
        let in_stage = self.stages.entry(stage).or_default();
        self.all -= in_stage.spread();
        in_stage.ticks += 1.0;
        self.ticks += 1.0;
        for seen in tick.sightings {
            let fraction = seen.wall / tick.runs as f64;
            let (sum, squares) = self.sums.entry((stage, seen.func)).or_default();
            in_stage.squared_sums += (2.0 * *sum + fraction) * fraction;
            in_stage.squares += fraction * fraction;
            *sum += fraction;
            *squares += fraction * fraction;
            self.worst = self.worst.max(*squares - *sum * *sum / in_stage.ticks);
        }
        self.all += in_stage.spread();
    }

    /// How many times fewer ticks than a hard pipeline's give intervals as narrow; it may be infinite.
    pub(super) fn ease(&self, description: &Description) -> f64 {
        // If every func is a stage, the clock tells all but the numbers of threads.
        let is_clocked = description.row_of_stage.len() == description.stage_of_row.len();
        let presumed = if is_clocked && self.ticks > PRESUMED_TICKS { 0.0 } else { HARD };
        let spread = self.worst.max(PART_OF_ALL * self.all);
        let variance = (spread + presumed * PRESUMED_TICKS) / (self.ticks + PRESUMED_TICKS);
        (HARD / variance).max(1.0)
    }
}
