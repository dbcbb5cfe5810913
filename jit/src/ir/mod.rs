//! The compiler's intermediate form: loops of statements over a shared graph of expressions.
//!
//! There are two kinds of expression. *Values* have the language's types and wrap as it says.
//! *Indices* are exact integers in affine normal form, for coordinates, loop bounds and offsets; a
//! call is refused unless they would equal the wrapping values that they stand for.
//!
//! Expressions have no `let`: equal ones are one node, and the code generator places each outside
//! every loop that it does not depend on.

mod access;
mod cost;
mod graph;
mod index;
mod interval;
mod intervals;
mod lanes;
mod neighbours;
mod node;
mod node_range;
mod offsets;
mod print;
mod prove;
mod range;
mod size;
mod stmt;
mod usage;
mod value;
mod verify;

pub(crate) use access::{Access, Addressing, Run};
pub(crate) use graph::{Graph, LaneOffsets, Memo};
pub(crate) use interval::Interval;
pub(crate) use intervals::Intervals;
pub(crate) use neighbours::{BLOCK_BYTES, CHANNELS, Neighbours};
pub(crate) use node::{BufferId, Id, Node, Op, Uses};
pub(crate) use prove::Trend;
pub(crate) use range::Range;
pub(crate) use size::{check_size, too_deep, too_large};
pub(crate) use stmt::{
    BufferInfo, ExternBuffer, Loop, LoopKind, Nest, Place, Stmt, Storage, Write,
};
