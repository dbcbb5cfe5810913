//! Loads and stores. None touches a byte before a vector's first element or after its last.

use std::ops::Range;

use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, Value, types};
use smallvec::SmallVec;

use super::arith::{int_type, scalar_type, vector_type};
use super::builder::Freshness;
use super::function::Emitter;
use super::vector::{lanes_in, registers};
use crate::Type;
use crate::ir::{Access, BufferId, CHANNELS, Id, Op, Storage};

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();

/// Pieces of a register that cover its first `bytes`: each one's offset and size, the largest first.
fn pieces(bytes: i64) -> impl Iterator<Item = (i32, u32)> {
    [8, 4, 2, 1]
        .into_iter()
        .filter(move |size| bytes & size != 0)
        .map(move |size| ((bytes & !(2 * size - 1)) as i32, size as u32))
}

impl Emitter<'_> {
    fn element_type(&self, buffer: BufferId) -> Type {
        self.buffers[buffer.0 as usize].ty
    }

    /// The address of element `offset + extra`, as a register and a displacement.
    pub(super) fn address(&mut self, buffer: BufferId, offset: Id, extra: i64) -> (Value, i32) {
        let (linear, bytes) = (self.graph.linear(offset), self.element_type(buffer).bytes());
        let base = match self.buffers[buffer.0 as usize].storage {
            Storage::Argument(slot) => self.argument(slot, Type::I64),
            _ => self.bases[&buffer],
        };
        let terms = [(base, 1)].into_iter().chain(
            linear
                .terms
                .iter()
                .map(|&(term, scale)| (self.scalar(term), scale.wrapping_mul(bytes))),
        );
        let (terms, constant) =
            (terms.collect(), linear.constant.wrapping_add(extra).wrapping_mul(bytes));
        let is_near = constant.unsigned_abs() < 1 << 30;
        (
            self.sum(terms, if is_near { 0 } else { constant }),
            if is_near { constant as i32 } else { 0 },
        )
    }

    /// A load may leave the innermost loop if nothing in that stores to its buffer. It leaves no
    /// other, nor a branch: it might not have run.
    fn freshness(&self, buffer: BufferId) -> Freshness {
        let version = self.versions[buffer.0 as usize];
        let may_leave = self.builder.is_directly_in_loop() && version < self.loop_version;
        Freshness { version, floor: self.builder.level() - usize::from(may_leave) }
    }

    fn load(
        &mut self,
        buffer: BufferId,
        ty: ir::Type,
        (address, displacement): (Value, i32),
    ) -> Value {
        let freshness = self.freshness(buffer);
        self.builder.loading(freshness).load(ty, FLAGS, address, displacement)
    }

    pub(super) fn load_scalar(&mut self, buffer: BufferId, offset: Id) -> Value {
        let address = self.address(buffer, offset, 0);
        self.load(buffer, scalar_type(self.element_type(buffer)), address)
    }

    pub(super) fn access(&mut self, offset: Id) -> Access {
        self.accesses.entry(offset).or_insert_with(|| self.graph.load_access(offset)).clone()
    }

    pub(super) fn load_vector(&mut self, buffer: BufferId, offset: Id, part: u32) -> Value {
        let ty = self.element_type(buffer);
        let lanes = lanes_in(self.graph[offset].lanes, ty.bits(), part);
        if let Some(&(first, place)) = self.neighbours.get(&(buffer, offset))
            && lanes.len() as i64 * ty.bytes() == 16
        {
            return self.load_transposed(buffer, first, lanes)[place];
        }
        let Access::Near { base, offsets } = self.access(offset) else {
            return self.assemble(lanes, |emitter, lane| {
                let offset = emitter.graph.lane(offset, lane);
                emitter.load_scalar(buffer, offset)
            });
        };
        // Cover the lanes with windows of one register, or of the whole vector if that is less.
        let (first, last) = offsets.iter().fold((i64::MAX, i64::MIN), |(first, last), &offset| {
            (first.min(offset), last.max(offset))
        });
        let width = (last - first + 1).min(16 / ty.bytes());
        let wanted = &offsets[lanes.start.into()..lanes.end.into()];
        let mut starts: SmallVec<[i64; 4]> = SmallVec::new();
        while let Some(next) = wanted
            .iter()
            .filter(|&&offset| starts.last().is_none_or(|start| offset >= start + width))
            .min()
        {
            // Windows on one grid are shared by the registers and the neighbouring loads that use them.
            let on_grid = if wanted.windows(2).all(|pair| pair[1] > pair[0]) {
                *next
            } else {
                next - (next - first) % width
            };
            starts.push(on_grid.min(last + 1 - width));
        }
        let windows: Vec<Value> =
            starts.iter().map(|&start| self.load_elements(buffer, base, start, width)).collect();
        let sources = wanted.iter().map(|offset| {
            let window = starts
                .iter()
                .position(|start| (*start..start + width).contains(offset))
                .expect("the windows cover every lane");
            (windows[window], (offset - starts[window]) as u32)
        });
        self.permute(&sources.collect::<Vec<_>>())
    }

    /// A register for each of the loads at `first`, `first + 1` and so on. The builder shares the
    /// instructions among them.
    fn load_transposed(&mut self, buffer: BufferId, first: Id, lanes: Range<u8>) -> Vec<Value> {
        let count = lanes.len() as i64;
        let rows = match self.access(first) {
            Access::Near { base, offsets } => {
                let start = offsets[usize::from(lanes.start)];
                (0..CHANNELS as i64)
                    .map(|row| self.load_elements(buffer, base, start + row * count, count))
                    .collect()
            }
            _ => Vec::from_iter(lanes.map(|lane| {
                let offset = self.graph.lane(first, lane);
                self.load_elements(buffer, offset, 0, count)
            })),
        };
        self.zip(rows, count.ilog2())
    }

    /// Zips the upper half of `rows` with the lower, `rounds` times. Each moves the top bit of an
    /// element's place among all the rows to the bottom.
    fn zip(&mut self, mut rows: Vec<Value>, rounds: u32) -> Vec<Value> {
        let count = self.builder.type_of(rows[0]).lane_count();
        for _ in 0..rounds {
            let (upper, lower) = rows.split_at(rows.len() / 2);
            let zipped = upper.iter().zip(lower).flat_map(|(&a, &b)| {
                [0, count / 2].map(|start| {
                    self.builder.shuffle(a, b, |lane| start + lane / 2 + lane % 2 * count)
                })
            });
            rows = zipped.collect();
        }
        rows
    }

    /// `count` consecutive elements in the low lanes of a register.
    fn load_elements(&mut self, buffer: BufferId, base: Id, start: i64, count: i64) -> Value {
        let (ty, (address, displacement)) =
            (self.element_type(buffer), self.address(buffer, base, start));
        let register = vector_type(scalar_type(ty));
        if count * ty.bytes() == 16 {
            // Cranelift folds a load into `cmpps`, which without AVX faults unless it is aligned. It
            // does not look through a change of type, and without AVX no load could be folded anyway.
            let other = if register == types::I64X2 { types::I32X4 } else { types::I64X2 };
            let loaded = self.load(
                buffer,
                if self.builder.features.needs_alignment { other } else { register },
                (address, displacement),
            );
            return self.builder.bitcast(loaded, register);
        }
        let filled = pieces(count * ty.bytes()).fold(None, |filled, (at, size)| {
            let (piece, lanes) = (
                self.load(buffer, int_type(8 * size), (address, displacement + at)),
                vector_type(int_type(8 * size)),
            );
            Some(match filled.map(|filled| self.builder.bitcast(filled, lanes)) {
                None => self.builder.first_lane(piece),
                Some(filled) => {
                    self.builder.pure().insertlane(filled, piece, at as u8 / size as u8)
                }
            })
        });
        self.builder.bitcast(filled.expect("a vector has lanes"), register)
    }

    /// Register `part` of `value` at twice its width, if it is a load that can widen as it goes.
    pub(super) fn load_widened(&mut self, value: Id, part: u32) -> Option<Value> {
        let node = &self.graph[value];
        let (Op::Load(buffer), ty) = (node.op, node.ty) else { return None };
        let (count, first) = (64 / ty.bits() as usize, (part * 64 / ty.bits()) as usize);
        let Access::Near { base, offsets } = self.access(node.operands[0]) else { return None };
        let offsets = offsets
            .get(first..first + count)
            .filter(|offsets| offsets.windows(2).all(|pair| pair[1] == pair[0] + 1))?;
        let ((address, displacement), freshness) =
            (self.address(buffer, base, offsets[0]), self.freshness(buffer));
        let load = self.builder.loading(freshness);
        Some(match ty {
            Type::U8 => load.uload8x8(FLAGS, address, displacement),
            Type::I8 => load.sload8x8(FLAGS, address, displacement),
            Type::U16 => load.uload16x4(FLAGS, address, displacement),
            Type::I16 => load.sload16x4(FLAGS, address, displacement),
            Type::U32 => load.uload32x2(FLAGS, address, displacement),
            _ => load.sload32x2(FLAGS, address, displacement),
        })
    }

    /// A register whose lanes are the given lanes of the given registers.
    fn permute(&mut self, sources: &[(Value, u32)]) -> Value {
        let (mut result, count) = (sources[0].0, self.builder.type_of(sources[0].0).lane_count());
        // Where in `result` each lane is, once its register has been taken in.
        let mut places: Vec<Option<u32>> =
            sources.iter().map(|&(register, lane)| (register == result).then_some(lane)).collect();
        while (0..).zip(&places).any(|(lane, &place)| place != Some(lane)) {
            let next =
                places.iter().position(Option::is_none).map_or(result, |lane| sources[lane].0);
            let from = |lane: usize| {
                places.get(lane).copied().flatten().or_else(|| {
                    sources
                        .get(lane)
                        .filter(|source| source.0 == next)
                        .map(|source| count + source.1)
                })
            };
            result = self.builder.shuffle(result, next, |lane| from(lane as usize).unwrap_or(lane));
            places = (0..sources.len()).map(|lane| from(lane).map(|_| lane as u32)).collect();
        }
        result
    }

    pub(super) fn store(&mut self, buffer: BufferId, offset: Id, values: &[Id]) {
        let (ty, lanes, ways) =
            (self.element_type(buffer), self.graph[offset].lanes, values.len() as u32);
        match self.graph.store_access(offset, values.len()) {
            Access::Scalar => self.store_scalar(buffer, offset, values[0]),
            Access::Apart => (0..lanes).for_each(|lane| {
                let value = if self.graph[values[0]].lanes == 0 {
                    values[0]
                } else {
                    self.graph.node(Op::Extract(lane), ty, values)
                };
                let offset = self.graph.lane(offset, lane);
                self.store_scalar(buffer, offset, value);
            }),
            Access::Near { base, offsets } => {
                let (per_register, elements) = (16 / ty.bytes() as u32, u32::from(lanes) * ways);
                for first in (0..elements).step_by(per_register as usize) {
                    let count = per_register.min(elements - first);
                    let register = self.interleave(values, ty, first..first + count);
                    let address = self.address(buffer, base, offsets[0] + i64::from(first));
                    self.store_bytes(register, i64::from(count) * ty.bytes(), address);
                }
            }
        }
        self.touch(buffer);
    }

    /// One register's `elements`, of a sequence that takes a lane from each of `values` in turn.
    fn interleave(&mut self, values: &[Id], ty: Type, elements: Range<u32>) -> Value {
        let (per_register, ways) = (16 / ty.bytes() as u32, values.len() as u32);
        if values.len() == CHANNELS {
            let register = elements.start / per_register;
            let rows = values
                .iter()
                .map(|&value| self.vector(value, ty.bits(), register / ways))
                .collect();
            return self.zip(rows, ways.ilog2())[(register % ways) as usize];
        }
        let sources = Vec::from_iter(elements.map(|element| {
            let (value, lane) = (values[(element % ways) as usize], element / ways);
            (self.vector(value, ty.bits(), lane / per_register), lane % per_register)
        }));
        self.permute(&sources)
    }

    /// Computes all that [`store`](Self::store) will need, before anything is stored.
    pub(super) fn prepare(&mut self, place: Id, value: Id) -> SmallVec<[Value; 4]> {
        let (lanes, bits) = (self.graph[place].lanes, self.graph[value].ty.bits());
        if lanes == 0 {
            return [self.scalar(value)].into_iter().collect();
        }
        (0..registers(lanes, bits)).map(|part| self.vector(value, bits, part)).collect()
    }

    fn store_scalar(&mut self, buffer: BufferId, offset: Id, value: Id) {
        let (value, (address, displacement)) =
            (self.scalar(value), self.address(buffer, offset, 0));
        self.builder.fixed().store(FLAGS, value, address, displacement);
    }

    fn store_bytes(&mut self, register: Value, bytes: i64, (address, displacement): (Value, i32)) {
        if bytes == 16 {
            self.builder.fixed().store(FLAGS, register, address, displacement);
        }
        for (at, size) in pieces(bytes) {
            let lanes = self.builder.bitcast(register, vector_type(int_type(8 * size)));
            let piece = self.builder.pure().extractlane(lanes, at as u8 / size as u8);
            self.builder.fixed().store(FLAGS, piece, address, displacement + at);
        }
    }

    /// Notes that earlier loads of `buffer` may be stale.
    pub(super) fn touch(&mut self, buffer: BufferId) {
        self.clock += 1;
        self.versions[buffer.0 as usize] = self.clock;
    }
}
