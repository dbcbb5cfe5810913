//! What an algorithm computes and reads, in numbers, at given sizes.

use std::collections::{BTreeMap, BTreeSet};

use crate::advice::access::{INLINE, bit, vars_of};
use crate::arguments::{Arguments, words_of};
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Intervals, Memo, Node, Op, Uses};
use crate::lang::{Callee, FuncSchedule, Placement};
use crate::program::{Program, Stage};
use crate::scalar::{Arith, Scalar};
use crate::{Func, Pipeline, Shape, Target, Type};

/// A load at a place that depends on data goes lane by lane, and costs about this many additions.
pub(super) const LOOKUP: f64 = 12.0;

/// The first and the last coordinate in one dimension.
pub(super) type Span = (i64, i64);
pub(super) type Region = Vec<Span>;

/// What a schedule is wanted for.
pub(super) struct Given {
    pub(super) outputs: Vec<Func>,
    /// The shape of each of a call's buffers.
    pub(super) shapes: Vec<Shape>,
    pub(super) params: Vec<Scalar>,
    pub(super) target: Target,
    pub(super) threads: usize,
}

/// Something that is read: an input, or a func, by its index in the pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Input(usize),
    Func(usize),
}

/// What one point of a stage takes.
#[derive(Clone, Debug, Default)]
pub(super) struct Work {
    /// The distinct points that it reads of each source other than its own func.
    pub(super) reads: BTreeMap<Source, BTreeSet<Vec<Id>>>,
    /// The range of each var of its reduction domain and its inline reductions.
    pub(super) domains: Vec<(u32, Span)>,
    /// Its arithmetic, in additions on 32 bits, with each term of an inline reduction counted.
    pub(super) arithmetic: f64,
    /// The narrowest and the widest of its types, in bits.
    pub(super) bits: [u32; 2],
    /// The vars that its selects test, a bit for each.
    pub(super) tested: u64,
}

#[derive(Clone, Debug)]
pub(super) struct StageFacts {
    pub(super) work: Work,
    /// The point that it writes, and whether that depends on data.
    pub(super) writes: Vec<Id>,
    pub(super) scatters: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct FuncFacts {
    /// What a whole call needs of it.
    pub(super) region: Region,
    pub(super) stages: Vec<StageFacts>,
    /// The bytes in one point.
    pub(super) bytes: f64,
    pub(super) is_output: bool,
    /// Whether it must have loops of its own, and whether its schedule must stay as it is.
    pub(super) needs_loops: bool,
    pub(super) is_kept: bool,
}

pub(super) struct Facts<'a> {
    pub(super) given: &'a Given,
    /// The algorithm, with only the schedules that are kept.
    pub(super) pipeline: Pipeline,
    pub(super) graph: Graph,
    /// The funcs that the outputs need, consumers first.
    pub(super) order: Vec<usize>,
    /// An entry for each func of the pipeline.
    pub(super) funcs: Vec<FuncFacts>,
}

pub(super) fn extent((min, max): Span) -> i64 {
    (max - min + 1).max(1)
}

pub(super) fn points(region: &[Span]) -> f64 {
    region.iter().map(|&span| extent(span) as f64).product()
}

pub(super) fn is_lookup(graph: &Graph, read: &[Id]) -> bool {
    read.iter().any(|&at| graph[at].uses.any(Uses::MEMORY))
}

/// Grows `region`, if there is one yet, to hold `more`.
pub(super) fn widen(region: &mut Option<Region>, more: Region) {
    let hull =
        |old: Region| old.iter().zip(&more).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).collect();
    *region = Some(region.take().map_or_else(|| more.clone(), hull));
}

/// The box around `reads`, when the func's own vars range over `region` and the others over `domains`.
pub(super) fn box_of<'a>(
    graph: &mut Graph,
    reads: impl IntoIterator<Item = &'a Vec<Id>>,
    region: &[Span],
    domains: &[(u32, Span)],
) -> Option<Region> {
    let vars = (0..).zip(region.iter().copied()).chain(domains.iter().copied());
    let symbols = Vec::from_iter(vars.map(|(var, (min, max))| {
        (graph.symbol(Op::Var(var)), Interval::constant(graph, min, max.max(min)))
    }));
    let mut intervals = Intervals::new(Uses::VARS, symbols);
    let mut hull = None;
    for read in reads {
        let spans = Vec::from_iter(read.iter().map(|&at| intervals.of(graph, at)));
        widen(&mut hull, spans.into_iter().map(|it| span_of(graph, it)).collect());
    }
    hull
}

