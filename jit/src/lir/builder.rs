//! Builds a function. Equal pure instructions are emitted only once (value numbering), and each is
//! hoisted out of every loop in which it is invariant.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::function::{Block, BlockData, Exit, Function, Inst, StackSlot, Value};
use super::op::{Address, Op};
use super::ty::Ty;
use crate::scalar::Scalar;
use crate::target::Machine;

/// The kind of a scope, which is a stretch of code whose values are not available after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScopeKind {
    /// An ordinary scope, such as an arm of a branch. Instructions may be hoisted through it, out
    /// of a loop around it.
    Branch,
    /// A branch that nothing is hoisted out of, so that its values occupy no register when it is
    /// not taken.
    NoHoist,
    /// A loop with this preheader. Instructions hoisted out of the loop go at the end of the
    /// preheader.
    Loop(Block),
}

/// Identifies a scope by its nesting level and by a number that no other scope has.
#[derive(Clone, Copy, Debug, PartialEq)]
struct ScopeId {
    level: usize,
    id: usize,
}

/// When a load may be shared or moved. The default suits memory that never changes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Freshness {
    /// Two loads of one address are equal if they have the same version.
    pub(crate) version: u32,
    /// The level of the outermost scope that the load may go to.
    pub(crate) floor: usize,
}

/// An address, with the values that it is made from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    pub(crate) base: Value,
    /// The index and its scale, which is 1, 2, 4 or 8.
    pub(crate) index: Option<(Value, u8)>,
    pub(crate) displacement: i32,
}

impl Pointer {
    pub(crate) fn new(base: Value, displacement: usize) -> Self {
        Self { base, index: None, displacement: displacement as i32 }
    }

    /// The address `bytes` further on.
    pub(crate) fn plus(self, bytes: u32) -> Self {
        Self { displacement: self.displacement + bytes as i32, ..self }
    }

    /// Builds an instruction whose operands are `operands` followed by those of this address.
    fn inst(self, op: impl FnOnce(Address) -> Op, ty: Ty, operands: &[Value]) -> Inst {
        let scale = self.index.map_or(0, |(_, scale)| scale);
        let mut operands = SmallVec::from(operands);
        operands.push(self.base);
        operands.extend(self.index.map(|(index, _)| index));
        Inst { op: op(Address { scale, displacement: self.displacement }), ty, operands }
    }
}

/// Appends instructions to a function, and tracks which of its values are in scope.
pub(crate) struct Builder {
    pub(crate) machine: Machine,
    /// Whether the blocks that are started from now on are marked as cold.
    pub(crate) is_cold: bool,
    pub(super) function: Function,
    /// The block that instructions are being appended to.
    block: Block,
    /// The open scopes, outermost first, each with its number.
    scopes: Vec<(ScopeKind, usize)>,
    /// The number of scopes opened so far, from which each new scope gets its number.
    opened: usize,
    /// The scope that each value is defined in.
    value_scopes: Vec<ScopeId>,
    /// The shareable instructions so far, keyed by their contents and by the version of the memory
    /// that they read.
    value_numbers: FxHashMap<(Inst, u32), Value>,
}

impl Builder {
    /// Starts a function, and returns its parameters too.
    pub(crate) fn new<const WORDS: usize>(
        name: String,
        machine: Machine,
    ) -> (Self, [Value; WORDS]) {
        let mut builder = Self {
            machine,
            is_cold: false,
            function: Function { name, ..Function::default() },
            block: Block(0),
            scopes: vec![(ScopeKind::Branch, 0)],
            opened: 0,
            value_scopes: Vec::new(),
            value_numbers: FxHashMap::default(),
        };
        let entry = builder.new_block();
        builder.switch_to(entry);
        let parameters = [(); WORDS].map(|()| builder.parameter(Ty::WORD));
        (builder, parameters)
    }

    pub(crate) fn finish(self) -> Function {
        self.function
    }

    pub(crate) fn value_count(&self) -> usize {
        self.function.value_count()
    }

    pub(crate) fn ty(&self, value: Value) -> Ty {
        self.function[value].ty
    }

