//! A Halide-style language for image and tensor pipelines, compiled just in time to vectorised,
//! parallel code that Stagelight can profile.
//!
//! An *algorithm* says what each point is. A *schedule* says in what order, where and how many at a
//! time points are computed, and never changes a result.
//!
//! ```
//! use stagelight_jit::{Buffer, Pipeline, Var};
//!
//! let [x, y] = Var::named(["x", "y"]);
//! let mut p = Pipeline::new("blur");
//! let input = p.input::<f32>("input", 2);
//! let edged = p.clamp_edges(input);
//! let across = p.func("across", [x, y], edged.at((x - 1, y)) + edged.at((x + 1, y)));
//! let blurred = p.func("blurred", [x, y], (across.at((x, y - 1)) + across.at((x, y + 1))) / 4.0);
//!
//! let strip = Var::new("strip");
//! p.schedule(blurred).split(y, strip, y, 32).parallel(strip).vectorize(x, 8);
//! p.schedule(across).compute_at(blurred, strip).vectorize(x, 8);
//! let compiled = p.compile(&[blurred])?;
//!
//! let picture = Buffer::from_fn(&[640, 480], |at| at[0] as f32);
//! let mut result = Buffer::<f32>::new(&[640, 480]);
//! compiled.call().input(input, &picture).output(blurred, &mut result).run()?;
//! assert_eq!(result[[100, 100]], 100.0);
//! # Ok::<(), stagelight_jit::Error>(())
//! ```

mod abi;
mod advice;
mod arguments;
mod backend;
mod bounds;
mod buffer;
mod emit;
mod error;
mod exec;
mod interpret;
mod ir;
mod lang;
pub mod limits;
mod lir;
mod lower;
mod nest;
mod passes;
mod program;
mod scalar;
mod schedule;
mod target;
mod tune;
mod types;

pub use backend::{MachineCode, emit_token_store};
pub use buffer::{Buffer, Dim, Shape, View, ViewMut};
pub use error::{Error, ErrorKind};
#[cfg(feature = "checked")]
#[doc(hidden)]
pub use exec::checked;
pub use exec::{Call, Compiled, Query, Threads};
pub use lang::{
    Edges, Expr, Exprs, ExternCall, Func, Input, Param, Pipeline, PipelineSchedule, RDom, Schedule,
    Source, Stage, Takes, Typed, Var, maximum, minimum, random, random_bits, select, sum,
};
pub use target::Target;
pub use tune::{Change, Progress, Sizes, Tuned, Tuner};
pub use types::{Element, Type};
