//! Arrays of any origin and strides, owned or borrowed.

mod foreign;
mod owned;
mod shape;
mod view;

pub use owned::Buffer;
pub use shape::{Dim, Shape};
pub(crate) use view::Raw;
pub use view::{View, ViewMut};
