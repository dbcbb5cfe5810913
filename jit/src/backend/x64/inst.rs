//! Machine instructions, before their registers are known.

use iced_x86::Mnemonic;
use regalloc2::{Operand, PReg, RegClass, VReg};
use smallvec::SmallVec;

pub(super) const GENERAL: RegClass = RegClass::Int;
/// The class of vector registers, which also hold scalar floats.
pub(super) const VECTOR: RegClass = RegClass::Vector;
/// The class of AVX-512's mask registers. It borrows `regalloc2`'s class for floats, which is
/// otherwise unused.
pub(super) const MASK: RegClass = RegClass::Float;

const fn general(number: usize) -> PReg {
    PReg::new(number, GENERAL)
}

pub(super) const RAX: PReg = general(0);
pub(super) const RDX: PReg = general(2);
/// The registers that pass arguments, in order: `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
pub(super) const ARGUMENTS: [PReg; 6] =
    [general(7), general(6), RDX, general(1), general(8), general(9)];
/// The caller-saved registers other than the arguments and `rax`: `r10` and `r11`.
pub(super) const TEMPORARIES: [PReg; 2] = [general(10), general(11)];
/// The callee-saved registers that can be allocated: `rbx`, and `r12` to `r15`. `rbp` is kept as
/// the frame pointer, which lets `perf` walk the stack.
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

/// The base of a memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Base {
    Reg(VReg),
    /// The start of the function's stack buffers.
    Stack,
    /// The start of the function's constants.
    Constants,
}

/// A memory operand, at `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Memory {
    pub(super) base: Base,
    /// The index register and its scale.
    pub(super) index: Option<(Reg, u8)>,
    pub(super) displacement: i32,
    /// The number of bytes accessed, or 0 if only the address is wanted.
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
    /// A result and an input, in that order, that share a register: the instruction overwrites the
    /// input.
    InOut(Reg, VReg),
    /// Repeats the register of the instruction's first operand.
    Again,
    Memory(Memory),
    Immediate(i64),
    /// An AVX-512 write mask. With `true`, the lanes that it leaves out are zeroed.
    Mask(VReg, bool),
    /// An input or an output in a fixed register, which the instruction does not name.
    Implied(VReg, PReg, Access),
    /// An input that stays live until the instruction ends, so that it shares a register with no
    /// output.
    LateIn(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Read,
    Write,
}

impl Arg {
    /// Appends this argument's `regalloc2` operands to `operands`. `first` is the index at which
    /// the operands of the current instruction begin.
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
    /// Returns the opposite condition, and this condition's `jcc`, `setcc` and `cmovcc` mnemonics.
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

/// The kind of a machine instruction. All but `Plain` are pseudo-instructions, which layout
/// expands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Plain(Mnemonic),
    /// Defines the function's parameters, and takes no bytes.
    Parameters,
    /// Calls the function whose address is stored at an immediate offset from the first argument.
    Call,
    /// A gather. The operands are the vector, the memory, and a temporary for the mask, which the
    /// expansion fills.
    Gather(Mnemonic),
    /// A scatter, with the same operands as a gather.
    Scatter(Mnemonic),
    /// A load or a store of the first lanes of a vector, where the target has no masked move for
    /// them. The operands are the vector, the memory, the count and three temporaries. `whole` is
    /// the instruction that moves all `lanes` at once, if there is one.
    FirstLanes {
        access: Access,
        whole: Option<Mnemonic>,
        lanes: u32,
    },
    Jump,
    /// Goes to the block's first successor if the condition holds, and otherwise to its second.
    Branch(Condition),
    Return(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inst {
    pub(super) kind: Kind,
    pub(super) args: SmallVec<Arg, 4>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    pub(super) parameters: Vec<VReg>,
    /// The instructions, of which the last is a jump, a branch or a return.
    pub(super) insts: Vec<Inst>,
    pub(super) successors: SmallVec<regalloc2::Block, 2>,
    /// The values that the block's jump passes to its successor's parameters.
    pub(super) passed: Vec<VReg>,
    pub(super) is_cold: bool,
    /// The kind of loop that this block is the header of, if any.
    pub(super) starts: Option<LoopStart>,
}

/// The kind of loop that a header block starts, which decides whether it is aligned.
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
    /// The number of virtual registers.
    pub(super) vregs: usize,
    /// The constant pool, which is placed after the instructions.
    pub(super) constants: Vec<u8>,
    pub(super) stack_bytes: u32,
    /// The size of the widest vector register that the function uses. Moves and spills need be no
    /// wider.
    pub(super) vector_bytes: u32,
}
