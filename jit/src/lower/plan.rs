//! What is worked out and checked before compiled code runs.
//!
//! The region of every func and input over the whole call is computed here, in Rust and without
//! overflow. Every inner loop stays within these regions, so compiled code checks nothing.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Arguments;
use super::program::Program;
use super::regions::{self, Needs, Region};
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Node, Op};
use crate::lang::Callee;
use crate::scalar::{Arith, Scalar};
use crate::{Error, ErrorKind, Type, limits};

#[derive(Debug)]
enum Check {
    /// Gives words of the arguments their values.
    Define(Vec<(usize, Id)>),
    /// Coordinates and the number of points are within the limits.
    Limits(Region),
    /// No `i32` wraps on the way to a coordinate.
    FitsI32(Interval),
    Covers {
        has: Region,
        needs: Region,
        holder: Holder,
    },
}

#[derive(Clone, Copy, Debug)]
enum Holder {
    Input,
    Output,
    Bound,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// Each with the name of its subject.
    checks: Vec<(String, Check)>,
    nodes: FxHashMap<Id, Node>,
    /// How many words the arguments have in all.
    pub(crate) words: usize,
    /// The slots of the parameters that the checks depend on.
    pub(crate) params: Vec<usize>,
}

/// For each func, the region of each of its stages over the whole call.
pub(super) type RootRegions = Vec<Vec<Region>>;

struct Planner<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    arguments: &'a mut Arguments,
    checks: Vec<(String, Check)>,
    needs: Needs,
}

pub(super) fn plan(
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
            checks.push((
                name.clone(),
                Check::Covers {
                    has: arguments.region(graph, buffer),
                    needs,
                    holder: Holder::Input,
                },
            ));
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
    let nodes: FxHashMap<Id, Node> =
        graph.reachable(roots, |_| true).into_iter().map(|id| (id, graph[id].clone())).collect();
    let params = nodes
        .values()
        .filter_map(
            |node| if let Op::Param { slot } = node.op { Some(slot as usize) } else { None },
        )
        .collect();
    Ok((Plan { checks, nodes, words: arguments.names.len(), params }, root))
}

