//! The spans' part of the report.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use super::Options;
use crate::profile::{SpanEvent, SpanStats, Spans};
use crate::text::Align::{Left, Right};
use crate::text::units::{count, number, time};
use crate::text::{BOLD, DIM, counted, name};
use crate::text::{Cell, Table};

pub(super) fn render(out: &mut String, spans: &Spans, options: &Options) -> fmt::Result {
    if spans.statistics.is_empty() || !(options.span_statistics || options.span_sequence) {
        return Ok(());
    }
    let ended = spans.statistics.iter().map(|stats| stats.count).fold(0, u64::saturating_add);
    write!(out, "\n{BOLD}spans{BOLD:#}  {} ended", count(ended))?;
    if spans.dropped > 0 {
        write!(out, "; the timeline dropped the oldest {}", count(spans.dropped))?;
    }
    writeln!(out)?;
    if options.span_statistics {
        statistics(
            out,
            spans.statistics.iter().map(|stats| (stats, stats)).collect(),
            options.rows,
        )?;
    }
    if !(options.span_sequence || options.per_run) {
        return Ok(());
    }
    if spans.timeline.is_empty() {
        let mend = match spans.dropped {
            0 => "record with STAGELIGHT_SPANS=1",
            _ => "it is saved only when the program ends by itself",
        };
        return writeln!(out, "\n  There is no timeline: {mend}.");
    }
    let nested = spans.nested();
    let names = Vec::from_iter(
        spans.statistics.iter().map(|stats| [name(&stats.name), name(&stats.category)]),
    );
    if !options.per_run {
        writeln!(out)?;
        return sequence(out, spans, &names, &nested);
    }
    for (place, run) in nested.chunk_by(|_, (depth, _)| *depth > 0).enumerate() {
        writeln!(out, "\n{BOLD}run {}{BOLD:#}  {}", place + 1, names[run[0].1.name][0])?;
        if options.span_sequence {
            sequence(out, spans, &names, run)?;
        }
        if options.span_statistics {
            let mut sums = BTreeMap::<usize, SpanStats>::new();
            run.iter()
                .for_each(|(_, span)| sums.entry(span.name).or_default().add(&SpanStats::of(span)));
            statistics(
                out,
                sums.iter().map(|(&name, sum)| (&spans.statistics[name], sum)).collect(),
                options.rows,
            )?;
        }
    }
    Ok(())
}

/// Each row takes its name from the first of a pair, and its figures from the second.
fn statistics(
    out: &mut String,
    mut rows: Vec<(&SpanStats, &SpanStats)>,
    limit: usize,
) -> fmt::Result {
    let mut table = Table::new([
        ("span", Left),
        ("category", Left),
        ("count", Right),
        ("mean", Right),
        ("min", Right),
        ("max", Right),
        ("total", Right),
        ("self", Right),
    ]);
    rows.sort_by_key(|(named, stats)| (Reverse(stats.total), &named.name, &named.category));
    for (named, stats) in rows.iter().take(limit) {
        let [mean, min, max, total, own] =
            [stats.mean(), stats.min, stats.max, stats.total, stats.self_time].map(time);
        table.row(
            [
                name(&named.name),
                name(&named.category),
                count(stats.count),
                mean,
                min,
                max,
                total,
                own,
            ]
            .map(Cell::from),
        );
        for measured in stats.measurements.iter().take(limit) {
            let [mean, min, max, total] =
                [measured.mean(), measured.min, measured.max, measured.total].map(number);
            let label = format!("· {}", name(&measured.name));
            table.row(
                [label, name(&measured.unit), count(measured.count), mean, min, max, total]
                    .map(|text| Cell(DIM, text)),
            );
        }
    }
    if rows.len() > limit {
        table.note(format!("and {}", counted((rows.len() - limit) as u64, "more name")));
    }
    table.render(out)
}

/// Written directly, in columns of a known width: there may be millions of rows.
fn sequence(
    out: &mut String,
    spans: &Spans,
    names: &[[String; 2]],
    nested: &[(usize, &SpanEvent)],
) -> fmt::Result {
    fn millis(out: &mut String, time: Duration) -> fmt::Result {
        write!(out, " {:>8}.{:06}", time.as_millis(), time.subsec_nanos() % 1_000_000)
    }
    writeln!(
        out,
        "{DIM}{:>16}{:>16}{:>16}  thread  span [category]{DIM:#}",
        "start ms", "stop ms", "duration ms"
    )?;
    for &(depth, span) in nested {
        [span.start, span.start.saturating_add(span.time), span.time]
            .into_iter()
            .try_for_each(|time| millis(out, time))?;
        let [label, category] = &names[span.name];
        write!(out, "{:>8}  {:indent$}{label}", span.thread, "", indent = 2 * depth)?;
        if !category.is_empty() {
            write!(out, " [{category}]")?;
        }
        for measured in &span.measurements {
            let of = &spans.statistics[span.name].measurements[measured.name];
            write!(out, " · {} {} {}", name(&of.name), number(measured.value), name(&of.unit))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
