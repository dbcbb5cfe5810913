//! Expressions that are the same in every lane, and the arithmetic that vectors share with them.

use std::cmp::Reverse;
use std::mem::offset_of;

use smallvec::SmallVec;

use super::{Emitter, Piece};
use crate::Type;
use crate::abi::FrameHeader;
use crate::ir::{Id, Op, Uses};
use crate::lir::{Exit, Freshness, Narrowing, Operand, Pointer, ScopeKind, Ty, Value};
use crate::scalar::Arith;

/// The terms of a sum, each with its coefficient.
pub(super) type Terms = SmallVec<(Value, i64), 6>;

impl Emitter<'_, '_> {
    /// Returns the cached value for `key` if it is still valid and in scope. Otherwise calls `emit`
    /// and caches its result.
    pub(super) fn cached(
        &mut self,
        key: (Id, u32, Piece),
        emit: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        // An expression that reads memory is cached for one statement only. The builder still
        // shares loads between statements where that is safe.
        let statement = if self.graph[key.0].uses.any(Uses::MEMORY) { self.statement } else { 0 };
        if let Some(&(value, made_in)) = self.cache.get(&key)
            && made_in == statement
            && self.builder.is_in_scope(value)
        {
            return value;
        }
        let value = emit(self);
        self.cache.insert(key, (value, statement));
        value
    }

    /// Emits the deepest operand first, which leaves the fewest values waiting in registers and
    /// lets a last load fold into its user.
    fn operands(
        &mut self,
        operands: &[Id],
        mut emit: impl FnMut(&mut Self, usize) -> Value,
    ) -> SmallVec<Value, 3> {
        let mut order: SmallVec<usize, 3> = (0..operands.len()).collect();
        order.sort_by_key(|&place| match &self.graph[operands[place]] {
            node if matches!(node.op, Op::Load(_)) => (true, Reverse(0)),
            node => (false, Reverse(node.depth)),
        });
        let mut values: SmallVec<(usize, Value), 3> =
            order.into_iter().map(|place| (place, emit(self, place))).collect();
        values.sort_by_key(|&(place, _)| place);
        values.into_iter().map(|(_, value)| value).collect()
    }

    /// Applies `op` to `operands`, whose registers `register` gives. A shift's amount and an
    /// integer divisor stay scalars if they are the same in every lane.
    pub(super) fn apply(
        &mut self,
        op: Arith,
        operands: &[Id],
        register: impl Fn(&mut Self, Id) -> Value,
    ) -> Value {
        if let (Arith::Fallback | Arith::Branch, &[condition, usual, rare]) = (op, operands) {
            let [usual, condition] = [usual, condition].map(|id| register(self, id));
            return self.fall_back(op, condition, usual, |emitter| register(emitter, rare));
        }
        let ty = self.graph[operands[0]].ty;
        let last = operands[operands.len() - 1];
        let is_shift = matches!(op, Arith::Shl | Arith::Shr);
        let is_division = matches!(op, Arith::Div | Arith::Rem) && ty.is_int();
        let mut values = self.operands(operands, |emitter, place| match operands[place] {
            id if place == 1 && (is_shift || is_division) && emitter.graph[id].lanes == 0 => {
                emitter.scalar(id)
            }
            id => register(emitter, id),
        });
        if is_division {
            let [a, b] = [0, 1].map(|place| Operand {
                value: values[place],
                range: self.graph[operands[place]].range.ints(),
            });
            return self.builder.divide(op, a, b);
        }
        match (op, self.graph.as_const(last)) {
            (Arith::Mul, Some(factor)) if ty.is_int() => {
                return self.builder.scale(values[0], factor.word as i64);
            }
            (_, Some(amount)) if is_shift => {
                values[1] = self.builder.word((amount.word % u64::from(ty.bits())) as i64)
            }
            (_, None) if is_shift => values[1] = self.shift_amount(last, values[1]),
            _ => {}
        }
        self.builder.arith(op, ty.is_signed(), &values)
    }

