//! Stores, and the interleaving of several vectors into one.

use smallvec::SmallVec;

use super::{Emitter, Piece};
use crate::Type;
use crate::ir::{Access, BufferId, CHANNELS, Id, Op, Run};
use crate::lir::{self, Pointer, Ty, Value};
use crate::scalar::Arith;

impl Emitter<'_, '_> {
    /// Computes `value` for each lane of `place`, so that a later store cannot change it.
    pub(super) fn prepare(&mut self, place: Id, value: Id) -> SmallVec<Value, 4> {
        let bits = self.graph[value].ty.bits();
        if self.graph[place].lanes == 0 {
            return [self.scalar(value)].into_iter().collect();
        }
        self.pieces(place, bits).map(|piece| self.vector(value, bits, piece)).collect()
    }

    /// Stores `values` at `offset`, `offset + 1` and so on.
    pub(super) fn store(&mut self, buffer: BufferId, offset: Id, values: &[Id]) {
        let ty = self.element_type(buffer);
        let lanes = self.graph[offset].lanes;
        let is_in_whole_registers = u32::from(lanes) % self.register_lanes(offset, ty.bits()) == 0;
        match self.context.addressing.store(self.graph, ty, offset, values.len()) {
            Access::Scalar => self.store_scalar(buffer, offset, values[0]),
            Access::Run(run) => self.store_run(buffer, run, lanes.into(), values),
            Access::Near { base, offsets } => {
                self.store_with_gaps(buffer, (base, &offsets), offset, values[0])
            }
            Access::Gather(split)
                if is_in_whole_registers && u32::from(lanes) * ty.bits() >= 128 =>
            {
                for piece in self.pieces(offset, ty.bits()) {
                    let value = self.vector(values[0], ty.bits(), piece);
                    let address = self.vector_address(buffer, split, piece);
                    self.builder.write(lir::Op::Scatter, &[value], address);
                }
            }
            _ => {
                // The last point of a partial vector is in several lanes, of which only the first
                // is sure to have the right value. So that one is stored last.
                self.prepare(offset, values[0]);
                for lane in (0..lanes).rev() {
                    let is_uniform = self.graph[values[0]].lanes == 0;
                    let value = if is_uniform {
                        values[0]
                    } else {
                        self.graph.node(Op::Extract(lane), ty, values)
                    };
                    let offset = self.graph.lane(offset, lane);
                    self.store_scalar(buffer, offset, value);
                }
            }
        }
        self.invalidate_loads(buffer);
    }

    fn store_scalar(&mut self, buffer: BufferId, offset: Id, value: Id) {
        let value = self.scalar(value);
        let address = self.address(buffer, offset, 0);
        self.builder.store(value, address);
    }

    /// Interleaves `values`, which have `lanes` lanes each, and stores them at consecutive
    /// elements.
    fn store_run(&mut self, buffer: BufferId, run: Run, lanes: u32, values: &[Id]) {
        let ways = values.len() as u32;
        let bits = self.element_type(buffer).bits();
        let elements = lanes * ways;
        let per_register = elements.next_power_of_two().min(self.builder.machine.lanes(bits));
        for piece in (Piece { first: 0, lanes: elements }).parts(per_register) {
            if let &[value] = values {
                self.compute_in_lockstep(value, piece.first);
            }
            let register = self.interleave(values, piece);
            let address = self.address(buffer, run.first, piece.first.into());
            let Some(active) = run.active else {
                self.store_lanes(register, per_register.min(elements - piece.first), address);
                continue;
            };
            let count = self.graph.sum(-i64::from(piece.first), &[(active, ways.into())]);
            let count = self.lane_count(count, per_register.min(elements - piece.first));
            self.builder.write(lir::Op::StoreFirst, &[register, count], address);
        }
    }

    /// Stores the first `count` lanes of `register`, a power of two of them at a time.
    fn store_lanes(&mut self, register: Value, count: u32, address: Pointer) {
        let mut done = 0;
        let bytes = self.builder.ty(register).bits() / 8;
        while done < count {
            let lanes = 1 << (count - done).ilog2();
            let part = self.builder.slice(register, done, lanes);
            self.builder.store(part, address.plus(done * bytes));
            done += lanes;
        }
    }

    /// Stores `value` at `base + offsets`, which must be increasing. Its lanes are shuffled to
    /// their positions in memory, and written by masked stores that skip the gaps.
    fn store_with_gaps(
        &mut self,
        buffer: BufferId,
        (base, offsets): (Id, &[i64]),
        place: Id,
        value: Id,
    ) {
        let bits = self.element_type(buffer).bits();
        let registers = self.prepare(place, value);
        let per_source = self.register_lanes(place, bits);
        let span = (offsets[offsets.len() - 1] - offsets[0] + 1) as u32;
        let per_register = span.next_power_of_two().min(self.builder.machine.lanes(bits));
        for piece in (Piece { first: 0, lanes: span }).parts(per_register) {
            let start = offsets[0] + i64::from(piece.first);
            let mut filled = 0;
            let sources = Vec::from_iter((0..per_register).map(|place| {
                let found = offsets.binary_search(&(start + i64::from(place)));
                filled |= u64::from(found.is_ok()) << place;
                // A gap takes a neighbour's lane, which needs no further register.
                let lane = found.unwrap_or_else(|next| next - 1) as u32;
                (registers[(lane / per_source) as usize], lane % per_source)
            }));
            let spread = self.builder.permute(per_register, &sources);
            let address = self.address(buffer, base, start);
            self.builder.write(|address| lir::Op::StoreLanes(address, filled), &[spread], address);
        }
    }

