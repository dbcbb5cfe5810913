//! What Stagelight's other crates share with this one. It may change in any release.

pub use crate::api::output::FAILURES_VARIABLE;
pub use crate::os::{
    DefaultFloatMode, ForkLocal, Lock, SavedSignalMask, SignalMask, cores, forks, is_stream,
    leave_creator, spawn, without_forks, write_file,
};
pub use crate::profile::tree::depth_first;
pub use crate::text::{Align, Cell, Table, plain_text, units};

/// The findings that every kind of report shows, as plain text.
pub mod phrases {
    pub use crate::report::phrases::{
        causes, culprit, inlined, like_funcs, set_aside, size, threads, unseen,
    };
}
