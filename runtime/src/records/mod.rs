//! Where figures gather.
//!
//! Each writer has a buffer that no other writer touches: a [`Lane`] for the runs of one pipeline
//! on one thread, a [`Record`]'s samples for the sampler, a log for one thread's spans. [`Books`]
//! drains them into its windows when a profile is asked for, or when a buffer is full and the books
//! happen to be free.
//!
//! Locks are taken books first, then one buffer. The sampler never takes the books or a lane.

mod books;
mod lane;
mod memory;
mod new_samples;
mod record;
mod state;
mod sums;
mod window;

pub(crate) use books::{Books, MAIN_WINDOW};
pub(crate) use lane::{Finished, Lane};
pub(crate) use record::Record;
pub(crate) use state::State;
pub(crate) use sums::Sums;
