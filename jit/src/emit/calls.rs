//! Calls from compiled code to the runtime: parallel loops, memory, extern funcs and rare arithmetic.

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

    /// Calls a runtime function, and returns `FAILED` from the compiled function if its status is
    /// not 0.
    fn call_or_fail(&mut self, field: usize, arguments: &[Value]) {
        let status = self.call(field, arguments);
        self.fail_unless_zero(status);
    }

    pub(super) fn fail_unless_zero(&mut self, status: Value) {
        let zero = self.builder.constant(self.builder.ty(status), 0);
        let has_succeeded = self.builder.equal(status, zero);
        let [success, failure] = self.builder.branch(has_succeeded);
        self.emit_cold(failure, |_| Exit::Return(FAILED));
        self.builder.switch_to(success);
    }

    /// Has the runtime compute entry `entry` of [`Arith::LIBRARY`] on scalar `operands`. The calls have no
    /// effects, so they may be shared and hoisted.
    pub(super) fn call_library(&mut self, entry: usize, operands: &[Id]) -> Value {
        let ty = Arith::LIBRARY[entry].1;
        let words = [0, 1, 2].map(|place| {
            let value = self.scalar(operands[place % operands.len()]);
            let bits = self.builder.bitcast(value, Ty::int(ty.bits(), 0));
            self.builder.extend(bits, false, 64)
        });
        let mut half = |which: usize| {
            let selector = self.builder.word((2 * entry + which) as i64);
            let arguments = [&[self.frame, selector][..], &words].concat();
            let call = Op::Call(offset_of!(FrameHeader, library) as i32);
            self.builder.pure(call, Ty::scalar(Type::U32), &arguments)
        };
        let mut bits = half(0);
        if ty.bits() == 64 {
            let [low, high] = [bits, half(1)].map(|half| self.builder.extend(half, false, 64));
            let high = self.builder.scale(high, 1 << 32);
            bits = self.builder.add(low, high);
        }
        self.builder.bitcast(bits, Ty::scalar(ty))
    }

    /// Copies `words` to a new stack slot, and returns its address.
    fn copy_to_stack(&mut self, words: &[Value]) -> Value {
        let stack_slot = self.builder.new_stack_slot(8 * words.len() as u32);
        let address = self.builder.stack_address(stack_slot);
        for (place, &word) in words.iter().enumerate() {
            self.builder.store(word, Pointer::new(address, 8 * place));
        }
        address
    }

    /// Queues the body of `each` as a task, and emits the call that has the runtime run it in
    /// parallel from `first` to `last`.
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
        let buffers = || self.allocations.iter().filter(|(buffer, _)| used.contains(*buffer));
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
        let captured = self.copy_to_stack(&captured);
        self.call_or_fail(
            offset_of!(FrameHeader, parallel),
            &[function, row, captured, first, last],
        );
        stored.into_iter().for_each(|buffer| self.invalidate_loads(buffer));
    }

    /// Emits a task's function, which loads the values at `captured` and runs the loop over
    /// `range`.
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
                let stack_slot = *self
                    .stack_slots
                    .entry(buffer)
                    .or_insert_with(|| self.builder.new_stack_slot(bytes));
                self.builder.stack_address(stack_slot)
            }
            _ => self.allocate_on_heap(buffer, elements),
        };
        self.allocations.insert(buffer, Allocation { address, elements });
    }

    /// Returns the address of heap memory for `buffer`. The runtime is called only if the memory
    /// that the buffer had last time is too small.
    fn allocate_on_heap(&mut self, buffer: BufferId, elements: Id) -> Value {
        let bytes = self.graph.sum(0, &[(elements, self.element_type(buffer).bytes())]);
        let bytes = self.scalar(bytes);
        let sites = self.frame_field(offset_of!(FrameHeader, sites));
        let field =
            |offset: usize| Pointer::new(sites, buffer.index() * size_of::<Site>() + offset);
        let held = self.builder.load(Ty::WORD, field(offset_of!(Site, bytes)), None);
        let is_short = self.builder.arith(Arith::Lt, false, &[held, bytes]);
        let [grow, enough] = self.builder.branch(is_short);
        let ready = self.builder.new_block();
        self.emit_cold(grow, |emitter| {
            let number = emitter.builder.word(buffer.0.into());
            emitter.call_or_fail(offset_of!(FrameHeader, allocate), &[number, bytes]);
            Exit::Jump(ready, Vec::new())
        });
        self.builder.switch_to(enough);
        self.builder.end(Exit::Jump(ready, Vec::new()));
        self.builder.switch_to(ready);
        self.builder.load(Ty::WORD, field(offset_of!(Site, address)), None)
    }

    /// Calls an extern func. Each buffer is passed on the stack as its address, followed by the
    /// first coordinate, extent and stride of each dimension.
    pub(super) fn call_extern(&mut self, func: usize, buffers: &[ExternBuffer]) {
        let mut words = Vec::new();
        for buffer in buffers {
            let Pointer { base, displacement, .. } = self.base_address(buffer.id, buffer.offset);
            words.push(self.sum([(base, 1)].into_iter().collect(), displacement.into()));
            words.extend(buffer.dims.iter().flatten().map(|&word| self.scalar(word)));
        }
        let func = self.builder.word(func as i64);
        let words = self.copy_to_stack(&words);
        self.call_or_fail(offset_of!(FrameHeader, call_extern), &[func, words]);
        buffers.last().inspect(|output| self.invalidate_loads(output.id));
    }
}
