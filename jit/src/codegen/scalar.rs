//! Expressions that are the same in every lane.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use smallvec::SmallVec;

use super::arith::{Hints, REGISTER_BITS, scalar_type};
use super::function::Emitter;
use crate::Type;
use crate::ir::{Id, Op, Uses};
use crate::scalar::Arith;

impl Emitter<'_> {
    /// The value of `id` for `part`, from `emit` unless it is still at hand.
    pub(super) fn remembered(
        &mut self,
        id: Id,
        part: (u32, u32),
        emit: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        // What reads memory is good for one statement. The builder still shares loads that it can.
        let statement = if self.graph[id].uses.any(Uses::MEMORY) { self.statement } else { 0 };
        if let Some(&(value, _)) = self
            .known
            .get(&(id, part))
            .filter(|&&(value, made_in)| made_in == statement && self.builder.is_in_scope(value))
        {
            return value;
        }
        let value = emit(self);
        self.known.insert((id, part), (value, statement));
        value
    }

    pub(super) fn hints(&self, operands: &[Id]) -> Hints {
        let second = operands[1 % operands.len()];
        let constant =
            self.graph.as_const(second).filter(|value| value.ty.is_int()).map(|value| value.int());
        Hints {
            range: self.graph[operands[0]].range.ints(),
            constant: constant.or(self.graph.as_int(second).map(i128::from)),
        }
    }

    /// Emits the deepest operand first, which leaves the fewest values waiting in registers and lets
    /// a last load fold into its user.
    pub(super) fn operands(
        &mut self,
        operands: &[Id],
        mut emit: impl FnMut(&mut Self, usize) -> Value,
    ) -> SmallVec<[Value; 3]> {
        let mut order: SmallVec<[usize; 3]> = (0..operands.len()).collect();
        let is_leaf = |place: usize| matches!(self.graph[operands[place]].op, Op::Load(_));
        order.sort_by_key(|&place| {
            (
                is_leaf(place),
                std::cmp::Reverse(if is_leaf(place) {
                    0
                } else {
                    self.graph[operands[place]].depth
                }),
            )
        });
        let mut values: SmallVec<[(usize, Value); 3]> =
            order.into_iter().map(|place| (place, emit(self, place))).collect();
        values.sort_by_key(|&(place, _)| place);
        values.into_iter().map(|(_, value)| value).collect()
    }

    pub(super) fn scalar(&mut self, id: Id) -> Value {
        if self.builder.is_over_budget() {
            return self.builder.word(scalar_type(self.graph[id].ty), 0);
        }
        self.remembered(id, (0, 0), |emitter| emitter.emit_scalar(id))
    }

    pub(super) fn argument(&mut self, slot: u32, ty: Type) -> Value {
        let arguments = self.frame_field(std::mem::offset_of!(super::FrameHeader, arguments));
        self.builder.pure().load(
            scalar_type(ty),
            MemFlagsData::trusted().with_readonly(),
            arguments,
            8 * slot as i32,
        )
    }

    fn emit_scalar(&mut self, id: Id) -> Value {
        let node = self.graph[id].clone();
        let operands = &node.operands[..];
        match node.op {
            Op::Sum(constant) => {
                let terms: SmallVec<[_; 6]> = operands
                    .iter()
                    .zip(&node.coefficients)
                    .map(|(&term, &scale)| (self.scalar(term), scale))
                    .collect();
                self.sum(terms, constant)
            }
            Op::Arg { slot, .. } | Op::Param { slot } => self.argument(slot, node.ty),
            Op::Loop(depth) => self.counters[&depth],
            Op::Const(word) => self.builder.word(scalar_type(node.ty), word),
            Op::Local { id, .. } => self.locals[&id][0],
            Op::Load(buffer) => self.load_scalar(buffer, operands[0]),
            Op::AtMostZero { .. } => {
                let index = self.scalar(operands[0]);
                self.builder.pure().icmp_imm_s(IntCC::SignedLessThanOrEqual, index, 0)
            }
            Op::Widen | Op::Arith(Arith::Cast) => {
                let (from, value) = (&self.graph[operands[0]].clone(), self.scalar(operands[0]));
                // Clearing the high bits is free, where copying the sign is not.
                let as_unsigned = from.ty.is_int() && node.ty.is_int() && from.range.ints().0 >= 0;
                self.builder.convert(
                    value,
                    if as_unsigned { Type::int(from.ty.bits(), false) } else { from.ty },
                    node.ty,
                )
            }
            Op::Arith(Arith::Reinterpret) => {
                let value = self.scalar(operands[0]);
                self.builder.bitcast(value, scalar_type(node.ty))
            }
            Op::Index(op) | Op::Arith(op) => {
                let values =
                    self.operands(operands, |emitter, place| emitter.scalar(operands[place]));
                self.builder.arith(op, self.graph[operands[0]].ty, &values, self.hints(operands))
            }
            Op::Extract(lane) => {
                let per_register = REGISTER_BITS / node.ty.bits();
                let register =
                    self.vector(operands[0], node.ty.bits(), u32::from(lane) / per_register);
                let value = self.builder.extract(register, u32::from(lane) % per_register);
                if node.ty == Type::Bool { self.builder.pure().band_imm_u(value, 1) } else { value }
            }
            op @ (Op::Var(_) | Op::Lane(_) | Op::Read(..) | Op::Reduce { .. }) => {
                unreachable!("{op:?} is not a lowered scalar")
            }
        }
    }

    /// Adds up from the outermost loop inwards, so that each partial sum leaves the loops after it.
    pub(super) fn sum(&mut self, mut terms: SmallVec<[(Value, i64); 6]>, constant: i64) -> Value {
        terms.sort_by_key(|&(value, scale)| (self.builder.level_of(value), scale < 0));
        let builder = &mut self.builder;
        let total = terms.into_iter().fold(None, |total, (value, scale)| {
            let magnitude = builder.scale(value, scale.wrapping_abs());
            Some(match total {
                None if scale < 0 => builder.pure().ineg(magnitude),
                None => magnitude,
                Some(total) if scale < 0 => builder.pure().isub(total, magnitude),
                Some(total) => builder.pure().iadd(total, magnitude),
            })
        });
        match total {
            Some(total) if constant == 0 => total,
            Some(total) => builder.pure().iadd_imm_s(total, constant),
            None => builder.word(types::I64, constant as u64),
        }
    }
}
