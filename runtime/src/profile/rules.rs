//! From figures to things to try.
//!
//! Each rule estimates the time that following it could save. Faster code saves only time on the
//! processor. Advice below [`WORTHWHILE`] is dropped.

use std::time::Duration;

use super::{Advice, FuncKind, FuncStats, PipelineStats, Rule, StageStats, ratio};
use crate::text::units::{bytes, count, number, percent, time};

/// The share of a pipeline's time that must be at stake.
const WORTHWHILE: f64 = 0.08;
/// Ticks that a stage needs before its shares or its thread count are trusted.
const ENOUGH_TICKS: f64 = 25.0;
/// Threads that wait for a core for this fraction of their time make even tasks look uneven.
const BUSY_MACHINE: f64 = 0.1;
/// A parallel loop shorter than this cannot repay waking another thread.
const SHORTEST_LOOP: Duration = Duration::from_micros(10);
/// A stage this long is worth sharing even if nothing else is parallel.
const LONG_STAGE: Duration = Duration::from_millis(1);
/// Waking threads seldom explains this share of the time.
const MUCH_WAITING: f64 = 0.2;
const SHORTEST_TASK: Duration = Duration::from_nanos(25);
/// About the fastest that a system hands out zeroed pages.
const FRESH_BYTES_PER_NANOSECOND: u64 = 50;
/// Operations that cost about as much as storing a value and loading it again.
const STORE_AND_LOAD: u64 = 8;

struct Adviser<'a> {
    pipeline: &'a PipelineStats,
    cores: f64,
    advice: Vec<Advice>,
}

pub(super) fn for_pipeline(pipeline: &PipelineStats, cores: usize) -> Vec<Advice> {
    if pipeline.folded_pipelines > 0 {
        return Vec::new();
    }
    let mut adviser = Adviser { pipeline, cores: cores as f64, advice: Vec::new() };
    let members = pipeline.members();
    let any_parallel = pipeline.funcs.iter().any(|func| func.counters.parallel_loops > 0);
    let mut unsure = Vec::new();
    for stage in pipeline.stages.iter().filter(|stage| pipeline.share(stage.time) >= WORTHWHILE) {
        let members = Vec::from_iter(members[stage.func].iter().map(|&func| &pipeline.funcs[func]));
        adviser.threads(stage, &members, any_parallel);
        if members.len() > 1 && stage.samples.effective_ticks() < ENOUGH_TICKS {
            unsure.push(stage);
            continue;
        }
        for func in members {
            adviser.vectors(func);
            adviser.repeated_work(func);
        }
    }
    adviser.allocation();
    if !any_parallel {
        adviser.waiting();
        adviser.last_of_all_threads();
    }
    adviser.advice.sort_by_key(|advice| std::cmp::Reverse(advice.at_stake));
    adviser.advice.extend(unsure.into_iter().max_by_key(|stage| stage.time).map(|stage| Advice {
        rule: Rule::FewSamples,
        func: pipeline.funcs[stage.func].name.clone(),
        at_stake: Duration::ZERO,
        evidence: format!(
            "too few samples ({}) to tell the funcs in this stage apart",
            stage.samples.ticks
        ),
        suggestion: "add runs, or sample faster with STAGELIGHT_INTERVAL".into(),
    }));
    adviser.advice
}

