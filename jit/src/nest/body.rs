//! What a stage does inside its loops: a store, or a call of an extern func.

use rustc_hash::FxHashMap;

use super::{Builder, CurrentStage, reductions};
use crate::Type;
use crate::bounds::regions::{self, Region};
use crate::error::Result;
use crate::ir::{ExternBuffer, Graph, Id, Memo, Node, Op, Place, Stmt, Uses, Write};
use crate::lang::Callee;

impl Builder<'_> {
    /// The body of a stage's innermost loop.
    pub(super) fn store(&mut self, current: CurrentStage<'_>) -> Result<Vec<Stmt>> {
        let realized = &self.program.funcs[current.func];
        let loops = current.iteration.loops.order.len();
        let stage = &realized.stages[current.stage];
        let graph = &mut *self.graph;
        let layouts = &self.layouts;
        let vars = current.iteration.var_ranges(graph, loops);
        let value_of =
            |op: Op| vars.iter().find(|&&(var, _)| op == Op::Var(var)).map(|(_, range)| range.min);
        let placed = &mut Memo::default();
        let loaded = &mut Memo::default();
        let mut load = |graph: &mut Graph, id: Id| {
            let Node { op: Op::Read(callee, part), ty, ref operands, .. } = graph[id] else {
                return id;
            };
            let layout = &layouts[&callee][usize::from(part)];
            let coordinates = operands.clone();
            let offset = layout.offset(graph, &coordinates);
            let element = graph.node(Op::Load(layout.buffer), ty.stored(), &[offset]);
            graph.cast(element, ty)
        };
        let mut exprs = [&stage.coordinates[..], &stage.values[..]].concat();
        for expr in &mut exprs {
            let at_point = graph.substitute(*expr, placed, Uses::VARS, value_of);
            *expr = graph.rewrite(at_point, loaded, &|node| node.uses.any(Uses::MEMORY), &mut load);
        }
        let mut stmts = reductions::hoist(
            graph,
            &mut exprs,
            current.iteration.depth(loops),
            &mut self.locals,
            &realized.def.name,
        )?;
        let (coordinates, values) = exprs.split_at(stage.coordinates.len());
        let writes = layouts[&self.program.callee(current.func)]
            .iter()
            .zip(values)
            .enumerate()
            .map(|(part, (layout, &value))| {
                let value =
                    if graph[value].ty == Type::Bool { graph.cast(value, Type::U8) } else { value };
                Write {
                    place: Place::Memory {
                        buffer: layout.buffer,
                        offset: layout.offset(graph, coordinates),
                    },
                    values: [value].into(),
                    points: u32::from(part == 0),
                }
            });
        stmts.push(Stmt::Store(writes.collect()));
        Ok(stmts)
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
