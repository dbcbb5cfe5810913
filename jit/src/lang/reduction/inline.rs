//! Makes an inline reduction into a func with an update, if it is scheduled or regrouped.

use std::borrow::Cow;

use super::factor::{Origins, move_producers};
use super::replace::replace;
use crate::error::Result;
use crate::lang::{Callee, Definition, Directive, Expr, Exprs, Handle, Kind, Placement};
use crate::{ErrorKind, Pipeline, Stage, Var};

fn is_of(domain: Handle) -> impl Fn(Var) -> bool {
    move |var| var.domain.is_some_and(|(own, _)| own == domain)
}

/// Gives each inline reduction of a stage that needs one a func of its own, and moves the stage's
/// directives for its vars there.
pub(super) fn make_updates(
    pipeline: &mut Cow<'_, Pipeline>,
    func: usize,
    stage: usize,
) -> Result<()> {
    let directives = pipeline.funcs[func].definitions[stage].directives.clone();
    while let Some((reduction, domain)) = next_reduction(pipeline, func, stage, &directives) {
        let pipeline = pipeline.to_mut();
        let own = make_update(pipeline, (func, stage), &reduction, &directives)?;
        let definition = &mut pipeline.funcs[func].definitions[stage];
        for expr in definition.coordinates.iter_mut().chain(&mut definition.values) {
            *expr = replace(expr, &|node| node.is_same(&reduction).then(|| own.clone()));
        }
        if definition.domain != Some(domain) {
            [_, definition.directives] = Origins::partition(&definition.directives, is_of(domain));
        }
    }
    Ok(())
}

/// The directives for the loops over `domain`.
fn directives_for(domain: Handle, directives: &[Directive]) -> Vec<Directive> {
    let [mut own, _] = Origins::partition(directives, is_of(domain));
    own.retain(|directive| *directive != Directive::Reorder(Vec::new()));
    own
}

/// A reduction in the stage that needs a func, and has none such inside it.
fn next_reduction(
    pipeline: &Pipeline,
    func: usize,
    stage: usize,
    directives: &[Directive],
) -> Option<(Expr, Handle)> {
    let definition = &pipeline.funcs[func].definitions[stage];
    let roots = definition.coordinates.iter().chain(&definition.values);
    let mut found = None;
    Expr::visit(roots.filter(|root| root.has_reduction()), |expr, _| {
        let Kind::Reduce(_, domain) = expr.kind() else { return };
        let is_regrouped = pipeline.domains[domain.index].is_regrouped && expr.ty().is_float();
        let is_scheduled =
            definition.domain != Some(domain) && !directives_for(domain, directives).is_empty();
        if is_regrouped || is_scheduled {
            found = Some((expr.clone(), domain));
        }
    });
    found
}

/// Defines the func for `reduction`, and returns the read that takes its place.
fn make_update(
    pipeline: &mut Pipeline,
    (func, stage): (usize, usize),
    reduction: &Expr,
    directives: &[Directive],
) -> Result<Expr> {
    let (Kind::Reduce(op, domain), [term]) = (reduction.kind(), reduction.operands()) else {
        unreachable!("it is a reduction")
    };
    let def = pipeline.funcs[func].clone();
    let mut used = Vec::new();
    let mut is_bound_outside = false;
    Expr::visit([term, &pipeline.domains[domain.index].predicate], |expr, inner| {
        match expr.kind() {
            Kind::Var(var @ Var { domain: None, .. }) => used.push(var),
            Kind::Var(Var { domain: Some((own, _)), .. }) => {
                is_bound_outside |= own != domain && !inner.contains(&own)
            }
            Kind::Read(callee, _) => is_bound_outside |= callee == Callee::Func(def.func.handle),
            _ => {}
        }
    });
    if is_bound_outside {
        return Err(ErrorKind::Definition.of(
            &def.stage_name(stage),
            "an inline reduction that is scheduled or regrouped uses the func's own values, or \
             the var of a reduction around it",
            "make it a func of its own",
        ));
    }
    let vars = Vec::from_iter(def.vars.iter().copied().filter(|var| used.contains(var)));
    let name = match op.symbol() {
        "+" => format!("{}.sum", def.stage_name(stage)),
        symbol => format!("{}.{symbol}imum", def.stage_name(stage)),
    };
    let total = pipeline.func(name, &vars, Expr::of(op.identity(term.ty())));
    let read = total.at(vars.clone());
    let step = Expr::new(Kind::Arith(op), term.ty(), vec![read.clone(), term.clone()]);

    let stage = Stage { func: def.func.handle, index: stage };
    let own_directives = match def.definitions[stage.index].domain == Some(domain) {
        true => Vec::new(),
        false => directives_for(domain, directives),
    };
    let mut origins = Origins::default();
    own_directives.iter().for_each(|directive| drop(origins.apply(directive)));
    move_producers(pipeline, stage, total.update(0), |var| {
        origins.of(var).into_iter().any(is_of(domain))
    });
    let own = &mut pipeline.funcs[total.handle.index];
    own.schedule.compute = Some(Placement::Innermost(stage));
    own.schedule.wrappers = def.schedule.wrappers;
    own.schedule.profiled = def.schedule.profiled;
    let update = Definition::new(vars.into_exprs(), vec![step], Some(domain));
    own.definitions.push(Definition { directives: own_directives, ..update });
    own.mark_derived();
    Ok(read)
}