impl Adviser<'_> {
    /// Gives advice that could save the fraction `saving` of `time`.
    fn give(
        &mut self,
        rule: Rule,
        func: &str,
        (time, saving): (Duration, f64),
        evidence: String,
        suggestion: &str,
    ) {
        let at_stake =
            Duration::from_nanos((time.as_nanos() as f64 * saving.clamp(0.0, 1.0)) as u64);
        if self.pipeline.share(at_stake) >= WORTHWHILE {
            self.advice.push(Advice {
                rule,
                func: func.into(),
                at_stake,
                evidence,
                suggestion: suggestion.into(),
            });
        }
    }

    fn vectors(&mut self, func: &FuncStats) {
        let counters = &func.counters;
        let details = &func.details;
        let name = &func.name;
        let scalar = ratio(counters.scalar_stores as f64, counters.points_computed as f64).min(1.0);
        let register_bytes = details.known_register_bytes();
        let filled = details.vector_bytes as f64 / register_bytes as f64;
        if scalar > 0.5 && !details.is_sequential {
            let evidence = format!("{} of its points are computed one at a time", percent(scalar));
            let suggestion = match details.vector_bytes {
                0 => "`vectorize` its innermost loop",
                _ => {
                    "its vector loops are too short: `compute_at` an outer loop, or `vectorize` a longer dimension"
                }
            };
            self.give(
                Rule::Scalar,
                name,
                (func.running_time(), 0.75 * scalar),
                evidence,
                suggestion,
            );
        } else if filled > 0.0 && filled < 1.0 {
            let evidence = format!(
                "its vectors fill {} of a register's {register_bytes} bytes",
                details.vector_bytes
            );
            self.give(
                Rule::NarrowVectors,
                name,
                (func.running_time(), 1.0 - filled),
                evidence,
                "`vectorize` with more lanes",
            );
        }
        let by_lane = counters.gathered_loads as f64 + counters.scattered_stores as f64;
        let by_lane =
            ratio(by_lane, by_lane + counters.vector_loads as f64 + counters.vector_stores as f64);
        if by_lane > 0.5 && !details.has_lookups {
            let evidence =
                format!("{} of its vector loads and stores go a lane at a time", percent(by_lane));
            let suggestion =
                "`vectorize` the dimension that is dense in memory, or `reorder_storage` to match";
            self.give(
                Rule::Gathers,
                name,
                (func.running_time(), 0.6 * by_lane),
                evidence,
                suggestion,
            );
        }
    }

    fn repeated_work(&mut self, func: &FuncStats) {
        if let Some(repeats) = func.recompute_ratio().filter(|&repeats| repeats >= 1.75) {
            let evidence = format!("each point is computed {repeats:.1} times");
            let suggestion = "`store_at` an outer loop to reuse points, or `compute_at` one";
            self.give(
                Rule::Recompute,
                &func.name,
                (func.running_time(), 1.0 - repeats.recip()),
                evidence,
                suggestion,
            );
        }
        let costly = func
            .details
            .inlined
            .iter()
            .filter(|one| one.copies >= 3 && one.operations >= STORE_AND_LOAD);
        if let Some(worst) = costly.max_by_key(|one| one.copies.saturating_mul(one.operations)) {
            let spare = (worst.copies - 1) as f64 * worst.operations as f64;
            let saving = ratio(spare, func.details.operations as f64);
            let evidence = format!(
                "its {} operations are inlined {} times into {}",
                worst.operations, worst.copies, func.name
            );
            self.give(
                Rule::Inlining,
                &worst.name,
                (func.running_time(), saving),
                evidence,
                "`compute_at` a loop of its consumer",
            );
        }
    }

    fn threads(&mut self, stage: &StageStats, members: &[&FuncStats], any_parallel: bool) {
        let root = members[0];
        let owner = members.iter().max_by_key(|func| func.counters.parallel_loops).unwrap_or(&root);
        let loops = owner.counters.parallel_loops as f64;
        let tasks = owner.counters.parallel_tasks as f64;
        let per_loop = ratio(tasks, loops);
        let loop_time = stage.time.div_f64(loops.max(1.0));
        let task_time = stage.time.div_f64(tasks.max(1.0));
        if loops == 0.0 {
            let can_gain = self.pipeline.per_run(stage.time) >= 5 * SHORTEST_LOOP
                && !root.details.is_sequential;
            if any_parallel && can_gain && root.kind == FuncKind::Func {
                let evidence = "it runs on one thread while other stages are parallel".into();
                self.give(
                    Rule::Serial,
                    &root.name,
                    (stage.time, 1.0 - self.cores.recip()),
                    evidence,
                    "make its outer loop `parallel`",
                );
            }
        } else if loop_time < SHORTEST_LOOP {
            let each_run = number(ratio(loops, self.pipeline.runs as f64));
            let evidence =
                format!("its parallel loops ({each_run} a run) last only {} each", time(loop_time));
            self.give(
                Rule::TooFine,
                &owner.name,
                (stage.time, 0.5),
                evidence,
                "make an outer loop `parallel` instead, or none",
            );
        } else if task_time < SHORTEST_TASK {
            let evidence = format!("its parallel tasks last only {} each", time(task_time));
            self.give(
                Rule::TooFine,
                &owner.name,
                (stage.time, 0.3),
                evidence,
                "`split` the loop, and make the outer one `parallel`",
            );
        } else if per_loop < self.cores {
            let evidence = format!(
                "its parallel loop has {} tasks for {} cores",
                number(per_loop),
                self.cores
            );
            let suggestion = "`split` by a smaller factor, or `fuse` two loops";
            self.give(
                Rule::FewTasks,
                &owner.name,
                (stage.time, 1.0 - per_loop / self.cores),
                evidence,
                suggestion,
            );
        } else if stage.samples.effective_ticks() >= ENOUGH_TICKS && per_loop < 8.0 * self.cores {
            let most = f64::from(stage.samples.most_threads).min(self.cores);
            let busy = stage.samples.mean_threads();
            let waited: Duration =
                members.iter().filter_map(|func| func.causes.core_wait_time).sum();
            let is_machine_busy =
                waited.as_secs_f64() > BUSY_MACHINE * stage.time.as_secs_f64() * busy;
            if busy < 0.8 * most && !is_machine_busy {
                let evidence = format!(
                    "its {} tasks keep only {busy:.1} of {most} threads busy",
                    number(per_loop)
                );
                self.give(
                    Rule::UnevenTasks,
                    &owner.name,
                    (stage.time, 1.0 - busy / most),
                    evidence,
                    "`split` by a smaller factor",
                );
            }
        }
    }

    /// A pipeline may be serial on purpose, so this comes only when nothing else is left to try.
    fn last_of_all_threads(&mut self) {
        let pipeline = self.pipeline;
        let Some(stage) = pipeline.stages.iter().max_by_key(|stage| stage.time) else { return };
        let root = &pipeline.funcs[stage.func];
        // Without counts, nothing says that it has no parallel loops.
        let can_gain = root.counters.points_computed > 0 && !root.details.is_sequential;
        if self.advice.is_empty() && can_gain && pipeline.per_run(stage.time) >= LONG_STAGE {
            let evidence = format!("the pipeline runs on one of {} cores", self.cores);
            let suggestion =
                "make its outer loop `parallel`, in strips if a window slides along it";
            self.give(
                Rule::Serial,
                &root.name,
                (stage.time, 1.0 - self.cores.recip()),
                evidence,
                suggestion,
            );
        }
    }

    fn waiting(&mut self) {
        let pipeline = self.pipeline;
        let Some(row) = pipeline.funcs.iter().find(|row| row.kind == FuncKind::Waiting) else {
            return;
        };
        let at_least = row.time.saturating_sub(row.time_margin);
        if pipeline.share(at_least) >= MUCH_WAITING {
            let evidence = format!(
                "no thread is in a task for {} of the time",
                percent(pipeline.share(row.time))
            );
            let suggestion = "inside `parallel`, put all work in tasks, and start one for each chunk rather than each item";
            self.give(Rule::Waiting, &row.name, (at_least, 1.0), evidence, suggestion);
        }
    }

    fn allocation(&mut self) {
        let pipeline = self.pipeline;
        let funcs = || self.pipeline.funcs.iter();
        let Some(func) = funcs()
            .filter(|func| func.num_allocs > 0)
            .max_by_key(|func| (func.counters.bytes_fresh, func.memory_total))
        else {
            return;
        };
        let rows =
            funcs().filter(|row| matches!(row.kind, FuncKind::Allocating | FuncKind::Freeing));
        let in_allocator: Duration = rows.map(|row| row.time.saturating_sub(row.time_margin)).sum();
        // Every process must get its memory once, and may grow into it.
        let once = func.memory_peak.saturating_mul(2 * pipeline.each_recording().len() as u64);
        let again = func.counters.bytes_fresh.saturating_sub(once);
        let in_faults = Duration::from_nanos(again / FRESH_BYTES_PER_NANOSECOND).min(func.time);
        let evidence = match in_faults > in_allocator {
            true => format!(
                "{} a run come new from the system, and are faulted in again",
                bytes(func.counters.bytes_fresh / pipeline.runs.max(1))
            ),
            false => format!(
                "allocating and freeing take at least {} of the time, and it has the most bytes: {} in {} buffers",
                percent(pipeline.share(in_allocator)),
                bytes(func.memory_total),
                count(func.num_allocs)
            ),
        };
        let suggestion = "`compute_at` a loop of its consumer if the buffers are large, or `store_at` an outer loop if they are many";
        self.give(
            Rule::Allocation,
            &func.name,
            (in_allocator + in_faults, 1.0),
            evidence,
            suggestion,
        );
    }
}
