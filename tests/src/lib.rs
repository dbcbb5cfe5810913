//! What the whole-system tests share.

mod guarded;
pub mod random;

pub use guarded::Guarded;
