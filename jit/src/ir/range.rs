//! Constant bounds on what a node can be.

use crate::Type;
use crate::scalar::Arith;

/// Inclusive bounds on the value of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Range {
    Int(i128, i128),
    /// A float that is within these bounds, and is not NaN.
    Float(f64, f64),
    /// A float about which nothing is known. It may be NaN.
    AnyFloat,
}

const ANY_INDEX: (i128, i128) = (i64::MIN as i128, i64::MAX as i128);

impl Range {
    /// The bounds of an integer. For a float, it returns the whole range of `i64`.
    pub(crate) fn ints(self) -> (i128, i128) {
        if let Self::Int(low, high) = self { (low, high) } else { ANY_INDEX }
    }

    /// Whether the integer type `ty` holds every value; floats count once truncated.
    pub(crate) fn fits(self, ty: Type) -> bool {
        let (least, greatest) = ty.int_range();
        match self {
            Self::Int(low, high) => least <= low && high <= greatest,
            Self::Float(low, high) => least <= low as i128 && high as i128 <= greatest,
            Self::AnyFloat => false,
        }
    }
}

/// The least and the greatest of `values`.
pub(super) fn hull(values: impl IntoIterator<Item = i128>) -> (i128, i128) {
    values
        .into_iter()
        .fold((i128::MAX, i128::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

/// Bounds on the exact result of an integer operation, where they are known.
pub(super) fn exact(op: Arith, ty: Type, a: (i128, i128), b: (i128, i128)) -> Option<(i128, i128)> {
    let corners =
        |f: &dyn Fn(i128, i128) -> i128| hull([f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)]);
    let monotonic = || corners(&|a, b| op.on_ints(ty, a, b));
    let magnitude = |(low, high): (i128, i128)| high.max(-low);
    let all_ones = |high: i128| (high as u128 + 1).next_power_of_two() as i128 - 1;
    let is_plain_shift = b.0 >= 0 && b.1 < ty.bits().into();
    Some(match op {
        Arith::Mul => corners(&i128::saturating_mul),
        Arith::Neg | Arith::Add | Arith::Sub | Arith::Min | Arith::Max => monotonic(),
        Arith::Not if ty.is_signed() => monotonic(),
        Arith::Not => (ty.int_range().1 - a.1, ty.int_range().1 - a.0),
        Arith::SaturatingAdd | Arith::SaturatingSub | Arith::Average | Arith::MulHigh => {
            monotonic()
        }
        Arith::Shl | Arith::Shr if is_plain_shift => monotonic(),
        Arith::Shr => (a.0.min(0), a.1.max(0)),
        Arith::Div if b.0 > 0 || b.1 < 0 => monotonic(),
        Arith::Div if a.0 >= 0 && b.0 >= 0 => (0, a.1),
        Arith::Div => (-magnitude(a), magnitude(a)),
        Arith::Rem => (0, (magnitude(b) - 1).max(0)),
        Arith::Abs => (0.clamp(a.0, a.1).abs(), magnitude(a)),
        Arith::And if a.0 >= 0 || b.0 >= 0 => {
            (0, [a, b].iter().filter(|range| range.0 >= 0).map(|range| range.1).min()?)
        }
        Arith::Or | Arith::Xor if a.0 >= 0 && b.0 >= 0 => (0, all_ones(a.1.max(b.1))),
        // Above these bits, both operands and so the result have only copies of the sign.
        Arith::And | Arith::Or | Arith::Xor => {
            let bits = all_ones(a.1.max(b.1).max(!a.0).max(!b.0));
            (!bits, bits)
        }
        _ => return None,
    })
}
