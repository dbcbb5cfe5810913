//! Turns `a * k + b * k` into `(a + b) * k` throughout sums of integers, where that is exact.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ir::{Graph, Id, Memo, Op};
use crate::scalar::{Arith, Scalar};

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
    // Sums that others share stay whole.
    let is_part = |graph: &Graph, id: Id| is_sum(graph, id) && uses[&id] == 1;
    let mut tops: Vec<Id> = nodes
        .iter()
        .filter(|&&id| !is_sum(graph, id))
        .flat_map(|&id| graph[id].operands.clone())
        .chain(values.iter().copied())
        .collect();
    tops.extend(nodes.iter().copied().filter(|id| uses[id] > 1));
    tops.retain(|&id| is_sum(graph, id));
    // Operands come before their users, so inner sums are ready for outer ones.
    tops.sort_unstable();
    tops.dedup();

    let mut done = Memo::default();
    let finished = |graph: &mut Graph, done: &mut Memo, id: Id| {
        graph.rewrite(id, done, &|node| !node.is_index(), &mut |_, id| id)
    };
    for top in tops {
        let (ty, mut pending, mut by_factor) =
            (graph[top].ty, graph[top].operands.to_vec(), BTreeMap::<u64, Vec<Id>>::new());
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
                let (sum, factor) = (add(graph, terms), graph.constant(Scalar { ty, word }));
                graph.binary(Arith::Mul, sum, factor)
            });
            let products = products.collect();
            done.insert(top, add(graph, products));
        }
    }
    if !done.is_empty() {
        values.iter_mut().for_each(|value| *value = finished(graph, &mut done, *value));
    }
}
