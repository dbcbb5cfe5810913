//! The findings that every kind of report shows, as plain text. Each is given only when it matters.

use std::time::Duration;

use crate::profile::{Causes, FuncStats, PipelineStats, SizeStats, SlowRun, ratio};
use crate::text::plain_text;
use crate::text::units::{count, number, percent, time};
use crate::text::{counted, name};

/// A state is named if threads spend this fraction of their time in it.
const NOTABLE_STATE: f64 = 0.1;
/// A func's causes are named only if it has this share of the pipeline's time, and this many samples.
const NOTABLE_SHARE: f64 = 0.05;
const ENOUGH_SAMPLES: u64 = 10;
/// Page faults are named if there are this many for each millisecond of CPU time.
const NOTABLE_FAULT_RATE: f64 = 20.0;
/// Unseen time is named if it is this share of the pipeline's.
const NOTABLE_UNSEEN: f64 = 0.05;
/// There is room under a row for this many columns of inlined funcs, and this many names.
const INLINED_COLUMNS: usize = 72;
const INLINED_SHOWN: usize = 6;

/// The states off the processor that matter, each with its fraction of thread time.
fn notable_states(causes: &Causes) -> impl Iterator<Item = (f64, &'static str)> {
    let [_, blocked, core_wait] = causes.fractions().unwrap_or_default();
    let states = [(blocked, "blocked"), (core_wait, "waiting for a core")];
    states.into_iter().filter(|&(fraction, _)| fraction >= NOTABLE_STATE)
}

/// How many threads a run has, by what they are doing.
pub fn threads(stats: &PipelineStats) -> Vec<String> {
    let Some(running) = stats.threads() else { return vec!["unknown".into()] };
    let in_funcs =
        ratio(stats.active_threads_numerator as f64, stats.active_threads_denominator as f64);
    let off = notable_states(&stats.causes)
        .map(|(part, state)| format!("{:.1} {state}", part * in_funcs));
    let off = Vec::from_iter(off);
    match stats.causes.cpu_time {
        None => vec![format!("{running:.1} in funcs"), "CPU time unknown".into()],
        Some(_) if off.is_empty() => vec![format!("{running:.1} working")],
        Some(_) => [vec![format!("{running:.1} on the processor")], off].concat(),
    }
}

/// Why `func` took its time, if that was anything but computing.
pub fn causes(stats: &PipelineStats, func: &FuncStats) -> Option<String> {
    let off =
        notable_states(&func.causes).map(|(part, state)| format!("{:.0}% {state}", 100.0 * part));
    let off = Vec::from_iter(off).join(", ");
    let off = (!off.is_empty()).then(|| format!("off the processor: {off}"));
    let faults =
        func.causes.page_faults.zip(func.causes.cpu_time).and_then(|(faults, cpu_time)| {
            let rate = ratio(faults as f64, cpu_time.as_secs_f64() * 1e3);
            let each_run = number(ratio(faults as f64, stats.runs as f64));
            (rate >= NOTABLE_FAULT_RATE).then(|| format!("page faults: {each_run} a run"))
        });
    let parts = Vec::from_iter(off.into_iter().chain(faults));
    let matters = stats.share(func.time) >= NOTABLE_SHARE && func.samples >= ENOUGH_SAMPLES;
    (matters && !parts.is_empty()).then(|| parts.join("; "))
}

/// The funcs inlined into `func`. Where their costs are known, the costliest come first, with estimates
/// of their shares of the pipeline.
pub fn inlined(stats: &PipelineStats, func: &FuncStats) -> Option<String> {
    let times = func.inlined_times().into_iter().chain(std::iter::repeat(Duration::ZERO));
    let mut funcs = Vec::from_iter(func.details.inlined.iter().zip(times));
    funcs.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
    let entries = funcs.iter().take(INLINED_SHOWN).map(|(inlined, time)| {
        match (100.0 * stats.share(*time)).round() {
            0.0 => name(&inlined.name),
            share => format!("{} ~{share}%", name(&inlined.name)),
        }
    });
    let mut entries = Vec::from_iter(entries);
    while entries.len() > 1 && entries.join(", ").len() > INLINED_COLUMNS {
        entries.pop();
    }
    let rest = match funcs.len() - entries.len() {
        0 => String::new(),
        rest => format!(" and {rest} more"),
    };
    (!entries.is_empty()).then(|| entries.join(", ") + &rest)
}

/// How much of the time the sampler could not see.
pub fn unseen(stats: &PipelineStats) -> Option<String> {
    let share = stats.share(stats.unseen_time);
    (share >= NOTABLE_UNSEEN).then(|| {
        format!(
            "{} of the time, while the sampler could not run; the intervals allow for it",
            percent(share)
        )
    })
}

/// The runs that failed, and those that have not ended.
pub fn set_aside(stats: &PipelineStats) -> Vec<String> {
    let kinds = [
        (stats.failed_runs, "failed run", stats.failed_time, ""),
        (stats.unfinished_runs, "unfinished run", stats.unfinished_time, " so far"),
    ];
    let phrase = |(runs, kind, spent, when): (u64, &str, Duration, &str)| match spent {
        Duration::ZERO => counted(runs, kind),
        _ => format!("{} ({}{when})", counted(runs, kind), time(spent)),
    };
    kinds.into_iter().filter(|&(runs, ..)| runs > 0).map(phrase).collect()
}

/// The size of a class of runs, such as `2,000` or `2,000 to 2,047`.
pub fn size(class: &SizeStats) -> String {
    match class.size {
        None => "not given".into(),
        Some([least, most]) if least == most => count(least),
        Some([least, most]) => format!("{} to {}", count(least), count(most)),
    }
}

/// The stage in which a slow run lost the most. One with funcs inside is called a stage, because any of
/// them may have lost the time.
pub fn culprit(stats: &PipelineStats, run: &SlowRun) -> Option<String> {
    let (root, extra) = stats.culprit_stage(run)?;
    let is_fused = stats.funcs.iter().any(|func| func.parent == Some(root));
    let kind = if is_fused { "the stage of " } else { "" };
    Some(format!("{} extra in {kind}{}", time(extra), name(&stats.funcs[root].name)))
}

/// What follows the name of the func that `advice` is about, if it is about others too.
pub fn like_funcs(advice: &crate::profile::Advice) -> String {
    match &advice.like_funcs[..] {
        [] => String::new(),
        [only] => format!(" (likewise {})", plain_text(only)),
        many => format!(" (likewise {} and {} more)", plain_text(&many[0]), many.len() - 1),
    }
}
