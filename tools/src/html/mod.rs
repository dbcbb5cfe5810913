//! The report as one page that needs nothing else.
//!
//! Figures are formatted here, as in the text report, and the page's script lays them out. Names reach
//! the page only as JSON, and the script inserts them only as text, so no name can become markup.

mod roofline;

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use stagelight::Profile;
use stagelight::internal::units::{bytes, count, number, percent, time};
use stagelight::internal::{phrases, plain_text};
use stagelight::profile::{
    FuncKind, FuncStats, PipelineStats, Rule, SizeStats, SlowRun, SpanStats, Spans,
};

use crate::labels::labelled;
use crate::roofline::Ceilings;

const HISTOGRAM_BARS: usize = 48;
const SLOWEST_SHOWN: usize = 5;

#[derive(Serialize)]
struct Page {
    machines: String,
    pipelines: Vec<Value>,
    spans: Vec<Value>,
    dropped: u64,
    threads: Vec<Thread>,
}

/// One thread's spans. There is a row for each depth of nesting, with three numbers for each span: its
/// start, its length and the index of its name.
#[derive(Serialize)]
struct Thread {
    name: String,
    rows: Vec<Vec<u64>>,
}

pub(crate) fn write(
    profile: &Profile,
    ceilings: Option<&Ceilings>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let title =
        profile.pipelines.first().map_or("spans".into(), |pipeline| plain_text(&pipeline.name));
    let title: String = title
        .chars()
        .take(60)
        .map(|c| if c.is_ascii_alphanumeric() { c.into() } else { format!("&#{};", u32::from(c)) })
        .collect();
    let style = include_str!("page.css");
    let data = data(profile, ceilings)?;
    let script =
        [include_str!("page.js"), include_str!("roofline.js"), include_str!("timeline.js")]
            .concat();
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>{title} · Stagelight</title>\n<style>\n{style}</style>\n<body>\n<noscript>This report needs JavaScript.</noscript>\n\
         <script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{script}\nmain();\n</script>\n</html>\n"
    )
}

/// The page's data as JSON. Each `<` is escaped, so that no name can close the `<script>` element.
fn data(profile: &Profile, ceilings: Option<&Ceilings>) -> serde_json::Result<String> {
    let page = Page {
        machines: profile.describe_machines(),
        pipelines: labelled(&profile.pipelines)
            .map(|(name, stats)| pipeline(&name, stats, ceilings))
            .collect(),
        spans: profile.spans.statistics.iter().map(span).collect(),
        dropped: profile.spans.dropped,
        threads: threads(&profile.spans),
    };
    Ok(serde_json::to_string(&page)?.replace('<', "\\u003c"))
}

/// A table cell: the number to sort by, and the text to show, which is empty for zero.
fn cell(value: Option<f64>, spell: impl Fn(f64) -> String) -> Value {
    json!([value.unwrap_or(0.0), value.filter(|&value| value != 0.0).map_or(String::new(), spell)])
}

fn time_cell(duration: Duration) -> Value {
    json!([duration.as_secs_f64(), time(duration)])
}

