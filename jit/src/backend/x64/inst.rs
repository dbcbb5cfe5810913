//! Machine instructions, before their registers are known.

use iced_x86::Mnemonic;
use regalloc2::{Operand, PReg, RegClass, VReg};
use smallvec::SmallVec;

pub(super) const GENERAL: RegClass = RegClass::Int;
/// Scalar floats live in these too, which leaves `regalloc2`'s class for floats to AVX-512's masks.
pub(super) const VECTOR: RegClass = RegClass::Vector;
pub(super) const MASK: RegClass = RegClass::Float;

const fn general(number: usize) -> PReg {
    PReg::new(number, GENERAL)
}

pub(super) const RAX: PReg = general(0);
pub(super) const RDX: PReg = general(2);
/// In the order that words are passed: `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
pub(super) const ARGUMENTS: [PReg; 6] =
    [general(7), general(6), RDX, general(1), general(8), general(9)];
/// The other registers that a call may change: `r10` and `r11`, beside `rax`.
pub(super) const TEMPORARIES: [PReg; 2] = [general(10), general(11)];
/// `rbx`, and `r12` to `r15`. `rbp` is the frame pointer, which lets `perf` walk the stack.
pub(super) const CALLEE_SAVED: [PReg; 5] =
    [general(3), general(12), general(13), general(14), general(15)];

/// The low `bytes` of a virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Reg {
    pub(super) vreg: VReg,
    pub(super) bytes: u32,
}

impl Reg {
    pub(super) fn sized(self, bytes: u32) -> Self {
        Self { bytes, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Base {
    Reg(VReg),
    /// The start of the function's stack buffers.
    Stack,
    /// The start of the function's constants.
    Constants,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    pub(super) base: Base,
    /// With its scale.
    pub(super) index: Option<(Reg, u8)>,
    pub(super) displacement: i32,
    /// How many are accessed, or 0 if only the address is wanted.
    pub(super) bytes: u32,
}

impl Memory {
    pub(super) fn at(base: Base, displacement: i32, bytes: u32) -> Self {
        Self { base, index: None, displacement, bytes }
    }
}

/// An operand, in the order of Intel's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Arg {
    In(Reg),
    /// An input that is read from its spill slot if it is not in a register.
    InAnywhere(Reg),
    Out(Reg),
    /// An output or a temporary that shares its register with no input.
    EarlyOut(Reg),
    /// The instruction overwrites its input, which is the second, with its result.
    InOut(Reg, VReg),
    /// The first operand again.
    Again,
    Memory(Memory),
    Immediate(i64),
    /// The lanes to write. With `true`, the others are cleared.
    Mask(VReg, bool),
    /// An operand that the instruction does not name: a late input or an output in a fixed register.
    Implied(VReg, PReg, Access),
    /// An input that must outlive the instruction's outputs.
    LateIn(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Read,
    Write,
}

impl Arg {
    /// Appends what the register allocator must know. `first` is where the instruction's own begin.
    pub(super) fn add_operands(self, operands: &mut Vec<Operand>, first: usize) {
        match self {
            Self::In(Reg { vreg, .. }) | Self::Mask(vreg, _) => {
                operands.push(Operand::reg_use(vreg))
            }
            Self::LateIn(reg) => operands.push(Operand::reg_use_at_end(reg.vreg)),
            Self::InAnywhere(reg) => operands.push(Operand::any_use(reg.vreg)),
            Self::Out(reg) => operands.push(Operand::reg_def(reg.vreg)),
            Self::EarlyOut(reg) => operands.push(Operand::reg_def_at_start(reg.vreg)),
            Self::InOut(reg, input) => {
                let place = operands.len() - first + 1;
                operands.extend([Operand::reg_reuse_def(reg.vreg, place), Operand::reg_use(input)]);
            }
            Self::Memory(Memory { base, index, .. }) => {
                let base = if let Base::Reg(base) = base { Some(base) } else { None };
                operands.extend(
                    base.into_iter()
                        .chain(index.map(|(index, _)| index.vreg))
                        .map(Operand::reg_use),
                );
            }
            Self::Implied(vreg, fixed, Access::Read) => {
                operands.push(Operand::reg_fixed_use(vreg, fixed))
            }
            Self::Implied(vreg, fixed, Access::Write) => {
                operands.push(Operand::reg_fixed_def(vreg, fixed))
            }
            Self::Again | Self::Immediate(_) => {}
        }
    }
}

/// What the flags say after a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
    Below,
    AboveOrEqual,
    BelowOrEqual,
    Above,
}

impl Condition {
    /// Its opposite, and the instructions that jump, set a byte and move if it holds.
    fn row(self) -> (Self, [Mnemonic; 3]) {
        use Mnemonic::*;
        match self {
            Self::Equal => (Self::NotEqual, [Je, Sete, Cmove]),
            Self::NotEqual => (Self::Equal, [Jne, Setne, Cmovne]),
            Self::Less => (Self::GreaterOrEqual, [Jl, Setl, Cmovl]),
            Self::GreaterOrEqual => (Self::Less, [Jge, Setge, Cmovge]),
            Self::LessOrEqual => (Self::Greater, [Jle, Setle, Cmovle]),
            Self::Greater => (Self::LessOrEqual, [Jg, Setg, Cmovg]),
            Self::Below => (Self::AboveOrEqual, [Jb, Setb, Cmovb]),
            Self::AboveOrEqual => (Self::Below, [Jae, Setae, Cmovae]),
            Self::BelowOrEqual => (Self::Above, [Jbe, Setbe, Cmovbe]),
            Self::Above => (Self::BelowOrEqual, [Ja, Seta, Cmova]),
        }
    }

    pub(super) fn opposite(self) -> Self {
        self.row().0
    }

    pub(super) fn jump(self) -> Mnemonic {
        self.row().1[0]
    }

    pub(super) fn set(self) -> Mnemonic {
        self.row().1[1]
    }

    pub(super) fn conditional_move(self) -> Mnemonic {
        self.row().1[2]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Plain(Mnemonic),
    /// Defines the function's parameters, and takes no bytes.
    Parameters,
    Call,
    /// The operands are the vector, the memory and a temporary for the mask, which this sets.
    Gather(Mnemonic),
    Scatter(Mnemonic),
    /// A load or a store of the first lanes of a vector, where there is no mask for them. The operands
    /// are the vector, the memory, the count and three temporaries.
    FirstLanes {
        access: Access,
        whole: Option<Mnemonic>,
        lanes: u32,
    },
    Jump,
    /// To the block's first successor if the condition holds.
    Branch(Condition),
    Return(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inst {
    pub(super) kind: Kind,
    pub(super) args: SmallVec<[Arg; 4]>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    pub(super) parameters: Vec<VReg>,
    /// The last one leaves the block.
    pub(super) insts: Vec<Inst>,
    pub(super) successors: SmallVec<[regalloc2::Block; 2]>,
    /// What a jump passes.
    pub(super) passed: Vec<VReg>,
    pub(super) is_cold: bool,
    pub(super) starts: Option<LoopStart>,
}

/// The kind of loop that a block is the first of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LoopStart {
    /// An innermost loop that is not cold.
    Hot,
    Other,
}

/// A function whose instructions have been chosen.
#[derive(Debug, Default)]
pub(super) struct Code {
    pub(super) blocks: Vec<Block>,
    pub(super) vregs: usize,
    pub(super) constants: Vec<u8>,
    pub(super) stack_bytes: u32,
    /// The widest vector that it uses. Moves and spills need be no wider.
    pub(super) vector_bytes: u32,
}
