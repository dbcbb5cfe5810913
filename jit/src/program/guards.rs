//! Clamps the coordinates of guarded reads.
//!
//! Compiled code may evaluate both arms of a select, and an update's value where its predicate fails. So
//! each coordinate there is clamped to what the guard allows. That changes nothing where the guard holds,
//! and bounds inference then needs to know nothing of guards.

use rustc_hash::FxHashMap;

use super::limits::{Limit, ValueLimit, limits_of, value_limits_of};
use crate::arguments::Arguments;
use crate::ir::{Graph, Id, Interval, Memo, Op, Uses};
use crate::lang::Callee;
use crate::scalar::Arith;

/// Arms that share nodes visit them again. After this many visits, the other reads are left as they are.
const MOST_VISITS: usize = 200_000;

/// What the guards around an expression say.
#[derive(Clone, Debug, Default, PartialEq)]
struct Known {
    indices: Vec<Limit>,
    values: Vec<ValueLimit>,
}

/// Where a node is: under which entry of [`Guards::known`], and whether it is part of a coordinate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Context {
    known: usize,
    is_coordinate: bool,
}

/// Rewrites the expressions of one stage.
pub(super) struct Guards<'a> {
    pub(super) graph: &'a mut Graph,
    arguments: &'a Arguments,
    /// The stage's own func.
    own: Callee,
    /// The index that each `i32` value in a coordinate has become.
    indices: &'a Memo,
    must_fit: &'a mut Vec<Id>,
    known: Vec<Known>,
    done: FxHashMap<(Id, Context), Id>,
}

impl<'a> Guards<'a> {
    pub(super) fn new(
        graph: &'a mut Graph,
        arguments: &'a Arguments,
        own: Callee,
        indices: &'a Memo,
        must_fit: &'a mut Vec<Id>,
    ) -> Self {
        Self {
            graph,
            arguments,
            own,
            indices,
            must_fit,
            known: vec![Known::default()],
            done: FxHashMap::default(),
        }
    }

    /// The context inside `outer` in which `condition` is as `holds` says.
    pub(super) fn assuming(&mut self, outer: Context, condition: Id, holds: bool) -> Context {
        const MOST_LIMITS: usize = 32;
        let mut known = self.known[outer.known].clone();
        let graph = &mut *self.graph;
        let mut limits = limits_of(graph, condition, holds);
        // A test of a remainder picks a phase, and limits no coordinate.
        limits.retain(|limit| {
            let terms = graph.linear(limit.index).terms;
            terms.iter().all(|&(term, _)| graph[term].op != Op::Index(Arith::Rem))
        });
        known.indices.extend(limits);
        known.values.extend(value_limits_of(graph, condition, holds));
        known.indices.truncate(MOST_LIMITS);
        known.values.truncate(MOST_LIMITS);
        self.context_of(known, outer)
    }

    fn context_of(&mut self, known: Known, outer: Context) -> Context {
        if known == self.known[outer.known] {
            return outer;
        }
        self.known.push(known);
        Context { known: self.known.len() - 1, ..outer }
    }

    /// A coordinate of the stage's own func. Two iterations that may run at once must not be clamped to
    /// one point, so only data is clamped, which never tells such iterations apart.
    pub(super) fn own_coordinate(&mut self, id: Id, context: Context) -> Id {
        let known = Known { indices: Vec::new(), ..self.known[context.known].clone() };
        let context = self.context_of(known, Context { is_coordinate: true, ..context });
        if self.graph[id].uses.any(Uses::MEMORY) { self.coordinate(id, context, None) } else { id }
    }

    /// `id` with its reads clamped.
    pub(super) fn rewrite(&mut self, id: Id, context: Context) -> Id {
        let node = self.graph[id].clone();
        let matters = if context.is_coordinate { Uses::MEMORY | Uses::VARS } else { Uses::MEMORY };
        if !node.uses.any(matters) || self.done.len() > MOST_VISITS {
            return id;
        }
        if let Some(&done) = self.done.get(&(id, context)) {
            return done;
        }
        let mut operands = node.operands.clone();
        let as_value = Context { is_coordinate: false, ..context };
        for (place, operand) in operands.iter_mut().enumerate() {
            *operand = match node.op {
                Op::Read(callee, _) if callee == self.own => self.own_coordinate(*operand, context),
                Op::Read(callee, _) => {
                    let buffer = match callee {
                        Callee::Input(input) => {
                            Some(self.arguments.region(self.graph, input.index)[place])
                        }
                        Callee::Func(_) => None,
                    };
                    self.coordinate(*operand, Context { is_coordinate: true, ..context }, buffer)
                }
                Op::Arith(Arith::Select) | Op::Index(Arith::Select) if place == 0 => {
                    self.rewrite(*operand, as_value)
                }
                Op::Arith(Arith::Select) | Op::Index(Arith::Select) => {
                    let arm = self.assuming(context, node.operands[0], place == 1);
                    self.coordinate(*operand, arm, None)
                }
                Op::Reduce { op, .. } if place < op.operands() - 1 => {
                    let term = self.assuming(as_value, node.operands[op.operands() - 1], true);
                    self.rewrite(*operand, term)
                }
                // These bound their operands already.
                Op::Index(Arith::Min | Arith::Max | Arith::Rem) | Op::Reduce { .. } => {
                    self.rewrite(*operand, as_value)
                }
                _ => self.coordinate(*operand, context, None),
            };
        }
        let mut done = self.graph.rebuild(id, &operands);
        for limit in self.known[context.known].values.iter().filter(|_| context.is_coordinate) {
            if limit.value == id {
                done = self.graph.binary(limit.op, done, limit.end);
            }
        }
        self.done.insert((id, context), done);
        done
    }

    /// Like [`rewrite`](Self::rewrite), but an index in a coordinate is clamped by the limits that are on
    /// it as a whole. If it is in a `buffer`, a guard that never holds does not move it outside.
    fn coordinate(&mut self, mut id: Id, context: Context, buffer: Option<Interval>) -> Id {
        if !context.is_coordinate || !self.graph[id].is_index() || self.graph.is_fixed(id) {
            return self.rewrite(id, context);
        }
        let mut others = self.known[context.known].clone();
        // A limit on data is on its `i32` value, so any arithmetic that has been taken out goes back in.
        for limit in &others.values {
            let Some(&index) = self.indices.get(&limit.value) else { continue };
            let rest = self.graph.sub(id, index);
            if self.graph.is_fixed(rest) && self.graph[index].uses.any(Uses::MEMORY) {
                let whole = self.graph.widen(limit.value);
                id = self.graph.add(whole, rest);
            }
        }
        let mut clamps = Vec::new();
        others.indices.retain(|limit| {
            let ends = [(Arith::Min, -1), (Arith::Max, 1)]
                .map(|(op, sign)| (op, self.graph.sum(0, &[(id, 1), (limit.index, sign)])));
            let found = ends.into_iter().find(|&(_, end)| self.graph.is_fixed(end));
            self.must_fit.extend(limit.must_fit.iter().filter(|_| found.is_some()));
            clamps.extend(found);
            found.is_none()
        });
        let context = self.context_of(others, context);
        let inner = self.rewrite(id, context);
        clamps.into_iter().fold(inner, |index, (op, end)| {
            let end = match (buffer, op) {
                (Some(buffer), Arith::Min) => self.graph.max(end, buffer.min),
                (Some(buffer), _) => self.graph.min(end, buffer.max),
                (None, _) => end,
            };
            self.graph.index_op(op, index, end)
        })
    }
}
