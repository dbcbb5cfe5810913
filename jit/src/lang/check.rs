//! Checks that an algorithm is well formed, and sorts its funcs with producers first.

use super::pipeline::foreign;
use super::{Callee, Definition, Expr, Func, FuncDef, Handle, Kind, Pipeline, Var};
use crate::error::Result;
use crate::{Error, ErrorKind, Type, limits};

impl Pipeline {
    /// Checks the funcs that `outputs` need, and returns their indices with every producer before
    /// its consumers.
    pub(crate) fn check(&self, outputs: &[Func]) -> Result<Vec<usize>> {
        if let Some(error) = &self.error {
            return Err(error.clone());
        }
        let repeats =
            outputs.iter().enumerate().any(|(place, output)| outputs[..place].contains(output));
        if outputs.is_empty() || repeats {
            return Err(ErrorKind::Definition.of(
                &self.name,
                "its list of outputs is empty or has a repeat",
                "list each output func once",
            ));
        }
        let mut order = Vec::new();
        let mut done = vec![false; self.funcs.len()];
        for output in outputs {
            self.own_func(output.handle).ok_or_else(|| foreign(&self.name, "func"))?;
            // A depth-first search. Each entry is a func on the path from the output, with the
            // producers that it has yet to visit.
            let mut path = vec![(None, vec![output.handle.index])];
            while let Some((func, producers)) = path.last_mut() {
                let Some(producer) = producers.pop() else {
                    func.inspect(|&func| done[func] = true);
                    order.extend(*func);
                    path.pop();
                    continue;
                };
                if let Some(start) =
                    path.iter().position(|(func, _)| !done[producer] && *func == Some(producer))
                {
                    let names = path[start..]
                        .iter()
                        .filter_map(|(func, _)| *func)
                        .chain([producer])
                        .map(|func| &*self.funcs[func].name);
                    let cause = format!(
                        "it depends on itself: {}",
                        names.collect::<Vec<_>>().join(" reads ")
                    );
                    return Err(ErrorKind::Cycle.of(
                        &self.funcs[producer].name,
                        cause,
                        "let its update read it directly, not through another func",
                    ));
                }
                if !done[producer] {
                    let checked = self.check_func(&self.funcs[producer]);
                    let producers = checked.map_err(|error| self.first_mistake(producer, error))?;
                    path.push((Some(producer), self.with_companions(producer, producers)));
                }
            }
        }
        Ok(order)
    }

    /// A func whose value is invalid has no true type, so a type `error` in a later `func` may only
    /// follow from that. Returns the mistake that came first.
    fn first_mistake(&self, func: usize, error: Error) -> Error {
        let own_mistake = |def: &FuncDef| {
            let error = def.definitions[0].values.iter().find_map(Expr::error)?;
            Some(error.clone().about(&def.name))
        };
        let earlier = self.funcs[..func].iter().filter(|_| error.kind() == ErrorKind::Type);
        earlier.filter_map(own_mistake).next().unwrap_or(error)
    }

    /// Adds to the `producers` of `func` what `compute_with` puts before it: the funcs in its own loops,
    /// and those in whose loops its producers are.
    fn with_companions(&self, func: usize, mut producers: Vec<usize>) -> Vec<usize> {
        let host = |guest: usize| {
            let (host, _) = self.funcs[guest].schedule.host?;
            self.own_func(host).map(|_| host.index).filter(|&host| host != func)
        };
        let hosts = Vec::from_iter(producers.iter().filter_map(|&producer| host(producer)));
        let guests = self.funcs[func].schedule.guests.iter().map(|guest| guest.index);
        producers.splice(0..0, hosts.into_iter().chain(guests));
        producers
    }

    /// Checks every definition of `def`, and returns the other funcs that it reads. They are in
    /// reverse order of definition, because the caller pops them.
    fn check_func(&self, def: &FuncDef) -> Result<Vec<usize>> {
        let mut producers = Vec::new();
        for (stage, definition) in def.definitions.iter().enumerate() {
            let name = def.stage_name(stage);
            let mut checked = Ok(());
            let is_complete = self.visit_definition(definition, &mut |expr, domains| {
                if checked.is_ok() {
                    checked = self
                        .check_node(&name, expr)
                        .and_then(|()| check_scope(&name, def, definition, expr, domains));
                }
                if let Kind::Read(callee, _) = expr.kind()
                    && let Callee::Func(producer) = def.schedule.redirect(callee)
                    && producer != def.func.handle
                {
                    producers.push(producer.index);
                }
            });
            checked?;
            if !is_complete {
                let cause = format!("it has more than {} operations", limits::OPERATIONS);
                return Err(ErrorKind::Limit.of(
                    &name,
                    cause,
                    "make funcs of the reductions that it repeats",
                ));
            }
            if stage > 0 {
                check_update(&name, def, definition)?;
            }
        }
        producers.sort_unstable_by(|a, b| b.cmp(a));
        producers.dedup();
        Ok(producers)
    }

    /// Visits the nodes of a definition and of its domains' predicates. `visit` is also given the
    /// reduction domains in scope at each node. Returns false if it gave up on too many nodes.
    pub(crate) fn visit_definition(
        &self,
        definition: &Definition,
        visit: &mut dyn FnMut(&Expr, &[Handle]),
    ) -> bool {
        let predicate = |domain: Handle| self.own_domain(domain).map(|domain| &domain.predicate);
        let roots = definition
            .coordinates
            .iter()
            .chain(&definition.values)
            .chain(definition.domain.and_then(predicate));
        let mut pending =
            vec![(roots.collect::<Vec<_>>(), Vec::from_iter(definition.domain), false)];
        // Each reduction walks its predicate again, so all walks share one budget.
        let mut visited = 0;
        while let Some((roots, outer, is_predicate)) = pending.pop() {
            let is_complete = Expr::visit(roots, |expr, inner| {
                let mut domains = [&outer, inner].concat();
                visit(expr, &domains);
                visited += 1;
                if let Kind::Reduce(_, domain) = expr.kind()
                    && !is_predicate
                {
                    domains.push(domain);
                    pending.push((Vec::from_iter(predicate(domain)), domains, true));
                }
            });
            if !is_complete || visited > 4 * limits::OPERATIONS {
                return false;
            }
        }
        true
    }

