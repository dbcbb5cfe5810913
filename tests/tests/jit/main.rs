//! The compiler: right results, clear errors, and the machine code that it promises.

mod buffers;
mod differential;
mod errors;
mod instructions;
mod limits;
mod machine_code;
mod pipelines;
mod references;
mod semantics;
