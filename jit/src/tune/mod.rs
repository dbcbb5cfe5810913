//! Finds schedules: by rules alone, or by measuring.
//!
//! | file | job |
//! |---|---|
//! | `facts` | What an algorithm computes and reads, at given sizes. |
//! | `choices` | The decisions that make a schedule, each with a default that can be overridden. |
//! | `inline`, `place`, `loops` | The rules for those decisions. `draft` is what they share. |
//! | `moves` | Other schedules to try. |
//! | `race` | Whether one schedule is really faster than another. |
//! | `search` | The loop that tries moves and keeps the winners. |

mod choices;
mod draft;
mod facts;
mod inline;
mod loops;
mod moves;
mod place;
mod race;
mod search;

use std::ops::ControlFlow;
use std::time::Duration;

use choices::Choices;
use facts::{Facts, Given};
use stagelight::profile::{Advice, Rule};

use crate::arguments::Arguments;
use crate::error::Result;
use crate::exec::on_deep_stack;
use crate::ir::Graph;
use crate::program::Program;
use crate::{
    Call, Error, ErrorKind, Func, Input, Pipeline, PipelineSchedule, Shape, Target, advice,
};

/// The extent of each dimension of an input about which nothing is known.
const UNKNOWN_EXTENT: usize = 1000;

/// The outputs of a pipeline and its rough sizes, for [`Pipeline::autoschedule`].
#[derive(Clone, Debug)]
pub struct Sizes {
    outputs: Vec<(Func, Vec<usize>)>,
    inputs: Vec<(Input, Vec<usize>)>,
    target: Target,
    threads: usize,
}

impl Sizes {
    /// The sizes of a pipeline that computes `output` over about these extents.
    pub fn new(output: Func, extents: &[usize]) -> Self {
        let threads = stagelight::internal::cores();
        Self {
            outputs: vec![(output, extents.into())],
            inputs: Vec::new(),
            target: Target::Host,
            threads,
        }
    }

    /// Adds another output.
    pub fn output(mut self, output: Func, extents: &[usize]) -> Self {
        self.outputs.push((output, extents.into()));
        self
    }

    /// Gives the extents of an input. One without any is taken to be like the first output.
    pub fn input(mut self, input: impl Into<Input>, extents: &[usize]) -> Self {
        self.inputs.push((input.into(), extents.into()));
        self
    }

    /// Schedules for this target and number of threads, rather than for this machine's.
    pub fn machine(self, target: Target, threads: usize) -> Self {
        Self { target, threads: threads.max(1), ..self }
    }

    /// The shape of each of a call's buffers.
    fn shapes(&self, pipeline: &Pipeline, arguments: &Arguments) -> Result<Vec<Shape>> {
        let shape = |(index, buffer): (usize, &crate::arguments::BufferArgument)| {
            let given = match buffer.output {
                Some((func, _)) => self.outputs.iter().find(|it| it.0 == func).map(|it| &it.1),
                None => {
                    self.inputs.iter().rfind(|it| it.0 == pipeline.inputs[index].1).map(|it| &it.1)
                }
            };
            let guess = |dimension: usize| {
                self.outputs[0].1.get(dimension).copied().unwrap_or(UNKNOWN_EXTENT)
            };
            let extents =
                given.cloned().unwrap_or_else(|| (0..buffer.dimensions).map(guess).collect());
            if extents.len() != buffer.dimensions {
                let cause = format!("its size has {} extents", extents.len());
                return Err(ErrorKind::Argument.of(
                    &buffer.name,
                    cause,
                    format!("give {}", buffer.dimensions),
                ));
            }
            Ok(Shape::planar(&extents))
        };
        arguments.buffers.iter().enumerate().map(shape).collect()
    }
}

type OnProgress<'a> = dyn FnMut(&Progress) -> ControlFlow<()> + 'a;

/// The limits and the options of [`Pipeline::tune`].
pub struct Tuner<'a> {
    budget: Duration,
    most_bytes: u64,
    kept: Vec<Func>,
    runs_extern_funcs: bool,
    on_progress: Box<OnProgress<'a>>,
}

impl<'a> Tuner<'a> {
    /// A search that takes no longer than `budget`.
    pub fn new(budget: Duration) -> Self {
        let on_progress = Box::new(|_: &Progress| ControlFlow::Continue(()));
        Self {
            budget,
            most_bytes: 2 << 30,
            kept: Vec::new(),
            runs_extern_funcs: false,
            on_progress,
        }
    }

    /// The most scratch memory that any schedule may use in a run. The default is 2 GiB.
    pub fn memory(self, bytes: u64) -> Self {
        Self { most_bytes: bytes, ..self }
    }

    /// Leaves the schedule of `func` as it is, and so also that of any func in whose loops it is.
    pub fn keep(mut self, func: Func) -> Self {
        self.kept.push(func);
        self
    }

    /// Agrees that the pipeline's extern funcs are called many times, over any regions.
    pub fn run_extern_funcs(self) -> Self {
        Self { runs_extern_funcs: true, ..self }
    }

    /// Calls `report` before each trial. If that breaks, the search ends with the best schedule so far.
    pub fn on_progress(self, report: impl FnMut(&Progress) -> ControlFlow<()> + 'a) -> Self {
        Self { on_progress: Box::new(report), ..self }
    }
}

impl std::fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tuner").field("budget", &self.budget).finish_non_exhaustive()
    }
}

