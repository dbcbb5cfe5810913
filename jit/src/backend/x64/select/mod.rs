//! Chooses instructions.
//!
//! Most values are selected where they are defined. A value that its only user might fold into its
//! own instruction, such as a load or a comparison, is deferred until that user asks for it.
//! Constants are materialised at each use, except that a hot loop loads its vector constants in its
//! preheader.

mod memory;
mod operands;
mod plan;
mod scalar;
mod shuffle;
mod vector;

use iced_x86::Mnemonic;
use plan::Plan;
use regalloc2::{RegClass, VReg};
use rustc_hash::FxHashMap;

use super::inst::{
    self, ARGUMENTS, Access, Arg, Code, GENERAL, Inst, Kind, LoopStart, MASK, RAX, Reg, VECTOR,
};
use crate::lir::{Block, Exit, Function, Op, Ty, Value};
use crate::target::Machine;

struct Selector<'a> {
    function: &'a Function,
    machine: Machine,
    plan: Plan,
    code: Code,
    block: Block,
    /// The register of each value that has been selected.
    vregs: Vec<Option<VReg>>,
    /// The offset of each constant in the function's constant pool, by its bytes.
    constant_offsets: FxHashMap<Vec<u8>, i32>,
    /// For each hot loop, by its preheader, the constants that it keeps in registers. Each is an
    /// offset in the pool and a register.
    loop_constants: FxHashMap<Block, Vec<(i32, VReg)>>,
    /// The results of [`compute_once`](Self::compute_once) in this block, by mnemonic, size and
    /// inputs.
    shared: FxHashMap<(Mnemonic, u32, Vec<Arg>), Reg>,
}

pub(super) fn run(function: &Function, machine: Machine) -> Code {
    let mut selector = Selector {
        function,
        machine,
        plan: Plan::new(function, machine),
        code: Code { stack_bytes: function.stack_bytes, vector_bytes: 16, ..Code::default() },
        block: function.order[0],
        vregs: vec![None; function.value_count()],
        constant_offsets: FxHashMap::default(),
        loop_constants: FxHashMap::default(),
        shared: FxHashMap::default(),
    };
    function.order.iter().for_each(|&block| selector.block(block));
    selector.code
}

/// Picks among four choices, which are for lanes of 8, 16, 32 and 64 bits.
fn by_width<T: Copy>(bits: u32, choices: [T; 4]) -> T {
    choices[(bits / 8).ilog2() as usize]
}

