//! From a mnemonic and its operands to bytes.
//!
//! `iced-x86` has a code for each form of each instruction. The assembler picks the shortest form
//! that takes the operands, among the forms that the target supports. So it can never emit an
//! instruction that the target lacks.

use std::sync::LazyLock;

use iced_x86::{
    Code, CpuidFeature, Encoder, EncodingKind, Instruction, MemoryOperand, Mnemonic,
    OpCodeOperandKind as Takes, OpKind, Register,
};

use crate::target::Machine;

/// The forms of each mnemonic in 64-bit mode, the shortest first.
pub(super) static FORMS: LazyLock<Vec<Vec<Code>>> = LazyLock::new(|| {
    let mut forms = vec![Vec::new(); Mnemonic::values().len()];
    for code in Code::values().filter(|code| code.op_code().mode64()) {
        forms[code.mnemonic() as usize].push(code);
    }
    let size = |code: &Code| {
        let immediate = |kind: &Takes| match kind {
            Takes::imm64 => 8,
            Takes::imm32 | Takes::imm32sex64 => 4,
            Takes::imm16 => 2,
            _ => 0,
        };
        // Forms with 16-bit operands go last. They need a prefix, and for `ret` no operand tells
        // the 16-bit form from the 64-bit one.
        (
            code.op_code().operand_size() == 16,
            code.encoding() == EncodingKind::EVEX,
            code.op_code().op_kinds().iter().map(immediate).sum::<u32>(),
        )
    };
    forms.iter_mut().for_each(|codes| codes.sort_by_key(size));
    forms
});

/// The recommended instructions that do nothing, of one to ten bytes.
const NOPS: [&[u8]; 10] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

/// An operand whose registers are physical.
#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Register(Register),
    /// A memory operand and the number of bytes that it accesses. If its base is `rip`, the
    /// displacement counts from the start of the constants.
    Memory(MemoryOperand, u32),
    /// A spill slot that stands in for a register of the same kind and size as the given one.
    Spilled(MemoryOperand, Register),
    Immediate(i64),
}

/// An optional write mask: the mask register, and whether the lanes that it leaves out are zeroed.
pub(super) type Mask = Option<(Register, bool)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Label(usize);

/// A displacement of 32 bits, which is filled in once its target's place is known.
struct Fixup {
    /// The offset in the code of the displacement's four bytes.
    field: usize,
    /// The offset of the instruction's end, which the displacement is relative to.
    end: usize,
    target: FixupTarget,
}

enum FixupTarget {
    Label(Label),
    /// An offset among the constants.
    Constant(usize),
}

pub(super) struct Assembler {
    machine: Machine,
    encoder: Encoder,
    /// The number of bytes of code so far.
    length: usize,
    /// The offset of each label, once it is bound.
    labels: Vec<Option<usize>>,
    /// The labels that have been bound, in the order of their places.
    bound: Vec<Label>,
    fixups: Vec<Fixup>,
    /// The start of an outer loop, if alignment padding can be inserted there instead of at the end
    /// of the code. No backward jump crosses it yet, which matters because those are not patched.
    padding_place: Option<usize>,
    /// The error for the first instruction that could not be encoded, which `finish` returns.
    fault: Option<String>,
}

impl Assembler {
    pub(super) fn new(machine: Machine) -> Self {
        Self {
            machine,
            encoder: Encoder::new(64),
            length: 0,
            labels: Vec::new(),
            bound: Vec::new(),
            fixups: Vec::new(),
            padding_place: None,
            fault: None,
        }
    }

    pub(super) fn write(&mut self, mnemonic: Mnemonic, operands: &[Operand]) {
        self.write_masked(mnemonic, operands, None);
    }

