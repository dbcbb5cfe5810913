//! Cuts a reduction into strips for threads, and marks the row that it reduces in vectors.

use std::borrow::Cow;

use super::combiner::Step;
use super::replace::replace;
use super::{Combiner, Row, Strips};
use crate::error::Result;
use crate::lang::{Callee, Definition, Directive, Expr, Exprs, FuncDef, Kind, Placement, select};
use crate::{ErrorKind, Func, Pipeline, RDom, Source, Stage, Var, limits};

/// A domain is cut into at most this many strips. Regrouped floats depend on this and the next two.
const STRIPS: i32 = 32;
/// The strips of a domain with one dimension are a multiple of this long.
const SHORTEST_STRIP: i32 = 4096;
/// The lanes in which floats are regrouped.
const FLOAT_LANES: u32 = 32;
/// A histogram is unrolled by at most this much in place of being vectorized.
const MOST_SCATTERED: u32 = 8;
/// The var that numbers the strips, and the lanes in which their totals are set up and combined.
const STRIP: Var = Var::new("(strip)");
const MERGE_LANES: u32 = 16;

/// The vars of a stage's definition that each of its loops comes from, as directives are applied.
#[derive(Default)]
pub(super) struct Origins(Vec<(Var, Vec<Var>)>);

impl Origins {
    pub(super) fn of(&self, var: Var) -> Vec<Var> {
        let made = self.0.iter().rfind(|(name, _)| *name == var);
        made.map_or_else(|| vec![var], |(_, origins)| origins.clone())
    }

    /// Notes the loops that `directive` makes, and returns the origins of the loops that it changes.
    pub(super) fn apply(&mut self, directive: &Directive) -> Vec<Var> {
        let (changed, made) = match *directive {
            Directive::Split { var, outer, inner, .. } => (vec![var], vec![outer, inner]),
            Directive::Fuse { inner, outer, fused } => (vec![inner, outer], vec![fused]),
            Directive::Reorder(_) => (Vec::new(), Vec::new()),
            Directive::Parallel(var) | Directive::Vectorize(var, _) | Directive::Unroll(var, _) => {
                (vec![var], Vec::new())
            }
        };
        let origins = Vec::from_iter(changed.into_iter().flat_map(|var| self.of(var)));
        self.0.extend(made.into_iter().map(|var| (var, origins.clone())));
        origins
    }

    /// Divides `directives` between the loops that come from vars for which `is_moved` holds, and the
    /// others. Those for the others come second.
    pub(super) fn partition(
        directives: &[Directive],
        is_moved: impl Fn(Var) -> bool,
    ) -> [Vec<Directive>; 2] {
        let mut origins = Self::default();
        let mut parts = [Vec::new(), Vec::new()];
        for directive in directives {
            if let Directive::Reorder(vars) = directive {
                let (moved, kept) =
                    vars.iter().partition(|&&var| origins.of(var).into_iter().any(&is_moved));
                parts[0].push(Directive::Reorder(moved));
                parts[1].push(Directive::Reorder(kept));
            } else {
                let stays = !origins.apply(directive).into_iter().any(&is_moved);
                parts[usize::from(stays)].push(directive.clone());
            }
        }
        parts
    }
}

/// What an update's directives ask of the loops whose order matters.
#[derive(Default)]
struct Request {
    /// The dimension of the domain to share among threads.
    parallel: Option<usize>,
    /// The dimension of the domain to vectorize, and the lanes.
    vector: Option<(usize, u32)>,
    /// The remaining directives.
    others: Vec<Directive>,
}

