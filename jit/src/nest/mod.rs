//! Builds the loop nest: each stage's loops, with its producers and their storage inside.

mod body;
mod buffers;
mod iteration;
mod reductions;
mod rows;
mod storage;
mod work;

use iteration::{FastPath, Iteration};
use rustc_hash::FxHashMap;
use storage::Layout;
use work::Work;

use crate::arguments::{Arguments, KnownStrides};
use crate::bounds::plan::RootRegions;
use crate::bounds::regions::Region;
use crate::error::Result;
use crate::ir::{BufferId, BufferInfo, Graph, Id, Interval, Loop, Nest, Stmt, Storage, check_size};
use crate::lang::Callee;
use crate::program::{LoopRef, Program};
use crate::target::Machine;

/// The state that is kept while the loop nest is built.
struct Builder<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    root: &'a RootRegions,
    machine: Machine,
    buffers: Vec<BufferInfo>,
    /// How many locals have been made.
    locals: u32,
    /// The total size of the buffers that have been put on the stack.
    stack_bytes: i64,
    /// The current layout of each part of each func and input.
    layouts: FxHashMap<Callee, Vec<Layout>>,
    /// The region that each func's storage must cover. It is passed inwards, from the level where
    /// the func is stored to the level where it is computed and laid out.
    stored: FxHashMap<usize, Region>,
    /// The whole region of each func that is computed with another. It is passed inwards in the same way.
    guests: FxHashMap<usize, Region>,
    obstacles: FxHashMap<usize, &'static str>,
    /// Each func's buffers and their numbers of elements. They are passed back outwards, to the
    /// level where the func is stored.
    allocations: FxHashMap<usize, Vec<(BufferId, Id)>>,
    /// Whether the builder is inside the general version of a loop. That rarely runs, so further
    /// fast paths in it are not worth their code.
    in_slow_path: bool,
}

/// The stage whose loops are being built.
#[derive(Clone, Copy)]
struct CurrentStage<'s> {
    func: usize,
    stage: usize,
    iteration: &'s Iteration<'s>,
    /// The points of the func that it covers.
    region: &'s [Interval],
    /// The range of its row, if it has one.
    row: Option<Interval>,
}

/// Builds the loop nest of `program`, given the regions that its funcs cover over a whole call.
pub(crate) fn build(
    mut graph: Graph,
    program: &Program<'_>,
    arguments: &Arguments,
    known_strides: &KnownStrides,
    root: &RootRegions,
    machine: Machine,
) -> Result<Nest> {
    let mut builder = Builder {
        graph: &mut graph,
        program,
        root,
        machine,
        guests: FxHashMap::default(),
        obstacles: FxHashMap::default(),
        buffers: Vec::new(),
        locals: 0,
        stack_bytes: 0,
        layouts: FxHashMap::default(),
        stored: FxHashMap::default(),
        allocations: FxHashMap::default(),
        in_slow_path: false,
    };
    builder.bind_arguments(arguments, known_strides);
    let needed = root.iter().enumerate().filter(|(_, regions)| !regions.is_empty());
    let work = needed.map(|(func, regions)| (func, Work::over(regions.clone())));
    let body = builder.level(&[], &work.collect(), |_| Ok(Vec::new()))?;
    let Builder { buffers, locals, obstacles, .. } = builder;
    Ok(Nest { graph, body, buffers, locals, obstacles })
}

