//! Functions, their blocks and their instructions.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::op::Op;
use super::ty::Ty;

/// Identifies an instruction, and also the value that it produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(pub(super) u32);

/// Identifies a basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Block(pub(super) u32);

/// A buffer on the stack, by its offset among the function's buffers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StackSlot(pub(super) u32);

impl Value {
    /// The value's index in a table that has an entry for each value.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl Block {
    /// The block's index in a table that has an entry for each block.
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inst {
    pub(crate) op: Op,
    pub(crate) ty: Ty,
    pub(crate) operands: SmallVec<Value, 4>,
}

/// How a block ends.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    /// Jumps to the block, passing a value for each of its parameters.
    Jump(Block, Vec<Value>),
    /// Goes to the first block if the condition holds, and otherwise to the second. Neither block
    /// has parameters or another predecessor.
    Branch(Value, [Block; 2]),
    /// Returns this status from the function.
    Return(u32),
}

impl Exit {
    pub(crate) fn successors(&self) -> &[Block] {
        match self {
            Self::Jump(block, _) => std::slice::from_ref(block),
            Self::Branch(_, blocks) => blocks,
            Self::Return(_) => &[],
        }
    }

    pub(crate) fn operands(&self) -> &[Value] {
        match self {
            Self::Jump(_, values) => values,
            Self::Branch(condition, _) => std::slice::from_ref(condition),
            Self::Return(_) => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BlockData {
    pub(crate) parameters: Vec<Value>,
    pub(crate) insts: Vec<Value>,
    pub(crate) exit: Exit,
    /// Whether the block rarely runs, and so is laid out away from the hot code.
    pub(crate) is_cold: bool,
    /// The block that leads into the innermost loop around this one.
    pub(crate) preheader: Option<Block>,
}

/// A function that takes words and returns a status.
#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(super) insts: Vec<Inst>,
    pub(super) blocks: Vec<BlockData>,
    /// The blocks in program order, with the entry first. Only a loop's back edges go backwards.
    pub(crate) order: Vec<Block>,
    /// The total size of the function's stack buffers.
    pub(crate) stack_bytes: u32,
}

impl Function {
    /// Stack buffers of this size or more start at a multiple of it.
    pub(crate) const STACK_ALIGNMENT: u32 = 64;

    pub(crate) fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// Every value, each after its operands.
    pub(crate) fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.insts.len() as u32).map(Value)
    }

    pub(crate) fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The bits that every lane of `value` has, if it is such a constant.
    pub(crate) fn constant(&self, value: Value) -> Option<u64> {
        if let Op::Const(word) = self[value].op { Some(word) } else { None }
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block.index()]
    }
}

impl IndexMut<Block> for Function {
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block.index()]
    }
}