impl Planner<'_> {
    fn func(&mut self, func: usize) -> Result<Vec<Region>> {
        let (program, own) = (self.program, self.program.callee(func));
        let (realized, name) = (&program.funcs[func], &program.funcs[func].def.name);
        let buffers: Vec<Region> = self
            .arguments
            .of_output(realized.def.func)
            .map(|buffer| self.arguments.region(self.graph, buffer))
            .collect();
        buffers.iter().for_each(|region| self.needs.add(self.graph, own, region.clone()));
        let Some(mut needed) = self.needs.take(own) else { return Ok(Vec::new()) };

        let mut regions = Vec::new();
        for (index, stage) in realized.stages.iter().enumerate().rev() {
            let region = self.settle(func, index, needed);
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
                Check::Covers { has, needs: regions[0].clone(), holder: Holder::Output },
            ));
        }
        Ok(regions)
    }

    /// Applies the func's bounds, and moves what is not constant into the arguments.
    fn settle(&mut self, func: usize, stage: usize, needed: Region) -> Region {
        let def = self.program.funcs[func].def;
        let mut region = self.program.bounded(func, &needed);
        if region != needed {
            self.checks.push((
                def.name.clone(),
                Check::Covers { has: region.clone(), needs: needed, holder: Holder::Bound },
            ));
        }
        self.checks.push((def.name.clone(), Check::Limits(region.clone())));
        let mut words = Vec::new();
        for (range, var) in region.iter_mut().zip(&def.vars) {
            for (end, side) in [(&mut range.min, "min"), (&mut range.max, "max")] {
                // Shallow ends stay as they are, so that they cancel against each other.
                if self.graph[*end].depth > 1 {
                    words.push((self.arguments.names.len(), *end));
                    *end = self.arguments.add_coordinate(
                        self.graph,
                        format!("{}.{var}.{side}", def.stage_name(stage)),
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

impl Plan {
    /// Fills in the rest of `words`, or says why the call cannot be made.
    pub(crate) fn run(&self, words: &mut [i64]) -> Result<()> {
        let mut values = Evaluator { nodes: &self.nodes, words, known: FxHashMap::default() };
        for (subject, check) in &self.checks {
            let overflow = |cause: String| {
                ErrorKind::Overflow.of(subject, cause, "use smaller sizes, origins or parameters")
            };
            let mut ranges = |region: &[Interval]| {
                values.ranges(region).ok_or_else(|| overflow("its coordinates overflow".into()))
            };
            match check {
                Check::Define(defined) => {
                    for &(slot, value) in defined {
                        values.words[slot] = values.of(value).map_or(0, |value| value.word as i64);
                    }
                }
                Check::Limits(region) => {
                    let ranges = ranges(region)?;
                    if ranges
                        .iter()
                        .flat_map(|&(min, max)| [min, max])
                        .any(|end| end.unsigned_abs() > limits::COORDINATE as u64)
                    {
                        return Err(overflow(format!(
                            "its coordinates {} go past ±{}",
                            spell(&ranges),
                            limits::COORDINATE
                        )));
                    }
                    if ranges.iter().fold(1, |points: i64, (min, max)| {
                        points.saturating_mul((max - min + 1).max(1))
                    }) > limits::POINTS
                    {
                        return Err(overflow(format!(
                            "its region {} has more than {} points",
                            spell(&ranges),
                            limits::POINTS
                        )));
                    }
                }
                Check::FitsI32(range) => {
                    let ranges = ranges(&[*range])?;
                    if i32::try_from(ranges[0].0).and(i32::try_from(ranges[0].1)).is_err() {
                        return Err(overflow(format!(
                            "arithmetic on a coordinate reaches {}, and would wrap around i32",
                            spell(&ranges)
                        )));
                    }
                }
                Check::Covers { has, needs, holder } => {
                    let (has, needs) = (ranges(has)?, ranges(needs)?);
                    if has.iter().zip(&needs).any(|(has, needs)| needs.0 < has.0 || has.1 < needs.1)
                    {
                        return Err(too_small(subject, *holder, &has, &needs));
                    }
                }
            }
        }
        Ok(())
    }
}

fn spell(ranges: &[(i64, i64)]) -> String {
    format!(
        "[{}]",
        ranges.iter().map(|(min, max)| format!("{min}..={max}")).collect::<Vec<_>>().join(", ")
    )
}

fn too_small(subject: &str, holder: Holder, has: &[(i64, i64)], needs: &[(i64, i64)]) -> Error {
    let (what, mend) = match holder {
        Holder::Input => (
            "the input buffer",
            "pass a buffer of that region, or extend its edges with `clamp_edges`",
        ),
        Holder::Output => {
            ("the output buffer", "pass a buffer of that region, for all of its parts")
        }
        Holder::Bound => ("its `bound`", "widen the bound, or ask for less"),
    };
    ErrorKind::Argument.of(
        subject,
        format!("{what} covers {}, but the call needs {}", spell(has), spell(needs)),
        mend,
    )
}

struct Evaluator<'a> {
    nodes: &'a FxHashMap<Id, Node>,
    words: &'a mut [i64],
    known: FxHashMap<Id, Scalar>,
}

impl Evaluator<'_> {
    fn ranges(&mut self, region: &[Interval]) -> Option<SmallVec<[(i64, i64); 4]>> {
        region
            .iter()
            .map(|range| Some((self.of(range.min)?.word as i64, self.of(range.max)?.word as i64)))
            .collect()
    }

    /// `None` if an index overflows. This runs on the caller's stack, so it does not recurse.
    fn of(&mut self, root: Id) -> Option<Scalar> {
        let mut pending: SmallVec<[Id; 16]> = [root].into_iter().collect();
        while let Some(&id) = pending.last() {
            let (node, before) = (&self.nodes[&id], pending.len());
            pending.extend(
                node.operands.iter().copied().filter(|operand| !self.known.contains_key(operand)),
            );
            if pending.len() == before {
                let operands: SmallVec<[Scalar; 4]> =
                    node.operands.iter().map(|operand| self.known[operand]).collect();
                self.known.insert(id, self.apply(node, &operands)?);
                pending.pop();
            }
        }
        Some(self.known[&root])
    }

    fn apply(&self, node: &Node, operands: &[Scalar]) -> Option<Scalar> {
        let index =
            |exact: i128| i64::try_from(exact).ok().map(|_| Scalar::from_int(Type::I64, exact));
        match node.op {
            Op::Sum(constant) => {
                let mut terms = operands.iter().zip(&node.coefficients);
                index(terms.try_fold(constant.into(), |sum: i128, (term, &scale)| {
                    sum.checked_add(term.int() * i128::from(scale))
                })?)
            }
            Op::Index(Arith::Select) => Some(Arith::Select.apply(Type::I64, operands)),
            Op::Index(op) => index(op.on_ints(Type::I64, operands[0].int(), operands[1].int())),
            Op::Widen => index(operands[0].int()),
            Op::Arg { slot, .. } | Op::Param { slot } => {
                Some(Scalar { ty: node.ty, word: self.words[slot as usize] as u64 })
            }
            Op::AtMostZero { .. } => {
                Some(Scalar::from_int(Type::Bool, (operands[0].int() <= 0).into()))
            }
            Op::Const(word) => Some(Scalar { ty: node.ty, word }),
            Op::Arith(op) => Some(op.apply(node.ty, operands)),
            op => unreachable!("{op:?} is not known before the call"),
        }
    }
}
