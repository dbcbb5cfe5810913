//! Statements, and the functions that hold them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, Function, InstBuilder, MemFlagsData, Signature, StackSlotData,
    StackSlotKind, Value, types,
};
use cranelift_codegen::isa::TargetIsa;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::builder::{Builder, ScopeKind};
use super::target::Features;
use super::{FrameHeader, Site, emit_token_store, too_much_code};
use crate::error::Result;
use crate::ir::{
    Access, BufferId, BufferInfo, Graph, Id, Loop, LoopKind, Op, Place, Stmt, Storage, Window,
    Write,
};
use crate::limits;
use crate::lower::{Lowered, Rows};

const TRUSTED: MemFlagsData = MemFlagsData::trusted();

type Locals = BTreeMap<u32, SmallVec<[Value; 4]>>;

/// The body of a parallel loop, waiting to be written as a function.
struct Task<'a> {
    each: &'a Loop,
    row: usize,
    counters: Vec<u8>,
    buffers: Vec<BufferId>,
}

#[derive(Default)]
struct Tasks<'a> {
    waiting: VecDeque<Task<'a>>,
    /// How many there have been. Function 0 is the entry.
    count: usize,
}

/// Writes one function.
pub(super) struct Emitter<'a> {
    pub(super) builder: Builder,
    pub(super) graph: &'a mut Graph,
    pub(super) buffers: &'a [BufferInfo],
    rows: Option<&'a Rows>,
    frame: Value,
    /// Returns a failure; made when first needed.
    failure: Option<Block>,
    /// The row whose token was stored last.
    row: usize,
    pub(super) counters: BTreeMap<u8, Value>,
    pub(super) bases: BTreeMap<BufferId, Value>,
    stack_slots: FxHashMap<BufferId, cranelift_codegen::ir::StackSlot>,
    pub(super) locals: Locals,
    pub(super) known: FxHashMap<(Id, (u32, u32)), (Value, u32)>,
    pub(super) accesses: FxHashMap<Id, Access>,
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
        let (counters, bases, stack_slots, locals, known, accesses) = Default::default();
        let (rows, versions) = (rows.as_ref(), vec![0; buffers.len()]);
        let mut emitter = Emitter {
            builder,
            graph,
            buffers,
            rows,
            frame,
            failure: None,
            row: rows.map_or(0, |rows| rows.first),
            counters,
            bases,
            stack_slots,
            locals,
            known,
            accesses,
            statement: 0,
            versions,
            loop_version: 0,
            clock: 0,
        };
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
fn signature(convention: cranelift_codegen::isa::CallConv, words: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(types::I64); words],
        returns: vec![AbiParam::new(types::I32)],
        call_conv: convention,
    }
}

fn block_args(values: impl IntoIterator<Item = Value>) -> Vec<BlockArg> {
    values.into_iter().map(BlockArg::Value).collect()
}

