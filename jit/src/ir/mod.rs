//! The compiler's intermediate form: loops of statements over a shared graph of expressions.
//!
//! There are two kinds of expression. *Values* have the language's types and wrap as it says.
//! *Indices* are exact integers in affine normal form, for coordinates, loop bounds and offsets; a
//! call is refused unless they would equal the wrapping values that they stand for.
//!
//! Expressions have no `let`: equal ones are one node, and the code generator places each outside
//! every loop that it does not depend on.

mod graph;
mod index;
mod interval;
mod lanes;
mod neighbours;
mod print;
mod prove;
mod range;
mod stmt;
mod value;

pub(crate) use graph::{Graph, Id, Memo, Node, Op, Uses};
pub(crate) use interval::{Interval, Intervals};
pub(crate) use lanes::Access;
pub(crate) use neighbours::{CHANNELS, Neighbours};
pub(crate) use range::Range;
pub(crate) use stmt::{BufferId, BufferInfo, Loop, LoopKind, Place, Stmt, Storage, Window, Write};
