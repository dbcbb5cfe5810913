//! The mend for each rule of advice. Each is given only if the compiler would accept it.

use stagelight::profile::Rule;

use super::Edit;
use super::access::{self, INLINE, Read, bit};
use crate::ir::{Graph, LoopKind, Op, Uses};
use crate::lang::{Callee, Directive, FuncDef, Placement};
use crate::program::{LoopRef, Program, Realized, StageRef};
use crate::schedule::{FIRST_DOMAIN_VAR, Loops};
use crate::{RDom, Stage, Target, Type, Var, limits};

/// The rows in each strip, when a loop along which windows slide is made parallel.
const STRIP_ROWS: u32 = 32;
/// The rows of a tile of sums. Four divides most extents, and the rows that are left over are slow.
const TILE_ROWS: u32 = 4;
/// Inlining is worth advice only for a func of this many operations, with this many copies.
const COSTLY_INLINE: (u64, u64) = (8, 3);

/// How to mend what one rule finds.
#[derive(Debug)]
pub(crate) struct Remedy {
    pub(crate) rule: Rule,
    /// The name of the stage or inlined func that the rule is about.
    pub(crate) func: String,
    pub(crate) edits: Vec<Edit>,
}

/// One stage, as it is scheduled now.
struct Case<'a> {
    graph: &'a Graph,
    program: &'a Program<'a>,
    target: Target,
    at: StageRef,
    realized: &'a Realized<'a>,
    loops: &'a Loops,
    stage: Stage,
    directives: &'a [Directive],
    reads: Vec<Read>,
    /// How many of its loops are around other funcs.
    used: usize,
    /// The narrowest type that it stores or reads.
    narrowest: Type,
}

/// The remedies for a stage.
pub(crate) fn remedies(
    graph: &Graph,
    program: &Program<'_>,
    target: Target,
    at: StageRef,
) -> Vec<Remedy> {
    let realized = &program.funcs[at.0];
    let (def, own) = (realized.def, &realized.stages[at.1]);
    if def.definitions[at.1].is_derived {
        return Vec::new();
    }
    let reads = own.reads.iter().filter(|(callee, _)| *callee != Callee::Func(def.func.handle));
    let read = |(callee, dimensions): &(Callee, Vec<Vec<_>>)| match program.func_of(*callee) {
        Some(func) => {
            let order = program.funcs[func].def.schedule.storage_order.iter();
            Read::new(graph, *callee, order.map(|&dimension| &dimensions[dimension][..]))
        }
        None => Read::new(graph, *callee, dimensions.iter().map(Vec::as_slice)),
    };
    let case = Case {
        graph,
        program,
        target,
        at,
        realized,
        loops: &own.loops,
        stage: def.stage(at.1),
        directives: &def.definitions[at.1].directives,
        reads: reads.map(read).collect(),
        used: program.loops_used(at),
        narrowest: def.types().min_by_key(|ty| ty.bits()).expect("a func has a value"),
    };
    let own_remedies = [
        (Rule::Scalar, case.vectorize()),
        (Rule::ShortLoops, case.compute_further_out()),
        (Rule::NarrowVectors, case.widen()),
        (Rule::Gathers, case.vectorize_densely()),
        (Rule::NoRegisterTile, case.tile_sums()),
        (Rule::Recompute, case.slide().or_else(|| case.compute_further_out())),
        (Rule::Serial, case.parallelize()),
        (Rule::FewTasks, case.make_more_tasks()),
        (Rule::UnevenTasks, case.make_more_tasks()),
        (Rule::TooFine, case.make_fewer_tasks()),
    ];
    let own_remedies = own_remedies.into_iter().filter_map(|(rule, edits)| {
        Some(Remedy { rule, func: def.stage_name(at.1), edits: edits? })
    });
    own_remedies.chain(case.stop_inlining()).collect()
}

