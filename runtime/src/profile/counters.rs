//! Exact counts of what a func did.

use serde::{Deserialize, Serialize};

macro_rules! counters {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What a func did: in all, or on one trip through a piece of its code.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counters {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Counters {
            /// All 0, but for the counter called `name`.
            pub(crate) fn one(name: &str, amount: u64) -> Option<Self> {
                match name {
                    $(stringify!($field) => Some(Self { $field: amount, ..Self::default() }),)*
                    _ => None,
                }
            }

            /// Adds `trips` times `each`, saturating.
            pub fn add(&mut self, each: &Self, trips: u64) {
                $(self.$field = self.$field.saturating_add(each.$field.saturating_mul(trips));)*
            }
        }
    };
}

counters! {
    /// Points computed, counting each repeat.
    points_computed,
    /// Points that computing the func once, at the root, would have taken.
    points_needed,
    /// Times that the func's loop nest was entered.
    productions,
    /// Parallel loops started.
    parallel_loops,
    /// Iterations of those loops.
    parallel_tasks,
    /// Loads of one element.
    scalar_loads,
    /// Loads of a vector from nearby elements.
    vector_loads,
    /// Loads of a vector, one lane at a time.
    gathered_loads,
    /// Stores of one element.
    scalar_stores,
    /// Stores of a vector to nearby elements.
    vector_stores,
    /// Stores of a vector, one lane at a time.
    scattered_stores,
    /// Bytes in all loads.
    bytes_loaded,
    /// Bytes in all stores.
    bytes_stored,
    /// Buffers that the schedule allocates, whether or not their memory was reused.
    allocations,
    /// Bytes in those buffers.
    bytes_allocated,
    /// Bytes that came new from the system. Whichever func touches them first pays for page faults.
    bytes_fresh,
}
