//! The processors that code is generated for.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

use crate::error::Result;
use crate::{Error, ErrorKind};

/// An instruction set. Results are the same on all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Everything that this processor has.
    #[default]
    Host,
    /// x86-64 with SSE4.1: no AVX, no FMA.
    X86Sse41,
    /// The first x86-64, with SSE2 only.
    X86Baseline,
    /// 64-bit Arm with Neon. On other hosts this needs the feature `cross`, and cannot be run.
    Aarch64,
}

impl Target {
    pub(super) fn isa(self, subject: &str) -> Result<OwnedTargetIsa> {
        let unsupported = |cause: String| {
            ErrorKind::Argument.of(
                subject,
                format!("there is no code generator for {self:?} ({cause})"),
                "use `Target::Host`, or the feature `cross` for AArch64",
            )
        };
        let mut builder = match self {
            Self::Host => cranelift_native::builder().map_err(|cause| unsupported(cause.into()))?,
            Self::Aarch64 => isa::lookup_by_name("aarch64-unknown-linux-gnu")
                .map_err(|cause| unsupported(cause.to_string()))?,
            _ => isa::lookup_by_name("x86_64-unknown-linux-gnu")
                .map_err(|cause| unsupported(cause.to_string()))?,
        };
        let extensions =
            if self == Self::X86Sse41 { &["has_sse3", "has_ssse3", "has_sse41"][..] } else { &[] };
        let mut shared = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let flags = [
            ("opt_level", "none"),
            ("enable_verifier", verify),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        let set = flags
            .iter()
            .try_for_each(|(name, value)| shared.set(name, value))
            .and(extensions.iter().try_for_each(|name| builder.enable(name)));
        set.map_err(|cause| Error::internal(subject, cause))?;
        builder
            .finish(settings::Flags::new(shared))
            .map_err(|cause| Error::internal(subject, cause))
    }

    pub(super) fn runnable_isa(self, subject: &str) -> Result<OwnedTargetIsa> {
        let (isa, host) = (self.isa(subject)?, Self::Host.isa(subject)?);
        if isa.name() != host.name()
            || (Features::of(&*isa).has_sse41 && !Features::of(&*host).has_sse41)
        {
            return Err(ErrorKind::Argument.of(
                subject,
                format!("this processor cannot run code for {self:?}"),
                "use `Target::Host`",
            ));
        }
        Ok(isa)
    }
}

/// What the choice of instructions depends on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Features {
    pub(super) is_x86: bool,
    pub(super) has_sse41: bool,
    /// Vector operands in memory must be aligned.
    pub(super) needs_alignment: bool,
}

impl Features {
    pub(super) fn of(isa: &dyn isa::TargetIsa) -> Self {
        let has = |name: &str| {
            isa.isa_flags().iter().any(|flag| flag.name == name && flag.as_bool() == Some(true))
        };
        let is_x86 = isa.name() == "x64";
        Self { is_x86, has_sse41: has("has_sse41"), needs_alignment: is_x86 && !has("has_avx") }
    }
}
