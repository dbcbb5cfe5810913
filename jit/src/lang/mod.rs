//! The language: algorithms and schedules as users write them. Nothing here knows how they run.

mod check;
mod closure;
mod directive;
mod edges;
mod expr;
mod external;
mod fusion;
mod handles;
mod math;
mod methods;
mod operators;
mod pipeline;
mod races;
mod random;
mod reads;
mod reduction;
mod saved;
mod schedule;
mod typed;

pub use closure::ExternCall;
pub(crate) use closure::{Closure, Extern};
pub(crate) use directive::{Directive, FuncSchedule, Placement, UNEXPECTED};
pub use edges::Edges;
pub(crate) use expr::Kind;
pub use expr::{Expr, Exprs};
pub(crate) use handles::{Callee, Handle};
pub use handles::{Func, Input, Param, RDom, Source, Stage, Var};
pub use methods::{maximum, minimum, select, sum};
pub use pipeline::Pipeline;
pub(crate) use pipeline::{Definition, FuncDef};
pub use random::{random, random_bits};
pub(crate) use reduction::{Combiner, Row, Strips};
pub use saved::PipelineSchedule;
pub use schedule::Schedule;
pub use typed::{Takes, Typed};
