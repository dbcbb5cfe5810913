//! Addresses, and loads of elements that lie close together. None touches a byte outside its
//! buffer.

use smallvec::SmallVec;

use super::scalar::Terms;
use super::{Emitter, Piece};
use crate::Type;
use crate::ir::{Access, BLOCK_BYTES, BufferId, CHANNELS, Id, Interval, Op, Run, Storage};
use crate::lir::{self, Freshness, Pointer, Ty, Value};

impl Emitter<'_, '_> {
    pub(super) fn element_type(&self, buffer: BufferId) -> Type {
        self.buffers[buffer.index()].ty
    }

    /// The terms of the address of element `offset + extra`, and its constant in bytes.
    fn address_terms(&mut self, buffer: BufferId, offset: Id, extra: i64) -> (Terms, i32) {
        let linear = self.graph.linear(offset);
        let bytes = self.element_type(buffer).bytes();
        let start = match self.buffers[buffer.index()].storage {
            Storage::Argument(word) => self.argument(word, Type::I64),
            _ => self.allocations[&buffer].address,
        };
        let mut terms = Terms::from_iter([(start, 1)]);
        for &(term, scale) in &linear.terms {
            self.add_term(&mut terms, term, scale.wrapping_mul(bytes));
        }
        let constant = linear.constant.wrapping_add(extra).wrapping_mul(bytes);
        if constant.unsigned_abs() < 1 << 30 {
            return (terms, constant as i32);
        }
        terms.push((self.builder.word(constant), 1));
        (terms, 0)
    }

    /// The address of element `offset + extra`. The term that changes in the innermost loop becomes
    /// the index, so that accesses to different rows and buffers can share its register.
    pub(super) fn address(&mut self, buffer: BufferId, offset: Id, extra: i64) -> Pointer {
        let (mut terms, displacement) = self.address_terms(buffer, offset, extra);
        self.sort(&mut terms);
        let index = match terms[..] {
            [_, .., (last, scale @ (1 | 2 | 4 | 8))] => Some((last, scale as u8)),
            [_, .., (last, scale)] if scale > 0 => Some((self.builder.scale(last, scale), 1)),
            _ => None,
        };
        terms.truncate(terms.len() - usize::from(index.is_some()));
        Pointer { base: self.sum(terms, 0), index, displacement }
    }

    /// The address of element `offset`, without an index.
    pub(super) fn base_address(&mut self, buffer: BufferId, offset: Id) -> Pointer {
        let (terms, displacement) = self.address_terms(buffer, offset, 0);
        Pointer { base: self.sum(terms, 0), index: None, displacement }
    }

    /// The offsets of the first and the last element that `buffer` has now.
    pub(super) fn reach(&mut self, buffer: BufferId) -> Interval {
        match self.allocations.get(&buffer) {
            Some(own) => {
                Interval { min: self.graph.int(0), max: self.graph.offset(own.elements, -1) }
            }
            None => self.buffers[buffer.index()].reach,
        }
    }

    /// Says how far a load of `buffer` may be shared and hoisted. It may leave the innermost loop
    /// if that loop does not store to the buffer. It never leaves a further loop or a branch,
    /// because it would then run when the original might not have.
    pub(super) fn freshness(&self, buffer: BufferId) -> Option<Freshness> {
        let version = self.versions[buffer.index()];
        let may_leave = self.builder.is_directly_in_loop() && version < self.loop_version;
        Some(Freshness { version, floor: self.builder.level() - usize::from(may_leave) })
    }

    /// Notes that earlier loads of `buffer` may be stale.
    pub(super) fn invalidate_loads(&mut self, buffer: BufferId) {
        self.clock += 1;
        self.versions[buffer.index()] = self.clock;
    }

    /// Loads a value of type `ty` from element `offset + extra` on.
    pub(super) fn load(&mut self, buffer: BufferId, ty: Ty, offset: Id, extra: i64) -> Value {
        let address = self.address(buffer, offset, extra);
        self.builder.load(ty, address, self.freshness(buffer))
    }

    pub(super) fn load_scalar(&mut self, buffer: BufferId, offset: Id) -> Value {
        self.load(buffer, Ty::scalar(self.element_type(buffer)), offset, 0)
    }

    /// Loads a vector of `lanes` elements, starting at `first + extra`. Only the elements before
    /// `first + count` are needed, and the other lanes hold anything.
    pub(super) fn load_first(
        &mut self,
        buffer: BufferId,
        lanes: u32,
        (first, count): (Id, Id),
        extra: i64,
    ) -> Value {
        let ty = Ty::new(self.element_type(buffer), lanes);
        // Without masked loads a partial load is slow, so the whole vector is loaded unless it
        // would pass the end of the buffer.
        let count = if self.builder.machine.has_masks(ty.bits()) {
            count
        } else {
            let last = self.reach(buffer).max;
            self.graph.sum(1, &[(last, 1), (first, -1)])
        };
        let count = self.graph.offset(count, -extra);
        if self.graph[count].range.ints().0 >= lanes.into() {
            return self.load(buffer, ty, first, extra);
        }
        let count = self.lane_count(count, lanes);
        let address = self.address(buffer, first, extra);
        self.builder.read(lir::Op::LoadFirst, ty, (&[count], address), self.freshness(buffer))
    }

