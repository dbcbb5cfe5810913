//! Checks the rules that every pass may rely on, and must keep:
//!
//! - Funcs have been given buffers and loops: no var, read or inline reduction is left.
//! - Operands have the types that their operations take, and agree on their lanes.
//! - Loops nest by depth, and a counter is used only inside its loop.
//! - A buffer is used only after it is allocated, and a local only after it is set.
//! - Ranges, conditions and sizes are the same in every lane.

use rustc_hash::FxHashSet;

use super::{BufferId, Id, Nest, Node, Op, Place, Stmt, Storage, Uses, Write};
use crate::Type;
use crate::scalar::Arith;

/// The result of a check. The error describes the broken rule.
type Outcome = Result<(), String>;

/// What a statement may refer to.
#[derive(Clone)]
struct Scope {
    /// The depths of the loops around the statement, outermost first.
    loops: Vec<u8>,
    /// The buffers that are arguments or are allocated at this point.
    buffers: FxHashSet<BufferId>,
    /// The locals that have been set by this point.
    locals: FxHashSet<Id>,
}

struct Verifier<'a> {
    nest: &'a Nest,
    /// The nodes whose types have been checked.
    typed: FxHashSet<Id>,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Nest {
    /// Checks the nest against the rules above, and describes the first one that is broken.
    pub(crate) fn verify(&self) -> Outcome {
        let is_argument =
            |id: &BufferId| matches!(self.buffers[id.index()].storage, Storage::Argument(_));
        let buffers = (0..self.buffers.len() as u32).map(BufferId).filter(is_argument).collect();
        let mut scope = Scope { loops: Vec::new(), buffers, locals: FxHashSet::default() };
        Verifier { nest: self, typed: FxHashSet::default() }.block(&self.body, &mut scope)
    }
}