fn span_of(graph: &Graph, range: Interval) -> Span {
    let limit = |end: i128| end.clamp(i32::MIN.into(), i32::MAX.into()) as i64;
    (limit(graph[range.min].range.ints().0), limit(graph[range.max].range.ints().1))
}

impl<'a> Facts<'a> {
    /// The facts about `start`'s algorithm. The `kept` funcs keep their schedules.
    pub(super) fn of(start: &Pipeline, given: &'a Given, kept: &[usize]) -> Result<Self> {
        let pipeline = with_only(start, kept);
        let mut apart = pipeline.clone();
        apart.specializations.clear();
        for def in &mut apart.funcs {
            def.definitions.iter_mut().for_each(|stage| stage.directives.clear());
            def.schedule = FuncSchedule {
                compute: Some(Placement::Root),
                wrappers: std::mem::take(&mut def.schedule.wrappers),
                ..FuncSchedule::new(def.vars.len())
            };
        }
        let (mut graph, arguments) = (Graph::default(), Arguments::new(&pipeline, &given.outputs));
        let program = Program::new(&mut graph, &apart, &given.outputs, &arguments, 0)?;
        let mut words = Vec::from_iter(given.params.iter().map(|param| param.word as i64));
        words.resize(arguments.names.len(), 0);
        for (argument, shape) in arguments.buffers.iter().zip(&given.shapes) {
            argument
                .dims_in(&mut words)
                .iter_mut()
                .zip(shape.dims())
                .for_each(|(own, dim)| *own = words_of(dim));
            argument.check_coordinates(&mut words)?;
        }

        let mut needs = vec![None; pipeline.funcs.len()];
        for (argument, shape) in arguments.buffers.iter().zip(&given.shapes) {
            let region = shape.dims().iter().map(words_of).map(|[min, max, _]| (min, max.max(min)));
            argument
                .output
                .inspect(|(func, _)| widen(&mut needs[func.handle.index], region.collect()));
        }
        let mut facts = Self {
            given,
            graph,
            order: Vec::new(),
            funcs: vec![FuncFacts::default(); needs.len()],
            pipeline,
        };
        let mut known = Memo::default();
        for (place, realized) in program.funcs.iter().enumerate().rev() {
            let index = realized.def.func.handle.index;
            let Some(mut region) = needs[index].take() else { continue };
            let stages = Vec::from_iter(
                realized.stages.iter().map(|stage| facts.stage(index, stage, (&words, &mut known))),
            );
            for stage in stages.iter().rev() {
                let mut hull = Some(region.clone());
                box_of(&mut facts.graph, [&stage.writes], &region, &stage.work.domains)
                    .inspect(|it| widen(&mut hull, it.clone()));
                for (source, reads) in &stage.work.reads {
                    if let (Source::Func(func), Some(read)) =
                        (source, box_of(&mut facts.graph, reads, &region, &stage.work.domains))
                    {
                        widen(&mut needs[*func], read);
                    }
                }
                region = hull.unwrap_or_default();
            }
            facts.order.push(index);
            facts.funcs[index] = FuncFacts {
                region,
                bytes: realized.def.types().map(|ty| ty.bytes() as f64).sum(),
                is_output: realized.is_output,
                needs_loops: realized.is_output || stages.len() > 1 || program.is_lent(place),
                is_kept: kept.contains(&index),
                stages,
            };
        }
        Ok(facts)
    }