impl Builder<'_> {
    /// Builds one level of the nest: the funcs that are computed at `path`, followed by what `rest`
    /// builds. The funcs that are stored at `path` are allocated just before their first use.
    fn level(
        &mut self,
        path: &[LoopRef],
        work: &FxHashMap<usize, Work>,
        rest: impl FnOnce(&mut Self) -> Result<Vec<Stmt>>,
    ) -> Result<Vec<Stmt>> {
        let program = self.program;
        let funcs = || program.placed_at(path).filter(|func| work.contains_key(func));
        let stored: Vec<usize> = funcs()
            .filter(|&func| program.funcs[func].store == path && !program.funcs[func].is_output)
            .collect();
        self.stored.extend(stored.iter().map(|&func| (func, work[&func].required.clone())));
        let guests = funcs()
            .filter(|&func| program.funcs[func].store == path && program.host_of(func).is_some());
        self.guests.extend(guests.map(|func| (func, work[&func].required.clone())));

        // A piece is a func that is computed here, or `None` for the rest.
        let mut pieces = Vec::new();
        for func in funcs().filter(|&func| program.funcs[func].compute == path) {
            pieces.push((Some(func), self.produce(func, &work[&func])?));
        }
        pieces.push((None, rest(self)?));
        let places = FxHashMap::from_iter(pieces.iter().map(|(func, _)| *func).zip(0..));
        let piece_of = |func: usize| {
            let outermost =
                program.funcs[func].compute.get(path.len()).map_or(func, |step| step.func);
            places.get(&Some(outermost)).copied().unwrap_or(places[&None])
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

    /// Builds the loops of every stage of `func`, over the regions in `work`.
    fn produce(&mut self, func: usize, work: &Work) -> Result<Vec<Stmt>> {
        self.allocate(func, work.slide.as_ref().and_then(|slide| slide.fold));
        let realized = &self.program.funcs[func];
        let mut stmts = Vec::new();
        for ((index, stage), region) in realized.stages.iter().enumerate().zip(&work.regions) {
            check_size(self.graph, &realized.def.name)?;
            let first_buffer = self.buffers.len();
            let depth = realized.compute.len() as u8;
            let mut range_of = |var: u32| stage.range_of(self.graph, var, region, depth);
            let ranges = Vec::from_iter(stage.loops.vars.iter().map(|&var| range_of(var)));
            let row = stage.row.as_ref().map(|row| range_of(row.var));
            let mut body = match realized.def.external {
                Some(_) => vec![self.call_extern(func, region)],
                None => {
                    let iteration = &Iteration::new(self.graph, &stage.loops, depth, &ranges);
                    let current = CurrentStage { func, stage: index, iteration, region, row };
                    let fast_path = iteration.fast_path(self.graph).filter(|fast_path| {
                        !self.in_slow_path && !self.is_stored_across(current, fast_path.entered)
                    });
                    self.versions(current, 0, fast_path.as_ref())?
                }
            };
            if realized.compute.is_empty() {
                body.extend(self.free_scratch_from(first_buffer));
            }
            let conditions = [realized.condition, stage.has_points(self.graph)];
            let has_points = self.graph.all(conditions.into_iter().chain(work.conditions.clone()));
            stmts.push(Stmt::Produce {
                func,
                stage: index,
                body: Stmt::when(self.graph, has_points, body),
            });
        }
        Ok(stmts)
    }

    /// Whether some func is computed inside the stage's first `entered` loops (at least one), but
    /// stored further out. Its layout is decided where it is computed, so that code must not be
    /// duplicated into two versions.
    fn is_stored_across(&self, current: CurrentStage<'_>, entered: usize) -> bool {
        let path = self.program.path_into(current.func, current.stage, entered.max(1));
        self.program
            .funcs
            .iter()
            .any(|func| func.compute.starts_with(&path) && func.store.len() < path.len())
    }

    /// Builds what is inside the first `entered` loops. If the fast path's condition becomes known
    /// here, it builds both the fast and the general version, and a branch between them.
    fn versions(
        &mut self,
        current: CurrentStage<'_>,
        entered: usize,
        fast_path: Option<&FastPath<'_>>,
    ) -> Result<Vec<Stmt>> {
        let Some(FastPath { condition, iteration, .. }) =
            fast_path.filter(|fast_path| fast_path.entered == entered)
        else {
            return self.inside(current, entered, fast_path);
        };
        let known = self.graph.as_bool(*condition);
        let then = if known == Some(false) {
            Vec::new()
        } else {
            self.inside(CurrentStage { iteration, ..current }, entered, None)?
        };
        let was_in_slow_path = std::mem::replace(&mut self.in_slow_path, true);
        let otherwise =
            if known == Some(true) { Vec::new() } else { self.inside(current, entered, None)? };
        self.in_slow_path = was_in_slow_path;
        Ok(if known.is_some() {
            [then, otherwise].concat()
        } else {
            vec![Stmt::If { condition: *condition, then, otherwise }]
        })
    }

    /// Builds one version of what is inside the first `entered` loops: the producers that are
    /// computed there, and then the next loop or the store.
    fn inside(
        &mut self,
        current: CurrentStage<'_>,
        entered: usize,
        fast_path: Option<&FastPath<'_>>,
    ) -> Result<Vec<Stmt>> {
        let loops = current.iteration.loops;
        let next = |builder: &mut Self| {
            if entered == loops.order.len() {
                return match current.row {
                    Some(range) => builder.reduce_row(current, range),
                    None => builder.store(current),
                };
            }
            let (range, guard) = current.iteration.range(builder.graph, entered);
            let body = builder.versions(current, entered + 1, fast_path)?;
            let body = Stmt::when(builder.graph, guard, body);
            let axis = loops.at(entered);
            let depth = current.iteration.depth(entered);
            let name =
                format!("{}.{}", builder.program.funcs[current.func].def.name, axis.label).into();
            Ok(match range {
                Some(range) => vec![Stmt::For(Loop { name, depth, range, kind: axis.kind, body })],
                None => body,
            })
        };
        if entered == 0 {
            return next(self);
        }
        let path = self.program.path_into(current.func, current.stage, entered);
        let work = self.work_inside(current, entered, &path);
        self.level(&path, &work, next)
    }
}
