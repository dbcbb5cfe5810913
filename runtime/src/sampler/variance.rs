//! How much a pipeline's ticks disagree about its funcs' shares, which tells how many more it needs.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::collect::Description;
use crate::profile::Tick;

/// A pipeline whose ticks have this variance, or more, is sampled at the full rate. It is the variance
/// for a func with half of the time, in a stage that keeps one or two threads busy.
const FULL_RATE_VARIANCE: f64 = 0.16;
/// A new pipeline is treated as if it had already had this many ticks with that variance.
const PRESUMED_TICKS: f64 = 8.0;
/// The more rows there are, the likelier it is that one misses its interval. So the rate follows this
/// fraction of all rows' summed variance, if that is more than the worst row's.
const PART_OF_ALL: f64 = 0.2;

#[derive(Debug, Default)]
pub(super) struct ShareVariance {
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

impl ShareVariance {
    pub(super) fn add(&mut self, stage: usize, tick: &Tick<'_>) {
        let in_stage = self.stages.entry(stage).or_default();
        self.all -= in_stage.spread();
        in_stage.ticks += 1.0;
        self.ticks += 1.0;
        for seen in tick.funcs {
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

    /// What the full rate can be divided by, while intervals stay as narrow. This may be infinite.
    pub(super) fn rate_divisor(&self, description: &Description) -> f64 {
        // If every func is a stage, all times are clocked, and ticks only count threads.
        let is_clocked = description.row_of_stage.len() == description.stage_of_row.len();
        let presumed =
            if is_clocked && self.ticks > PRESUMED_TICKS { 0.0 } else { FULL_RATE_VARIANCE };
        let spread = self.worst.max(PART_OF_ALL * self.all);
        let variance = (spread + presumed * PRESUMED_TICKS) / (self.ticks + PRESUMED_TICKS);
        (FULL_RATE_VARIANCE / variance).max(1.0)
    }
}