/// How far a search has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The time since it began.
    pub elapsed: Duration,
    /// How many schedules it has tried.
    pub trials: usize,
    /// The time of a run under the best so far.
    pub best: Duration,
}

/// What a search found. It displays as a short report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// The winner, which the pipeline now has.
    pub schedule: PipelineSchedule,
    /// The time of a run under the schedule that the pipeline had. It is `None` if that was past a limit on
    /// time, memory or code. The winner's output is then checked against that of the rules' schedule.
    pub before: Option<Duration>,
    /// The time of a run under the winner.
    pub after: Duration,
    /// The steps from one to the other.
    pub changes: Vec<Change>,
    /// How many schedules were tried.
    pub trials: usize,
}

/// One step towards a faster schedule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// What was changed.
    pub description: String,
    /// The time before it over the time after it, measured in pairs.
    pub gain: f64,
}

impl std::fmt::Display for Tuned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use stagelight::internal::{plain_text, units};

        let before = self.before.map_or("more than the limits allow".into(), units::time);
        writeln!(
            f,
            "A run took {before}, and now takes {}, after {} trials.",
            units::time(self.after),
            self.trials
        )?;
        self.changes
            .iter()
            .try_for_each(|it| writeln!(f, "  {:>6.2}x  {}", it.gain, plain_text(&it.description)))
    }
}

impl Pipeline {
    /// Replaces the schedule by one that rules choose for these sizes, with nothing run.
    ///
    /// The same algorithm and sizes always give the same schedule. It is right at any size, and good near
    /// these. [`current_schedule`](Self::current_schedule) shows it.
    pub fn autoschedule(&mut self, sizes: &Sizes) -> Result<(), Error> {
        let outputs = Vec::from_iter(sizes.outputs.iter().map(|(func, _)| *func));
        self.check(&outputs)?;
        let given = Given {
            shapes: sizes.shapes(self, &Arguments::new(self, &outputs))?,
            params: self.params.iter().map(|param| param.default).collect(),
            outputs,
            target: sizes.target.resolve(),
            threads: sizes.threads,
        };
        *self = on_deep_stack(&self.name, || {
            let mut facts = Facts::of(self, &given, &[])?;
            Ok(draft::schedule(&mut facts, &mut Choices::default()))
        })?;
        Ok(())
    }

    /// Searches for a faster schedule by measuring, starting from the one that the pipeline has and from
    /// that of [`autoschedule`](Self::autoschedule). The pipeline gets the winner.
    ///
    /// `example` is a call of this algorithm, under any schedule, with typical arguments. It is not run, and
    /// its outputs are not written. Nothing is added to the caller's profile. A schedule wins only if it is
    /// clearly faster in paired runs, and gives the same output.
    pub fn tune(&mut self, example: &Call<'_>, tuner: Tuner<'_>) -> Result<Tuned, Error> {
        let (winner, tuned) = search::run(self, example, tuner)?;
        *self = winner;
        Ok(tuned)
    }

    /// Changes the schedule as `advice` suggests, for its like funcs too. Returns whether anything changed.
    ///
    /// The advice must come from a profile of these `outputs` under the present schedule, on this machine.
    /// Advice to [`regroup`](Self::regroup) is followed too.
    pub fn follow(&mut self, outputs: &[Func], advice: &Advice) -> Result<bool, Error> {
        let mut has_changed = false;
        for name in [&advice.func].into_iter().chain(&advice.like_funcs) {
            let edits = on_deep_stack(&self.name, || {
                self.remedy(outputs, Target::Host, (advice.rule, name))
            })?;
            edits.iter().for_each(|edit| edit.apply(self));
            has_changed |= !edits.is_empty();
        }
        Ok(has_changed)
    }

    /// The pipeline after each piece of advice that it could ever be given, with the rule and the func.
    #[cfg(feature = "checked")]
    #[doc(hidden)]
    pub fn under_each_remedy(&self, outputs: &[Func]) -> Result<Vec<(Rule, String, Self)>, Error> {
        let remedies =
            on_deep_stack(&self.name, || self.remedies(outputs, Target::Host, |_| true))?;
        Ok(remedies
            .into_iter()
            .map(|it| (it.rule, it.func, advice::edited(self, &it.edits)))
            .collect())
    }

    /// The edits that mend what `rule` finds in the func called `name`, if any do.
    fn remedy(
        &self,
        outputs: &[Func],
        target: Target,
        (rule, name): (Rule, &str),
    ) -> Result<Vec<advice::Edit>> {
        let remedies =
            self.remedies(outputs, target, |stage| rule == Rule::Inlining || stage == name)?;
        Ok(remedies
            .into_iter()
            .find(|it| it.rule == rule && it.func == name)
            .map_or(Vec::new(), |it| it.edits))
    }

    /// The remedies for the stages whose names are wanted.
    fn remedies(
        &self,
        outputs: &[Func],
        target: Target,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<advice::Remedy>> {
        let (graph, factored) = (&mut Graph::default(), self.factored(outputs, 0)?);
        let program = Program::new(graph, &factored, outputs, &Arguments::new(self, outputs), 0)?;
        let needed = (0..program.funcs.len())
            .filter(|&func| program.is_needed(func) && self.specializations.is_empty());
        let stages = needed
            .flat_map(|func| (0..program.funcs[func].stages.len()).map(move |stage| (func, stage)));
        let wanted =
            stages.filter(|&(func, stage)| is_wanted(&program.funcs[func].def.stage_name(stage)));
        Ok(wanted.flat_map(|stage| advice::remedies(graph, &program, target, stage)).collect())
    }
}
