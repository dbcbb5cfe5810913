//! Calls from compiled code to the runtime: parallel loops, memory and extern funcs.

use std::mem::offset_of;

use super::{Allocation, Emitter, Task};
use crate::Type;
use crate::abi::{FAILED, FrameHeader, Site};
use crate::ir::{BufferId, ExternBuffer, Id, Loop, Stmt, Storage};
use crate::lir::{Exit, Op, Pointer, Ty, Value};
use crate::scalar::Arith;

impl<'nest> Emitter<'_, 'nest> {
    /// Calls the runtime function at `field` of the frame, and returns its status.
    pub(super) fn call(&mut self, field: usize, arguments: &[Value]) -> Value {
        self.builder.effect(
            Op::Call(field as i32),
            Ty::scalar(Type::U32),
            &[&[self.frame], arguments].concat(),
        )
    }

    fn call_or_fail(&mut self, field: usize, arguments: &[Value]) {
        let status = self.call(field, arguments);
        let zero = self.builder.constant(self.builder.ty(status), 0);
        let has_succeeded = self.builder.equal(status, zero);
        let [success, failure] = self.builder.branch(has_succeeded);
        self.rarely(failure, |_| Exit::Return(FAILED));
        self.builder.switch_to(success);
    }

    /// The address of a copy of `words` on the stack.
    fn spill(&mut self, words: &[Value]) -> Value {
        let slot = self.builder.new_stack_slot(8 * words.len() as u32);
        let address = self.builder.stack_address(slot);
        for (place, &word) in words.iter().enumerate() {
            self.builder.store(word, Pointer::new(address, 8 * place));
        }
        address
    }

    pub(super) fn parallel(&mut self, each: &'nest Loop, (first, last): (Value, Value)) {
        let stored = self.effects(&each.body).buffers;
        let mut used = stored.clone();
        Stmt::walk(&each.body, &mut |stmt| match stmt {
            Stmt::Store(writes) => {
                used.extend(Stmt::loads(self.graph, writes).into_iter().map(|(buffer, _)| buffer))
            }
            Stmt::Extern { buffers, .. } => used.extend(buffers.iter().map(|buffer| buffer.id)),
            _ => {}
        });
        let buffers = || self.allocations.iter().filter(|(buffer, _)| used.contains(buffer));
        let addresses = buffers().map(|(_, allocation)| allocation.address);
        let captured = Vec::from_iter(self.counters.values().copied().chain(addresses));
        self.progress.tasks += 1;
        self.progress.waiting.push_back(Task {
            each,
            row: self.row,
            counters: self.counters.keys().copied().collect(),
            buffers: buffers().map(|(&buffer, allocation)| (buffer, allocation.elements)).collect(),
        });
        let [function, row] =
            [self.progress.tasks, self.row].map(|number| self.builder.word(number as i64));
        let captured = self.spill(&captured);
        self.call_or_fail(
            offset_of!(FrameHeader, parallel),
            &[function, row, captured, first, last],
        );
        stored.into_iter().for_each(|buffer| self.touch(buffer));
    }

    pub(super) fn task(&mut self, task: &Task<'nest>, captured: Value, range: (Value, Value)) {
        let mut words =
            (0..).map(|place| self.builder.load(Ty::WORD, Pointer::new(captured, 8 * place), None));
        self.counters = task.counters.iter().copied().zip(&mut words).collect();
        let allocation =
            |(&(buffer, elements), address)| (buffer, Allocation { address, elements });
        self.allocations = task.buffers.iter().zip(words).map(allocation).collect();
        self.row = task.row;
        self.serial(task.each, range);
    }

    pub(super) fn allocate(&mut self, buffer: BufferId, elements: Id) {
        let address = match self.buffers[buffer.index()].storage {
            Storage::Stack { bytes } => {
                let slot = *self
                    .stack_slots
                    .entry(buffer)
                    .or_insert_with(|| self.builder.new_stack_slot(bytes));
                self.builder.stack_address(slot)
            }
            _ => self.allocate_on_heap(buffer, elements),
        };
        self.allocations.insert(buffer, Allocation { address, elements });
    }

    /// Calls the runtime only if the memory that the buffer had last time will not do.
    fn allocate_on_heap(&mut self, buffer: BufferId, elements: Id) -> Value {
        let bytes = self.graph.sum(0, &[(elements, self.element_type(buffer).bytes())]);
        let (bytes, sites) = (self.scalar(bytes), self.frame_field(offset_of!(FrameHeader, sites)));
        let field =
            |offset: usize| Pointer::new(sites, buffer.index() * size_of::<Site>() + offset);
        let held = self.builder.load(Ty::WORD, field(offset_of!(Site, bytes)), None);
        let is_short = self.builder.arith(Arith::Lt, false, &[held, bytes]);
        let ([grow, enough], ready) = (self.builder.branch(is_short), self.builder.new_block());
        self.rarely(grow, |emitter| {
            let number = emitter.builder.word(buffer.0.into());
            emitter.call_or_fail(offset_of!(FrameHeader, allocate), &[number, bytes]);
            Exit::Jump(ready, Vec::new())
        });
        self.builder.switch_to(enough);
        self.builder.end(Exit::Jump(ready, Vec::new()));
        self.builder.switch_to(ready);
        self.builder.load(Ty::WORD, field(offset_of!(Site, address)), None)
    }

    pub(super) fn call_extern(&mut self, func: usize, buffers: &[ExternBuffer]) {
        let mut words = Vec::new();
        for buffer in buffers {
            let Pointer { base, displacement, .. } = self.base_address(buffer.id, buffer.offset);
            words.push(self.sum([(base, 1)].into_iter().collect(), displacement.into()));
            words.extend(buffer.dims.iter().flatten().map(|&word| self.scalar(word)));
        }
        let (func, words) = (self.builder.word(func as i64), self.spill(&words));
        self.call_or_fail(offset_of!(FrameHeader, call_extern), &[func, words]);
        buffers.last().inspect(|output| self.touch(output.id));
    }
}