    /// Returns `usual` in the lanes where `condition` holds, and the result of `rare` in the
    /// others. `rare` is put in a block that runs only when some lane needs it, which is cold if `op`
    /// is a `Fallback`.
    fn fall_back(
        &mut self,
        op: Arith,
        condition: Value,
        usual: Value,
        rare: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        // A select can be hoisted out of the loop along with `usual`, whereas a branch cannot.
        if op == Arith::Fallback && self.builder.level_of(usual) < self.builder.level() {
            let rare = rare(self);
            return self.builder.select(condition, usual, rare);
        }
        let always_holds = self.builder.all_lanes(condition);
        let [holds, fails] = self.builder.branch(always_holds);
        let after = self.builder.new_block();
        let mix = |emitter: &mut Self| {
            let rare = rare(emitter);
            let mixed = emitter.builder.select(condition, usual, rare);
            Exit::Jump(after, vec![mixed])
        };
        match op {
            Arith::Fallback => self.emit_cold(fails, mix),
            _ => self.emit_arm(fails, ScopeKind::Branch, mix),
        }
        self.builder.switch_to(holds);
        self.builder.end(Exit::Jump(after, vec![usual]));
        self.builder.switch_to(after);
        self.builder.parameter(self.builder.ty(usual))
    }

    /// Reduces `amount`, the value of `id`, modulo the width of its type. A scalar amount is also
    /// extended to a word.
    fn shift_amount(&mut self, id: Id, mut amount: Value) -> Value {
        let (low, high) = self.graph[id].range.ints();
        let bits = self.graph[id].ty.bits();
        if low < 0 || high >= bits.into() {
            amount = self.builder.keep_bits(amount, (bits - 1).into());
        }
        if self.graph[id].lanes == 0 { self.builder.extend(amount, false, 64) } else { amount }
    }

    /// Returns the value of the scalar expression `id`, and emits it unless it is cached.
    pub(super) fn scalar(&mut self, id: Id) -> Value {
        if self.is_over_budget() {
            return self.builder.constant(Ty::scalar(self.graph[id].ty), 0);
        }
        self.cached((id, 0, Piece::default()), |emitter| emitter.emit_scalar(id))
    }

    /// The word at `offset` in the frame's header.
    pub(super) fn frame_field(&mut self, offset: usize) -> Value {
        self.builder.load(Ty::WORD, Pointer::new(self.frame, offset), Some(Freshness::default()))
    }

    /// Loads the argument in the given word of the arguments, as a `ty`.
    pub(super) fn argument(&mut self, word: u32, ty: Type) -> Value {
        let arguments = self.frame_field(offset_of!(FrameHeader, arguments));
        self.builder.load(
            Ty::scalar(ty),
            Pointer::new(arguments, 8 * word as usize),
            Some(Freshness::default()),
        )
    }

    fn emit_scalar(&mut self, id: Id) -> Value {
        let node = self.graph[id].clone();
        let operands = &node.operands[..];
        let ty = Ty::scalar(node.ty);
        match node.op {
            Op::Sum(constant) => {
                let terms = operands.iter().zip(&node.coefficients);
                let terms = terms.map(|(&term, &scale)| (self.scalar(term), scale)).collect();
                self.sum(terms, constant)
            }
            Op::Arg { word, .. } | Op::Param { word } => self.argument(word, node.ty),
            Op::Loop(depth) => self.counters[&depth],
            Op::Const(word) => self.builder.constant(ty, word),
            Op::Local { .. } => self.locals[&id][0],
            Op::Load(buffer) => self.load_scalar(buffer, operands[0]),
            Op::AtMostZero { .. } => {
                let index = self.scalar(operands[0]);
                let zero = self.builder.word(0);
                self.builder.at_most(index, zero)
            }
            Op::Widen | Op::Arith(Arith::Cast) => {
                let value = self.scalar(operands[0]);
                let from = &self.graph[operands[0]];
                self.builder.convert(value, (from.ty, from.range), node.ty)
            }
            Op::Arith(Arith::Reinterpret) => {
                let value = self.scalar(operands[0]);
                self.builder.bitcast(value, ty)
            }
            Op::Arith(op) if let Some(entry) = op.in_library(node.ty) => {
                self.call_library(entry, operands)
            }
            Op::Index(op) | Op::Arith(op) => self.apply(op, operands, Self::scalar),
            Op::Extract(lane) => self.extract(operands[0], lane.into()),
            op @ (Op::Var(_) | Op::Lane(_) | Op::Read(..) | Op::Reduce { .. } | Op::Dot) => {
                unreachable!("{op:?} is not a lowered scalar")
            }
        }
    }

