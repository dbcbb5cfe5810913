//! One pipeline's part of the report, around its table of funcs.

use std::fmt::{self, Write};

use super::{Options, funcs};
use crate::profile::{PipelineStats, Rule, SlowRun, ratio};
use crate::text::Align::{Left, Right};
use crate::text::units::{bytes, count, number, percent, time};
use crate::text::{BOLD, DIM, NOTICE, counted, name, paragraph, plain_text};
use crate::text::{Cell, Table};

/// A run is an outlier if it took this many times the median.
const OUTLIER: f64 = 1.5;
const OUTLIERS_SHOWN: usize = 3;
const ADVICE_SHOWN: usize = 5;

pub(super) fn render(
    out: &mut String,
    stats: &PipelineStats,
    shares_name: bool,
    options: &Options,
) -> fmt::Result {
    write!(out, "\n{BOLD}{}{BOLD:#}", name(&stats.name))?;
    if shares_name {
        write!(out, " {DIM}#{:.6}{DIM:#}", plain_text(&stats.fingerprint))?;
    }
    write!(
        out,
        "  {} in {}, {}",
        time(stats.time),
        counted(stats.runs, "run"),
        counted(stats.samples, "sample")
    )?;
    if stats.folded_pipelines > 0 {
        write!(out, ", from {}", counted(stats.folded_pipelines, "pipeline"))?;
    }
    if stats.failed_runs > 0 {
        write!(out, "; {NOTICE}{}{NOTICE:#}", counted(stats.failed_runs, "failed run"))?;
    }
    writeln!(out)?;
    summary(out, stats)?;
    if stats.runs > 0 && stats.folded_pipelines == 0 {
        writeln!(out)?;
        funcs::render(out, stats, options)?;
        outliers(out, stats)?;
        advice(out, stats)?;
    }
    if options.details {
        details(out, stats)?;
    }
    Ok(())
}

fn labelled(out: &mut String, label: &str, parts: &[String]) -> fmt::Result {
    if parts.is_empty() {
        return Ok(());
    }
    paragraph(out, &format!("  {DIM}{label:<9}{DIM:#}"), &parts.join(" · "))
}

fn summary(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    let latency = &stats.latency;
    let mut per_run = Vec::new();
    if latency.later_runs() > 0 {
        per_run.push(format!("mean {}", time(stats.per_run(stats.time))));
        let quantiles = [("p50", 0.5), ("p99", 0.99), ("max", 1.0)];
        per_run.extend(
            quantiles
                .map(|(label, fraction)| format!("{label} {}", time(latency.quantile(fraction)))),
        );
    }
    per_run.extend(latency.first().map(|first| format!("first run {}", time(first))));
    labelled(out, "per run", &per_run)?;

    let threads =
        stats.threads().map_or("unknown".into(), |threads| format!("{threads:.1} working"));
    labelled(out, "threads", &[threads])?;

    let mut heap = Vec::new();
    if stats.memory_peak > 0 || stats.num_allocs > 0 {
        let allocations = number(ratio(stats.num_allocs as f64, stats.runs as f64));
        heap.push(format!("peak {}", bytes(stats.memory_peak)));
        let plural = if allocations == "1" { "" } else { "s" };
        heap.push(format!(
            "{} in {allocations} buffer{plural} a run",
            bytes(stats.memory_total / stats.runs.max(1))
        ));
    }
    heap.extend(
        (stats.memory_current > 0).then(|| format!("{} held now", bytes(stats.memory_current))),
    );
    heap.extend(
        (stats.memory_retained > 0).then(|| format!("{} retained", bytes(stats.memory_retained))),
    );
    heap.extend(heap.is_empty().then(|| "none".into()));
    labelled(out, "heap", &heap)?;

    match stats.compilations {
        0 => Ok(()),
        1 => labelled(out, "compile", &[time(stats.compile_time)]),
        many => labelled(
            out,
            "compile",
            &[format!("{} in {}", time(stats.compile_time), counted(many, "compilation"))],
        ),
    }
}

fn outliers(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    let median = stats.latency.quantile(0.5);
    let factor = |run: &SlowRun| ratio(run.time.as_secs_f64(), median.as_secs_f64());
    let outliers = stats.slowest_runs.iter().filter(|run| factor(run) >= OUTLIER);
    for (place, run) in outliers.take(OUTLIERS_SHOWN).enumerate() {
        let mut line = format!(
            "{} ({:.1}x the median) at {:.3} s",
            time(run.time),
            factor(run),
            run.start.as_secs_f64()
        );
        if !run.tag.is_empty() {
            write!(line, ", \"{}\"", name(&run.tag))?;
        }
        if let Some((func, extra)) = stats.culprit(run) {
            write!(line, ": {} extra in {}", time(extra), name(&func.name))?;
        }
        out.push_str(if place == 0 { "\n" } else { "" });
        labelled(out, if place == 0 { "slowest" } else { "" }, &[line])?;
    }
    Ok(())
}