    /// Emits `count`, clamped to between 0 and `lanes`.
    pub(super) fn lane_count(&mut self, count: Id, lanes: u32) -> Value {
        let held = self.graph.clamp(count, (0, lanes.into()));
        self.scalar(held)
    }

    fn access(&mut self, buffer: BufferId, offset: Id) -> Access {
        let ty = self.element_type(buffer);
        let addressing = self.context.addressing;
        self.accesses
            .entry((buffer, offset))
            .or_insert_with(|| addressing.load(self.graph, ty, offset))
            .clone()
    }

    /// Whether `id` loads consecutive elements. Any piece of those can be loaded by itself.
    pub(super) fn is_dense_load(&mut self, id: Id) -> bool {
        matches!(self.graph[id].op, Op::Load(_))
            && self.graph.run(self.graph[id].operands[0], 1).is_some()
    }

    /// Loads a piece of the vector at `offset`, in the way that its [`Access`] says.
    pub(super) fn load_vector(&mut self, buffer: BufferId, offset: Id, piece: Piece) -> Value {
        let ty = self.element_type(buffer);
        let own = piece.within(self.graph[offset].lanes);
        if let Some(&(first, place)) = self.neighbours.get(&(buffer, offset))
            && own.len() == piece.lanes as usize
            && own.len() as i64 * ty.bytes() >= BLOCK_BYTES
        {
            return self.load_transposed(buffer, first, piece)[place];
        }
        match self.access(buffer, offset) {
            Access::Near { base, offsets } => self.load_near(buffer, base, &offsets, piece),
            Access::Run(Run { first, active: Some(active) }) => {
                self.load_first(buffer, piece.lanes, (first, active), piece.first.into())
            }
            Access::Table { split, is_sorted } => {
                self.look_up(buffer, (offset, split), is_sorted, piece)
            }
            Access::Gather(split) => self.gather(buffer, split, piece),
            _ => self.assemble(offset, ty, piece, |emitter, lane| {
                let offset = emitter.graph.lane(offset, lane);
                emitter.load_scalar(buffer, offset)
            }),
        }
    }

    /// Loads a piece of the elements at `base + offsets`, by shuffling dense loads that cover them.
    /// The loads stay between the least and the greatest of `offsets`, so they are in bounds.
    pub(super) fn load_near(
        &mut self,
        buffer: BufferId,
        base: Id,
        offsets: &[i64],
        piece: Piece,
    ) -> Value {
        let ends = |offsets: &[i64]| {
            offsets.iter().fold((i64::MAX, i64::MIN), |(low, high), &offset| {
                (low.min(offset), high.max(offset))
            })
        };
        let ty = self.element_type(buffer);
        let wanted =
            &offsets[piece.first as usize..offsets.len().min((piece.first + piece.lanes) as usize)];
        let ((first, last), (low, high)) = (ends(offsets), ends(wanted));
        let enough = ((high - low + 1) as u32).next_power_of_two();
        let lanes =
            self.builder.machine.lanes(ty.bits()).min(enough).min(1 << (last - first + 1).ilog2());
        let width = i64::from(lanes);
        let is_rising = wanted.windows(2).all(|pair| pair[1] > pair[0]);

        let mut starts: SmallVec<i64, 4> = SmallVec::new();
        let is_left =
            |starts: &[i64], offset: i64| starts.last().is_none_or(|start| offset >= start + width);
        while let Some(next) =
            wanted.iter().copied().filter(|&offset| is_left(&starts, offset)).min()
        {
            // Loads that start at multiples of `width` from the first element can be shared by
            // other pieces and by neighbouring accesses.
            let on_grid = if is_rising { next } else { next - (next - first) % width };
            starts.push(on_grid.min(last + 1 - width));
        }
        let loads = Vec::from_iter(
            starts.iter().map(|&start| self.load(buffer, Ty::new(ty, lanes), base, start)),
        );
        let sources = wanted.iter().map(|offset| {
            let load = starts.iter().position(|start| (*start..start + width).contains(offset));
            let load = load.expect("the loads cover every lane");
            (loads[load], (offset - starts[load]) as u32)
        });
        self.builder.permute(piece.lanes, &Vec::from_iter(sources))
    }

    /// Loads a piece of each of the neighbouring vectors at `first`, `first + 1` and so on, by
    /// loading blocks and transposing them. Each neighbour calls this, and value numbering merges
    /// the repeated instructions.
    fn load_transposed(&mut self, buffer: BufferId, first: Id, piece: Piece) -> Vec<Value> {
        let ty = self.element_type(buffer);
        let block = Ty::new(ty, (BLOCK_BYTES / ty.bytes()) as u32);
        let is_packed = matches!(self.access(buffer, first), Access::Near { .. });
        let rows = (0..if is_packed { CHANNELS as u32 } else { block.lanes }).map(|row| {
            let blocks = Vec::from_iter(piece.parts(block.lanes).map(|part| {
                let (lane, extra) = if is_packed { (0, row * block.lanes) } else { (row, 0) };
                let offset = self.graph.lane(first, (part.first + lane) as u8);
                self.load(buffer, block, offset, extra.into())
            }));
            self.builder.concat_all(&blocks)
        });
        let rows = rows.collect();
        self.builder.zip(rows, block.lanes, block.lanes.ilog2())
    }
}
