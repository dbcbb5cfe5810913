//! Values as operands: in a register, in memory, or as an immediate.

use iced_x86::Mnemonic::*;

use super::super::inst::{Arg, Base, GENERAL, Inst, Kind, MASK, Memory, Reg, VECTOR};
use super::Selector;
use crate::lir::{self, Op, Value};
use crate::scalar::{Arith, Scalar};

impl<'a> Selector<'a> {
    /// Returns a register that holds `value`. A constant or a deferred value is computed now.
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        let source = self.plan.source(value);
        let (class, bytes) = self.class(self.function[value].ty);
        let vreg = match self.vregs[source.index()] {
            Some(vreg) => vreg,
            None if class == VECTOR
                && let Some(image) = self.image(value, bytes) =>
            {
                self.constant_reg(image).vreg
            }
            None => self.select(source).vreg,
        };
        if class == VECTOR {
            self.code.vector_bytes = self.code.vector_bytes.max(bytes);
        }
        Reg { vreg, bytes }
    }

    pub(super) fn input(&mut self, value: Value) -> Arg {
        Arg::In(self.reg(value))
    }

    /// Returns `value` as an operand for a position that accepts a register or memory.
    pub(super) fn reg_or_memory(&mut self, value: Value) -> Arg {
        let ty = self.function[value].ty;
        let (class, bytes) = self.class(ty);
        self.sized_reg_or_memory(
            value,
            bytes,
            if class == VECTOR && !ty.is_vector() { ty.bytes() } else { bytes },
        )
    }

    /// Like [`reg_or_memory`](Self::reg_or_memory), for a position that takes a register of
    /// `reg_bytes` or memory of `memory_bytes`.
    pub(super) fn sized_reg_or_memory(
        &mut self,
        value: Value,
        reg_bytes: u32,
        memory_bytes: u32,
    ) -> Arg {
        let (class, _) = self.class(self.function[value].ty);
        if class == VECTOR
            && let Some(image) = self.image(value, reg_bytes)
        {
            return self.constant_operand(image, memory_bytes);
        }
        if let Some(memory) = self.absorb_load(value, memory_bytes) {
            return Arg::Memory(memory);
        }
        // A value from outside this loop may have been spilled, so the instruction may read it from
        // its spill slot.
        let own_loop = self.function[self.block].preheader;
        let is_older = self.vregs[self.plan.source(value).index()].is_some()
            && self.plan.loop_of(value) != own_loop;
        let reg = self.reg(value).sized(reg_bytes);
        if is_older && class != MASK { Arg::InAnywhere(reg) } else { Arg::In(reg) }
    }

    /// Ranks how much `value` gains from being the operand that may be memory. A deferred load
    /// gains most, then a constant, then a value from outside the loop.
    fn memory_preference(&self, value: Value) -> u32 {
        match self.function[self.plan.source(value)].op {
            Op::Load(_) if self.plan.is_deferred(value) => 3,
            Op::Const(_) | Op::Lanes(_) => 2,
            _ => u32::from(self.plan.loop_of(value) != self.function[self.block].preheader),
        }
    }

    /// The operands of a commutative operation, with the one that is better off in memory last.
    pub(super) fn commuted(&self, a: Value, b: Value) -> (Value, Value) {
        if self.memory_preference(a) > self.memory_preference(b) { (b, a) } else { (a, b) }
    }

    /// The instruction that defines `value`, if it has been deferred to this user.
    pub(super) fn deferred(&self, value: Value) -> Option<&'a lir::Inst> {
        self.plan.is_deferred(value).then(|| &self.function[self.plan.source(value)])
    }

    /// The operands of `value`, if it is the operation `wanted` and has been deferred to this user,
    /// which can then fold it in.
    pub(super) fn absorb(&self, value: Value, wanted: Arith) -> Option<&'a [Value]> {
        let inst = self.deferred(value).filter(|inst| inst.ty == self.function[value].ty)?;
        matches!(inst.op, Op::Arith { op, .. } if op == wanted).then_some(&inst.operands)
    }

    /// The memory that `value` is loaded from, if this user may read `bytes` of it instead.
    pub(super) fn absorb_load(&mut self, value: Value, bytes: u32) -> Option<Memory> {
        let inst = self
            .deferred(value)
            .filter(|inst| matches!(inst.op, Op::Load(_)) && inst.ty.bytes() >= bytes)?;
        (self.function[value].ty.bytes() <= bytes).then(|| self.memory(inst, bytes))
    }

    /// The integer `value` with its sign extended, if it is a constant.
    fn integer(&self, value: Value) -> Option<i64> {
        let word = self.function.constant(self.plan.source(value))?;
        Some(Scalar::from_int(self.function[value].ty.lane, word.into()).word as i64)
    }

    /// The integer `value`, if it is a constant that an instruction can hold.
    pub(super) fn immediate(&self, value: Value) -> Option<i64> {
        self.integer(value).filter(|&number| i32::try_from(number).is_ok())
    }

    pub(super) fn is_zero(&self, value: Value) -> bool {
        self.function.constant(self.plan.source(value)) == Some(0)
    }

    /// Puts an integer constant, a constant mask or a stack address in a register. Constants in
    /// vector registers come from [`constant_reg`](Self::constant_reg) instead.
    pub(super) fn make_constant(&mut self, value: Value) -> Reg {
        let inst = &self.function[value];
        match inst.op {
            Op::StackAddress(offset) => self.compute(
                Lea,
                (GENERAL, 8),
                &[Arg::Memory(Memory::at(Base::Stack, offset as i32, 0))],
            ),
            Op::Const(word) if inst.ty.is_mask => {
                self.mask_constant(if word == 0 { 0 } else { u64::MAX })
            }
            _ => self.number(self.integer(value).unwrap_or(0)),
        }
    }

    /// Puts `number` in a general register. This leaves the flags alone, so it may come between a
    /// comparison and its use.
    pub(super) fn number(&mut self, number: i64) -> Reg {
        let bytes = if u32::try_from(number).is_ok() { 4 } else { 8 };
        self.compute(Mov, (GENERAL, bytes), &[Arg::Immediate(number)]).sized(8)
    }

    /// Returns a mask register whose bits are `lanes`.
    pub(super) fn mask_constant(&mut self, lanes: u64) -> Reg {
        let memory = self.constant_memory(lanes.to_le_bytes().into(), 8);
        self.compute_once(Kmovq, (MASK, 8), &[Arg::Memory(memory)])
    }

    /// The first `bytes` of the register that holds `value`, if it is a constant.
    fn image(&self, value: Value, bytes: u32) -> Option<Vec<u8>> {
        let inst = &self.function[self.plan.source(value)];
        let mut image = match &inst.op {
            Op::Const(word) => {
                inst.ty.bytes_of(std::iter::repeat_n(*word, (8 * bytes / inst.ty.bits()) as usize))
            }
            Op::Lanes(words) => inst.ty.bytes_of(words.iter().copied()),
            _ => return None,
        };
        image.resize(bytes as usize, 0);
        Some(image)
    }

    /// Adds `image` to the constant pool unless it is there, and returns an operand that reads
    /// `bytes` of it.
    pub(super) fn constant_memory(&mut self, image: Vec<u8>, bytes: u32) -> Memory {
        let constants = &mut self.code.constants;
        let offset = *self.constant_offsets.entry(image).or_insert_with_key(|image| {
            constants.resize(constants.len().next_multiple_of(image.len()), 0);
            constants.extend(image);
            (constants.len() - image.len()) as i32
        });
        Memory::at(Base::Constants, offset, bytes)
    }

    /// The instruction that puts `image` in a new register.
    fn load_constant(&mut self, image: Vec<u8>) -> (Reg, Inst) {
        let reg = self.temporary(VECTOR, image.len() as u32);
        let (mnemonic, args) = match image.iter().all(|&byte| byte == 0) {
            true => (Vxorps, vec![Arg::Out(reg.sized(16)), Arg::Again, Arg::Again]),
            false => {
                (Vmovaps, vec![Arg::Out(reg), Arg::Memory(self.constant_memory(image, reg.bytes))])
            }
        };
        (reg, Inst { kind: Kind::Plain(mnemonic), args: args.into() })
    }

    /// Returns the register that the current hot loop keeps `image` in, and loads it in the
    /// preheader on first use. Returns `None` outside a hot loop, or if the loop has no register to
    /// spare.
    fn loop_constant(&mut self, image: &[u8]) -> Option<Reg> {
        let preheader = self.hot_loop()?;
        let bytes = image.len() as u32;
        let offset = self.constant_memory(image.to_vec(), bytes).displacement;
        let held = self.loop_constants.entry(preheader).or_default();
        if let Some(&(_, vreg)) = held.iter().find(|&&(own, _)| own == offset) {
            return Some(Reg { vreg, bytes });
        }
        // Constants may take only some of the registers. The rest are left for computed values.
        if held.len() as u32 >= self.machine.target.registers() * 5 / 8 - 3 {
            return None;
        }
        let (reg, load) = self.load_constant(image.to_vec());
        self.loop_constants.entry(preheader).or_default().push((offset, reg.vreg));
        let insts = &mut self.code.blocks[self.plan.rank(preheader)].insts;
        insts.insert(insts.len() - 1, load);
        Some(reg)
    }

    /// Returns a vector register that holds the bytes `image`.
    pub(super) fn constant_reg(&mut self, image: Vec<u8>) -> Reg {
        self.loop_constant(&image).unwrap_or_else(|| {
            let (reg, load) = self.load_constant(image);
            self.current().insts.push(load);
            reg
        })
    }

    /// Returns `image` as an operand for a position that accepts a register or `memory_bytes` of
    /// memory.
    pub(super) fn constant_operand(&mut self, image: Vec<u8>, memory_bytes: u32) -> Arg {
        match self.loop_constant(&image) {
            Some(reg) => Arg::InAnywhere(reg),
            None => Arg::Memory(self.constant_memory(image, memory_bytes)),
        }
    }

    /// Returns a register or memory operand of `bytes` that repeats `pattern`.
    pub(super) fn repeated(&mut self, pattern: &[u8], bytes: u32) -> Arg {
        self.constant_operand(pattern.repeat(bytes as usize / pattern.len()), bytes)
    }

    pub(super) fn zeros(&mut self, bytes: u32) -> Arg {
        Arg::In(self.constant_reg(vec![0; bytes as usize]))
    }
}
