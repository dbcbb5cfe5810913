//! A checked mode for the compiler's own tests, behind the feature `checked`. It is not a stable API.

use super::block::Guards;
use super::compiled::Compiled;
use crate::lower::Options;
use crate::target::Machine;
use crate::{Error, Func, MachineCode, Pipeline, Target};

/// The end of a buffer that touches a guard page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// An access before the first element faults.
    Start,
    /// An access after the last element faults.
    End,
}

/// How to compile for a test. These choices let tests run code that the compiler would not otherwise
/// generate for this processor.
#[derive(Clone, Copy, Debug)]
pub struct Checks {
    /// The instruction set.
    pub target: Target,
    /// Puts every buffer that is not in registers against a page that cannot be touched, and fills it
    /// with junk each time that it is allocated.
    pub guard: Option<Guard>,
    /// Whether to use the target's optional extensions that this processor has.
    pub uses_extensions: bool,
    /// Whether to use gather and scatter instructions, however slow they are here.
    pub uses_gathers: bool,
    /// Whether to compile as for buffers of more than 2³⁰ elements.
    pub expects_large_buffers: bool,
}

impl Checks {
    fn options(self, pipeline: &Pipeline, outputs: &[Func]) -> Options {
        let mut machine = if self.uses_extensions {
            Machine::new(self.target)
        } else {
            Machine::plain(self.target)
        };
        machine.has_fast_gathers = self.uses_gathers && machine.is_wide();
        let mut options = Options::new(pipeline, outputs, machine);
        options.uses_stack = self.guard.is_none();
        options.addressing.has_small_buffers = !self.expects_large_buffers;
        options
    }

    /// As [`Pipeline::compile_for`], but the code is compiled by the first call that needs it, so no
    /// time goes to a layout that is never used.
    pub fn compile(self, pipeline: &Pipeline, outputs: &[Func]) -> Result<Compiled, Error> {
        let guards = Guards {
            are_on: self.guard.is_some(),
            is_buffer_at_end: self.guard == Some(Guard::End),
        };
        pipeline.compile_on_demand(outputs, self.options(pipeline, outputs), guards)
    }

    /// As [`Pipeline::machine_code`].
    pub fn machine_code(
        self,
        pipeline: &Pipeline,
        outputs: &[Func],
    ) -> Result<Vec<MachineCode>, Error> {
        pipeline.machine_code_with(outputs, &self.options(pipeline, outputs))
    }
}
