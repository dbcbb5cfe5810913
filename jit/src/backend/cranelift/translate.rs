//! From the low-level IR to Cranelift's: blocks, memory, and the moving of lanes.
//!
//! Cranelift's vectors all have 128 bits, so a shorter one becomes the low lanes of such a vector.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    self, AbiParam, BlockArg, Endianness, InstBuilder, MemFlagsData, Signature, StackSlot,
    StackSlotData, StackSlotKind, types,
};
use cranelift_codegen::isa::CallConv;

use super::emit_token_store;
use crate::Type;
use crate::lir::{Block, Exit, Function, Inst, Op, Ty, Value};
use crate::target::Machine;

const FLAGS: MemFlagsData = MemFlagsData::new().with_notrap();
const REGISTER_BYTES: u32 = 16;

pub(super) struct Translator<'a> {
    pub(super) function: &'a Function,
    pub(super) machine: Machine,
    pub(super) cursor: FuncCursor<'a>,
    /// The translation of each value. It stays `None` for stores, and for constants that are
    /// materialised at each use.
    values: Vec<Option<ir::Value>>,
    blocks: Vec<ir::Block>,
    /// The one stack slot that holds all of the function's stack buffers.
    stack: StackSlot,
}

/// Returns the signature of a function that takes `words` words and returns a status, as every
/// compiled function and runtime function does.
fn signature(convention: CallConv, words: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(types::I64); words],
        returns: vec![AbiParam::new(types::I32)],
        call_conv: convention,
    }
}

/// Returns Cranelift's type for `ty`. Every vector becomes one of 128 bits.
pub(super) fn type_of(ty: Ty) -> ir::Type {
    let lane = match ty.lane {
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        _ => ir::Type::int(ty.bits() as u16).expect("integers have 8 to 64 bits"),
    };
    let lanes = if ty.is_vector() { REGISTER_BYTES / lane.bytes() } else { 1 };
    lane.by(lanes).expect("every lane type fills a register")
}

pub(super) fn run(function: &Function, machine: Machine, convention: CallConv) -> ir::Function {
    let mut result = ir::Function::new();
    result.signature = signature(convention, function[function.order[0]].parameters.len());
    let blocks = (0..function.block_count()).map(|_| result.dfg.make_block()).collect();
    let stack = result.create_sized_stack_slot(StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        function.stack_bytes,
        4,
    ));
    let values = vec![None; function.value_count()];
    let mut translator = Translator {
        function,
        machine,
        cursor: FuncCursor::new(&mut result),
        values,
        blocks,
        stack,
    };
    translator.blocks();
    result
}

