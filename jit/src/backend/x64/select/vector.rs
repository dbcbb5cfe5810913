//! Arithmetic, comparisons and conversions in vector registers. Scalar floats live there too.

use iced_x86::Mnemonic::{self, *};

use super::super::inst::{Arg, MASK, Reg, VECTOR};
use super::scalar::by_precision;
use super::{Selector, by_width};
use crate::lir::{Inst, Narrowing, Op, Ty, Value};
use crate::scalar::Arith;

/// One of the forms of a float instruction: for a scalar `f32` and `f64`, then for vectors of each.
fn by_format(ty: Ty, forms: [Mnemonic; 4]) -> Mnemonic {
    forms[2 * usize::from(ty.is_vector()) + usize::from(ty.bits() == 64)]
}

impl Selector<'_> {
    pub(super) fn vector(&mut self, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let operands = &inst.operands[..];
        let a = operands[0];
        let from = self.function[operands[0]].ty;
        match inst.op {
            Op::Arith { op, signed } if op.is_comparison() => {
                self.compare_lanes(op, signed, a, operands[1])
            }
            Op::Arith { op, .. } if result.0 == MASK => self.mask_logic(op, operands),
            Op::Arith { op: Arith::Select, .. } => self.blend(ty, a, operands[1], operands[2]),
            Op::Arith { op, .. } if ty.is_float() => self.float_arith(op, inst),
            Op::Arith { op, signed } => self.lane_arith(op, signed, inst),
            Op::MulLow { signed } => {
                self.commutative(if signed { Vpmuldq } else { Vpmuludq }, a, operands[1])
            }
            Op::MulRounded => self.commutative(Vpmulhrsw, a, operands[1]),
            Op::Dot => self.dot(inst),
            Op::Narrow(how) => self.narrow(how, inst),
            Op::Extend { signed } => {
                let [to_16, to_32, to_64] = match (from.bits(), signed) {
                    (8, true) => [Vpmovsxbw, Vpmovsxbd, Vpmovsxbq],
                    (8, false) => [Vpmovzxbw, Vpmovzxbd, Vpmovzxbq],
                    (16, true) => [INVALID, Vpmovsxwd, Vpmovsxwq],
                    (16, false) => [INVALID, Vpmovzxwd, Vpmovzxwq],
                    (_, true) => [INVALID, INVALID, Vpmovsxdq],
                    (_, false) => [INVALID, INVALID, Vpmovzxdq],
                };
                self.convert(by_width(ty.bits(), [INVALID, to_16, to_32, to_64]), a, ty)
            }
            Op::IntToFloat { signed } => {
                let [single, double] = match (from.bits(), signed) {
                    (32, true) => [Vcvtdq2ps, Vcvtdq2pd],
                    (32, false) => [Vcvtudq2ps, Vcvtudq2pd],
                    (_, true) => [Vcvtqq2ps, Vcvtqq2pd],
                    (_, false) => [Vcvtuqq2ps, Vcvtuqq2pd],
                };
                self.convert(by_precision(ty, single, double), a, ty)
            }
            Op::FloatToInt { signed, .. } => {
                let [single, double] = match (ty.bits(), signed) {
                    (32, true) => [Vcvttps2dq, Vcvttpd2dq],
                    (32, false) => [Vcvttps2udq, Vcvttpd2udq],
                    (_, true) => [Vcvttps2qq, Vcvttpd2qq],
                    (_, false) => [Vcvttps2uqq, Vcvttpd2uqq],
                };
                self.convert(by_precision(from, single, double), a, ty)
            }
            Op::FloatResize => self.convert(by_precision(from, Vcvtps2pd, Vcvtpd2ps), a, ty),
            ref op => unreachable!("{op:?} is not for vectors"),
        }
    }

    /// An instruction with one operand, whose lanes may have another width than the result's.
    fn convert(&mut self, mnemonic: Mnemonic, value: Value, to: Ty) -> Reg {
        let from = self.function[value].ty;
        let result = self.class(to);
        let (_, reg_bytes) = self.class(from);
        let source = self.sized_reg_or_memory(
            value,
            reg_bytes,
            reg_bytes.min(result.1 * from.bits() / to.bits()),
        );
        self.compute(mnemonic, result, &[source])
    }

    fn binary(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Reg {
        let inputs = [self.input(a), self.reg_or_memory(b)];
        self.compute(mnemonic, self.class(self.function[a].ty), &inputs)
    }

    fn commutative(&mut self, mnemonic: Mnemonic, a: Value, b: Value) -> Reg {
        let (a, b) = self.commuted(a, b);
        self.binary(mnemonic, a, b)
    }

    /// Applies the bitwise instruction `mnemonic` to `a` and a constant with `word` in every lane.
    fn with_bits(&mut self, mnemonic: Mnemonic, a: Value, word: u64) -> Reg {
        let ty = self.function[a].ty;
        let a = self.reg(a);
        let constant = self.repeated(&ty.bytes_of([word]), a.bytes);
        self.compute(mnemonic, (VECTOR, a.bytes), &[Arg::In(a), constant])
    }

    pub(super) fn float_arith(&mut self, op: Arith, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let sign = 1 << (inst.ty.bits() - 1);
        let (a, b) = (inst.operands[0], inst.operands[inst.operands.len() - 1]);
        match op {
            Arith::Neg => self.with_bits(Vxorps, a, sign),
            Arith::Abs => self.with_bits(Vandps, a, !sign),
            Arith::Add => self.commutative(by_format(ty, [Vaddss, Vaddsd, Vaddps, Vaddpd]), a, b),
            Arith::Mul => self.commutative(by_format(ty, [Vmulss, Vmulsd, Vmulps, Vmulpd]), a, b),
            Arith::Sub => self.binary(by_format(ty, [Vsubss, Vsubsd, Vsubps, Vsubpd]), a, b),
            Arith::Div => self.binary(by_format(ty, [Vdivss, Vdivsd, Vdivps, Vdivpd]), a, b),
            // Like the language's, these give the second operand for a NaN or for two zeros.
            Arith::Min => self.binary(by_format(ty, [Vminss, Vminsd, Vminps, Vminpd]), a, b),
            Arith::Max => self.binary(by_format(ty, [Vmaxss, Vmaxsd, Vmaxps, Vmaxpd]), a, b),
            Arith::MulAdd => self.mul_add(inst),
            _ => {
                // A scalar form takes its upper lanes from one more operand.
                let mut inputs = vec![self.input(a); if ty.is_vector() { 1 } else { 2 }];
                let mode = [Arith::Round, Arith::Floor, Arith::Ceil, Arith::Trunc]
                    .iter()
                    .position(|&mode| mode == op);
                inputs.extend(mode.map(|mode| Arg::Immediate(8 + mode as i64)));
                let forms = match (op, self.machine.is_avx512()) {
                    (Arith::Sqrt, _) => [Vsqrtss, Vsqrtsd, Vsqrtps, Vsqrtpd],
                    (_, true) => [Vrndscaless, Vrndscalesd, Vrndscaleps, Vrndscalepd],
                    (_, false) => [Vroundss, Vroundsd, Vroundps, Vroundpd],
                };
                self.compute(by_format(ty, forms), self.class(ty), &inputs)
            }
        }
    }

    /// Whether an instruction here may overwrite `value` without the need for a copy.
    fn is_last_use(&self, value: Value) -> bool {
        let is_constant =
            matches!(self.function[self.plan.source(value)].op, Op::Const(_) | Op::Lanes(_));
        !is_constant
            && self.plan.has_one_use(value)
            && self.plan.loop_of(value) == self.function[self.block].preheader
    }

    /// Emits a fused multiply-add, and folds in negations of its operands. The instruction
    /// overwrites either the addend or a factor, so the form is chosen to avoid a copy.
    fn mul_add(&mut self, inst: &Inst) -> Reg {
        let [(a, negates_a), (b, negates_b), (addend, subtracts)] = [0, 1, 2].map(|place| {
            let value = inst.operands[place];
            self.absorb(value, Arith::Neg).map_or((value, false), |negated| (negated[0], true))
        });
        let [into_factor, into_addend] = match (negates_a != negates_b, subtracts) {
            (false, false) => [
                [Vfmadd213ss, Vfmadd213sd, Vfmadd213ps, Vfmadd213pd],
                [Vfmadd231ss, Vfmadd231sd, Vfmadd231ps, Vfmadd231pd],
            ],
            (false, true) => [
                [Vfmsub213ss, Vfmsub213sd, Vfmsub213ps, Vfmsub213pd],
                [Vfmsub231ss, Vfmsub231sd, Vfmsub231ps, Vfmsub231pd],
            ],
            (true, false) => [
                [Vfnmadd213ss, Vfnmadd213sd, Vfnmadd213ps, Vfnmadd213pd],
                [Vfnmadd231ss, Vfnmadd231sd, Vfnmadd231ps, Vfnmadd231pd],
            ],
            (true, true) => [
                [Vfnmsub213ss, Vfnmsub213sd, Vfnmsub213ps, Vfnmsub213pd],
                [Vfnmsub231ss, Vfnmsub231sd, Vfnmsub231ps, Vfnmsub231pd],
            ],
        };
        // A total that a loop carries has a second use after the loop, but is still best
        // overwritten.
        let is_total = self.function[self.plan.source(addend)].op == Op::Parameter;
        let spent_factor =
            [(a, b), (b, a)].into_iter().find(|&(factor, _)| self.is_last_use(factor));
        let (forms, [overwritten, second, third]) = match spent_factor {
            Some((factor, other)) if !is_total && !self.is_last_use(addend) => {
                (into_factor, [factor, other, addend])
            }
            _ => {
                let (a, b) = self.commuted(a, b);
                (into_addend, [addend, a, b])
            }
        };
        let overwritten = self.reg(overwritten);
        let others = [self.input(second), self.reg_or_memory(third)];
        self.overwrite(by_format(inst.ty, forms), overwritten, &others)
    }

    /// Emits arithmetic on vectors of integers.
    fn lane_arith(&mut self, op: Arith, signed: bool, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let (a, b) = (inst.operands[0], inst.operands[inst.operands.len() - 1]);
        let forms = match (op, signed) {
            (Arith::Add, _) => [Vpaddb, Vpaddw, Vpaddd, Vpaddq],
            (Arith::Sub | Arith::Neg, _) => [Vpsubb, Vpsubw, Vpsubd, Vpsubq],
            (Arith::Mul, _) => [INVALID, Vpmullw, Vpmulld, Vpmullq],
            (Arith::MulHigh, true) => [Vpmulhw; 4],
            (Arith::MulHigh, false) => [Vpmulhuw; 4],
            (Arith::Abs, _) => [Vpabsb, Vpabsw, Vpabsd, Vpabsq],
            (Arith::Min, true) => [Vpminsb, Vpminsw, Vpminsd, Vpminsq],
            (Arith::Min, false) => [Vpminub, Vpminuw, Vpminud, Vpminuq],
            (Arith::Max, true) => [Vpmaxsb, Vpmaxsw, Vpmaxsd, Vpmaxsq],
            (Arith::Max, false) => [Vpmaxub, Vpmaxuw, Vpmaxud, Vpmaxuq],
            (Arith::SaturatingAdd, true) => [Vpaddsb, Vpaddsw, INVALID, INVALID],
            (Arith::SaturatingAdd, false) => [Vpaddusb, Vpaddusw, INVALID, INVALID],
            (Arith::SaturatingSub, true) => [Vpsubsb, Vpsubsw, INVALID, INVALID],
            (Arith::SaturatingSub, false) => [Vpsubusb, Vpsubusw, INVALID, INVALID],
            (Arith::Average, _) => [Vpavgb, Vpavgw, INVALID, INVALID],
            (Arith::And, _) => [self.by_target(Vpand, Vpandd); 4],
            (Arith::Or, _) => [self.by_target(Vpor, Vpord); 4],
            (Arith::Xor | Arith::Not, _) => [self.by_target(Vpxor, Vpxord); 4],
            _ => return self.shift(op, signed, a, b),
        };
        let mnemonic = by_width(ty.bits(), forms);
        match op {
            Arith::Not => self.with_bits(mnemonic, a, u64::MAX),
            Arith::Abs => self.convert(mnemonic, a, ty),
            Arith::Neg => {
                let inputs = [self.zeros(result.1), self.reg_or_memory(a)];
                self.compute(mnemonic, result, &inputs)
            }
            Arith::Sub | Arith::SaturatingSub => self.binary(mnemonic, a, b),
            _ => self.commutative(mnemonic, a, b),
        }
    }

    fn shift(&mut self, op: Arith, signed: bool, a: Value, amount: Value) -> Reg {
        let ty = self.function[a].ty;
        let [by_one, by_lane] = match (op, signed) {
            (Arith::Shl, _) => {
                [[INVALID, Vpsllw, Vpslld, Vpsllq], [INVALID, Vpsllvw, Vpsllvd, Vpsllvq]]
            }
            (Arith::Shr, true) => {
                [[INVALID, Vpsraw, Vpsrad, Vpsraq], [INVALID, Vpsravw, Vpsravd, Vpsravq]]
            }
            (Arith::Shr, false) => {
                [[INVALID, Vpsrlw, Vpsrld, Vpsrlq], [INVALID, Vpsrlvw, Vpsrlvd, Vpsrlvq]]
            }
            _ => unreachable!("{op:?} is expanded for vectors"),
        };
        if self.function[amount].ty.is_vector() {
            return self.binary(by_width(ty.bits(), by_lane), a, amount);
        }
        let amount = self.immediate(amount).map(Arg::Immediate).unwrap_or_else(|| {
            let word = self.input(amount);
            Arg::In(self.compute_once(Vmovq, (VECTOR, 16), &[word]))
        });
        let a = self.input(a);
        self.compute(by_width(ty.bits(), by_one), self.class(ty), &[a, amount])
    }

    fn dot(&mut self, inst: &Inst) -> Reg {
        let (sum, &[a, b]) =
            inst.operands.split_last_chunk().expect("a dot product has two factors");
        let of_bytes = self.function[a].ty.bits() == 8;
        let pairs = if inst.ty.bits() == 16 { Vpmaddubsw } else { Vpmaddwd };
        let (a, b) = if of_bytes { (a, b) } else { self.commuted(a, b) };
        match sum.first() {
            None => self.binary(pairs, a, b),
            Some(&sum) if self.machine.has_vnni => {
                let sum = self.reg(sum);
                let factors = [self.input(a), self.reg_or_memory(b)];
                self.overwrite(if of_bytes { Vpdpbusd } else { Vpdpwssd }, sum, &factors)
            }
            Some(&sum) => {
                let inputs = [Arg::In(self.binary(pairs, a, b)), self.reg_or_memory(sum)];
                self.compute(Vpaddd, self.class(inst.ty), &inputs)
            }
        }
    }

    fn compare_lanes(&mut self, op: Arith, signed: bool, a: Value, b: Value) -> Reg {
        let ty = self.function[a].ty;
        let bits = ty.bits();
        let result = self.class(ty.mask());
        if !ty.is_float() && result.0 == VECTOR {
            return match op {
                Arith::Eq => {
                    self.commutative(by_width(bits, [Vpcmpeqb, Vpcmpeqw, Vpcmpeqd, Vpcmpeqq]), a, b)
                }
                _ => self.binary(by_width(bits, [Vpcmpgtb, Vpcmpgtw, Vpcmpgtd, Vpcmpgtq]), b, a),
            };
        }
        if let Some(&[a, bits_tested]) =
            self.absorb(a, Arith::And).filter(|_| op == Arith::Eq && self.is_zero(b))
        {
            let inputs = [self.input(a), self.reg_or_memory(bits_tested)];
            return self.compute(
                by_width(bits, [Vptestnmb, Vptestnmw, Vptestnmd, Vptestnmq]),
                result,
                &inputs,
            );
        }
        // The predicates are those for `a op b`, and for the same with the operands exchanged.
        let (mnemonic, [less, at_most]) = match (ty.is_float(), signed) {
            (true, _) => (by_precision(ty, Vcmpps, Vcmppd), [[0x11, 0x1e], [0x12, 0x1d]]),
            (_, true) => (by_width(bits, [Vpcmpb, Vpcmpw, Vpcmpd, Vpcmpq]), [[1, 6], [2, 5]]),
            (_, false) => (by_width(bits, [Vpcmpub, Vpcmpuw, Vpcmpud, Vpcmpuq]), [[1, 6], [2, 5]]),
        };
        let (left, right) = self.commuted(a, b);
        let predicate = match op {
            Arith::Eq => 0,
            Arith::Lt => less[usize::from(left != a)],
            _ => at_most[usize::from(left != a)],
        };
        let inputs = [self.input(left), self.reg_or_memory(right), Arg::Immediate(predicate)];
        self.compute(mnemonic, result, &inputs)
    }

    /// Emits a logical operation or a select on AVX-512's mask registers.
    fn mask_logic(&mut self, op: Arith, operands: &[Value]) -> Reg {
        let inputs = Vec::from_iter(operands.iter().map(|&mask| self.input(mask)));
        let mut compute = |mnemonic, inputs: &[Arg]| self.compute(mnemonic, (MASK, 8), inputs);
        match op {
            Arith::Not => compute(Knotq, &inputs),
            Arith::And => compute(Kandq, &inputs),
            Arith::Or => compute(Korq, &inputs),
            Arith::Xor => compute(Kxorq, &inputs),
            _ => {
                let arms = [compute(Kandq, &inputs[..2]), compute(Kandnq, &[inputs[0], inputs[2]])];
                compute(Korq, &arms.map(Arg::In))
            }
        }
    }

    /// Emits a vector select.
    fn blend(&mut self, ty: Ty, mask: Value, if_true: Value, if_false: Value) -> Reg {
        if let Some(opposite) = self.absorb(mask, Arith::Not) {
            return self.blend(ty, opposite[0], if_false, if_true);
        }
        let result = self.class(ty);
        if self.machine.is_avx512() {
            let mask = self.reg(mask);
            let clears = self.is_zero(if_false);
            let taken = self.reg_or_memory(if_true);
            let others = if clears { Arg::Again } else { self.input(if_false) };
            let mnemonic = by_width(ty.bits(), [Vpblendmb, Vpblendmw, Vpblendmd, Vpblendmq]);
            let others = if let (true, Arg::In(_)) = (clears, taken) { taken } else { others };
            return self.compute(mnemonic, result, &[others, taken, Arg::Mask(mask.vreg, clears)]);
        }
        if self.is_zero(if_false) {
            self.commutative(Vpand, mask, if_true)
        } else if self.is_zero(if_true) {
            self.binary(Vpandn, mask, if_false)
        } else {
            let inputs = [self.input(if_false), self.reg_or_memory(if_true), self.input(mask)];
            self.compute(Vpblendvb, result, &inputs)
        }
    }

    fn narrow(&mut self, how: Narrowing, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let from = self.function[inst.operands[0]].ty;
        let sources = Vec::from_iter(inst.operands.iter().map(|&source| self.reg(source)));
        if result.0 == MASK {
            let mnemonic = by_width(ty.bits(), [Kunpckdq, Kunpckwd, Kunpckbw, INVALID]);
            return self.compute(mnemonic, result, &[Arg::In(sources[1]), Arg::In(sources[0])]);
        }
        // Either half of a mask's lane will do, so lanes of 64 bits are packed as those of 32 are.
        let pack = match (how, from.bits()) {
            (Narrowing::SaturateSigned, 16) => Vpacksswb,
            (Narrowing::SaturateSigned, _) => Vpackssdw,
            (_, 16) => Vpackuswb,
            (_, _) => Vpackusdw,
        };
        match sources[..] {
            [low, high] => {
                // A pack works on each 128-bit block separately, so its result alternates between 8
                // bytes of `low` and 8 of `high`. The permutation puts them in order.
                let packed = self.compute(pack, result, &[Arg::In(low), Arg::In(high)]);
                let halves = result.1 / 8;
                self.permute_parts(
                    packed,
                    8,
                    (0..halves).map(|half| 2 * half % halves + 2 * half / halves),
                )
            }
            [source] if self.machine.is_avx512() => self.narrow_at_once(how, source, from, ty),
            _ => {
                let high =
                    if sources[0].bytes == 32 { self.block_of(sources[0], 1) } else { sources[0] };
                self.compute(pack, result, &[Arg::In(sources[0].sized(16)), Arg::In(high)])
            }
        }
    }

    /// Narrows one register with AVX-512's `vpmov` instructions, which can go to any smaller width
    /// in one step.
    fn narrow_at_once(&mut self, how: Narrowing, mut source: Reg, from: Ty, to: Ty) -> Reg {
        let [wrapping, signed, unsigned] = match (from.bits(), to.bits()) {
            (16, _) => [Vpmovwb, Vpmovswb, Vpmovuswb],
            (32, 8) => [Vpmovdb, Vpmovsdb, Vpmovusdb],
            (32, _) => [Vpmovdw, Vpmovsdw, Vpmovusdw],
            (_, 8) => [Vpmovqb, Vpmovsqb, Vpmovusqb],
            (_, 16) => [Vpmovqw, Vpmovsqw, Vpmovusqw],
            (_, _) => [Vpmovqd, Vpmovsqd, Vpmovusqd],
        };
        let mnemonic = match how {
            Narrowing::Wrap => wrapping,
            Narrowing::SaturateSigned => signed,
            // The instruction reads its operand as unsigned, so negative lanes are clamped to 0
            // first.
            Narrowing::SaturateUnsigned => {
                let max = by_width(from.bits(), [INVALID, Vpmaxsw, Vpmaxsd, Vpmaxsq]);
                let zeros = self.zeros(source.bytes);
                source = self.compute(max, (VECTOR, source.bytes), &[Arg::In(source), zeros]);
                unsigned
            }
        };
        self.compute(mnemonic, self.class(to), &[Arg::In(source)])
    }
}
