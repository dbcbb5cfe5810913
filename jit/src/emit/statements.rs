//! Statements: loops, branches, stores, and the profiler's tokens and counts.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::offset_of;

use smallvec::SmallVec;

use super::Emitter;
use crate::abi::FrameHeader;
use crate::ir::{BufferId, Id, Loop, LoopKind, Place, Stmt, Uses, Write};
use crate::lir::{Block, Exit, Op, Pointer, ScopeKind, Ty, Value};

/// The locals and buffers that some statements write to.
#[derive(Default)]
pub(super) struct Effects {
    /// The locals assigned, counting only those that already exist before the statements.
    locals: BTreeSet<Id>,
    pub(super) buffers: BTreeSet<BufferId>,
}

impl<'nest> Emitter<'_, 'nest> {
    pub(super) fn block(&mut self, body: &'nest [Stmt]) {
        let neighbours = self.context.addressing.neighbours(self.graph, body, self.buffers);
        let outer = std::mem::replace(&mut self.neighbours, neighbours);
        let both_count =
            |a: &Stmt, b: &Stmt| matches!([a, b], [Stmt::Count { .. }, Stmt::Count { .. }]);
        for group in body.chunk_by(both_count) {
            // Counts and root stages get scopes of their own, so that their values are not reused
            // later and need not stay in registers.
            let is_scoped = match group[0] {
                Stmt::Produce { .. } => self.builder.level() == 0,
                _ => matches!(group[0], Stmt::Count { .. }),
            };
            if is_scoped {
                self.builder.open(ScopeKind::Branch);
            }
            group.iter().for_each(|stmt| self.stmt(stmt));
            if is_scoped {
                self.builder.close();
            }
        }
        self.neighbours = outer;
    }

    fn stmt(&mut self, stmt: &'nest Stmt) {
        self.statement += 1;
        self.forget_offsets();
        match stmt {
            Stmt::For(each) => {
                let range = (self.scalar(each.range.min), self.scalar(each.range.max));
                if each.kind == LoopKind::Parallel {
                    self.parallel(each, range)
                } else {
                    self.serial(each, range)
                }
            }
            Stmt::If { condition, then, otherwise } => {
                self.branch(stmt, *condition, [then, otherwise])
            }
            Stmt::Produce { body, .. } => self.block(body),
            Stmt::Store(writes) => self.write(writes),
            Stmt::Allocate { buffer, elements } => self.allocate(*buffer, *elements),
            Stmt::Free(buffer) => {
                let buffer = self.builder.word(buffer.0.into());
                self.call(offset_of!(FrameHeader, free), &[buffer]);
            }
            Stmt::Extern { func, buffers } => self.call_extern(*func, buffers),
            Stmt::Poll => {
                let flag = Pointer::new(self.frame_field(offset_of!(FrameHeader, must_stop)), 0);
                let status = self.builder.load(Ty::int(32, 0), flag, None);
                self.fail_unless_zero(status);
            }
            Stmt::Enter(row) => {
                self.row = *row;
                let slot = self.frame_field(offset_of!(FrameHeader, slot));
                self.builder.effect(Op::Token(self.context.tokens[*row]), Ty::WORD, &[slot]);
            }
            Stmt::Stage(row) => {
                self.row = *row;
                let row = self.builder.word(*row as i64);
                self.call(offset_of!(FrameHeader, start_stage), &[row]);
            }
            Stmt::Count { tally, trips } => {
                let trips = self.scalar(*trips);
                let tally =
                    Pointer::new(self.frame_field(offset_of!(FrameHeader, tallies)), 8 * tally);
                let before = self.builder.load(Ty::WORD, tally, None);
                let after = self.builder.add(trips, before);
                self.builder.store(after, tally);
            }
        }
    }

    /// Emits a store statement, whose values must all be computed before any is written.
    fn write(&mut self, writes: &[Write]) {
        let stores = Vec::from_iter(writes.iter().filter_map(Write::in_memory));
        let is_written =
            |&(buffer, _): &(BufferId, Id)| stores.iter().any(|&(own, _)| own == buffer);
        // One part of a tuple must not see what another has just stored.
        let reads_own_stores =
            stores.len() > 1 && Stmt::loads(self.graph, writes).iter().any(is_written);
        let mut assigned = Vec::new();
        for write in writes {
            match write.place {
                Place::Local(local) => assigned.push((local, self.prepare(local, write.values[0]))),
                Place::Memory { offset, .. } if reads_own_stores => {
                    self.prepare(offset, write.values[0]);
                    self.prepare_offset(offset);
                }
                Place::Memory { .. } => {}
            }
        }
        for write in writes {
            if let Place::Memory { buffer, offset } = write.place {
                self.store(buffer, offset, &write.values);
            }
        }
        self.locals.extend(assigned);
    }

    /// Emits the loads that `offset` depends on, in each form that a store may use, so that they
    /// come before any of the statement's stores.
    fn prepare_offset(&mut self, offset: Id) {
        if !self.graph[offset].uses.any(Uses::MEMORY) {
            return;
        }
        if let Some(split) = self.graph.lane_offsets(offset) {
            self.prepare(split.offsets, split.offsets);
        }
        for lane in 0..self.graph[offset].lanes.max(1) {
            let offset = self.graph.lane(offset, lane);
            for (term, _) in self.graph.linear(offset).terms {
                self.scalar(term);
            }
        }
    }

    pub(super) fn effects(&self, body: &[Stmt]) -> Effects {
        let mut effects = Effects::default();
        Stmt::walk(body, &mut |stmt| match stmt {
            Stmt::Store(writes) => writes.iter().for_each(|write| match write.place {
                Place::Memory { buffer, .. } => drop(effects.buffers.insert(buffer)),
                Place::Local(local) => {
                    effects.locals.extend(self.locals.contains_key(&local).then_some(local))
                }
            }),
            Stmt::Extern { buffers, .. } => {
                effects.buffers.extend(buffers.last().map(|buffer| buffer.id))
            }
            _ => {}
        });
        effects
    }

    /// A jump that passes `counter`, if any, and the registers of `locals`.
    fn exit_to(&self, to: Block, counter: Option<Value>, locals: &BTreeSet<Id>) -> Exit {
        let registers = locals.iter().flat_map(|local| &self.locals[local]).copied();
        Exit::Jump(to, counter.into_iter().chain(registers).collect())
    }

    fn jump(&mut self, to: Block, counter: Option<Value>, locals: &BTreeSet<Id>) {
        self.builder.end(self.exit_to(to, counter, locals));
    }

    /// Adds a parameter to the current block for each register of `locals`, and binds the locals to
    /// those.
    fn receive(&mut self, locals: &BTreeSet<Id>) {
        for (_, registers) in self.locals.iter_mut().filter(|(local, _)| locals.contains(local)) {
            for register in registers {
                *register = self.builder.parameter(self.builder.ty(*register));
            }
        }
    }

    /// Emits `block` as a cold block that nothing is hoisted out of. `emit` writes its instructions
    /// and returns its exit.
    pub(super) fn emit_cold(&mut self, block: Block, emit: impl FnOnce(&mut Self) -> Exit) {
        let was_cold = std::mem::replace(&mut self.builder.is_cold, true);
        self.emit_arm(block, ScopeKind::NoHoist, emit);
        self.builder.is_cold = was_cold;
    }

    /// Emits `block` in a scope of its own. `emit` writes its instructions and returns its exit.
    pub(super) fn emit_arm(
        &mut self,
        block: Block,
        kind: ScopeKind,
        emit: impl FnOnce(&mut Self) -> Exit,
    ) {
        self.builder.open(kind);
        self.builder.switch_to(block);
        let exit = emit(self);
        self.builder.end(exit);
        self.builder.close();
        self.forget_offsets();
    }

    /// Puts back the locals, and the number of allocations, that there were before a scope.
    fn restore(&mut self, (locals, allocations): (BTreeMap<Id, SmallVec<Value, 4>>, usize)) {
        self.locals = locals;
        self.allocations.truncate(allocations);
    }

    /// Marks the stack slots that hold vectors of offsets as free.
    fn forget_offsets(&mut self) {
        self.offset_stack_slots.iter_mut().for_each(|(_, held)| *held = None);
    }

    /// Emits the `if` statement `whole`. Locals that either arm assigns become parameters of the
    /// block after it.
    fn branch(&mut self, whole: &Stmt, condition: Id, bodies: [&'nest Vec<Stmt>; 2]) {
        let locals = self.effects(std::slice::from_ref(whole)).locals;
        let condition = self.scalar(condition);
        let blocks = self.builder.branch(condition);
        let after = self.builder.new_block();
        for ((block, kind), body) in
            blocks.into_iter().zip([ScopeKind::Branch, ScopeKind::NoHoist]).zip(bodies)
        {
            let before = (self.locals.clone(), self.allocations.len());
            self.builder.open(kind);
            self.builder.switch_to(block);
            self.block(body);
            self.jump(after, None, &locals);
            self.builder.close();
            self.restore(before);
        }
        self.builder.switch_to(after);
        self.receive(&locals);
    }

    /// Emits `each` as a serial loop from `first` to `last`. The test for an empty range comes
    /// before the preheader, so hoisted code runs only if the body does.
    pub(super) fn serial(&mut self, each: &'nest Loop, (first, last): (Value, Value)) {
        let Effects { locals, buffers } = self.effects(&each.body);
        let before = (self.locals.clone(), self.allocations.len());
        let [head, after] = [(); 2].map(|()| self.builder.new_block());
        let always_runs = self.graph.at_most(each.range.min, each.range.max);
        let (preheader, skip) = if self.graph.as_bool(always_runs) == Some(true) {
            let preheader = self.builder.new_block();
            self.builder.end(Exit::Jump(preheader, Vec::new()));
            (preheader, None)
        } else {
            let runs = self.builder.at_most(first, last);
            let [preheader, skip] = self.builder.branch(runs);
            (preheader, Some(skip))
        };
        let is_rare = matches!(each.kind, LoopKind::Remainder { .. });
        let was_cold = self.builder.is_cold;
        self.builder.open(if is_rare { ScopeKind::NoHoist } else { ScopeKind::Branch });
        self.builder.is_cold |= is_rare;
        self.builder.switch_to(preheader);
        self.jump(head, Some(first), &locals);

        self.builder.open(ScopeKind::Loop(preheader));
        self.builder.switch_to(head);
        let counter = self.builder.parameter(Ty::WORD);
        self.receive(&locals);
        self.counters.insert(each.depth, counter);
        let outer_version = std::mem::replace(&mut self.loop_version, self.clock + 1);
        buffers.iter().for_each(|&buffer| self.invalidate_loads(buffer));
        self.block(&each.body);
        let done = self.repeat(each, head, (counter, last), &locals);
        self.builder.close();

        self.builder.switch_to(done);
        self.jump(after, None, &locals);
        self.builder.close();
        self.builder.is_cold = was_cold;
        self.counters.remove(&each.depth);
        self.restore(before);
        self.loop_version = outer_version;
        if let Some(skip) = skip {
            self.builder.switch_to(skip);
            self.jump(after, None, &locals);
        }
        self.builder.switch_to(after);
        self.receive(&locals);
    }

    /// Emits the end of a trip of `each`, which jumps back to `head` if there is another trip.
    /// Returns the block where the loop exits.
    fn repeat(
        &mut self,
        each: &Loop,
        head: Block,
        (counter, last): (Value, Value),
        locals: &BTreeSet<Id>,
    ) -> Block {
        let (step, ends_at_last) = each.step();
        let step = self.builder.word(step);
        let next = self.builder.add(counter, step);
        let goes_on = self.builder.at_most(next, last);
        let [again, done] = self.builder.branch(goes_on);
        self.builder.switch_to(again);
        self.jump(head, Some(next), locals);
        if !ends_at_last {
            return done;
        }
        self.builder.switch_to(done);
        // Recomputing the counter from `next` ends the counter's live range early, so the two can
        // share a register.
        let reached = self.builder.sub(next, step);
        let fell_short = self.builder.less(reached, last);
        let [once_more, done] = self.builder.branch(fell_short);
        self.emit_cold(once_more, |emitter| emitter.exit_to(head, Some(last), locals));
        done
    }
}
