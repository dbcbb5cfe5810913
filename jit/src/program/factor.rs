//! Turns `a * k + b * k` into `(a + b) * k` throughout sums of integers, where that is exact.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ir::{Graph, Id, Memo, Op};
use crate::scalar::{Arith, Scalar};

/// Factors the integer sums in `values`, replacing each value by its new form.
pub(super) fn run(graph: &mut Graph, values: &mut [Id]) {
    let nodes = graph.reachable(values.iter().copied(), |node| !node.is_index());
    let mut uses = FxHashMap::<Id, u32>::default();
    nodes
        .iter()
        .flat_map(|&id| &graph[id].operands)
        .chain(&*values)
        .for_each(|&id| *uses.entry(id).or_default() += 1);
    let is_sum =
        |graph: &Graph, id: Id| graph[id].ty.is_int() && graph[id].op == Op::Arith(Arith::Add);
    // A sum is flattened into its parent only if nothing else uses it, so no work is duplicated.
    let is_part = |graph: &Graph, id: Id| is_sum(graph, id) && uses[&id] == 1;
    let mut root_sums: Vec<Id> = nodes
        .iter()
        .filter(|&&id| !is_sum(graph, id))
        .flat_map(|&id| graph[id].operands.clone())
        .chain(values.iter().copied())
        .collect();
    root_sums.extend(nodes.iter().copied().filter(|id| uses[id] > 1));
    root_sums.retain(|&id| is_sum(graph, id));
    // Operands come before their users, so inner sums are ready for outer ones.
    root_sums.sort_unstable();
    root_sums.dedup();

    let mut done = Memo::default();
    let finished = |graph: &mut Graph, done: &mut Memo, id: Id| {
        graph.rewrite(id, done, &|node| !node.is_index(), &mut |_, id| id)
    };
    for root_sum in root_sums {
        let ty = graph[root_sum].ty;
        let mut pending = graph[root_sum].operands.to_vec();
        let mut by_factor = BTreeMap::<u64, Vec<Id>>::new();
        while let Some(id) = pending.pop() {
            let node = &graph[id];
            match node.operands.get(1).and_then(|&factor| graph.as_const(factor)) {
                _ if is_part(graph, id) => pending.extend(&node.operands),
                Some(factor) if node.op == Op::Arith(Arith::Mul) && uses[&id] == 1 => {
                    by_factor.entry(factor.word).or_default().push(node.operands[0])
                }
                _ => by_factor.entry(1).or_default().push(id),
            }
        }
        if by_factor.iter().any(|(&factor, terms)| factor != 1 && terms.len() > 1) {
            let add = |graph: &mut Graph, terms: Vec<Id>| {
                terms
                    .into_iter()
                    .reduce(|sum, term| graph.binary(Arith::Add, sum, term))
                    .expect("there are terms")
            };
            let products = by_factor.into_iter().map(|(word, terms)| {
                let terms =
                    terms.into_iter().map(|term| finished(graph, &mut done, term)).collect();
                let sum = add(graph, terms);
                let factor = graph.constant(Scalar { ty, word });
                graph.binary(Arith::Mul, sum, factor)
            });
            let products = products.collect();
            done.insert(root_sum, add(graph, products));
        }
    }
    if !done.is_empty() {
        values.iter_mut().for_each(|value| *value = finished(graph, &mut done, *value));
    }
}
