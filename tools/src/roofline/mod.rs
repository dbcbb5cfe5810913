//! `report --roofline`: each func against the ceilings of the machine.

mod ceilings;
mod verdict;

use std::fmt::Write as _;

use anyhow::Result;
pub(crate) use ceilings::Ceilings;
use stagelight::Profile;
use stagelight::internal::units::{number, percent};
use stagelight::internal::{Align, Cell, Table, plain_text};
use stagelight::profile::{FuncKind, FuncStats, PipelineStats};
use stagelight::report::Options;
pub(crate) use verdict::{Rates, judge};

use crate::labels::labelled;

/// Funcs with a smaller share of their pipeline's time are left out.
const LEAST_SHARE: f64 = 0.02;
/// A larger gain than this is not worth stating exactly.
const MOST_GAIN: f64 = 100.0;

pub(crate) const FOREIGN: &str = "The profile is not known to come from a machine like this one, so \
    there are no ceilings. Make the report where it was recorded.";

/// Measures the ceilings, unless `profile` may come from another kind of machine.
pub(crate) fn ceilings_for(profile: &Profile) -> Result<Option<Ceilings>> {
    profile.is_from_this_machine().then(Ceilings::measure).transpose()
}

/// The funcs that are worth judging, the costliest first.
pub(crate) fn notable_funcs(stats: &PipelineStats) -> Vec<&FuncStats> {
    let is_notable =
        |func: &&FuncStats| func.kind == FuncKind::Func && stats.share(func.time) >= LEAST_SHARE;
    let mut funcs = Vec::from_iter(stats.funcs.iter().filter(is_notable));
    funcs.sort_by_key(|func| std::cmp::Reverse(func.time));
    funcs
}

pub(crate) fn spell_gain(gain: Option<f64>) -> String {
    match gain {
        None => String::new(),
        Some(MOST_GAIN..) => format!(">{MOST_GAIN}x"),
        Some(gain) => format!("{gain:.1}x"),
    }
}

pub(crate) fn describe(ceilings: &Ceilings) -> String {
    let levels = ceilings
        .levels
        .iter()
        .map(|level| format!("{} {}", level.name, number(level.bandwidth[0])));
    format!(
        "ceilings for one core: {} Gop/s; GB/s from {}; {} ns a lookup; {} ns a page fault",
        number(ceilings.arithmetic * ceilings.lanes),
        Vec::from_iter(levels).join(", "),
        number(ceilings.lookup_nanos),
        number(ceilings.fault_nanos)
    )
}

/// The roofline's part of the text report, with ANSI styles.
pub(crate) fn text(
    profile: &Profile,
    ceilings: Option<&Ceilings>,
    options: &Options,
) -> Result<String> {
    let mut out = format!("\nroofline\n  {}\n", ceilings.map_or(FOREIGN.into(), describe));
    let ran = labelled(&profile.pipelines)
        .filter(|(_, stats)| stats.runs > 0 && stats.folded_pipelines == 0);
    for (name, stats) in ran.take(options.pipelines) {
        writeln!(out, "\n{}", plain_text(&name))?;
        let mut table = Table::new([
            ("func", Align::Left),
            ("share", Align::Right),
            ("Gop/s", Align::Right),
            ("ALU", Align::Right),
            ("GB/s", Align::Right),
            ("from", Align::Left),
            ("used", Align::Right),
            ("gain", Align::Right),
            ("limited by", Align::Left),
        ]);
        for func in notable_funcs(stats).into_iter().take(options.rows) {
            table.row(cells(stats, func, ceilings).map(Cell::from));
        }
        table.render(&mut out)?;
    }
    Ok(out)
}

fn cells(stats: &PipelineStats, func: &FuncStats, ceilings: Option<&Ceilings>) -> [String; 9] {
    let judgement = judge(stats, func, ceilings);
    let rate = |of: fn(Rates) -> f64| Rates::of(func).map(of).map(number).unwrap_or_default();
    let used = |fraction: f64| format!("{:.0}%", 100.0 * fraction.min(1.0));
    let [arithmetic, level, bandwidth] = judgement.usage.map_or(Default::default(), |usage| {
        [used(usage.arithmetic), usage.level, used(usage.bandwidth[0])]
    });
    [
        plain_text(&func.name).chars().take(32).collect(),
        percent(stats.share(func.time)),
        rate(|rates| rates.operations),
        arithmetic,
        rate(|rates| rates.bytes),
        level,
        bandwidth,
        spell_gain(judgement.gain),
        judgement.verdict.to_string(),
    ]
}
