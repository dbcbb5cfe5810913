//! `diff`: two profiles side by side, and a gate on regressions.

use std::fmt::Write as _;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use stagelight::Profile;
use stagelight::internal::units::{bytes, count, time};
use stagelight::internal::{Align, Cell, Table, plain_text};
use stagelight::profile::PipelineStats;

use crate::arguments::Diff;
use crate::compare::{Change, Comparison, FuncChange, Pairs, compare, pair};
use crate::sources::{self, Input};
use crate::{files, labels};

/// The exit status when the gate fails.
const REGRESSION: u8 = 1;
/// At most this many funcs are shown for a pipeline, starting with those that changed the most.
const MAX_ROWS: usize = 40;

pub(crate) fn diff(arguments: &Diff) -> Result<ExitCode> {
    let mut inputs = [Input::load(&arguments.old)?, Input::load(&arguments.new)?];
    let (mut text, failed) = render(&inputs[0].profile, &inputs[1].profile, arguments.fail_above)?;
    if sources::share_a_recording(&mut inputs) {
        text.insert_str(
            0,
            "warning: a recording is in both files, so it is compared with itself\n\n",
        );
    }
    files::print_styled(&text)?;
    Ok(ExitCode::from(if failed { REGRESSION } else { 0 }))
}

/// Returns the comparison as styled text, and whether the gate fails.
pub(crate) fn render(old: &Profile, new: &Profile, limit: Option<f64>) -> Result<(String, bool)> {
    let mut out = String::new();
    let mut failures = Vec::new();
    if old.machines.iter().any(|machine| !new.machines.contains(machine))
        || old.machines.len() != new.machines.len()
    {
        writeln!(
            out,
            "warning: the machines differ, so times may not be comparable\n  old: {}\n  new: {}\n",
            old.describe_machines(),
            new.describe_machines()
        )?;
    }
    let pairs = pair(old, new);
    ensure!(
        pairs.iter().any(|pair| pair.0.is_some_and(|old| old.runs > 0) && pair.1.is_some()),
        "there is nothing to compare: no pipeline of the same name ran in both profiles"
    );
    for (name, &pair) in headings(&pairs).iter().zip(&pairs) {
        match pair {
            (old, Some(new)) if new.runs == 0 => {
                writeln!(out, "{name}  every run failed ({})\n", count(new.failed_runs))?;
                if limit.is_some() && old.is_some_and(|old| old.runs > 0) {
                    failures.push(format!("{name}: it worked before, and now every run fails"));
                }
            }
            (Some(old), Some(_)) if old.runs == 0 => {
                writeln!(out, "{name}  works now; every run failed before\n")?;
            }
            (Some(old), Some(new)) => {
                let comparison = compare(old, new);
                let describe = |runs: u64, recordings: usize| {
                    format!("{} in {}", count(runs), count(recordings as u64))
                };
                writeln!(
                    out,
                    "{name}  (runs in recordings: {} → {})",
                    describe(old.runs, old.each_recording().len()),
                    describe(new.runs, new.each_recording().len())
                )?;
                if let Some(change) = change_of_threads(old, new) {
                    writeln!(out, "  warning: the threads working {change}")?;
                }
                writeln!(out, "{}", table(&comparison)?)?;
                failures.extend(
                    limit
                        .iter()
                        .flat_map(|&limit| regressions(&comparison, limit))
                        .map(|failure| format!("{name}: {failure}")),
                );
            }
            (Some(_), None) => writeln!(out, "{name}  removed\n")?,
            (None, _) => writeln!(out, "{name}  added\n")?,
        }
    }
    failures.iter().try_for_each(|failure| writeln!(out, "FAIL  {failure}"))?;
    if let Some(limit) = limit.filter(|_| failures.is_empty()) {
        writeln!(
            out,
            "ok  no median run time or peak of memory grew by more than {} beyond noise",
            signed(limit)
        )?;
    }
    Ok((out, !failures.is_empty()))
}

