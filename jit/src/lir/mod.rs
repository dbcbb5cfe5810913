//! The low-level IR: typed instructions on single registers, in blocks, in SSA form.
//!
//! Everything that does not depend on an instruction's encoding is settled on the way in. The
//! [`Builder`] numbers values, hoists them out of loops, and expands what the target lacks into
//! what it has. A back end then only chooses instructions and registers.

mod arith;
mod builder;
mod convert;
mod divide;
mod function;
mod op;
mod print;
mod shuffle;
mod ty;
mod verify;

pub(crate) use builder::{Builder, Freshness, Pointer, ScopeKind};
pub(crate) use divide::Operand;
pub(crate) use function::{Block, Exit, Function, Inst, StackSlot, Value};
pub(crate) use op::{Narrowing, Op};
pub(crate) use ty::Ty;

#[cfg(test)]
mod tests;
