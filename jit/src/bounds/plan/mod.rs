//! What is worked out and checked before compiled code runs.
//!
//! The region of every func and input over the whole call is computed here, in Rust and without
//! overflow. Every inner loop stays within these regions, so compiled code checks nothing.

mod run;

pub(crate) use run::Fit;
use rustc_hash::FxHashMap;

use super::regions::{self, Needs, Region};
use crate::arguments::Arguments;
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Node, Op, Stmt};
use crate::lang::Callee;
use crate::program::Program;
use crate::{ErrorKind, limits};

/// One step of a [`Plan`].
#[derive(Debug)]
enum Check {
    /// Evaluates each expression, and stores it in the given word of the arguments.
    Define(Vec<(usize, Id)>),
    /// Checks that the region's coordinates and its number of points are within the limits.
    Limits(Region),
    /// Checks that the interval fits `i32`, so that nothing wraps on the way to a coordinate.
    FitsI32(Interval),
    /// Checks that the region `has` contains the region `needs`.
    Covers { has: Region, needs: Region, provider: Provider },
}

/// What provides the region that a [`Check::Covers`] tests. It selects the error message.
#[derive(Clone, Copy, Debug)]
enum Provider {
    /// The input with this index. It need cover nothing unless the condition `is_read` holds.
    Input {
        index: usize,
        is_read: Id,
    },
    Output,
    Bound,
}

/// The checks and calculations to make before calling compiled code with a new shape of arguments.
#[derive(Debug)]
pub(crate) struct Plan {
    /// The steps in order, each with the name of the func, stage or input to blame if it fails.
    checks: Vec<(String, Check)>,
    /// The bit and the condition of each specialization.
    specializations: Vec<(u32, Id)>,
    /// A copy of the nodes that the plan evaluates, so that it can outlive the graph.
    nodes: FxHashMap<Id, Node>,
    /// The range of offsets of each buffer that the code indexes in 32 bits.
    gathered: Vec<Interval>,
    /// How many words the arguments have in all.
    pub(crate) words: usize,
    /// The indices of the parameters that the checks depend on.
    pub(crate) params: Vec<usize>,
}

/// For each func, the region of each of its stages over the whole call.
pub(crate) type RootRegions = Vec<Vec<Region>>;

struct Planner<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    arguments: &'a mut Arguments,
    checks: Vec<(String, Check)>,
    needs: Needs,
}

/// Infers every region over a whole call, from the outputs back to the inputs, and lists the checks
/// on them. Adds a word to `arguments` for each bound that the plan will compute.
pub(crate) fn plan(
    graph: &mut Graph,
    program: &Program<'_>,
    arguments: &mut Arguments,
) -> Result<(Plan, RootRegions)> {
    let mut planner =
        Planner { graph, program, arguments, checks: Vec::new(), needs: Needs::default() };
    let mut root = (0..program.funcs.len())
        .rev()
        .map(|func| planner.func(func))
        .collect::<Result<RootRegions>>()?;
    root.reverse();
    let Planner { mut checks, mut needs, .. } = planner;
    for (buffer, (name, input)) in program.pipeline.inputs.iter().enumerate() {
        if let Some(needs) = needs.take(Callee::Input(input.handle)) {
            let is_read = program.inputs_read[&Callee::Input(input.handle)];
            let provider = Provider::Input { index: buffer, is_read };
            let has = arguments.region(graph, buffer);
            checks.push((name.clone(), Check::Covers { has, needs, provider }));
        }
    }
    let ends = |region: &[Interval]| {
        region.iter().flat_map(|range| [range.min, range.max]).collect::<Vec<_>>()
    };
    let roots = checks.iter().flat_map(|(_, check)| match check {
        Check::Define(words) => words.iter().map(|&(_, value)| value).collect(),
        Check::Limits(region) => ends(region),
        Check::FitsI32(range) => ends(&[*range]),
        Check::Covers { has, needs, .. } => [ends(has), ends(needs)].concat(),
    });
    let specializations = program.specializations.clone();
    let roots = roots
        .chain(program.inputs_read.values().copied())
        .chain(specializations.iter().map(|it| it.1));
    let nodes: FxHashMap<Id, Node> =
        graph.reachable(roots, |_| true).into_iter().map(|id| (id, graph[id].clone())).collect();
    let params = nodes
        .values()
        .filter_map(
            |node| if let Op::Param { word } = node.op { Some(word as usize) } else { None },
        )
        .collect();
    Ok((
        Plan {
            checks,
            specializations,
            nodes,
            gathered: Vec::new(),
            words: arguments.names.len(),
            params,
        },
        root,
    ))
}

impl Plan {
    /// Notes that the code indexes a buffer, whose offsets are within `reach`, in 32 bits.
    pub(crate) fn assume_small(&mut self, graph: &Graph, reach: Interval) {
        let needed = graph.reachable([reach.min, reach.max], |_| true);
        self.nodes.extend(needed.into_iter().map(|id| (id, graph[id].clone())));
        self.gathered.push(reach);
    }