/// A different heading for each pair of pipelines: the name, and the fingerprints if the name is shared.
fn headings(pairs: &Pairs<'_, PipelineStats>) -> Vec<String> {
    let latest = Vec::from_iter(pairs.iter().filter_map(|&(old, new)| new.or(old)));
    let suffixes = labels::suffixes(latest.iter().copied());
    let heading = |index: usize| {
        let PipelineStats { name, fingerprint, .. } = latest[index];
        let suffix = &suffixes[index];
        let changed =
            pairs[index].0.filter(|old| !suffix.is_empty() && old.fingerprint != *fingerprint);
        let before = changed.map_or(String::new(), |old| format!(" {} →", labels::tag(old)));
        plain_text(&format!("{name}{before}{suffix}")).into_owned()
    };
    (0..latest.len()).map(heading).collect()
}

/// Describes a change in the number of working threads. A different thread pool, or other programs on
/// the same cores, would change the times even if the code had not changed.
fn change_of_threads(old: &PipelineStats, new: &PipelineStats) -> Option<String> {
    let before = old.most_threads()?;
    let after = new.most_threads()?;
    if before != after {
        return Some(format!("at once went from {before} to {after}"));
    }
    let before = old.threads()?;
    let after = new.threads()?;
    (before.max(after) > 1.2 * before.min(after))
        .then(|| format!("on average went from {before:.1} to {after:.1}"))
}

fn signed(fraction: f64) -> String {
    if fraction.is_finite() { format!("{:+.1}%", 100.0 * fraction) } else { "from none".into() }
}

fn nanos(nanos: f64) -> String {
    time(Duration::from_nanos(nanos as u64))
}

fn size(size: f64) -> String {
    bytes(size as u64)
}

/// A sentence for each figure that grew by more than `limit` and by more than its noise.
fn regressions(comparison: &Comparison<'_>, limit: f64) -> Vec<String> {
    let most = |of: fn(&FuncChange<'_>) -> Change| {
        let worst = comparison
            .funcs
            .iter()
            .filter(|func| of(func).difference() > 0.0)
            .max_by(|a, b| of(a).difference().total_cmp(&of(b).difference()));
        worst.map_or(String::new(), |func| {
            let doubt = if of(func).is_real() { "" } else { " (though within its own noise)" };
            format!(", most of all in {}{doubt}", plain_text(func.name))
        })
    };
    let figures = [
        ("the median run", comparison.time, nanos as fn(f64) -> String, most(|func| func.time)),
        ("peak memory", comparison.memory, size, most(|func| func.memory)),
    ];
    let failed =
        figures.into_iter().filter(|(_, change, ..)| change.is_real() && change.fraction() > limit);
    failed
        .map(|(what, change, show, most)| {
            format!(
                "{what} went from {} to {} ({}){most}",
                show(change.old),
                show(change.new),
                signed(change.fraction())
            )
        })
        .collect()
}

fn table(comparison: &Comparison<'_>) -> Result<String> {
    let mut table = Table::new([
        ("figure", Align::Left),
        ("old", Align::Right),
        ("new", Align::Right),
        ("change", Align::Right),
        ("noise", Align::Right),
        ("verdict", Align::Left),
    ]);
    let mut row = |name: &str, change: Change, show: fn(f64) -> String, verdict: &str| {
        let cells = [
            name.into(),
            show(change.old),
            show(change.new),
            signed(change.fraction()),
            format!("±{}", show(change.noise)),
            verdict.into(),
        ];
        table.row(cells.map(Cell::from));
    };
    let verdict = |change: Change, [more, less]: [&'static str; 2]| match change.difference() {
        0.0 => "same",
        _ if !change.is_real() => "within noise",
        ..0.0 => less,
        _ => more,
    };
    row("median run", comparison.time, nanos, verdict(comparison.time, ["slower", "faster"]));
    row("peak memory", comparison.memory, size, verdict(comparison.memory, ["larger", "smaller"]));
    for func in comparison.funcs.iter().take(MAX_ROWS) {
        let name: String = plain_text(func.name).chars().take(40).collect();
        row(
            &format!("  {name}"),
            func.time,
            nanos,
            func.presence.unwrap_or(verdict(func.time, ["slower", "faster"])),
        );
        if func.memory.difference() != 0.0 {
            row(
                "    its peak memory",
                func.memory,
                size,
                verdict(func.memory, ["larger", "smaller"]),
            );
        }
    }
    if let Some(rest @ 1..) = comparison.funcs.len().checked_sub(MAX_ROWS) {
        table.note(format!("  and {} more, which changed less", count(rest as u64)));
    }
    let mut text = String::new();
    table.render(&mut text)?;
    Ok(text)
}
