//! Telling real change from noise.
//!
//! Runs in one process resemble each other more than runs of two processes do. So the noise of a
//! figure is taken from its spread over recordings, not over runs.

use std::collections::HashMap;

use stagelight::Profile;
use stagelight::profile::{FuncKind, FuncStats, PipelineStats, Recording};

/// The least noise, as a fraction of the median run, when a side has too few recordings to measure it.
const FLOOR_FOR_FEW: f64 = 0.10;
const ENOUGH_RECORDINGS: usize = 3;
/// The least noise otherwise. It is the relative width of a bucket in the histogram of run times.
const FLOOR: f64 = 0.01;
/// Twice the standard error of a median of n values is this, times their median absolute deviation,
/// over √n. The factor 1.4826 turns that deviation into a standard deviation, and 1.2533 is how much
/// less precise a median is than a mean.
const NOISE_PER_DEVIATION: f64 = 2.0 * 1.2533 * 1.4826;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub(crate) old: f64,
    pub(crate) new: f64,
    /// The largest difference that chance alone would explain.
    pub(crate) noise: f64,
}

impl Change {
    pub(crate) fn difference(self) -> f64 {
        self.new - self.old
    }

    pub(crate) fn fraction(self) -> f64 {
        if self.new == self.old { 0.0 } else { self.difference() / self.old }
    }

    pub(crate) fn is_real(self) -> bool {
        self.difference().abs() > self.noise
    }
}

/// How one pipeline changed. Times are nanoseconds in a median run, and memory is bytes at the peak.
#[derive(Debug)]
pub(crate) struct Comparison<'a> {
    pub(crate) time: Change,
    pub(crate) memory: Change,
    /// The funcs, starting with the one whose time changed the most.
    pub(crate) funcs: Vec<FuncChange<'a>>,
}

#[derive(Debug)]
pub(crate) struct FuncChange<'a> {
    pub(crate) name: &'a str,
    /// "added" or "removed", if the func is on one side only.
    pub(crate) presence: Option<&'static str>,
    pub(crate) time: Change,
    pub(crate) memory: Change,
}

/// Old and new items side by side. At least one of each pair is present.
pub(crate) type Pairs<'a, T> = Vec<(Option<&'a T>, Option<&'a T>)>;

/// Pairs old and new items that have equal keys, in order. An item without a match is paired with `None`.
fn pair_by<'a, T, K: Eq + std::hash::Hash>(
    old: impl DoubleEndedIterator<Item = &'a T>,
    new: impl Iterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
) -> Pairs<'a, T> {
    let mut old: Vec<Option<&T>> = old.rev().map(Some).collect();
    let mut places = HashMap::<K, Vec<usize>>::new();
    old.iter()
        .flatten()
        .enumerate()
        .for_each(|(place, item)| places.entry(key(item)).or_default().push(place));
    let mut pairs: Pairs<'_, T> = new
        .map(|item| {
            (
                places.get_mut(&key(item)).and_then(Vec::pop).and_then(|place| old[place].take()),
                Some(item),
            )
        })
        .collect();
    pairs.extend(old.into_iter().rev().flatten().map(|item| (Some(item), None)));
    pairs
}

/// Pairs pipelines by name. Where several share a name, those with equal fingerprints are paired first.
pub(crate) fn pair<'a>(old: &'a Profile, new: &'a Profile) -> Pairs<'a, PipelineStats> {
    let ran = |profile: &'a Profile| {
        profile.pipelines.iter().filter(|pipeline| {
            (pipeline.runs > 0 || pipeline.failed_runs > 0) && pipeline.folded_pipelines == 0
        })
    };
    let same = pair_by(ran(old), ran(new), |pipeline| (&pipeline.name, &pipeline.fingerprint));
    let (mut pairs, rest): (Vec<_>, Vec<_>) =
        same.into_iter().partition(|pair| pair.0.is_some() && pair.1.is_some());
    pairs.extend(pair_by(
        rest.iter().filter_map(|pair| pair.0),
        rest.iter().filter_map(|pair| pair.1),
        |pipeline| &pipeline.name,
    ));
    pairs
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).map_or(0.0, |upper| upper.midpoint(values[(values.len() - 1) / 2]))
}

