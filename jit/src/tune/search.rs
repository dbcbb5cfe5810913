//! Tries schedules until the time is up, and keeps the winners.
//!
//! Two schedules are held. One is the best that the rules have made, whose decisions are changed one at a
//! time. The other is the best of all, which may descend from the user's own; it gets the profile's advice,
//! and changes to its numbers.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use stagelight::Profiler;
use stagelight::profile::Advice;

use super::choices::Choices;
use super::facts::{Facts, Given};
use super::moves::Moves;
use super::race::{Side, Win, race};
use super::{Change, Progress, Tuned, Tuner, draft};
use crate::advice::{Edit, edited};
use crate::error::Result;
use crate::exec::{Rig, on_deep_stack};
use crate::lang::{Callee, FuncDef, Placement};
use crate::{Call, Compiled, Error, ErrorKind, Pipeline};

/// Short runs are timed in batches that last about this long.
const BATCH: Duration = Duration::from_millis(2);
/// A profile is taken over about this long.
const PROFILE: Duration = Duration::from_millis(30);
/// The first run of a starting schedule may take this fraction of the budget, unless it is the only hope.
const FIRST_RUN: f64 = 0.2;
/// The search ends early after this many proposals in a row that have all been tried.
const MOST_REPEATS: usize = 300;

/// A schedule that has been compiled.
struct Entrant {
    pipeline: Pipeline,
    compiled: Compiled,
}

/// A schedule that has won, with the time that its runs have lately taken.
#[derive(Clone)]
struct Holder {
    entrant: Rc<Entrant>,
    time: Duration,
}

struct Search<'a, 'call> {
    rig: Rig<'a, 'call>,
    profiler: Profiler,
    /// When the last trial must have ended.
    deadline: Instant,
    /// How long a compilation usually takes.
    compile_time: Duration,
    /// The fingerprint of each schedule that has been tried.
    seen: BTreeSet<u64>,
    /// The latest loser. It is dropped only after the next trial, which can then reuse its memory.
    loser: Option<Rc<Entrant>>,
}

