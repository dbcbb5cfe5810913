//! Lays out a function whose registers are known: its stack frame, its blocks and its moves.
//!
//! From `rsp` upwards, the frame holds a bounce buffer for short loads and stores, the spill slots,
//! and the function's own stack buffers.

use iced_x86::Mnemonic::{self, *};
use iced_x86::{MemoryOperand, Register};
use regalloc2::{Allocation, Block, Edit, Function, InstOrEdit, PReg};

use super::allocate::{Allocations, SPILL_SLOT_BYTES};
use super::assembler::{Assembler, Label, Mask, Operand};
use super::inst::{
    Access, Arg, Base, CALLEE_SAVED, Code, GENERAL, Inst, Kind, LoopStart, MASK, Memory,
};
use crate::target::Machine;

/// The size of a cache line. The frame, the constants and hot loops all start on one, so a loop's
/// speed does not depend on the length of the code before it, which profiling changes.
const CACHE_LINE: usize = 64;
/// The size of the bounce buffer, which holds one vector during a partial load or store.
const BOUNCE_BYTES: usize = CACHE_LINE;
const PAGE: usize = 4096;

pub(super) struct LaidOut {
    /// The instructions, followed by the constants.
    pub(super) bytes: Vec<u8>,
    /// The length of the instructions alone.
    pub(super) code_bytes: usize,
    pub(super) stack_bytes: u32,
}

struct Layout<'a> {
    assembler: Assembler,
    code: &'a Code,
    allocations: &'a Allocations<'a>,
    labels: Vec<Label>,
    /// The offset from `rsp` of the function's stack buffers.
    buffers_offset: usize,
}

pub(super) fn run(
    code: &Code,
    allocations: &Allocations<'_>,
    machine: Machine,
) -> Result<LaidOut, String> {
    let mut assembler = Assembler::new(machine);
    let labels = code.blocks.iter().map(|_| assembler.new_label()).collect();
    let buffers_offset = (BOUNCE_BYTES + allocations.output.num_spillslots * SPILL_SLOT_BYTES)
        .next_multiple_of(CACHE_LINE);
    let stack_bytes = buffers_offset + code.stack_bytes as usize;
    let mut layout = Layout { assembler, code, allocations, labels, buffers_offset };

    layout.prologue(stack_bytes);
    let mut order = Vec::from_iter(
        (0..code.blocks.len()).map(Block::new).filter(|&block| layout.jump_target(block) == block),
    );
    order.sort_by_key(|block| code.blocks[block.index()].is_cold);
    for (place, &block) in order.iter().enumerate() {
        layout.block(block, order.get(place + 1).copied());
    }
    let (bytes, code_bytes) = layout.assembler.finish(&code.constants, CACHE_LINE)?;
    Ok(LaidOut { bytes, code_bytes, stack_bytes: stack_bytes as u32 })
}

/// The low `bytes` of a physical register.
fn register(physical: PReg, bytes: u32) -> Register {
    let number = physical.hw_enc() as u32;
    match (physical.class(), bytes) {
        (GENERAL, 1) if number >= 4 => Register::SPL + (number - 4),
        (GENERAL, 1) => Register::AL + number,
        (GENERAL, 2) => Register::AX + number,
        (GENERAL, 4) => Register::EAX + number,
        (GENERAL, _) => Register::RAX + number,
        (MASK, _) => Register::K0 + number,
        (_, 64) => Register::ZMM0 + number,
        (_, 32) => Register::YMM0 + number,
        _ => Register::XMM0 + number,
    }
}

fn reg(register: Register) -> Operand {
    Operand::Register(register)
}

fn on_stack(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RSP, offset as i64)
}

fn spill_slot(allocation: Allocation) -> MemoryOperand {
    on_stack(BOUNCE_BYTES + allocation.index() * SPILL_SLOT_BYTES)
}

