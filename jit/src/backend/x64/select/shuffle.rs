//! Selects the instructions that move lanes. Most x86 shuffles work on each block of 16 bytes
//! separately, and those that cross blocks cost more, so a shuffle is matched against the cheap
//! ones first.

use iced_x86::Mnemonic::*;

use super::super::inst::{Arg, GENERAL, MASK, Reg, VECTOR};
use super::{Selector, by_width};
use crate::lir::{Inst, Op, Ty};

/// The size in bytes of the blocks that most shuffle instructions stay within.
const BLOCK: u32 = 16;
/// As the index of a byte shuffle, this gives 0.
const CLEARED: u8 = 0x80;

/// A shuffle of two registers, described in parts of equal size.
#[derive(Clone, Debug)]
struct Picks {
    /// The size of a part.
    bytes: u32,
    /// For each part of the result, its source register (0 or 1) and the part of that register.
    /// `None` means that any value will do.
    from: Vec<Option<(usize, u32)>>,
}

impl Picks {
    fn register_bytes(&self) -> u32 {
        self.bytes * self.from.len() as u32
    }

    /// Lists the parts of the result that matter, each as its index, its source register and its
    /// index in that register.
    fn wanted(&self) -> impl Iterator<Item = (u32, usize, u32)> {
        (0..)
            .zip(&self.from)
            .filter_map(|(place, from)| from.map(|(source, part)| (place, source, part)))
    }

    /// Describes the same shuffle in smaller parts, of `bytes` each.
    fn split(&self, bytes: u32) -> Self {
        let each = self.bytes / bytes;
        let parts = self.from.iter().flat_map(|from| {
            (0..each).map(move |place| from.map(|(source, part)| (source, part * each + place)))
        });
        Self { bytes, from: parts.collect() }
    }

    /// Describes the same shuffle in the largest parts that move as a unit, up to a whole block.
    fn joined(self) -> Self {
        let join = |pair: &[Option<(usize, u32)>]| match *pair {
            [None, None] => Some(None),
            [Some((source, part)), next]
                if part % 2 == 0 && next.is_none_or(|next| next == (source, part + 1)) =>
            {
                Some(Some((source, part / 2)))
            }
            [None, Some((source, part))] if part % 2 == 1 => Some(Some((source, part / 2))),
            _ => None,
        };
        match self.from.chunks(2).map(join).collect::<Option<_>>().filter(|_| self.bytes < BLOCK) {
            Some(from) => Self { bytes: 2 * self.bytes, from }.joined(),
            None => self,
        }
    }

    /// Returns the pattern within one block, if every block of the result applies that same pattern
    /// to the corresponding block of the sources.
    fn in_each_block(&self) -> Option<Vec<Option<(usize, u32)>>> {
        let per_block = BLOCK / self.bytes;
        let mut pattern = vec![None; per_block as usize];
        let is_alike = self.wanted().all(|(place, source, part)| {
            let own = (source, part % per_block);
            part / per_block == place / per_block
                && *pattern[(place % per_block) as usize].get_or_insert(own) == own
        });
        is_alike.then_some(pattern)
    }

    /// Returns the shuffle that gives the same result when combined with an exchange of a
    /// register's middle two quarters. With `in_result` the exchange is applied to its result, and
    /// otherwise to its sources.
    fn with_quarters_exchanged(&self, in_result: bool) -> Self {
        let per_quarter = self.from.len() as u32 / 4;
        let exchange = |place: u32| {
            [0, 2, 1, 3][(place / per_quarter) as usize] * per_quarter + place % per_quarter
        };
        let from = (0..self.from.len() as u32).map(|place| match in_result {
            true => self.from[exchange(place) as usize],
            false => self.from[place as usize].map(|(source, part)| (source, exchange(part))),
        });
        Self { bytes: self.bytes, from: from.collect() }
    }

    /// Returns the bytes of the index vector for a permute instruction. The second register's parts
    /// are numbered after the first's.
    fn indices(&self) -> Vec<u8> {
        let index = |from: &Option<(usize, u32)>| {
            from.map_or(0, |(source, part)| (source * self.from.len()) as u64 + u64::from(part))
        };
        Ty::int(8 * self.bytes, 0).bytes_of(self.from.iter().map(index))
    }
}

