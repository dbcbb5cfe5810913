//! Calls from compiled code to the runtime: parallel loops, memory and extern funcs.

use std::collections::{BTreeSet, VecDeque};
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, StackSlotData, StackSlotKind, Value, types};

use super::function::{Emitter, TRUSTED, signature};
use super::{FrameHeader, Site};
use crate::ir::{BufferId, Id, Loop, Stmt, Storage, Window};

/// The body of a parallel loop, waiting to be written as a function.
pub(super) struct Task<'a> {
    pub(super) each: &'a Loop,
    row: usize,
    counters: Vec<u8>,
    buffers: Vec<BufferId>,
}

#[derive(Default)]
pub(super) struct Tasks<'a> {
    pub(super) waiting: VecDeque<Task<'a>>,
    /// How many there have been. Function 0 is the entry.
    count: usize,
}

impl Emitter<'_> {
    pub(super) fn frame_field(&mut self, offset: usize) -> Value {
        self.builder.pure().load(types::I64, TRUSTED.with_readonly(), self.frame, offset as i32)
    }

    /// Calls the runtime function at `field` of the frame, and returns its status.
    pub(super) fn call(&mut self, field: usize, arguments: &[Value]) -> Value {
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

    pub(super) fn parallel<'s>(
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

    pub(super) fn task<'s>(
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

    pub(super) fn allocate(&mut self, buffer: BufferId, elements: Id) {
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

    pub(super) fn call_extern(&mut self, func: usize, windows: &[Window]) {
        let mut words = Vec::new();
        for window in windows {
            let (address, displacement) = self.address(window.buffer, window.offset, 0);
            words.push(self.builder.pure().iadd_imm_s(address, i64::from(displacement)));
            words.extend(window.dims.iter().flatten().map(|&word| self.scalar(word)));
        }
        let (func, words) = (self.builder.int(func as i64), self.spill(&words));
        self.call_or_fail(offset_of!(FrameHeader, call_extern), &[func, words]);
        windows.last().inspect(|output| self.touch(output.buffer));
    }
}
