//! Checks the rules that back ends rely on:
//!
//! - Every operand is defined on all paths to its use.
//! - Every instruction has operands of the right types, and every value fits one register.
//! - A jump passes a value of the right type for each parameter.
//! - The targets of a branch have no other way in, so there is always a place for moves.

use super::function::{Block, Exit, Function, Inst, Value};
use super::op::Op;
use super::ty::Ty;
use crate::Type;
use crate::scalar::Arith;
use crate::target::Machine;

impl Function {
    /// Describes the first fault, if there is one.
    pub(crate) fn verify(&self, machine: Machine) -> Result<(), String> {
        let dominators = self.dominators()?;
        let mut defining_blocks = vec![None; self.value_count()];
        for &block in &self.order {
            let data = &self[block];
            let check_defined = |defining_blocks: &[Option<Block>], operands: &[Value]| {
                let dominates = |defining_block: Block| {
                    std::iter::successors(Some(block), |block| dominators[block.index()])
                        .any(|dominator| dominator == defining_block)
                };
                match operands
                    .iter()
                    .find(|value| !defining_blocks[value.index()].is_some_and(dominates))
                {
                    Some(value) => Err(format!("{value} is not defined where {block} uses it")),
                    None => Ok(()),
                }
            };
            for &value in data.parameters.iter().chain(&data.insts) {
                let inst = &self[value];
                check_defined(&defining_blocks, &inst.operands)?;
                let fits = inst.ty.lanes <= machine.lanes(inst.ty.bits())
                    && (inst.ty.lanes == 0 || inst.ty.lanes.is_power_of_two());
                if !fits || !self.is_well_typed(inst, machine) {
                    let types =
                        Vec::from_iter(self.types(&inst.operands).iter().map(Ty::to_string));
                    return Err(format!("`{value}: {} = {inst}` cannot take {types:?}", inst.ty));
                }
                defining_blocks[value.index()] = (!inst.op.is_store()).then_some(block);
            }
            check_defined(&defining_blocks, data.exit.operands())?;
            let wanted = match &data.exit {
                Exit::Jump(to, _) => self.types(&self[*to].parameters),
                Exit::Branch(..) => vec![Ty::scalar(Type::Bool)],
                Exit::Return(_) => Vec::new(),
            };
            if self.types(data.exit.operands()) != wanted {
                return Err(format!("{block} ends with operands of the wrong types"));
            }
        }
        Ok(())
    }

    fn types(&self, values: &[Value]) -> Vec<Ty> {
        values.iter().map(|&value| self[value].ty).collect()
    }

    /// Returns each block's immediate dominator, and checks that no branch target has parameters or
    /// another predecessor. One forward pass is enough, because a back edge changes no dominator.
    fn dominators(&self) -> Result<Vec<Option<Block>>, String> {
        let mut ranks = vec![usize::MAX; self.block_count()];
        self.order.iter().enumerate().for_each(|(rank, block)| ranks[block.index()] = rank);
        let mut dominators = vec![None; ranks.len()];
        let mut predecessors = vec![0; ranks.len()];
        for &block in &self.order {
            for &next in self[block].exit.successors() {
                predecessors[next.index()] += 1;
                if ranks[next.index()] == usize::MAX {
                    return Err(format!("{block} leads to {next}, which is not in the function"));
                }
                if ranks[next.index()] <= ranks[block.index()] {
                    continue;
                }
                let mut both = [block, dominators[next.index()].unwrap_or(block)];
                while both[0] != both[1] {
                    both.sort_by_key(|block| ranks[block.index()]);
                    both[1] =
                        dominators[both[1].index()].ok_or(format!("{block} is unreachable"))?;
                }
                dominators[next.index()] = Some(both[0]);
            }
        }
        let branches =
            self.order.iter().filter(|&&block| matches!(self[block].exit, Exit::Branch(..)));
        let mut targets = branches.flat_map(|&block| self[block].exit.successors());
        match targets.find(|&&to| predecessors[to.index()] > 1 || !self[to].parameters.is_empty()) {
            Some(to) => Err(format!("{to} is the target of a branch, but is not the branch's own")),
            None => Ok(dominators),
        }
    }