impl Request {
    fn of(pipeline: &Pipeline, def: &FuncDef, stage: usize) -> Self {
        let update = &def.definitions[stage];
        let is_ordered = |var: &Var| {
            var.domain.is_some_and(|(domain, dimension)| {
                Some(domain) == update.domain
                    && dimension < pipeline.domains[domain.index].ranges.len()
            }) && !pipeline.is_race_free(def, stage, *var)
        };
        let scatters = scatters(update);
        let mut origins = Origins::default();
        let mut request = Self::default();
        for directive in &update.directives {
            let reduced = origins.apply(directive).into_iter().filter(is_ordered);
            let dimensions = Vec::from_iter(reduced.filter_map(|var| Some(var.domain?.1)));
            match (directive, dimensions.iter().copied().min()) {
                (Directive::Parallel(_), Some(_)) => {
                    request.parallel = request.parallel.max(dimensions.into_iter().max())
                }
                (&Directive::Vectorize(var, lanes), Some(_)) if scatters => {
                    request.others.push(Directive::Unroll(var, lanes.min(MOST_SCATTERED)))
                }
                (&Directive::Vectorize(_, lanes), Some(dimension))
                    if request.vector.is_none() && (1..=limits::LANES).contains(&lanes) =>
                {
                    request.vector = Some((dimension, lanes))
                }
                _ => request.others.push(directive.clone()),
            }
        }
        request
    }
}

/// Whether the point that `update` writes depends on its reduction vars.
fn scatters(update: &Definition) -> bool {
    let is_reduced = |expr: &Expr| matches!(expr.kind(), Kind::Var(Var { domain: Some(_), .. }));
    update.coordinates.iter().any(|coordinate| coordinate.contains(is_reduced))
}

/// Rewrites one update if it is regrouped, or is scheduled along a reduced var. An update that cannot be
/// rewritten is left as it is, and its directives are then refused as a race.
pub(super) fn factor(pipeline: &mut Cow<'_, Pipeline>, func: usize, stage: usize) -> Result<()> {
    let def = &pipeline.funcs[func];
    let update = &def.definitions[stage];
    let Some(domain) = update.domain else { return Ok(()) };
    let is_regrouped = pipeline.domains[domain.index].is_regrouped;
    let Request { mut parallel, mut vector, mut others } = Request::of(pipeline, def, stage);
    if others == update.directives && !is_regrouped {
        return Ok(());
    }
    let Some(combiner) = Step { func: def.func, update }.combiner(pipeline) else { return Ok(()) };
    let Some(last) = pipeline.domains[domain.index].ranges.len().checked_sub(1) else {
        return Ok(());
    };
    let is_parallel = parallel.is_some();
    if combiner.rounds(def) && !is_regrouped {
        return Err(ErrorKind::Race.of(
            &def.stage_name(stage),
            "reducing floats in vectors or in parallel would change their rounding",
            "call `Pipeline::regroup` on its reduction domain",
        ));
    } else if combiner.rounds(def) {
        (parallel, vector) = (Some(last), (!scatters(update)).then_some((0, FLOAT_LANES)));
    } else if let Combiner::Search { .. } = combiner {
        // Ties are settled by the domain's order, which only these two dimensions keep.
        (parallel, vector) = (parallel.and(Some(last)), vector.map(|(_, lanes)| (0, lanes)));
    }
    if let Some((dimension, _)) = vector {
        [_, others] = Origins::partition(&others, |var| var == RDom(domain).var(dimension));
    }

    let pipeline = pipeline.to_mut();
    pipeline.funcs[func].definitions[stage].directives = others;
    let (func, stage) = match parallel {
        Some(dimension) => {
            (cut_into_strips(pipeline, (func, stage), &combiner, (dimension, is_parallel))?, 1)
        }
        None => (func, stage),
    };
    pipeline.funcs[func].definitions[stage].row =
        vector.map(|(dimension, lanes)| Row { dimension, lanes, combiner });
    Ok(())
}

