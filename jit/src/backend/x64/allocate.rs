//! Allocates registers, by presenting the selected instructions to `regalloc2`.

use regalloc2::{
    Block, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, RegallocOptions,
    VReg,
};

use super::inst::{ARGUMENTS, CALLEE_SAVED, Code, GENERAL, Kind, MASK, RAX, TEMPORARIES, VECTOR};
use super::moves;
use crate::target::Machine;

/// The size of a spill slot in bytes. A spilled vector takes several.
pub(super) const SPILL_SLOT_BYTES: usize = 8;

/// The code with its instructions numbered from first to last.
pub(super) struct Numbered<'a> {
    code: &'a Code,
    kinds: Vec<Kind>,
    operands: Vec<Operand>,
    /// The index in `operands` where each instruction's operands start, followed by the total.
    operand_starts: Vec<usize>,
    /// The number of each block's first instruction, followed by the total.
    block_starts: Vec<usize>,
    predecessors: Vec<Vec<Block>>,
    call_clobbers: PRegSet,
}

/// The result of register allocation: the location of every operand, and the moves to insert
/// between instructions.
pub(super) struct Allocations<'a> {
    pub(super) function: Numbered<'a>,
    pub(super) output: Output,
}

pub(super) fn run(code: &Code, machine: Machine) -> Result<Allocations<'_>, String> {
    let vectors = (0..machine.target.registers() as usize).map(|number| PReg::new(number, VECTOR));
    // An instruction cannot take `k0` as its mask.
    let masks = (1..8).map(|number| PReg::new(number, MASK));
    let scratch = || ARGUMENTS.into_iter().chain(TEMPORARIES);
    let environment = MachineEnv {
        preferred_regs_by_class: [
            scratch().chain([RAX]).collect(),
            masks.clone().collect(),
            vectors.clone().collect(),
        ],
        non_preferred_regs_by_class: [
            CALLEE_SAVED.into_iter().collect(),
            PRegSet::empty(),
            PRegSet::empty(),
        ],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    // `rax` is not among a call's clobbers, because the call defines its result there.
    let function = Numbered::new(code, scratch().chain(vectors).chain(masks).collect());
    let options =
        RegallocOptions { validate_ssa: cfg!(debug_assertions), ..RegallocOptions::default() };
    let mut output =
        regalloc2::run(&function, &environment, &options).map_err(|error| error.to_string())?;
    moves::drop_needless(&function, &mut output);
    Ok(Allocations { function, output })
}

impl<'a> Numbered<'a> {
    fn new(code: &'a Code, call_clobbers: PRegSet) -> Self {
        let mut numbered = Self {
            code,
            kinds: Vec::new(),
            operands: Vec::new(),
            operand_starts: vec![0],
            block_starts: vec![0],
            predecessors: vec![Vec::new(); code.blocks.len()],
            call_clobbers,
        };
        for (index, block) in code.blocks.iter().enumerate() {
            for inst in &block.insts {
                let first = numbered.operands.len();
                inst.args.iter().for_each(|arg| arg.add_operands(&mut numbered.operands, first));
                numbered.operand_starts.push(numbered.operands.len());
                numbered.kinds.push(inst.kind);
            }
            numbered.block_starts.push(numbered.kinds.len());
            block
                .successors
                .iter()
                .for_each(|next| numbered.predecessors[next.index()].push(Block::new(index)));
        }
        numbered
    }
}

impl regalloc2::Function for Numbered<'_> {
    fn num_insts(&self) -> usize {
        self.kinds.len()
    }

    fn num_blocks(&self) -> usize {
        self.code.blocks.len()
    }

    fn num_vregs(&self) -> usize {
        self.code.vregs
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let [first, end] = [0, 1].map(|next| Inst::new(self.block_starts[block.index() + next]));
        InstRange::new(first, end)
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.code.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.code.blocks[block.index()].parameters
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.code.blocks[block.index()].is_cold
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.kinds[inst.index()], Kind::Return(_))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.kinds[inst.index()], Kind::Jump | Kind::Branch(_))
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.code.blocks[block.index()].passed
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.operand_starts[inst.index()]..self.operand_starts[inst.index() + 1]]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        if self.kinds[inst.index()] == Kind::Call { self.call_clobbers } else { PRegSet::empty() }
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if [GENERAL, MASK].contains(&class) {
            1
        } else {
            self.code.vector_bytes as usize / SPILL_SLOT_BYTES
        }
    }
}