    fn is_well_typed(&self, inst: &Inst, machine: Machine) -> bool {
        let ty = inst.ty;
        let mut operands = self.types(&inst.operands);
        if let Some(address) = inst.op.address() {
            let is_indexed_by_lane = matches!(inst.op, Op::Gather(_) | Op::Scatter(_));
            let index = if is_indexed_by_lane { Ty::int(32, ty.lanes) } else { Ty::WORD };
            let terms = operands.split_off(operands.len().saturating_sub(address.operands()));
            if ty.is_mask || terms != [Ty::WORD, index][..address.operands()] {
                return false;
            }
        }
        let lane = ty.with_lanes(0);
        match (&inst.op, &operands[..]) {
            (Op::Parameter | Op::Const(_) | Op::Load(_) | Op::Gather(_), []) => true,
            (Op::Lanes(words), []) => words.len() == ty.lanes as usize,
            (Op::StackAddress(_), []) | (Op::LeadingZeros, [Ty::WORD]) => ty == Ty::WORD,
            (Op::Arith { op, .. }, operands) => is_arith_well_typed(*op, ty, operands),
            (Op::MulLow { .. }, &[a, b]) => [a, b] == [ty; 2] && ty.lane == Type::I64,
            (Op::MulRounded, &[a, b]) => [a, b] == [ty; 2] && ty.lane == Type::I16,
            (Op::Dot, &[.., a, b]) => {
                let adds_own_type = operands[..operands.len() - 2].iter().all(|&sum| sum == ty);
                a == b && a.bytes() == ty.bytes() && a.bits() < ty.bits() && adds_own_type
            }
            (Op::Extend { .. }, &[a]) => a.with_bits(ty.bits()) == ty && a.bits() < ty.bits(),
            (Op::Narrow(_), &[a]) => a.with_bits(ty.bits()) == ty && a.bits() > ty.bits(),
            (Op::Narrow(_), &[a, b]) => {
                a == b && a.lanes == machine.lanes(a.bits()) && ty.lanes == 2 * a.lanes
            }
            (Op::IntToFloat { .. }, &[a]) => a.lanes == ty.lanes && !a.is_float() && ty.is_float(),
            (Op::FloatToInt { .. }, &[a]) => a.lanes == ty.lanes && a.is_float() && !ty.is_float(),
            (Op::FloatResize, &[a]) => a.lanes == ty.lanes && a.is_float() && ty.is_float(),
            (Op::Bitcast, &[a]) if ty.is_vector() => {
                a.is_vector() && (a.is_mask == ty.is_mask || !machine.is_avx512())
            }
            (Op::Bitcast, &[a]) => a.as_int() == ty.as_int(),
            (Op::Splat | Op::FirstLane, &[a]) => a == lane && ty.is_vector(),
            (Op::Insert(place), &[a, b]) => [a, b] == [ty, lane] && u32::from(*place) < ty.lanes,
            (Op::Extract(place), &[a]) => a.with_lanes(0) == ty && u32::from(*place) < a.lanes,
            (Op::Slice(first), &[a]) => {
                let first = u32::from(*first);
                a.with_lanes(0) == lane && first % ty.lanes == 0 && first + ty.lanes <= a.lanes
            }
            (Op::MaskBits, &[a]) => a.is_mask && ty == Ty::WORD,
            (Op::Concat, &[a, b]) => a == b && a.with_lanes(2 * a.lanes) == ty,
            (Op::Shuffle(picks), &[a, b]) => {
                let exists =
                    |&(from, lane): &(u8, u8)| u32::from(lane) < [a, b][from as usize].lanes;
                [a, b].map(|source| source.with_lanes(0)) == [lane; 2]
                    && picks.len() == ty.lanes as usize
                    && picks.iter().flatten().all(exists)
            }
            (Op::Lookup, [index, tables @ ..]) => {
                let (entries, registers) = machine.table_shape(ty.bits());
                *index == ty.as_int()
                    && (1..=registers as usize).contains(&tables.len())
                    && tables.iter().all(|&table| table == ty.with_lanes(entries.max(ty.lanes)))
            }
            (Op::LoadFirst(_) | Op::Token(_), [Ty::WORD]) => true,
            (Op::Store(_) | Op::StoreLanes(..) | Op::Scatter(_), &[stored])
            | (Op::StoreFirst(_), &[stored, Ty::WORD]) => stored == ty,
            (Op::Call(_), words) => words.iter().all(|&word| word == Ty::WORD),
            _ => false,
        }
    }
}

fn is_arith_well_typed(op: Arith, ty: Ty, operands: &[Ty]) -> bool {
    match (op, operands) {
        (Arith::Select, &[condition, a, b]) => condition == ty.mask() && [a, b] == [ty; 2],
        (_, &[a, b]) if op.is_comparison() => a == b && a.mask() == ty,
        (Arith::Shl | Arith::Shr, &[a, amount]) => {
            a == ty && (amount == Ty::WORD || (amount == ty && ty.is_vector()))
        }
        (Arith::Cast | Arith::Reinterpret | Arith::Rem | Arith::Fallback | Arith::Branch, _) => {
            false
        }
        _ => operands.len() == op.operands() && operands.iter().all(|&operand| operand == ty),
    }
}