    /// Moves the trip counts of the leading `Count` statements of `body` out of the compiled code
    /// and into the plan. They are the same for every call of one shape, so they need computing
    /// only once.
    pub(crate) fn work_out_counts(
        &mut self,
        graph: &mut Graph,
        arguments: &mut Arguments,
        body: &mut [Stmt],
    ) {
        let mut words = Vec::new();
        for stmt in body {
            let Stmt::Count { trips, .. } = stmt else { break };
            let needed = graph.reachable([*trips], |_| true);
            // A count that uses a new parameter stays in the code. Otherwise every change of that
            // parameter would make the whole plan run again.
            let is_new_param = |&id: &Id| {
                matches!(graph[id].op, Op::Param { .. }) && !self.nodes.contains_key(&id)
            };
            if graph[*trips].depth > 0 && !needed.iter().any(is_new_param) {
                self.nodes.extend(needed.into_iter().map(|id| (id, graph[id].clone())));
                words.push((arguments.names.len(), *trips));
                *trips = arguments.add_word(graph, "trips".into(), false);
            }
        }
        self.checks.push((String::new(), Check::Define(words)));
        self.words = arguments.names.len();
    }
}

impl Planner<'_> {
    /// Infers the region of each stage of `func`, adds their checks, and records what they read.
    /// Its consumers must have been planned already. Returns no regions if nothing needs the func.
    fn func(&mut self, func: usize) -> Result<Vec<Region>> {
        let program = self.program;
        let own = self.program.callee(func);
        let realized = &program.funcs[func];
        let name = &program.funcs[func].def.name;
        let buffers: Vec<Region> = self
            .arguments
            .of_output(realized.def.func)
            .map(|buffer| self.arguments.region(self.graph, buffer))
            .collect();
        buffers.iter().for_each(|region| self.needs.add(self.graph, own, region.clone()));
        let Some(mut needed) = self.needs.take(own) else { return Ok(Vec::new()) };

        let mut regions = Vec::new();
        for (index, stage) in realized.stages.iter().enumerate().rev() {
            let region = self.stage_region(func, index, needed);
            let stage_name = realized.def.stage_name(index);
            let ends = stage.domains.iter().flat_map(|(_, range)| [range.min, range.max]);
            self.checks.extend(
                ends.map(|end| (stage_name.clone(), Check::Limits(vec![Interval::point(end)]))),
            );
            let own_domain = stage
                .domains
                .iter()
                .filter(|(var, _)| stage.loops.vars.contains(var))
                .map(|&(_, range)| range);
            let looped = (0..)
                .zip(&region)
                .filter(|(var, _)| stage.loops.vars.contains(var))
                .map(|(_, &range)| range)
                .chain(own_domain);
            self.checks
                .extend((index > 0).then(|| (stage_name.clone(), Check::Limits(looped.collect()))));

            let intervals =
                &mut regions::intervals(self.graph, stage, (0..).zip(region.iter().copied()));
            for &index in &stage.must_fit {
                self.checks
                    .push((stage_name.clone(), Check::FitsI32(intervals.of(self.graph, index))));
            }
            let written =
                stage.coordinates.iter().map(|&at| intervals.of(self.graph, at)).collect();
            for (callee, region) in
                regions::reads(self.graph, stage, intervals).into_iter().chain([(own, written)])
            {
                self.check_bounded(&stage_name, callee, &region)?;
            }
            self.needs.add_reads(self.graph, own, stage, intervals);
            needed = if index > 0 {
                program.before_update(self.graph, func, index, &region)
            } else {
                Vec::new()
            };
            regions.push(region);
        }
        regions.reverse();
        for has in buffers {
            self.checks.push((
                name.clone(),
                Check::Covers { has, needs: regions[0].clone(), provider: Provider::Output },
            ));
        }
        Ok(regions)
    }

    /// Returns the region that a stage computes: `needed`, with the func's `bound`s applied. Ends
    /// that take more than one operation become words of the arguments, which the plan fills in.
    fn stage_region(&mut self, func: usize, stage: usize, needed: Region) -> Region {
        let def = self.program.funcs[func].def;
        let mut region = self.program.bounded(func, &needed);
        if region != needed {
            self.checks.push((
                def.name.clone(),
                Check::Covers { has: region.clone(), needs: needed, provider: Provider::Bound },
            ));
        }
        self.checks.push((def.name.clone(), Check::Limits(region.clone())));
        let mut words = Vec::new();
        for (range, var) in region.iter_mut().zip(&def.vars) {
            for (end, side) in [(&mut range.min, "min"), (&mut range.max, "max")] {
                // Shallow ends stay as they are, so that they cancel against each other.
                if self.graph[*end].depth > 1 {
                    words.push((self.arguments.names.len(), *end));
                    *end = self.arguments.add_word(
                        self.graph,
                        format!("{}.{var}.{side}", def.stage_name(stage)),
                        true,
                    );
                }
            }
        }
        self.checks.push((def.name.clone(), Check::Define(words)));
        region
    }

    /// Refuses a coordinate that no call could keep within the limit.
    fn check_bounded(&self, subject: &str, callee: Callee, region: &[Interval]) -> Result<()> {
        let limit = i128::from(limits::COORDINATE);
        let is_unbounded = |range: &Interval| {
            self.graph[range.min].range.ints().1 < -limit
                || self.graph[range.max].range.ints().0 > limit
        };
        let Some(dimension) = region.iter().position(is_unbounded) else { return Ok(()) };
        let (name, _) = self.program.pipeline.describe(callee).expect("reads were checked");
        let cause =
            format!("it accesses `{name}` at an unbounded coordinate in dimension {dimension}");
        Err(ErrorKind::Unbounded.of(subject, cause, "`clamp` that coordinate"))
    }
}
