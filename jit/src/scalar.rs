//! Defines what each operation means. The interpreter, constant folding and call planning all use
//! this module, so they agree.

use crate::Type;

/// An operation on values. All operands have one type, except for a select's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arith {
    Neg,
    Abs,
    Not,
    Sqrt,
    Floor,
    Ceil,
    /// Ties go to the even neighbour.
    Round,
    Trunc,
    /// `Sin` and `Cos` are for the arguments that the vectorised forms cannot reduce.
    Sin,
    Cos,
    Add,
    Sub,
    Mul,
    /// For integers, `Div` and `Rem` are Euclidean, and both give 0 for a zero divisor. For
    /// floats, `Rem` is what is left after rounding the quotient down.
    Div,
    Rem,
    /// `if a < b { a } else { b }`
    Min,
    /// `if a > b { a } else { b }`
    Max,
    And,
    Or,
    Xor,
    /// `Shl` and `Shr` both take the amount modulo the type's width.
    Shl,
    Shr,
    SaturatingAdd,
    SaturatingSub,
    /// The mean, rounded up, without overflow.
    Average,
    /// The upper half of the full product. Only the compiler makes it.
    MulHigh,
    Eq,
    Lt,
    Le,
    Select,
    /// A select whose condition nearly always holds, so that its last operand is worth skipping.
    Fallback,
    /// A select whose last operand is costly, and is skipped when no lane needs it.
    Branch,
    MulAdd,
    /// Interpolates exactly between two 64-bit integers. The third operand is the bits of an `f64` weight.
    Lerp,
    /// Converts as Rust's `as` does. A cast to `bool` tests whether the value is not zero.
    Cast,
    /// Reads the same bits as another type of the same width.
    Reinterpret,
}

/// One value. Integers are sign- or zero-extended, and floats are their own bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scalar {
    pub(crate) ty: Type,
    pub(crate) word: u64,
}

impl Scalar {
    /// `value` wrapped into the integer type `ty`.
    pub(crate) fn from_int(ty: Type, value: i128) -> Self {
        let spare = 64 - ty.bits();
        let word = match ty {
            Type::Bool => value as u64 & 1,
            _ if ty.is_signed() => ((value as i64) << spare >> spare) as u64,
            _ => (value as u64) << spare >> spare,
        };
        Self { ty, word }
    }

    /// `value` rounded to the float type `ty`.
    pub(crate) fn from_float(ty: Type, value: f64) -> Self {
        Self {
            ty,
            word: if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() },
        }
    }

    pub(crate) fn int(self) -> i128 {
        if self.ty.is_signed() { (self.word as i64).into() } else { self.word.into() }
    }

    pub(crate) fn float(self) -> f64 {
        if self.ty == Type::F32 {
            f32::from_bits(self.word as u32).into()
        } else {
            f64::from_bits(self.word)
        }
    }

    pub(crate) fn cast(self, to: Type) -> Self {
        match (self.ty.is_float(), to) {
            (true, Type::Bool) => Self::from_int(to, (self.float() != 0.0).into()),
            (false, Type::Bool) => Self::from_int(to, (self.word != 0).into()),
            (true, Type::F32 | Type::F64) => Self::from_float(to, self.float()),
            (true, _) => {
                Self::from_int(to, (self.float() as i128).clamp(to.int_range().0, to.int_range().1))
            }
            // Going through `f64` would round twice.
            (false, Type::F32) => Self::from_float(to, (self.int() as f32).into()),
            (false, Type::F64) => Self::from_float(to, self.int() as f64),
            (false, _) => Self::from_int(to, self.int()),
        }
    }

    /// [`cast`](Self::cast), for the user's own thread, which may be in any floating-point mode.
    pub(crate) fn cast_in_default_mode(self, to: Type) -> Self {
        use std::hint::black_box;

        let _float_mode = stagelight::internal::DefaultFloatMode::enter();
        // Rust knows nothing of modes, and might otherwise move the conversion outside this one.
        black_box(black_box(self).cast(to))
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.ty {
            Type::Bool => write!(f, "{}", self.word != 0),
            Type::F32 => write!(f, "{:?}", self.float() as f32),
            Type::F64 => write!(f, "{:?}", self.float()),
            _ => write!(f, "{}", self.int()),
        }
    }
}

impl Arith {
    /// The operations that no instruction does. Compiled code calls [`apply`](Self::apply) for them.
    pub(crate) const LIBRARY: [(Self, Type); 8] = [
        (Self::Sin, Type::F32),
        (Self::Sin, Type::F64),
        (Self::Cos, Type::F32),
        (Self::Cos, Type::F64),
        (Self::Rem, Type::F32),
        (Self::Rem, Type::F64),
        (Self::Lerp, Type::I64),
        (Self::Lerp, Type::U64),
    ];

    /// The place of this operation on `ty` in [`LIBRARY`](Self::LIBRARY), if it is there.
    pub(crate) fn in_library(self, ty: Type) -> Option<usize> {
        Self::LIBRARY.iter().position(|&entry| entry == (self, ty))
    }

    /// Whether it picks one of two values by a condition.
    pub(crate) fn is_choice(self) -> bool {
        matches!(self, Self::Select | Self::Fallback | Self::Branch)
    }

