//! The passes that rewrite a loop nest. Each has one entry function, `run`, and is tested alone in
//! `tests/`.

pub(crate) mod accumulate;
pub(crate) mod carry;
pub(crate) mod dot_products;
pub(crate) mod instrument;
pub(crate) mod interleave;
pub(crate) mod peel;
pub(crate) mod poll;
pub(crate) mod promote;
pub(crate) mod skip_arms;
pub(crate) mod unroll;
pub(crate) mod vectorize;

#[cfg(test)]
mod tests;