    /// Extracts one lane of `vector`, in a way that is cheap when the other lanes are extracted
    /// too.
    fn extract(&mut self, vector: Id, lane: u32) -> Value {
        let ty = self.graph[vector].ty;
        if ty == Type::Bool {
            let bytes = self.graph.cast(vector, Type::U8);
            let byte = self.extract(bytes, lane);
            let zero = self.builder.constant(Ty::scalar(Type::U8), 0);
            return self.builder.less(zero, byte);
        }
        let piece = Piece::around(lane, self.register_lanes(vector, ty.bits()));
        let register = self.vector(vector, ty.bits(), piece);
        let place = lane - piece.first;
        if ty.is_float() {
            return self.builder.extract(register, place);
        }
        // Crossing to the integer registers is the slow part, so it is done 64 bits at a time.
        let words = self.builder.bitcast(register, self.builder.ty(register).regrouped(64));
        let word = self.builder.extract(words, place * ty.bits() / 64);
        let shifted = self.builder.shift_right(word, false, place * ty.bits() % 64);
        self.builder.narrow(shifted, Narrowing::Wrap, ty.bits())
    }

    /// Adds `scale` times the index `id` to `terms`.
    ///
    /// In a product such as `stride * (y + 1)`, both `scale` and the constant are multiplied into
    /// the factor from the outer loop. Those products can then be hoisted out of the inner loop,
    /// and neighbouring rows share one multiplication.
    pub(super) fn add_term(&mut self, terms: &mut Terms, id: Id, scale: i64) {
        let (Op::Index(Arith::Mul), &[a, b]) = (self.graph[id].op, &self.graph[id].operands[..])
        else {
            return terms.push((self.scalar(id), scale));
        };
        let (outer, inner) =
            if self.graph[a].uses.innermost_loop() <= self.graph[b].uses.innermost_loop() {
                (a, b)
            } else {
                (b, a)
            };
        let constant = self.graph.linear(inner).constant;
        let inner = self.graph.offset(inner, -constant);
        let [outer, inner] = [outer, inner].map(|factor| self.scalar(factor));
        let scaled = self.builder.scale(outer, scale.wrapping_abs());
        terms.push((self.builder.mul(inner, scaled), scale.signum()));
        terms.extend((constant != 0).then_some((outer, scale.wrapping_mul(constant))));
    }

    /// Puts terms in the order of their loops, from the outermost inwards.
    pub(super) fn sort(&self, terms: &mut Terms) {
        terms.sort_by_key(|&(value, scale)| (self.builder.level_of(value), scale < 0));
    }

    /// Adds up `terms` and `constant`. The terms are added from the outermost loop inwards, so that
    /// each partial sum can be hoisted out of the loops inside it.
    pub(super) fn sum(&mut self, mut terms: Terms, constant: i64) -> Value {
        self.sort(&mut terms);
        let builder = &mut self.builder;
        let total = terms.into_iter().fold(None, |total, (value, scale)| {
            let magnitude = builder.scale(value, scale.wrapping_abs());
            Some(match total {
                None if scale < 0 => builder.arith(Arith::Neg, true, &[magnitude]),
                None => magnitude,
                Some(total) if scale < 0 => builder.sub(total, magnitude),
                Some(total) => builder.add(total, magnitude),
            })
        });
        match total {
            Some(total) if constant == 0 => total,
            Some(total) => {
                let constant = builder.word(constant);
                builder.add(total, constant)
            }
            None => builder.word(constant),
        }
    }
}
