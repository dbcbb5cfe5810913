//! Adding profiles up.

use std::collections::HashMap;
use std::time::Duration;

use super::stats::SetAside;
use super::{FuncStats, MeasurementStats, PipelineStats, Profile, SpanStats, Spans};

impl Profile {
    /// Adds up profiles from several processes or machines. Pipelines with the same name and
    /// fingerprint become one, which keeps each process's median run time and peak memory.
    pub fn merge(profiles: impl IntoIterator<Item = Self>) -> Self {
        let profiles: Vec<Self> =
            profiles.into_iter().filter(|profile| !profile.machines.is_empty()).collect();
        let started = profiles.iter().map(|profile| profile.started).min().unwrap_or_default();
        let mut sum = Self { started, ..Self::default() };
        let mut places = HashMap::new();
        for mut profile in profiles {
            let delay = profile.started - started;
            profile.machines.retain(|machine| !sum.machines.contains(machine));
            sum.machines.append(&mut profile.machines);
            profile.processors.resize(profile.processors.len().max(1), String::new());
            profile.processors.retain(|processor| !sum.processors.contains(processor));
            sum.processors.append(&mut profile.processors);
            sum.sources.append(&mut profile.sources);
            sum.spans.add(profile.spans, delay);
            for mut pipeline in profile.pipelines {
                pipeline.recordings = pipeline.each_recording();
                let slow_runs = pipeline.sizes.iter_mut().flat_map(|class| &mut class.slowest_runs);
                slow_runs.for_each(|run| run.start = run.start.saturating_add(delay));
                let shape: Vec<_> = pipeline.funcs.iter().map(|func| func.parent).collect();
                let key = (pipeline.name.clone(), pipeline.fingerprint.clone(), shape);
                let place = *places.entry(key).or_insert(sum.pipelines.len());
                match sum.pipelines.get_mut(place) {
                    Some(earlier) => earlier.add(pipeline),
                    None => sum.pipelines.push(pipeline),
                }
            }
        }
        sum.derive();
        sum
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl PipelineStats {
    /// Adds the raw sums that do not depend on which funcs there are.
    fn add_totals(&mut self, other: &Self) {
        add(&mut self.runs, other.runs);
        add(&mut self.failed_runs, other.failed_runs);
        add(&mut self.unfinished_runs, other.unfinished_runs);
        add(&mut self.compilations, other.compilations);
        add(&mut self.folded_pipelines, other.folded_pipelines);
        self.compile_time = self.compile_time.saturating_add(other.compile_time);
        self.memory_peak = self.memory_peak.max(other.memory_peak);
        self.memory_retained = self.memory_retained.max(other.memory_retained);
    }

    fn add(&mut self, other: Self) {
        self.add_totals(&other);
        self.recordings.extend(other.recordings);
        for class in other.sizes {
            self.of_size(class.size.unwrap_or_default()).add(class);
        }
        for (stage, other) in self.stages.iter_mut().zip(&other.stages) {
            stage.time = stage.time.saturating_add(other.time);
            stage.samples.add(&other.samples);
            stage.failed.add(&other.failed);
            stage.unfinished.add(&other.unfinished);
        }
        self.funcs.iter_mut().zip(&other.funcs).for_each(|(func, other)| func.add(other));
    }

    /// Adds a dropped pipeline to the row that stands for all of them.
    pub(crate) fn fold_in(&mut self, dropped: &Self) {
        self.add_totals(dropped);
        self.folded_pipelines += 1;
        let all_sizes = self.of_size([0; 2]);
        all_sizes.stage_ns.clear();
        dropped.sizes.iter().for_each(|class| all_sizes.latency.add(&class.latency));
        for stage in &dropped.stages {
            self.stages[0].failed.time += stage.failed.time;
            self.stages[0].time += stage.time;
            self.stages[0].samples.add(&stage.samples.as_one_func());
        }
        dropped.funcs.iter().for_each(|func| self.funcs[0].add(func));
    }
}

impl SetAside {
    fn add(&mut self, other: &Self) {
        self.time = self.time.saturating_add(other.time);
        self.samples.add(&other.samples);
    }
}

impl FuncStats {
    fn add(&mut self, other: &Self) {
        self.counters.add(&other.counters, 1);
        add(&mut self.memory_current, other.memory_current);
        self.memory_peak = self.memory_peak.max(other.memory_peak);
        self.stack_peak = self.stack_peak.max(other.stack_peak);
    }
}

impl Spans {
    /// Adds spans whose clock started `delay` later.
    fn add(&mut self, other: Self, delay: Duration) {
        let key = |stats: &SpanStats| (stats.name.clone(), stats.category.clone());
        let mut places: HashMap<_, usize> = self.statistics.iter().map(key).zip(0..).collect();
        let mut renumbered = Vec::new();
        for stats in &other.statistics {
            let place = *places.entry(key(stats)).or_insert_with_key(|(name, category)| {
                self.statistics.push(SpanStats {
                    name: name.clone(),
                    category: category.clone(),
                    ..SpanStats::default()
                });
                self.statistics.len() - 1
            });
            let sum = &mut self.statistics[place];
            sum.add(stats);
            let measurements =
                stats.measurements.iter().map(|new| add_measurement(&mut sum.measurements, new));
            renumbered.push((place, measurements.collect::<Vec<_>>()));
        }
        let last_id = self
            .timeline
            .iter()
            .map(|span| span.id.max(span.parent.unwrap_or(0)))
            .max()
            .unwrap_or(0);
        for mut span in other.timeline {
            let (name, measurements) = &renumbered[span.name];
            span.measurements.iter_mut().for_each(|one| one.name = measurements[one.name]);
            span.name = *name;
            span.id = span.id.wrapping_add(last_id);
            span.parent = span.parent.map(|parent| parent.wrapping_add(last_id));
            span.thread += self.threads.len();
            span.start = span.start.saturating_add(delay);
            self.timeline.push(span);
        }
        self.threads.extend(other.threads);
        add(&mut self.dropped, other.dropped);
    }
}

fn add_measurement(sums: &mut Vec<MeasurementStats>, new: &MeasurementStats) -> usize {
    let Some(place) = sums.iter().position(|sum| (&sum.name, &sum.unit) == (&new.name, &new.unit))
    else {
        sums.push(new.clone());
        return sums.len() - 1;
    };
    sums[place].add(new);
    place
}
