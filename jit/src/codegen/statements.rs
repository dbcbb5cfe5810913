//! Statements: loops, branches, stores, and the profiler's tokens and counts.

use std::collections::BTreeSet;
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, InstBuilder, Value, types};

use super::builder::ScopeKind;
use super::calls::Tasks;
use super::function::{Emitter, TRUSTED};
use super::{FrameHeader, emit_token_store};
use crate::ir::{BufferId, Id, Loop, LoopKind, Op, Place, Stmt, Write};

fn block_args(values: impl IntoIterator<Item = Value>) -> Vec<BlockArg> {
    values.into_iter().map(BlockArg::Value).collect()
}

impl Emitter<'_> {
    pub(super) fn block<'s>(&mut self, body: &'s [Stmt], tasks: &mut Tasks<'s>) {
        let neighbours = self.graph.neighbours(body, self.buffers);
        let outer = std::mem::replace(&mut self.neighbours, neighbours);
        let both_count =
            |a: &Stmt, b: &Stmt| matches!([a, b], [Stmt::Count { .. }, Stmt::Count { .. }]);
        for group in body.chunk_by(both_count) {
            // What is worked out for counts, or for one stage, holds no register in the code after it.
            let is_scoped = match group[0] {
                Stmt::Produce { .. } => self.builder.level() == 0,
                _ => matches!(group[0], Stmt::Count { .. }),
            };
            if is_scoped {
                self.builder.open(ScopeKind::Branch);
            }
            group.iter().for_each(|stmt| self.stmt(stmt, tasks));
            if is_scoped {
                self.builder.close();
            }
        }
        self.neighbours = outer;
    }

    fn stmt<'s>(&mut self, stmt: &'s Stmt, tasks: &mut Tasks<'s>) {
        self.statement += 1;
        match stmt {
            Stmt::For(each) => {
                let range = (self.scalar(each.range.min), self.scalar(each.range.max));
                if each.kind == LoopKind::Parallel {
                    self.parallel(each, range, tasks)
                } else {
                    self.serial(each, range, tasks)
                }
            }
            Stmt::If { condition, then, otherwise } => {
                self.branch(stmt, *condition, [then, otherwise], tasks)
            }
            Stmt::Produce { body, .. } => self.block(body, tasks),
            Stmt::Store(writes) => self.write(writes),
            Stmt::Allocate { buffer, elements } => self.allocate(*buffer, *elements),
            Stmt::Free(buffer) => {
                let buffer = self.builder.int(buffer.0.into());
                self.call(offset_of!(FrameHeader, free), &[buffer]);
            }
            Stmt::Extern { func, windows } => self.call_extern(*func, windows),
            Stmt::Enter(row) => {
                let (slot, rows) = (
                    self.frame_field(offset_of!(FrameHeader, slot)),
                    self.rows.expect("only instrumented code has tokens"),
                );
                emit_token_store(
                    &mut self.builder.cursor(),
                    slot,
                    rows.pipeline.token(rows.funcs[*row]),
                );
                self.row = *row;
            }
            Stmt::Stage(row) => {
                self.row = *row;
                let row = self.builder.int(*row as i64);
                self.call(offset_of!(FrameHeader, start_stage), &[row]);
            }
            Stmt::Count { tally, trips } => {
                let (trips, tallies) =
                    (self.scalar(*trips), self.frame_field(offset_of!(FrameHeader, tallies)));
                let before =
                    self.builder.fixed().load(types::I64, TRUSTED, tallies, 8 * *tally as i32);
                let after = self.builder.fixed().iadd(before, trips);
                self.builder.fixed().store(TRUSTED, after, tallies, 8 * *tally as i32);
            }
        }
    }

    fn write(&mut self, writes: &[Write]) {
        let mut assigned = Vec::new();
        let is_written = |buffer: BufferId| {
            writes.iter().any(
                |write| matches!(write.place, Place::Memory { buffer: own, .. } if own == buffer),
            )
        };
        // One part of a tuple must not see what another has just stored.
        let is_entangled = writes.len() > 1
            && Stmt::loads(self.graph, writes).into_iter().any(|(buffer, _)| is_written(buffer));
        for write in writes {
            match write.place {
                Place::Local(local) => {
                    assigned.push((self.local_id(local), self.prepare(local, write.values[0])))
                }
                Place::Memory { offset, .. } if is_entangled => {
                    self.prepare(offset, write.values[0]);
                    // The offset may itself be read from one of the buffers.
                    for lane in 0..self.graph[offset].lanes.max(1) {
                        let offset = self.graph.lane(offset, lane);
                        for (term, _) in self.graph.linear(offset).terms {
                            self.scalar(term);
                        }
                    }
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

    fn local_id(&self, local: Id) -> u32 {
        let Op::Local { id, .. } = self.graph[local].op else {
            unreachable!("a local's place is a local")
        };
        id
    }

    /// The locals in scope that `body` assigns, and the buffers that it stores to.
    pub(super) fn effects(&self, body: &[Stmt]) -> (BTreeSet<u32>, BTreeSet<BufferId>) {
        let (mut locals, mut buffers) = (BTreeSet::new(), BTreeSet::new());
        Stmt::walk(body, &mut |stmt| match stmt {
            Stmt::Store(writes) => writes.iter().for_each(|write| match write.place {
                Place::Memory { buffer, .. } => drop(buffers.insert(buffer)),
                Place::Local(local) => locals
                    .extend(Some(self.local_id(local)).filter(|id| self.locals.contains_key(id))),
            }),
            Stmt::Extern { windows, .. } => {
                buffers.extend(windows.last().map(|window| window.buffer))
            }
            _ => {}
        });
        (locals, buffers)
    }

    fn carried(&self, locals: &BTreeSet<u32>) -> impl Iterator<Item = Value> {
        locals.iter().flat_map(|id| &self.locals[id]).copied()
    }

    /// Continues in `block`, where `locals` arrive as parameters.
    fn receive(&mut self, block: Block, locals: &BTreeSet<u32>) {
        self.builder.switch_to(block);
        for (_, registers) in self.locals.iter_mut().filter(|(id, _)| locals.contains(id)) {
            registers.iter_mut().for_each(|register| {
                *register = self.builder.parameter(block, self.builder.type_of(*register))
            });
        }
    }

    fn branch<'s>(
        &mut self,
        whole: &Stmt,
        condition: Id,
        bodies: [&'s Vec<Stmt>; 2],
        tasks: &mut Tasks<'s>,
    ) {
        let (condition, (locals, _)) =
            (self.scalar(condition), self.effects(std::slice::from_ref(whole)));
        let [then, otherwise, after] = [(); 3].map(|()| self.builder.new_block());
        self.builder.fixed().brif(condition, then, &[], otherwise, &[]);
        for ((block, kind), body) in
            [(then, ScopeKind::Branch), (otherwise, ScopeKind::Apart)].into_iter().zip(bodies)
        {
            let before = (self.locals.clone(), self.bases.clone());
            self.builder.open(kind);
            self.builder.switch_to(block);
            self.block(body, tasks);
            let carried = block_args(self.carried(&locals));
            self.builder.fixed().jump(after, &carried);
            self.builder.close();
            (self.locals, self.bases) = before;
        }
        self.receive(after, &locals);
    }

    pub(super) fn serial<'s>(
        &mut self,
        each: &'s Loop,
        (first, last): (Value, Value),
        tasks: &mut Tasks<'s>,
    ) {
        let ((locals, stored), before) =
            (self.effects(&each.body), (self.locals.clone(), self.bases.clone()));
        let [entry, head, after] = [(); 3].map(|()| self.builder.new_block());
        let (runs, carried) = (
            self.builder.pure().icmp(IntCC::SignedLessThanOrEqual, first, last),
            block_args(self.carried(&locals)),
        );
        let always_runs = self.graph.at_most(each.range.min, each.range.max);
        if self.graph.as_bool(always_runs) == Some(true) {
            self.builder.fixed().jump(entry, &[]);
        } else {
            self.builder.fixed().brif(runs, entry, &[], after, &carried);
        }
        let (is_rare, was_cold) = (each.kind == LoopKind::Remainder, self.builder.is_cold);
        self.builder.open(if is_rare { ScopeKind::Apart } else { ScopeKind::Branch });
        self.builder.is_cold |= is_rare;
        self.builder.switch_to(entry);
        self.builder.fixed().jump(head, &[&[first.into()], &carried[..]].concat());

        self.builder.open(ScopeKind::Loop(entry));
        let counter = self.builder.parameter(head, types::I64);
        self.receive(head, &locals);
        self.counters.insert(each.depth, counter);
        let outer_version = std::mem::replace(&mut self.loop_version, self.clock + 1);
        stored.iter().for_each(|&buffer| self.touch(buffer));
        self.block(&each.body, tasks);

        let (step, ends_at_last) = if let LoopKind::Stepped { step, ends_at_max } = each.kind {
            (step.into(), ends_at_max)
        } else {
            (1, false)
        };
        let (next, carried) =
            (self.builder.fixed().iadd_imm_u(counter, step), block_args(self.carried(&locals)));
        let again = |counter: Value| [&[counter.into()], &carried[..]].concat();
        let goes_on = self.builder.fixed().icmp(IntCC::SignedLessThanOrEqual, next, last);
        if ends_at_last {
            let tail = self.builder.new_block();
            self.builder.fixed().brif(goes_on, head, &again(next), tail, &[]);
            self.builder.switch_to(tail);
            let step = self.builder.int(step);
            let reached = self.builder.fixed().isub(next, step);
            let fell_short = self.builder.fixed().icmp(IntCC::SignedLessThan, reached, last);
            self.builder.fixed().brif(fell_short, head, &again(last), after, &carried);
        } else {
            self.builder.fixed().brif(goes_on, head, &again(next), after, &carried);
        }
        self.builder.close();
        self.builder.close();
        self.builder.is_cold = was_cold;
        self.counters.remove(&each.depth);
        (self.locals, self.bases, self.loop_version) = (before.0, before.1, outer_version);
        self.receive(after, &locals);
    }
}
