//! What the directives of one stage make of its loops.

mod block;
mod loops;

pub(crate) use block::Block;
pub(crate) use loops::{Axis, FIRST_DOMAIN_VAR, Loops, Step};
