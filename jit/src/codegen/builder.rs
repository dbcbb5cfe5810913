//! Writes Cranelift instructions, each pure one once and outside every loop that it can leave.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, DataFlowGraph, Function, Immediate, Inst, InstBuilderBase, InstructionData, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::target::Features;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ScopeKind {
    Branch,
    /// A branch that nothing is hoisted out of, so that it takes up no register when it is not taken.
    Apart,
    /// What is hoisted out of it goes at the end of this block.
    Loop(Block),
}

/// An open or closed scope: its depth, and a number that no other scope has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Home {
    level: usize,
    id: usize,
}

/// When a load may be shared or moved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Freshness {
    /// Loads of one address are equal while this is.
    pub(super) version: u32,
    /// The outermost scope that it may go to.
    pub(super) floor: usize,
}

pub(super) struct Builder {
    pub(super) function: Function,
    pub(super) block: Block,
    pub(super) features: Features,
    /// Whether new blocks go out of the way of the others.
    pub(super) is_cold: bool,
    scopes: Vec<(ScopeKind, usize)>,
    opened: usize,
    /// How many instructions it may write.
    budget: usize,
    homes: SecondaryMap<Value, Home>,
    written: FxHashMap<(InstructionData, Type, u32), Inst>,
    masks: FxHashMap<[u8; 16], Immediate>,
}

impl Builder {
    pub(super) fn new(mut function: Function, features: Features, budget: usize) -> Self {
        let block = function.dfg.make_block();
        function.layout.append_block(block);
        let (homes, written, masks) = Default::default();
        Self {
            function,
            block,
            features,
            is_cold: false,
            scopes: vec![(ScopeKind::Branch, 0)],
            opened: 0,
            budget,
            homes,
            written,
            masks,
        }
    }

    /// Once it is, the function will be refused. Expressions are then written as zeros, so that the
    /// work ends soon without every instruction having to be able to fail.
    pub(super) fn is_over_budget(&self) -> bool {
        self.function.dfg.num_insts() > self.budget
    }

    pub(super) fn level(&self) -> usize {
        self.scopes.len() - 1
    }

    pub(super) fn level_of(&self, value: Value) -> usize {
        self.homes[value].level
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.function.dfg.value_type(value)
    }

    pub(super) fn is_directly_in_loop(&self) -> bool {
        matches!(self.scopes[self.level()].0, ScopeKind::Loop(_))
    }

    /// Whether `value` can be used here.
    pub(super) fn is_in_scope(&self, value: Value) -> bool {
        let home = self.homes[value];
        self.scopes.get(home.level).is_some_and(|&(_, id)| id == home.id)
    }

    pub(super) fn open(&mut self, kind: ScopeKind) {
        self.opened += 1;
        self.scopes.push((kind, self.opened));
    }

    pub(super) fn close(&mut self) {
        self.scopes.pop();
    }

    pub(super) fn new_block(&mut self) -> Block {
        self.function.dfg.make_block()
    }

    pub(super) fn switch_to(&mut self, block: Block) {
        self.function.layout.append_block(block);
        if self.is_cold {
            self.function.layout.set_cold(block);
        }
        self.block = block;
    }

    /// A parameter of `block`, which is in the innermost scope.
    pub(super) fn parameter(&mut self, block: Block, ty: Type) -> Value {
        let value = self.function.dfg.append_block_param(block, ty);
        self.homes[value] = self.home(self.level());
        value
    }

    fn home(&self, level: usize) -> Home {
        Home { level, id: self.scopes[level].1 }
    }

