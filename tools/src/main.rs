//! The `stagelight` command.
fn main() {}