    pub(crate) fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Lt | Self::Le)
    }

    /// How many operands the operation takes.
    pub(crate) fn operands(self) -> usize {
        match self {
            Self::Neg | Self::Abs | Self::Not | Self::Sqrt | Self::Cast | Self::Reinterpret => 1,
            Self::Floor | Self::Ceil | Self::Round | Self::Trunc | Self::Sin | Self::Cos => 1,
            Self::Select | Self::Fallback | Self::Branch | Self::MulAdd | Self::Lerp => 3,
            _ => 2,
        }
    }

    /// Evaluates the operation. `ty` is the type of the result.
    pub(crate) fn apply(self, ty: Type, operands: &[Scalar]) -> Scalar {
        let (a, b) = (operands[0], operands[1 % operands.len()]);
        match self {
            Self::Cast => a.cast(ty),
            Self::Reinterpret if ty.is_float() => {
                Scalar { ty, word: a.word & (u64::MAX >> (64 - ty.bits())) }
            }
            Self::Reinterpret => Scalar::from_int(ty, a.word.into()),
            _ if self.is_choice() => operands[if a.word != 0 { 1 } else { 2 }],
            Self::Lerp => {
                let exact = lerp(a.int(), b.int(), f64::from_bits(operands[2].word));
                Scalar::from_int(ty, exact.clamp(ty.int_range().0, ty.int_range().1))
            }
            Self::Eq | Self::Lt | Self::Le => {
                let order = if a.ty.is_float() {
                    a.float().partial_cmp(&b.float())
                } else {
                    Some(a.int().cmp(&b.int()))
                };
                let holds = order.is_some_and(|order| match self {
                    Self::Eq => order.is_eq(),
                    Self::Lt => order.is_lt(),
                    _ => order.is_le(),
                });
                Scalar::from_int(ty, holds.into())
            }
            Self::MulAdd if ty == Type::F32 => {
                let [a, b, c] = [a, b, operands[2]].map(|operand| operand.float() as f32);
                Scalar::from_float(ty, a.mul_add(b, c).into())
            }
            Self::MulAdd => {
                Scalar::from_float(ty, a.float().mul_add(b.float(), operands[2].float()))
            }
            // An `f64` is wide enough that rounding these again to `f32` loses nothing.
            _ if ty.is_float() => Scalar::from_float(ty, self.on_floats(a.float(), b.float())),
            _ => Scalar::from_int(ty, self.on_ints(ty, a.int(), b.int())),
        }
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Round => a.round_ties_even(),
            Self::Trunc => a.trunc(),
            // The system's own library would give different bits on different systems.
            Self::Sin => libm::sin(a),
            Self::Cos => libm::cos(a),
            Self::Rem => match a % b {
                0.0 => 0.0,
                rest if (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Min if a < b => a,
            Self::Max if a > b => a,
            Self::Min | Self::Max => b,
            _ => unreachable!("{self:?} is refused for floats"),
        }
    }

    /// The exact result on integers of type `ty`, before it is wrapped to that type.
    pub(crate) fn on_ints(self, ty: Type, a: i128, b: i128) -> i128 {
        let (least, greatest) = ty.int_range();
        match self {
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Not => !a,
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a.wrapping_mul(b),
            Self::Div => a.checked_div_euclid(b).unwrap_or(0),
            Self::Rem => a.checked_rem_euclid(b).unwrap_or(0),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Shl => a << (b as u32 % ty.bits()),
            Self::Shr => a >> (b as u32 % ty.bits()),
            Self::SaturatingAdd => (a + b).clamp(least, greatest),
            Self::SaturatingSub => (a - b).clamp(least, greatest),
            Self::Average => (a + b + 1) >> 1,
            Self::MulHigh => (a * b) >> ty.bits(),
            _ => unreachable!("{self:?} is refused for integers"),
        }
    }

    /// The operator or method that a user writes.
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Neg | Self::Sub => "-",
            Self::Not => "!",
            Self::Add => "+",
            Self::Mul => "*",
            Self::Div => "/",
            Self::Rem => "%",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Shl => "<<",
            Self::Shr => ">>",
            Self::Eq => "==",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Abs => "abs",
            Self::Sqrt => "sqrt",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Round => "round",
            Self::Trunc => "trunc",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Lerp => "lerp",
            Self::Branch => "branch",
            Self::Min => "min",
            Self::Max => "max",
            Self::SaturatingAdd => "saturating_add",
            Self::SaturatingSub => "saturating_sub",
            Self::Average => "average",
            Self::MulHigh => "mul_high",
            Self::Select => "select",
            Self::Fallback => "fallback",
            Self::MulAdd => "mul_add",
            Self::Cast => "cast",
            Self::Reinterpret => "reinterpret",
        }
    }

    /// The value that a reduction by this operation starts from.
    pub(crate) fn identity(self, ty: Type) -> Scalar {
        let start = match self {
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
            Self::Mul => 1.0,
            Self::And => return Scalar::from_int(ty, -1),
            _ => 0.0,
        };
        Scalar::from_float(Type::F64, start).cast(ty)
    }
}

/// `from + (to - from) * weight`, rounded to the nearest integer and ties to the even one. A result that
/// is beyond 64 bits is only sure to be beyond them on the right side. A NaN gives 0, as in a cast.
fn lerp(from: i128, to: i128, weight: f64) -> i128 {
    let rough = from as f64 + (to - from) as f64 * weight;
    if rough.is_nan() || rough.abs() > 2_f64.powi(66) {
        return rough as i128;
    }
    let (fraction, exponent) = libm::frexp(weight);
    let product = (to - from) * (fraction * 2_f64.powi(53)) as i128;
    let Ok(shift @ 1..) = u32::try_from((53 - exponent).min(126)) else {
        return from + (product << (exponent - 53).min(70));
    };
    let (below, rest) = (from + (product >> shift), product & ((1 << shift) - 1));
    below + i128::from(rest + (below & 1) > 1 << (shift - 1))
}