    /// For an instruction that has no effect and cannot trap.
    pub(super) fn pure(&mut self) -> Writer<'_> {
        self.loading(Freshness::default())
    }

    pub(super) fn loading(&mut self, freshness: Freshness) -> Writer<'_> {
        Writer { builder: self, freshness: Some(freshness) }
    }

    /// For an instruction that must stay where it is.
    pub(super) fn fixed(&mut self) -> Writer<'_> {
        Writer { builder: self, freshness: None }
    }

    pub(super) fn cursor(&mut self) -> FuncCursor<'_> {
        FuncCursor::new(&mut self.function).at_bottom(self.block)
    }

    pub(super) fn shuffle_mask(&mut self, bytes: [u8; 16]) -> Immediate {
        *self
            .masks
            .entry(bytes)
            .or_insert_with(|| self.function.dfg.immediates.push(bytes.as_slice().into()))
    }

    /// The level that an instruction goes to, and the block that it goes before the end of.
    fn hoist(&self, data: &InstructionData, floor: usize) -> Option<(usize, Block)> {
        let operands = data
            .arguments(&self.function.dfg.value_lists)
            .iter()
            .map(|&operand| self.level_of(operand));
        let apart = self.scopes.iter().rposition(|&(kind, _)| kind == ScopeKind::Apart);
        let floor = operands.chain(apart).fold(floor, usize::max);
        (floor + 1..self.scopes.len()).find_map(|level| {
            if let ScopeKind::Loop(before) = self.scopes[level].0 {
                Some((level - 1, before))
            } else {
                None
            }
        })
    }

    /// Gives `inst` integer constants of its own. A shared one would hold a register across loops.
    fn copy_constants(&mut self, inst: Inst) {
        let (dfg, layout) = (&mut self.function.stencil.dfg, &mut self.function.stencil.layout);
        let operands: SmallVec<[Value; 4]> = dfg.inst_values(inst).collect();
        let copies: SmallVec<[Value; 4]> = operands
            .into_iter()
            .map(|operand| {
                let data = dfg.value_def(operand).inst().map(|source| dfg.insts[source]);
                let Some(data @ InstructionData::UnaryImm { imm, .. }) = data else {
                    return operand;
                };
                if i32::try_from(imm.bits()).is_err() {
                    return operand;
                }
                let copy = dfg.make_inst(data);
                dfg.make_inst_results(copy, dfg.value_type(operand));
                layout.insert_inst(copy, inst);
                dfg.first_result(copy)
            })
            .collect();
        dfg.overwrite_inst_values(inst, copies.into_iter());
    }

    fn write(&mut self, data: InstructionData, ty: Type, freshness: Option<Freshness>) -> Inst {
        let key = freshness.map(|freshness| (data, ty, freshness.version));
        if let Some(&inst) = key.and_then(|key| self.written.get(&key))
            && self.is_in_scope(self.function.dfg.first_result(inst))
        {
            return inst;
        }
        let inst = self.function.dfg.make_inst(data);
        self.function.dfg.make_inst_results(inst, ty);
        let hoisted = freshness.and_then(|freshness| self.hoist(&data, freshness.floor));
        match hoisted.and_then(|(_, block)| self.function.layout.last_inst(block)) {
            Some(jump) => self.function.layout.insert_inst(inst, jump),
            None => self.function.layout.append_inst(inst, self.block),
        }
        self.copy_constants(inst);
        let home = self.home(hoisted.map_or(self.level(), |(level, _)| level));
        self.function.dfg.inst_results(inst).iter().for_each(|&result| self.homes[result] = home);
        self.written.extend(key.map(|key| (key, inst)));
        inst
    }
}

/// Has all of Cranelift's instruction methods.
pub(super) struct Writer<'a> {
    builder: &'a mut Builder,
    freshness: Option<Freshness>,
}

impl<'a> InstBuilderBase<'a> for Writer<'a> {
    fn data_flow_graph(&self) -> &DataFlowGraph {
        &self.builder.function.dfg
    }

    fn data_flow_graph_mut(&mut self) -> &mut DataFlowGraph {
        &mut self.builder.function.dfg
    }

    fn build(self, data: InstructionData, ty: Type) -> (Inst, &'a mut DataFlowGraph) {
        (self.builder.write(data, ty, self.freshness), &mut self.builder.function.dfg)
    }

    fn build_aux_inst(&mut self, data: InstructionData, ty: Type) -> Inst {
        self.builder.write(data, ty, Some(Freshness::default()))
    }
}
