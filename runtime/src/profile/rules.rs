//! From figures to things to try.
//!
//! Each rule estimates the fraction of a func's time that following it could save. Faster code saves only
//! time on the processor. What one rule finds in several funcs is taken together, and is dropped if it is
//! below [`WORTHWHILE`].

use std::time::Duration;

use super::{Advice, FuncKind, FuncStats, PipelineStats, Remedy, Rule, StageStats, ratio};
use crate::text::units::{bytes, count, number, percent, time};

/// The share of a pipeline's time that must be at stake.
const WORTHWHILE: f64 = 0.08;
/// Ticks that a stage needs before its shares or its thread count are trusted.
const ENOUGH_TICKS: f64 = 25.0;
/// Threads that wait for a core for this fraction of their time make even tasks look uneven.
const BUSY_MACHINE: f64 = 0.1;
/// A parallel loop shorter than this cannot repay waking another thread.
const SHORTEST_LOOP: Duration = Duration::from_micros(10);
/// A pipeline this long is worth sharing even if nothing else is parallel.
const LONG_STAGE: Duration = Duration::from_millis(1);
/// Waking threads seldom explains this share of the time.
const MUCH_WAITING: f64 = 0.2;
const SHORTEST_TASK: Duration = Duration::from_nanos(25);
/// About the fastest that a system hands out zeroed pages.
const FRESH_BYTES_PER_NANOSECOND: u64 = 50;
/// Operations that cost about as much as storing a value and loading it again.
const STORE_AND_LOAD: u64 = 8;

/// A pipeline that is compiled this often is being compiled in a loop.
const MANY_COMPILATIONS: u64 = 3;
/// Fewer points than this in each production leave most lanes of a vector empty.
const FEW_POINTS: f64 = 4.0;

/// What one rule has found in one func.
struct Finding {
    advice: Advice,
    /// The rows whose time it is about, and that time.
    rows: Vec<usize>,
    time: Duration,
    /// The fraction of the time that could be saved.
    saving: f64,
}

struct Adviser<'a> {
    pipeline: &'a PipelineStats,
    cores: f64,
    findings: Vec<Finding>,
    /// The rows that the current rule is looking at.
    rows: Vec<usize>,
}

pub(super) fn for_pipeline(pipeline: &PipelineStats, cores: usize) -> Vec<Advice> {
    if pipeline.folded_pipelines > 0 {
        return Vec::new();
    }
    let mut adviser =
        Adviser { pipeline, cores: cores as f64, findings: Vec::new(), rows: Vec::new() };
    let members = pipeline.members();
    let any_parallel = pipeline.funcs.iter().any(|func| func.counters.parallel_loops > 0);
    let mut unsure = Vec::new();
    for stage in &pipeline.stages {
        let rows = &members[stage.func];
        adviser.rows.clone_from(rows);
        adviser.threads(
            stage,
            &Vec::from_iter(rows.iter().map(|&row| &pipeline.funcs[row])),
            any_parallel,
        );
        if rows.len() > 1 && stage.samples.effective_ticks() < ENOUGH_TICKS {
            unsure.extend((pipeline.share(stage.time) >= WORTHWHILE).then_some(stage));
            continue;
        }
        for &row in rows {
            adviser.rows = vec![row];
            adviser.vectors(&pipeline.funcs[row]);
            adviser.repeated_work(&pipeline.funcs[row]);
        }
    }
    adviser.rows.clear();
    adviser.allocation();
    adviser.compiling();
    if !any_parallel {
        adviser.waiting();
    }
    let mut advice = adviser.take_advice();
    if !any_parallel && advice.is_empty() {
        adviser.last_of_all_threads();
        advice = adviser.take_advice();
    }
    advice.extend(unsure.into_iter().max_by_key(|stage| stage.time).map(|stage| Advice {
        rule: Rule::FewSamples,
        func: pipeline.funcs[stage.func].name.clone(),
        like_funcs: Vec::new(),
        at_stake: Duration::ZERO,
        evidence: format!(
            "too few samples ({}) to tell the funcs in this stage apart",
            stage.samples.ticks
        ),
        suggestion: "add runs, or sample faster with STAGELIGHT_INTERVAL".into(),
    }));
    advice
}

/// Whether the order of a func's points rules out vectors and threads. Its remedies, if it has any, know better.
fn is_stuck(func: &FuncStats) -> bool {
    func.details.is_sequential && func.details.remedies.is_none()
}

