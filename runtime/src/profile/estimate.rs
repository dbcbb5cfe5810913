//! Shares that samples cannot give, estimated from the cost of each func's instructions.
//!
//! An inlined func has no token. And a processor works on a hundred or more instructions at once, so
//! where funcs take turns every few nanoseconds, a token says little about whose work it is doing.

use std::time::Duration;

use super::row::{Row, Splitter};
use super::{FuncStats, ratio};

/// A func is too short to sample if it lasts fewer nanoseconds than this each time that it is entered.
const SHORT: f64 = 25.0;
/// The func around short ones trades time with them if it lasts less than this between their turns.
const SHORT_AROUND: f64 = 100.0;
/// The cost of loading or storing one lane of a vector by itself.
const LANE_ACCESS: f64 = 4.0;

/// Pools the time of each group of short funcs with that of the func around them, and divides it again by
/// their costs. A group is left alone unless all of its costs are known.
pub(super) fn share_out_short_funcs(funcs: &[FuncStats], rows: &mut [Row]) {
    let each_turn = |func: usize, turns: u64| rows[func].thread_time as f64 / turns as f64;
    // Each group is listed under the nearest func around it that is not short itself.
    let mut groups = vec![Vec::new(); funcs.len()];
    let mut leaders = Vec::new();
    for (index, func) in funcs.iter().enumerate() {
        let is_short =
            !rows[index].unsampled && each_turn(index, func.counters.productions) < SHORT;
        let leader = func.parent.filter(|_| is_short).map(|parent| leaders[parent]);
        leader.inspect(|&leader: &usize| groups[leader].push(index));
        leaders.push(leader.unwrap_or(index));
    }
    for (leader, group) in groups.iter_mut().enumerate() {
        let turns = group.iter().map(|&func| funcs[func].counters.productions).max();
        if turns.is_some_and(|turns| each_turn(leader, turns) < SHORT_AROUND) {
            group.push(leader);
        }
    }
    for group in groups.iter().filter(|group| group.len() > 1) {
        let costs = Vec::from_iter(group.iter().map(|&func| funcs[func].instruction_cost()));
        if costs.iter().all(|&cost| cost > 0.0) {
            share_out(group, &costs, rows);
        }
    }
}

fn share_out(group: &[usize], costs: &[f64], rows: &mut [Row]) {
    let mut pool = Row::default();
    group.iter().for_each(|&func| pool.add(&rows[func]));
    let all_costs: f64 = costs.iter().sum();
    let mut splitter = Splitter::new(pool.time, group.len());
    for (&func, cost) in group.iter().zip(costs) {
        let share = cost / all_costs;
        let part = |whole: u64| (whole as f64 * share) as u64;
        let sampled = rows[func];
        let time = splitter.take(share);
        let thread_time = part(pool.thread_time);
        // The interval reaches at least to what the samples said.
        let apart = |a: u64, b: u64| (a.abs_diff(b) as f64).powi(2);
        rows[func] = Row {
            time,
            thread_time,
            margin_squared: sampled.margin_squared + apart(time, sampled.time),
            thread_margin_squared: sampled.thread_margin_squared
                + apart(thread_time, sampled.thread_time),
            sampled_time: part(pool.sampled_time),
            sampled_thread_time: part(pool.sampled_thread_time),
            states: pool.states * share,
            faults: pool.faults * share,
            fault_time: pool.fault_time * share,
            estimated: true,
            ..sampled
        };
    }
}

impl FuncStats {
    /// The cost of its loads, stores and arithmetic over all runs, in additions on one register.
    fn instruction_cost(&self) -> f64 {
        let counters = &self.counters;
        let details = &self.details;
        let sum = |counts: [u64; 2]| counts[0] as f64 + counts[1] as f64;
        let register_bytes = details.known_register_bytes() as f64;
        let registers = sum([counters.bytes_loaded, counters.bytes_stored]) / register_bytes;
        let vectors = sum([counters.vector_loads, counters.vector_stores]).max(registers);
        let scalars = sum([counters.scalar_loads, counters.scalar_stores]);
        // Real code seldom keeps every unit busy, so each instruction costs one more than its least cost.
        let instructions = counters.operations as f64 / details.lanes_used() as f64;
        let arithmetic = counters.arithmetic_cost as f64 + instructions;
        arithmetic + vectors + scalars + LANE_ACCESS * counters.accesses_by_lane as f64
    }

    /// For each of its [inlined](super::FuncDetails::inlined) funcs, an estimate of the part of its wall
    /// time that is that func's own. The list is empty if their costs are not known.
    pub fn inlined_times(&self) -> Vec<Duration> {
        let details = &self.details;
        if details.costs.len() != details.inlined.len() + 1 || self.unsampled {
            return Vec::new();
        }
        let all_costs: f64 = details.costs.iter().map(|&cost| cost as f64).sum();
        let time = |&cost: &u64| self.time.mul_f64(ratio(cost as f64, all_costs));
        details.costs[1..].iter().map(time).collect()
    }
}
