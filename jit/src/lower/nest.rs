//! Builds the loop nest: each stage's loops, with its producers and their storage inside.

use rustc_hash::FxHashMap;

use super::iteration::Iteration;
use super::plan::RootRegions;
use super::program::{LoopRef, Program};
use super::regions::{self, Needs, Region};
use super::storage::{Fold, Layout, Slide};
use super::{Arguments, Layouts, check_size, reductions};
use crate::Type;
use crate::error::Result;
use crate::ir::{
    BufferId, BufferInfo, Graph, Id, Interval, Loop, LoopKind, Memo, Node, Op, Place, Stmt,
    Storage, Uses, Window, Write,
};
use crate::lang::Callee;

/// A buffer of constant size goes on the stack up to the first limit, while all such stay within the second.
const MAX_STACK_BUFFER: i64 = 16 << 10;
const MAX_STACK: i64 = 96 << 10;

pub(super) struct Nest {
    pub(super) body: Vec<Stmt>,
    pub(super) buffers: Vec<BufferInfo>,
    /// How many locals there are.
    pub(super) locals: u32,
}

/// What to compute of a func at one place.
struct Work {
    /// What each stage computes.
    regions: Vec<Region>,
    /// What consumers see: for a sliding window, more than is computed.
    whole: Region,
    slide: Option<Slide>,
}

struct Builder<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    buffers: Vec<BufferInfo>,
    locals: u32,
    stack_bytes: i64,
    /// For each part of each func and input, while it is in scope.
    layouts: FxHashMap<Callee, Vec<Layout>>,
    /// What each func's storage covers, from where it is stored until where it is computed.
    stored: FxHashMap<usize, Region>,
    /// The other way: the allocations, once their size is known.
    allocations: FxHashMap<usize, Vec<(BufferId, Id)>>,
    /// Inside the general version of a loop, where more versions are not worth their code.
    is_rare: bool,
}

/// One stage, while its loops are built.
#[derive(Clone, Copy)]
struct Site<'s> {
    func: usize,
    stage: usize,
    iteration: &'s Iteration<'s>,
}

pub(super) fn build(
    graph: &mut Graph,
    program: &Program<'_>,
    arguments: &Arguments,
    layouts: &Layouts,
    root: &RootRegions,
) -> Result<Nest> {
    let (buffers, by_callee, stored, allocations) = Default::default();
    let mut builder = Builder {
        graph,
        program,
        buffers,
        locals: 0,
        stack_bytes: 0,
        layouts: by_callee,
        stored,
        allocations,
        is_rare: false,
    };
    for (index, buffer) in arguments.buffers.iter().enumerate() {
        let callee = buffer.output.map_or_else(
            || Callee::Input(program.pipeline.inputs[index].1.handle),
            |(func, _)| Callee::Func(func.handle),
        );
        let mins = arguments.region(builder.graph, index).iter().map(|range| range.min).collect();
        let layout = Layout {
            buffer: BufferId(index as u32),
            mins,
            strides: arguments.strides(builder.graph, layouts, index),
            fold: None,
        };
        builder.layouts.entry(callee).or_default().push(layout);
        let storage = Storage::Argument(buffer.slot as u32);
        builder.buffers.push(BufferInfo {
            name: buffer.name.clone(),
            ty: buffer.ty.stored(),
            storage,
            func: program.func_of(callee),
        });
    }
    let needed = root.iter().enumerate().filter(|(_, regions)| !regions.is_empty());
    let work = needed.map(|(func, regions)| {
        (func, Work { regions: regions.clone(), whole: regions[0].clone(), slide: None })
    });
    let body = builder.level(&[], &work.collect(), |_| Ok(Vec::new()))?;
    Ok(Nest { body, buffers: builder.buffers, locals: builder.locals })
}

