//! Each pass alone, on a nest built for it. The snapshots show the nest before and after.

mod accumulate;
mod carry;
mod dot_products;
mod instrument;
mod interleave;
mod peel;
mod promote;
mod unroll;
mod vectorize;
mod verify;

use crate::ir::{
    Addressing, BufferId, BufferInfo, Id, Interval, Loop, LoopKind, Nest, Op, Place, Stmt, Storage,
};
use crate::scalar::Arith;
use crate::target::Machine;
use crate::{Target, Type};

#[derive(Default)]
struct Fixture {
    nest: Nest,
    /// The names of the words of the arguments.
    word_names: Vec<String>,
}

fn addressing(target: Target) -> Addressing {
    Addressing { machine: Machine::plain(target), has_small_buffers: true }
}

impl Fixture {
    fn argument(&mut self, name: &str) -> Id {
        self.word_names.push(name.into());
        self.nest
            .graph
            .symbol(Op::Arg { word: self.word_names.len() as u32 - 1, is_coordinate: true })
    }

    fn buffer(&mut self, name: &str, ty: Type) -> BufferId {
        let reach = Interval::constant(&mut self.nest.graph, 0, 999);
        self.nest.buffers.push(BufferInfo {
            name: name.into(),
            ty,
            storage: Storage::Argument(0),
            reach,
            func: None,
        });
        BufferId(self.nest.buffers.len() as u32 - 1)
    }

    fn counter(&mut self, depth: u8) -> Id {
        self.nest.graph.symbol(Op::Loop(depth))
    }

    fn lane(&mut self, lanes: u8) -> Id {
        self.nest.graph.symbol(Op::Lane(lanes))
    }

    fn sum(&mut self, constant: i64, terms: &[(Id, i64)]) -> Id {
        self.nest.graph.sum(constant, terms)
    }

    fn load(&mut self, buffer: BufferId, offset: Id) -> Id {
        self.nest.graph.node(Op::Load(buffer), self.nest.buffers[buffer.index()].ty, &[offset])
    }

    fn add(&mut self, a: Id, b: Id) -> Id {
        self.nest.graph.binary(Arith::Add, a, b)
    }

    /// A loop from 0 to `max`, whose counter is called `x`, `y` or `z` by its depth.
    fn each(&mut self, depth: u8, max: Id, kind: LoopKind, body: Vec<Stmt>) -> Stmt {
        let range = Interval { min: self.nest.graph.int(0), max };
        Stmt::For(Loop {
            name: ["x", "y", "z"][usize::from(depth)].into(),
            depth,
            range,
            kind,
            body,
        })
    }

    /// The nest as text, once the verifier has passed it.
    fn text(&self) -> String {
        self.nest.verify().unwrap();
        self.nest.print(&self.word_names, &|_, _| String::new())
    }

    /// `body` before and after `pass`.
    fn through(&mut self, body: Vec<Stmt>, pass: impl FnOnce(&mut Nest)) -> String {
        self.nest.body = body;
        let before = self.text();
        pass(&mut self.nest);
        format!("{before}\n=>\n\n{}", self.text())
    }

    fn assert_unchanged(&mut self, body: Vec<Stmt>, pass: impl FnOnce(&mut Nest)) {
        let both = self.through(body, pass);
        let (before, after) = both.split_once("\n=>\n\n").unwrap();
        assert_eq!(before, after);
    }
}

fn store(buffer: BufferId, offset: Id, value: Id) -> Stmt {
    Stmt::store(Place::Memory { buffer, offset }, value)
}
