//! One pipeline's part of the report, around its table of funcs.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use super::{Options, funcs, phrases};
use crate::profile::{Latency, PipelineStats, Rule, ratio};
use crate::text::Align::{Left, Right};
use crate::text::units::{bytes, count, number, percent, time};
use crate::text::{BOLD, DIM, NOTICE, counted, name, paragraph, plain_text};
use crate::text::{Cell, Table};

/// Failed or unfinished runs get a table if they have this much time, as a fraction of the good runs'.
const NOTABLE_SET_ASIDE: f64 = 0.1;
const SIZES_SHOWN: usize = 5;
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
        let label = format!("#{:.6} {}", plain_text(&stats.fingerprint), name(&stats.variant));
        write!(out, " {DIM}{}{DIM:#}", label.trim_end())?;
    }
    let mut parts = Vec::from_iter(
        phrases::set_aside(stats).into_iter().map(|runs| format!("{NOTICE}{runs}{NOTICE:#}")),
    );
    if stats.runs > 0 || parts.is_empty() {
        parts.insert(0, totals(stats));
    }
    writeln!(out, "  {}", parts.join("; "))?;
    summary(out, stats)?;
    if stats.folded_pipelines > 0 {
        return Ok(());
    }
    if stats.runs > 0 {
        writeln!(out)?;
        funcs::render(out, stats, options)?;
        outliers(out, stats)?;
        advice(out, stats)?;
    }
    for (label, runs) in [("failed", stats.failed()), ("unfinished", stats.unfinished())] {
        let is_notable = |runs: &PipelineStats| runs.time > stats.time.mul_f64(NOTABLE_SET_ASIDE);
        if let Some(runs) = runs.filter(is_notable) {
            writeln!(out, "\n  {NOTICE}{label}{NOTICE:#}  {}", totals(&runs))?;
            labelled(out, "unseen", phrases::unseen(&runs).as_slice())?;
            funcs::render(out, &runs, options)?;
        }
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

fn totals(stats: &PipelineStats) -> String {
    let runs = counted(stats.runs, "run");
    let mut totals =
        format!("{} in {runs}, {}", time(stats.time), counted(stats.samples, "sample"));
    if stats.folded_pipelines > 0 {
        totals += &format!(", from {}", counted(stats.folded_pipelines, "pipeline"));
    }
    totals
}

fn quantiles(latency: &Latency) -> impl Iterator<Item = String> {
    let quantiles = [("p50", 0.5), ("p99", 0.99), ("max", 1.0)].into_iter();
    let later = quantiles
        .filter(|_| latency.later_runs() > 0)
        .map(|(label, fraction)| format!("{label} {}", time(latency.quantile(fraction))));
    later.chain(latency.first().map(|first| format!("first run {}", time(first))))
}

/// Writes one line of run times, or one for each size if there are several.
fn run_times(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    if stats.sizes.len() <= 1 {
        let mean = format!("mean {}", time(stats.per_run(stats.time)));
        let mean = (stats.latency.later_runs() > 0).then_some(mean);
        let parts = mean.into_iter().chain(quantiles(&stats.latency));
        return labelled(out, "per run", &Vec::from_iter(parts));
    }
    let mut shown = Vec::from_iter(&stats.sizes);
    shown.sort_by_cached_key(|class| {
        Reverse(class.latency.quantile(0.5).as_nanos() * u128::from(class.runs()))
    });
    let rest = shown.split_off(SIZES_SHOWN.min(shown.len()));
    shown.sort_by_key(|class| class.size);
    for (place, class) in shown.into_iter().enumerate() {
        let runs = format!("size {}: {}", phrases::size(class), counted(class.runs(), "run"));
        let parts = [runs].into_iter().chain(quantiles(&class.latency));
        labelled(out, if place == 0 { "per run" } else { "" }, &Vec::from_iter(parts))?;
    }
    let runs = rest.iter().map(|class| class.runs()).fold(0, u64::saturating_add);
    let sizes = counted(rest.len() as u64, "other size");
    labelled(
        out,
        "",
        (runs > 0).then(|| format!("and {} of {sizes}", counted(runs, "run"))).as_slice(),
    )
}

fn summary(out: &mut String, stats: &PipelineStats) -> fmt::Result {
    run_times(out, stats)?;
    if stats.runs > 0 {
        labelled(out, "threads", &phrases::threads(stats))?;
    }
    labelled(out, "unseen", phrases::unseen(stats).as_slice())?;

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
    heap.extend((heap.is_empty() && stats.runs > 0).then(|| "none".into()));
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
    for (place, (run, factor)) in stats.outliers().into_iter().take(OUTLIERS_SHOWN).enumerate() {
        let size = run.size.filter(|_| stats.sizes.len() > 1);
        let mut line = format!(
            "{} ({factor:.1}x the median{}) at {:.3} s",
            time(run.time),
            size.map_or(String::new(), |size| format!(" for size {}", count(size))),
            run.start.as_secs_f64()
        );
        if !run.tag.is_empty() {
            write!(line, ", \"{}\"", name(&run.tag))?;
        }
        if let Some(culprit) = phrases::culprit(stats, run) {
            write!(line, ": {culprit}")?;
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
        let (func, like) = (name(&advice.func), phrases::like_funcs(advice));
        let evidence = plain_text(&advice.evidence);
        let text = format!(
            "{BOLD}{func}{BOLD:#}{like}: {evidence}.{stake} Try: {}.",
            plain_text(&advice.suggestion)
        );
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
            ("work", vec![(counters.operations, "operations")]),
            ("faults", vec![(func.causes.page_faults.unwrap_or(0), "pages")]),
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
            let cpu_time =
                func.causes.cpu_time.map_or("unknown".into(), |it| time(stats.per_run(it)));
            write!(
                out,
                "\n  {BOLD}{}{BOLD:#}  {DIM}func {id}; each run has {wall}, CPU time {cpu_time}, and these counts{DIM:#}\n{lines}",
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
