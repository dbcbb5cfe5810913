//! The operations of the low-level IR.

use std::sync::Arc;

use crate::scalar::Arith;

/// The address `base + index * scale + displacement`. An instruction's last operands are the base
/// and then the index, which is absent if `scale` is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// The index's multiplier: 1, 2, 4 or 8, or 0 if there is no index.
    pub(crate) scale: u8,
    pub(crate) displacement: i32,
}

impl Address {
    /// The number of operands that the address takes: the base, and the index if there is one.
    pub(crate) fn operands(self) -> usize {
        1 + usize::from(self.scale > 0)
    }
}

/// How narrowing treats a value that does not fit the result. The value is read as signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Narrowing {
    Wrap,
    SaturateSigned,
    SaturateUnsigned,
}

/// Where one lane of a shuffle comes from: an operand, 0 or 1, and a lane of it. `None` is any
/// value.
pub(crate) type Pick = Option<(u8, u8)>;

/// An operation. Unless its line says otherwise, the operands have the type of the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// A parameter of a block.
    Parameter,
    /// A constant with these bits in every lane.
    Const(u64),
    /// A constant for each lane.
    Lanes(Arc<[u64]>),
    /// The address of this many bytes into the function's stack buffers.
    StackAddress(u32),

    /// Arithmetic as the language defines it, with these differences. A comparison of vectors gives
    /// a mask. A shift's amount is less than the lane width, and may be one scalar word for all
    /// lanes. Integer `Div` is scalar and unsigned, and its divisor is not 0.
    Arith {
        op: Arith,
        signed: bool,
    },
    /// Counts the leading zero bits of a scalar word.
    LeadingZeros,
    /// The full product of the low 32 bits of each 64-bit lane.
    MulLow {
        signed: bool,
    },
    /// `(a * b + 2¹⁴) >> 15`, for lanes of 16 bits.
    MulRounded,
    /// Sums the products of neighbouring lanes of the last two operands into wider lanes, and adds
    /// the first operand if there are three. Bytes are unsigned on the left and signed on the
    /// right.
    Dot,

    /// Extends integers, or the lanes of a mask, to a greater width.
    Extend {
        signed: bool,
    },
    /// Narrows integers or the lanes of a mask. If there are two operands, each fills a register,
    /// and they are packed into one.
    Narrow(Narrowing),
    IntToFloat {
        signed: bool,
    },
    /// Converts floats to integers, rounding towards zero. With `saturates`, this is Rust's `as`.
    /// The other form is only for x86, where a value that does not fit becomes the least signed or
    /// the greatest unsigned integer.
    FloatToInt {
        signed: bool,
        saturates: bool,
    },
    /// Converts between `f32` and `f64`.
    FloatResize,
    /// Reinterprets the operand's low bytes as another type.
    Bitcast,

    /// Broadcasts a scalar to every lane.
    Splat,
    /// Puts a scalar in the first lane of a vector. The other lanes hold anything.
    FirstLane,
    /// A vector with one lane replaced by a scalar.
    Insert(u8),
    /// One lane of a vector, as a scalar.
    Extract(u8),
    /// A word with a bit for each lane of a mask on AVX-512, and for each byte of it on other
    /// targets.
    MaskBits,
    /// Takes consecutive lanes of a longer vector or mask, starting at this lane.
    Slice(u8),
    /// Joins two vectors, each half as long as the result, end to end.
    Concat,
    /// Picks each lane of the result from one of two vectors, which may have any lengths.
    Shuffle(Arc<[Pick]>),
    /// Looks up each lane of the first operand in a table, modulo the table's size. The other
    /// operands are the table's registers, in [the target's
    /// shape](crate::target::Machine::table_shape). If a register has fewer entries than the result
    /// has lanes, they are repeated to that length.
    Lookup,

    Load(Address),
    /// A partial load. The first operand is a word that says how many leading lanes to load, from
    /// none to all. The other lanes hold anything, and their memory is not touched.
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
    /// Stores this profiler token in the slot that the operand points to. The store is never
    /// dropped, merged or moved.
    Token(u32),
    /// Calls the function whose address lies this many bytes after the first operand. All operands
    /// are words, and are passed to it.
    Call(i32),
}

impl Op {
    /// Whether the operation has a side effect, and so must run even if its result is unused.
    pub(crate) fn has_effect(&self) -> bool {
        self.is_store() || matches!(self, Self::Token(_) | Self::Call(_))
    }

    /// Whether this is a store of data. A store has no result, and its type is that of the stored
    /// value.
    pub(crate) fn is_store(&self) -> bool {
        matches!(
            self,
            Self::Store(_) | Self::StoreFirst(_) | Self::StoreLanes(..) | Self::Scatter(_)
        )
    }

    /// The addressing mode of a load or a store.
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
