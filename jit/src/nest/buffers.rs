//! Gives each input and func its buffers: the caller's, or new ones on the stack or the heap.

use super::Builder;
use super::storage::{Fold, Layout, Size};
use crate::arguments::{Arguments, KnownStrides};
use crate::ir::{BufferId, BufferInfo, Interval, LoopKind, Stmt, Storage};
use crate::lang::Callee;

/// The size in bytes up to which a buffer of constant size may go on the stack.
const MAX_STACK_BUFFER: i64 = 16 << 10;
/// The most bytes that all stack buffers may take together.
const MAX_STACK: i64 = 96 << 10;

impl Builder<'_> {
    /// Creates the buffers and layouts of the inputs and outputs, whose memory the caller provides.
    pub(super) fn bind_arguments(&mut self, arguments: &Arguments, known_strides: &KnownStrides) {
        for (index, buffer) in arguments.buffers.iter().enumerate() {
            let callee = buffer.output.map_or_else(
                || Callee::Input(self.program.pipeline.inputs[index].1.handle),
                |(func, _)| Callee::Func(func.handle),
            );
            let region = arguments.region(self.graph, index);
            let mins = region.iter().map(|range| range.min).collect();
            let layout = Layout {
                buffer: BufferId(index as u32),
                mins,
                strides: arguments.strides(self.graph, known_strides, index),
                fold: None,
            };
            let reach = layout.reach(self.graph, &region);
            self.layouts.entry(callee).or_default().push(layout);
            let storage = Storage::Argument(buffer.first_word as u32);
            self.buffers.push(BufferInfo {
                name: buffer.name.clone(),
                ty: buffer.ty.stored(),
                storage,
                reach,
                func: self.program.func_of(callee),
            });
        }
    }

    /// Lays out a buffer for each part of `func`, and chooses between the stack and the heap. It
    /// does nothing for an output. [`level`](Self::level) adds the `Allocate` statements later.
    pub(super) fn allocate(&mut self, func: usize, fold: Option<Fold>) {
        let Some(region) = self.stored.remove(&func) else { return };
        let realized = &self.program.funcs[func];
        // Buffers that extern funcs see stay off the stack: closures get references to their
        // elements, and stack memory is not initialised.
        let is_lent = self.program.is_lent(func);
        let mut layouts = Vec::new();
        let mut allocations = Vec::new();
        for (part, ty) in realized.def.types().enumerate() {
            let buffer = BufferId(self.buffers.len() as u32);
            let (layout, Size { elements, max_elements }) = Layout::packed(
                self.graph,
                buffer,
                &realized.def.schedule.storage_order,
                (&region, &self.root[func][0]),
                fold,
            );
            let bytes =
                self.graph.as_int(elements).map(|elements| elements.saturating_mul(ty.bytes()));
            let bytes = bytes.filter(|&bytes| {
                !is_lent
                    && (1..=MAX_STACK_BUFFER.min(MAX_STACK - self.stack_bytes)).contains(&bytes)
            });
            self.stack_bytes += bytes.unwrap_or(0);
            let storage =
                bytes.map_or(Storage::Heap, |bytes| Storage::Stack { bytes: bytes as u32 });
            self.buffers.push(BufferInfo {
                name: realized.def.part_name(part),
                ty: ty.stored(),
                storage,
                reach: Interval {
                    min: self.graph.int(0),
                    max: self.graph.offset(max_elements, -1),
                },
                func: Some(func),
            });
            layouts.push(layout);
            allocations.push((buffer, elements));
        }
        self.layouts.insert(self.program.callee(func), layouts);
        self.allocations.insert(func, allocations);
    }

    /// Frees the heap buffers, from index `first` on, that a stage kept from one iteration to the
    /// next.
    pub(super) fn free_scratch_from(&self, first: usize) -> impl Iterator<Item = Stmt> {
        let is_scratch = |buffer: &BufferInfo| {
            buffer.storage == Storage::Heap
                && buffer.func.is_some_and(|func| self.is_serial_scratch(func))
        };
        (first..self.buffers.len())
            .filter(move |&buffer| is_scratch(&self.buffers[buffer]))
            .map(|buffer| Stmt::Free(BufferId(buffer as u32)))
    }

    /// Whether a func is stored inside a loop, but not inside a parallel one. The tasks of a
    /// parallel loop free their own buffers.
    fn is_serial_scratch(&self, func: usize) -> bool {
        let store = &self.program.funcs[func].store;
        !store.is_empty()
            && store.iter().all(|step| self.program.axis(step).kind != LoopKind::Parallel)
    }
}
