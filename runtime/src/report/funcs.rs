//! A pipeline's table of funcs.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::{Options, Sort, phrases};
use crate::profile::tree::depth_first;
use crate::profile::{FuncKind, FuncStats, PipelineStats};
use crate::text::Align::{Left, Right};
use crate::text::units::{bytes, number, percent, time};
use crate::text::{ACCENT, DIM, NOTICE, PLAIN, counted, name};
use crate::text::{Cell, Table};

const BAR_COLUMNS: f64 = 8.0;
/// Deeper funcs are drawn at this depth.
const MAX_INDENT: usize = 12;

pub(super) fn render(out: &mut String, stats: &PipelineStats, options: &Options) -> fmt::Result {
    let mut table = Table::new([
        ("func", Left),
        ("wall/run", Right),
        ("share", Right),
        ("95%", Left),
        ("", Left),
        ("threads", Right),
        ("memory", Right),
        ("ns/pt", Right),
        ("GB/s", Right),
        ("redo", Right),
    ]);
    let shown = choose(stats, options);
    let mut has_estimates = false;
    for (lead, below, index) in arrange(stats, &shown, options.sort) {
        let func = &stats.funcs[index];
        table.row(cells(stats, func, lead));
        if let Some(causes) = phrases::causes(stats, func) {
            table.note(format!("{below}{causes}"));
        }
        if let Some(inlined) = phrases::inlined(stats, func) {
            table.note(format!("{below}inlined: {inlined}"));
            has_estimates |= inlined.contains('~') && !func.inlined_times().is_empty();
        }
        has_estimates |= func.estimated;
    }
    let hidden = stats.funcs.iter().zip(&shown).filter(|(func, shown)| !**shown && has_row(func));
    let (funcs, wall) =
        hidden.fold((0, Duration::ZERO), |(funcs, wall), (func, _)| (funcs + 1, wall + func.time));
    if funcs > 0 {
        let label = format!("({})", counted(funcs, "other row"));
        table.row([
            Cell(DIM, label),
            time(stats.per_run(wall)).into(),
            percent(stats.share(wall)).into(),
        ]);
    }
    if stats.funcs.iter().any(|func| func.unsampled) {
        table.note("? no sample fell in this stage, so its first row holds all of its time".into());
    }
    if has_estimates {
        table.note("~ an estimate, from the cost of the func's instructions".into());
    }
    table.render(out)
}

fn has_row(func: &FuncStats) -> bool {
    func.kind == FuncKind::Func || !func.time.is_zero()
}

/// The costliest rows, and in a tree their ancestors.
fn choose(stats: &PipelineStats, options: &Options) -> Vec<bool> {
    let mut by_cost: Vec<usize> =
        (0..stats.funcs.len()).filter(|&index| has_row(&stats.funcs[index])).collect();
    by_cost.sort_by_key(|&index| Reverse(stats.funcs[index].time));
    let mut shown = vec![false; stats.funcs.len()];
    for &index in by_cost.iter().take(options.rows) {
        let mut next = Some(index);
        while let Some(index) = next.filter(|&index| !shown[index]) {
            shown[index] = true;
            next = stats.funcs[index].parent.filter(|_| options.sort == Sort::Tree);
        }
    }
    shown
}

/// The rows in order, each with what is drawn before its name and before a line under it.
fn arrange(stats: &PipelineStats, shown: &[bool], sort: Sort) -> Vec<(String, String, usize)> {
    let mut rows =
        depth_first(stats.funcs.iter().map(|func| func.parent.filter(|_| sort == Sort::Tree)));
    rows.retain(|&(_, index)| shown[index]);
    match sort {
        Sort::Tree => {}
        Sort::Time => rows.sort_by_key(|&(_, index)| Reverse(stats.funcs[index].time)),
        Sort::Name => rows.sort_by_key(|&(_, index)| {
            (stats.funcs[index].kind != FuncKind::Func, &stats.funcs[index].name)
        }),
    }
    // Going up from the last row: at which depths does a later row still hang?
    let mut continues = [false; MAX_INDENT + 2];
    let mut arranged = Vec::new();
    for (depth, index) in rows.into_iter().rev() {
        let depth = depth.min(MAX_INDENT);
        let rails = |depths: &[bool]| -> String {
            depths.iter().skip(1).map(|&on| if on { "│ " } else { "  " }).collect()
        };
        let branch = if depth == 0 {
            ""
        } else if continues[depth] {
            "├ "
        } else {
            "└ "
        };
        arranged.push((rails(&continues[..depth]) + branch, rails(&continues[..depth + 2]), index));
        continues[depth] = true;
        continues[depth + 1..].fill(false);
    }
    arranged.reverse();
    arranged
}

fn cells(stats: &PipelineStats, func: &FuncStats, lead: String) -> [Cell; 10] {
    let is_func = func.kind == FuncKind::Func;
    let share = stats.share(func.time);
    let margin = match stats.share(func.time_margin) {
        _ if func.unsampled => "?".into(),
        0.0 => String::new(),
        _ if func.estimated => String::new(),
        margin => format!("±{:.1}", 100.0 * margin.min(1.0)),
    };
    let threads = match func.threads() {
        _ if !is_func => String::new(),
        Some(threads) => format!("{threads:.1}"),
        None => "?".into(),
    };
    let memory = match (func.memory_peak, func.stack_peak) {
        (0, 0) => String::new(),
        (0, stack) => format!("{} stack", bytes(stack)),
        (heap, _) => bytes(heap),
    };
    let redo = func.recompute_ratio().filter(|&repeats| repeats >= 1.05);
    [
        Cell(if is_func { PLAIN } else { DIM }, lead + &name(&func.name)),
        time(stats.per_run(func.time)).into(),
        format!("{}{}", if func.estimated { "~" } else { "" }, percent(share)).into(),
        Cell(DIM, margin),
        Cell(ACCENT, bar(share)),
        threads.into(),
        memory.into(),
        func.nanos_per_point().map(number).unwrap_or_default().into(),
        func.gigabytes_per_second().map(number).unwrap_or_default().into(),
        Cell(NOTICE, redo.map(|repeats| format!("{repeats:.1}x")).unwrap_or_default()),
    ]
}

fn bar(share: f64) -> String {
    let eighths = (share.min(1.0) * BAR_COLUMNS * 8.0).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}
