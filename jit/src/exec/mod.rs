//! Compiling a pipeline, and calling it.

mod block;
mod call;
#[cfg(feature = "checked")]
pub mod checked;
mod compiled;
mod extern_stage;
mod frame;
mod scratch;
mod shared;
mod stack;
mod threads;
mod variant;

pub use call::Call;
pub use compiled::Compiled;
pub use threads::Threads;
