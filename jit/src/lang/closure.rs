//! The closure of an extern func, and what it is given to read.

use std::sync::Arc;

use stagelight::queue::BoxError;

use super::Callee;
use crate::buffer::Raw;
use crate::{Element, Error, ErrorKind, View};

pub(super) type ExternResult = Result<(), BoxError>;

/// An extern func's closure with its element type erased. The second argument is the output.
pub(crate) type Closure = dyn Fn(&ExternCall<'_>, Raw) -> ExternResult + Send + Sync;

/// The definition of an extern func.
#[derive(Clone)]
pub(crate) struct Extern {
    /// The funcs and inputs that it reads, in order of first mention, each with the part of its
    /// tuple.
    pub(crate) sources: Vec<(Callee, usize)>,
    pub(crate) closure: Arc<Closure>,
}

impl std::fmt::Debug for Extern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Extern").field("sources", &self.sources).finish_non_exhaustive()
    }
}

impl std::hash::Hash for Extern {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.sources.hash(state);
    }
}

/// What an extern func's closure may read.
#[derive(Debug)]
pub struct ExternCall<'a> {
    pub(crate) name: &'a str,
    pub(crate) sources: &'a [Raw],
}

impl ExternCall<'_> {
    /// Returns the region that this call needs of a source func or buffer. Sources are numbered
    /// from 0 in the order in which the extern func's `reads` first mention them.
    pub fn input<T: Element>(&self, index: usize) -> Result<View<'_, T>, Error> {
        self.sources.get(index).and_then(Raw::view).ok_or_else(|| {
            let types: Vec<_> = self.sources.iter().map(|source| source.ty().to_string()).collect();
            let cause = format!("it asks for input {index} as {}", T::TYPE);
            ErrorKind::Argument.of(
                self.name,
                cause,
                format!("its inputs have the types [{}]", types.join(", ")),
            )
        })
    }
}