impl Builder<'_> {
    /// The funcs that are stored or computed at `path`, followed by `rest`.
    fn level(
        &mut self,
        path: &[LoopRef],
        work: &FxHashMap<usize, Work>,
        rest: impl FnOnce(&mut Self) -> Result<Vec<Stmt>>,
    ) -> Result<Vec<Stmt>> {
        let program = self.program;
        let funcs = || (0..program.funcs.len()).filter(|func| work.contains_key(func));
        let stored: Vec<usize> = funcs()
            .filter(|&func| program.funcs[func].store == path && !program.funcs[func].is_output)
            .collect();
        self.stored.extend(stored.iter().map(|&func| (func, work[&func].whole.clone())));

        // A piece is a func that is computed here, or `None` for the rest.
        let mut pieces = Vec::new();
        for func in funcs().filter(|&func| program.funcs[func].compute == path) {
            pieces.push((Some(func), self.produce(func, &work[&func])?));
        }
        pieces.push((None, rest(self)?));
        let piece_of = |func: usize| {
            let outermost =
                program.funcs[func].compute.get(path.len()).map_or(func, |step| step.func);
            pieces
                .iter()
                .position(|(piece, _)| *piece == Some(outermost))
                .unwrap_or(pieces.len() - 1)
        };
        let lifetimes = stored.iter().map(|&func| {
            let last_use =
                program.funcs[func].consumers.iter().map(|&(consumer, _)| piece_of(consumer)).max();
            (func, piece_of(func), last_use.unwrap_or(piece_of(func)))
        });
        for (func, first, last) in lifetimes.collect::<Vec<_>>() {
            for (buffer, elements) in self.allocations.remove(&func).unwrap_or_default() {
                pieces[first].1.insert(0, Stmt::Allocate { buffer, elements });
                // Inner buffers keep their memory for the next iteration, until their stage ends.
                if path.is_empty() && self.buffers[buffer.0 as usize].storage == Storage::Heap {
                    pieces[last].1.push(Stmt::Free(buffer));
                }
            }
        }
        Ok(pieces.into_iter().flat_map(|(_, stmts)| stmts).collect())
    }

    /// What the funcs inside a stage's first `entered` loops compute in one iteration.
    fn work_inside(
        &mut self,
        site: Site<'_>,
        entered: usize,
        path: &[LoopRef],
    ) -> FxHashMap<usize, Work> {
        let (program, graph) = (self.program, &mut *self.graph);
        let inside: Vec<usize> = (0..site.func)
            .rev()
            .filter(|&func| program.funcs[func].compute.starts_with(path))
            .collect();
        let mut work = FxHashMap::default();
        if !inside
            .iter()
            .any(|&func| program.funcs[func].compute == path || program.funcs[func].store == path)
        {
            return work;
        }
        // A window relies on the iteration before, so none may be skipped.
        let (_, guard) = site.iteration.range(graph, entered - 1);
        let is_serial = site.iteration.loops.at(entered - 1).kind == LoopKind::Serial
            && graph.as_bool(guard) == Some(true);
        let may_slide = |func: usize| {
            is_serial
                && program.funcs[func].compute == path
                && program.funcs[func].store.len() < path.len()
        };
        let has_vectors = program
            .funcs
            .iter()
            .flat_map(|func| &func.stages)
            .any(|stage| stage.loops.lanes().is_some());

        let stage = &program.funcs[site.func].stages[site.stage];
        let ranges = site.iteration.var_ranges(graph, entered);
        let intervals = &mut regions::intervals(graph, stage, ranges);
        // The second is what would be needed if nothing slid.
        let mut needs = Vec::from_iter(
            (0..=usize::from(inside.iter().any(|&func| may_slide(func)))).map(|_| Needs::default()),
        );
        needs
            .iter_mut()
            .for_each(|needs| needs.add_reads(graph, program.callee(site.func), stage, intervals));
        for func in inside {
            let regions = needs.iter_mut().filter_map(|needs| {
                Some(program.stage_regions(graph, func, &needs.take(program.callee(func))?))
            });
            let mut regions: Vec<Vec<Region>> = regions.collect();
            let Some(whole) = regions.first().map(|stages| stages[0].clone()) else { continue };
            let is_read_whole = program.funcs[func].def.external.is_some()
                || program.funcs[func]
                    .consumers
                    .iter()
                    .any(|&(consumer, _)| program.funcs[consumer].def.external.is_some());
            let mut slide = may_slide(func)
                .then(|| {
                    Slide::along(
                        graph,
                        &program.funcs[func],
                        path.len() as u8 - 1,
                        &whole,
                        &regions[1][0],
                        !has_vectors,
                    )
                })
                .flatten();
            let mut computed = regions[0].clone();
            if let Some(Slide { dimension, new, fold }) = &mut slide {
                computed[0][*dimension] = *new;
                // Producers are asked for a point even when nothing is new, so that no region is empty.
                regions[0][0][*dimension].min = graph.min(new.min, new.max);
                *fold = fold.filter(|_| !is_read_whole);
            }
            needs
                .iter_mut()
                .zip(&regions)
                .for_each(|(needs, regions)| program.add_needs(graph, func, regions, needs));
            work.insert(func, Work { regions: computed, whole, slide });
        }
        work
    }

    fn allocate(&mut self, func: usize, fold: Option<Fold>) {
        let Some(region) = self.stored.remove(&func) else { return };
        let realized = &self.program.funcs[func];
        // Extern funcs are handed slices, and the stack is not initialised.
        let is_lent = [func]
            .into_iter()
            .chain(realized.consumers.iter().map(|&(consumer, _)| consumer))
            .any(|func| self.program.funcs[func].def.external.is_some());
        let (mut layouts, mut allocations) = (Vec::new(), Vec::new());
        for (part, ty) in realized.def.types().enumerate() {
            let buffer = BufferId(self.buffers.len() as u32);
            let (layout, elements) = Layout::packed(
                self.graph,
                buffer,
                &realized.def.schedule.storage_order,
                &region,
                fold,
            );
            let bytes =
                self.graph.as_int(elements).map(|elements| elements.saturating_mul(ty.bytes()));
            let bytes = bytes.filter(|&bytes| {
                !is_lent
                    && (1..=MAX_STACK_BUFFER.min(MAX_STACK - self.stack_bytes)).contains(&bytes)
            });
            self.stack_bytes += bytes.unwrap_or(0);
            let storage =
                bytes.map_or(Storage::Heap, |bytes| Storage::Stack { bytes: bytes as u32 });
            self.buffers.push(BufferInfo {
                name: realized.def.part_name(part),
                ty: ty.stored(),
                storage,
                func: Some(func),
            });
            layouts.push(layout);
            allocations.push((buffer, elements));
        }
        self.layouts.insert(self.program.callee(func), layouts);
        self.allocations.insert(func, allocations);
    }

    fn produce(&mut self, func: usize, work: &Work) -> Result<Vec<Stmt>> {
        self.allocate(func, work.slide.as_ref().and_then(|slide| slide.fold));
        let realized = &self.program.funcs[func];
        let mut stmts = Vec::new();
        for ((index, stage), region) in realized.stages.iter().enumerate().zip(&work.regions) {
            check_size(self.graph, &realized.def.name)?;
            let first_buffer = self.buffers.len();
            let range_of = |var: &u32| {
                stage
                    .domains
                    .iter()
                    .find(|(own, _)| own == var)
                    .map_or_else(|| region[*var as usize], |&(_, range)| range)
            };
            let ranges: Vec<Interval> = stage.loops.vars.iter().map(range_of).collect();
            let mut body = match realized.def.external {
                Some(_) => vec![self.call_extern(func, region)],
                None => {
                    let iteration = &Iteration::new(
                        self.graph,
                        &stage.loops,
                        realized.compute.len() as u8,
                        &ranges,
                    );
                    let site = Site { func, stage: index, iteration };
                    let whole = iteration.when_whole(self.graph).filter(|(entered, ..)| {
                        !self.is_rare && !self.is_stored_across(site, *entered)
                    });
                    self.versions(site, 0, whole.as_ref())?
                }
            };
            if realized.compute.is_empty() {
                let scratch = (first_buffer..self.buffers.len())
                    .filter(|&buffer| self.buffers[buffer].storage == Storage::Heap);
                let scratch = scratch.filter(|&buffer| {
                    self.buffers[buffer].func.is_some_and(|func| self.is_serial_scratch(func))
                });
                body.extend(scratch.map(|buffer| Stmt::Free(BufferId(buffer as u32))));
            }
            let may_be_empty = stage
                .domains
                .iter()
                .filter(|(var, _)| stage.loops.vars.contains(var))
                .map(|&(_, range)| range);
            let conditions: Vec<Id> = may_be_empty
                .chain(work.slide.iter().map(|slide| slide.new))
                .map(|range| self.graph.at_most(range.min, range.max))
                .collect();
            let has_points = self.graph.all(conditions);
            stmts.push(Stmt::Produce {
                func,
                stage: index,
                body: Stmt::when(self.graph, has_points, body),
            });
        }
        Ok(stmts)
    }

    /// Whether a func is stored in a loop, but in no parallel one, whose tasks free their own.
    fn is_serial_scratch(&self, func: usize) -> bool {
        let kind = |step: &LoopRef| {
            self.program.funcs[step.func].stages[step.stage].loops.at(step.index).kind
        };
        let store = &self.program.funcs[func].store;
        !store.is_empty() && store.iter().all(|step| kind(step) != LoopKind::Parallel)
    }

    /// Whether some storage is shared by all iterations around the inside of `entered` loops. Its
    /// layout is settled where it is computed, which must then be one place.
    fn is_stored_across(&self, site: Site<'_>, entered: usize) -> bool {
        let path = self.program.path_into(site.func, site.stage, entered.max(1));
        self.program
            .funcs
            .iter()
            .any(|func| func.compute.starts_with(&path) && func.store.len() < path.len())
    }

    /// What is inside `entered` loops: in two versions, if this is where `whole` is decided.
    fn versions(
        &mut self,
        site: Site<'_>,
        entered: usize,
        whole: Option<&(usize, Id, Iteration<'_>)>,
    ) -> Result<Vec<Stmt>> {
        let Some((_, condition, iteration)) = whole.filter(|(at, ..)| *at == entered) else {
            return self.inside(site, entered, whole);
        };
        let known = self.graph.as_bool(*condition);
        let then = if known == Some(false) {
            Vec::new()
        } else {
            self.inside(Site { iteration, ..site }, entered, None)?
        };
        let was_rare = std::mem::replace(&mut self.is_rare, true);
        let otherwise =
            if known == Some(true) { Vec::new() } else { self.inside(site, entered, None)? };
        self.is_rare = was_rare;
        Ok(if known.is_some() {
            [then, otherwise].concat()
        } else {
            vec![Stmt::If { condition: *condition, then, otherwise }]
        })
    }

    fn inside(
        &mut self,
        site: Site<'_>,
        entered: usize,
        whole: Option<&(usize, Id, Iteration<'_>)>,
    ) -> Result<Vec<Stmt>> {
        let loops = site.iteration.loops;
        let next = |builder: &mut Self| {
            if entered == loops.order.len() {
                return builder.store(site);
            }
            let (range, guard) = site.iteration.range(builder.graph, entered);
            let body = builder.versions(site, entered + 1, whole)?;
            let (body, axis, depth) = (
                Stmt::when(builder.graph, guard, body),
                loops.at(entered),
                site.iteration.depth(entered),
            );
            let name =
                format!("{}.{}", builder.program.funcs[site.func].def.name, axis.label).into();
            Ok(match range {
                Some(range) => vec![Stmt::For(Loop { name, depth, range, kind: axis.kind, body })],
                None => body,
            })
        };
        if entered == 0 {
            return next(self);
        }
        let path = self.program.path_into(site.func, site.stage, entered);
        let work = self.work_inside(site, entered, &path);
        self.level(&path, &work, next)
    }

    /// The body of a stage's innermost loop.
    fn store(&mut self, site: Site<'_>) -> Result<Vec<Stmt>> {
        let (realized, loops) = (&self.program.funcs[site.func], site.iteration.loops.order.len());
        let (stage, graph, layouts) =
            (&realized.stages[site.stage], &mut *self.graph, &self.layouts);
        let vars = site.iteration.var_ranges(graph, loops);
        let value_of =
            |op: Op| vars.iter().find(|&&(var, _)| op == Op::Var(var)).map(|(_, range)| range.min);
        let (placed, loaded) = (&mut Memo::default(), &mut Memo::default());
        let mut load = |graph: &mut Graph, id: Id| {
            let Node { op: Op::Read(callee, part), ty, ref operands, .. } = graph[id] else {
                return id;
            };
            let (layout, coordinates) = (&layouts[&callee][usize::from(part)], operands.clone());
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
            site.iteration.depth(loops),
            &mut self.locals,
            &realized.def.name,
        )?;
        let (coordinates, values) = exprs.split_at(stage.coordinates.len());
        let writes =
            layouts[&self.program.callee(site.func)].iter().zip(values).map(|(layout, &value)| {
                let value =
                    if graph[value].ty == Type::Bool { graph.cast(value, Type::U8) } else { value };
                Write {
                    place: Place::Memory {
                        buffer: layout.buffer,
                        offset: layout.offset(graph, coordinates),
                    },
                    values: [value].into(),
                }
            });
        stmts.push(Stmt::Store(writes.collect()));
        Ok(stmts)
    }

    fn call_extern(&mut self, func: usize, region: &Region) -> Stmt {
        let (def, stage, graph) =
            (self.program.funcs[func].def, &self.program.funcs[func].stages[0], &mut *self.graph);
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
        let windows = boxes.map(|(callee, part, region)| {
            let layout = &self.layouts[&callee][part];
            let first: Vec<Id> = region.iter().map(|range| range.min).collect();
            let mut words = vec![layout.offset(graph, &first)];
            words.extend(
                region
                    .iter()
                    .zip(&layout.strides)
                    .flat_map(|(range, &stride)| [range.min, range.extent(graph), stride]),
            );
            Window { buffer: layout.buffer, words }
        });
        Stmt::Extern { func, windows: windows.collect() }
    }
}