    /// A piece of the sequence that takes a lane from each of `values` in turn.
    pub(super) fn interleave(&mut self, values: &[Id], piece: Piece) -> Value {
        let ways = values.len() as u32;
        let bits = self.graph[values[0]].ty.bits();
        if ways == 1 {
            return self.vector(values[0], bits, piece);
        }
        if let Some(joined) = self.interleave_at_source(values, piece) {
            return joined;
        }
        let per_source = piece.lanes.min(self.builder.machine.lanes(bits));
        let longest = values
            .iter()
            .map(|&value| u32::from(self.graph[value].lanes))
            .max()
            .filter(|&lanes| lanes > 0);
        let per_source =
            longest.map_or(per_source, |lanes| per_source.min(lanes.next_power_of_two()));
        if values.len() == CHANNELS && per_source == piece.lanes {
            let source = Piece::around(piece.first / ways, per_source);
            let rows = values.iter().map(|&value| self.vector(value, bits, source)).collect();
            return self.builder.zip(rows, per_source, ways.ilog2())
                [(piece.first / per_source % ways) as usize];
        }
        let end = (piece.first + piece.lanes).min(longest.map_or(u32::MAX, |lanes| lanes * ways));
        let sources = Vec::from_iter((piece.first..end).map(|element| {
            let value = values[(element % ways) as usize];
            let lane = element / ways;
            (self.vector(value, bits, Piece::around(lane, per_source)), lane % per_source)
        }));
        self.builder.permute(piece.lanes, &sources)
    }

    /// Interleaves without a shuffle, if `values` are scalars that fit one word together, or are
    /// loads of adjacent elements. The loads may have been widened.
    fn interleave_at_source(&mut self, values: &[Id], piece: Piece) -> Option<Value> {
        let ty = self.graph[values[0]].ty;
        let ways = values.len() as u32;
        let is_uniform = values.iter().all(|&value| self.graph[value].lanes == 0);
        let word = Type::int((ways * ty.bits()).next_power_of_two().min(64), false);
        let fills_a_word =
            is_uniform && word.bits() == ways * ty.bits() && ty.is_int() && piece.lanes >= ways;
        let Some((buffer, offset)) = self.adjacent_loads(values) else {
            return fills_a_word.then(|| self.repeat_scalars(values, word, piece.lanes));
        };
        let stored = self.element_type(buffer);
        let loaded = if fills_a_word {
            let word = self.load(buffer, Ty::int(ways * stored.bits(), 0), offset, 0);
            let words = self.builder.splat(word, piece.lanes / ways);
            self.builder.bitcast(words, Ty::new(stored, piece.lanes))
        } else {
            let run = self.graph.run(offset, values.len()).filter(|run| run.active.is_none())?;
            let offsets = Vec::from_iter(0..i64::from(self.graph[offset].lanes) * i64::from(ways));
            self.load_near(buffer, run.first, &offsets, piece)
        };
        Some(self.builder.extend(loaded, stored.is_signed(), ty.bits()))
    }

    /// The buffer and the first offset, if `values` are loads of neighbours, perhaps widened.
    fn adjacent_loads(&mut self, values: &[Id]) -> Option<(BufferId, Id)> {
        let load = |emitter: &Self, value: Id| {
            let node = &emitter.graph[value];
            let source = &emitter.graph[*node.operands.first()?];
            let widens = node.op == Op::Arith(Arith::Cast)
                && node.ty.is_int()
                && source.ty.is_int()
                && (source.ty.bits()..=2 * source.ty.bits()).contains(&node.ty.bits());
            let node = if widens { source } else { node };
            if let Op::Load(buffer) = node.op { Some((buffer, node.operands[0])) } else { None }
        };
        let (buffer, first) = load(self, values[0])?;
        let is_next = |(place, &value): (i64, &Id)| {
            load(self, value) == Some((buffer, self.graph.offset(first, place)))
        };
        (0..).zip(values).all(is_next).then_some((buffer, first))
    }

    /// Packs the scalars `values` into one integer of type `word`, and repeats that to fill `lanes`
    /// lanes.
    fn repeat_scalars(&mut self, values: &[Id], word: Type, lanes: u32) -> Value {
        let ty = self.graph[values[0]].ty;
        let mut packed = self.graph.number(word, 0);
        for (place, &value) in (0..).zip(values) {
            let unsigned = self.graph.cast(value, Type::int(ty.bits(), false));
            let part = self.graph.cast(unsigned, word);
            let shift = self.graph.number(word, (place * ty.bits()).into());
            let part = self.graph.binary(Arith::Shl, part, shift);
            packed = self.graph.binary(Arith::Or, packed, part);
        }
        let packed = self.scalar(packed);
        let words = self.builder.splat(packed, lanes / values.len() as u32);
        self.builder.bitcast(words, Ty::new(ty, lanes))
    }
}