    /// The facts about one stage of `func`, with the arguments in `words` put in for their symbols.
    fn stage(
        &mut self,
        func: usize,
        stage: &Stage,
        (words, known): (&[i64], &mut Memo),
    ) -> StageFacts {
        let graph = &mut self.graph;
        let mut fix = |graph: &mut Graph, id: Id| {
            graph.rewrite(id, known, &|_| true, &mut |graph, id| match graph[id].op {
                Op::Arg { word, .. } => graph.int(words[word as usize]),
                Op::Param { word } => {
                    graph.constant(Scalar { ty: graph[id].ty, word: words[word as usize] as u64 })
                }
                _ => id,
            })
        };
        let mut work = Work { bits: [64, 8], ..Work::default() };
        for &(var, range) in &stage.domains {
            let range = Interval { min: fix(graph, range.min), max: fix(graph, range.max) };
            work.domains.push((var, span_of(graph, range)));
        }
        // Parameters are left in the values, since the schedule must also suit others.
        let roots = || stage.values.iter().chain(&stage.coordinates).copied();
        for id in graph.reachable(roots(), |node| node.uses.any(Uses::MEMORY)) {
            let Node { op: Op::Read(callee, _), operands, .. } = graph[id].clone() else {
                continue;
            };
            let source = match callee {
                Callee::Input(input) => Source::Input(input.index),
                Callee::Func(read) => Source::Func(read.index),
            };
            let at = operands.iter().map(|&at| fix(graph, at)).collect();
            (source != Source::Func(func))
                .then(|| work.reads.entry(source).or_default().insert(at));
        }
        let varies = |node: &Node| !node.is_index() && node.uses.any(Uses::VARS);
        for id in graph.reachable_by(stage.values.iter().copied(), varies, Node::usual_operands) {
            let node = &graph[id];
            if node.ty != Type::Bool
                && (!matches!(node.op, Op::Arith(Arith::Cast))
                    || !graph[node.operands[0]].is_index())
            {
                work.bits = [work.bits[0].min(node.ty.bits()), work.bits[1].max(node.ty.bits())];
            }
            if node.op == Op::Arith(Arith::Select)
                && !graph[node.operands[0]].uses.any(Uses::MEMORY)
            {
                work.tested |= vars_of(graph, [node.operands[0]]);
            }
            let terms = if node.uses.any(Uses::REDUCTION) { 1.0 } else { work.terms(graph, &[id]) };
            work.arithmetic += graph
                .cost(id)
                .map_or(0.0, |it| (it.per_register * u64::from(it.lane_bits)) as f64 / 32.0)
                * terms;
        }
        for ty in self.pipeline.funcs[func].types() {
            work.bits = [work.bits[0].min(ty.bits()), work.bits[1].max(ty.bits())];
        }
        let scatters = stage.coordinates.iter().any(|&at| graph[at].uses.any(Uses::MEMORY));
        StageFacts {
            work,
            writes: stage.coordinates.iter().map(|&at| fix(graph, at)).collect(),
            scatters,
        }
    }
}

impl Work {
    /// The cost of its loads, in the units of `arithmetic`.
    pub(super) fn loads(&self, graph: &Graph) -> f64 {
        let each = |read: &Vec<Id>| {
            self.terms(graph, read)
                * if is_lookup(graph, read) { LOOKUP } else { f64::from(self.bits[0]) / 32.0 }
        };
        self.reads.values().flatten().map(each).sum()
    }

    /// How many times an expression with these `roots` is evaluated by inline reductions, for each point.
    pub(super) fn terms(&self, graph: &Graph, roots: &[Id]) -> f64 {
        let mut inline = self.domains.iter().filter(|(var, _)| bit(*var) == INLINE).peekable();
        if inline.peek().is_none() {
            return 1.0;
        }
        let nodes = graph.reachable(roots.iter().copied(), |node| node.uses.any(Uses::VARS));
        let is_used =
            |&&(var, _): &&(u32, Span)| nodes.iter().any(|&id| graph[id].op == Op::Var(var));
        inline.filter(is_used).map(|&(_, span)| extent(span) as f64).product()
    }
}

/// `start` without the schedule of any func but the `kept` ones.
fn with_only(start: &Pipeline, kept: &[usize]) -> Pipeline {
    let mut pipeline = start.clone();
    if kept.is_empty() {
        pipeline.clear_schedule();
    }
    pipeline.specializations.retain(|own| kept.contains(&own.stage.func.index));
    for def in pipeline.funcs.iter_mut().filter(|def| !kept.contains(&def.func.handle.index)) {
        def.definitions.iter_mut().for_each(|stage| stage.directives.clear());
        let wrappers = std::mem::take(&mut def.schedule.wrappers);
        def.schedule = FuncSchedule { wrappers, ..FuncSchedule::new(def.vars.len()) };
    }
    pipeline
}
