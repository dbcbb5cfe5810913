//! The processors that code is generated for: their registers, and which instructions they have.

use std::fmt;

use crate::error::Result;
use crate::scalar::Arith;
use crate::{Element, ErrorKind, Type};

/// An instruction set. Results are the same on all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// The widest of the others that this processor can run, leaving out AVX-512.
    #[default]
    Host,
    /// x86-64 with SSE4.1: no AVX, no FMA.
    X86Sse41,
    /// The first x86-64, with SSE2 only.
    X86Baseline,
    /// 64-bit Arm with Neon. On other hosts this needs the feature `cross`, and cannot be run.
    Aarch64,
    /// x86-64 with AVX2, FMA and BMI2. AVX-VNNI is used too if this processor has it.
    X86Avx2,
    /// x86-64 with AVX-512 F, BW, DQ and VL. VBMI and VNNI are used too if this processor has them.
    ///
    /// It must be asked for, because it has not yet had the long differential run that AVX2 has.
    X86Avx512,
}

/// Whether this processor has all of the named x86 extensions.
macro_rules! host_has {
    ($($extension:tt),*) => {{
        #[cfg(target_arch = "x86_64")]
        let has = $(std::arch::is_x86_feature_detected!($extension))&&*;
        #[cfg(not(target_arch = "x86_64"))]
        let has = false;
        has
    }};
}

impl Target {
    const WIDEST_FIRST: [Self; 5] =
        [Self::X86Avx512, Self::X86Avx2, Self::X86Sse41, Self::X86Baseline, Self::Aarch64];

    /// The targets that this processor can run, the widest first.
    pub fn runnable() -> impl Iterator<Item = Self> {
        Self::WIDEST_FIRST.into_iter().filter(|target| target.is_runnable())
    }

    fn is_runnable(self) -> bool {
        match self {
            Self::Host => true,
            Self::X86Baseline => host_has!("sse2"),
            Self::X86Sse41 => host_has!("sse3", "ssse3", "sse4.1"),
            Self::X86Avx2 => host_has!("avx2", "fma", "bmi1", "bmi2", "lzcnt"),
            Self::X86Avx512 => {
                Self::X86Avx2.is_runnable()
                    && host_has!("avx512f", "avx512bw", "avx512dq", "avx512vl")
            }
            Self::Aarch64 => cfg!(target_arch = "aarch64"),
        }
    }

    pub(crate) fn check_runnable(self, subject: &str) -> Result<()> {
        if self.is_runnable() {
            return Ok(());
        }
        let cause = format!("this processor cannot run code for {self}");
        Err(ErrorKind::Argument.of(subject, cause, format!("use {}", Self::Host.resolve())))
    }

    /// The target that [`Host`](Self::Host) stands for on this processor. Any other target is
    /// returned as it is.
    pub fn resolve(self) -> Self {
        let widest_proven = || Self::runnable().find(|&target| target != Self::X86Avx512);
        if self == Self::Host { widest_proven().unwrap_or(self) } else { self }
    }

    /// How many values of `T` fill one vector register: the natural count for
    /// [`vectorize`](crate::Schedule::vectorize).
    ///
    /// ```
    /// # use stagelight_jit::Target;
    /// assert_eq!(Target::X86Avx2.lanes::<f32>(), 8);
    /// assert_eq!(Target::X86Avx512.lanes::<u8>(), 64);
    /// ```
    pub fn lanes<T: Element>(self) -> u32 {
        self.lanes_of(T::TYPE)
    }

    /// [`lanes`](Self::lanes), for a type chosen at run time.
    pub fn lanes_of(self, ty: Type) -> u32 {
        let register_bits = match self.resolve() {
            Self::X86Avx512 => 512,
            Self::X86Avx2 => 256,
            _ => 128,
        };
        register_bits / ty.bits()
    }

    /// How many vector registers there are, which limits the size of a tile of sums.
    pub fn registers(self) -> u32 {
        if matches!(self.resolve(), Self::X86Avx512 | Self::Aarch64) { 32 } else { 16 }
    }
}

/// The short name, such as `avx2`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host => "host",
            Self::X86Avx512 => "avx512",
            Self::X86Avx2 => "avx2",
            Self::X86Sse41 => "sse41",
            Self::X86Baseline => "sse2",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// A target with its optional extensions: everything that the choice of instructions depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Machine {
    /// This is `Host` only on a processor that has no target of its own.
    pub(crate) target: Target,
    /// Any byte of a register can go to any other in one instruction (VBMI).
    pub(crate) has_byte_permutes: bool,
    /// One instruction multiplies, sums neighbouring lanes and accumulates (VNNI).
    pub(crate) has_vnni: bool,
    /// Gather and scatter instructions are faster than a scalar access for each lane.
    pub(crate) has_fast_gathers: bool,
}

