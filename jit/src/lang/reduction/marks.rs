//! What factoring notes on an update, for the interpreter and the loop nest to follow.

use super::Combiner;
use crate::lang::Expr;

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
