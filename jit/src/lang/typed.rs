//! Inputs and parameters whose element type Rust knows, so that it checks a call's arguments.

use std::marker::PhantomData;
use std::ops::Deref;

use super::{Expr, Input, Param, Pipeline, Source};
use crate::Element;

/// An [`Input`] or a [`Param`] of the type `T`. It has their methods, and `*` gives the plain handle.
///
/// A call with an argument of another type does not compile:
///
/// ```compile_fail,E0277
/// # use stagelight_jit::{Pipeline, Var};
/// # let (mut p, x) = (Pipeline::new("typed"), Var::new("x"));
/// let bytes = p.typed_input::<u8>("bytes", 1);
/// let copy = p.func("copy", [x], bytes.at(x));
/// p.compile(&[copy]).unwrap().call().input::<f32>(bytes, &[1.0][..]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Typed<H, T>(H, PhantomData<T>);

/// A handle `H` for which a call may give values of `T`: a plain one, or one that is [`Typed`] as `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `{H}` that takes `{T}`")]
pub trait Takes<H, T>: Into<H> {}

impl<T> Takes<Self, T> for Input {}
impl<T> Takes<Self, T> for Param {}
impl<T> Takes<Input, T> for Typed<Input, T> {}
impl<T> Takes<Param, T> for Typed<Param, T> {}

impl Pipeline {
    /// As [`input`](Self::input), but Rust checks the type of the buffer that a call gives.
    pub fn typed_input<T: Element>(
        &mut self,
        name: impl Into<String>,
        dimensions: usize,
    ) -> Typed<Input, T> {
        Typed(self.input::<T>(name, dimensions), PhantomData)
    }

    /// As [`param`](Self::param), but Rust checks the type of the value that a call gives.
    pub fn typed_param<T: Element>(
        &mut self,
        name: impl Into<String>,
        default: T,
    ) -> Typed<Param, T> {
        Typed(self.param(name, default), PhantomData)
    }
}

impl<H, T> Deref for Typed<H, T> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.0
    }
}

macro_rules! conversions {
    ($($Handle:ty => $To:ty),*) => {$(
        impl<T> From<Typed<$Handle, T>> for $To {
            fn from(typed: Typed<$Handle, T>) -> Self {
                typed.0.into()
            }
        }
    )*};
}

conversions!(Input => Input, Input => Source, Param => Param, Param => Expr);
