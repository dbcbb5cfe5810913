//! Funcs that a Rust closure computes.

use std::sync::Arc;

use stagelight::queue::BoxError;

use super::{Callee, Exprs, Func, Kind, Pipeline, Var};
use crate::buffer::Raw;
use crate::{Element, Error, ErrorKind, Type, View, ViewMut};

type ExternResult = Result<(), BoxError>;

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

impl Pipeline {
    /// Defines a func that `fill` computes, a box of points at a time.
    ///
    /// `reads` lists the corners of what one point needs, such as `[f.at(x - 1), f.at(x + 1)]`, or
    /// is `()`. The closure may be called on several threads at once. If it returns an error the
    /// call fails with that as its [`source`](std::error::Error::source), and if it panics the
    /// panic resumes in the caller.
    ///
    /// It must write every point of its output, which holds stale values until then.
    ///
    /// The func is computed at the root unless placed with
    /// [`compute_at`](super::Schedule::compute_at); it has no loops of its own to schedule.
    pub fn extern_func<T: Element>(
        &mut self,
        name: impl Into<String>,
        vars: impl AsRef<[Var]>,
        reads: impl Exprs,
        fill: impl Fn(&ExternCall<'_>, ViewMut<'_, T>) -> ExternResult + Send + Sync + 'static,
    ) -> Func {
        let name = name.into();
        let reads = reads.into_exprs();
        let mut sources = Vec::new();
        for read in reads.iter().filter(|read| read.error().is_none()) {
            match read.kind() {
                Kind::Read(callee, part) if sources.contains(&(callee, part)) => {}
                Kind::Read(callee, part) => sources.push((callee, part)),
                _ => self.keep_error(Err(ErrorKind::Definition.of(
                    &name,
                    "one of its `reads` is a calculation",
                    "list only reads, such as `f.at(x)`",
                ))),
            }
        }
        // The closure is handed reused memory, which need not hold valid bools.
        if T::TYPE == Type::Bool {
            self.keep_error(Err(ErrorKind::Type.of(
                &name,
                "an extern func cannot be of bool",
                "use u8",
            )));
        }
        let closure = move |call: &ExternCall<'_>, output: Raw| {
            output.lend(|output| fill(call, output)).unwrap_or(Ok(()))
        };
        self.add_func(
            name,
            vars.as_ref(),
            &[T::TYPE],
            reads,
            Some(Extern { sources, closure: Arc::new(closure) }),
        )
    }
}