    pub(super) fn write_masked(&mut self, mnemonic: Mnemonic, operands: &[Operand], mask: Mask) {
        let needs_evex = mask.is_some() || operands.iter().any(Operand::needs_evex);
        let suits = |code: &&Code| {
            let kinds = code.op_code().op_kinds();
            kinds.len() == operands.len()
                && (code.encoding() == EncodingKind::EVEX || !needs_evex)
                && kinds
                    .iter()
                    .zip(operands)
                    .all(|(&kind, operand)| operand.kind_in(**code, kind).is_some())
                && code.cpuid_features().iter().all(|&feature| self.has(feature))
        };
        let Some(&code) = FORMS[mnemonic as usize].iter().find(suits) else {
            self.fault.get_or_insert_with(|| format!("{mnemonic:?} has no form for {operands:?}"));
            return;
        };
        let mut instruction = Instruction::new();
        instruction.set_code(code);
        for ((place, operand), &kind) in (0..).zip(operands).zip(code.op_code().op_kinds()) {
            instruction.set_op_kind(place, operand.kind_in(code, kind).unwrap_or_default());
            match *operand {
                Operand::Register(register) => instruction.set_op_register(place, register),
                Operand::Immediate(value) => instruction.set_immediate_i64(place, value),
                Operand::Memory(memory, _) | Operand::Spilled(memory, _) => {
                    instruction.set_memory_base(memory.base);
                    instruction.set_memory_index(memory.index);
                    instruction.set_memory_index_scale(memory.scale);
                    instruction.set_memory_displacement64(memory.displacement as u64);
                    // A size of 1 asks for the shortest that will do.
                    instruction.set_memory_displ_size(match (memory.base, memory.displacement) {
                        (Register::RIP, _) => 8,
                        (_, displacement) => u32::from(displacement != 0),
                    });
                }
            }
        }
        if let Some((mask, clears)) = mask {
            instruction.set_op_mask(mask);
            instruction.set_zeroing_masking(clears);
        }
        let start = self.length;
        self.encode(&instruction);
        if instruction.memory_base() == Register::RIP {
            self.fixups.push(Fixup {
                field: start + self.encoder.get_constant_offsets().displacement_offset(),
                end: self.length,
                target: FixupTarget::Constant(instruction.memory_displacement64() as usize),
            });
        }
    }

    fn encode(&mut self, instruction: &Instruction) {
        match self.encoder.encode(instruction, self.length as u64) {
            Ok(length) => self.length += length,
            Err(error) => {
                self.fault.get_or_insert_with(|| format!("{:?}: {error}", instruction.code()));
            }
        }
    }

    fn has(&self, feature: CpuidFeature) -> bool {
        use CpuidFeature::*;
        match feature {
            INTEL8086 | INTEL186 | INTEL286 | INTEL386 | X64 | CMOV => true,
            AVX | AVX2 | FMA | BMI1 | BMI2 | LZCNT => true,
            AVX512F | AVX512BW | AVX512DQ | AVX512VL => self.machine.is_avx512(),
            AVX512_VBMI => self.machine.has_byte_permutes,
            AVX512_VNNI => self.machine.has_vnni && self.machine.is_avx512(),
            AVX_VNNI => self.machine.has_vnni && !self.machine.is_avx512(),
            _ => false,
        }
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() - 1)
    }

    pub(super) fn bind(&mut self, label: Label) {
        self.labels[label.0] = Some(self.length);
        self.bound.push(label);
    }

    /// Emits a jump to `to`, where `mnemonic` is `Jmp` or a conditional jump. Only a backward jump
    /// can take the short form, since a forward jump's distance is not yet known.
    pub(super) fn jump(&mut self, mnemonic: Mnemonic, to: Label) {
        let behind = self.labels[to.0];
        let is_short = behind.is_some_and(|place| self.length + 2 - place <= 128);
        let kind = if is_short { Takes::br64_1 } else { Takes::br64_4 };
        let code = FORMS[mnemonic as usize].iter().find(|code| code.op_code().op_kinds() == [kind]);
        let mut instruction = Instruction::new();
        instruction.set_code(code.copied().unwrap_or_default());
        instruction.set_op0_kind(OpKind::NearBranch64);
        instruction.set_near_branch64(behind.unwrap_or(0) as u64);
        self.encode(&instruction);
        match behind {
            Some(_) => self.padding_place = None,
            None => self.fixups.push(Fixup {
                field: self.length - 4,
                end: self.length,
                target: FixupTarget::Label(to),
            }),
        }
    }

    /// Notes that a loop starts here. Padding for a loop inside it is better put before it, where
    /// it runs once.
    pub(super) fn start_outer_loop(&mut self) {
        self.padding_place.get_or_insert(self.length);
    }

    /// Makes the next instruction start at a multiple of `bytes`, by padding with instructions that
    /// do nothing.
    pub(super) fn align(&mut self, bytes: usize) {
        let place = self.padding_place.take().unwrap_or(self.length);
        let padding = self.length.next_multiple_of(bytes) - self.length;
        let nops = (0..padding)
            .step_by(NOPS.len())
            .flat_map(|done| NOPS[(padding - done).min(NOPS.len()) - 1]);
        let mut code = self.encoder.take_buffer();
        code.splice(place..place, nops.copied());
        self.encoder.set_buffer(code);
        self.length += padding;
        for label in self.bound.iter().rev() {
            let Some(own) = self.labels[label.0].as_mut().filter(|own| **own >= place) else {
                break;
            };
            *own += padding;
        }
        for fixup in self.fixups.iter_mut().rev().take_while(|fixup| fixup.field >= place) {
            fixup.field += padding;
            fixup.end += padding;
        }
    }

    /// Fills in the displacements, and appends `constants` at a multiple of `alignment`. Returns
    /// all the bytes, and the length of the instructions alone.
    pub(super) fn finish(
        mut self,
        constants: &[u8],
        alignment: usize,
    ) -> Result<(Vec<u8>, usize), String> {
        self.fault.take().map_or(Ok(()), Err)?;
        let mut bytes = self.encoder.take_buffer();
        let constants_start = self.length.next_multiple_of(alignment);
        for Fixup { field, end, target } in self.fixups {
            let target = match target {
                FixupTarget::Label(label) => self.labels[label.0].ok_or("a jump leads nowhere")?,
                FixupTarget::Constant(offset) => constants_start + offset,
            };
            bytes[field..][..4].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        if !constants.is_empty() {
            bytes.resize(constants_start, 0);
            bytes.extend(constants);
        }
        Ok((bytes, self.length))
    }
}

