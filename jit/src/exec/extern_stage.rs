//! What calling an extern func needs, in one place. Each pointer followed would be billed to the func.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::lang::{Callee, Closure};
use crate::{Pipeline, Type};

/// A buffer's type and number of dimensions.
pub(super) type Kind = (Type, usize);

pub(super) struct ExternStage {
    pub(super) name: String,
    pub(super) closure: Arc<Closure>,
    pub(super) sources: SmallVec<[Kind; 2]>,
    pub(super) output: Kind,
}

impl ExternStage {
    /// `None` unless the pipeline's func at `place` is extern.
    pub(super) fn of(pipeline: &Pipeline, place: usize) -> Option<Self> {
        let def = &pipeline.funcs[place];
        let external = def.external.as_ref()?;
        let kind = |&(callee, part): &(Callee, usize)| match callee {
            Callee::Input(input) => {
                let (_, input) = pipeline.inputs[input.index];
                (input.ty, input.dimensions)
            }
            Callee::Func(func) => {
                let def = &pipeline.funcs[func.index];
                (def.func.types[part].expect("reads were checked"), def.vars.len())
            }
        };
        Some(Self {
            name: def.name.clone(),
            closure: external.closure.clone(),
            sources: external.sources.iter().map(kind).collect(),
            output: kind(&(Callee::Func(def.func.handle), 0)),
        })
    }
}

impl std::fmt::Debug for ExternStage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}
