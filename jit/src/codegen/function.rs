//! The functions of a pipeline, and what is known while one is written.

use std::collections::BTreeMap;

use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, MemFlagsData, Signature, StackSlot, Value, types,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::builder::Builder;
use super::calls::{Task, Tasks};
use super::target::Features;
use super::too_much_code;
use crate::error::Result;
use crate::ir::{Access, BufferId, BufferInfo, Graph, Id, Neighbours};
use crate::limits;
use crate::lower::{Lowered, Rows};

pub(super) const TRUSTED: MemFlagsData = MemFlagsData::trusted();

type Locals = BTreeMap<u32, SmallVec<[Value; 4]>>;

/// Writes one function.
pub(super) struct Emitter<'a> {
    pub(super) builder: Builder,
    pub(super) graph: &'a mut Graph,
    pub(super) buffers: &'a [BufferInfo],
    pub(super) rows: Option<&'a Rows>,
    pub(super) frame: Value,
    /// Returns a failure; made when first needed.
    pub(super) failure: Option<Block>,
    /// The row whose token was stored last.
    pub(super) row: usize,
    pub(super) counters: BTreeMap<u8, Value>,
    pub(super) bases: BTreeMap<BufferId, Value>,
    pub(super) stack_slots: FxHashMap<BufferId, StackSlot>,
    pub(super) locals: Locals,
    pub(super) known: FxHashMap<(Id, (u32, u32)), (Value, u32)>,
    pub(super) accesses: FxHashMap<Id, Access>,
    /// Those of the innermost block.
    pub(super) neighbours: Neighbours,
    pub(super) statement: u32,
    /// For each buffer, the `clock` when it was last stored to; and the same when the innermost loop began.
    pub(super) versions: Vec<u32>,
    pub(super) loop_version: u32,
    pub(super) clock: u32,
}

/// Writes the entry and each parallel loop's body, and gives each to `done` with its index, its
/// name, and whether more follow.
pub(super) fn write_all(
    lowered: &mut Lowered,
    name: &str,
    isa: &dyn TargetIsa,
    mut done: impl FnMut(usize, String, Function, bool),
) -> Result<()> {
    let Lowered { graph, body, buffers, rows, .. } = lowered;
    let (mut tasks, mut index, mut next) = (Tasks::default(), 0, None);
    let (features, mut budget) = (Features::of(isa), limits::INSTRUCTIONS);
    loop {
        let mut function = Function::new();
        function.signature = signature(isa.default_call_conv(), 4);
        let mut builder = Builder::new(function, features, budget);
        let [frame, captured, first, last] =
            [(); 4].map(|()| builder.parameter(builder.block, types::I64));
        let mut emitter = Emitter::new(builder, frame, graph, buffers, rows.as_ref());
        match &next {
            None => emitter.block(body, &mut tasks),
            Some(task) => emitter.task(task, captured, (first, last), &mut tasks),
        }
        let function = emitter.finish();
        budget = budget.checked_sub(function.dfg.num_insts()).ok_or_else(|| {
            too_much_code(
                name,
                format!("its code has more than {} instructions", limits::INSTRUCTIONS),
            )
        })?;
        let name =
            next.map_or(name.to_owned(), |task: Task<'_>| format!("{name}: {}", task.each.name));
        next = tasks.waiting.pop_front();
        done(index, name, function, next.is_some());
        if next.is_none() {
            return Ok(());
        }
        index += 1;
    }
}

/// Every function, compiled or called, takes words and returns a status.
pub(super) fn signature(convention: CallConv, words: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(types::I64); words],
        returns: vec![AbiParam::new(types::I32)],
        call_conv: convention,
    }
}

impl<'a> Emitter<'a> {
    fn new(
        builder: Builder,
        frame: Value,
        graph: &'a mut Graph,
        buffers: &'a [BufferInfo],
        rows: Option<&'a Rows>,
    ) -> Self {
        Self {
            builder,
            graph,
            buffers,
            rows,
            frame,
            failure: None,
            row: rows.map_or(0, |rows| rows.first),
            counters: BTreeMap::new(),
            bases: BTreeMap::new(),
            stack_slots: FxHashMap::default(),
            locals: Locals::new(),
            known: FxHashMap::default(),
            accesses: FxHashMap::default(),
            neighbours: Neighbours::default(),
            statement: 0,
            versions: vec![0; buffers.len()],
            loop_version: 0,
            clock: 0,
        }
    }

    fn finish(mut self) -> Function {
        for (block, status) in
            [(None, 0)].into_iter().chain(self.failure.map(|block| (Some(block), 1)))
        {
            block.inspect(|&block| self.builder.switch_to(block));
            let status = self.builder.fixed().iconst(types::I32, status);
            self.builder.fixed().return_(&[status]);
        }
        self.builder.function
    }
}