fn pipeline(name: &str, stats: &PipelineStats, ceilings: Option<&Ceilings>) -> Value {
    let latency = &stats.latency;
    let first = latency.first().map_or(String::new(), |first| format!("first run {}", time(first)));
    let tiles = [
        [
            "median run".into(),
            time(latency.quantile(0.5)),
            format!("mean {}", time(stats.per_run(stats.time))),
        ],
        [
            "99th percentile".into(),
            time(latency.quantile(0.99)),
            format!("max {}", time(latency.quantile(1.0))),
        ],
        ["runs".into(), count(stats.runs), format!("{} in all", time(stats.time))],
        [
            "working threads".into(),
            stats.threads().map_or("unknown".into(), |threads| format!("{threads:.1}")),
            format!("{} samples", count(stats.samples)),
        ],
        [
            "peak heap".into(),
            bytes(stats.memory_peak),
            format!("{} retained", bytes(stats.memory_retained)),
        ],
        [
            "compile".into(),
            if stats.compilations > 0 { time(stats.compile_time) } else { "–".into() },
            first,
        ],
    ];
    let advice = stats.advice.iter().map(|advice| {
        let stake = (advice.rule != Rule::FewSamples).then(|| format!("about {} a run", time(stats.per_run(advice.at_stake))));
        json!({ "func": format!("{}{}", plain_text(&advice.func), phrases::like_funcs(advice)), "evidence": plain_text(&advice.evidence), "suggestion": plain_text(&advice.suggestion), "stake": stake })
    });
    let funcs =
        |stats: &PipelineStats| Vec::from_iter(stats.funcs.iter().map(|one| func(stats, one)));
    let set_aside = [("Failed runs", stats.failed()), ("Unfinished runs", stats.unfinished())];
    let set_aside = set_aside.into_iter().filter_map(|(title, runs)| {
        Some(json!([title, funcs(&runs.filter(|runs| !runs.time.is_zero())?)]))
    });
    json!({
        "name": plain_text(name),
        "notes": notes(stats),
        "setAside": set_aside.collect::<Vec<_>>(),
        "sizes": sizes(stats),
        "roofline": roofline::plot(stats, ceilings),
        "total": time(stats.time),
        "tiles": tiles,
        "advice": advice.collect::<Vec<_>>(),
        "funcs": funcs(stats),
        "nest": stats.loop_nest.iter().map(|line| json!([plain_text(&line.text), line.func])).collect::<Vec<_>>(),
        "histogram": histogram(stats),
        "slowest": stats.outliers().into_iter().take(SLOWEST_SHOWN).map(|(run, _)| slow_run(stats, run)).collect::<Vec<_>>(),
    })
}

/// What should be known before the figures are read.
fn notes(stats: &PipelineStats) -> Vec<String> {
    let threads = phrases::threads(stats);
    let threads = (threads.len() > 1).then(|| format!("Threads: {}", threads.join(", ")));
    let unseen = phrases::unseen(stats).map(|unseen| format!("Unseen: {unseen}"));
    let variant =
        (!stats.variant.is_empty()).then(|| format!("Code for {}", plain_text(&stats.variant)));
    variant.into_iter().chain(phrases::set_aside(stats)).chain(threads).chain(unseen).collect()
}

/// A row of run times for each size, if there are several.
fn sizes(stats: &PipelineStats) -> Vec<[String; 5]> {
    let row = |class: &SizeStats| {
        let [median, high, most] =
            [0.5, 0.99, 1.0].map(|fraction| time(class.latency.quantile(fraction)));
        [phrases::size(class), count(class.runs()), median, high, most]
    };
    stats.sizes.iter().filter(|_| stats.sizes.len() > 1).map(row).collect()
}

fn func(stats: &PipelineStats, func: &FuncStats) -> Value {
    let details = &func.details;
    let share = stats.share(func.time);
    let inlined: Vec<_> = details.inlined.iter().map(|inlined| &*inlined.name).collect();
    let estimate = if func.estimated { "~" } else { "" };
    let about = [
        ("type", &details.element_type),
        ("shape", &details.shape),
        ("schedule", &details.schedule),
        ("storage", &details.storage),
        ("reads", &details.inputs.join(", ")),
        ("inlined", &inlined.join(", ")),
    ];
    let about: Vec<_> = about
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(label, text)| format!("{label}: {}", plain_text(text)))
        .collect();
    let size = |size: u64| cell(Some(size as f64), |size| bytes(size as u64));
    let runs = stats.runs.max(1);
    json!({
        "name": plain_text(&func.name),
        "parent": func.parent,
        "special": func.kind != FuncKind::Func,
        "inlined": phrases::inlined(stats, func),
        "causes": phrases::causes(stats, func),
        "cpu": func.causes.cpu_time.map_or(json!([0, ""]), |cpu_time| time_cell(stats.per_run(cpu_time))),
        "about": about.join("\n"),
        "wall": time_cell(stats.per_run(func.time)),
        "share": [share, format!("{estimate}{}", percent(share))],
        "margin": cell(Some(stats.share(func.time_margin)), |margin| if func.unsampled { "unsampled".into() } else { format!("±{:.1}", 100.0 * margin) }),
        "threads": cell(func.threads(), |threads| format!("{threads:.1}")),
        "perPoint": cell(func.nanos_per_point(), number),
        "bandwidth": cell(func.gigabytes_per_second(), number),
        "redo": cell(func.recompute_ratio(), |ratio| format!("{ratio:.2}×")),
        "heap": size(func.memory_peak),
        "stack": size(func.stack_peak),
        "allocated": size(func.memory_total / runs),
        "buffers": cell(Some(func.num_allocs as f64 / runs as f64), number),
    })
}

