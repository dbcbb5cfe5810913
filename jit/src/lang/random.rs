//! Random numbers that depend only on their keys, and so not on the schedule or the thread.

use super::expr::INTEGERS;
use super::{Expr, Exprs};

/// Mixes the bits of a `u32`, one to one. The constants are those of Chris Wellons's `lowbias32`.
fn mix(bits: Expr) -> Expr {
    let fold = |bits: Expr, shift: i32| &bits ^ (&bits >> shift);
    fold(fold(fold(bits, 16) * 0x7feb_352d_u32, 15) * 0x846c_a68b_u32, 16)
}

/// A `u32` that looks random, and is always the same for the same integer `keys`.
///
/// The keys are usually the coordinates and a seed, as in `random_bits((x, y, seed))`. Give each use
/// a seed of its own. The numbers are not fit for cryptography.
pub fn random_bits(keys: impl Exprs) -> Expr {
    // The first key usually varies fastest. It goes in last, so that the rest can leave its loop.
    let keys = keys.into_exprs().into_iter().rev();
    keys.fold(Expr::from(0x9e37_79b9_u32), |state, key| {
        key.require("random", INTEGERS, || {
            let high = (key.ty().bits() == 64).then(|| &key >> 32);
            // The second round keeps one seed's numbers from being another's in a different order.
            let absorb = |state: Expr, word: Expr| mix(mix(&state ^ word.cast::<u32>()) + state);
            high.into_iter().chain([key.clone()]).fold(state, absorb)
        })
    })
}

/// An `f32` from 0 up to but not including 1, made from [`random_bits`].
pub fn random(keys: impl Exprs) -> Expr {
    (random_bits(keys) >> 8).cast::<i32>().cast::<f32>() / (1 << 24)
}
