//! Decides, before any instruction is chosen, where each value is computed.

use crate::lir::{Block, Function, Inst, Op, Value};
use crate::scalar::Arith;
use crate::target::Machine;

/// When the instructions for a value are selected.
#[derive(Clone, Copy, PartialEq)]
enum When {
    /// The value is unused, shares its operand's register, or is a constant that each user
    /// materialises.
    Never,
    /// The value is selected where it is defined.
    InPlace,
    /// The value is selected when its only user asks for it, so that the user may fold it in.
    Deferred,
}

/// A position in the code: a block, and the number of instructions with side effects from there to
/// the block's end.
type Position = (Block, u32);

/// What instruction selection needs to know in advance about each value and block.
pub(super) struct Plan {
    /// For each value, the value whose register it shares. That is itself, unless its instruction
    /// needs no code.
    sources: Vec<Value>,
    whens: Vec<When>,
    /// For each value, the number of live uses of its register.
    uses: Vec<u32>,
    /// For each value, the preheader of the innermost loop that it is defined in.
    loops: Vec<Option<Block>>,
    /// For each block, its index in the function's order.
    ranks: Vec<usize>,
    /// For each block, whether it is the preheader of a loop that contains another loop.
    has_inner_loop: Vec<bool>,
}

impl Plan {
    pub(super) fn new(function: &Function, machine: Machine) -> Self {
        let (values, blocks) = (function.value_count(), function.block_count());
        let mut plan = Self {
            sources: Vec::with_capacity(values),
            whens: vec![When::Never; values],
            uses: vec![0; values],
            loops: vec![None; values],
            ranks: vec![0; blocks],
            has_inner_loop: vec![false; blocks],
        };
        for value in function.values() {
            let inst = &function[value];
            let source = if is_free(function, inst, machine) {
                plan.source(inst.operands[0])
            } else {
                value
            };
            plan.sources.push(source);
        }
        // The walk goes backwards, so that a value's users have been placed before the value is.
        let mut wanted_at = vec![None; values];
        for (rank, &block) in function.order.iter().enumerate().rev() {
            let own = &function[block];
            plan.ranks[block.index()] = rank;
            if let Some(outer) = own.preheader.and_then(|preheader| function[preheader].preheader) {
                plan.has_inner_loop[outer.index()] = true;
            }
            let mut position = (block, 0);
            plan.note_uses(own.exit.operands(), position, &mut wanted_at);
            let mut next_store = None;
            for &value in own.insts.iter().rev() {
                let inst = &function[value];
                next_store = if inst.op.has_effect() { Some(inst) } else { next_store };
                position.1 += u32::from(inst.op.has_effect());
                let is_constant =
                    matches!(inst.op, Op::Const(_) | Op::Lanes(_) | Op::StackAddress(_));
                if is_constant || (plan.uses[value.index()] == 0 && !inst.op.has_effect()) {
                    continue;
                }
                let deferred_to = wanted_at[value.index()].filter(|&wanted| {
                    plan.uses[value.index()] == 1
                        && (may_defer(inst, position, wanted)
                            || next_store
                                .is_some_and(|store| adds_in_place(function, store) == Some(value)))
                });
                plan.whens[value.index()] =
                    if deferred_to.is_some() { When::Deferred } else { When::InPlace };
                plan.note_uses(&inst.operands, deferred_to.unwrap_or(position), &mut wanted_at);
            }
            own.parameters
                .iter()
                .chain(&own.insts)
                .for_each(|value| plan.loops[value.index()] = own.preheader);
        }
        plan
    }

    fn note_uses(
        &mut self,
        operands: &[Value],
        position: Position,
        wanted_at: &mut [Option<Position>],
    ) {
        for &operand in operands {
            let source = self.source(operand).index();
            self.uses[source] += 1;
            wanted_at[source] = Some(position);
        }
    }

    /// The value whose register `value` is a view of.
    pub(super) fn source(&self, value: Value) -> Value {
        self.sources[value.index()]
    }

    pub(super) fn is_selected_in_place(&self, value: Value) -> bool {
        self.whens[value.index()] == When::InPlace
    }

    pub(super) fn is_deferred(&self, value: Value) -> bool {
        self.whens[self.source(value).index()] == When::Deferred
    }

    pub(super) fn has_one_use(&self, value: Value) -> bool {
        self.uses[self.source(value).index()] == 1
    }

    /// The preheader of the innermost loop that `value` is computed in.
    pub(super) fn loop_of(&self, value: Value) -> Option<Block> {
        self.loops[self.source(value).index()]
    }

    /// The block's place in the function's order.
    pub(super) fn rank(&self, block: Block) -> usize {
        self.ranks[block.index()]
    }

    pub(super) fn is_innermost(&self, preheader: Block) -> bool {
        !self.has_inner_loop[preheader.index()]
    }
}

/// Whether the result is just the low part of the operand's register.
fn is_free(function: &Function, inst: &Inst, machine: Machine) -> bool {
    let Some(from) = inst.operands.first().map(|&operand| function[operand].ty) else {
        return false;
    };
    let is_in_mask_register = inst.ty.is_mask && machine.is_avx512();
    match inst.op {
        Op::Bitcast => inst.ty.is_vector() || inst.ty.is_float() == from.is_float(),
        Op::Slice(0) => true,
        Op::Extend { .. } => is_in_mask_register,
        Op::Narrow(_) => !inst.ty.is_vector() || (is_in_mask_register && inst.operands.len() == 1),
        Op::Extract(0) => inst.ty.is_float(),
        _ => false,
    }
}

/// Whether `inst` is of a kind that a user can fold in, and can safely move from `position` to
/// `wanted`.
fn may_defer(inst: &Inst, position: Position, wanted: Position) -> bool {
    // A store counts itself among the effects after it, but still reads its operands before it
    // happens.
    let is_before_any_effect = wanted.0 == position.0 && wanted.1 >= position.1;
    match inst.op {
        Op::Arith { op, .. } if op.is_comparison() && !inst.ty.is_vector() => {
            wanted.0 == position.0
        }
        Op::Load(_) => is_before_any_effect,
        Op::Arith { op: Arith::Neg | Arith::Not | Arith::And, .. } => is_before_any_effect,
        _ => false,
    }
}

/// If `store` writes the sum of an integer and of what it has loaded from the same place, that sum.
pub(super) fn adds_in_place(function: &Function, store: &Inst) -> Option<Value> {
    let Op::Store(address) = store.op else { return None };
    let sum = &function[store.operands[0]];
    let is_add = matches!(sum.op, Op::Arith { op: Arith::Add, .. })
        && !sum.ty.is_vector()
        && !sum.ty.is_float();
    let old = &function[*sum.operands.first().filter(|_| is_add && sum.ty.bits() >= 32)?];
    (old.op == Op::Load(address) && old.operands[..] == store.operands[1..])
        .then_some(store.operands[0])
}
