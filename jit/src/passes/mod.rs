//! From one loop nest to another. Each pass has one entry, `run`, and is tested alone in `tests/`.

pub(crate) mod carry;
pub(crate) mod dot_products;
pub(crate) mod instrument;
pub(crate) mod interleave;
pub(crate) mod peel;
pub(crate) mod promote;
pub(crate) mod unroll;
pub(crate) mod vectorize;

#[cfg(test)]
mod tests;
