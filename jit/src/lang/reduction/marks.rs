//! What factoring notes on an update, for the interpreter and the loop nest to follow.

use crate::lang::Expr;
use crate::scalar::Arith;

/// How two partial results of a reduction become one.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Combiner {
    /// Each part is combined by its own operation, which is associative and commutative but for the
    /// rounding of floats.
    Fold(Vec<Arith>),
    /// The whole tuple is replaced when a better value of the part `key` is found, as in an argmin.
    Search {
        key: usize,
        /// `Min` if less is better, or `Max`.
        op: Arith,
        /// Whether an equal value counts as better, so that the last one wins.
        takes_ties: bool,
    },
}

/// Says that an update covers one strip of its domain for each value of the func's last var.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Strips {
    /// The dimension of the domain that is cut.
    pub(crate) dimension: usize,
    /// The extent of every strip but the last, which may be shorter.
    pub(crate) length: Expr,
}

/// Says that an update reduces along one dimension of its domain in groups of `lanes` points.
///
/// Each lane has a total of its own. After the last whole group the upper half of the totals is combined
/// into the lower half, until one is left. That is combined into the func, and then so is each other point.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Row {
    pub(crate) dimension: usize,
    pub(crate) lanes: u32,
    pub(crate) combiner: Combiner,
}

impl Row {
    /// Combines the upper half of `totals` into the lower half, until one is left.
    pub(crate) fn halve<T>(mut totals: Vec<T>, mut combine: impl FnMut(&T, &T) -> T) -> T {
        while totals.len() > 1 {
            let upper = totals.split_off(totals.len().div_ceil(2));
            totals.iter_mut().zip(upper).for_each(|(low, high)| *low = combine(low, &high));
        }
        totals.remove(0)
    }
}
