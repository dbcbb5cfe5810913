//! Funcs that a Rust closure computes.

use std::sync::Arc;

use super::closure::ExternResult;
use super::{Exprs, Extern, ExternCall, Func, Kind, Pipeline, Var};
use crate::buffer::Raw;
use crate::{Element, ErrorKind, Type, ViewMut};

impl Pipeline {
    /// Defines a func that `fill` computes, a box of points at a time.
    ///
    /// `reads` lists the corners of what one point needs, such as `[f.at(x - 1), f.at(x + 1)]`, or
    /// is `()`. The closure may be called on several threads at once. If it returns an error the
    /// call fails with that as its [`source`](std::error::Error::source), and if it panics the
    /// panic resumes in the caller.
    ///
    /// Every point of its output is zero until the closure writes it.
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
