//! From the low-level IR to machine code. Nothing outside this module knows Cranelift or x86.

mod cranelift;
mod executable;
mod link;
mod object;
mod x64;

use std::thread::{Builder, Scope, ScopedJoinHandle};

pub use cranelift::emit_token_store;
pub(crate) use link::Code;
use object::Object;
use stagelight::internal::{SignalMask, leave_creator};

use crate::error::Result;
use crate::lir::Function;
use crate::lower::Lowered;
use crate::target::Machine;
use crate::{Error, ErrorKind, limits};

/// The most threads that compile one pipeline, counting the one that emits its low-level IR.
const MAX_THREADS: usize = 8;
const HELPER_STACK_BYTES: usize = 8 << 20;

/// One function of a pipeline, as the processor sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MachineCode {
    /// The pipeline's name. For the body of a parallel loop, the loop's name follows it.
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
    /// Compiles the functions, and maps them so that they can be run.
    pub(crate) fn generate(&self, lowered: &mut Lowered) -> Result<Code> {
        Code::link(self.name, &self.compile(lowered, false)?)
    }

    /// Compiles the functions to be looked at, and not to be run.
    pub(crate) fn machine_code(&self, lowered: &mut Lowered) -> Result<Vec<MachineCode>> {
        let listing = |Object { name, bytes, assembly, .. }| MachineCode {
            name,
            bytes,
            assembly: assembly.unwrap_or_default(),
        };
        Ok(self.compile(lowered, true)?.into_iter().map(listing).collect())
    }

    /// Emits the functions' low-level IR on this thread, while helpers compile those that are ready.
    fn compile(&self, lowered: &mut Lowered, with_assembly: bool) -> Result<Vec<Object>> {
        let isa = (!self.machine.is_wide())
            .then(|| cranelift::isa(self.machine.target, self.name))
            .transpose()?;
        if self.machine.is_wide() {
            x64::build_tables(with_assembly);
        }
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
            // Helpers stop when the sender is dropped. It is moved here so that an error or a panic
            // below drops it too, before the scope waits for them.
            let sender = sender;
            let mut helpers = Vec::new();
            let mut indices = 0..;
            lowered.emit(|function, more_follow| {
                let _ = sender.send((indices.next().unwrap_or_default(), function));
                if more_follow && helpers.len() + 1 < self.threads.min(MAX_THREADS) {
                    helpers.extend(start_helper(scope, drain));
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

/// Starts a thread that helps to compile. If the system refuses one, the others do its share.
fn start_helper<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    let builder = Builder::new().name("stagelight-jit".into()).stack_size(HELPER_STACK_BYTES);
    let _blocked = SignalMask::block_all();
    let helper = builder.spawn_scoped(scope, || {
        leave_creator();
        work()
    });
    helper.ok()
}
