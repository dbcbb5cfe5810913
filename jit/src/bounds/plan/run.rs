//! Carries out a plan, before each new shape of call.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Check, Plan, Provider};
use crate::error::Result;
use crate::ir::{Addressing, Id, Interval, Node, Op};
use crate::scalar::{Arith, Scalar};
use crate::{Error, ErrorKind, Type, limits};

/// The first and the last coordinate in each dimension.
type Ranges = SmallVec<(i64, i64), 4>;

/// Whether a valid call may run the code that a plan belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Fit {
    /// The call meets all of the code's assumptions.
    Good,
    /// The call needs a variant of the code that makes no assumption about the sizes of buffers.
    BuffersTooLarge,
}

impl Plan {
    /// The specializations that hold for the arguments in `words`, a bit for each.
    pub(crate) fn holding(&self, words: &mut [i64]) -> u64 {
        let mut values = Evaluator { nodes: &self.nodes, words, known: FxHashMap::default() };
        let holding =
            self.specializations.iter().filter(|&&(_, condition)| values.holds(condition));
        holding.map(|(bit, _)| 1 << bit).sum()
    }

    /// Fills in the rest of `words`, or says why the call cannot be made.
    pub(crate) fn run(&self, words: &mut [i64]) -> Result<Fit> {
        self.run_with(words, None)
    }

    /// The first and last coordinates that the call in `words` reads of the input `wanted`, if it reads any.
    /// The inputs' own regions need not cover them.
    pub(crate) fn region_read(&self, words: &mut [i64], wanted: usize) -> Result<Option<Ranges>> {
        let mut region = None;
        let mut note = |index: usize, needs: Ranges| {
            region = region.take().or((index == wanted).then_some(needs))
        };
        let _any_fit = self.run_with(words, Some(&mut note))?;
        Ok(region)
    }

    /// Carries out the plan. If there is a `note_input`, it is given the region that is read of each input,
    /// in place of a check.
    fn run_with(
        &self,
        words: &mut [i64],
        mut note_input: Option<&mut dyn FnMut(usize, Ranges)>,
    ) -> Result<Fit> {
        let mut values = Evaluator { nodes: &self.nodes, words, known: FxHashMap::default() };
        for (subject, check) in &self.checks {
            if let Check::Covers { provider: Provider::Input { is_read, .. }, .. } = *check
                && values.of(is_read).is_some_and(|is_read| is_read.word == 0)
            {
                continue;
            }
            let overflow = |cause: String| {
                ErrorKind::Overflow.of(subject, cause, "use smaller sizes, origins or parameters")
            };
            let mut ranges = |region: &[Interval]| {
                values.ranges(region).ok_or_else(|| overflow("its coordinates overflow".into()))
            };
            match check {
                Check::Define(defined) => {
                    for &(word, value) in defined {
                        values.words[word] = values.of(value).map_or(0, |value| value.word as i64);
                    }
                }
                Check::Limits(region) => {
                    let ranges = ranges(region)?;
                    if ranges
                        .iter()
                        .flat_map(|&(min, max)| [min, max])
                        .any(|end| end.unsigned_abs() > limits::COORDINATE as u64)
                    {
                        return Err(overflow(format!(
                            "its coordinates {} go past ±{}",
                            format_ranges(&ranges),
                            limits::COORDINATE
                        )));
                    }
                    if ranges.iter().fold(1, |points: i64, (min, max)| {
                        points.saturating_mul((max - min + 1).max(1))
                    }) > limits::POINTS
                    {
                        return Err(overflow(format!(
                            "its region {} has more than {} points",
                            format_ranges(&ranges),
                            limits::POINTS
                        )));
                    }
                }
                Check::FitsI32(range) => {
                    let ranges = ranges(&[*range])?;
                    if i32::try_from(ranges[0].0).and(i32::try_from(ranges[0].1)).is_err() {
                        return Err(overflow(format!(
                            "arithmetic on a coordinate reaches {}, and would wrap around i32",
                            format_ranges(&ranges)
                        )));
                    }
                }
                Check::Covers { needs, provider: Provider::Input { index, .. }, .. }
                    if let Some(note) = &mut note_input =>
                {
                    note(*index, ranges(needs)?)
                }
                Check::Covers { has, needs, provider } => {
                    let (has, needs) = (ranges(has)?, ranges(needs)?);
                    if has.iter().zip(&needs).any(|(has, needs)| needs.0 < has.0 || has.1 < needs.1)
                    {
                        return Err(too_small(subject, *provider, &has, &needs));
                    }
                }
            }
        }
        let is_small = |&(min, max): &(i64, i64)| {
            min.unsigned_abs().max(max.unsigned_abs()) <= Addressing::SMALL_BUFFER
        };
        let are_small = values.ranges(&self.gathered).is_some_and(|all| all.iter().all(is_small));
        Ok(if are_small { Fit::Good } else { Fit::BuffersTooLarge })
    }
}