/// Compares the medians of `figure` over the old and the new recordings. The noise comes from the median
/// absolute deviation, so one disturbed recording affects neither the figures nor the noise.
fn over_recordings(
    recordings: &[Vec<Recording>; 2],
    figure: impl Fn(usize, &Recording) -> f64,
) -> Change {
    let sides = [0, 1].map(|side| {
        recordings[side].iter().map(|recording| figure(side, recording)).collect::<Vec<_>>()
    });
    let [old, new] = sides.clone().map(median);
    let deviations = sides
        .iter()
        .zip([old, new])
        .flat_map(|(side, middle)| side.iter().map(move |value| (value - middle).abs()));
    let counts: f64 = sides.iter().map(|side| (side.len().max(1) as f64).recip()).sum();
    Change { old, new, noise: NOISE_PER_DEVIATION * median(deviations.collect()) * counts.sqrt() }
}

/// A func's typical share of a run, given its share in each recording and the sampling `margin` of their
/// mean. This is a winsorised mean: a mean is more precise than a median, but each share is first clamped
/// to the distance from the median that sampling error would explain.
fn typical_share(shares: Vec<f64>, margin: f64) -> f64 {
    let count = shares.len().max(1) as f64;
    let middle = median(shares.clone());
    let reach = margin * count.sqrt();
    shares.iter().map(|share| share.min(middle + reach).max(middle - reach)).sum::<f64>() / count
}

/// A pipeline, and one func's row in it if it has one.
type Side<'a> = (&'a PipelineStats, Option<(usize, &'a FuncStats)>);

/// How a func's part of the median run changed, given how the whole `run` did.
fn change_of_func(sides: [Side<'_>; 2], recordings: &[Vec<Recording>; 2], run: Change) -> Change {
    let part = |side: usize, recording: &Recording| {
        let part = sides[side].1.and_then(|(row, _)| recording.func_ns.get(row));
        part.map_or(0.0, |&nanos| nanos as f64)
    };
    let [(old, old_margin), (new, new_margin)] = [(0, run.old), (1, run.new)].map(|(side, run)| {
        let (pipeline, row) = sides[side];
        let margin = row.map_or(0.0, |(_, func)| pipeline.share(func.time_margin));
        let share = |recording: &Recording| {
            part(side, recording) / (recording.median.as_nanos() as f64).max(1.0)
        };
        (typical_share(recordings[side].iter().map(share).collect(), margin) * run, margin * run)
    });
    let its_part_of_the_noise = run.noise * old / run.old.max(1.0);
    let expected = old_margin.hypot(new_margin).hypot(its_part_of_the_noise);
    Change { old, new, noise: over_recordings(recordings, part).noise.max(expected) }
}

pub(crate) fn compare<'a>(old: &'a PipelineStats, new: &'a PipelineStats) -> Comparison<'a> {
    let recordings = [old, new].map(PipelineStats::each_recording);
    let mut time = over_recordings(&recordings, |_, recording| recording.median.as_nanos() as f64);
    let has_few = recordings.iter().any(|side| side.len() < ENOUGH_RECORDINGS);
    time.noise = time.noise.max(time.old * if has_few { FLOOR_FOR_FEW } else { FLOOR });
    let memory = over_recordings(&recordings, |_, recording| recording.memory_peak as f64);

    let rows = |side: &'a PipelineStats| side.funcs.iter().enumerate().collect::<Vec<_>>();
    let [old_rows, new_rows] = [old, new].map(rows);
    let changes = pair_by(old_rows.iter(), new_rows.iter(), |(_, func)| &func.name)
        .into_iter()
        .filter_map(|(before, after)| {
            let func_time =
                change_of_func([(old, before.copied()), (new, after.copied())], &recordings, time);
            let before = before.map(|row| row.1);
            let after = after.map(|row| row.1);
            let [old_bytes, new_bytes] =
                [before, after].map(|func| func.map_or(0.0, |func| func.memory_peak as f64));
            let func = after.or(before).filter(|func| {
                func.kind == FuncKind::Func || func_time.old.max(func_time.new) > FLOOR * time.old
            })?;
            Some(FuncChange {
                name: &func.name,
                presence: before
                    .is_none()
                    .then_some("added")
                    .or(after.is_none().then_some("removed")),
                time: func_time,
                memory: Change { old: old_bytes, new: new_bytes, noise: memory.noise },
            })
        });
    let mut funcs: Vec<_> = changes.collect();
    funcs.sort_by(|a, b| b.time.difference().abs().total_cmp(&a.time.difference().abs()));
    Comparison { time, memory, funcs }
}
