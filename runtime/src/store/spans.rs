//! The spans of one period: exact statistics, and the newest spans themselves.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::collect::{EndedSpan, Measured, SpanBatch, SpanBuffer};
use crate::os::Clock;
use crate::profile::{Measurement, MeasurementStats, SpanEvent, SpanStats, Spans};

/// The timeline holds at most this many measurements for each span that it has room for.
const MEASUREMENTS_PER_SPAN: usize = 8;

/// A profiler tells this many names of spans and measurements apart. Later ones count as [`OTHER`].
pub(crate) const MAX_NAMES: usize = 65_536;
pub(crate) const OTHER_NAME: &str = "(other names)";
pub(crate) const OTHER: u32 = 0;

/// Gives a number to each span's name and category, and to each measurement's name and unit.
#[derive(Debug)]
pub(crate) struct Names {
    pairs: Vec<(String, String)>,
    numbers: HashMap<(String, String), u32>,
}

impl Default for Names {
    fn default() -> Self {
        let other = (OTHER_NAME.to_owned(), String::new());
        Self { pairs: vec![other.clone()], numbers: HashMap::from([(other, OTHER)]) }
    }
}

impl Names {
    pub(crate) fn number(&mut self, name: &str, category: &str) -> u32 {
        let pair = (name.to_owned(), category.to_owned());
        if self.pairs.len() >= MAX_NAMES {
            return self.numbers.get(&pair).copied().unwrap_or(OTHER);
        }
        *self.numbers.entry(pair).or_insert_with_key(|pair| {
            self.pairs.push(pair.clone());
            self.pairs.len() as u32 - 1
        })
    }
}

/// The statistics of one name. They stay in the clock's units, because every span updates them.
#[derive(Clone, Copy, Debug)]
struct Totals {
    count: u64,
    total: u64,
    own: u64,
    min: u64,
    max: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SpanStore {
    /// By the number of the name.
    totals: Vec<Totals>,
    /// By the numbers of the span's name and the measurement's.
    measurements: BTreeMap<(u32, u32), MeasurementStats>,
    timeline: VecDeque<EndedSpan>,
    /// The timeline in stretches from one thread each: the thread's id and name, and the stretch's length.
    owners: VecDeque<(u64, String, usize)>,
    /// The measurements of the timeline's spans, in the same order.
    measured: VecDeque<Measured>,
    dropped: u64,
}

impl SpanStore {
    pub(super) fn add(&mut self, batch: &SpanBatch, from: &SpanBuffer, capacity: usize) {
        let mut kept = 0;
        for span in &batch.spans {
            if span.name as usize >= self.totals.len() {
                let none = Totals { count: 0, total: 0, own: 0, min: u64::MAX, max: 0 };
                self.totals.resize(span.name as usize + 1, none);
            }
            let totals = &mut self.totals[span.name as usize];
            let time = span.end - span.start;
            totals.count += 1;
            totals.total += time;
            totals.own += time.saturating_sub(span.in_children);
            totals.min = totals.min.min(time);
            totals.max = totals.max.max(time);
            kept += usize::from(span.on_timeline);
        }
        for measured in &batch.measurements {
            let key = (measured.span_name, measured.name);
            self.measurements.entry(key).or_default().add(&MeasurementStats::of(measured.value));
        }
        for (key, sum) in &batch.summed {
            self.measurements.entry(*key).or_default().add(sum);
        }
        if kept == 0 {
            return;
        }
        // Make room first, so that the ring does not outgrow its capacity.
        self.drop_oldest((self.timeline.len() + kept).saturating_sub(capacity));
        if kept == batch.spans.len() {
            self.timeline.extend(&batch.spans);
        } else {
            self.timeline.extend(batch.spans.iter().filter(|span| span.on_timeline));
        }
        self.measured.extend(batch.measurements.iter().filter(|measured| measured.on_timeline));
        match self.owners.back_mut() {
            Some((last, _, spans)) if *last == from.thread => *spans += kept,
            _ => self.owners.push_back((from.thread, from.thread_name.clone(), kept)),
        }
        self.drop_oldest(self.timeline.len().saturating_sub(capacity));
        while self.measured.len() > capacity.saturating_mul(MEASUREMENTS_PER_SPAN) {
            self.drop_oldest(1);
        }
    }

    fn drop_oldest(&mut self, count: usize) {
        let mut count = count.min(self.timeline.len());
        self.dropped += count as u64;
        let oldest = self.timeline.drain(..count);
        if !self.measured.is_empty() {
            for span in oldest {
                while self.measured.pop_front_if(|measured| measured.span == span.id).is_some() {}
            }
        }
        while let Some((_, _, spans)) = self.owners.pop_front_if(|(_, _, spans)| *spans <= count) {
            count -= spans;
        }
        if let Some((_, _, spans)) = self.owners.front_mut() {
            *spans -= count;
        }
    }

    pub(crate) fn read(&self, names: &Names, clock: &Clock, with_timeline: bool) -> Spans {
        let mut spans = Spans { dropped: self.dropped, ..Spans::default() };
        let mut place_of_name = vec![0; self.totals.len()];
        let mut place_of_measurement = HashMap::new();
        for (number, totals) in (0..).zip(&self.totals).filter(|(_, totals)| totals.count > 0) {
            let measurements = self.measurements.range((number, 0)..=(number, u32::MAX));
            let measurements = measurements.enumerate().map(|(place, (&key, stats))| {
                place_of_measurement.insert(key, place);
                let (name, unit) = names.pairs[key.1 as usize].clone();
                MeasurementStats { name, unit, ..*stats }
            });
            let (name, category) = names.pairs[number as usize].clone();
            place_of_name[number as usize] = spans.statistics.len();
            spans.statistics.push(SpanStats {
                name,
                category,
                count: totals.count,
                total: clock.length(totals.total),
                self_time: clock.length(totals.own),
                min: clock.length(totals.min),
                max: clock.length(totals.max),
                measurements: measurements.collect(),
            });
        }
        if !with_timeline {
            spans.dropped += self.timeline.len() as u64;
            return spans;
        }

        let mut place_of_thread = HashMap::new();
        let threads = self.owners.iter().flat_map(|(thread, name, count)| {
            let place = *place_of_thread.entry(thread).or_insert_with(|| {
                spans.threads.push(name.clone());
                spans.threads.len() - 1
            });
            std::iter::repeat_n(place, *count)
        });
        let mut measured = self.measured.iter().peekable();
        let events = self.timeline.iter().zip(threads).map(|(span, thread)| {
            let own = std::iter::from_fn(|| measured.next_if(|measured| measured.span == span.id));
            let own = own.map(|measured| Measurement {
                name: place_of_measurement[&(span.name, measured.name)],
                value: measured.value,
            });
            // The length comes from the two ends, so that rounding leaves the span inside its parent.
            let [start, end] = [span.start, span.end].map(|at| clock.time_at(at));
            SpanEvent {
                id: span.id,
                parent: (span.parent != 0).then_some(span.parent),
                name: place_of_name[span.name as usize],
                thread,
                start,
                time: end - start,
                self_time: (end - start).saturating_sub(clock.length(span.in_children)),
                measurements: own.collect(),
            }
        });
        spans.timeline = events.collect();
        spans
    }
}
