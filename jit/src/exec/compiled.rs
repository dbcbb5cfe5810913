//! Compiling a pipeline, and looking at the result.

use std::sync::Arc;

use stagelight::internal::cores;

use super::block::Guards;
use super::call::Call;
use super::query::Query;
use super::shared::Shared;
use super::stack::on_deep_stack;
use crate::backend::Backend;
use crate::error::Result;
use crate::lower::{self, Options};
use crate::target::Machine;
use crate::{Error, Func, MachineCode, Pipeline, Target};

/// A pipeline as machine code. It serves any sizes and parameters, from any number of threads at once.
///
/// There is a variant of the code for each combination of profiling, specializations and buffer layout (planar,
/// interleaved or otherwise) that calls have needed. Clones share the variants and the scratch memory
/// that is kept between runs. Dropping the last clone frees both.
#[derive(Clone, Debug)]
pub struct Compiled(pub(super) Arc<Shared>);

impl Pipeline {
    /// Compiles what `outputs` need, for this processor. The code is instrumented if profiling is on.
    pub fn compile(&self, outputs: &[Func]) -> Result<Compiled, Error> {
        self.compile_for(outputs, Target::Host)
    }

    /// Compiles for a target that this processor can run.
    pub fn compile_for(&self, outputs: &[Func], target: Target) -> Result<Compiled, Error> {
        let options = Options::new(self, outputs, Machine::new(target));
        let compiled = self.compile_on_demand(outputs, options.clone(), Guards::default())?;
        compiled.0.variant(&options)?;
        // Their code is made by the first call that needs it, but a mistake in them should show now.
        for place in 0..self.specializations.len() {
            on_deep_stack(&self.name, || lower::loop_nest(self, outputs, 1 << place))?;
        }
        Ok(compiled)
    }

    /// Returns a pipeline that has no code yet. Each call compiles the variant that it needs.
    pub(super) fn compile_on_demand(
        &self,
        outputs: &[Func],
        options: Options,
        guards: Guards,
    ) -> Result<Compiled> {
        options.addressing.machine.target.check_runnable(&self.name)?;
        Ok(Compiled(Arc::new(Shared::new(self, outputs, Some(options), guards))))
    }

    /// Returns a pipeline whose calls interpret the algorithm and ignore the schedule. It is very slow.
    /// Compiled code gives the same results bit for bit, except for the sign and payload of NaNs.
    ///
    /// An input that is missing or too small is noticed only when it is read, and by then some points
    /// of the outputs may have been written.
    pub fn interpreter(&self, outputs: &[Func]) -> Result<Compiled, Error> {
        let algorithm = self.regrouped(outputs)?;
        Ok(Compiled(Arc::new(Shared::new(&algorithm, outputs, None, Guards::default()))))
    }

    /// The loops that the schedule makes, as indented text.
    pub fn loop_nest(&self, outputs: &[Func]) -> Result<String, Error> {
        on_deep_stack(&self.name, || lower::loop_nest(self, outputs, 0))
    }

    /// The name of each step of compiling for this processor, with the loop nest after it as text.
    pub fn lowering(&self, outputs: &[Func]) -> Result<Vec<(&'static str, String)>, Error> {
        let options = Options::new(self, outputs, Machine::new(Target::Host));
        let mut steps = Vec::new();
        let mut note = |pass, text| steps.push((pass, text));
        on_deep_stack(&self.name, || {
            lower::lower(self, outputs, &options, Some(&mut note)).map(drop)
        })?;
        Ok(steps)
    }

    /// The low-level IR that a back end is given for `target`, as text. Its form may change.
    pub fn low_level_ir(&self, outputs: &[Func], target: Target) -> Result<String, Error> {
        let options = Options::new(self, outputs, Machine::new(target));
        let mut text = String::new();
        on_deep_stack(&self.name, || {
            lower::lower(self, outputs, &options, None)?
                .emit(|function, _| text += &function.to_string())
        })?;
        Ok(text)
    }

    /// The code for any target, instrumented if profiling is on, without making it runnable.
    pub fn machine_code(
        &self,
        outputs: &[Func],
        target: Target,
    ) -> Result<Vec<MachineCode>, Error> {
        self.machine_code_with(outputs, &Options::new(self, outputs, Machine::new(target)))
    }

    pub(super) fn machine_code_with(
        &self,
        outputs: &[Func],
        options: &Options,
    ) -> Result<Vec<MachineCode>> {
        let backend =
            Backend { name: &self.name, machine: options.addressing.machine, threads: cores() };
        on_deep_stack(&self.name, || {
            backend.machine_code(&mut lower::lower(self, outputs, options, None)?)
        })
    }
}

impl Compiled {
    /// Starts a call: give it buffers and parameters, then [`run`](Call::run) it.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call::new(&self.0)
    }

    /// Starts a question about the region of each input that some region of the outputs needs.
    pub fn query(&self) -> Query<'_> {
        Query::new(&self.0)
    }

    /// The instruction set that the code is for, [resolved](Target::resolve). The interpreter has none.
    pub fn target(&self) -> Option<Target> {
        self.0.options.as_ref().map(|options| options.addressing.machine.target)
    }

    /// Compiles the instrumented code now, so that turning profiling on later delays no call.
    pub fn prepare_profiling(&self) -> Result<(), Error> {
        let known = Vec::from_iter(self.0.variants().map(|variant| variant.options.clone()));
        known.into_iter().try_for_each(|options| {
            self.0.variant(&Options { is_profiled: true, ..options }).map(drop)
        })
    }
}
