//! What instructions do.

use std::sync::Arc;

use crate::scalar::Arith;

/// The address `base + index * scale + displacement`. An instruction's last operands are the base
/// and then the index, which is absent if `scale` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// 0, 1, 2, 4 or 8.
    pub(crate) scale: u8,
    pub(crate) displacement: i32,
}

impl Address {
    /// How many operands it takes.
    pub(crate) fn operands(self) -> usize {
        1 + usize::from(self.scale > 0)
    }
}

/// What becomes of a signed integer that does not fit fewer bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Narrowing {
    Wrap,
    SaturateSigned,
    SaturateUnsigned,
}

/// Where one lane of a shuffle comes from: an operand, 0 or 1, and a lane of it. `None` is any value.
pub(crate) type Pick = Option<(u8, u8)>;

/// An operation. Unless its line says otherwise, the operands have the type of the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// A parameter of a block.
    Parameter,
    /// These bits, in every lane.
    Const(u64),
    /// A constant for each lane.
    Lanes(Arc<[u64]>),
    /// The address of this many bytes into the function's stack buffers.
    StackAddress(u32),

    /// As in the language, with these differences. A comparison of vectors gives a mask. A shift's
    /// amount is below the width, and may be a scalar word for all lanes. Integer `Div` is scalar and
    /// unsigned, and its divisor is not 0.
    Arith {
        op: Arith,
        signed: bool,
    },
    /// Of a scalar word.
    LeadingZeros,
    /// The full product of the low 32 bits of each 64-bit lane.
    MulLow {
        signed: bool,
    },
    /// `(a * b + 2¹⁴) >> 15`, for lanes of 16 bits.
    MulRounded,
    /// Sums the products of neighbouring lanes of the last two operands into wider lanes, and adds
    /// the first operand if there are three. Bytes are unsigned on the left and signed on the right.
    Dot,

    /// To wider integers, or to a mask for wider lanes.
    Extend {
        signed: bool,
    },
    /// To narrower integers or mask lanes. Two operands are whole registers, and fill one.
    Narrow(Narrowing),
    IntToFloat {
        signed: bool,
    },
    /// Rounds towards zero. With `saturates`, it is Rust's `as`. Without, it is only for x86, where
    /// what does not fit becomes the least signed or the greatest unsigned integer.
    FloatToInt {
        signed: bool,
        saturates: bool,
    },
    /// Between `f32` and `f64`.
    FloatResize,
    /// The same low bytes, as another type.
    Bitcast,

    /// A scalar in every lane.
    Splat,
    /// A scalar in the first lane.
    FirstLane,
    /// A vector with one lane replaced by a scalar.
    Insert(u8),
    Extract(u8),
    /// A word with a bit for each lane of a mask on AVX-512, and for each byte of it on other targets.
    MaskBits,
    /// The lanes of a longer vector or mask, from this one on.
    Slice(u8),
    /// Two vectors of half the length, end to end.
    Concat,
    /// Lanes of two vectors of any lengths.
    Shuffle(Arc<[Pick]>),
    /// The entries of a table at the first operand's lanes, modulo the table's size. The other
    /// operands are the table, in [the target's shape](crate::target::Machine::table_shape). One that is
    /// shorter than the result is repeated to that length.
    Lookup,

    Load(Address),
    /// Loads as many lanes as the first operand says, which is a word from 0 to all. The other lanes
    /// hold anything, and their memory is not touched.
    LoadFirst(Address),
    /// A load whose index is a vector of `i32`.
    Gather(Address),
    /// Stores the first operand.
    Store(Address),
    /// Stores as many lanes of the first operand as the second says.
    StoreFirst(Address),
    /// Stores the lanes of the first operand whose bits are set here.
    StoreLanes(Address, u64),
    /// A store whose index is a vector of `i32`.
    Scatter(Address),
    /// Stores this profiler token at the operand. It is never dropped, merged or moved.
    Token(u32),
    /// Calls the function whose address lies this many bytes after the first operand. All operands
    /// are words, and are passed to it.
    Call(i32),
}

impl Op {
    /// Whether it matters even if its result is not used.
    pub(crate) fn has_effect(&self) -> bool {
        self.is_store() || matches!(self, Self::Token(_) | Self::Call(_))
    }

    /// A store has the type of what it stores, and no result.
    pub(crate) fn is_store(&self) -> bool {
        matches!(
            self,
            Self::Store(_) | Self::StoreFirst(_) | Self::StoreLanes(..) | Self::Scatter(_)
        )
    }

    pub(crate) fn address(&self) -> Option<Address> {
        match *self {
            Self::Load(address)
            | Self::LoadFirst(address)
            | Self::Gather(address)
            | Self::Store(address)
            | Self::StoreFirst(address)
            | Self::StoreLanes(address, _)
            | Self::Scatter(address) => Some(address),
            _ => None,
        }
    }
}
