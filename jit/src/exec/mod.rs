//! Compiling a pipeline, and calling it.
//!
//! | files | job |
//! |---|---|
//! | `compiled`, `call`, `query` | The public API, and the checks of a call's arguments. |
//! | `shared`, `variant`, `stack` | What a compiled pipeline keeps, and how a variant of its code is made. |
//! | `frame`, `extern_stage` | Running the code, and serving the calls that it makes back. |
//! | `rig` | Timing other schedules on the arguments of a call, for the tuner. |
//! | `threads`, `handoff`, `sync` | Parallel loops. |
//! | `scratch`, `block_pool`, `block` | Memory for intermediate buffers. |

mod block;
mod block_pool;
mod call;
#[cfg(feature = "checked")]
pub mod checked;
mod compiled;
mod extern_stage;
mod frame;
mod handoff;
mod query;
mod rig;
mod scratch;
mod shared;
mod stack;
mod sync;
mod threads;
mod variant;

pub use call::Call;
pub use compiled::Compiled;
pub use query::Query;
pub(crate) use rig::Rig;
pub(crate) use stack::on_deep_stack;
pub use threads::Threads;