/// Encodes four choices as a shuffle's immediate, with two bits for each.
fn two_bits_each(choices: &[Option<(usize, u32)>]) -> Arg {
    Arg::Immediate(
        choices
            .iter()
            .rev()
            .fold(0, |bits, from| bits << 2 | from.map_or(0, |(_, part)| i64::from(part))),
    )
}

/// Finds a single unpack or `vshufps` that does the shuffle. Returns its mnemonic, the order of its
/// sources, and its immediate if it has one.
fn in_one_step(picks: &Picks) -> Option<(iced_x86::Mnemonic, [usize; 2], Option<Arg>)> {
    let picks = picks.split(picks.bytes.min(8));
    let pattern = picks.in_each_block()?;
    let half = BLOCK / picks.bytes / 2;
    let low = by_width(8 * picks.bytes, [Vpunpcklbw, Vpunpcklwd, Vpunpckldq, Vpunpcklqdq]);
    let high = by_width(8 * picks.bytes, [Vpunpckhbw, Vpunpckhwd, Vpunpckhdq, Vpunpckhqdq]);
    let words = (picks.bytes >= 4).then(|| picks.split(4).in_each_block()).flatten();
    [[0, 1], [1, 0], [0, 0]].into_iter().find_map(|order: [usize; 2]| {
        let unpacks = |start: u32| {
            (0..).zip(&pattern).all(|(place, from): (u32, _)| {
                from.is_none_or(|from| from == (order[place as usize % 2], start + place / 2))
            })
        };
        let takes_halves = |words: &&Vec<Option<(usize, u32)>>| {
            words
                .iter()
                .enumerate()
                .all(|(place, from)| from.is_none_or(|(source, _)| source == order[place / 2]))
        };
        let unpack = [(low, 0), (high, half)].into_iter().find(|&(_, start)| unpacks(start));
        let by_halves = || {
            words
                .as_ref()
                .filter(takes_halves)
                .map(|words| (Vshufps, order, Some(two_bits_each(words))))
        };
        unpack.map(|(mnemonic, _)| (mnemonic, order, None)).or_else(by_halves)
    })
}