    /// Checks that a node is valid, and that whatever it refers to belongs to this pipeline.
    pub(super) fn check_node(&self, subject: &str, expr: &Expr) -> Result<()> {
        if let Some(error) = expr.error() {
            return Err(error.clone().about(subject));
        }
        let has = |name: &str, dimensions: usize, dimension: usize| match dimension < dimensions {
            true => Ok(()),
            false => Err(ErrorKind::Definition.of(
                subject,
                format!("{name} has no dimension {dimension}"),
                format!("count its {dimensions} from 0"),
            )),
        };
        let domain =
            |handle| self.own_domain(handle).ok_or_else(|| foreign(subject, "reduction domain"));
        match expr.kind() {
            Kind::Param(handle) => {
                self.own_param(handle).map(drop).ok_or_else(|| foreign(subject, "parameter"))
            }
            Kind::Var(Var { domain: Some((handle, dimension)), .. }) => {
                has("its reduction domain", domain(handle)?.ranges.len(), dimension)
            }
            Kind::Edge { input, dimension, .. } => {
                let (name, input) =
                    self.own_input(input).ok_or_else(|| foreign(subject, "buffer"))?;
                has(&format!("`{name}`"), input.dimensions, dimension)
            }
            Kind::Reduce(_, handle) if domain(handle)?.predicate.has_reduction() => {
                let cause = "the predicate of an inline reduction holds another reduction";
                Err(ErrorKind::Definition.of(subject, cause, "move that into a func"))
            }
            Kind::Read(callee, _) => {
                match self.describe(callee).ok_or_else(|| foreign(subject, "func or buffer"))? {
                    (_, dimensions) if dimensions == expr.operands().len() => Ok(()),
                    (name, dimensions) => {
                        let cause =
                            format!("it reads `{name}` with {} coordinates", expr.operands().len());
                        Err(ErrorKind::Definition.of(subject, cause, format!("give {dimensions}")))
                    }
                }
            }
            _ => Ok(()),
        }
    }
}

/// Checks that a var is in scope, and that an update reads its own func only at the same values of
/// its pure vars. That rule is what lets the loops over pure vars run in any order.
fn check_scope(
    name: &str,
    def: &FuncDef,
    definition: &Definition,
    expr: &Expr,
    domains: &[Handle],
) -> Result<()> {
    let pure_vars = || {
        def.vars
            .iter()
            .zip(def.pure_dimensions(definition))
            .enumerate()
            .filter(|(_, (_, pure))| *pure)
            .map(|(place, (&var, _))| (place, var))
    };
    let fault = |cause: String, mend: &str| Err(ErrorKind::Definition.of(name, cause, mend));
    match expr.kind() {
        Kind::Var(var @ Var { domain: Some((domain, _)), .. }) if !domains.contains(&domain) => {
            fault(
                format!("`{var}` is used outside its reduction domain"),
                "use one domain in an update, or wrap it in `sum`, `minimum` or `maximum`",
            )
        }
        Kind::Var(var @ Var { domain: None, .. }) if !def.vars.contains(&var) => {
            fault(format!("`{var}` is not one of its vars"), "add it to the func's vars")
        }
        Kind::Var(var @ Var { domain: None, .. }) if !pure_vars().any(|(_, pure)| pure == var) => {
            fault(
                format!("`{var}` is used, but is not the coordinate that it names"),
                "put it alone at its own place on the left, or use a reduction domain",
            )
        }
        Kind::Read(Callee::Func(handle), _) if handle == def.func.handle => {
            if std::ptr::eq(definition, &def.definitions[0]) {
                return Err(ErrorKind::Cycle.of(
                    name,
                    "its first definition reads it, through a predicate",
                    "read it only in updates",
                ));
            }
            match pure_vars().find(|&(place, var)| expr.operands()[place].kind() != Kind::Var(var))
            {
                Some((_, var)) => fault(
                    format!(
                        "it reads itself at another `{var}`, so its result would depend on the \
                         order of that loop"
                    ),
                    "scan with a reduction domain",
                ),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// Checks that the func may be updated, and that the update matches its dimensions and types.
fn check_update(name: &str, def: &FuncDef, update: &Definition) -> Result<()> {
    if def.external.is_some() {
        return Err(ErrorKind::Definition.of(
            name,
            "an extern func cannot be updated",
            "copy it into another func and update that",
        ));
    }
    if update.coordinates.len() != def.vars.len() {
        return Err(ErrorKind::Definition.of(
            name,
            format!("it has {} coordinates", update.coordinates.len()),
            format!("give {}", def.vars.len()),
        ));
    }
    let list = |types: &mut dyn Iterator<Item = Type>| {
        types.map(|ty| ty.to_string()).collect::<Vec<_>>().join(", ")
    };
    let (given, wanted) = (list(&mut update.values.iter().map(Expr::ty)), list(&mut def.types()));
    if given != wanted {
        return Err(ErrorKind::Type.of(
            name,
            format!("it stores ({given}) in a func of ({wanted})"),
            "cast the update, or the first definition",
        ));
    }
    Ok(())
}
