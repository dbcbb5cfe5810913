//! The Trace Event format, which Perfetto opens.
//!
//! The trace has two processes. The first holds the timeline's spans. The second shows each pipeline's
//! total time as a flame chart, so that a profile without a timeline has something to show too.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use stagelight::Profile;
use stagelight::internal::depth_first;
use stagelight::profile::{PipelineStats, Spans};

use crate::labels::labelled;

/// The ids of the two processes.
const TIMELINE: u32 = 1;
const TOTALS: u32 = 2;

/// A "complete" event, which has a start and a duration, both in microseconds.
#[derive(Serialize)]
struct Slice<'a> {
    ph: char,
    name: &'a str,
    cat: &'a str,
    pid: u32,
    tid: usize,
    ts: f64,
    dur: f64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    args: BTreeMap<String, f64>,
}

impl<'a> Slice<'a> {
    fn new(
        [name, cat]: [&'a str; 2],
        (pid, tid): (u32, usize),
        start: Duration,
        time: Duration,
    ) -> Self {
        let [ts, dur] = [start, time].map(|time| time.as_nanos() as f64 / 1e3);
        Self { ph: 'X', name, cat, pid, tid, ts, dur, args: BTreeMap::new() }
    }
}

struct Events<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl Events<'_> {
    fn push(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut *self.out, event)?)
    }
}

fn label(what: &str, (pid, tid): (u32, usize), name: &str) -> Value {
    json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { "name": name } })
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
    let events = &mut Events { out, separator: "" };
    events.push(&label("process_name", (TIMELINE, 0), "timeline"))?;
    let tracks = timeline(&profile.spans, events)?;
    events.push(&label("process_name", (TOTALS, 0), "totals over all runs"))?;
    for ((name, pipeline), tid) in labelled(&profile.pipelines).zip(tracks + 1..) {
        totals(&name, pipeline, tid, events)?;
    }
    out.write_all(b"\n]}\n")
}

/// Writes the spans, and returns the number of tracks that they took.
fn timeline(spans: &Spans, events: &mut Events<'_>) -> io::Result<usize> {
    // Perfetto drops a slice that partly overlaps another on its track, so such a span goes to a
    // further track of its thread. Each track has its id and the ends of its open slices.
    let mut tracks: Vec<Vec<(usize, Vec<Duration>)>> = vec![Vec::new(); spans.threads.len()];
    let mut used = 0;
    for span in &spans.timeline {
        let own = &mut tracks[span.thread];
        let end = span.start.saturating_add(span.time);
        let fits = |(_, open): &mut (usize, Vec<Duration>)| {
            open.truncate(open.partition_point(|&end| end > span.start));
            open.last().is_none_or(|&outer| end <= outer)
        };
        let place = own.iter_mut().position(fits).unwrap_or(own.len());
        if place == own.len() {
            used += 1;
            own.push((used, Vec::new()));
            events.push(&label("thread_name", (TIMELINE, used), &spans.threads[span.thread]))?;
        }
        own[place].1.push(end);
        let stats = &spans.statistics[span.name];
        let mut slice = Slice::new(
            [&stats.name, &stats.category],
            (TIMELINE, own[place].0),
            span.start,
            span.time,
        );
        for measured in &span.measurements {
            let of = &stats.measurements[measured.name];
            slice.args.insert(format!("{} ({})", of.name, of.unit), measured.value);
        }
        events.push(&slice)?;
    }
    Ok(used)
}

/// Writes a flame chart of the pipeline's total time on the track `tid`.
fn totals(
    name: &str,
    pipeline: &PipelineStats,
    tid: usize,
    events: &mut Events<'_>,
) -> io::Result<()> {
    let track = (TOTALS, tid);
    events.push(&label("thread_name", track, name))?;
    let mut whole = Slice::new([name, "pipeline"], track, Duration::ZERO, pipeline.time);
    whole.args.insert("runs".into(), pipeline.runs as f64);
    events.push(&whole)?;
    let inclusive = pipeline.inclusive_times();
    let mut start = Duration::ZERO;
    // A func's own time comes first, then the funcs inside it.
    for (_, index) in depth_first(pipeline.funcs.iter().map(|func| func.parent))
        .into_iter()
        .filter(|&(_, index)| !inclusive[index].is_zero())
    {
        events.push(&Slice::new(
            [&pipeline.funcs[index].name, "func"],
            track,
            start,
            inclusive[index],
        ))?;
        start += pipeline.funcs[index].time;
    }
    Ok(())
}
