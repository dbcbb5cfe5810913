//! From the low-level IR to machine code. Nothing outside this module knows Cranelift or x86.

mod cranelift;
mod link;
mod object;
mod x64;

pub use cranelift::emit_token_store;
pub(crate) use link::Code;
use object::Object;

use crate::error::Result;
use crate::lir::Function;
use crate::lower::Lowered;
use crate::target::Machine;
use crate::{Error, ErrorKind, limits};

/// Threads that compile one pipeline, with the one that writes its functions.
const MAX_THREADS: usize = 8;

/// One function of a pipeline, as the processor sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MachineCode {
    /// The pipeline's name, and for the body of a parallel loop that loop's.
    pub name: String,
    /// Instructions, then constants.
    pub bytes: Vec<u8>,
    /// The instructions as text. For AVX2 and AVX-512, each line starts with its offset in `bytes`.
    pub assembly: String,
}

/// Compiles a pipeline for one machine.
pub(crate) struct Backend<'a> {
    pub(crate) name: &'a str,
    pub(crate) machine: Machine,
    /// How many threads it may use.
    pub(crate) threads: usize,
}

impl Backend<'_> {
    pub(crate) fn generate(&self, lowered: &mut Lowered) -> Result<Code> {
        let objects = self.compile(lowered, false)?;
        Code::link(cranelift::isa(self.machine.target, self.name)?, &objects).map_err(|cause| {
            let cause = format!("its code cannot be mapped ({cause})");
            ErrorKind::Allocation.of(self.name, cause, "free some memory")
        })
    }

    pub(crate) fn machine_code(&self, lowered: &mut Lowered) -> Result<Vec<MachineCode>> {
        let listing = |Object { name, bytes, assembly, .. }| MachineCode {
            name,
            bytes,
            assembly: assembly.unwrap_or_default(),
        };
        Ok(self.compile(lowered, true)?.into_iter().map(listing).collect())
    }

    /// Compiles each function while the next is being written.
    fn compile(&self, lowered: &mut Lowered, with_assembly: bool) -> Result<Vec<Object>> {
        let isa = (!self.machine.is_wide())
            .then(|| cranelift::isa(self.machine.target, self.name))
            .transpose()?;
        let (sender, functions) = crossbeam_channel::unbounded::<(usize, Function)>();
        let compile = |(index, function): (usize, Function)| {
            let object = match &isa {
                Some(isa) => cranelift::compile(&function, self.machine, &**isa, with_assembly)?,
                None => x64::compile(&function, self.machine, with_assembly)?,
            };
            if object.stack_bytes > limits::STACK_FRAME {
                let cause =
                    format!("it needs more than {} KiB of stack", limits::STACK_FRAME >> 10);
                let mend = "use fewer lanes, or split it into funcs that are not inlined";
                return Err(ErrorKind::Limit.of(&object.name, cause, mend));
            }
            Ok((index, object))
        };
        let drain = || functions.iter().map(compile).collect::<Result<Vec<_>>>();
        let mut objects = std::thread::scope(|scope| {
            // Owned here, so that an error or a panic below also lets the helpers finish.
            let sender = sender;
            let (mut helpers, mut indices) = (Vec::new(), 0..);
            lowered.emit(|function, more_follow| {
                let _ = sender.send((indices.next().unwrap_or_default(), function));
                if more_follow && helpers.len() + 1 < self.threads.min(MAX_THREADS) {
                    let start = || std::thread::Builder::new().spawn_scoped(scope, drain);
                    let _signals = stagelight::internal::SignalMask::block_all();
                    helpers.extend(start());
                }
            })?;
            drop(sender);
            let own = drain();
            helpers.into_iter().try_fold(own?, |mut all, helper| {
                all.extend(
                    helper
                        .join()
                        .map_err(|_| Error::internal(self.name, "a back end panicked"))??,
                );
                Ok::<_, Error>(all)
            })
        })?;
        objects.sort_by_key(|(index, _)| *index);
        Ok(objects.into_iter().map(|(_, object)| object).collect())
    }
}
