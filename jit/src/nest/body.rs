//! What a stage does inside its loops: a store, or a call of an extern func.

use rustc_hash::FxHashMap;

use super::storage::Layout;
use super::{Builder, CurrentStage, reductions};
use crate::bounds::regions::{self, Region};
use crate::error::Result;
use crate::ir::{ExternBuffer, Graph, Id, Interval, Memo, Node, Op, Place, Stmt, Uses, Write};
use crate::lang::Callee;

/// One step along a row that is reduced in registers.
#[derive(Clone, Copy)]
pub(super) struct InRow<'a> {
    /// The row's var, and the index that it stands for.
    pub(super) var: u32,
    pub(super) point: Id,
    /// What stands for the func's own value, for each part.
    pub(super) totals: &'a [Id],
}

impl Builder<'_> {
    /// The body of a stage's innermost loop.
    pub(super) fn store(&mut self, current: CurrentStage<'_>) -> Result<Vec<Stmt>> {
        let stage = &self.program.funcs[current.func].stages[current.stage];
        let mut exprs = [&stage.coordinates[..], &stage.values[..]].concat();
        let mut stmts = self.place(current, &mut exprs, None)?;
        let (coordinates, values) = exprs.split_at(stage.coordinates.len());
        let mut writes = self.writes(current.func, coordinates, values);
        writes[0].points = 1;
        stmts.push(Stmt::Store(writes));
        Ok(stmts)
    }

    /// Rewrites some of a stage's `exprs` in terms of its loop counters and of buffers. Returns the
    /// statements that must come first.
    pub(super) fn place(
        &mut self,
        current: CurrentStage<'_>,
        exprs: &mut [Id],
        in_row: Option<InRow<'_>>,
    ) -> Result<Vec<Stmt>> {
        let loops = current.iteration.loops.order.len();
        let own = self.program.callee(current.func);
        let graph = &mut *self.graph;
        let layouts = &self.layouts;
        let mut vars = current.iteration.var_ranges(graph, loops);
        vars.extend(in_row.map(|row| (row.var, Interval::point(row.point))));
        let value_of =
            |op: Op| vars.iter().find(|&&(var, _)| op == Op::Var(var)).map(|(_, range)| range.min);
        let placed = &mut Memo::default();
        let loaded = &mut Memo::default();
        let mut load = |graph: &mut Graph, id: Id| {
            let Node { op: Op::Read(callee, part), ty, ref operands, .. } = graph[id] else {
                return id;
            };
            if let Some(row) = in_row.filter(|_| callee == own) {
                return graph.cast(row.totals[usize::from(part)], ty);
            }
            let layout = &layouts[&callee][usize::from(part)];
            let coordinates = operands.clone();
            let offset = layout.offset(graph, &coordinates);
            let element = graph.node(Op::Load(layout.buffer), ty.stored(), &[offset]);
            graph.cast(element, ty)
        };
        for expr in &mut *exprs {
            let at_point = graph.substitute(*expr, placed, Uses::VARS, value_of);
            *expr = graph.rewrite(at_point, loaded, &|node| node.uses.any(Uses::MEMORY), &mut load);
        }
        let depth = current.iteration.depth(loops) + u8::from(in_row.is_some());
        let name = &self.program.funcs[current.func].def.name;
        reductions::hoist(graph, exprs, depth, &mut self.locals, name)
    }

    /// The writes of `values` to the parts of `func` at `coordinates`.
    pub(super) fn writes(&mut self, func: usize, coordinates: &[Id], values: &[Id]) -> Vec<Write> {
        let graph = &mut *self.graph;
        let write = |(layout, &value): (&Layout, &Id)| {
            let value = graph.cast(value, graph[value].ty.stored());
            let offset = layout.offset(graph, coordinates);
            Write::new(Place::Memory { buffer: layout.buffer, offset }, value)
        };
        self.layouts[&self.program.callee(func)].iter().zip(values).map(write).collect()
    }

    /// The call that computes `region` of an extern func, given the region it reads of each source.
    pub(super) fn call_extern(&mut self, func: usize, region: &Region) -> Stmt {
        let def = self.program.funcs[func].def;
        let stage = &self.program.funcs[func].stages[0];
        let graph = &mut *self.graph;
        let intervals = &mut regions::intervals(graph, stage, (0..).zip(region.iter().copied()));
        let reads: FxHashMap<Callee, Region> =
            regions::reads(graph, stage, intervals).into_iter().collect();
        let sources = def
            .external
            .iter()
            .flat_map(|external| &external.sources)
            .map(|&(callee, part)| (def.schedule.redirect(callee), part));
        let boxes = sources.map(|(callee, part)| (callee, part, &reads[&callee])).chain([(
            self.program.callee(func),
            0,
            region,
        )]);
        let buffers = boxes.map(|(callee, part, region)| {
            let layout = &self.layouts[&callee][part];
            let first: Vec<Id> = region.iter().map(|range| range.min).collect();
            let offset = layout.offset(graph, &first);
            let dims = region
                .iter()
                .zip(&layout.strides)
                .map(|(range, &stride)| [range.min, range.extent(graph), stride]);
            ExternBuffer { id: layout.buffer, offset, dims: dims.collect() }
        });
        Stmt::Extern { func, buffers: buffers.collect() }
    }
}