impl Machine {
    /// The target with those optional extensions that this processor has.
    pub(crate) fn new(target: Target) -> Self {
        let mut machine = Self::plain(target);
        if machine.is_avx512() {
            machine.has_byte_permutes = host_has!("avx512vbmi");
            machine.has_vnni = host_has!("avx512vnni");
        } else if machine.is_wide() {
            machine.has_vnni = host_has!("avxvnni");
        }
        // AMD runs gathers from microcode, and so do the Intel cores that were patched against
        // Gather Data Sampling. These two extensions mark the Intel cores that came after those.
        machine.has_fast_gathers = machine.is_wide() && host_has!("avx512fp16", "avxvnni");
        machine
    }

    /// The target without any of its optional extensions.
    pub(crate) fn plain(target: Target) -> Self {
        Self {
            target: target.resolve(),
            has_byte_permutes: false,
            has_vnni: false,
            has_fast_gathers: false,
        }
    }

    /// Whether its vectors are wider than Cranelift's, so that its code comes from our own back
    /// end.
    pub(crate) fn is_wide(self) -> bool {
        matches!(self.target, Target::X86Avx2 | Target::X86Avx512)
    }

    pub(crate) fn is_avx512(self) -> bool {
        self.target == Target::X86Avx512
    }

    pub(crate) fn is_x86(self) -> bool {
        self.is_wide() || matches!(self.target, Target::X86Sse41 | Target::X86Baseline)
    }

    /// How many lanes of `bits` fill a register.
    pub(crate) fn lanes(self, bits: u32) -> u32 {
        self.target.lanes_of(Type::int(bits, false))
    }

    /// Whether a load of lanes of `bits` can skip some of them at no extra cost.
    pub(crate) fn has_masks(self, bits: u32) -> bool {
        self.is_avx512() || (self.is_wide() && bits >= 32)
    }

    /// Describes the instruction that looks up lanes of `bits` in a table held in registers.
    /// Returns how many entries each register holds, and how many registers one instruction takes.
    pub(crate) fn table_shape(self, bits: u32) -> (u32, u32) {
        if self.is_avx512() && (bits > 8 || self.has_byte_permutes) {
            (self.lanes(bits), 2)
        } else if bits >= 32 {
            (self.lanes(bits), 1)
        } else {
            // A byte shuffle reaches only within each block of 128 bits.
            (128 / bits, 1)
        }
    }

    /// Whether the back end has `op` for vectors of `ty`. Shifts here are by one amount for all
    /// lanes.
    pub(crate) fn has_vector(self, op: Arith, ty: Type) -> bool {
        let bits = ty.bits();
        let is_avx2 = self.target == Target::X86Avx2;
        match op {
            Arith::MulAdd => self.is_wide() || !self.is_x86(),
            _ if ty.is_float() => true,
            Arith::Mul if bits == 8 => !self.is_x86(),
            Arith::MulHigh => bits == if self.is_wide() { 16 } else { 32 },
            Arith::Shl | Arith::Shr if bits == 8 => !self.is_wide(),
            Arith::Shr if bits == 64 && ty.is_signed() => !is_avx2,
            Arith::Mul | Arith::Abs | Arith::Min | Arith::Max if bits == 64 => !is_avx2,
            Arith::Lt if !ty.is_signed() => !is_avx2,
            Arith::Le => !is_avx2,
            _ => true,
        }
    }

    /// Whether lanes of `bits` can each be shifted by an amount of their own.
    pub(crate) fn has_shifts_by_lane(self, bits: u32) -> bool {
        self.is_wide() && bits >= if self.is_avx512() { 16 } else { 32 }
    }

    /// Whether the back end converts between the types `int` and `float`, in a vector or a scalar.
    pub(crate) fn has_conversion(self, int: Type, float: Type, is_vector: bool) -> bool {
        match self.target {
            Target::X86Avx512 => true,
            Target::X86Avx2 => int == Type::I32 || (int == Type::I64 && !is_vector),
            _ => !is_vector || (int.bits() == 32 && float == Type::F32),
        }
    }
}
