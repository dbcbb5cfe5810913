//! Builds the loops that reduce along a [`Row`], with the totals in registers.

use super::body::InRow;
use super::{Builder, CurrentStage};
use crate::Type;
use crate::error::Result;
use crate::ir::{Graph, Id, Interval, Loop, LoopKind, Op, Place, Stmt, Uses, Write};
use crate::lang::{Combiner, Row};
use crate::program::RowLoop;
use crate::scalar::Arith;

/// What the loops over one row share.
struct Reduction<'a> {
    current: CurrentStage<'a>,
    row: &'a RowLoop,
    /// A scalar local for each part of the func.
    totals: Vec<Id>,
    /// The depth of the loops.
    depth: u8,
}

impl Builder<'_> {
    /// The body of the innermost loop of a stage that has a row: a loop over the whole groups of `range`,
    /// and then one over the points that are left.
    pub(super) fn reduce_row(
        &mut self,
        current: CurrentStage<'_>,
        range: Interval,
    ) -> Result<Vec<Stmt>> {
        let realized = &self.program.funcs[current.func];
        let stage = &realized.stages[current.stage];
        let row = stage.row.as_ref().expect("the caller checked");
        let own = self.program.callee(current.func);
        let mut at = stage.coordinates.clone();
        for (part, ty) in (0..).zip(realized.def.types()) {
            at.push(self.graph.node(Op::Read(own, part), ty, &stage.coordinates));
        }
        let mut stmts = self.place(current, &mut at, None)?;
        let old = at.split_off(stage.coordinates.len());
        let totals = Vec::from_iter(realized.def.types().map(|ty| self.local(ty, 0)));
        stmts.push(assign(self.graph, &totals, &old, 0));
        let depth = current.iteration.depth(stage.loops.order.len());
        let reduction = Reduction { current, row, totals, depth };

        let extent = range.extent(self.graph);
        let groups = self.graph.div(extent, row.lanes.into());
        let last_group = self.graph.offset(groups, -1);
        let whole = self.whole_groups(&reduction, range.min, last_group)?;
        let zero = self.graph.int(0);
        let has_groups = self.graph.at_most(zero, last_group);
        stmts.extend(Stmt::when(self.graph, has_groups, whole));

        let counter = self.graph.symbol(Op::Loop(depth));
        let body = self.step(&reduction, counter, 1)?;
        let min = self.graph.sum(0, &[(range.min, 1), (groups, row.lanes.into())]);
        stmts.push(serial("rest", depth, Interval { min, ..range }, body));
        stmts.push(Stmt::Store(self.writes(current.func, &at, &reduction.totals)));
        Ok(stmts)
    }

    fn local(&mut self, ty: Type, lanes: u8) -> Id {
        self.locals += 1;
        self.graph.node(Op::Local { id: self.locals, lanes }, ty.stored(), &[])
    }

    /// Applies the update at one `point` of the row to the scalar totals. It counts as `points`.
    fn step(&mut self, reduction: &Reduction<'_>, point: Id, points: u32) -> Result<Vec<Stmt>> {
        let Reduction { current, row, ref totals, .. } = *reduction;
        let mut values = self.program.funcs[current.func].stages[current.stage].values.clone();
        let mut stmts =
            self.place(current, &mut values, Some(InRow { var: row.var, point, totals }))?;
        stmts.push(assign(self.graph, totals, &values, points));
        Ok(stmts)
    }

    /// How many lanes each vector of totals has, or 1 if they must be scalars.
    fn vector_lanes(&self, Reduction { current, row, totals, .. }: &Reduction<'_>) -> u32 {
        let stage = &self.program.funcs[current.func].stages[current.stage];
        let has_inner_loops =
            stage.values.iter().any(|&id| self.graph[id].uses.any(Uses::REDUCTION));
        let widest = totals.iter().map(|&total| self.graph[total].ty.bits()).fold(8, u32::max);
        match self.machine.lanes(widest) {
            _ if has_inner_loops || stage.loops.lanes().is_some() => 1,
            register if row.lanes.is_multiple_of(register) => register,
            _ => row.lanes,
        }
    }

    /// Reduces the groups from 0 to `last`, of which the first starts at `first`, into the totals.
    ///
    /// A search keeps only each lane's best key and the group that it was in, which is -1 until it beats
    /// the func's own. It then repeats the update at the best point.
    fn whole_groups(
        &mut self,
        reduction: &Reduction<'_>,
        first: Id,
        last: Id,
    ) -> Result<Vec<Stmt>> {
        let Reduction { current, row, ref totals, depth } = *reduction;
        let stage = &self.program.funcs[current.func].stages[current.stage];
        let width = self.vector_lanes(reduction);
        let lanes = if width > 1 { width as u8 } else { 0 };
        let graph = &mut *self.graph;
        let (start, next) = match row.combiner {
            Combiner::Fold(ref ops) => {
                let neutral = |(&op, &value): (&Arith, &Id)| {
                    graph.constant(Combiner::neutral(op, graph[value].ty))
                };
                (ops.iter().zip(&stage.values).map(neutral).collect(), stage.values.clone())
            }
            Combiner::Search { key, .. } => {
                (vec![totals[key], graph.number(Type::I32, -1)], vec![stage.values[key], row.takes])
            }
        };
        let counter = graph.symbol(Op::Loop(depth));
        let lane = if lanes > 0 { graph.symbol(Op::Lane(lanes)) } else { graph.int(0) };
        let (mut stmts, mut body, mut vectors) = (Vec::new(), Vec::new(), Vec::new());
        for offset in (0..i64::from(row.lanes)).step_by(width as usize) {
            let locals =
                Vec::from_iter(start.iter().map(|&id| self.local(self.graph[id].ty, lanes)));
            stmts.push(assign(self.graph, &locals, &start, 0));
            let point =
                self.graph.sum(offset, &[(first, 1), (counter, row.lanes.into()), (lane, 1)]);
            let is_search = matches!(row.combiner, Combiner::Search { .. });
            // The key is the only part that a search's test reads.
            let totals = &if is_search { vec![locals[0]; totals.len()] } else { locals.clone() };
            let mut values = next.clone();
            body.extend(self.place(
                current,
                &mut values,
                Some(InRow { var: row.var, point, totals }),
            )?);
            if is_search {
                let here = self.graph.cast(counter, Type::I32);
                values[1] = self.graph.select(values[1], here, locals[1]);
            }
            body.push(assign(self.graph, &locals, &values, 1));
            vectors.push(locals);
        }
        let graph = &mut *self.graph;
        stmts.push(serial("groups", depth, Interval { min: graph.int(0), max: last }, body));

        if let Combiner::Search { .. } = row.combiner {
            stmts.extend(self.repeat_at_best(reduction, first, vectors)?);
        } else {
            let all =
                across_lanes(graph, vectors, |graph, a, b| combine(graph, &row.combiner, a, b));
            let combined = combine(graph, &row.combiner, totals, &all);
            stmts.push(assign(graph, totals, &combined, 0));
        }
        Ok(stmts)
    }

    /// Applies a search's update at the best point that its `vectors` of keys and groups have found, if any.
    fn repeat_at_best(
        &mut self,
        reduction: &Reduction<'_>,
        first: Id,
        mut vectors: Vec<Vec<Id>>,
    ) -> Result<Vec<Stmt>> {
        let row = reduction.row;
        let [latest, position] = [(); 2].map(|()| self.local(Type::I32, 0));
        let graph = &mut *self.graph;
        let groups = vectors.iter().map(|vector| vector[1..].to_vec()).collect();
        let any =
            across_lanes(graph, groups, |graph, a, b| vec![graph.binary(Arith::Max, a[0], b[0])]);
        let lanes = graph[vectors[0][1]].lanes;
        let lane = if lanes > 0 { graph.symbol(Op::Lane(lanes)) } else { graph.int(0) };
        let step = graph.number(Type::I32, row.lanes.into());
        for (vector, offset) in vectors.iter_mut().zip((0..).step_by(lanes.max(1).into())) {
            let in_group = graph.offset(lane, offset);
            let in_group = graph.cast(in_group, Type::I32);
            let group_start = graph.binary(Arith::Mul, vector[1], step);
            vector[1] = graph.binary(Arith::Add, group_start, in_group);
        }
        let best = across_lanes(graph, vectors, |graph, a, b| combine(graph, &row.combiner, a, b));
        let zero = graph.number(Type::I32, 0);
        let found = [assign(graph, &[latest], &any, 0), assign(graph, &[position], &[best[1]], 0)];
        let inside = graph.binary(Arith::Max, position, zero);
        let offset = graph.widen(inside);
        let point = graph.add(first, offset);
        let [note_any, note_best] = found;
        let repeat = [vec![note_best], self.step(reduction, point, 0)?].concat();
        // Most rows hold nothing better. In a vectorized stage the lanes would disagree about that.
        if lanes == 0 {
            return Ok(repeat);
        }
        let has_found = self.graph.arith(Arith::Le, Type::Bool, &[zero, latest]);
        Ok([vec![note_any], Stmt::when(self.graph, has_found, repeat)].concat())
    }
}