impl Operand {
    /// Whether the operand uses a vector register from 16 up, which only EVEX can encode.
    fn needs_evex(&self) -> bool {
        let is_new = |register: Register| register.is_vector_register() && register.number() >= 16;
        match self {
            Self::Register(register) => is_new(*register),
            Self::Memory(memory, _) => is_new(memory.index),
            _ => false,
        }
    }

    /// Returns how the operand is encoded in the form `code`, at a position that takes `kind`.
    /// Returns `None` if it does not fit there.
    fn kind_in(&self, code: Code, kind: Takes) -> Option<OpKind> {
        let (register, takes_memory) = register_and_memory(kind);
        let is_like = |own: Register| {
            register.is_some_and(|taken| {
                (taken.size(), taken.is_k(), taken.is_gpr())
                    == (own.size(), own.is_k(), own.is_gpr())
            })
        };
        match *self {
            Self::Register(own) => is_like(own).then_some(OpKind::Register),
            Self::Spilled(_, own) => (takes_memory && is_like(own)).then_some(OpKind::Memory),
            Self::Memory(memory, _) if memory.index.is_vector_register() => {
                let index_bytes = match kind {
                    Takes::mem_vsib32x => 16,
                    Takes::mem_vsib32y => 32,
                    Takes::mem_vsib32z => 64,
                    _ => 0,
                };
                (memory.index.size() == index_bytes).then_some(OpKind::Memory)
            }
            Self::Memory(_, bytes) => (takes_memory
                && code.op_code().memory_size().size() == bytes as usize)
                .then_some(OpKind::Memory),
            Self::Immediate(value) => {
                let (kind, bits, is_signed) = match kind {
                    Takes::imm8 => (OpKind::Immediate8, 8, false),
                    Takes::imm16 => (OpKind::Immediate16, 16, false),
                    Takes::imm32 => (OpKind::Immediate32, 32, false),
                    Takes::imm64 => (OpKind::Immediate64, 64, false),
                    Takes::imm8sex16 => (OpKind::Immediate8to16, 8, true),
                    Takes::imm8sex32 => (OpKind::Immediate8to32, 8, true),
                    Takes::imm8sex64 => (OpKind::Immediate8to64, 8, true),
                    Takes::imm32sex64 => (OpKind::Immediate32to64, 32, true),
                    _ => return None,
                };
                let end = 1_i128 << (bits - u32::from(is_signed));
                (-(1 << (bits - 1))..end).contains(&value.into()).then_some(kind)
            }
        }
    }
}

/// Returns an example of the registers that an operand of this `kind` can be, and whether it can be
/// memory.
fn register_and_memory(kind: Takes) -> (Option<Register>, bool) {
    use Takes::*;
    let register = match kind {
        r8_or_mem | r8_reg | r8_opcode => Some(Register::AL),
        r16_or_mem | r16_reg | r16_rm | r16_opcode => Some(Register::AX),
        r32_or_mem | r32_reg | r32_rm | r32_opcode | r32_vvvv => Some(Register::EAX),
        r64_or_mem | r64_reg | r64_rm | r64_opcode | r64_vvvv => Some(Register::RAX),
        xmm_or_mem | xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 => Some(Register::XMM0),
        ymm_or_mem | ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 => Some(Register::YMM0),
        zmm_or_mem | zmm_reg | zmm_rm | zmm_vvvv => Some(Register::ZMM0),
        k_or_mem | k_reg | k_rm | k_vvvv => Some(Register::K0),
        _ => Option::None,
    };
    let takes_memory = matches!(
        kind,
        mem | r8_or_mem
            | r16_or_mem
            | r32_or_mem
            | r64_or_mem
            | xmm_or_mem
            | ymm_or_mem
            | zmm_or_mem
            | k_or_mem
    );
    (register, takes_memory)
}
