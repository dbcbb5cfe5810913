//! Builds the loop nest: each stage's loops, with its producers and their storage inside.

mod body;
mod buffers;
mod iteration;
mod reductions;
mod storage;
mod work;

use iteration::{Iteration, Whole};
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

struct Builder<'a> {
    graph: &'a mut Graph,
    program: &'a Program<'a>,
    root: &'a RootRegions,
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

pub(crate) fn build(
    mut graph: Graph,
    program: &Program<'_>,
    arguments: &Arguments,
    known_strides: &KnownStrides,
    root: &RootRegions,
) -> Result<Nest> {
    let mut builder = Builder {
        graph: &mut graph,
        program,
        root,
        buffers: Vec::new(),
        locals: 0,
        stack_bytes: 0,
        layouts: FxHashMap::default(),
        stored: FxHashMap::default(),
        allocations: FxHashMap::default(),
        is_rare: false,
    };
    builder.bind_arguments(arguments, known_strides);
    let needed = root.iter().enumerate().filter(|(_, regions)| !regions.is_empty());
    let work = needed.map(|(func, regions)| {
        (func, Work { regions: regions.clone(), whole: regions[0].clone(), slide: None })
    });
    let body = builder.level(&[], &work.collect(), |_| Ok(Vec::new()))?;
    let Builder { buffers, locals, .. } = builder;
    Ok(Nest { graph, body, buffers, locals })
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
                    let whole = iteration.when_whole(self.graph).filter(|whole| {
                        !self.is_rare && !self.is_stored_across(site, whole.entered)
                    });
                    self.versions(site, 0, whole.as_ref())?
                }
            };
            if realized.compute.is_empty() {
                body.extend(self.free_scratch_from(first_buffer));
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
        whole: Option<&Whole<'_>>,
    ) -> Result<Vec<Stmt>> {
        let Some(Whole { condition, iteration, .. }) =
            whole.filter(|whole| whole.entered == entered)
        else {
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
        whole: Option<&Whole<'_>>,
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
}
