//! Finds sums of products of narrow integers, which processors do two or four at a time.
//!
//! Unrolling a reduction leaves one addition in each statement, so those are joined first. Integer
//! sums wrap, and so give the same result in any order.

use rustc_hash::FxHashMap;

use crate::Type;
use crate::ir::{Graph, Id, Memo, Nest, Op, Place, Stmt, Uses, Write};
use crate::scalar::Arith;
use crate::target::Machine;

pub(crate) fn run(Nest { graph, body, .. }: &mut Nest, machine: Machine) {
    find_within(graph, body, machine);
}

fn find_within(graph: &mut Graph, body: &mut Vec<Stmt>, machine: Machine) {
    join_additions(graph, body);
    for stmt in body {
        stmt.bodies_mut().for_each(|body| find_within(graph, body, machine));
        if let Stmt::Store(writes) = stmt {
            let mut values: Vec<&mut Id> =
                writes.iter_mut().flat_map(|write| &mut write.values).collect();
            group_products(graph, &mut values, machine);
        }
    }
}

/// Whether `id` is a vector addition of 32-bit integers, the only kind that a dot product can
/// replace.
fn is_sum(graph: &Graph, id: Id) -> bool {
    let node = &graph[id];
    node.op == Op::Arith(Arith::Add) && node.lanes > 0 && matches!(node.ty, Type::I32 | Type::U32)
}

/// Matches the statement `local = local + term`, where `term` reads no local, and returns both.
fn addition(graph: &Graph, stmt: &Stmt) -> Option<(Id, Id)> {
    let Stmt::Store(writes) = stmt else { return None };
    let [Write { place: Place::Local(local), values, .. }] = &writes[..] else { return None };
    let operands = is_sum(graph, values[0]).then(|| &graph[values[0]].operands)?;
    let term = operands[1 - operands.iter().position(|operand| operand == local)?];
    let reads = graph.reachable([term], |node| node.uses.any(Uses::MEMORY));
    reads.iter().all(|&id| !matches!(graph[id].op, Op::Local { .. })).then_some((*local, term))
}

/// Within each sequence of consecutive additions to locals, merges all additions to the same local
/// into the first one.
fn join_additions(graph: &mut Graph, body: &mut Vec<Stmt>) {
    let mut first_additions = FxHashMap::<Id, usize>::default();
    for stmt in std::mem::take(body) {
        match addition(graph, &stmt) {
            Some((local, term)) if let Some(&first) = first_additions.get(&local) => {
                if let (Stmt::Store(sum), Stmt::Store(more)) = (&mut body[first], &stmt) {
                    sum[0].values[0] = graph.binary(Arith::Add, sum[0].values[0], term);
                    sum[0].points += more[0].points;
                }
                continue;
            }
            Some((local, _)) => drop(first_additions.insert(local, body.len())),
            None => first_additions.clear(),
        }
        body.push(stmt);
    }
}

/// Rewrites each sum under `values` to use dot products, where its terms allow that.
fn group_products(graph: &mut Graph, values: &mut [&mut Id], machine: Machine) {
    let nodes = graph.reachable(values.iter().map(|value| **value), |node| node.lanes > 0);
    if !nodes.iter().any(|&id| is_sum(graph, id)) {
        return;
    }
    // A sum is part of a larger one if that is its only user.
    let mut is_part = FxHashMap::<Id, bool>::from_iter(values.iter().map(|value| (**value, false)));
    for &user in &nodes {
        for &operand in &graph[user].operands {
            is_part
                .entry(operand)
                .and_modify(|is_part| *is_part = false)
                .or_insert(is_sum(graph, user));
        }
    }
    let mut sums =
        Vec::from_iter(nodes.into_iter().filter(|&id| is_sum(graph, id) && !is_part[&id]));
    // Operands come before their users, so inner sums are ready for outer ones.
    sums.sort_unstable();

    let done = &mut Memo::default();
    let finished = |graph: &mut Graph, done: &mut Memo, id: Id| {
        graph.rewrite(id, done, &|node| node.lanes > 0, &mut |_, id| id)
    };
    for sum in sums {
        let mut pending = vec![sum];
        let mut terms = Vec::new();
        while let Some(id) = pending.pop() {
            if id == sum || (is_sum(graph, id) && is_part[&id]) {
                pending.extend(graph[id].operands.iter().rev());
            } else {
                terms.push(finished(graph, done, id));
            }
        }
        done.extend(as_dots(graph, terms, graph[sum].ty, machine).map(|dots| (sum, dots)));
    }
    values.iter_mut().for_each(|value| **value = finished(graph, done, **value));
}

/// Returns the sum of `terms` with groups of narrow products replaced by [`Op::Dot`], or `None` if
/// there are too few such products to make a group.
fn as_dots(graph: &mut Graph, mut terms: Vec<Id>, ty: Type, machine: Machine) -> Option<Id> {
    let quads = machine.has_vnni.then_some([Type::U8, Type::I8]);
    let mut groups = Vec::new();
    for types in quads.into_iter().chain([[Type::I16; 2]]) {
        let products = Vec::from_iter(
            terms.iter().filter_map(|&term| Some((term, factors(graph, term, types)?))),
        );
        for group in products.chunks_exact(32 / types[0].bits() as usize) {
            let sides = (0..2)
                .flat_map(|side| group.iter().map(move |(_, both)| (both[side], types[side])));
            groups.push(Vec::from_iter(sides.map(|(factor, ty)| graph.cast(factor, ty))));
            for (term, _) in group {
                terms.remove(terms.iter().position(|other| other == term)?);
            }
        }
    }
    groups.first()?;
    let rest = terms.into_iter().reduce(|sum, term| graph.binary(Arith::Add, sum, term));
    let rest = rest.unwrap_or_else(|| graph.number(ty, 0));
    let dot = |sum: Id, factors: Vec<Id>| graph.node(Op::Dot, ty, &[&[sum], &factors[..]].concat());
    Some(groups.into_iter().fold(rest, dot))
}

/// Finds two values that fit `types` and whose exact product is the vector `term`.
fn factors(graph: &Graph, term: Id, types: [Type; 2]) -> Option<[Id; 2]> {
    let node = &graph[term];
    match (node.op, &node.operands[..]) {
        _ if node.lanes == 0 => None,
        // The product may have been moved to a narrower type, in which it fits.
        (Op::Arith(Arith::Cast), &[narrow])
            if graph[narrow].ty.is_int() && graph.never_wraps(narrow) =>
        {
            factors(graph, narrow, types)
        }
        (Op::Arith(Arith::Mul), &[a, b]) => {
            // Prefer the vector as the left factor. Each side of a dot product then interleaves
            // vectors with vectors, or scalars with scalars.
            let orders = if graph[a].lanes > 0 { [[a, b], [b, a]] } else { [[b, a], [a, b]] };
            orders
                .into_iter()
                .find(|both| (0..2).all(|side| graph[both[side]].range.fits(types[side])))
        }
        _ => None,
    }
}
