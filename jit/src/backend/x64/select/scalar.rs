//! Scalar arithmetic and comparisons.

use iced_x86::Mnemonic::{self, *};

use super::super::inst::{Access, Arg, Base, Condition, GENERAL, Memory, RAX, RDX, Reg, VECTOR};
use super::Selector;
use crate::Type;
use crate::lir::{Inst, Op, Ty, Value};
use crate::scalar::Arith;

/// Picks `single` for `f32` and `double` for `f64`.
pub(super) fn by_precision(ty: Ty, single: Mnemonic, double: Mnemonic) -> Mnemonic {
    if ty.bits() == 32 { single } else { double }
}

impl Selector<'_> {
    pub(super) fn scalar(&mut self, value: Value) -> Reg {
        let inst = &self.function[value];
        let a = inst.operands[0];
        let result = self.class(inst.ty);
        let from = self.function[a].ty;
        match inst.op {
            Op::Arith { op: Arith::Eq, .. } if from.is_float() => {
                // Comparing a NaN sets the flags for "equal" as well as for "unordered".
                self.compare_floats(a, inst.operands[1]);
                let [equal, ordered] =
                    [Sete, Setnp].map(|set| self.compute(set, (GENERAL, 1), &[]).sized(4));
                self.overwrite(And, equal, &[Arg::In(ordered)])
            }
            Op::Arith { op, .. } if op.is_comparison() => {
                let condition = self.compare(inst);
                self.compute(condition.set(), (GENERAL, 1), &[])
            }
            Op::Arith { op: Arith::Select, .. } => self.choose(inst),
            Op::Arith { op, .. } if from.is_float() => self.float_arith(op, inst),
            Op::Arith { op, signed } => self.int_arith(op, signed, inst),
            Op::LeadingZeros => {
                let a = self.input(a);
                self.compute(Lzcnt, result, &[a])
            }
            Op::MaskBits => {
                let mask = self.input(a);
                self.compute(self.by_target(Vpmovmskb, Kmovq), result, &[mask])
            }
            Op::Extend { signed } => self.extended(a, signed, result.1),
            Op::Bitcast => {
                let a = self.reg(a);
                self.move_across_classes(a, from)
            }
            Op::IntToFloat { signed } => {
                let [single, double] =
                    if signed { [Vcvtsi2ss, Vcvtsi2sd] } else { [Vcvtusi2ss, Vcvtusi2sd] };
                let inputs = [self.zeros(16), self.reg_or_memory(a)];
                self.compute(by_precision(inst.ty, single, double), result, &inputs)
            }
            Op::FloatToInt { signed, .. } => {
                let [single, double] =
                    if signed { [Vcvttss2si, Vcvttsd2si] } else { [Vcvttss2usi, Vcvttsd2usi] };
                let a = self.reg_or_memory(a);
                self.compute(by_precision(from, single, double), result, &[a])
            }
            Op::FloatResize => {
                let a = self.input(a);
                self.compute(by_precision(from, Vcvtss2sd, Vcvtsd2ss), result, &[a, a])
            }
            ref op => unreachable!("{op:?} is not for scalars"),
        }
    }

    /// Moves the bits of a scalar `ty` from a general register to a vector register, or back.
    pub(super) fn move_across_classes(&mut self, from: Reg, ty: Ty) -> Reg {
        let (mnemonic, bytes) = if ty.bits() == 64 { (Vmovq, 8) } else { (Vmovd, 4) };
        match from.vreg.class() {
            GENERAL => self.compute(mnemonic, (VECTOR, 16), &[Arg::In(from.sized(bytes))]),
            _ => self.compute(mnemonic, (GENERAL, bytes), &[Arg::In(from.sized(16))]),
        }
    }

    /// Returns the integer `value` extended to `bytes`. A narrow integer's register otherwise holds
    /// anything in its upper bits.
    fn extended(&mut self, value: Value, signed: bool, bytes: u32) -> Reg {
        let own = self.function[value].ty.bytes();
        if own == bytes {
            return self.reg(value);
        }
        let source = self.sized_reg_or_memory(value, own, own);
        // Writing 32 bits of a register clears the rest.
        let (mnemonic, written) = match (signed, own) {
            (true, 4) => (Movsxd, 8),
            (true, _) => (Movsx, bytes),
            (false, 4) => (Mov, 4),
            (false, _) => (Movzx, 4),
        };
        self.compute(mnemonic, (GENERAL, written), &[source]).sized(bytes)
    }

    /// Sets the flags from the bool `condition`, and returns the condition code that means it is
    /// true.
    pub(super) fn flags(&mut self, condition: Value) -> Condition {
        if let Some(inst @ Inst { op: Op::Arith { op, .. }, operands, .. }) =
            self.deferred(condition)
            && op.is_comparison()
            && !(*op == Arith::Eq && self.function[operands[0]].ty.is_float())
        {
            return self.compare(inst);
        }
        let byte = self.sized_reg_or_memory(condition, 1, 1);
        self.write(Cmp, &[byte, Arg::Immediate(0)]);
        Condition::NotEqual
    }

    /// Emits the comparison `inst`, and returns the condition code that means it is true. It must
    /// not be an equality of floats, which takes two flags.
    fn compare(&mut self, inst: &Inst) -> Condition {
        let (&Op::Arith { op, signed }, &[a, b]) = (&inst.op, &inst.operands[..]) else {
            unreachable!("{inst:?} is not a comparison")
        };
        let ty = self.function[a].ty;
        if ty.is_float() {
            // An unordered comparison sets the flags for "below". So the operands are exchanged and
            // the test is for "above", which is false for a NaN.
            self.compare_floats(b, a);
            return if op == Arith::Lt { Condition::Above } else { Condition::AboveOrEqual };
        }
        let left = Arg::In(self.reg(a).sized(ty.bytes()));
        let right = match self.immediate(b) {
            Some(number) => Arg::Immediate(number),
            None => self.sized_reg_or_memory(b, ty.bytes(), ty.bytes()),
        };
        self.write(Cmp, &[left, right]);
        match (op, signed) {
            (Arith::Eq, _) => Condition::Equal,
            (Arith::Lt, true) => Condition::Less,
            (Arith::Lt, false) => Condition::Below,
            (_, true) => Condition::LessOrEqual,
            (_, false) => Condition::BelowOrEqual,
        }
    }

    fn compare_floats(&mut self, a: Value, b: Value) {
        let operands = [self.input(a), self.reg_or_memory(b)];
        self.write(by_precision(self.function[a].ty, Vucomiss, Vucomisd), &operands);
    }

    /// Emits a scalar select. Floats are moved to general registers and back, because only those
    /// have a conditional move.
    fn choose(&mut self, inst: &Inst) -> Reg {
        let [if_true, if_false] = [1, 2].map(|place| {
            let arm = self.reg(inst.operands[place]);
            if inst.ty.is_float() { self.move_across_classes(arm, inst.ty) } else { arm }
        });
        let condition = self.flags(inst.operands[0]);
        let chosen = self.overwrite(condition.conditional_move(), if_false, &[Arg::In(if_true)]);
        if inst.ty.is_float() { self.move_across_classes(chosen, inst.ty) } else { chosen }
    }

    fn int_arith(&mut self, op: Arith, signed: bool, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let (mut a, mut b) = (inst.operands[0], inst.operands[inst.operands.len() - 1]);
        if matches!(op, Arith::Add | Arith::Mul | Arith::And | Arith::Or | Arith::Xor) {
            (a, b) = if self.immediate(b).is_some() { (a, b) } else { self.commuted(a, b) };
        }
        let left = match op {
            Arith::Shr | Arith::Div => self.extended(a, signed, result.1),
            _ => self.reg(a),
        };
        let at = |index, displacement: i64| {
            Arg::Memory(Memory {
                base: Base::Reg(left.vreg),
                index,
                displacement: displacement as i32,
                bytes: 0,
            })
        };
        match (op, self.immediate(b)) {
            (Arith::Neg, _) => self.overwrite(Neg, left, &[]),
            (Arith::Not, _) if ty.lane == Type::Bool => {
                self.overwrite(Xor, left, &[Arg::Immediate(1)])
            }
            (Arith::Not, _) => self.overwrite(Not, left, &[]),
            (Arith::Abs, _) => {
                let negated = self.overwrite(Neg, left, &[]);
                self.min_or_max(Condition::Less, left, negated, ty)
            }
            (Arith::Min | Arith::Max, _) => {
                let takes_right = match (op, signed) {
                    (Arith::Min, true) => Condition::Greater,
                    (Arith::Min, false) => Condition::Above,
                    (_, true) => Condition::Less,
                    (_, false) => Condition::Below,
                };
                let right = self.reg(b);
                self.min_or_max(takes_right, left, right, ty)
            }
            (Arith::Shl | Arith::Shr, amount) => {
                let [by_constant, by_register] = match (op, signed) {
                    (Arith::Shl, _) => [Shl, Shlx],
                    (_, true) => [Sar, Sarx],
                    (_, false) => [Shr, Shrx],
                };
                if let Some(amount) = amount {
                    return self.overwrite(by_constant, left, &[Arg::Immediate(amount)]);
                }
                let amount = self.reg(b).sized(result.1);
                self.compute(by_register, result, &[Arg::In(left), Arg::In(amount)])
            }
            (Arith::Div | Arith::MulHigh, _) => {
                let right = self.extended(b, signed, result.1);
                self.double_width(op, signed, left, right)
            }
            (Arith::Add, Some(number)) => self.compute(Lea, result, &[at(None, number)]),
            (Arith::Mul, Some(number)) => {
                self.compute(Imul, result, &[Arg::In(left), Arg::Immediate(number)])
            }
            (_, number) => {
                match (op, number.map(Arg::Immediate).unwrap_or_else(|| self.reg_or_memory(b))) {
                    (Arith::Add, Arg::In(right)) => {
                        self.compute(Lea, result, &[at(Some((right.sized(8), 1)), 0)])
                    }
                    (Arith::Add, right) => self.overwrite(Add, left, &[right]),
                    (Arith::Sub, right) => self.overwrite(Sub, left, &[right]),
                    (Arith::Mul, right) => self.overwrite(Imul, left, &[right]),
                    (Arith::And, right) => self.overwrite(And, left, &[right]),
                    (Arith::Or, right) => self.overwrite(Or, left, &[right]),
                    (Arith::Xor, right) => self.overwrite(Xor, left, &[right]),
                    _ => unreachable!("{op:?} is expanded for scalars"),
                }
            }
        }
    }

    /// Emits a minimum or a maximum: `right` if comparing `left` with it gives `takes_right`, and
    /// otherwise `left`.
    fn min_or_max(&mut self, takes_right: Condition, left: Reg, right: Reg, ty: Ty) -> Reg {
        self.write(Cmp, &[left, right].map(|side| Arg::In(side.sized(ty.bytes()))));
        self.overwrite(takes_right.conditional_move(), left, &[Arg::In(right)])
    }

    /// A quotient or a high product, whose instructions work on `rdx` and `rax` as one number.
    fn double_width(&mut self, op: Arith, signed: bool, left: Reg, right: Reg) -> Reg {
        let [low, high] = [(); 2].map(|()| self.temporary(GENERAL, left.bytes));
        let mut args = vec![
            Arg::LateIn(right),
            Arg::Implied(left.vreg, RAX, Access::Read),
            Arg::Implied(low.vreg, RAX, Access::Write),
            Arg::Implied(high.vreg, RDX, Access::Write),
        ];
        if op == Arith::MulHigh {
            self.write(if signed { Imul } else { Mul }, &args);
            return high;
        }
        args.push(Arg::Implied(self.number(0).vreg, RDX, Access::Read));
        self.write(Div, &args);
        low
    }
}