/// Returns the winner, and the report of the search.
pub(super) fn run(
    start: &Pipeline,
    example: &Call<'_>,
    mut tuner: Tuner<'_>,
) -> Result<(Pipeline, Tuned)> {
    let began = Instant::now();
    let budget = tuner.budget.min(Duration::from_secs(u32::MAX.into()));
    let profiler = Profiler::new();
    profiler.disable();
    let _current = profiler.make_current();
    let rig = Rig::new(start, example, tuner.most_bytes)?;
    let used = start.check(rig.outputs())?;
    if let Some(def) = used
        .iter()
        .map(|&it| &start.funcs[it])
        .find(|def| def.external.is_some() && !tuner.runs_extern_funcs)
    {
        let cause = "tuning would call this extern func many times, over any regions";
        return Err(ErrorKind::Argument.of(
            &def.name,
            cause,
            "agree to that with `Tuner::run_extern_funcs`",
        ));
    }
    let kept = kept_funcs(start, &tuner)?;
    let given = Given {
        outputs: rig.outputs().into(),
        shapes: rig.shapes(),
        params: rig.params().into(),
        target: rig.target(),
        threads: rig.threads(),
    };
    let mut facts = on_deep_stack(&start.name, || Facts::of(start, &given, &kept))?;
    let draw = |facts: &mut Facts<'_>, choices: &mut Choices| {
        on_deep_stack(&start.name, || Ok(draft::schedule(facts, choices)))
    };
    let mut search = Search {
        rig,
        profiler: profiler.clone(),
        deadline: began + budget,
        compile_time: Duration::ZERO,
        seen: BTreeSet::new(),
        loser: None,
    };

    let mut choices = Choices::default();
    let first = search.first_run(start.clone(), budget.mul_f64(FIRST_RUN))?;
    let limit = budget.mul_f64(if first.is_some() { FIRST_RUN } else { 1.0 });
    let by_rules = search.first_run(draw(&mut facts, &mut choices)?, limit).unwrap_or(None);
    let Some((mut best, checksum)) = first.clone().or(by_rules.clone()) else {
        let cause = "no schedule finished a run within the limits on time and memory";
        return Err(ErrorKind::Limit.of(
            &start.name,
            cause,
            "raise them, or tune on a smaller example",
        ));
    };
    let (first, mut ruled) =
        (first.map(|it| it.0), by_rules.filter(|it| it.1 == checksum).map(|it| it.0));
    let mut changes = Vec::new();
    if let (Some(ruled), true) = (&ruled, first.is_some()) {
        // One that is far ahead needs no race, in which the slow one would use up the time.
        let far_ahead = (ruled.time * 3 < best.time)
            .then(|| Win { time: ruled.time, gain: best.time.div_duration_f64(ruled.time) });
        if let Some(win) = far_ahead.or_else(|| search.race(&mut best, &ruled.entrant)) {
            changes.push(Change {
                description: "the schedule that the rules choose".into(),
                gain: win.gain,
            });
            best = Holder { entrant: ruled.entrant.clone(), time: win.time };
        }
    }

    // Time is set aside for the last checks.
    let end = search.deadline;
    search.deadline -= (best.time.max(BATCH) * 24 + Duration::from_millis(60)).min(budget / 4);
    let mut moves = Moves::new(start.funcs.len());
    let (mut advice, mut profiled_at, mut repeats) = (Vec::new(), None, 0);
    while search.has_time_for(best.time) && repeats < MOST_REPEATS {
        let progress =
            Progress { elapsed: began.elapsed(), trials: search.seen.len(), best: best.time };
        if (tuner.on_progress)(&progress).is_break() {
            break;
        }
        if profiled_at.is_none_or(|time: Duration| best.time < time.mul_f64(0.85)) {
            profiled_at = Some(best.time);
            advice = search.profile(&best, &mut moves);
            continue;
        }
        let trials = search.seen.len();
        let is_ruled_best = ruled.as_ref().is_some_and(|it| Rc::ptr_eq(&it.entrant, &best.entrant));
        let is_late = began.elapsed() > budget.mul_f64(0.8);
        let winner = match (advice.pop(), &mut ruled) {
            (Some(advice), _) => {
                let edits = search.edits_for(&best.entrant.pipeline, &advice, &kept);
                search.challenge(edited(&best.entrant.pipeline, &edits), &mut best)
            }
            (None, Some(ruled))
                if !((is_late || !is_ruled_best || repeats > 0) && moves.one_in(3)) =>
            {
                let mut changed = choices.clone();
                changed.overrides.extend(moves.next(&facts, &choices));
                let winner = search.challenge(draw(&mut facts, &mut changed)?, ruled);
                winner.and_then(|(entrant, win)| {
                    (choices, *ruled) =
                        (changed, Holder { entrant: entrant.clone(), time: win.time });
                    Some((
                        entrant.clone(),
                        if is_ruled_best { win } else { search.race(&mut best, &entrant)? },
                    ))
                })
            }
            (None, _) => {
                let tweak = moves.tweak(&best.entrant.pipeline, &kept);
                search.challenge(edited(&best.entrant.pipeline, tweak.as_slice()), &mut best)
            }
        };
        repeats = if search.seen.len() == trials { repeats + 1 } else { 0 };
        if let Some((entrant, win)) = winner {
            changes.push(Change {
                description: difference(&best.entrant.pipeline, &entrant.pipeline)?,
                gain: win.gain,
            });
            best = Holder { entrant, time: win.time };
            advice.clear();
        }
    }

    search.deadline = end;
    let before = first.as_ref().map(|first| first.time);
    if let Some(mut first) = first.filter(|it| !Rc::ptr_eq(&it.entrant, &best.entrant)) {
        // Each step won a race, but among many races some are won by luck.
        let is_faster =
            best.time * 3 < first.time * 2 || search.race(&mut first, &best.entrant).is_some();
        if !is_faster {
            (best, changes) = (first, Vec::new());
        }
    }
    if !changes.is_empty() && search.checksum_of(&best.entrant.compiled)? != checksum {
        let cause = "a faster schedule gave another output; an extern func whose result varies would cause that";
        return Err(Error::internal(&start.name, cause));
    }
    let winner = best.entrant.pipeline.clone();
    let before = before.map(|before| if changes.is_empty() { best.time } else { before });
    let tuned = Tuned {
        schedule: winner.current_schedule()?,
        before,
        after: best.time,
        changes,
        trials: search.seen.len(),
    };
    Ok((winner, tuned))
}