/// Combines `vectors` of totals, and then the lanes of the result, by halves.
fn across_lanes(
    graph: &mut Graph,
    vectors: Vec<Vec<Id>>,
    combine: impl Fn(&mut Graph, &[Id], &[Id]) -> Vec<Id>,
) -> Vec<Id> {
    let vector = Row::halve(vectors, |a, b| combine(graph, a, b));
    let lanes = 0..graph[vector[0]].lanes.max(1);
    let scalars =
        lanes.map(|lane| vector.iter().map(|&part| graph.lane(part, lane)).collect()).collect();
    Row::halve(scalars, |a: &Vec<Id>, b| combine(graph, a, b))
}

/// Combines the totals of two lanes. Those of a search are a key and a position.
fn combine(graph: &mut Graph, combiner: &Combiner, a: &[Id], b: &[Id]) -> Vec<Id> {
    let pairs = a.iter().copied().zip(b.iter().copied());
    match *combiner {
        Combiner::Fold(ref ops) => {
            pairs.zip(ops).map(|((a, b), &op)| graph.binary(op, a, b)).collect()
        }
        Combiner::Search { op, takes_ties, .. } => {
            let mut is_before = |part: usize, is_least_first: bool| {
                let sides = if is_least_first { [b[part], a[part]] } else { [a[part], b[part]] };
                graph.arith(Arith::Lt, Type::Bool, &sides)
            };
            let (has_better_key, wins_tie) =
                (is_before(0, op == Arith::Min), is_before(1, !takes_ties));
            let is_tie = graph.arith(Arith::Eq, Type::Bool, &[a[0], b[0]]);
            let wins_tie = graph.binary(Arith::And, is_tie, wins_tie);
            let wins = graph.binary(Arith::Or, has_better_key, wins_tie);
            pairs.map(|(a, b)| graph.select(wins, b, a)).collect()
        }
    }
}

/// Gives `locals` their `values` all at once, which completes `points` of the update in each lane.
fn assign(graph: &mut Graph, locals: &[Id], values: &[Id], points: u32) -> Stmt {
    let write = |(&local, &value): (&Id, &Id)| {
        Write::new(Place::Local(local), graph.cast(value, graph[local].ty))
    };
    let mut writes = Vec::from_iter(locals.iter().zip(values).map(write));
    writes[0].points = points;
    Stmt::Store(writes)
}

fn serial(name: &str, depth: u8, range: Interval, body: Vec<Stmt>) -> Stmt {
    Stmt::For(Loop { name: name.into(), depth, range, kind: LoopKind::Serial, body })
}
