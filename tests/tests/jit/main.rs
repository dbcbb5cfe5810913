//! The compiler: right results, clear errors, and the machine code that it promises.

mod bounds;
mod buffers;
mod differential;
mod directives;
mod errors;
mod instructions;
mod limits;
mod machine_code;
mod numbers;
mod pipelines;
mod reductions;
mod references;
mod saved;
mod semantics;
mod tuning;
mod work;
