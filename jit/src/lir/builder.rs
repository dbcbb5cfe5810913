//! Writes instructions: each pure one once, and outside every loop that it can leave.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::function::{Block, BlockData, Exit, Function, Inst, StackSlot, Value};
use super::op::{Address, Op};
use super::ty::Ty;
use crate::scalar::Scalar;
use crate::target::Machine;

/// A scope is a stretch of code whose values are not available after it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScopeKind {
    Branch,
    /// A branch that nothing is hoisted out of, so that it takes up no register when it is not taken.
    Apart,
    /// What is hoisted out of it goes at the end of this block.
    Loop(Block),
}

/// The scope that a value was made in: its depth, and a number that no other scope has.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Home {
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
    /// With its scale: 1, 2, 4 or 8.
    pub(crate) index: Option<(Value, u8)>,
    pub(crate) displacement: i32,
}

impl Pointer {
    pub(crate) fn new(base: Value, displacement: usize) -> Self {
        Self { base, index: None, displacement: displacement as i32 }
    }

    pub(crate) fn plus(self, bytes: u32) -> Self {
        Self { displacement: self.displacement + bytes as i32, ..self }
    }

    /// An instruction that takes `operands` and then this address.
    fn inst(self, op: impl FnOnce(Address) -> Op, ty: Ty, operands: &[Value]) -> Inst {
        let scale = self.index.map_or(0, |(_, scale)| scale);
        let mut operands = SmallVec::from(operands);
        operands.push(self.base);
        operands.extend(self.index.map(|(index, _)| index));
        Inst { op: op(Address { scale, displacement: self.displacement }), ty, operands }
    }
}

pub(crate) struct Builder {
    pub(crate) machine: Machine,
    /// Whether new blocks go out of the way of the others.
    pub(crate) is_cold: bool,
    pub(super) function: Function,
    block: Block,
    /// The open scopes, outermost first, each with its number.
    scopes: Vec<(ScopeKind, usize)>,
    opened: usize,
    /// For each value.
    homes: Vec<Home>,
    /// The pure instructions so far, by their contents and the version of the memory that they read.
    written: FxHashMap<(Inst, u32), Value>,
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
            homes: Vec::new(),
            written: FxHashMap::default(),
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

    /// How many scopes are open, beside the function's own.
    pub(crate) fn level(&self) -> usize {
        self.scopes.len() - 1
    }

    pub(crate) fn level_of(&self, value: Value) -> usize {
        self.homes[value.index()].level
    }

    pub(crate) fn is_directly_in_loop(&self) -> bool {
        matches!(self.scopes[self.level()].0, ScopeKind::Loop(_))
    }

    /// Whether `value` can be used here.
    pub(crate) fn is_in_scope(&self, value: Value) -> bool {
        let home = self.homes[value.index()];
        self.scopes.get(home.level).is_some_and(|&(_, id)| id == home.id)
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

    /// Goes on in `block`, which is placed after all others so far.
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

    pub(crate) fn end(&mut self, exit: Exit) {
        self.function[self.block].exit = exit;
    }

    /// Ends the block with a branch to two new ones: where `condition` holds, and where it does not.
    pub(crate) fn branch(&mut self, condition: Value) -> [Block; 2] {
        let blocks = [(); 2].map(|()| self.new_block());
        self.end(Exit::Branch(condition, blocks));
        blocks
    }

    fn define(&mut self, inst: Inst, level: usize) -> Value {
        self.function.insts.push(inst);
        self.homes.push(Home { level, id: self.scopes[level].1 });
        Value(self.homes.len() as u32 - 1)
    }

    /// Writes an instruction here, even if there is an equal one.
    fn append(&mut self, inst: Inst) -> Value {
        let value = self.define(inst, self.level());
        self.function[self.block].insts.push(value);
        value
    }

    fn share(&mut self, inst: Inst, Freshness { version, floor }: Freshness) -> Value {
        let key = (inst, version);
        if let Some(&known) = self.written.get(&key).filter(|&&known| self.is_in_scope(known)) {
            return known;
        }
        let operands = key.0.operands.iter().map(|&operand| self.level_of(operand));
        let apart = self.scopes.iter().rposition(|&(kind, _)| kind == ScopeKind::Apart);
        let floor = operands.chain(apart).fold(floor, usize::max);
        let outermost_loop = (floor + 1..self.scopes.len())
            .find_map(|level| Some((level - 1, self.preheader(level)?)));
        let (level, block) = outermost_loop.unwrap_or((self.level(), self.block));
        let value = self.define(key.0.clone(), level);
        self.function[block].insts.push(value);
        self.written.insert(key, value);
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
