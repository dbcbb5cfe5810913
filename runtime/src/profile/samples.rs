//! The sampler's raw sums for one stage, and the estimates that they give.
//!
//! At a tick of weight `w`, the stage has `m` runs in it, and a func has a value `x`: its fraction
//! of those runs' wall time, or its number of threads. The estimate is `Σwx / Σwm`. Its variance is
//! `Σw²(x − estimate·m)² / (Σwm)²`, taken over ticks because the threads seen at one tick are not
//! independent. Expanding the square gives the sums below, all of which merge by addition.
//!
//! Each run takes its own part of those sums, so that one that fails can be kept apart.
//!
//! A gap, which is time that a late tick has missed, adds its length to `Σwx` as a tick would. It adds to
//! the squared sums only as far as it is in doubt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::causes::CauseSums;
use super::ratio;

/// The normal quantile for a two-sided 95% interval, squared.
const Z_SQUARED: f64 = 1.96 * 1.96;
/// The weights of a stage's ticks add up to its clocked time, but for chance. If they fall short by
/// more than this many standard deviations, the sampler has missed something.
const SHORTFALL_BY_CHANCE: f64 = 3.0;

/// How much of one func a tick saw.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FuncSample {
    pub(crate) func: usize,
    pub(crate) wall: f64,
    pub(crate) threads: f64,
    pub(crate) causes: CauseSums,
}

/// Time that one run spent in a stage while the sampler could not run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gap {
    pub(crate) time: Duration,
    /// The chance that the funcs that it is given to are no better than a random sample.
    pub(crate) doubt: f64,
    /// The fraction of it in which threads ran on unwatched.
    pub(crate) unseen: f64,
    /// The time for which the sample may be biased, and not only random, as a multiple of the gap's.
    pub(crate) suspect: f64,
}

/// One look at a stage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick<'a> {
    pub(crate) weight: Duration,
    /// How many runs were in the stage.
    pub(crate) runs: usize,
    /// Over all of them, one for each func.
    pub(crate) funcs: &'a [FuncSample],
}

/// `Σwx`, `Σw²x²` and `Σw²xm`, with weights in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moments(pub(super) f64, f64, f64);

impl Moments {
    /// The part of one run among `runs`, in which the value is `own` out of `all`.
    fn of(weight: f64, own: f64, all: f64, runs: f64) -> Self {
        Self(weight * own, weight * weight * own * all, weight * weight * (own * runs + all) / 2.0)
    }

    fn add(&mut self, other: Self) {
        *self = Self(self.0 + other.0, self.1 + other.1, self.2 + other.2);
    }

    fn is_sound(&self) -> bool {
        are_sound([self.0, self.1, self.2])
    }
}

