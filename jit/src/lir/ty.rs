//! The types of registers.

use std::fmt;

use crate::Type;

/// What a register holds. Integers have no sign here: each operation says how it reads them.
///
/// A vector may be narrower than any real register. It then lies in the low lanes of one, and the
/// other lanes hold anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ty {
    /// The type of each lane: a float, a signed integer or, for a scalar only, `Bool`.
    pub(crate) lane: Type,
    /// The number of lanes, which is a power of two, or 0 for a scalar.
    pub(crate) lanes: u32,
    /// Whether this is a mask, whose lanes are true or false and select among lanes as wide as
    /// `lane`.
    pub(crate) is_mask: bool,
}

impl Ty {
    /// The 64-bit scalar integer, used for addresses, counters and sizes.
    pub(crate) const WORD: Self = Self { lane: Type::I64, lanes: 0, is_mask: false };

    pub(crate) fn new(lane: Type, lanes: u32) -> Self {
        let lane = if lane.is_int() { Type::int(lane.bits(), true) } else { lane };
        Self { lane, lanes, is_mask: false }
    }

    pub(crate) fn scalar(ty: Type) -> Self {
        Self::new(ty, 0)
    }

    pub(crate) fn int(bits: u32, lanes: u32) -> Self {
        Self::new(Type::int(bits, true), lanes)
    }

    /// The type of a comparison of values of this type.
    pub(crate) fn mask(self) -> Self {
        if self.is_vector() {
            Self { is_mask: true, ..self.as_int() }
        } else {
            Self::scalar(Type::Bool)
        }
    }

    /// The integer type with the same lane width and number of lanes.
    pub(crate) fn as_int(self) -> Self {
        Self::int(self.bits(), self.lanes)
    }

    pub(crate) fn with_lanes(self, lanes: u32) -> Self {
        Self { lanes, ..self }
    }

    /// The integer or mask type with the same number of lanes, each `bits` wide.
    pub(crate) fn with_bits(self, bits: u32) -> Self {
        Self { lane: Type::int(bits, true), ..self }
    }

    /// The integer vector type that views the same bytes as lanes of `bits`. It has at least one
    /// lane.
    pub(crate) fn regrouped(self, bits: u32) -> Self {
        Self::int(bits, (self.lanes * self.bits() / bits).max(1))
    }

    pub(crate) fn is_vector(self) -> bool {
        self.lanes > 0
    }

    pub(crate) fn is_float(self) -> bool {
        self.lane.is_float()
    }

    /// The bits in one lane.
    pub(crate) fn bits(self) -> u32 {
        self.lane.bits()
    }

    /// The bytes in all lanes.
    pub(crate) fn bytes(self) -> u32 {
        self.lanes.max(1) * self.bits() / 8
    }

    /// The low bits of `word` that one lane holds.
    pub(crate) fn truncate(self, word: u64) -> u64 {
        word & (u64::MAX >> (64 - self.bits()))
    }

    /// The memory image of a vector whose lanes are `words`.
    pub(crate) fn bytes_of(self, words: impl IntoIterator<Item = u64>) -> Vec<u8> {
        let lane = |word: u64| word.to_le_bytes().into_iter().take(self.bits() as usize / 8);
        words.into_iter().flat_map(lane).collect()
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.is_mask, self.lanes) {
            (true, lanes) => write!(f, "m{}x{lanes}", self.bits()),
            (false, 0) => write!(f, "{}", self.lane),
            (false, lanes) => write!(f, "{}x{lanes}", self.lane),
        }
    }
}
