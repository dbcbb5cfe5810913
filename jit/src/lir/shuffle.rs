//! Moving lanes within and between registers.

use super::builder::Builder;
use super::function::Value;
use super::op::{Narrowing, Op, Pick};
use super::ty::Ty;

/// Bits in the blocks of a register within which x86 shuffles are cheapest.
const BLOCK_BITS: u32 = 128;

impl Builder {
    pub(crate) fn bitcast(&mut self, value: Value, ty: Ty) -> Value {
        let inst = &self.function[value];
        match inst.op {
            _ if inst.ty == ty => value,
            Op::Bitcast if self.ty(inst.operands[0]).bytes() <= inst.ty.bytes() => {
                self.bitcast(inst.operands[0], ty)
            }
            Op::Const(word) if inst.ty.bits() == ty.bits() => self.constant(ty, word),
            _ => self.pure(Op::Bitcast, ty, &[value]),
        }
    }

    pub(crate) fn splat(&mut self, scalar: Value, lanes: u32) -> Value {
        let ty = self.ty(scalar).with_lanes(lanes);
        match self.function.constant(scalar) {
            Some(word) => self.constant(ty, word),
            None => self.pure(Op::Splat, ty, &[scalar]),
        }
    }

    /// Takes `lanes` lanes of `vector`, starting at `first`, which must be a multiple of `lanes`.
    pub(crate) fn slice(&mut self, vector: Value, first: u32, lanes: u32) -> Value {
        let inst = &self.function[vector];
        match inst.op {
            _ if inst.ty.lanes == lanes => vector,
            Op::Slice(before) => self.slice(inst.operands[0], u32::from(before) + first, lanes),
            _ => self.pure(Op::Slice(first as u8), inst.ty.with_lanes(lanes), &[vector]),
        }
    }

    pub(crate) fn concat(&mut self, low: Value, high: Value) -> Value {
        let ty = self.ty(low);
        self.pure(Op::Concat, ty.with_lanes(2 * ty.lanes), &[low, high])
    }

    /// Joins vectors end to end. Their number must be a power of two.
    pub(crate) fn concat_all(&mut self, parts: &[Value]) -> Value {
        let (low, high) = parts.split_at(parts.len() / 2);
        if low.is_empty() {
            return high[0];
        }
        let [low, high] = [low, high].map(|half| self.concat_all(half));
        self.concat(low, high)
    }

    /// Views `vector` as having `lanes` lanes. Any added lanes hold anything.
    pub(crate) fn lengthen(&mut self, vector: Value, lanes: u32) -> Value {
        self.bitcast(vector, self.ty(vector).with_lanes(lanes))
    }

    pub(crate) fn shuffle(&mut self, [a, b]: [Value; 2], picks: &[Pick]) -> Value {
        let ty = self.ty(a).with_lanes(picks.len() as u32);
        self.pure(Op::Shuffle(picks.into()), ty, &[a, b])
    }

    /// Builds a vector of `lanes` lanes whose leading lanes are `sources`, each given as a register
    /// and a lane of it. Each shuffle merges in one more register.
    pub(crate) fn permute(&mut self, lanes: u32, sources: &[(Value, u32)]) -> Value {
        let mut result = sources[0].0;
        // `places` says where each wanted lane is in `result`, or `None` until its register has
        // been merged in.
        let mut places: Vec<Option<u32>> =
            sources.iter().map(|&(register, lane)| (register == result).then_some(lane)).collect();
        while (0..).zip(&places).any(|(lane, &place)| place != Some(lane)) {
            let missing = places.iter().position(Option::is_none);
            let next = missing.map_or(result, |lane| sources[lane].0);
            let pick = |(place, &(register, lane)): (&Option<u32>, _)| match *place {
                Some(place) => Some((0, place as u8)),
                None => (register == next).then_some((1, lane as u8)),
            };
            let mut picks: Vec<Pick> = places.iter().zip(sources).map(pick).collect();
            places = (0..).zip(&picks).map(|(lane, pick)| pick.map(|_| lane)).collect();
            picks.resize(lanes as usize, None);
            result = self.shuffle([result, next], &picks);
        }
        self.lengthen(result, lanes)
    }