/// Bars of equal width on a logarithmic axis, each with its range and its count.
fn histogram(stats: &PipelineStats) -> Vec<Value> {
    let buckets: Vec<(f64, u64)> =
        stats.latency.buckets().map(|(time, runs)| (time.as_nanos().max(1) as f64, runs)).collect();
    let (Some(&(low, _)), Some(&(high, _))) = (buckets.first(), buckets.last()) else {
        return Vec::new();
    };
    // A bar is at least as wide as a bucket of the histogram. Otherwise some bars could never be filled.
    let step = ((high / low).ln() / HISTOGRAM_BARS as f64).max(0.008);
    let bar_of = |time: f64| (((time / low).ln() / step) as usize).min(HISTOGRAM_BARS - 1);
    let mut bars = vec![0; bar_of(high) + 1];
    buckets.iter().for_each(|&(time, runs)| bars[bar_of(time)] += runs);
    let edge = |bar: usize| time(Duration::from_nanos((low * (bar as f64 * step).exp()) as u64));
    let median = bar_of(stats.latency.quantile(0.5).as_nanos() as f64);
    bars.iter().enumerate().map(|(bar, runs)| json!({ "from": edge(bar), "to": edge(bar + 1), "runs": runs, "median": bar == median })).collect()
}

fn slow_run(stats: &PipelineStats, run: &SlowRun) -> Value {
    let size =
        run.size.filter(|_| stats.sizes.len() > 1).map(|size| format!("size {}", count(size)));
    json!([
        time(run.time),
        format!("at {:.3} s", run.start.as_secs_f64()),
        plain_text(&run.tag),
        size,
        phrases::culprit(stats, run)
    ])
}

fn span(stats: &SpanStats) -> Value {
    let measured = stats.measurements.iter().map(|of| {
        plain_text(&format!("{}: mean {} {}", of.name, number(of.mean()), of.unit)).into_owned()
    });
    json!({
        "name": plain_text(&stats.name),
        "category": plain_text(&stats.category),
        "measured": measured.collect::<Vec<_>>().join(", "),
        "count": [stats.count, count(stats.count)],
        "mean": time_cell(stats.mean()),
        "min": time_cell(stats.min),
        "max": time_cell(stats.max),
        "total": time_cell(stats.total),
        "own": time_cell(stats.self_time),
    })
}

fn threads(spans: &Spans) -> Vec<Thread> {
    let mut threads: Vec<Thread> = spans
        .threads
        .iter()
        .map(|name| Thread { name: plain_text(name).into(), rows: Vec::new() })
        .collect();
    let origin = spans.timeline.first().map_or(Duration::ZERO, |span| span.start);
    for span in &spans.timeline {
        let rows = &mut threads[span.thread].rows;
        let start = (span.start - origin).as_nanos() as u64;
        // Take the first row whose last span has ended. Spans are sorted by start, so that row is the
        // depth of this span.
        let free = rows
            .iter()
            .position(|row| row[row.len() - 3].saturating_add(row[row.len() - 2]) <= start)
            .unwrap_or(rows.len());
        rows.resize_with(rows.len().max(free + 1), Vec::new);
        rows[free].extend([start, span.time.as_nanos() as u64, span.name as u64]);
    }
    threads
}
