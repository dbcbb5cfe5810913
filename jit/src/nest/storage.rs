//! Where each point of a func lies in memory, and windows that slide over it.

use crate::bounds::regions::Region;
use crate::ir::{BufferId, Graph, Id, Interval, Memo, Op, Trend, Uses};
use crate::program::Realized;

/// An extent with a constant upper bound is padded to that bound, which makes strides constant. The
/// padded extents of one buffer may multiply to at most this many points.
const MAX_PADDED_POINTS: i64 = 1 << 17;
/// The largest sliding window, in coordinates, whose storage is folded.
const MAX_FOLD: i64 = 1 << 12;

/// Maps a func's or input's coordinates to offsets in a buffer.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) buffer: BufferId,
    /// The first coordinate of each dimension. A folded dimension does not use its entry.
    pub(super) mins: Vec<Id>,
    pub(super) strides: Vec<Id>,
    pub(super) fold: Option<Fold>,
}

/// How many elements a buffer has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    pub(super) elements: Id,
    /// An upper bound on `elements` that depends on no loop counter.
    pub(super) max_elements: Id,
}

/// Folded storage: the coordinates of `dimension` are taken modulo `size`, a power of two.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fold {
    dimension: usize,
    size: i64,
}

impl Layout {
    /// A packed layout for `region`, which lies within the func's `root` region.
    pub(super) fn packed(
        graph: &mut Graph,
        buffer: BufferId,
        order: &[usize],
        (region, root): (&[Interval], &[Interval]),
        fold: Option<Fold>,
    ) -> (Self, Size) {
        let mut elements = graph.int(1);
        let mut max_elements = elements;
        let mut strides = vec![elements; region.len()];
        // All padding is capped together, so that no size within `limits::POINTS` can wrap.
        let mut padded = fold.map_or(1, |fold| fold.size);
        for &dimension in order {
            let range = region[dimension];
            let bound = match fold.filter(|fold| fold.dimension == dimension) {
                Some(fold) => Some(fold.size),
                None => graph
                    .max_difference(range.max, range.min)
                    .map(|most| most.max(0) + 1)
                    .filter(|&bound| bound <= MAX_PADDED_POINTS / padded)
                    .inspect(|bound| padded *= bound),
            };
            let [extent, longest] = [range, root[dimension]].map(|range| {
                bound.map(|bound| graph.int(bound)).unwrap_or_else(|| range.extent(graph))
            });
            max_elements = graph.mul(max_elements, longest);
            strides[dimension] = elements;
            elements = graph.mul(elements, extent);
        }
        (
            Self { buffer, mins: region.iter().map(|range| range.min).collect(), strides, fold },
            Size { elements, max_elements },
        )
    }

    /// The least and the greatest offset of any point of `region`, which starts at the layout's
    /// origin.
    pub(super) fn reach(&self, graph: &mut Graph, region: &[Interval]) -> Interval {
        let mut reach = Interval::constant(graph, 0, 0);
        let zero = reach.min;
        for (range, &stride) in region.iter().zip(&self.strides) {
            let steps = graph.sub(range.max, range.min);
            let far = graph.mul(steps, stride);
            let (down, up) = (graph.min(far, zero), graph.max(far, zero));
            reach = Interval { min: graph.add(reach.min, down), max: graph.add(reach.max, up) };
        }
        reach
    }

    /// The offset, in elements, of the point at `coordinates`.
    pub(super) fn offset(&self, graph: &mut Graph, coordinates: &[Id]) -> Id {
        let mut terms = Vec::new();
        for (dimension, ((&at, &min), &stride)) in
            coordinates.iter().zip(&self.mins).zip(&self.strides).enumerate()
        {
            let steps = match self.fold.filter(|fold| fold.dimension == dimension) {
                Some(fold) => graph.rem(at, fold.size),
                None => graph.sub(at, min),
            };
            // Multiply by the stride term by term, so that neighbouring points share the products,
            // and each product can be hoisted out of the loops that it does not depend on.
            let steps = graph.linear(steps);
            terms.push((stride, steps.constant));
            terms.extend(steps.terms.iter().map(|&(term, scale)| (graph.mul(term, stride), scale)));
        }
        graph.sum(0, &terms)
    }
}