impl Selector<'_> {
    /// Selects an instruction that moves a scalar into lanes of a vector, or out of one.
    pub(super) fn move_scalar(&mut self, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let last = inst.operands[inst.operands.len() - 1];
        let bits = ty.bits();
        let lane = ty.with_lanes(0);
        if let Op::Extract(place) = inst.op {
            let vector = self.input(last);
            let place = i64::from(place);
            return match ty.is_float() {
                true => self.compute(
                    Vpsrldq,
                    result,
                    &[vector, Arg::Immediate(place * i64::from(bits / 8))],
                ),
                false => self.compute(
                    by_width(bits, [Vpextrb, Vpextrw, Vpextrd, Vpextrq]),
                    result,
                    &[vector, Arg::Immediate(place)],
                ),
            };
        }
        let memory = self.absorb_load(last, lane.bytes());
        let scalar = memory.map(Arg::Memory).unwrap_or_else(|| self.input(last));
        match (&inst.op, scalar) {
            (Op::FirstLane, Arg::Memory(memory)) => self.load_vector(memory),
            (Op::FirstLane, Arg::In(reg)) => {
                if ty.is_float() {
                    reg
                } else {
                    self.move_across_classes(reg, lane)
                }
            }
            (&Op::Insert(place), _) => {
                let vector = self.input(inst.operands[0]);
                let (mnemonic, place) = match (ty.is_float(), bits, scalar) {
                    (true, 32, _) => (Vinsertps, Some(place << 4)),
                    (true, _, Arg::In(_)) => (Vunpcklpd, None),
                    (true, _, _) => (Vmovhpd, None),
                    _ => (by_width(bits, [Vpinsrb, Vpinsrw, Vpinsrd, Vpinsrq]), Some(place)),
                };
                let inputs = Vec::from_iter(
                    [vector, scalar]
                        .into_iter()
                        .chain(place.map(|place| Arg::Immediate(place.into()))),
                );
                self.compute(mnemonic, result, &inputs)
            }
            (_, Arg::In(reg)) if reg.vreg.class() == GENERAL && !self.machine.is_avx512() => {
                let first = self.move_across_classes(reg, lane);
                self.broadcast(Arg::In(first), ty)
            }
            _ => self.broadcast(scalar, ty),
        }
    }

    fn broadcast(&mut self, scalar: Arg, ty: Ty) -> Reg {
        let single = if ty.is_float() { Vbroadcastss } else { Vpbroadcastd };
        self.compute(
            by_width(ty.bits(), [Vpbroadcastb, Vpbroadcastw, single, Vpbroadcastq]),
            self.class(ty),
            &[scalar],
        )
    }

    /// Selects a slice, a concatenation, a shuffle or a table lookup.
    pub(super) fn move_lanes(&mut self, inst: &Inst) -> Reg {
        let ty = inst.ty;
        let result = self.class(inst.ty);
        let lane_bytes = inst.ty.bits() / 8;
        if inst.op == Op::Lookup {
            return self.look_up(inst);
        }
        let a = self.reg(inst.operands[0]);
        match &inst.op {
            Op::Slice(first) if result.0 == MASK => {
                self.compute(Kshiftrq, result, &[Arg::In(a), Arg::Immediate((*first).into())])
            }
            Op::Slice(_) if ty.bytes() == 32 => {
                self.compute(Vextracti64x4, result, &[Arg::In(a), Arg::Immediate(1)])
            }
            Op::Slice(first) => {
                let start = u32::from(*first) * lane_bytes;
                match (self.block_of(a, start / BLOCK), start % BLOCK) {
                    (block, 0) => block,
                    (block, bytes) => self.compute(
                        Vpsrldq,
                        result,
                        &[Arg::In(block), Arg::Immediate(bytes.into())],
                    ),
                }
            }
            Op::Concat => {
                let (low, high) =
                    (Arg::In(a.sized(result.1)), self.reg_or_memory(inst.operands[1]));
                match ty.bytes() {
                    64 => self.compute(Vinserti64x4, result, &[low, high, Arg::Immediate(1)]),
                    32 => self.compute(
                        self.by_target(Vinserti128, Vinserti32x4),
                        result,
                        &[low, high, Arg::Immediate(1)],
                    ),
                    bytes => self.compute(
                        by_width(4 * bytes, [Vpunpcklbw, Vpunpcklwd, Vpunpckldq, Vpunpcklqdq]),
                        result,
                        &[low, high],
                    ),
                }
            }
            Op::Shuffle(picks) => {
                let b = self.reg(inst.operands[1]);
                let mut from =
                    Vec::from_iter(picks.iter().map(|pick| {
                        pick.map(|(source, lane)| (usize::from(source), u32::from(lane)))
                    }));
                let furthest = from.iter().flatten().map(|&(_, lane)| lane + 1).max().unwrap_or(0);
                let bytes = result.1.max(furthest.next_power_of_two() * lane_bytes);
                from.resize((bytes / lane_bytes) as usize, None);
                self.shuffle([a, b], Picks { bytes: lane_bytes, from })
            }
            op => unreachable!("{op:?} does not move lanes"),
        }
    }

    /// One block of a register, as a register of its own.
    pub(super) fn block_of(&mut self, reg: Reg, block: u32) -> Reg {
        if block == 0 {
            return reg.sized(BLOCK);
        }
        self.compute_once(
            self.by_target(Vextracti128, Vextracti32x4),
            (VECTOR, BLOCK),
            &[Arg::In(reg), Arg::Immediate(block.into())],
        )
    }

    /// Rearranges the parts, of `bytes` each, of one register.
    pub(super) fn permute_parts(
        &mut self,
        reg: Reg,
        bytes: u32,
        from: impl Iterator<Item = u32>,
    ) -> Reg {
        self.shuffle([reg; 2], Picks { bytes, from: from.map(|part| Some((0, part))).collect() })
    }

    /// Emits the shuffle `picks` of `sources`, trying the cheapest instructions first.
    fn shuffle(&mut self, sources: [Reg; 2], mut picks: Picks) -> Reg {
        let mut sources = sources.map(|source| source.sized(picks.register_bytes()));
        let uses = |wanted: usize| picks.wanted().any(|(_, source, _)| source == wanted);
        let has_one_source = !uses(0) || !uses(1) || sources[0] == sources[1];
        if has_one_source {
            sources = [sources[usize::from(!uses(0))]; 2];
            picks.from.iter_mut().flatten().for_each(|(source, _)| *source = 0);
        }
        let picks = picks.joined();
        let result = (VECTOR, picks.register_bytes());
        let per_block = BLOCK / picks.bytes;
        if has_one_source && picks.wanted().all(|(place, _, part)| place == part) {
            sources[0]
        } else if let Some(shuffled) = self.shuffle_in_one_step(sources, &picks) {
            shuffled
        } else if has_one_source
            && picks.wanted().all(|(place, _, part)| place / per_block == part / per_block)
        {
            self.shuffle_by_blocks(sources, &picks)
        } else if self.machine.is_avx512() && (picks.bytes > 1 || self.machine.has_byte_permutes) {
            // The narrowest registers have no form for one source and wide parts.
            let picks = picks.split(picks.bytes.min(8));
            let indices = self.constant_reg(picks.indices());
            let [one, two] =
                [[Vpermb, Vpermw, Vpermd, Vpermq], [Vpermi2b, Vpermi2w, Vpermi2d, Vpermi2q]]
                    .map(|forms| by_width(8 * picks.bytes, forms));
            match has_one_source {
                true => self.compute(one, result, &[Arg::In(indices), Arg::In(sources[0])]),
                false => self.overwrite(two, indices, &sources.map(Arg::In)),
            }
        } else if self.machine.is_avx512() {
            self.shuffle_by_blocks(sources, &picks)
        } else {
            self.shuffle_without_permutes(sources, &picks, has_one_source)
        }
    }

    fn shuffle_in_one_step(&mut self, sources: [Reg; 2], picks: &Picks) -> Option<Reg> {
        let (mnemonic, order, immediate) = in_one_step(picks)?;
        let inputs = Vec::from_iter(
            order.map(|source| Arg::In(sources[source])).into_iter().chain(immediate),
        );
        Some(self.compute(mnemonic, (VECTOR, picks.register_bytes()), &inputs))
    }

    /// Emits a shuffle on AVX2, which has no instruction that takes parts from anywhere in two
    /// registers.
    fn shuffle_without_permutes(
        &mut self,
        sources: [Reg; 2],
        picks: &Picks,
        has_one_source: bool,
    ) -> Reg {
        let result = (VECTOR, picks.register_bytes());
        let exchange_quarters = |selector: &mut Self, reg: Reg| {
            selector.compute_once(Vpermq, result, &[Arg::In(reg), Arg::Immediate(0b11_01_10_00)])
        };
        if picks.bytes == BLOCK {
            let block = |place: usize| {
                picks.from[place].map_or(0, |(source, part)| 2 * source as i64 + i64::from(part))
            };
            let inputs = [
                Arg::In(sources[0]),
                Arg::In(sources[1]),
                Arg::Immediate(block(0) | block(1) << 4),
            ];
            return self.compute_once(Vperm2i128, result, &inputs);
        }
        if has_one_source && picks.bytes == 8 {
            return self.compute(
                Vpermq,
                result,
                &[Arg::In(sources[0]), two_bits_each(&picks.from)],
            );
        }
        if has_one_source && picks.bytes == 4 {
            let indices = self.constant_reg(picks.indices());
            return self.compute(Vpermd, result, &[Arg::In(indices), Arg::In(sources[0])]);
        }
        // Taking every other part of two registers, or zipping them, is one step within each block
        // and one exchange.
        if result.1 > BLOCK {
            if let Some(shuffled) =
                self.shuffle_in_one_step(sources, &picks.with_quarters_exchanged(true))
            {
                return exchange_quarters(self, shuffled);
            }
            let exchanged = picks.with_quarters_exchanged(false);
            if in_one_step(&exchanged).is_some() {
                let sources = sources.map(|source| exchange_quarters(self, source));
                return self.shuffle(sources, exchanged);
            }
        }
        if picks.bytes < 4 {
            return self.shuffle_by_blocks(sources, picks);
        }
        let words = picks.split(4);
        let [first, second] = [0, 1].map(|own| {
            let from = words.from.iter().map(|from| from.filter(|&(source, _)| source == own));
            Arg::In(self.shuffle(sources, Picks { bytes: 4, from: from.collect() }))
        });
        let from_second = words.wanted().map(|(place, source, _)| (source as i64) << place).sum();
        self.compute(Vpblendd, result, &[first, second, Arg::Immediate(from_second)])
    }

    /// Emits any shuffle, in rounds whose results are ORed together. Each round moves one source
    /// block into line with each block of the result, and picks bytes from it with `vpshufb`.
    fn shuffle_by_blocks(&mut self, sources: [Reg; 2], picks: &Picks) -> Reg {
        let mut left = picks.split(1).from;
        let result = (VECTOR, picks.register_bytes());
        let mut rounds = Vec::new();
        while left.iter().any(Option::is_some) {
            let (mut blocks, mut indices) = (Vec::new(), Vec::new());
            for own in left.chunks_mut(BLOCK as usize) {
                let block =
                    own.iter().flatten().map(|&(source, byte)| (source, byte / BLOCK)).min();
                let take = |from: &mut Option<(usize, u32)>| {
                    from.take_if(|&mut (source, byte)| Some((source, byte / BLOCK)) == block)
                };
                indices.extend(
                    own.iter_mut()
                        .map(take)
                        .map(|from| from.map_or(CLEARED, |(_, byte)| (byte % BLOCK) as u8)),
                );
                blocks.push(block);
            }
            let beside = self.shuffle(sources, Picks { bytes: BLOCK, from: blocks });
            let indices = self.constant_operand(indices, result.1);
            rounds.push(self.compute(Vpshufb, result, &[Arg::In(beside), indices]));
        }
        let or = self.by_target(Vpor, Vpord);
        rounds
            .into_iter()
            .reduce(|all, round| self.compute(or, result, &[Arg::In(all), Arg::In(round)]))
            .unwrap_or(sources[0])
    }

    /// Selects [`Op::Lookup`], as a permute or a byte shuffle of the table's registers.
    fn look_up(&mut self, inst: &Inst) -> Reg {
        let bits = inst.ty.bits();
        let tables = &inst.operands[1..];
        let result = self.class(self.function[tables[0]].ty);
        let (entries, _) = self.machine.table_shape(bits);
        let mut index = self.reg(inst.operands[0]).sized(result.1);
        if let &[first, second] = tables {
            let tables = [self.input(first), self.reg_or_memory(second)];
            return self.overwrite(
                by_width(bits, [Vpermi2b, Vpermi2w, Vpermi2d, Vpermi2q]),
                index,
                &tables,
            );
        }
        // These steps turn the index of an entry into the indices of its parts.
        let steps: &[(_, &[u8])] = match (entries * bits / 8, bits) {
            (BLOCK, 8) => &[(Vandps, &[15])],
            (BLOCK, _) => &[(Vandps, &[7, 0]), (Vpmullw, &[2, 2]), (Vpaddw, &[0, 1])],
            (32, 64) => &[
                (Vpshufb, &[0, 1, 2, 3, 0, 1, 2, 3, 8, 9, 10, 11, 8, 9, 10, 11]),
                (Vpsllvd, &[1, 0, 0, 0]),
                (Vpaddd, &[0, 0, 0, 0, 1, 0, 0, 0]),
            ],
            _ => &[],
        };
        for &(mnemonic, pattern) in steps {
            let constant = self.repeated(pattern, result.1);
            index = self.compute_once(mnemonic, result, &[Arg::In(index), constant]);
        }
        if entries * bits / 8 == BLOCK {
            let table = self.input(tables[0]);
            return self.compute(Vpshufb, result, &[table, Arg::In(index)]);
        }
        let inputs = [Arg::In(index), self.reg_or_memory(tables[0])];
        self.compute(
            by_width(bits, [Vpermb, Vpermw, Vpermd, self.by_target(Vpermd, Vpermq)]),
            result,
            &inputs,
        )
    }
}
