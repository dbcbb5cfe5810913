//! Vector loads whose offsets are known only at run time: table lookups in registers, and gathers
//! from memory.

use super::{Emitter, Piece};
use crate::Type;
use crate::ir::{BufferId, Id, LaneOffsets};
use crate::lir::{self, Pointer, Ty, Value};
use crate::scalar::Arith;

impl Emitter<'_, '_> {
    /// Loads every element that the lanes of `offset` could refer to into registers, and looks each
    /// lane up there. With `is_sorted`, the first lane has the least offset and the last lane the
    /// greatest.
    pub(super) fn look_up(
        &mut self,
        buffer: BufferId,
        (offset, split): (Id, LaneOffsets),
        is_sorted: bool,
        piece: Piece,
    ) -> Value {
        let ty = self.element_type(buffer);
        let (low, high) = self.graph[split.offsets].range.ints();
        let (first, last) = if is_sorted {
            (self.graph.lane(offset, 0), self.graph.lane(offset, self.graph[offset].lanes - 1))
        } else {
            // The range of the offsets may be wider than what bounds inference found to be needed.
            let reach = self.reach(buffer);
            let least = self.graph.offset(split.base, low as i64);
            (self.graph.max(least, reach.min), reach.max)
        };
        let count = self.graph.sum(1, &[(last, 1), (first, -1)]);

        let entries = (high - low + 1) as u32;
        let index_type = Type::int(ty.bits().max(if entries > 256 { 16 } else { 8 }), false);
        let from_first = LaneOffsets { base: self.graph.sub(split.base, first), ..split };
        let index = self.graph.wrapped(from_first, index_type);
        self.look_up_among(buffer, (first, count), index, 0..entries, piece)
    }

    /// Looks `index` up in the range `entries` of a table. `table` is the offset of its first
    /// element and the number of elements that may be read. If one instruction cannot take all the
    /// entries, a bit of the index selects between lookups in their two halves.
    fn look_up_among(
        &mut self,
        buffer: BufferId,
        table: (Id, Id),
        index: Id,
        entries: std::ops::Range<u32>,
        piece: Piece,
    ) -> Value {
        let ty = self.element_type(buffer);
        let (per_register, registers) = self.builder.machine.table_shape(ty.bits());
        if entries.len() as u32 <= per_register * registers {
            let low_bits = self.graph.cast(index, Type::int(ty.bits(), false));
            let mut operands = vec![self.vector(low_bits, ty.bits(), piece)];
            let starts = entries.step_by(per_register as usize);
            operands.extend(starts.map(|start| {
                let entries = self.load_first(buffer, per_register, table, start.into());
                self.builder.concat_all(&vec![entries; piece.lanes.div_ceil(per_register) as usize])
            }));
            return self.builder.pure(lir::Op::Lookup, Ty::new(ty, piece.lanes), &operands);
        }
        let half = (entries.len() as u32).next_power_of_two() / 2;
        let [lower, upper] =
            [entries.start..entries.start + half, entries.start + half..entries.end]
                .map(|entries| self.look_up_among(buffer, table, index, entries, piece));
        let [bit, zero] =
            [half, 0].map(|number| self.graph.number(self.graph[index].ty, number.into()));
        let bit = self.graph.binary(Arith::And, index, bit);
        let is_lower = self.graph.arith(Arith::Eq, Type::Bool, &[bit, zero]);
        let is_lower = self.vector(is_lower, ty.bits(), piece);
        self.builder.select(is_lower, lower, upper)
    }

    /// The address of the elements at `split`, with a piece of its offsets as the index.
    pub(super) fn vector_address(
        &mut self,
        buffer: BufferId,
        split: LaneOffsets,
        piece: Piece,
    ) -> Pointer {
        if !split.is_exact {
            self.progress.gathered.insert(buffer);
        }
        let index =
            (self.vector(split.offsets, 32, piece), self.element_type(buffer).bytes() as u8);
        Pointer { index: Some(index), ..self.base_address(buffer, split.base) }
    }

    /// Loads a piece with a gather instruction where that is fast, and otherwise one lane at a
    /// time.
    pub(super) fn gather(&mut self, buffer: BufferId, split: LaneOffsets, piece: Piece) -> Value {
        let ty = self.element_type(buffer);
        let freshness = self.freshness(buffer);
        let is_whole = piece.within(self.graph[split.offsets].lanes).len() == piece.lanes as usize;
        if self.context.addressing.has_gather(ty) && is_whole && piece.lanes * ty.bits() >= 128 {
            let address = self.vector_address(buffer, split, piece);
            return self.builder.read(
                lir::Op::Gather,
                Ty::new(ty, piece.lanes),
                (&[], address),
                freshness,
            );
        }
        let lanes = self.register_lanes(split.offsets, 32);
        // All the offsets are stored before any is loaded. Loads that wait for a store would fill the
        // processor's queues, and keep it from starting on the next register of offsets.
        for lane in piece.within(self.graph[split.offsets].lanes).step_by(lanes as usize) {
            let offsets = self.vector(split.offsets, 32, Piece::around(lane as u32, lanes));
            self.store_offsets(offsets);
        }
        self.assemble(split.offsets, ty, piece, |emitter, lane| {
            let part = Piece::around(lane.into(), lanes);
            let address = emitter.vector_address(buffer, split, part);
            let index = address.index.map(|(offsets, scale)| {
                (emitter.offset_in_lane(offsets, u32::from(lane) - part.first), scale)
            });
            emitter.builder.load(Ty::scalar(ty), Pointer { index, ..address }, freshness)
        })
    }

    /// Returns one lane of a vector of `i32`, as a word. The vector goes through a stack slot,
    /// because one store and a load per lane are cheaper than extracting every lane from the
    /// register.
    fn offset_in_lane(&mut self, offsets: Value, lane: u32) -> Value {
        let start = self.store_offsets(offsets);
        let offset = self.builder.load(Ty::scalar(Type::I32), start.plus(4 * lane), None);
        self.builder.extend(offset, true, 64)
    }

    /// Stores a vector of offsets on the stack, unless it is there already, and returns where it is.
    fn store_offsets(&mut self, offsets: Value) -> Pointer {
        let holding = |wanted: Option<Value>| {
            self.offset_stack_slots.iter().position(|&(_, held)| held == wanted)
        };
        let (known, free) = (holding(Some(offsets)), holding(None));
        let place = known.or(free).unwrap_or_else(|| {
            let stack_slot = self.builder.new_stack_slot(4 * self.builder.machine.lanes(32));
            self.offset_stack_slots.push((stack_slot, None));
            self.offset_stack_slots.len() - 1
        });
        let start = Pointer::new(self.builder.stack_address(self.offset_stack_slots[place].0), 0);
        if known.is_none() {
            self.offset_stack_slots[place].1 = Some(offsets);
            self.builder.store(offsets, start);
        }
        start
    }
}
