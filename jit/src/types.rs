//! The types of values.

use std::fmt;

/// The type of an expression or of a buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is the Rust type of the same name")]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Type {
    /// Bits in memory; a `bool` takes 8.
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    /// Whether it is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether it is a signed or unsigned integer.
    pub fn is_int(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// Whether it is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub(crate) fn bytes(self) -> i64 {
        i64::from(self.bits() / 8)
    }

    /// The integer type with the given width and signedness.
    pub(crate) fn int(bits: u32, signed: bool) -> Self {
        let types = if signed {
            [Self::I8, Self::I16, Self::I32, Self::I64]
        } else {
            [Self::U8, Self::U16, Self::U32, Self::U64]
        };
        types[(bits / 8).ilog2() as usize]
    }

    /// The least and greatest value of an integer type or `bool`.
    pub(crate) fn int_range(self) -> (i128, i128) {
        match self {
            Self::Bool => (0, 1),
            _ if self.is_signed() => (-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// The type that holds this one in memory.
    pub(crate) fn stored(self) -> Self {
        if self == Self::Bool { Self::U8 } else { self }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub(crate) mod sealed {
    /// Converts a value to and from a 64-bit word. Integers are sign- or zero-extended, and floats
    /// keep their own bits.
    #[allow(unreachable_pub, reason = "it bounds `Element`, which no other crate may implement")]
    pub trait Bits {
        fn into_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}

/// A Rust type that a buffer can hold: the integers up to 64 bits, `f32`, `f64` and `bool`.
pub trait Element:
    sealed::Bits + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// The same type, as a value.
    const TYPE: Type;
}

macro_rules! elements {
    ($($rust:ty: $variant:ident, $into:expr, $from:expr;)*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$variant;
        }

        impl sealed::Bits for $rust {
            fn into_word(self) -> u64 {
                $into(self)
            }

            fn from_word(word: u64) -> Self {
                $from(word)
            }
        }
    )*};
    ($($rust:ty: $variant:ident),*) => {
        elements!($($rust: $variant, |value| value as u64, |word| word as $rust;)*);
    };
}

elements!(u8: U8, u16: U16, u32: U32, u64: U64, i8: I8, i16: I16, i32: I32, i64: I64);
elements! {
    bool: Bool, u64::from, |word| word != 0;
    f32: F32, |value: f32| u64::from(value.to_bits()), |word| f32::from_bits(word as u32);
    f64: F64, f64::to_bits, f64::from_bits;
}