impl Emitter<'_> {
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

    pub(super) fn frame_field(&mut self, offset: usize) -> Value {
        self.builder.pure().load(types::I64, TRUSTED.with_readonly(), self.frame, offset as i32)
    }

    /// Calls the runtime function at `field` of the frame, and returns its status.
    fn call(&mut self, field: usize, arguments: &[Value]) -> Value {
        let convention = self.builder.function.signature.call_conv;
        let signature =
            self.builder.function.import_signature(signature(convention, 1 + arguments.len()));
        let callee = self.builder.fixed().load(types::I64, TRUSTED, self.frame, field as i32);
        let call = self.builder.fixed().call_indirect(
            signature,
            callee,
            &[&[self.frame], arguments].concat(),
        );
        self.builder.function.dfg.first_result(call)
    }

    fn call_or_fail(&mut self, field: usize, arguments: &[Value]) {
        let (status, next) = (self.call(field, arguments), self.builder.new_block());
        let failure = *self.failure.get_or_insert_with(|| self.builder.new_block());
        self.builder.fixed().brif(status, failure, &[], next, &[]);
        self.builder.switch_to(next);
    }

    /// The address of a copy of `words` on the stack.
    fn spill(&mut self, words: &[Value]) -> Value {
        let slot = self.builder.function.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            8 * words.len() as u32,
            3,
        ));
        let address = self.builder.fixed().stack_addr(types::I64, slot, 0);
        for (offset, &word) in (0..).step_by(8).zip(words) {
            self.builder.fixed().store(TRUSTED, word, address, offset);
        }
        address
    }

    fn block<'s>(&mut self, body: &'s [Stmt], tasks: &mut Tasks<'s>) {
        for stmt in body {
            self.statement += 1;
            match stmt {
                Stmt::For(each) => {
                    let range = (self.scalar(each.range.min), self.scalar(each.range.max));
                    if each.kind == LoopKind::Parallel {
                        self.parallel(each, range, tasks)
                    } else {
                        self.serial(each, range, tasks)
                    }
                }
                Stmt::If { condition, then, otherwise } => {
                    self.branch(stmt, *condition, [then, otherwise], tasks)
                }
                Stmt::Produce { body, .. } => self.block(body, tasks),
                Stmt::Store(writes) => self.write(writes),
                Stmt::Allocate { buffer, elements } => self.allocate(*buffer, *elements),
                Stmt::Free(buffer) => {
                    let buffer = self.builder.int(buffer.0.into());
                    self.call(offset_of!(FrameHeader, free), &[buffer]);
                }
                Stmt::Extern { func, windows } => self.call_extern(*func, windows),
                Stmt::Enter(row) => {
                    let (slot, rows) = (
                        self.frame_field(offset_of!(FrameHeader, slot)),
                        self.rows.expect("only instrumented code has tokens"),
                    );
                    emit_token_store(
                        &mut self.builder.cursor(),
                        slot,
                        rows.pipeline.token(rows.funcs[*row]),
                    );
                    self.row = *row;
                }
                Stmt::Stage(row) => {
                    self.row = *row;
                    let row = self.builder.int(*row as i64);
                    self.call(offset_of!(FrameHeader, start_stage), &[row]);
                }
                Stmt::Count { tally, trips } => {
                    let (trips, tallies) =
                        (self.scalar(*trips), self.frame_field(offset_of!(FrameHeader, tallies)));
                    let before =
                        self.builder.fixed().load(types::I64, TRUSTED, tallies, 8 * *tally as i32);
                    let after = self.builder.fixed().iadd(before, trips);
                    self.builder.fixed().store(TRUSTED, after, tallies, 8 * *tally as i32);
                }
            }
        }
    }

    fn write(&mut self, writes: &[Write]) {
        let mut assigned = Vec::new();
        let is_written = |buffer: BufferId| {
            writes.iter().any(
                |write| matches!(write.place, Place::Memory { buffer: own, .. } if own == buffer),
            )
        };
        // One part of a tuple must not see what another has just stored.
        let is_entangled = writes.len() > 1
            && Stmt::loads(self.graph, writes).into_iter().any(|(buffer, _)| is_written(buffer));
        for write in writes {
            match write.place {
                Place::Local(local) => {
                    assigned.push((self.local_id(local), self.prepare(local, write.values[0])))
                }
                Place::Memory { offset, .. } if is_entangled => {
                    self.prepare(offset, write.values[0]);
                    // The offset may itself be read from one of the buffers.
                    for lane in 0..self.graph[offset].lanes.max(1) {
                        let offset = self.graph.lane(offset, lane);
                        for (term, _) in self.graph.linear(offset).terms {
                            self.scalar(term);
                        }
                    }
                }
                Place::Memory { .. } => {}
            }
        }
        for write in writes {
            if let Place::Memory { buffer, offset } = write.place {
                self.store(buffer, offset, &write.values);
            }
        }
        self.locals.extend(assigned);
    }

    fn local_id(&self, local: Id) -> u32 {
        let Op::Local { id, .. } = self.graph[local].op else {
            unreachable!("a local's place is a local")
        };
        id
    }

    /// The locals in scope that `body` assigns, and the buffers that it stores to.
    fn effects(&self, body: &[Stmt]) -> (BTreeSet<u32>, BTreeSet<BufferId>) {
        let (mut locals, mut buffers) = (BTreeSet::new(), BTreeSet::new());
        Stmt::walk(body, &mut |stmt| match stmt {
            Stmt::Store(writes) => writes.iter().for_each(|write| match write.place {
                Place::Memory { buffer, .. } => drop(buffers.insert(buffer)),
                Place::Local(local) => locals
                    .extend(Some(self.local_id(local)).filter(|id| self.locals.contains_key(id))),
            }),
            Stmt::Extern { windows, .. } => {
                buffers.extend(windows.last().map(|window| window.buffer))
            }
            _ => {}
        });
        (locals, buffers)
    }

    fn carried(&self, locals: &BTreeSet<u32>) -> impl Iterator<Item = Value> {
        locals.iter().flat_map(|id| &self.locals[id]).copied()
    }

    /// Continues in `block`, where `locals` arrive as parameters.
    fn receive(&mut self, block: Block, locals: &BTreeSet<u32>) {
        self.builder.switch_to(block);
        for (_, registers) in self.locals.iter_mut().filter(|(id, _)| locals.contains(id)) {
            registers.iter_mut().for_each(|register| {
                *register = self.builder.parameter(block, self.builder.type_of(*register))
            });
        }
    }

    fn branch<'s>(
        &mut self,
        whole: &Stmt,
        condition: Id,
        bodies: [&'s Vec<Stmt>; 2],
        tasks: &mut Tasks<'s>,
    ) {
        let (condition, (locals, _)) =
            (self.scalar(condition), self.effects(std::slice::from_ref(whole)));
        let [then, otherwise, after] = [(); 3].map(|()| self.builder.new_block());
        self.builder.fixed().brif(condition, then, &[], otherwise, &[]);
        for ((block, kind), body) in
            [(then, ScopeKind::Branch), (otherwise, ScopeKind::Apart)].into_iter().zip(bodies)
        {
            let before = (self.locals.clone(), self.bases.clone());
            self.builder.open(kind);
            self.builder.switch_to(block);
            self.block(body, tasks);
            let carried = block_args(self.carried(&locals));
            self.builder.fixed().jump(after, &carried);
            self.builder.close();
            (self.locals, self.bases) = before;
        }
        self.receive(after, &locals);
    }

    fn serial<'s>(&mut self, each: &'s Loop, (first, last): (Value, Value), tasks: &mut Tasks<'s>) {
        let ((locals, stored), before) =
            (self.effects(&each.body), (self.locals.clone(), self.bases.clone()));
        let [entry, head, after] = [(); 3].map(|()| self.builder.new_block());
        let (runs, carried) = (
            self.builder.pure().icmp(IntCC::SignedLessThanOrEqual, first, last),
            block_args(self.carried(&locals)),
        );
        let always_runs = self.graph.at_most(each.range.min, each.range.max);
        if self.graph.as_bool(always_runs) == Some(true) {
            self.builder.fixed().jump(entry, &[]);
        } else {
            self.builder.fixed().brif(runs, entry, &[], after, &carried);
        }
        self.builder.open(if each.kind == LoopKind::Remainder {
            ScopeKind::Apart
        } else {
            ScopeKind::Branch
        });
        self.builder.switch_to(entry);
        self.builder.fixed().jump(head, &[&[first.into()], &carried[..]].concat());

        self.builder.open(ScopeKind::Loop(entry));
        let counter = self.builder.parameter(head, types::I64);
        self.receive(head, &locals);
        self.counters.insert(each.depth, counter);
        let outer_version = std::mem::replace(&mut self.loop_version, self.clock + 1);
        stored.iter().for_each(|&buffer| self.touch(buffer));
        self.block(&each.body, tasks);

        let (step, ends_at_last) = if let LoopKind::Stepped { step, ends_at_max } = each.kind {
            (step.into(), ends_at_max)
        } else {
            (1, false)
        };
        let (next, carried) =
            (self.builder.fixed().iadd_imm_u(counter, step), block_args(self.carried(&locals)));
        let again = |counter: Value| [&[counter.into()], &carried[..]].concat();
        let goes_on = self.builder.fixed().icmp(IntCC::SignedLessThanOrEqual, next, last);
        if ends_at_last {
            let tail = self.builder.new_block();
            self.builder.fixed().brif(goes_on, head, &again(next), tail, &[]);
            self.builder.switch_to(tail);
            let end = self.builder.fixed().iadd_imm_u(last, step);
            let fell_short = self.builder.fixed().icmp(IntCC::SignedLessThan, next, end);
            self.builder.fixed().brif(fell_short, head, &again(last), after, &carried);
        } else {
            self.builder.fixed().brif(goes_on, head, &again(next), after, &carried);
        }
        self.builder.close();
        self.builder.close();
        self.counters.remove(&each.depth);
        (self.locals, self.bases, self.loop_version) = (before.0, before.1, outer_version);
        self.receive(after, &locals);
    }

    fn parallel<'s>(
        &mut self,
        each: &'s Loop,
        (first, last): (Value, Value),
        tasks: &mut Tasks<'s>,
    ) {
        let mut used = BTreeSet::new();
        Stmt::walk(&each.body, &mut |stmt| match stmt {
            Stmt::Store(writes) => {
                used.extend(Stmt::loads(self.graph, writes).into_iter().map(|(buffer, _)| buffer))
            }
            Stmt::Extern { windows, .. } => used.extend(windows.iter().map(|window| window.buffer)),
            _ => {}
        });
        let stored = self.effects(&each.body).1;
        let buffers: Vec<BufferId> =
            used.union(&stored).copied().filter(|buffer| self.bases.contains_key(buffer)).collect();
        let captured: Vec<Value> = self
            .counters
            .values()
            .chain(buffers.iter().map(|buffer| &self.bases[buffer]))
            .copied()
            .collect();
        tasks.count += 1;
        tasks.waiting.push_back(Task {
            each,
            row: self.row,
            counters: self.counters.keys().copied().collect(),
            buffers,
        });
        let (function, row, captured) = (
            self.builder.int(tasks.count as i64),
            self.builder.int(self.row as i64),
            self.spill(&captured),
        );
        self.call_or_fail(
            offset_of!(FrameHeader, parallel),
            &[function, row, captured, first, last],
        );
        stored.into_iter().for_each(|buffer| self.touch(buffer));
    }

    fn task<'s>(
        &mut self,
        task: &Task<'s>,
        captured: Value,
        range: (Value, Value),
        tasks: &mut Tasks<'s>,
    ) {
        let mut words = (0..)
            .step_by(8)
            .map(|offset| self.builder.fixed().load(types::I64, TRUSTED, captured, offset));
        self.counters = task.counters.iter().copied().zip(&mut words).collect();
        self.bases = task.buffers.iter().copied().zip(words).collect();
        self.row = task.row;
        self.serial(task.each, range, tasks);
    }

    fn allocate(&mut self, buffer: BufferId, elements: Id) {
        let info = &self.buffers[buffer.0 as usize];
        let base = if let Storage::Stack { bytes } = info.storage {
            let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4);
            let slot = *self
                .stack_slots
                .entry(buffer)
                .or_insert_with(|| self.builder.function.create_sized_stack_slot(slot));
            self.builder.pure().stack_addr(types::I64, slot, 0)
        } else {
            let bytes = self.graph.sum(0, &[(elements, info.ty.bytes())]);
            let (bytes, sites) =
                (self.scalar(bytes), self.frame_field(offset_of!(FrameHeader, sites)));
            let field = |offset: usize| (buffer.0 as usize * size_of::<Site>() + offset) as i32;
            let held = self.builder.fixed().load(
                types::I64,
                TRUSTED,
                sites,
                field(offset_of!(Site, bytes)),
            );
            let (is_short, number) = (
                self.builder.fixed().icmp(IntCC::UnsignedLessThan, held, bytes),
                self.builder.int(buffer.0.into()),
            );
            let [grow, ready] = [(); 2].map(|()| self.builder.new_block());
            self.builder.fixed().brif(is_short, grow, &[], ready, &[]);
            self.builder.switch_to(grow);
            self.call_or_fail(offset_of!(FrameHeader, allocate), &[number, bytes]);
            self.builder.fixed().jump(ready, &[]);
            self.builder.switch_to(ready);
            self.builder.fixed().load(types::I64, TRUSTED, sites, field(offset_of!(Site, address)))
        };
        self.bases.insert(buffer, base);
    }

    fn call_extern(&mut self, func: usize, windows: &[Window]) {
        let mut words = Vec::new();
        for window in windows {
            let (address, displacement) = self.address(window.buffer, window.words[0], 0);
            words.push(self.builder.pure().iadd_imm_s(address, i64::from(displacement)));
            words.extend(window.words[1..].iter().map(|&word| self.scalar(word)));
        }
        let (func, words) = (self.builder.int(func as i64), self.spill(&words));
        self.call_or_fail(offset_of!(FrameHeader, call_extern), &[func, words]);
        windows.last().inspect(|output| self.touch(output.buffer));
    }
}