impl Search<'_, '_> {
    fn has_time_for(&self, run: Duration) -> bool {
        Instant::now() + self.compile_time + 3 * run.max(BATCH) < self.deadline
    }

    fn compile(&mut self, pipeline: Pipeline) -> Result<Rc<Entrant>> {
        let began = Instant::now();
        self.seen.insert(pipeline.fingerprint(self.rig.outputs()));
        let compiled = self.rig.compile(&pipeline);
        // One slow compilation must not make it seem that there is no time for another.
        let most = if self.seen.len() > 2 { 2 * self.compile_time } else { Duration::MAX };
        self.compile_time = began.elapsed().min(most);
        Ok(Rc::new(Entrant { compiled: compiled?, pipeline }))
    }

    /// The time of one run, from a batch of runs that take about `usual` each. It is `None` if a run takes
    /// more than `limit` or too much memory, or if the time is up.
    fn time(
        &mut self,
        compiled: &Compiled,
        usual: Duration,
        limit: Duration,
    ) -> Result<Option<Duration>> {
        let runs = (BATCH.as_nanos() / usual.as_nanos().max(1)).clamp(1, 10_000) as u32;
        let limit =
            limit.saturating_mul(runs).min(self.deadline.saturating_duration_since(Instant::now()));
        match self.rig.time(compiled, runs, limit) {
            Err(error) if error.kind() == ErrorKind::Allocation => Ok(None),
            timed => Ok(timed?.map(|time| (time / runs).max(Duration::from_nanos(1)))),
        }
    }

    /// Runs a starting schedule, and returns it with the checksum of its output, unless it is beyond the limits.
    fn first_run(&mut self, pipeline: Pipeline, limit: Duration) -> Result<Option<(Holder, u64)>> {
        let entrant = match self.compile(pipeline) {
            Err(error) if error.kind() == ErrorKind::Limit => return Ok(None),
            compiled => compiled?,
        };
        let cold = self.time(&entrant.compiled, limit, limit)?;
        let checksum = self.rig.take_checksum();
        let Some(mut time) = cold else { return Ok(None) };
        for _ in 0..if 20 * time < limit { 2 } else { 0 } {
            time = self.time(&entrant.compiled, time, limit)?.map_or(time, |warm| warm.min(time));
        }
        Ok(Some((Holder { entrant, time }, checksum)))
    }

    fn checksum_of(&mut self, compiled: &Compiled) -> Result<u64> {
        self.rig.take_checksum();
        self.rig.time(compiled, 1, Duration::from_secs(u32::MAX.into()))?;
        Ok(self.rig.take_checksum())
    }

    fn race(&mut self, holder: &mut Holder, challenger: &Entrant) -> Option<Win> {
        let usual = holder.time;
        race(&mut holder.time, |side, limit| {
            let entrant = if side == Side::Holder { &holder.entrant } else { challenger };
            self.time(&entrant.compiled, usual, limit).ok()?
        })
    }

    /// Races `pipeline` against `holder`, unless it has been tried or cannot be compiled.
    fn challenge(&mut self, pipeline: Pipeline, holder: &mut Holder) -> Option<(Rc<Entrant>, Win)> {
        if self.seen.contains(&pipeline.fingerprint(self.rig.outputs())) {
            return None;
        }
        let entrant = self.compile(pipeline).ok()?;
        let win = self.race(holder, &entrant);
        self.loser = Some(entrant.clone());
        Some((entrant, win?))
    }