/// Moves an update, with its directives, to a new func that has a total for each strip of `dimension`.
/// The update itself then combines those. Returns the new func's index.
fn cut_into_strips(
    pipeline: &mut Pipeline,
    (func, stage): (usize, usize),
    combiner: &Combiner,
    (dimension, is_parallel): (usize, bool),
) -> Result<usize> {
    let def = pipeline.funcs[func].clone();
    let update = &def.definitions[stage];
    let ranges = &pipeline.domains[update.domain.expect("it is a reduction").index].ranges;
    let extent = ranges[dimension].1.max(0);
    let unit = if ranges.len() == 1 { SHORTEST_STRIP } else { 1 };
    let length = ((&extent - 1) / (STRIPS * unit) + 1).max(1) * unit;
    let strips = pipeline.rdom([(0, ((extent - 1) / &length + 1).clamp(0, STRIPS))]);

    let name = format!("{}.strips", def.stage_name(stage));
    let partial = pipeline.func(name, [&def.vars[..], &[STRIP]].concat(), combiner.start(&def));
    pipeline.error.clone().map_or(Ok(()), Err)?;
    let in_strip = |point: &[Expr], strip: Var| [point, &[strip.expr()]].concat();
    let at = in_strip(&update.coordinates, STRIP);
    let redirect = |expr: &Expr| {
        replace(expr, &|node| match node.kind() {
            Kind::Read(Callee::Func(read), part) if read == def.func.handle => {
                Some(partial.part(part, at.clone()))
            }
            _ => None,
        })
    };
    let mut values = Vec::from_iter(update.values.iter().map(redirect));
    if let (Combiner::Search { takes_ties: true, .. }, Some(is_better)) =
        (combiner, update.search_test())
    {
        values.push(select(redirect(is_better), true, partial.part(values.len(), at.clone())));
    }
    let own = &mut pipeline.funcs[partial.handle.index];
    own.definitions.push(Definition {
        directives: update.directives.clone(),
        strips: Some(Strips { dimension, length }),
        ..Definition::new(at, values, update.domain)
    });
    own.schedule.compute = def.schedule.compute;
    own.schedule.wrappers = def.schedule.wrappers.clone();
    own.schedule.profiled = def.schedule.profiled;
    let in_lanes = Vec::from_iter(def.vars.first().map(|&x| Directive::Vectorize(x, MERGE_LANES)));
    own.definitions[0].directives = in_lanes.clone();

    let point = def.vars.clone().into_exprs();
    let parts = |func: Func, point: &[Expr]| Source::Func(func).values_at(point);
    let mut finished = partial;
    if is_parallel {
        // Each task works in memory of its own and then copies it, so that no cache line is shared.
        let vars = [&def.vars[..], &[STRIP]].concat();
        let name = format!("{}.totals", def.stage_name(stage));
        finished = pipeline.func(name, vars, parts(partial, &in_strip(&point, STRIP)));
        pipeline.error.clone().map_or(Ok(()), Err)?;
        pipeline.schedule(partial).compute_at(finished, STRIP);
        let copy = &mut pipeline.funcs[finished.handle.index];
        copy.schedule.compute = def.schedule.compute.or(Some(Placement::Root));
        copy.schedule.profiled = def.schedule.profiled;
        copy.definitions[0].directives = [&in_lanes[..], &[Directive::Parallel(STRIP)]].concat();
    }
    let totals = parts(finished, &in_strip(&point, strips.x()));
    let combined = combiner.combine(&parts(def.func, &point), &totals);
    pipeline.funcs[func].definitions[stage] =
        Definition { directives: in_lanes, ..Definition::new(point, combined, Some(strips.0)) };
    pipeline.funcs[func].definitions[stage].is_derived = true;
    pipeline.funcs[partial.handle.index..].iter_mut().for_each(FuncDef::mark_derived);
    move_producers(pipeline, def.func.update(stage - 1), partial.update(0), |_| true);
    Ok(partial.handle.index)
}

/// Whatever is placed at a loop of `from` for which `is_moved` holds goes to that loop of `to`.
pub(super) fn move_producers(
    pipeline: &mut Pipeline,
    from: Stage,
    to: Stage,
    is_moved: impl Fn(Var) -> bool,
) {
    let schedules = pipeline.funcs.iter_mut().map(|def| &mut def.schedule);
    for placement in schedules.flat_map(|schedule| [&mut schedule.compute, &mut schedule.store]) {
        if let Some(Placement::At(stage, var)) = placement
            && *stage == from
            && is_moved(*var)
        {
            *stage = to;
        }
    }
}
