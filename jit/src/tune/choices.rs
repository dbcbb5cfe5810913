//! The decisions that make a schedule.
//!
//! A rule offers its options for each decision, the best guess first. The search overrides some, and the
//! rules then decide everything else again to suit.

use std::collections::BTreeMap;

/// A kind of decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Knob {
    Inline,
    Place,
    VectorDimension,
    Lanes,
    /// Whether a short dimension is unrolled, or where else its loop goes.
    Channels,
    StripRows,
    TileWidth,
    RowsTogether,
    SumColumns,
    SumRows,
    BandsOutside,
    Pack,
    /// These two are for the update with this number.
    TermsTogether(usize),
    Order(usize),
}

/// A func's index in the pipeline, and a decision about it.
pub(super) type Decision = (usize, Knob);

#[derive(Clone, Debug, Default)]
pub(super) struct Choices {
    pub(super) overrides: BTreeMap<Decision, i64>,
    /// The options of each decision that the latest schedule needed. The one that was taken comes first.
    pub(super) offered: BTreeMap<Decision, Vec<i64>>,
}

impl Choices {
    /// Takes the override if it is among `options`, and otherwise the first of them.
    pub(super) fn choose(
        &mut self,
        decision: Decision,
        options: impl IntoIterator<Item = i64>,
    ) -> i64 {
        let mut distinct = Vec::new();
        options
            .into_iter()
            .for_each(|option| distinct.extend((!distinct.contains(&option)).then_some(option)));
        let wanted = self.overrides.get(&decision);
        let place = distinct.iter().position(|option| Some(option) == wanted).unwrap_or(0);
        distinct[..=place].rotate_right(1);
        let taken = distinct[0];
        self.offered.insert(decision, distinct);
        taken
    }

    pub(super) fn flag(&mut self, decision: Decision, default: bool) -> bool {
        self.choose(decision, [default, !default].map(i64::from)) != 0
    }
}
