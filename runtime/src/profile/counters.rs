//! Exact counts of what a func did.

use serde::{Deserialize, Serialize};

/// The counters that not every client or file has are left out of the file while they are 0.
fn is_zero(count: &u64) -> bool {
    *count == 0
}

macro_rules! counters {
    ($($(#[$attribute:meta])* $field:ident,)*) => {
        /// What a func did: in all, or on one trip through a piece of its code.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counters {
            $($(#[$attribute])* pub $field: u64,)*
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
    /// Elements in those gathered loads and scattered stores, and scalar ones at a place that depends on
    /// data.
    #[serde(skip_serializing_if = "is_zero")]
    accesses_by_lane,
    /// Bytes in all loads.
    bytes_loaded,
    /// Bytes in all stores.
    bytes_stored,
    /// Bytes in the inputs, outputs and root buffers that it uses, counting each buffer once in a run.
    #[serde(skip_serializing_if = "is_zero")]
    bytes_in_buffers,
    /// Arithmetic operations on single elements, not counting addresses. A multiply-add is two.
    #[serde(skip_serializing_if = "is_zero")]
    operations,
    /// The cost of those, where an addition on one register costs 1, however full the register is.
    #[serde(skip_serializing_if = "is_zero")]
    arithmetic_cost,
    /// Buffers that the schedule allocates, whether or not their memory was reused.
    allocations,
    /// Bytes in those buffers.
    bytes_allocated,
    /// Bytes that came new from the system. Whichever func touches them first pays for page faults.
    bytes_fresh,
}