impl Layout<'_> {
    fn write(&mut self, mnemonic: Mnemonic, operands: &[Operand]) {
        self.assembler.write(mnemonic, operands);
    }

    fn prologue(&mut self, stack_bytes: usize) {
        let [stack, frame] = [Register::RSP, Register::RBP].map(reg);
        self.write(Push, &[frame]);
        self.write(Mov, &[frame, stack]);
        CALLEE_SAVED.into_iter().for_each(|saved| self.write(Push, &[reg(register(saved, 8))]));
        // Touching each page in turn keeps a large frame from stepping over the stack's guard page.
        for _ in 0..(stack_bytes + CACHE_LINE) / PAGE {
            self.write(Sub, &[stack, Operand::Immediate(PAGE as i64)]);
            self.write(Mov, &[Operand::Memory(on_stack(0), 8), stack]);
        }
        let rest = stack_bytes.saturating_sub((stack_bytes + CACHE_LINE) / PAGE * PAGE);
        self.write(Sub, &[stack, Operand::Immediate(rest as i64)]);
        self.write(And, &[stack, Operand::Immediate(-(CACHE_LINE as i64))]);
    }

    fn epilogue(&mut self, status: u32) {
        let saved = MemoryOperand::with_base_displ(Register::RBP, -8 * CALLEE_SAVED.len() as i64);
        self.write(Mov, &[reg(Register::EAX), Operand::Immediate(status.into())]);
        self.write(Lea, &[reg(Register::RSP), Operand::Memory(saved, 0)]);
        CALLEE_SAVED
            .into_iter()
            .rev()
            .for_each(|saved| self.write(Pop, &[reg(register(saved, 8))]));
        self.write(Pop, &[reg(Register::RBP)]);
        // Code without AVX is slow while the upper halves of the registers are in use.
        self.write(Vzeroupper, &[]);
        self.write(Ret, &[]);
    }

    /// Returns the block that a jump to `block` ends up in, skipping blocks that do nothing but
    /// jump.
    fn jump_target(&self, mut block: Block) -> Block {
        let Allocations { function, output } = self.allocations;
        while let own = &self.code.blocks[block.index()]
            && let [next] = own.successors[..]
            && output.block_insts_and_edits(function, block).nth(1).is_none()
            && own.starts.is_none()
        {
            block = next;
        }
        block
    }

    /// Emits `block`. `following` is the block that comes next in memory, which needs no jump to
    /// reach.
    fn block(&mut self, block: Block, following: Option<Block>) {
        let own = &self.code.blocks[block.index()];
        let Allocations { function, output } = self.allocations;
        match own.starts {
            Some(LoopStart::Hot) => self.assembler.align(CACHE_LINE),
            Some(LoopStart::Other) => self.assembler.start_outer_loop(),
            None => {}
        }
        self.assembler.bind(self.labels[block.index()]);
        let first = function.block_insns(block).first().index();
        for step in output.block_insts_and_edits(function, block) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => self.copy(from, to),
                InstOrEdit::Inst(number) => match &own.insts[number.index() - first] {
                    Inst { kind: Kind::Jump, .. } => self.go_to(own.successors[0], following),
                    Inst { kind: Kind::Branch(condition), .. } => {
                        let [then, otherwise] =
                            [0, 1].map(|side| self.jump_target(own.successors[side]));
                        let (condition, taken, other) = match Some(then) == following {
                            true => (condition.opposite(), otherwise, then),
                            false => (*condition, then, otherwise),
                        };
                        self.assembler.jump(condition.jump(), self.labels[taken.index()]);
                        self.go_to(other, following);
                    }
                    inst => self.inst(inst, output.inst_allocs(number)),
                },
            }
        }
    }

    fn go_to(&mut self, block: Block, following: Option<Block>) {
        let block = self.jump_target(block);
        if Some(block) != following {
            self.assembler.jump(Jmp, self.labels[block.index()]);
        }
    }

    /// Emits a move, a spill or a reload. At least one side is a register.
    fn copy(&mut self, from: Allocation, to: Allocation) {
        let (mnemonic, bytes) = match from.as_reg().or(to.as_reg()).map(PReg::class) {
            Some(GENERAL) => (Mov, 8),
            Some(MASK) => (Kmovq, 8),
            _ => (Vmovaps, self.code.vector_bytes),
        };
        let operands = [to, from].map(|side| match side.as_reg() {
            Some(physical) => reg(register(physical, bytes)),
            None => Operand::Memory(spill_slot(side), bytes),
        });
        self.write(mnemonic, &operands);
    }

    /// The instruction's named operands and its mask, given the allocations of its `args` in order.
    fn operands(&self, args: &[Arg], allocations: &[Allocation]) -> (Vec<Operand>, Mask) {
        let mut operands = Vec::with_capacity(args.len());
        let mut mask = None;
        let mut allocations = allocations.iter().copied();
        let mut next = |bytes: u32| {
            let allocation = allocations.next().expect("each operand has an allocation");
            allocation.as_reg().map(|physical| register(physical, bytes)).ok_or(allocation)
        };
        for &arg in args {
            operands.push(match arg {
                Arg::In(own)
                | Arg::LateIn(own)
                | Arg::InAnywhere(own)
                | Arg::Out(own)
                | Arg::EarlyOut(own) => {
                    let like = register(PReg::new(0, own.vreg.class()), own.bytes);
                    next(own.bytes)
                        .map_or_else(|spilled| Operand::Spilled(spill_slot(spilled), like), reg)
                }
                Arg::InOut(own, _) => reg(next(own.bytes).and(next(own.bytes)).unwrap_or_default()),
                Arg::Again => operands[0],
                Arg::Immediate(value) => Operand::Immediate(value),
                Arg::Memory(Memory { base, index, displacement, bytes }) => {
                    let (base, start) = match base {
                        Base::Reg(_) => (next(8).unwrap_or_default(), 0),
                        Base::Stack => (Register::RSP, self.buffers_offset as i64),
                        Base::Constants => (Register::RIP, 0),
                    };
                    let mut memory =
                        MemoryOperand::with_base_displ(base, start + i64::from(displacement));
                    if let Some((index, scale)) = index {
                        (memory.index, memory.scale) =
                            (next(index.bytes).unwrap_or_default(), scale.into());
                    }
                    Operand::Memory(memory, bytes)
                }
                Arg::Mask(_, clears) => {
                    mask = next(8).ok().map(|register| (register, clears));
                    continue;
                }
                Arg::Implied(..) => {
                    let _ = next(8);
                    continue;
                }
            });
        }
        (operands, mask)
    }

    fn inst(&mut self, inst: &Inst, allocations: &[Allocation]) {
        let (operands, mask) = self.operands(&inst.args, allocations);
        match (inst.kind, &operands[..]) {
            (Kind::Plain(mnemonic), _) => self.assembler.write_masked(mnemonic, &operands, mask),
            (Kind::Parameters, _) => {}
            (Kind::Return(status), _) => self.epilogue(status),
            (Kind::Call, &[Operand::Immediate(field)]) => {
                self.write(Vzeroupper, &[]);
                self.write(
                    Call,
                    &[Operand::Memory(MemoryOperand::with_base_displ(Register::RDI, field), 8)],
                );
            }
            (Kind::Gather(mnemonic), &[vector, memory, lanes]) => {
                // Clearing the destination ends the wait for whatever was last in it.
                self.write(Vxorps, &[vector; 3]);
                self.for_all_lanes(mnemonic, [vector, memory], lanes);
            }
            (Kind::Scatter(mnemonic), &[vector, memory, lanes]) => {
                self.for_all_lanes(mnemonic, [memory, vector], lanes)
            }
            (Kind::FirstLanes { access, whole, lanes }, operands) => {
                self.first_lanes(access, whole, lanes, operands)
            }
            (kind, _) => unreachable!("{kind:?} cannot take {operands:?}"),
        }
    }

    /// Emits a gather or a scatter of all lanes. The instruction clears its mask, `lanes`, as it
    /// goes, so the mask is set to all ones each time.
    fn for_all_lanes(&mut self, mnemonic: Mnemonic, [first, second]: [Operand; 2], lanes: Operand) {
        if let Operand::Register(mask) = lanes
            && mask.is_k()
        {
            self.write(Kxnorw, &[lanes, reg(Register::K0), reg(Register::K0)]);
            self.assembler.write_masked(mnemonic, &[first, second], Some((mask, false)));
        } else {
            self.write(Vpcmpeqd, &[lanes; 3]);
            self.write(mnemonic, &[first, second, lanes]);
        }
    }

    /// Expands [`Kind::FirstLanes`]. If all `lanes` are wanted, the instruction `whole` moves them.
    /// Otherwise a loop copies them one at a time through the bounce buffer.
    fn first_lanes(
        &mut self,
        access: Access,
        whole: Option<Mnemonic>,
        lanes: u32,
        operands: &[Operand],
    ) {
        use Operand::{Immediate, Memory, Register as Reg};
        let &[Reg(vector), Memory(memory, bytes), count, Reg(start), Reg(place), element] =
            operands
        else {
            unreachable!("a short access cannot take {operands:?}")
        };
        let [short, next, copied, done] = [(); 4].map(|()| self.assembler.new_label());
        let in_order = |own: Operand, memory: Operand| {
            if access == Access::Read { [own, memory] } else { [memory, own] }
        };
        if let Some(whole) = whole {
            self.write(Cmp, &[count, Immediate(lanes.into())]);
            self.assembler.jump(Jb, short);
            self.write(whole, &in_order(Reg(vector), Memory(memory, bytes)));
            self.assembler.jump(Jmp, done);
        }
        self.assembler.bind(short);
        let bounce = in_order(Reg(vector), Memory(on_stack(0), vector.size() as u32));
        let lane_bytes = bytes / lanes;
        if access == Access::Write {
            self.write(Vmovaps, &bounce);
        }
        self.write(Lea, &[Reg(start), Memory(memory, 0)]);
        self.write(Mov, &[Reg(place), count]);
        self.assembler.bind(next);
        self.write(Sub, &[Reg(place), Immediate(1)]);
        self.assembler.jump(Jb, copied);
        let [staged, real] = [Register::RSP, start].map(|base| {
            Memory(MemoryOperand::with_base_index_scale(base, place, lane_bytes), lane_bytes)
        });
        let [to, from] = in_order(staged, real);
        self.write(Mov, &[element, from]);
        self.write(Mov, &[to, element]);
        self.assembler.jump(Jmp, next);
        self.assembler.bind(copied);
        if access == Access::Read {
            self.write(Vmovaps, &bounce);
        }
        self.assembler.bind(done);
    }
}