impl Translator<'_> {
    fn blocks(&mut self) {
        let function = self.function;
        // `users` has each value's number of uses and its last user. A load whose only user extends
        // it is fused with that user. A use by an exit counts twice, which rules that out.
        let mut users = vec![(0, None); function.value_count()];
        let mut is_inlined = vec![false; function.block_count()];
        for value in function.values() {
            function[value].operands.iter().for_each(|operand| {
                users[operand.index()] = (users[operand.index()].0 + 1, Some(value))
            });
        }
        for &block in &function.order {
            let own = &function[block];
            own.exit.operands().iter().for_each(|operand| users[operand.index()].0 += 2);
            if let Exit::Branch(_, targets) = own.exit {
                targets.iter().for_each(|&target| {
                    is_inlined[target.index()] = self.forwarded(target).is_some()
                });
            }
        }
        for &block in function.order.iter().filter(|block| !is_inlined[block.index()]) {
            let own = &function[block];
            let translated = self.blocks[block.index()];
            self.cursor.func.layout.append_block(translated);
            self.cursor.goto_bottom(translated);
            if own.is_cold {
                self.cursor.func.layout.set_cold(translated);
            }
            for &parameter in &own.parameters {
                self.values[parameter.index()] = Some(
                    self.cursor
                        .func
                        .dfg
                        .append_block_param(translated, type_of(function[parameter].ty)),
                );
            }
            for &value in &own.insts {
                match users[value.index()] {
                    (1, Some(user))
                        if let Some(widened) =
                            self.load_widened(&function[value], &function[user]) =>
                    {
                        self.values[user.index()] = Some(widened)
                    }
                    _ if self.values[value.index()].is_some() => {}
                    _ => self.values[value.index()] = self.inst(&function[value]),
                }
            }
            self.exit(&own.exit);
        }
    }

    /// Returns the target and arguments of the jump that ends `block`, if the block has no other
    /// instruction. A branch to such a block can go straight to that target.
    fn forwarded(&self, block: Block) -> Option<(Block, &[Value])> {
        match &self.function[block].exit {
            Exit::Jump(to, values) if self.function[block].insts.is_empty() => Some((*to, values)),
            _ => None,
        }
    }

    fn exit(&mut self, exit: &Exit) {
        let call = |own: &mut Self, to: Block, values: &[Value]| {
            (
                own.blocks[to.index()],
                Vec::from_iter(values.iter().map(|&value| BlockArg::Value(own.value(value)))),
            )
        };
        match exit {
            Exit::Jump(to, values) => {
                let (to, values) = call(self, *to, values);
                self.cursor.ins().jump(to, &values);
            }
            Exit::Branch(condition, targets) => {
                let [then, otherwise] = targets.map(|target| {
                    let (to, values) = self
                        .forwarded(target)
                        .map_or((target, Vec::new()), |(to, values)| (to, values.to_vec()));
                    call(self, to, &values)
                });
                let condition = self.value(*condition);
                self.cursor.ins().brif(condition, then.0, &then.1, otherwise.0, &otherwise.1);
            }
            Exit::Return(status) => {
                let status = self.cursor.ins().iconst(types::I32, i64::from(*status));
                self.cursor.ins().return_(&[status]);
            }
        }
    }

    /// Returns the translation of `value`. A small integer constant is materialised anew for each
    /// use, because a shared one would occupy a register.
    pub(super) fn value(&mut self, value: Value) -> ir::Value {
        self.values[value.index()].unwrap_or_else(|| {
            let word = self.function.constant(value).expect("only constants are left untranslated");
            self.constant(self.function[value].ty, word)
        })
    }

    pub(super) fn constant(&mut self, ty: Ty, word: u64) -> ir::Value {
        match type_of(ty) {
            _ if ty.is_vector() => {
                self.lanes(ty, std::iter::repeat_n(word, REGISTER_BYTES as usize))
            }
            types::F32 => self.cursor.ins().f32const(Ieee32::with_bits(word as u32)),
            types::F64 => self.cursor.ins().f64const(Ieee64::with_bits(word)),
            int => self.cursor.ins().iconst(int, word as i64),
        }
    }

    fn lanes(&mut self, ty: Ty, words: impl IntoIterator<Item = u64>) -> ir::Value {
        let mut bytes = ty.bytes_of(words);
        bytes.resize(REGISTER_BYTES as usize, 0);
        let constant = self.cursor.func.dfg.constants.insert(bytes.into());
        self.cursor.ins().vconst(type_of(ty), constant)
    }

    pub(super) fn bitcast(&mut self, value: ir::Value, ty: ir::Type) -> ir::Value {
        if self.cursor.func.dfg.value_type(value) == ty {
            return value;
        }
        self.cursor.ins().bitcast(
            ty,
            MemFlagsData::new().with_endianness(Endianness::Little),
            value,
        )
    }

    /// Builds a vector of type `ty`. `from` maps each of its lanes to a lane of the two `sources`,
    /// numbered as if they were joined end to end.
    pub(super) fn shuffle(
        &mut self,
        ty: ir::Type,
        sources: [ir::Value; 2],
        from: impl Fn(u32) -> u32,
    ) -> ir::Value {
        let bytes = ty.lane_bits() / 8;
        let order = Vec::from_iter(
            (0..REGISTER_BYTES).map(|byte| (from(byte / bytes) * bytes + byte % bytes) as u8),
        );
        let order = self.cursor.func.dfg.immediates.push(order.into());
        let [a, b] = sources.map(|value| self.bitcast(value, types::I8X16));
        let shuffled = self.cursor.ins().shuffle(a, b, order);
        self.bitcast(shuffled, ty)
    }

    /// Puts `scalar` in the low bytes of a vector of type `vector`.
    fn first_lane(&mut self, scalar: ir::Value, vector: ir::Type) -> ir::Value {
        // Cranelift cannot move less than 32 bits to a vector register.
        let is_narrow = self.cursor.func.dfg.value_type(scalar).bits() < 32;
        let scalar = if is_narrow { self.cursor.ins().uextend(types::I32, scalar) } else { scalar };
        let lane = self.cursor.func.dfg.value_type(scalar);
        let filled = self
            .cursor
            .ins()
            .scalar_to_vector(lane.by(REGISTER_BYTES / lane.bytes()).unwrap_or(vector), scalar);
        self.bitcast(filled, vector)
    }

    /// The address of a load or a store, as a register and a displacement.
    fn address(&mut self, inst: &Inst) -> (ir::Value, i32) {
        let address = inst.op.address().expect("it is a load or a store");
        let terms = &inst.operands[inst.operands.len() - address.operands()..];
        let mut sum = self.value(terms[0]);
        if let Some(&index) = terms.get(1) {
            let mut index = self.value(index);
            if address.scale > 1 {
                index = self.cursor.ins().ishl_imm_u(index, i64::from(address.scale.ilog2()));
            }
            sum = self.cursor.ins().iadd(sum, index);
        }
        (sum, address.displacement)
    }

    /// Translates `load` and `user` as one extending load, if `load` reads a vector of 8 bytes and
    /// `user` extends it.
    fn load_widened(&mut self, load: &Inst, user: &Inst) -> Option<ir::Value> {
        let (Op::Load(_), Op::Extend { signed }, 8, true) =
            (&load.op, &user.op, load.ty.bytes(), load.ty.is_vector())
        else {
            return None;
        };
        let (address, displacement) = self.address(load);
        let ins = self.cursor.ins();
        Some(match (load.ty.bits(), signed) {
            (8, false) => ins.uload8x8(FLAGS, address, displacement),
            (8, true) => ins.sload8x8(FLAGS, address, displacement),
            (16, false) => ins.uload16x4(FLAGS, address, displacement),
            (16, true) => ins.sload16x4(FLAGS, address, displacement),
            (_, false) => ins.uload32x2(FLAGS, address, displacement),
            (_, true) => ins.sload32x2(FLAGS, address, displacement),
        })
    }

    fn load(&mut self, inst: &Inst) -> ir::Value {
        let ty = type_of(inst.ty);
        let (address, displacement) = self.address(inst);
        let loaded_as = match ty {
            _ if !inst.ty.is_vector() => ty,
            _ if inst.ty.bytes() < REGISTER_BYTES => type_of(Ty::int(8 * inst.ty.bytes(), 0)),
            _ if !self.machine.is_x86() => ty,
            // Cranelift would fold the load into `cmpps`, which without AVX faults on an unaligned
            // address. Loading as another type prevents that, because Cranelift does not fold
            // through a bitcast.
            types::I64X2 => types::I32X4,
            _ => types::I64X2,
        };
        let loaded = self.cursor.ins().load(loaded_as, FLAGS, address, displacement);
        if loaded_as.is_vector() == ty.is_vector() {
            self.bitcast(loaded, ty)
        } else {
            self.first_lane(loaded, ty)
        }
    }

    fn store(&mut self, inst: &Inst) {
        let mut value = self.value(inst.operands[0]);
        let (address, displacement) = self.address(inst);
        if inst.ty.is_vector() && inst.ty.bytes() < REGISTER_BYTES {
            let parts = self.bitcast(value, type_of(Ty::int(8 * inst.ty.bytes(), 1)));
            value = self.cursor.ins().extractlane(parts, 0);
        }
        self.cursor.ins().store(FLAGS, value, address, displacement);
    }

    /// Translates `inst` and returns its result. Returns `None` if it has no result, or is a
    /// constant that is materialised at each use.
    fn inst(&mut self, inst: &Inst) -> Option<ir::Value> {
        let ty = type_of(inst.ty);
        let operand = |own: &mut Self, place: usize| own.value(inst.operands[place]);
        Some(match inst.op {
            Op::Const(word) if ty.is_int() && i32::try_from(word as i64).is_ok() => return None,
            Op::Const(word) => self.constant(inst.ty, word),
            Op::Lanes(ref words) => self.lanes(inst.ty, words.iter().copied()),
            Op::StackAddress(offset) => self.cursor.ins().stack_addr(ty, self.stack, offset as i32),
            Op::Load(_) => self.load(inst),
            Op::Store(_) => {
                self.store(inst);
                return None;
            }
            Op::Token(token) => {
                let slot = operand(self, 0);
                emit_token_store(&mut self.cursor, slot, token);
                return None;
            }
            Op::Call(field) => {
                let words = Vec::from_iter(inst.operands.iter().map(|&word| self.value(word)));
                let signature = signature(self.cursor.func.signature.call_conv, words.len());
                let signature = self.cursor.func.import_signature(signature);
                let callee = self.cursor.ins().load(types::I64, FLAGS, words[0], field);
                let call = self.cursor.ins().call_indirect(signature, callee, &words);
                self.cursor.func.dfg.first_result(call)
            }
            _ => {
                let (a, b) = (operand(self, 0), operand(self, inst.operands.len().min(2) - 1));
                match inst.op {
                    Op::Bitcast | Op::Slice(0) => self.bitcast(a, ty),
                    Op::Splat => self.cursor.ins().splat(ty, a),
                    Op::FirstLane => self.first_lane(a, ty),
                    Op::Insert(lane) => self.cursor.ins().insertlane(a, b, lane),
                    Op::Extract(lane) => self.cursor.ins().extractlane(a, lane),
                    Op::Slice(first) => {
                        self.shuffle(ty, [a, a], |lane| u32::from(first) + lane % inst.ty.lanes)
                    }
                    Op::Concat => {
                        // This is a zip of the two operands' low parts.
                        let half = inst.ty.lanes / 2;
                        let lanes = ty.lane_count();
                        self.shuffle(ty, [a, b], |lane| {
                            lane / half % 2 * lanes + lane / half / 2 * half + lane % half
                        })
                    }
                    Op::Shuffle(ref picks) => {
                        self.shuffle(ty, [a, b], |lane| match picks.get(lane as usize) {
                            Some(&Some((source, from))) => {
                                u32::from(source) * ty.lane_count() + u32::from(from)
                            }
                            _ => lane,
                        })
                    }
                    _ => self.compute(inst, a, b),
                }
            }
        })
    }
}