fn are_sound(sums: impl IntoIterator<Item = f64>) -> bool {
    sums.into_iter().all(|sum| (0.0..1e30).contains(&sum))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FuncSamples {
    pub(super) func: usize,
    pub(super) ticks: u64,
    pub(super) wall: Moments,
    pub(super) threads: Moments,
    /// Its states are in milliseconds, as the weights are.
    #[serde(default, skip_serializing_if = "CauseSums::is_empty")]
    pub(super) causes: CauseSums,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Samples {
    pub(crate) ticks: u64,
    /// The most threads seen working on one run.
    pub(super) most_threads: u32,
    runs: Moments,
    /// The milliseconds of gaps in which threads ran on unwatched.
    #[serde(default)]
    unseen: f64,
    /// The milliseconds whose samples may be biased.
    #[serde(default)]
    suspect: f64,
    /// The funcs seen, in order.
    pub(super) funcs: Vec<FuncSamples>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub(super) value: f64,
    /// Half the width of the 95% interval.
    pub(super) margin: f64,
}

impl Samples {
    /// Adds the part of `tick` that is one run's, given that run's own funcs.
    pub(crate) fn add_tick(&mut self, tick: &Tick<'_>, own: &[FuncSample]) {
        let weight = tick.weight.as_secs_f64() * 1e3;
        let runs = tick.runs as f64;
        self.ticks += 1;
        self.runs.add(Moments::of(weight, 1.0, runs, runs));
        for all in tick.funcs {
            let seen = own.iter().find(|seen| seen.func == all.func);
            let own = seen.copied().unwrap_or_default();
            self.add_func(&FuncSamples {
                func: all.func,
                ticks: seen.is_some().into(),
                wall: Moments::of(weight, own.wall, all.wall, runs),
                threads: Moments::of(weight, own.threads, all.threads, runs),
                causes: CauseSums { states: own.causes.states * weight, ..own.causes },
            });
        }
        let threads: f64 = own.iter().map(|seen| seen.threads).sum();
        self.most_threads = self.most_threads.max(threads as u32);
    }

    /// Gives `gap` to the funcs that its run was seen in.
    pub(crate) fn add_gap(&mut self, gap: &Gap, funcs: &[FuncSample]) {
        let weight = gap.time.as_secs_f64() * 1e3;
        // The sample and the truth would both be random, so their variances add.
        let squared = 2.0 * gap.doubt * weight * weight;
        let moments =
            |value: f64| Moments(weight * value, squared * value * value, squared * value);
        self.runs.add(moments(1.0));
        self.unseen += weight * gap.unseen;
        self.suspect += weight * gap.suspect;
        for seen in funcs {
            self.add_func(&FuncSamples {
                func: seen.func,
                ticks: 0,
                wall: moments(seen.wall),
                threads: moments(seen.threads),
                causes: CauseSums { states: seen.causes.states * weight, ..seen.causes },
            });
        }
    }

    /// The same ticks, as if all had fallen on the first func.
    pub(super) fn as_one_func(&self) -> Self {
        let (Moments(weight, squared, _), mean) = (self.runs, self.mean_threads());
        let threads = Moments(mean * weight, mean * mean * squared, mean * squared);
        let mut causes = CauseSums::default();
        self.funcs.iter().for_each(|func| causes.add(&func.causes));
        let func = FuncSamples { func: 0, ticks: self.ticks, wall: self.runs, threads, causes };
        Self { funcs: Vec::from_iter((self.ticks > 0).then_some(func)), ..*self }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.ticks = self.ticks.saturating_add(other.ticks);
        self.most_threads = self.most_threads.max(other.most_threads);
        self.runs.add(other.runs);
        self.unseen += other.unseen;
        self.suspect += other.suspect;
        other.funcs.iter().for_each(|func| self.add_func(func));
    }

    fn add_func(&mut self, new: &FuncSamples) {
        match self.funcs.binary_search_by_key(&new.func, |func| func.func) {
            Ok(place) => {
                let func = &mut self.funcs[place];
                func.ticks = func.ticks.saturating_add(new.ticks);
                func.wall.add(new.wall);
                func.threads.add(new.threads);
                func.causes.add(&new.causes);
            }
            Err(place) => self.funcs.insert(place, new.clone()),
        }
    }

    pub(super) fn estimate(&self, moments: Moments) -> Estimate {
        let Moments(weight, weight_squared, _) = self.runs;
        let value = ratio(moments.0, weight);
        let squares = moments.1 - 2.0 * value * moments.2 + value * value * weight_squared;
        let variance = ratio(squares.max(0.0), weight * weight);
        // A func seen rarely or never has a variance near 0 but is not known well. As in Wilson's
        // interval, allow for the share that could have gone unseen in this many ticks.
        let missed = Z_SQUARED / (self.effective_ticks() + Z_SQUARED);
        Estimate { value, margin: (Z_SQUARED * variance + missed * missed).sqrt() }
    }

    /// The fraction of the stage's `clocked` time that the sampler could not see, and the fraction that
    /// may have been given to the wrong funcs. Time that no tick or gap stands for counts in both.
    pub(super) fn unseen_and_suspect(&self, clocked: Duration) -> [f64; 2] {
        let Moments(weight, weight_squared, _) = self.runs;
        let clocked = clocked.as_secs_f64() * 1e3;
        let shortfall = (clocked - weight).max(0.0);
        let by_chance = SHORTFALL_BY_CHANCE.powi(2) * clocked * ratio(weight_squared, weight);
        let missed = (shortfall * shortfall - by_chance).max(0.0).sqrt();
        [self.unseen, self.suspect].map(|time| ratio(time + missed, clocked).min(1.0))
    }

    /// How many ticks of equal weight, each seeing one run, would tell as much.
    pub(super) fn effective_ticks(&self) -> f64 {
        ratio(self.runs.0 * self.runs.0, self.runs.1)
    }

    /// Threads working on a run of the stage, on average.
    pub(super) fn mean_threads(&self) -> f64 {
        ratio(self.funcs.iter().map(|func| func.threads.0).sum(), self.runs.0)
    }

    /// Whether sums read from a file could have come from a sampler.
    pub(super) fn are_sound(&self, funcs: usize) -> bool {
        let wall: f64 = self.funcs.iter().map(|func| func.wall.0).sum();
        self.runs.is_sound()
            && are_sound(
                self.funcs
                    .iter()
                    .flat_map(|func| func.causes.values())
                    .chain([self.unseen, self.suspect]),
            )
            && (self.ticks > 0) == (wall > 0.0)
            && (wall - self.runs.0).abs() <= 1e-6 * wall
            && self.funcs.is_sorted_by(|a, b| a.func < b.func)
            && self
                .funcs
                .iter()
                .all(|func| func.func < funcs && func.wall.is_sound() && func.threads.is_sound())
    }
}
