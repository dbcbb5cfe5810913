//! How the cost of a stage's point divides among the funcs that were inlined into it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Graph, Id, Op, Uses};
use crate::program::Stage;

/// The cost of loading a register, and of loading one lane at a place that depends on data.
const READ: u64 = 2;
const LOOKUP: u64 = 4;
/// Real code seldom keeps every unit busy, so each instruction costs this much beyond its least cost.
const ISSUE: u64 = 1;
/// The bits in a typical register, and in a typical lane.
const REGISTER_BITS: u64 = 256;
const LANE_BITS: u64 = 32;
/// A reduction whose extent is known only at run time is taken to have this many terms.
const UNKNOWN_EXTENT: u64 = 64;

/// The relative cost of the stage's own operations, and then that of each inlined func's. A node belongs
/// to the innermost func whose value it is part of. The list is empty if nothing is inlined.
pub(super) fn inlined_costs(graph: &Graph, stage: &Stage) -> Vec<u64> {
    if stage.inlined.is_empty() {
        return Vec::new();
    }
    let mut owners = FxHashMap::<Id, usize>::default();
    for (owner, (_, values, _)) in (1..).zip(&stage.inlined) {
        // A func that only passes on the value of an earlier one does no work.
        values.iter().for_each(|&value| _ = owners.entry(value).or_insert(owner));
    }
    let is_vectorized = stage.loops.lanes().is_some();
    let mut costs = vec![0_u64; stage.inlined.len() + 1];
    let mut seen = FxHashSet::default();
    let roots = stage.values.iter().chain(&stage.coordinates);
    let mut pending = Vec::from_iter(roots.map(|&id| (id, 0, 1_u64)));
    while let Some((id, outer_owner, outer_times)) = pending.pop() {
        if !graph[id].uses.any(Uses::VARS) || !seen.insert(id) {
            continue;
        }
        let owner = owners.get(&id).copied().unwrap_or(outer_owner);
        let times = outer_times.saturating_mul(terms(graph, id));
        let cost = lane_cost(graph, id, is_vectorized).saturating_mul(times);
        costs[owner] = costs[owner].saturating_add(cost);
        pending.extend(graph[id].usual_operands().iter().map(|&operand| (operand, owner, times)));
    }
    costs
}

/// The cost of one lane of `id`, as the bits of a register that an addition of that cost would cover.
fn lane_cost(graph: &Graph, id: Id, is_vectorized: bool) -> u64 {
    let bits = |lane_bits: u32| if is_vectorized { lane_bits.into() } else { LANE_BITS };
    let node = &graph[id];
    match node.op {
        Op::Read(..)
            if is_vectorized
                && node.operands.iter().any(|&at| graph[at].uses.any(Uses::MEMORY)) =>
        {
            LOOKUP * REGISTER_BITS
        }
        Op::Read(..) => READ * bits(node.ty.bits()),
        _ => graph.cost(id).map_or(0, |cost| (cost.per_register + ISSUE) * bits(cost.lane_bits)),
    }
}

/// How many terms `id` has if it is a reduction, and otherwise 1.
fn terms(graph: &Graph, id: Id) -> u64 {
    let Op::Reduce { op, .. } = graph[id].op else { return 1 };
    let extent = |ends: &[Id]| {
        let known = graph.constant_sum(&[(ends[1], 1), (ends[0], -1)]);
        known.map_or(UNKNOWN_EXTENT, |last| (last + 1).max(0) as u64)
    };
    graph[id].operands[op.operands()..].chunks(2).map(extent).fold(1, u64::saturating_mul)
}