    /// Zips the first half of `rows` with the second, `rounds` times, within each group of `group`
    /// lanes. A round moves the top bit of an element's place among the rows to the bottom, so
    /// enough rounds transpose or interleave them.
    pub(crate) fn zip(&mut self, mut rows: Vec<Value>, group: u32, rounds: u32) -> Vec<Value> {
        let lanes = self.ty(rows[0]).lanes;
        let halves = [0, group / 2].map(|start| {
            let from = |lane: u32| lane / group * group + start + lane % group / 2;
            Vec::from_iter((0..lanes).map(|lane| Some((lane as u8 % 2, from(lane) as u8))))
        });
        for _ in 0..rounds {
            let (first, second) = rows.split_at(rows.len() / 2);
            let pairs = first.iter().zip(second);
            rows = pairs
                .flat_map(|(&a, &b)| halves.each_ref().map(|picks| self.shuffle([a, b], picks)))
                .collect();
        }
        rows
    }

    /// Takes the result's even lanes from `even` and its odd lanes from `odd`. For each source,
    /// `shifts` says which lane of every pair is taken: 0 for the first and 1 for the second.
    pub(super) fn alternate(&mut self, even: Value, odd: Value, shifts: [u32; 2]) -> Value {
        let pick =
            |lane: u32| Some((lane as u8 % 2, (lane / 2 * 2 + shifts[lane as usize % 2]) as u8));
        self.shuffle([even, odd], &Vec::from_iter((0..self.ty(even).lanes.max(2)).map(pick)))
    }

    /// Builds a vector of type `ty` whose first `count` lanes are the scalars that `lane` gives.
    ///
    /// `owner` is whatever holds the builder. It is passed on to `lane`, which may need more of it
    /// than the builder.
    pub(crate) fn assemble<T: AsMut<Self>>(
        owner: &mut T,
        ty: Ty,
        count: u32,
        mut lane: impl FnMut(&mut T, u32) -> Value,
    ) -> Value {
        let block = ty.with_lanes(ty.lanes.min(BLOCK_BITS / ty.bits()));
        let mut blocks = Vec::new();
        for place in 0..count {
            let scalar = lane(owner, place);
            let builder = owner.as_mut();
            let filled = match (place % block.lanes) as u8 {
                0 => builder.pure(Op::FirstLane, block, &[scalar]),
                place => {
                    let before = blocks.pop().expect("the block has been started");
                    builder.pure(Op::Insert(place), block, &[before, scalar])
                }
            };
            blocks.push(filled);
        }
        blocks.resize(blocks.len().next_power_of_two(), blocks[0]);
        let joined = owner.as_mut().concat_all(&blocks);
        owner.as_mut().lengthen(joined, ty.lanes)
    }

    pub(crate) fn extract(&mut self, vector: Value, lane: u32) -> Value {
        let ty = self.ty(vector);
        let per_block = ty.lanes.min(BLOCK_BITS / ty.bits());
        let block = self.slice(vector, lane / per_block * per_block, per_block);
        self.pure(Op::Extract((lane % per_block) as u8), ty.with_lanes(0), &[block])
    }

    /// Whether `condition`, a bool or a mask, holds in every lane.
    pub(crate) fn all_lanes(&mut self, condition: Value) -> Value {
        let ty = self.ty(condition);
        if !ty.is_vector() {
            return condition;
        }
        let count = if self.machine.is_avx512() { ty.lanes } else { ty.bytes() };
        let bits = self.pure(Op::MaskBits, Ty::WORD, &[condition]);
        let own = if count < 8 {
            self.keep_bits(bits, (1 << count) - 1)
        } else {
            self.narrow(bits, Narrowing::Wrap, count)
        };
        let all = self.constant_like(own, u64::MAX >> (64 - count));
        self.equal(own, all)
    }

    /// Applies `scalar` to each lane of `operands`, for what no vector instruction can do.
    pub(super) fn by_lane<const N: usize>(
        &mut self,
        result: Ty,
        operands: [Value; N],
        scalar: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Value {
        if !result.is_vector() {
            return scalar(self, operands);
        }
        Self::assemble(self, result, result.lanes, |builder, lane| {
            let operands = operands.map(|vector| builder.extract(vector, lane));
            scalar(builder, operands)
        })
    }
}

impl AsMut<Self> for Builder {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}