    /// Profiles `best`, which tells `moves` where the time goes. Returns the advice, the best last.
    fn profile(&mut self, best: &Holder, moves: &mut Moves) -> Vec<Advice> {
        self.profiler.enable();
        let batches = (PROFILE.as_nanos() / best.time.max(BATCH).as_nanos()).max(1);
        // The first run also compiles the instrumented code.
        let limit = 4 * (best.time + self.compile_time) + BATCH;
        (0..batches).for_each(|_| drop(self.time(&best.entrant.compiled, best.time, limit)));
        self.profiler.disable();
        let Some(profile) = self.profiler.take().pipelines.into_iter().next() else {
            return Vec::new();
        };
        moves.follow(&best.entrant.pipeline, &profile);
        profile.advice.into_iter().rev().collect()
    }

    /// The edits that follow `advice`, unless they would change the algorithm or a `kept` func.
    fn edits_for(&self, pipeline: &Pipeline, advice: &Advice, kept: &[usize]) -> Vec<Edit> {
        let (outputs, target) = (self.rig.outputs(), self.rig.target());
        let (mut changed, mut edits) = (pipeline.clone(), Vec::new());
        for name in [&advice.func].into_iter().chain(&advice.like_funcs) {
            let own = on_deep_stack(&pipeline.name, || {
                changed.remedy(outputs, target, (advice.rule, name))
            })
            .unwrap_or_default();
            if own
                .iter()
                .all(|edit| edit.stage().is_some_and(|stage| !kept.contains(&stage.func.index)))
            {
                own.iter().for_each(|edit| edit.apply(&mut changed));
                edits.extend(own);
            }
        }
        edits
    }
}

/// The funcs that the user keeps, with those that their places depend on: the funcs in whose loops they are,
/// and the funcs that read them there.
fn kept_funcs(pipeline: &Pipeline, tuner: &Tuner<'_>) -> Result<Vec<usize>> {
    if tuner.kept.iter().any(|func| pipeline.own_func(func.handle).is_none()) {
        return Err(ErrorKind::Argument.of(
            &pipeline.name,
            "a func to keep is not one of its own",
            "keep only those",
        ));
    }
    let (mut kept, mut pending) =
        (Vec::new(), Vec::from_iter(tuner.kept.iter().map(|func| func.handle.index)));
    while let Some(func) = pending.pop() {
        if kept.contains(&func) {
            continue;
        }
        kept.push(func);
        let def = &pipeline.funcs[func];
        let own = Callee::Func(def.func.handle);
        pending.extend(def.schedule.host.map(|(host, _)| host.index));
        pending.extend(def.schedule.guests.iter().map(|guest| guest.index));
        let is_inlined = def.schedule.compute.is_none() && def.definitions.len() == 1;
        if let Some(Placement::At(stage, _)) = def.schedule.compute {
            pending.push(stage.func.index);
        }
        // An inlined func that is kept for a producer's sake passes that on to its own readers.
        if matches!(def.schedule.compute, Some(Placement::At(..)))
            || (is_inlined && !tuner.kept.contains(&def.func))
        {
            let reads_it = |reader: &&FuncDef| {
                pipeline
                    .sources_of(reader)
                    .into_iter()
                    .any(|it| reader.schedule.redirect(it) == own)
            };
            pending.extend(
                pipeline.funcs.iter().filter(reads_it).map(|reader| reader.func.handle.index),
            );
        }
    }
    Ok(kept)
}

/// The statements that `new` has and `old` lacks, or else what it has dropped, shortened to a line or two.
fn difference(old: &Pipeline, new: &Pipeline) -> Result<String> {
    let [old, new] = [old.current_schedule()?.statements(), new.current_schedule()?.statements()];
    let only = |own: &[String], other: &[String]| {
        Vec::from_iter(own.iter().filter(|it| !other.contains(it)).cloned())
    };
    let subject = |statement: &String| statement.split(").").next().unwrap_or_default().to_owned();
    let added = only(&new, &old);
    let dropped = only(&old, &new)
        .into_iter()
        .filter(|it| !added.iter().any(|new| subject(new) == subject(it)));
    let all = Vec::from_iter(
        dropped.map(|it| format!("no `{it}`")).chain(added.iter().map(|it| format!("`{it}`"))),
    );
    Ok(match &all[..] {
        [first, second, rest @ ..] if !rest.is_empty() => {
            format!("{first}, {second}, and {} more", rest.len())
        }
        _ => all.join(", and "),
    })
}
