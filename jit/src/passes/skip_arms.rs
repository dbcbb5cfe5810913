//! Turns a select that has a costly arm into a branch, which skips that arm when no lane takes it.

use rustc_hash::FxHashMap;

use crate::Type;
use crate::ir::{Graph, Id, Memo, Nest, Node, Op, Stmt, Uses, Write};
use crate::scalar::Arith;

/// An arm is costly from this many additions' worth on, which is about a mispredicted branch.
const COSTLY: u64 = 40;
/// No more nodes of an arm than this are looked at.
const MOST_VISITS: usize = 256;

pub(crate) fn run(Nest { graph, body, .. }: &mut Nest) {
    block(graph, body);
}

fn block(graph: &mut Graph, body: &mut [Stmt]) {
    for stmt in body {
        match stmt {
            Stmt::Store(writes) => store(graph, writes),
            other => other.bodies_mut().for_each(|body| block(graph, body)),
        }
    }
}

fn varies(node: &Node) -> bool {
    !node.is_index() && node.uses.any(Uses::MEMORY | Uses::LANE | Uses::loops_from(0))
}

fn store(graph: &mut Graph, writes: &mut [Write]) {
    let roots = || writes.iter().flat_map(|write| write.values.iter().copied());
    let nodes = graph.reachable_by(roots(), varies, Node::usual_operands);
    let is_select =
        |&&id: &&Id| graph[id].op == Op::Arith(Arith::Select) && graph[id].ty != Type::Bool;
    if !nodes.iter().any(|id| is_select(&id)) {
        return;
    }
    let mut users = FxHashMap::<Id, u32>::default();
    let operands = nodes.iter().flat_map(|&id| graph[id].operands.iter().copied());
    operands.chain(roots()).for_each(|id| *users.entry(id).or_default() += 1);
    let costly_arm = |&id: &Id| {
        let costs = [1, 2].map(|place| own_cost(graph, graph[id].operands[place], &users));
        let place = if costs[0] > costs[1] { 1 } else { 2 };
        (costs[place - 1] >= COSTLY).then_some((id, place))
    };
    let costly = FxHashMap::from_iter(nodes.iter().filter(is_select).filter_map(costly_arm));
    if !costly.is_empty() {
        let memo = &mut Memo::default();
        for value in writes.iter_mut().flat_map(|write| &mut write.values) {
            *value = branch(graph, *value, &costly, memo);
        }
    }
}

/// The cost of the arithmetic that only `arm` uses. Choices among cheap values count for nothing.
fn own_cost(graph: &Graph, arm: Id, users: &FxHashMap<Id, u32>) -> u64 {
    let mut released = FxHashMap::<Id, u32>::default();
    let mut pending = vec![arm];
    let mut cost = 0;
    while let Some(id) = pending.pop().filter(|_| cost < 2 * COSTLY && released.len() < MOST_VISITS)
    {
        let count = released.entry(id).or_default();
        *count += 1;
        if varies(&graph[id]) && users.get(&id) == Some(count) {
            let is_choice = graph[id].ty == Type::Bool || graph[id].op == Op::Arith(Arith::Select);
            cost += graph.cost(id).filter(|_| !is_choice).map_or(0, |cost| cost.per_register);
            pending.extend(graph[id].usual_operands());
        }
    }
    cost
}

/// `id` with each select in `costly` made a branch around the operand at the given place.
fn branch(graph: &mut Graph, id: Id, costly: &FxHashMap<Id, usize>, memo: &mut Memo) -> Id {
    if let Some(done) = memo.get(&id).copied().or((!varies(&graph[id])).then_some(id)) {
        return done;
    }
    let mut operands = graph[id].operands.clone();
    operands.iter_mut().for_each(|operand| *operand = branch(graph, *operand, costly, memo));
    let done = match costly.get(&id) {
        None => graph.rebuild(id, &operands),
        Some(&place) => {
            let skips = if place == 2 { operands[0] } else { graph.not(operands[0]) };
            graph.arith(Arith::Branch, graph[id].ty, &[skips, operands[3 - place], operands[place]])
        }
    };
    memo.insert(id, done);
    done
}