impl Verifier<'_> {
    fn block(&mut self, body: &[Stmt], scope: &mut Scope) -> Outcome {
        body.iter().try_for_each(|stmt| self.stmt(stmt, scope))
    }

    fn stmt(&mut self, stmt: &Stmt, scope: &mut Scope) -> Outcome {
        match stmt {
            Stmt::For(each) => {
                self.uniform(&[each.range.min, each.range.max], Type::I64, scope)?;
                require(scope.loops.last().is_none_or(|&outer| outer < each.depth), || {
                    format!("the loop `{}` is no deeper than the one around it", each.name)
                })?;
                let mut inside = scope.clone();
                inside.loops.push(each.depth);
                self.block(&each.body, &mut inside)
            }
            Stmt::If { condition, then, otherwise } => {
                self.uniform(&[*condition], Type::Bool, scope)?;
                [then, otherwise]
                    .into_iter()
                    .try_for_each(|body| self.block(body, &mut scope.clone()))
            }
            Stmt::Produce { body, .. } => self.block(body, scope),
            Stmt::Store(writes) => {
                writes.iter().try_for_each(|write| self.write(write, scope))?;
                for write in writes {
                    if let Place::Local(local) = write.place {
                        scope.locals.insert(local);
                    }
                }
                Ok(())
            }
            Stmt::Allocate { buffer, elements } => {
                scope.buffers.insert(*buffer);
                self.uniform(&[*elements], Type::I64, scope)
            }
            Stmt::Free(buffer) => {
                scope.buffers.remove(buffer);
                Ok(())
            }
            Stmt::Extern { buffers, .. } => buffers.iter().try_for_each(|buffer| {
                self.live(buffer.id, scope)?;
                self.uniform(&[buffer.offset], Type::I64, scope)?;
                self.uniform(buffer.dims.as_flattened(), Type::I64, scope)
            }),
            Stmt::Count { trips, .. } => self.uniform(&[*trips], Type::I64, scope),
            Stmt::Enter(_) | Stmt::Stage(_) | Stmt::Poll => Ok(()),
        }
    }

    fn write(&mut self, Write { place, values, .. }: &Write, scope: &Scope) -> Outcome {
        let graph = &self.nest.graph;
        let (ty, lanes) = match *place {
            Place::Local(local) => (graph[local].ty, graph[local].lanes),
            Place::Memory { buffer, offset } => {
                self.live(buffer, scope)?;
                self.expr(offset, scope)?;
                (self.nest.buffers[buffer.index()].ty, graph[offset].lanes)
            }
        };
        values.iter().try_for_each(|&value| {
            self.expr(value, scope)?;
            let node = &graph[value];
            require(node.ty == ty && [0, lanes].contains(&node.lanes), || {
                format!("{} lanes of {} are stored in {lanes} of {ty}", node.lanes, node.ty)
            })
        })
    }

    /// Checks that `buffer` is allocated at this point.
    fn live(&self, buffer: BufferId, scope: &Scope) -> Outcome {
        require(scope.buffers.contains(&buffer), || {
            format!(
                "`{}` is used while it is not allocated",
                self.nest.buffers[buffer.index()].name
            )
        })
    }

    /// Checks that each of `ids` is a valid scalar expression of type `ty`.
    fn uniform(&mut self, ids: &[Id], ty: Type, scope: &Scope) -> Outcome {
        ids.iter().try_for_each(|&id| {
            let node = &self.nest.graph[id];
            require(node.lanes == 0 && node.ty == ty, || format!("{:?} is not one {ty}", node.op))?;
            self.expr(id, scope)
        })
    }

    fn expr(&mut self, root: Id, scope: &Scope) -> Outcome {
        let graph = &self.nest.graph;
        let is_open = |depth: &u8| {
            scope.loops.contains(depth) || !graph[root].uses.any(Uses::of_loop(*depth))
        };
        if let Some(depth) = (0..crate::limits::LOOP_DEPTH as u8).find(|depth| !is_open(depth)) {
            return Err(format!("the counter at depth {depth} is used outside its loop"));
        }
        for id in graph.reachable([root], |node| node.uses.any(Uses::MEMORY)) {
            match graph[id].op {
                Op::Load(buffer) => self.live(buffer, scope)?,
                Op::Local { id: number, .. } => require(scope.locals.contains(&id), || {
                    format!("local{number} is read before it is set")
                })?,
                _ => {}
            }
        }
        let mut pending = vec![root];
        while let Some(id) = pending.pop() {
            if self.typed.insert(id) {
                let node = &graph[id];
                require(self.is_well_typed(node), || {
                    format!("{:?} cannot give {} from its operands", node.op, node.ty)
                })?;
                pending.extend(&node.operands);
            }
        }
        Ok(())
    }

    fn is_well_typed(&self, node: &Node) -> bool {
        let operands =
            Vec::from_iter(node.operands.iter().map(|&operand| &self.nest.graph[operand]));
        let lanes_agree = operands.iter().all(|operand| [0, node.lanes].contains(&operand.lanes));
        let are_indices = |operands: &[&Node]| operands.iter().all(|operand| operand.is_index());
        let are_values = |operands: &[&Node], ty: Type| {
            operands.iter().all(|operand| operand.ty == ty && !operand.is_index())
        };
        let (first, rest) = operands.split_at(operands.len().min(1));
        let types_agree = match node.op {
            Op::Var(_) | Op::Read(..) | Op::Reduce { .. } => false,
            Op::Extract(lane) => return lane < operands[0].lanes,
            Op::Index(Arith::Select) => are_values(first, Type::Bool) && are_indices(rest),
            Op::Sum(_) | Op::Index(_) | Op::AtMostZero { .. } => are_indices(&operands),
            Op::Load(buffer) => {
                are_indices(first) && self.nest.buffers[buffer.index()].ty == node.ty
            }
            Op::Widen => are_values(first, Type::I32),
            Op::Dot => are_values(first, node.ty) && matches!(rest.len(), 4 | 8),
            Op::Arith(op) if op.operands() != operands.len() => false,
            Op::Arith(Arith::Cast) => true,
            Op::Arith(Arith::Reinterpret) => operands[0].ty.bits() == node.ty.bits(),
            Op::Arith(op) if op.is_choice() => {
                are_values(first, Type::Bool) && are_values(rest, node.ty)
            }
            Op::Arith(op) if op.is_comparison() => {
                node.ty == Type::Bool && are_values(&operands, operands[0].ty)
            }
            Op::Arith(_) => are_values(&operands, node.ty),
            Op::Arg { .. }
            | Op::Loop(_)
            | Op::Lane(_)
            | Op::Const(_)
            | Op::Param { .. }
            | Op::Local { .. } => true,
        };
        types_agree && lanes_agree
    }
}