/// A sliding window: a region that moves one way with a loop, so that each iteration computes only
/// the part that is new.
#[derive(Debug)]
pub(super) struct Slide {
    /// The dimension in which the region moves.
    pub(super) dimension: usize,
    /// The coordinates in `dimension` that no earlier iteration has computed. There may be none.
    pub(super) new: Interval,
    /// `new`, or a point of the window if nothing is new. No region that producers are asked for is empty.
    pub(super) asked: Interval,
    pub(super) fold: Option<Fold>,
}

impl Slide {
    /// Slides `region` along the serial loop at `depth`, which counts from 0. `unslid` is the
    /// region as it would be if no consumer slid, which bounds the window's size. An error says why it cannot
    /// slide.
    pub(super) fn along(
        graph: &mut Graph,
        func: &Realized<'_>,
        depth: u8,
        region: &Region,
        unslid: &Region,
        may_fold_rows: bool,
    ) -> Result<Self, &'static str> {
        let moves = |range: &Interval| {
            (graph[range.min].uses | graph[range.max].uses).any(Uses::of_loop(depth))
        };
        let mut moving = (0..region.len()).filter(|&dimension| moves(&region[dimension]));
        let (moved, None) = (moving.next(), moving.next()) else {
            return Err("its region moves in more than one dimension");
        };
        // A window that stands still has new points only in the first iteration.
        let dimension = moved.or(region.len().checked_sub(1)).ok_or("it has no dimensions")?;
        let window = region[dimension];
        let follows = |&trend: &Trend| {
            [window.min, window.max]
                .iter()
                .all(|&end| graph.follows(end, trend, Uses::of_loop(depth)))
        };
        let trend = [Trend::NeverFalls, Trend::NeverRises].into_iter().find(follows);
        let trend = trend.ok_or("its region is not known to move only one way")?;
        if func.stages.len() > 1 {
            return Err("it has updates");
        }
        // A window that moves back is the mirror image of one that moves forward.
        let forward = |graph: &mut Graph, range: Interval| match trend {
            Trend::NeverFalls => range,
            Trend::NeverRises => Interval {
                min: graph.sum(0, &[(range.max, -1)]),
                max: graph.sum(0, &[(range.min, -1)]),
            },
        };
        let Interval { min, max } = forward(graph, window);
        let counter = graph.symbol(Op::Loop(depth));
        let zero = graph.int(0);
        let previous = graph.offset(counter, -1);
        let done = graph.set_loop(max, &mut Memo::default(), depth, previous);
        let next = graph.offset(done, 1);
        let start = graph.set_loop(min, &mut Memo::default(), depth, zero);
        // In the first iteration, nothing has been computed yet. Expressing that with `min` rather
        // than a select keeps the result provably monotonic, so that this func's producers can
        // slide too.
        let unless_first = graph.sum(0, &[(start, 1), (counter, 1 << 31)]);
        let next = graph.min(next, unless_first);
        let first_new = graph.max(min, next);
        let at_least_one = graph.min(first_new, max);
        let [new, asked] =
            [first_new, at_least_one].map(|min| forward(graph, Interval { min, max }));

        // Folding the densest dimension would break up vectors.
        let may_fold =
            moved.is_some() && (may_fold_rows || func.def.schedule.storage_order[0] != dimension);
        let size = graph
            .max_difference(unslid[dimension].max, unslid[dimension].min)
            .filter(|most| may_fold && (0..MAX_FOLD).contains(most));
        Ok(Self {
            dimension,
            new,
            asked,
            fold: size
                .map(|most| Fold { dimension, size: (most as u64 + 1).next_power_of_two() as i64 }),
        })
    }
}
