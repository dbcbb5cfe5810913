//! Timing by short, alternating blocks, so that drift in the machine falls on both sides alike.

use std::time::{Duration, Instant};

/// A set of measurements of one thing.
#[derive(Clone, Debug)]
pub struct Sample(Vec<f64>);

/// A figure and its 95% interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl FromIterator<f64> for Sample {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl Sample {
    fn ranked(&self, rank: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(rank.round().max(0.0) as usize).min(sorted.len() - 1)]
    }

    /// The value that a `fraction` of the measurements are below.
    pub fn quantile(&self, fraction: f64) -> f64 {
        self.ranked(fraction * (self.0.len() - 1) as f64)
    }

    /// The median and its 95% interval. The interval comes from ranks, so it holds for any distribution.
    pub fn median(&self) -> Estimate {
        let middle = (self.0.len() - 1) as f64 / 2.0;
        let reach = 0.98 * (self.0.len() as f64).sqrt();
        Estimate {
            value: self.ranked(middle),
            low: self.ranked(middle - reach),
            high: self.ranked(middle + reach),
        }
    }

    /// Combines each measurement with the one that `other` took in the same round.
    pub fn paired(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        self.0.iter().zip(&other.0).map(|(&a, &b)| combine(a, b)).collect()
    }

    /// Divides each measurement by the one that `other` took in the same round.
    pub fn over(&self, other: &Self) -> Self {
        self.paired(other, |a, b| a / b)
    }
}

impl Estimate {
    /// A figure without noise.
    pub fn exact(value: f64) -> Self {
        Self { value, low: value, high: value }
    }

    /// Applies an increasing function.
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self { value: change(self.value), low: change(self.low), high: change(self.high) }
    }

    /// The geometric mean of independent ratios.
    pub fn geometric_mean(ratios: &[Self]) -> Self {
        let count = ratios.len() as f64;
        let mean = ratios.iter().map(|ratio| ratio.value.ln()).sum::<f64>() / count;
        let reach = ratios
            .iter()
            .map(|ratio| ((ratio.high / ratio.low).ln() / 2.0).powi(2))
            .sum::<f64>()
            .sqrt()
            / count;
        Self { value: mean, low: mean - reach, high: mean + reach }.map(f64::exp)
    }
}

/// Seconds for each call of `work`, over about `block` and after one call to warm up.
pub fn seconds_each(block: Duration, mut work: impl FnMut()) -> f64 {
    work();
    let started = Instant::now();
    let mut calls = 0_u64;
    while calls == 0 || started.elapsed() < block {
        // Calls are made in growing batches, so that reading the clock adds little even to very short work.
        let batch = 1 + calls / 16;
        (0..batch).for_each(|_| work());
        calls += batch;
    }
    started.elapsed().as_secs_f64() / calls as f64
}

/// Measures each side once a round, in a new order each time.
pub fn alternate(rounds: usize, sides: &mut [&mut dyn FnMut() -> f64]) -> Vec<Sample> {
    let mut samples = vec![Sample(Vec::new()); sides.len()];
    let mut order = Vec::from_iter(0..sides.len());
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        rng.shuffle(&mut order);
        order.iter().for_each(|&side| samples[side].0.push(sides[side]()));
    }
    samples
}

/// Seconds, in a unit that suits them.
pub fn show(seconds: f64) -> String {
    match seconds.abs() {
        size if size < 1e-7 => format!("{:.2} ns", seconds * 1e9),
        size => format!(
            "{}{}",
            if seconds < 0.0 { "-" } else { "" },
            stagelight::internal::units::time(Duration::from_secs_f64(size))
        ),
    }
}
