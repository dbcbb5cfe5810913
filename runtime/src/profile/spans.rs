//! Spans: statistics by name, and the timeline.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::nanos;

/// Spans nested deeper than this are shown at this depth.
const MAX_DEPTH: usize = 200;

/// Everything about a profile's spans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spans {
    /// One entry per name and category, counting every span, dropped or not.
    pub statistics: Vec<SpanStats>,
    /// The names of the timeline's threads.
    pub threads: Vec<String>,
    /// Spans that the timeline no longer has.
    pub dropped: u64,
    /// The newest spans, by start time.
    pub timeline: Vec<SpanEvent>,
}

/// All spans of one name and category.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanStats {
    /// The name.
    pub name: String,
    /// The backend or category.
    pub category: String,
    /// How many have ended.
    pub count: u64,
    /// Their time.
    #[serde(rename = "total_ns", with = "nanos")]
    pub total: Duration,
    /// Their time outside the spans nested in them on the same thread.
    #[serde(rename = "self_ns", with = "nanos")]
    pub self_time: Duration,
    /// The shortest.
    #[serde(rename = "min_ns", with = "nanos")]
    pub min: Duration,
    /// The longest.
    #[serde(rename = "max_ns", with = "nanos")]
    pub max: Duration,
    /// What was [measured](crate::Span::measure) in them.
    pub measurements: Vec<MeasurementStats>,
}

/// All measurements of one name and unit in the spans of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MeasurementStats {
    /// The name.
    pub name: String,
    /// The unit.
    pub unit: String,
    /// How many there were.
    pub count: u64,
    /// Their sum.
    pub total: f64,
    /// The smallest.
    pub min: f64,
    /// The largest.
    pub max: f64,
}

/// One span.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanEvent {
    /// Its number.
    pub id: u64,
    /// The span that it is part of, which may be on another thread, still open, or dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<u64>,
    /// An index into [`Spans::statistics`].
    pub name: usize,
    /// An index into [`Spans::threads`].
    pub thread: usize,
    /// When it began, after [`Profile::started`](super::Profile::started).
    #[serde(rename = "start_ns", with = "nanos")]
    pub start: Duration,
    /// How long it lasted.
    #[serde(rename = "time_ns", with = "nanos")]
    pub time: Duration,
    /// Its time outside the spans nested in it on the same thread.
    #[serde(rename = "self_ns", with = "nanos")]
    pub self_time: Duration,
    /// What was measured in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
}

/// One measurement in one span.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// An index into the span's [`SpanStats::measurements`].
    pub name: usize,
    /// The value.
    pub value: f64,
}

/// The timeline's spans that share a path of names from the top; see [`Spans::tree`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SpanNode {
    /// The last name of the path.
    pub name: String,
    /// Its category.
    pub category: String,
    /// For each span, which run it was part of. A run is a span without a parent, and the runs of
    /// one name are numbered from 0.
    pub runs: Vec<usize>,
    /// Each span's time in nanoseconds.
    pub times_ns: Vec<u64>,
    /// Each measurement's name, unit and values.
    pub measurements: Vec<(String, String, Vec<f64>)>,
    /// The nodes below.
    pub children: Vec<SpanNode>,
}

impl Spans {
    /// The statistics of the spans called `name`. Among several categories, the one that sorts first
    /// wins, so spans without a category are never hidden by a pipeline of the same name.
    pub fn named(&self, name: &str) -> Option<&SpanStats> {
        self.statistics
            .iter()
            .filter(|stats| stats.name == name)
            .min_by_key(|stats| &stats.category)
    }

    /// The timeline with each span followed by those in it, and each one's depth.
    pub fn nested(&self) -> Vec<(usize, &SpanEvent)> {
        let place_of: HashMap<u64, usize> =
            self.timeline.iter().map(|span| span.id).zip(0..).collect();
        let parents = self.timeline.iter().enumerate().map(|(place, span)| {
            // A parent starts first. Insisting on it also rules out cycles.
            span.parent
                .and_then(|parent| place_of.get(&parent).copied())
                .filter(|&parent| parent < place)
        });
        let order = super::tree::depth_first(parents);
        order
            .into_iter()
            .map(|(depth, place)| (depth.min(MAX_DEPTH), &self.timeline[place]))
            .collect()
    }

    /// The timeline's runs merged by name, with the raw values of each. This serialises as JSON.
    pub fn tree(&self) -> Vec<SpanNode> {
        // Nodes come after their parents, so they can be moved into them from the back.
        let mut nodes: Vec<(Option<usize>, SpanNode)> = Vec::new();
        let mut node_at = HashMap::new();
        let mut path: Vec<usize> = Vec::new();
        for (depth, span) in self.nested() {
            path.truncate(depth);
            let parent = path.last().copied();
            let stats = &self.statistics[span.name];
            let place = *node_at.entry((parent, span.name)).or_insert_with(|| {
                let measurements = stats
                    .measurements
                    .iter()
                    .map(|of| (of.name.clone(), of.unit.clone(), Vec::new()));
                let name = stats.name.clone();
                let category = stats.category.clone();
                nodes.push((
                    parent,
                    SpanNode {
                        name,
                        category,
                        measurements: measurements.collect(),
                        ..SpanNode::default()
                    },
                ));
                nodes.len() - 1
            });
            path.push(place);
            let run = nodes[path[0]].1.runs.len() - usize::from(depth > 0);
            let node = &mut nodes[place].1;
            node.runs.push(run);
            node.times_ns.push(crate::os::nanos(span.time));
            span.measurements.iter().for_each(|one| node.measurements[one.name].2.push(one.value));
        }
        let mut tops = Vec::new();
        while let Some((parent, mut node)) = nodes.pop() {
            node.children.reverse();
            parent.map_or(&mut tops, |parent| &mut nodes[parent].1.children).push(node);
        }
        tops.reverse();
        tops
    }
}

impl SpanStats {
    /// The mean time.
    pub fn mean(&self) -> Duration {
        Duration::from_nanos_u128(self.total.as_nanos() / u128::from(self.count.max(1)))
    }

    /// The first measurement called `name`.
    pub fn measurement(&self, name: &str) -> Option<&MeasurementStats> {
        self.measurements.iter().find(|measurement| measurement.name == name)
    }

    pub(crate) fn of(span: &SpanEvent) -> Self {
        Self {
            count: 1,
            total: span.time,
            self_time: span.self_time,
            min: span.time,
            max: span.time,
            ..Self::default()
        }
    }

    /// Adds the times of `other`.
    pub(crate) fn add(&mut self, other: &Self) {
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.count = self.count.saturating_add(other.count);
        self.total = self.total.saturating_add(other.total);
        self.self_time = self.self_time.saturating_add(other.self_time);
    }
}

impl MeasurementStats {
    /// The mean value.
    pub fn mean(&self) -> f64 {
        super::ratio(self.total, self.count as f64)
    }

    pub(crate) fn of(value: f64) -> Self {
        Self { count: 1, total: value, min: value, max: value, ..Self::default() }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = if self.count == 0 { other.max } else { self.max.max(other.max) };
        self.count = self.count.saturating_add(other.count);
        // JSON has no infinity.
        self.total = (self.total + other.total).clamp(f64::MIN, f64::MAX);
    }
}
