//! Loads and stores.

use iced_x86::Mnemonic::{self, *};

use super::super::inst::{Access, Arg, Base, GENERAL, Kind, MASK, Memory, Reg, VECTOR};
use super::plan::adds_in_place;
use super::{Selector, by_width};
use crate::lir::{Inst, Op, Ty, Value};
use crate::scalar::Arith;

/// The instruction that moves `bytes` between memory and a vector register, if one does both ways.
fn vector_move(bytes: u32) -> Option<Mnemonic> {
    match bytes {
        1 | 2 => None,
        4 => Some(Vmovss),
        8 => Some(Vmovsd),
        _ => Some(Vmovups),
    }
}

fn masked_move(ty: Ty) -> Mnemonic {
    by_width(ty.bits(), [Vmovdqu8, Vmovdqu16, Vmovdqu32, Vmovdqu64])
}

impl Selector<'_> {
    /// The address of a load or a store, of which `bytes` are accessed.
    pub(super) fn memory(&mut self, inst: &Inst, bytes: u32) -> Memory {
        let address = inst.op.address().expect("it is a load or a store");
        let terms = &inst.operands[inst.operands.len() - address.operands()..];
        let (base, start) = match self.function[terms[0]].op {
            Op::StackAddress(offset) => (Base::Stack, offset as i32),
            _ => (Base::Reg(self.reg(terms[0]).vreg), 0),
        };
        let index = terms.get(1).map(|&index| (self.reg(index), address.scale));
        Memory { base, index, displacement: start + address.displacement, bytes }
    }

    pub(super) fn load(&mut self, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let memory = self.memory(inst, ty.bytes());
        match inst.op {
            Op::LoadFirst(_) if self.machine.has_masks(ty.bits()) => {
                let mask = self.first_lanes_mask(inst.operands[0], ty);
                let whole = Arg::Memory(Memory { bytes: result.1, ..memory });
                match self.machine.is_avx512() {
                    true => {
                        self.compute(masked_move(ty), result, &[whole, Arg::Mask(mask.vreg, true)])
                    }
                    false => self.compute(Vmaskmovps, result, &[Arg::In(mask), whole]),
                }
            }
            Op::LoadFirst(_) => {
                let loaded = self.new_reg(ty);
                self.first_lanes(Access::Read, Arg::Out(loaded), memory, inst.operands[0], ty);
                loaded
            }
            Op::Gather(_) => {
                let loaded = self.new_reg(ty);
                let mask = self.new_reg(ty.mask());
                let mnemonic = if ty.bits() == 32 { Vgatherdps } else { Vgatherdpd };
                self.push(
                    Kind::Gather(mnemonic),
                    &[Arg::EarlyOut(loaded), Arg::Memory(memory), Arg::EarlyOut(mask)],
                );
                loaded
            }
            _ if result.0 == GENERAL => self.compute(
                if ty.bytes() < 4 { Movzx } else { Mov },
                result,
                &[Arg::Memory(memory)],
            ),
            _ => self.load_vector(memory),
        }
    }

    /// Loads into the low bytes of a vector register.
    pub(super) fn load_vector(&mut self, memory: Memory) -> Reg {
        let result = (VECTOR, memory.bytes.max(16));
        // A broadcast serves for the small sizes, as it does not wait for the register's old value.
        let mnemonic = vector_move(memory.bytes).unwrap_or(if memory.bytes == 1 {
            Vpbroadcastb
        } else {
            Vpbroadcastw
        });
        self.compute(mnemonic, result, &[Arg::Memory(memory)])
    }

    pub(super) fn store(&mut self, store: Value) {
        let inst = &self.function[store];
        let ty = inst.ty;
        if let Some(&[old, addend]) =
            adds_in_place(self.function, inst).and_then(|sum| self.absorb(sum, Arith::Add))
            && let Some(memory) = self.absorb_load(old, ty.bytes())
        {
            let addend =
                self.immediate(addend).map_or_else(|| Arg::In(self.reg(addend)), Arg::Immediate);
            return self.write(Add, &[Arg::Memory(memory), addend]);
        }
        let value = self.reg(inst.operands[0]);
        let memory = self.memory(inst, ty.bytes());
        let whole = Arg::Memory(Memory { bytes: value.bytes, ..memory });
        match inst.op {
            Op::StoreFirst(_) if self.machine.has_masks(ty.bits()) => {
                let mask = self.first_lanes_mask(inst.operands[1], ty);
                match self.machine.is_avx512() {
                    true => self.write(
                        masked_move(ty),
                        &[whole, Arg::In(value), Arg::Mask(mask.vreg, false)],
                    ),
                    false => self.write(Vmaskmovps, &[whole, Arg::In(mask), Arg::In(value)]),
                }
            }
            Op::StoreFirst(_) => {
                self.first_lanes(Access::Write, Arg::In(value), memory, inst.operands[1], ty)
            }
            Op::StoreLanes(_, lanes) => {
                let mask = self.mask_constant(lanes);
                self.write(masked_move(ty), &[whole, Arg::In(value), Arg::Mask(mask.vreg, false)]);
            }
            Op::Scatter(_) => {
                let mnemonic = if ty.bits() == 32 { Vscatterdps } else { Vscatterdpd };
                let mask = self.temporary(MASK, 8);
                self.push(Kind::Scatter(mnemonic), &[Arg::In(value), whole, Arg::EarlyOut(mask)]);
            }
            _ if value.vreg.class() == GENERAL => {
                self.write(Mov, &[Arg::Memory(memory), Arg::In(value.sized(ty.bytes()))])
            }
            _ => match vector_move(ty.bytes()) {
                Some(mnemonic) => self.write(mnemonic, &[Arg::Memory(memory), Arg::In(value)]),
                None => {
                    let mnemonic = if ty.bytes() == 1 { Vpextrb } else { Vpextrw };
                    self.write(mnemonic, &[Arg::Memory(memory), Arg::In(value), Arg::Immediate(0)]);
                }
            },
        }
    }

    /// Stores a profiler token in the thread's slot, whose address is `slot`.
    pub(super) fn token(&mut self, slot: Value, token: u32) {
        let slot = Memory::at(Base::Reg(self.reg(slot).vreg), 0, 4);
        self.write(Mov, &[Arg::Memory(slot), Arg::Immediate(token.into())]);
    }

    /// A mask of the first `count` lanes of a `ty`.
    fn first_lanes_mask(&mut self, count: Value, ty: Ty) -> Reg {
        let count = self.reg(count);
        if self.machine.is_avx512() {
            let ones = self.compute_once(Mov, (GENERAL, 8), &[Arg::Immediate(-1)]);
            let bits = self.compute_once(Bzhi, (GENERAL, 8), &[Arg::In(ones), Arg::In(count)]);
            return self.compute_once(Kmovq, (MASK, 8), &[Arg::In(bits)]);
        }
        let result = self.class(ty);
        let per_lane = ty.bits() / 32;
        let count = self.compute_once(Vmovd, (VECTOR, 16), &[Arg::In(count.sized(4))]);
        let counts = self.compute_once(Vpbroadcastd, result, &[Arg::In(count)]);
        let places =
            Ty::int(32, 0).bytes_of((0..result.1 / 4).map(|place| (place / per_lane).into()));
        let places = self.constant_operand(places, result.1);
        self.compute_once(Vpcmpgtd, result, &[Arg::In(counts), places])
    }

    /// Emits a load or a store of the first `count` lanes, for a lane width that has no masked
    /// move.
    fn first_lanes(&mut self, access: Access, vector: Arg, memory: Memory, count: Value, ty: Ty) {
        let count = self.input(count);
        let [start, place, element] =
            [8, 8, ty.bits() / 8].map(|bytes| Arg::EarlyOut(self.temporary(GENERAL, bytes)));
        let kind = Kind::FirstLanes { access, whole: vector_move(ty.bytes()), lanes: ty.lanes };
        self.push(kind, &[vector, Arg::Memory(memory), count, start, place, element]);
    }
}
