//! What a run adds up as it goes.

use std::cell::Cell;

use super::description::Description;

/// Sums are added this many at a time, which the compiler does in vectors.
const GROUP: usize = 4;

/// The trips of each tally, then the time of each stage in the clock's own units.
#[derive(Debug)]
pub(crate) struct Sums {
    groups: Box<[[Cell<u64>; GROUP]]>,
    tallies: usize,
}

impl Sums {
    pub(crate) fn new(description: &Description) -> Self {
        let tallies = description.tallies.len();
        let groups = (tallies + description.row_of_stage.len()).div_ceil(GROUP);
        Self { groups: vec![Default::default(); groups].into(), tallies }
    }

    #[inline]
    pub(crate) fn trips(&self) -> &[Cell<u64>] {
        &self.groups.as_flattened()[..self.tallies]
    }

    /// The time of each stage. A few unused entries may follow those.
    #[inline]
    pub(crate) fn stage_times(&self) -> &[Cell<u64>] {
        &self.groups.as_flattened()[self.tallies..]
    }

    /// Adds `other`, and clears it.
    #[inline]
    pub(super) fn absorb(&self, other: &Self) {
        for (totals, more) in self.groups.iter().zip(&other.groups) {
            let before = totals.each_ref().map(Cell::get);
            let added = more.each_ref().map(Cell::take);
            (0..GROUP)
                .for_each(|place| totals[place].set(before[place].wrapping_add(added[place])));
        }
    }

    pub(super) fn clear(&self) {
        self.groups.as_flattened().iter().for_each(|sum| sum.set(0));
    }
}