    /// The current nesting level: the number of open scopes, not counting the function's own.
    pub(crate) fn level(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The nesting level of the scope that `value` is defined in.
    pub(crate) fn level_of(&self, value: Value) -> usize {
        self.value_scopes[value.index()].level
    }

    /// Whether the innermost open scope is a loop, rather than a branch.
    pub(crate) fn is_directly_in_loop(&self) -> bool {
        matches!(self.scopes[self.level()].0, ScopeKind::Loop(_))
    }

    /// Whether `value` can be used here.
    pub(crate) fn is_in_scope(&self, value: Value) -> bool {
        let scope = self.value_scopes[value.index()];
        self.scopes.get(scope.level).is_some_and(|&(_, id)| id == scope.id)
    }

    pub(crate) fn open(&mut self, kind: ScopeKind) {
        self.opened += 1;
        self.scopes.push((kind, self.opened));
    }

    pub(crate) fn close(&mut self) {
        self.scopes.pop();
    }

    pub(crate) fn new_block(&mut self) -> Block {
        self.function.blocks.push(BlockData {
            parameters: Vec::new(),
            insts: Vec::new(),
            exit: Exit::Return(0),
            is_cold: false,
            preheader: None,
        });
        Block(self.function.blocks.len() as u32 - 1)
    }

    /// Makes `block` the current block, and places it after all blocks so far.
    pub(crate) fn switch_to(&mut self, block: Block) {
        let preheader = (0..self.scopes.len()).rev().find_map(|level| self.preheader(level));
        self.function[block].preheader = preheader;
        self.function[block].is_cold = self.is_cold;
        self.function.order.push(block);
        self.block = block;
    }

    fn preheader(&self, level: usize) -> Option<Block> {
        if let ScopeKind::Loop(preheader) = self.scopes[level].0 { Some(preheader) } else { None }
    }

    /// Adds a parameter to the current block.
    pub(crate) fn parameter(&mut self, ty: Ty) -> Value {
        let inst = Inst { op: Op::Parameter, ty, operands: SmallVec::new() };
        let value = self.define(inst, self.level());
        self.function[self.block].parameters.push(value);
        value
    }

    /// Sets the exit of the current block.
    pub(crate) fn end(&mut self, exit: Exit) {
        self.function[self.block].exit = exit;
    }

    /// Ends the block with a branch to two new ones: where `condition` holds, and where it does
    /// not.
    pub(crate) fn branch(&mut self, condition: Value) -> [Block; 2] {
        let blocks = [(); 2].map(|()| self.new_block());
        self.end(Exit::Branch(condition, blocks));
        blocks
    }

    /// Creates a value in the open scope at `level`, without adding it to a block.
    fn define(&mut self, inst: Inst, level: usize) -> Value {
        self.function.insts.push(inst);
        self.value_scopes.push(ScopeId { level, id: self.scopes[level].1 });
        Value(self.value_scopes.len() as u32 - 1)
    }

    /// Writes an instruction here, even if there is an equal one.
    fn append(&mut self, inst: Inst) -> Value {
        let value = self.define(inst, self.level());
        self.function[self.block].insts.push(value);
        value
    }

    /// Returns an equal value that is in scope, or else emits `inst`. It is hoisted out of as many
    /// loops as its operands, `floor` and any enclosing [`ScopeKind::NoHoist`] allow.
    fn share(&mut self, inst: Inst, Freshness { version, floor }: Freshness) -> Value {
        let key = (inst, version);
        if let Some(&known) = self.value_numbers.get(&key).filter(|&&known| self.is_in_scope(known))
        {
            return known;
        }
        let operands = key.0.operands.iter().map(|&operand| self.level_of(operand));
        let barrier = self.scopes.iter().rposition(|&(kind, _)| kind == ScopeKind::NoHoist);
        let floor = operands.chain(barrier).fold(floor, usize::max);
        let outermost_loop = (floor + 1..self.scopes.len())
            .find_map(|level| Some((level - 1, self.preheader(level)?)));
        let (level, block) = outermost_loop.unwrap_or((self.level(), self.block));
        let value = self.define(key.0.clone(), level);
        self.function[block].insts.push(value);
        self.value_numbers.insert(key, value);
        value
    }

    /// Writes an instruction that has no effect, reads no memory and cannot trap.
    pub(crate) fn pure(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        self.share(Inst { op, ty, operands: operands.into() }, Freshness::default())
    }

    /// Writes an instruction that must stay where it is.
    pub(crate) fn effect(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        self.append(Inst { op, ty, operands: operands.into() })
    }

    /// A scalar with these low bits, or a vector with them in every lane.
    pub(crate) fn constant(&mut self, ty: Ty, word: u64) -> Value {
        self.pure(Op::Const(ty.truncate(word)), ty, &[])
    }

    /// A constant of the type of `like`.
    pub(super) fn constant_like(&mut self, like: Value, word: u64) -> Value {
        self.constant(self.ty(like), word)
    }

    pub(super) fn float(&mut self, ty: Ty, value: f64) -> Value {
        self.constant(ty, Scalar::from_float(ty.lane, value).word)
    }

    pub(crate) fn word(&mut self, value: i64) -> Value {
        self.constant(Ty::WORD, value as u64)
    }

    /// A vector whose lanes have these low bits. Missing lanes are 0.
    pub(crate) fn lanes(&mut self, ty: Ty, words: impl IntoIterator<Item = u64>) -> Value {
        let words = words.into_iter().map(|word| ty.truncate(word)).chain(std::iter::repeat(0));
        self.pure(Op::Lanes(words.take(ty.lanes as usize).collect()), ty, &[])
    }

    /// Reserves a stack slot of `bytes` for the whole of the function.
    pub(crate) fn new_stack_slot(&mut self, bytes: u32) -> StackSlot {
        let alignment = bytes.next_power_of_two().min(Function::STACK_ALIGNMENT);
        let offset = self.function.stack_bytes.next_multiple_of(alignment);
        self.function.stack_bytes = offset + bytes;
        StackSlot(offset)
    }

    pub(crate) fn stack_address(&mut self, StackSlot(offset): StackSlot) -> Value {
        self.pure(Op::StackAddress(offset), Ty::WORD, &[])
    }

    /// Reads memory by `op`, which takes `operands` before the address. Without a `freshness`, the
    /// instruction is neither shared nor moved.
    pub(crate) fn read(
        &mut self,
        op: fn(Address) -> Op,
        ty: Ty,
        (operands, from): (&[Value], Pointer),
        freshness: Option<Freshness>,
    ) -> Value {
        let inst = from.inst(op, ty, operands);
        match freshness {
            Some(freshness) => self.share(inst, freshness),
            None => self.append(inst),
        }
    }

    pub(crate) fn load(&mut self, ty: Ty, from: Pointer, freshness: Option<Freshness>) -> Value {
        self.read(Op::Load, ty, (&[], from), freshness)
    }

    /// Writes the first of `operands` to memory by `op`.
    pub(crate) fn write(
        &mut self,
        op: impl FnOnce(Address) -> Op,
        operands: &[Value],
        to: Pointer,
    ) {
        self.append(to.inst(op, self.ty(operands[0]), operands));
    }

    pub(crate) fn store(&mut self, value: Value, to: Pointer) {
        self.write(Op::Store, &[value], to);
    }
}