impl Selector<'_> {
    fn block(&mut self, block: Block) {
        let own = &self.function[block];
        self.block = block;
        self.shared.clear();
        let parameters = Vec::from_iter(own.parameters.iter().map(|&value| {
            let vreg = self.new_reg(self.function[value].ty).vreg;
            *self.vregs[value.index()].insert(vreg)
        }));
        let is_head = own
            .preheader
            .is_some_and(|preheader| self.function[preheader].exit.successors() == [block]);
        let starts = is_head.then_some(if self.hot_loop().is_some() {
            LoopStart::Hot
        } else {
            LoopStart::Other
        });
        self.code.blocks.push(inst::Block {
            is_cold: own.is_cold,
            starts,
            ..inst::Block::default()
        });
        if self.code.blocks.len() == 1 {
            let passed = parameters
                .iter()
                .zip(ARGUMENTS)
                .map(|(&vreg, fixed)| Arg::Implied(vreg, fixed, Access::Write));
            self.push(Kind::Parameters, &Vec::from_iter(passed));
        } else {
            self.current().parameters = parameters;
        }
        for &value in &own.insts {
            if self.function[value].op.is_store() {
                self.store(value);
            } else if let Op::Token(token) = self.function[value].op {
                self.token(self.function[value].operands[0], token);
            } else if self.plan.is_selected_in_place(value) {
                self.vregs[value.index()] = Some(self.select(value).vreg);
            }
        }
        let exit = match &own.exit {
            Exit::Jump(_, values) => {
                self.current().passed = values.iter().map(|&value| self.reg(value).vreg).collect();
                Kind::Jump
            }
            Exit::Branch(condition, _) => Kind::Branch(self.flags(*condition)),
            Exit::Return(status) => Kind::Return(*status),
        };
        self.push(exit, &[]);
        self.current().successors = own
            .exit
            .successors()
            .iter()
            .map(|&next| regalloc2::Block::new(self.plan.rank(next)))
            .collect();
    }

    /// Writes the instructions that compute `value`.
    fn select(&mut self, value: Value) -> Reg {
        let inst = &self.function[value];
        match inst.op {
            Op::Const(_) | Op::Lanes(_) | Op::StackAddress(_) => self.make_constant(value),
            Op::Load(_) | Op::LoadFirst(_) | Op::Gather(_) => self.load(inst),
            Op::Call(field) => {
                let words = Vec::from_iter(inst.operands.iter().map(|&word| self.reg(word).vreg));
                let status = self.new_reg(inst.ty);
                let mut args = vec![
                    Arg::Immediate(field.into()),
                    Arg::Implied(status.vreg, RAX, Access::Write),
                ];
                args.extend(
                    words
                        .into_iter()
                        .zip(ARGUMENTS)
                        .map(|(vreg, fixed)| Arg::Implied(vreg, fixed, Access::Read)),
                );
                self.push(Kind::Call, &args);
                status
            }
            Op::Splat | Op::FirstLane | Op::Insert(_) | Op::Extract(_) => self.move_scalar(inst),
            Op::Slice(_) | Op::Concat | Op::Shuffle(_) | Op::Lookup => self.move_lanes(inst),
            _ if inst.ty.is_vector() => self.vector(inst),
            _ => self.scalar(value),
        }
    }

    fn current(&mut self) -> &mut inst::Block {
        self.code.blocks.last_mut().expect("a block has been started")
    }

    /// The preheader of the current loop, if the code here is hot: in an innermost loop, and not
    /// cold.
    fn hot_loop(&self) -> Option<Block> {
        let own = &self.function[self.block];
        own.preheader.filter(|&preheader| !own.is_cold && self.plan.is_innermost(preheader))
    }

    /// The class of register that holds a `ty`, and the size to use it at.
    fn class(&self, ty: Ty) -> (RegClass, u32) {
        if ty.is_mask && self.machine.is_avx512() {
            (MASK, 8)
        } else if ty.is_vector() || ty.is_float() {
            (VECTOR, ty.bytes().max(16))
        } else {
            // Narrow integers are computed in 32 bits, of which the upper ones hold anything.
            (GENERAL, ty.bytes().max(4))
        }
    }

    fn new_reg(&mut self, ty: Ty) -> Reg {
        let (class, bytes) = self.class(ty);
        self.temporary(class, bytes)
    }

    fn temporary(&mut self, class: RegClass, bytes: u32) -> Reg {
        if class == VECTOR {
            self.code.vector_bytes = self.code.vector_bytes.max(bytes);
        }
        self.code.vregs += 1;
        Reg { vreg: VReg::new(self.code.vregs - 1, class), bytes }
    }

    fn push(&mut self, kind: Kind, args: &[Arg]) {
        self.current().insts.push(Inst { kind, args: args.into() });
    }

    fn write(&mut self, mnemonic: Mnemonic, args: &[Arg]) {
        self.push(Kind::Plain(mnemonic), args);
    }

    /// Writes an instruction whose first operand is a new register.
    fn compute(
        &mut self,
        mnemonic: Mnemonic,
        (class, bytes): (RegClass, u32),
        inputs: &[Arg],
    ) -> Reg {
        let result = self.temporary(class, bytes);
        let args = [Arg::Out(result)].into_iter().chain(inputs.iter().copied()).collect();
        self.current().insts.push(Inst { kind: Kind::Plain(mnemonic), args });
        result
    }

    /// Like [`compute`](Self::compute), but reuses the result of an equal earlier call in this
    /// block.
    fn compute_once(&mut self, mnemonic: Mnemonic, result: (RegClass, u32), inputs: &[Arg]) -> Reg {
        let key = (mnemonic, result.1, inputs.to_vec());
        self.shared.get(&key).copied().unwrap_or_else(|| {
            let result = self.compute(mnemonic, result, inputs);
            *self.shared.entry(key).or_insert(result)
        })
    }

    /// Writes an instruction that overwrites its first operand. The allocator copies that if need
    /// be.
    fn overwrite(&mut self, mnemonic: Mnemonic, first: Reg, others: &[Arg]) -> Reg {
        let result = self.temporary(first.vreg.class(), first.bytes);
        let args =
            [Arg::InOut(result, first.vreg)].into_iter().chain(others.iter().copied()).collect();
        self.current().insts.push(Inst { kind: Kind::Plain(mnemonic), args });
        result
    }

    /// Picks the mnemonic for the target, where AVX2 and AVX-512 use different ones for the same
    /// job.
    fn by_target(&self, avx2: Mnemonic, avx512: Mnemonic) -> Mnemonic {
        if self.machine.is_avx512() { avx512 } else { avx2 }
    }
}