impl Adviser<'_> {
    /// Notes that a change to `func` could save the fraction `saving` of `time`.
    fn give(
        &mut self,
        rule: Rule,
        func: &str,
        (time, saving): (Duration, f64),
        evidence: String,
        suggestion: &str,
    ) {
        let (func, suggestion) = (func.into(), suggestion.into());
        let advice = Advice {
            rule,
            func,
            like_funcs: Vec::new(),
            at_stake: Duration::ZERO,
            evidence,
            suggestion,
        };
        let saving = if saving > 0.0 { saving.min(1.0) } else { 0.0 };
        self.findings.push(Finding { advice, rows: self.rows.clone(), time, saving });
    }

    /// Like [`give`](Self::give), for a change to the schedule of `row` or of the `func` inlined into it. If
    /// the row has remedies, the advice is given only if one is for this rule, and in its words.
    fn mend(
        &mut self,
        rule: Rule,
        (row, func): (&FuncStats, &str),
        stake: (Duration, f64),
        evidence: String,
        general: &str,
    ) {
        let own = |remedies: &'_ [Remedy]| {
            remedies.iter().find(|it| it.rule == rule && it.func == func).map(|it| it.steps.clone())
        };
        if let Some(steps) = row.details.remedies.as_deref().map_or(Some(general.into()), own) {
            self.give(rule, func, stake, evidence, &steps);
        }
    }

    /// Takes the findings of each rule together, the most at stake first. A later stake is a part of only
    /// the time that the earlier ones leave.
    fn take_advice(&mut self) -> Vec<Advice> {
        let mut left = vec![1.0; self.pipeline.funcs.len()];
        let mut advice = Vec::new();
        loop {
            let stake = |finding: &Finding| {
                let rows = finding
                    .rows
                    .iter()
                    .map(|&row| (self.pipeline.funcs[row].time.as_secs_f64(), left[row]));
                let (all, kept) = rows
                    .fold((0.0, 0.0), |(all, kept), (time, left)| (all + time, kept + time * left));
                let kept = if all > 0.0 { kept / all } else { 1.0 };
                Duration::from_nanos(
                    (finding.time.as_nanos() as f64 * finding.saving * kept) as u64,
                )
            };
            let mut totals = Vec::<(Rule, Duration)>::new();
            for finding in &self.findings {
                match totals.iter_mut().find(|(rule, _)| *rule == finding.advice.rule) {
                    Some((_, total)) => *total = total.saturating_add(stake(finding)),
                    None => totals.push((finding.advice.rule, stake(finding))),
                }
            }
            let largest = totals.into_iter().rev().max_by_key(|&(_, total)| total);
            let Some((rule, at_stake)) =
                largest.filter(|it| self.pipeline.share(it.1) >= WORTHWHILE)
            else {
                self.findings.clear();
                return advice;
            };
            let mut own = Vec::from_iter(self.findings.extract_if(.., |it| it.advice.rule == rule));
            own.sort_by_key(|finding| std::cmp::Reverse(stake(finding)));
            // A func with next to nothing at stake is not worth changing.
            let least = stake(&own[0]) / 20;
            own.retain(|finding| stake(finding) >= least);
            for finding in &own {
                finding.rows.iter().for_each(|&row| left[row] *= 1.0 - finding.saving);
            }
            let like_funcs = own[1..].iter().map(|finding| finding.advice.func.clone()).collect();
            advice.push(Advice { like_funcs, at_stake, ..own.swap_remove(0).advice });
        }
    }

    fn compiling(&mut self) {
        let PipelineStats { compilations, compile_time, name, .. } = self.pipeline;
        let each_recording = *compilations / self.pipeline.each_recording().len().max(1) as u64;
        if each_recording >= MANY_COMPILATIONS {
            let evidence = format!(
                "it was compiled {} times, which took {} beside {} of running",
                count(*compilations),
                time(*compile_time),
                time(self.pipeline.time)
            );
            let suggestion =
                "compile it once and keep the result, with a `param` for whatever changes";
            self.give(
                Rule::Compiling,
                name,
                (*compile_time, 1.0 - (each_recording as f64).recip()),
                evidence,
                suggestion,
            );
        }
    }

    fn vectors(&mut self, func: &FuncStats) {
        let counters = &func.counters;
        let details = &func.details;
        let name = &func.name;
        // A reduction whose total stays in a register stores far fewer points than it computes.
        let has_vectors =
            details.vector_bytes > 0 || counters.vector_stores + counters.scattered_stores > 0;
        let points = if has_vectors { counters.points_computed } else { counters.scalar_stores };
        let scalar = ratio(counters.scalar_stores as f64, points as f64).min(1.0);
        let register_bytes = details.known_register_bytes();
        let filled = details.vector_bytes as f64 / register_bytes as f64;
        if scalar > 0.5 && !is_stuck(func) {
            let evidence = format!("{} of its points are computed one at a time", percent(scalar));
            let each = ratio(counters.points_computed as f64, counters.productions as f64);
            let is_short = details.vector_bytes > 0
                || (func.parent.is_some() && counters.productions > 0 && each < FEW_POINTS);
            let (rule, suggestion) = match is_short {
                false => (Rule::Scalar, "`vectorize` its innermost loop"),
                true => (
                    Rule::ShortLoops,
                    "`compute_at` an outer loop, or `vectorize` a longer dimension",
                ),
            };
            self.mend(
                rule,
                (func, name),
                (func.running_time(), 0.75 * scalar),
                evidence,
                suggestion,
            );
        } else if filled > 0.0 && filled < 1.0 {
            let evidence = format!(
                "its vectors fill {} of a register's {register_bytes} bytes",
                details.vector_bytes
            );
            self.mend(
                Rule::NarrowVectors,
                (func, name),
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
            self.mend(
                Rule::Gathers,
                (func, name),
                (func.running_time(), 0.6 * by_lane),
                evidence,
                suggestion,
            );
        }
    }

    fn repeated_work(&mut self, func: &FuncStats) {
        // Only the JIT can tell that a func is a matrix product, so this rule is in its remedies or nowhere.
        if func.details.remedies.is_some() {
            let evidence =
                "it is a matrix product that loads its operands again for every sum".into();
            self.mend(
                Rule::NoRegisterTile,
                (func, &func.name),
                (func.running_time(), 0.5),
                evidence,
                "",
            );
        }
        if let Some(repeats) = func.recompute_ratio().filter(|&repeats| repeats >= 1.75) {
            let evidence = match &*func.details.cannot_slide {
                "" => format!("each point is computed {repeats:.1} times"),
                why => format!(
                    "each point is computed {repeats:.1} times, and it does not slide because {why}"
                ),
            };
            let suggestion = "`store_at` an outer loop to reuse points, or `compute_at` one";
            self.mend(
                Rule::Recompute,
                (func, &func.name),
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
            self.mend(
                Rule::Inlining,
                (func, &worst.name),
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
            let can_gain =
                self.pipeline.per_run(stage.time) >= 5 * SHORTEST_LOOP && !is_stuck(root);
            if any_parallel && can_gain && root.kind == FuncKind::Func {
                let evidence = "it runs on one thread while other stages are parallel".into();
                self.mend(
                    Rule::Serial,
                    (root, &root.name),
                    (stage.time, 1.0 - self.cores.recip()),
                    evidence,
                    "make its outer loop `parallel`",
                );
            }
        } else if loop_time < SHORTEST_LOOP {
            let each_run = number(ratio(loops, self.pipeline.runs as f64));
            let evidence =
                format!("its parallel loops ({each_run} a run) last only {} each", time(loop_time));
            self.mend(
                Rule::TooFine,
                (owner, &owner.name),
                (stage.time, 0.5),
                evidence,
                "make an outer loop `parallel` instead, or none",
            );
        } else if task_time < SHORTEST_TASK {
            let evidence = format!("its parallel tasks last only {} each", time(task_time));
            self.mend(
                Rule::TooFine,
                (owner, &owner.name),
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
            self.mend(
                Rule::FewTasks,
                (owner, &owner.name),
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
            if busy < 0.8 * most && is_machine_busy {
                let evidence = format!(
                    "its tasks keep only {busy:.1} of {most} threads busy, because the machine was busy"
                );
                let suggestion = "measure again when other programs leave the cores free";
                self.give(
                    Rule::BusyMachine,
                    &owner.name,
                    (stage.time, 1.0 - busy / most),
                    evidence,
                    suggestion,
                );
            } else if busy < 0.8 * most {
                let evidence = format!(
                    "its {} tasks keep only {busy:.1} of {most} threads busy",
                    number(per_loop)
                );
                self.mend(
                    Rule::UnevenTasks,
                    (owner, &owner.name),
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
        for stage in
            pipeline.stages.iter().filter(|_| pipeline.per_run(pipeline.time) >= LONG_STAGE)
        {
            let root = &pipeline.funcs[stage.func];
            // Without counts, nothing says that it has no parallel loops.
            let can_gain = root.counters.points_computed > 0 && !is_stuck(root);
            if can_gain && pipeline.per_run(stage.time) >= 5 * SHORTEST_LOOP {
                let evidence = format!("the pipeline runs on one of {} cores", self.cores);
                let suggestion =
                    "make its outer loop `parallel`, in strips if a window slides along it";
                self.mend(
                    Rule::Serial,
                    (root, &root.name),
                    (stage.time, 1.0 - self.cores.recip()),
                    evidence,
                    suggestion,
                );
            }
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