fn advice(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    let (notes, advice): (Vec<_>, Vec<_>) =
        stats.advice.iter().partition(|advice| advice.rule == Rule::FewSamples);
    out.push_str(if stats.advice.is_empty() { "" } else { "\n" });
    for advice in advice.iter().take(ADVICE_SHOWN).chain(&notes) {
        let (label, stake) = match advice.rule {
            Rule::FewSamples => ("note", String::new()),
            _ => (
                "advice",
                format!(" About {} a run is at stake.", time(stats.per_run(advice.at_stake))),
            ),
        };
        let func = name(&advice.func);
        let evidence = plain_text(&advice.evidence);
        let text = format!("{BOLD}{func}{BOLD:#}: {evidence}.{stake} Try: {}.", advice.suggestion);
        paragraph(out, &format!("  {NOTICE}{label:<9}{NOTICE:#}"), &text)?;
    }
    let more = advice.len().saturating_sub(ADVICE_SHOWN) as u64;
    labelled(
        out,
        "",
        Option::as_slice(
            &(more > 0).then(|| format!("and {} more, with less at stake", count(more))),
        ),
    )
}

fn details(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    for (id, func) in stats.funcs.iter().enumerate() {
        let details = &func.details;
        let counters = &func.counters;
        let texts = [
            ("type", &details.element_type),
            ("shape", &details.shape),
            ("schedule", &details.schedule),
            ("storage", &details.storage),
            ("inputs", &details.inputs.join(", ")),
        ];
        let counts = [
            (
                "points",
                vec![(counters.points_computed, "computed"), (counters.points_needed, "needed")],
            ),
            (
                "parallel",
                vec![(counters.parallel_loops, "loops"), (counters.parallel_tasks, "tasks")],
            ),
            (
                "loads",
                vec![
                    (counters.vector_loads, "vector"),
                    (counters.gathered_loads, "gathered"),
                    (counters.scalar_loads, "scalar"),
                    (counters.bytes_loaded, "bytes"),
                ],
            ),
            (
                "stores",
                vec![
                    (counters.vector_stores, "vector"),
                    (counters.scattered_stores, "scattered"),
                    (counters.scalar_stores, "scalar"),
                    (counters.bytes_stored, "bytes"),
                ],
            ),
        ];
        let mut lines = String::new();
        for (label, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            labelled(&mut lines, label, &[plain_text(text).into()])?;
        }
        for (label, counts) in counts {
            let counts = counts.iter().filter(|(total, _)| *total > 0);
            let each_run = counts.map(|(total, what)| {
                format!("{} {what}", number(ratio(*total as f64, stats.runs as f64)))
            });
            labelled(&mut lines, label, &each_run.collect::<Vec<_>>())?;
        }
        if !lines.is_empty() {
            let wall = time(stats.per_run(func.time));
            write!(
                out,
                "\n  {BOLD}{}{BOLD:#}  {DIM}func {id}; {wall} and these counts in each run{DIM:#}\n{lines}",
                name(&func.name)
            )?;
        }
    }
    out.push_str(if stats.loop_nest.is_empty() { "" } else { "\n" });
    for line in &stats.loop_nest {
        let share =
            line.func.map_or(String::new(), |func| percent(stats.share(stats.funcs[func].time)));
        writeln!(out, "  {share:>6}  {}", plain_text(&line.text))?;
    }
    Ok(())
}

pub(super) fn render_brief(out: &mut String, pipelines: &[PipelineStats]) -> fmt::Result {
    if pipelines.is_empty() {
        return Ok(());
    }
    let mut table = Table::new([
        ("pipeline", Left),
        ("total", Right),
        ("runs", Right),
        ("p50", Right),
        ("heap peak", Right),
        ("slowest func", Left),
    ]);
    for stats in pipelines {
        let slowest = stats.funcs.iter().max_by_key(|func| func.time).filter(|_| stats.runs > 0);
        let slowest = slowest.map_or(String::new(), |func| {
            format!("{} {}", name(&func.name), percent(stats.share(func.time)))
        });
        let median = time(stats.latency.quantile(0.5));
        let heap = bytes(stats.memory_peak);
        table.row(
            [name(&stats.name), time(stats.time), count(stats.runs), median, heap, slowest]
                .map(Cell::from),
        );
    }
    writeln!(out)?;
    table.render(out)
}