/// A var called `name`, or something like it, for which `is_taken` does not hold.
pub(crate) fn unused_var(names: [&'static str; 3], is_taken: impl Fn(Var) -> bool) -> Var {
    names.into_iter().map(Var::new).find(|&var| !is_taken(var)).unwrap_or(Var::new("(loop)"))
}

/// Directives that compute an update in tiles of `column` and `row`, with the `reduced` vars inside each, so
/// that a tile's sums stay in registers.
pub(crate) fn tile_in_place(
    def: &FuncDef,
    [column, row]: [Var; 2],
    reduced: &[Var],
    lanes: u32,
) -> Vec<Directive> {
    let rows = unused_var(["rows", "rows2", "rows3"], |var| def.vars.contains(&var));
    vec![
        Directive::Split { var: row, outer: row, inner: rows, factor: TILE_ROWS },
        Directive::Reorder([&[rows], reduced, &[column, row]].concat()),
        Directive::Vectorize(column, lanes),
        Directive::Unroll(rows, TILE_ROWS),
    ]
}

/// A new loop over strips of `var`, and the directive that makes it.
fn split_into_strips(loops: &Loops, var: Var) -> (Var, Directive) {
    let strip = unused_var(["strip", "strip2", "strip3"], |var| loops.position(var).is_some());
    (strip, Directive::Split { var, outer: strip, inner: var, factor: STRIP_ROWS })
}

impl Case<'_> {
    fn def(&self) -> &FuncDef {
        self.realized.def
    }

    fn add(&self, directives: impl Into<Vec<Directive>>) -> Edit {
        Edit::Add(self.stage, directives.into())
    }

    /// The index and the var of each loop that directives can name, outermost first.
    fn named(&self) -> impl DoubleEndedIterator<Item = (usize, Var)> + Clone {
        (0..self.loops.order.len()).filter_map(|index| Some((index, self.loops.at(index).var?)))
    }

    /// The innermost loop that moves the var `symbol`, if it may run in any order.
    fn loop_over(&self, symbol: u32) -> Option<(usize, Var)> {
        let axis = self.loops.vars.iter().position(|&own| own == symbol)?;
        self.named()
            .rfind(|&(index, _)| self.loops.moves(index, axis))
            .filter(|&(index, _)| !self.loops.at(index).is_ordered)
    }

    /// The dimension that is densest in memory, apart from any that a `bound` keeps to a few points.
    fn densest(&self) -> Option<u32> {
        let is_short = |&dimension: &usize| {
            let range = self.realized.bounds[dimension];
            range
                .and_then(|range| self.graph.constant_sum(&[(range.max, 1), (range.min, -1)]))
                .is_some_and(|span| span < 4)
        };
        self.def()
            .schedule
            .storage_order
            .iter()
            .copied()
            .find(|it| !is_short(it))
            .map(|it| it as u32)
    }

    fn has_parallel_loop(&self, from: usize) -> bool {
        (from..self.loops.order.len()).any(|index| self.loops.at(index).kind == LoopKind::Parallel)
    }

    /// The stage's own reduction domain or else its inline one, if it can be scheduled, with the bit of the
    /// first var and any edit that must come first.
    fn reduction(&self) -> Option<(RDom, u64, Option<Edit>)> {
        let (pipeline, def, own) =
            (self.program.pipeline, self.def(), &self.realized.stages[self.at.1]);
        let (domain, first, must_regroup) = match def.definitions[self.at.1].domain {
            // Its loops must be as they were defined, with nothing else in them.
            Some(domain) => {
                let is_plain = self
                    .named()
                    .filter(|(_, var)| var.domain.is_some())
                    .all(|(index, _)| index >= self.used);
                let is_plain = is_plain && self.loops.steps.is_empty() && own.row.is_none();
                (
                    RDom(domain),
                    bit(FIRST_DOMAIN_VAR),
                    pipeline.can_factor(def, self.at.1).filter(|_| is_plain)?,
                )
            }
            None if self.at.1 == 0
                && own.values.iter().any(|&it| self.graph[it].uses.any(Uses::REDUCTION)) =>
            {
                let (domain, must_regroup) = access::inline_domain(pipeline, def)?;
                (domain, INLINE, must_regroup)
            }
            None => return None,
        };
        let has_room = def.vars.len() < limits::DIMENSIONS && def.types().count() < limits::TUPLE;
        has_room.then(|| (domain, first, must_regroup.then_some(Edit::Regroup(domain))))
    }

    fn vectorize(&self) -> Option<Vec<Edit>> {
        let own = &self.realized.stages[self.at.1];
        let scatters = own.coordinates.iter().any(|&at| self.graph[at].uses.any(Uses::MEMORY));
        if self.loops.lanes().is_some() || own.row.is_some() || scatters {
            return None;
        }
        let densest = self.densest().filter(|&dimension| self.loop_over(dimension).is_some());
        if let Some((domain, first, regroup)) = self.reduction()
            && densest
                .is_none_or(|dimension| access::is_along_rows(&self.reads, first, bit(dimension)))
            && access::vars_of(self.graph, own.coordinates.iter().copied()) & first == 0
        {
            let lanes = access::row_lanes(self.target, self.narrowest);
            return Some(
                regroup
                    .into_iter()
                    .chain([self.add([Directive::Vectorize(domain.x(), lanes)])])
                    .collect(),
            );
        }
        let (index, var) = self
            .loop_over(densest?)
            .filter(|&(index, _)| self.used <= index + 1 && !self.has_parallel_loop(index + 1))?;
        // A reduction's loops go outside, so that each step works on a whole row of totals.
        let inner = Vec::from_iter(self.named().skip_while(|it| it.0 <= index).map(|it| it.1));
        let can_move = !inner.is_empty()
            && self.used <= index
            && !self.has_parallel_loop(index)
            && index + 1 + inner.len() == self.loops.order.len();
        let reorder = can_move.then(|| {
            Directive::Reorder([var].into_iter().chain(inner.into_iter().rev()).collect())
        });
        let vectorize = Directive::Vectorize(var, self.target.lanes_of(self.narrowest));
        Some(vec![self.add(Vec::from_iter(reorder.into_iter().chain([vectorize])))])
    }

    fn vector_directive(&self) -> Option<(Var, u32)> {
        let vector = |directive: &Directive| {
            if let Directive::Vectorize(var, lanes) = *directive {
                Some((var, lanes))
            } else {
                None
            }
        };
        self.directives.iter().find_map(vector)
    }

    fn widen(&self) -> Option<Vec<Edit>> {
        let ((var, old), new) = (self.vector_directive()?, self.target.lanes_of(self.narrowest));
        (old < new).then(|| {
            vec![Edit::Replace(
                self.stage,
                Directive::Vectorize(var, old),
                vec![Directive::Vectorize(var, new)],
            )]
        })
    }

    /// Moves the vectors to the densest dimension, if they are on another.
    fn vectorize_densely(&self) -> Option<Vec<Edit>> {
        let (old, lanes) = self.vector_directive()?;
        let (index, var) = self
            .loop_over(self.densest()?)
            .filter(|&(_, var)| var != old && self.def().vars.contains(&var))?;
        let is_legal = self.used <= index + 1 && !self.has_parallel_loop(index + 1);
        let edits = [
            Edit::Replace(self.stage, Directive::Vectorize(old, lanes), Vec::new()),
            self.add([Directive::Vectorize(var, lanes)]),
        ];
        is_legal.then(|| edits.into())
    }

    fn tile_sums(&self) -> Option<Vec<Edit>> {
        let (def, domain) = (self.def(), RDom(self.def().definitions[self.at.1].domain?));
        let is_simple = |directive: &Directive| match directive {
            Directive::Vectorize(var, _) | Directive::Parallel(var) => def.vars.contains(var),
            other => matches!(other, Directive::Reorder(_)),
        };
        let is_pure =
            def.pure_dimensions(&def.definitions[self.at.1]).iter().all(|&is_pure| is_pure);
        // A func that is computed in a small tile of its consumer is better off as it is.
        if !is_pure
            || self.used > 0
            || !self.realized.compute.is_empty()
            || !self.directives.iter().all(is_simple)
        {
            return None;
        }
        let column = self.densest().filter(|_| self.loops.lanes().is_some())?;
        let dimensions = self.program.pipeline.domains[domain.0.index].ranges.len();
        let reduced = (FIRST_DOMAIN_VAR..).take(dimensions).fold(0, |bits, var| bits | bit(var));
        let row = (0..def.vars.len() as u32)
            .find(|&row| access::is_product(&self.reads, reduced, [bit(column), bit(row)]))?;
        let vars = [column, row].map(|dimension| def.vars[dimension as usize]);
        let reduced = Vec::from_iter((0..dimensions).map(|dimension| domain.var(dimension)));
        let lanes = access::tile_of_sums(self.target).0 * self.target.lanes_of(self.narrowest);
        let mut directives = tile_in_place(def, vars, &reduced, lanes.min(limits::LANES));
        directives.extend(self.has_parallel_loop(0).then_some(Directive::Parallel(vars[1])));
        Some(vec![Edit::Rewrite(self.stage, directives)])
    }

    /// The place at the end of `path`, or the nearest outside it that has a name.
    fn place(&self, path: &[LoopRef]) -> Placement {
        let named = path.iter().rev().find_map(|step| {
            let def = self.program.funcs[step.func].def;
            let var =
                self.program.axis(step).var.filter(|_| !def.definitions[step.stage].is_derived)?;
            Some(Placement::At(def.stage(step.stage), var))
        });
        named.unwrap_or(Placement::Root)
    }

    /// Computes the func one loop further out, where its region is larger.
    fn compute_further_out(&self) -> Option<Vec<Edit>> {
        let Realized { def, compute, store, .. } = self.realized;
        let outer = &compute[..store.len().min(compute.len().checked_sub(1)?)];
        let named = outer
            .iter()
            .rposition(|step| self.program.axis(step).var.is_some())
            .map_or(0, |last| last + 1);
        // A producer is in the func's own loops, or must be outside its new place.
        let is_in_reach = |func: &Realized<'_>| {
            func.compute.len() <= named
                || (func.store.len() > compute.len()
                    && func.compute[compute.len()].func == self.at.0)
        };
        let inside = self.program.funcs.iter().filter(|func| {
            func.compute.get(compute.len()).is_some_and(|step| step.func == self.at.0)
        });
        let movers = inside
            .chain([self.realized])
            .flat_map(|func| &func.stages)
            .flat_map(|stage| &stage.reads);
        let mut producers = movers
            .filter_map(|read| self.program.func_of(read.0))
            .filter(|&func| func != self.at.0);
        let is_legal = def.schedule.host.is_none()
            && def.schedule.guests.is_empty()
            && self.is_named(outer)
            && producers.all(|func| is_in_reach(&self.program.funcs[func]));
        is_legal.then(|| vec![Edit::Compute(self.def().stage(0), self.place(outer))])
    }

    /// Whether a schedule can name all the stages that `path` goes through.
    fn is_named(&self, path: &[LoopRef]) -> bool {
        path.iter()
            .all(|step| !self.program.funcs[step.func].def.definitions[step.stage].is_derived)
    }

    /// Stores the func outside the loop that it is computed in, so that it slides along that.
    fn slide(&self) -> Option<Vec<Edit>> {
        let Realized { def, compute, store, .. } = self.realized;
        let (last, outer) =
            compute.split_last().filter(|_| store == compute && self.is_named(compute))?;
        let (axis, consumer) = (self.program.axis(last), self.program.funcs[last.func].def);
        let (var, stage) = (axis.var?, consumer.stage(last.stage));
        let is_plain = def.definitions.len() == 1
            && def.schedule.host.is_none()
            && def.schedule.guests.is_empty();
        let is_last_named = outer.last().is_none_or(|step| self.program.axis(step).var.is_some());
        match axis.kind {
            LoopKind::Serial if is_plain && is_last_named => {
                Some(vec![Edit::Store(def.stage(0), self.place(outer))])
            }
            LoopKind::Parallel
                if is_plain
                    && consumer.definitions[last.stage].directives.last_parallel() == Some(var) =>
            {
                let loops = &self.program.funcs[last.func].stages[last.stage].loops;
                let (strip, split) = split_into_strips(loops, var);
                // A split leaves the outer loop parallel, and the inner one serial.
                Some(vec![
                    Edit::Add(stage, vec![split]),
                    Edit::Store(def.stage(0), Placement::At(stage, strip)),
                ])
            }
            _ => None,
        }
    }

    /// The funcs that are computed inside the loop at `index`, and stored outside it.
    fn stored_across(&self, index: usize) -> impl Iterator<Item = &Realized<'_>> {
        let path = self.program.path_into(self.at.0, self.at.1, index + 1);
        let funcs = self.program.funcs.iter().filter(|_| self.used > 0);
        funcs.filter(move |func| func.compute.starts_with(&path) && func.store.len() < path.len())
    }

    /// Makes the outermost loop after `from` parallel, if any can be.
    fn parallelize_from(&self, from: usize) -> Option<Vec<Edit>> {
        let is_free = |&(index, _): &(usize, Var)| {
            let axis = self.loops.at(index);
            index >= from
                && index < self.loops.lanes_at()
                && !axis.is_ordered
                && axis.kind == LoopKind::Serial
        };
        let (index, var) = self.named().find(is_free)?;
        let sliding = Vec::from_iter(self.stored_across(index));
        if sliding.is_empty() {
            return Some(vec![self.add([Directive::Parallel(var)])]);
        }
        let (strip, split) = split_into_strips(self.loops, var);
        let in_strips = self.add([split, Directive::Parallel(strip)]);
        let stores = sliding
            .iter()
            .map(|func| Edit::Store(func.def.stage(0), Placement::At(self.stage, strip)));
        let are_plain = sliding
            .iter()
            .all(|func| func.def.schedule.host.is_none() && !func.def.definitions[0].is_derived);
        are_plain.then(|| [in_strips].into_iter().chain(stores).collect())
    }

    fn parallelize(&self) -> Option<Vec<Edit>> {
        if self.has_parallel_loop(0) || !self.realized.compute.is_empty() {
            return None;
        }
        let is_outermost_free =
            self.named().next().is_some_and(|(index, _)| !self.loops.at(index).is_ordered);
        let along_reduction = || {
            let (domain, _, regroup) = self.reduction()?;
            let last = self.program.pipeline.domains[domain.0.index].ranges.len().checked_sub(1)?;
            Some(
                regroup
                    .into_iter()
                    .chain([self.add([Directive::Parallel(domain.var(last))])])
                    .collect(),
            )
        };
        // A parallel loop inside an ordered one would be started on every step of that.
        is_outermost_free.then(|| self.parallelize_from(0)).flatten().or_else(along_reduction)
    }

    fn make_more_tasks(&self) -> Option<Vec<Edit>> {
        let (index, var) =
            self.named().rfind(|&(index, _)| self.loops.at(index).kind == LoopKind::Parallel)?;
        let smaller = self.directives.iter().rev().find_map(|old| match *old {
            Directive::Split { var: whole, outer, inner, factor: factor @ 8.. } if outer == var => {
                let new =
                    Directive::Split { var: whole, outer, inner, factor: (factor / 8).max(4) };
                Some(vec![Edit::Replace(self.stage, old.clone(), vec![new])])
            }
            _ => None,
        });
        smaller.or_else(|| self.parallelize_from(index + 1))
    }

    fn make_fewer_tasks(&self) -> Option<Vec<Edit>> {
        let var = self.directives.last_parallel()?;
        let index = self
            .loops
            .position(var)
            .filter(|&index| self.loops.at(index).kind == LoopKind::Parallel)?;
        let mut edits = vec![Edit::Replace(self.stage, Directive::Parallel(var), Vec::new())];
        let is_alone =
            self.named().filter(|it| self.loops.at(it.0).kind == LoopKind::Parallel).count() == 1;
        let outermost = self
            .named()
            .next()
            .filter(|&(outer, _)| outer < index && !self.loops.at(outer).is_ordered);
        if is_alone && self.realized.compute.is_empty() && outermost.is_some() {
            edits.extend(self.parallelize_from(0).unwrap_or_default());
        }
        Some(edits)
    }

    /// For each costly func that is inlined here several times, gives it loops of its own.
    fn stop_inlining(&self) -> impl Iterator<Item = Remedy> {
        let own = &self.realized.stages[self.at.1];
        let costly = own
            .inlined
            .iter()
            .filter(|(it, ..)| it.operations >= COSTLY_INLINE.0 && it.copies >= COSTLY_INLINE.1);
        costly.filter_map(move |(inlined, _, func)| {
            let def = &self.program.pipeline.funcs[*func];
            // Its region must follow from the coordinates alone, and what it reads must be at the root.
            let nodes =
                self.graph.reachable(own.values.iter().copied(), |node| node.uses.any(Uses::VARS));
            let has_lookups = nodes
                .iter()
                .any(|&id| self.graph[id].op == Op::Widen && self.graph[id].uses.any(Uses::MEMORY));
            let mut hosts = self
                .program
                .funcs
                .iter()
                .flat_map(|func| &func.stages)
                .filter(|stage| stage.inlined.iter().any(|it| it.2 == *func));
            let mut sources = own.reads.iter().filter_map(|read| self.program.func_of(read.0));
            let is_safe = !has_lookups
                && sources.all(|source| {
                    source == self.at.0 || self.program.funcs[source].compute.is_empty()
                });
            let lanes = self.target.lanes_of(def.types().min_by_key(|ty| ty.bits())?);
            let mut directives =
                vec![Directive::Vectorize(*def.vars.first().filter(|_| is_safe)?, lanes)];
            let is_only_host = hosts.nth(1).is_none();
            // One row at a time stays in cache. The next advice says whether it should then slide.
            let row = self.named().rev().nth(1).filter(|&(index, _)| {
                is_only_host && index < self.loops.lanes_at() && self.at.1 == 0
            });
            let place = row.map_or(Placement::Root, |(_, var)| Placement::At(self.stage, var));
            let mut edits = vec![Edit::Compute(def.stage(0), place)];
            match row {
                Some((index, var))
                    if self.loops.at(index).kind == LoopKind::Parallel
                        && self.directives.last_parallel() == Some(var) =>
                {
                    let (strip, split) = split_into_strips(self.loops, var);
                    edits.push(self.add([split]));
                    edits.push(Edit::Store(def.stage(0), Placement::At(self.stage, strip)));
                }
                Some((index, _)) if self.loops.at(index).kind == LoopKind::Serial => {
                    let outer = self.program.path_into(self.at.0, 0, index);
                    let is_named = self.is_named(&outer)
                        && outer.last().is_none_or(|step| self.program.axis(step).var.is_some());
                    edits.extend(is_named.then(|| Edit::Store(def.stage(0), self.place(&outer))));
                }
                Some(_) => {}
                None => directives.extend(
                    def.vars
                        .get(1)
                        .filter(|_| self.has_parallel_loop(0))
                        .map(|&row| Directive::Parallel(row)),
                ),
            }
            edits.push(Edit::Add(def.stage(0), directives));
            Some(Remedy { rule: Rule::Inlining, func: inlined.name.clone(), edits })
        })
    }
}

trait Directives {
    /// The var of the last `parallel` directive.
    fn last_parallel(&self) -> Option<Var>;
}

impl Directives for [Directive] {
    fn last_parallel(&self) -> Option<Var> {
        self.iter().rev().find_map(|directive| {
            if let Directive::Parallel(var) = *directive { Some(var) } else { None }
        })
    }
}