fn format_ranges(ranges: &[(i64, i64)]) -> String {
    format!(
        "[{}]",
        ranges.iter().map(|(min, max)| format!("{min}..={max}")).collect::<Vec<_>>().join(", ")
    )
}

/// The error for a failed [`Check::Covers`].
fn too_small(subject: &str, provider: Provider, has: &[(i64, i64)], needs: &[(i64, i64)]) -> Error {
    let (what, mend) = match provider {
        Provider::Input { .. } => (
            "the input buffer",
            "pass a buffer of that region, or extend its edges with `clamp_edges`",
        ),
        Provider::Output => {
            ("the output buffer", "pass a buffer of that region, for all of its parts")
        }
        Provider::Bound => ("its `bound`", "widen the bound, or ask for less"),
    };
    ErrorKind::Argument.of(
        subject,
        format!(
            "{what} covers {}, but the call needs {}",
            format_ranges(has),
            format_ranges(needs)
        ),
        mend,
    )
}

/// Evaluates the plan's nodes for the arguments of one call, and caches the results.
struct Evaluator<'a> {
    nodes: &'a FxHashMap<Id, Node>,
    words: &'a mut [i64],
    known: FxHashMap<Id, Scalar>,
}

impl Evaluator<'_> {
    fn holds(&mut self, condition: Id) -> bool {
        self.of(condition).is_some_and(|holds| holds.word != 0)
    }

    fn ranges(&mut self, region: &[Interval]) -> Option<Ranges> {
        region
            .iter()
            .map(|range| Some((self.of(range.min)?.word as i64, self.of(range.max)?.word as i64)))
            .collect()
    }

    /// Evaluates `root`, or returns `None` if an index overflows. This runs on the caller's stack,
    /// so it does not recurse.
    fn of(&mut self, root: Id) -> Option<Scalar> {
        let mut pending: SmallVec<Id, 16> = [root].into_iter().collect();
        while let Some(&id) = pending.last() {
            let node = &self.nodes[&id];
            let before = pending.len();
            pending.extend(
                node.operands.iter().copied().filter(|operand| !self.known.contains_key(operand)),
            );
            if pending.len() == before {
                let operands: SmallVec<Scalar, 4> =
                    node.operands.iter().map(|operand| self.known[operand]).collect();
                self.known.insert(id, self.apply(node, &operands)?);
                pending.pop();
            }
        }
        Some(self.known[&root])
    }

    fn apply(&self, node: &Node, operands: &[Scalar]) -> Option<Scalar> {
        let index =
            |exact: i128| i64::try_from(exact).ok().map(|_| Scalar::from_int(Type::I64, exact));
        match node.op {
            Op::Sum(constant) => {
                let mut terms = operands.iter().zip(&node.coefficients);
                index(terms.try_fold(constant.into(), |sum: i128, (term, &scale)| {
                    sum.checked_add(term.int() * i128::from(scale))
                })?)
            }
            Op::Index(Arith::Select) => Some(Arith::Select.apply(Type::I64, operands)),
            Op::Index(op) => index(op.on_ints(Type::I64, operands[0].int(), operands[1].int())),
            Op::Widen => index(operands[0].int()),
            Op::Arg { word, .. } | Op::Param { word } => {
                Some(Scalar { ty: node.ty, word: self.words[word as usize] as u64 })
            }
            Op::AtMostZero { .. } => {
                Some(Scalar::from_int(Type::Bool, (operands[0].int() <= 0).into()))
            }
            Op::Const(word) => Some(Scalar { ty: node.ty, word }),
            Op::Arith(op) => Some(op.apply(node.ty, operands)),
            op => unreachable!("{op:?} is not known before the call"),
        }
    }
}
